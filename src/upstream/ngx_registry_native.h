
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_NATIVE_H_INCLUDED_
#define _NGX_REGISTRY_NATIVE_H_INCLUDED_


#include <balance/ngx_registry_tier.h>
#include <conf/ngx_registry.h>
#include <ngx_event_connect.h>
#include <nginx.h>


/* what depends on the version of nginx, or on its private structures */


/*
 * Angie and freenginx, which alone has NGINX_NAME, number their versions as
 * nginx does.  Their upstreams are still those of the nginx that they left.
 */

#if (defined angie_version)
#define NGX_REGISTRY_NATIVE_VERSION  1023002
#elif (defined NGINX_NAME)
#define NGX_REGISTRY_NATIVE_VERSION  1025003
#else
#define NGX_REGISTRY_NATIVE_VERSION  nginx_version
#endif


#if (NGX_REGISTRY_NATIVE_VERSION >= 1029006                                   \
     && (NGX_HTTP_UPSTREAM_SID || NGX_COMPAT))

#define ngx_registry_native_hint(pc)          (pc)->hint
#define ngx_registry_native_set_sid(pc, id)   (pc)->sid = (id)
#define ngx_registry_native_route(server, to) *(to) = (server)->sid

#else

#define ngx_registry_native_hint(pc)          NULL
#define ngx_registry_native_set_sid(pc, id)
#define ngx_registry_native_route(server, to) ngx_str_null(to)

#endif


#if (NGX_REGISTRY_NATIVE_VERSION >= 1027003 || defined angie_version)
#define NGX_REGISTRY_NATIVE_RESOLVE  1
#endif

#if (NGX_REGISTRY_NATIVE_RESOLVE && NGX_HTTP_UPSTREAM_ZONE)
#define ngx_registry_native_http_resolves(server)    ((server)->host.len != 0)
#else
#define ngx_registry_native_http_resolves(server)    0
#endif

#if (NGX_REGISTRY_NATIVE_RESOLVE && NGX_STREAM_UPSTREAM_ZONE)
#define ngx_registry_native_stream_resolves(server)  ((server)->host.len != 0)
#else
#define ngx_registry_native_stream_resolves(server)  0
#endif


/* in the "down" flags of a server */

#if (defined angie_version)
#define NGX_REGISTRY_NATIVE_DRAIN  16
#else
#define NGX_REGISTRY_NATIVE_DRAIN  8
#endif


/* whether a connection has outlived "keepalive_time" */

#if (NGX_REGISTRY_NATIVE_VERSION >= 1019010)
#define ngx_registry_native_old(c, time)                                      \
    (ngx_current_msec - (c)->start_time > (time))
#else
#define ngx_registry_native_old(c, time)  0
#endif


/* Angie can proxy over HTTP/3, and such a connection is not kept */

#if (defined angie_version && (NGX_QUIC || NGX_COMPAT))
#define ngx_registry_native_quic(c)  ((c)->quic || (c)->type == SOCK_DGRAM)
#else
#define ngx_registry_native_quic(c)  0
#endif


typedef enum {
    NGX_REGISTRY_UNTIL_CONNECT = 0,
    NGX_REGISTRY_UNTIL_FIRST_BYTE,
    NGX_REGISTRY_UNTIL_LAST_BYTE
} ngx_registry_until_e;


typedef struct {
    ngx_registry_until_e           until;
    ngx_uint_t                     inflight;   /* unsigned  inflight:1; */

    /* of the line, if the module and not nginx has read it */
    ngx_registry_place_t          *place;
} ngx_registry_least_time_conf_t;


/* what nginx's own directives ask of an upstream */

typedef struct {
    const ngx_registry_method_t   *method;
    void                          *key;        /* a complex value, for "hash" */
    ngx_registry_least_time_conf_t least_time;

    ngx_uint_t                     keepalive;  /* 0 is off */
    ngx_uint_t                     keepalive_requests;
    ngx_msec_t                     keepalive_time;
    ngx_msec_t                     keepalive_timeout;

    unsigned                       keepalive_local:1;
    unsigned                       sticky:1;
} ngx_registry_native_t;


/* the "peer.init" of an upstream, of either subsystem */
typedef void (*ngx_registry_init_pt)(void);


typedef struct {
    ngx_module_t                  *module;
    ngx_command_t                 *command;

    /* the results */
    void                          *conf;
    ngx_registry_init_pt           init;
} ngx_registry_rehearsal_t;


typedef struct {
    const char                    *name;       /* "http" or "stream" */
    ngx_registry_init_pt           round_robin;
    ngx_registry_init_pt           own;

    /* applies the directive in cf->args to a scratch upstream */
    ngx_int_t                    (*rehearse)(ngx_conf_t *cf,
                                        ngx_registry_rehearsal_t *rehearsal);
} ngx_registry_subsystem_t;


/*
 * Reads the settings from an initialised upstream, and changes *init so that
 * the subsystem's own function runs in place of nginx's balancer and of its
 * keepalive cache.  Logs and returns NGX_ERROR if either is not recognised.
 */
ngx_int_t ngx_registry_native_read(ngx_conf_t *cf,
    const ngx_registry_subsystem_t *subsystem,
    ngx_registry_upstream_t *upstream, void **srv_conf,
    ngx_registry_init_pt *init, ngx_registry_native_t *native);

/*
 * "least_time", for an nginx that lacks it: one that has it finds its own
 * first.  The line leaves round robin as nginx's method.
 */
char *ngx_registry_native_least_time(ngx_conf_t *cf,
    ngx_registry_least_time_conf_t *conf, ngx_uint_t stream,
    ngx_uint_t redefined);

/* for rehearse(): creates the module's settings, and applies the directive */
ngx_int_t ngx_registry_native_apply(ngx_conf_t *cf,
    ngx_registry_rehearsal_t *rehearsal, void *(*create)(ngx_conf_t *cf),
    void **srv_conf);

/* the place of the upstream's first watch, for errors */
ngx_registry_place_t *ngx_registry_native_place(
    ngx_registry_upstream_t *upstream);


#endif /* _NGX_REGISTRY_NATIVE_H_INCLUDED_ */
