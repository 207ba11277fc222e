
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


/*
 * Each address of a record is stored with a copy of its key and metadata,
 * so a small value could otherwise fill any amount of memory.
 */
#define NGX_REGISTRY_MAX_REPORTED   (32 * 1024 * 1024)
#define NGX_REGISTRY_ENDPOINT_COST  128


static ngx_int_t ngx_registry_record_value(ngx_registry_parser_t *rp,
    ngx_str_t value);
static ngx_int_t ngx_registry_parser_emit(ngx_registry_parser_t *rp);


const ngx_str_t  ngx_registry_reason_names[NGX_REGISTRY_REASONS] = {
    ngx_string("admitted"),
    ngx_string("no_address"),
    ngx_string("bad_address"),
    ngx_string("no_port"),
    ngx_string("bad_port"),
    ngx_string("port_zero"),
    ngx_string("unspecified_address"),
    ngx_string("multicast_address"),
    ngx_string("bad_value"),
    ngx_string("too_large"),
    ngx_string("not_allowed"),
    ngx_string("unresolvable"),
    ngx_string("stale"),
    ngx_string("not_ephemeral"),
    ngx_string("superseded"),
    ngx_string("no_match"),
    ngx_string("not_leader"),
    ngx_string("check_failed"),
    ngx_string("static_down")
};


const ngx_str_t  ngx_registry_member_state_names[NGX_REGISTRY_MEMBER_STATES] = {
    ngx_string("up"),
    ngx_string("busy"),
    ngx_string("backup"),
    ngx_string("draining"),
    ngx_string("down")
};


ngx_int_t
ngx_registry_record_parse(ngx_registry_record_conf_t *conf, ngx_str_t *key,
    ngx_str_t *value, ngx_registry_endpoint_pt handler, void *data)
{
    size_t                 i;
    ngx_int_t              rc;
    ngx_registry_parser_t  rp;

    rp.conf = conf;
    rp.formats = conf->format ? conf->format->mask : NGX_REGISTRY_FORMAT_AUTO;
    rp.handler = handler;
    rp.data = data;
    rp.reported = 0;
    rp.priority = -1;
    rp.meta.len = 0;
    rp.meta.pairs = 0;

    ngx_str_set(&rp.key, "");

    if (key->len > NGX_REGISTRY_MAX_KEY || value->len > NGX_REGISTRY_MAX_VALUE)
    {
        return ngx_registry_parser_refuse(&rp, NGX_REGISTRY_TOO_LARGE);
    }

    if (key->len) {
        rp.key = *key;
    }

    for (i = key->len; i && key->data[i - 1] != '/'; i--) { /* void */ }

    rp.leaf.data = rp.key.data + i;
    rp.leaf.len = rp.key.len - i;

    rc = ngx_registry_record_value(&rp, *value);

    if (rc != NGX_ERROR && rp.reported == 0) {
        rc = ngx_registry_parser_refuse(&rp, NGX_REGISTRY_NO_ADDRESS);
    }

    return (rc == NGX_ERROR) ? NGX_ERROR : NGX_OK;
}


static ngx_int_t
ngx_registry_record_value(ngx_registry_parser_t *rp, ngx_str_t value)
{
    ngx_int_t  rc;

    if (value.len == 0) {
        ngx_str_set(&value, "");
    }

    ngx_registry_plain_trim(&value);

    rc = ngx_registry_keyed_parse(rp, &value);

    if (rc == NGX_DECLINED && ngx_registry_record_is_json(&value)) {
        rc = ngx_registry_layout_parse(rp, &value);
    }

    if (rc == NGX_DECLINED) {
        rc = ngx_registry_packed_eventmesh(rp, &value);
    }

    if (rc == NGX_DECLINED) {
        rc = ngx_registry_packed_dolphin(rp, &value);
    }

    if (rc == NGX_DECLINED) {
        rc = ngx_registry_plain_parse(rp, &value);
    }

    return rc;
}


ngx_uint_t
ngx_registry_record_is_json(ngx_str_t *value)
{
    ngx_str_t  rest;

    if (value->len == 0) {
        return 0;
    }

    if (value->data[0] != '[') {
        return value->data[0] == '{' || value->data[0] == '"';
    }

    /* an IPv6 address starts with a bracket too */

    rest.data = value->data + 1;
    rest.len = value->len - 1;

    ngx_registry_plain_trim(&rest);

    return rest.len == 0 || rest.data[0] == '{' || rest.data[0] == '"'
           || rest.data[0] == '[' || rest.data[0] == ']';
}


void
ngx_registry_parser_begin(ngx_registry_parser_t *rp)
{
    static const ngx_registry_endpoint_t  blank = {
        .host = ngx_string(""),
        .port = -1,
        .max_fails = -1,
        .max_conns = -1,
        .fail_timeout = -1
    };

    rp->endpoint = blank;
    rp->rank = 0;
}


/* of the states that a record gives, the least available counts */

void
ngx_registry_parser_state(ngx_registry_parser_t *rp,
    ngx_registry_member_state_e state)
{
    rp->endpoint.state = ngx_max(rp->endpoint.state, state);
}


void
ngx_registry_parser_weight(ngx_registry_parser_t *rp, ngx_str_t *text,
    ngx_uint_t strict)
{
    ngx_int_t  weight;

    weight = ngx_registry_number_weight(text);

    if (weight > 0) {
        rp->endpoint.weight = weight;

    } else if (strict && weight == 0) {
        ngx_registry_parser_state(rp, NGX_REGISTRY_DRAINING);

    } else if (strict) {
        rp->endpoint.reason = NGX_REGISTRY_BAD_VALUE;
    }
}


/* returns NGX_DECLINED if the name is not that of one of nginx's limits */

ngx_int_t
ngx_registry_parser_limit(ngx_registry_parser_t *rp, ngx_str_t *name,
    ngx_str_t *text)
{
    ngx_int_t  n;

    if (ngx_registry_text_is(name, "max_fails")) {
        n = ngx_registry_number_whole(text, NGX_MAX_INT32_VALUE);
        rp->endpoint.max_fails = n;

    } else if (ngx_registry_text_is(name, "max_conns")) {
        n = ngx_registry_number_whole(text, NGX_MAX_INT32_VALUE);
        rp->endpoint.max_conns = n;

    } else if (ngx_registry_text_is(name, "fail_timeout")) {
        n = ngx_registry_number_seconds(text);
        rp->endpoint.fail_timeout = n;

    } else {
        return NGX_DECLINED;
    }

    if (n < 0) {
        rp->endpoint.reason = NGX_REGISTRY_BAD_VALUE;
    }

    return NGX_OK;
}


ngx_int_t
ngx_registry_parser_report(ngx_registry_parser_t *rp)
{
    ngx_registry_reason_e  reason;

    reason = rp->rank ? ngx_registry_address_check(rp)
                      : NGX_REGISTRY_NO_ADDRESS;

    if (rp->endpoint.reason == NGX_REGISTRY_ADMITTED) {
        rp->endpoint.reason = reason;
    }

    return ngx_registry_parser_emit(rp);
}


ngx_int_t
ngx_registry_parser_refuse(ngx_registry_parser_t *rp,
    ngx_registry_reason_e reason)
{
    ngx_registry_parser_begin(rp);

    rp->endpoint.reason = reason;

    return ngx_registry_parser_emit(rp);
}


static ngx_int_t
ngx_registry_parser_emit(ngx_registry_parser_t *rp)
{
    ngx_int_t  rc;

    rc = NGX_OK;

    rp->reported += NGX_REGISTRY_ENDPOINT_COST + rp->key.len + rp->meta.len;

    if (rp->reported > NGX_REGISTRY_MAX_REPORTED) {
        ngx_registry_parser_begin(rp);
        rp->endpoint.reason = NGX_REGISTRY_TOO_LARGE;
        rc = NGX_ABORT;
    }

    /* what is no member may be any secret that shares the path */

    rp->endpoint.meta.data = rp->meta.data;
    rp->endpoint.meta.len = rp->rank ? rp->meta.len : 0;

    if (rp->handler(rp->data, &rp->endpoint) == NGX_ERROR) {
        return NGX_ERROR;
    }

    return rc;
}
