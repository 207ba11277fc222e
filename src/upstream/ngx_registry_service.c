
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
    ngx_registry_service_tier_t *tier);
static ngx_int_t ngx_registry_service_spill(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_entries_t *entries, ngx_uint_t n);
static void ngx_registry_service_unspill(ngx_registry_service_t *service,
    ngx_registry_entries_t *entries, ngx_uint_t n);
static ngx_uint_t ngx_registry_service_static_rank(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer);
static ngx_registry_service_tier_t *ngx_registry_service_tier_create(
    ngx_registry_balancer_t *b, ngx_registry_service_t *service,
    ngx_uint_t rank);
static void ngx_registry_service_tier_destroy(
    ngx_registry_service_tier_t *tier);


#define ngx_registry_service_whole(service)                                   \
    ((service)->parent ? (service)->parent : (service))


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
ngx_registry_service_select(ngx_registry_balancer_t *b, ngx_str_t *name)
{
    u_char                   lower[NGX_REGISTRY_MAX_HOST];
    ngx_str_t                folded;
    ngx_registry_service_t  *service;

    service = ngx_registry_service_find(b, name);

    if (service != b->service || !b->upstream->caseless
        || name->len > sizeof(lower))
    {
        return service;
    }

    ngx_strlow(lower, name->data, name->len);

    folded.data = lower;
    folded.len = name->len;

    return ngx_registry_service_find(b, &folded);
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

    if (ngx_registry_hash_insert(&b->services, &service->node, hash)
        != NGX_OK)
    {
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
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_entries_t *entries)
{
    ngx_uint_t  n;

    ngx_registry_service_whole(service)->surveyed = 0;

    if (peer->candidate.down) {
        ngx_registry_service_vacate(service, entries);
        return NGX_OK;
    }

    if (entries->own
        && (ngx_registry_service_tier_of(entries->own)->rank != peer->rank
            || ngx_registry_tier_update(entries->own) != NGX_OK))
    {
        ngx_registry_service_remove(service, entries->own);
        entries->own = NULL;
    }

    if (entries->own == NULL) {
        entries->own = ngx_registry_service_add(b, service, peer, peer->rank);
    }

    for (n = 0; b->prefer_min && n < NGX_REGISTRY_SPILLS; n++) {
        if (ngx_registry_service_spill(b, service, peer, entries, n) != NGX_OK)
        {
            ngx_registry_service_vacate(service, entries);
            return NGX_ERROR;
        }
    }

    if (entries->own == NULL) {
        ngx_registry_service_vacate(service, entries);
        return NGX_ERROR;
    }

    return NGX_OK;
}


void
ngx_registry_service_vacate(ngx_registry_service_t *service,
    ngx_registry_entries_t *entries)
{
    ngx_uint_t  n;

    ngx_registry_service_whole(service)->surveyed = 0;

    if (entries->own) {
        ngx_registry_service_remove(service, entries->own);
        entries->own = NULL;
    }

    for (n = 0; n < NGX_REGISTRY_SPILLS; n++) {
        ngx_registry_service_unspill(service, entries, n);
    }
}


static void
ngx_registry_service_destroy(ngx_registry_service_t *service)
{
    ngx_registry_service_tier_t  *tier;

    while (service->tiers) {
        tier = service->tiers;
        service->tiers = tier->next;
        ngx_registry_service_tier_destroy(tier);
    }

    ngx_free(service);
}


static ngx_registry_tier_entry_t *
ngx_registry_service_add(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer, ngx_uint_t rank)
{
    ngx_registry_tier_entry_t    *entry;
    ngx_registry_service_tier_t  *tier, **link;

    link = &service->tiers;

    while (*link && (*link)->rank < rank) {
        link = &(*link)->next;
    }

    tier = *link;

    if (tier == NULL || tier->rank != rank) {
        tier = ngx_registry_service_tier_create(b, service, rank);
        if (tier == NULL) {
            return NULL;
        }

        tier->next = *link;
        *link = tier;
    }

    entry = ngx_registry_tier_add(&tier->peers, &peer->candidate);

    if (entry == NULL) {
        ngx_registry_service_prune(service, tier);
        return NULL;
    }

    service->npeers++;
    service->tries += !peer->candidate.down;

    if (service->parent) {
        service->parent->npeers++;
        service->parent->tries++;
    }

    return entry;
}


static void
ngx_registry_service_remove(ngx_registry_service_t *service,
    ngx_registry_tier_entry_t *entry)
{
    ngx_registry_service_tier_t  *tier;

    tier = ngx_registry_service_tier_of(entry);

    service->npeers--;
    service->tries--;

    if (service->parent) {
        service->parent->npeers--;
        service->parent->tries--;
    }

    ngx_registry_tier_remove(entry);
    ngx_registry_service_prune(service, tier);
}


static void
ngx_registry_service_prune(ngx_registry_service_t *service,
    ngx_registry_service_tier_t *tier)
{
    ngx_registry_service_tier_t  **link;

    if (ngx_registry_tier_size(&tier->peers) > tier->guests) {
        return;
    }

    link = &service->tiers;

    while (*link != tier) {
        link = &(*link)->next;
    }

    *link = tier->next;

    ngx_registry_service_tier_destroy(tier);
}


static ngx_int_t
ngx_registry_service_spill(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_entries_t *entries, ngx_uint_t n)
{
    ngx_uint_t  belongs;

    belongs = (n == NGX_REGISTRY_SPILL_UP)
              ? peer->rank <= NGX_REGISTRY_RANK_UP
              : peer->rank < NGX_REGISTRY_RANK_STATIC && b->grades;

    if (belongs && entries->spills[n]
        && ngx_registry_tier_update(entries->spills[n]) == NGX_OK)
    {
        return NGX_OK;
    }

    ngx_registry_service_unspill(service, entries, n);

    if (!belongs) {
        return NGX_OK;
    }

    if (service->spills[n] == NULL) {
        service->spills[n] = ngx_registry_service_tier_create(b, service, 0);
        if (service->spills[n] == NULL) {
            return NGX_ERROR;
        }
    }

    entries->spills[n] = ngx_registry_tier_add(&service->spills[n]->peers,
                                               &peer->candidate);
    if (entries->spills[n] == NULL) {
        ngx_registry_service_unspill(service, entries, n);
        return NGX_ERROR;
    }

    return NGX_OK;
}


static void
ngx_registry_service_unspill(ngx_registry_service_t *service,
    ngx_registry_entries_t *entries, ngx_uint_t n)
{
    ngx_registry_service_tier_t  *tier;

    if (entries->spills[n]) {
        ngx_registry_tier_remove(entries->spills[n]);
        entries->spills[n] = NULL;
    }

    tier = service->spills[n];

    if (tier && ngx_registry_tier_size(&tier->peers) == tier->guests) {
        ngx_registry_service_tier_destroy(tier);
        service->spills[n] = NULL;
    }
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


static ngx_registry_service_tier_t *
ngx_registry_service_tier_create(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_uint_t rank)
{
    ngx_uint_t                     i;
    ngx_registry_peer_t          **statics;
    ngx_registry_service_tier_t   *tier;

    tier = ngx_calloc(sizeof(ngx_registry_service_tier_t), ngx_cycle->log);
    if (tier == NULL) {
        return NULL;
    }

    tier->rank = rank;

    if (ngx_registry_tier_init(&tier->peers, b->native.method, &b->backlog)
        != NGX_OK)
    {
        ngx_free(tier);
        return NULL;
    }

    if (rank >= NGX_REGISTRY_RANK_STATIC || service->mask || service->parent) {
        return tier;
    }

    statics = b->statics.elts;

    for (i = 0; i < b->statics.nelts; i++) {

        if (statics[i]->backup) {
            continue;
        }

        if (ngx_registry_tier_add(&tier->peers, &statics[i]->candidate) == NULL)
        {
            ngx_registry_service_tier_destroy(tier);
            return NULL;
        }

        tier->guests++;
    }

    return tier;
}


static void
ngx_registry_service_tier_destroy(ngx_registry_service_tier_t *tier)
{
    ngx_registry_tier_free(&tier->peers);
    ngx_free(tier);
}
