
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ETCD_H_INCLUDED_
#define _NGX_REGISTRY_ETCD_H_INCLUDED_


#include <types/etcd/ngx_registry_etcd_call.h>


/* to the gateway: the watch, the listings, and one for every other call */
#define NGX_REGISTRY_ETCD_LISTINGS     2
#define NGX_REGISTRY_ETCD_CONNECTIONS  (NGX_REGISTRY_ETCD_LISTINGS + 2)


typedef struct ngx_registry_etcd_s  ngx_registry_etcd_t;


typedef struct {
    ngx_registry_feed_t           *feed;       /* NULL until it is subscribed */
    ngx_queue_t                    queue;
    ngx_queue_t                    wanted_queue;

    ngx_registry_hash_node_t       node;
    int64_t                        watch_id;   /* 0: it is not watched */

    /* all up to "revision" is applied, and some of what is up to "seen" */
    int64_t                        revision;
    int64_t                        seen;

    ngx_uint_t                     keys;       /* in its range */
    int64_t                        dear;       /* may be a large deletion */

    unsigned                       wanted:1;   /* waits for a listing */
    unsigned                       narrow:1;   /* only "path/" may be read */
    unsigned                       warned:1;
    unsigned                       resumed:1;
    unsigned                       retried:1;
    unsigned                       prev_kv:1;  /* its watch asks for that */
} ngx_registry_etcd_feed_t;


typedef struct {
    ngx_registry_etcd_t           *etcd;
    ngx_registry_etcd_call_t       call;
    ngx_registry_etcd_feed_t      *feed;       /* NULL: it is idle */
    ngx_registry_buf_t             last;       /* the greatest key so far */
    int64_t                        revision;   /* of the first page */
    ngx_uint_t                     limit;
    ngx_uint_t                     total;

    /* the long keys whose head is "last": so far, and still to come again */
    ngx_uint_t                     tied;
    ngx_uint_t                     skip;

    ngx_registry_etcd_message_t    page;       /* zeroed until it is whole */
    ngx_uint_t                     begun;      /* unsigned  begun:1; */
} ngx_registry_etcd_listing_t;


typedef struct {
    ngx_registry_etcd_call_t       call;
    ngx_registry_hash_t            watches;

    /* etcd answers creations in order, but a refusal does not name its id */
    int64_t                        last_id;
    int64_t                        answered_id;

    /* the revision that a progress report must reach; 0: none is awaited */
    int64_t                        awaited;

    /* when it was given its only watch */
    ngx_msec_t                     woken;

    /* the keys of all its watches that ask for previous values */
    ngx_uint_t                     prev_keys;
} ngx_registry_etcd_stream_t;


struct ngx_registry_etcd_s {
    ngx_registry_link_t           *link;
    ngx_registry_etcd_client_t     client;
    ngx_registry_etcd_call_t       ping;

    ngx_queue_t                    feeds;
    ngx_queue_t                    wanted;
    ngx_registry_etcd_listing_t    listings[NGX_REGISTRY_ETCD_LISTINGS];
    ngx_registry_etcd_stream_t     stream;

    ngx_uint_t                     up;         /* unsigned  up:1; */
};


/* the range that holds a feed's keys */
void ngx_registry_etcd_span(ngx_registry_etcd_span_t *span,
    ngx_registry_etcd_feed_t *ef);


void ngx_registry_etcd_list_init(ngx_registry_etcd_t *etcd);
void ngx_registry_etcd_list(ngx_registry_etcd_feed_t *ef);
void ngx_registry_etcd_list_close(ngx_registry_etcd_t *etcd);


/* follows the feed from ef->revision */
void ngx_registry_etcd_watch(ngx_registry_etcd_feed_t *ef);
void ngx_registry_etcd_unwatch(ngx_registry_etcd_feed_t *ef);

/* reports contact once the stream shows that it has reached the revision */
void ngx_registry_etcd_watch_ping(ngx_registry_etcd_t *etcd, int64_t revision);

void ngx_registry_etcd_watch_close(ngx_registry_etcd_t *etcd);


extern const ngx_registry_publisher_ops_t  ngx_registry_etcd_publisher;


#endif /* _NGX_REGISTRY_ETCD_H_INCLUDED_ */
