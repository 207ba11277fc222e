
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_PROTOCOL_H_INCLUDED_
#define _NGX_REGISTRY_PROTOCOL_H_INCLUDED_


#include <check/ngx_registry_probe.h>

#include <ngx_event_connect.h>


/* what a probe and its protocols share */


/* so much of a reply is read, lest closing on it should reset the server */
#define NGX_REGISTRY_PROBE_REPLY  (64 * 1024)


struct ngx_registry_probe_s {
    ngx_registry_check_t    *check;
    ngx_registry_probe_pt    handler;
    void                    *data;

    ngx_pool_t              *pool;
    ngx_peer_connection_t    peer;
    ngx_sockaddr_t           sockaddr;

    ngx_str_t                authority;  /* for "Host" */
    ngx_str_t                name;       /* for TLS; null-terminated */

    ngx_str_t                request;    /* what is yet to be sent */
    ngx_registry_buf_t       reply;      /* what the protocol has left there */
    size_t                   received;

    /*
     * Looks at "reply" whenever it has grown, and once more when "ended" is
     * set, when it must decide unless it is "late".  Without it, no reply is
     * awaited.
     */
    void                   (*parse)(ngx_registry_probe_t *probe);
    void                    *ctx;        /* the protocol's */

    /* nginx logs each failure of a connection; the caller logs changes */
    ngx_log_t                log;

    ngx_event_t              end;
    ngx_int_t                result;
    ngx_str_t                cause;
    u_char                   text[NGX_REGISTRY_MAX_CAUSE];

    unsigned                 numeric:1;  /* "name" is an IP address */
    unsigned                 connected:1;
    unsigned                 drains:1;   /* reads on after the decision */
    unsigned                 ended:1;    /* no more of the reply is read */
    unsigned                 late:1;     /* since the time is up */
    unsigned                 decided:1;
};


#define ngx_registry_probe_finish(probe)                                      \
    ngx_post_event(&(probe)->end, &ngx_posted_events)


/* the first decision stands */
void ngx_cdecl ngx_registry_probe_decide(ngx_registry_probe_t *probe,
    ngx_int_t result, ngx_err_t err, const char *fmt, ...);

/*
 * Passes the probe if the text has what "expect=" asks for.  If it has not,
 * and is "whole", fails it with a cause that calls the text "what".
 */
void ngx_registry_probe_expect(ngx_registry_probe_t *probe, ngx_str_t *text,
    ngx_uint_t whole, const char *what);

/* each starts its protocol; NGX_ERROR means that memory is short */
ngx_int_t ngx_registry_probe_tcp(ngx_registry_probe_t *probe);
ngx_int_t ngx_registry_probe_udp(ngx_registry_probe_t *probe);
ngx_int_t ngx_registry_probe_http(ngx_registry_probe_t *probe);
ngx_int_t ngx_registry_probe_grpc(ngx_registry_probe_t *probe);

/* connects, sends "request" and hands the reply to "parse" */
void ngx_registry_probe_connect(ngx_registry_probe_t *probe);
void ngx_registry_probe_disconnect(ngx_registry_probe_t *probe);


#endif /* _NGX_REGISTRY_PROTOCOL_H_INCLUDED_ */
