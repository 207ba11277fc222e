
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_TRANSFER_H_INCLUDED_
#define _NGX_REGISTRY_TRANSFER_H_INCLUDED_


#include <net/ngx_registry_curl.h>

#include <curl/curl.h>


/* one exchange of the HTTP client: libcurl's handle, and what it received */

struct ngx_registry_curl_transfer_s {
    CURL                          *easy;
    struct curl_slist             *headers;
    struct curl_slist             *connect_to;

    ngx_registry_curl_t           *client;
    ngx_registry_curl_request_t   *request;    /* NULL once it is detached */
    ngx_registry_curl_handler_pt   done;
    ngx_registry_curl_handler_pt   stream;

    ngx_queue_t                    queue;      /* waiting or running */
    ngx_queue_t                    ready_queue;

    ngx_event_t                    timer;
    ngx_event_t                    idle_timer;
    ngx_msec_t                     timeout;
    ngx_msec_t                     idle_timeout;

    ngx_registry_buf_t             out;
    size_t                         sent;
    ngx_registry_buf_t             head;
    ngx_registry_buf_t             in;
    ngx_uint_t                     status;     /* set when the head is whole */
    ngx_err_t                      err;        /* of connect() */

    unsigned                       open:1;
    unsigned                       paused:1;
    unsigned                       running:1;
    unsigned                       ready:1;
    unsigned                       finished:1;
    unsigned                       cut:1;      /* an error page was too long */
    unsigned                       in_handler:1;
    unsigned                       dials:1;    /* it may make a connection */
    unsigned                       redial:1;   /* it found none to share */
    unsigned                       begun:1;    /* it may have been sent */
    unsigned                       trailed:1;  /* gRPC's status has come */

    u_char                         error[NGX_REGISTRY_CURL_ERROR_LEN];
    char                           detail[CURL_ERROR_SIZE];
};


#define ngx_registry_transfer_set(t, option, value)                           \
    (curl_easy_setopt((t)->easy, CURLOPT_##option, value) == CURLE_OK)

#define ngx_registry_transfer_streams(t)                                      \
    ((t)->stream && (t)->status / 100 == 2)


/* returns NULL and sets *error if it fails */
ngx_registry_curl_transfer_t *ngx_registry_transfer_create(
    ngx_registry_curl_t *client, ngx_registry_curl_options_t *options,
    const char **error);

void ngx_registry_transfer_free(ngx_registry_curl_transfer_t *t);

/* returns 0 if libcurl refuses a setting */
ngx_uint_t ngx_registry_transfer_set_tls(ngx_registry_curl_transfer_t *t);

/* has a gRPC call make the client's connection, or share it */
ngx_int_t ngx_registry_transfer_dial(ngx_registry_curl_transfer_t *t);

/* queues it for its handlers */
void ngx_registry_transfer_ready(ngx_registry_curl_transfer_t *t);

/* the first cause that is given stays */
void ngx_cdecl ngx_registry_transfer_error(ngx_registry_curl_transfer_t *t,
    const char *fmt, ...);

void ngx_registry_transfer_finish(ngx_registry_curl_transfer_t *t,
    CURLcode code);

/* "cause" has room for NGX_REGISTRY_CURL_ERROR_LEN bytes */
void ngx_registry_transfer_reply(ngx_registry_curl_transfer_t *t,
    ngx_registry_curl_reply_t *reply, u_char *cause);


#endif /* _NGX_REGISTRY_TRANSFER_H_INCLUDED_ */
