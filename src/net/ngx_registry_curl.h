
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_CURL_H_INCLUDED_
#define _NGX_REGISTRY_CURL_H_INCLUDED_


#include <net/ngx_registry_io.h>
#include <net/ngx_registry_origin.h>
#include <net/ngx_registry_secret_file.h>


/*
 * An HTTP client for one origin, with no proxy and no redirects.  Handlers
 * are called from the event loop only, never from inside libcurl or the
 * functions below, and may call any of those functions.
 */


#define NGX_REGISTRY_CURL_HEADERS    6
#define NGX_REGISTRY_CURL_ERROR_LEN  384


typedef struct ngx_registry_curl_request_s   ngx_registry_curl_request_t;
typedef struct ngx_registry_curl_transfer_s  ngx_registry_curl_transfer_t;


typedef struct {
    ngx_registry_origin_t         *origin;

    /* further requests wait in order, and their timeouts wait with them */
    ngx_uint_t                     max_connections;

    /*
     * May be set after init: requests share connections where TLS negotiates
     * HTTP/2.  Time spent waiting for a connection then counts.
     */
    ngx_uint_t                     http2;      /* unsigned  http2:1; */

    /*
     * For the gRPC client: HTTP/2 without negotiation, and trailers.  A client
     * that is "pinned" makes no second connection until it has been closed.
     */
    unsigned                       grpc:1;
    unsigned                       pinned:1;

    /* set once this machine has had no descriptor or memory for a socket */
    unsigned                       starved:1;

    /* may be set after init: "::address:port", whatever the server's name */
    const char                    *connect_to;

    /* private */
    unsigned                       connected:1;
    void                          *multi;
    ngx_event_t                    timer;
    ngx_queue_t                    sockets;
    ngx_queue_t                    waiting;
    ngx_queue_t                    running;
    ngx_queue_t                    ready;
    ngx_uint_t                     nrunning;
    ngx_registry_secret_file_t     authorities;   /* before libcurl 7.77 */
} ngx_registry_curl_t;


/* as { "Authorization: Bearer ", token }; the value may be empty */

typedef struct {
    const char                    *start;
    ngx_str_t                      value;
} ngx_registry_curl_header_t;


/* valid until the handler returns */

typedef struct {
    ngx_uint_t                     status;     /* 0: no reply came */
    ngx_str_t                      body;

    /* why the transfer failed; NULL if it ended well, whatever its status */
    const char                    *error;
    ngx_err_t                      err;        /* of connect(), or 0 */

    /* for messages: the error, or else such as "HTTP 502 (text/html)" */
    const char                    *cause;

    ngx_str_t                      headers;
} ngx_registry_curl_reply_t;


typedef void (*ngx_registry_curl_handler_pt)(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);


/* zero it and set what is needed; ngx_registry_curl_start() copies it all */

typedef struct {
    const char                    *method;     /* NULL is "GET" */

    /* escaped, with its leading slash; it follows the server's text */
    ngx_str_t                      uri;

    ngx_registry_curl_header_t     headers[NGX_REGISTRY_CURL_HEADERS];
    ngx_str_t                      body;

    ngx_msec_t                     timeout;      /* in all; 0 is none */
    ngx_msec_t                     idle_timeout; /* of silence; 0 is none */

    /* the ceiling of a whole reply; 0 is a megabyte */
    size_t                         max_size;

    /*
     * Called once, at the end, when the request is idle again.  It has the
     * body unless "stream" got it.  A body whose status is not 2xx is never
     * streamed, and is cut to its first 16 kilobytes.
     */
    ngx_registry_curl_handler_pt   done;

    /*
     * Optional.  Gets a 2xx reply piece by piece in reply->body, at least
     * once: the first piece may be empty.  The ceilings are the handler's.
     */
    ngx_registry_curl_handler_pt   stream;

    void                          *data;

    /* the body goes on with ngx_registry_curl_send(); HTTP/1.1, or gRPC */
    unsigned                       open:1;

    /* for the gRPC client: the reply may be long */
    unsigned                       bulk:1;

    /* the reply may come compressed; handlers and ceilings see it inflated */
    unsigned                       gzip:1;
} ngx_registry_curl_options_t;


/* the caller's; a zeroed one is idle, and an idle one may be freed */

struct ngx_registry_curl_request_s {
    void                          *data;       /* from the options */
    const char                    *error;      /* why start or send failed */
    ngx_registry_curl_transfer_t  *transfer;
};


#define ngx_registry_curl_busy(r)  ((r)->transfer != NULL)

/* whether a client has no request under way */
#define ngx_registry_curl_idle(client)  ((client)->nrunning == 0)


/* sets up libcurl, and with it OpenSSL, now rather than at the first request */
ngx_int_t ngx_registry_curl_init_process(void);

/* for a client that is zeroed or closed; it allocates nothing */
void ngx_registry_curl_init(ngx_registry_curl_t *client,
    ngx_registry_origin_t *origin, ngx_uint_t max_connections);

/*
 * Cancels every request and closes every connection.  The client stays
 * usable, and its memory must outlive a handler that calls this.
 */
void ngx_registry_curl_close(ngx_registry_curl_t *client);

/* cancels r first if it is busy; after NGX_ERROR no handler is called */
ngx_int_t ngx_registry_curl_start(ngx_registry_curl_t *client,
    ngx_registry_curl_request_t *r, ngx_registry_curl_options_t *options);

/* whether the request is in line for one of max_connections */
ngx_uint_t ngx_registry_curl_waiting(ngx_registry_curl_request_t *r);

/* adds to an open body; 64 megabytes may be waiting */
ngx_int_t ngx_registry_curl_send(ngx_registry_curl_request_t *r,
    const void *data, size_t len);

/* no handler is called after it; an idle request is left as it is */
void ngx_registry_curl_cancel(ngx_registry_curl_request_t *r);

/* the first header of that name, in any case; NGX_DECLINED if there is none */
ngx_int_t ngx_registry_curl_header(ngx_registry_curl_reply_t *reply,
    const char *name, ngx_str_t *value);

/* appends src percent-encoded, as a path segment, a parameter or a field */
ngx_int_t ngx_registry_curl_escape(ngx_registry_buf_t *b, ngx_str_t *src);


#endif /* _NGX_REGISTRY_CURL_H_INCLUDED_ */
