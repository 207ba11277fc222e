
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_type.h>


extern const ngx_registry_type_t  ngx_registry_file_type;
extern const ngx_registry_type_t  ngx_registry_etcd_type;
extern const ngx_registry_type_t  ngx_registry_nacos_type;
extern const ngx_registry_type_t  ngx_registry_consul_type;
extern const ngx_registry_type_t  ngx_registry_kubernetes_type;


const ngx_registry_type_t  *ngx_registry_types[] = {
    &ngx_registry_file_type,
    &ngx_registry_etcd_type,
    &ngx_registry_nacos_type,
    &ngx_registry_consul_type,
    &ngx_registry_kubernetes_type,
    NULL
};
