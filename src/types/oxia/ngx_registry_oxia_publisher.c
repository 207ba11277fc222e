
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_publisher.h>
#include <types/oxia/ngx_registry_oxia.h>


/*
 * A session belongs to one shard, and so do version ids.  So every nginx gives
 * all its entries one partition key.  An election's candidates are then in one
 * shard, even after a split, and the one with the lowest version id leads.
 *
 * A shard's leader answers heartbeats and reads without asking a quorum, even
 * after it was deposed, and session ids start anew with the data.  So each
 * session has a marker, and a heartbeat counts only after a write has found it.
 */


#define NGX_REGISTRY_OXIA_PARTITION   "ngx_registry_module"

/*
 * In the natural order, a session takes along only the keys that sort before
 * a slash once they are percent-encoded, as a dot does and a letter does not.
 */
#define NGX_REGISTRY_OXIA_MARKER      "." NGX_REGISTRY_OXIA_PARTITION "/%016xL"

#define NGX_REGISTRY_OXIA_MIN_TTL     2000
#define NGX_REGISTRY_OXIA_MAX_TTL     300000

/* the version id of a key that does not exist */
#define NGX_REGISTRY_OXIA_NO_VERSION  (-1)

#define NGX_REGISTRY_OXIA_SALTS       100000

/* from the start of a stream of notifications to that of the next */
#define NGX_REGISTRY_OXIA_REWATCH     250


typedef void (*ngx_registry_oxia_step_pt)(ngx_registry_publisher_t *pub,
    void *message);


typedef struct {
    ngx_registry_oxia_client_t    seed;
    ngx_registry_grpc_call_t      assignments;

    /* the shard of the partition key */
    NgxRegistryOxia__Assignment   shard;
    NgxRegistryOxia__Hashes       hashes;
    ngx_registry_oxia_client_t    leader;

    ngx_registry_grpc_call_t      call;
    ngx_registry_oxia_step_pt     step;        /* for a good reply */

    ngx_registry_grpc_call_t      stream;
    ngx_msec_t                    watched;

    /* from the last read */
    ngx_registry_answer_e         answer;
    int64_t                       version;
    int64_t                       term;        /* of the leader */

    unsigned                      connected:1;
    unsigned                      following:1;
    unsigned                      ending:1;
} ngx_registry_oxia_publisher_t;


static void ngx_registry_oxia_pub_connect(ngx_registry_publisher_t *pub);
static void ngx_registry_oxia_pub_assigned(ngx_registry_grpc_call_t *call,
    void *message);
static void ngx_registry_oxia_pub_open(ngx_registry_publisher_t *pub);
static void ngx_registry_oxia_pub_opened(ngx_registry_publisher_t *pub,
    void *message);
static void ngx_registry_oxia_pub_renew(ngx_registry_publisher_t *pub);
static void ngx_registry_oxia_pub_verify(ngx_registry_publisher_t *pub,
    void *message);
static void ngx_registry_oxia_pub_verified(ngx_registry_publisher_t *pub,
    void *message);
static ngx_uint_t ngx_registry_oxia_pub_late(ngx_registry_publisher_t *pub);
static void ngx_registry_oxia_pub_closed(ngx_registry_publisher_t *pub,
    void *message);
static void ngx_registry_oxia_pub_read(ngx_registry_publisher_t *pub);
static void ngx_registry_oxia_pub_salt(ngx_registry_publisher_t *pub);
static void ngx_registry_oxia_pub_records(ngx_registry_grpc_call_t *call,
    void *message);
static void ngx_registry_oxia_pub_judge(ngx_registry_publisher_t *pub,
    void *message);
static void ngx_registry_oxia_pub_notified(ngx_registry_grpc_call_t *call,
    void *message);
static void ngx_registry_oxia_pub_unwatched(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);
static void ngx_registry_oxia_pub_create(ngx_registry_publisher_t *pub);
static void ngx_registry_oxia_pub_remove(ngx_registry_publisher_t *pub);
static void ngx_registry_oxia_pub_written(ngx_registry_publisher_t *pub,
    void *message);
static void ngx_registry_oxia_pub_end(ngx_registry_publisher_t *pub);
static void ngx_registry_oxia_pub_disconnect(ngx_registry_publisher_t *pub);

static void ngx_registry_oxia_pub_session(ngx_registry_publisher_t *pub,
    const char *method, ngx_registry_oxia_step_pt step);
static void ngx_registry_oxia_pub_put(ngx_registry_publisher_t *pub,
    ngx_str_t *key, ngx_str_t *value, ngx_uint_t election);
static void ngx_registry_oxia_pub_delete(ngx_registry_publisher_t *pub,
    ngx_str_t *key, int64_t version, ngx_registry_oxia_step_pt step);
static void ngx_registry_oxia_pub_call(ngx_registry_publisher_t *pub,
    ngx_registry_grpc_options_t *options, ngx_registry_oxia_step_pt step);
static void ngx_registry_oxia_pub_replied(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);


#define ngx_registry_oxia_pub_of(pub)                                         \
    ((ngx_registry_oxia_publisher_t *) (pub)->link.data)

/* a ticket has the session's id plus one, and its shard as the secret */
#define ngx_registry_oxia_pub_id(pub)  ((pub)->ticket.id - 1)


static ngx_str_t  ngx_registry_oxia_partition =
    ngx_string(NGX_REGISTRY_OXIA_PARTITION);


/* a new leader gives each session its whole time; the rest is for drift */

const ngx_registry_publisher_ops_t  ngx_registry_oxia_publisher = {
    .size = sizeof(ngx_registry_oxia_publisher_t),
    .trust = 90,

    .connect = ngx_registry_oxia_pub_connect,
    .open = ngx_registry_oxia_pub_open,
    .renew = ngx_registry_oxia_pub_renew,
    .read = ngx_registry_oxia_pub_read,
    .create = ngx_registry_oxia_pub_create,
    .remove = ngx_registry_oxia_pub_remove,
    .end = ngx_registry_oxia_pub_end,
    .disconnect = ngx_registry_oxia_pub_disconnect
};


static void
ngx_registry_oxia_pub_connect(ngx_registry_publisher_t *pub)
{
    ngx_registry_oxia_publisher_t  *op;

    op = ngx_registry_oxia_pub_of(pub);

    ngx_registry_oxia_client_init(&op->seed, &pub->link, NULL);
    ngx_registry_oxia_call_assignments(&op->seed, &op->assignments,
                                       ngx_registry_oxia_pub_assigned);
}


static void
ngx_registry_oxia_pub_assigned(ngx_registry_grpc_call_t *call, void *message)
{
    size_t                          i;
    const char                     *error;
    ngx_registry_publisher_t       *pub;
    ngx_registry_oxia_address_t     address;
    NgxRegistryOxia__Assignment    *shard;
    NgxRegistryOxia__Assignments   *all;
    ngx_registry_oxia_publisher_t  *op;

    pub = ngx_registry_container(ngx_registry_oxia_call_link(call),
                                 ngx_registry_publisher_t, link);
    op = ngx_registry_oxia_pub_of(pub);

    error = ngx_registry_oxia_assignments(message,
                                ngx_registry_oxia_namespace(&pub->link), &all);
    if (error) {
        ngx_registry_link_failed(&pub->link, "%s", error);
        return;
    }

    shard = NULL;

    for (i = 0; i < all->n_shards && shard == NULL; i++) {
        if (ngx_registry_oxia_holds(all->shards[i],
                                    &ngx_registry_oxia_partition))
        {
            shard = all->shards[i];
        }
    }

    if (shard == NULL
        || ngx_registry_oxia_address(&shard->leader, &address) != NGX_OK)
    {
        ngx_registry_link_failed(&pub->link, "its shard has no leader");
        return;
    }

    /* the session goes on, over the next connection */

    if (op->connected) {

        if (shard->shard != op->shard.shard
            || !ngx_registry_oxia_client_is(&op->leader, &address))
        {
            ngx_registry_link_failed(&pub->link, "its shard has moved");
        }

        return;
    }

    op->connected = 1;
    op->hashes = *shard->hashes;
    op->shard.hashes = &op->hashes;
    op->shard.shard = shard->shard;

    ngx_registry_oxia_client_init(&op->leader, &pub->link, &address);
    ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_oxia_pub_open(ngx_registry_publisher_t *pub)
{
    ngx_msec_t                    ttl;
    ngx_registry_grpc_options_t   options;
    NgxRegistryOxia__OpenRequest  request;

    ngx_registry_oxia__open_request__init(&request);

    ttl = ngx_max(pub->link.registry->session_timeout,
                  NGX_REGISTRY_OXIA_MIN_TTL);
    pub->ticket.ttl = ngx_min(ttl, NGX_REGISTRY_OXIA_MAX_TTL);

    request.shard = ngx_registry_oxia_pub_of(pub)->shard.shard;
    request.timeout = (uint32_t) pub->ticket.ttl;
    request.identity = ngx_registry_protobuf_bytes(
                                                 &ngx_registry_oxia_partition);

    ngx_memcpy(pub->ticket.secret, &request.shard, sizeof(int64_t));

    ngx_registry_oxia_options(&options,
                              NGX_REGISTRY_OXIA_SERVICE "CreateSession",
                              &request.base,
                              &ngx_registry_oxia__opened__descriptor, pub);
    ngx_registry_oxia_pub_call(pub, &options, ngx_registry_oxia_pub_opened);
}


static void
ngx_registry_oxia_pub_opened(ngx_registry_publisher_t *pub, void *message)
{
    NgxRegistryOxia__Opened  *reply = message;

    u_char     buf[sizeof(NGX_REGISTRY_OXIA_MARKER) + NGX_INT64_LEN];
    ngx_str_t  key, value;

    if (reply->session < 0 || reply->session == INT64_MAX) {
        ngx_registry_publisher_refused(pub, "the reply has no usable session");
        return;
    }

    pub->ticket.id = reply->session + 1;

    key.data = buf;
    key.len = ngx_sprintf(buf, NGX_REGISTRY_OXIA_MARKER,
                          pub->ticket.incarnation) - buf;

    ngx_str_set(&value, "");

    ngx_registry_oxia_pub_put(pub, &key, &value, 0);
}


static void
ngx_registry_oxia_pub_renew(ngx_registry_publisher_t *pub)
{
    ngx_registry_oxia_pub_session(pub, NGX_REGISTRY_OXIA_SERVICE "KeepAlive",
                                  ngx_registry_oxia_pub_verify);
}


/* a deletion that holds only if there is nothing to delete */

static void
ngx_registry_oxia_pub_verify(ngx_registry_publisher_t *pub, void *message)
{
    u_char     buf[sizeof(NGX_REGISTRY_OXIA_MARKER) + NGX_INT64_LEN];
    ngx_str_t  key;

    key.data = buf;
    key.len = ngx_sprintf(buf, NGX_REGISTRY_OXIA_MARKER,
                          pub->ticket.incarnation) - buf;

    ngx_registry_oxia_pub_delete(pub, &key, NGX_REGISTRY_OXIA_NO_VERSION,
                                 ngx_registry_oxia_pub_verified);
}


static void
ngx_registry_oxia_pub_verified(ngx_registry_publisher_t *pub, void *message)
{
    NgxRegistryOxia__Written  *reply = message;

    if (reply->removal == NULL) {
        ngx_registry_link_failed(&pub->link, "the reply is not Oxia's");

    } else if (reply->removal->status != NGX_REGISTRY_OXIA_OTHER_VERSION) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_EXPIRED);

    } else if (ngx_registry_oxia_pub_of(pub)->ending
               || ngx_registry_oxia_pub_late(pub))
    {
        ngx_registry_oxia_pub_session(pub,
                                      NGX_REGISTRY_OXIA_SERVICE "CloseSession",
                                      ngx_registry_oxia_pub_closed);

    } else {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
    }
}


/*
 * Oxia takes the heartbeat of a session that it is about to delete, so no role
 * may rest on one that could have come after the session's time.
 */

static ngx_uint_t
ngx_registry_oxia_pub_late(ngx_registry_publisher_t *pub)
{
    ngx_uint_t                i;
    ngx_registry_line_t      *lines;
    ngx_registry_announce_t  *announce;

    announce = pub->link.registry->announce;
    lines = announce->lines.elts;

    for (i = 0; i < announce->lines.nelts; i++) {

        if (lines[i].name.len) {
            return ngx_registry_announce_clock() - announce->ledger->renewed
                   >= pub->ticket.ttl / 100 * ngx_registry_oxia_publisher.trust;
        }
    }

    return 0;
}


static void
ngx_registry_oxia_pub_closed(ngx_registry_publisher_t *pub, void *message)
{
    ngx_registry_publisher_answer(pub, ngx_registry_oxia_pub_of(pub)->ending
                                       ? NGX_REGISTRY_DONE
                                       : NGX_REGISTRY_EXPIRED);
}


static void
ngx_registry_oxia_pub_read(ngx_registry_publisher_t *pub)
{
    u_char                          start[NGX_REGISTRY_MAX_POST_PATH + 2];
    u_char                          end[NGX_REGISTRY_MAX_POST_PATH + 2];
    NgxRegistryOxia__Get            get, *gets;
    ngx_registry_subject_t         *subject;
    ngx_registry_grpc_options_t     options;
    NgxRegistryOxia__ReadRequest    one;
    NgxRegistryOxia__RangeRequest   all;
    ngx_registry_oxia_publisher_t  *op;

    op = ngx_registry_oxia_pub_of(pub);
    subject = &pub->subject;

    op->answer = NGX_REGISTRY_ABSENT;
    op->term = 0;

    ngx_registry_oxia_pub_salt(pub);

    if (subject->election) {
        ngx_registry_oxia__range_request__init(&all);

        /* names begin with a hexadecimal digit, so this suits both orders */

        all.shard = op->shard.shard;
        all.start.data = start;
        all.start.len = ngx_sprintf(start, "%V/0", &subject->path) - start;
        all.end.data = end;
        all.end.len = ngx_sprintf(end, "%V/g", &subject->path) - end;

        ngx_registry_oxia_options(&options,
                                  NGX_REGISTRY_OXIA_SERVICE "RangeScan",
                                  &all.base,
                                  &ngx_registry_oxia__records__descriptor, pub);

    } else {
        ngx_registry_oxia__get__init(&get);
        ngx_registry_oxia__read_request__init(&one);

        get.key = ngx_registry_protobuf_bytes(&subject->key);
        gets = &get;

        one.shard = op->shard.shard;
        one.gets = &gets;
        one.n_gets = 1;

        ngx_registry_oxia_options(&options, NGX_REGISTRY_OXIA_SERVICE "Read",
                                  &one.base,
                                  &ngx_registry_oxia__records__descriptor, pub);
    }

    options.message = ngx_registry_oxia_pub_records;

    ngx_registry_oxia_pub_call(pub, &options, ngx_registry_oxia_pub_judge);
}


/*
 * Adds digits with which the key itself hashes to the session's shard, so that
 * a client that knows nothing of the partition key finds it.
 */

static void
ngx_registry_oxia_pub_salt(ngx_registry_publisher_t *pub)
{
    u_char      *salt;
    ngx_str_t   *key;
    ngx_uint_t   i;

    key = &pub->subject.key;
    salt = key->data + key->len;

    for (i = 0; i < NGX_REGISTRY_OXIA_SALTS; i++) {
        key->len = ngx_sprintf(salt, "%05ui%Z", i) - key->data - 1;

        if (ngx_registry_oxia_holds(&ngx_registry_oxia_pub_of(pub)->shard, key))
        {
            return;
        }
    }
}


static void
ngx_registry_oxia_pub_records(ngx_registry_grpc_call_t *call, void *message)
{
    ngx_registry_publisher_t  *pub = call->data;
    NgxRegistryOxia__Records  *reply = message;

    size_t                          i;
    int64_t                         term;
    ngx_int_t                       rc;
    ngx_str_t                       key;
    ngx_registry_item_t             item;
    ngx_registry_subject_t         *subject;
    NgxRegistryOxia__Record        *record;
    ngx_registry_oxia_publisher_t  *op;

    op = ngx_registry_oxia_pub_of(pub);
    subject = &pub->subject;

    for (i = 0; i < reply->n_records; i++) {
        record = reply->records[i];

        rc = ngx_registry_oxia_item(record, op->shard.shard, &item);

        if (rc == NGX_ERROR) {
            ngx_registry_link_failed(&pub->link, "the reply is not Oxia's");
        }

        if (rc != NGX_OK) {
            return;
        }

        key = subject->election ? ngx_registry_protobuf_str(&record->key)
                                : subject->key;
        term = ngx_registry_oxia_term(record);

        if (ngx_registry_str_eq(&key, &subject->key)) {
            op->version = record->version->id;
            op->answer = (item.ephemeral && (term || !subject->election)
                          && record->version->session
                             == ngx_registry_oxia_pub_id(pub))
                         ? NGX_REGISTRY_OWNED : NGX_REGISTRY_FOREIGN;
        }

        /* in the natural order, the range has deeper keys too */

        if (subject->election && term && (op->term == 0 || term < op->term)
            && ngx_registry_oxia_depth(&key)
               == ngx_registry_oxia_depth(&subject->key))
        {
            op->term = term;
            ngx_registry_publisher_leader(pub, &key, &item.value, term);
        }
    }
}


/* a notification only prompts a read, so it cannot mislead */

static void
ngx_registry_oxia_pub_judge(ngx_registry_publisher_t *pub, void *message)
{
    ngx_registry_oxia_publisher_t  *op;

    op = ngx_registry_oxia_pub_of(pub);

    if (op->answer == NGX_REGISTRY_OWNED && pub->subject.election) {

        if (op->term == op->version + 1) {
            op->answer = NGX_REGISTRY_LEADING;
        }

        if (!ngx_registry_grpc_busy(&op->stream)
            && ngx_current_msec - op->watched >= NGX_REGISTRY_OXIA_REWATCH)
        {
            op->watched = ngx_current_msec;
            op->following = 0;

            ngx_registry_oxia_call_notifications(&op->leader, &op->stream,
                                               op->shard.shard,
                                               ngx_registry_oxia_pub_notified,
                                               ngx_registry_oxia_pub_unwatched,
                                               pub);
        }
    }

    ngx_registry_publisher_answer(pub, op->answer);
}


static void
ngx_registry_oxia_pub_notified(ngx_registry_grpc_call_t *call, void *message)
{
    ngx_registry_publisher_t        *pub = call->data;
    NgxRegistryOxia__Notifications  *batch = message;

    size_t                          i;
    ngx_str_t                       key, *path;
    ngx_uint_t                      k, changed;
    ngx_array_t                    *lines;
    ngx_registry_line_t            *line;
    NgxRegistryOxia__Change        *change;
    ngx_registry_oxia_publisher_t  *op;

    op = ngx_registry_oxia_pub_of(pub);

    lines = &pub->link.registry->announce->lines;
    line = lines->elts;

    /* the first message covers the time before it */

    changed = !op->following;
    op->following = 1;

    for (i = 0; i < batch->n_notifications && !changed; i++) {
        key = ngx_registry_protobuf_str(&batch->notifications[i]->key);
        change = batch->notifications[i]->change;

        changed = (change && change->type == NGX_REGISTRY_OXIA_RANGE_DELETED);

        for (k = 0; k < lines->nelts; k++) {
            path = &line[k].path;

            changed |= (line[k].name.len
                        && (path->len == 0
                            || ngx_registry_path_covers(path, &key)));
        }
    }

    if (changed) {
        ngx_registry_publisher_changed(pub);
    }
}


static void
ngx_registry_oxia_pub_unwatched(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_publisher_changed(call->data);
}


static void
ngx_registry_oxia_pub_create(ngx_registry_publisher_t *pub)
{
    ngx_registry_oxia_pub_put(pub, &pub->subject.key, &pub->subject.value,
                              pub->subject.election);
}


static void
ngx_registry_oxia_pub_remove(ngx_registry_publisher_t *pub)
{
    ngx_registry_oxia_pub_delete(pub, &pub->subject.key,
                                 ngx_registry_oxia_pub_of(pub)->version,
                                 ngx_registry_oxia_pub_written);
}


/* if another has changed the key meanwhile, the next read shows it */

static void
ngx_registry_oxia_pub_written(ngx_registry_publisher_t *pub, void *message)
{
    NgxRegistryOxia__Written  *reply = message;

    if (reply->put == NULL && reply->removal == NULL) {
        ngx_registry_link_failed(&pub->link, "the reply is not Oxia's");

    } else if (reply->put && reply->put->status == NGX_REGISTRY_OXIA_NO_SESSION)
    {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_EXPIRED);

    } else {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
    }
}


/* the session of that id may be another's by now */

static void
ngx_registry_oxia_pub_end(ngx_registry_publisher_t *pub)
{
    ngx_registry_oxia_pub_of(pub)->ending = 1;

    ngx_registry_oxia_pub_verify(pub, NULL);
}


static void
ngx_registry_oxia_pub_disconnect(ngx_registry_publisher_t *pub)
{
    ngx_registry_grpc_close(&ngx_registry_oxia_pub_of(pub)->leader.grpc);
    ngx_registry_grpc_close(&ngx_registry_oxia_pub_of(pub)->seed.grpc);
}


static void
ngx_registry_oxia_pub_session(ngx_registry_publisher_t *pub, const char *method,
    ngx_registry_oxia_step_pt step)
{
    ngx_registry_grpc_options_t      options;
    NgxRegistryOxia__SessionRequest  request;

    ngx_registry_oxia__session_request__init(&request);

    request.shard = ngx_registry_oxia_pub_of(pub)->shard.shard;
    request.session = ngx_registry_oxia_pub_id(pub);

    ngx_registry_oxia_options(&options, method, &request.base,
                              &ngx_registry_oxia__empty__descriptor, pub);
    ngx_registry_oxia_pub_call(pub, &options, step);
}


static void
ngx_registry_oxia_pub_put(ngx_registry_publisher_t *pub, ngx_str_t *key,
    ngx_str_t *value, ngx_uint_t election)
{
    NgxRegistryOxia__Put           put;
    ngx_registry_grpc_options_t    options;
    NgxRegistryOxia__WriteRequest  request;

    static ngx_str_t  candidate = ngx_string(NGX_REGISTRY_OXIA_CANDIDATE);

    ngx_registry_oxia__put__init(&put);
    ngx_registry_oxia__write_request__init(&request);

    put.key = ngx_registry_protobuf_bytes(key);
    put.value = ngx_registry_protobuf_bytes(value);
    put.expected = NGX_REGISTRY_OXIA_NO_VERSION;
    put.session = ngx_registry_oxia_pub_id(pub);
    put.partition = ngx_registry_protobuf_bytes(&ngx_registry_oxia_partition);
    put.identity = election ? ngx_registry_protobuf_bytes(&candidate)
                            : put.partition;

    request.shard = ngx_registry_oxia_pub_of(pub)->shard.shard;
    request.put = &put;

    ngx_registry_oxia_options(&options, NGX_REGISTRY_OXIA_SERVICE "Write",
                              &request.base,
                              &ngx_registry_oxia__written__descriptor, pub);
    ngx_registry_oxia_pub_call(pub, &options, ngx_registry_oxia_pub_written);
}


static void
ngx_registry_oxia_pub_delete(ngx_registry_publisher_t *pub, ngx_str_t *key,
    int64_t version, ngx_registry_oxia_step_pt step)
{
    NgxRegistryOxia__Delete        removal;
    ngx_registry_grpc_options_t    options;
    NgxRegistryOxia__WriteRequest  request;

    ngx_registry_oxia__delete__init(&removal);
    ngx_registry_oxia__write_request__init(&request);

    removal.key = ngx_registry_protobuf_bytes(key);
    removal.expected = version;
    removal.partition = ngx_registry_protobuf_bytes(
                                                 &ngx_registry_oxia_partition);

    request.shard = ngx_registry_oxia_pub_of(pub)->shard.shard;
    request.removal = &removal;

    ngx_registry_oxia_options(&options, NGX_REGISTRY_OXIA_SERVICE "Write",
                              &request.base,
                              &ngx_registry_oxia__written__descriptor, pub);
    ngx_registry_oxia_pub_call(pub, &options, step);
}


static void
ngx_registry_oxia_pub_call(ngx_registry_publisher_t *pub,
    ngx_registry_grpc_options_t *options, ngx_registry_oxia_step_pt step)
{
    ngx_registry_oxia_publisher_t  *op;

    op = ngx_registry_oxia_pub_of(pub);

    /* after a split, or in another namespace, the session is left to expire */

    if (ngx_memcmp(pub->ticket.secret, &op->shard.shard, sizeof(int64_t)) != 0)
    {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_EXPIRED);
        return;
    }

    op->step = step;
    options->done = ngx_registry_oxia_pub_replied;

    ngx_registry_oxia_call(&op->leader, &op->call, options);
}


static void
ngx_registry_oxia_pub_replied(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_publisher_t  *pub = call->data;

    if (status->code == NGX_REGISTRY_GRPC_OK) {
        ngx_registry_oxia_pub_of(pub)->step(pub, status->message);

    } else if (status->code == NGX_REGISTRY_GRPC_NOT_FOUND
               && ngx_strstr(status->cause, "shard not found") == NULL)
    {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_EXPIRED);

    } else if (status->code == NGX_REGISTRY_GRPC_INVALID_ARGUMENT
               || status->code == NGX_REGISTRY_GRPC_RESOURCE_EXHAUSTED)
    {
        ngx_registry_publisher_refused(pub, status->cause);

    } else {
        ngx_registry_link_failed(&pub->link, "%s", status->cause);
    }
}
