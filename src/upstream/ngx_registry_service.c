
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_service.h>


static void ngx_registry_service_destroy(ngx_registry_service_t *service);
static ngx_registry_tier_entry_t *ngx_registry_service_add(
    ngx_registry_balancer_t *b, ngx_registry_service_t *service,
    ngx_registry_peer_t *peer, ngx_uint_t rank);
static void ngx_registry_service_remove(ngx_registry_service_t *service,
    ngx_registry_tier_entry_t *entry);
static void ngx_registry_service_prune(ngx_registry_service_t *service,
    ngx_registry_tier_t *tier);
static ngx_uint_t ngx_registry_service_static_rank(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer);
static ngx_registry_tier_t *ngx_registry_tier_create(ngx_registry_balancer_t *b,
    ngx_uint_t rank);
static void ngx_registry_tier_destroy(ngx_registry_tier_t *tier);
static ngx_registry_tier_entry_t *ngx_registry_tier_add(
    ngx_registry_balancer_t *b, ngx_registry_tier_t *tier,
    ngx_registry_peer_t *peer);
static void ngx_registry_tier_remove(ngx_registry_tier_entry_t *entry);
static ngx_int_t ngx_registry_tier_update(ngx_registry_balancer_t *b,
    ngx_registry_tier_entry_t *entry);
static uint64_t ngx_registry_tier_width(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer);


ngx_registry_service_t *
ngx_registry_service_create(ngx_registry_balancer_t *b, ngx_str_t *name)
{
    ngx_uint_t                i, rank;
    ngx_registry_peer_t     **statics;
    ngx_registry_service_t   *service;

    service = ngx_calloc(sizeof(ngx_registry_service_t) + name->len,
                         ngx_cycle->log);
    if (service == NULL) {
        return NULL;
    }

    service->refs = 1;
    service->name.len = name->len;
    service->name.data = (u_char *) (service + 1);
    ngx_memcpy(service->name.data, name->data, name->len);

    statics = b->statics.elts;

    for (i = 0; i < b->statics.nelts; i++) {
        rank = ngx_registry_service_static_rank(b, statics[i]);

        if (ngx_registry_service_add(b, service, statics[i], rank) == NULL) {
            ngx_registry_service_destroy(service);
            return NULL;
        }
    }

    return service;
}


ngx_registry_service_t *
ngx_registry_service_find(ngx_registry_balancer_t *b, ngx_str_t *name)
{
    uint64_t                   hash;
    ngx_registry_service_t    *service;
    ngx_registry_hash_node_t  *node;

    if (name->len == 0) {
        return b->service;
    }

    hash = ngx_registry_hash_bytes(name->data, name->len, 0);

    for (node = ngx_registry_hash_first(&b->services, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        service = ngx_registry_container(node, ngx_registry_service_t, node);

        if (ngx_registry_str_eq(&service->name, name)) {
            return service;
        }
    }

    return b->service;
}


ngx_registry_service_t *
ngx_registry_service_hold(ngx_registry_balancer_t *b, ngx_str_t *name)
{
    uint64_t                 hash;
    ngx_registry_service_t  *service;

    service = ngx_registry_service_find(b, name);

    if (service->name.len == name->len) {
        service->refs++;
        return service;
    }

    service = ngx_registry_service_create(b, name);
    if (service == NULL) {
        return NULL;
    }

    hash = ngx_registry_hash_bytes(name->data, name->len, 0);

    if (ngx_registry_hash_insert(&b->services, &service->node,
                                 hash) != NGX_OK) {
        ngx_registry_service_destroy(service);
        return NULL;
    }

    return service;
}


void
ngx_registry_service_release(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service)
{
    if (--service->refs == 0) {
        ngx_registry_hash_remove(&b->services, &service->node);
        ngx_registry_service_destroy(service);
    }
}


ngx_int_t
ngx_registry_service_place(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer)
{
    if (peer->entry) {

        if (peer->entry->tier->rank == peer->rank
            && ngx_registry_tier_update(b, peer->entry) == NGX_OK)
        {
            return NGX_OK;
        }

        ngx_registry_service_remove(peer->service, peer->entry);
        peer->entry = NULL;
    }

    if (peer->rank >= NGX_REGISTRY_RANK_DRAINING) {
        return NGX_OK;
    }

    peer->entry = ngx_registry_service_add(b, peer->service, peer, peer->rank);

    return peer->entry ? NGX_OK : NGX_ERROR;
}


static void
ngx_registry_service_destroy(ngx_registry_service_t *service)
{
    ngx_registry_tier_t  *tier;

    while (service->tiers) {
        tier = service->tiers;
        service->tiers = tier->next;
        ngx_registry_tier_destroy(tier);
    }

    ngx_free(service);
}


static ngx_registry_tier_entry_t *
ngx_registry_service_add(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer, ngx_uint_t rank)
{
    ngx_registry_tier_entry_t  *entry;
    ngx_registry_tier_t        *tier, **link;

    link = &service->tiers;

    while (*link && (*link)->rank < rank) {
        link = &(*link)->next;
    }

    tier = *link;

    if (tier == NULL || tier->rank != rank) {
        tier = ngx_registry_tier_create(b, rank);
        if (tier == NULL) {
            return NULL;
        }

        tier->next = *link;
        *link = tier;
    }

    entry = ngx_registry_tier_add(b, tier, peer);

    if (entry == NULL) {
        ngx_registry_service_prune(service, tier);
        return NULL;
    }

    service->npeers++;
    service->tries += (peer->rank < NGX_REGISTRY_RANK_DRAINING);

    return entry;
}


static void
ngx_registry_service_remove(ngx_registry_service_t *service,
    ngx_registry_tier_entry_t *entry)
{
    ngx_registry_tier_t  *tier;

    tier = entry->tier;

    service->npeers--;
    service->tries--;

    ngx_registry_tier_remove(entry);
    ngx_registry_service_prune(service, tier);
}


static void
ngx_registry_service_prune(ngx_registry_service_t *service,
    ngx_registry_tier_t *tier)
{
    ngx_registry_tier_t  **link;

    if (tier->round_robin.count > tier->guests) {
        return;
    }

    link = &service->tiers;

    while (*link != tier) {
        link = &(*link)->next;
    }

    *link = tier->next;

    ngx_registry_tier_destroy(tier);
}


static ngx_uint_t
ngx_registry_service_static_rank(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer)
{
    if (peer->backup) {
        return NGX_REGISTRY_RANK_BACKUP;
    }

    return b->prefers ? NGX_REGISTRY_RANK_STATIC : NGX_REGISTRY_RANK_UP;
}


static ngx_registry_tier_t *
ngx_registry_tier_create(ngx_registry_balancer_t *b, ngx_uint_t rank)
{
    ngx_uint_t             i;
    ngx_registry_tier_t   *tier;
    ngx_registry_peer_t  **statics;

    tier = ngx_calloc(sizeof(ngx_registry_tier_t), ngx_cycle->log);
    if (tier == NULL) {
        return NULL;
    }

    tier->rank = rank;

    if (b->native.method == NGX_REGISTRY_CONSISTENT) {
        tier->ring = ngx_registry_ring_create(&b->rings);
        if (tier->ring == NULL) {
            goto failed;
        }
    }

    statics = b->statics.elts;

    for (i = 0; rank < NGX_REGISTRY_RANK_STATIC && i < b->statics.nelts; i++) {

        if (statics[i]->backup) {
            continue;
        }

        if (ngx_registry_tier_add(b, tier, statics[i]) == NULL) {
            goto failed;
        }

        tier->guests++;
    }

    return tier;

failed:

    ngx_registry_tier_destroy(tier);

    return NULL;
}


static void
ngx_registry_tier_destroy(ngx_registry_tier_t *tier)
{
    ngx_uint_t  i;

    for (i = tier->round_robin.count; i; i--) {
        ngx_registry_tier_remove(
                    ngx_registry_round_robin_entry(&tier->round_robin, i - 1));
    }

    if (tier->ring) {
        ngx_registry_ring_destroy(tier->ring);
    }

    ngx_free(tier);
}


static ngx_registry_tier_entry_t *
ngx_registry_tier_add(ngx_registry_balancer_t *b, ngx_registry_tier_t *tier,
    ngx_registry_peer_t *peer)
{
    ngx_registry_tier_entry_t  *entry;

    entry = ngx_calloc(sizeof(ngx_registry_tier_entry_t), ngx_cycle->log);
    if (entry == NULL) {
        return NULL;
    }

    entry->peer = peer;
    entry->tier = tier;
    entry->width = ngx_registry_tier_width(b, peer);

    /* every method falls back on round robin */

    if (ngx_registry_round_robin_add(&tier->round_robin, entry) != NGX_OK) {
        ngx_free(entry);
        return NULL;
    }

    if (tier->ring) {
        if (ngx_registry_ring_add(tier->ring, entry) != NGX_OK) {
            ngx_registry_round_robin_remove(&tier->round_robin, entry);
            ngx_free(entry);
            return NULL;
        }

    } else if (b->native.method > NGX_REGISTRY_LEAST_CONN) {
        ngx_registry_weight_tree_add(&tier->weight_tree, entry);
    }

    return entry;
}


static void
ngx_registry_tier_remove(ngx_registry_tier_entry_t *entry)
{
    ngx_registry_tier_t  *tier;

    tier = entry->tier;

    ngx_registry_round_robin_remove(&tier->round_robin, entry);

    if (tier->ring) {
        ngx_registry_ring_remove(tier->ring, entry);
    }

    if (tier->weight_tree) {
        ngx_registry_weight_tree_remove(&tier->weight_tree, entry);
    }

    ngx_free(entry);
}


/* returns NGX_DECLINED if the peer needs a new entry */

static ngx_int_t
ngx_registry_tier_update(ngx_registry_balancer_t *b,
    ngx_registry_tier_entry_t *entry)
{
    ngx_registry_tier_t  *tier;

    tier = entry->tier;

    ngx_registry_round_robin_reweigh(&tier->round_robin, entry);

    if (tier->weight_tree) {
        ngx_registry_weight_tree_remove(&tier->weight_tree, entry);
        entry->width = ngx_registry_tier_width(b, entry->peer);
        ngx_registry_weight_tree_add(&tier->weight_tree, entry);
    }

    if (tier->ring) {
        entry->width = ngx_registry_tier_width(b, entry->peer);
        return ngx_registry_ring_update(tier->ring, entry);
    }

    return NGX_OK;
}


static uint64_t
ngx_registry_tier_width(ngx_registry_balancer_t *b, ngx_registry_peer_t *peer)
{
    uint64_t  whole;

    if (!ngx_registry_method_hashes(b->native.method)) {
        return peer->weight;
    }

    whole = (peer->weight + NGX_REGISTRY_WEIGHT_UNIT / 2)
            / NGX_REGISTRY_WEIGHT_UNIT;

    return ngx_max(whole, 1);
}
