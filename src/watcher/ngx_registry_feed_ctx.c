
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/* one path's subscription: its listings and events, and its own retries */


/* some servers lose events, so a path is listed again now and then */
#define NGX_REGISTRY_RELIST        (5 * 60 * 1000)

#define NGX_REGISTRY_LISTING_TIME  (60 * 1000)

#define ngx_registry_feed_ctx_of(f)                                           \
    ngx_registry_container(f, ngx_registry_feed_ctx_t, feed)


static ngx_registry_feed_ctx_t *ngx_registry_feed_create(
    ngx_registry_link_ctx_t *lctx, ngx_str_t *path,
    ngx_registry_policy_t *policy);
static void ngx_registry_feed_timer(ngx_event_t *ev);
static void ngx_registry_feed_subscribe(ngx_registry_feed_ctx_t *fctx);
static void ngx_registry_feed_pause(ngx_registry_feed_ctx_t *fctx);
static void ngx_registry_feed_check(ngx_registry_feed_t *feed,
    const char *error);


ngx_registry_feed_ctx_t *
ngx_registry_feed_tap(ngx_registry_watch_ctx_t *wctx, ngx_str_t *path,
    ngx_uint_t flags)
{
    ngx_queue_t              *q;
    ngx_registry_tap_t       *tap;
    ngx_registry_policy_t    *policy;
    ngx_registry_link_ctx_t  *lctx;
    ngx_registry_feed_ctx_t  *fctx;

    lctx = wctx->lctx;
    policy = &wctx->watch->policy;

    ngx_registry_queue_each(q, &lctx->feeds) {
        fctx = ngx_registry_feed_ctx_at(q);

        if (ngx_registry_str_eq(&fctx->feed.path, path)
            && fctx->feed.nested == policy->select
            && fctx->feed.rules == policy->rules
            && fctx->feed.kind == wctx->watch->kind)
        {
            goto found;
        }
    }

    fctx = ngx_registry_feed_create(lctx, path, policy);
    if (fctx == NULL) {
        return NULL;
    }

    fctx->feed.kind = wctx->watch->kind;

found:

    tap = ngx_array_push(&fctx->taps);
    if (tap == NULL) {
        return NULL;
    }

    tap->wctx = wctx;
    tap->flags = flags;

    /* a watch that comes late needs a listing of its own */

    if (lctx->phase == NGX_REGISTRY_OPEN
        && fctx->phase != NGX_REGISTRY_OPENING)
    {
        ngx_registry_timer_set(&fctx->timer, 0);
    }

    return fctx;
}


static ngx_registry_feed_ctx_t *
ngx_registry_feed_create(ngx_registry_link_ctx_t *lctx, ngx_str_t *path,
    ngx_registry_policy_t *policy)
{
    ngx_registry_feed_t      *feed;
    ngx_registry_feed_ctx_t  *fctx;

    fctx = ngx_pcalloc(lctx->pool, sizeof(ngx_registry_feed_ctx_t));
    if (fctx == NULL) {
        return NULL;
    }

    feed = &fctx->feed;

    feed->link = &lctx->link;
    feed->nested = policy->select;
    feed->rules = policy->rules;
    feed->path.len = path->len;
    feed->path.data = ngx_pcalloc(lctx->pool, path->len + 1);
    feed->data = ngx_pcalloc(lctx->pool,
                             lctx->link.registry->type->feed_size);

    if (feed->path.data == NULL || feed->data == NULL
        || ngx_array_init(&fctx->taps, lctx->pool, 1,
                          sizeof(ngx_registry_tap_t))
           != NGX_OK)
    {
        return NULL;
    }

    ngx_memcpy(feed->path.data, path->data, path->len);

    fctx->lctx = lctx;

    ngx_registry_items_init(&fctx->listing);
    ngx_registry_timer_init(&fctx->timer, ngx_registry_feed_timer, fctx,
                            lctx->link.log);

    ngx_queue_insert_tail(&lctx->feeds, &fctx->queue);

    return fctx;
}


void
ngx_registry_feed_open(ngx_registry_feed_ctx_t *fctx)
{
    if (fctx->phase == NGX_REGISTRY_IDLE) {
        ngx_registry_feed_subscribe(fctx);
    }
}


void
ngx_registry_feed_close(ngx_registry_feed_ctx_t *fctx)
{
    fctx->phase = NGX_REGISTRY_IDLE;

    ngx_registry_timer_stop(&fctx->timer);
    ngx_registry_feed_pause(fctx);
}


static void
ngx_registry_feed_timer(ngx_event_t *ev)
{
    ngx_registry_feed_ctx_t *fctx = ev->data;

    ngx_msec_t  limit, spent;

    if (fctx->phase != NGX_REGISTRY_OPENING) {
        ngx_registry_feed_subscribe(fctx);
        return;
    }

    ngx_registry_feed_tick(fctx);

    limit = NGX_REGISTRY_LISTING_TIME
            + fctx->lctx->link.registry->session_timeout;
    spent = ngx_current_msec - fctx->turn;

    if (spent < limit) {
        ngx_registry_timer_set(ev, limit - spent);
        return;
    }

    ngx_registry_feed_failed(&fctx->feed, "the listing did not end");
}


void
ngx_registry_feed_tick(ngx_registry_feed_ctx_t *fctx)
{
    const ngx_registry_type_t  *type;

    type = fctx->lctx->link.registry->type;

    if (fctx->phase == NGX_REGISTRY_OPENING
        && type->waiting && type->waiting(&fctx->feed))
    {
        fctx->turn = ngx_current_msec;
    }
}


static void
ngx_registry_feed_subscribe(ngx_registry_feed_ctx_t *fctx)
{
    ngx_registry_t  *registry;

    registry = fctx->lctx->link.registry;

    fctx->phase = NGX_REGISTRY_OPENING;
    fctx->turn = ngx_current_msec;

    ngx_registry_feed_pause(fctx);
    ngx_registry_timer_set(&fctx->timer, NGX_REGISTRY_LISTING_TIME
                                           + registry->session_timeout);

    registry->type->subscribe(&fctx->feed);
}


static void
ngx_registry_feed_pause(ngx_registry_feed_ctx_t *fctx)
{
    ngx_uint_t           i;
    ngx_registry_tap_t  *taps;

    ngx_registry_items_free(&fctx->listing);

    taps = fctx->taps.elts;

    for (i = 0; i < fctx->taps.nelts; i++) {
        if (taps[i].flags == 0) {
            ngx_registry_watch_pause(taps[i].wctx);
        }
    }
}


static ngx_inline ngx_uint_t
ngx_registry_feed_live(ngx_registry_feed_ctx_t *fctx)
{
    return fctx->phase == NGX_REGISTRY_OPENING
           || fctx->phase == NGX_REGISTRY_OPEN;
}


void
ngx_registry_feed_list_begin(ngx_registry_feed_t *feed)
{
    ngx_registry_feed_ctx_t  *fctx;

    fctx = ngx_registry_feed_ctx_of(feed);

    ngx_registry_items_free(&fctx->listing);

    fctx->doubt = 0;
}


void
ngx_registry_feed_list_doubt(ngx_registry_feed_t *feed)
{
    ngx_registry_feed_ctx_t  *fctx;

    fctx = ngx_registry_feed_ctx_of(feed);

    fctx->doubt = NGX_REGISTRY_AFTER_LOSS;
}


void
ngx_registry_feed_list_item(ngx_registry_feed_t *feed,
    ngx_registry_item_t *item)
{
    ngx_registry_feed_ctx_t  *fctx;

    fctx = ngx_registry_feed_ctx_of(feed);

    if (ngx_registry_feed_live(fctx)) {
        ngx_registry_feed_check(feed,
                                ngx_registry_items_add(&fctx->listing, item));
    }
}


void
ngx_registry_feed_list_end(ngx_registry_feed_t *feed)
{
    ngx_registry_feed_ctx_t  *fctx;

    fctx = ngx_registry_feed_ctx_of(feed);

    if (ngx_registry_feed_live(fctx)) {
        ngx_registry_link_contact(feed->link);
    }

    /* the contact may have come too late to count */

    if (!ngx_registry_feed_live(fctx)) {
        return;
    }

    if (fctx->phase == NGX_REGISTRY_OPENING) {
        fctx->phase = NGX_REGISTRY_OPEN;
        fctx->opened = ngx_current_msec;
    }

    fctx->error.len = 0;

    ngx_registry_timer_set(&fctx->timer, NGX_REGISTRY_RELIST
                           + (ngx_msec_t) ngx_random() % NGX_REGISTRY_RELIST);

    ngx_registry_feed_check(feed, ngx_registry_inbox_listing(fctx));
}


void
ngx_registry_feed_put(ngx_registry_feed_t *feed, ngx_registry_item_t *item)
{
    ngx_registry_feed_ctx_t  *fctx;

    fctx = ngx_registry_feed_ctx_of(feed);

    if (fctx->phase == NGX_REGISTRY_OPEN) {
        ngx_registry_feed_check(feed, ngx_registry_inbox_event(fctx, item, 0));
    }
}


void
ngx_registry_feed_remove(ngx_registry_feed_t *feed, ngx_str_t *key,
    ngx_str_t *previous)
{
    ngx_registry_item_t       item;
    ngx_registry_feed_ctx_t  *fctx;

    fctx = ngx_registry_feed_ctx_of(feed);

    if (fctx->phase != NGX_REGISTRY_OPEN) {
        return;
    }

    ngx_memzero(&item, sizeof(ngx_registry_item_t));

    item.key = *key;

    if (previous) {
        item.value = *previous;
    }

    ngx_registry_feed_check(feed, ngx_registry_inbox_event(fctx, &item, 1));
}


void
ngx_registry_feed_revision(ngx_registry_feed_t *feed, uint64_t revision)
{
    ngx_uint_t                i;
    ngx_registry_tap_t       *taps;
    ngx_registry_feed_ctx_t  *fctx;

    fctx = ngx_registry_feed_ctx_of(feed);

    if (fctx->phase != NGX_REGISTRY_OPEN || fctx->revision == revision) {
        return;
    }

    fctx->revision = revision;
    taps = fctx->taps.elts;

    for (i = 0; i < fctx->taps.nelts; i++) {
        (void) ngx_registry_watch_edit(taps[i].wctx);
    }
}


ngx_int_t
ngx_registry_feed_keys(ngx_registry_feed_t *feed,
    ngx_int_t (*handler)(ngx_registry_feed_t *feed, ngx_str_t *key))
{
    ngx_str_t                 key;
    ngx_uint_t                i;
    ngx_queue_t              *q;
    ngx_registry_row_t       *row;
    ngx_registry_tap_t       *taps;
    ngx_registry_feed_ctx_t  *fctx;

    fctx = ngx_registry_feed_ctx_of(feed);
    taps = fctx->taps.elts;

    for (i = 0; i < fctx->taps.nelts; i++) {
        ngx_registry_queue_each(q, &taps[i].wctx->mirror.entries) {
            row = ngx_registry_entry_of(q)->members->row;
            key = ngx_registry_row_key(row);

            if (!row->missing && handler(feed, &key) != NGX_OK) {
                return NGX_ERROR;
            }
        }
    }

    return NGX_OK;
}


static void
ngx_registry_feed_check(ngx_registry_feed_t *feed, const char *error)
{
    if (error) {
        ngx_registry_feed_failed(feed, "%s", error);
    }
}


void ngx_cdecl
ngx_registry_feed_failed(ngx_registry_feed_t *feed, const char *fmt, ...)
{
    va_list                   args;
    ngx_uint_t                i;
    ngx_registry_t           *registry;
    ngx_registry_tap_t       *taps;
    ngx_registry_error_t     *error;
    ngx_registry_quoted_t     path;
    ngx_registry_feed_ctx_t  *fctx;

    fctx = ngx_registry_feed_ctx_of(feed);
    registry = feed->link->registry;

    if (!ngx_registry_feed_live(fctx)) {
        return;
    }

    if (fctx->phase == NGX_REGISTRY_OPEN
        && ngx_current_msec - fctx->opened >= registry->session_timeout / 2)
    {
        fctx->failures = 0;
        fctx->logged.kind = 0;
    }

    fctx->phase = NGX_REGISTRY_FAILED;
    fctx->failures++;
    fctx->revision = 0;

    error = &fctx->error;

    va_start(args, fmt);
    ngx_registry_error_set(error, fmt, args);
    va_end(args);

    if (ngx_registry_error_due(&fctx->logged, error->text, error->len)) {
        ngx_registry_link_log(fctx->lctx, NGX_LOG_ERR,
                              "cannot watch \"%V\": %*s",
                              ngx_registry_quote(&path, &feed->path),
                              error->len, error->text);
    }

    ngx_registry_feed_pause(fctx);

    taps = fctx->taps.elts;

    for (i = 0; i < fctx->taps.nelts; i++) {
        (void) ngx_registry_watch_edit(taps[i].wctx);

        if (taps[i].flags == 0) {
            ngx_registry_watch_fail(taps[i].wctx);
        }
    }

    ngx_registry_timer_set(&fctx->timer,
                           ngx_registry_backoff(registry, fctx->failures));
}
