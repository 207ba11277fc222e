
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_json.h>
#include <base/ngx_registry_text.h>
#include <mirror/ngx_registry_rules.h>


/* the input is "key\nvalue" */


#define require(condition)  if (!(condition)) { abort(); }


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


static ngx_str_t  formats[] = {
    ngx_string("json"), ngx_string("plain"), ngx_string("dolphinscheduler"),
    ngx_string("eventmesh"), ngx_string("patroni"), ngx_string("skydns"),
    ngx_string("upsync"), ngx_string("apisix")
};


static ngx_registry_record_conf_t  confs[] = {
    { .format = NULL },
    { .endpoint = ngx_string("http"), .default_port = 80 },
    { .endpoint = ngx_string("tri"), .port = 80 },
    { .endpoint = ngx_string("outside/pulsar") },
    { .time_field = ngx_string("version"), .port_field = ngx_string("ttl") },
    { .address_field = ngx_string("nodes.0.address"),
      .weight_field = ngx_string("metadata.weight") }
};


static ngx_str_t
copy(const uint8_t *data, size_t len)
{
    ngx_str_t  text;

    text.len = len;
    text.data = malloc(len ? len : 1);
    require(text.data);

    ngx_memcpy(text.data, data, len);

    return text;
}


/* clean text is what cleaning leaves as it is */

static void
require_clean(ngx_str_t *text)
{
    u_char  *again;

    again = malloc(text->len + 1);
    require(again);

    require(ngx_registry_text_clean(again, text->len, text)
            == again + text->len);
    require(ngx_memcmp(again, text->data, text->len) == 0);

    free(again);
}


static ngx_int_t
check_endpoint(void *data, ngx_registry_endpoint_t *ep)
{
    char             host[NGX_REGISTRY_MAX_HOST + 1];
    ngx_str_t        rest, name, value;
    struct in_addr   number;

    (*(ngx_uint_t *) data)++;

    require(ep->reason <= NGX_REGISTRY_TOO_LARGE);
    require(ep->state < NGX_REGISTRY_MEMBER_STATES);
    require(ep->host.len <= NGX_REGISTRY_MAX_HOST);
    require(ep->weight <= NGX_REGISTRY_MAX_WEIGHT);
    require(ep->meta.len <= NGX_REGISTRY_MAX_META);
    require(ep->heartbeat >= 0);

    require_clean(&ep->host);

    rest = ep->meta;

    while (ngx_registry_meta_next(&rest, &name, &value) == NGX_OK) {
        require(name.len && value.data[value.len] == '\0');
        require_clean(&name);
        require_clean(&value);
    }

    if (ep->reason != NGX_REGISTRY_ADMITTED) {
        return NGX_OK;
    }

    require(ep->host.len && ep->port > 0 && ep->port <= 65535);
    require(ngx_registry_ip_check(&ep->ip) == NGX_REGISTRY_ADMITTED);

    ngx_memcpy(host, ep->host.data, ep->host.len);
    host[ep->host.len] = '\0';

    /* no resolver may take a name for a number */

    require(ep->ip.version || !inet_aton(host, &number));

    return NGX_OK;
}


static void
check_record(ngx_registry_record_conf_t *conf, ngx_str_t *key, ngx_str_t *value)
{
    ngx_uint_t  calls;

    calls = 0;

    require(ngx_registry_record_parse(conf, key, value, check_endpoint, &calls)
            == NGX_OK);
    require(calls);
}


/* the value as rules, which are then asked about their own row */

static void
check_rules(ngx_str_t *key, ngx_str_t *value)
{
    ngx_uint_t              i;
    ngx_registry_row_t     *row;
    ngx_registry_item_t     item = { .key = *key, .value = *value };
    ngx_registry_rules_t   *rules;
    ngx_registry_ruling_t   ruling;

    item.key.len = ngx_min(key->len, NGX_REGISTRY_MAX_KEY);

    row = ngx_registry_rules_row(&item);
    require(row && row->meta_len <= NGX_REGISTRY_MAX_META);

    rules = ngx_registry_rules_create(&row, 1);
    require(rules && rules->shared <= NGX_REGISTRY_SHARE_WHOLE);

    for (i = 0; i < rules->count; i++) {
        require(rules->items[i].text.len <= NGX_REGISTRY_RULE_LEN);
        require_clean(&rules->items[i].text);
    }

    ngx_registry_rules_apply(rules, row, ngx_registry_row_ips(row), &ruling);
    require(ruling.weight <= NGX_REGISTRY_MAX_WEIGHT);

    ngx_registry_rules_free(rules);
    free(row);
}


static void
check_text(ngx_str_t *text, size_t size)
{
    ngx_str_t                out;
    ngx_registry_buf_t       b;
    ngx_registry_json_doc_t  doc;

    out.data = malloc(size + 1);
    require(out.data);

    out.len = ngx_registry_text_redact(out.data, size, text) - out.data;

    require(out.len <= size);
    require_clean(&out);
    free(out.data);

    ngx_registry_buf_init(&b, 6 * text->len + 2);
    require(ngx_registry_text_json(&b, text) == NGX_OK);

    out.data = b.data;
    out.len = b.len;

    require_clean(&out);
    require(ngx_registry_json_parse(&doc, &out) == NGX_OK);

    ngx_registry_json_free(&doc);
    ngx_registry_buf_free(&b);
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t                      n;
    ngx_str_t                   key, value;
    const uint8_t              *newline;
    ngx_registry_record_conf_t  pinned = { 0 };

    newline = memchr(data, '\n', size);
    n = newline ? (size_t) (newline - data) + 1 : 0;

    key = copy(data, n ? n - 1 : 0);
    value = copy(data + n, size - n);

    for (n = 0; n < sizeof(confs) / sizeof(confs[0]); n++) {
        check_record(&confs[n], &key, &value);
    }

    n = size % (sizeof(formats) / sizeof(formats[0]));
    pinned.format = ngx_registry_format_find(&formats[n]);

    check_record(&pinned, &key, &value);

    check_rules(&key, &value);
    check_text(&key, size % 64);
    check_text(&value, 4 * value.len);

    free(key.data);
    free(value.data);

    return 0;
}
