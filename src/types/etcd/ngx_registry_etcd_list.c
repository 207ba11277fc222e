
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/etcd/ngx_registry_etcd.h>


/*
 * etcd builds a page in memory, and counts all that is left for each one.
 * So the first page is short, and the others are sized by what it held.
 */
#define NGX_REGISTRY_ETCD_FIRST_PAGE  256
#define NGX_REGISTRY_ETCD_MAX_PAGE    20000
#define NGX_REGISTRY_ETCD_PAGE_SIZE   (4 * 1024 * 1024)

#define NGX_REGISTRY_ETCD_MAX_KEYS    2000000


static void ngx_registry_etcd_list_next(ngx_registry_etcd_t *etcd);
static void ngx_registry_etcd_list_stop(ngx_registry_etcd_listing_t *ls);
static void ngx_registry_etcd_list_page(ngx_registry_etcd_listing_t *ls);
static const char *ngx_registry_etcd_list_entry(void *data,
    ngx_registry_etcd_message_t *message, ngx_registry_etcd_entry_t *entry);
static const char *ngx_registry_etcd_list_message(void *data,
    ngx_registry_etcd_message_t *message);
static void ngx_registry_etcd_list_begin(ngx_registry_etcd_listing_t *ls);
static void ngx_registry_etcd_list_done(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);
static void ngx_registry_etcd_list_failed(ngx_registry_etcd_listing_t *ls,
    ngx_int_t code, const char *cause);
static void ngx_registry_etcd_list_end(ngx_registry_etcd_listing_t *ls);


void
ngx_registry_etcd_list_init(ngx_registry_etcd_t *etcd)
{
    ngx_uint_t                    i;
    ngx_registry_etcd_listing_t  *ls;

    ngx_queue_init(&etcd->wanted);

    for (i = 0; i < NGX_REGISTRY_ETCD_LISTINGS; i++) {
        ls = &etcd->listings[i];

        ngx_registry_etcd_call_init(&etcd->client, &ls->call,
                                    &ngx_registry_etcd_range_method,
                                    ngx_registry_etcd_list_done, ls);

        ls->etcd = etcd;
        ls->call.on_entry = ngx_registry_etcd_list_entry;
        ls->call.on_message = ngx_registry_etcd_list_message;

        ngx_registry_buf_init(&ls->last, NGX_REGISTRY_KEY_HEAD);
    }
}


void
ngx_registry_etcd_list_close(ngx_registry_etcd_t *etcd)
{
    ngx_uint_t                 i;
    ngx_queue_t               *q;
    ngx_registry_etcd_feed_t  *ef;

    for (i = 0; i < NGX_REGISTRY_ETCD_LISTINGS; i++) {
        ngx_registry_etcd_list_stop(&etcd->listings[i]);
    }

    while (!ngx_queue_empty(&etcd->wanted)) {
        q = ngx_queue_head(&etcd->wanted);

        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it relinks */
        ngx_queue_remove(q);

        ef = ngx_queue_data(q, ngx_registry_etcd_feed_t, wanted_queue);
        ef->wanted = 0;
    }
}


/* a feed that is being followed goes on until its turn comes */

void
ngx_registry_etcd_list(ngx_registry_etcd_feed_t *ef)
{
    ngx_uint_t            i;
    ngx_registry_etcd_t  *etcd;

    etcd = ef->feed->link->data;

    for (i = 0; i < NGX_REGISTRY_ETCD_LISTINGS; i++) {
        if (etcd->listings[i].feed == ef) {
            ngx_registry_etcd_list_stop(&etcd->listings[i]);
        }
    }

    if (!ef->wanted) {
        ef->wanted = 1;
        ngx_queue_insert_tail(&etcd->wanted, &ef->wanted_queue);
    }

    ngx_registry_etcd_list_next(etcd);
}


static void
ngx_registry_etcd_list_next(ngx_registry_etcd_t *etcd)
{
    ngx_uint_t                    i;
    ngx_queue_t                  *q;
    ngx_registry_etcd_feed_t     *ef;
    ngx_registry_etcd_listing_t  *ls;

    for (i = 0; i < NGX_REGISTRY_ETCD_LISTINGS; i++) {
        ls = &etcd->listings[i];

        if (ls->feed || ngx_queue_empty(&etcd->wanted)) {
            continue;
        }

        q = ngx_queue_head(&etcd->wanted);
        ngx_queue_remove(q);

        ef = ngx_queue_data(q, ngx_registry_etcd_feed_t, wanted_queue);
        ef->wanted = 0;
        ef->narrow = 0;

        ngx_registry_etcd_unwatch(ef);

        ls->feed = ef;
        ls->limit = NGX_REGISTRY_ETCD_FIRST_PAGE;

        ngx_registry_etcd_list_page(ls);
    }
}


static void
ngx_registry_etcd_list_stop(ngx_registry_etcd_listing_t *ls)
{
    ngx_registry_etcd_call_cancel(&ls->call);
    ngx_registry_buf_free(&ls->last);

    ls->feed = NULL;
    ls->revision = 0;
    ls->total = 0;
    ls->tied = 0;
    ls->begun = 0;
}


static void
ngx_registry_etcd_list_page(ngx_registry_etcd_listing_t *ls)
{
    NgxRegistryEtcd__Range    range;
    ngx_registry_etcd_span_t  span;

    ngx_memzero(&ls->page, sizeof(ngx_registry_etcd_message_t));

    /*
     * Only the head of a long key is kept, so the page starts with all that
     * share it.  It grows with their number, or each would be read n times.
     */

    ls->skip = ls->tied;
    ls->limit = ls->skip + ngx_max(ls->limit, ls->skip);

    ngx_registry_etcd_span(&span, ls->feed);

    if (ls->last.len) {
        *ngx_cpymem(span.key.data, ls->last.data, ls->last.len) = '\0';
        span.key.len = ls->last.len + 1;
    }

    ngx_registry_etcd__range__init(&range);
    ngx_registry_etcd_set(range, key, span.key);
    ngx_registry_etcd_set(range, range_end, span.end);
    ngx_registry_etcd_set(range, limit, ls->limit);
    ngx_registry_etcd_set(range, revision, ls->revision);

    ngx_registry_etcd_call(&ls->call, &range.base);
}


static const char *
ngx_registry_etcd_list_entry(void *data, ngx_registry_etcd_message_t *message,
    ngx_registry_etcd_entry_t *entry)
{
    ngx_registry_etcd_listing_t  *ls = data;

    size_t                len;
    ngx_int_t             order;
    ngx_str_t            *key;
    ngx_registry_feed_t  *feed;

    key = &entry->item.key;
    len = ngx_min(key->len, NGX_REGISTRY_KEY_HEAD);

    order = ls->last.len
            ? ngx_memn2cmp(key->data, ls->last.data, len, ls->last.len) : 1;

    if (entry->event || ls->page.revision || message->entries > ls->limit
        || order < 0 || (order == 0 ? !entry->long_key : ls->skip != 0))
    {
        return "the reply is not the page that was asked for";
    }

    if (ls->skip) {
        ls->skip--;
        return NULL;
    }

    ls->tied = (order == 0 ? ls->tied : 0) + entry->long_key;

    ngx_registry_buf_reset(&ls->last);

    if (ngx_registry_buf_append(&ls->last, key->data, len) != NGX_OK) {
        return "out of memory";
    }

    feed = ls->feed->feed;

    if (ngx_registry_path_covers(&feed->path, key)) {
        ngx_registry_etcd_list_begin(ls);
        ngx_registry_feed_list_item(feed, &entry->item);
    }

    return NULL;
}


static const char *
ngx_registry_etcd_list_message(void *data, ngx_registry_etcd_message_t *message)
{
    ngx_registry_etcd_listing_t  *ls = data;

    if (message->error && message->reason[0]) {
        return (char *) message->reason;
    }

    if (ls->page.revision || message->revision <= 0 || message->result
        || message->error
        || (message->more ? message->entries == 0
                          : message->count != (int64_t) message->entries))
    {
        return "the reply is not the page that was asked for";
    }

    ls->page = *message;

    return NULL;
}


static void
ngx_registry_etcd_list_begin(ngx_registry_etcd_listing_t *ls)
{
    if (!ls->begun) {
        ls->begun = 1;
        ngx_registry_feed_list_begin(ls->feed->feed);
    }
}


static void
ngx_registry_etcd_list_done(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_etcd_listing_t  *ls = call->data;

    size_t  each;

    if (result->code != NGX_REGISTRY_GRPC_OK) {
        ngx_registry_etcd_list_failed(ls, result->code, result->cause);
        return;
    }

    if (ls->page.revision == 0) {
        ngx_registry_etcd_fail(call->client, "listing", "the reply is empty");
        return;
    }

    /* a later page's header has the current revision, not the one asked for */

    if (ls->revision == 0) {
        ls->revision = ls->page.revision;
    }

    ls->total += ls->page.entries;

    if (!ls->page.more) {
        ngx_registry_etcd_list_end(ls);
        return;
    }

    if (ls->total >= NGX_REGISTRY_ETCD_MAX_KEYS) {
        ngx_registry_etcd_list_failed(ls, NGX_REGISTRY_GRPC_RESOURCE_EXHAUSTED,
                                      "there are over two million keys");
        return;
    }

    each = ls->page.size / ls->page.entries + 1;

    ls->limit = ngx_min(NGX_REGISTRY_ETCD_PAGE_SIZE / each + 1,
                        NGX_REGISTRY_ETCD_MAX_PAGE);

    ngx_registry_etcd_list_page(ls);
}


static void
ngx_registry_etcd_list_failed(ngx_registry_etcd_listing_t *ls, ngx_int_t code,
    const char *cause)
{
    switch (code) {

    case NGX_REGISTRY_GRPC_PERMISSION_DENIED:

        /* a role is often granted the prefix "path/" and nothing else */

        if (!ls->feed->narrow && ls->revision == 0) {
            ls->feed->narrow = 1;
            ngx_registry_etcd_list_page(ls);
            return;
        }

        /* fall through */

    case NGX_REGISTRY_GRPC_INVALID_ARGUMENT:
    case NGX_REGISTRY_GRPC_RESOURCE_EXHAUSTED:
    case NGX_REGISTRY_GRPC_OUT_OF_RANGE:
        ngx_registry_feed_failed(ls->feed->feed, "listing failed: %s", cause);

        ngx_registry_etcd_list_stop(ls);
        ngx_registry_etcd_list_next(ls->etcd);
        return;

    default:
        ngx_registry_etcd_fail(ls->call.client, "listing", cause);
    }
}


static void
ngx_registry_etcd_list_end(ngx_registry_etcd_listing_t *ls)
{
    ngx_registry_feed_t       *feed;
    ngx_registry_quoted_t      path;
    ngx_registry_etcd_feed_t  *ef;

    ef = ls->feed;
    feed = ef->feed;

    if (ef->narrow && !ef->warned) {
        (void) ngx_registry_quote(&path, &feed->path);

        ngx_log_error(NGX_LOG_NOTICE, feed->link->log, 0,
                      "registry \"%V\": only the keys below \"%V/\" may be "
                      "read, so the key \"%V\" itself is not followed",
                      &feed->link->registry->name, &path.text, &path.text);
    }

    ef->warned = ef->narrow;
    ef->revision = ls->revision;
    ef->keys = ls->total;

    ngx_registry_etcd_list_begin(ls);
    ngx_registry_feed_list_end(feed);
    ngx_registry_feed_revision(feed, ef->revision);

    ngx_registry_etcd_list_stop(ls);
    ngx_registry_etcd_watch(ef);
    ngx_registry_etcd_list_next(ls->etcd);
}
