
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <types/nacos/ngx_registry_nacos_parse.h>


#define NGX_REGISTRY_NACOS_MAX_UNHEALTHY  (1024 * 1024 * sizeof(uint64_t))

/* twice what Nacos allows */
#define NGX_REGISTRY_NACOS_MAX_NAME       1024

#define ngx_registry_nacos_healthy(host)                                      \
    ngx_registry_json_flag(ngx_registry_json_get(host, "healthy"), 1)


static ngx_registry_json_t *ngx_registry_nacos_hosts(ngx_registry_json_t *root);
static ngx_uint_t ngx_registry_nacos_revived(ngx_registry_json_t *hosts,
    ngx_registry_nacos_health_t *health);
static ngx_int_t ngx_registry_nacos_instance(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *host,
    ngx_registry_nacos_health_t *health);
static uint64_t ngx_registry_nacos_hash(ngx_str_t ip, ngx_str_t port);
static void ngx_registry_nacos_forget(ngx_registry_nacos_health_t *health);
static void ngx_registry_nacos_sort(ngx_registry_nacos_health_t *health);
static ngx_uint_t ngx_registry_nacos_was_unhealthy(
    ngx_registry_nacos_health_t *health, ngx_registry_json_t *host);
static int ngx_libc_cdecl ngx_registry_nacos_compare(const void *one,
    const void *two);


ngx_int_t
ngx_registry_nacos_read(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_registry_json_t *root, ngx_registry_nacos_health_t *health)
{
    ngx_int_t             rc;
    ngx_registry_json_t  *hosts, *host, *flag;

    hosts = ngx_registry_nacos_hosts(root);

    if (!ngx_registry_rest_is(hosts, ARRAY)) {
        return NGX_DECLINED;
    }

    flag = ngx_registry_json_get(root, "reachProtectionThreshold");

    /* v3 has no flag either, but no statuses to check a suspicion with */

    health->suspect = flag == NULL && !health->pushed
                      && ngx_registry_json_get(root, "hosts") == hosts
                      && ngx_registry_nacos_revived(hosts, health);

    health->guarded = health->suspect
                      ? health->verified
                      : hosts->child && ngx_registry_json_flag(flag, 0);

    if (!health->guarded && !health->suspect) {
        ngx_registry_nacos_forget(health);
    }

    rc = NGX_OK;

    for (host = hosts->child; host && rc == NGX_OK; host = host->next) {
        rc = ngx_registry_nacos_instance(out, path, host, health);
    }

    ngx_registry_nacos_sort(health);

    return rc;
}


/* gRPC and v1 give names; v3 gives objects, also of groups with like names */

ngx_int_t
ngx_registry_nacos_read_names(ngx_registry_json_t *root, ngx_str_t *group,
    ngx_registry_nacos_name_pt handler, void *data)
{
    int64_t               count;
    ngx_str_t             name, owner;
    ngx_uint_t            n;
    ngx_registry_json_t  *page, *list, *node;

    page = ngx_registry_json_get(root, "data");

    if (page) {
        list = ngx_registry_json_get(page, "pageItems");
        node = ngx_registry_json_get(page, "totalCount");

    } else {
        list = ngx_registry_json_get(root, "serviceNames");
        list = list ? list : ngx_registry_json_get(root, "doms");
        node = ngx_registry_json_get(root, "count");
    }

    if (!ngx_registry_rest_is(list, ARRAY)) {
        return NGX_DECLINED;
    }

    count = 0;

    (void) ngx_registry_json_integer(node, &count);

    for (node = list->child, n = 1; node; node = node->next, n++) {

        if (count > NGX_REGISTRY_NACOS_MAX_NAMES
            || n > NGX_REGISTRY_NACOS_MAX_NAMES)
        {
            return NGX_ABORT;
        }

        name = page ? ngx_registry_rest_text(node, "name")
                    : ngx_registry_json_text(node);
        owner = page ? ngx_registry_rest_text(node, "groupName") : *group;

        if (name.len == 0 || name.len > NGX_REGISTRY_NACOS_MAX_NAME
            || memchr(name.data, '/', name.len) != NULL
            || !ngx_registry_str_eq(&owner, group))
        {
            continue;
        }

        if (handler(data, &name) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


ngx_uint_t
ngx_registry_nacos_is_listing(ngx_str_t *body)
{
    ngx_uint_t               found;
    ngx_registry_json_doc_t  doc;

    if (ngx_registry_json_parse(&doc, body) != NGX_OK) {
        return 0;
    }

    found = (ngx_registry_nacos_hosts(doc.root) != NULL);

    ngx_registry_json_free(&doc);

    return found;
}


/* {"ips": ["10.0.0.1:80_true", "10.0.0.2:80_false"]} */

void
ngx_registry_nacos_read_statuses(ngx_registry_json_t *root,
    ngx_registry_nacos_health_t *health)
{
    u_char               *colon;
    size_t                len;
    uint64_t              hash;
    ngx_str_t             ip, port;
    ngx_registry_json_t  *node;

    static const ngx_str_t  end = ngx_string("_false");

    ngx_registry_nacos_forget(health);

    for (node = ngx_registry_json_first(ngx_registry_json_get(root, "ips"));
         node;
         node = node->next)
    {
        if (node->text.len < end.len) {
            continue;
        }

        len = node->text.len - end.len;
        colon = memrchr(node->text.data, ':', len);

        if (colon == NULL
            || ngx_memcmp(node->text.data + len, end.data, end.len) != 0)
        {
            continue;
        }

        ip.data = node->text.data;
        ip.len = colon - ip.data;

        port.data = colon + 1;
        port.len = len - ip.len - 1;

        hash = ngx_registry_nacos_hash(ip, port);

        /* one that there is no room for is believed to be healthy */

        (void) ngx_registry_buf_append(&health->unhealthy, &hash, sizeof(hash));
    }

    ngx_registry_nacos_sort(health);

    health->verified = 1;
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


/* a recovery looks just like a threshold that is reached */

static ngx_uint_t
ngx_registry_nacos_revived(ngx_registry_json_t *hosts,
    ngx_registry_nacos_health_t *health)
{
    ngx_uint_t            revived;
    ngx_registry_json_t  *host;

    revived = 0;

    for (host = hosts->child; host; host = host->next) {

        if (!ngx_registry_nacos_healthy(host)) {
            return 0;
        }

        revived |= ngx_registry_nacos_was_unhealthy(health, host);
    }

    return revived;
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

    ngx_registry_buf_literal(&out->value, "{");
    ngx_registry_rest_fields(out, "", host);

    if (health->guarded || health->suspect) {

        /*
         * Nacos now calls every instance healthy.  One that was not may have
         * recovered unseen, so it is neither trusted nor written off.
         */

        if (ngx_registry_nacos_was_unhealthy(health, host)) {
            ngx_registry_rest_name(out, "backup", NULL);
            ngx_registry_buf_literal(&out->value, "true");
        }

    } else if (!ngx_registry_nacos_healthy(host)) {
        hash = ngx_registry_nacos_hash(ngx_registry_rest_text(host, "ip"),
                                       ngx_registry_rest_text(host, "port"));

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


static uint64_t
ngx_registry_nacos_hash(ngx_str_t ip, ngx_str_t port)
{
    return ngx_registry_hash_bytes(port.data, port.len,
                                   ngx_registry_hash_bytes(ip.data, ip.len, 0));
}


static void
ngx_registry_nacos_forget(ngx_registry_nacos_health_t *health)
{
    ngx_registry_buf_free(&health->unhealthy);
    ngx_registry_buf_init(&health->unhealthy, NGX_REGISTRY_NACOS_MAX_UNHEALTHY);

    health->verified = 0;
}


static void
ngx_registry_nacos_sort(ngx_registry_nacos_health_t *health)
{
    if (health->unhealthy.len) {
        ngx_qsort(health->unhealthy.data,
                  health->unhealthy.len / sizeof(uint64_t), sizeof(uint64_t),
                  ngx_registry_nacos_compare);
    }
}


static ngx_uint_t
ngx_registry_nacos_was_unhealthy(ngx_registry_nacos_health_t *health,
    ngx_registry_json_t *host)
{
    uint64_t  hash;

    if (health->unhealthy.len == 0) {
        return 0;
    }

    hash = ngx_registry_nacos_hash(ngx_registry_rest_text(host, "ip"),
                                   ngx_registry_rest_text(host, "port"));

    return bsearch(&hash, health->unhealthy.data,
                   health->unhealthy.len / sizeof(uint64_t), sizeof(uint64_t),
                   ngx_registry_nacos_compare)
           != NULL;
}


static int ngx_libc_cdecl
ngx_registry_nacos_compare(const void *one, const void *two)
{
    const uint64_t  *a = one, *b = two;

    return (*a > *b) - (*a < *b);
}
