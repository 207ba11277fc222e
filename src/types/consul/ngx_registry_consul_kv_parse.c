
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_base64.h>
#include <types/consul/ngx_registry_consul_parse.h>


static ngx_int_t ngx_registry_consul_pair(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *pair);
static ngx_uint_t ngx_registry_consul_kv_kind(ngx_str_t *path,
    ngx_registry_json_t *pair);


ngx_int_t
ngx_registry_consul_read_kv(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_registry_json_t *root)
{
    ngx_int_t             rc;
    ngx_registry_json_t  *pair;

    if (!ngx_registry_rest_is(root, ARRAY)) {
        return NGX_DECLINED;
    }

    rc = NGX_OK;

    for (pair = root->child; pair && rc == NGX_OK; pair = pair->next) {
        rc = ngx_registry_consul_pair(out, path, pair);
    }

    return rc;
}


static ngx_int_t
ngx_registry_consul_pair(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_registry_json_t *pair)
{
    int64_t              locks;
    ngx_str_t            name, value, session;
    ngx_registry_item_t  item;

    name = ngx_registry_rest_text(pair, "Key");

    if (name.len == 0) {
        return NGX_DECLINED;
    }

    if (ngx_registry_consul_kv_kind(path, pair) == 0) {
        return NGX_OK;
    }

    value = ngx_registry_rest_text(pair, "Value");

    ngx_registry_rest_key(out, "/", name);

    /* a lack of room is left in the buffer's flags */

    if (ngx_registry_base64_decode(&out->value, value.data, value.len)
        == NGX_DECLINED)
    {
        return NGX_DECLINED;
    }

    ngx_memzero(&item, sizeof(ngx_registry_item_t));
    locks = 0;

    (void) ngx_registry_json_integer(ngx_registry_json_get(pair, "CreateIndex"),
                                     &item.created);
    (void) ngx_registry_json_integer(ngx_registry_json_get(pair, "LockIndex"),
                                     &locks);

    /*
     * By default a key outlives the session that held it.  A plain write
     * resets the count of locks, but leaves the session.
     */

    session = ngx_registry_rest_text(pair, "Session");

    item.ephemeral = (locks > 0 || session.len);
    item.expired = (locks > 0 && session.len == 0);
    item.lease = (uint64_t) locks;

    return ngx_registry_rest_emit(out, &item);
}


ngx_uint_t
ngx_registry_consul_kv_kinds(ngx_str_t *path, ngx_registry_json_t *root)
{
    ngx_uint_t            kinds;
    ngx_registry_json_t  *pair;

    kinds = 0;

    for (pair = ngx_registry_json_first(root); pair; pair = pair->next) {
        kinds |= ngx_registry_consul_kv_kind(path, pair);
    }

    return kinds;
}


/* Consul matches by prefix, and its UI makes empty keys for folders */

static ngx_uint_t
ngx_registry_consul_kv_kind(ngx_str_t *path, ngx_registry_json_t *pair)
{
    size_t     len;
    ngx_str_t  name;

    name = ngx_registry_rest_text(pair, "Key");
    len = path->len - 1;

    if (name.len == 0 || name.len < len
        || ngx_memcmp(name.data, path->data + 1, len) != 0
        || (name.data[name.len - 1] == '/'
            && ngx_registry_rest_text(pair, "Value").len == 0))
    {
        return 0;
    }

    if (name.len == len) {
        return NGX_REGISTRY_CONSUL_OWN;
    }

    return (len == 0 || name.data[len] == '/') ? NGX_REGISTRY_CONSUL_BELOW : 0;
}
