
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <types/consul/ngx_registry_consul_parse.h>


static ngx_int_t ngx_registry_consul_instance(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *entry);
static void ngx_registry_consul_health(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *entry);
static void ngx_registry_consul_beats(ngx_registry_item_t *item,
    ngx_registry_json_t *checks);
static void ngx_registry_consul_metadata(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *service, ngx_registry_json_t *node);


ngx_int_t
ngx_registry_consul_read_health(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_registry_json_t *root)
{
    ngx_int_t             rc;
    ngx_registry_json_t  *entry;

    if (!ngx_registry_rest_is(root, ARRAY)) {
        return NGX_DECLINED;
    }

    rc = NGX_OK;

    for (entry = root->child; entry && rc == NGX_OK; entry = entry->next) {
        rc = ngx_registry_consul_instance(out, path, entry);
    }

    return rc;
}


static ngx_int_t
ngx_registry_consul_instance(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_registry_json_t *entry)
{
    ngx_registry_item_t   item;
    ngx_registry_json_t  *service, *node, *host, *port;

    service = ngx_registry_json_get(entry, "Service");
    node = ngx_registry_json_get(entry, "Node");

    if (service == NULL) {
        return NGX_DECLINED;
    }

    ngx_memzero(&item, sizeof(ngx_registry_item_t));

    (void) ngx_registry_json_integer(ngx_registry_json_get(service,
                                                           "CreateIndex"),
                                     &item.created);

    ngx_registry_consul_beats(&item, ngx_registry_json_get(entry, "Checks"));

    ngx_registry_rest_key(out, "", *path);
    ngx_registry_rest_key(out, "/", ngx_registry_rest_text(node, "Node"));
    ngx_registry_rest_key(out, "/", ngx_registry_rest_text(service, "ID"));

    host = ngx_registry_json_get(service, "Address");

    if (ngx_registry_json_text(host).len == 0) {
        host = ngx_registry_json_get(node, "Address");
    }

    /* Consul writes 0 for a service that was registered without a port */

    port = ngx_registry_json_get(service, "Port");

    if (ngx_registry_json_is(port, "0")) {
        port = NULL;
    }

    ngx_registry_buf_literal(&out->value, "{");
    ngx_registry_rest_field(out, "host", host);
    ngx_registry_rest_field(out, "port", port);
    ngx_registry_consul_health(out, entry);
    ngx_registry_consul_metadata(out, service, node);
    ngx_registry_buf_literal(&out->value, "}");

    return ngx_registry_rest_emit(out, &item);
}


static void
ngx_registry_consul_health(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *entry)
{
    const char                   *level;
    ngx_registry_json_t          *check, *status, *weight;
    ngx_registry_member_state_e   state;

    level = "Service.Weights.Passing";
    state = NGX_REGISTRY_UP;

    for (check = ngx_registry_json_first(ngx_registry_json_get(entry,
                                                               "Checks"));
         check;
         check = check->next)
    {
        status = ngx_registry_json_get(check, "Status");

        if (ngx_registry_json_is(status, "warning")) {
            level = "Service.Weights.Warning";

        } else if (!ngx_registry_json_is(status, "passing")) {
            state = NGX_REGISTRY_DOWN;
        }
    }

    weight = ngx_registry_json_path(entry, level);

    if (ngx_registry_json_is(weight, "0")) {
        state = NGX_REGISTRY_DOWN;
        weight = NULL;
    }

    ngx_registry_rest_field(out, "weight", weight);
    ngx_registry_rest_state(out, state);
}


/*
 * A TTL check is a lease.  An agent that restarts makes an old one critical
 * with no output, which is also what its owner can do on purpose.
 */

static void
ngx_registry_consul_beats(ngx_registry_item_t *item,
    ngx_registry_json_t *checks)
{
    ngx_str_t             output;
    ngx_uint_t            ttl, failed;
    ngx_registry_json_t  *check, *status;

    static ngx_str_t      expired = ngx_string("TTL expired");

    failed = 0;

    for (check = ngx_registry_json_first(checks); check; check = check->next) {
        ttl = ngx_registry_json_is(ngx_registry_json_get(check, "Type"), "ttl");
        status = ngx_registry_json_get(check, "Status");
        output = ngx_registry_rest_text(check, "Output");
        output.len = ngx_min(output.len, expired.len);

        item->beating |= ttl;

        if (ngx_registry_json_is(status, "critical")) {
            item->overdue = 1;
            item->guessed |= (output.len == 0);

            failed |= !ttl
                      || (output.len
                          && !ngx_registry_str_eq(&output, &expired));
        }
    }

    item->overdue &= !failed;
}


/* a name in Meta cannot hold a dot, so it never meets one of the others */

static void
ngx_registry_consul_metadata(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *service, ngx_registry_json_t *node)
{
    ngx_str_t             name;
    ngx_registry_json_t  *tag;

    ngx_registry_rest_name(out, "metadata", NULL);
    ngx_registry_buf_literal(&out->value, "{");

    ngx_registry_rest_fields(out, "", ngx_registry_json_get(service, "Meta"));

    for (tag = ngx_registry_json_first(ngx_registry_json_get(service, "Tags"));
         tag;
         tag = tag->next)
    {
        name = ngx_registry_json_text(tag);

        ngx_registry_rest_name(out, "tag.", &name);
        ngx_registry_buf_literal(&out->value, "true");
    }

    ngx_registry_rest_field(out, "node.name",
                            ngx_registry_json_get(node, "Node"));
    ngx_registry_rest_fields(out, "node.meta.",
                             ngx_registry_json_get(node, "Meta"));

    ngx_registry_buf_literal(&out->value, "}");
}
