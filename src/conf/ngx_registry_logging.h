
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_LOGGING_H_INCLUDED_
#define _NGX_REGISTRY_LOGGING_H_INCLUDED_


#include <conf/ngx_registry.h>


/*
 * The module's own lines go to the main error log and to "registry_log", each
 * at its level.  In the watcher, a link's "log" is the same.
 */


#define NGX_REGISTRY_LOG_KEY  512


typedef struct {
    ngx_str_t  text;
    u_char     data[NGX_REGISTRY_LOG_KEY];
} ngx_registry_quoted_t;


/* for ngx_log_error(), in a worker or the watcher */
#define ngx_registry_log()  (ngx_registry_get_conf(ngx_cycle)->log)


/* the "registry_log" directive */
char *ngx_registry_add_log(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);

/* joins the two, once nginx has opened its own */
ngx_int_t ngx_registry_log_init(ngx_cycle_t *cycle);

/* writes a line that starts with the upstream's name */
void ngx_cdecl ngx_registry_upstream_log(ngx_registry_upstream_t *upstream,
    ngx_uint_t level, const char *fmt, ...);

/* a key or any other text from a registry, fit to stand between quotes */
ngx_str_t *ngx_registry_quote(ngx_registry_quoted_t *quoted, ngx_str_t *text);


#endif /* _NGX_REGISTRY_LOGGING_H_INCLUDED_ */
