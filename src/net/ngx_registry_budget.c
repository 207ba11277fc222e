
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_logging.h>
#include <net/ngx_registry_budget.h>

#include <ngx_event.h>


/* the soft limit on open files is raised no further */
#define NGX_REGISTRY_BUDGET_FILES  65536

/* descriptors that are left for snapshots, secrets and logs */
#define NGX_REGISTRY_BUDGET_SPARE  32

#define NGX_REGISTRY_BUDGET_STEP   256
#define NGX_REGISTRY_BUDGET_QUIET  (60 * 1000)
#define NGX_REGISTRY_BUDGET_TEXT   128


typedef struct {
    ngx_connection_t   connection;
    ngx_event_t        read;
    ngx_event_t        write;
} ngx_registry_budget_slot_t;


typedef struct {
    ngx_uint_t         sockets;    /* descriptors below this may be sockets */
    ngx_msec_t         logged;

    unsigned           grows:1;
    unsigned           was_logged:1;

    u_char             no_files[NGX_REGISTRY_BUDGET_TEXT];
    u_char             no_connections[NGX_REGISTRY_BUDGET_TEXT];
} ngx_registry_budget_t;


static ngx_uint_t ngx_registry_budget_files(ngx_uint_t raise, ngx_log_t *log);
static ngx_uint_t ngx_registry_budget_fits(ngx_socket_t fd);
static ngx_int_t ngx_registry_budget_grow(ngx_cycle_t *cycle);
static const char *ngx_registry_budget_refuse(u_char *cause);


static ngx_registry_budget_t  ngx_registry_budget;


void
ngx_registry_budget_init(ngx_cycle_t *cycle)
{
    ngx_uint_t              files, helper;
    ngx_registry_budget_t  *budget;

    budget = &ngx_registry_budget;
    helper = (ngx_process == NGX_PROCESS_HELPER);

    /*
     * nginx gives a helper process 512 connections.  More can be added, except
     * under the event methods that have sized their tables by now.
     */

    budget->grows = helper
        && (ngx_event_flags & (NGX_USE_EPOLL_EVENT|NGX_USE_KQUEUE_EVENT));

    files = ngx_registry_budget_files(budget->grows, cycle->log);

    budget->sockets = files - ngx_min(NGX_REGISTRY_BUDGET_SPARE, files / 4);

    (void) ngx_snprintf(budget->no_files, NGX_REGISTRY_BUDGET_TEXT - 1,
                        "%ui open files are not enough, "
                        "raise \"worker_rlimit_nofile\"", files);

    (void) ngx_snprintf(budget->no_connections, NGX_REGISTRY_BUDGET_TEXT - 1,
                        "%ui connections are not enough, %s",
                        cycle->connection_n,
                        helper ? "use the epoll or kqueue event method"
                               : "raise \"worker_connections\"");
}


static ngx_uint_t
ngx_registry_budget_files(ngx_uint_t raise, ngx_log_t *log)
{
    struct rlimit  limit, raised;

    if (getrlimit(RLIMIT_NOFILE, &limit) == -1) {
        ngx_log_error(NGX_LOG_ALERT, log, ngx_errno,
                      "getrlimit(RLIMIT_NOFILE) failed, ignored");
        return NGX_REGISTRY_BUDGET_FILES;
    }

    raised = limit;
    raised.rlim_cur = ngx_min(limit.rlim_max, NGX_REGISTRY_BUDGET_FILES);

    if (raise && raised.rlim_cur > limit.rlim_cur
        && setrlimit(RLIMIT_NOFILE, &raised) == 0)
    {
        limit = raised;
    }

    return (ngx_uint_t) ngx_min(limit.rlim_cur, NGX_MAX_INT32_VALUE);
}


ngx_uint_t
ngx_registry_budget_size(void)
{
    if (ngx_registry_budget.grows) {
        return ngx_registry_budget.sockets;
    }

    return ngx_min(ngx_registry_budget.sockets, ngx_cycle->connection_n);
}


const char *
ngx_registry_budget_admit(ngx_socket_t fd)
{
    ngx_cycle_t            *cycle;
    ngx_registry_budget_t  *budget;

    cycle = (ngx_cycle_t *) ngx_cycle;
    budget = &ngx_registry_budget;

    if (!ngx_registry_budget_fits(fd)) {
        return ngx_registry_budget_refuse(budget->no_files);
    }

    if (cycle->free_connections || cycle->reusable_connections_n) {
        return NULL;
    }

    if (!budget->grows) {
        return ngx_registry_budget_refuse(budget->no_connections);
    }

    return (ngx_registry_budget_grow(cycle) == NGX_OK) ? NULL : "out of memory";
}


/*
 * Libraries hold descriptors that nobody counts.  But a new one is always the
 * lowest that is free, so its number tells that all below it are in use.
 */

static ngx_uint_t
ngx_registry_budget_fits(ngx_socket_t fd)
{
    if (fd == (ngx_socket_t) -1) {
        fd = dup(ngx_stderr);

        if (fd == (ngx_socket_t) -1) {
            return ngx_errno != NGX_EMFILE;
        }

        (void) close(fd);
    }

    return (ngx_uint_t) fd < ngx_registry_budget.sockets;
}


/* as ngx_event_process_init() prepares them */

static ngx_int_t
ngx_registry_budget_grow(ngx_cycle_t *cycle)
{
    ngx_uint_t                   i;
    ngx_connection_t            *c;
    ngx_registry_budget_slot_t  *slots;

    slots = ngx_pcalloc(cycle->pool, NGX_REGISTRY_BUDGET_STEP
                                     * sizeof(ngx_registry_budget_slot_t));
    if (slots == NULL) {
        return NGX_ERROR;
    }

    for (i = 0; i < NGX_REGISTRY_BUDGET_STEP; i++) {
        c = &slots[i].connection;

        c->fd = (ngx_socket_t) -1;
        c->read = &slots[i].read;
        c->write = &slots[i].write;

        c->read->closed = 1;
        c->read->instance = 1;
        c->write->closed = 1;

        ngx_free_connection(c);
    }

    return NGX_OK;
}


static const char *
ngx_registry_budget_refuse(u_char *cause)
{
    ngx_registry_budget_t  *budget;

    budget = &ngx_registry_budget;

    if (!budget->was_logged
        || ngx_current_msec - budget->logged >= NGX_REGISTRY_BUDGET_QUIET)
    {
        budget->was_logged = 1;
        budget->logged = ngx_current_msec;

        ngx_log_error(NGX_LOG_CRIT, ngx_registry_log(), 0,
                      "registry watcher is out of connections: %s", cause);
    }

    return (char *) cause;
}
