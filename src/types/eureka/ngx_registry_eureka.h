
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_EUREKA_H_INCLUDED_
#define _NGX_REGISTRY_EUREKA_H_INCLUDED_


#include <types/eureka/ngx_registry_eureka_roster.h>
#include <types/rest/ngx_registry_rest.h>


typedef struct {
    ngx_str_t                     prefer_ip;  /* as written */
    ngx_uint_t                    named;      /* unsigned  named:1; */
} ngx_registry_eureka_conf_t;


typedef struct {
    ngx_registry_curl_t           polling;
    ngx_registry_curl_t           pinging;    /* so that no listing delays it */
    ngx_registry_curl_request_t   ping;
    ngx_queue_t                   feeds;
    ngx_uint_t                    up;         /* unsigned  up:1; */
} ngx_registry_eureka_t;


typedef struct {
    ngx_queue_t                      queue;
    ngx_registry_curl_request_t      request;
    ngx_registry_rest_body_t         body;
    ngx_registry_eureka_roster_t     roster;
    ngx_event_t                      timer;

    ngx_msec_t                       asked;
    ngx_msec_t                       listed;     /* in full */

    ngx_registry_eureka_instance_t  *suspects[NGX_REGISTRY_EUREKA_LOOKUPS];
    ngx_uint_t                       nsuspects;

    unsigned                         queued:1;
    unsigned                         delta:1;    /* is being asked for */
    unsigned                         adrift:1;   /* only a listing will do */
} ngx_registry_eureka_feed_t;


/* checks the name of an application, and turns it to lower case */
ngx_int_t ngx_registry_eureka_init_name(ngx_log_t *log,
    ngx_registry_place_t *place, ngx_str_t *name);

/* begins "/apps/APPLICATION", with "/id" unless that is NULL */
void ngx_registry_eureka_uri(ngx_registry_buf_t *uri, ngx_str_t *application,
    ngx_str_t *id);

/* adds the credentials, and frees the URI; a failure is the link's */
void ngx_registry_eureka_send(ngx_registry_curl_t *client,
    ngx_registry_curl_request_t *r, ngx_registry_curl_options_t *options,
    ngx_registry_buf_t *uri);

/* asks what every Eureka answers, at little cost, to those that it lets in */
void ngx_registry_eureka_probe(ngx_registry_curl_t *client,
    ngx_registry_curl_request_t *r, ngx_registry_curl_handler_pt done,
    void *data);

/* whether that was the answer; if not, the link has failed */
ngx_uint_t ngx_registry_eureka_probed(ngx_registry_link_t *link,
    ngx_registry_curl_reply_t *reply);

/* fails the link for that reply, with its likely cause */
void ngx_registry_eureka_failed(ngx_registry_link_t *link,
    ngx_registry_curl_reply_t *reply);

void ngx_registry_eureka_subscribe(ngx_registry_feed_t *feed);
void ngx_registry_eureka_unsubscribe(ngx_registry_eureka_feed_t *f);


extern const ngx_registry_publisher_ops_t  ngx_registry_eureka_publisher;


#endif /* _NGX_REGISTRY_EUREKA_H_INCLUDED_ */
