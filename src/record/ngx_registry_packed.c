
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


/* the producers that pack a record into one line of their own design */


#define NGX_REGISTRY_DUBBO_WEIGHT    (100 * NGX_REGISTRY_WEIGHT_UNIT)

/* places in DolphinScheduler 3.0's list of numbers */
#define NGX_REGISTRY_DOLPHIN_REPORT  7
#define NGX_REGISTRY_DOLPHIN_STATUS  8
#define NGX_REGISTRY_DOLPHIN_WEIGHT  10
#define NGX_REGISTRY_DOLPHIN_FIELDS  13


static ngx_uint_t ngx_registry_packed_provider(ngx_registry_parser_t *rp,
    ngx_registry_address_t *a);
static ngx_uint_t ngx_registry_packed_parameter(ngx_registry_parser_t *rp,
    ngx_str_t *name, ngx_str_t *value);


/* the key ends in a percent-encoded URL, and the value means nothing */

ngx_int_t
ngx_registry_packed_dubbo(ngx_registry_parser_t *rp)
{
    u_char                  *p, *last, decoded[NGX_REGISTRY_MAX_KEY];
    ngx_int_t                byte;
    ngx_str_t                url;
    ngx_registry_address_t   a;

    if (!(rp->formats & NGX_REGISTRY_FORMAT_DUBBO)
        || rp->conf->address_field.len
        || !ngx_registry_plain_contains(&rp->leaf, "%3A%2F%2F"))
    {
        return NGX_DECLINED;
    }

    url.data = decoded;
    url.len = 0;
    last = rp->leaf.data + rp->leaf.len;

    for (p = rp->leaf.data; p < last; p += (byte < 0) ? 1 : 3) {
        byte = ngx_registry_text_percent(p, last);
        decoded[url.len++] = (byte < 0) ? *p : (u_char) byte;
    }

    ngx_registry_parser_begin(rp);
    ngx_registry_address_split(&url, &a);

    rp->endpoint.weight = NGX_REGISTRY_DUBBO_WEIGHT;

    /* refused here, so that "port=" cannot make a member of a consumer */

    if (!ngx_registry_packed_provider(rp, &a)) {
        return ngx_registry_parser_refuse(rp, a.port.data
                                              ? NGX_REGISTRY_NO_ADDRESS
                                              : NGX_REGISTRY_NO_PORT);
    }

    ngx_registry_address_offer(rp, &a);

    return ngx_registry_parser_report(rp);
}


/* reads the URL's parameters, and returns whether it is a provider's */

static ngx_uint_t
ngx_registry_packed_provider(ngx_registry_parser_t *rp,
    ngx_registry_address_t *a)
{
    ngx_str_t    query, name, value;
    ngx_uint_t   i;

    static const char *const  others[] = {
        "consumer", "override", "absent", "route", "condition", "script",
        "empty", NULL
    };

    for (i = 0; others[i]; i++) {
        if (ngx_registry_text_is(&a->scheme, others[i])) {
            return 0;
        }
    }

    ngx_str_set(&name, "protocol");
    ngx_registry_meta_add(&rp->meta, &name, &a->scheme);

    query = a->rest;
    (void) ngx_registry_plain_cut(&query, '?');

    while (query.len) {
        value = ngx_registry_plain_cut(&query, '&');
        name = ngx_registry_plain_cut(&value, '=');

        if (!ngx_registry_packed_parameter(rp, &name, &value)) {
            return 0;
        }
    }

    return 1;
}


static ngx_uint_t
ngx_registry_packed_parameter(ngx_registry_parser_t *rp, ngx_str_t *name,
    ngx_str_t *value)
{
    if (ngx_registry_text_is(name, "category")) {
        return ngx_registry_text_is(value, "providers");
    }

    if (ngx_registry_text_is(name, "weight")) {
        ngx_registry_parser_weight(rp, value, 1);

    } else if ((ngx_registry_text_is(name, "disabled")
                && ngx_registry_text_is(value, "true"))
               || (ngx_registry_text_is(name, "enabled")
                   && ngx_registry_text_is(value, "false")))
    {
        ngx_registry_parser_state(rp, NGX_REGISTRY_DOWN);

    } else {
        ngx_registry_meta_add(&rp->meta, name, value);
    }

    return 1;
}


/* "TIME|ADDRESS[|LOAD...]" */

ngx_int_t
ngx_registry_packed_eventmesh(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    size_t                  i;
    int64_t                 heartbeat;
    ngx_str_t               rest, field;
    ngx_registry_address_t  a;

    for (i = 0; i < value->len; i++) {
        if (value->data[i] < '0' || value->data[i] > ':') {
            break;
        }
    }

    if (i == 0 || i == value->len || value->data[i] != '|') {
        return NGX_DECLINED;
    }

    rest = *value;
    field = ngx_registry_plain_cut(&rest, '|');
    heartbeat = ngx_registry_number_time(&field);

    /* "BOOT:COUNTER|OWNER" assigns a partition */

    if (heartbeat < 0 || !(rp->formats & NGX_REGISTRY_FORMAT_EVENTMESH)
        || rp->conf->address_field.len)
    {
        return NGX_OK;
    }

    field = ngx_registry_plain_cut(&rest, '|');

    ngx_registry_parser_begin(rp);
    ngx_registry_address_split(&field, &a);
    ngx_registry_address_offer(rp, &a);

    rp->endpoint.heartbeat = heartbeat;

    return ngx_registry_parser_report(rp);
}


/* numbers parted by commas, with the address in the key */

ngx_int_t
ngx_registry_packed_dolphin(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    int64_t                 heartbeat;
    ngx_str_t               rest, field[NGX_REGISTRY_DOLPHIN_FIELDS];
    ngx_uint_t              i;
    ngx_registry_address_t  a;

    rest = *value;

    for (i = 0; i < NGX_REGISTRY_DOLPHIN_FIELDS; i++) {
        field[i] = ngx_registry_plain_cut(&rest, ',');

        if (field[i].len == 0) {
            return NGX_DECLINED;
        }
    }

    heartbeat = ngx_registry_number_time(&field[NGX_REGISTRY_DOLPHIN_REPORT]);

    if (heartbeat < 0 || memchr(value->data, ':', value->len)) {
        return NGX_DECLINED;
    }

    if (!(rp->formats & NGX_REGISTRY_FORMAT_DOLPHIN)
        || rp->conf->address_field.len
        || ngx_registry_address_in_key(rp, &a) != NGX_OK)
    {
        return NGX_OK;
    }

    ngx_registry_parser_begin(rp);
    ngx_registry_address_offer(rp, &a);
    ngx_registry_parser_weight(rp, &field[NGX_REGISTRY_DOLPHIN_WEIGHT], 0);

    rp->endpoint.heartbeat = heartbeat;

    if (!ngx_registry_text_is(&field[NGX_REGISTRY_DOLPHIN_STATUS], "0")) {
        ngx_registry_parser_state(rp, NGX_REGISTRY_BUSY);
    }

    return ngx_registry_parser_report(rp);
}
