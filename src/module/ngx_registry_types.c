
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <module/ngx_registry_module.h>


#define NGX_REGISTRY_MODULE_NAME_LEN  64


extern const ngx_registry_type_t  ngx_registry_file_type;
extern const ngx_registry_type_t  ngx_registry_etcd_type;
extern const ngx_registry_type_t  ngx_registry_nacos_type;
extern const ngx_registry_type_t  ngx_registry_consul_type;
extern const ngx_registry_type_t  ngx_registry_kubernetes_type;


static const ngx_registry_type_t  *ngx_registry_types[] = {
    &ngx_registry_file_type,
    &ngx_registry_etcd_type,
    &ngx_registry_nacos_type,
    &ngx_registry_consul_type,
    &ngx_registry_kubernetes_type,
    NULL
};


/* the types that come in modules of their own */

static const char  *ngx_registry_optional_types[] = {
    "zookeeper", "postgres", "mysql", NULL
};


const ngx_registry_type_t *
ngx_registry_find_type(ngx_conf_t *cf, ngx_str_t *wanted)
{
    u_char         *p, name[NGX_REGISTRY_MODULE_NAME_LEN];
    ngx_uint_t      i;
    ngx_module_t  **modules;

    for (i = 0; ngx_registry_types[i]; i++) {
        if (ngx_registry_str_eq(&ngx_registry_types[i]->name, wanted)) {
            return ngx_registry_types[i];
        }
    }

    for (i = 0; ngx_registry_optional_types[i]; i++) {
        if (ngx_strcmp(wanted->data, ngx_registry_optional_types[i]) == 0) {
            break;
        }
    }

    if (ngx_registry_optional_types[i] == NULL) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "unknown registry type \"%V\"", wanted);
        return NULL;
    }

    p = ngx_snprintf(name, sizeof(name) - 1, "ngx_registry_%V_module", wanted);
    *p = '\0';

    modules = cf->cycle->modules;

    for (i = 0; modules[i]; i++) {
        if (ngx_strcmp(modules[i]->name, name) == 0) {
            return ((ngx_registry_module_ctx_t *) modules[i]->ctx)->type;
        }
    }

    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                       "registry type \"%V\" needs the line "
                       "\"load_module modules/%s.so;\" before it", wanted,
                       name);
    return NULL;
}
