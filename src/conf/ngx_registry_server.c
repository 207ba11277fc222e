
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_conf.h>


/* "[scheme://]host[:port][/path]" or "unix:path"; no host is looked up */


static const char *ngx_registry_server_parse(const char **schemes,
    ngx_registry_server_t *server);
static const char *ngx_registry_server_unix(ngx_registry_server_t *server);
static const char *ngx_registry_server_host(ngx_registry_server_t *server,
    u_char *p, u_char *last);
static ngx_uint_t ngx_registry_server_scheme(const char **schemes,
    ngx_str_t *scheme);
static void ngx_registry_server_error(ngx_conf_t *cf, const char **schemes,
    ngx_str_t *text, const char *cause);


ngx_int_t
ngx_registry_add_server(ngx_conf_t *cf, ngx_registry_t *registry,
    ngx_str_t *text, const char **schemes, in_port_t default_port)
{
    size_t                  len;
    const char             *cause;
    ngx_registry_server_t  *s;

    s = ngx_array_push(&registry->servers);
    if (s == NULL) {
        return NGX_ERROR;
    }

    ngx_memzero(s, sizeof(ngx_registry_server_t));
    ngx_registry_set_place(cf, &s->place);

    for (len = text->len; len && text->data[len - 1] == '/'; len--) {
        /* void */
    }

    if (ngx_registry_conf_str(cf, &s->text, text->data, len) != NGX_OK) {
        return NGX_ERROR;
    }

    s->port = default_port;

    cause = ngx_registry_server_parse(schemes, s);

    if (cause) {
        ngx_registry_server_error(cf, schemes, text, cause);
        return NGX_ERROR;
    }

    if (ngx_registry_conf_str(cf, &s->scheme, s->scheme.data, s->scheme.len)
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_registry_conf_str(cf, &s->host, s->host.data, s->host.len);
}


static const char *
ngx_registry_server_parse(const char **schemes, ngx_registry_server_t *server)
{
    u_char  *p, *mark, *last;

    p = server->text.data;
    last = p + server->text.len;

    server->scheme.data = p;
    server->scheme.len = sizeof("unix") - 1;

    if (ngx_strncmp(p, "unix:", sizeof("unix:") - 1) == 0
        && ngx_registry_server_scheme(schemes, &server->scheme))
    {
        return ngx_registry_server_unix(server);
    }

    if (strchr((char *) p, '@')) {
        return "credentials belong in \"user\" and \"password_file\"";
    }

    if (strpbrk((char *) p, "?#, \t\r\n")) {
        return "it must be one address, without parameters";
    }

    mark = (u_char *) ngx_strstr(p, "://");

    server->scheme.len = 0;

    if (mark) {
        server->scheme.len = mark - p;
        p = mark + 3;
    }

    if (!ngx_registry_server_scheme(schemes, &server->scheme)) {
        return "";
    }

    mark = ngx_strlchr(p, last, '/');

    server->path.data = mark ? mark : last;
    server->path.len = last - server->path.data;

    return ngx_registry_server_host(server, p, server->path.data);
}


/* DOCKER_HOST and the like write "unix:///path" */

static const char *
ngx_registry_server_unix(ngx_registry_server_t *server)
{
    u_char              *p;
    struct sockaddr_un   saun;

    p = server->text.data + sizeof("unix:") - 1;

    if (ngx_strncmp(p, "//", 2) == 0) {
        p += 2;
    }

    ngx_str_set(&server->host, "localhost");

    server->port = 0;
    server->path.data = p;
    server->path.len = ngx_strlen(p);

    if (*p != '/') {
        return "the socket's path must be absolute";
    }

    if (server->path.len >= sizeof(saun.sun_path)) {
        return "the socket's path is too long";
    }

    return NULL;
}


static const char *
ngx_registry_server_host(ngx_registry_server_t *server, u_char *p, u_char *last)
{
    u_char             *end;
    ngx_int_t           port;
    ngx_registry_ip_t   ip;

    if (p < last && *p == '[') {
        end = ngx_strlchr(p, last, ']');

        server->host.data = p + 1;
        server->host.len = end ? end - p - 1 : 0;

        if (end == NULL || ngx_registry_ip_parse(&server->host, &ip) != NGX_OK)
        {
            return "its IPv6 address is invalid";
        }

        end++;

    } else {
        server->host.data = p;
        server->host.len = last - p;

        if (ngx_strlchr(p, last, ':')
            && ngx_registry_ip_parse(&server->host, &ip) == NGX_OK)
        {
            return "an IPv6 address must be in brackets";
        }

        server->host.len = strspn((char *) p, "abcdefghijklmnopqrstuvwxyz"
                                   "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
        end = p + server->host.len;
    }

    if (server->host.len == 0 || server->host.len > NGX_REGISTRY_MAX_HOST
        || (end < last && *end != ':'))
    {
        return "its host is invalid";
    }

    if (end == last) {
        return NULL;
    }

    port = ngx_atoi(end + 1, last - end - 1);

    if (port < 1 || port > 65535) {
        return "its port is invalid";
    }

    server->port = (in_port_t) port;

    return NULL;
}


static ngx_uint_t
ngx_registry_server_scheme(const char **schemes, ngx_str_t *scheme)
{
    const char  **s;

    for (s = schemes; *s; s++) {
        if (ngx_strlen(*s) == scheme->len
            && ngx_strncmp(*s, scheme->data, scheme->len) == 0)
        {
            return 1;
        }
    }

    return 0;
}


/* an empty cause stands for a wrong scheme */

static void
ngx_registry_server_error(ngx_conf_t *cf, const char **schemes,
    ngx_str_t *text, const char *cause)
{
    u_char       *p, *end, *last, shown[NGX_REGISTRY_MAX_HOST], why[128];
    const char  **s;

    end = ngx_registry_text_redact(shown, sizeof(shown), text);

    last = why + sizeof(why);
    p = ngx_slprintf(why, last, "%s", *cause ? cause : "it must look like");

    for (s = schemes; *s && *cause == '\0'; s++) {
        p = ngx_slprintf(p, last, "%s \"%s%s\"", s == schemes ? "" : " or", *s,
                         ngx_strcmp(*s, "unix") == 0
                         ? ":/path" : (**s ? "://host:port" : "host:port"));
    }

    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "invalid server \"%*s\", %*s",
                       end - shown, shown, p - why, why);
}
