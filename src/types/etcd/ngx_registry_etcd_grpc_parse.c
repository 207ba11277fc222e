
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_base64.h>
#include <types/etcd/ngx_registry_etcd_grpc_parse.h>


/* of a long key, so much is put into base64 at a time */
#define NGX_REGISTRY_ETCD_KEY_STEP  (3 * 4096)


static const char *ngx_registry_etcd_read_range(ngx_registry_etcd_reader_t *r,
    NgxRegistryEtcd__RangeReply *reply);
static const char *ngx_registry_etcd_read_txn(ngx_registry_etcd_reader_t *r,
    NgxRegistryEtcd__TxnReply *reply);
static const char *ngx_registry_etcd_read_watch(ngx_registry_etcd_reader_t *r,
    NgxRegistryEtcd__WatchReply *reply);
static const char *ngx_registry_etcd_read_kv(ngx_registry_etcd_reader_t *r,
    NgxRegistryEtcd__Kv *kv, NgxRegistryEtcd__Event *event);
static const char *ngx_registry_etcd_stand_in(ngx_str_t *key, u_char *buf);
static const char *ngx_registry_etcd_keep_key(void *data,
    ngx_registry_etcd_message_t *message, ngx_registry_etcd_entry_t *entry);
static const char *ngx_registry_etcd_ignore(void *data,
    ngx_registry_etcd_message_t *message);


const char *
ngx_registry_etcd_read(ngx_registry_etcd_reader_t *r, ProtobufCMessage *part,
    size_t size, ngx_uint_t more)
{
    const char  *error;

    if (size > NGX_REGISTRY_ETCD_MAX_MESSAGE - r->message.size) {
        return "a message is larger than a gigabyte";
    }

    r->message.size += size;

    if (part->descriptor == &ngx_registry_etcd__watch_reply__descriptor) {
        error = ngx_registry_etcd_read_watch(r, (void *) part);

    } else if (part->descriptor == &ngx_registry_etcd__txn_reply__descriptor) {
        error = ngx_registry_etcd_read_txn(r, (void *) part);

    } else {
        error = ngx_registry_etcd_read_range(r, (void *) part);
    }

    if (error || more) {
        return error;
    }

    error = r->on_message(r->data, &r->message);

    if (error == NULL) {
        ngx_memzero(&r->message, sizeof(ngx_registry_etcd_message_t));
    }

    return error;
}


/* a field is in one part only, and reads as zero in the others */

static const char *
ngx_registry_etcd_read_range(ngx_registry_etcd_reader_t *r,
    NgxRegistryEtcd__RangeReply *reply)
{
    size_t       i;
    const char  *error;

    if (reply->header) {
        r->message.revision = reply->header->revision;
    }

    r->message.more |= reply->more;
    r->message.count |= reply->count;

    error = NULL;

    for (i = 0; i < reply->n_kvs && error == NULL; i++) {
        error = ngx_registry_etcd_read_kv(r, reply->kvs[i], NULL);
    }

    return error;
}


static const char *
ngx_registry_etcd_read_txn(ngx_registry_etcd_reader_t *r,
    NgxRegistryEtcd__TxnReply *reply)
{
    size_t                        i, n;
    const char                   *error;
    NgxRegistryEtcd__RangeReply  *range;

    if (reply->header) {
        r->message.revision = reply->header->revision;
    }

    error = NULL;

    for (i = 0; i < reply->n_responses; i++) {
        range = reply->responses[i]->response_range;

        for (n = 0; range && n < range->n_kvs && error == NULL; n++) {
            error = ngx_registry_etcd_read_kv(r, range->kvs[n], NULL);
        }
    }

    return error;
}


static const char *
ngx_registry_etcd_read_watch(ngx_registry_etcd_reader_t *r,
    NgxRegistryEtcd__WatchReply *reply)
{
    size_t                        i, len;
    const char                   *error;
    ngx_registry_etcd_message_t  *m;

    m = &r->message;

    if (reply->header) {
        m->revision = reply->header->revision;
    }

    m->result = 1;
    m->watch_id |= reply->watch_id;
    m->created |= reply->created;
    m->canceled |= reply->canceled;
    m->compact_revision |= reply->compact_revision;

    len = ngx_min(reply->cancel_reason.len, NGX_REGISTRY_ETCD_REASON_LEN - 1);

    if (len) {
        *ngx_cpymem(m->reason, reply->cancel_reason.data, len) = '\0';
    }

    error = NULL;

    for (i = 0; i < reply->n_events && error == NULL; i++) {
        error = ngx_registry_etcd_read_kv(r, reply->events[i]->kv,
                                          reply->events[i]);
    }

    return error;
}


static const char *
ngx_registry_etcd_read_kv(ngx_registry_etcd_reader_t *r,
    NgxRegistryEtcd__Kv *kv, NgxRegistryEtcd__Event *event)
{
    u_char                     key[NGX_REGISTRY_LONG_KEY];
    const char                *error;
    ngx_registry_etcd_entry_t  entry;

    if (kv == NULL || kv->key.len == 0) {
        return "an entry has no readable key";
    }

    ngx_memzero(&entry, sizeof(ngx_registry_etcd_entry_t));

    entry.item.key = ngx_registry_protobuf_str(&kv->key);
    entry.item.value = ngx_registry_protobuf_str(&kv->value);
    entry.item.created = kv->create_revision;
    entry.item.ephemeral = (kv->lease != 0);
    entry.item.lease = (kv->lease < 0) ? 0 - (uint64_t) kv->lease
                                       : (uint64_t) kv->lease;
    entry.modified = kv->mod_revision;
    entry.lease = kv->lease;

    if (kv->value.len > NGX_REGISTRY_MAX_VALUE) {
        entry.item.too_large = 1;
        entry.item.value.len = 0;
    }

    if (kv->key.len > NGX_REGISTRY_KEY_HEAD) {
        error = ngx_registry_etcd_stand_in(&entry.item.key, key);
        if (error) {
            return error;
        }

        entry.long_key = 1;
        entry.item.key.data = key;
        entry.item.key.len = NGX_REGISTRY_LONG_KEY;
    }

    if (event) {
        entry.event = 1;
        entry.deleted = (event->type == NGX_REGISTRY_ETCD__EVENT__TYPE__DELETE);

        if (!entry.deleted
            && event->type != NGX_REGISTRY_ETCD__EVENT__TYPE__PUT)
        {
            return "an event has an unknown type";
        }

        kv = event->prev_kv;

        if (kv && kv->value.len <= NGX_REGISTRY_MAX_VALUE) {
            entry.previous = ngx_registry_protobuf_str(&kv->value);
        }
    }

    r->message.entries++;

    return r->on_entry(r->data, &r->message, &entry);
}


/*
 * An entry must be the same one under both protocols, so the stand-in for a
 * long key is the one that the gateway's parser makes of it.
 */

static const char *
ngx_registry_etcd_stand_in(ngx_str_t *key, u_char *buf)
{
    size_t                       i, n;
    u_char                       text[NGX_REGISTRY_ETCD_KEY_STEP / 3 * 4], *p;
    const char                  *error;
    ngx_registry_etcd_parser_t  *parser;

    static u_char                start[] = "{\"kvs\":[{\"key\":\"";
    static u_char                end[] = "\"}]}";

    parser = ngx_registry_etcd_parser_create(ngx_registry_etcd_keep_key,
                                             ngx_registry_etcd_ignore, buf);
    if (parser == NULL) {
        return "out of memory";
    }

    (void) ngx_registry_etcd_parser_feed(parser, start, sizeof(start) - 1);

    for (i = 0; i < key->len; i += n) {
        n = ngx_min(key->len - i, NGX_REGISTRY_ETCD_KEY_STEP);
        p = ngx_registry_base64_encode(text, key->data + i, n);

        (void) ngx_registry_etcd_parser_feed(parser, text, p - text);
    }

    error = ngx_registry_etcd_parser_feed(parser, end, sizeof(end) - 1);

    ngx_registry_etcd_parser_free(parser);

    return error;
}


static const char *
ngx_registry_etcd_keep_key(void *data, ngx_registry_etcd_message_t *message,
    ngx_registry_etcd_entry_t *entry)
{
    ngx_memcpy(data, entry->item.key.data, entry->item.key.len);

    return NULL;
}


static const char *
ngx_registry_etcd_ignore(void *data, ngx_registry_etcd_message_t *message)
{
    return NULL;
}
