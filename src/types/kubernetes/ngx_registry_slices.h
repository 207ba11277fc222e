
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SLICES_H_INCLUDED_
#define _NGX_REGISTRY_SLICES_H_INCLUDED_


#include <types/kubernetes/ngx_registry_kubernetes_parse.h>
#include <types/rest/ngx_registry_rest.h>


/*
 * The EndpointSlices of one namespace.  Kubernetes sends a slice whole, so
 * the events of its endpoints come from comparing it with the last one.
 */


typedef struct {
    ngx_registry_hash_node_t   node;
    ngx_queue_t                queue;
    ngx_registry_buf_t         items;      /* ngx_registry_item_t *, by key */
    size_t                     size;
    ngx_str_t                  name;
} ngx_registry_slice_t;


typedef struct {
    ngx_registry_hash_t        names;
    ngx_queue_t                queue;
    size_t                     size;
} ngx_registry_slices_t;


void ngx_registry_slices_init(ngx_registry_slices_t *slices);
void ngx_registry_slices_clear(ngx_registry_slices_t *slices);

/* takes out the slice of the same name as the object, if there is one */
ngx_registry_slice_t *ngx_registry_slices_take(ngx_registry_slices_t *slices,
    ngx_registry_json_t *object);

/*
 * Returns NULL, or else why the object was not added.  One that is "large",
 * or turns out to be, makes a single item.
 */
const char *ngx_registry_slices_add(ngx_registry_slices_t *slices,
    ngx_str_t *name_space, ngx_registry_json_t *object, ngx_uint_t large,
    ngx_registry_slice_t **added);

/* these two report what lies below the feed's path; a slice may be NULL */
void ngx_registry_slices_list(ngx_registry_slices_t *slices,
    ngx_registry_feed_t *feed);
void ngx_registry_slice_report(ngx_registry_slice_t *before,
    ngx_registry_slice_t *after, ngx_registry_feed_t *feed);

void ngx_registry_slice_free(ngx_registry_slice_t *slice);


#endif /* _NGX_REGISTRY_SLICES_H_INCLUDED_ */
