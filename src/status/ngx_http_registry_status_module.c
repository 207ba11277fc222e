
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <status/ngx_http_registry_status.h>


typedef struct {
    ngx_http_registry_format_t  *format;
} ngx_http_registry_status_loc_conf_t;


static ngx_int_t ngx_http_registry_status_handler(ngx_http_request_t *r);
static ngx_http_registry_status_ctx_t *ngx_http_registry_status_create_ctx(
    ngx_http_request_t *r);
static ngx_int_t ngx_http_registry_status_scope(
    ngx_http_registry_status_ctx_t *ctx);
static ngx_int_t ngx_http_registry_status_bad_address(ngx_http_request_t *r);
static ngx_int_t ngx_http_registry_status_value(ngx_http_request_t *r,
    const char *name, ngx_str_t *value);
static ngx_uint_t ngx_http_registry_status_arg(ngx_http_request_t *r,
    const char *name, const char *value);
static ngx_int_t ngx_http_registry_status_header(ngx_http_request_t *r,
    const char *name, const char *value);
static void *ngx_http_registry_status_create_loc_conf(ngx_conf_t *cf);
static char *ngx_http_registry_status_merge_loc_conf(ngx_conf_t *cf,
    void *parent, void *child);
static char *ngx_http_registry_status(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);


/* the first is the default */

static ngx_http_registry_format_t  ngx_http_registry_formats[] = {

    { ngx_string("json"), ngx_string("application/json"),
      ngx_registry_report_json, NULL, 1, 0 },

    { ngx_string("prometheus"),
      ngx_string("text/plain; version=0.0.4; charset=utf-8"),
      ngx_registry_report_metrics, NULL, 1, 0 },

    { ngx_string("html"), ngx_string("text/html; charset=utf-8"),
      ngx_registry_report_html, ngx_registry_report_html_policy, 0, 0 },

    { ngx_string("ready"), ngx_string("text/plain"),
      ngx_registry_report_ready, NULL, 0, 1 },

    { ngx_null_string, ngx_null_string, NULL, NULL, 0, 0 }
};


static ngx_command_t  ngx_http_registry_status_commands[] = {

    { ngx_string("registry_status"),
      NGX_HTTP_LOC_CONF|NGX_CONF_NOARGS|NGX_CONF_TAKE1,
      ngx_http_registry_status,
      NGX_HTTP_LOC_CONF_OFFSET,
      0,
      NULL },

      ngx_null_command
};


static ngx_http_module_t  ngx_http_registry_status_module_ctx = {
    NULL,                                  /* preconfiguration */
    NULL,                                  /* postconfiguration */

    NULL,                                  /* create main configuration */
    NULL,                                  /* init main configuration */

    NULL,                                  /* create server configuration */
    NULL,                                  /* merge server configuration */

    ngx_http_registry_status_create_loc_conf,
                                           /* create location configuration */
    ngx_http_registry_status_merge_loc_conf
                                           /* merge location configuration */
};


ngx_module_t  ngx_http_registry_status_module = {
    NGX_MODULE_V1,
    &ngx_http_registry_status_module_ctx,  /* module context */
    ngx_http_registry_status_commands,     /* module directives */
    NGX_HTTP_MODULE,                       /* module type */
    NULL,                                  /* init master */
    NULL,                                  /* init module */
    NULL,                                  /* init process */
    NULL,                                  /* init thread */
    NULL,                                  /* exit thread */
    NULL,                                  /* exit process */
    NULL,                                  /* exit master */
    NGX_MODULE_V1_PADDING
};


static ngx_int_t
ngx_http_registry_status_handler(ngx_http_request_t *r)
{
    ngx_int_t                        rc;
    ngx_http_registry_status_ctx_t  *ctx;

    if (ngx_http_registry_status_header(r, "Cache-Control", "no-store")
        != NGX_OK
        || ngx_http_registry_status_header(r, "X-Content-Type-Options",
                                           "nosniff")
           != NGX_OK)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (!(r->method & (NGX_HTTP_GET|NGX_HTTP_HEAD))) {
        rc = ngx_http_registry_status_header(r, "Allow", "GET, HEAD");

        return (rc == NGX_OK) ? NGX_HTTP_NOT_ALLOWED
                              : NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    rc = ngx_http_discard_request_body(r);

    if (rc != NGX_OK) {
        return rc;
    }

    ctx = ngx_http_registry_status_create_ctx(r);
    if (ctx == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    rc = ngx_http_registry_status_scope(ctx);

    if (rc != NGX_OK) {
        return (rc == NGX_HTTP_BAD_REQUEST)
               ? ngx_http_registry_status_bad_address(r) : rc;
    }

    if (ctx->format->policy
        && ngx_http_registry_status_header(r, "Content-Security-Policy",
                                           ctx->format->policy)
           != NGX_OK)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    return ngx_http_registry_status_send(ctx);
}


static ngx_http_registry_status_ctx_t *
ngx_http_registry_status_create_ctx(ngx_http_request_t *r)
{
    ngx_pool_cleanup_t                   *cln;
    ngx_http_registry_status_ctx_t       *ctx;
    ngx_http_registry_status_loc_conf_t  *slcf;

    ctx = ngx_pcalloc(r->pool, sizeof(ngx_http_registry_status_ctx_t));
    if (ctx == NULL) {
        return NULL;
    }

    cln = ngx_pool_cleanup_add(r->pool, 0);
    if (cln == NULL) {
        return NULL;
    }

    cln->handler = ngx_http_registry_status_cleanup;
    cln->data = ctx;

    slcf = ngx_http_get_module_loc_conf(r, ngx_http_registry_status_module);

    ctx->request = r;
    ctx->format = slcf->format;

    /* a page gets its data from its own location, under the same access */

    if (ctx->format->policy
        && ngx_http_registry_status_arg(r, "format", "json"))
    {
        ctx->format = ngx_http_registry_formats;
    }

    ctx->report.write = ctx->format->write;
    ctx->report.rows = ctx->format->rows;
    ctx->report.stats = ngx_http_registry_status_arg(r, "traffic", "1");

    ngx_http_set_ctx(r, ctx, ngx_http_registry_status_module);

    return ctx;
}


/* returns NGX_OK, or the status of the reply */

static ngx_int_t
ngx_http_registry_status_scope(ngx_http_registry_status_ctx_t *ctx)
{
    ngx_int_t            rc;
    ngx_str_t            name, address;
    ngx_http_request_t  *r;

    r = ctx->request;

    if (ngx_http_registry_status_value(r, "upstream", &name) != NGX_OK
        || ngx_http_registry_status_value(r, "address", &address) != NGX_OK)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (address.data && ctx->format->rows
        && ngx_registry_report_address_parse(&ctx->report.address, &address)
           != NGX_OK)
    {
        return NGX_HTTP_BAD_REQUEST;
    }

    rc = ngx_registry_report_init(&ctx->report,
                                  ngx_registry_get_conf(ngx_cycle),
                                  name.data ? &name : NULL, r->connection->log);

    if (rc == NGX_DECLINED) {
        return NGX_HTTP_NOT_FOUND;
    }

    return (rc == NGX_OK) ? NGX_OK : NGX_HTTP_INTERNAL_SERVER_ERROR;
}


static ngx_int_t
ngx_http_registry_status_bad_address(ngx_http_request_t *r)
{
    ngx_http_complex_value_t  cv;

    static ngx_str_t  type = ngx_string("text/plain");

    ngx_memzero(&cv, sizeof(ngx_http_complex_value_t));
    ngx_str_set(&cv.value, "\"address\" must be HOST or HOST:PORT, with an "
                           "IP address or a name for HOST\n");

    return ngx_http_send_response(r, NGX_HTTP_BAD_REQUEST, &type, &cv);
}


/* an argument, unescaped; its data is NULL if there is none */

static ngx_int_t
ngx_http_registry_status_value(ngx_http_request_t *r, const char *name,
    ngx_str_t *value)
{
    u_char     *end;
    ngx_str_t   arg;

    ngx_str_null(value);

    if (ngx_http_arg(r, (u_char *) name, ngx_strlen(name), &arg) != NGX_OK) {
        return NGX_OK;
    }

    value->data = ngx_pnalloc(r->pool, arg.len);
    if (value->data == NULL) {
        return NGX_ERROR;
    }

    end = value->data;
    ngx_unescape_uri(&end, &arg.data, arg.len, 0);
    value->len = end - value->data;

    return NGX_OK;
}


static ngx_uint_t
ngx_http_registry_status_arg(ngx_http_request_t *r, const char *name,
    const char *value)
{
    ngx_str_t  arg;

    return ngx_http_arg(r, (u_char *) name, ngx_strlen(name), &arg) == NGX_OK
           && arg.len == ngx_strlen(value)
           && ngx_strncmp(arg.data, value, arg.len) == 0;
}


static ngx_int_t
ngx_http_registry_status_header(ngx_http_request_t *r, const char *name,
    const char *value)
{
    ngx_table_elt_t  *h;

    h = ngx_list_push(&r->headers_out.headers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    ngx_memzero(h, sizeof(ngx_table_elt_t));

    h->hash = 1;
    h->key.len = ngx_strlen(name);
    h->key.data = (u_char *) name;
    h->value.len = ngx_strlen(value);
    h->value.data = (u_char *) value;

    return NGX_OK;
}


static void *
ngx_http_registry_status_create_loc_conf(ngx_conf_t *cf)
{
    return ngx_pcalloc(cf->pool, sizeof(ngx_http_registry_status_loc_conf_t));
}


/* an "if" block keeps its location's handler, and so needs its format */

static char *
ngx_http_registry_status_merge_loc_conf(ngx_conf_t *cf, void *parent,
    void *child)
{
    ngx_http_registry_status_loc_conf_t  *prev = parent;
    ngx_http_registry_status_loc_conf_t  *conf = child;

    if (conf->format == NULL) {
        conf->format = prev->format;
    }

    return NGX_CONF_OK;
}


static char *
ngx_http_registry_status(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_registry_status_loc_conf_t  *slcf = conf;

    ngx_str_t                   *value;
    ngx_http_core_loc_conf_t    *clcf;
    ngx_http_registry_format_t  *format;

    if (slcf->format) {
        return "is duplicate";
    }

    value = cf->args->elts;
    format = ngx_http_registry_formats;

    while (cf->args->nelts == 2
           && !ngx_registry_str_eq(&format->name, &value[1]))
    {
        if ((++format)->write == NULL) {
            ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                               "invalid status format \"%V\", it must be "
                               "\"json\", \"prometheus\", \"html\" or "
                               "\"ready\"", &value[1]);
            return NGX_CONF_ERROR;
        }
    }

    slcf->format = format;

    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    clcf->handler = ngx_http_registry_status_handler;

    return NGX_CONF_OK;
}
