
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_POINTS_H_INCLUDED_
#define _NGX_REGISTRY_POINTS_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>


typedef struct {
    uint32_t                hash;
    void                   *owner;     /* NULL in a vacant slot */
} __attribute__((packed, aligned(4))) ngx_registry_point_t;


typedef struct {
    ngx_registry_point_t   *slots;
    uint32_t                size;
    uint32_t                homes;     /* the slots that hashes lead to */
    uint32_t                count;
} ngx_registry_sector_t;


/* evenly spread hashes in order, with repeats; a zeroed set is an empty one */

typedef struct {
    ngx_registry_sector_t  *sectors;
    ngx_uint_t              bits;
    ngx_uint_t              count;
} ngx_registry_points_t;


ngx_int_t ngx_registry_points_insert(ngx_registry_points_t *points,
    uint32_t hash, void *owner);

/* the point must be there */
void ngx_registry_points_delete(ngx_registry_points_t *points, uint32_t hash,
    void *owner);

/* asks the processor for what a change at this hash will touch */
void ngx_registry_points_prefetch(ngx_registry_points_t *points, uint32_t hash);

/*
 * The first point from the hash on, round the end if need be, and in "n" how
 * many in a row have its hash.  NULL if the set is empty.
 */
ngx_registry_point_t *ngx_registry_points_find(ngx_registry_points_t *points,
    uint32_t hash, ngx_uint_t *n);

void ngx_registry_points_free(ngx_registry_points_t *points);


#endif /* _NGX_REGISTRY_POINTS_H_INCLUDED_ */
