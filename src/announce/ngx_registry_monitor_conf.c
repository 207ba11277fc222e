
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announce.h>
#include <conf/ngx_registry_check.h>


/*
 * The "check=" of an "announce" line.  It is turned into the parameters of
 * a "registry_check", so that the two mean the same.
 */


#define NGX_REGISTRY_MONITOR_SOCKET  0x01
#define NGX_REGISTRY_MONITOR_HTTP    0x02
#define NGX_REGISTRY_MONITOR_GRPC    0x04
#define NGX_REGISTRY_MONITOR_TLS     0x08
#define NGX_REGISTRY_MONITOR_ANY     0x0f

/* it says when to check, and not what */
#define NGX_REGISTRY_MONITOR_TIMING  0x10


typedef struct {
    ngx_str_t     name;
    ngx_uint_t    kind;
    const char   *port;      /* by default */
} ngx_registry_monitor_scheme_t;


typedef struct {
    ngx_str_t     start;
    ngx_uint_t    kinds;
} ngx_registry_monitor_param_t;


static const ngx_registry_monitor_param_t *ngx_registry_monitor_param(
    ngx_str_t *arg);
static char *ngx_registry_monitor_build(ngx_conf_t *cf, ngx_str_t *url,
    ngx_array_t *args, ngx_registry_line_check_t *check);
static const ngx_registry_monitor_scheme_t *ngx_registry_monitor_scheme(
    ngx_str_t *url);
static const char *ngx_registry_monitor_url(ngx_conf_t *cf,
    const ngx_registry_monitor_scheme_t *scheme, ngx_str_t *url,
    ngx_array_t *args, ngx_registry_line_check_t *check);
static ngx_int_t ngx_registry_monitor_join(ngx_pool_t *pool, ngx_str_t *dst,
    const char *before, const ngx_str_t *text, const char *after);


static const ngx_registry_monitor_scheme_t  ngx_registry_monitor_schemes[] = {
    { ngx_string("tcp"), NGX_REGISTRY_MONITOR_SOCKET, "" },
    { ngx_string("udp"), NGX_REGISTRY_MONITOR_SOCKET, "" },
    { ngx_string("http"), NGX_REGISTRY_MONITOR_HTTP, ":80" },
    { ngx_string("https"), NGX_REGISTRY_MONITOR_HTTP|NGX_REGISTRY_MONITOR_TLS,
      ":443" },
    { ngx_string("grpc"), NGX_REGISTRY_MONITOR_GRPC, "" },
    { ngx_string("grpcs"), NGX_REGISTRY_MONITOR_GRPC|NGX_REGISTRY_MONITOR_TLS,
      "" },
    { ngx_null_string, 0, NULL }
};


#define ngx_registry_monitor_timing(name)                                     \
    { ngx_string(name), NGX_REGISTRY_MONITOR_ANY|NGX_REGISTRY_MONITOR_TIMING }

static const ngx_registry_monitor_param_t  ngx_registry_monitor_params[] = {
    ngx_registry_monitor_timing("interval="),
    ngx_registry_monitor_timing("timeout="),
    ngx_registry_monitor_timing("passes="),
    ngx_registry_monitor_timing("fails="),
    { ngx_string("status="), NGX_REGISTRY_MONITOR_HTTP },
    { ngx_string("method="), NGX_REGISTRY_MONITOR_HTTP },
    { ngx_string("header="), NGX_REGISTRY_MONITOR_HTTP },
    { ngx_string("host="),
      NGX_REGISTRY_MONITOR_HTTP|NGX_REGISTRY_MONITOR_GRPC },
    { ngx_string("service="), NGX_REGISTRY_MONITOR_GRPC },
    { ngx_string("send="), NGX_REGISTRY_MONITOR_SOCKET },
    { ngx_string("expect="),
      NGX_REGISTRY_MONITOR_SOCKET|NGX_REGISTRY_MONITOR_HTTP },
    { ngx_string("ssl_"), NGX_REGISTRY_MONITOR_TLS },
    { ngx_null_string, 0 }
};


char *
ngx_registry_monitor_read(ngx_conf_t *cf, ngx_uint_t first,
    ngx_registry_line_check_t *check)
{
    ngx_str_t    *value, *arg, url;
    ngx_uint_t    i, n;
    ngx_array_t   args;

    if (ngx_array_init(&args, cf->temp_pool, 8, sizeof(ngx_str_t)) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    value = cf->args->elts;
    ngx_str_null(&url);

    for (i = 0, n = 0; i < cf->args->nelts; i++) {

        if (i >= first && ngx_strncmp(value[i].data, "check=", 6) == 0) {

            if (url.data) {
                return "has more than one \"check=\"";
            }

            url.data = value[i].data + 6;
            url.len = value[i].len - 6;
            continue;
        }

        /* both lists start with the directive's name */

        if (i == 0 || (i >= first && ngx_registry_monitor_param(&value[i]))) {
            arg = ngx_array_push(&args);
            if (arg == NULL) {
                return NGX_CONF_ERROR;
            }

            *arg = value[i];

            if (i) {
                continue;
            }
        }

        value[n++] = value[i];
    }

    cf->args->nelts = n;

    if (url.data) {
        return ngx_registry_monitor_build(cf, &url, &args, check);
    }

    if (args.nelts > 1) {
        arg = args.elts;

        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "parameter \"%V\" needs \"check=\"", &arg[1]);
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


static const ngx_registry_monitor_param_t *
ngx_registry_monitor_param(ngx_str_t *arg)
{
    const ngx_registry_monitor_param_t  *param;

    for (param = ngx_registry_monitor_params; param->start.len; param++) {
        if (ngx_strncmp(arg->data, param->start.data, param->start.len) == 0) {
            return param;
        }
    }

    return NULL;
}


static char *
ngx_registry_monitor_build(ngx_conf_t *cf, ngx_str_t *url, ngx_array_t *args,
    ngx_registry_line_check_t *check)
{
    char                                 *rv;
    ngx_str_t                            *arg;
    ngx_uint_t                            i, given, kinds;
    const char                           *fault;
    ngx_array_t                          *own;
    ngx_registry_quoted_t                 quoted;
    const ngx_registry_monitor_scheme_t  *scheme;

    given = args->nelts;
    scheme = ngx_registry_monitor_scheme(url);

    fault = scheme ? ngx_registry_monitor_url(cf, scheme, url, args, check)
                   : "it must be \"tcp\", or a URL that starts with http://, "
                     "https://, grpc://, grpcs://, tcp:// or udp://";

    if (fault) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid parameter \"check=%V\", %s",
                           ngx_registry_quote(&quoted, url), fault);
        return NGX_CONF_ERROR;
    }

    check->id = ngx_registry_hash_bytes(url->data, url->len, 0);

    arg = args->elts;

    for (i = 1; i < given; i++) {
        kinds = ngx_registry_monitor_param(&arg[i])->kinds;

        if (!(kinds & scheme->kind)) {
            ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                               "parameter \"%V\" does not apply to a check "
                               "by %V", &arg[i], &scheme->name);
            return NGX_CONF_ERROR;
        }

        if (!(kinds & NGX_REGISTRY_MONITOR_TIMING)) {
            check->id = ngx_registry_hash_bytes(arg[i].data, arg[i].len,
                                                check->id);
        }
    }

    check->conf = ngx_pcalloc(cf->pool, sizeof(ngx_registry_check_t));
    if (check->conf == NULL) {
        return NGX_CONF_ERROR;
    }

    own = cf->args;
    cf->args = args;

    rv = ngx_registry_check_read(cf, check->conf);

    cf->args = own;

    return rv;
}


static const ngx_registry_monitor_scheme_t *
ngx_registry_monitor_scheme(ngx_str_t *url)
{
    size_t                                len;
    const ngx_registry_monitor_scheme_t  *scheme;

    if (ngx_registry_text_is(url, "tcp")) {
        return &ngx_registry_monitor_schemes[0];
    }

    for (scheme = ngx_registry_monitor_schemes; scheme->name.len; scheme++) {
        len = scheme->name.len;

        if (ngx_strncasecmp(url->data, scheme->name.data, len) == 0
            && ngx_strncmp(url->data + len, "://", 3) == 0)
        {
            return scheme;
        }
    }

    return NULL;
}


/* sets the check's address, and adds "type=" and "uri=" to the parameters */

static const char *
ngx_registry_monitor_url(ngx_conf_t *cf,
    const ngx_registry_monitor_scheme_t *scheme, ngx_str_t *url,
    ngx_array_t *args, ngx_registry_line_check_t *check)
{
    u_char             *colon;
    ngx_str_t           authority, uri, host;
    const char         *fault;
    ngx_registry_ip_t   ip;

    if (ngx_registry_monitor_join(cf->pool, ngx_array_push(args), "type=",
                                  &scheme->name, "")
        != NGX_OK)
    {
        return "out of memory";
    }

    if (url->len == scheme->name.len) {
        return NULL;
    }

    authority.data = url->data + scheme->name.len + 3;
    authority.len = strcspn((char *) authority.data, "/?");

    uri.data = authority.data + authority.len;
    uri.len = url->data + url->len - uri.data;

    if (ngx_strlchr(authority.data, uri.data, '@')) {
        return "a user and a password go into \"header=\"";
    }

    if (ngx_strchr(url->data, '#')) {
        return "it cannot have a fragment";
    }

    if (authority.len == 0) {
        return "it has no host and no port";
    }

    colon = ngx_strlchr(authority.data, uri.data, ':');

    if ((colon == NULL || uri.data[-1] == ']')
        && ngx_registry_monitor_join(cf->pool, &authority, "", &authority,
                                     scheme->port)
           != NGX_OK)
    {
        return "out of memory";
    }

    fault = ngx_registry_announce_address(cf, &authority, &check->host,
                                          &check->port);
    if (fault) {
        return fault;
    }

    host = ngx_registry_announce_bare(check->host);

    if (check->host.data[0] == '['
        && (ngx_registry_ip_parse(&host, &ip) != NGX_OK
            || host.len == check->host.len))
    {
        return "it has no IPv6 address in its brackets";
    }

    if (!(scheme->kind & NGX_REGISTRY_MONITOR_HTTP)) {
        return (uri.len && ngx_strcmp(uri.data, "/") != 0)
               ? "only http:// and https:// have a path" : NULL;
    }

    return (ngx_registry_monitor_join(cf->pool, ngx_array_push(args),
                                      uri.data[0] == '/' ? "uri=" : "uri=/",
                                      &uri, "")
            == NGX_OK) ? NULL : "out of memory";
}


/* a dst of NULL is an allocation that has failed */

static ngx_int_t
ngx_registry_monitor_join(ngx_pool_t *pool, ngx_str_t *dst, const char *before,
    const ngx_str_t *text, const char *after)
{
    u_char  *p;

    p = ngx_pnalloc(pool, ngx_strlen(before) + text->len + ngx_strlen(after)
                          + 1);
    if (p == NULL || dst == NULL) {
        return NGX_ERROR;
    }

    dst->len = ngx_sprintf(p, "%s%V%s%Z", before, text, after) - p - 1;
    dst->data = p;

    return NGX_OK;
}
