
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_HASH_H_INCLUDED_
#define _NGX_REGISTRY_HASH_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>


/*
 * An intrusive hash table that grows.  It knows hashes only: the caller
 * compares keys among the nodes that first() and next() give.  A zeroed
 * table is an empty one.
 */

typedef struct ngx_registry_hash_node_s  ngx_registry_hash_node_t;

struct ngx_registry_hash_node_s {
    ngx_registry_hash_node_t   *next;
    uint64_t                    hash;
};


typedef struct {
    ngx_registry_hash_node_t  **buckets;
    ngx_uint_t                  size;
    ngx_uint_t                  count;
} ngx_registry_hash_t;


#define ngx_registry_container(p, type, field)                                \
    ((type *) ((u_char *) (p) - offsetof(type, field)))

#define ngx_registry_str_eq(a, b)                                             \
    ((a)->len == (b)->len                                                     \
     && ((a)->len == 0 || ngx_memcmp((a)->data, (b)->data, (a)->len) == 0))


/* XXH3: the same on every machine, so snapshots may hold its results */
uint64_t ngx_registry_hash_bytes(const void *data, size_t len, uint64_t seed);

/* fails only if the table is empty and cannot be allocated */
ngx_int_t ngx_registry_hash_insert(ngx_registry_hash_t *h,
    ngx_registry_hash_node_t *node, uint64_t hash);

void ngx_registry_hash_remove(ngx_registry_hash_t *h,
    ngx_registry_hash_node_t *node);
ngx_registry_hash_node_t *ngx_registry_hash_first(ngx_registry_hash_t *h,
    uint64_t hash);
ngx_registry_hash_node_t *ngx_registry_hash_next(
    ngx_registry_hash_node_t *node);

/* frees the buckets, not the nodes */
void ngx_registry_hash_free(ngx_registry_hash_t *h);


#endif /* _NGX_REGISTRY_HASH_H_INCLUDED_ */
