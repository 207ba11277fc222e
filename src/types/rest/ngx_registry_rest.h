
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_REST_H_INCLUDED_
#define _NGX_REGISTRY_REST_H_INCLUDED_


#include <net/ngx_registry_curl.h>
#include <types/rest/ngx_registry_rest_body.h>
#include <types/rest/ngx_registry_rest_parse.h>
#include <watcher/ngx_registry_type.h>


/* what the types that ask for JSON documents over HTTP have in common */


#define NGX_REGISTRY_REST_MAX_URI    16384
#define NGX_REGISTRY_REST_CAUSE_LEN  (NGX_REGISTRY_CURL_ERROR_LEN + 256)


/*
 * A server may hold a request for a third of session_timeout.  Nothing else
 * shows that its connection is alive, so it is given up soon after that.
 */
#define ngx_registry_rest_wait(link)  ((link)->registry->session_timeout / 3)
#define ngx_registry_rest_late(link)  ((link)->registry->session_timeout / 4)


typedef ngx_int_t (*ngx_registry_rest_read_pt)(ngx_registry_feed_t *feed,
    ngx_registry_rest_out_t *out, ngx_registry_json_t *root);


/* the defaults: a ceiling, and half of session_timeout of silence */
void ngx_registry_rest_options(ngx_registry_curl_options_t *options,
    ngx_registry_link_t *link, ngx_registry_curl_handler_pt done, void *data);

/* adds the header, unless the token is empty */
void ngx_registry_rest_token(ngx_registry_curl_options_t *options,
    const char *start, ngx_str_t *token);

/* adds "?name=value" or "&name=value", unless the value is empty */
void ngx_registry_rest_param(ngx_registry_buf_t *uri, const char *name,
    ngx_str_t *value);
void ngx_registry_rest_number(ngx_registry_buf_t *uri, const char *name,
    uint64_t value);

/* frees the URI; a request that cannot start fails the link */
void ngx_registry_rest_start(ngx_registry_curl_t *client,
    ngx_registry_curl_request_t *r, ngx_registry_curl_options_t *options,
    ngx_registry_buf_t *uri);

/*
 * Writes why a reply is no good, in the server's words unless they hold the
 * token, into NGX_REGISTRY_REST_CAUSE_LEN bytes, and returns them.
 */
u_char *ngx_registry_rest_cause(u_char *buf, ngx_registry_curl_reply_t *reply,
    ngx_str_t *token);

/* whether a server's words are one plain line that does not hold the token */
ngx_uint_t ngx_registry_rest_quotable(ngx_str_t *words, ngx_str_t *token);

/* whether a failure is the server's, rather than one path's */
ngx_uint_t ngx_registry_rest_outage(ngx_registry_curl_reply_t *reply);

/* fails the link or the feed, whichever the reply is about */
void ngx_registry_rest_failed(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply, ngx_str_t *token);

/* reports the body as a listing, or fails the feed and returns NGX_ERROR */
ngx_int_t ngx_registry_rest_list(ngx_registry_feed_t *feed, ngx_str_t *body,
    ngx_registry_rest_read_pt parser);

/* the handler that adds an item to the listing of a feed, which is its data */
ngx_int_t ngx_registry_rest_item(void *data, ngx_registry_item_t *item);


extern const char  *ngx_registry_rest_schemes[];


#endif /* _NGX_REGISTRY_REST_H_INCLUDED_ */
