
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <types/nacos/ngx_registry_nacos_parse.h>


#define NGX_REGISTRY_NACOS_MAX_UNHEALTHY  (1024 * 1024 * sizeof(uint64_t))


static ngx_registry_json_t *ngx_registry_nacos_hosts(ngx_registry_json_t *root);
static ngx_int_t ngx_registry_nacos_instance(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *host,
    ngx_registry_nacos_health_t *health);
static ngx_uint_t ngx_registry_nacos_was_unhealthy(
    ngx_registry_nacos_health_t *health, uint64_t hash);
static int ngx_libc_cdecl ngx_registry_nacos_compare(const void *one,
    const void *two);


ngx_int_t
ngx_registry_nacos_read(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_registry_json_t *root, ngx_registry_nacos_health_t *health)
{
    ngx_int_t             rc;
    ngx_registry_json_t  *hosts, *host;

    hosts = ngx_registry_nacos_hosts(root);

    if (!ngx_registry_rest_is(hosts, ARRAY)) {
        return NGX_DECLINED;
    }

    health->guarded = hosts->child != NULL
                      && ngx_registry_json_flag(ngx_registry_json_get(root,
                                                "reachProtectionThreshold"), 0);

    if (!health->guarded) {
        ngx_registry_buf_free(&health->unhealthy);
        ngx_registry_buf_init(&health->unhealthy,
                              NGX_REGISTRY_NACOS_MAX_UNHEALTHY);
    }

    rc = NGX_OK;

    for (host = hosts->child; host && rc == NGX_OK; host = host->next) {
        rc = ngx_registry_nacos_instance(out, path, host, health);
    }

    if (!health->guarded && health->unhealthy.len) {
        ngx_qsort(health->unhealthy.data,
                  health->unhealthy.len / sizeof(uint64_t), sizeof(uint64_t),
                  ngx_registry_nacos_compare);
    }

    return rc;
}


static ngx_registry_json_t *
ngx_registry_nacos_hosts(ngx_registry_json_t *root)
{
    ngx_registry_json_t  *code;

    code = ngx_registry_json_get(root, "code");

    if (code == NULL) {
        return ngx_registry_json_get(root, "hosts");
    }

    return ngx_registry_json_is(code, "0") ? ngx_registry_json_get(root, "data")
                                           : NULL;
}


static ngx_int_t
ngx_registry_nacos_instance(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_registry_json_t *host, ngx_registry_nacos_health_t *health)
{
    uint64_t             hash;
    ngx_registry_item_t  item;

    ngx_memzero(&item, sizeof(ngx_registry_item_t));

    item.ephemeral = ngx_registry_json_flag(ngx_registry_json_get(host,
                                                               "ephemeral"), 1);

    ngx_registry_rest_key(out, "", *path);
    ngx_registry_rest_key(out, "/",
                          ngx_registry_rest_text(host, "clusterName"));
    ngx_registry_rest_key(out, "/", ngx_registry_rest_text(host, "ip"));
    ngx_registry_rest_key(out, ":", ngx_registry_rest_text(host, "port"));

    hash = ngx_registry_hash_bytes(out->key.data, out->key.len, 0);

    ngx_registry_buf_literal(&out->value, "{");
    ngx_registry_rest_fields(out, "", host);

    if (health->guarded) {

        /*
         * Nacos now calls every instance healthy.  One that was not may have
         * recovered unseen, so it is neither trusted nor written off.
         */

        if (ngx_registry_nacos_was_unhealthy(health, hash)) {
            ngx_registry_rest_name(out, "backup", NULL);
            ngx_registry_buf_literal(&out->value, "true");
        }

    } else if (!ngx_registry_json_flag(ngx_registry_json_get(host, "healthy"),
                                       1))
    {
        if (ngx_registry_buf_append(&health->unhealthy, &hash, sizeof(hash))
            != NGX_OK)
        {
            return NGX_ERROR;
        }

        /* it is Nacos that marks an ephemeral instance, when its beats stop */

        item.overdue = item.ephemeral;
    }

    ngx_registry_buf_literal(&out->value, "}");

    return ngx_registry_rest_emit(out, &item);
}


static ngx_uint_t
ngx_registry_nacos_was_unhealthy(ngx_registry_nacos_health_t *health,
    uint64_t hash)
{
    return health->unhealthy.len
           && bsearch(&hash, health->unhealthy.data,
                      health->unhealthy.len / sizeof(uint64_t),
                      sizeof(uint64_t), ngx_registry_nacos_compare)
              != NULL;
}


static int ngx_libc_cdecl
ngx_registry_nacos_compare(const void *one, const void *two)
{
    const uint64_t  *a = one, *b = two;

    return (*a > *b) - (*a < *b);
}
