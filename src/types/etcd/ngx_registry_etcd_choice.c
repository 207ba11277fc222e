
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/etcd/ngx_registry_etcd_call.h>


/*
 * "protocol auto".  A client's first call goes by gRPC.  If that fails, or is
 * slow, it goes to the gateway too, and the first answer of etcd's decides.
 * Every call is one that may take effect twice.
 *
 * An outage that ends between the two looks like a proxy, so a client that
 * uses the gateway goes on probing, ever more seldom.
 */


/* gRPC's start, in milliseconds and at most as a part of session_timeout */
#define NGX_REGISTRY_ETCD_HEAD_START  1000
#define NGX_REGISTRY_ETCD_HEAD_SHARE  8

#define NGX_REGISTRY_ETCD_MIN_PAUSE   500
#define NGX_REGISTRY_ETCD_MAX_PAUSE   300000


static void ngx_registry_etcd_choice_handler(ngx_event_t *ev);
static void ngx_registry_etcd_fall_back(ngx_registry_etcd_client_t *client);
static ngx_uint_t ngx_registry_etcd_through(ngx_uint_t protocol, ngx_int_t code,
    const char *cause);
static void ngx_registry_etcd_use(ngx_registry_etcd_client_t *client,
    ngx_uint_t protocol);
static void ngx_registry_etcd_probe(ngx_registry_etcd_client_t *client);
static void ngx_registry_etcd_probed(ngx_registry_grpc_call_t *probe,
    ngx_registry_grpc_status_t *status);
static void ngx_registry_etcd_probe_later(ngx_registry_etcd_client_t *client);


void
ngx_registry_etcd_choice_init(ngx_registry_etcd_client_t *client)
{
    client->protocol = client->link->registry->protocol;

    if (client->protocol != NGX_REGISTRY_PROTOCOL_AUTO) {
        client->link->protocol = client->protocol;
    }

    ngx_registry_timer_init(&client->timer, ngx_registry_etcd_choice_handler,
                            client, client->link->log);
}


const char *
ngx_registry_etcd_start(ngx_registry_etcd_call_t *call)
{
    ngx_msec_t                   share;
    ngx_registry_etcd_client_t  *client;

    client = call->client;

    if (client->protocol == NGX_REGISTRY_PROTOCOL_JSON) {
        return ngx_registry_etcd_json_start(call);
    }

    if (client->protocol == NGX_REGISTRY_PROTOCOL_AUTO) {
        share = client->link->registry->session_timeout
                / NGX_REGISTRY_ETCD_HEAD_SHARE;

        /* the last connection has shown that the wait may be for nothing */

        if (client->link->protocol == NGX_REGISTRY_PROTOCOL_JSON) {
            share = 0;
        }

        client->first = call;
        ngx_registry_timer_set(&client->timer,
                               ngx_min(share, NGX_REGISTRY_ETCD_HEAD_START));

    } else if (ngx_registry_curl_idle(&client->gateway)) {
        ngx_registry_curl_close(&client->gateway);
    }

    return ngx_registry_etcd_grpc_start(call);
}


static void
ngx_registry_etcd_choice_handler(ngx_event_t *ev)
{
    ngx_registry_etcd_client_t  *client = ev->data;

    if (client->protocol == NGX_REGISTRY_PROTOCOL_JSON) {
        ngx_registry_etcd_probe(client);

    } else if (client->first) {
        ngx_registry_etcd_fall_back(client);
    }
}


static void
ngx_registry_etcd_fall_back(ngx_registry_etcd_client_t *client)
{
    const char                *error;
    ngx_registry_etcd_call_t  *call;

    call = client->first;
    client->first = NULL;

    error = ngx_registry_etcd_json_start(call);
    if (error) {
        ngx_registry_etcd_fail(client, NULL, error);
    }
}


ngx_uint_t
ngx_registry_etcd_undecided(ngx_registry_etcd_call_t *call, ngx_uint_t protocol,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_etcd_client_t  *client = call->client;

    if (client->protocol != NGX_REGISTRY_PROTOCOL_AUTO) {
        return 0;
    }

    if (ngx_registry_etcd_through(protocol, result->code, result->cause)) {
        ngx_registry_etcd_reached(call, protocol);
        return 0;
    }

    if (client->first == call) {
        ngx_registry_grpc_close(&client->grpc);
        ngx_registry_etcd_fall_back(client);
        return 1;
    }

    /* a proxy's refusal must not pass for one of etcd's */

    result->code = NGX_REGISTRY_GRPC_NO_ANSWER;

    return ngx_registry_etcd_call_busy(call);
}


/*
 * Whether the answer is etcd's.  A proxy that knows gRPC turns its own errors
 * into any of gRPC's codes, such as a 403 for all but the gateway's paths.
 */

static ngx_uint_t
ngx_registry_etcd_through(ngx_uint_t protocol, ngx_int_t code,
    const char *cause)
{
    if (code <= NGX_REGISTRY_GRPC_OK) {
        return code == NGX_REGISTRY_GRPC_OK;
    }

    if (ngx_registry_etcd_said(cause)) {
        return 1;
    }

    return protocol == NGX_REGISTRY_PROTOCOL_JSON
           && code != NGX_REGISTRY_GRPC_UNIMPLEMENTED
           && code != NGX_REGISTRY_GRPC_UNAVAILABLE;
}


void
ngx_registry_etcd_reached(ngx_registry_etcd_call_t *call, ngx_uint_t protocol)
{
    ngx_registry_etcd_client_t  *client = call->client;

    if (client->protocol != NGX_REGISTRY_PROTOCOL_AUTO) {
        return;
    }

    client->first = NULL;

    if (protocol == NGX_REGISTRY_PROTOCOL_GRPC) {
        ngx_registry_timer_stop(&client->timer);
        ngx_registry_curl_close(&client->gateway);

    } else {
        ngx_registry_etcd_probe_later(client);
    }

    ngx_registry_etcd_use(client, protocol);
}


/* calls that are under way go on as they began */

static void
ngx_registry_etcd_use(ngx_registry_etcd_client_t *client, ngx_uint_t protocol)
{
    ngx_uint_t            was_json;
    ngx_registry_link_t  *link;

    link = client->link;
    was_json = (link->protocol == NGX_REGISTRY_PROTOCOL_JSON);

    client->protocol = protocol;
    link->protocol = protocol;

    if (link->parent || was_json == (protocol == NGX_REGISTRY_PROTOCOL_JSON)) {
        return;
    }

    if (was_json) {
        ngx_log_error(NGX_LOG_NOTICE, link->log, 0,
                      "registry \"%V\" uses gRPC on %V",
                      &link->registry->name, &link->server->text);
        return;
    }

    ngx_log_error(NGX_LOG_NOTICE, link->log, 0,
                  "registry \"%V\" uses the JSON gateway on %V, as gRPC does "
                  "not get through",
                  &link->registry->name, &link->server->text);
}


/* etcd refuses a range without a key at once, whoever asks */

static void
ngx_registry_etcd_probe(ngx_registry_etcd_client_t *client)
{
    NgxRegistryEtcd__Range       range;
    ngx_registry_grpc_options_t  options;

    ngx_registry_etcd__range__init(&range);
    ngx_memzero(&options, sizeof(ngx_registry_grpc_options_t));

    options.method = ngx_registry_etcd_range_method.name;
    options.request = &range.base;
    options.reply = ngx_registry_etcd_range_method.reply;
    options.timeout = client->link->registry->session_timeout / 2;
    options.done = ngx_registry_etcd_probed;
    options.data = client;

    if (ngx_registry_grpc_start(&client->grpc, &client->probe, &options)
        != NGX_OK)
    {
        ngx_registry_etcd_probe_later(client);
    }
}


static void
ngx_registry_etcd_probed(ngx_registry_grpc_call_t *probe,
    ngx_registry_grpc_status_t *status)
{
    if (status->code == NGX_REGISTRY_GRPC_INVALID_ARGUMENT
        && ngx_registry_etcd_through(NGX_REGISTRY_PROTOCOL_GRPC, status->code,
                                     status->cause))
    {
        ngx_registry_etcd_use(probe->data, NGX_REGISTRY_PROTOCOL_GRPC);

    } else {
        ngx_registry_etcd_probe_later(probe->data);
    }
}


static void
ngx_registry_etcd_probe_later(ngx_registry_etcd_client_t *client)
{
    ngx_registry_grpc_close(&client->grpc);

    client->pause = ngx_max(2 * client->pause, NGX_REGISTRY_ETCD_MIN_PAUSE);
    client->pause = ngx_min(client->pause, NGX_REGISTRY_ETCD_MAX_PAUSE);

    ngx_registry_timer_set(&client->timer, client->pause);
}
