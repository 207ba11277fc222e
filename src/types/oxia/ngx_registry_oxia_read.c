
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/oxia/ngx_registry_oxia.h>


/*
 * A shard's keys, and the reads of those that may have changed.  The keys are
 * kept since the deletion of a range does not name them.
 */


#define NGX_REGISTRY_OXIA_BATCH_BYTES  (256 * 1024)

/* a value, and room for its version */
#define NGX_REGISTRY_OXIA_MAX_RECORD   (NGX_REGISTRY_MAX_VALUE + 65536)

#define ngx_registry_oxia_key_at(q)                                           \
    ngx_queue_data(q, ngx_registry_oxia_key_t, queue)

#define ngx_registry_oxia_key_size(len)                                       \
    (sizeof(ngx_registry_oxia_key_t) + (len))


static ngx_registry_oxia_key_t *ngx_registry_oxia_key_find(
    ngx_registry_oxia_shard_t *shard, ngx_str_t *name, uint64_t hash);
static void ngx_registry_oxia_key_queue(ngx_registry_oxia_shard_t *shard,
    ngx_registry_oxia_key_t *key);
static void ngx_registry_oxia_key_free(ngx_registry_oxia_shard_t *shard,
    ngx_registry_oxia_key_t *key);
static void ngx_registry_oxia_batch(ngx_registry_oxia_shard_t *shard);
static void ngx_registry_oxia_send(ngx_registry_oxia_shard_t *shard);
static void ngx_registry_oxia_records(ngx_registry_grpc_call_t *call,
    void *message);
static void ngx_registry_oxia_settle(ngx_registry_oxia_shard_t *shard,
    ngx_registry_item_t *item);
static void ngx_registry_oxia_read_done(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);


void
ngx_registry_oxia_mark(ngx_registry_oxia_shard_t *shard, ngx_str_t *name,
    ngx_uint_t noted)
{
    size_t                    size;
    uint64_t                  hash;
    ngx_registry_oxia_t      *oxia;
    ngx_registry_oxia_key_t  *key;

    oxia = shard->oxia;

    hash = ngx_registry_hash_bytes(name->data, name->len, 0);
    key = ngx_registry_oxia_key_find(shard, name, hash);

    if (key == NULL) {
        size = ngx_registry_oxia_key_size(name->len);

        if (oxia->key_bytes + size > NGX_REGISTRY_OXIA_MAX_KEYS) {
            ngx_registry_link_failed(oxia->link,
                                     "the watched paths have too many keys");
            return;
        }

        key = ngx_calloc(size, oxia->link->log);

        if (key == NULL
            || ngx_registry_hash_insert(&shard->keys, &key->node, hash)
               != NGX_OK)
        {
            ngx_free(key);
            ngx_registry_link_failed(oxia->link, "out of memory");
            return;
        }

        oxia->key_bytes += size;

        key->name.data = (u_char *) (key + 1);
        key->name.len = name->len;

        ngx_memcpy(key->name.data, name->data, name->len);
        ngx_queue_insert_tail(&shard->clean, &key->queue);
    }

    key->noted |= noted;

    ngx_registry_oxia_key_queue(shard, key);
}


/* Oxia does not tell its order, and a key too many costs only its read */

void
ngx_registry_oxia_mark_range(ngx_registry_oxia_shard_t *shard, ngx_str_t *start,
    ngx_str_t *end)
{
    ngx_queue_t              *q;
    ngx_registry_oxia_key_t  *key;

    q = ngx_queue_head(&shard->clean);

    while (q != ngx_queue_sentinel(&shard->clean)) {
        key = ngx_registry_oxia_key_at(q);
        q = ngx_queue_next(q);

        if (ngx_registry_oxia_within(&key->name, start, end)) {
            ngx_registry_oxia_key_queue(shard, key);
        }
    }
}


static ngx_registry_oxia_key_t *
ngx_registry_oxia_key_find(ngx_registry_oxia_shard_t *shard, ngx_str_t *name,
    uint64_t hash)
{
    ngx_registry_oxia_key_t   *key;
    ngx_registry_hash_node_t  *node;

    for (node = ngx_registry_hash_first(&shard->keys, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        key = ngx_registry_container(node, ngx_registry_oxia_key_t, node);

        if (ngx_registry_str_eq(&key->name, name)) {
            return key;
        }
    }

    return NULL;
}


static void
ngx_registry_oxia_key_queue(ngx_registry_oxia_shard_t *shard,
    ngx_registry_oxia_key_t *key)
{
    if (!key->dirty) {
        key->dirty = 1;
        shard->queued++;

        ngx_queue_remove(&key->queue);
        ngx_queue_insert_tail(&shard->dirty, &key->queue);
    }
}


static void
ngx_registry_oxia_key_free(ngx_registry_oxia_shard_t *shard,
    ngx_registry_oxia_key_t *key)
{
    shard->oxia->key_bytes -= ngx_registry_oxia_key_size(key->name.len);

    ngx_registry_hash_remove(&shard->keys, &key->node);
    ngx_queue_remove(&key->queue);
    ngx_free(key);
}


ngx_registry_oxia_shard_t *
ngx_registry_oxia_holder(ngx_registry_oxia_t *oxia, ngx_str_t *name)
{
    uint64_t                  hash;
    ngx_queue_t              *q;
    ngx_registry_oxia_key_t  *key;

    hash = ngx_registry_hash_bytes(name->data, name->len, 0);

    ngx_registry_queue_each(q, &oxia->shards) {
        key = ngx_registry_oxia_key_find(ngx_registry_oxia_shard_at(q), name,
                                         hash);
        if (key && key->present) {
            return ngx_registry_oxia_shard_at(q);
        }
    }

    return NULL;
}


void
ngx_registry_oxia_forget(ngx_registry_oxia_shard_t *shard)
{
    ngx_queue_t              *q;
    ngx_registry_oxia_key_t  *key;

    ngx_registry_grpc_cancel(&shard->read);

    if (!ngx_queue_empty(&shard->dirty)) {
        ngx_queue_add(&shard->clean, &shard->dirty);
        ngx_queue_init(&shard->dirty);
    }

    q = ngx_queue_head(&shard->clean);

    while (q != ngx_queue_sentinel(&shard->clean)) {
        key = ngx_registry_oxia_key_at(q);
        q = ngx_queue_next(q);

        ngx_registry_oxia_key_free(shard, key);
    }

    ngx_registry_hash_free(&shard->keys);
    ngx_free(shard->batch);

    shard->batch = NULL;
    shard->large = 0;
    shard->taken = shard->queued;
    shard->settled = shard->queued;
}


void
ngx_registry_oxia_read(ngx_registry_oxia_shard_t *shard)
{
    if (ngx_registry_grpc_busy(&shard->read)) {
        return;
    }

    if (shard->batch == NULL) {
        shard->batch = ngx_alloc(NGX_REGISTRY_OXIA_BATCH
                                 * sizeof(ngx_registry_oxia_key_t *),
                                 shard->oxia->link->log);
        if (shard->batch == NULL) {
            ngx_registry_link_failed(shard->oxia->link, "out of memory");
            return;
        }
    }

    shard->bare = (shard->large != 0);
    shard->size = shard->large;
    shard->next = 0;
    shard->large = 0;

    if (!shard->bare) {
        ngx_registry_oxia_batch(shard);
    }

    if (shard->size || shard->pinged) {
        ngx_registry_oxia_send(shard);
    }
}


/* a key that changes again while it is read is queued again */

static void
ngx_registry_oxia_batch(ngx_registry_oxia_shard_t *shard)
{
    size_t                    bytes;
    ngx_registry_oxia_key_t  *key;

    bytes = 0;

    while (!ngx_queue_empty(&shard->dirty)
           && shard->size < NGX_REGISTRY_OXIA_BATCH
           && bytes < NGX_REGISTRY_OXIA_BATCH_BYTES)
    {
        key = ngx_registry_oxia_key_at(ngx_queue_head(&shard->dirty));
        key->dirty = 0;

        ngx_queue_remove(&key->queue);
        ngx_queue_insert_tail(&shard->clean, &key->queue);

        shard->batch[shard->size++] = key;
        shard->taken++;

        bytes += key->name.len;
    }
}


/* a read of no keys is a ping, for which any key does */

static void
ngx_registry_oxia_send(ngx_registry_oxia_shard_t *shard)
{
    ngx_uint_t                     i, n;
    NgxRegistryOxia__Get          *gets;
    ngx_registry_grpc_options_t    options;
    NgxRegistryOxia__ReadRequest   request;

    static ngx_str_t               any = ngx_string("/");

    ngx_registry_oxia__read_request__init(&request);

    n = shard->size;

    request.shard = shard->id;
    request.n_gets = ngx_max(n, 1);

    gets = ngx_alloc(request.n_gets * (sizeof(NgxRegistryOxia__Get)
                                       + sizeof(NgxRegistryOxia__Get *)),
                     shard->oxia->link->log);
    if (gets == NULL) {
        ngx_registry_link_failed(shard->oxia->link, "out of memory");
        return;
    }

    request.gets = (NgxRegistryOxia__Get **) (gets + request.n_gets);

    for (i = 0; i < request.n_gets; i++) {
        request.gets[i] = &gets[i];

        ngx_registry_oxia__get__init(&gets[i]);

        gets[i].with_value = (n && !shard->bare);
        gets[i].key = ngx_registry_protobuf_bytes(n ? &shard->batch[i]->name
                                                    : &any);
    }

    ngx_registry_oxia_options(&options, NGX_REGISTRY_OXIA_SERVICE "Read",
                              &request.base,
                              &ngx_registry_oxia__records__descriptor, shard);

    options.message = ngx_registry_oxia_records;
    options.done = ngx_registry_oxia_read_done;
    options.max_size = NGX_REGISTRY_OXIA_MAX_RECORD;
    options.idle_timeout = shard->oxia->link->registry->session_timeout;

    ngx_registry_oxia_call(&shard->leader->client, &shard->read, &options);

    ngx_free(gets);
}


static void
ngx_registry_oxia_records(ngx_registry_grpc_call_t *call, void *message)
{
    ngx_registry_oxia_shard_t  *shard = call->data;
    NgxRegistryOxia__Records   *reply = message;

    size_t               i, n;
    ngx_int_t            rc;
    ngx_registry_item_t  item;

    n = ngx_registry_grpc_skipped(call) ? 1 : reply->n_records;

    for (i = 0; i < n && shard->size; i++) {
        ngx_memzero(&item, sizeof(ngx_registry_item_t));

        rc = reply->n_records
             ? ngx_registry_oxia_item(reply->records[i], shard->id, &item)
             : NGX_OK;

        if (rc == NGX_ERROR || shard->next == shard->size) {
            ngx_registry_link_failed(shard->oxia->link,
                                     "the reply to a read is not Oxia's");
            ngx_registry_grpc_cancel(call);
            return;
        }

        if (ngx_registry_grpc_skipped(call) && !shard->bare) {
            shard->batch[shard->large++] = shard->batch[shard->next++];
            continue;
        }

        item.too_large = shard->bare;

        ngx_registry_oxia_settle(shard, rc == NGX_OK ? &item : NULL);
    }
}


static void
ngx_registry_oxia_settle(ngx_registry_oxia_shard_t *shard,
    ngx_registry_item_t *item)
{
    ngx_uint_t                  known;
    ngx_registry_oxia_key_t    *key;
    ngx_registry_oxia_shard_t  *other;

    key = shard->batch[shard->next++];
    known = key->present || key->noted;

    key->present = (item != NULL);

    if (item) {
        ngx_registry_oxia_report(shard->oxia, &key->name, item);
        return;
    }

    /* with another partition key, one key can be in two shards */

    other = known ? ngx_registry_oxia_holder(shard->oxia, &key->name) : NULL;

    if (other) {
        ngx_registry_oxia_mark(other, &key->name, 1);
        ngx_registry_oxia_read(other);

    } else if (known) {
        ngx_registry_oxia_report(shard->oxia, &key->name, NULL);
    }

    if (!key->dirty) {
        ngx_registry_oxia_key_free(shard, key);
    }
}


static void
ngx_registry_oxia_read_done(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_oxia_shard_t  *shard = call->data;

    ngx_uint_t  pinged;

    if (status->code != NGX_REGISTRY_GRPC_OK) {
        ngx_registry_oxia_shard_failed(shard, status->code, status->cause);
        return;
    }

    if (shard->next < shard->size) {
        ngx_registry_link_failed(shard->oxia->link,
                                 "the reply to a read lacks keys");
        return;
    }

    if (shard->large == 0) {
        shard->settled = shard->taken;
    }

    pinged = shard->pinged;
    shard->pinged = 0;

    ngx_registry_oxia_list_advance(shard->oxia);

    if (pinged) {
        ngx_registry_oxia_answered(shard->oxia);
    }

    ngx_registry_oxia_read(shard);
}
