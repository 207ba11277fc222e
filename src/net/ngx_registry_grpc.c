
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_grpc.h>


#define NGX_REGISTRY_GRPC_MAX_REQUEST  (64 * 1024 * 1024)

/* one, but for those that a server has asked to drain */
#define NGX_REGISTRY_GRPC_CONNECTIONS  4

#define NGX_REGISTRY_GRPC_TYPE         "application/grpc"


static void ngx_registry_grpc_stream(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static const char *ngx_registry_grpc_deliver(ngx_registry_grpc_call_t *call,
    ngx_str_t *bytes, ngx_uint_t *ended);
static void ngx_registry_grpc_done(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_grpc_cause(ngx_registry_curl_reply_t *reply,
    ngx_int_t code, u_char *cause);
static void ngx_registry_grpc_end(ngx_registry_grpc_call_t *call,
    ngx_int_t code, const char *cause);


void
ngx_registry_grpc_init(ngx_registry_grpc_t *grpc, ngx_registry_origin_t *origin)
{
    ngx_registry_curl_init(&grpc->client, origin,
                           NGX_REGISTRY_GRPC_CONNECTIONS);

    grpc->client.http2 = 1;
    grpc->client.grpc = 1;

    ngx_queue_init(&grpc->calls);
}


void
ngx_registry_grpc_close(ngx_registry_grpc_t *grpc)
{
    if (!grpc->client.grpc) {
        return;
    }

    ngx_registry_curl_close(&grpc->client);

    while (!ngx_queue_empty(&grpc->calls)) {
        ngx_registry_grpc_cancel(ngx_queue_data(ngx_queue_head(&grpc->calls),
                                             ngx_registry_grpc_call_t, queue));
    }

    grpc->spoke = 0;
}


ngx_int_t
ngx_registry_grpc_start(ngx_registry_grpc_t *grpc,
    ngx_registry_grpc_call_t *call, ngx_registry_grpc_options_t *options)
{
    u_char                       timeout[NGX_INT_T_LEN + 1];
    ngx_int_t                    rc;
    ngx_registry_buf_t           body;
    ngx_registry_curl_options_t  http;

    ngx_registry_grpc_cancel(call);

    ngx_registry_buf_init(&body, NGX_REGISTRY_GRPC_MAX_REQUEST);

    if (options->request
        && ngx_registry_protobuf_frame(&body, options->request) != NGX_OK)
    {
        call->error = body.overflow ? "the request is too large"
                                    : "out of memory";
        return NGX_ERROR;
    }

    ngx_memzero(&http, sizeof(ngx_registry_curl_options_t));

    http.method = "POST";
    http.uri.data = (u_char *) options->method;
    http.uri.len = ngx_strlen(options->method);

    http.headers[0].start = "Content-Type: " NGX_REGISTRY_GRPC_TYPE;
    http.headers[1].start = "TE: trailers";
    http.headers[2] = options->metadata[0];
    http.headers[3] = options->metadata[1];

    /* the header takes eight digits at most */

    if (options->timeout && options->timeout < 100000000) {
        http.headers[4].start = "grpc-timeout: ";
        http.headers[4].value.data = timeout;
        http.headers[4].value.len = ngx_sprintf(timeout, "%Mm",
                                                options->timeout)
                                    - timeout;
    }

    http.body.data = body.data;
    http.body.len = body.len;
    http.timeout = options->timeout;
    http.idle_timeout = options->idle_timeout;
    http.stream = ngx_registry_grpc_stream;
    http.done = ngx_registry_grpc_done;
    http.data = call;
    http.open = options->open;
    http.bulk = (options->message && !options->open);

    rc = ngx_registry_curl_start(&grpc->client, &call->request, &http);

    ngx_registry_buf_free(&body);

    if (rc != NGX_OK) {
        call->error = call->request.error;
        return NGX_ERROR;
    }

    call->grpc = grpc;
    call->data = options->data;
    call->reply = options->reply;
    call->message = options->message;
    call->done = options->done;
    call->single = (options->single || options->message == NULL);
    call->messages = 0;
    call->heard = ngx_current_msec;

    ngx_registry_frames_init(&call->frames, options->max_size
                                            ? options->max_size
                                            : NGX_REGISTRY_GRPC_MAX_MESSAGE);

    if (options->message) {
        call->frames.part = ngx_min(options->part_size, call->frames.max);
        call->frames.skips = options->skips;
    }

    ngx_queue_insert_tail(&grpc->calls, &call->queue);

    return NGX_OK;
}


ngx_int_t
ngx_registry_grpc_send(ngx_registry_grpc_call_t *call,
    const ProtobufCMessage *request)
{
    ngx_int_t           rc;
    ngx_registry_buf_t  body;

    ngx_registry_buf_init(&body, NGX_REGISTRY_GRPC_MAX_REQUEST);

    if (ngx_registry_protobuf_frame(&body, request) != NGX_OK) {
        call->error = body.overflow ? "the request is too large"
                                    : "out of memory";
        return NGX_ERROR;
    }

    rc = ngx_registry_curl_send(&call->request, body.data, body.len);

    ngx_registry_buf_free(&body);

    call->error = call->request.error;

    return rc;
}


void
ngx_registry_grpc_cancel(ngx_registry_grpc_call_t *call)
{
    if (call->grpc == NULL) {
        return;
    }

    call->grpc = NULL;

    if (call->ended) {
        *call->ended = 1;
        call->ended = NULL;
    }

    ngx_queue_remove(&call->queue);

    ngx_registry_curl_cancel(&call->request);
    ngx_registry_frames_free(&call->frames);
    ngx_registry_protobuf_free(&call->answer);
}


static void
ngx_registry_grpc_stream(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_grpc_call_t *call = r->data;

    u_char       cause[NGX_REGISTRY_CURL_ERROR_LEN];
    ngx_int_t    rc;
    ngx_str_t    type, input, bytes;
    ngx_uint_t   ended;
    const char  *error;

    if (ngx_registry_curl_header(reply, "Content-Type", &type) != NGX_OK
        || type.len < sizeof(NGX_REGISTRY_GRPC_TYPE) - 1
        || ngx_strncasecmp(type.data, (u_char *) NGX_REGISTRY_GRPC_TYPE,
                           sizeof(NGX_REGISTRY_GRPC_TYPE) - 1)
           != 0)
    {
        *ngx_snprintf(cause, sizeof(cause) - 1, "the reply is not gRPC: %s",
                      reply->cause) = '\0';

        ngx_registry_grpc_end(call, NGX_REGISTRY_GRPC_NO_ANSWER,
                              (char *) cause);
        return;
    }

    call->grpc->spoke = 1;
    call->heard = ngx_current_msec;

    input = reply->body;
    ended = 0;

    do {
        rc = ngx_registry_frames_next(&call->frames, &input, &bytes);

        if (rc == NGX_AGAIN) {
            return;
        }

        error = (rc == NGX_OK) ? ngx_registry_grpc_deliver(call, &bytes, &ended)
                               : call->frames.error;

    } while (error == NULL && !ended);

    if (error) {
        ngx_registry_grpc_end(call, call->frames.too_large
                                    ? NGX_REGISTRY_GRPC_RESOURCE_EXHAUSTED
                                    : NGX_REGISTRY_GRPC_NO_ANSWER, error);
    }
}


/* once *ended is set, the call may have been freed */

static const char *
ngx_registry_grpc_deliver(ngx_registry_grpc_call_t *call, ngx_str_t *bytes,
    ngx_uint_t *ended)
{
    ngx_registry_protobuf_t  pb;

    if (call->single && call->messages) {
        return "the reply has more than one message";
    }

    call->messages += !call->frames.more;
    call->size = bytes->len;

    if (call->message == NULL) {
        (void) ngx_registry_protobuf_decode(&call->answer, call->reply, bytes);

        return call->answer.error;
    }

    if (ngx_registry_protobuf_decode(&pb, call->reply, bytes) == NGX_OK) {
        call->ended = ended;
        call->message(call, pb.message);

        if (!*ended) {
            call->ended = NULL;
        }
    }

    ngx_registry_protobuf_free(&pb);

    return pb.error;
}


static void
ngx_registry_grpc_done(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_grpc_call_t *call = r->data;

    u_char       text[NGX_REGISTRY_CURL_ERROR_LEN];
    ngx_int_t    code;
    ngx_str_t    status;
    const char  *cause;

    code = NGX_ERROR;

    if (reply->status == 200
        && ngx_registry_curl_header(reply, "grpc-status", &status) == NGX_OK)
    {
        code = ngx_atoi(status.data, status.len);

    } else if (reply->error == NULL && call->single && call->messages) {

        /* libcurl 7.88 may drop the trailers of a stream that ended well */

        code = NGX_REGISTRY_GRPC_OK;
    }

    cause = NULL;

    if (code == NGX_ERROR) {
        cause = (reply->error || reply->status != 200)
                ? reply->cause : "the reply has ended without a status";

    } else if (code != NGX_REGISTRY_GRPC_OK) {
        ngx_registry_grpc_cause(reply, code, text);
        ngx_registry_grpc_end(call, code, (char *) text);
        return;

    } else if (ngx_registry_frames_cut(&call->frames)) {
        cause = "the reply has ended inside a message";

    } else if (call->single && call->messages == 0) {
        cause = "the reply has no message";
    }

    ngx_registry_grpc_end(call, cause ? NGX_REGISTRY_GRPC_NO_ANSWER : code,
                          cause);
}


static void
ngx_registry_grpc_cause(ngx_registry_curl_reply_t *reply, ngx_int_t code,
    u_char *cause)
{
    ngx_str_t  text;

    if (ngx_registry_curl_header(reply, "grpc-message", &text) != NGX_OK
        || text.len == 0)
    {
        ngx_sprintf(cause, "gRPC status %i%Z", code);
        return;
    }

    ngx_unescape_uri(&cause, &text.data,
                     ngx_min(text.len, NGX_REGISTRY_CURL_ERROR_LEN - 1), 0);

    *cause = '\0';
}


static void
ngx_registry_grpc_end(ngx_registry_grpc_call_t *call, ngx_int_t code,
    const char *cause)
{
    ngx_registry_protobuf_t     answer;
    ngx_registry_grpc_status_t  status;

    answer = call->answer;

    status.code = code;
    status.cause = cause;
    status.message = (code == NGX_REGISTRY_GRPC_OK) ? answer.message : NULL;
    status.too_large = call->frames.too_large;

    ngx_memzero(&call->answer, sizeof(ngx_registry_protobuf_t));
    ngx_registry_grpc_cancel(call);

    call->done(call, &status);

    ngx_registry_protobuf_free(&answer);
}
