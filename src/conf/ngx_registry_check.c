
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_check.h>
#include <conf/ngx_registry_params.h>


#define NGX_REGISTRY_CHECK_MIN_TIME  10
#define NGX_REGISTRY_CHECK_MAX_TIME  (24 * 60 * 60 * 1000)
#define NGX_REGISTRY_CHECK_MAX_URI   1024


static const char *ngx_registry_check_type(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_check_fail_open(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_check_flag(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_check_string(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_check_uri(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_check_host(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_check_time(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_check_count(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_check_statuses(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_check_text(ngx_str_t *field, ngx_str_t *value,
    size_t max);
static char *ngx_registry_check_misfit(ngx_registry_check_t *check);
static char *ngx_registry_check_finish(ngx_conf_t *cf,
    ngx_registry_check_t *check);


/* of a parameter that is given twice, the last one counts */

#define ngx_registry_check_param(name, set, field)                            \
    { ngx_string(name), ngx_registry_##set,                                   \
      offsetof(ngx_registry_check_t, field), 1 }


static const ngx_registry_param_t  ngx_registry_check_params[] = {
    { ngx_string("type="), ngx_registry_check_type, 0, 1 },
    { ngx_string("status="), ngx_registry_check_statuses, 0, 1 },
    { ngx_string("fail_open"), ngx_registry_check_fail_open, 0, 1 },
    ngx_registry_check_param("port=", param_port, port),
    ngx_registry_check_param("uri=", check_uri, uri),
    ngx_registry_check_param("host=", check_host, host),
    ngx_registry_check_param("interval=", check_time, interval),
    ngx_registry_check_param("timeout=", check_time, timeout),
    ngx_registry_check_param("passes=", check_count, passes),
    ngx_registry_check_param("fails=", check_count, fails),
    ngx_registry_check_param("method=", check_method, method),
    ngx_registry_check_param("header=", check_header, headers),
    ngx_registry_check_param("service=", check_string, service),
    ngx_registry_check_param("send=", check_bytes, send),
    ngx_registry_check_param("expect=", check_expect, expect),
    ngx_registry_check_param("ssl_verify", check_flag, tls.verify),
    ngx_registry_check_param("ssl_name=", check_host, ssl_name),
    ngx_registry_check_param("ssl_trusted_certificate=", check_string,
                             tls.trusted_certificate.path),
    ngx_registry_check_param("ssl_certificate=", check_string,
                             tls.certificate.path),
    ngx_registry_check_param("ssl_certificate_key=", check_string,
                             tls.certificate_key.path),
    ngx_registry_null_param
};


static const struct {
    const char  *name;
    ngx_uint_t   type;
    ngx_uint_t   ssl;
} ngx_registry_check_types[] = {
    { "tcp", NGX_REGISTRY_CHECK_TCP, 0 },
    { "udp", NGX_REGISTRY_CHECK_UDP, 0 },
    { "http", NGX_REGISTRY_CHECK_HTTP, 0 },
    { "https", NGX_REGISTRY_CHECK_HTTP, 1 },
    { "grpc", NGX_REGISTRY_CHECK_GRPC, 0 },
    { "grpcs", NGX_REGISTRY_CHECK_GRPC, 1 },
    { NULL, 0, 0 }
};


char *
ngx_registry_add_check(ngx_conf_t *cf, ngx_str_t *upstream, ngx_uint_t stream)
{
    ngx_registry_conf_t   *rcf;
    ngx_registry_check_t  *check;

    rcf = ngx_registry_get_conf(cf->cycle);

    /* the lines of one upstream are read in a row */

    check = rcf->checks;

    if (check && check->stream == stream
        && ngx_registry_str_eq(&check->upstream, upstream))
    {
        return "is duplicate";
    }

    check = ngx_pcalloc(cf->pool, sizeof(ngx_registry_check_t));
    if (check == NULL) {
        return NGX_CONF_ERROR;
    }

    check->upstream = *upstream;
    check->stream = stream;
    check->next = rcf->checks;
    rcf->checks = check;

    return ngx_registry_check_read(cf, check);
}


char *
ngx_registry_check_read(ngx_conf_t *cf, ngx_registry_check_t *check)
{
    check->interval = 2000;
    check->timeout = 1000;
    check->passes = 1;
    check->fails = 2;

    ngx_registry_set_place(cf, &check->place);

    if (ngx_registry_params_read(cf, 1, ngx_registry_check_params, check, NULL)
        != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    return ngx_registry_check_finish(cf, check);
}


static const char *
ngx_registry_check_type(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_check_t *check = conf;

    ngx_uint_t  i;

    for (i = 0; ngx_registry_check_types[i].name; i++) {
        if (ngx_strcmp(value->data, ngx_registry_check_types[i].name) == 0) {
            check->type = ngx_registry_check_types[i].type;
            check->ssl = ngx_registry_check_types[i].ssl;

            return NULL;
        }
    }

    return "it must be \"tcp\", \"udp\", \"http\", \"https\", \"grpc\" or "
           "\"grpcs\"";
}


static const char *
ngx_registry_check_fail_open(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_check_t *check = conf;

    check->fail_open = 1;

    return NULL;
}


static const char *
ngx_registry_check_flag(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    *(ngx_flag_t *) field = 1;

    return NULL;
}


static const char *
ngx_registry_check_string(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    *(ngx_str_t *) field = *value;

    return value->len ? NULL : "it is empty";
}


static const char *
ngx_registry_check_uri(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    if (value->data[0] != '/') {
        return "it must start with \"/\"";
    }

    return ngx_registry_check_text(field, value, NGX_REGISTRY_CHECK_MAX_URI);
}


static const char *
ngx_registry_check_host(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    return ngx_registry_check_text(field, value, NGX_REGISTRY_MAX_HOST);
}


static const char *
ngx_registry_check_time(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_int_t  n;

    n = ngx_parse_time(value, 0);

    if (n < NGX_REGISTRY_CHECK_MIN_TIME || n > NGX_REGISTRY_CHECK_MAX_TIME) {
        return "it must be a time from 10ms to 1d";
    }

    *(ngx_msec_t *) field = n;

    return NULL;
}


static const char *
ngx_registry_check_count(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_int_t  n;

    n = ngx_atoi(value->data, value->len);

    if (n < 1) {
        return "it must be a positive number";
    }

    *(ngx_uint_t *) field = n;

    return NULL;
}


static const char *
ngx_registry_check_text(ngx_str_t *field, ngx_str_t *value, size_t max)
{
    size_t  i;

    if (value->len == 0 || value->len > max) {
        return "it is empty or too long";
    }

    for (i = 0; i < value->len; i++) {
        if (value->data[i] <= ' ' || value->data[i] >= 0x7f) {
            return "it must be printable ASCII without spaces";
        }
    }

    *field = *value;

    return NULL;
}


/* "200", "200-399", or several of them with commas */

static const char *
ngx_registry_check_statuses(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_check_t *check = conf;

    check->has_status = 1;

    return ngx_registry_param_statuses(cf, conf, check->statuses, value);
}


/* what is wrong with the parameters for this type, or NULL */

static char *
ngx_registry_check_misfit(ngx_registry_check_t *check)
{
    ngx_uint_t  http, grpc;

    http = (check->type == NGX_REGISTRY_CHECK_HTTP);
    grpc = (check->type == NGX_REGISTRY_CHECK_GRPC);

    if (!http
        && (check->uri.len || check->has_status || check->method.len
            || check->headers.len))
    {
        return "needs \"type=http\" or \"type=https\" for \"uri\", \"status\", "
               "\"method\" and \"header\"";
    }

    if (!http && !grpc && check->host.len) {
        return "needs \"type=http\", \"type=https\", \"type=grpc\" or "
               "\"type=grpcs\" for \"host\"";
    }

    if (!grpc && check->service.len) {
        return "needs \"type=grpc\" or \"type=grpcs\" for \"service\"";
    }

    if ((http || grpc) && check->send.len) {
        return "needs \"type=tcp\" or \"type=udp\" for \"send\"";
    }

    if (grpc && check->expect.len) {
        return "cannot have \"expect\" with gRPC";
    }

    if (check->expect.len && check->method.len
        && ngx_strcmp(check->method.data, "HEAD") == 0)
    {
        return "cannot have \"expect\" with \"method=HEAD\"";
    }

    if (check->type == NGX_REGISTRY_CHECK_UDP
        && (check->send.len == 0 || check->expect.len == 0))
    {
        return "needs \"send\" and \"expect\" for \"type=udp\"";
    }

    return NULL;
}


static char *
ngx_registry_check_finish(ngx_conf_t *cf, ngx_registry_check_t *check)
{
    char  *misfit;

    static ngx_str_t  statuses = ngx_string("200-399");

    misfit = ngx_registry_check_misfit(check);
    if (misfit) {
        return misfit;
    }

    if (check->method.len == 0) {
        ngx_str_set(&check->method, "GET");
    }

    if (check->uri.len == 0) {
        ngx_str_set(&check->uri, "/");
    }

    if (!check->has_status) {
        (void) ngx_registry_check_statuses(cf, check, NULL, &statuses);
    }

    return ngx_registry_check_tls(cf, check);
}


ngx_int_t
ngx_registry_bind_checks(ngx_log_t *log, ngx_registry_conf_t *rcf)
{
    ngx_uint_t                 i;
    ngx_registry_check_t      *check;
    ngx_registry_upstream_t  **upstreams;

    upstreams = rcf->upstreams.elts;

    for (check = rcf->checks; check; check = check->next) {

        for (i = 0; i < rcf->upstreams.nelts; i++) {
            if (upstreams[i]->stream == check->stream
                && ngx_registry_str_eq(&upstreams[i]->name, &check->upstream))
            {
                break;
            }
        }

        if (i == rcf->upstreams.nelts) {
            return ngx_registry_conf_error(log, &check->place,
                                           "upstream \"%V\" has "
                                           "\"registry_check\" but no "
                                           "\"registry_watch\"",
                                           &check->upstream);
        }

        upstreams[i]->check = check;
    }

    return NGX_OK;
}
