
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/etcd/ngx_registry_etcd_call.h>


#define NGX_REGISTRY_ETCD_MAX_TOKEN  16384

/* an administrator's changes may outdate one new token after another */
#define NGX_REGISTRY_ETCD_TRIES      4

/* in session timeouts, for a reply that keeps arriving */
#define NGX_REGISTRY_ETCD_PATIENCE   6


static void ngx_registry_etcd_hang_up(ngx_registry_etcd_client_t *client);
static const char *ngx_registry_etcd_keep_request(
    ngx_registry_etcd_call_t *call, const ProtobufCMessage *request);
static void ngx_registry_etcd_send(ngx_registry_etcd_call_t *call);
static ngx_uint_t ngx_registry_etcd_needs_token(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);
static void ngx_registry_etcd_login(ngx_registry_etcd_client_t *client);
static void ngx_registry_etcd_logged_in(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);


const ngx_registry_etcd_method_t  ngx_registry_etcd_range_method = {
    "/etcdserverpb.KV/Range", "/v3/kv/range",
    &ngx_registry_etcd__range_reply__descriptor
};

const ngx_registry_etcd_method_t  ngx_registry_etcd_txn_method = {
    "/etcdserverpb.KV/Txn", "/v3/kv/txn",
    &ngx_registry_etcd__txn_reply__descriptor
};

const ngx_registry_etcd_method_t  ngx_registry_etcd_watch_method = {
    "/etcdserverpb.Watch/Watch", "/v3/watch",
    &ngx_registry_etcd__watch_reply__descriptor
};

const ngx_registry_etcd_method_t  ngx_registry_etcd_grant_method = {
    "/etcdserverpb.Lease/LeaseGrant", "/v3/lease/grant",
    &ngx_registry_etcd__lease_reply__descriptor
};

/* a stream, which ends after its one answer if the request ends */

const ngx_registry_etcd_method_t  ngx_registry_etcd_renew_method = {
    "/etcdserverpb.Lease/LeaseKeepAlive", "/v3/lease/keepalive",
    &ngx_registry_etcd__lease_reply__descriptor
};

const ngx_registry_etcd_method_t  ngx_registry_etcd_revoke_method = {
    "/etcdserverpb.Lease/LeaseRevoke", "/v3/lease/revoke",
    &ngx_registry_etcd__lease_reply__descriptor
};

static const ngx_registry_etcd_method_t  ngx_registry_etcd_login_method = {
    "/etcdserverpb.Auth/Authenticate", "/v3/auth/authenticate",
    &ngx_registry_etcd__login_reply__descriptor
};


void
ngx_registry_etcd_client_open(ngx_registry_etcd_client_t *client,
    ngx_registry_link_t *link, ngx_uint_t gateway_connections)
{
    client->link = link;

    ngx_queue_init(&client->parked);

    ngx_registry_curl_init(&client->gateway, &link->origin,
                           gateway_connections);
    ngx_registry_grpc_init(&client->grpc, &link->origin);
    ngx_registry_etcd_choice_init(client);

    ngx_registry_etcd_login(client);
}


void
ngx_registry_etcd_client_close(ngx_registry_etcd_client_t *client)
{
    ngx_registry_etcd_hang_up(client);

    ngx_registry_etcd_call_cancel(&client->login);
    ngx_registry_buf_free(&client->token);
}


void
ngx_registry_etcd_fail(ngx_registry_etcd_client_t *client, const char *what,
    const char *cause)
{
    if (client->failed) {
        return;
    }

    client->failed = 1;

    if (what) {
        ngx_registry_link_failed(client->link, "%s failed: %s", what, cause);

    } else {
        ngx_registry_link_failed(client->link, "%s", cause);
    }

    ngx_registry_etcd_hang_up(client);
}


static void
ngx_registry_etcd_hang_up(ngx_registry_etcd_client_t *client)
{
    ngx_registry_curl_close(&client->gateway);
    ngx_registry_grpc_close(&client->grpc);
    ngx_registry_timer_stop(&client->timer);
}


void
ngx_registry_etcd_call_init(ngx_registry_etcd_client_t *client,
    ngx_registry_etcd_call_t *call, const ngx_registry_etcd_method_t *method,
    ngx_registry_etcd_call_pt handler, void *data)
{
    ngx_memzero(call, sizeof(ngx_registry_etcd_call_t));

    call->client = client;
    call->method = method;
    call->handler = handler;
    call->data = data;
}


void
ngx_registry_etcd_call(ngx_registry_etcd_call_t *call,
    const ProtobufCMessage *request)
{
    const char  *error;

    ngx_registry_etcd_call_cancel(call);

    error = ngx_registry_etcd_keep_request(call, request);
    if (error) {
        ngx_registry_etcd_fail(call->client, NULL, error);
        return;
    }

    call->tries = 0;

    ngx_registry_etcd_send(call);
}


const char *
ngx_registry_etcd_stream(ngx_registry_etcd_call_t *call,
    const ProtobufCMessage *request)
{
    const char  *error;

    if (call->client->failed) {
        return "the link has failed";
    }

    ngx_registry_etcd_call_cancel(call);

    call->watch = 1;
    call->open = (request == NULL);
    call->token = call->client->token_number;

    error = request ? ngx_registry_etcd_keep_request(call, request) : NULL;

    return error ? error : ngx_registry_etcd_start(call);
}


const char *
ngx_registry_etcd_write(ngx_registry_etcd_call_t *call,
    const ProtobufCMessage *request)
{
    if (!ngx_registry_grpc_busy(&call->rpc)) {
        return ngx_registry_etcd_json_write(call, request);
    }

    return (ngx_registry_grpc_send(&call->rpc, request) == NGX_OK)
           ? NULL : call->rpc.error;
}


void
ngx_registry_etcd_call_cancel(ngx_registry_etcd_call_t *call)
{
    if (call->parked) {
        call->parked = 0;
        ngx_queue_remove(&call->queue);
    }

    if (call->client && call->client->first == call) {
        call->client->first = NULL;
    }

    ngx_registry_curl_cancel(&call->http);
    ngx_registry_grpc_cancel(&call->rpc);
    ngx_registry_protobuf_free(&call->request);

    ngx_registry_etcd_parser_free(call->parser);
    call->parser = NULL;
}


/* a copy of its own, since it may be sent later, and in either encoding */

static const char *
ngx_registry_etcd_keep_request(ngx_registry_etcd_call_t *call,
    const ProtobufCMessage *request)
{
    ngx_str_t           bytes;
    ngx_registry_buf_t  b;

    ngx_registry_buf_init(&b, NGX_REGISTRY_ETCD_MAX_REQUEST);

    if (ngx_registry_protobuf_frame(&b, request) != NGX_OK) {
        return b.overflow ? "the request is too large" : "out of memory";
    }

    bytes.data = b.data + NGX_REGISTRY_FRAME_HEAD;
    bytes.len = b.len - NGX_REGISTRY_FRAME_HEAD;

    (void) ngx_registry_protobuf_decode(&call->request, request->descriptor,
                                        &bytes);
    ngx_registry_buf_free(&b);

    return call->request.error;
}


static void
ngx_registry_etcd_send(ngx_registry_etcd_call_t *call)
{
    const char                  *error;
    ngx_registry_etcd_client_t  *client;

    client = call->client;

    if (client->failed) {
        return;
    }

    if (ngx_registry_etcd_call_busy(&client->login)) {
        call->parked = 1;
        ngx_queue_insert_tail(&client->parked, &call->queue);
        return;
    }

    call->token = client->token_number;
    call->tries++;

    error = ngx_registry_etcd_start(call);
    if (error) {
        ngx_registry_etcd_fail(client, NULL, error);
    }
}


/* returns the time in all; 0 is none */

ngx_msec_t
ngx_registry_etcd_deadlines(ngx_registry_etcd_call_t *call,
    ngx_msec_t *idle_timeout)
{
    *idle_timeout = call->watch ? 0
                                : call->client->link->registry->session_timeout;

    return *idle_timeout * NGX_REGISTRY_ETCD_PATIENCE;
}


ngx_str_t
ngx_registry_etcd_token(ngx_registry_etcd_call_t *call)
{
    ngx_str_t  token;

    /* etcd would check a token before the password */

    token.len = (call == &call->client->login) ? 0 : call->client->token.len;
    token.data = call->client->token.data;

    return token;
}


void
ngx_registry_etcd_finish(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    if (!ngx_registry_etcd_needs_token(call, result)) {
        call->handler(call, result);
        return;
    }

    if (call->token == call->client->token_number) {
        ngx_registry_etcd_login(call->client);
    }

    ngx_registry_etcd_send(call);
}


static ngx_uint_t
ngx_registry_etcd_needs_token(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_etcd_client_t  *client = call->client;

    if (result->code <= NGX_REGISTRY_GRPC_OK || call == &client->login
        || call->watch || call->tries == NGX_REGISTRY_ETCD_TRIES
        || client->link->registry->user.len == 0)
    {
        return 0;
    }

    /*
     * The last three have no code of their own: authentication was turned
     * on, or a user or a role has changed, as 3.4 and as 3.5 put it.
     */

    return result->code == NGX_REGISTRY_GRPC_UNAUTHENTICATED
           || ngx_strstr(result->cause, "user name is empty")
           || ngx_strstr(result->cause, "revision in header is old")
           || ngx_strstr(result->cause, "revision of auth store is old");
}


static void
ngx_registry_etcd_login(ngx_registry_etcd_client_t *client)
{
    ngx_str_t               *password;
    ngx_registry_t          *registry;
    NgxRegistryEtcd__Login   login;

    registry = client->link->registry;

    if (registry->user.len == 0 || ngx_registry_etcd_call_busy(&client->login))
    {
        return;
    }

    ngx_registry_etcd_call_init(client, &client->login,
                                &ngx_registry_etcd_login_method,
                                ngx_registry_etcd_logged_in, NULL);

    password = ngx_registry_link_secret(client->link, &registry->password);

    ngx_registry_etcd__login__init(&login);
    ngx_registry_etcd_set(login, name,
                          ngx_registry_protobuf_bytes(&registry->user));
    ngx_registry_etcd_set(login, password,
                          ngx_registry_protobuf_bytes(password));

    ngx_registry_etcd_call(&client->login, &login.base);
}


static void
ngx_registry_etcd_logged_in(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_queue_t                 *q;
    ngx_registry_etcd_client_t  *client;

    client = call->client;

    ngx_registry_etcd_call_cancel(call);

    /* the second means that authentication is off, and no token is needed */

    if (result->code != NGX_REGISTRY_GRPC_OK
        && result->code != NGX_REGISTRY_GRPC_FAILED_PRECONDITION)
    {
        ngx_registry_etcd_fail(client, result->code > 0 ? "login" : NULL,
                               result->cause);
        return;
    }

    ngx_registry_buf_free(&client->token);
    ngx_registry_buf_init(&client->token, NGX_REGISTRY_ETCD_MAX_TOKEN);

    if (ngx_registry_buf_append(&client->token, result->token.data,
                                result->token.len)
        != NGX_OK)
    {
        ngx_registry_etcd_fail(client, "login", "the token cannot be kept");
        return;
    }

    client->token_number++;

    while (!ngx_queue_empty(&client->parked)) {
        q = ngx_queue_head(&client->parked);

        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it relinks */
        ngx_queue_remove(q);

        call = ngx_queue_data(q, ngx_registry_etcd_call_t, queue);
        call->parked = 0;

        ngx_registry_etcd_send(call);
    }
}


void
ngx_registry_etcd_below(ngx_registry_etcd_span_t *span, ngx_str_t *path)
{
    size_t  len;

    /* a word of the configuration is no longer than that */

    len = ngx_min(path->len, NGX_REGISTRY_KEY_HEAD);

    *ngx_cpymem(span->data[0], path->data, len) = '/';
    *ngx_cpymem(span->data[1], path->data, len) = '/' + 1;

    span->key.data = span->data[0];
    span->key.len = len + 1;
    span->end.data = span->data[1];
    span->end.len = len + 1;
}
