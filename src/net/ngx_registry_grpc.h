
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_GRPC_H_INCLUDED_
#define _NGX_REGISTRY_GRPC_H_INCLUDED_


#include <base/ngx_registry_protobuf.h>
#include <net/ngx_registry_curl.h>


/*
 * A gRPC client for one origin, whose calls share an HTTP/2 connection.  Its
 * handlers are called as the HTTP client's are, and may cancel, start or free
 * any call, their own too.
 */


#define NGX_REGISTRY_GRPC_MAX_MESSAGE  (4 * 1024 * 1024)

/* gRPC's status codes, and one for whatever is not an answer in gRPC */
#define NGX_REGISTRY_GRPC_NO_ANSWER            (-1)
#define NGX_REGISTRY_GRPC_OK                   0
#define NGX_REGISTRY_GRPC_UNKNOWN              2
#define NGX_REGISTRY_GRPC_INVALID_ARGUMENT     3
#define NGX_REGISTRY_GRPC_NOT_FOUND            5
#define NGX_REGISTRY_GRPC_PERMISSION_DENIED    7
#define NGX_REGISTRY_GRPC_RESOURCE_EXHAUSTED   8
#define NGX_REGISTRY_GRPC_FAILED_PRECONDITION  9
#define NGX_REGISTRY_GRPC_ABORTED              10
#define NGX_REGISTRY_GRPC_OUT_OF_RANGE         11
#define NGX_REGISTRY_GRPC_UNIMPLEMENTED        12
#define NGX_REGISTRY_GRPC_UNAVAILABLE          14
#define NGX_REGISTRY_GRPC_UNAUTHENTICATED      16


typedef struct ngx_registry_grpc_call_s  ngx_registry_grpc_call_t;


typedef struct {
    /* set "client.pinned" after init if the connection is a session */
    ngx_registry_curl_t                client;

    /* whether the server has answered in gRPC since the last close */
    ngx_uint_t                         spoke;      /* unsigned  spoke:1; */

    ngx_queue_t                        calls;
} ngx_registry_grpc_t;


/* valid until the handler returns */

typedef struct {
    ngx_int_t                          code;
    const char                        *cause;      /* unless the code is OK */
    void                              *message;    /* of a good unary call */

    /* a message was over "max_size"; the code is RESOURCE_EXHAUSTED */
    unsigned                           too_large:1;
} ngx_registry_grpc_status_t;


typedef void (*ngx_registry_grpc_message_pt)(ngx_registry_grpc_call_t *call,
    void *message);
typedef void (*ngx_registry_grpc_done_pt)(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);


/* zero it and set what is needed; ngx_registry_grpc_start() copies it all */

typedef struct {
    const char                        *method;     /* "/package.Service/Name" */

    const ProtobufCMessage            *request;    /* optional if "open" */
    const ProtobufCMessageDescriptor  *reply;

    /* as { "token: ", token } */
    ngx_registry_curl_header_t         metadata[2];

    ngx_msec_t                         timeout;      /* in all; 0 is none */
    ngx_msec_t                         idle_timeout; /* of silence; 0 is none */

    size_t                             max_size;   /* of a message, or 0 */

    /*
     * Optional, with "message": a longer message comes in parts of about this
     * size, each with some of its fields, and "max_size" is that of a field.
     */
    size_t                             part_size;

    /* for each message of a stream; without it, the reply is one message */
    ngx_registry_grpc_message_pt       message;

    /* called once, at the end, when the call is idle again */
    ngx_registry_grpc_done_pt          done;

    void                              *data;

    /*
     * With "part_size": a field that is too large is left out, and the call
     * goes on.  To cancel it could cost the connection, which a current nghttp2
     * closes after a thousand frames for streams that are gone.
     */
    unsigned                           skips:1;

    /* more requests follow, with ngx_registry_grpc_send() */
    unsigned                           open:1;

    /* the method answers with one message, though "message" is to get it */
    unsigned                           single:1;
} ngx_registry_grpc_options_t;


/* the caller's; a zeroed one is idle, and an idle one may be freed */

struct ngx_registry_grpc_call_s {
    void                              *data;       /* from the options */
    const char                        *error;      /* of a start or a send */

    ngx_msec_t                         heard;      /* when bytes last came */
    size_t                             size;       /* of the message or part */

    /* private */
    ngx_registry_grpc_t               *grpc;       /* NULL if it is idle */
    ngx_queue_t                        queue;
    ngx_registry_curl_request_t        request;
    ngx_registry_frames_t              frames;
    ngx_registry_protobuf_t            answer;     /* to a unary call */
    const ProtobufCMessageDescriptor  *reply;
    ngx_registry_grpc_message_pt       message;
    ngx_registry_grpc_done_pt          done;
    ngx_uint_t                        *ended;      /* while a handler runs */
    ngx_uint_t                         messages;
    ngx_uint_t                         single;     /* unsigned  single:1; */
};


#define ngx_registry_grpc_busy(call)  ((call)->grpc != NULL)

/* for the handler of a part: whether its message goes on */
#define ngx_registry_grpc_more(call)  ((call)->frames.more)

/* and whether the part is empty, in the place of one field that was skipped */
#define ngx_registry_grpc_skipped(call)  ((call)->frames.skipped)


/* for a client that is zeroed or closed; it allocates nothing */
void ngx_registry_grpc_init(ngx_registry_grpc_t *grpc,
    ngx_registry_origin_t *origin);

/* as ngx_registry_curl_close(); a zeroed client is left as it is */
void ngx_registry_grpc_close(ngx_registry_grpc_t *grpc);

/* cancels the call first if it is busy; after NGX_ERROR no handler is called */
ngx_int_t ngx_registry_grpc_start(ngx_registry_grpc_t *grpc,
    ngx_registry_grpc_call_t *call, ngx_registry_grpc_options_t *options);

ngx_int_t ngx_registry_grpc_send(ngx_registry_grpc_call_t *call,
    const ProtobufCMessage *request);

/* no handler is called after it; an idle call is left as it is */
void ngx_registry_grpc_cancel(ngx_registry_grpc_call_t *call);


#endif /* _NGX_REGISTRY_GRPC_H_INCLUDED_ */
