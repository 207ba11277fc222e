
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>
#include <mirror/ngx_registry_long_key.h>
#include <types/rest/ngx_registry_rest_parse.h>


static void ngx_registry_rest_key_add(ngx_registry_buf_t *key, const u_char *p,
    size_t len);


void
ngx_registry_rest_out_init(ngx_registry_rest_out_t *out,
    ngx_registry_rest_item_pt handler, void *data)
{
    ngx_registry_buf_init(&out->key, NGX_REGISTRY_LONG_KEY);
    ngx_registry_buf_init(&out->value, NGX_REGISTRY_MAX_VALUE);
    ngx_registry_buf_init(&out->name, NGX_REGISTRY_MAX_VALUE);

    out->handler = handler;
    out->data = data;
}


void
ngx_registry_rest_out_free(ngx_registry_rest_out_t *out)
{
    ngx_registry_buf_free(&out->key);
    ngx_registry_buf_free(&out->value);
    ngx_registry_buf_free(&out->name);
}


void
ngx_registry_rest_key(ngx_registry_rest_out_t *out, const char *separator,
    ngx_str_t part)
{
    ngx_registry_rest_key_add(&out->key, (const u_char *) separator,
                              ngx_strlen(separator));
    ngx_registry_rest_key_add(&out->key, part.data, part.len);
}


/* what does not fit in the head goes into the digest that follows it */

static void
ngx_registry_rest_key_add(ngx_registry_buf_t *key, const u_char *p, size_t len)
{
    size_t    n;
    uint64_t  digest;

    digest = 0;

    if (len && key->len == NGX_REGISTRY_LONG_KEY) {
        key->len = NGX_REGISTRY_KEY_HEAD;
        ngx_memcpy(&digest, key->data + key->len, sizeof(digest));
    }

    n = ngx_min(len, NGX_REGISTRY_KEY_HEAD - key->len);

    ngx_registry_buf_append(key, p, n);

    if (n < len) {
        digest = ngx_registry_hash_bytes(p + n, len - n, digest);
        ngx_registry_buf_append(key, &digest, sizeof(digest));
    }
}


void
ngx_registry_rest_name(ngx_registry_rest_out_t *out, const char *prefix,
    ngx_str_t *name)
{
    ngx_str_t  whole;

    if (out->value.len && out->value.data[out->value.len - 1] != '{') {
        ngx_registry_buf_literal(&out->value, ",");
    }

    out->name.len = 0;

    ngx_registry_buf_append(&out->name, prefix, ngx_strlen(prefix));

    if (name) {
        ngx_registry_buf_append(&out->name, name->data, name->len);
    }

    whole.data = out->name.data;
    whole.len = out->name.len;

    ngx_registry_text_json(&out->value, &whole);
    ngx_registry_buf_literal(&out->value, ":");
}


void
ngx_registry_rest_field(ngx_registry_rest_out_t *out, const char *name,
    ngx_registry_json_t *node)
{
    if (node) {
        ngx_registry_rest_name(out, name, NULL);
        ngx_registry_json_write(&out->value, node);
    }
}


void
ngx_registry_rest_fields(ngx_registry_rest_out_t *out, const char *prefix,
    ngx_registry_json_t *object)
{
    ngx_registry_json_t  *node;

    if (!ngx_registry_rest_is(object, OBJECT)) {
        return;
    }

    for (node = object->child; node; node = node->next) {
        ngx_registry_rest_name(out, prefix, &node->name);
        ngx_registry_json_write(&out->value, node);
    }
}


void
ngx_registry_rest_state(ngx_registry_rest_out_t *out,
    ngx_registry_member_state_e state)
{
    ngx_str_t  name;

    name = ngx_registry_member_state_names[state];

    ngx_registry_rest_name(out, "state", NULL);
    ngx_registry_text_json(&out->value, &name);
}


ngx_int_t
ngx_registry_rest_emit(ngx_registry_rest_out_t *out, ngx_registry_item_t *item)
{
    ngx_int_t  rc;

    if (out->key.failed
        || out->value.failed != out->value.overflow
        || out->name.failed != out->name.overflow)
    {
        return NGX_ERROR;
    }

    item->too_large = out->value.failed || out->name.failed;

    item->key.data = out->key.data;
    item->key.len = out->key.len;
    item->value.data = out->value.data;
    item->value.len = item->too_large ? 0 : out->value.len;

    rc = out->handler(out->data, item);

    ngx_registry_buf_reset(&out->key);
    ngx_registry_buf_reset(&out->value);
    ngx_registry_buf_reset(&out->name);

    return rc;
}
