
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_peer.h>


/*
 * Takes the place of nginx's keepalive cache, with the same limits.  Each
 * connection is also in its peer's queue, so that none is searched for and
 * all are closed when the peer leaves.
 *
 * They expire in the order in which they came, so one timer does for all.
 * A timer for each would slow down every other timer of the worker.
 */


typedef struct {
    ngx_registry_balancer_t  *balancer;
    ngx_connection_t         *connection;
    void                     *tag;
    ngx_msec_t                since;
    ngx_queue_t               by_age;
    ngx_queue_t               by_peer;
} ngx_registry_keepalive_t;


static ngx_uint_t ngx_registry_keepalive_reusable(ngx_registry_native_t *native,
    ngx_connection_t *c);
static void ngx_registry_keepalive_expire(ngx_event_t *ev);
static void ngx_registry_keepalive_cleanup(void *data);
static void ngx_registry_keepalive_read_handler(ngx_event_t *ev);
static void ngx_registry_keepalive_write_handler(ngx_event_t *ev);
static ngx_connection_t *ngx_registry_keepalive_remove(
    ngx_registry_keepalive_t *idle);
static void ngx_registry_keepalive_drop(ngx_connection_t *c);
static void ngx_registry_keepalive_set_log(ngx_connection_t *c, ngx_log_t *log);


ngx_int_t
ngx_registry_keepalive_init(ngx_conf_t *cf, ngx_registry_balancer_t *b)
{
    ngx_uint_t                 i;
    ngx_pool_cleanup_t        *cln;
    ngx_registry_keepalive_t  *idle;

    ngx_queue_init(&b->idle);
    ngx_queue_init(&b->spare);

    b->expiry.handler = ngx_registry_keepalive_expire;
    b->expiry.data = b;
    b->expiry.cancelable = 1;

    if (b->native.keepalive == 0) {
        return NGX_OK;
    }

    cln = ngx_pool_cleanup_add(cf->pool, 0);
    if (cln == NULL) {
        return NGX_ERROR;
    }

    cln->handler = ngx_registry_keepalive_cleanup;
    cln->data = &b->expiry;

    /* each then fills one line of the processor's cache */

    idle = ngx_pmemalign(cf->pool,
                         b->native.keepalive * sizeof(ngx_registry_keepalive_t),
                         NGX_CPU_CACHE_LINE);
    if (idle == NULL) {
        return NGX_ERROR;
    }

    for (i = 0; i < b->native.keepalive; i++) {
        idle[i].balancer = b;
        ngx_queue_insert_tail(&b->spare, &idle[i].by_age);
    }

    return NGX_OK;
}


ngx_int_t
ngx_registry_keepalive_take(ngx_registry_request_t *rq, void *tag)
{
    ngx_queue_t               *q;
    ngx_connection_t          *c;
    ngx_registry_keepalive_t  *idle;

    for (q = ngx_queue_head(&rq->peer->idle);
         q != ngx_queue_sentinel(&rq->peer->idle);
         q = ngx_queue_next(q))
    {
        idle = ngx_queue_data(q, ngx_registry_keepalive_t, by_peer);

        if (idle->tag != tag && rq->balancer->native.keepalive_local) {
            continue;
        }

        c = ngx_registry_keepalive_remove(idle);

        c->data = NULL;
        c->idle = 0;
        c->sent = 0;
        ngx_registry_keepalive_set_log(c, rq->pc->log);

        rq->pc->connection = c;
        rq->pc->cached = 1;

        return NGX_DONE;
    }

    return NGX_OK;
}


void
ngx_registry_keepalive_keep(ngx_registry_request_t *rq, void *tag)
{
    ngx_connection_t          *c;
    ngx_registry_keepalive_t  *idle;
    ngx_registry_balancer_t   *b;

    b = rq->balancer;
    c = rq->pc->connection;

    if (c == NULL
        || rq->peer->rank == NGX_REGISTRY_RANK_DOWN
        || !ngx_registry_keepalive_reusable(&b->native, c)
        || ngx_handle_read_event(c->read, 0) != NGX_OK)
    {
        return;
    }

    if (ngx_queue_empty(&b->spare)) {
        idle = ngx_queue_data(ngx_queue_last(&b->idle),
                              ngx_registry_keepalive_t, by_age);
        ngx_registry_keepalive_drop(ngx_registry_keepalive_remove(idle));
    }

    idle = ngx_queue_data(ngx_queue_head(&b->spare), ngx_registry_keepalive_t,
                          by_age);

    ngx_queue_remove(&idle->by_age);
    ngx_queue_insert_head(&b->idle, &idle->by_age);
    ngx_queue_insert_head(&rq->peer->idle, &idle->by_peer);

    idle->connection = c;
    idle->tag = tag;
    idle->since = ngx_current_msec;

    if (!b->expiry.timer_set) {
        b->expiry.log = ngx_cycle->log;
        ngx_add_timer(&b->expiry, b->native.keepalive_timeout);
    }
    rq->pc->connection = NULL;

    c->data = idle;
    c->idle = 1;
    ngx_registry_keepalive_set_log(c, ngx_cycle->log);

    c->read->handler = ngx_registry_keepalive_read_handler;
    c->read->delayed = 0;

    if (c->read->timer_set) {
        ngx_del_timer(c->read);
    }

    c->write->handler = ngx_registry_keepalive_write_handler;

    if (c->write->timer_set) {
        ngx_del_timer(c->write);
    }

    if (c->read->ready) {
        ngx_registry_keepalive_read_handler(c->read);
    }
}


void
ngx_registry_keepalive_close(ngx_registry_peer_t *peer)
{
    ngx_queue_t               *q, *next;
    ngx_registry_keepalive_t  *idle;

    for (q = ngx_queue_head(&peer->idle);
         q != ngx_queue_sentinel(&peer->idle);
         q = next)
    {
        next = ngx_queue_next(q);
        idle = ngx_queue_data(q, ngx_registry_keepalive_t, by_peer);

        ngx_registry_keepalive_drop(ngx_registry_keepalive_remove(idle));
    }
}


static ngx_uint_t
ngx_registry_keepalive_reusable(ngx_registry_native_t *native,
    ngx_connection_t *c)
{
#if (NGX_COMPAT && !NGX_SSL)

    /* a module built without TLS could not close it */

    if (c->ssl) {
        return 0;
    }

#endif

    return !ngx_exiting && !ngx_terminate
           && c->requests < native->keepalive_requests
           && !ngx_registry_native_old(c, native->keepalive_time)
           && !ngx_registry_native_quic(c)
           && !(c->read->eof || c->read->error || c->read->timedout)
           && !(c->write->error || c->write->timedout);
}


static void
ngx_registry_keepalive_expire(ngx_event_t *ev)
{
    ngx_registry_balancer_t  *b = ev->data;

    ngx_msec_t                 age;
    ngx_queue_t               *q, *prev;
    ngx_registry_keepalive_t  *idle;

    for (q = ngx_queue_last(&b->idle);
         q != ngx_queue_sentinel(&b->idle);
         q = prev)
    {
        prev = ngx_queue_prev(q);
        idle = ngx_queue_data(q, ngx_registry_keepalive_t, by_age);
        age = ngx_current_msec - idle->since;

        if (age < b->native.keepalive_timeout) {
            ngx_add_timer(ev, b->native.keepalive_timeout - age);
            return;
        }

        ngx_registry_keepalive_drop(ngx_registry_keepalive_remove(idle));
    }
}


/* without a master process, the timers outlive a configuration */

static void
ngx_registry_keepalive_cleanup(void *data)
{
    ngx_event_t  *ev = data;

    if (ev->timer_set) {
        ev->log = ngx_cycle->log;
        ngx_del_timer(ev);
    }
}


/* whatever an idle connection has to say, it cannot be used again */

static void
ngx_registry_keepalive_read_handler(ngx_event_t *ev)
{
    u_char             byte;
    ngx_connection_t  *c;

    c = ev->data;

    if (!c->close
        && recv(c->fd, &byte, 1, MSG_PEEK) == -1
        && ngx_socket_errno == NGX_EAGAIN)
    {
        ev->ready = 0;

        if (ngx_handle_read_event(ev, 0) == NGX_OK) {
            return;
        }
    }

    ngx_registry_keepalive_drop(ngx_registry_keepalive_remove(c->data));
}


static void
ngx_registry_keepalive_write_handler(ngx_event_t *ev)
{
    ngx_log_debug0(NGX_LOG_DEBUG_EVENT, ev->log, 0,
                   "registry idle connection is writable");
}


static ngx_connection_t *
ngx_registry_keepalive_remove(ngx_registry_keepalive_t *idle)
{
    ngx_queue_remove(&idle->by_peer);
    ngx_queue_remove(&idle->by_age);
    ngx_queue_insert_head(&idle->balancer->spare, &idle->by_age);

    return idle->connection;
}


static void
ngx_registry_keepalive_drop(ngx_connection_t *c)
{
    ngx_pool_t  *pool;

#if (NGX_SSL)

    if (c->ssl) {
        c->ssl->no_send_shutdown = 1;
        c->ssl->no_wait_shutdown = 1;
        c->ssl->handler = ngx_registry_keepalive_drop;

        if (ngx_ssl_shutdown(c) == NGX_AGAIN) {
            return;
        }
    }

#endif

    pool = c->pool;

    ngx_close_connection(c);
    ngx_destroy_pool(pool);
}


static void
ngx_registry_keepalive_set_log(ngx_connection_t *c, ngx_log_t *log)
{
    c->log = log;
    c->pool->log = log;
    c->read->log = log;
    c->write->log = log;
}
