
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_NACOS_CHANNEL_H_INCLUDED_
#define _NGX_REGISTRY_NACOS_CHANNEL_H_INCLUDED_


#include <net/ngx_registry_grpc.h>
#include <types/nacos/ngx_registry_nacos_grpc_parse.h>
#include <types/nacos/ngx_registry_nacos_login.h>


/*
 * One gRPC connection to the link's server.  To Nacos it is the session:
 * subscriptions and instances end with it.  The server makes its own requests
 * on a stream, which the channel keeps open and answers.
 */


typedef struct {
    ngx_str_t                          name_space;
} ngx_registry_nacos_conf_t;


typedef struct ngx_registry_nacos_channel_s  ngx_registry_nacos_channel_t;


/* valid until the handler returns */

typedef struct {
    ngx_int_t                          code;       /* Nacos's; 0 is success */
    const char                        *cause;
    ngx_registry_json_t               *root;
} ngx_registry_nacos_reply_t;


typedef void (*ngx_registry_nacos_reply_pt)(void *data,
    ngx_registry_nacos_reply_t *reply);


/* the caller's; a zeroed one is idle */

typedef struct {
    ngx_registry_grpc_call_t           call;
    ngx_registry_nacos_channel_t      *channel;
    ngx_registry_nacos_reply_pt        done;
    void                              *data;
} ngx_registry_nacos_request_t;


typedef struct {
    void                             (*ready)(ngx_registry_link_t *link);

    /* the channel is closed by then, and its requests are never answered */
    void                             (*failed)(ngx_registry_link_t *link,
                                         const char *cause);

    /* a ping was answered */
    void                             (*alive)(ngx_registry_link_t *link);

    /* optional; gets a "serviceInfo" */
    void                             (*pushed)(ngx_registry_link_t *link,
                                         ngx_registry_json_t *info);
} ngx_registry_nacos_events_t;


struct ngx_registry_nacos_channel_s {
    ngx_registry_link_t               *link;
    ngx_registry_nacos_login_t        *login;
    const ngx_registry_nacos_events_t *events;

    ngx_registry_origin_t              origin;
    ngx_registry_server_t              server;
    ngx_registry_grpc_t                grpc;
    ngx_registry_grpc_call_t           stream;
    ngx_registry_nacos_request_t       ping;       /* and the handshake */
    ngx_event_t                        timer;
    ngx_msec_t                         began;
    ngx_str_t                          ip;         /* as the server sees it */

    unsigned                           open:1;
    unsigned                           ready:1;
    unsigned                           moving:1;
    unsigned                           denied:1;   /* the handshake's query */

    u_char                             ip_data[NGX_SOCKADDR_STRLEN];
    u_char                             text[NGX_REGISTRY_MAX_HOST + 32];
};


/* for a channel that is zeroed or closed */
void ngx_registry_nacos_channel_open(ngx_registry_nacos_channel_t *channel,
    ngx_registry_nacos_login_t *login,
    const ngx_registry_nacos_events_t *events);

/* a zeroed channel is left as it is */
void ngx_registry_nacos_channel_close(ngx_registry_nacos_channel_t *channel);

void ngx_registry_nacos_channel_ping(ngx_registry_nacos_channel_t *channel);

/* begins the body of a request about a service; the caller ends the object */
void ngx_registry_nacos_body(ngx_registry_nacos_channel_t *channel,
    ngx_registry_buf_t *body, ngx_registry_nacos_name_t *name);

/* frees the body; a request that gets no response fails the channel */
void ngx_registry_nacos_request(ngx_registry_nacos_channel_t *channel,
    ngx_registry_nacos_request_t *r, const char *type, ngx_registry_buf_t *body,
    ngx_registry_nacos_reply_pt done, void *data);


/* listing a service that does not exist is cheap, and creates nothing */
extern ngx_registry_nacos_name_t  ngx_registry_nacos_nobody;


#endif /* _NGX_REGISTRY_NACOS_CHANNEL_H_INCLUDED_ */
