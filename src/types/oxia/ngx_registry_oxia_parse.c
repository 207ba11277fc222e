
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/oxia/ngx_registry_oxia_parse.h>


#define NGX_REGISTRY_OXIA_TLS  "tls://"

/* the root is the only path that ends in a slash */
#define ngx_registry_oxia_stem(path)                                          \
    ((path)->len - ((path)->data[(path)->len - 1] == '/'))


static int ngx_registry_oxia_by_id(const void *one, const void *two);
static ngx_uint_t ngx_registry_oxia_slashes(u_char *p, size_t len);
static ngx_uint_t ngx_registry_oxia_before(ngx_str_t *a, ngx_str_t *b,
    ngx_uint_t hierarchical);


ngx_int_t
ngx_registry_oxia_address(ProtobufCBinaryData *leader,
    ngx_registry_oxia_address_t *address)
{
    char           *p, *end;
    size_t          n;
    ngx_str_t       text;
    unsigned long   port;

    ngx_memzero(address, sizeof(ngx_registry_oxia_address_t));

    text = ngx_registry_protobuf_str(leader);
    n = sizeof(NGX_REGISTRY_OXIA_TLS) - 1;

    if (text.len > n && ngx_memcmp(text.data, NGX_REGISTRY_OXIA_TLS, n) == 0) {
        address->tls = 1;
        text.data += n;
        text.len -= n;
    }

    if (text.len > NGX_REGISTRY_OXIA_ADDRESS_LEN) {
        return NGX_DECLINED;
    }

    ngx_memcpy(address->text, text.data, text.len);

    p = (char *) address->text;
    end = p + text.len;

    if (*p == '[') {
        n = strspn(++p, "0123456789abcdefABCDEF:.");
        p += n;

        if (*p++ != ']') {
            return NGX_DECLINED;
        }

    } else {
        n = strspn(p, "abcdefghijklmnopqrstuvwxyz"
                      "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
        p += n;
    }

    if (n == 0 || *p++ != ':' || p + strspn(p, "0123456789") != end) {
        return NGX_DECLINED;
    }

    port = strtoul(p, NULL, 10);

    return (port >= 1 && port <= 65535) ? NGX_OK : NGX_DECLINED;
}


const char *
ngx_registry_oxia_assignments(NgxRegistryOxia__Namespaces *message,
    ngx_str_t *name, NgxRegistryOxia__Assignments **found)
{
    size_t                         i;
    ngx_registry_oxia_address_t    address;
    NgxRegistryOxia__Assignments  *all;

    all = NULL;

    for (i = 0; i < message->n_namespaces; i++) {
        if (ngx_registry_str_eq(&message->namespaces[i]->name, name)) {
            all = message->namespaces[i]->assignments;
        }
    }

    if (all == NULL || all->n_shards == 0) {
        return "the namespace has no shards";
    }

    if (all->n_shards > NGX_REGISTRY_OXIA_MAX_SHARDS) {
        return "the namespace has too many shards";
    }

    qsort(all->shards, all->n_shards, sizeof(NgxRegistryOxia__Assignment *),
          ngx_registry_oxia_by_id);

    for (i = 0; i < all->n_shards; i++) {

        if (i && all->shards[i]->shard == all->shards[i - 1]->shard) {
            return "a shard is assigned twice";
        }

        /* it is empty while a leader is being elected */

        if (all->shards[i]->leader.len
            && ngx_registry_oxia_address(&all->shards[i]->leader, &address)
               != NGX_OK)
        {
            return "a shard's leader is not of the form \"host:port\"";
        }
    }

    *found = all;

    return NULL;
}


static int
ngx_registry_oxia_by_id(const void *one, const void *two)
{
    NgxRegistryOxia__Assignment *const  *a = one, *const  *b = two;

    return ((*a)->shard > (*b)->shard) - ((*a)->shard < (*b)->shard);
}


ngx_uint_t
ngx_registry_oxia_holds(NgxRegistryOxia__Assignment *shard, ngx_str_t *key)
{
    uint32_t  hash;

    hash = (uint32_t) ngx_registry_hash_bytes(key->data, key->len, 0);

    return shard->hashes && shard->hashes->min <= hash
           && hash <= shard->hashes->max;
}


ngx_int_t
ngx_registry_oxia_item(NgxRegistryOxia__Record *record, int64_t shard,
    ngx_registry_item_t *item)
{
    NgxRegistryOxia__Version  *version;

    ngx_memzero(item, sizeof(ngx_registry_item_t));

    version = record->version;

    if (record->status == NGX_REGISTRY_OXIA_NO_KEY) {
        return NGX_DECLINED;
    }

    if (record->status != NGX_REGISTRY_OXIA_OK || version == NULL) {
        return NGX_ERROR;
    }

    item->value = ngx_registry_protobuf_str(&record->value);

    /* a "leader" watch must agree with the election, whatever the clocks say */

    item->created = ngx_registry_oxia_term(record);

    if (item->created == 0) {
        item->created = (int64_t) (version->created & INT64_MAX);
    }

    /* sessions are numbered from 0 in each shard */

    if (version->has_session) {
        item->ephemeral = 1;
        item->lease = ngx_registry_hash_bytes(&version->session,
                                              sizeof(int64_t), shard) | 1;
    }

    return NGX_OK;
}


int64_t
ngx_registry_oxia_term(NgxRegistryOxia__Record *record)
{
    NgxRegistryOxia__Version  *version;

    static ngx_str_t           mark = ngx_string(NGX_REGISTRY_OXIA_CANDIDATE);

    version = record->version;

    if (version == NULL || !version->has_session
        || version->id < 0 || version->id == INT64_MAX
        || !ngx_registry_str_eq(&version->identity, &mark))
    {
        return 0;
    }

    return version->id + 1;
}


ngx_uint_t
ngx_registry_oxia_depth(ngx_str_t *key)
{
    return ngx_registry_oxia_slashes(key->data, key->len)
           - (key->len >= 2 && key->data[key->len - 1] == '/'
              && key->data[key->len - 2] == '/');
}


static ngx_uint_t
ngx_registry_oxia_slashes(u_char *p, size_t len)
{
    ngx_uint_t  n;

    for (n = 0; len; len--) {
        n += (*p++ == '/');
    }

    return n;
}


ngx_uint_t
ngx_registry_oxia_level(ngx_str_t *path, ngx_str_t *key)
{
    ngx_uint_t  above, depth;

    above = ngx_registry_oxia_slashes(path->data, ngx_registry_oxia_stem(path));
    depth = ngx_registry_oxia_depth(key);

    return (depth > above) ? depth - above : 0;
}


ngx_uint_t
ngx_registry_oxia_within(ngx_str_t *key, ngx_str_t *start, ngx_str_t *end)
{
    ngx_uint_t  hierarchical;

    for (hierarchical = 0; hierarchical < 2; hierarchical++) {

        if (!ngx_registry_oxia_before(key, start, hierarchical)
            && (end->len == 0
                || ngx_registry_oxia_before(key, end, hierarchical)))
        {
            return 1;
        }
    }

    return 0;
}


static ngx_uint_t
ngx_registry_oxia_before(ngx_str_t *a, ngx_str_t *b, ngx_uint_t hierarchical)
{
    size_t      i;
    ngx_uint_t  x, y;

    if (hierarchical) {
        x = ngx_registry_oxia_depth(a);
        y = ngx_registry_oxia_depth(b);

        if (x != y) {
            return x < y;
        }
    }

    for (i = 0; i < a->len && i < b->len; i++) {
        x = (hierarchical && a->data[i] == '/') ? 0xff : a->data[i];
        y = (hierarchical && b->data[i] == '/') ? 0xff : b->data[i];

        if (x != y) {
            return x < y;
        }
    }

    return a->len < b->len;
}


/* "path/", "path/\0/", "path/\0/\0/": a slash sorts after any other byte */

void
ngx_registry_oxia_range_start(ngx_registry_buf_t *b, ngx_str_t *path,
    ngx_uint_t level)
{
    (void) ngx_registry_buf_append(b, path->data, ngx_registry_oxia_stem(path));
    (void) ngx_registry_buf_literal(b, "/");

    for ( /* void */ ; level > 1; level--) {
        (void) ngx_registry_buf_literal(b, "\0/");
    }
}


/* "path0", "path//", "path///": the last of those slashes adds no depth */

void
ngx_registry_oxia_range_end(ngx_registry_buf_t *b, ngx_str_t *path,
    ngx_uint_t level)
{
    (void) ngx_registry_buf_append(b, path->data, ngx_registry_oxia_stem(path));
    (void) ngx_registry_buf_append(b, level ? "/" : "0", 1);

    for ( /* void */ ; level; level--) {
        (void) ngx_registry_buf_literal(b, "/");
    }
}
