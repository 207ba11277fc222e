
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_CONF_H_INCLUDED_
#define _NGX_REGISTRY_CONF_H_INCLUDED_


#include <watcher/ngx_registry_type.h>


/* between the files that read the configuration */


ngx_registry_t *ngx_registry_find(ngx_registry_conf_t *rcf, ngx_str_t *name);

/* gives each watch its registry, once all of them are declared */
ngx_int_t ngx_registry_bind_watches(ngx_cycle_t *cycle,
    ngx_registry_conf_t *rcf);

/* whether the registry is a file, or has all its servers on loopback */
ngx_uint_t ngx_registry_is_local(ngx_registry_t *registry);

/* whether the parameter starts with the name; *value is then the rest */
ngx_uint_t ngx_registry_param_is(ngx_str_t *param, const char *name,
    ngx_str_t *value);

/* a null-terminated copy */
ngx_int_t ngx_registry_conf_str(ngx_conf_t *cf, ngx_str_t *dst, u_char *data,
    size_t len);


#endif /* _NGX_REGISTRY_CONF_H_INCLUDED_ */
