
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_PARAMS_H_INCLUDED_
#define _NGX_REGISTRY_PARAMS_H_INCLUDED_


#include <conf/ngx_registry.h>


/* the "name=value" and "name" parameters of a directive */


/*
 * Returns NULL, or what is wrong with the value.  The value of a parameter
 * that takes none is its name.
 */
typedef const char *(*ngx_registry_param_pt)(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);


typedef struct {
    ngx_str_t              name;        /* with "=" if it takes a value */
    ngx_registry_param_pt  set;
    size_t                 offset;      /* of the field in the conf */
    ngx_uint_t             repeatable;  /* unsigned  repeatable:1; */
} ngx_registry_param_t;


#define ngx_registry_null_param  { ngx_null_string, NULL, 0, 0 }


/* a set of HTTP statuses has this many bits */
#define NGX_REGISTRY_STATUSES  600

#define ngx_registry_status_in(set, status)                                   \
    ((status) < NGX_REGISTRY_STATUSES                                         \
     && ((set)[(status) / 8] & (1 << ((status) % 8))))


/*
 * Reads cf->args from "first" on, and logs the first fault.  The table has up
 * to 64 parameters; "hint", or NULL, is said about any other.
 */
ngx_int_t ngx_registry_params_read(ngx_conf_t *cf, ngx_uint_t first,
    const ngx_registry_param_t *params, void *conf, const char *hint);

/* for an in_port_t */
const char *ngx_registry_param_port(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value);

/* for an ngx_uint_t, in hundredths */
const char *ngx_registry_param_weight(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value);

/* adds to a set of statuses */
const char *ngx_registry_param_statuses(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value);


#endif /* _NGX_REGISTRY_PARAMS_H_INCLUDED_ */
