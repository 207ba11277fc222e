
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_split.h>
#include <upstream/ngx_registry_subset.h>


/* whether a session keeps its backup, now that nobody before that rank can */

#define ngx_registry_pick_keeps(sticky, turn)                                 \
    ((sticky) && (turn) >= ngx_min((sticky)->rank, NGX_REGISTRY_RANK_BACKUP))


static ngx_registry_peer_t *ngx_registry_pick_subset(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_registry_pick_t *pick);
static ngx_inline ngx_registry_peer_t *ngx_registry_pick_among(
    ngx_registry_request_t *rq, ngx_registry_service_t *service,
    ngx_registry_peer_t *sticky, ngx_uint_t last, ngx_registry_pick_t *pick,
    ngx_registry_trial_t *trial);
static ngx_registry_peer_t *ngx_registry_pick_split(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_registry_peer_t *sticky,
    ngx_registry_pick_t *pick, ngx_registry_trial_t *trial);
static ngx_uint_t ngx_registry_pick_next_rank(ngx_registry_service_t **sides,
    ngx_uint_t n, ngx_uint_t rank);
static ngx_inline ngx_registry_peer_t *ngx_registry_pick_tiers(
    ngx_registry_request_t *rq, ngx_registry_service_t *service,
    ngx_registry_peer_t *sticky, ngx_uint_t worst, ngx_registry_pick_t *pick,
    ngx_registry_trial_t *trial);
static ngx_inline ngx_registry_candidate_t *ngx_registry_pick_in(
    ngx_registry_service_tier_t *tier, ngx_registry_pick_t *pick,
    ngx_registry_trial_t *trial);
static ngx_registry_service_tier_t *ngx_registry_pick_spill(
    ngx_registry_service_t *service, ngx_uint_t min, ngx_registry_pick_t *pick,
    ngx_registry_trial_t *trial);
static ngx_registry_peer_t *ngx_registry_pick_sticky(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_uint_t mask,
    ngx_registry_pick_t *pick);
static ngx_uint_t ngx_registry_pick_precedes(ngx_registry_peer_t *one,
    ngx_registry_peer_t *two, ngx_registry_pick_t *pick);
static ngx_registry_peer_t *ngx_registry_pick_only(
    ngx_registry_service_t *service);
static ngx_uint_t ngx_registry_pick_members(ngx_registry_service_tier_t *tier,
    ngx_uint_t enough, ngx_registry_pick_t *pick, ngx_registry_trial_t *trial);


ngx_registry_peer_t *
ngx_registry_pick(ngx_registry_request_t *rq, ngx_registry_service_t *service,
    ngx_registry_pick_t *pick)
{
    ngx_registry_peer_t  *sticky;

    if (rq->values) {
        return ngx_registry_pick_subset(rq, service, pick);
    }

    sticky = rq->balancer->native.sticky
             ? ngx_registry_pick_sticky(rq, service, 0, pick) : NULL;

    return ngx_registry_pick_among(rq, service, sticky, 1, pick, NULL);
}


void
ngx_registry_pick_trial(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_registry_trial_t *trial)
{
    ngx_registry_request_t  rq;

    ngx_memzero(&rq, sizeof(ngx_registry_request_t));

    rq.balancer = b;
    rq.draw = trial->draw;
    rq.drawn = 1;

    trial->tier = NULL;

    (void) ngx_registry_pick_among(&rq, service, NULL, 0, &trial->pick, trial);
}


/* the lines that are not "strict" are given up one by one, the last first */

static ngx_registry_peer_t *
ngx_registry_pick_subset(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_registry_pick_t *pick)
{
    ngx_uint_t               mask, loose;
    ngx_registry_peer_t     *peer, *sticky;
    ngx_registry_service_t  *subset;

    mask = ngx_registry_subset_asked(rq);

    for ( ;; ) {
        loose = mask & ~rq->balancer->subset->strict;
        subset = ngx_registry_subset_find(rq, service, mask);

        sticky = rq->balancer->native.sticky
                 ? ngx_registry_pick_sticky(rq, service, mask, pick) : NULL;

        peer = ngx_registry_pick_among(rq, subset, sticky, !loose, pick, NULL);

        if (peer || !loose) {
            return peer;
        }

        mask = ngx_registry_subset_loosen(rq->balancer->subset, mask);
    }
}


/* "last" says that the request has nowhere else to go */

static ngx_inline ngx_registry_peer_t *
ngx_registry_pick_among(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_registry_peer_t *sticky,
    ngx_uint_t last, ngx_registry_pick_t *pick, ngx_registry_trial_t *trial)
{
    /* a session does not keep a backup once others can serve again */

    if (sticky
        && (sticky->rank < NGX_REGISTRY_RANK_STANDBY
            || sticky->rank >= NGX_REGISTRY_RANK_LAST_RESORT))
    {
        return sticky;
    }

    if (ngx_registry_service_lone(service, last)) {
        return ngx_registry_pick_only(service);
    }

    if (service->sides) {
        return ngx_registry_pick_split(rq, service, sticky, pick, trial);
    }

    return ngx_registry_pick_tiers(rq, service, sticky, NGX_REGISTRY_RANK_DOWN,
                                   pick, trial);
}


/* a share outranks "prefer", but puts nobody before a member that is "up" */

static ngx_registry_peer_t *
ngx_registry_pick_split(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_registry_peer_t *sticky,
    ngx_registry_pick_t *pick, ngx_registry_trial_t *trial)
{
    ngx_uint_t               i, n, rank;
    ngx_registry_peer_t     *peer;
    ngx_registry_service_t  *sides[NGX_REGISTRY_MAX_SIDES];

    n = ngx_registry_split_order(rq, service, sides);

    for (rank = NGX_REGISTRY_RANK_UP;
         rank < NGX_REGISTRY_RANK_DRAINING;
         rank = ngx_registry_pick_next_rank(sides, n, rank))
    {
        if (ngx_registry_pick_keeps(sticky, rank)) {
            return sticky;
        }

        for (i = 0; i < n; i++) {
            peer = ngx_registry_pick_tiers(rq, sides[i], NULL, rank, pick,
                                           trial);

            if (peer) {
                return peer;
            }
        }
    }

    return sticky;
}


/* of the many ranks that there are, the next that some side has */

static ngx_uint_t
ngx_registry_pick_next_rank(ngx_registry_service_t **sides, ngx_uint_t n,
    ngx_uint_t rank)
{
    ngx_uint_t                    i, next;
    ngx_registry_service_tier_t  *tier;

    next = NGX_REGISTRY_RANK_DRAINING;

    for (i = 0; i < n; i++) {
        for (tier = sides[i]->tiers; tier; tier = tier->next) {

            if (tier->rank > rank) {
                next = ngx_min(next, tier->rank);
                break;
            }
        }
    }

    return next;
}


static ngx_inline ngx_registry_peer_t *
ngx_registry_pick_tiers(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_registry_peer_t *sticky,
    ngx_uint_t worst, ngx_registry_pick_t *pick, ngx_registry_trial_t *trial)
{
    ngx_registry_candidate_t     *candidate;
    ngx_registry_service_tier_t  *tier;

    if (rq->balancer->prefer_min) {
        tier = ngx_registry_pick_spill(service, rq->balancer->prefer_min, pick,
                                       trial);
        candidate = tier ? ngx_registry_pick_in(tier, pick, trial) : NULL;

        if (candidate) {
            return ngx_registry_peer_of(candidate);
        }
    }

    for (tier = service->tiers; tier && tier->rank <= worst; tier = tier->next)
    {

        if (ngx_registry_pick_keeps(sticky, tier->rank)) {
            return sticky;
        }

        if (tier->guests && !ngx_registry_pick_members(tier, 1, pick, trial)) {

            if (trial) {
                trial->passed(trial, tier);
            }

            continue;
        }

        candidate = ngx_registry_pick_in(tier, pick, trial);

        if (candidate) {
            return ngx_registry_peer_of(candidate);
        }
    }

    return NULL;
}


static ngx_inline ngx_registry_candidate_t *
ngx_registry_pick_in(ngx_registry_service_tier_t *tier,
    ngx_registry_pick_t *pick, ngx_registry_trial_t *trial)
{
    ngx_uint_t                 i;
    ngx_registry_candidate_t  *candidate;

    if (trial == NULL) {
        return ngx_registry_tier_pick(&tier->peers, pick);
    }

    for (i = 0; i < ngx_registry_tier_size(&tier->peers); i++) {
        candidate = ngx_registry_tier_candidate(&tier->peers, i);

        if (trial->usable(trial, candidate)) {
            trial->tier = tier;
            return candidate;
        }
    }

    trial->passed(trial, tier);

    return NULL;
}


/* NULL if the first tier that can serve has enough preferred members */

static ngx_registry_service_tier_t *
ngx_registry_pick_spill(ngx_registry_service_t *service, ngx_uint_t min,
    ngx_registry_pick_t *pick, ngx_registry_trial_t *trial)
{
    ngx_uint_t                    before, found;
    ngx_registry_service_tier_t  *tier;

    found = 0;

    for (tier = service->tiers;
         tier && tier->rank < NGX_REGISTRY_RANK_STATIC;
         tier = tier->next)
    {
        before = found;
        found += ngx_registry_pick_members(tier, min - found, pick, trial);

        if (found == min) {
            return before ? service->spills[NGX_REGISTRY_SPILL_PREFERRED]
                          : NULL;
        }
    }

    return service->spills[NGX_REGISTRY_SPILL_UP];
}


static ngx_registry_peer_t *
ngx_registry_pick_sticky(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_uint_t mask, ngx_registry_pick_t *pick)
{
    uint64_t                   hash;
    ngx_str_t                 *route;
    ngx_registry_peer_t       *peer, *best;
    ngx_registry_hash_node_t  *node;

    route = ngx_registry_native_hint(rq->pc);

    if (route == NULL) {
        return NULL;
    }

    hash = ngx_registry_hash_bytes(route->data, route->len, 0);
    best = NULL;

    for (node = ngx_registry_hash_first(&rq->balancer->routes, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        peer = ngx_registry_container(node, ngx_registry_peer_t, by_route);

        if ((peer->service == service || peer->service == NULL)
            && ngx_registry_str_eq(&peer->route, route)
            && (mask == 0 || ngx_registry_subset_fits(rq, peer, mask))
            && ngx_registry_pick_precedes(peer, best, pick))
        {
            best = peer;
        }
    }

    hash = ngx_registry_own_route_hash(service, route);

    for (node = ngx_registry_hash_first(&rq->balancer->own_routes, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        peer = ngx_registry_container(node, ngx_registry_peer_t, by_own_route);

        if (peer->service == service
            && ngx_registry_str_eq(&peer->own_route, route)
            && (mask == 0 || ngx_registry_subset_fits(rq, peer, mask))
            && ngx_registry_pick_precedes(peer, best, pick))
        {
            best = peer;
        }
    }

    return best;
}


/* of the peers that share a route, every worker must choose the same */

static ngx_uint_t
ngx_registry_pick_precedes(ngx_registry_peer_t *one, ngx_registry_peer_t *two,
    ngx_registry_pick_t *pick)
{
    if (one->rank == NGX_REGISTRY_RANK_DOWN
        || !ngx_registry_candidate_available(&one->candidate, pick))
    {
        return 0;
    }

    if (two == NULL) {
        return 1;
    }

    if (one->rank != two->rank) {
        return one->rank < two->rank;
    }

    return ngx_registry_candidate_compare(&one->candidate, &two->candidate) < 0;
}


/* as in nginx, failures never take the only peer out */

static ngx_registry_peer_t *
ngx_registry_pick_only(ngx_registry_service_t *service)
{
    ngx_registry_candidate_t  *only;

    while (service->tiers == NULL) {
        service = service->sides;
    }

    only = ngx_registry_tier_candidate(&service->tiers->peers, 0);

    return (service->tries && !ngx_registry_candidate_full(only))
           ? ngx_registry_peer_of(only) : NULL;
}


/* counts those that are usable, until there are enough */

static ngx_uint_t
ngx_registry_pick_members(ngx_registry_service_tier_t *tier, ngx_uint_t enough,
    ngx_registry_pick_t *pick, ngx_registry_trial_t *trial)
{
    ngx_uint_t                 i, n;
    ngx_registry_candidate_t  *candidate;

    n = 0;

    for (i = ngx_registry_tier_size(&tier->peers); i && n < enough; i--) {
        candidate = ngx_registry_tier_candidate(&tier->peers, i - 1);

        if (ngx_registry_peer_of(candidate)->member
            && (trial ? trial->usable(trial, candidate)
                      : ngx_registry_candidate_usable(candidate, pick)))
        {
            n++;
        }
    }

    return n;
}
