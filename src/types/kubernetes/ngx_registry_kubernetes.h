
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_KUBERNETES_H_INCLUDED_
#define _NGX_REGISTRY_KUBERNETES_H_INCLUDED_


#include <types/kubernetes/ngx_registry_kubernetes_reader.h>
#include <types/kubernetes/ngx_registry_slices.h>


/* one listing and one watch, for all the feeds of a namespace */

typedef struct {
    ngx_queue_t                        queue;
    ngx_registry_curl_t               *client;
    ngx_str_t                          name;
    ngx_queue_t                        feeds;

    ngx_registry_slices_t              slices;
    ngx_registry_buf_t                 version;    /* empty: list first */
    ngx_registry_buf_t                 next;       /* the page to ask for */

    ngx_registry_curl_request_t        request;
    ngx_registry_kubernetes_reader_t   reader;
    ngx_event_t                        timer;
    ngx_msec_t                         asked;
    ngx_msec_t                         put_off;    /* by 429s in a row */
    ngx_uint_t                         pages;

    unsigned                           whole:1;    /* the page has been read */
} ngx_registry_namespace_t;


typedef struct {
    ngx_queue_t                   queue;
    ngx_registry_feed_t          *feed;
    ngx_registry_namespace_t     *ns;         /* NULL: not subscribed */
} ngx_registry_kubernetes_feed_t;


/* the name must outlive it */
ngx_registry_namespace_t *ngx_registry_namespace_create(
    ngx_registry_curl_t *client, ngx_str_t *name);

/* adds the feed if it is new, and starts over for all of them */
void ngx_registry_namespace_subscribe(ngx_registry_namespace_t *ns,
    ngx_registry_feed_t *feed);

void ngx_registry_namespace_free(ngx_registry_namespace_t *ns);

/* as ngx_registry_rest_options(), with the token as it is now */
void ngx_registry_kubernetes_options(ngx_registry_curl_options_t *options,
    ngx_registry_link_t *link, ngx_registry_curl_handler_pt done, void *data);

/* how long a 429 says to wait, by its header or by a number of seconds */
ngx_msec_t ngx_registry_kubernetes_retry_after(
    ngx_registry_curl_reply_t *reply);
ngx_msec_t ngx_registry_kubernetes_delay(ngx_str_t seconds);


#endif /* _NGX_REGISTRY_KUBERNETES_H_INCLUDED_ */
