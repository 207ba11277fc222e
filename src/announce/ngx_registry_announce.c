
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announcer.h>
#include <conf/ngx_registry_conf.h>
#include <watcher/ngx_registry_id.h>


/* the ledger's zone, and its way through starts, reloads and stops */


#define NGX_REGISTRY_LEDGER_PAGES  8       /* for the allocator */
#define NGX_REGISTRY_LEAVE         1000
#define NGX_REGISTRY_LEAVE_STEP    50

/* seconds for a new binary to announce itself; its workers may wait for one */
#define NGX_REGISTRY_UPGRADE       4


static ngx_uint_t ngx_registry_announce_serial(ngx_cycle_t *cycle,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_announce_zone_init(ngx_shm_zone_t *shm_zone,
    void *data);
static void ngx_registry_announce_accepting(ngx_event_t *ev);
static void ngx_registry_announce_resign(ngx_uint_t all);
static ngx_uint_t ngx_registry_announce_any(void);
static ngx_msec_t ngx_registry_announce_overlap(ngx_cycle_t *cycle);
static void ngx_registry_announce_run(ngx_cycle_t *cycle, ngx_msec_t limit);
static void ngx_registry_announce_wake(ngx_event_t *ev);


static ngx_registry_announcer_t  *ngx_registry_announcers;


/*
 * The zone's size is fixed, and its name changes with anything that a session
 * is bound to.  So a reload keeps the ledger exactly when it keeps the session.
 */

ngx_int_t
ngx_registry_announce_zone_add(ngx_conf_t *cf, ngx_registry_t *registry)
{
    size_t           size;
    ngx_str_t        name;
    ngx_shm_zone_t  *zone;

    name.data = ngx_pnalloc(cf->pool, sizeof("registry::") + registry->name.len
                                      + NGX_INT64_LEN);
    if (name.data == NULL) {
        return NGX_ERROR;
    }

    registry->announce->serial = ngx_registry_announce_serial(cf->cycle,
                                                              registry);

    name.len = ngx_sprintf(name.data, "registry:%V:%ui%Z", &registry->name,
                           registry->announce->serial)
               - name.data - 1;

    size = ngx_align(sizeof(ngx_registry_ledger_t), ngx_pagesize)
           + NGX_REGISTRY_LEDGER_PAGES * ngx_pagesize;

    zone = ngx_shared_memory_add(cf, &name, size, &ngx_registry_module);
    if (zone == NULL) {
        return NGX_ERROR;
    }

    zone->init = ngx_registry_announce_zone_init;
    zone->data = registry->announce;

    registry->announce->zone = zone;

    return NGX_OK;
}


static ngx_uint_t
ngx_registry_announce_serial(ngx_cycle_t *cycle, ngx_registry_t *registry)
{
    ngx_uint_t            i;
    ngx_registry_t       *old;
    ngx_registry_conf_t  *rcf;

    rcf = ngx_registry_old_conf(cycle);
    old = rcf ? ngx_registry_find(rcf, &registry->name) : NULL;

    if (old == NULL || old->announce == NULL) {
        return 0;
    }

    for (i = 0; i < NGX_REGISTRY_IDENTITY; i++) {
        if (!ngx_registry_str_eq(&old->identity[i], &registry->identity[i])) {
            return old->announce->serial + 1;
        }
    }

    if (ngx_registry_same_cluster(old, registry)
        && old->session_timeout == registry->session_timeout
        && ngx_registry_str_eq(&old->user, &registry->user))
    {
        return old->announce->serial;
    }

    return old->announce->serial + 1;
}


static ngx_int_t
ngx_registry_announce_zone_init(ngx_shm_zone_t *shm_zone, void *data)
{
    ngx_registry_announce_t *old = data;

    ngx_registry_announce_t  *announce;

    announce = shm_zone->data;

    /* the reload may still fail, so nothing in a zone in use changes here */

    if (old) {
        announce->ledger = old->ledger;
        announce->cycle = old->cycle + 1;
        return NGX_OK;
    }

    announce->ledger = ngx_slab_calloc((ngx_slab_pool_t *) shm_zone->shm.addr,
                                       sizeof(ngx_registry_ledger_t));
    if (announce->ledger == NULL) {
        return NGX_ERROR;
    }

    announce->cycle = 1;
    announce->ledger->renewed = ngx_registry_announce_clock();

    return NGX_OK;
}


/* the old watcher may be told to quit before the new one has started */

void
ngx_registry_announce_commit(ngx_cycle_t *cycle)
{
    ngx_uint_t            i;
    ngx_registry_t      **registries;
    ngx_registry_conf_t  *rcf;

    if (ngx_process != NGX_PROCESS_MASTER) {
        return;
    }

    rcf = ngx_registry_get_conf(cycle);
    registries = rcf->registries.elts;

    for (i = 0; i < rcf->registries.nelts; i++) {
        if (registries[i]->announce) {
            registries[i]->announce->ledger->latest =
                                                registries[i]->announce->cycle;
        }
    }
}


/* a timer runs only after every module's init_process, and its waits */

void
ngx_registry_announce_accept(ngx_cycle_t *cycle)
{
    static ngx_event_t  timer;

    if (ngx_process != NGX_PROCESS_HELPER) {
        ngx_registry_timer_init(&timer, ngx_registry_announce_accepting, cycle,
                                cycle->log);
        ngx_registry_timer_set(&timer, 0);
    }
}


static void
ngx_registry_announce_accepting(ngx_event_t *ev)
{
    ngx_uint_t                 i;
    ngx_registry_t           **registries;
    ngx_atomic_uint_t          old;
    ngx_registry_conf_t       *rcf;
    ngx_registry_announce_t   *announce;

    rcf = ngx_registry_get_conf((ngx_cycle_t *) ev->data);
    registries = rcf->registries.elts;

    for (i = 0; i < rcf->registries.nelts; i++) {
        announce = registries[i]->announce;

        if (announce == NULL) {
            continue;
        }

        do {
            old = announce->ledger->accepting;

        } while (old < announce->cycle
                 && !ngx_atomic_cmp_set(&announce->ledger->accepting, old,
                                        announce->cycle));
    }
}


ngx_int_t
ngx_registry_announce_start(ngx_registry_link_t *link, ngx_cycle_t *cycle)
{
    ngx_registry_announcer_t  *ann;

    if (link->registry->announce == NULL) {
        return NGX_OK;
    }

    ann = ngx_pcalloc(cycle->pool, sizeof(ngx_registry_announcer_t));

    if (ann == NULL
        || ngx_registry_announcer_start(ann, link, cycle->pool) != NGX_OK)
    {
        return NGX_ERROR;
    }

    ann->next = ngx_registry_announcers;
    ngx_registry_announcers = ann;

    return NGX_OK;
}


void
ngx_registry_announce_stop(void)
{
    ngx_msec_t                 overlap;
    ngx_cycle_t               *cycle;
    ngx_registry_announcer_t  *ann;

    cycle = (ngx_cycle_t *) ngx_cycle;

    /* the master replaces a watcher that exits unasked */

    for (ann = ngx_registry_announcers; ann; ann = ann->next) {
        if (ann->round.ledger->latest > ann->announce->cycle
            || !(ngx_quit || ngx_terminate))
        {
            ngx_registry_announcer_stop(ann);
        }
    }

    overlap = ngx_registry_announce_any()
              ? ngx_registry_announce_overlap(cycle) : 0;

    if (overlap) {
        ngx_registry_announce_resign(0);
        ngx_registry_announce_run(cycle, overlap);
    }

    ngx_registry_announce_resign(1);
    ngx_registry_announce_run(cycle, NGX_REGISTRY_LEAVE);

    for (ann = ngx_registry_announcers; ann; ann = ann->next) {

        if (!ann->stopped && ann->round.ledger->open) {
            ngx_registry_announcer_log(ann, NGX_LOG_WARN,
                                       "the end of session %016xL was not "
                                       "confirmed, it is left to expire",
                                       ann->round.ledger->ticket.incarnation);
        }

        ngx_registry_announcer_stop(ann);
    }

    ngx_registry_announcers = NULL;
}


static void
ngx_registry_announce_resign(ngx_uint_t all)
{
    ngx_registry_announcer_t  *ann;

    for (ann = ngx_registry_announcers; ann; ann = ann->next) {
        ngx_registry_announcer_resign(ann, all);
    }
}


static ngx_uint_t
ngx_registry_announce_any(void)
{
    ngx_uint_t                 i;
    ngx_registry_announcer_t  *ann;

    for (ann = ngx_registry_announcers; ann; ann = ann->next) {
        for (i = 0; i < ann->round.nlines && !ann->stopped; i++) {
            if (ann->round.lines[i].name.len == 0) {
                return 1;
            }
        }
    }

    return 0;
}


/*
 * For how long to stay announced.  In a binary upgrade the master's pid is in
 * the ".oldbin" file, and the new master has written the other at its start.
 */

static ngx_msec_t
ngx_registry_announce_overlap(ngx_cycle_t *cycle)
{
    u_char            text[NGX_INT64_LEN + 2];
    time_t            age;
    ssize_t           n;
    ngx_fd_t          fd;
    ngx_file_info_t   fi;
    ngx_core_conf_t  *ccf;

    ccf = (ngx_core_conf_t *) ngx_get_conf(cycle->conf_ctx, ngx_core_module);

    fd = ngx_open_file(ccf->oldpid.data, NGX_FILE_RDONLY, NGX_FILE_OPEN, 0);
    if (fd == NGX_INVALID_FILE) {
        return 0;
    }

    n = ngx_read_fd(fd, text, sizeof(text));

    (void) ngx_close_file(fd);

    if (ngx_terminate || n < 2 || ngx_atoi(text, n - 1) != ngx_parent) {
        return 0;
    }

    age = 0;

    if (ngx_file_info(ccf->pid.data, &fi) != NGX_FILE_ERROR) {
        age = ngx_max(ngx_time() - ngx_file_mtime(&fi), 0);
    }

    return (age < NGX_REGISTRY_UPGRADE) ? (NGX_REGISTRY_UPGRADE - age) * 1000
                                        : 0;
}


/* turns the event loop until the announcers have stopped, or the time is up */

static void
ngx_registry_announce_run(ngx_cycle_t *cycle, ngx_msec_t limit)
{
    ngx_msec_t                 start;
    ngx_event_t                timer;
    ngx_registry_announcer_t  *ann;

    ngx_memzero(&timer, sizeof(ngx_event_t));
    ngx_registry_timer_init(&timer, ngx_registry_announce_wake, cycle,
                            cycle->log);

    ngx_time_update();
    start = ngx_current_msec;

    for (ann = ngx_registry_announcers; ann; ann = ann->next) {

        while (!ann->stopped && ngx_current_msec - start < limit) {
            ngx_registry_timer_set(&timer, ngx_queue_empty(&ngx_posted_events)
                                           ? NGX_REGISTRY_LEAVE_STEP : 0);

            ngx_process_events_and_timers(cycle);
            ngx_time_update();
        }
    }

    ngx_registry_timer_stop(&timer);
}


static void
ngx_registry_announce_wake(ngx_event_t *ev)
{
    /* void */
}
