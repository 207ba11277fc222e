
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


/* the producers that pack a value into one line of their own design */


/* places in DolphinScheduler 3.0's list of numbers */
#define NGX_REGISTRY_DOLPHIN_REPORT  7
#define NGX_REGISTRY_DOLPHIN_STATUS  8
#define NGX_REGISTRY_DOLPHIN_WEIGHT  10
#define NGX_REGISTRY_DOLPHIN_FIELDS  13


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
