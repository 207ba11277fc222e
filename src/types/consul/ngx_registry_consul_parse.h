
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_CONSUL_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_CONSUL_PARSE_H_INCLUDED_


#include <types/rest/ngx_registry_rest_parse.h>


/* a KV path covers its own key and those below it */
#define NGX_REGISTRY_CONSUL_OWN    0x01
#define NGX_REGISTRY_CONSUL_BELOW  0x02


/* keys are "path/node/id" */
ngx_int_t ngx_registry_consul_read_health(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *root);

/* the keys get a leading slash */
ngx_int_t ngx_registry_consul_read_kv(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *root);

/* which of the two kinds a listing has */
ngx_uint_t ngx_registry_consul_kv_kinds(ngx_str_t *path,
    ngx_registry_json_t *root);


#endif /* _NGX_REGISTRY_CONSUL_PARSE_H_INCLUDED_ */
