
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_publisher.h>
#include <types/etcd/ngx_registry_etcd.h>


/*
 * A session is a lease.  An election is etcd's own: a candidate's key is
 * "path/LEASE", in hexadecimal, and the one that was created first leads.
 */


/* from the start of a watch to that of the next, if it ends */
#define NGX_REGISTRY_ETCD_REWATCH  250


typedef struct {
    ngx_registry_etcd_client_t    client;
    ngx_registry_etcd_call_t      call;
    ngx_registry_etcd_call_pt     handler;     /* for a good reply */

    /* from the last read: the entry, if it is there, and the leader */
    int64_t                       created;
    int64_t                       lease;
    int64_t                       term;
    ngx_uint_t                    whole;       /* unsigned  whole:1; */

    ngx_registry_etcd_call_t      watches[NGX_REGISTRY_POSTS];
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
static const char *ngx_registry_etcd_pass_over(void *data,
    ngx_registry_etcd_message_t *message, ngx_registry_etcd_entry_t *entry);
static const char *ngx_registry_etcd_stirred(void *data,
    ngx_registry_etcd_message_t *message);
static void ngx_registry_etcd_unobserved(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);
static void ngx_registry_etcd_create(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_remove(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_revoke(ngx_registry_publisher_t *pub);
static void ngx_registry_etcd_publisher_disconnect(
    ngx_registry_publisher_t *pub);

static ngx_registry_etcd_call_t *ngx_registry_etcd_prepare(
    ngx_registry_publisher_t *pub, const ngx_registry_etcd_method_t *method,
    ngx_registry_etcd_call_pt handler);
static void ngx_registry_etcd_lease_call(ngx_registry_publisher_t *pub,
    const ngx_registry_etcd_method_t *method,
    ngx_registry_etcd_call_pt handler);
static void ngx_registry_etcd_guarded(ngx_registry_publisher_t *pub,
    int64_t created, NgxRegistryEtcd__Step *step);
static void ngx_registry_etcd_replied(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);


#define ngx_registry_etcd_publisher_of(pub)                                   \
    ((ngx_registry_etcd_publisher_t *) (pub)->link.data)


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
    ngx_registry_etcd_client_open(&ngx_registry_etcd_publisher_of(pub)->client,
                                  &pub->link, NGX_REGISTRY_POSTS + 1);

    ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_etcd_grant(ngx_registry_publisher_t *pub)
{
    ngx_msec_t                 seconds;
    NgxRegistryEtcd__Grant     grant;
    ngx_registry_etcd_call_t  *call;

    seconds = ngx_max(pub->link.registry->session_timeout / 1000, 1);

    ngx_registry_etcd__grant__init(&grant);
    ngx_registry_etcd_set(grant, ttl, seconds);

    call = ngx_registry_etcd_prepare(pub, &ngx_registry_etcd_grant_method,
                                     ngx_registry_etcd_granted);

    ngx_registry_etcd_call(call, &grant.base);
}


static void
ngx_registry_etcd_granted(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_publisher_t *pub = call->data;

    if (result->lease == 0 || result->ttl <= 0
        || result->ttl > NGX_MAX_INT32_VALUE / 1000)
    {
        ngx_registry_publisher_refused(pub, "the reply has no usable lease");
        return;
    }

    pub->ticket.id = result->lease;
    pub->ticket.ttl = (ngx_msec_t) result->ttl * 1000;

    ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_etcd_renew(ngx_registry_publisher_t *pub)
{
    ngx_registry_etcd_lease_call(pub, &ngx_registry_etcd_renew_method,
                                 ngx_registry_etcd_renewed);
}


static void
ngx_registry_etcd_renewed(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_publisher_answer(call->data, result->ttl > 0
                                              ? NGX_REGISTRY_DONE
                                              : NGX_REGISTRY_EXPIRED);
}


/*
 * One transaction reads the entry and the leader, and is linearizable.  It
 * takes the values too: with "keys_only", etcd 3.7 leaves out the lease.
 */

static void
ngx_registry_etcd_inspect(ngx_registry_publisher_t *pub)
{
    ngx_uint_t                      i;
    NgxRegistryEtcd__Txn            txn;
    NgxRegistryEtcd__Step           step[2], *steps[2];
    NgxRegistryEtcd__Range          range[2];
    ngx_registry_subject_t         *subject;
    ngx_registry_etcd_call_t       *call;
    ngx_registry_etcd_span_t        span;
    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);
    subject = &pub->subject;

    if (subject->election) {
        subject->key.len = ngx_sprintf(subject->key.data, "%V/%xL%Z",
                                       &subject->path, pub->ticket.id)
                           - subject->key.data - 1;
    }

    ee->created = 0;
    ee->lease = 0;
    ee->term = 0;
    ee->whole = 0;

    for (i = 0; i < 2; i++) {
        ngx_registry_etcd__range__init(&range[i]);
        ngx_registry_etcd__step__init(&step[i]);

        step[i].request_range = &range[i];
        steps[i] = &step[i];
    }

    ngx_registry_etcd_set(range[0], key,
                          ngx_registry_protobuf_bytes(&subject->key));

    ngx_registry_etcd_below(&span, &subject->path);

    ngx_registry_etcd_set(range[1], key, span.key);
    ngx_registry_etcd_set(range[1], range_end, span.end);
    ngx_registry_etcd_set(range[1], limit, 1);
    ngx_registry_etcd_set(range[1], sort_order,
                          NGX_REGISTRY_ETCD__RANGE__ORDER__ASCEND);
    ngx_registry_etcd_set(range[1], sort_target,
                          NGX_REGISTRY_ETCD__RANGE__TARGET__CREATE);

    ngx_registry_etcd__txn__init(&txn);
    txn.success = steps;
    txn.n_success = subject->election ? 2 : 1;

    call = ngx_registry_etcd_prepare(pub, &ngx_registry_etcd_txn_method,
                                     ngx_registry_etcd_inspected);

    /* another's key and value may be of any size */

    call->on_entry = ngx_registry_etcd_found;
    call->on_message = ngx_registry_etcd_found_all;

    ngx_registry_etcd_call(call, &txn.base);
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
        ngx_registry_etcd_fail(&ee->client, NULL, "the reply is not etcd's");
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
    NgxRegistryEtcd__Watch          request;
    NgxRegistryEtcd__Create         create;
    ngx_registry_etcd_call_t       *call;
    ngx_registry_etcd_span_t        span;
    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);
    call = &ee->watches[pub->subject.index];
    started = &ee->watched[pub->subject.index];

    if (ngx_registry_etcd_call_current(call)
        || ngx_current_msec - *started < NGX_REGISTRY_ETCD_REWATCH)
    {
        return;
    }

    *started = ngx_current_msec;

    ngx_registry_etcd_below(&span, &pub->subject.path);

    ngx_registry_etcd__create__init(&create);
    ngx_registry_etcd_set(create, key, span.key);
    ngx_registry_etcd_set(create, range_end, span.end);

    ngx_registry_etcd__watch__init(&request);
    request.create_request = &create;

    ngx_registry_etcd_call_cancel(call);
    ngx_registry_etcd_call_init(&ee->client, call,
                                &ngx_registry_etcd_watch_method,
                                ngx_registry_etcd_unobserved, pub);

    call->on_entry = ngx_registry_etcd_pass_over;
    call->on_message = ngx_registry_etcd_stirred;

    (void) ngx_registry_etcd_stream(call, &request.base);
}


static const char *
ngx_registry_etcd_pass_over(void *data, ngx_registry_etcd_message_t *message,
    ngx_registry_etcd_entry_t *entry)
{
    return NULL;
}


static const char *
ngx_registry_etcd_stirred(void *data, ngx_registry_etcd_message_t *message)
{
    ngx_registry_publisher_changed(data);

    return NULL;
}


static void
ngx_registry_etcd_unobserved(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_publisher_changed(call->data);
}


static void
ngx_registry_etcd_create(ngx_registry_publisher_t *pub)
{
    NgxRegistryEtcd__Put   put;
    NgxRegistryEtcd__Step  step;

    ngx_registry_etcd__put__init(&put);
    ngx_registry_etcd_set(put, key,
                          ngx_registry_protobuf_bytes(&pub->subject.key));
    ngx_registry_etcd_set(put, value,
                          ngx_registry_protobuf_bytes(&pub->subject.value));
    ngx_registry_etcd_set(put, lease, pub->ticket.id);

    ngx_registry_etcd__step__init(&step);
    step.request_put = &put;

    ngx_registry_etcd_guarded(pub, 0, &step);
}


static void
ngx_registry_etcd_remove(ngx_registry_publisher_t *pub)
{
    NgxRegistryEtcd__Step    step;
    NgxRegistryEtcd__Delete  del;

    ngx_registry_etcd__delete__init(&del);
    ngx_registry_etcd_set(del, key,
                          ngx_registry_protobuf_bytes(&pub->subject.key));

    ngx_registry_etcd__step__init(&step);
    step.request_delete_range = &del;

    ngx_registry_etcd_guarded(pub, ngx_registry_etcd_publisher_of(pub)->created,
                              &step);
}


static void
ngx_registry_etcd_revoke(ngx_registry_publisher_t *pub)
{
    ngx_registry_etcd_lease_call(pub, &ngx_registry_etcd_revoke_method, NULL);
}


static void
ngx_registry_etcd_publisher_disconnect(ngx_registry_publisher_t *pub)
{
    ngx_uint_t                      i;
    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);

    ngx_registry_etcd_client_close(&ee->client);
    ngx_registry_etcd_call_cancel(&ee->call);

    for (i = 0; i < NGX_REGISTRY_POSTS; i++) {
        ngx_registry_etcd_call_cancel(&ee->watches[i]);
    }
}


static ngx_registry_etcd_call_t *
ngx_registry_etcd_prepare(ngx_registry_publisher_t *pub,
    const ngx_registry_etcd_method_t *method, ngx_registry_etcd_call_pt handler)
{
    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);
    ee->handler = handler;

    ngx_registry_etcd_call_cancel(&ee->call);
    ngx_registry_etcd_call_init(&ee->client, &ee->call, method,
                                ngx_registry_etcd_replied, pub);

    return &ee->call;
}


static void
ngx_registry_etcd_lease_call(ngx_registry_publisher_t *pub,
    const ngx_registry_etcd_method_t *method, ngx_registry_etcd_call_pt handler)
{
    NgxRegistryEtcd__Lease  lease;

    ngx_registry_etcd__lease__init(&lease);
    ngx_registry_etcd_set(lease, id, pub->ticket.id);

    ngx_registry_etcd_call(ngx_registry_etcd_prepare(pub, method, handler),
                           &lease.base);
}


/* a write that holds only for the key of that revision; 0: for none */

static void
ngx_registry_etcd_guarded(ngx_registry_publisher_t *pub, int64_t created,
    NgxRegistryEtcd__Step *step)
{
    NgxRegistryEtcd__Txn       txn;
    NgxRegistryEtcd__Compare   compare, *compares;
    ngx_registry_etcd_call_t  *call;

    ngx_registry_etcd__compare__init(&compare);
    ngx_registry_etcd_set(compare, target,
                          NGX_REGISTRY_ETCD__COMPARE__TARGET__CREATE);
    ngx_registry_etcd_set(compare, key,
                          ngx_registry_protobuf_bytes(&pub->subject.key));
    ngx_registry_etcd_set(compare, create_revision, created);

    compares = &compare;

    ngx_registry_etcd__txn__init(&txn);
    txn.compare = &compares;
    txn.n_compare = 1;
    txn.success = &step;
    txn.n_success = 1;

    call = ngx_registry_etcd_prepare(pub, &ngx_registry_etcd_txn_method, NULL);

    ngx_registry_etcd_call(call, &txn.base);
}


static void
ngx_registry_etcd_replied(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_publisher_t *pub = call->data;

    ngx_registry_etcd_publisher_t  *ee;

    ee = ngx_registry_etcd_publisher_of(pub);

    switch (result->code) {

    case NGX_REGISTRY_GRPC_OK:
        if (ee->handler) {
            ee->handler(call, result);

        } else {
            ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
        }

        return;

    case NGX_REGISTRY_GRPC_INVALID_ARGUMENT:
    case NGX_REGISTRY_GRPC_PERMISSION_DENIED:
    case NGX_REGISTRY_GRPC_RESOURCE_EXHAUSTED:
        ngx_registry_publisher_refused(pub, result->cause);
        return;

    default:
        break;
    }

    if (result->code == NGX_REGISTRY_GRPC_NOT_FOUND
        && ngx_strstr(result->cause, "lease not found"))
    {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_EXPIRED);
        return;
    }

    ngx_registry_etcd_fail(&ee->client, NULL, result->cause);
}
