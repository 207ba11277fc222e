
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>

#define XXH_INLINE_ALL
#include <xxhash.h>


#define NGX_REGISTRY_HASH_MIN  8


static void ngx_registry_hash_grow(ngx_registry_hash_t *h);


uint64_t
ngx_registry_hash_bytes(const void *data, size_t len, uint64_t seed)
{
    return XXH3_64bits_withSeed(len ? data : "", len, seed);
}


ngx_int_t
ngx_registry_hash_insert(ngx_registry_hash_t *h,
    ngx_registry_hash_node_t *node, uint64_t hash)
{
    ngx_registry_hash_node_t  **bucket;

    if (h->count >= h->size) {
        ngx_registry_hash_grow(h);

        if (h->size == 0) {
            return NGX_ERROR;
        }
    }

    bucket = &h->buckets[hash & (h->size - 1)];

    node->hash = hash;
    node->next = *bucket;
    *bucket = node;

    h->count++;

    return NGX_OK;
}


static void
ngx_registry_hash_grow(ngx_registry_hash_t *h)
{
    ngx_uint_t                 i, size;
    ngx_registry_hash_node_t  *node, *next, **buckets;

    size = h->size ? h->size * 2 : NGX_REGISTRY_HASH_MIN;

    buckets = calloc(size, sizeof(ngx_registry_hash_node_t *));
    if (buckets == NULL) {
        return;
    }

    for (i = 0; i < h->size; i++) {
        for (node = h->buckets[i]; node; node = next) {
            next = node->next;
            node->next = buckets[node->hash & (size - 1)];
            buckets[node->hash & (size - 1)] = node;
        }
    }

    ngx_free(h->buckets);

    h->buckets = buckets;
    h->size = size;
}


void
ngx_registry_hash_remove(ngx_registry_hash_t *h,
    ngx_registry_hash_node_t *node)
{
    ngx_registry_hash_node_t  **link;

    link = &h->buckets[node->hash & (h->size - 1)];

    while (*link != node) {
        link = &(*link)->next;
    }

    *link = node->next;

    h->count--;
}


ngx_registry_hash_node_t *
ngx_registry_hash_first(ngx_registry_hash_t *h, uint64_t hash)
{
    ngx_registry_hash_node_t  *node;

    if (h->size == 0) {
        return NULL;
    }

    node = h->buckets[hash & (h->size - 1)];

    while (node && node->hash != hash) {
        node = node->next;
    }

    return node;
}


ngx_registry_hash_node_t *
ngx_registry_hash_next(ngx_registry_hash_node_t *node)
{
    uint64_t  hash;

    hash = node->hash;

    do {
        node = node->next;
    } while (node && node->hash != hash);

    return node;
}


void
ngx_registry_hash_free(ngx_registry_hash_t *h)
{
    ngx_free(h->buckets);
    ngx_memzero(h, sizeof(ngx_registry_hash_t));
}
