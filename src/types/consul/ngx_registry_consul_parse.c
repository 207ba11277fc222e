
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <base/ngx_registry_text.h>
#include <record/ngx_registry_parser.h>
#include <types/consul/ngx_registry_consul_parse.h>


/* what the tags that nginx-upsync reads have set */

typedef struct {
    ngx_str_t                     weight;
    ngx_str_t                     max_fails;
    ngx_str_t                     fail_timeout;
    ngx_registry_member_state_e   state;
} ngx_registry_consul_settings_t;


static ngx_int_t ngx_registry_consul_instance(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *entry);
static void ngx_registry_consul_ports(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *service);
static void ngx_registry_consul_settings(ngx_registry_consul_settings_t *set,
    ngx_registry_json_t *tags);
static ngx_uint_t ngx_registry_consul_split(ngx_registry_json_t *tag,
    ngx_str_t *name, ngx_str_t *value);
static void ngx_registry_consul_setting(ngx_registry_rest_out_t *out,
    const char *name, ngx_str_t *value);
static void ngx_registry_consul_health(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *entry, ngx_registry_consul_settings_t *set);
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
    ngx_registry_item_t              item;
    ngx_registry_json_t             *service, *node, *host;
    ngx_registry_consul_settings_t   set;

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
    ngx_registry_consul_settings(&set, ngx_registry_json_get(service, "Tags"));

    if (set.state == NGX_REGISTRY_DOWN) {
        item.overdue = 0;
    }

    ngx_registry_rest_key(out, "", *path);
    ngx_registry_rest_key(out, "/", ngx_registry_rest_text(node, "Node"));
    ngx_registry_rest_key(out, "/", ngx_registry_rest_text(service, "ID"));

    host = ngx_registry_json_get(service, "Address");

    if (ngx_registry_json_text(host).len == 0) {
        host = ngx_registry_json_get(node, "Address");
    }

    ngx_registry_buf_literal(&out->value, "{");
    ngx_registry_rest_field(out, "host", host);
    ngx_registry_consul_ports(out, service);
    ngx_registry_consul_health(out, entry, &set);
    ngx_registry_consul_setting(out, "max_fails", &set.max_fails);
    ngx_registry_consul_setting(out, "fail_timeout", &set.fail_timeout);
    ngx_registry_consul_metadata(out, service, node);
    ngx_registry_buf_literal(&out->value, "}");

    return ngx_registry_rest_emit(out, &item);
}


static void
ngx_registry_consul_ports(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *service)
{
    ngx_str_t             name;
    ngx_registry_json_t  *port, *named, *number;

    port = ngx_registry_json_get(service, "Port");
    named = ngx_registry_json_first(ngx_registry_json_get(service, "Ports"));

    if (named) {
        ngx_registry_rest_name(out, "ports", NULL);
        ngx_registry_buf_literal(&out->value, "{");

        for ( /* void */ ; named; named = named->next) {
            name = ngx_registry_rest_text(named, "Name");
            number = ngx_registry_json_get(named, "Port");

            ngx_registry_rest_name(out, "", &name);
            ngx_registry_json_write(&out->value, number);

            if (ngx_registry_json_flag(ngx_registry_json_get(named, "Default"),
                                       0))
            {
                port = number;
            }
        }

        ngx_registry_buf_literal(&out->value, "}");
    }

    /* Consul writes 0 for a service that was registered without a port */

    if (!ngx_registry_json_is(port, "0")) {
        ngx_registry_rest_field(out, "port", port);
    }
}


/*
 * Tags are free text that other programs read too.  So, as in nginx-upsync,
 * one with an invalid value sets nothing, and the last valid one counts.
 */

static void
ngx_registry_consul_settings(ngx_registry_consul_settings_t *set,
    ngx_registry_json_t *tags)
{
    ngx_str_t             name, value;
    ngx_registry_json_t  *tag;

    ngx_memzero(set, sizeof(ngx_registry_consul_settings_t));

    for (tag = ngx_registry_json_first(tags); tag; tag = tag->next) {

        if (ngx_registry_json_is(tag, "down")) {
            set->state = NGX_REGISTRY_DOWN;

        } else if (ngx_registry_json_is(tag, "backup")) {
            set->state = ngx_max(set->state, NGX_REGISTRY_BACKUP);
        }

        if (!ngx_registry_consul_split(tag, &name, &value) || value.len == 0) {
            continue;
        }

        if (ngx_registry_text_is(&name, "weight")
            && ngx_registry_number_weight(&value) > 0)
        {
            set->weight = value;

        } else if (ngx_registry_text_is(&name, "max_fails")
                   && ngx_registry_number_whole(&value, NGX_MAX_INT32_VALUE)
                      >= 0)
        {
            set->max_fails = value;

        } else if (ngx_registry_text_is(&name, "fail_timeout")
                   && ngx_registry_number_seconds(&value) >= 0)
        {
            set->fail_timeout = value;
        }
    }
}


/* whether the tag is "name=value" */

static ngx_uint_t
ngx_registry_consul_split(ngx_registry_json_t *tag, ngx_str_t *name,
    ngx_str_t *value)
{
    *value = tag->text;
    *name = ngx_registry_plain_cut(value, '=');

    return name->len && name->len < tag->text.len;
}


static void
ngx_registry_consul_setting(ngx_registry_rest_out_t *out, const char *name,
    ngx_str_t *value)
{
    if (value->len) {
        ngx_registry_rest_name(out, name, NULL);
        ngx_registry_text_json(&out->value, value);
    }
}


static void
ngx_registry_consul_health(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *entry, ngx_registry_consul_settings_t *set)
{
    ngx_uint_t                    warns;
    ngx_registry_json_t          *check, *status, *weight;
    ngx_registry_member_state_e   state;

    warns = 0;
    state = set->state;

    for (check = ngx_registry_json_first(ngx_registry_json_get(entry,
                                                               "Checks"));
         check;
         check = check->next)
    {
        status = ngx_registry_json_get(check, "Status");

        if (ngx_registry_json_is(status, "warning")) {
            warns = 1;

        } else if (!ngx_registry_json_is(status, "passing")) {
            state = NGX_REGISTRY_DOWN;
        }
    }

    weight = ngx_registry_json_path(entry, warns ? "Service.Weights.Warning"
                                                 : "Service.Weights.Passing");

    if (ngx_registry_json_is(weight, "0")) {
        state = NGX_REGISTRY_DOWN;
        weight = NULL;
    }

    if (set->weight.len && !warns) {
        ngx_registry_consul_setting(out, "weight", &set->weight);

    } else {
        ngx_registry_rest_field(out, "weight", weight);
    }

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


/*
 * A name in Meta cannot hold a dot, so it never meets one of the others.  Of
 * equal names the first counts, and the last pairs go if there are too many.
 */

static void
ngx_registry_consul_metadata(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *service, ngx_registry_json_t *node)
{
    ngx_str_t             name, value;
    ngx_registry_json_t  *tags, *tag;

    tags = ngx_registry_json_first(ngx_registry_json_get(service, "Tags"));

    ngx_registry_rest_name(out, "metadata", NULL);
    ngx_registry_buf_literal(&out->value, "{");

    ngx_registry_rest_fields(out, "", ngx_registry_json_get(service, "Meta"));

    for (tag = tags; tag; tag = tag->next) {
        if (!ngx_registry_consul_split(tag, &name, &value)) {
            ngx_registry_rest_name(out, "tag.", &tag->text);
            ngx_registry_buf_literal(&out->value, "true");
        }
    }

    ngx_registry_rest_field(out, "node.name",
                            ngx_registry_json_get(node, "Node"));
    ngx_registry_rest_fields(out, "node.meta.",
                             ngx_registry_json_get(node, "Meta"));

    for (tag = tags; tag; tag = tag->next) {
        if (ngx_registry_consul_split(tag, &name, &value)) {
            ngx_registry_rest_name(out, "tag.", &name);
            ngx_registry_text_json(&out->value, &value);
        }
    }

    /* whole as well, which tells "env=a" from "env=b" where both are there */

    for (tag = tags; tag; tag = tag->next) {
        if (ngx_registry_consul_split(tag, &name, &value)
            && !ngx_registry_text_secret(&name))
        {
            ngx_registry_rest_name(out, "tag.", &tag->text);
            ngx_registry_buf_literal(&out->value, "true");
        }
    }

    ngx_registry_buf_literal(&out->value, "}");
}
