
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_stream.h>

#include <announce/ngx_registry_announce.h>
#include <conf/ngx_registry_check.h>
#include <module/ngx_registry_module.h>
#include <upstream/ngx_registry_flight.h>


typedef struct {
    ngx_registry_balancer_t         *balancer;
    ngx_registry_subset_conf_t      *subset;
    ngx_registry_watch_t            *rules;
    ngx_registry_outlier_conf_t     *outliers;
    ngx_registry_least_time_conf_t   least_time;
} ngx_stream_registry_srv_conf_t;


static ngx_int_t ngx_stream_registry_init_peer(ngx_stream_session_t *s,
    ngx_stream_upstream_srv_conf_t *us);
static ngx_int_t ngx_stream_registry_ask(ngx_stream_session_t *s,
    ngx_registry_request_t *rq);
static void ngx_stream_registry_notify_peer(ngx_peer_connection_t *pc,
    void *data, ngx_uint_t type);
static void ngx_stream_registry_free_peer(ngx_peer_connection_t *pc, void *data,
    ngx_uint_t state);
static void ngx_stream_registry_read_progress(ngx_registry_request_t *rq,
    ngx_uint_t state, ngx_registry_observed_t *progress);

static ngx_registry_request_t *ngx_stream_registry_request(
    ngx_stream_session_t *s);
static ngx_int_t ngx_stream_registry_variable(ngx_stream_session_t *s,
    ngx_stream_variable_value_t *v, uintptr_t data);
static ngx_int_t ngx_stream_registry_meta_variable(ngx_stream_session_t *s,
    ngx_stream_variable_value_t *v, uintptr_t data);
static ngx_int_t ngx_stream_registry_role_variable(ngx_stream_session_t *s,
    ngx_stream_variable_value_t *v, uintptr_t data);
static ngx_int_t ngx_stream_registry_term_variable(ngx_stream_session_t *s,
    ngx_stream_variable_value_t *v, uintptr_t data);

static ngx_int_t ngx_stream_registry_add_variables(ngx_conf_t *cf);
static ngx_int_t ngx_stream_registry_use_roles(ngx_conf_t *cf);
static void *ngx_stream_registry_create_srv_conf(ngx_conf_t *cf);
static char *ngx_stream_registry_watch(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);
static char *ngx_stream_registry_rules(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);
static char *ngx_stream_registry_subset(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);
static char *ngx_stream_registry_outliers(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);
static char *ngx_stream_registry_least_time(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);
static char *ngx_stream_registry_check(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);
static ngx_int_t ngx_stream_registry_add_placeholder(ngx_array_t *servers);
static ngx_int_t ngx_stream_registry_init(ngx_conf_t *cf);
static ngx_int_t ngx_stream_registry_init_upstream(ngx_conf_t *cf,
    ngx_stream_upstream_srv_conf_t *us, ngx_registry_balancer_t *b);
static ngx_int_t ngx_stream_registry_add_static(ngx_conf_t *cf,
    ngx_registry_balancer_t *b, ngx_stream_upstream_server_t *server);
static ngx_int_t ngx_stream_registry_rehearse(ngx_conf_t *cf,
    ngx_registry_rehearsal_t *rehearsal);


/* nginx takes the end of the stream for a first byte */

#define ngx_stream_registry_first_byte(u)                                     \
    ((u)->received ? (u)->state->first_byte_time : NGX_REGISTRY_NO_TIME)


static ngx_command_t  ngx_stream_registry_commands[] = {

    { ngx_string("registry"),
      NGX_STREAM_MAIN_CONF|NGX_CONF_BLOCK|NGX_CONF_TAKE2,
      ngx_registry_block,
      0,
      0,
      NULL },

    { ngx_string("registry_watch"),
      NGX_STREAM_UPS_CONF|NGX_CONF_2MORE,
      ngx_stream_registry_watch,
      NGX_STREAM_SRV_CONF_OFFSET,
      0,
      NULL },

    { ngx_string("registry_rules"),
      NGX_STREAM_UPS_CONF|NGX_CONF_2MORE,
      ngx_stream_registry_rules,
      NGX_STREAM_SRV_CONF_OFFSET,
      0,
      NULL },

    { ngx_string("registry_subset"),
      NGX_STREAM_UPS_CONF|NGX_CONF_TAKE23,
      ngx_stream_registry_subset,
      NGX_STREAM_SRV_CONF_OFFSET,
      0,
      NULL },

    { ngx_string("registry_outliers"),
      NGX_STREAM_UPS_CONF|NGX_CONF_ANY,
      ngx_stream_registry_outliers,
      NGX_STREAM_SRV_CONF_OFFSET,
      0,
      NULL },

    { ngx_string("least_time"),
      NGX_STREAM_UPS_CONF|NGX_CONF_TAKE12,
      ngx_stream_registry_least_time,
      NGX_STREAM_SRV_CONF_OFFSET,
      0,
      NULL },

    { ngx_string("registry_check"),
      NGX_STREAM_UPS_CONF|NGX_CONF_ANY,
      ngx_stream_registry_check,
      0,
      0,
      NULL },

      ngx_null_command
};


static ngx_stream_module_t  ngx_stream_registry_module_ctx = {
    ngx_stream_registry_add_variables,     /* preconfiguration */
    ngx_stream_registry_init,              /* postconfiguration */

    NULL,                                  /* create main configuration */
    NULL,                                  /* init main configuration */

    ngx_stream_registry_create_srv_conf,   /* create server configuration */
    NULL                                   /* merge server configuration */
};


ngx_module_t  ngx_stream_registry_module = {
    NGX_MODULE_V1,
    &ngx_stream_registry_module_ctx,       /* module context */
    ngx_stream_registry_commands,          /* module directives */
    NGX_STREAM_MODULE,                     /* module type */
    NULL,                                  /* init master */
    NULL,                                  /* init module */
    ngx_registry_balancer_init_process,    /* init process */
    NULL,                                  /* init thread */
    NULL,                                  /* exit thread */
    NULL,                                  /* exit process */
    NULL,                                  /* exit master */
    NGX_MODULE_V1_PADDING
};


static ngx_stream_variable_t  ngx_stream_registry_vars[] = {

    { ngx_string("registry_member"), NULL, ngx_stream_registry_variable,
      NGX_REGISTRY_VAR_MEMBER, NGX_STREAM_VAR_NOCACHEABLE, 0 },

    { ngx_string("registry_host"), NULL, ngx_stream_registry_variable,
      NGX_REGISTRY_VAR_HOST, NGX_STREAM_VAR_NOCACHEABLE, 0 },

    { ngx_string(NGX_REGISTRY_META_PREFIX), NULL,
      ngx_stream_registry_meta_variable,
      0, NGX_STREAM_VAR_NOCACHEABLE|NGX_STREAM_VAR_PREFIX, 0 },

    { ngx_string(NGX_REGISTRY_ROLE_PREFIX), NULL,
      ngx_stream_registry_role_variable,
      0, NGX_STREAM_VAR_NOCACHEABLE|NGX_STREAM_VAR_PREFIX, 0 },

    { ngx_string(NGX_REGISTRY_TERM_PREFIX), NULL,
      ngx_stream_registry_term_variable,
      0, NGX_STREAM_VAR_NOCACHEABLE|NGX_STREAM_VAR_PREFIX, 0 },

      ngx_stream_null_variable
};


static const ngx_registry_subsystem_t  ngx_stream_registry_subsystem = {
    "stream",
    (ngx_registry_init_pt) ngx_stream_upstream_init_round_robin_peer,
    (ngx_registry_init_pt) ngx_stream_registry_init_peer,
    ngx_stream_registry_rehearse
};


static ngx_int_t
ngx_stream_registry_init_peer(ngx_stream_session_t *s,
    ngx_stream_upstream_srv_conf_t *us)
{
    ngx_registry_request_t          *rq;
    ngx_registry_balancer_t         *b;
    ngx_stream_registry_srv_conf_t  *rscf;

    rscf = ngx_stream_conf_upstream_srv_conf(us, ngx_stream_registry_module);
    b = rscf->balancer;

    rq = ngx_registry_request_create(b, &s->upstream->peer,
                                     s->connection->pool);
    if (rq == NULL) {
        return NGX_ERROR;
    }

    rq->data = s->connection;
    rq->pc->notify = ngx_stream_registry_notify_peer;
    rq->pc->free = ngx_stream_registry_free_peer;

    if (b->native.key
        && ngx_stream_complex_value(s, b->native.key, &rq->key) != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (b->subset && ngx_stream_registry_ask(s, rq) != NGX_OK) {
        return NGX_ERROR;
    }

    return b->select ? ngx_stream_complex_value(s, b->select, &rq->service_name)
                     : NGX_OK;
}


static ngx_int_t
ngx_stream_registry_ask(ngx_stream_session_t *s, ngx_registry_request_t *rq)
{
    ngx_uint_t                   i;
    ngx_registry_subset_conf_t  *conf;

    conf = rq->balancer->subset;

    rq->values = ngx_palloc(rq->pool, conf->count * sizeof(ngx_str_t));
    if (rq->values == NULL) {
        return NGX_ERROR;
    }

    for (i = 0; i < conf->count; i++) {
        if (ngx_stream_complex_value(s, conf->values[i], &rq->values[i])
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


/* a session may last for days: over TCP, to connect is to pass */

static void
ngx_stream_registry_notify_peer(ngx_peer_connection_t *pc, void *data,
    ngx_uint_t type)
{
    if (type == NGX_STREAM_UPSTREAM_NOTIFY_CONNECT
        && pc->connection->type == SOCK_STREAM)
    {
        ngx_registry_request_passed(data);
    }
}


static void
ngx_stream_registry_free_peer(ngx_peer_connection_t *pc, void *data,
    ngx_uint_t state)
{
    ngx_registry_request_t  *rq = data;

    ngx_msec_t              time;
    ngx_stream_upstream_t  *u;

    u = ngx_registry_container(pc, ngx_stream_upstream_t, peer);
    time = ngx_stream_registry_first_byte(u);

    if (time != NGX_REGISTRY_NO_TIME && rq->peer->counts) {
        ngx_registry_stats_answered(rq->peer->counts, 0, time);
    }

    if (rq->flight) {
        ngx_registry_flight_end(rq, state);
    }

    ngx_registry_request_free(pc, rq, state);
}


static void
ngx_stream_registry_read_progress(ngx_registry_request_t *rq, ngx_uint_t state,
    ngx_registry_observed_t *progress)
{
    ngx_connection_t       *c, *pc;
    ngx_stream_session_t   *s;
    ngx_stream_upstream_t  *u;

    c = rq->data;
    s = c->data;
    u = s->upstream;
    pc = u->peer.connection;

    progress->connect = u->state->connect_time;
    progress->first_byte = ngx_stream_registry_first_byte(u);
    progress->failed = ((state & NGX_PEER_FAILED) != 0);

    if (progress->connect == NGX_REGISTRY_NO_TIME || pc == NULL) {
        return;
    }

    progress->works = 1;

    /* nginx does not count the bytes that were preread */

    progress->idle = (s->received == 0 && pc->type == SOCK_STREAM
                      && (c->buffer == NULL
                          || c->buffer->pos == c->buffer->last));

    /* the peer has hung up first, and without a word */

    if (progress->first_byte == NGX_REGISTRY_NO_TIME && pc->type == SOCK_STREAM
        && pc->read->eof && !c->read->eof && !c->error)
    {
        progress->failed = 1;
    }
}


static ngx_registry_request_t *
ngx_stream_registry_request(ngx_stream_session_t *s)
{
    if (s->upstream == NULL) {
        return NULL;
    }

    return ngx_registry_request_find(&s->upstream->peer, s->connection->pool);
}


static ngx_int_t
ngx_stream_registry_variable(ngx_stream_session_t *s,
    ngx_stream_variable_value_t *v, uintptr_t data)
{
    return ngx_registry_variable(ngx_stream_registry_request(s), v, data);
}


static ngx_int_t
ngx_stream_registry_meta_variable(ngx_stream_session_t *s,
    ngx_stream_variable_value_t *v, uintptr_t data)
{
    return ngx_registry_variable_meta(ngx_stream_registry_request(s), v,
                                      (ngx_str_t *) data);
}


static ngx_int_t
ngx_stream_registry_role_variable(ngx_stream_session_t *s,
    ngx_stream_variable_value_t *v, uintptr_t data)
{
    return ngx_registry_role_variable(s->connection, v, (ngx_str_t *) data);
}


static ngx_int_t
ngx_stream_registry_term_variable(ngx_stream_session_t *s,
    ngx_stream_variable_value_t *v, uintptr_t data)
{
    return ngx_registry_term_variable(s->connection, v, (ngx_str_t *) data,
                                      s->connection->pool);
}


static ngx_int_t
ngx_stream_registry_use_roles(ngx_conf_t *cf)
{
    ngx_uint_t                    i;
    ngx_stream_variable_t        *v;
    ngx_stream_core_main_conf_t  *cmcf;

    cmcf = ngx_stream_conf_get_module_main_conf(cf, ngx_stream_core_module);
    v = cmcf->variables.elts;

    for (i = 0; i < cmcf->variables.nelts; i++) {
        if (ngx_registry_role_use(cf, &v[i].name) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_stream_registry_add_variables(ngx_conf_t *cf)
{
    ngx_stream_variable_t  *var, *v;

    for (v = ngx_stream_registry_vars; v->name.len; v++) {
        var = ngx_stream_add_variable(cf, &v->name, v->flags);
        if (var == NULL) {
            return NGX_ERROR;
        }

        var->get_handler = v->get_handler;
        var->data = v->data;
    }

    return NGX_OK;
}


static void *
ngx_stream_registry_create_srv_conf(ngx_conf_t *cf)
{
    return ngx_pcalloc(cf->pool, sizeof(ngx_stream_registry_srv_conf_t));
}


static char *
ngx_stream_registry_watch(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_stream_registry_srv_conf_t  *rscf = conf;

    ngx_registry_watch_t                *watch;
    ngx_stream_upstream_srv_conf_t      *us;
    ngx_stream_compile_complex_value_t   ccv;

    us = ngx_stream_conf_get_module_srv_conf(cf, ngx_stream_upstream_module);

    if (rscf->balancer == NULL
        && ngx_stream_registry_add_placeholder(us->servers) != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    watch = ngx_registry_balancer_watch(cf, &rscf->balancer, &us->host, 1);
    if (watch == NULL) {
        return NGX_CONF_ERROR;
    }

    if (watch->select.len == 0) {
        return NGX_CONF_OK;
    }

    ngx_memzero(&ccv, sizeof(ngx_stream_compile_complex_value_t));

    ccv.cf = cf;
    ccv.value = &watch->select;
    ccv.complex_value = ngx_palloc(cf->pool,
                                   sizeof(ngx_stream_complex_value_t));

    if (ccv.complex_value == NULL
        || ngx_stream_compile_complex_value(&ccv) != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    rscf->balancer->select = ccv.complex_value;

    return NGX_CONF_OK;
}


static char *
ngx_stream_registry_rules(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_stream_registry_srv_conf_t  *rscf = conf;

    return ngx_registry_add_rules(cf, &rscf->rules);
}


static char *
ngx_stream_registry_subset(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_stream_registry_srv_conf_t  *rscf = conf;

    ngx_str_t                           *value;
    ngx_stream_compile_complex_value_t   ccv;

    value = cf->args->elts;

    ngx_memzero(&ccv, sizeof(ngx_stream_compile_complex_value_t));

    ccv.cf = cf;
    ccv.value = &value[2];
    ccv.complex_value = ngx_registry_subset_add(cf, &rscf->subset,
                                            sizeof(ngx_stream_complex_value_t));

    if (ccv.complex_value == NULL
        || ngx_stream_compile_complex_value(&ccv) != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


static char *
ngx_stream_registry_outliers(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_stream_registry_srv_conf_t  *rscf = conf;

    return ngx_registry_outlier_add(cf, &rscf->outliers, 1);
}


static char *
ngx_stream_registry_least_time(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_stream_registry_srv_conf_t  *rscf = conf;

    ngx_uint_t                       redefined;
    ngx_stream_upstream_srv_conf_t  *us;

    us = ngx_stream_conf_get_module_srv_conf(cf, ngx_stream_upstream_module);

    redefined = (us->peer.init_upstream != NULL);
    us->peer.init_upstream = ngx_stream_upstream_init_round_robin;

    return ngx_registry_native_least_time(cf, &rscf->least_time, 1, redefined);
}


static char *
ngx_stream_registry_check(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_stream_upstream_srv_conf_t  *us;

    us = ngx_stream_conf_get_module_srv_conf(cf, ngx_stream_upstream_module);

    return ngx_registry_add_check(cf, &us->host, 1);
}


static ngx_int_t
ngx_stream_registry_add_placeholder(ngx_array_t *servers)
{
    ngx_stream_upstream_server_t  *server;

    server = ngx_array_push(servers);
    if (server == NULL) {
        return NGX_ERROR;
    }

    ngx_memzero(server, sizeof(ngx_stream_upstream_server_t));

    server->addrs = ngx_registry_balancer_placeholder();
    server->naddrs = 1;
    server->name = server->addrs->name;
    server->weight = 1;
    server->down = 1;

    return NGX_OK;
}


static ngx_int_t
ngx_stream_registry_init(ngx_conf_t *cf)
{
    ngx_uint_t                        i;
    ngx_stream_registry_srv_conf_t   *rscf;
    ngx_stream_upstream_srv_conf_t  **us;
    ngx_stream_upstream_main_conf_t  *umcf;

    umcf = ngx_stream_conf_get_module_main_conf(cf, ngx_stream_upstream_module);
    us = umcf->upstreams.elts;

    for (i = 0; i < umcf->upstreams.nelts; i++) {

        if (us[i]->srv_conf == NULL) {
            continue;
        }

        rscf = ngx_stream_conf_upstream_srv_conf(us[i],
                                                 ngx_stream_registry_module);

        if (rscf->rules
            && ngx_registry_balancer_bind_rules(cf, rscf->rules, rscf->balancer)
               != NGX_OK)
        {
            return NGX_ERROR;
        }

        if (rscf->subset
            && ngx_registry_subset_bind(cf, rscf->subset, rscf->balancer)
               != NGX_OK)
        {
            return NGX_ERROR;
        }

        if (rscf->outliers
            && ngx_registry_outlier_bind(cf, rscf->outliers, rscf->balancer)
               != NGX_OK)
        {
            return NGX_ERROR;
        }

        if (rscf->least_time.place
            && ngx_registry_balancer_bind_least_time(cf, &rscf->least_time,
                                                     rscf->balancer)
               != NGX_OK)
        {
            return NGX_ERROR;
        }

        if (rscf->balancer
            && ngx_stream_registry_init_upstream(cf, us[i], rscf->balancer)
               != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return ngx_stream_registry_use_roles(cf);
}


static ngx_int_t
ngx_stream_registry_init_upstream(ngx_conf_t *cf,
    ngx_stream_upstream_srv_conf_t *us, ngx_registry_balancer_t *b)
{
    ngx_uint_t                     i, shared;
    ngx_registry_init_pt           init;
    ngx_stream_upstream_server_t  *servers;

    init = (ngx_registry_init_pt) us->peer.init;
    b->read_progress = ngx_stream_registry_read_progress;

#if (NGX_STREAM_UPSTREAM_ZONE)
    shared = (us->shm_zone != NULL);
    us->shm_zone = NULL;
#else
    shared = 0;
#endif

    if (ngx_registry_native_read(cf, &ngx_stream_registry_subsystem,
                                 b->upstream, us->srv_conf, &init, &b->native)
        != NGX_OK
        || ngx_registry_balancer_init(cf, b, shared) != NGX_OK)
    {
        return NGX_ERROR;
    }

    us->peer.init = (ngx_stream_upstream_init_peer_pt) init;
    servers = us->servers->elts;

    for (i = 0; i < us->servers->nelts; i++) {
        if (ngx_stream_registry_add_static(cf, b, &servers[i]) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_stream_registry_add_static(ngx_conf_t *cf, ngx_registry_balancer_t *b,
    ngx_stream_upstream_server_t *server)
{
    ngx_registry_static_t  line;

    line.name = server->name;
    line.addrs = server->addrs;
    line.naddrs = server->naddrs;
    line.weight = server->weight;
    line.max_conns = server->max_conns;
    line.max_fails = server->max_fails;
    line.fail_timeout = server->fail_timeout;
    line.down = server->down;
    line.backup = server->backup;
    line.resolves = ngx_registry_native_stream_resolves(server);
    ngx_str_null(&line.route);

    return ngx_registry_balancer_add_static(cf, b, &line);
}


static ngx_int_t
ngx_stream_registry_rehearse(ngx_conf_t *cf,
    ngx_registry_rehearsal_t *rehearsal)
{
    ngx_stream_module_t             *module;
    ngx_stream_conf_ctx_t            ctx;
    ngx_stream_upstream_srv_conf_t   us;

    ngx_memzero(&us, sizeof(ngx_stream_upstream_srv_conf_t));

    ctx.main_conf = NULL;
    ctx.srv_conf = ngx_pcalloc(cf->pool,
                               sizeof(void *) * ngx_stream_max_module);

    us.srv_conf = ctx.srv_conf;
    us.servers = ngx_array_create(cf->pool, 1,
                                  sizeof(ngx_stream_upstream_server_t));

    if (ctx.srv_conf == NULL || us.servers == NULL
        || ngx_stream_registry_add_placeholder(us.servers) != NGX_OK)
    {
        return NGX_ERROR;
    }

    ctx.srv_conf[ngx_stream_upstream_module.ctx_index] = &us;
    cf->ctx = &ctx;

    module = rehearsal->module->ctx;

    if (ngx_registry_native_apply(cf, rehearsal, module->create_srv_conf,
                                  ctx.srv_conf)
        != NGX_OK
        || us.peer.init_upstream(cf, &us) != NGX_OK)
    {
        return NGX_ERROR;
    }

    rehearsal->init = (ngx_registry_init_pt) us.peer.init;

    return NGX_OK;
}
