
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_subset.h>


typedef struct {
    ngx_registry_service_t   set;
    ngx_registry_service_t  *service;
    ngx_str_t                values[NGX_REGISTRY_MAX_SUBSETS];
} ngx_registry_subset_t;


struct ngx_registry_subset_place_s {
    ngx_registry_subset_t   *subset;
    ngx_registry_entries_t   entries;
};


static ngx_uint_t ngx_registry_subset_equal(ngx_str_t *one, ngx_str_t *two,
    ngx_uint_t mask);
static uint64_t ngx_registry_subset_hash(ngx_registry_service_t *service,
    ngx_str_t *values, ngx_uint_t mask);
static ngx_registry_subset_t *ngx_registry_subset_lookup(
    ngx_registry_balancer_t *b, ngx_registry_service_t *service,
    ngx_str_t *values, ngx_uint_t mask);
static ngx_registry_subset_t *ngx_registry_subset_hold(
    ngx_registry_balancer_t *b, ngx_registry_service_t *service,
    ngx_str_t *values, ngx_uint_t mask);
static void ngx_registry_subset_leave(ngx_registry_balancer_t *b,
    ngx_registry_subset_place_t *place);


#define ngx_registry_subset_has_line(mask, i)  (((mask) >> (i)) & 1)


static ngx_registry_service_t  ngx_registry_subset_empty = { .mask = 1 };


ngx_int_t
ngx_registry_subset_place(ngx_registry_balancer_t *b, ngx_registry_peer_t *peer)
{
    ngx_int_t                     rc;
    ngx_str_t                     values[NGX_REGISTRY_MAX_SUBSETS];
    ngx_uint_t                    all, has, mask, belongs;
    ngx_registry_subset_place_t  *place;

    all = ((ngx_uint_t) 1 << b->subset->count) - 1;
    has = ngx_registry_subset_read(b->subset, peer, values);

    if (peer->candidate.down) {
        has = 0;
    }

    if (peer->subsets == NULL) {

        if (has == 0) {
            return NGX_OK;
        }

        peer->subsets = ngx_calloc(all * sizeof(ngx_registry_subset_place_t),
                                   ngx_cycle->log);
        if (peer->subsets == NULL) {
            return NGX_ERROR;
        }
    }

    /* a failure must not keep it in the other subsets that it has left */

    rc = NGX_OK;

    for (mask = 1; mask <= all; mask++) {
        place = &peer->subsets[mask - 1];
        belongs = ((mask & has) == mask);

        if (place->subset
            && !(belongs
                 && ngx_registry_subset_equal(place->subset->values, values,
                                              mask)))
        {
            ngx_registry_subset_leave(b, place);
        }

        if (!belongs) {
            continue;
        }

        if (place->subset == NULL) {
            place->subset = ngx_registry_subset_hold(b, peer->service, values,
                                                     mask);
        }

        if (place->subset == NULL
            || ngx_registry_service_place(b, &place->subset->set, peer,
                                          &place->entries)
               != NGX_OK)
        {
            rc = NGX_ERROR;
        }
    }

    if (has == 0) {
        ngx_free(peer->subsets);
        peer->subsets = NULL;
    }

    return rc;
}


ngx_uint_t
ngx_registry_subset_asked(ngx_registry_request_t *rq)
{
    ngx_uint_t  i, mask;

    mask = 0;

    for (i = 0; i < rq->balancer->subset->count; i++) {
        mask |= (ngx_uint_t) (rq->values[i].len != 0) << i;
    }

    return mask;
}


ngx_registry_service_t *
ngx_registry_subset_find(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_uint_t mask)
{
    ngx_registry_subset_t  *subset;

    if (mask == 0) {
        return service;
    }

    subset = ngx_registry_subset_lookup(rq->balancer, service, rq->values,
                                        mask);

    return subset ? &subset->set : &ngx_registry_subset_empty;
}


ngx_registry_service_t *
ngx_registry_subset_scope(ngx_registry_request_t *rq,
    ngx_registry_service_t *service)
{
    ngx_uint_t  mask;

    mask = ngx_registry_subset_asked(rq) & rq->balancer->subset->strict;

    return ngx_registry_subset_find(rq, service, mask);
}


ngx_uint_t
ngx_registry_subset_loosen(ngx_registry_subset_conf_t *conf, ngx_uint_t mask)
{
    ngx_uint_t  line;

    line = 1 << NGX_REGISTRY_MAX_SUBSETS;

    while (!(mask & ~conf->strict & line)) {
        line >>= 1;
    }

    return mask & ~line;
}


ngx_registry_entries_t *
ngx_registry_subset_entries(ngx_registry_service_t *subset,
    ngx_registry_peer_t *peer)
{
    return ngx_registry_subset_holds(subset, peer)
           ? &peer->subsets[subset->mask - 1].entries : NULL;
}


ngx_uint_t
ngx_registry_subset_holds(ngx_registry_service_t *subset,
    ngx_registry_peer_t *peer)
{
    ngx_registry_subset_place_t  *place;

    if (peer->subsets == NULL) {
        return 0;
    }

    place = &peer->subsets[subset->mask - 1];

    return place->entries.own && &place->subset->set == subset;
}


ngx_uint_t
ngx_registry_subset_fits(ngx_registry_request_t *rq, ngx_registry_peer_t *peer,
    ngx_uint_t mask)
{
    ngx_str_t  values[NGX_REGISTRY_MAX_SUBSETS];

    (void) ngx_registry_subset_read(rq->balancer->subset, peer, values);

    return ngx_registry_subset_equal(values, rq->values, mask);
}


ngx_uint_t
ngx_registry_subset_read(ngx_registry_subset_conf_t *conf,
    ngx_registry_peer_t *peer, ngx_str_t *values)
{
    ngx_str_t   meta;
    ngx_uint_t  i, mask;

    ngx_memzero(values, NGX_REGISTRY_MAX_SUBSETS * sizeof(ngx_str_t));

    if (peer->member == NULL) {
        return 0;
    }

    meta = ngx_registry_row_meta(peer->member->row);
    mask = 0;

    for (i = 0; i < conf->count; i++) {
        values[i] = ngx_registry_meta_find(meta, conf->keys[i]);
        mask |= (ngx_uint_t) (values[i].len != 0) << i;
    }

    return mask;
}


static ngx_uint_t
ngx_registry_subset_equal(ngx_str_t *one, ngx_str_t *two, ngx_uint_t mask)
{
    ngx_uint_t  i;

    for (i = 0; i < NGX_REGISTRY_MAX_SUBSETS; i++) {
        if (ngx_registry_subset_has_line(mask, i)
            && !ngx_registry_str_eq(&one[i], &two[i]))
        {
            return 0;
        }
    }

    return 1;
}


static uint64_t
ngx_registry_subset_hash(ngx_registry_service_t *service, ngx_str_t *values,
    ngx_uint_t mask)
{
    uint64_t    hash;
    ngx_uint_t  i;

    hash = (uintptr_t) service + mask;

    for (i = 0; i < NGX_REGISTRY_MAX_SUBSETS; i++) {
        if (ngx_registry_subset_has_line(mask, i)) {
            hash = ngx_registry_hash_bytes(values[i].data, values[i].len, hash);
        }
    }

    return hash;
}


static ngx_registry_subset_t *
ngx_registry_subset_lookup(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_str_t *values, ngx_uint_t mask)
{
    uint64_t                   hash;
    ngx_registry_subset_t     *subset;
    ngx_registry_hash_node_t  *node;

    hash = ngx_registry_subset_hash(service, values, mask);

    for (node = ngx_registry_hash_first(&b->subsets, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        subset = ngx_registry_container(node, ngx_registry_subset_t, set.node);

        if (subset->service == service && subset->set.mask == mask
            && ngx_registry_subset_equal(subset->values, values, mask))
        {
            return subset;
        }
    }

    return NULL;
}


/* finds or creates it, and adds a reference */

static ngx_registry_subset_t *
ngx_registry_subset_hold(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_str_t *values, ngx_uint_t mask)
{
    size_t                  size;
    u_char                 *p;
    ngx_uint_t              i;
    ngx_registry_subset_t  *subset;

    subset = ngx_registry_subset_lookup(b, service, values, mask);

    if (subset) {
        subset->set.refs++;
        return subset;
    }

    size = sizeof(ngx_registry_subset_t);

    for (i = 0; i < NGX_REGISTRY_MAX_SUBSETS; i++) {
        size += ngx_registry_subset_has_line(mask, i) ? values[i].len : 0;
    }

    subset = ngx_calloc(size, ngx_cycle->log);
    if (subset == NULL) {
        return NULL;
    }

    subset->service = service;
    subset->set.mask = mask;
    subset->set.refs = 1;

    p = (u_char *) (subset + 1);

    for (i = 0; i < NGX_REGISTRY_MAX_SUBSETS; i++) {
        if (ngx_registry_subset_has_line(mask, i) && values[i].len) {
            subset->values[i].data = p;
            subset->values[i].len = values[i].len;
            p = ngx_cpymem(p, values[i].data, values[i].len);
        }
    }

    if (ngx_registry_hash_insert(&b->subsets, &subset->set.node,
                                ngx_registry_subset_hash(service, values, mask))
        != NGX_OK)
    {
        ngx_free(subset);
        return NULL;
    }

    return subset;
}


/* the last member to leave has taken the last tier with it */

static void
ngx_registry_subset_leave(ngx_registry_balancer_t *b,
    ngx_registry_subset_place_t *place)
{
    ngx_registry_subset_t  *subset;

    subset = place->subset;
    place->subset = NULL;

    ngx_registry_service_vacate(&subset->set, &place->entries);

    if (--subset->set.refs == 0) {
        ngx_registry_hash_remove(&b->subsets, &subset->set.node);
        ngx_free(subset);
    }
}
