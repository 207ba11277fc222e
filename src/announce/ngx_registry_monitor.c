
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announcer.h>
#include <check/ngx_registry_probe.h>


/*
 * A monitor checks the service that a line announces.  What the results come
 * to is in the line's post, so the next watcher goes on from there.
 */


/* of a name's addresses, so many are tried until one passes */
#define NGX_REGISTRY_MONITOR_IPS  4


struct ngx_registry_monitor_s {
    ngx_registry_announcer_t  *ann;
    ngx_registry_line_t       *line;
    ngx_registry_monitor_t    *next;

    ngx_event_t                timer;
    ngx_msec_t                 began;
    ngx_registry_lookup_t     *lookup;
    ngx_registry_probe_t      *probe;
    ngx_registry_logged_t      logged;

    ngx_registry_target_t      target;
    ngx_registry_ip_t          ips[NGX_REGISTRY_MONITOR_IPS];
    ngx_uint_t                 nips;
    ngx_uint_t                 tried;
    ngx_uint_t                 failed;     /* unsigned  failed:1; */
    ngx_registry_error_t       cause;      /* of the first failure */

    u_char                     host[NGX_REGISTRY_MAX_HOST + 1];
};


static void ngx_registry_monitor_begin(ngx_event_t *ev);
static void ngx_registry_monitor_resolved(void *data, ngx_registry_ip_t *ips,
    ngx_uint_t n, const char *error);
static void ngx_registry_monitor_probe(ngx_registry_monitor_t *m);
static void ngx_registry_monitor_probed(void *data, ngx_int_t result,
    ngx_str_t *cause);
static void ngx_registry_monitor_end(ngx_registry_monitor_t *m,
    ngx_int_t result);
static ngx_uint_t ngx_registry_monitor_weigh_locked(ngx_registry_monitor_t *m,
    ngx_registry_health_t *health, ngx_uint_t state);
static void ngx_registry_monitor_log(ngx_registry_monitor_t *m,
    ngx_uint_t level, const char *outcome);
static void ngx_registry_monitor_schedule(ngx_registry_monitor_t *m,
    ngx_msec_t since);


ngx_int_t
ngx_registry_monitors_start(ngx_registry_announcer_t *ann, ngx_pool_t *pool)
{
    ngx_uint_t               i;
    ngx_registry_line_t     *line;
    ngx_registry_post_t     *post;
    ngx_registry_monitor_t  *m;

    for (i = 0; i < ann->round.nlines; i++) {
        line = &ann->round.lines[i];

        if (line->check.conf == NULL) {
            continue;
        }

        m = ngx_pcalloc(pool, sizeof(ngx_registry_monitor_t));
        if (m == NULL) {
            return NGX_ERROR;
        }

        m->ann = ann;
        m->line = line;
        m->target.port = line->check.port ? line->check.port : line->port;
        m->target.host.data = m->host;

        m->next = ann->monitors;
        ann->monitors = m;

        ngx_registry_timer_init(&m->timer, ngx_registry_monitor_begin, m,
                                ann->pub.link.log);

        /* reloads in a row do not make one flap count as several results */

        post = ngx_registry_ledger_post(ann->round.ledger, line);

        if (post && post->health.state != NGX_REGISTRY_UNCHECKED) {
            ngx_registry_monitor_schedule(m, post->health.checked);

        } else {
            ngx_post_event(&m->timer, &ngx_posted_events);
        }
    }

    return NGX_OK;
}


void
ngx_registry_monitors_stop(ngx_registry_announcer_t *ann)
{
    ngx_registry_monitor_t  *m;

    for (m = ann->monitors; m; m = m->next) {

        if (m->lookup) {
            ngx_registry_lookup_cancel(m->lookup);
        }

        if (m->probe) {
            ngx_registry_probe_cancel(m->probe);
        }

        ngx_registry_timer_stop(&m->timer);
    }

    ann->monitors = NULL;
}


static void
ngx_registry_monitor_begin(ngx_event_t *ev)
{
    ngx_registry_monitor_t *m = ev->data;

    u_char             local[NGX_REGISTRY_NOTE_LEN];
    ngx_str_t          host;
    ngx_registry_ip_t  ip;

    host = m->line->check.host.len ? m->line->check.host : m->line->host;

    if (host.len == 0) {
        host.data = local;
        host.len = ngx_registry_note_read(&m->ann->round.ledger->local, local);
    }

    /* between two sessions, the local address is taken to be the last one */

    if (host.len) {
        host = ngx_registry_announce_bare(host);

        m->target.host.len = ngx_min(host.len, NGX_REGISTRY_MAX_HOST);
        *ngx_cpymem(m->host, host.data, m->target.host.len) = '\0';

    } else if (m->target.host.len == 0) {
        ngx_registry_timer_set(ev, NGX_REGISTRY_TICK);
        return;
    }

    m->began = ngx_registry_announce_clock();
    m->tried = 0;
    m->failed = 0;
    m->cause.len = 0;
    m->target.named = (ngx_registry_ip_parse(&m->target.host, &ip) != NGX_OK);

    if (!m->target.named) {
        ngx_registry_monitor_resolved(m, &ip, 1, NULL);
        return;
    }

    m->lookup = ngx_registry_lookup_start(ev->log, &m->target.host,
                                          ngx_registry_monitor_resolved, m);
    if (m->lookup == NULL) {
        ngx_registry_announcer_text(&m->cause, "out of memory");
        ngx_registry_monitor_end(m, NGX_ERROR);
    }
}


/* a name that no longer resolves keeps its last addresses */

static void
ngx_registry_monitor_resolved(void *data, ngx_registry_ip_t *ips, ngx_uint_t n,
    const char *error)
{
    ngx_registry_monitor_t *m = data;

    m->lookup = NULL;

    if (n) {
        m->nips = ngx_min(n, NGX_REGISTRY_MONITOR_IPS);
        ngx_memcpy(m->ips, ips, m->nips * sizeof(ngx_registry_ip_t));
    }

    if (m->nips) {
        ngx_registry_monitor_probe(m);
        return;
    }

    ngx_registry_announcer_text(&m->cause, "\"%V\" could not be resolved (%s)",
                                &m->target.host, error);
    ngx_registry_monitor_end(m, NGX_DECLINED);
}


static void
ngx_registry_monitor_probe(ngx_registry_monitor_t *m)
{
    m->target.ip = m->ips[m->tried++];

    m->probe = ngx_registry_probe_start(m->line->check.conf, &m->target,
                                        ngx_registry_monitor_probed, m);
    if (m->probe == NULL) {
        ngx_registry_announcer_text(&m->cause, "out of memory");
        ngx_registry_monitor_end(m, NGX_ERROR);
    }
}


static void
ngx_registry_monitor_probed(void *data, ngx_int_t result, ngx_str_t *cause)
{
    ngx_registry_monitor_t *m = data;

    m->probe = NULL;

    if (result == NGX_OK) {
        m->cause.len = 0;
        ngx_registry_monitor_end(m, NGX_OK);
        return;
    }

    /* an address that this machine cannot try does not excuse another */

    if (result == NGX_DECLINED ? !m->failed : m->tried == 1) {
        ngx_registry_announcer_text(&m->cause, "%V", cause);
    }

    m->failed |= (result == NGX_DECLINED);

    if (m->tried < m->nips) {
        ngx_registry_monitor_probe(m);

    } else {
        ngx_registry_monitor_end(m, m->failed ? NGX_DECLINED : NGX_ERROR);
    }
}


/* the result is a probe's */

static void
ngx_registry_monitor_end(ngx_registry_monitor_t *m, ngx_int_t result)
{
    ngx_uint_t                 changed;
    ngx_registry_post_t       *post;
    ngx_registry_announcer_t  *ann;

    ann = m->ann;

    if (ngx_registry_announcer_lock(ann) != NGX_OK) {
        return;
    }

    changed = 0;
    post = ngx_registry_ledger_post(ann->round.ledger, m->line);

    if (post) {
        ngx_registry_note_write_locked(&post->health.cause, m->cause.text,
                                       m->cause.len);
    }

    if (post && result != NGX_ERROR) {
        changed = ngx_registry_monitor_weigh_locked(m, &post->health,
                                                    result == NGX_OK
                                                    ? NGX_REGISTRY_PASSING
                                                    : NGX_REGISTRY_FAILING);
    }

    ngx_shmtx_unlock(ngx_registry_announcer_mutex(ann));

    ngx_registry_monitor_schedule(m, m->began);

    if (changed) {
        ngx_registry_monitor_log(m, result == NGX_OK ? NGX_LOG_NOTICE
                                                     : NGX_LOG_WARN,
                                 result == NGX_OK ? "passed" : "failed: ");
        ngx_registry_publisher_changed(&ann->pub);

    } else if (result == NGX_ERROR
               && ngx_registry_error_due(&m->logged, m->cause.text,
                                         m->cause.len))
    {
        ngx_registry_monitor_log(m, NGX_LOG_ERR, "could not be made: ");
    }
}


/* returns whether the state has changed */

static ngx_uint_t
ngx_registry_monitor_weigh_locked(ngx_registry_monitor_t *m,
    ngx_registry_health_t *health, ngx_uint_t state)
{
    ngx_uint_t             needed;
    ngx_registry_check_t  *check;

    check = m->line->check.conf;
    health->checked = m->began;

    if (state == health->state) {
        health->run = 0;
        return 0;
    }

    /* until it has passed once, a newcomer needs one result only */

    needed = (state == NGX_REGISTRY_PASSING) ? check->passes : check->fails;

    if (health->proven && ++health->run < needed) {
        return 0;
    }

    health->run = 0;
    health->proven |= (state == NGX_REGISTRY_PASSING);
    health->state = state;

    return 1;
}


static void
ngx_registry_monitor_log(ngx_registry_monitor_t *m, ngx_uint_t level,
    const char *outcome)
{
    ngx_registry_quoted_t  path;

    ngx_registry_announcer_log(m->ann, level,
                               "the check of %V port %d for \"%V\" %s%*s",
                               &m->target.host, (int) m->target.port,
                               ngx_registry_quote(&path, &m->line->path),
                               outcome, m->cause.len, m->cause.text);
}


static void
ngx_registry_monitor_schedule(ngx_registry_monitor_t *m, ngx_msec_t since)
{
    ngx_msec_t  interval, spent;

    interval = m->line->check.conf->interval;
    spent = ngx_registry_elapsed(ngx_registry_announce_clock(), since);

    ngx_registry_timer_set(&m->timer, spent < interval ? interval - spent : 1);
}
