
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/* one path's subscription: its listings and events, and its own retries */


/* some servers lose events, so a path is listed again now and then */
#define NGX_REGISTRY_RELIST        (5 * 60 * 1000)

#define NGX_REGISTRY_LISTING_TIME  (60 * 1000)
#define NGX_REGISTRY_LISTING_MAX   (1024 * 1024 * 1024)

#define ngx_registry_feed_source(f)                                           \
    ngx_registry_container(f, ngx_registry_source_t, feed)


static ngx_registry_source_t *ngx_registry_source_create(
    ngx_registry_link_ctx_t *lctx, ngx_str_t *path, ngx_uint_t nested);
static void ngx_registry_source_timer(ngx_event_t *ev);
static void ngx_registry_source_subscribe(ngx_registry_source_t *source);
static void ngx_registry_source_pause(ngx_registry_source_t *source);
static ngx_int_t ngx_registry_source_apply(ngx_registry_source_t *source);


ngx_registry_source_t *
ngx_registry_source_tap(ngx_registry_view_t *view, ngx_str_t *path,
    ngx_uint_t flags)
{
    ngx_uint_t                nested;
    ngx_queue_t              *q;
    ngx_registry_tap_t       *tap;
    ngx_registry_link_ctx_t  *lctx;
    ngx_registry_source_t    *source;

    lctx = view->lctx;
    nested = view->watch->policy.select;

    ngx_registry_queue_each(q, &lctx->sources) {
        source = ngx_registry_source_of(q);

        if (ngx_registry_str_eq(&source->feed.path, path)
            && source->feed.nested == nested)
        {
            goto found;
        }
    }

    source = ngx_registry_source_create(lctx, path, nested);
    if (source == NULL) {
        return NULL;
    }

found:

    tap = ngx_array_push(&source->taps);
    if (tap == NULL) {
        return NULL;
    }

    tap->view = view;
    tap->flags = flags;

    /* a view that comes late needs a listing of its own */

    if (lctx->phase == NGX_REGISTRY_OPEN
        && source->phase != NGX_REGISTRY_OPENING)
    {
        ngx_registry_timer_set(&source->timer, 0);
    }

    return source;
}


static ngx_registry_source_t *
ngx_registry_source_create(ngx_registry_link_ctx_t *lctx, ngx_str_t *path,
    ngx_uint_t nested)
{
    ngx_registry_feed_t    *feed;
    ngx_registry_source_t  *source;

    source = ngx_pcalloc(lctx->pool, sizeof(ngx_registry_source_t));
    if (source == NULL) {
        return NULL;
    }

    feed = &source->feed;

    feed->link = &lctx->link;
    feed->nested = nested;
    feed->path.len = path->len;
    feed->path.data = ngx_pcalloc(lctx->pool, path->len + 1);
    feed->data = ngx_pcalloc(lctx->pool,
                             lctx->link.registry->type->feed_size);

    if (feed->path.data == NULL || feed->data == NULL
        || ngx_array_init(&source->taps, lctx->pool, 1,
                          sizeof(ngx_registry_tap_t))
           != NGX_OK)
    {
        return NULL;
    }

    ngx_memcpy(feed->path.data, path->data, path->len);

    source->lctx = lctx;

    ngx_registry_buf_init(&source->bytes, NGX_REGISTRY_LISTING_MAX);
    ngx_registry_buf_init(&source->items, NGX_REGISTRY_MAX_MEMBERS
                                          * sizeof(ngx_registry_item_t));
    ngx_registry_timer_init(&source->timer, ngx_registry_source_timer, source,
                            lctx->link.log);

    ngx_queue_insert_tail(&lctx->sources, &source->queue);

    return source;
}


void
ngx_registry_source_open(ngx_registry_source_t *source)
{
    if (source->phase == NGX_REGISTRY_IDLE) {
        ngx_registry_source_subscribe(source);
    }
}


void
ngx_registry_source_close(ngx_registry_source_t *source)
{
    source->phase = NGX_REGISTRY_IDLE;

    ngx_registry_timer_stop(&source->timer);
    ngx_registry_source_pause(source);
}


static void
ngx_registry_source_timer(ngx_event_t *ev)
{
    ngx_registry_source_t *source = ev->data;

    if (source->phase == NGX_REGISTRY_OPENING) {
        ngx_registry_feed_failed(&source->feed, "the listing did not end");
        return;
    }

    ngx_registry_source_subscribe(source);
}


static void
ngx_registry_source_subscribe(ngx_registry_source_t *source)
{
    ngx_registry_t  *registry;

    registry = source->lctx->link.registry;

    source->phase = NGX_REGISTRY_OPENING;

    ngx_registry_source_pause(source);
    ngx_registry_timer_set(&source->timer, NGX_REGISTRY_LISTING_TIME
                                           + registry->session_timeout);

    registry->type->subscribe(&source->feed);
}


static void
ngx_registry_source_pause(ngx_registry_source_t *source)
{
    ngx_uint_t           i;
    ngx_registry_tap_t  *taps;

    ngx_registry_buf_free(&source->items);
    ngx_registry_buf_free(&source->bytes);

    taps = source->taps.elts;

    for (i = 0; i < source->taps.nelts; i++) {
        if (taps[i].flags == 0) {
            ngx_registry_view_pause(taps[i].view);
        }
    }
}


static ngx_inline ngx_uint_t
ngx_registry_source_live(ngx_registry_source_t *source)
{
    return source->phase == NGX_REGISTRY_OPENING
           || source->phase == NGX_REGISTRY_OPEN;
}


void
ngx_registry_feed_list_begin(ngx_registry_feed_t *feed)
{
    ngx_registry_source_t  *source;

    source = ngx_registry_feed_source(feed);

    ngx_registry_buf_reset(&source->items);
    ngx_registry_buf_reset(&source->bytes);
}


void
ngx_registry_feed_list_item(ngx_registry_feed_t *feed,
    ngx_registry_item_t *item)
{
    ngx_registry_item_t     copy;
    ngx_registry_source_t  *source;

    source = ngx_registry_feed_source(feed);

    if (!ngx_registry_source_live(source)) {
        return;
    }

    copy = *item;

    if (copy.too_large || copy.value.len > NGX_REGISTRY_MAX_VALUE) {
        copy.too_large = 1;
        copy.value.len = 0;
    }

    /* the bytes may yet move, so the pointers are set at the end */

    if (ngx_registry_buf_append(&source->items, &copy, sizeof(copy)) != NGX_OK
        || ngx_registry_buf_append(&source->bytes, copy.key.data, copy.key.len)
           != NGX_OK
        || ngx_registry_buf_append(&source->bytes, copy.value.data,
                                   copy.value.len)
           != NGX_OK)
    {
        ngx_registry_feed_failed(feed, "%s",
                              (source->items.overflow || source->bytes.overflow)
                              ? "the listing is too large" : "out of memory");
    }
}


void
ngx_registry_feed_list_end(ngx_registry_feed_t *feed)
{
    ngx_registry_source_t  *source;

    source = ngx_registry_feed_source(feed);

    if (ngx_registry_source_live(source)) {
        ngx_registry_link_contact(feed->link);
    }

    /* the contact may have come too late to count */

    if (!ngx_registry_source_live(source)) {
        return;
    }

    if (source->phase == NGX_REGISTRY_OPENING) {
        source->phase = NGX_REGISTRY_OPEN;
        source->opened = ngx_current_msec;
    }

    source->error.len = 0;

    ngx_registry_timer_set(&source->timer, NGX_REGISTRY_RELIST
                           + (ngx_msec_t) ngx_random() % NGX_REGISTRY_RELIST);

    if (ngx_registry_source_apply(source) != NGX_OK) {
        ngx_registry_feed_failed(feed, "no memory for so many members");
    }

    ngx_registry_buf_free(&source->items);
    ngx_registry_buf_free(&source->bytes);
}


static ngx_int_t
ngx_registry_source_apply(ngx_registry_source_t *source)
{
    u_char               *p;
    ngx_uint_t            i, n;
    ngx_registry_tap_t   *taps;
    ngx_registry_item_t  *items;

    items = (ngx_registry_item_t *) source->items.data;
    n = source->items.len / sizeof(ngx_registry_item_t);
    p = source->bytes.data;

    for (i = 0; i < n; i++) {
        items[i].key.data = p;
        p += items[i].key.len;

        items[i].value.data = p;
        p += items[i].value.len;
    }

    taps = source->taps.elts;

    for (i = 0; i < source->taps.nelts; i++) {
        if (ngx_registry_view_list(taps[i].view, items, n, taps[i].flags)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


void
ngx_registry_feed_put(ngx_registry_feed_t *feed, ngx_registry_item_t *item)
{
    ngx_uint_t              i;
    ngx_registry_tap_t     *taps;
    ngx_registry_source_t  *source;

    source = ngx_registry_feed_source(feed);
    taps = source->taps.elts;

    for (i = 0; i < source->taps.nelts; i++) {

        if (source->phase == NGX_REGISTRY_OPEN
            && ngx_registry_mirror_put(ngx_registry_view_edit(taps[i].view),
                                       item, taps[i].flags)
               != NGX_OK)
        {
            ngx_registry_feed_failed(feed, "no memory for so many members");
        }
    }
}


void
ngx_registry_feed_remove(ngx_registry_feed_t *feed, ngx_str_t *key,
    ngx_str_t *previous)
{
    ngx_uint_t              i;
    ngx_registry_tap_t     *taps;
    ngx_registry_source_t  *source;

    source = ngx_registry_feed_source(feed);

    if (source->phase != NGX_REGISTRY_OPEN) {
        return;
    }

    taps = source->taps.elts;

    for (i = 0; i < source->taps.nelts; i++) {
        if (ngx_registry_mirror_remove(ngx_registry_view_edit(taps[i].view),
                                       key)
            == NGX_DECLINED)
        {
            ngx_registry_log_stranger(taps[i].view, key, previous);
        }
    }
}


void ngx_cdecl
ngx_registry_feed_failed(ngx_registry_feed_t *feed, const char *fmt, ...)
{
    u_char                  path[NGX_REGISTRY_NOTE_LEN];
    va_list                 args;
    ngx_uint_t              i;
    ngx_registry_t         *registry;
    ngx_registry_tap_t     *taps;
    ngx_registry_error_t   *error;
    ngx_registry_source_t  *source;

    source = ngx_registry_feed_source(feed);
    registry = feed->link->registry;

    if (!ngx_registry_source_live(source)) {
        return;
    }

    if (source->phase == NGX_REGISTRY_OPEN
        && ngx_current_msec - source->opened >= registry->session_timeout / 2)
    {
        source->failures = 0;
        source->logged.kind = 0;
    }

    source->phase = NGX_REGISTRY_FAILED;
    source->failures++;

    error = &source->error;

    va_start(args, fmt);
    ngx_registry_error_set(error, fmt, args);
    va_end(args);

    if (ngx_registry_error_due(&source->logged, error->text, error->len)) {
        ngx_registry_link_log(source->lctx, NGX_LOG_ERR,
               "cannot watch \"%*s\": %*s",
               ngx_registry_text_redact(path, sizeof(path), &feed->path) - path,
               path, error->len, error->text);
    }

    ngx_registry_source_pause(source);

    taps = source->taps.elts;

    for (i = 0; i < source->taps.nelts; i++) {
        (void) ngx_registry_view_edit(taps[i].view);

        if (taps[i].flags == 0) {
            ngx_registry_view_fail(taps[i].view);
        }
    }

    ngx_registry_timer_set(&source->timer,
                           ngx_registry_backoff(registry, source->failures));
}
