
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_base64.h>
#include <base/ngx_registry_json_stream.h>
#include <types/etcd/ngx_registry_etcd_parse.h>


#define NGX_REGISTRY_ETCD_KEEP  (64 * 1024)


/* what a JSON value is to the parser: objects, then arrays, then scalars */

typedef enum {
    NGX_REGISTRY_ETCD_OTHER = 0,

    NGX_REGISTRY_ETCD_TOP,
    NGX_REGISTRY_ETCD_RESULT,
    NGX_REGISTRY_ETCD_ERROR,
    NGX_REGISTRY_ETCD_HEADER,
    NGX_REGISTRY_ETCD_RESPONSE,
    NGX_REGISTRY_ETCD_RANGE,
    NGX_REGISTRY_ETCD_LISTED,
    NGX_REGISTRY_ETCD_EVENT,
    NGX_REGISTRY_ETCD_KV,
    NGX_REGISTRY_ETCD_PREV_KV,

    NGX_REGISTRY_ETCD_KVS,
    NGX_REGISTRY_ETCD_EVENTS,
    NGX_REGISTRY_ETCD_RESPONSES,

    NGX_REGISTRY_ETCD_KEY,
    NGX_REGISTRY_ETCD_VALUE,
    NGX_REGISTRY_ETCD_PREV_VALUE,
    NGX_REGISTRY_ETCD_CREATE_REVISION,
    NGX_REGISTRY_ETCD_MOD_REVISION,
    NGX_REGISTRY_ETCD_LEASE,
    NGX_REGISTRY_ETCD_TYPE,
    NGX_REGISTRY_ETCD_REVISION,
    NGX_REGISTRY_ETCD_COUNT,
    NGX_REGISTRY_ETCD_MORE,
    NGX_REGISTRY_ETCD_WATCH_ID,
    NGX_REGISTRY_ETCD_CREATED,
    NGX_REGISTRY_ETCD_CANCELED,
    NGX_REGISTRY_ETCD_COMPACT_REVISION,
    NGX_REGISTRY_ETCD_REASON
} ngx_registry_etcd_role_e;


typedef struct {
    ngx_str_t                      name;
    ngx_registry_etcd_role_e       parent;
    ngx_registry_etcd_role_e       role;
} ngx_registry_etcd_field_t;


/* an entry whose strings are offsets, as the bytes may still move */

typedef struct {
    ngx_registry_etcd_entry_t      entry;
    size_t                         key;
    size_t                         value;
    size_t                         previous;
    unsigned                       has_previous:1;
} ngx_registry_etcd_kept_t;


struct ngx_registry_etcd_parser_s {
    ngx_registry_json_stream_t     stream;
    const char                    *error;

    ngx_registry_etcd_entry_pt     on_entry;
    ngx_registry_etcd_message_pt   on_message;
    void                          *data;

    ngx_uint_t                     depth;
    ngx_registry_etcd_role_e       stack[NGX_REGISTRY_MAX_DEPTH];
    ngx_registry_etcd_role_e       next;

    ngx_registry_etcd_message_t    message;
    ngx_registry_etcd_kept_t       current;
    ngx_registry_buf_t             kept;
    ngx_registry_buf_t             bytes;
};


static int ngx_registry_etcd_on_null(void *data);
static int ngx_registry_etcd_on_boolean(void *data, int value);
static int ngx_registry_etcd_on_number(void *data, const char *p, size_t len);
static int ngx_registry_etcd_on_string(void *data, const u_char *p, size_t len);
static int ngx_registry_etcd_on_object(void *data);
static int ngx_registry_etcd_on_name(void *data, const u_char *p, size_t len);
static int ngx_registry_etcd_on_array(void *data);
static int ngx_registry_etcd_on_end(void *data);
static ngx_registry_etcd_role_e ngx_registry_etcd_role(
    ngx_registry_etcd_parser_t *r);
static int ngx_registry_etcd_enter(ngx_registry_etcd_parser_t *r,
    ngx_registry_etcd_role_e role);
static int ngx_registry_etcd_read_integer(ngx_registry_etcd_parser_t *r,
    const u_char *p, size_t len);
static int ngx_registry_etcd_read_key(ngx_registry_etcd_parser_t *r,
    const u_char *p, size_t len);
static int ngx_registry_etcd_read_value(ngx_registry_etcd_parser_t *r,
    const u_char *p, size_t len);
static int ngx_registry_etcd_decode(ngx_registry_etcd_parser_t *r,
    const u_char *p, size_t len, size_t *offset, ngx_str_t *str);
static int ngx_registry_etcd_keep(ngx_registry_etcd_parser_t *r);
static int ngx_registry_etcd_flush(ngx_registry_etcd_parser_t *r);
static int ngx_registry_etcd_end_message(ngx_registry_etcd_parser_t *r);
static int ngx_registry_etcd_stop(ngx_registry_etcd_parser_t *r,
    const char *error);


static const yajl_callbacks  ngx_registry_etcd_callbacks = {
    ngx_registry_etcd_on_null,
    ngx_registry_etcd_on_boolean,
    NULL,
    NULL,
    ngx_registry_etcd_on_number,
    ngx_registry_etcd_on_string,
    ngx_registry_etcd_on_object,
    ngx_registry_etcd_on_name,
    ngx_registry_etcd_on_end,
    ngx_registry_etcd_on_array,
    ngx_registry_etcd_on_end
};


#define ngx_registry_etcd_field(parent, name, role)                           \
    { ngx_string(name), NGX_REGISTRY_ETCD_##parent, NGX_REGISTRY_ETCD_##role }

static const ngx_registry_etcd_field_t  ngx_registry_etcd_fields[] = {
    ngx_registry_etcd_field(KV, "key", KEY),
    ngx_registry_etcd_field(KV, "value", VALUE),
    ngx_registry_etcd_field(KV, "create_revision", CREATE_REVISION),
    ngx_registry_etcd_field(KV, "mod_revision", MOD_REVISION),
    ngx_registry_etcd_field(KV, "lease", LEASE),
    ngx_registry_etcd_field(PREV_KV, "value", PREV_VALUE),
    ngx_registry_etcd_field(EVENT, "type", TYPE),
    ngx_registry_etcd_field(EVENT, "kv", KV),
    ngx_registry_etcd_field(EVENT, "prev_kv", PREV_KV),
    ngx_registry_etcd_field(HEADER, "revision", REVISION),
    ngx_registry_etcd_field(TOP, "header", HEADER),
    ngx_registry_etcd_field(TOP, "kvs", KVS),
    ngx_registry_etcd_field(TOP, "more", MORE),
    ngx_registry_etcd_field(TOP, "count", COUNT),
    ngx_registry_etcd_field(TOP, "responses", RESPONSES),
    ngx_registry_etcd_field(TOP, "result", RESULT),
    ngx_registry_etcd_field(TOP, "error", ERROR),
    ngx_registry_etcd_field(RESULT, "header", HEADER),
    ngx_registry_etcd_field(RESULT, "watch_id", WATCH_ID),
    ngx_registry_etcd_field(RESULT, "created", CREATED),
    ngx_registry_etcd_field(RESULT, "canceled", CANCELED),
    ngx_registry_etcd_field(RESULT, "compact_revision", COMPACT_REVISION),
    ngx_registry_etcd_field(RESULT, "cancel_reason", REASON),
    ngx_registry_etcd_field(RESULT, "events", EVENTS),
    ngx_registry_etcd_field(RESPONSE, "response_range", RANGE),
    ngx_registry_etcd_field(RANGE, "kvs", KVS),
    ngx_registry_etcd_field(ERROR, "message", REASON),
    ngx_registry_etcd_field(OTHER, "", OTHER)
};


static const char  ngx_registry_etcd_foreign[] = "the reply is not etcd's";
static const char  ngx_registry_etcd_no_memory[] = "out of memory";


ngx_registry_etcd_parser_t *
ngx_registry_etcd_parser_create(ngx_registry_etcd_entry_pt on_entry,
    ngx_registry_etcd_message_pt on_message, void *data)
{
    ngx_registry_etcd_parser_t  *r;

    r = calloc(1, sizeof(ngx_registry_etcd_parser_t));
    if (r == NULL) {
        return NULL;
    }

    r->on_entry = on_entry;
    r->on_message = on_message;
    r->data = data;

    ngx_registry_buf_init(&r->kept, 2 * NGX_REGISTRY_ETCD_BATCH);
    ngx_registry_buf_init(&r->bytes, NGX_REGISTRY_ETCD_BATCH
                                     + NGX_REGISTRY_ETCD_MAX_STRING);

    if (ngx_registry_json_stream_init(&r->stream,
                                      &ngx_registry_etcd_callbacks, r,
                                      NGX_REGISTRY_ETCD_MAX_STRING)
        != NGX_OK)
    {
        ngx_registry_etcd_parser_free(r);
        return NULL;
    }

    return r;
}


void
ngx_registry_etcd_parser_free(ngx_registry_etcd_parser_t *r)
{
    if (r) {
        ngx_registry_json_stream_free(&r->stream);
        ngx_registry_buf_free(&r->kept);
        ngx_registry_buf_free(&r->bytes);
        ngx_free(r);
    }
}


const char *
ngx_registry_etcd_parser_feed(ngx_registry_etcd_parser_t *r, u_char *p,
    size_t len)
{
    ngx_int_t  rc;

    if (r->error || len == 0) {
        return r->error;
    }

    if (len > NGX_REGISTRY_ETCD_MAX_MESSAGE - r->message.size) {
        r->error = "a message is larger than a gigabyte";
        return r->error;
    }

    r->message.size += len;

    rc = ngx_registry_json_stream_feed(&r->stream, p, len);

    if (rc != NGX_OK && r->error == NULL) {
        r->error = (rc == NGX_ERROR) ? ngx_registry_etcd_no_memory
                                     : "the reply is not JSON";
    }

    return r->error;
}


const char *
ngx_registry_etcd_parser_end(ngx_registry_etcd_parser_t *r)
{
    if (r->error == NULL
        && (r->depth || r->stream.in_string
            || (ngx_registry_json_stream_feed(&r->stream, (u_char *) " ", 1)
                != NGX_OK)))
    {
        r->error = "the reply ends in the middle of a message";
    }

    return r->error;
}


static ngx_registry_etcd_role_e
ngx_registry_etcd_role(ngx_registry_etcd_parser_t *r)
{
    if (r->depth == 0) {
        return NGX_REGISTRY_ETCD_TOP;
    }

    switch (r->stack[r->depth - 1]) {

    case NGX_REGISTRY_ETCD_OTHER:
        return NGX_REGISTRY_ETCD_OTHER;

    case NGX_REGISTRY_ETCD_KVS:
        return NGX_REGISTRY_ETCD_LISTED;

    case NGX_REGISTRY_ETCD_EVENTS:
        return NGX_REGISTRY_ETCD_EVENT;

    case NGX_REGISTRY_ETCD_RESPONSES:
        return NGX_REGISTRY_ETCD_RESPONSE;

    default:
        return r->next;
    }
}


static int
ngx_registry_etcd_on_name(void *data, const u_char *p, size_t len)
{
    ngx_registry_etcd_parser_t  *r = data;

    ngx_registry_etcd_role_e          parent;
    const ngx_registry_etcd_field_t  *f;

    parent = r->stack[r->depth - 1];

    if (parent == NGX_REGISTRY_ETCD_LISTED) {
        parent = NGX_REGISTRY_ETCD_KV;
    }

    for (f = ngx_registry_etcd_fields; f->name.len; f++) {
        if (f->name.len == len && f->parent == parent
            && ngx_memcmp(f->name.data, p, len) == 0)
        {
            break;
        }
    }

    r->next = f->role;

    return 1;
}


static int
ngx_registry_etcd_on_object(void *data)
{
    ngx_registry_etcd_parser_t  *r = data;

    ngx_registry_etcd_role_e  role;

    role = ngx_registry_etcd_role(r);

    switch (role) {

    case NGX_REGISTRY_ETCD_RESULT:
        r->message.result = 1;
        break;

    case NGX_REGISTRY_ETCD_ERROR:
        r->message.error = 1;
        break;

    case NGX_REGISTRY_ETCD_LISTED:
    case NGX_REGISTRY_ETCD_EVENT:
        ngx_memzero(&r->current, sizeof(ngx_registry_etcd_kept_t));
        r->current.entry.event = (role == NGX_REGISTRY_ETCD_EVENT);
        break;

    case NGX_REGISTRY_ETCD_PREV_KV:
        r->current.has_previous = 1;
        break;

    default:
        if (role >= NGX_REGISTRY_ETCD_KVS) {
            return ngx_registry_etcd_stop(r, ngx_registry_etcd_foreign);
        }
    }

    return ngx_registry_etcd_enter(r, role);
}


static int
ngx_registry_etcd_on_array(void *data)
{
    ngx_registry_etcd_role_e  role;

    role = ngx_registry_etcd_role(data);

    if (role != NGX_REGISTRY_ETCD_OTHER
        && (role < NGX_REGISTRY_ETCD_KVS || role >= NGX_REGISTRY_ETCD_KEY))
    {
        return ngx_registry_etcd_stop(data, ngx_registry_etcd_foreign);
    }

    return ngx_registry_etcd_enter(data, role);
}


static int
ngx_registry_etcd_enter(ngx_registry_etcd_parser_t *r,
    ngx_registry_etcd_role_e role)
{
    if (r->depth == NGX_REGISTRY_MAX_DEPTH) {
        return ngx_registry_etcd_stop(r, ngx_registry_etcd_foreign);
    }

    r->stack[r->depth++] = role;

    return 1;
}


static int
ngx_registry_etcd_on_end(void *data)
{
    ngx_registry_etcd_parser_t  *r = data;

    switch (r->stack[--r->depth]) {

    case NGX_REGISTRY_ETCD_TOP:
        return ngx_registry_etcd_end_message(r);

    case NGX_REGISTRY_ETCD_LISTED:
    case NGX_REGISTRY_ETCD_EVENT:
        return ngx_registry_etcd_keep(r);

    default:
        return 1;
    }
}


/* a gateway may be set to write a default as null */

static int
ngx_registry_etcd_on_null(void *data)
{
    switch (ngx_registry_etcd_role(data)) {

    case NGX_REGISTRY_ETCD_TOP:
    case NGX_REGISTRY_ETCD_LISTED:
    case NGX_REGISTRY_ETCD_EVENT:
        return ngx_registry_etcd_stop(data, ngx_registry_etcd_foreign);

    default:
        return 1;
    }
}


static int
ngx_registry_etcd_on_boolean(void *data, int value)
{
    ngx_registry_etcd_parser_t  *r = data;

    switch (ngx_registry_etcd_role(r)) {

    case NGX_REGISTRY_ETCD_OTHER:
        return 1;

    case NGX_REGISTRY_ETCD_MORE:
        r->message.more = value;
        return 1;

    case NGX_REGISTRY_ETCD_CREATED:
        r->message.created = value;
        return 1;

    case NGX_REGISTRY_ETCD_CANCELED:
        r->message.canceled = value;
        return 1;

    default:
        return ngx_registry_etcd_stop(r, ngx_registry_etcd_foreign);
    }
}


static int
ngx_registry_etcd_on_number(void *data, const char *p, size_t len)
{
    return ngx_registry_etcd_read_integer(data, (const u_char *) p, len);
}


static int
ngx_registry_etcd_on_string(void *data, const u_char *p, size_t len)
{
    ngx_registry_etcd_parser_t  *r = data;

    ngx_registry_etcd_kept_t  *k;

    k = &r->current;

    switch (ngx_registry_etcd_role(r)) {

    case NGX_REGISTRY_ETCD_KEY:
        return ngx_registry_etcd_read_key(r, p, len);

    case NGX_REGISTRY_ETCD_VALUE:
    case NGX_REGISTRY_ETCD_PREV_VALUE:
        return ngx_registry_etcd_read_value(r, p, len);

    case NGX_REGISTRY_ETCD_TYPE:
        k->entry.deleted = (len == 6 && ngx_memcmp(p, "DELETE", 6) == 0);

        if (k->entry.deleted || (len == 3 && ngx_memcmp(p, "PUT", 3) == 0)) {
            return 1;
        }

        return ngx_registry_etcd_stop(r, "an event has an unknown type");

    case NGX_REGISTRY_ETCD_ERROR:
        r->message.error = 1;

        /* fall through */

    case NGX_REGISTRY_ETCD_REASON:
        len = ngx_min(len, NGX_REGISTRY_ETCD_REASON_LEN - 1);
        *ngx_cpymem(r->message.reason, p, len) = '\0';
        return 1;

    default:
        return ngx_registry_etcd_read_integer(r, p, len);
    }
}


static int
ngx_registry_etcd_read_integer(ngx_registry_etcd_parser_t *r, const u_char *p,
    size_t len)
{
    size_t                    i, start;
    int64_t                  *field;
    uint64_t                  n;
    ngx_registry_etcd_role_e  role;

    role = ngx_registry_etcd_role(r);

    switch (role) {

    case NGX_REGISTRY_ETCD_OTHER:
        return 1;

    case NGX_REGISTRY_ETCD_CREATE_REVISION:
        field = &r->current.entry.item.created;
        break;

    case NGX_REGISTRY_ETCD_MOD_REVISION:
        field = &r->current.entry.modified;
        break;

    case NGX_REGISTRY_ETCD_LEASE:
        field = &r->current.entry.lease;
        break;

    case NGX_REGISTRY_ETCD_REVISION:
        field = &r->message.revision;
        break;

    case NGX_REGISTRY_ETCD_COUNT:
        field = &r->message.count;
        break;

    case NGX_REGISTRY_ETCD_WATCH_ID:
        field = &r->message.watch_id;
        break;

    case NGX_REGISTRY_ETCD_COMPACT_REVISION:
        field = &r->message.compact_revision;
        break;

    default:
        return ngx_registry_etcd_stop(r, ngx_registry_etcd_foreign);
    }

    /* a client may choose any lease id, a negative one too */

    start = (len && p[0] == '-');
    n = 0;

    for (i = start; i < len && p[i] >= '0' && p[i] <= '9'; i++) {
        n = n * 10 + (p[i] - '0');
    }

    if (i != len || len == start || len - start > 19
        || n > (uint64_t) INT64_MAX + start)
    {
        return ngx_registry_etcd_stop(r, ngx_registry_etcd_foreign);
    }

    *field = (int64_t) (start ? 0 - n : n);

    if (role == NGX_REGISTRY_ETCD_LEASE) {
        r->current.entry.item.ephemeral = (n != 0);
        r->current.entry.item.lease = n;
    }

    return 1;
}


static int
ngx_registry_etcd_read_key(ngx_registry_etcd_parser_t *r, const u_char *p,
    size_t len)
{
    size_t                     n;
    u_char                     head[NGX_REGISTRY_KEY_HEAD / 3 * 4];
    uint64_t                   digest;
    ngx_registry_etcd_kept_t  *k;

    k = &r->current;
    k->entry.long_key = (r->stream.clipped || len > sizeof(head));

    if (!k->entry.long_key) {
        return ngx_registry_etcd_decode(r, p, len, &k->key, &k->entry.item.key);
    }

    digest = r->stream.clipped ? r->stream.digest
                               : ngx_registry_hash_bytes(p, len, 0);

    if (r->stream.clipped) {
        p = r->stream.string.data + 1;
    }

    /* of base64's digits, JSON may escape the slash */

    for (n = 0; n < sizeof(head); n++) {
        p += (r->stream.clipped && *p == '\\');
        head[n] = *p++;
    }

    if (!ngx_registry_etcd_decode(r, head, n, &k->key, &k->entry.item.key)) {
        return 0;
    }

    if (k->entry.item.key.len != NGX_REGISTRY_KEY_HEAD) {
        return ngx_registry_etcd_stop(r, ngx_registry_etcd_foreign);
    }

    k->entry.item.key.len = NGX_REGISTRY_LONG_KEY;

    return ngx_registry_buf_append(&r->bytes, &digest, sizeof(digest)) == NGX_OK
           || ngx_registry_etcd_stop(r, ngx_registry_etcd_no_memory);
}


static int
ngx_registry_etcd_read_value(ngx_registry_etcd_parser_t *r, const u_char *p,
    size_t len)
{
    ngx_uint_t                 too_large;
    ngx_registry_etcd_kept_t  *k;

    k = &r->current;

    while (len && p[len - 1] == '=') {
        len--;
    }

    too_large = r->stream.clipped || len * 3 / 4 > NGX_REGISTRY_MAX_VALUE;

    if (too_large) {
        len = 0;
    }

    if (r->next == NGX_REGISTRY_ETCD_PREV_VALUE) {
        k->has_previous = !too_large;

        return ngx_registry_etcd_decode(r, p, len, &k->previous,
                                        &k->entry.previous);
    }

    k->entry.item.too_large = too_large;

    return ngx_registry_etcd_decode(r, p, len, &k->value, &k->entry.item.value);
}


static int
ngx_registry_etcd_decode(ngx_registry_etcd_parser_t *r, const u_char *p,
    size_t len, size_t *offset, ngx_str_t *str)
{
    ngx_int_t  rc;

    *offset = r->bytes.len;

    rc = ngx_registry_base64_decode(&r->bytes, p, len);

    if (rc == NGX_DECLINED) {
        return ngx_registry_etcd_stop(r, "a key or a value is not base64");
    }

    if (rc != NGX_OK) {
        return ngx_registry_etcd_stop(r, r->bytes.overflow
                                         ? ngx_registry_etcd_foreign
                                         : ngx_registry_etcd_no_memory);
    }

    str->len = r->bytes.len - *offset;

    return 1;
}


static int
ngx_registry_etcd_keep(ngx_registry_etcd_parser_t *r)
{
    if (r->current.entry.item.key.len == 0) {
        return ngx_registry_etcd_stop(r, "an entry has no readable key");
    }

    if (ngx_registry_buf_append(&r->kept, &r->current,
                                sizeof(ngx_registry_etcd_kept_t))
        != NGX_OK)
    {
        return ngx_registry_etcd_stop(r, ngx_registry_etcd_no_memory);
    }

    if (r->kept.len + r->bytes.len < NGX_REGISTRY_ETCD_BATCH) {
        return 1;
    }

    return ngx_registry_etcd_flush(r);
}


static int
ngx_registry_etcd_flush(ngx_registry_etcd_parser_t *r)
{
    size_t                     i;
    ngx_registry_etcd_kept_t  *k;

    for (i = 0; i < r->kept.len; i += sizeof(ngx_registry_etcd_kept_t)) {
        k = (ngx_registry_etcd_kept_t *) (r->kept.data + i);

        k->entry.item.key.data = r->bytes.data + k->key;
        k->entry.item.value.data = r->bytes.data + k->value;

        if (k->has_previous) {
            k->entry.previous.data = r->bytes.data + k->previous;
        }

        r->message.entries++;

        r->error = r->on_entry(r->data, &r->message, &k->entry);

        if (r->error) {
            return 0;
        }
    }

    ngx_registry_buf_reset(&r->kept);
    ngx_registry_buf_reset(&r->bytes);

    return 1;
}


static int
ngx_registry_etcd_end_message(ngx_registry_etcd_parser_t *r)
{
    if (!ngx_registry_etcd_flush(r)) {
        return 0;
    }

    if (r->kept.size + r->bytes.size > NGX_REGISTRY_ETCD_KEEP) {
        ngx_registry_buf_free(&r->kept);
        ngx_registry_buf_free(&r->bytes);
    }

    r->error = r->on_message(r->data, &r->message);

    if (r->error) {
        return 0;
    }

    ngx_memzero(&r->message, sizeof(ngx_registry_etcd_message_t));

    return 1;
}


static int
ngx_registry_etcd_stop(ngx_registry_etcd_parser_t *r, const char *error)
{
    r->error = error;

    return 0;
}
