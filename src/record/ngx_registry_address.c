
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


#define NGX_REGISTRY_MAX_NAME   253
#define NGX_REGISTRY_MAX_LABEL  63

#define NGX_REGISTRY_RANK_BEST  4


typedef struct {
    ngx_str_t    name;
    in_port_t    port;
    ngx_uint_t   tls;    /* unsigned  tls:1; */
} ngx_registry_scheme_t;


static void ngx_registry_address_url(ngx_str_t *text,
    ngx_registry_address_t *a);
static void ngx_registry_address_secure(ngx_registry_address_t *a);
static ngx_uint_t ngx_registry_address_wanted(ngx_str_t *endpoint,
    ngx_registry_address_t *a);
static const ngx_registry_scheme_t *ngx_registry_address_scheme(
    ngx_registry_address_t *a);
static ngx_registry_reason_e ngx_registry_address_host(
    ngx_registry_parser_t *rp);
static ngx_int_t ngx_registry_address_name(ngx_str_t *name);
static ngx_uint_t ngx_registry_address_numeric(u_char *p, u_char *last);
static ngx_registry_reason_e ngx_registry_address_port(
    ngx_registry_parser_t *rp);


static const ngx_registry_scheme_t  ngx_registry_schemes[] = {
    { ngx_string("http"), 80, 0 },
    { ngx_string("https"), 443, 1 },
    { ngx_string("ws"), 80, 0 },
    { ngx_string("wss"), 443, 1 },
    { ngx_string("postgres"), 5432, 0 },
    { ngx_string("postgresql"), 5432, 0 },
    { ngx_string("pulsar"), 6650, 0 },
    { ngx_string("pulsar+ssl"), 6651, 1 },
    { ngx_string("grpcs"), 0, 1 },
    { ngx_string("ssl"), 0, 1 },
    { ngx_string("sasl_ssl"), 0, 1 },
    { ngx_string("tls"), 0, 1 },
    { ngx_null_string, 0, 0 }
};


void
ngx_registry_address_split(ngx_str_t *text, ngx_registry_address_t *a)
{
    u_char  *p, *last, *colon;

    ngx_memzero(a, sizeof(ngx_registry_address_t));

    a->host = *text;
    ngx_registry_plain_trim(&a->host);
    ngx_registry_address_url(&a->host, a);

    if (a->host.len == 0) {
        return;
    }

    p = a->host.data;
    last = p + a->host.len;

    if (*p == '[') {
        colon = memchr(p, ']', last - p);

        if (colon == NULL || (colon + 1 < last && colon[1] != ':')) {
            a->malformed = 1;
            return;
        }

        a->bracketed = 1;
        a->host.data++;
        a->host.len = colon++ - a->host.data;

    } else {
        colon = memchr(p, ':', last - p);

        /* with two colons it is an IPv6 address alone, or nothing */

        if (colon == NULL || memchr(colon + 1, ':', last - colon - 1)) {
            return;
        }

        a->host.len = colon - p;
    }

    if (colon < last) {
        a->port.data = colon + 1;
        a->port.len = last - a->port.data;
    }
}


/* if the text is a URL, leaves only its host and port in it */

static void
ngx_registry_address_url(ngx_str_t *text, ngx_registry_address_t *a)
{
    u_char  *p, *last;

    p = text->len ? memchr(text->data, ':', text->len) : NULL;

    if (p == NULL || p == text->data) {
        return;
    }

    last = text->data + text->len;

    if (last - p < 3 || p[1] != '/' || p[2] != '/') {
        return;
    }

    a->url = 1;
    a->scheme.data = text->data;
    a->scheme.len = p - text->data;
    a->malformed = ngx_registry_plain_contains(&a->scheme, "unix");

    for (p = text->data; *p != ':'; p++) {
        if (*p <= ' ' || *p > 'z' || *p == '/' || *p == '=' || *p == '@') {
            a->malformed = 1;
        }
    }

    text->data = p + 3;

    for (p += 3; p < last && *p != '/' && *p != '?' && *p != '#'; p++) {
        if (*p == '@') {
            text->data = p + 1;
        }
    }

    text->len = p - text->data;

    a->rest.data = p;
    a->rest.len = last - p;

    ngx_registry_address_secure(a);
}


/* older Kratos keeps the plain scheme for TLS, and adds "?isSecure=true" */

static void
ngx_registry_address_secure(ngx_registry_address_t *a)
{
    ngx_str_t  query, name, value;

    query = a->rest;
    (void) ngx_registry_plain_cut(&query, '?');

    while (query.len) {
        value = ngx_registry_plain_cut(&query, '&');
        name = ngx_registry_plain_cut(&value, '=');

        if (!ngx_registry_text_is(&name, "isSecure")
            || ngx_registry_number_flag(&value) != 1)
        {
            continue;
        }

        if (ngx_registry_text_is(&a->scheme, "http")) {
            ngx_str_set(&a->scheme, "https");

        } else if (ngx_registry_text_is(&a->scheme, "grpc")) {
            ngx_str_set(&a->scheme, "grpcs");

        } else if (ngx_registry_text_is(&a->scheme, "ws")) {
            ngx_str_set(&a->scheme, "wss");
        }
    }
}


/* a segment with no port is a folder's name, unless it is an IP address */

ngx_int_t
ngx_registry_address_in_key(ngx_registry_parser_t *rp,
    ngx_registry_address_t *a)
{
    ngx_registry_ip_t  ip;

    ngx_registry_address_split(&rp->leaf, a);

    if (a->port.data || ngx_registry_ip_parse(&a->host, &ip) == NGX_OK) {
        return NGX_OK;
    }

    return NGX_DECLINED;
}


/* keeps the first address of the best kind: with a port, and without TLS */

void
ngx_registry_address_offer(ngx_registry_parser_t *rp, ngx_registry_address_t *a)
{
    ngx_uint_t                    rank;
    const ngx_registry_scheme_t  *scheme;

    if (rp->rank == NGX_REGISTRY_RANK_BEST
        || !ngx_registry_address_wanted(&rp->conf->endpoint, a))
    {
        return;
    }

    scheme = ngx_registry_address_scheme(a);
    rank = NGX_REGISTRY_RANK_BEST;

    if (a->port.data == NULL && !(a->url && scheme->port)) {
        rank -= 2;
    }

    if (scheme->tls) {
        rank -= 1;
    }

    if (rank > rp->rank) {
        rp->rank = rank;
        rp->address = *a;
    }
}


static ngx_uint_t
ngx_registry_address_wanted(ngx_str_t *endpoint, ngx_registry_address_t *a)
{
    ngx_str_t  listener, scheme;

    if (endpoint->len == 0) {
        return 1;
    }

    if (a->port.data == NULL && !a->url) {
        return 0;
    }

    if (ngx_registry_text_same(endpoint, &a->scheme)
        || ngx_registry_text_same(endpoint, &a->listener))
    {
        return 1;
    }

    scheme = *endpoint;
    listener = ngx_registry_plain_cut(&scheme, '/');

    return scheme.len && ngx_registry_text_same(&listener, &a->listener)
           && ngx_registry_text_same(&scheme, &a->scheme);
}


static const ngx_registry_scheme_t *
ngx_registry_address_scheme(ngx_registry_address_t *a)
{
    const ngx_registry_scheme_t  *s;

    for (s = ngx_registry_schemes; s->name.len; s++) {
        if (s->name.len == a->scheme.len
            && ngx_registry_text_same(&s->name, &a->scheme))
        {
            break;
        }
    }

    return s;
}


/* moves the address that was kept into the endpoint, as far as it is valid */

ngx_registry_reason_e
ngx_registry_address_check(ngx_registry_parser_t *rp)
{
    ngx_registry_reason_e  reason;

    reason = ngx_registry_address_host(rp);

    if (reason == NGX_REGISTRY_ADMITTED) {
        reason = ngx_registry_address_port(rp);
    }

    if (reason == NGX_REGISTRY_ADMITTED) {
        reason = ngx_registry_ip_check(&rp->endpoint.ip);
    }

    return reason;
}


static ngx_registry_reason_e
ngx_registry_address_host(ngx_registry_parser_t *rp)
{
    size_t                    i;
    ngx_str_t                 host;
    ngx_uint_t                colon;
    ngx_registry_endpoint_t  *ep;

    ep = &rp->endpoint;
    host = rp->address.host;

    if (rp->address.malformed) {
        return NGX_REGISTRY_BAD_ADDRESS;
    }

    if (host.len == 0) {
        return NGX_REGISTRY_NO_ADDRESS;
    }

    colon = (memchr(host.data, ':', host.len) != NULL);

    if (rp->address.bracketed && !colon) {
        return NGX_REGISTRY_BAD_ADDRESS;
    }

    if (ngx_registry_ip_parse(&host, &ep->ip) != NGX_OK) {

        if (ngx_registry_address_name(&host) != NGX_OK) {
            return NGX_REGISTRY_BAD_ADDRESS;
        }

    } else if (colon) {
        (void) inet_ntop((ep->ip.version == 4) ? AF_INET : AF_INET6,
                         ep->ip.bytes, (char *) rp->host, sizeof(rp->host));

        host.data = rp->host;
        host.len = ngx_strlen(rp->host);
    }

    for (i = 0; i < host.len; i++) {
        rp->host[i] = ngx_tolower(host.data[i]);
    }

    ep->host.data = rp->host;
    ep->host.len = host.len;

    return NGX_REGISTRY_ADMITTED;
}


/* checks a host name, and takes a final dot off it */

static ngx_int_t
ngx_registry_address_name(ngx_str_t *name)
{
    u_char  c, *p, *last, *label;

    if (name->data[name->len - 1] == '.') {
        name->len--;
    }

    /* to nginx, "unix:80" would be a socket */

    if (name->len > NGX_REGISTRY_MAX_NAME || ngx_registry_text_is(name, "unix"))
    {
        return NGX_DECLINED;
    }

    label = name->data;
    last = name->data + name->len;

    for (p = label; p < last; p++) {
        c = ngx_tolower(*p);

        if (c == '.' && p > label) {
            label = p + 1;
            continue;
        }

        if (p - label == NGX_REGISTRY_MAX_LABEL
            || !((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_'
                 || (c == '-' && p > label)))
        {
            return NGX_DECLINED;
        }
    }

    return ngx_registry_address_numeric(label, last) ? NGX_DECLINED : NGX_OK;
}


/* resolvers read a name that ends in a number as an IPv4 address */

static ngx_uint_t
ngx_registry_address_numeric(u_char *p, u_char *last)
{
    u_char      c;
    ngx_uint_t  hex;

    hex = (last - p >= 2 && p[0] == '0' && (p[1] == 'x' || p[1] == 'X'));

    for (p += 2 * hex; p < last; p++) {
        c = ngx_tolower(*p);

        if (!(c >= '0' && c <= '9') && !(hex && c >= 'a' && c <= 'f')) {
            return 0;
        }
    }

    return 1;
}


static ngx_registry_reason_e
ngx_registry_address_port(ngx_registry_parser_t *rp)
{
    ngx_int_t                port;
    ngx_registry_address_t  *a;

    a = &rp->address;

    if (a->port.data) {
        port = ngx_registry_number_whole(&a->port, 65535);

        if (port < 0) {
            return NGX_REGISTRY_BAD_PORT;
        }

        if (port == 0) {
            rp->endpoint.port = 0;
            return NGX_REGISTRY_PORT_ZERO;
        }

    } else {
        port = a->url ? ngx_registry_address_scheme(a)->port : 0;
        port = port ? port : rp->conf->default_port;
    }

    port = rp->conf->port ? rp->conf->port : port;

    if (port == 0) {
        return NGX_REGISTRY_NO_PORT;
    }

    rp->endpoint.port = port;

    return NGX_REGISTRY_ADMITTED;
}
