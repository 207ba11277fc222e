
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ETCD_CALL_H_INCLUDED_
#define _NGX_REGISTRY_ETCD_CALL_H_INCLUDED_


#include <net/ngx_registry_grpc.h>
#include <types/etcd/ngx_registry_etcd_grpc_parse.h>
#include <watcher/ngx_registry_type.h>


/*
 * Calls to one member of etcd, by gRPC or through its JSON gateway.  A request
 * is a message of ngx_registry_etcd.proto under both, and replies read the
 * same.  Result codes are gRPC's, which the gateway passes on.
 */


#define NGX_REGISTRY_ETCD_MAX_REQUEST  (2 * NGX_REGISTRY_ETCD_MAX_STRING)


typedef struct ngx_registry_etcd_call_s  ngx_registry_etcd_call_t;


typedef struct {
    const char                        *name;       /* gRPC's */
    const char                        *uri;        /* the gateway's */
    const ProtobufCMessageDescriptor  *reply;
} ngx_registry_etcd_method_t;


/* valid until the handler returns */

typedef struct {
    ngx_int_t                          code;
    const char                        *cause;      /* unless the code is OK */

    /* from a good reply to a call without "on_entry"; 0 if it has none */
    int64_t                            revision;
    int64_t                            lease;
    int64_t                            ttl;
    ngx_str_t                          token;
} ngx_registry_etcd_result_t;


typedef void (*ngx_registry_etcd_call_pt)(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);


typedef struct ngx_registry_etcd_client_s  ngx_registry_etcd_client_t;


struct ngx_registry_etcd_call_s {
    ngx_registry_etcd_call_pt          handler;    /* at the end */
    void                              *data;

    /* optional: a good reply goes through these as it arrives */
    ngx_registry_etcd_entry_pt         on_entry;
    ngx_registry_etcd_message_pt       on_message;

    /* private */
    ngx_registry_etcd_client_t        *client;
    const ngx_registry_etcd_method_t  *method;
    ngx_registry_protobuf_t            request;
    ngx_queue_t                        queue;
    ngx_uint_t                         token;      /* the number of its own */
    ngx_uint_t                         tries;

    ngx_registry_curl_request_t        http;
    ngx_registry_etcd_parser_t        *parser;
    ngx_msec_t                         heard;

    ngx_registry_grpc_call_t           rpc;
    ngx_registry_etcd_reader_t         reader;

    unsigned                           parked:1;
    unsigned                           watch:1;    /* it has no deadline */
    unsigned                           open:1;
};


struct ngx_registry_etcd_client_s {
    ngx_registry_link_t               *link;

    /* for new calls; "auto" until the first answer */
    ngx_uint_t                         protocol;

    ngx_registry_curl_t                gateway;
    ngx_registry_grpc_t                grpc;

    ngx_registry_etcd_call_t           login;
    ngx_registry_buf_t                 token;
    ngx_uint_t                         token_number;
    ngx_queue_t                        parked;     /* they await a token */

    /* "auto": the first call until it goes to the gateway too, then probes */
    ngx_registry_etcd_call_t          *first;
    ngx_registry_grpc_call_t           probe;
    ngx_event_t                        timer;
    ngx_msec_t                         pause;

    ngx_uint_t                         failed;     /* unsigned  failed:1; */
};


/* a range of keys; the fields of a request may point into it */

typedef struct {
    ProtobufCBinaryData                key;
    ProtobufCBinaryData                end;
    u_char                             data[2][NGX_REGISTRY_KEY_HEAD + 1];
} ngx_registry_etcd_span_t;


/* sets an optional field of a request */
#define ngx_registry_etcd_set(message, field, value)                          \
    ((message).has_##field = 1, (message).field = (value))

/* whether an error is etcd's own, and not that of a proxy */
#define ngx_registry_etcd_said(cause)                                         \
    (ngx_strstr(cause, "etcdserver:") != NULL)

#define ngx_registry_etcd_call_busy(call)                                     \
    ((call)->parked || ngx_registry_curl_busy(&(call)->http)                  \
     || ngx_registry_grpc_busy(&(call)->rpc))

/* when the reply last made headway */
#define ngx_registry_etcd_call_heard(call)                                    \
    (ngx_registry_grpc_busy(&(call)->rpc) ? (call)->rpc.heard : (call)->heard)

/* whether a watch runs, with the protocol that is now in use */
#define ngx_registry_etcd_call_current(call)                                  \
    (ngx_registry_grpc_busy(&(call)->rpc)                                     \
     || (ngx_registry_curl_busy(&(call)->http)                                \
         && (call)->client->protocol == NGX_REGISTRY_PROTOCOL_JSON))


/* for a zeroed client; it logs in, and calls that are made meanwhile wait */
void ngx_registry_etcd_client_open(ngx_registry_etcd_client_t *client,
    ngx_registry_link_t *link, ngx_uint_t gateway_connections);

/* the caller cancels its own calls */
void ngx_registry_etcd_client_close(ngx_registry_etcd_client_t *client);

/* fails the link; from then on no call starts and no handler runs */
void ngx_registry_etcd_fail(ngx_registry_etcd_client_t *client,
    const char *what, const char *cause);


void ngx_registry_etcd_call_init(ngx_registry_etcd_client_t *client,
    ngx_registry_etcd_call_t *call, const ngx_registry_etcd_method_t *method,
    ngx_registry_etcd_call_pt handler, void *data);

/*
 * A unary call; it is sent again, unnoticed, if its token has expired.  If it
 * cannot be sent, the link fails and the handler is not run.
 */
void ngx_registry_etcd_call(ngx_registry_etcd_call_t *call,
    const ProtobufCMessage *request);

/*
 * Starts a watch stream, once a call has been answered.  Without a request it
 * stays open for those that are written to it.  Both return NULL or an error.
 */
const char *ngx_registry_etcd_stream(ngx_registry_etcd_call_t *call,
    const ProtobufCMessage *request);
const char *ngx_registry_etcd_write(ngx_registry_etcd_call_t *call,
    const ProtobufCMessage *request);

/* frees what it holds; a zeroed one is left as it is */
void ngx_registry_etcd_call_cancel(ngx_registry_etcd_call_t *call);

/* the keys below "path/", which for an empty path are those below "/" */
void ngx_registry_etcd_below(ngx_registry_etcd_span_t *span, ngx_str_t *path);


/* between the calls, the two encodings and the choice of one */

const char *ngx_registry_etcd_json_start(ngx_registry_etcd_call_t *call);
const char *ngx_registry_etcd_json_write(ngx_registry_etcd_call_t *call,
    const ProtobufCMessage *request);
const char *ngx_registry_etcd_grpc_start(ngx_registry_etcd_call_t *call);

ngx_msec_t ngx_registry_etcd_deadlines(ngx_registry_etcd_call_t *call,
    ngx_msec_t *idle_timeout);
ngx_str_t ngx_registry_etcd_token(ngx_registry_etcd_call_t *call);
void ngx_registry_etcd_finish(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);

void ngx_registry_etcd_choice_init(ngx_registry_etcd_client_t *client);
const char *ngx_registry_etcd_start(ngx_registry_etcd_call_t *call);

/* etcd has answered the call in that protocol */
void ngx_registry_etcd_reached(ngx_registry_etcd_call_t *call,
    ngx_uint_t protocol);

/* the call has ended in that one; returns whether the other may yet answer */
ngx_uint_t ngx_registry_etcd_undecided(ngx_registry_etcd_call_t *call,
    ngx_uint_t protocol, ngx_registry_etcd_result_t *result);


extern const ngx_registry_etcd_method_t  ngx_registry_etcd_range_method;
extern const ngx_registry_etcd_method_t  ngx_registry_etcd_txn_method;
extern const ngx_registry_etcd_method_t  ngx_registry_etcd_watch_method;
extern const ngx_registry_etcd_method_t  ngx_registry_etcd_grant_method;
extern const ngx_registry_etcd_method_t  ngx_registry_etcd_renew_method;
extern const ngx_registry_etcd_method_t  ngx_registry_etcd_revoke_method;


#endif /* _NGX_REGISTRY_ETCD_CALL_H_INCLUDED_ */
