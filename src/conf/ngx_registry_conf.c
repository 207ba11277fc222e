
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_conf.h>


ngx_conf_enum_t  ngx_registry_protocols[] = {
    { ngx_string("auto"), NGX_REGISTRY_PROTOCOL_AUTO },
    { ngx_string("grpc"), NGX_REGISTRY_PROTOCOL_GRPC },
    { ngx_string("json"), NGX_REGISTRY_PROTOCOL_JSON },
    { ngx_null_string, 0 }
};


ngx_registry_conf_t *
ngx_registry_old_conf(ngx_cycle_t *cycle)
{
    if (ngx_process != NGX_PROCESS_MASTER
        || ngx_is_init_cycle(cycle->old_cycle))
    {
        return NULL;
    }

    return ngx_registry_get_conf(cycle->old_cycle);
}


ngx_registry_t *
ngx_registry_find(ngx_registry_conf_t *rcf, ngx_str_t *name)
{
    ngx_uint_t        i;
    ngx_registry_t  **registries;

    registries = rcf->registries.elts;

    for (i = 0; i < rcf->registries.nelts; i++) {
        if (ngx_registry_str_eq(&registries[i]->name, name)) {
            return registries[i];
        }
    }

    return NULL;
}


ngx_uint_t
ngx_registry_is_local(ngx_registry_t *registry)
{
    ngx_uint_t              i;
    ngx_registry_ip_t       ip;
    ngx_registry_server_t  *servers;

    servers = registry->servers.elts;

    for (i = 0; i < registry->servers.nelts; i++) {

        if (ngx_registry_ip_parse(&servers[i].host, &ip) == NGX_OK
            ? !ngx_registry_ip_loopback(&ip)
            : ngx_strcasecmp(servers[i].host.data, (u_char *) "localhost") != 0)
        {
            return 0;
        }
    }

    return 1;
}


void
ngx_registry_set_place(ngx_conf_t *cf, ngx_registry_place_t *place)
{
    ngx_str_t  *name;

    name = &cf->conf_file->file.name;

    place->line = cf->conf_file->line;

    if (name->data == NULL
        || ngx_registry_conf_str(cf, &place->file, name->data, name->len)
           != NGX_OK)
    {
        ngx_str_set(&place->file, "command line");
    }
}


ngx_int_t ngx_cdecl
ngx_registry_conf_error(ngx_log_t *log, ngx_registry_place_t *place,
    const char *fmt, ...)
{
    u_char   *p, text[NGX_MAX_CONF_ERRSTR];
    va_list   args;

    va_start(args, fmt);
    p = ngx_vslprintf(text, text + sizeof(text), fmt, args);
    va_end(args);

    ngx_log_error(NGX_LOG_EMERG, log, 0, "%*s in %V:%ui", p - text, text,
                  &place->file, place->line);

    return NGX_ERROR;
}


ngx_int_t
ngx_registry_conf_str(ngx_conf_t *cf, ngx_str_t *dst, u_char *data, size_t len)
{
    dst->data = ngx_pnalloc(cf->pool, len + 1);
    if (dst->data == NULL) {
        return NGX_ERROR;
    }

    dst->len = len;

    *ngx_cpymem(dst->data, data, len) = '\0';

    return NGX_OK;
}
