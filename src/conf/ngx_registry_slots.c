
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_conf.h>


/* the values of directives in a "registry" block */


#define NGX_REGISTRY_MAX_TIMEOUT  (24 * 60 * 60 * 1000)


char *
ngx_registry_time_slot(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_int_t    time;
    ngx_str_t   *value;
    ngx_msec_t  *field, *min;

    field = (ngx_msec_t *) ((char *) conf + cmd->offset);
    min = cmd->post;

    if (*field != NGX_CONF_UNSET_MSEC) {
        return "is duplicate";
    }

    value = cf->args->elts;
    time = ngx_parse_time(&value[1], 0);

    if (time < (ngx_int_t) *min || time > NGX_REGISTRY_MAX_TIMEOUT) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid value \"%V\" in \"%V\" directive, it must "
                           "be a time from %Mms to 1d",
                           &value[1], &cmd->name, *min);
        return NGX_CONF_ERROR;
    }

    *field = time;

    return NGX_CONF_OK;
}


char *
ngx_registry_text_slot(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t  *value;

    value = cf->args->elts;

    if (value[1].len == 0) {
        return "has an empty value";
    }

    return ngx_conf_set_str_slot(cf, cmd, conf);
}


char *
ngx_registry_secret_slot(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t              *value;
    ngx_registry_secret_t  *secret;

    secret = (ngx_registry_secret_t *) ((char *) conf + cmd->offset);

    if (secret->path.len) {
        return "is duplicate";
    }

    value = cf->args->elts;

    return (ngx_registry_secret_load(cf, secret, &value[1]) == NGX_OK)
           ? NGX_CONF_OK : NGX_CONF_ERROR;
}


char *
ngx_registry_resolver_slot(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_registry_t *registry = conf;

    ngx_int_t    rc;
    ngx_str_t   *value, text;
    ngx_uint_t   i;
    ngx_addr_t  *addr;

    value = cf->args->elts;

    for (i = 1; i < cf->args->nelts; i++) {
        addr = ngx_array_push(&registry->resolvers);
        if (addr == NULL) {
            return NGX_CONF_ERROR;
        }

        text = value[i];

        if (text.len > 2 && text.data[0] == '['
            && text.data[text.len - 1] == ']')
        {
            text.data++;
            text.len -= 2;
        }

        rc = ngx_parse_addr_port(cf->pool, addr, text.data, text.len);

        if (rc != NGX_OK) {
            ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                               "invalid resolver \"%V\", it must be an IP "
                               "address with an optional port", &value[i]);
            return NGX_CONF_ERROR;
        }

        if (ngx_inet_get_port(addr->sockaddr) == 0) {
            ngx_inet_set_port(addr->sockaddr, 53);
        }
    }

    return NGX_CONF_OK;
}
