
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_KUBERNETES_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_KUBERNETES_PARSE_H_INCLUDED_


#include <types/rest/ngx_registry_rest_parse.h>


/* keys are "namespace/service/slice/address", and may repeat */
ngx_int_t ngx_registry_kubernetes_read(ngx_registry_rest_out_t *out,
    ngx_str_t *name_space, ngx_registry_json_t *slice);

/* one item, "namespace/service/slice", in place of the slice's endpoints */
ngx_int_t ngx_registry_kubernetes_read_large(ngx_registry_rest_out_t *out,
    ngx_str_t *name_space, ngx_registry_json_t *slice);

/* the service that a slice belongs to */
ngx_str_t ngx_registry_kubernetes_service(ngx_registry_json_t *slice);


#endif /* _NGX_REGISTRY_KUBERNETES_PARSE_H_INCLUDED_ */
