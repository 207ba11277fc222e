
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_MODULE_H_INCLUDED_
#define _NGX_REGISTRY_MODULE_H_INCLUDED_


#include <conf/ngx_registry_conf.h>
#include <watcher/ngx_registry_type.h>


/* the handler of "registry", in any context */
char *ngx_registry_block(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);

/* logs and returns NULL if there is no such type, or its module is missing */
const ngx_registry_type_t *ngx_registry_find_type(ngx_conf_t *cf,
    ngx_str_t *wanted);

/* one of the type's own directives, or NULL */
ngx_command_t *ngx_registry_type_command(const ngx_registry_type_t *type,
    ngx_str_t *name);

ngx_uint_t ngx_registry_any_type_takes(ngx_str_t *directive);

/* gives each watch its registry, once all of them are declared */
ngx_int_t ngx_registry_bind_watches(ngx_cycle_t *cycle,
    ngx_registry_conf_t *rcf);

/* in the master, on a reload: gives edited watches what the old ones had */
void ngx_registry_hand_over(ngx_cycle_t *cycle);

/* in the master: has nginx run the watcher as its helper process */
ngx_int_t ngx_registry_watcher_enlist(ngx_cycle_t *cycle);

ngx_int_t ngx_registry_watcher_start(ngx_cycle_t *cycle);
void ngx_registry_watcher_stop(void);


#endif /* _NGX_REGISTRY_MODULE_H_INCLUDED_ */
