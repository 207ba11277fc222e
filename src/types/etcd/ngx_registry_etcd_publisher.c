
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_publisher.h>
#include <types/etcd/ngx_registry_etcd.h>


/*
 * A session is a lease.  An election is etcd's own: a candidate's key is
 * "path/LEASE", in hexadecimal, and the one that was created first leads.
 */


#define NGX_REGISTRY_ETCD_NOT_FOUND  5

/* from the start of a watch to that of the next, if it ends */
#define NGX_REGISTRY_ETCD_REWATCH    250


typedef struct {
    ngx_registry_etcd_t           etcd;
    ngx_registry_etcd_call_t      call;
    ngx_registry_etcd_call_pt     handler;     /* for a good reply */

    /* from the last read: the entry, if it is there, and the leader */
    int64_t                       created;
    int64_t                       lease;
    int64_t                       term;
    ngx_uint_t                    whole;       /* unsigned  whole:1; */

    ngx_registry_curl_request_t   watches[NGX_REGISTRY_POSTS];
    ngx_msec_t                    watched[NGX_REGISTRY_POSTS];
} ngx_registry_etcd_publisher_t;


static void ngx_registry_etcd_publisher_connect(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_grant(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_granted(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);
static void ngx_registry_etcd_renew(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_renewed(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);
static void ngx_registry_etcd_inspect(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_inspected(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);
static const char *ngx_registry_etcd_found(void *data,
    ngx_registry_etcd_message_t *message, ngx_registry_etcd_entry_t *entry);
static const char *ngx_registry_etcd_found_all(void *data,
    ngx_registry_etcd_message_t *message);
static void ngx_registry_etcd_observe(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_stirred(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_etcd_create(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_remove(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_revoke(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_publisher_disconnect(
    ngx_registry_publisher_t *pub);

static ngx_registry_buf_t *ngx_registry_etcd_prepare(
    ngx_registry_publisher_t *pub, const char *uri,
    ngx_registry_etcd_call_pt handler);
static ngx_registry_buf_t *ngx_registry_etcd_guard(
    ngx_registry_publisher_t *pub, int64_t created);
static void ngx_registry_etcd_candidates(ngx_registry_buf_t *b,
    ngx_str_t *path);
static void ngx_registry_etcd_replied(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);
static int64_t ngx_registry_etcd_number(ngx_registry_json_t *node,
    const char *name);


#define ngx_registry_etcd_publisher_of(pub)                                   \
    ((ngx_registry_etcd_publisher_t *) (pub)->link.data)

#define ngx_registry_etcd_submit(pub)                                         \
    ngx_registry_etcd_call(&ngx_registry_etcd_publisher_of(pub)->call)


/* the leader times a lease from the renewal; the rest is for clocks' drift */

const ngx_registry_publisher_ops_t  ngx_registry_etcd_publisher = {
    .size = sizeof(ngx_registry_etcd_publisher_t),
    .trust = 90,

    .connect = ngx_registry_etcd_publisher_connect,
    .open = ngx_registry_etcd_grant,
    .renew = ngx_registry_etcd_renew,
    .read = ngx_registry_etcd_inspect,
    .create = ngx_registry_etcd_create,
    .remove = ngx_registry_etcd_remove,
    .end = ngx_registry_etcd_revoke,
    .disconnect = ngx_registry_etcd_publisher_disconnect
};


static void
ngx_registry_etcd_publisher_connect(ngx_registry_publisher_t *pub)
{
    ngx_registry_etcd_t  *etcd;

    etcd = &ngx_registry_etcd_publisher_of(pub)->etcd;
    etcd->link = &pub->link;

    ngx_queue_init(&etcd->parked);
    ngx_registry_curl_init(&etcd->client, &pub->link.origin,
                           NGX_REGISTRY_POSTS + 1);

    ngx_registry_etcd_login(etcd);

    ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_etcd_grant(ngx_registry_publisher_t *pub)
{
    ngx_registry_buf_t  *b;

    b = ngx_registry_etcd_prepare(pub, "/v3/lease/grant",
                                  ngx_registry_etcd_granted);

    ngx_registry_etcd_printf(b, "{\"TTL\":%M}",
                   ngx_max(pub->link.registry->session_timeout / 1000, 1));

    ngx_registry_etcd_submit(pub);
}


static void
ngx_registry_etcd_granted(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_publisher_t *pub = call->data;

    int64_t  id, ttl;

    id = ngx_registry_etcd_number(result->json, "ID");
    ttl = ngx_registry_etcd_number(result->json, "TTL");

    if (id == 0 || ttl <= 0 || ttl > NGX_MAX_INT32_VALUE / 1000) {
        ngx_registry_publisher_refused(pub, "the reply has no usable lease");
        return;
    }

    pub->ticket.id = id;
    pub->ticket.ttl = (ngx_msec_t) ttl * 1000;

    ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_etcd_renew(ngx_registry_publisher_t *pub)
{
    ngx_registry_buf_t  *b;

    b = ngx_registry_etcd_prepare(pub, "/v3/lease/keepalive",
                                  ngx_registry_etcd_renewed);

    ngx_registry_etcd_printf(b, "{\"ID\":\"%L\"}", pub->ticket.id);
    ngx_registry_etcd_submit(pub);
}


static void
ngx_registry_etcd_renewed(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_publisher_answer(call->data,
                                  ngx_registry_etcd_number(result->json,
                                                           "TTL") > 0
                                  ? NGX_REGISTRY_DONE : NGX_REGISTRY_EXPIRED);
}


/*
 * One transaction reads the entry and the leader, and is linearizable.  It
 * takes the values too: with "keys_only", etcd 3.7 leaves out the lease.
 */

static void
ngx_registry_etcd_inspect(ngx_registry_publisher_t *pub)
{
    ngx_registry_buf_t             *b;
    ngx_registry_subject_t         *subject;
    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);
    subject = &pub->subject;

    if (subject->election) {
        subject->key.len = ngx_sprintf(subject->key.data, "%V/%xL%Z",
                                       &subject->path, pub->ticket.id)
                           - subject->key.data - 1;
    }

    b = ngx_registry_etcd_prepare(pub, "/v3/kv/txn",
                                  ngx_registry_etcd_inspected);

    ee->created = 0;
    ee->lease = 0;
    ee->term = 0;
    ee->whole = 0;

    /* another's key and value may be of any size */

    ee->call.parser = ngx_registry_etcd_parser_create(ngx_registry_etcd_found,
                                              ngx_registry_etcd_found_all, pub);
    if (ee->call.parser == NULL) {
        ngx_registry_etcd_fail(&ee->etcd, NULL, "out of memory");
        return;
    }

    ngx_registry_etcd_printf(b, "{\"success\":[{\"request_range\":{");
    ngx_registry_etcd_bytes(b, "key", &subject->key, NULL);
    ngx_registry_etcd_printf(b, "}}");

    if (subject->election) {
        ngx_registry_etcd_printf(b, ",{\"request_range\":{");
        ngx_registry_etcd_candidates(b, &subject->path);
        ngx_registry_etcd_printf(b, ",\"sort_target\":\"CREATE\","
                                    "\"sort_order\":\"ASCEND\",\"limit\":1}}");
    }

    ngx_registry_etcd_printf(b, "]}");
    ngx_registry_etcd_submit(pub);
}


static void
ngx_registry_etcd_inspected(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_publisher_t *pub = call->data;

    ngx_registry_answer_e           answer;
    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);

    if (!ee->whole) {
        ngx_registry_etcd_fail(&ee->etcd, NULL, "the reply is not etcd's");
        return;
    }

    if (ee->created == 0) {
        answer = NGX_REGISTRY_ABSENT;

    } else if (ee->lease != pub->ticket.id) {
        answer = NGX_REGISTRY_FOREIGN;

    } else {
        answer = NGX_REGISTRY_OWNED;
    }

    if (answer == NGX_REGISTRY_OWNED && pub->subject.election) {

        /* no other key was created in the revision of this one */

        if (ee->term == ee->created) {
            answer = NGX_REGISTRY_LEADING;
        }

        ngx_registry_etcd_observe(pub);
    }

    ngx_registry_publisher_answer(pub, answer);
}


static const char *
ngx_registry_etcd_found(void *data, ngx_registry_etcd_message_t *message,
    ngx_registry_etcd_entry_t *entry)
{
    ngx_registry_publisher_t *pub = data;

    ngx_registry_item_t            *item;
    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);
    item = &entry->item;

    if (item->created <= 0 || message->entries > 1 + pub->subject.election) {
        return "the reply is not etcd's";
    }

    if (message->entries == 1) {

        if (ngx_registry_str_eq(&item->key, &pub->subject.key)) {
            ee->created = item->created;
            ee->lease = entry->lease;
        }

    } else if (ee->lease == pub->ticket.id) {
        ee->term = item->created;
        ngx_registry_publisher_leader(pub, &item->key, &item->value, ee->term);
    }

    return NULL;
}


static const char *
ngx_registry_etcd_found_all(void *data, ngx_registry_etcd_message_t *message)
{
    ngx_registry_publisher_t *pub = data;

    ngx_registry_etcd_publisher_of(pub)->whole = (message->revision > 0);

    return NULL;
}


/*
 * Whatever comes on the watch only prompts a read, so it cannot mislead.  Its
 * first message does too, which covers the time before it, and so does its
 * end.  Without a watch, the periodic reads remain.
 */

static void
ngx_registry_etcd_observe(ngx_registry_publisher_t *pub)
{
    ngx_msec_t                     *started;
    ngx_registry_buf_t              b;
    ngx_registry_etcd_publisher_t  *ee;
    ngx_registry_curl_request_t    *r;
    ngx_registry_curl_options_t     options;

    ee = ngx_registry_etcd_publisher_of(pub);
    r = &ee->watches[pub->subject.index];
    started = &ee->watched[pub->subject.index];

    if (ngx_registry_curl_busy(r)
        || ngx_current_msec - *started < NGX_REGISTRY_ETCD_REWATCH)
    {
        return;
    }

    *started = ngx_current_msec;

    ngx_registry_buf_init(&b, NGX_REGISTRY_ETCD_MAX_REQUEST);

    ngx_registry_etcd_printf(&b, "{\"create_request\":{");
    ngx_registry_etcd_candidates(&b, &pub->subject.path);
    ngx_registry_etcd_printf(&b, "}}");

    ngx_registry_etcd_options(&ee->etcd, &options);

    ngx_str_set(&options.uri, "/v3/watch");
    options.body.data = b.data;
    options.body.len = b.len;
    options.stream = ngx_registry_etcd_stirred;
    options.done = ngx_registry_etcd_stirred;
    options.data = pub;

    if (!b.failed) {
        (void) ngx_registry_curl_start(&ee->etcd.client, r, &options);
    }

    ngx_registry_buf_free(&b);
}


static void
ngx_registry_etcd_stirred(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_publisher_changed(r->data);
}


static void
ngx_registry_etcd_create(ngx_registry_publisher_t *pub)
{
    ngx_registry_buf_t  *b;

    b = ngx_registry_etcd_guard(pub, 0);

    ngx_registry_etcd_printf(b, "\"request_put\":{\"lease\":\"%L\",",
                             pub->ticket.id);
    ngx_registry_etcd_bytes(b, "key", &pub->subject.key, NULL);
    ngx_registry_etcd_printf(b, ",");
    ngx_registry_etcd_bytes(b, "value", &pub->subject.value, NULL);
    ngx_registry_etcd_printf(b, "}}]}");

    ngx_registry_etcd_submit(pub);
}


static void
ngx_registry_etcd_remove(ngx_registry_publisher_t *pub)
{
    ngx_registry_buf_t             *b;
    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);

    b = ngx_registry_etcd_guard(pub, ee->created);

    ngx_registry_etcd_printf(b, "\"request_delete_range\":{");
    ngx_registry_etcd_bytes(b, "key", &pub->subject.key, NULL);
    ngx_registry_etcd_printf(b, "}}]}");

    ngx_registry_etcd_submit(pub);
}


static void
ngx_registry_etcd_revoke(ngx_registry_publisher_t *pub)
{
    ngx_registry_buf_t  *b;

    b = ngx_registry_etcd_prepare(pub, "/v3/lease/revoke", NULL);

    ngx_registry_etcd_printf(b, "{\"ID\":\"%L\"}", pub->ticket.id);
    ngx_registry_etcd_submit(pub);
}


static void
ngx_registry_etcd_publisher_disconnect(ngx_registry_publisher_t *pub)
{
    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);

    ngx_registry_curl_close(&ee->etcd.client);

    ngx_registry_etcd_call_cancel(&ee->call);
    ngx_registry_etcd_call_cancel(&ee->etcd.login);
    ngx_registry_buf_free(&ee->etcd.token);
}


static ngx_registry_buf_t *
ngx_registry_etcd_prepare(ngx_registry_publisher_t *pub, const char *uri,
    ngx_registry_etcd_call_pt handler)
{
    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);
    ee->handler = handler;

    ngx_registry_etcd_call_cancel(&ee->call);
    ngx_registry_etcd_call_init(&ee->etcd, &ee->call, uri,
                                ngx_registry_etcd_replied, pub);

    return &ee->call.body;
}


/* begins a write that holds only for the key of that revision; 0: for none */

static ngx_registry_buf_t *
ngx_registry_etcd_guard(ngx_registry_publisher_t *pub, int64_t created)
{
    ngx_registry_buf_t  *b;

    b = ngx_registry_etcd_prepare(pub, "/v3/kv/txn", NULL);

    ngx_registry_etcd_printf(b, "{\"compare\":[{\"target\":\"CREATE\","
                                "\"create_revision\":\"%L\",", created);
    ngx_registry_etcd_bytes(b, "key", &pub->subject.key, NULL);
    ngx_registry_etcd_printf(b, "}],\"success\":[{");

    return b;
}


static void
ngx_registry_etcd_candidates(ngx_registry_buf_t *b, ngx_str_t *path)
{
    static ngx_str_t  slash = ngx_string("/");
    static ngx_str_t  past_slash = ngx_string("0");

    ngx_registry_etcd_bytes(b, "key", path, &slash);
    ngx_registry_etcd_printf(b, ",");
    ngx_registry_etcd_bytes(b, "range_end", path, &past_slash);
}


static void
ngx_registry_etcd_replied(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_publisher_t *pub = call->data;

    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);

    switch (result->code) {

    case NGX_REGISTRY_ETCD_OK:
        if (ee->handler) {
            ee->handler(call, result);

        } else {
            ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
        }

        return;

    case NGX_REGISTRY_ETCD_INVALID_ARGUMENT:
    case NGX_REGISTRY_ETCD_PERMISSION_DENIED:
    case NGX_REGISTRY_ETCD_RESOURCE_EXHAUSTED:
        ngx_registry_publisher_refused(pub, result->cause);
        return;

    default:
        break;
    }

    if (result->code == NGX_REGISTRY_ETCD_NOT_FOUND
        && ngx_strstr(result->cause, "lease not found"))
    {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_EXPIRED);
        return;
    }

    ngx_registry_etcd_fail(&ee->etcd, NULL, result->cause);
}


/* etcd leaves out a number that is 0 */

static int64_t
ngx_registry_etcd_number(ngx_registry_json_t *node, const char *name)
{
    int64_t  value;

    value = 0;

    (void) ngx_registry_json_integer(ngx_registry_json_get(node, name), &value);

    return value;
}
