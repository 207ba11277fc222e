
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_CHECK_H_INCLUDED_
#define _NGX_REGISTRY_CHECK_H_INCLUDED_


#include <conf/ngx_registry_params.h>
#include <mirror/ngx_registry_mirror.h>


#define NGX_REGISTRY_CHECK_TCP       0
#define NGX_REGISTRY_CHECK_UDP       1
#define NGX_REGISTRY_CHECK_HTTP      2
#define NGX_REGISTRY_CHECK_GRPC      3


/* a "registry_check" line */

struct ngx_registry_check_s {
    ngx_registry_check_t    *next;
    ngx_str_t                upstream;
    ngx_registry_place_t     place;

    ngx_uint_t               type;
    ngx_str_t                uri;
    ngx_str_t                host;
    ngx_str_t                method;
    ngx_str_t                headers;      /* lines, each with its CRLF */
    ngx_str_t                service;
    ngx_str_t                send;
    ngx_str_t                expect;       /* as it was written */
    ngx_str_t                expected;     /* its bytes, unless it is a regex */

#if (NGX_PCRE)
    ngx_regex_t             *regex;
#endif

    ngx_str_t                ssl_name;
    ngx_registry_tls_t       tls;          /* contents only for gRPC */

    ngx_msec_t               interval;
    ngx_msec_t               timeout;
    ngx_uint_t               passes;
    ngx_uint_t               fails;
    in_port_t                port;

    /* a bit for each status that passes */
    u_char                   statuses[NGX_REGISTRY_STATUSES / 8];

    unsigned                 stream:1;
    unsigned                 ssl:1;
    unsigned                 has_status:1;
    unsigned                 has_agent:1;  /* among the headers */
    unsigned                 fail_open:1;

#if (NGX_SSL)
    ngx_ssl_t                context;
#endif

    /* the watcher's, for all watches of the upstream */
    ngx_registry_tallies_t   tallies;
};


/* reads the line in cf->args, which stands in the upstream of that name */
char *ngx_registry_add_check(ngx_conf_t *cf, ngx_str_t *upstream,
    ngx_uint_t stream);

/* fills a zeroed check from the parameters in cf->args */
char *ngx_registry_check_read(ngx_conf_t *cf, ngx_registry_check_t *check);

/* the parameters that say what is sent and what is expected */
const char *ngx_registry_check_method(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value);
const char *ngx_registry_check_header(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value);
const char *ngx_registry_check_bytes(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value);
const char *ngx_registry_check_expect(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value);

/* judges the "ssl_" parameters and loads their files, as a directive would */
char *ngx_registry_check_tls(ngx_conf_t *cf, ngx_registry_check_t *check);

/* gives each check to its upstream, once all of them are declared */
ngx_int_t ngx_registry_bind_checks(ngx_log_t *log, ngx_registry_conf_t *rcf);


#endif /* _NGX_REGISTRY_CHECK_H_INCLUDED_ */
