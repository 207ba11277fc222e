
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_least_time.h>
#include <upstream/ngx_registry_flight.h>
#include <upstream/ngx_registry_service.h>
#include <upstream/ngx_registry_vanished.h>


/* how soon a worker without requests notices a change */
#define NGX_REGISTRY_BALANCER_TICK  100


static ngx_int_t ngx_registry_balancer_start(ngx_registry_balancer_t *b);
static void ngx_registry_balancer_tick(ngx_event_t *ev);


static ngx_event_t       ngx_registry_balancer_timer;
static ngx_connection_t  ngx_registry_balancer_dummy;


ngx_registry_watch_t *
ngx_registry_balancer_watch(ngx_conf_t *cf, ngx_registry_balancer_t **balancer,
    ngx_str_t *name, ngx_uint_t stream)
{
    ngx_registry_balancer_t  *b;

    b = *balancer;

    if (b == NULL) {
        b = ngx_pcalloc(cf->pool, sizeof(ngx_registry_balancer_t));
        if (b == NULL) {
            return NULL;
        }

        b->upstream = ngx_registry_add_upstream(cf, name, stream);
        if (b->upstream == NULL) {
            return NULL;
        }

        b->upstream->data = b;
        *balancer = b;
    }

    return ngx_registry_add_watch(cf, b->upstream);
}


ngx_int_t
ngx_registry_balancer_bind_rules(ngx_conf_t *cf, ngx_registry_watch_t *rules,
    ngx_registry_balancer_t *b)
{
    if (b == NULL) {
        return ngx_registry_conf_error(cf->log, &rules->place,
                                       "\"registry_rules\" needs "
                                       "\"registry_watch\" in its upstream");
    }

    rules->upstream = b->upstream;
    b->upstream->rules = rules;

    return NGX_OK;
}


ngx_int_t
ngx_registry_balancer_bind_least_time(ngx_conf_t *cf,
    ngx_registry_least_time_conf_t *conf, ngx_registry_balancer_t *b)
{
    if (b == NULL) {
        return ngx_registry_conf_error(cf->log, conf->place,
                                       "\"least_time\" needs "
                                       "\"registry_watch\" in its upstream, as "
                                       "this nginx has none of its own");
    }

    b->native.least_time = *conf;

    return NGX_OK;
}


ngx_int_t
ngx_registry_balancer_init(ngx_conf_t *cf, ngx_registry_balancer_t *b,
    ngx_uint_t shared)
{
    ngx_uint_t             i;
    ngx_registry_watch_t  *watch, **watches;

    watches = b->upstream->watches.elts;

    for (i = 0; i < b->upstream->watches.nelts; i++) {
        watch = watches[i];

        if (watch->slow_start && b->native.method->key) {
            return ngx_registry_conf_error(cf->log, &watch->place,
                                           "\"slow_start\" cannot be used with "
                                           "the hash method of upstream \"%V\"",
                                           &b->upstream->name);
        }

        if (watch->select.len) {
            b->vanished = ngx_registry_vanished_add_zone(cf);
            if (b->vanished == NULL) {
                return NGX_ERROR;
            }
        }

        b->prefers |= (watch->policy.prefer != NULL);
        b->grades |= (watch->policy.prefer && watch->policy.prefer->next);
        b->prefer_min = ngx_max(b->prefer_min, watch->prefer_min);
        b->leader |= watch->policy.leader;
        b->drops |= watch->drop;
        b->closes |= watch->close_removed;
    }

    b->shared = shared;
    b->observes = (b->outliers
                   || b->native.method == &ngx_registry_least_time_method);

    ngx_queue_init(&b->flights);
    ngx_queue_init(&b->unplaced);
    ngx_queue_init(&b->backlog);
    ngx_queue_init(&b->last_tries);

    b->stats = ngx_registry_stats_add_zone(cf);

    if (b->stats == NULL
        || ngx_array_init(&b->statics, cf->pool, 1, sizeof(void *)) != NGX_OK
        || ngx_array_init(&b->servers, cf->pool, 1, sizeof(ngx_str_t))
           != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_registry_keepalive_init(cf, b);
}


/* http and stream both call this, and the first starts all upstreams */

ngx_int_t
ngx_registry_balancer_init_process(ngx_cycle_t *cycle)
{
    ngx_uint_t                 i;
    ngx_event_t               *timer;
    ngx_registry_conf_t       *rcf;
    ngx_registry_balancer_t   *b;
    ngx_registry_upstream_t  **upstreams;

    if (ngx_process != NGX_PROCESS_WORKER
        && ngx_process != NGX_PROCESS_SINGLE)
    {
        return NGX_OK;
    }

    rcf = ngx_registry_get_conf(cycle);

    if (rcf->upstreams.nelts == 0) {
        return NGX_OK;
    }

    upstreams = rcf->upstreams.elts;
    b = upstreams[0]->data;

    if (b->service) {
        return NGX_OK;
    }

    ngx_registry_stats_init_process(b->stats);
    ngx_registry_wait(cycle);

    for (i = 0; i < rcf->upstreams.nelts; i++) {
        if (ngx_registry_balancer_start(upstreams[i]->data) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    timer = &ngx_registry_balancer_timer;
    ngx_registry_balancer_dummy.fd = (ngx_socket_t) -1;

    timer->handler = ngx_registry_balancer_tick;
    timer->data = &ngx_registry_balancer_dummy;
    timer->log = cycle->log;
    timer->cancelable = 1;

    ngx_add_timer(timer, NGX_REGISTRY_BALANCER_TICK);

    return NGX_OK;
}


static ngx_int_t
ngx_registry_balancer_start(ngx_registry_balancer_t *b)
{
    uint64_t               id;
    ngx_str_t              none;
    ngx_uint_t             i;
    ngx_registry_peer_t  **statics;

    ngx_str_set(&none, "");
    statics = b->statics.elts;

    for (i = 0; i < b->statics.nelts; i++) {
        id = ngx_registry_stats_id(b->upstream, &none,
                                   &statics[i]->candidate.ip, i);

        if (ngx_registry_peer_start(b, statics[i], id) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    b->service = ngx_registry_service_create(b, &none);
    if (b->service == NULL) {
        return NGX_ERROR;
    }

    return ngx_registry_sync_start(b);
}


/* it goes on in an exiting worker, which still has sessions to close */

static void
ngx_registry_balancer_tick(ngx_event_t *ev)
{
    ngx_uint_t                 i;
    ngx_registry_conf_t       *rcf;
    ngx_registry_balancer_t   *b;
    ngx_registry_upstream_t  **upstreams;

    rcf = ngx_registry_get_conf(ngx_cycle);
    upstreams = rcf->upstreams.elts;

    for (i = 0; i < rcf->upstreams.nelts; i++) {
        b = upstreams[i]->data;

        if (b->cursors && !b->resume.posted) {
            ngx_registry_sync(b);
        }

        if (b->cursors && b->observes) {
            ngx_registry_flight_tick(b);
        }
    }

    ev->log = ngx_cycle->log;

    ngx_add_timer(ev, NGX_REGISTRY_BALANCER_TICK);
}
