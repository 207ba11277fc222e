
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_flight.h>
#include <upstream/ngx_registry_subset.h>


/* how many members that keep joining one request may try */
#define NGX_REGISTRY_REQUEST_EXTRA  16

#define NGX_REGISTRY_REQUEST_DEBUG  (NGX_LOG_DEBUG_HTTP|NGX_LOG_DEBUG_STREAM)


static ngx_registry_peer_t *ngx_registry_request_choose(
    ngx_registry_request_t *rq, ngx_registry_pick_t *pick);
static ngx_uint_t ngx_registry_request_tries(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, uint64_t pick);
static ngx_int_t ngx_registry_request_pin(ngx_registry_request_t *rq,
    ngx_registry_peer_t *peer, ngx_registry_pick_t *pick);
static ngx_inline void ngx_registry_request_prefetch(ngx_registry_peer_t *peer)
    __attribute__((always_inline));
static ngx_int_t ngx_registry_request_enter(ngx_registry_peer_t *peer);
static void ngx_registry_request_leave(ngx_registry_peer_t *peer);
static void ngx_registry_request_finish(ngx_registry_request_t *rq);
static void ngx_registry_request_failed(ngx_registry_request_t *rq);
static void ngx_registry_request_publish(ngx_registry_peer_t *peer);
static void ngx_registry_request_cleanup(void *data);

#if (NGX_SSL || NGX_COMPAT)
static ngx_int_t ngx_registry_request_set_session(ngx_peer_connection_t *pc,
    void *data);
static void ngx_registry_request_save_session(ngx_peer_connection_t *pc,
    void *data);
#endif


#define ngx_registry_request_service(rq)                                      \
    ((rq)->service_name.len                                                   \
     ? ngx_registry_service_select((rq)->balancer, &(rq)->service_name)       \
     : (rq)->balancer->service)

/* all the peers that the request may come to try */

#define ngx_registry_request_scope(rq, service)                               \
    ((rq)->values ? ngx_registry_subset_scope(rq, service) : (service))


ngx_registry_request_t *
ngx_registry_request_create(ngx_registry_balancer_t *b,
    ngx_peer_connection_t *pc, ngx_pool_t *pool)
{
    ngx_pool_cleanup_t      *cln;
    ngx_registry_request_t  *rq;

    if (ngx_registry_balancer_ensure(b) != NGX_OK) {
        return NULL;
    }

    cln = ngx_pool_cleanup_add(pool, sizeof(ngx_registry_request_t));
    if (cln == NULL) {
        return NULL;
    }

    cln->handler = ngx_registry_request_cleanup;

    rq = cln->data;
    ngx_memzero(rq, sizeof(ngx_registry_request_t));

    rq->balancer = b;
    rq->pc = pc;
    rq->pool = pool;

    pc->data = rq;
    pc->get = ngx_registry_request_get;
    pc->free = ngx_registry_request_free;

#if (NGX_SSL || NGX_COMPAT)
    pc->set_session = ngx_registry_request_set_session;
    pc->save_session = ngx_registry_request_save_session;
#endif

    /* nginx lowers this to "next_upstream_tries", and so tells that limit */

    pc->tries = NGX_MAX_INT32_VALUE;

    return rq;
}


ngx_int_t
ngx_registry_request_get(ngx_peer_connection_t *pc, void *data)
{
    ngx_registry_request_t  *rq = data;

    ngx_registry_pick_t        pick;
    ngx_registry_peer_t       *peer;
    ngx_registry_balancer_t   *b;
    ngx_registry_candidate_t  *c;

    b = rq->balancer;

    if (rq->attempts == 0) {
        rq->max_attempts = pc->tries;

    } else if (pc->tries > rq->last_tries) {
        /* nginx does not count an attempt on a stale idle connection */
        rq->max_attempts++;
        rq->first_tries++;
    }

    pc->cached = 0;
    pc->connection = NULL;

    /* the slices of a large batch run between events, not in each request */

    if ((b->drops || ngx_registry_sync_due(b)) && !b->resume.posted) {
        ngx_registry_sync(b);
    }

    peer = ngx_registry_request_choose(rq, &pick);

    if (peer == NULL) {
        ngx_log_debug1(NGX_REGISTRY_REQUEST_DEBUG, pc->log, 0,
                       "get registry peer in \"%V\": none usable",
                       &b->upstream->name);

        if (rq->member) {
            ngx_registry_worker_member_release(rq->member);
            rq->member = NULL;
        }

        pc->name = &b->upstream->name;
        return NGX_BUSY;
    }

    if (ngx_registry_request_pin(rq, peer, &pick) != NGX_OK) {
        ngx_registry_request_leave(peer);
        return NGX_ERROR;
    }

    if (b->observes && ngx_registry_flight_begin(rq) != NGX_OK) {
        ngx_registry_request_finish(rq);
        return NGX_ERROR;
    }

    ngx_log_debug5(NGX_REGISTRY_REQUEST_DEBUG, pc->log, 0,
                   "get registry peer in \"%V\": %V by %s, rank:%ui tries:%ui",
                   &b->upstream->name, &peer->name, b->native.method->name,
                   peer->rank, pc->tries);

    c = &peer->candidate;

    if (pick.now - c->state->checked > c->fail_timeout) {
        c->state->checked = pick.now;
        ngx_registry_request_publish(peer);
    }

    if (peer->counts) {
        (void) ngx_atomic_fetch_add(&peer->counts->requests, 1);
    }

    if (b->closes) {
        ngx_queue_insert_tail(&peer->sessions, &rq->queue);
        rq->queued = 1;

    } else if (pc->tries <= 1 && !b->upstream->stream) {
        ngx_queue_insert_tail(&b->last_tries, &rq->queue);
        rq->queued = 1;
    }

    pc->sockaddr = peer->sockaddr;
    pc->socklen = peer->socklen;
    pc->name = &peer->name;
    ngx_registry_native_set_sid(pc, ngx_registry_peer_sid(b, peer));

    if (pick.next) {
        ngx_registry_request_prefetch(ngx_registry_peer_of(pick.next));
    }

    return NGX_OK;
}


void
ngx_registry_request_free(ngx_peer_connection_t *pc, void *data,
    ngx_uint_t state)
{
    ngx_registry_request_t  *rq = data;

    ngx_registry_balancer_t  *b;

    b = rq->balancer;

    ngx_registry_request_finish(rq);

    if (state & (NGX_PEER_FAILED|NGX_PEER_NEXT)) {
        ngx_log_debug2(NGX_REGISTRY_REQUEST_DEBUG, pc->log, 0,
                       "free registry peer %V, state:%ui",
                       &rq->peer->name, state);

        ngx_registry_sync(b);

        pc->tries = ngx_registry_request_tries(rq,
                                               ngx_registry_request_service(rq),
                                               ++b->picks);
    } else if (pc->tries) {
        pc->tries--;
    }

    rq->last_tries = pc->tries;

    if (state & NGX_PEER_FAILED) {
        ngx_registry_request_failed(rq);

    } else {
        ngx_registry_request_passed(rq);
    }
}


void
ngx_registry_request_passed(ngx_registry_request_t *rq)
{
    ngx_registry_candidate_t   *c;
    ngx_registry_peer_state_t  *state;

    c = &rq->peer->candidate;
    state = c->state;

    if (rq->peer->counts && rq->peer->counts->streak) {
        rq->peer->counts->streak = 0;
    }

    if (state->fails == 0 || state->failed >= state->checked) {
        return;
    }

    if (c->max_fails && state->fails >= c->max_fails) {
        state->recovered = ngx_current_msec;
    }

    state->fails = 0;

    ngx_registry_request_publish(rq->peer);
}


ngx_registry_request_t *
ngx_registry_request_find(ngx_peer_connection_t *pc, ngx_pool_t *pool)
{
    ngx_pool_cleanup_t      *cln;
    ngx_registry_request_t  *rq;

    /* a module's context would not outlive an internal redirect */

    for (cln = pool->cleanup; cln; cln = cln->next) {
        rq = cln->data;

        if (cln->handler == ngx_registry_request_cleanup && rq->pc == pc) {
            return rq;
        }
    }

    return NULL;
}


/* as "worker_shutdown_timeout" does, but not from within another session */

void
ngx_registry_request_close_sessions(ngx_registry_peer_t *peer)
{
    ngx_queue_t             *q;
    ngx_connection_t        *c;
    ngx_registry_request_t  *rq;

    for (q = ngx_queue_head(&peer->sessions);
         q != ngx_queue_sentinel(&peer->sessions);
         q = ngx_queue_next(q))
    {
        rq = ngx_queue_data(q, ngx_registry_request_t, queue);
        c = rq->data;

        if (c->close) {
            continue;
        }

        ngx_log_error(NGX_LOG_INFO, c->log, 0,
                      "closing the session, as %V has left upstream \"%V\"",
                      &peer->name, &rq->balancer->upstream->name);

        c->close = 1;
        ngx_post_event(c->read, &ngx_posted_events);
    }
}


/*
 * Whether a reply such as 503 is passed on or tried elsewhere, nginx decides
 * by pc->tries before it frees the peer.
 */

void
ngx_registry_request_recount(ngx_registry_balancer_t *b)
{
    ngx_queue_t             *q;
    ngx_registry_service_t  *service;
    ngx_registry_request_t  *rq;

    for (q = ngx_queue_head(&b->last_tries);
         q != ngx_queue_sentinel(&b->last_tries);
         q = ngx_queue_next(q))
    {
        rq = ngx_queue_data(q, ngx_registry_request_t, queue);
        service = ngx_registry_request_service(rq);

        rq->pc->tries = 1 + ngx_registry_request_tries(rq, service, ++b->picks);
    }
}


/* the peer that is returned counts the connection */

static ngx_registry_peer_t *
ngx_registry_request_choose(ngx_registry_request_t *rq,
    ngx_registry_pick_t *pick)
{
    ngx_registry_peer_t     *peer;
    ngx_registry_service_t  *service;

    service = ngx_registry_request_service(rq);

    pick->id = ++rq->balancer->picks;
    pick->now = ngx_time();
    pick->key = &rq->key;
    pick->last_resort = 0;
    pick->next = NULL;

    if (rq->attempts == 0) {
        rq->first_tries = ngx_registry_request_scope(rq, service)->tries;
    }

    rq->pc->tries = ngx_registry_request_tries(rq, service, pick->id);

    do {
        peer = ngx_registry_pick(rq, service, pick);

        if (peer == NULL && rq->balancer->outliers && !pick->last_resort) {
            pick->last_resort = 1;
            peer = ngx_registry_pick(rq, service, pick);
        }

    } while (peer && ngx_registry_request_enter(peer) != NGX_OK);

    return peer;
}


/* hides the tried peers from that pick; returns how many attempts are left */

static ngx_uint_t
ngx_registry_request_tries(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, uint64_t pick)
{
    ngx_uint_t               untried, limit;
    ngx_registry_peer_t     *peer;
    ngx_registry_attempt_t  *attempt;

    service = ngx_registry_request_scope(rq, service);
    untried = service->tries;

    for (attempt = rq->tried; attempt; attempt = attempt->next) {
        peer = attempt->peer;
        peer->candidate.tried = pick;

        if (service->mask) {
            untried -= ngx_registry_subset_holds(service, peer);

        } else if (peer->service ? peer->entries.own != NULL
                                 : !peer->candidate.down)
        {
            untried--;
        }
    }

    limit = rq->first_tries + service->tries + NGX_REGISTRY_REQUEST_EXTRA;
    limit = ngx_min(limit, rq->max_attempts);

    return (limit > rq->attempts) ? ngx_min(untried, limit - rq->attempts) : 0;
}


/* logs and variables read the peer and the member after they have left */

static ngx_int_t
ngx_registry_request_pin(ngx_registry_request_t *rq, ngx_registry_peer_t *peer,
    ngx_registry_pick_t *pick)
{
    ngx_registry_attempt_t  *attempt;

    if (peer->candidate.tried != pick->id) {
        attempt = rq->tried ? ngx_palloc(rq->pool, sizeof(*attempt))
                            : &rq->first;
        if (attempt == NULL) {
            return NGX_ERROR;
        }

        attempt->peer = peer;
        attempt->next = rq->tried;
        rq->tried = attempt;

        peer->refs++;
    }

    if (peer->member) {
        peer->member->refs++;
    }

    if (rq->member) {
        ngx_registry_worker_member_release(rq->member);
    }

    rq->peer = peer;
    rq->member = peer->member;
    rq->attempts++;
    rq->active = 1;

    return NGX_OK;
}


/*
 * Among thousands of peers, the next request would wait for each in turn.
 * gcc drops the call of a function that only prefetches, unless it is inlined.
 */

static ngx_inline void
ngx_registry_request_prefetch(ngx_registry_peer_t *peer)
{
    __builtin_prefetch((void *) peer->candidate.bar);
    __builtin_prefetch(peer->subsets);
    __builtin_prefetch(peer->member, 1);
    __builtin_prefetch(ngx_queue_head(&peer->idle), 1);

    if (peer->counts) {
        __builtin_prefetch(&peer->counts->state, 1);
        __builtin_prefetch((void *) &peer->counts->requests, 1);
        __builtin_prefetch(&peer->counts->workers[ngx_worker], 1);
    }
}


/* returns NGX_BUSY if another worker was quicker to the last connection */

static ngx_int_t
ngx_registry_request_enter(ngx_registry_peer_t *peer)
{
    ngx_uint_t              conns;
    ngx_registry_counts_t  *counts;

    peer->own.conns++;
    counts = peer->counts;

    if (counts == NULL) {
        return NGX_OK;
    }

    conns = ngx_atomic_fetch_add(&counts->state.conns, 1);
    counts->workers[ngx_worker].held++;

    if (peer->candidate.max_conns && conns >= peer->candidate.max_conns
        && peer->candidate.state == &counts->state)
    {
        ngx_registry_request_leave(peer);
        return NGX_BUSY;
    }

    return NGX_OK;
}


static void
ngx_registry_request_leave(ngx_registry_peer_t *peer)
{
    peer->own.conns--;

    if (peer->counts) {
        peer->counts->workers[ngx_worker].held--;
        (void) ngx_atomic_fetch_add(&peer->counts->state.conns, -1);
    }
}


static void
ngx_registry_request_finish(ngx_registry_request_t *rq)
{
    ngx_registry_request_leave(rq->peer);
    rq->active = 0;

    if (rq->flight) {
        ngx_registry_flight_forget(rq);
    }

    if (rq->queued) {
        ngx_queue_remove(&rq->queue);
        rq->queued = 0;
    }
}


static void
ngx_registry_request_failed(ngx_registry_request_t *rq)
{
    ngx_uint_t                 fails, whole;
    ngx_registry_peer_t       *peer;
    ngx_registry_service_t    *service;
    ngx_registry_candidate_t  *c;

    peer = rq->peer;
    c = &peer->candidate;

    if (peer->counts) {
        (void) ngx_atomic_fetch_add(&peer->counts->failures, 1);
        (void) ngx_atomic_fetch_add(&peer->counts->streak, 1);
        peer->counts->failed = ngx_time();
    }

    service = ngx_registry_request_service(rq);

    if (service->npeers == 1 && (peer->entries.own || peer->service == NULL)) {
        c->state->fails = 0;
        ngx_registry_request_publish(peer);
        return;
    }

    c->state->failed = ngx_time();
    c->state->checked = ngx_time();
    fails = ngx_atomic_fetch_add(&c->state->fails, 1) + 1;

    ngx_registry_request_publish(peer);

    if (c->max_fails == 0) {
        return;
    }

    whole = c->weight / NGX_REGISTRY_WEIGHT_UNIT;

    c->penalty += whole / c->max_fails * NGX_REGISTRY_WEIGHT_UNIT;
    c->penalty = ngx_min(c->penalty, c->weight);

    if (fails >= c->max_fails) {
        ngx_log_error(NGX_LOG_WARN, rq->pc->log, 0,
                      "upstream server temporarily disabled");
    }
}


static void
ngx_registry_request_publish(ngx_registry_peer_t *peer)
{
    ngx_registry_worker_counts_t  *part;

    if (peer->counts) {
        part = &peer->counts->workers[ngx_worker];

        part->fails = (uint32_t) ngx_min(peer->own.fails, NGX_MAX_INT32_VALUE);
        part->checked = (uint32_t) peer->own.checked;
    }
}


static void
ngx_registry_request_cleanup(void *data)
{
    ngx_registry_request_t  *rq = data;

    ngx_registry_attempt_t  *attempt;

    /* a session that another module ends need not have freed its peer */

    if (rq->active) {
        ngx_registry_request_finish(rq);
    }

    for (attempt = rq->tried; attempt; attempt = attempt->next) {
        ngx_registry_peer_release(rq->balancer, attempt->peer);
    }

    if (rq->member) {
        ngx_registry_worker_member_release(rq->member);
    }
}


#if (NGX_SSL || NGX_COMPAT)

static ngx_int_t
ngx_registry_request_set_session(ngx_peer_connection_t *pc, void *data)
{
#if (NGX_SSL)
    ngx_registry_request_t  *rq = data;

    return ngx_ssl_set_session(pc->connection, rq->peer->ssl_session);
#else
    return NGX_OK;
#endif
}


static void
ngx_registry_request_save_session(ngx_peer_connection_t *pc, void *data)
{
#if (NGX_SSL)
    ngx_registry_request_t  *rq = data;

    ngx_ssl_session_t  *session;

    session = ngx_ssl_get_session(pc->connection);
    if (session == NULL) {
        return;
    }

    if (rq->peer->ssl_session) {
        ngx_ssl_free_session(rq->peer->ssl_session);
    }

    rq->peer->ssl_session = session;
#endif
}

#endif
