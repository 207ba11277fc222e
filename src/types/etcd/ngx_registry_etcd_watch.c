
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
    NgxRegistryEtcd__Watch *request);
static ngx_registry_etcd_feed_t *ngx_registry_etcd_watch_find(
    ngx_registry_etcd_t *etcd, int64_t id);
static void ngx_registry_etcd_watch_done(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);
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

    if (!ngx_registry_etcd_call_current(&etcd->stream.call)
        || etcd->stream.call.token != etcd->client.token_number)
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
    const char                  *error;
    ngx_queue_t                 *q;
    ngx_registry_etcd_feed_t    *ef;
    ngx_registry_etcd_stream_t  *s;

    s = &etcd->stream;

    ngx_registry_etcd_call_cancel(&s->call);
    ngx_registry_etcd_call_init(&etcd->client, &s->call,
                                &ngx_registry_etcd_watch_method,
                                ngx_registry_etcd_watch_done, etcd);

    s->call.on_entry = ngx_registry_etcd_watch_event;
    s->call.on_message = ngx_registry_etcd_watch_message;

    error = ngx_registry_etcd_stream(&s->call, NULL);
    if (error) {
        ngx_registry_etcd_fail(&etcd->client, "watch", error);
        return;
    }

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
    ngx_registry_etcd_t         *etcd;
    NgxRegistryEtcd__Watch       request;
    NgxRegistryEtcd__Create      create;
    ngx_registry_etcd_span_t     span;
    ngx_registry_etcd_stream_t  *s;

    etcd = ef->feed->link->data;
    s = &etcd->stream;

    s->last_id++;

    if (s->watches.count == 0) {
        s->woken = ngx_current_msec;
    }

    /*
     * etcd sends the first revision again.  That may be the deletion that has
     * emptied the path, one that was seen, or one that cost the last link.
     */

    ef->prev_kv = (s->prev_keys + ef->keys <= NGX_REGISTRY_ETCD_FEW_KEYS
                   && ef->keys && ef->revision != ef->dear);
    ef->dear = ef->revision;

    if (ngx_registry_hash_insert(&s->watches, &ef->node, s->last_id) != NGX_OK)
    {
        ngx_registry_etcd_fail(&etcd->client, NULL, "out of memory");
        return;
    }

    ef->watch_id = s->last_id;
    ef->seen = ef->revision;

    s->prev_keys += ef->prev_kv ? ef->keys : 0;

    ngx_registry_etcd_span(&span, ef);

    ngx_registry_etcd__create__init(&create);
    ngx_registry_etcd_set(create, key, span.key);
    ngx_registry_etcd_set(create, range_end, span.end);
    ngx_registry_etcd_set(create, start_revision, ef->revision);
    ngx_registry_etcd_set(create, prev_kv, ef->prev_kv);
    ngx_registry_etcd_set(create, watch_id, ef->watch_id);

    ngx_registry_etcd__watch__init(&request);
    request.create_request = &create;

    ngx_registry_etcd_watch_send(etcd, &request);
}


void
ngx_registry_etcd_unwatch(ngx_registry_etcd_feed_t *ef)
{
    NgxRegistryEtcd__Watch   request;
    NgxRegistryEtcd__Cancel  cancel;

    if (ef->watch_id == 0) {
        return;
    }

    ngx_registry_etcd__cancel__init(&cancel);
    ngx_registry_etcd_set(cancel, watch_id, ef->watch_id);

    ngx_registry_etcd__watch__init(&request);
    request.cancel_request = &cancel;

    ngx_registry_etcd_watch_forget(ef);
    ngx_registry_etcd_watch_send(ef->feed->link->data, &request);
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
    u_char                       cause[NGX_REGISTRY_ETCD_REASON_LEN];
    ngx_msec_t                   limit;
    NgxRegistryEtcd__Watch       request;
    NgxRegistryEtcd__Progress    progress;
    ngx_registry_etcd_stream_t  *s;

    s = &etcd->stream;

    /* the protocol has changed since the stream began */

    if (ngx_registry_etcd_call_busy(&s->call)
        && !ngx_registry_etcd_call_current(&s->call))
    {
        ngx_registry_etcd_watch_open(etcd);
    }

    /* etcd does not report on a stream without watches */

    if (s->watches.count == 0) {
        ngx_registry_link_contact(etcd->link);
        return;
    }

    /* listings count as contact, and would hide a stream that is dead */

    limit = etcd->link->registry->session_timeout / 2;

    if (s->awaited && ngx_current_msec - s->woken >= limit
        && ngx_current_msec - ngx_registry_etcd_call_heard(&s->call) >= limit)
    {
        ngx_sprintf(cause, "no answer within %M ms%Z", limit);
        ngx_registry_etcd_fail(&etcd->client, "watch", (char *) cause);
        return;
    }

    if (s->awaited == 0) {
        s->awaited = ngx_max(revision, 1);
    }

    ngx_registry_etcd__progress__init(&progress);
    ngx_registry_etcd__watch__init(&request);
    request.progress_request = &progress;

    ngx_registry_etcd_watch_send(etcd, &request);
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

    ngx_registry_etcd_call_cancel(&etcd->stream.call);
    ngx_registry_hash_free(&etcd->stream.watches);
}


static void
ngx_registry_etcd_watch_send(ngx_registry_etcd_t *etcd,
    NgxRegistryEtcd__Watch *request)
{
    const char  *error;

    error = ngx_registry_etcd_write(&etcd->stream.call, &request->base);
    if (error) {
        ngx_registry_etcd_fail(&etcd->client, "watch", error);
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
ngx_registry_etcd_watch_done(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_etcd_fail(call->client, "watch",
                           result->code == NGX_REGISTRY_GRPC_OK
                           ? "the server ended the stream" : result->cause);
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
        ef->dear = entry->modified;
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
    ngx_registry_feed_revision(ef->feed, ef->revision);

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
