
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_base64.h>
#include <base/ngx_registry_json.h>
#include <types/etcd/ngx_registry_etcd_call.h>


/* calls through the JSON gateway */


static void ngx_registry_etcd_json_message(ngx_registry_buf_t *b,
    const ProtobufCMessage *message);
static void ngx_registry_etcd_json_value(ngx_registry_buf_t *b,
    const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
    const void *value);
static void ngx_cdecl ngx_registry_etcd_printf(ngx_registry_buf_t *b,
    const char *fmt, ...);
static void ngx_registry_etcd_json_piece(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_etcd_json_done(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_etcd_json_result(ngx_registry_curl_reply_t *reply,
    ngx_registry_json_doc_t *doc, u_char *cause,
    ngx_registry_etcd_result_t *result);


#define ngx_registry_etcd_member(message, offset, type)                       \
    (*(type const *) ((const u_char *) (message) + (offset)))


const char *
ngx_registry_etcd_json_start(ngx_registry_etcd_call_t *call)
{
    const char                   *error;
    ngx_registry_buf_t            body;
    ngx_registry_curl_options_t   options;

    ngx_memzero(&options, sizeof(ngx_registry_curl_options_t));

    if (call->on_entry) {
        ngx_registry_etcd_parser_free(call->parser);

        call->parser = ngx_registry_etcd_parser_create(call->on_entry,
                                                       call->on_message,
                                                       call->data);
        if (call->parser == NULL) {
            return "out of memory";
        }

        options.stream = ngx_registry_etcd_json_piece;
    }

    ngx_registry_buf_init(&body, NGX_REGISTRY_ETCD_MAX_REQUEST);

    if (call->request.message) {
        ngx_registry_etcd_json_message(&body, call->request.message);
    }

    options.method = "POST";
    options.uri.len = ngx_strlen(call->method->uri);
    options.uri.data = (u_char *) call->method->uri;
    options.body.len = body.len;
    options.body.data = body.data;
    options.timeout = ngx_registry_etcd_deadlines(call, &options.idle_timeout);
    options.done = ngx_registry_etcd_json_done;
    options.data = call;
    options.open = call->open;

    options.headers[0].start = "Content-Type: application/json";

    /* a member that has no leader then refuses calls, and ends its watches */

    options.headers[1].start = "Grpc-Metadata-hasleader: true";
    options.headers[2].value = ngx_registry_etcd_token(call);

    if (options.headers[2].value.len) {
        options.headers[2].start = "Authorization: ";
    }

    call->heard = ngx_current_msec;

    error = body.failed ? "out of memory" : NULL;

    if (error == NULL
        && ngx_registry_curl_start(&call->client->gateway, &call->http,
                                   &options)
           != NGX_OK)
    {
        error = call->http.error;
    }

    ngx_registry_buf_free(&body);

    return error;
}


const char *
ngx_registry_etcd_json_write(ngx_registry_etcd_call_t *call,
    const ProtobufCMessage *request)
{
    const char          *error;
    ngx_registry_buf_t   b;

    ngx_registry_buf_init(&b, NGX_REGISTRY_ETCD_MAX_REQUEST);

    ngx_registry_etcd_json_message(&b, request);
    (void) ngx_registry_buf_literal(&b, "\n");

    error = b.failed ? "out of memory" : NULL;

    if (error == NULL
        && ngx_registry_curl_send(&call->http, b.data, b.len) != NGX_OK)
    {
        error = call->http.error;
    }

    ngx_registry_buf_free(&b);

    return error;
}


/* protobuf's own mapping to JSON, for the kinds of field that requests have */

static void
ngx_registry_etcd_json_message(ngx_registry_buf_t *b,
    const ProtobufCMessage *message)
{
    size_t                           i, k, n;
    const char                      *comma;
    const u_char                    *value;
    ProtobufCMessage               **list;
    const ProtobufCFieldDescriptor  *f;

    (void) ngx_registry_buf_literal(b, "{");

    comma = "";

    for (i = 0; i < message->descriptor->n_fields; i++) {
        f = &message->descriptor->fields[i];
        value = (const u_char *) message + f->offset;

        if (f->label == PROTOBUF_C_LABEL_REPEATED) {
            n = ngx_registry_etcd_member(message, f->quantifier_offset, size_t);

        } else if (f->type == PROTOBUF_C_TYPE_MESSAGE) {
            n = (ngx_registry_etcd_member(value, 0, ProtobufCMessage *)
                 != NULL);

        } else {
            n = ngx_registry_etcd_member(message, f->quantifier_offset,
                                         protobuf_c_boolean);
        }

        if (n == 0) {
            continue;
        }

        ngx_registry_etcd_printf(b, "%s\"%s\":", comma, f->name);
        comma = ",";

        if (f->label != PROTOBUF_C_LABEL_REPEATED) {
            ngx_registry_etcd_json_value(b, message, f, value);
            continue;
        }

        list = ngx_registry_etcd_member(value, 0, ProtobufCMessage **);

        for (k = 0; k < n; k++) {
            ngx_registry_etcd_printf(b, k ? "," : "[");
            ngx_registry_etcd_json_message(b, list[k]);
        }

        (void) ngx_registry_buf_literal(b, "]");
    }

    (void) ngx_registry_buf_literal(b, "}");
}


static void
ngx_registry_etcd_json_value(ngx_registry_buf_t *b,
    const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
    const void *value)
{
    u_char                    *p;
    ngx_str_t                  text;
    ProtobufCBinaryData        bytes;
    const ProtobufCEnumValue  *choice;

    switch (field->type) {

    case PROTOBUF_C_TYPE_MESSAGE:
        ngx_registry_etcd_json_message(b, *(ProtobufCMessage *const *) value);
        return;

    case PROTOBUF_C_TYPE_INT64:
        ngx_registry_etcd_printf(b, "\"%L\"", *(const int64_t *) value);
        return;

    case PROTOBUF_C_TYPE_BOOL:
        ngx_registry_etcd_printf(b, *(const protobuf_c_boolean *) value
                                    ? "true" : "false");
        return;

    case PROTOBUF_C_TYPE_ENUM:
        choice = protobuf_c_enum_descriptor_get_value(field->descriptor,
                                                      *(const int *) value);
        ngx_registry_etcd_printf(b, "\"%s\"", choice->name);
        return;

    default:
        break;
    }

    bytes = *(const ProtobufCBinaryData *) value;
    text = ngx_registry_protobuf_str(&bytes);

    /* to etcd, a name and a password are strings */

    if (message->descriptor == &ngx_registry_etcd__login__descriptor) {
        (void) ngx_registry_text_json(b, &text);
        return;
    }

    p = ngx_registry_buf_reserve(b, ngx_base64_encoded_length(text.len) + 2);

    if (p) {
        *p++ = '"';
        p = ngx_registry_base64_encode(p, text.data, text.len);
        *p++ = '"';

        b->len = p - b->data;
    }
}


/* for punctuation, names and numbers only */

static void ngx_cdecl
ngx_registry_etcd_printf(ngx_registry_buf_t *b, const char *fmt, ...)
{
    u_char   text[64], *p;
    va_list  args;

    va_start(args, fmt);
    p = ngx_vslprintf(text, text + sizeof(text), fmt, args);
    va_end(args);

    (void) ngx_registry_buf_append(b, text, p - text);
}


static void
ngx_registry_etcd_json_piece(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_etcd_call_t  *call = r->data;

    ngx_registry_etcd_result_t  result;

    ngx_registry_etcd_reached(call, NGX_REGISTRY_PROTOCOL_JSON);

    call->heard = ngx_current_msec;

    ngx_memzero(&result, sizeof(ngx_registry_etcd_result_t));

    result.cause = ngx_registry_etcd_parser_feed(call->parser, reply->body.data,
                                                 reply->body.len);

    if (result.cause && ngx_registry_curl_busy(r)) {
        result.code = NGX_REGISTRY_GRPC_NO_ANSWER;

        ngx_registry_curl_cancel(r);
        call->handler(call, &result);
    }
}


static void
ngx_registry_etcd_json_done(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_etcd_call_t  *call = r->data;

    u_char                      cause[NGX_REGISTRY_CURL_ERROR_LEN];
    ngx_registry_json_doc_t     doc;
    ngx_registry_etcd_result_t  result;

    ngx_registry_etcd_json_result(reply, &doc, cause, &result);

    if (call->parser && reply->error == NULL && reply->status == 200) {
        result.cause = ngx_registry_etcd_parser_end(call->parser);
        result.code = result.cause ? NGX_REGISTRY_GRPC_NO_ANSWER
                                   : NGX_REGISTRY_GRPC_OK;
    }

    if (!ngx_registry_etcd_undecided(call, NGX_REGISTRY_PROTOCOL_JSON, &result))
    {
        ngx_registry_etcd_finish(call, &result);
    }

    ngx_registry_json_free(&doc);
}


/* "cause" has room for NGX_REGISTRY_CURL_ERROR_LEN bytes; free "doc" after */

static void
ngx_registry_etcd_json_result(ngx_registry_curl_reply_t *reply,
    ngx_registry_json_doc_t *doc, u_char *cause,
    ngx_registry_etcd_result_t *result)
{
    u_char               *last;
    int64_t               code;
    ngx_str_t             message;
    ngx_registry_json_t  *root, *node;

    ngx_memzero(result, sizeof(ngx_registry_etcd_result_t));

    root = (ngx_registry_json_parse(doc, &reply->body) == NGX_OK) ? doc->root
                                                                  : NULL;

    result->code = NGX_REGISTRY_GRPC_NO_ANSWER;
    result->cause = reply->cause;

    if (reply->error) {
        return;
    }

    /* a stream's message is wrapped, and so is a stream's error */

    node = ngx_registry_json_get(root, reply->status == 200 ? "result"
                                                            : "error");
    if (node && node->type == NGX_REGISTRY_JSON_OBJECT) {
        root = node;
    }

    last = cause + NGX_REGISTRY_CURL_ERROR_LEN - 1;

    if (reply->status == 200) {
        node = ngx_registry_json_path(root, "header.revision");

        if (ngx_registry_json_integer(node, &result->revision) != NGX_OK) {
            *ngx_slprintf(cause, last, "the reply is not etcd's: %s",
                          reply->cause) = '\0';
            result->cause = (char *) cause;
            return;
        }

        /* etcd leaves out a number that is 0 */

        (void) ngx_registry_json_integer(ngx_registry_json_get(root, "ID"),
                                         &result->lease);
        (void) ngx_registry_json_integer(ngx_registry_json_get(root, "TTL"),
                                         &result->ttl);

        result->token = ngx_registry_json_text(ngx_registry_json_get(root,
                                                                     "token"));
        result->code = NGX_REGISTRY_GRPC_OK;
        return;
    }

    node = ngx_registry_json_get(root, "grpc_code");
    node = node ? node : ngx_registry_json_get(root, "code");

    message = ngx_registry_json_text(ngx_registry_json_get(root, "message"));

    if (message.len && ngx_registry_json_integer(node, &code) == NGX_OK
        && code > NGX_REGISTRY_GRPC_OK
        && code <= NGX_REGISTRY_GRPC_UNAUTHENTICATED)
    {
        *ngx_slprintf(cause, last, "%V", &message) = '\0';

        result->code = (ngx_int_t) code;
        result->cause = (char *) cause;
    }
}
