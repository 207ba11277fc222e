
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>
#include <types/nacos/ngx_registry_nacos_channel.h>


#define NGX_REGISTRY_NACOS_PORT_OFFSET  1000
#define NGX_REGISTRY_NACOS_MAX_BODY     (1024 * 1024)
#define NGX_REGISTRY_NACOS_MAX_WORDS    240

/* for the last answer to leave before the connection is closed */
#define NGX_REGISTRY_NACOS_FAREWELL     20


typedef struct {
    ngx_registry_nacos_payload_t   payload;
    NgxRegistryNacos__Metadata     metadata;
    NgxRegistryNacos__Body         body;
    NgxRegistryNacos__Header       header;
    NgxRegistryNacos__Header      *headers[1];
} ngx_registry_nacos_envelope_t;


static ngx_str_t *ngx_registry_nacos_channel_secret(
    ngx_registry_origin_t *origin, ngx_registry_secret_t *secret);
static void ngx_registry_nacos_channel_fail(
    ngx_registry_nacos_channel_t *channel, const char *cause);
static void ngx_registry_nacos_channel_ask(
    ngx_registry_nacos_channel_t *channel, const char *type,
    ngx_registry_nacos_reply_pt done);
static void ngx_registry_nacos_channel_checked(void *data,
    ngx_registry_nacos_reply_t *reply);
static void ngx_registry_nacos_channel_timer(ngx_event_t *ev);
static void ngx_registry_nacos_channel_queried(void *data,
    ngx_registry_nacos_reply_t *reply);
static void ngx_registry_nacos_channel_pinged(void *data,
    ngx_registry_nacos_reply_t *reply);
static void ngx_registry_nacos_channel_heard(ngx_registry_grpc_call_t *call,
    void *message);
static void ngx_registry_nacos_channel_ack(
    ngx_registry_nacos_channel_t *channel, const char *type,
    ngx_registry_json_t *request);
static void ngx_registry_nacos_channel_move(
    ngx_registry_nacos_channel_t *channel, ngx_registry_json_t *request);
static void ngx_registry_nacos_channel_ended(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);
static ProtobufCMessage *ngx_registry_nacos_wrap(
    ngx_registry_nacos_channel_t *channel,
    ngx_registry_nacos_envelope_t *envelope, const char *type, ngx_str_t *body);
static void ngx_registry_nacos_sign(ngx_registry_nacos_envelope_t *envelope,
    ngx_str_t *token);
static void ngx_registry_nacos_answered(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);
static void ngx_registry_nacos_cause(ngx_registry_nacos_channel_t *channel,
    ngx_registry_nacos_reply_t *reply, u_char *cause);


ngx_registry_nacos_name_t  ngx_registry_nacos_nobody = {
    ngx_string("DEFAULT_GROUP"), ngx_string("nginx-probe")
};


void
ngx_registry_nacos_channel_open(ngx_registry_nacos_channel_t *channel,
    ngx_registry_nacos_login_t *login,
    const ngx_registry_nacos_events_t *events)
{
    ngx_registry_link_t    *link;
    ngx_registry_server_t  *server;

    link = login->link;
    server = &channel->server;

    channel->link = link;
    channel->login = login;
    channel->events = events;
    channel->began = ngx_current_msec;
    channel->ip.len = 0;

    if (link->server->port > 65535 - NGX_REGISTRY_NACOS_PORT_OFFSET) {
        events->failed(link, "there is no gRPC port 1000 above the server's");
        return;
    }

    *server = *link->server;

    server->port += NGX_REGISTRY_NACOS_PORT_OFFSET;
    server->path.len = 0;
    server->text.data = channel->text;
    server->text.len = ngx_snprintf(channel->text, sizeof(channel->text),
                                    memchr(server->host.data, ':',
                                           server->host.len)
                                    ? "%V://[%V]:%d" : "%V://%V:%d",
                                    &server->scheme, &server->host,
                                    (int) server->port)
                       - channel->text;

    channel->origin = link->origin;
    channel->origin.server = server;
    channel->origin.secret = ngx_registry_nacos_channel_secret;

    ngx_registry_grpc_init(&channel->grpc, &channel->origin);
    ngx_registry_timer_init(&channel->timer, ngx_registry_nacos_channel_timer,
                            channel, link->log);

    channel->grpc.client.pinned = 1;
    channel->open = 1;

    ngx_registry_nacos_channel_ask(channel, "ServerCheckRequest",
                                   ngx_registry_nacos_channel_checked);
}


void
ngx_registry_nacos_channel_close(ngx_registry_nacos_channel_t *channel)
{
    channel->open = 0;
    channel->ready = 0;
    channel->moving = 0;

    ngx_registry_timer_stop(&channel->timer);
    ngx_registry_grpc_close(&channel->grpc);
}


static ngx_str_t *
ngx_registry_nacos_channel_secret(ngx_registry_origin_t *origin,
    ngx_registry_secret_t *secret)
{
    ngx_registry_nacos_channel_t  *channel;

    channel = ngx_registry_container(origin, ngx_registry_nacos_channel_t,
                                     origin);

    return ngx_registry_link_secret(channel->link, secret);
}


static void
ngx_registry_nacos_channel_fail(ngx_registry_nacos_channel_t *channel,
    const char *cause)
{
    u_char  text[NGX_REGISTRY_REST_CAUSE_LEN];

    *ngx_snprintf(text, sizeof(text) - 1, "gRPC port %d: %s",
                  (int) channel->server.port,
                  channel->moving ? "the server asks for a new connection"
                                  : cause)
        = '\0';

    ngx_registry_nacos_channel_close(channel);

    channel->events->failed(channel->link, (char *) text);
}


static void
ngx_registry_nacos_channel_ask(ngx_registry_nacos_channel_t *channel,
    const char *type, ngx_registry_nacos_reply_pt done)
{
    ngx_registry_buf_t  body;

    ngx_registry_buf_init(&body, NGX_REGISTRY_NACOS_MAX_BODY);
    ngx_registry_buf_literal(&body, "{}");

    ngx_registry_nacos_request(channel, &channel->ping, type, &body, done,
                               channel);
}


static void
ngx_registry_nacos_channel_checked(void *data,
    ngx_registry_nacos_reply_t *reply)
{
    ngx_registry_nacos_channel_t  *channel = data;

    ngx_str_t                      ip;
    ngx_registry_grpc_options_t    options;
    ngx_registry_nacos_envelope_t  envelope;

    static ngx_str_t  setup = ngx_string(
        "{\"clientVersion\":\"ngx_registry_module\",\"tenant\":\"\","
        "\"labels\":{\"source\":\"sdk\",\"module\":\"naming\"}}");

    if (reply->code) {
        ngx_registry_nacos_channel_fail(channel, reply->cause);
        return;
    }

    /* a service's selector goes by it, as by the address of an HTTP client */

    ip = ngx_registry_nacos_client_ip(reply->root);

    if (ip.len && ip.len <= sizeof(channel->ip_data)) {
        ngx_memcpy(channel->ip_data, ip.data, ip.len);

        channel->ip.data = channel->ip_data;
        channel->ip.len = ip.len;
    }

    ngx_memzero(&options, sizeof(ngx_registry_grpc_options_t));

    options.method = "/BiRequestStream/requestBiStream";
    options.request = ngx_registry_nacos_wrap(channel, &envelope,
                                              "ConnectionSetupRequest", &setup);
    options.reply = &ngx_registry_nacos__payload__descriptor;
    options.max_size = NGX_REGISTRY_REST_MAX_REPLY;
    options.message = ngx_registry_nacos_channel_heard;
    options.done = ngx_registry_nacos_channel_ended;
    options.data = channel;
    options.open = 1;

    if (ngx_registry_grpc_start(&channel->grpc, &channel->stream, &options)
        != NGX_OK)
    {
        ngx_registry_nacos_channel_fail(channel, channel->stream.error);
        return;
    }

    ngx_registry_timer_set(&channel->timer, 1);
}


/* not every server confirms the setup, so a query shows when it has worked */

static void
ngx_registry_nacos_channel_timer(ngx_event_t *ev)
{
    ngx_registry_nacos_channel_t  *channel = ev->data;

    ngx_registry_buf_t  body;

    if (channel->moving) {
        ngx_registry_nacos_channel_fail(channel, NULL);
        return;
    }

    ngx_registry_nacos_body(channel, &body, &ngx_registry_nacos_nobody);
    ngx_registry_buf_literal(&body, ",\"cluster\":\"\",\"healthyOnly\":false}");

    ngx_registry_nacos_request(channel, &channel->ping, "ServiceQueryRequest",
                               &body, ngx_registry_nacos_channel_queried,
                               channel);
}


static void
ngx_registry_nacos_channel_queried(void *data,
    ngx_registry_nacos_reply_t *reply)
{
    ngx_registry_nacos_channel_t  *channel = data;

    u_char      cause[NGX_REGISTRY_REST_CAUSE_LEN];
    ngx_msec_t  spent;

    spent = ngx_current_msec - channel->began;

    if (reply->code == NGX_REGISTRY_NACOS_UNREGISTERED
        && spent < channel->link->registry->session_timeout / 3)
    {
        ngx_registry_timer_set(&channel->timer, spent / 2 + 1);
        return;
    }

    if (!ngx_registry_nacos_denies(reply->code)) {

        if (reply->code) {
            ngx_registry_nacos_channel_fail(channel, reply->cause);
            return;
        }

    } else if (ngx_registry_nacos_token(channel->login).len == 0) {

        /* a token may be good for the watched services alone */

        *ngx_snprintf(cause, sizeof(cause) - 1,
                      "%s; the server wants a \"user\" or a token",
                      reply->cause) = '\0';

        ngx_registry_nacos_channel_fail(channel, (char *) cause);
        return;
    }

    channel->ready = 1;
    channel->denied = (reply->code != 0);
    channel->events->ready(channel->link);
}


void
ngx_registry_nacos_channel_ping(ngx_registry_nacos_channel_t *channel)
{
    if (channel->ready && !ngx_registry_grpc_busy(&channel->ping.call)) {
        ngx_registry_nacos_channel_ask(channel, "HealthCheckRequest",
                                       ngx_registry_nacos_channel_pinged);
    }
}


static void
ngx_registry_nacos_channel_pinged(void *data, ngx_registry_nacos_reply_t *reply)
{
    ngx_registry_nacos_channel_t  *channel = data;

    if (reply->code) {
        ngx_registry_nacos_channel_fail(channel, reply->cause);

    } else {
        channel->events->alive(channel->link);
    }
}


/* a push that cannot be read may have been a change */

static void
ngx_registry_nacos_channel_heard(ngx_registry_grpc_call_t *call, void *message)
{
    ngx_registry_nacos_channel_t  *channel = call->data;

    ngx_str_t                type;
    ngx_registry_json_doc_t  doc;

    if (ngx_registry_nacos_unwrap(message, &type, &doc) != NGX_OK) {
        ngx_registry_nacos_channel_fail(channel, "a push cannot be read");
        return;
    }

    if (ngx_registry_text_is(&type, "NotifySubscriberRequest")) {

        if (channel->events->pushed) {
            channel->events->pushed(channel->link,
                               ngx_registry_json_get(doc.root, "serviceInfo"));
        }

        ngx_registry_nacos_channel_ack(channel, "NotifySubscriberResponse",
                                       doc.root);

    } else if (ngx_registry_text_is(&type, "ClientDetectionRequest")) {
        ngx_registry_nacos_channel_ack(channel, "ClientDetectionResponse",
                                       doc.root);

    } else if (ngx_registry_text_is(&type, "ConnectResetRequest")) {
        ngx_registry_nacos_channel_move(channel, doc.root);
        ngx_registry_nacos_channel_ack(channel, "ConnectResetResponse",
                                       doc.root);
    }

    ngx_registry_json_free(&doc);
}


static void
ngx_registry_nacos_channel_ack(ngx_registry_nacos_channel_t *channel,
    const char *type, ngx_registry_json_t *request)
{
    ngx_str_t                      id, text;
    ngx_registry_buf_t             body;
    ngx_registry_nacos_envelope_t  envelope;

    if (!channel->open) {
        return;
    }

    id = ngx_registry_rest_text(request, "requestId");

    ngx_registry_buf_init(&body, NGX_REGISTRY_NACOS_MAX_BODY);
    ngx_registry_buf_literal(&body, "{\"resultCode\":200,\"requestId\":");
    ngx_registry_text_json(&body, &id);
    ngx_registry_buf_literal(&body, "}");

    text.data = body.data;
    text.len = body.len;

    if (body.failed) {
        ngx_registry_nacos_channel_fail(channel, "a push cannot be answered");

    } else if (ngx_registry_grpc_send(&channel->stream,
                       ngx_registry_nacos_wrap(channel, &envelope, type, &text))
               != NGX_OK)
    {
        ngx_registry_nacos_channel_fail(channel, channel->stream.error);
    }

    ngx_registry_buf_free(&body);
}


/* the password goes only to servers that the configuration names */

static void
ngx_registry_nacos_channel_move(ngx_registry_nacos_channel_t *channel,
    ngx_registry_json_t *request)
{
    int64_t                 port;
    ngx_str_t               host;
    ngx_uint_t              i;
    ngx_registry_link_t    *link;
    ngx_registry_server_t  *servers;

    if (channel->moving) {
        return;
    }

    link = channel->link;
    servers = link->registry->servers.elts;

    host = ngx_registry_rest_text(request, "serverIp");
    port = 0;

    (void) ngx_registry_json_integer(ngx_registry_json_get(request,
                                                           "serverPort"),
                                     &port);

    for (i = 0; i < link->registry->servers.nelts; i++) {
        if (ngx_registry_str_eq(&servers[i].host, &host)
            && servers[i].port == port)
        {
            link->next = &servers[i];
            break;
        }
    }

    channel->moving = 1;

    ngx_registry_timer_set(&channel->timer, NGX_REGISTRY_NACOS_FAREWELL);
}


static void
ngx_registry_nacos_channel_ended(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_nacos_channel_fail(call->data,
                                    status->code == NGX_REGISTRY_GRPC_OK
                                    ? "the server has ended the session"
                                    : status->cause);
}


/* unlike the HTTP API, gRPC does not take an empty namespace for "public" */

void
ngx_registry_nacos_body(ngx_registry_nacos_channel_t *channel,
    ngx_registry_buf_t *body, ngx_registry_nacos_name_t *name)
{
    ngx_registry_nacos_conf_t  *conf = channel->link->registry->type_conf;

    static ngx_str_t  public = ngx_string("public");

    ngx_registry_buf_init(body, NGX_REGISTRY_NACOS_MAX_BODY);

    ngx_registry_buf_literal(body, "{\"namespace\":");
    ngx_registry_text_json(body, conf->name_space.len ? &conf->name_space
                                                      : &public);
    ngx_registry_buf_literal(body, ",\"groupName\":");
    ngx_registry_text_json(body, &name->group);
    ngx_registry_buf_literal(body, ",\"serviceName\":");
    ngx_registry_text_json(body, &name->service);
}


static ProtobufCMessage *
ngx_registry_nacos_wrap(ngx_registry_nacos_channel_t *channel,
    ngx_registry_nacos_envelope_t *envelope, const char *type, ngx_str_t *body)
{
    ngx_registry_nacos__payload__init(&envelope->payload);
    ngx_registry_nacos__metadata__init(&envelope->metadata);
    ngx_registry_nacos__body__init(&envelope->body);

    envelope->payload.metadata = &envelope->metadata;
    envelope->payload.body = &envelope->body;

    envelope->metadata.has_type = 1;
    envelope->metadata.type.data = (u_char *) type;
    envelope->metadata.type.len = ngx_strlen(type);

    envelope->metadata.has_client_ip = (channel->ip.len != 0);
    envelope->metadata.client_ip = ngx_registry_protobuf_bytes(&channel->ip);

    envelope->body.has_value = 1;
    envelope->body.value = ngx_registry_protobuf_bytes(body);

    return &envelope->payload.base;
}


static void
ngx_registry_nacos_sign(ngx_registry_nacos_envelope_t *envelope,
    ngx_str_t *token)
{
    static ngx_str_t  key = ngx_string("accessToken");

    ngx_registry_nacos__header__init(&envelope->header);

    envelope->header.has_key = 1;
    envelope->header.key = ngx_registry_protobuf_bytes(&key);
    envelope->header.has_value = 1;
    envelope->header.value = ngx_registry_protobuf_bytes(token);

    envelope->headers[0] = &envelope->header;

    envelope->metadata.headers = envelope->headers;
    envelope->metadata.n_headers = 1;
}


void
ngx_registry_nacos_request(ngx_registry_nacos_channel_t *channel,
    ngx_registry_nacos_request_t *r, const char *type, ngx_registry_buf_t *body,
    ngx_registry_nacos_reply_pt done, void *data)
{
    ngx_str_t                      text, token;
    ngx_registry_grpc_options_t    options;
    ngx_registry_nacos_envelope_t  envelope;

    if (!channel->open) {
        ngx_registry_buf_free(body);
        return;
    }

    r->channel = channel;
    r->done = done;
    r->data = data;

    text.data = body->data;
    text.len = body->len;

    ngx_memzero(&options, sizeof(ngx_registry_grpc_options_t));

    options.method = "/Request/request";
    options.request = ngx_registry_nacos_wrap(channel, &envelope, type, &text);
    options.reply = &ngx_registry_nacos__payload__descriptor;
    options.idle_timeout = channel->link->registry->session_timeout / 2;
    options.max_size = NGX_REGISTRY_REST_MAX_REPLY;
    options.done = ngx_registry_nacos_answered;
    options.data = r;

    /* whatever has that port gets no token until it answers as Nacos does */

    token = ngx_registry_nacos_token(channel->login);

    if (token.len && ngx_registry_grpc_busy(&channel->stream)) {
        ngx_registry_nacos_sign(&envelope, &token);
    }

    if (body->failed) {
        ngx_registry_nacos_channel_fail(channel, body->overflow
                                                 ? "the request is too large"
                                                 : "out of memory");

    } else if (ngx_registry_grpc_start(&channel->grpc, &r->call, &options)
               != NGX_OK)
    {
        ngx_registry_nacos_channel_fail(channel, r->call.error);
    }

    ngx_registry_buf_free(body);
}


static void
ngx_registry_nacos_answered(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_nacos_request_t  *r = call->data;

    u_char                      cause[NGX_REGISTRY_CURL_ERROR_LEN];
    ngx_str_t                   type;
    ngx_registry_json_doc_t     doc;
    ngx_registry_nacos_reply_t  reply;

    if (status->code != NGX_REGISTRY_GRPC_OK) {
        ngx_registry_nacos_channel_fail(r->channel, status->cause);
        return;
    }

    if (ngx_registry_nacos_unwrap(status->message, &type, &doc) != NGX_OK) {
        ngx_registry_nacos_channel_fail(r->channel, "the reply is not Nacos's");
        return;
    }

    reply.root = doc.root;
    reply.code = ngx_registry_nacos_result(doc.root);
    reply.cause = (char *) cause;

    ngx_registry_nacos_cause(r->channel, &reply, cause);

    if (reply.code == NGX_REGISTRY_NACOS_UNREGISTERED && r->channel->ready) {
        ngx_registry_nacos_channel_fail(r->channel, reply.cause);

    } else {
        r->done(r->data, &reply);
    }

    ngx_registry_json_free(&doc);
}


static void
ngx_registry_nacos_cause(ngx_registry_nacos_channel_t *channel,
    ngx_registry_nacos_reply_t *reply, u_char *cause)
{
    ngx_str_t  words, token;

    cause = ngx_sprintf(cause, "error %i", reply->code);

    if (reply->code) {
        words = ngx_registry_rest_text(reply->root, "message");
        token = ngx_registry_nacos_token(channel->login);

        if (ngx_registry_rest_quotable(&words, &token)) {
            words.len = ngx_min(words.len, NGX_REGISTRY_NACOS_MAX_WORDS);
            cause = ngx_sprintf(cause, ": %V", &words);
        }
    }

    *cause = '\0';
}
