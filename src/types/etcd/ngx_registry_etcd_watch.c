
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/etcd/ngx_registry_etcd.h>


/* the id of a report on the whole stream */
#define NGX_REGISTRY_ETCD_ALL_WATCHES  (-1)

/*
 * etcd looks up each previous value by itself, which on 3.4 makes the deletion
 * of a large range over ten times as dear.  One deletion can span many paths,
 * so the watches that ask for them have no more keys than this in all.  The
 * removals of the others rely on the mirror's.
 */
#define NGX_REGISTRY_ETCD_FEW_KEYS     256


static void ngx_registry_etcd_watch_open(ngx_registry_etcd_t *etcd);
static void ngx_registry_etcd_watch_create(ngx_registry_etcd_feed_t *ef);
static void ngx_registry_etcd_watch_forget(ngx_registry_etcd_feed_t *ef);
static void ngx_registry_etcd_watch_send(ngx_registry_etcd_t *etcd,
    const void *data, size_t len);
static ngx_registry_etcd_feed_t *ngx_registry_etcd_watch_find(
    ngx_registry_etcd_t *etcd, int64_t id);
static void ngx_registry_etcd_watch_piece(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_etcd_watch_done(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static const char *ngx_registry_etcd_watch_event(void *data,
    ngx_registry_etcd_message_t *message, ngx_registry_etcd_entry_t *entry);
static const char *ngx_registry_etcd_watch_message(void *data,
    ngx_registry_etcd_message_t *message);
static void ngx_registry_etcd_watch_canceled(ngx_registry_etcd_feed_t *ef,
    ngx_registry_etcd_message_t *message);


void
ngx_registry_etcd_watch(ngx_registry_etcd_feed_t *ef)
{
    ngx_registry_etcd_t  *etcd = ef->feed->link->data;

    /* watches outlive their stream's token, but a new one needs a good one */

    if (!ngx_registry_curl_busy(&etcd->stream.request)
        || etcd->stream.token != etcd->token_number)
    {
        ngx_registry_etcd_watch_open(etcd);
    }

    ef->resumed = 0;

    ngx_registry_etcd_watch_create(ef);
}


/* the watches of the last stream go on in the new one */

static void
ngx_registry_etcd_watch_open(ngx_registry_etcd_t *etcd)
{
    ngx_queue_t                  *q;
    ngx_registry_etcd_feed_t     *ef;
    ngx_registry_etcd_stream_t   *s;
    ngx_registry_curl_options_t   options;

    if (etcd->failed) {
        return;
    }

    s = &etcd->stream;

    ngx_registry_etcd_parser_free(s->parser);

    s->parser = ngx_registry_etcd_parser_create(ngx_registry_etcd_watch_event,
                                                ngx_registry_etcd_watch_message,
                                                etcd);
    if (s->parser == NULL) {
        ngx_registry_etcd_fail(etcd, NULL, "out of memory");
        return;
    }

    ngx_registry_etcd_options(etcd, &options);

    ngx_str_set(&options.uri, "/v3/watch");
    options.open = 1;
    options.stream = ngx_registry_etcd_watch_piece;
    options.done = ngx_registry_etcd_watch_done;
    options.data = etcd;

    if (ngx_registry_curl_start(&etcd->client, &s->request, &options) != NGX_OK)
    {
        ngx_registry_etcd_fail(etcd, "watch", s->request.error);
        return;
    }

    s->token = etcd->token_number;
    s->answered_id = s->last_id;

    for (q = ngx_queue_head(&etcd->feeds);
         q != ngx_queue_sentinel(&etcd->feeds);
         q = ngx_queue_next(q))
    {
        ef = ngx_queue_data(q, ngx_registry_etcd_feed_t, queue);

        if (ef->watch_id) {
            ef->resumed = 1;

            ngx_registry_etcd_watch_forget(ef);
            ngx_registry_etcd_watch_create(ef);
        }
    }
}


/*
 * The watch starts at the revision that is known, not after it.  Older etcd
 * loses a deletion at the first revision if it was compacted just there, and
 * newer etcd reports no progress while a watch starts in the future.
 */

static void
ngx_registry_etcd_watch_create(ngx_registry_etcd_feed_t *ef)
{
    ngx_registry_buf_t           b;
    ngx_registry_etcd_t         *etcd;
    ngx_registry_etcd_stream_t  *s;

    etcd = ef->feed->link->data;
    s = &etcd->stream;

    s->last_id++;

    if (s->watches.count == 0) {
        s->heard = ngx_current_msec;
    }

    ef->prev_kv = (s->prev_keys + ef->keys <= NGX_REGISTRY_ETCD_FEW_KEYS);

    ngx_registry_buf_init(&b, NGX_REGISTRY_ETCD_MAX_REQUEST);

    ngx_registry_etcd_printf(&b, "{\"create_request\":{");
    ngx_registry_etcd_range(&b, ef, NULL);
    ngx_registry_etcd_printf(&b, ",\"start_revision\":\"%L\",\"prev_kv\":%s,"
                             "\"watch_id\":\"%L\"}}\n",
                             ef->revision, ef->prev_kv ? "true" : "false",
                             s->last_id);

    if (b.failed
        || ngx_registry_hash_insert(&s->watches, &ef->node, s->last_id)
           != NGX_OK)
    {
        ngx_registry_etcd_fail(etcd, NULL, "out of memory");

    } else {
        ef->watch_id = s->last_id;
        ef->seen = ef->revision;

        s->prev_keys += ef->prev_kv ? ef->keys : 0;

        ngx_registry_etcd_watch_send(etcd, b.data, b.len);
    }

    ngx_registry_buf_free(&b);
}


void
ngx_registry_etcd_unwatch(ngx_registry_etcd_feed_t *ef)
{
    u_char  text[64], *p;

    if (ef->watch_id == 0) {
        return;
    }

    p = ngx_sprintf(text, "{\"cancel_request\":{\"watch_id\":\"%L\"}}\n",
                    ef->watch_id);

    ngx_registry_etcd_watch_forget(ef);
    ngx_registry_etcd_watch_send(ef->feed->link->data, text, p - text);
}


static void
ngx_registry_etcd_watch_forget(ngx_registry_etcd_feed_t *ef)
{
    ngx_registry_etcd_t  *etcd = ef->feed->link->data;

    if (ef->watch_id) {
        ef->watch_id = 0;
        etcd->stream.prev_keys -= ef->prev_kv ? ef->keys : 0;
        ngx_registry_hash_remove(&etcd->stream.watches, &ef->node);
    }
}


void
ngx_registry_etcd_watch_ping(ngx_registry_etcd_t *etcd, int64_t revision)
{
    static const char  request[] = "{\"progress_request\":{}}\n";

    ngx_msec_t  limit;
    u_char      cause[sizeof("no answer within  ms") + NGX_INT64_LEN];

    /* etcd does not report on a stream without watches */

    if (etcd->stream.watches.count == 0) {
        ngx_registry_link_contact(etcd->link);
        return;
    }

    /* listings count as contact, and would hide a stream that is dead */

    limit = etcd->link->registry->session_timeout / 2;

    if (etcd->stream.awaited && ngx_current_msec - etcd->stream.heard >= limit)
    {
        ngx_sprintf(cause, "no answer within %M ms%Z", limit);
        ngx_registry_etcd_fail(etcd, "watch", (char *) cause);
        return;
    }

    if (etcd->stream.awaited == 0) {
        etcd->stream.awaited = ngx_max(revision, 1);
    }

    ngx_registry_etcd_watch_send(etcd, request, sizeof(request) - 1);
}


void
ngx_registry_etcd_watch_close(ngx_registry_etcd_t *etcd)
{
    ngx_queue_t  *q;

    for (q = ngx_queue_head(&etcd->feeds);
         q != ngx_queue_sentinel(&etcd->feeds);
         q = ngx_queue_next(q))
    {
        ngx_registry_etcd_watch_forget(
                            ngx_queue_data(q, ngx_registry_etcd_feed_t, queue));
    }

    ngx_registry_curl_cancel(&etcd->stream.request);
    ngx_registry_hash_free(&etcd->stream.watches);

    ngx_registry_etcd_parser_free(etcd->stream.parser);
    etcd->stream.parser = NULL;
}


static void
ngx_registry_etcd_watch_send(ngx_registry_etcd_t *etcd, const void *data,
    size_t len)
{
    if (ngx_registry_curl_send(&etcd->stream.request, data, len) != NGX_OK) {
        ngx_registry_etcd_fail(etcd, "watch", etcd->stream.request.error);
    }
}


static ngx_registry_etcd_feed_t *
ngx_registry_etcd_watch_find(ngx_registry_etcd_t *etcd, int64_t id)
{
    ngx_registry_hash_node_t  *node;

    node = ngx_registry_hash_first(&etcd->stream.watches, id);
    if (node == NULL) {
        return NULL;
    }

    return ngx_registry_container(node, ngx_registry_etcd_feed_t, node);
}


static void
ngx_registry_etcd_watch_piece(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_etcd_t  *etcd = r->data;

    const char  *error;

    etcd->stream.heard = ngx_current_msec;

    error = ngx_registry_etcd_parser_feed(etcd->stream.parser, reply->body.data,
                                          reply->body.len);
    if (error) {
        ngx_registry_etcd_fail(etcd, "watch", error);
    }
}


static void
ngx_registry_etcd_watch_done(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_etcd_t  *etcd = r->data;

    u_char                      text[NGX_REGISTRY_CURL_ERROR_LEN];
    const char                 *cause;
    ngx_registry_json_doc_t     doc;
    ngx_registry_etcd_result_t  result;

    if (reply->error == NULL && reply->status == 200) {
        cause = ngx_registry_etcd_parser_end(etcd->stream.parser);

        ngx_registry_etcd_fail(etcd, "watch",
                               cause ? cause : "the server ended the stream");
        return;
    }

    ngx_registry_etcd_result(reply, &doc, text, &result);
    ngx_registry_etcd_fail(etcd, "watch", result.cause);
    ngx_registry_json_free(&doc);
}


static const char *
ngx_registry_etcd_watch_event(void *data, ngx_registry_etcd_message_t *message,
    ngx_registry_etcd_entry_t *entry)
{
    ngx_registry_etcd_t  *etcd = data;

    ngx_registry_etcd_feed_t  *ef;

    if (!entry->event || entry->modified <= 0 || message->watch_id <= 0) {
        return "the reply is not etcd's";
    }

    /* a watch that was canceled may still have had events on their way */

    ef = ngx_registry_etcd_watch_find(etcd, message->watch_id);

    if (ef == NULL || entry->modified <= ef->revision) {
        return NULL;
    }

    ef->seen = entry->modified;

    if (!entry->deleted && entry->item.created == entry->modified) {
        ef->keys++;
        etcd->stream.prev_keys += ef->prev_kv;

    } else if (entry->deleted && ef->keys) {
        ef->keys--;
        etcd->stream.prev_keys -= ef->prev_kv;
    }

    if (!ngx_registry_path_covers(&ef->feed->path, &entry->item.key)) {
        return NULL;
    }

    if (entry->deleted) {
        ngx_registry_feed_remove(ef->feed, &entry->item.key,
                                 entry->previous.data ? &entry->previous
                                                      : NULL);

    } else {
        ngx_registry_feed_put(ef->feed, &entry->item);
    }

    return NULL;
}


static const char *
ngx_registry_etcd_watch_message(void *data,
    ngx_registry_etcd_message_t *message)
{
    ngx_registry_etcd_t  *etcd = data;

    int64_t                      id;
    ngx_registry_etcd_feed_t    *ef;
    ngx_registry_etcd_stream_t  *s;

    if (message->error && message->reason[0]) {
        return (char *) message->reason;
    }

    if (message->error || !message->result) {
        return "the reply is not etcd's";
    }

    s = &etcd->stream;
    id = message->watch_id;

    if (message->created) {
        id = ++s->answered_id;

        if (id > s->last_id || (id != message->watch_id && !message->canceled))
        {
            return "the server does not keep watch ids, as etcd 3.4 does";
        }
    }

    if (id == NGX_REGISTRY_ETCD_ALL_WATCHES) {

        if (s->awaited && message->revision >= s->awaited) {
            s->awaited = 0;
            ngx_registry_link_contact(etcd->link);
        }

        return NULL;
    }

    ef = ngx_registry_etcd_watch_find(etcd, id);
    if (ef == NULL) {
        return NULL;
    }

    ef->revision = ef->seen;

    if (message->canceled) {
        ngx_registry_etcd_watch_canceled(ef, message);

    } else if (message->created) {
        ef->retried = 0;

    } else if (ef->prev_kv && s->prev_keys > NGX_REGISTRY_ETCD_FEW_KEYS) {
        ef->resumed = 1;

        ngx_registry_etcd_unwatch(ef);
        ngx_registry_etcd_watch_create(ef);
    }

    return NULL;
}


static void
ngx_registry_etcd_watch_canceled(ngx_registry_etcd_feed_t *ef,
    ngx_registry_etcd_message_t *message)
{
    ngx_registry_feed_t  *feed = ef->feed;

    /* etcd remembers the id of a compacted watch until it is told not to */

    ngx_registry_etcd_unwatch(ef);

    /*
     * No fault of the path's: its last change may be older than etcd's
     * history, or the token may have expired just after the listing.
     */

    if (message->compact_revision
        ? ef->resumed
        : message->created && feed->link->registry->user.len && !ef->retried)
    {
        ef->retried = 1;
        ngx_registry_etcd_list(ef);
        return;
    }

    if (message->compact_revision) {
        ngx_registry_feed_failed(feed, "the watch fell behind a compaction");
        return;
    }

    ngx_registry_feed_failed(feed, "the watch was canceled%s%s",
                             message->reason[0] ? ": " : "", message->reason);
}
