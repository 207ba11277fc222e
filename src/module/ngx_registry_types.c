
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_backend.h>


extern const ngx_registry_backend_t  ngx_registry_file_backend;
extern const ngx_registry_backend_t  ngx_registry_etcd_backend;
extern const ngx_registry_backend_t  ngx_registry_nacos_backend;
extern const ngx_registry_backend_t  ngx_registry_consul_backend;
extern const ngx_registry_backend_t  ngx_registry_kubernetes_backend;


const ngx_registry_backend_t  *ngx_registry_backends[] = {
    &ngx_registry_file_backend,
    &ngx_registry_etcd_backend,
    &ngx_registry_nacos_backend,
    &ngx_registry_consul_backend,
    &ngx_registry_kubernetes_backend,
    NULL
};
