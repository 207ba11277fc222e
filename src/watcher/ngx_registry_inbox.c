
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/*
 * A feed's listings and events wait here, in their order, for the watch's
 * next batch.  That is at the end of the same turn of the loop, unless the
 * watch is still at work on a large one.
 */


#define NGX_REGISTRY_ITEMS_BYTES  (1024 * 1024 * 1024)


/* the watches of a feed share it */

typedef struct {
    ngx_registry_items_t           items;
    ngx_uint_t                     refs;
} ngx_registry_inbox_listing_t;


/* a listing, or a run of events */

typedef struct {
    ngx_queue_t                    queue;
    ngx_registry_feed_ctx_t       *fctx;
    ngx_uint_t                     flags;
    ngx_uint_t                     pauses;    /* the watch's, when it came */

    ngx_registry_inbox_listing_t  *listing;

    ngx_registry_items_t           events;
    ngx_registry_buf_t             removals;  /* a byte for each event */
    ngx_uint_t                     next;

    ngx_uint_t                     begun;     /* unsigned  begun:1; */
} ngx_registry_input_t;


#define ngx_registry_input_at(q)  ngx_queue_data(q, ngx_registry_input_t, queue)

/* each worker reads all entries of rules again when one changes */
#define ngx_registry_input_excess(wctx, n)                                    \
    ((wctx)->watch->policy.rules && (n) > NGX_REGISTRY_MAX_RULE_ENTRIES)

#define ngx_registry_items_first(i)  ((ngx_registry_item_t *) (i)->items.data)
#define ngx_registry_items_count(i)                                           \
    ((i)->items.len / sizeof(ngx_registry_item_t))


static void ngx_registry_items_close(ngx_registry_items_t *items);
static ngx_uint_t ngx_registry_inbox_supersede(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_feed_ctx_t *fctx);
static ngx_registry_input_t *ngx_registry_input_run(
    ngx_registry_feed_ctx_t *fctx, ngx_registry_tap_t *tap);
static ngx_registry_input_t *ngx_registry_input_add(
    ngx_registry_feed_ctx_t *fctx, ngx_registry_tap_t *tap);
static ngx_int_t ngx_registry_input_list(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_input_t *input);
static ngx_int_t ngx_registry_input_events(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_input_t *input);
static void ngx_registry_input_free(ngx_registry_input_t *input);
static void ngx_registry_inbox_release(ngx_registry_inbox_listing_t *listing);


static const char  ngx_registry_inbox_no_memory[] = "out of memory";


void
ngx_registry_items_init(ngx_registry_items_t *items)
{
    ngx_registry_buf_init(&items->bytes, NGX_REGISTRY_ITEMS_BYTES);
    ngx_registry_buf_init(&items->items, NGX_REGISTRY_MAX_MEMBERS
                                         * sizeof(ngx_registry_item_t));
}


void
ngx_registry_items_free(ngx_registry_items_t *items)
{
    ngx_registry_buf_free(&items->items);
    ngx_registry_buf_free(&items->bytes);
}


const char *
ngx_registry_items_add(ngx_registry_items_t *items, ngx_registry_item_t *item)
{
    ngx_registry_item_t  copy;

    copy = *item;

    if (copy.too_large || copy.value.len > NGX_REGISTRY_MAX_VALUE) {
        copy.too_large = 1;
        copy.value.len = 0;
    }

    (void) ngx_registry_buf_append(&items->bytes, copy.key.data, copy.key.len);

    if (ngx_registry_buf_append(&items->bytes, copy.value.data, copy.value.len)
        == NGX_OK
        && ngx_registry_buf_append(&items->items, &copy, sizeof(copy))
           == NGX_OK)
    {
        return NULL;
    }

    return (items->items.overflow || items->bytes.overflow)
           ? "the listing is too large" : ngx_registry_inbox_no_memory;
}


/* points the items at their bytes, which no longer move */

static void
ngx_registry_items_close(ngx_registry_items_t *items)
{
    u_char               *p;
    ngx_uint_t            i;
    ngx_registry_item_t  *item;

    item = ngx_registry_items_first(items);
    p = items->bytes.data;

    for (i = 0; i < ngx_registry_items_count(items); i++) {
        item[i].key.data = p;
        p += item[i].key.len;

        item[i].value.data = p;
        p += item[i].value.len;
    }
}


const char *
ngx_registry_inbox_listing(ngx_registry_feed_ctx_t *fctx)
{
    ngx_uint_t                     i, doubt;
    ngx_registry_tap_t            *taps;
    ngx_registry_input_t          *input;
    ngx_registry_inbox_listing_t  *listing;

    listing = malloc(sizeof(ngx_registry_inbox_listing_t));
    if (listing == NULL) {
        return ngx_registry_inbox_no_memory;
    }

    listing->items = fctx->listing;
    listing->refs = 1;

    ngx_registry_items_init(&fctx->listing);
    ngx_registry_items_close(&listing->items);

    taps = fctx->taps.elts;

    for (i = 0; i < fctx->taps.nelts; i++) {
        doubt = ngx_registry_inbox_supersede(taps[i].wctx, fctx);

        input = ngx_registry_input_add(fctx, &taps[i]);
        if (input == NULL) {
            break;
        }

        input->flags |= doubt | fctx->doubt;
        input->listing = listing;
        listing->refs++;
    }

    ngx_registry_inbox_release(listing);

    return (i < fctx->taps.nelts) ? ngx_registry_inbox_no_memory : NULL;
}


/*
 * Listings must not pile up behind a batch that takes longer than a poll.  The
 * doubt about the one that is dropped passes to its successor.
 */

static ngx_uint_t
ngx_registry_inbox_supersede(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_feed_ctx_t *fctx)
{
    ngx_uint_t             doubt;
    ngx_queue_t           *q;
    ngx_registry_input_t  *input;

    ngx_registry_queue_each(q, &wctx->inbox) {
        input = ngx_registry_input_at(q);

        if (input->listing && input->fctx == fctx) {
            doubt = input->flags & NGX_REGISTRY_AFTER_LOSS;
            ngx_registry_input_free(input);
            return doubt;
        }
    }

    return 0;
}


const char *
ngx_registry_inbox_event(ngx_registry_feed_ctx_t *fctx,
    ngx_registry_item_t *item, ngx_uint_t removal)
{
    u_char                 kind;
    ngx_uint_t             i;
    ngx_registry_tap_t    *taps;
    ngx_registry_input_t  *input;

    kind = (u_char) removal;
    taps = fctx->taps.elts;

    for (i = 0; i < fctx->taps.nelts; i++) {
        input = ngx_registry_input_run(fctx, &taps[i]);

        if (input == NULL
            || ngx_registry_buf_append(&input->removals, &kind, 1) != NGX_OK
            || ngx_registry_items_add(&input->events, item) != NULL)
        {
            return "no memory for so many events";
        }
    }

    return NULL;
}


/* the run of events that the next one continues, or a new one */

static ngx_registry_input_t *
ngx_registry_input_run(ngx_registry_feed_ctx_t *fctx, ngx_registry_tap_t *tap)
{
    ngx_registry_input_t  *input;

    if (!ngx_queue_empty(&tap->wctx->inbox)) {
        input = ngx_registry_input_at(ngx_queue_last(&tap->wctx->inbox));

        if (input->listing == NULL && input->fctx == fctx
            && input->flags == tap->flags && input->pauses == tap->wctx->pauses)
        {
            return input;
        }
    }

    return ngx_registry_input_add(fctx, tap);
}


static ngx_registry_input_t *
ngx_registry_input_add(ngx_registry_feed_ctx_t *fctx, ngx_registry_tap_t *tap)
{
    ngx_registry_input_t  *input;

    input = calloc(1, sizeof(ngx_registry_input_t));
    if (input == NULL) {
        return NULL;
    }

    input->fctx = fctx;
    input->flags = tap->flags;
    input->pauses = tap->wctx->pauses;

    ngx_registry_items_init(&input->events);
    ngx_registry_buf_init(&input->removals, NGX_REGISTRY_MAX_MEMBERS);

    ngx_queue_insert_tail(&tap->wctx->inbox, &input->queue);
    (void) ngx_registry_watch_edit(tap->wctx);

    return input;
}


ngx_int_t
ngx_registry_inbox_apply(ngx_registry_watch_ctx_t *wctx)
{
    ngx_int_t              rc;
    ngx_queue_t           *q, *next;
    ngx_registry_input_t  *input;

    for (q = ngx_queue_head(&wctx->batch); q != &wctx->batch; q = next) {
        next = ngx_queue_next(q);
        input = ngx_registry_input_at(q);

        rc = input->listing ? ngx_registry_input_list(wctx, input)
                            : ngx_registry_input_events(wctx, input);

        if (rc == NGX_AGAIN) {
            input->begun = 1;
            return NGX_AGAIN;
        }

        if (rc == NGX_ABORT) {
            ngx_registry_feed_failed(&input->fctx->feed,
                                     "it has over %d entries of rules",
                                     NGX_REGISTRY_MAX_RULE_ENTRIES);

        } else if (rc != NGX_OK) {
            ngx_registry_feed_failed(&input->fctx->feed,
                                     "no memory for so many members");
        }

        ngx_registry_input_free(input);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_input_list(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_input_t *input)
{
    ngx_int_t              rc;
    ngx_registry_items_t  *items;

    items = &input->listing->items;

    if (ngx_registry_input_excess(wctx, ngx_registry_items_count(items))) {
        return NGX_ABORT;
    }

    if (!input->begun) {
        input->flags = ngx_registry_watch_list_begin(wctx, input->flags);
    }

    rc = ngx_registry_mirror_list(&wctx->mirror,
                                  ngx_registry_items_first(items),
                                  ngx_registry_items_count(items),
                                  input->flags);
    if (rc == NGX_OK) {
        ngx_registry_watch_list_end(wctx, input->flags,
                                    input->pauses != wctx->pauses);
    }

    return rc;
}


static ngx_int_t
ngx_registry_input_events(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_input_t *input)
{
    ngx_registry_item_t    *item;
    ngx_registry_mirror_t  *mirror;

    if (!input->begun) {
        ngx_registry_items_close(&input->events);
    }

    mirror = &wctx->mirror;

    while (input->next < ngx_registry_items_count(&input->events)) {

        if (mirror->budget <= 0) {
            return NGX_AGAIN;
        }

        item = &ngx_registry_items_first(&input->events)[input->next];

        mirror->budget -= ngx_registry_store_cost(item->value.len);

        if (!input->removals.data[input->next++]) {

            if (ngx_registry_mirror_put(mirror, item, input->flags) != NGX_OK) {
                return NGX_ERROR;
            }

            if (ngx_registry_input_excess(wctx,
                                          mirror->keys.count - mirror->nheld))
            {
                (void) ngx_registry_mirror_remove(mirror, &item->key);
                return NGX_ABORT;
            }

        } else if (ngx_registry_mirror_remove(mirror, &item->key)
                   == NGX_DECLINED)
        {
            ngx_registry_log_stranger(wctx, &item->key, &item->value);
        }
    }

    return NGX_OK;
}


static void
ngx_registry_input_free(ngx_registry_input_t *input)
{
    ngx_queue_remove(&input->queue);

    if (input->listing) {
        ngx_registry_inbox_release(input->listing);
    }

    ngx_registry_items_free(&input->events);
    ngx_registry_buf_free(&input->removals);
    ngx_free(input);
}


static void
ngx_registry_inbox_release(ngx_registry_inbox_listing_t *listing)
{
    if (--listing->refs == 0) {
        ngx_registry_items_free(&listing->items);
        ngx_free(listing);
    }
}
