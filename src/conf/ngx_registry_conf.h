
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_CONF_H_INCLUDED_
#define _NGX_REGISTRY_CONF_H_INCLUDED_


#include <conf/ngx_registry.h>


/* between the files that read the configuration */


/* the configuration that a reload replaces, or NULL */
ngx_registry_conf_t *ngx_registry_old_conf(ngx_cycle_t *cycle);

ngx_registry_t *ngx_registry_find(ngx_registry_conf_t *rcf, ngx_str_t *name);

/* whether the registry is a file, or has all its servers on loopback */
ngx_uint_t ngx_registry_is_local(ngx_registry_t *registry);

/* a null-terminated copy */
ngx_int_t ngx_registry_conf_str(ngx_conf_t *cf, ngx_str_t *dst, u_char *data,
    size_t len);

/* cmd->post points to the least time that is allowed */
char *ngx_registry_time_slot(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);

/* refuses an empty text */
char *ngx_registry_text_slot(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);

char *ngx_registry_secret_slot(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
char *ngx_registry_resolver_slot(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);


#endif /* _NGX_REGISTRY_CONF_H_INCLUDED_ */
