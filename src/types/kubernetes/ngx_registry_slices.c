
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/kubernetes/ngx_registry_slices.h>


#define NGX_REGISTRY_SLICES_MAX_SIZE  (256 * 1024 * 1024)

/* each endpoint's item has all the ports, so a small object can get there */
#define NGX_REGISTRY_SLICE_MAX_SIZE   (64 * 1024 * 1024)

#define ngx_registry_slice_items(slice)                                       \
    ((ngx_registry_item_t **) (slice)->items.data)

#define ngx_registry_slice_count(slice)                                       \
    ((slice)->items.len / sizeof(ngx_registry_item_t *))


static ngx_registry_slice_t *ngx_registry_slice_create(
    ngx_registry_json_t *object);
static ngx_int_t ngx_registry_slice_keep(void *data, ngx_registry_item_t *item);
static void ngx_registry_slice_sort(ngx_registry_slice_t *slice);
static int ngx_libc_cdecl ngx_registry_slice_by_key(const void *one,
    const void *two);
static int ngx_libc_cdecl ngx_registry_slice_by_rank(const void *one,
    const void *two);
static ngx_uint_t ngx_registry_slice_within(ngx_registry_slice_t *slice,
    ngx_registry_feed_t *feed);
static ngx_registry_item_t *ngx_registry_slice_find(ngx_registry_slice_t *slice,
    ngx_registry_item_t *item);
static void ngx_registry_slice_empty(ngx_registry_slice_t *slice);


void
ngx_registry_slices_init(ngx_registry_slices_t *slices)
{
    ngx_memzero(slices, sizeof(ngx_registry_slices_t));
    ngx_queue_init(&slices->queue);
}


void
ngx_registry_slices_clear(ngx_registry_slices_t *slices)
{
    ngx_queue_t  *q, *next;

    for (q = ngx_queue_head(&slices->queue);
         q != ngx_queue_sentinel(&slices->queue);
         q = next)
    {
        next = ngx_queue_next(q);
        ngx_registry_slice_free(ngx_queue_data(q, ngx_registry_slice_t, queue));
    }

    ngx_registry_hash_free(&slices->names);
    ngx_registry_slices_init(slices);
}


ngx_registry_slice_t *
ngx_registry_slices_take(ngx_registry_slices_t *slices,
    ngx_registry_json_t *object)
{
    uint64_t                   hash;
    ngx_str_t                  name;
    ngx_registry_slice_t      *slice;
    ngx_registry_hash_node_t  *node;

    name = ngx_registry_json_text(ngx_registry_json_path(object,
                                                         "metadata.name"));
    hash = ngx_registry_hash_bytes(name.data, name.len, 0);

    for (node = ngx_registry_hash_first(&slices->names, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        slice = ngx_registry_container(node, ngx_registry_slice_t, node);

        if (ngx_registry_str_eq(&slice->name, &name)) {
            ngx_registry_hash_remove(&slices->names, node);
            ngx_queue_remove(&slice->queue);
            slices->size -= slice->size;

            return slice;
        }
    }

    return NULL;
}


const char *
ngx_registry_slices_add(ngx_registry_slices_t *slices, ngx_str_t *name_space,
    ngx_registry_json_t *object, ngx_uint_t large,
    ngx_registry_slice_t **added)
{
    uint64_t                  hash;
    ngx_int_t                 rc;
    const char               *error;
    ngx_registry_slice_t     *slice;
    ngx_registry_rest_out_t   out;

    slice = ngx_registry_slice_create(object);
    if (slice == NULL) {
        return "out of memory";
    }

    ngx_registry_rest_out_init(&out, ngx_registry_slice_keep, slice);

    rc = large ? ngx_registry_kubernetes_read_large(&out, name_space, object)
               : ngx_registry_kubernetes_read(&out, name_space, object);

    if (slice->size > NGX_REGISTRY_SLICE_MAX_SIZE) {
        ngx_registry_slice_empty(slice);
        rc = ngx_registry_kubernetes_read_large(&out, name_space, object);
    }

    ngx_registry_rest_out_free(&out);

    hash = ngx_registry_hash_bytes(slice->name.data, slice->name.len, 0);

    if (rc == NGX_DECLINED) {
        error = "the reply holds something that is no EndpointSlice";

    } else if (slices->size + slice->size > NGX_REGISTRY_SLICES_MAX_SIZE) {
        error = "the namespace's EndpointSlices exceed 256 megabytes";

    } else if (rc != NGX_OK
               || ngx_registry_hash_insert(&slices->names, &slice->node, hash)
                  != NGX_OK)
    {
        error = "out of memory";

    } else {
        ngx_registry_slice_sort(slice);
        ngx_queue_insert_tail(&slices->queue, &slice->queue);
        slices->size += slice->size;

        *added = slice;

        return NULL;
    }

    ngx_registry_slice_free(slice);

    return error;
}


static ngx_registry_slice_t *
ngx_registry_slice_create(ngx_registry_json_t *object)
{
    size_t                 size;
    ngx_str_t              name;
    ngx_registry_slice_t  *slice;

    name = ngx_registry_json_text(ngx_registry_json_path(object,
                                                         "metadata.name"));
    size = sizeof(ngx_registry_slice_t) + name.len;

    slice = ngx_calloc(size, ngx_cycle->log);
    if (slice == NULL) {
        return NULL;
    }

    ngx_registry_buf_init(&slice->items, NGX_REGISTRY_SLICE_MAX_SIZE);

    slice->size = size;
    slice->name.data = (u_char *) (slice + 1);
    slice->name.len = name.len;

    if (name.len) {
        ngx_memcpy(slice->name.data, name.data, name.len);
    }

    return slice;
}


static ngx_int_t
ngx_registry_slice_keep(void *data, ngx_registry_item_t *item)
{
    ngx_registry_slice_t  *slice = data;

    size_t                size;
    ngx_registry_item_t  *copy;

    size = sizeof(ngx_registry_item_t) + item->key.len + item->value.len;
    slice->size += size;

    if (slice->size > NGX_REGISTRY_SLICE_MAX_SIZE) {
        return NGX_ERROR;
    }

    copy = ngx_alloc(size, ngx_cycle->log);
    if (copy == NULL) {
        return NGX_ERROR;
    }

    *copy = *item;

    copy->key.data = (u_char *) (copy + 1);
    copy->value.data = ngx_cpymem(copy->key.data, item->key.data,
                                  item->key.len);

    if (item->value.len) {
        ngx_memcpy(copy->value.data, item->value.data, item->value.len);
    }

    if (ngx_registry_buf_append(&slice->items, &copy,
                                sizeof(ngx_registry_item_t *))
        != NGX_OK)
    {
        ngx_free(copy);
        return NGX_ERROR;
    }

    return NGX_OK;
}


/* a new pod may have the address of one that is still terminating */

static void
ngx_registry_slice_sort(ngx_registry_slice_t *slice)
{
    ngx_uint_t             i, n, kept;
    ngx_registry_item_t  **items;

    items = ngx_registry_slice_items(slice);
    n = ngx_registry_slice_count(slice);

    if (n == 0) {
        return;
    }

    ngx_qsort(items, n, sizeof(ngx_registry_item_t *),
              ngx_registry_slice_by_rank);

    kept = 1;

    for (i = 1; i < n; i++) {
        if (ngx_registry_str_eq(&items[i]->key, &items[kept - 1]->key)) {
            ngx_free(items[i]);

        } else {
            items[kept++] = items[i];
        }
    }

    slice->items.len = kept * sizeof(ngx_registry_item_t *);
}


static int ngx_libc_cdecl
ngx_registry_slice_by_key(const void *one, const void *two)
{
    ngx_registry_item_t  *a = *(ngx_registry_item_t * const *) one;
    ngx_registry_item_t  *b = *(ngx_registry_item_t * const *) two;

    return (int) ngx_memn2cmp(a->key.data, b->key.data, a->key.len, b->key.len);
}


static int ngx_libc_cdecl
ngx_registry_slice_by_rank(const void *one, const void *two)
{
    ngx_registry_item_t  *a = *(ngx_registry_item_t * const *) one;
    ngx_registry_item_t  *b = *(ngx_registry_item_t * const *) two;

    int  order;

    order = ngx_registry_slice_by_key(one, two);

    return order ? order : (int) (b->created - a->created);
}


void
ngx_registry_slices_list(ngx_registry_slices_t *slices,
    ngx_registry_feed_t *feed)
{
    ngx_uint_t             i, n;
    ngx_queue_t           *q;
    ngx_registry_slice_t  *slice;

    ngx_registry_feed_list_begin(feed);

    for (q = ngx_queue_head(&slices->queue);
         q != ngx_queue_sentinel(&slices->queue);
         q = ngx_queue_next(q))
    {
        slice = ngx_queue_data(q, ngx_registry_slice_t, queue);
        n = ngx_registry_slice_within(slice, feed);

        for (i = 0; i < n; i++) {
            ngx_registry_feed_list_item(feed,
                                        ngx_registry_slice_items(slice)[i]);
        }
    }

    ngx_registry_feed_list_end(feed);
}


/* additions go first, so that a replacement leaves no moment with nobody */

void
ngx_registry_slice_report(ngx_registry_slice_t *before,
    ngx_registry_slice_t *after, ngx_registry_feed_t *feed)
{
    ngx_uint_t            i, n;
    ngx_registry_item_t  *item, *old;

    n = ngx_registry_slice_within(after, feed);

    for (i = 0; i < n; i++) {
        item = ngx_registry_slice_items(after)[i];
        old = ngx_registry_slice_find(before, item);

        if (old == NULL || !ngx_registry_str_eq(&old->value, &item->value)) {
            ngx_registry_feed_put(feed, item);
        }
    }

    n = ngx_registry_slice_within(before, feed);

    for (i = 0; i < n; i++) {
        old = ngx_registry_slice_items(before)[i];

        if (ngx_registry_slice_find(after, old) == NULL) {
            ngx_registry_feed_remove(feed, &old->key, &old->value);
        }
    }
}


/* how many of the items are the feed's: all or none */

static ngx_uint_t
ngx_registry_slice_within(ngx_registry_slice_t *slice,
    ngx_registry_feed_t *feed)
{
    if (slice == NULL
        || slice->items.len == 0
        || !ngx_registry_path_covers(&feed->path,
                                     &ngx_registry_slice_items(slice)[0]->key))
    {
        return 0;
    }

    return ngx_registry_slice_count(slice);
}


static ngx_registry_item_t *
ngx_registry_slice_find(ngx_registry_slice_t *slice, ngx_registry_item_t *item)
{
    ngx_registry_item_t  **found;

    if (slice == NULL || slice->items.len == 0) {
        return NULL;
    }

    found = bsearch(&item, slice->items.data, ngx_registry_slice_count(slice),
                    sizeof(ngx_registry_item_t *), ngx_registry_slice_by_key);

    return found ? *found : NULL;
}


void
ngx_registry_slice_free(ngx_registry_slice_t *slice)
{
    if (slice) {
        ngx_registry_slice_empty(slice);
        ngx_free(slice);
    }
}


static void
ngx_registry_slice_empty(ngx_registry_slice_t *slice)
{
    ngx_uint_t  i;

    for (i = 0; i < ngx_registry_slice_count(slice); i++) {
        ngx_free(ngx_registry_slice_items(slice)[i]);
    }

    ngx_registry_buf_free(&slice->items);

    slice->size = sizeof(ngx_registry_slice_t) + slice->name.len;
}
