
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_split.h>
#include <upstream/ngx_registry_subset.h>
#include <upstream/ngx_registry_vanished.h>


static void ngx_registry_worker_member_unclaim(ngx_registry_balancer_t *b,
    ngx_registry_worker_member_t *member);
static ngx_uint_t ngx_registry_worker_member_outranks(
    ngx_registry_worker_member_t *one, ngx_registry_worker_member_t *two);
static void ngx_registry_worker_member_configure(ngx_registry_balancer_t *b,
    ngx_registry_worker_member_t *member, ngx_registry_peer_t *peer);
static void ngx_registry_worker_member_rule(ngx_registry_balancer_t *b,
    ngx_registry_row_t *row, ngx_registry_peer_t *peer);
static ngx_msec_t ngx_registry_worker_member_slow_start(
    ngx_registry_watch_t *watch, ngx_registry_row_t *row);


#define ngx_registry_worker_member_watch(member)  (member)->cursor->reader.watch


ngx_registry_worker_member_t *
ngx_registry_worker_member_create(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor, ngx_uint_t slot, ngx_registry_row_t *row)
{
    ngx_str_t                      service_name;
    ngx_uint_t                     i, n;
    ngx_registry_ip_t             *ips;
    ngx_registry_peer_t           *peer;
    ngx_registry_claim_t          *claim;
    ngx_registry_effective_t       e;
    ngx_registry_worker_member_t  *member;

    ngx_registry_effective(cursor->reader.watch, row, 0, &e);

    /* a leader is one peer, whatever its name resolves to */

    n = b->leader ? ngx_min(row->nips, 1) : row->nips;

    member = ngx_calloc(sizeof(ngx_registry_worker_member_t)
                        + n * sizeof(ngx_registry_claim_t),
                        ngx_cycle->log);
    if (member == NULL) {
        return NULL;
    }

    member->cursor = cursor;
    member->row = row;
    member->slot = slot;
    member->refs = 1;

    service_name = ngx_registry_row_service(row);
    ips = ngx_registry_row_ips(row);

    for (i = 0; i < n; i++) {

        if (!ngx_registry_effective_spares(e.spared, i)) {
            continue;
        }

        peer = ngx_registry_peer_hold(b, &service_name, &ips[i],
                                      (in_port_t) row->port);
        if (peer == NULL) {
            ngx_registry_worker_member_unclaim(b, member);
            ngx_free(member);
            return NULL;
        }

        claim = &member->claims[member->nclaims++];

        claim->member = member;
        claim->peer = peer;
        claim->next = peer->claims;
        peer->claims = claim;
    }

    return member;
}


void
ngx_registry_worker_member_activate(ngx_registry_balancer_t *b,
    ngx_registry_worker_member_t *member, ngx_uint_t active)
{
    ngx_uint_t  i;

    if (member->active == active) {
        return;
    }

    member->active = active;

    for (i = 0; i < member->nclaims; i++) {
        (void) ngx_registry_worker_member_settle(b, member->claims[i].peer);
    }
}


void
ngx_registry_worker_member_remove(ngx_registry_balancer_t *b,
    ngx_registry_worker_member_t *member)
{
    ngx_queue_remove(&member->queue);

    ngx_registry_worker_member_activate(b, member, 0);
    ngx_registry_worker_member_unclaim(b, member);
    ngx_registry_worker_member_release(member);
}


void
ngx_registry_worker_member_release(ngx_registry_worker_member_t *member)
{
    if (--member->refs == 0) {
        ngx_free(member->row);
        ngx_free(member);
    }
}


ngx_int_t
ngx_registry_worker_member_settle(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer)
{
    ngx_int_t                      rc;
    ngx_registry_claim_t          *claim;
    ngx_registry_worker_member_t  *best;

    best = NULL;

    for (claim = peer->claims; claim; claim = claim->next) {

        if (claim->member->active
            && (best == NULL
                || ngx_registry_worker_member_outranks(claim->member, best)))
        {
            best = claim->member;
        }
    }

    if (best && peer->member == NULL) {
        peer->service->nmembers++;

    } else if (best == NULL && peer->member && --peer->service->nmembers == 0
               && peer->service->name.len)
    {
        ngx_registry_vanished_add(b, &peer->service->name);
    }

    peer->member = best;
    ngx_registry_peer_set_rank(peer, NGX_REGISTRY_RANK_DOWN);

    if (best) {
        ngx_registry_worker_member_configure(b, best, peer);
    }

    ngx_log_debug4(NGX_LOG_DEBUG_CORE, ngx_cycle->log, 0,
                   "registry upstream \"%V\" peer %V rank:%ui weight:%ui",
                   &b->upstream->name, &peer->name, peer->rank,
                   peer->candidate.weight);

    if (peer->rank == NGX_REGISTRY_RANK_DOWN) {
        ngx_registry_keepalive_close(peer);

        if (peer->close_removed) {
            ngx_registry_request_close_sessions(peer);
        }
    }

    ngx_queue_remove(&peer->unplaced);
    ngx_queue_init(&peer->unplaced);

    rc = ngx_registry_split_place(b, peer);

    if (b->subset && ngx_registry_subset_place(b, peer) != NGX_OK) {
        rc = NGX_ERROR;
    }

    if (rc != NGX_OK) {
        ngx_queue_insert_tail(&b->unplaced, &peer->unplaced);
        return NGX_ERROR;
    }

    return NGX_OK;
}


static void
ngx_registry_worker_member_unclaim(ngx_registry_balancer_t *b,
    ngx_registry_worker_member_t *member)
{
    ngx_registry_claim_t  *claim, **link;

    while (member->nclaims) {
        claim = &member->claims[--member->nclaims];
        link = &claim->peer->claims;

        while (*link != claim) {
            link = &(*link)->next;
        }

        *link = claim->next;

        ngx_registry_peer_release(b, claim->peer);
    }
}


/* the answer must not depend on the order in which the two were learnt */

static ngx_uint_t
ngx_registry_worker_member_outranks(ngx_registry_worker_member_t *one,
    ngx_registry_worker_member_t *two)
{
    ngx_registry_watch_t  *w1, *w2;

    if (one->retired != two->retired) {
        return two->retired;
    }

    w1 = ngx_registry_worker_member_watch(one);
    w2 = ngx_registry_worker_member_watch(two);

    if (ngx_registry_effective_supersedes(w1, one->row, w2, two->row)) {
        return 1;
    }

    if (ngx_registry_effective_supersedes(w2, two->row, w1, one->row)) {
        return 0;
    }

    return one->cursor < two->cursor;
}


static void
ngx_registry_worker_member_configure(ngx_registry_balancer_t *b,
    ngx_registry_worker_member_t *member, ngx_registry_peer_t *peer)
{
    u_char                     address[NGX_REGISTRY_ADDRESS_LEN];
    ngx_str_t                  server;
    ngx_registry_row_t        *row;
    ngx_registry_watch_t      *watch;
    ngx_registry_candidate_t  *c;
    ngx_registry_effective_t   e;

    c = &peer->candidate;
    row = member->row;
    watch = ngx_registry_worker_member_watch(member);

    ngx_registry_effective(watch, row, member->cursor->dropped, &e);

    if (b->rules) {
        ngx_registry_worker_member_rule(b, row, peer);
        ngx_registry_effective_rule(&e, &peer->ruling);
    }

    ngx_registry_peer_set_rank(peer, e.rank);

    c->weight = e.weight;
    c->penalty = ngx_min(c->penalty, c->weight);
    c->max_fails = e.max_fails;
    c->max_conns = e.max_conns;
    c->fail_timeout = e.fail_timeout;

    c->slow_start = b->native.method->key
                    ? 0 : ngx_registry_worker_member_slow_start(watch, row);
    c->since = row->since;

    if (peer->released
        && (c->since == 0 || (ngx_msec_int_t) (peer->released - c->since) > 0))
    {
        c->since = peer->released;
    }
    peer->close_removed = watch->close_removed;

    ngx_registry_peer_reroute(b, peer, row);

    if (b->native.method->seed) {

        /* by the registered name, so that its keys follow it to a new IP */

        server.data = address;
        server.len = ngx_registry_row_address(address, row) - address;

        c->seed = b->native.method->seed(&server);
    }
}


static void
ngx_registry_worker_member_rule(ngx_registry_balancer_t *b,
    ngx_registry_row_t *row, ngx_registry_peer_t *peer)
{
    ngx_uint_t  was_out;

    was_out = (peer->ruling.state >= NGX_REGISTRY_DRAINING);

    ngx_registry_rules_apply(b->rules->set, row, &peer->candidate.ip,
                             &peer->ruling);

    if (was_out && peer->ruling.state < NGX_REGISTRY_DRAINING) {
        peer->released = ngx_current_msec;
    }
}


static ngx_msec_t
ngx_registry_worker_member_slow_start(ngx_registry_watch_t *watch,
    ngx_registry_row_t *row)
{
    ngx_int_t  time;
    ngx_str_t  text;

    text = ngx_registry_meta_find(ngx_registry_row_meta(row),
                                  NGX_REGISTRY_META_RAMP);

    time = text.len ? ngx_parse_time(&text, 0) : NGX_ERROR;

    return (time == NGX_ERROR) ? watch->slow_start : (ngx_msec_t) time;
}
