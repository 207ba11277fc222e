
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_least_time.h>
#include <upstream/ngx_registry_native.h>


/*
 * nginx keeps the functions and settings of its balancers private.  To learn
 * the functions, and to check the layouts below, each directive is rehearsed
 * on a scratch upstream.
 */


#define NGX_REGISTRY_NATIVE_ARGS  3


typedef struct {
    ngx_uint_t                         max_cached;
    ngx_uint_t                         requests;
#if (NGX_REGISTRY_NATIVE_VERSION >= 1019010)
    ngx_msec_t                         time;
#endif
    ngx_msec_t                         timeout;
    ngx_queue_t                        queues[2];
#if (NGX_REGISTRY_NATIVE_VERSION < 1029007)
    ngx_registry_init_pt               init_upstream;
#endif
    ngx_registry_init_pt               init;
#if (NGX_REGISTRY_NATIVE_VERSION >= 1029007)
    ngx_uint_t                         local;
#endif
} ngx_registry_native_keepalive_t;


typedef struct {
    ngx_registry_init_pt               init_upstream;
    ngx_registry_init_pt               init;
} ngx_registry_native_sticky_t;


typedef struct {
    ngx_uint_t                         two;
} ngx_registry_native_random_t;


#if (defined angie_version)

typedef struct {
    ngx_int_t                          account;
    ngx_uint_t                         mode;
    ngx_uint_t                         factor;
    ngx_uint_t                         plain;  /* no account, usual factor */
} ngx_registry_native_least_time_t;

#else

/* the modes of http lack the first of stream, "connect" */

typedef struct {
    ngx_uint_t                         mode;
    ngx_uint_t                         inflight;
} ngx_registry_native_least_time_t;

#endif


typedef struct {
    ngx_conf_t                         cf;         /* with a pool of its own */
    const ngx_registry_subsystem_t    *subsystem;
    ngx_registry_upstream_t           *upstream;
    void                             **srv_conf;
    ngx_registry_native_t             *native;
    ngx_registry_init_pt               keepalive;
} ngx_registry_native_ctx_t;


/* reads what else a method's directive has set, and may change the method */
typedef ngx_int_t (*ngx_registry_native_settings_pt)(
    ngx_registry_native_ctx_t *ctx, ngx_registry_rehearsal_t *rehearsal);


typedef struct {
    const ngx_registry_method_t       *method;
    ngx_registry_native_settings_pt    settings;
    char                              *args[NGX_REGISTRY_NATIVE_ARGS];
} ngx_registry_native_method_t;


static ngx_int_t ngx_registry_native_unwrap(ngx_registry_native_ctx_t *ctx,
    ngx_registry_init_pt *init);
static ngx_int_t ngx_registry_native_keepalive(ngx_registry_native_ctx_t *ctx);
static ngx_uint_t ngx_registry_native_keepalive_known(
    ngx_registry_native_ctx_t *ctx, ngx_registry_rehearsal_t *rehearsal);
static ngx_int_t ngx_registry_native_method(ngx_registry_native_ctx_t *ctx,
    ngx_registry_init_pt init);
static ngx_int_t ngx_registry_native_random(ngx_registry_native_ctx_t *ctx,
    ngx_registry_rehearsal_t *rehearsal);
static ngx_int_t ngx_registry_native_hash(ngx_registry_native_ctx_t *ctx,
    ngx_registry_rehearsal_t *rehearsal);
static ngx_int_t ngx_registry_native_times(ngx_registry_native_ctx_t *ctx,
    ngx_registry_rehearsal_t *rehearsal);
static ngx_int_t ngx_registry_native_rehearse(ngx_registry_native_ctx_t *ctx,
    char *const *args, ngx_registry_rehearsal_t *rehearsal);
static ngx_module_t *ngx_registry_native_module(ngx_registry_native_ctx_t *ctx,
    const char *name);
static void *ngx_registry_native_conf(ngx_registry_native_ctx_t *ctx,
    const char *name);
static ngx_command_t *ngx_registry_native_command(ngx_module_t *module,
    const char *name);
static ngx_int_t ngx_registry_native_unknown(ngx_registry_native_ctx_t *ctx,
    const char *name);


static char  ngx_registry_native_key[] = "key";


static const ngx_registry_native_method_t  ngx_registry_native_methods[] = {

    { &ngx_registry_least_conn_method, NULL,
      { "least_conn", NULL, NULL } },

    { &ngx_registry_random_method, ngx_registry_native_random,
      { "random", "two", NULL } },

    { &ngx_registry_ip_hash_method, NULL,
      { "ip_hash", NULL, NULL } },

    { &ngx_registry_key_hash_method, ngx_registry_native_hash,
      { "hash", ngx_registry_native_key, NULL } },

    { &ngx_registry_consistent_hash_method, ngx_registry_native_hash,
      { "hash", ngx_registry_native_key, "consistent" } },

    { &ngx_registry_least_time_method, ngx_registry_native_times,
#if (defined angie_version)
      { "least_time", "last_byte", "factor=7" } },
#else
      { "least_time", "last_byte", "inflight" } },
#endif

    { NULL, NULL, { NULL, NULL, NULL } }
};


static char *const  ngx_registry_native_keepalive_args[] = {
#if (NGX_REGISTRY_NATIVE_VERSION >= 1029007)
    "keepalive", "7", "local"
#else
    "keepalive", "7", NULL
#endif
};


ngx_int_t
ngx_registry_native_read(ngx_conf_t *cf,
    const ngx_registry_subsystem_t *subsystem,
    ngx_registry_upstream_t *upstream, void **srv_conf,
    ngx_registry_init_pt *init, ngx_registry_native_t *native)
{
    ngx_int_t                  rc;
    ngx_registry_native_ctx_t  ctx;

    ctx.cf = *cf;
    ctx.subsystem = subsystem;
    ctx.upstream = upstream;
    ctx.srv_conf = srv_conf;
    ctx.native = native;
    ctx.keepalive = NULL;

    ctx.cf.pool = ngx_create_pool(NGX_DEFAULT_POOL_SIZE, cf->log);
    if (ctx.cf.pool == NULL) {
        return NGX_ERROR;
    }

    rc = ngx_registry_native_keepalive(&ctx);

    if (rc == NGX_OK) {
        rc = ngx_registry_native_unwrap(&ctx, init);
    }

    ngx_destroy_pool(ctx.cf.pool);

    return rc;
}


ngx_int_t
ngx_registry_native_apply(ngx_conf_t *cf, ngx_registry_rehearsal_t *rehearsal,
    void *(*create)(ngx_conf_t *cf), void **srv_conf)
{
    ngx_command_t  *cmd;

    rehearsal->conf = NULL;

    if (create) {
        rehearsal->conf = create(cf);
        if (rehearsal->conf == NULL) {
            return NGX_ERROR;
        }
    }

    srv_conf[rehearsal->module->ctx_index] = rehearsal->conf;
    cmd = rehearsal->command;

    return (cmd->set(cf, cmd, rehearsal->conf) == NGX_CONF_OK) ? NGX_OK
                                                               : NGX_ERROR;
}


char *
ngx_registry_native_least_time(ngx_conf_t *cf,
    ngx_registry_least_time_conf_t *conf, ngx_uint_t stream,
    ngx_uint_t redefined)
{
    u_char     *mode;
    ngx_str_t  *value;

    value = cf->args->elts;
    mode = value[1].data;

    if (redefined) {
        ngx_conf_log_error(NGX_LOG_WARN, cf, 0,
                           "load balancing method redefined");
    }

    if (stream && ngx_strcasecmp(mode, (u_char *) "connect") == 0) {
        conf->until = NGX_REGISTRY_UNTIL_CONNECT;

    } else if (ngx_strcasecmp(mode, (u_char *) (stream ? "first_byte"
                                                       : "header"))
               == 0)
    {
        conf->until = NGX_REGISTRY_UNTIL_FIRST_BYTE;

    } else if (ngx_strcasecmp(mode, (u_char *) "last_byte") == 0) {
        conf->until = NGX_REGISTRY_UNTIL_LAST_BYTE;

    } else {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid value \"%V\", it must be %s or "
                           "\"last_byte\"", &value[1],
                           stream ? "\"connect\", \"first_byte\""
                                  : "\"header\"");
        return NGX_CONF_ERROR;
    }

    conf->inflight = (cf->args->nelts == 3);

    if (conf->inflight && ngx_strcmp(value[2].data, "inflight") != 0) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "invalid parameter \"%V\"",
                           &value[2]);
        return NGX_CONF_ERROR;
    }

    conf->place = ngx_palloc(cf->pool, sizeof(ngx_registry_place_t));
    if (conf->place == NULL) {
        return NGX_CONF_ERROR;
    }

    ngx_registry_set_place(cf, conf->place);

    return NGX_CONF_OK;
}


ngx_registry_place_t *
ngx_registry_native_place(ngx_registry_upstream_t *upstream)
{
    ngx_registry_watch_t  **watches;

    watches = upstream->watches.elts;

    return &watches[0]->place;
}


/* "sticky" stays, and calls the subsystem's function as its balancer */

static ngx_int_t
ngx_registry_native_unwrap(ngx_registry_native_ctx_t *ctx,
    ngx_registry_init_pt *init)
{
    ngx_registry_native_sticky_t     *sticky;
    ngx_registry_native_keepalive_t  *keepalive;

    keepalive = ngx_registry_native_conf(ctx, "keepalive");

#if (NGX_REGISTRY_NATIVE_VERSION >= 1029006)
    sticky = ngx_registry_native_conf(ctx, "sticky");
#else
    /* Angie's picks from round-robin's peers, and is refused as a method */
    sticky = NULL;
#endif

    if (keepalive && *init == ctx->keepalive) {
        *init = keepalive->init;
    }

    if (sticky && sticky->init) {
        ctx->native->sticky = 1;
        init = &sticky->init;

        if (keepalive && *init == ctx->keepalive) {
            *init = keepalive->init;
        }
    }

    if (ngx_registry_native_method(ctx, *init) != NGX_OK) {
        return NGX_ERROR;
    }

    *init = ctx->subsystem->own;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_native_keepalive(ngx_registry_native_ctx_t *ctx)
{
    ngx_int_t                         rc;
    ngx_registry_native_t            *native;
    ngx_registry_rehearsal_t          rehearsal;
    ngx_registry_native_keepalive_t  *conf, *defaults;

    rc = ngx_registry_native_rehearse(ctx, ngx_registry_native_keepalive_args,
                                      &rehearsal);
    if (rc != NGX_OK) {
        return (rc == NGX_DECLINED) ? NGX_OK : NGX_ERROR;
    }

    if (!ngx_registry_native_keepalive_known(ctx, &rehearsal)) {
        return ngx_registry_native_unknown(ctx, "keepalive");
    }

    ctx->keepalive = rehearsal.init;

    conf = ctx->srv_conf[rehearsal.module->ctx_index];
    native = ctx->native;

    native->keepalive = conf->max_cached;

#if (NGX_REGISTRY_NATIVE_VERSION >= 1029007)
    native->keepalive_local = (conf->local != 0);
#endif

    /* nginx leaves these unset if a balancer was named after "keepalive" */

    native->keepalive_requests = conf->requests;
    native->keepalive_timeout = conf->timeout;

    defaults = rehearsal.conf;

    ngx_conf_init_uint_value(native->keepalive_requests, defaults->requests);
    ngx_conf_init_msec_value(native->keepalive_timeout, defaults->timeout);

#if (NGX_REGISTRY_NATIVE_VERSION >= 1019010)
    native->keepalive_time = conf->time;
    ngx_conf_init_msec_value(native->keepalive_time, defaults->time);
#endif

    return NGX_OK;
}


static ngx_uint_t
ngx_registry_native_keepalive_known(ngx_registry_native_ctx_t *ctx,
    ngx_registry_rehearsal_t *rehearsal)
{
    ngx_command_t                    *requests, *timeout;
    ngx_registry_native_keepalive_t  *conf;

    conf = rehearsal->conf;

    requests = ngx_registry_native_command(rehearsal->module,
                                           "keepalive_requests");
    timeout = ngx_registry_native_command(rehearsal->module,
                                          "keepalive_timeout");

    /* "time" lies between these two */

    return requests && timeout
           && requests->offset
              == offsetof(ngx_registry_native_keepalive_t, requests)
           && timeout->offset
              == offsetof(ngx_registry_native_keepalive_t, timeout)
           && conf->max_cached == 7
#if (NGX_REGISTRY_NATIVE_VERSION >= 1029007)
           && conf->local == 1
#endif
           && conf->init == ctx->subsystem->round_robin;
}


static ngx_int_t
ngx_registry_native_method(ngx_registry_native_ctx_t *ctx,
    ngx_registry_init_pt init)
{
    ngx_int_t                            rc;
    ngx_registry_rehearsal_t             rehearsal;
    const ngx_registry_native_method_t  *method;

    if (init == ctx->subsystem->round_robin) {
        ctx->native->method = ctx->native->least_time.place
                              ? &ngx_registry_least_time_method
                              : &ngx_registry_round_robin_method;
        return NGX_OK;
    }

    for (method = ngx_registry_native_methods; method->method; method++) {

        rc = ngx_registry_native_rehearse(ctx, method->args, &rehearsal);

        if (rc == NGX_ERROR) {
            return NGX_ERROR;
        }

        if (rc == NGX_OK && rehearsal.init == init) {
            ctx->native->method = method->method;

            return method->settings ? method->settings(ctx, &rehearsal)
                                    : NGX_OK;
        }
    }

    return ngx_registry_conf_error(ctx->cf.log,
                                   ngx_registry_native_place(ctx->upstream),
                                   "the load balancing method of upstream "
                                   "\"%V\" does not support \"registry_watch\"",
                                   &ctx->upstream->name);
}


static ngx_int_t
ngx_registry_native_random(ngx_registry_native_ctx_t *ctx,
    ngx_registry_rehearsal_t *rehearsal)
{
    ngx_registry_native_random_t  *conf;

    conf = rehearsal->conf;

    if (conf->two != 1) {
        return ngx_registry_native_unknown(ctx, "random");
    }

    conf = ctx->srv_conf[rehearsal->module->ctx_index];

    if (conf->two) {
        ctx->native->method = &ngx_registry_random_two_method;
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_native_hash(ngx_registry_native_ctx_t *ctx,
    ngx_registry_rehearsal_t *rehearsal)
{
    size_t      offset;
    u_char     *conf;
    ngx_str_t  *key;

    offset = 0;

#if (NGX_REGISTRY_NATIVE_VERSION >= 1027003 && NGX_STREAM_UPSTREAM_ZONE)
    if (ctx->upstream->stream) {
        offset = sizeof(ngx_uint_t);
    }
#endif

    /* a complex value begins with its text */

    key = (ngx_str_t *) ((u_char *) rehearsal->conf + offset);

    if (key->data != (u_char *) ngx_registry_native_key) {
        return ngx_registry_native_unknown(ctx, "hash");
    }

    conf = ctx->srv_conf[rehearsal->module->ctx_index];
    ctx->native->key = conf + offset;

    return NGX_OK;
}


#if (defined angie_version)

/* the modes of stream are offsets in Angie's peers, so each is rehearsed */

static ngx_int_t
ngx_registry_native_times(ngx_registry_native_ctx_t *ctx,
    ngx_registry_rehearsal_t *rehearsal)
{
    char                              *args[] = { "least_time", NULL, NULL };
    ngx_uint_t                         until, stream;
    ngx_registry_native_least_time_t  *conf, *known;

    static char *const  modes[][3] = {
        { NULL, "header", "last_byte" },
        { "connect", "first_byte", "last_byte" }
    };

    known = rehearsal->conf;

    if (known->factor != 7 || known->account != NGX_CONF_UNSET
        || known->plain)
    {
        return ngx_registry_native_unknown(ctx, "least_time");
    }

    conf = ctx->srv_conf[rehearsal->module->ctx_index];

    if (!conf->plain) {
        return ngx_registry_conf_error(ctx->cf.log,
                                       ngx_registry_native_place(ctx->upstream),
                                       "\"factor\" and \"account\" of "
                                       "\"least_time\" cannot stand beside "
                                       "\"registry_watch\"");
    }

    stream = ctx->upstream->stream ? 1 : 0;

    for (until = 0; until <= NGX_REGISTRY_UNTIL_LAST_BYTE; until++) {
        args[1] = modes[stream][until];

        if (args[1] == NULL) {
            continue;
        }

        if (ngx_registry_native_rehearse(ctx, args, rehearsal) != NGX_OK) {
            return NGX_ERROR;
        }

        known = rehearsal->conf;

        if (known->mode == conf->mode) {
            ctx->native->least_time.until = until;
            return NGX_OK;
        }
    }

    return ngx_registry_native_unknown(ctx, "least_time");
}

#else

static ngx_int_t
ngx_registry_native_times(ngx_registry_native_ctx_t *ctx,
    ngx_registry_rehearsal_t *rehearsal)
{
    ngx_uint_t                         first;
    ngx_registry_native_least_time_t  *conf;

    first = ctx->upstream->stream ? NGX_REGISTRY_UNTIL_CONNECT
                                  : NGX_REGISTRY_UNTIL_FIRST_BYTE;
    conf = rehearsal->conf;

    if (first + conf->mode != NGX_REGISTRY_UNTIL_LAST_BYTE
        || conf->inflight != 1)
    {
        return ngx_registry_native_unknown(ctx, "least_time");
    }

    conf = ctx->srv_conf[rehearsal->module->ctx_index];

    ctx->native->least_time.until = first + conf->mode;
    ctx->native->least_time.inflight = conf->inflight;

    return NGX_OK;
}

#endif


/* returns NGX_DECLINED if this nginx has no such directive */

static ngx_int_t
ngx_registry_native_rehearse(ngx_registry_native_ctx_t *ctx, char *const *args,
    ngx_registry_rehearsal_t *rehearsal)
{
    ngx_str_t   *value;
    ngx_uint_t   i;
    ngx_conf_t   cf;

    rehearsal->module = ngx_registry_native_module(ctx, args[0]);
    if (rehearsal->module == NULL) {
        return NGX_DECLINED;
    }

    rehearsal->command = ngx_registry_native_command(rehearsal->module,
                                                     args[0]);
    if (rehearsal->command == NULL) {
        return NGX_DECLINED;
    }

    cf = ctx->cf;

    cf.args = ngx_array_create(cf.pool, NGX_REGISTRY_NATIVE_ARGS,
                               sizeof(ngx_str_t));
    if (cf.args == NULL) {
        return NGX_ERROR;
    }

    value = cf.args->elts;

    for (i = 0; i < NGX_REGISTRY_NATIVE_ARGS && args[i]; i++) {
        value[i].data = (u_char *) args[i];
        value[i].len = ngx_strlen(args[i]);
    }

    cf.args->nelts = i;

    return ctx->subsystem->rehearse(&cf, rehearsal);
}


static ngx_module_t *
ngx_registry_native_module(ngx_registry_native_ctx_t *ctx, const char *name)
{
    u_char          full[64];
    ngx_module_t  **module;

    *ngx_snprintf(full, sizeof(full) - 1, "ngx_%s_upstream_%s_module",
                  ctx->subsystem->name, name) = '\0';

    for (module = ctx->cf.cycle->modules; *module; module++) {

        if (ngx_strcmp((*module)->name, full) == 0) {
            return *module;
        }
    }

    return NULL;
}


static void *
ngx_registry_native_conf(ngx_registry_native_ctx_t *ctx, const char *name)
{
    ngx_module_t  *module;

    module = ngx_registry_native_module(ctx, name);

    return module ? ctx->srv_conf[module->ctx_index] : NULL;
}


static ngx_command_t *
ngx_registry_native_command(ngx_module_t *module, const char *name)
{
    ngx_command_t  *cmd;

    for (cmd = module->commands; cmd && cmd->name.len; cmd++) {

        if (ngx_strcmp(cmd->name.data, name) == 0) {
            return cmd;
        }
    }

    return NULL;
}


static ngx_int_t
ngx_registry_native_unknown(ngx_registry_native_ctx_t *ctx, const char *name)
{
    return ngx_registry_conf_error(ctx->cf.log,
                                   ngx_registry_native_place(ctx->upstream),
                                   "\"registry_watch\" cannot read the "
                                   "settings of \"%s\" in " NGINX_VER, name);
}
