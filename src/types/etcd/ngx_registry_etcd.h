
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ETCD_H_INCLUDED_
#define _NGX_REGISTRY_ETCD_H_INCLUDED_


#include <base/ngx_registry_json.h>
#include <net/ngx_registry_curl.h>
#include <types/etcd/ngx_registry_etcd_parse.h>
#include <watcher/ngx_registry_type.h>


/* the watch, the listings, and one for every other call */
#define NGX_REGISTRY_ETCD_LISTINGS     2
#define NGX_REGISTRY_ETCD_CONNECTIONS  (NGX_REGISTRY_ETCD_LISTINGS + 2)

#define NGX_REGISTRY_ETCD_MAX_REQUEST  (2 * NGX_REGISTRY_ETCD_MAX_STRING)

/* gRPC's status codes, and one for whatever is not an answer of etcd's */
#define NGX_REGISTRY_ETCD_NO_ANSWER            (-1)
#define NGX_REGISTRY_ETCD_OK                   0
#define NGX_REGISTRY_ETCD_INVALID_ARGUMENT     3
#define NGX_REGISTRY_ETCD_PERMISSION_DENIED    7
#define NGX_REGISTRY_ETCD_RESOURCE_EXHAUSTED   8
#define NGX_REGISTRY_ETCD_FAILED_PRECONDITION  9
#define NGX_REGISTRY_ETCD_OUT_OF_RANGE         11
#define NGX_REGISTRY_ETCD_UNAUTHENTICATED      16


typedef struct ngx_registry_etcd_s       ngx_registry_etcd_t;
typedef struct ngx_registry_etcd_call_s  ngx_registry_etcd_call_t;


/* valid until the handler returns */

typedef struct {
    ngx_int_t                      code;
    const char                    *cause;      /* unless the code is OK */
    ngx_registry_json_t           *json;       /* if it is, without a parser */
    int64_t                        revision;   /* of that document's header */
} ngx_registry_etcd_result_t;


typedef void (*ngx_registry_etcd_call_pt)(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);


/* a unary call; it is sent again, unnoticed, if its token has expired */

struct ngx_registry_etcd_call_s {
    ngx_str_t                      uri;
    ngx_registry_buf_t             body;
    ngx_registry_etcd_call_pt      handler;
    void                          *data;

    /* optional: a good reply goes through it as it arrives */
    ngx_registry_etcd_parser_t    *parser;

    /* private */
    ngx_registry_etcd_t           *etcd;
    ngx_registry_curl_request_t    request;
    ngx_queue_t                    queue;
    ngx_uint_t                     token;
    ngx_uint_t                     tries;
    ngx_uint_t                     parked;     /* unsigned  parked:1; */
};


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

    unsigned                       wanted:1;   /* waits for a listing */
    unsigned                       narrow:1;   /* only "path/" may be read */
    unsigned                       warned:1;
    unsigned                       resumed:1;
    unsigned                       retried:1;
    unsigned                       prev_kv:1;  /* its watch asks for that */
} ngx_registry_etcd_feed_t;


typedef struct {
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
    ngx_registry_curl_request_t    request;
    ngx_registry_etcd_parser_t    *parser;
    ngx_registry_hash_t            watches;
    ngx_uint_t                     token;

    /* etcd answers creations in order, but a refusal does not name its id */
    int64_t                        last_id;
    int64_t                        answered_id;

    /* the revision that a progress report must reach; 0: none is awaited */
    int64_t                        awaited;

    /* when it last spoke, or was given its only watch */
    ngx_msec_t                     heard;

    /* the keys of all its watches that ask for previous values */
    ngx_uint_t                     prev_keys;
} ngx_registry_etcd_stream_t;


struct ngx_registry_etcd_s {
    ngx_registry_link_t           *link;
    ngx_registry_curl_t            client;

    ngx_registry_etcd_call_t       login;
    ngx_registry_buf_t             token;
    ngx_uint_t                     token_number;
    ngx_queue_t                    parked;     /* calls that await a token */

    ngx_registry_etcd_call_t       ping;

    ngx_queue_t                    feeds;
    ngx_queue_t                    wanted;
    ngx_registry_etcd_listing_t    listings[NGX_REGISTRY_ETCD_LISTINGS];
    ngx_registry_etcd_stream_t     stream;

    unsigned                       up:1;
    unsigned                       failed:1;
};


/* fails the link; from then on no call starts and no handler runs */
void ngx_registry_etcd_fail(ngx_registry_etcd_t *etcd, const char *what,
    const char *cause);


void ngx_registry_etcd_call_init(ngx_registry_etcd_t *etcd,
    ngx_registry_etcd_call_t *call, const char *uri,
    ngx_registry_etcd_call_pt handler, void *data);

/* sends call->body; if it cannot, the link fails and the handler is not run */
void ngx_registry_etcd_call(ngx_registry_etcd_call_t *call);

#define ngx_registry_etcd_call_busy(call)                                     \
    ((call)->parked || ngx_registry_curl_busy(&(call)->request))

/* also frees the body and the parser; the call may be used again */
void ngx_registry_etcd_call_cancel(ngx_registry_etcd_call_t *call);

/* gets a token, if there is a user; calls that are made meanwhile wait */
void ngx_registry_etcd_login(ngx_registry_etcd_t *etcd);

/* the method, the headers and the token of any request */
void ngx_registry_etcd_options(ngx_registry_etcd_t *etcd,
    ngx_registry_curl_options_t *options);

/* "cause" has room for NGX_REGISTRY_CURL_ERROR_LEN bytes; free "doc" after */
void ngx_registry_etcd_result(ngx_registry_curl_reply_t *reply,
    ngx_registry_json_doc_t *doc, u_char *cause,
    ngx_registry_etcd_result_t *result);

/* these append to a request; a failure shows in b->failed */
void ngx_cdecl ngx_registry_etcd_printf(ngx_registry_buf_t *b, const char *fmt,
    ...);
void ngx_registry_etcd_bytes(ngx_registry_buf_t *b, const char *name,
    ngx_str_t *bytes, ngx_str_t *suffix);

/* "key" and "range_end" of a feed, or of its keys that follow "after" */
void ngx_registry_etcd_range(ngx_registry_buf_t *b,
    ngx_registry_etcd_feed_t *ef, ngx_str_t *after);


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
