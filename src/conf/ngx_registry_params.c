
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_params.h>


/* of a parameter, so that a message has room for the cause */
#define NGX_REGISTRY_QUOTED  300


static const ngx_registry_param_t *ngx_registry_param_find(
    const ngx_registry_param_t *param, ngx_str_t *arg, ngx_str_t *value);


ngx_int_t
ngx_registry_params_read(ngx_conf_t *cf, ngx_uint_t first,
    const ngx_registry_param_t *params, void *conf, const char *hint)
{
    uint64_t                     seen, bit;
    ngx_str_t                   *arg, value;
    ngx_uint_t                   i;
    const char                  *fault;
    const ngx_registry_param_t  *param;

    arg = cf->args->elts;
    seen = 0;

    for (i = first; i < cf->args->nelts; i++) {
        param = ngx_registry_param_find(params, &arg[i], &value);

        if (param == NULL) {
            fault = hint;
            goto invalid;
        }

        bit = (uint64_t) 1 << (param - params);

        if ((seen & bit) && !param->repeatable) {
            ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                               "duplicate parameter \"%V\"", &arg[i]);
            return NGX_ERROR;
        }

        seen |= bit;

        fault = param->set(cf, conf, (u_char *) conf + param->offset, &value);

        if (fault) {
            goto invalid;
        }
    }

    return NGX_OK;

invalid:

    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "invalid parameter \"%*s\"%s%s",
                       ngx_min(arg[i].len, NGX_REGISTRY_QUOTED), arg[i].data,
                       fault ? ", " : "", fault ? fault : "");

    return NGX_ERROR;
}


static const ngx_registry_param_t *
ngx_registry_param_find(const ngx_registry_param_t *param, ngx_str_t *arg,
    ngx_str_t *value)
{
    size_t  len;

    for ( /* void */ ; param->set; param++) {
        len = param->name.len;

        if (ngx_strncmp(arg->data, param->name.data, len) != 0) {
            continue;
        }

        *value = *arg;

        if (param->name.data[len - 1] == '=') {
            value->data += len;
            value->len -= len;

            return param;
        }

        if (arg->len == len) {
            return param;
        }
    }

    return NULL;
}


const char *
ngx_registry_param_port(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_int_t  n;

    n = ngx_atoi(value->data, value->len);

    if (n < 1 || n > 65535) {
        return "it must be a port from 1 to 65535";
    }

    *(in_port_t *) field = (in_port_t) n;

    return NULL;
}


const char *
ngx_registry_param_weight(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_int_t  n;

    n = ngx_atofp(value->data, value->len, 2);

    if (n < 1 || n > NGX_REGISTRY_MAX_WEIGHT) {
        return "it must be a number from 0.01 to 10000";
    }

    *(ngx_uint_t *) field = n;

    return NULL;
}


const char *
ngx_registry_param_statuses(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    u_char *statuses = field;

    u_char     *p, *end, *dash, *last;
    ngx_int_t   low, high;

    last = value->data + value->len;

    for (p = value->data; p <= last; p = end + 1) {
        end = ngx_strlchr(p, last, ',');
        end = end ? end : last;
        dash = ngx_strlchr(p, end, '-');

        low = ngx_atoi(p, (dash ? dash : end) - p);
        high = dash ? ngx_atoi(dash + 1, end - dash - 1) : low;

        if (low < 200 || high < low || high >= NGX_REGISTRY_STATUSES) {
            return "it must be statuses or ranges from 200 to 599";
        }

        for ( /* void */ ; low <= high; low++) {
            statuses[low / 8] |= 1 << (low % 8);
        }
    }

    return NULL;
}
