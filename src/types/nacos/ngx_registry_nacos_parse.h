
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_NACOS_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_NACOS_PARSE_H_INCLUDED_


#include <types/rest/ngx_registry_rest_parse.h>


/* of a group's services */
#define NGX_REGISTRY_NACOS_MAX_NAMES  10000


typedef ngx_int_t (*ngx_registry_nacos_name_pt)(void *data, ngx_str_t *name);


/* what a Nacos service's last believable listing said */

typedef struct {
    ngx_registry_buf_t          unhealthy;   /* sorted hashes of addresses */
    unsigned                    guarded:1;   /* the protect threshold holds */

    /* with no flag, all are healthy, and some of them were not */
    unsigned                    suspect:1;
    unsigned                    verified:1;  /* by statuses, since then */

    /* set by the caller: by gRPC, there are no statuses to ask for */
    unsigned                    pushed:1;
} ngx_registry_nacos_health_t;


/* keys are "path/cluster/ip:port" */
ngx_int_t ngx_registry_nacos_read(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *root,
    ngx_registry_nacos_health_t *health);

/*
 * Gives the names of a group's services, but for those that cannot be a part
 * of a key.  NGX_ABORT means that there are too many.
 */
ngx_int_t ngx_registry_nacos_read_names(ngx_registry_json_t *root,
    ngx_str_t *group, ngx_registry_nacos_name_pt handler, void *data);

ngx_uint_t ngx_registry_nacos_is_listing(ngx_str_t *body);

/* learns who is unhealthy from "instance/statuses"; any other reply has none */
void ngx_registry_nacos_read_statuses(ngx_registry_json_t *root,
    ngx_registry_nacos_health_t *health);


#endif /* _NGX_REGISTRY_NACOS_PARSE_H_INCLUDED_ */
