
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_service.h>


/* as in nginx, a method that misses this often yields to round robin */
#define NGX_REGISTRY_PICK_MISSES  21


static ngx_registry_peer_t *ngx_registry_pick_sticky(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_registry_pick_t *pick);
static ngx_registry_peer_t *ngx_registry_pick_only(
    ngx_registry_service_t *service);
static ngx_uint_t ngx_registry_pick_has_member(ngx_registry_tier_t *tier,
    ngx_registry_pick_t *pick);
static ngx_registry_peer_t *ngx_registry_pick_tier(ngx_registry_method_e method,
    ngx_registry_tier_t *tier, ngx_registry_pick_t *pick);
static ngx_registry_peer_t *ngx_registry_pick_hash(ngx_registry_tier_t *tier,
    ngx_registry_pick_t *pick, ngx_str_t *key);
static ngx_registry_peer_t *ngx_registry_pick_ip_hash(ngx_registry_tier_t *tier,
    ngx_registry_pick_t *pick, ngx_str_t *key);
static ngx_registry_peer_t *ngx_registry_pick_random(ngx_registry_tier_t *tier,
    ngx_registry_pick_t *pick, ngx_uint_t two);


ngx_registry_peer_t *
ngx_registry_pick(ngx_registry_balancer_t *b, ngx_registry_service_t *service,
    ngx_registry_pick_t *pick)
{
    ngx_registry_peer_t  *peer, *sticky;
    ngx_registry_tier_t  *tier;

    sticky = b->native.sticky ? ngx_registry_pick_sticky(b, service,
                                                         pick) : NULL;

    /* a session does not keep a backup once others can serve again */

    if (sticky
        && (sticky->rank < NGX_REGISTRY_RANK_BACKUP
            || sticky->rank == NGX_REGISTRY_RANK_DRAINING))
    {
        return sticky;
    }

    if (service->npeers == 1) {
        return ngx_registry_pick_only(service);
    }

    for (tier = service->tiers; tier; tier = tier->next) {

        if (sticky && tier->rank >= NGX_REGISTRY_RANK_BACKUP) {
            return sticky;
        }

        if (tier->guests && !ngx_registry_pick_has_member(tier, pick)) {
            continue;
        }

        peer = ngx_registry_pick_tier(b->native.method, tier, pick);

        if (peer) {
            return peer;
        }
    }

    return NULL;
}


static ngx_registry_peer_t *
ngx_registry_pick_sticky(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_registry_pick_t *pick)
{
    uint64_t                   hash;
    ngx_str_t                 *route;
    ngx_registry_peer_t       *peer;
    ngx_registry_hash_node_t  *node;

    route = ngx_registry_native_hint(pick->request->pc);

    if (route == NULL) {
        return NULL;
    }

    hash = ngx_registry_hash_bytes(route->data, route->len, 0);

    for (node = ngx_registry_hash_first(&b->routes, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        peer = ngx_registry_container(node, ngx_registry_peer_t, by_route);

        if ((peer->service == service || peer->service == NULL)
            && peer->rank != NGX_REGISTRY_RANK_DOWN
            && ngx_registry_str_eq(&peer->route, route)
            && ngx_registry_peer_available(peer, pick))
        {
            return peer;
        }
    }

    return NULL;
}


/* as in nginx, failures never take the only peer out */

static ngx_registry_peer_t *
ngx_registry_pick_only(ngx_registry_service_t *service)
{
    ngx_registry_peer_t  *peer;

    peer = ngx_registry_round_robin_entry(&service->tiers->round_robin,
                                          0)->peer;

    return (service->tries && !ngx_registry_peer_full(peer)) ? peer : NULL;
}


static ngx_uint_t
ngx_registry_pick_has_member(ngx_registry_tier_t *tier,
    ngx_registry_pick_t *pick)
{
    ngx_uint_t            i;
    ngx_registry_peer_t  *peer;

    for (i = tier->round_robin.count; i; i--) {
        peer = ngx_registry_round_robin_entry(&tier->round_robin, i - 1)->peer;

        if (peer->member && ngx_registry_peer_usable(peer, pick)) {
            return 1;
        }
    }

    return 0;
}


/*
 * A retry walks the same sequence again, past the peers it has tried, so
 * it needs no state that a change of members could spoil.
 */

static ngx_registry_peer_t *
ngx_registry_pick_tier(ngx_registry_method_e method, ngx_registry_tier_t *tier,
    ngx_registry_pick_t *pick)
{
    ngx_str_t            *key;
    ngx_registry_peer_t  *peer;

    key = &pick->request->key;
    peer = NULL;

    if (tier->round_robin.count == 1
        || (ngx_registry_method_hashes(method) && key->len == 0))
    {
        method = NGX_REGISTRY_ROUND_ROBIN;
    }

    switch (method) {

    case NGX_REGISTRY_RANDOM:
    case NGX_REGISTRY_RANDOM_TWO:
        peer = ngx_registry_pick_random(tier, pick,
                                        method == NGX_REGISTRY_RANDOM_TWO);
        break;

    case NGX_REGISTRY_IP_HASH:
        peer = ngx_registry_pick_ip_hash(tier, pick, key);
        break;

    case NGX_REGISTRY_HASH:
        peer = ngx_registry_pick_hash(tier, pick, key);
        break;

    case NGX_REGISTRY_CONSISTENT:
        peer = ngx_registry_ring_find(tier->ring,
                                      ngx_crc32_long(key->data, key->len),
                                      NGX_REGISTRY_PICK_MISSES, pick);
        break;

    default:
        break;
    }

    if (peer) {
        return peer;
    }

    return ngx_registry_round_robin_next(&tier->round_robin, pick,
                                         method == NGX_REGISTRY_LEAST_CONN);
}


/* the positions are those of nginx and of Cache::Memcached */

static ngx_registry_peer_t *
ngx_registry_pick_hash(ngx_registry_tier_t *tier, ngx_registry_pick_t *pick,
    ngx_str_t *key)
{
    u_char                prefix[NGX_INT_T_LEN], *end;
    uint32_t              crc, position;
    ngx_uint_t            miss;
    ngx_registry_peer_t  *peer;

    position = 0;

    for (miss = 0; miss < NGX_REGISTRY_PICK_MISSES; miss++) {
        end = miss ? ngx_sprintf(prefix, "%ui", miss) : prefix;

        ngx_crc32_init(crc);
        ngx_crc32_update(&crc, prefix, end - prefix);
        ngx_crc32_update(&crc, key->data, key->len);
        ngx_crc32_final(crc);

        position += (crc >> 16) & 0x7fff;
        peer = ngx_registry_weight_tree_find(tier->weight_tree, position);

        if (ngx_registry_peer_usable(peer, pick)) {
            return peer;
        }
    }

    return NULL;
}


/* the constants are those of nginx, so that clients keep their servers */

static ngx_registry_peer_t *
ngx_registry_pick_ip_hash(ngx_registry_tier_t *tier, ngx_registry_pick_t *pick,
    ngx_str_t *key)
{
    ngx_uint_t            i, miss, position;
    ngx_registry_peer_t  *peer;

    position = 89;

    for (miss = 0; miss < NGX_REGISTRY_PICK_MISSES; miss++) {

        for (i = 0; i < key->len; i++) {
            position = (position * 113 + key->data[i]) % 6271;
        }

        peer = ngx_registry_weight_tree_find(tier->weight_tree, position);

        if (ngx_registry_peer_usable(peer, pick)) {
            return peer;
        }
    }

    return NULL;
}


static ngx_registry_peer_t *
ngx_registry_pick_random(ngx_registry_tier_t *tier, ngx_registry_pick_t *pick,
    ngx_uint_t two)
{
    uint64_t              position;
    ngx_uint_t            miss, weight, first_weight;
    ngx_registry_peer_t  *peer, *first;

    first = NULL;
    first_weight = 0;

    for (miss = 0; miss < NGX_REGISTRY_PICK_MISSES; miss++) {
        position = ngx_random();

        if (tier->weight_tree->subtree > NGX_MAX_INT32_VALUE / 1024) {
            position = (position << 31) | ngx_random();
        }

        peer = ngx_registry_weight_tree_find(tier->weight_tree, position);

        if (peer == first || !ngx_registry_peer_usable(peer, pick)) {
            continue;
        }

        weight = ngx_registry_peer_weight(peer);

        if (weight < peer->weight && ngx_random() % peer->weight >= weight) {
            continue;
        }

        if (!two) {
            return peer;
        }

        if (first == NULL) {
            first = peer;
            first_weight = weight;
            continue;
        }

        /* of two that are equally idle, one in "slow_start" does not win */

        if (peer->state->conns * first_weight > first->state->conns * weight
            || (weight < peer->weight
                && peer->state->conns * first_weight
                   == first->state->conns * weight))
        {
            return first;
        }

        return peer;
    }

    return NULL;
}
