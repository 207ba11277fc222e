
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <module/ngx_registry_module.h>


/* the list of registry types: no other file outside their own names one */


#define NGX_REGISTRY_MODULE_NAME_LEN  64
#define NGX_REGISTRY_OWN_DIRECTIVES   4


typedef struct {
    const char  *name;
    const char  *directives[NGX_REGISTRY_OWN_DIRECTIVES + 1];
} ngx_registry_optional_t;


extern const ngx_registry_type_t  ngx_registry_file_type;
extern const ngx_registry_type_t  ngx_registry_etcd_type;
extern const ngx_registry_type_t  ngx_registry_oxia_type;
extern const ngx_registry_type_t  ngx_registry_nacos_type;
extern const ngx_registry_type_t  ngx_registry_consul_type;
extern const ngx_registry_type_t  ngx_registry_eureka_type;
extern const ngx_registry_type_t  ngx_registry_kubernetes_type;
extern const ngx_registry_type_t  ngx_registry_dns_type;
extern const ngx_registry_type_t  ngx_registry_docker_type;


static const ngx_registry_type_t  *ngx_registry_types[] = {
    &ngx_registry_file_type,
    &ngx_registry_etcd_type,
    &ngx_registry_oxia_type,
    &ngx_registry_nacos_type,
    &ngx_registry_consul_type,
    &ngx_registry_eureka_type,
    &ngx_registry_kubernetes_type,
    &ngx_registry_dns_type,
    &ngx_registry_docker_type,
    NULL
};


/* the types in modules of their own, which may not be loaded */

static const ngx_registry_optional_t  ngx_registry_optional_types[] = {
    { "zookeeper", { NULL } },
    { "postgres", { "schema", "query", NULL } },
    { "mysql", { "schema", "query", NULL } },
    { NULL, { NULL } }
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

    for (i = 0; ngx_registry_optional_types[i].name; i++) {
        if (ngx_strcmp(wanted->data, ngx_registry_optional_types[i].name)
            == 0)
        {
            break;
        }
    }

    if (ngx_registry_optional_types[i].name == NULL) {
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


ngx_command_t *
ngx_registry_type_command(const ngx_registry_type_t *type, ngx_str_t *name)
{
    ngx_command_t  *cmd;

    for (cmd = type->commands; cmd && cmd->name.len; cmd++) {
        if (ngx_registry_str_eq(&cmd->name, name)) {
            return cmd;
        }
    }

    return NULL;
}


ngx_uint_t
ngx_registry_any_type_takes(ngx_str_t *directive)
{
    ngx_uint_t          i;
    const char *const  *name;

    for (i = 0; ngx_registry_types[i]; i++) {
        if (ngx_registry_type_command(ngx_registry_types[i], directive)) {
            return 1;
        }
    }

    for (i = 0; ngx_registry_optional_types[i].name; i++) {
        for (name = ngx_registry_optional_types[i].directives; *name; name++) {
            if (ngx_strcmp(directive->data, *name) == 0) {
                return 1;
            }
        }
    }

    return 0;
}
