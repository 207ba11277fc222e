
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announce.h>
#include <module/ngx_registry_module.h>
#include <table/ngx_registry_writer.h>


/* the "registry" block */


#define NGX_REGISTRY_MAX_NAME     64
#define NGX_REGISTRY_MIN_TIMEOUT  200
#define NGX_REGISTRY_MIN_POLL     10


typedef struct {
    ngx_command_t   command;
    ngx_uint_t      needs;     /* what the type must have */
} ngx_registry_directive_t;


static ngx_registry_t *ngx_registry_create(ngx_conf_t *cf, ngx_str_t *name);
static char *ngx_registry_directive(ngx_conf_t *cf, ngx_command_t *dummy,
    void *conf);
static ngx_int_t ngx_registry_finish(ngx_conf_t *cf, ngx_registry_t *registry);
static char *ngx_registry_servers(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);
static char *ngx_registry_zone_size(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);


static ngx_msec_t  ngx_registry_min_timeout = NGX_REGISTRY_MIN_TIMEOUT;
static ngx_msec_t  ngx_registry_min_poll = NGX_REGISTRY_MIN_POLL;


static ngx_registry_directive_t  ngx_registry_directives[] = {

    { { ngx_string("server"), NGX_CONF_1MORE, ngx_registry_servers,
        0, 0, NULL },
      NGX_REGISTRY_HAS_SERVER },

    { { ngx_string("session_timeout"), NGX_CONF_TAKE1, ngx_registry_time_slot,
        0, offsetof(ngx_registry_t, session_timeout),
        &ngx_registry_min_timeout },
      0 },

    { { ngx_string("poll_interval"), NGX_CONF_TAKE1, ngx_registry_time_slot,
        0, offsetof(ngx_registry_t, poll_interval), &ngx_registry_min_poll },
      NGX_REGISTRY_HAS_POLL },

    { { ngx_string("protocol"), NGX_CONF_TAKE1, ngx_conf_set_enum_slot,
        0, offsetof(ngx_registry_t, protocol), ngx_registry_protocols },
      NGX_REGISTRY_HAS_PROTOCOL },

    { { ngx_string("user"), NGX_CONF_TAKE1, ngx_registry_text_slot,
        0, offsetof(ngx_registry_t, user), NULL },
      NGX_REGISTRY_HAS_USER },

    { { ngx_string("password_file"), NGX_CONF_TAKE1, ngx_registry_secret_slot,
        0, offsetof(ngx_registry_t, password), NULL },
      NGX_REGISTRY_HAS_USER },

    { { ngx_string("token_file"), NGX_CONF_TAKE1, ngx_registry_secret_slot,
        0, offsetof(ngx_registry_t, token), NULL },
      NGX_REGISTRY_HAS_TOKEN },

    { { ngx_string("ssl_trusted_certificate"), NGX_CONF_TAKE1,
        ngx_registry_secret_slot,
        0, offsetof(ngx_registry_t, tls.trusted_certificate), NULL },
      NGX_REGISTRY_HAS_SSL },

    { { ngx_string("ssl_certificate"), NGX_CONF_TAKE1, ngx_registry_secret_slot,
        0, offsetof(ngx_registry_t, tls.certificate), NULL },
      NGX_REGISTRY_HAS_SSL },

    { { ngx_string("ssl_certificate_key"), NGX_CONF_TAKE1,
        ngx_registry_secret_slot,
        0, offsetof(ngx_registry_t, tls.certificate_key), NULL },
      NGX_REGISTRY_HAS_SSL },

    { { ngx_string("ssl_verify"), NGX_CONF_TAKE1, ngx_conf_set_flag_slot,
        0, offsetof(ngx_registry_t, tls.verify), NULL },
      NGX_REGISTRY_HAS_SSL },

    { { ngx_string("resolver"), NGX_CONF_1MORE, ngx_registry_resolver_slot,
        0, 0, NULL },
      0 },

    { { ngx_string("zone_size"), NGX_CONF_TAKE1, ngx_registry_zone_size,
        0, 0, NULL },
      0 },

    { { ngx_string("announce"), NGX_CONF_1MORE, ngx_registry_add_announce,
        0, 0, NULL },
      NGX_REGISTRY_HAS_ANNOUNCE },

    { { ngx_string("elect"), NGX_CONF_1MORE, ngx_registry_add_elect,
        0, 0, NULL },
      NGX_REGISTRY_HAS_ELECT },

    { ngx_null_command, 0 }
};


char *
ngx_registry_block(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    char            *rv;
    ngx_str_t       *value;
    ngx_conf_t       save;
    ngx_registry_t  *registry;

    value = cf->args->elts;

    registry = ngx_registry_create(cf, &value[1]);
    if (registry == NULL) {
        return NGX_CONF_ERROR;
    }

    registry->type = ngx_registry_find_type(cf, &value[2]);
    if (registry->type == NULL) {
        return NGX_CONF_ERROR;
    }

    if (registry->type->conf_size) {
        registry->type_conf = ngx_pcalloc(cf->pool, registry->type->conf_size);
        if (registry->type_conf == NULL) {
            return NGX_CONF_ERROR;
        }
    }

    save = *cf;
    cf->handler = ngx_registry_directive;
    cf->handler_conf = registry;

    rv = ngx_conf_parse(cf, NULL);

    *cf = save;

    if (rv != NGX_CONF_OK) {
        return rv;
    }

    return (ngx_registry_finish(cf, registry) == NGX_OK) ? NGX_CONF_OK
                                                         : NGX_CONF_ERROR;
}


static ngx_registry_t *
ngx_registry_create(ngx_conf_t *cf, ngx_str_t *name)
{
    ngx_registry_t       *registry, **slot;
    ngx_registry_conf_t  *rcf;

    rcf = ngx_registry_get_conf(cf->cycle);

    /* the name is a part of file names */

    if (name->len == 0 || name->len > NGX_REGISTRY_MAX_NAME
        || strspn((char *) name->data, "abcdefghijklmnopqrstuvwxyz0123456789"
                                       "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-.")
           != name->len)
    {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid registry name \"%V\", it may have up to %d "
                           "letters, digits, \"_\", \"-\" and \".\"",
                           name, NGX_REGISTRY_MAX_NAME);
        return NULL;
    }

    if (ngx_registry_find(rcf, name)) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "duplicate registry \"%V\"",
                           name);
        return NULL;
    }

    registry = ngx_pcalloc(cf->pool, sizeof(ngx_registry_t));
    slot = ngx_array_push(&rcf->registries);

    if (registry == NULL || slot == NULL
        || ngx_array_init(&registry->servers, cf->pool, 2,
                          sizeof(ngx_registry_server_t))
           != NGX_OK
        || ngx_array_init(&registry->resolvers, cf->pool, 1, sizeof(ngx_addr_t))
           != NGX_OK
        || ngx_array_init(&registry->watches, cf->pool, 4,
                          sizeof(ngx_registry_watch_t *))
           != NGX_OK)
    {
        return NULL;
    }

    *slot = registry;

    registry->name = *name;
    registry->session_timeout = NGX_CONF_UNSET_MSEC;
    registry->poll_interval = NGX_CONF_UNSET_MSEC;
    registry->protocol = NGX_CONF_UNSET_UINT;
    registry->tls.verify = NGX_CONF_UNSET;
    registry->zone_size = NGX_CONF_UNSET_SIZE;
    registry->password.trim = 1;
    registry->token.trim = 1;

    ngx_registry_set_place(cf, &registry->place);

    return registry;
}


static char *
ngx_registry_directive(ngx_conf_t *cf, ngx_command_t *dummy, void *conf)
{
    ngx_registry_t *registry = conf;

    char                      *rv;
    ngx_str_t                 *value;
    ngx_command_t             *cmd;
    ngx_registry_directive_t  *d;

    value = cf->args->elts;

    if (cf->args->nelts == 2 && ngx_strcmp(value[0].data, "include") == 0) {
        return ngx_conf_include(cf, dummy, conf);
    }

    for (d = ngx_registry_directives; d->command.name.len; d++) {
        if (ngx_registry_str_eq(&d->command.name, &value[0])) {
            break;
        }
    }

    if (d->command.name.len == 0) {
        cmd = ngx_registry_type_command(registry->type, &value[0]);
        conf = registry->type_conf;

    } else {
        cmd = (d->needs & ~registry->type->flags) ? NULL : &d->command;
    }

    if (cmd == NULL
        && (d->command.name.len || ngx_registry_any_type_takes(&value[0])))
    {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "\"%V\" directive does not apply to registry type "
                           "\"%V\"", &value[0], &registry->type->name);
        return NGX_CONF_ERROR;
    }

    if (cmd == NULL) {
        rv = "is unknown in a \"registry\" block";

    } else if (cf->args->nelts < 2
               || (cf->args->nelts > 2 && cmd->type == NGX_CONF_TAKE1))
    {
        rv = "has an invalid number of arguments";

    } else {
        registry->ssl |= (d->needs == NGX_REGISTRY_HAS_SSL);
        rv = cmd->set(cf, cmd, conf);
    }

    if (rv == NGX_CONF_OK || rv == NGX_CONF_ERROR) {
        return rv;
    }

    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "\"%V\" directive %s", &value[0],
                       rv);

    return NGX_CONF_ERROR;
}


static ngx_int_t
ngx_registry_finish(ngx_conf_t *cf, ngx_registry_t *registry)
{
    const char                 *has, *lacks;
    const ngx_registry_type_t  *type;

    type = registry->type;

    ngx_conf_init_msec_value(registry->session_timeout, 10000);
    ngx_conf_init_msec_value(registry->poll_interval, 1000);
    ngx_conf_init_uint_value(registry->protocol, NGX_REGISTRY_PROTOCOL_AUTO);
    ngx_conf_init_size_value(registry->zone_size, 32 * 1024 * 1024);
    ngx_conf_init_value(registry->tls.verify, 1);

    has = NULL;
    lacks = NULL;

    if (registry->password.path.len && registry->user.len == 0) {
        has = "password_file";
        lacks = "user";

    } else if (registry->tls.certificate.path.len
               && registry->tls.certificate_key.path.len == 0)
    {
        has = "ssl_certificate";
        lacks = "ssl_certificate_key";

    } else if (registry->tls.certificate_key.path.len
               && registry->tls.certificate.path.len == 0)
    {
        has = "ssl_certificate_key";
        lacks = "ssl_certificate";
    }

    if (has) {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "registry \"%V\" has \"%s\" but no "
                                       "\"%s\"", &registry->name, has, lacks);
    }

    if (type->init_conf && type->init_conf(cf, registry) != NGX_OK) {
        return NGX_ERROR;
    }

    if ((type->flags & NGX_REGISTRY_HAS_SERVER)
        && registry->servers.nelts == 0)
    {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "registry \"%V\" has no \"server\"",
                                       &registry->name);
    }

    if (registry->announce
        && ngx_registry_announce_finish(cf, registry) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_registry_zone_add(cf, registry);
}


static char *
ngx_registry_servers(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_registry_t *registry = conf;

    ngx_str_t   *value;
    ngx_uint_t   i;

    value = cf->args->elts;

    for (i = 1; i < cf->args->nelts; i++) {
        if (ngx_registry_add_server(cf, registry, &value[i],
                                    registry->type->schemes,
                                    registry->type->default_port)
            != NGX_OK)
        {
            return NGX_CONF_ERROR;
        }
    }

    return NGX_CONF_OK;
}


static char *
ngx_registry_zone_size(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_registry_t *registry = conf;

    size_t      min;
    ssize_t     size;
    ngx_str_t  *value;

    if (registry->zone_size != NGX_CONF_UNSET_SIZE) {
        return "is duplicate";
    }

    value = cf->args->elts;

    size = ngx_parse_size(&value[1]);
    min = ngx_registry_zone_min_size(0);

    if (size < (ssize_t) min) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid value \"%V\" in \"zone_size\" directive, "
                           "it must be a size of at least %uzk",
                           &value[1], min / 1024);
        return NGX_CONF_ERROR;
    }

    registry->zone_size = size;

    return NGX_CONF_OK;
}
