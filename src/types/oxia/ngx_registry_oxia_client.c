
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/oxia/ngx_registry_oxia_client.h>


/* the assignments are asked for again no more often than this */
#define NGX_REGISTRY_OXIA_REASK  50


static ngx_str_t *ngx_registry_oxia_secret(ngx_registry_origin_t *origin,
    ngx_registry_secret_t *secret);
static void ngx_registry_oxia_unassigned(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);


void
ngx_registry_oxia_client_init(ngx_registry_oxia_client_t *client,
    ngx_registry_link_t *link, ngx_registry_oxia_address_t *address)
{
    ngx_registry_server_t  *seed, *server;

    seed = link->server;

    ngx_memzero(client, sizeof(ngx_registry_oxia_client_t));

    if (address) {
        client->address = *address;

    } else {
        ngx_snprintf(client->address.text, NGX_REGISTRY_OXIA_ADDRESS_LEN,
                     ngx_strchr(seed->host.data, ':') ? "[%V]:%d" : "%V:%d",
                     &seed->host, (int) seed->port);
    }

    server = &client->server;

    /* an assignment may ask for TLS, but cannot turn it off */

    if (client->address.tls || ngx_strcmp(seed->scheme.data, "tls") == 0
        || ngx_strcmp(seed->scheme.data, "https") == 0)
    {
        ngx_str_set(&server->scheme, "https");

    } else {
        ngx_str_set(&server->scheme, "http");
    }

    server->text.data = client->url;
    server->text.len = ngx_sprintf(client->url, "%V://%s", &server->scheme,
                                   client->address.text)
                       - client->url;

    client->link = link;
    client->origin = link->origin;
    client->origin.server = server;
    client->origin.secret = ngx_registry_oxia_secret;

    ngx_registry_grpc_init(&client->grpc, &client->origin);

    /* a ping vouches only for the streams on its own connection */

    client->grpc.client.pinned = 1;
}


static ngx_str_t *
ngx_registry_oxia_secret(ngx_registry_origin_t *origin,
    ngx_registry_secret_t *secret)
{
    ngx_registry_oxia_client_t  *client;

    client = ngx_registry_container(origin, ngx_registry_oxia_client_t, origin);

    return ngx_registry_link_secret(client->link, secret);
}


void
ngx_registry_oxia_options(ngx_registry_grpc_options_t *options,
    const char *method, ProtobufCMessage *request,
    const ProtobufCMessageDescriptor *reply, void *data)
{
    ngx_memzero(options, sizeof(ngx_registry_grpc_options_t));

    options->method = method;
    options->request = request;
    options->reply = reply;
    options->data = data;
    options->part_size = NGX_REGISTRY_OXIA_PART;
    options->skips = 1;
}


void
ngx_registry_oxia_call(ngx_registry_oxia_client_t *client,
    ngx_registry_grpc_call_t *call, ngx_registry_grpc_options_t *options)
{
    ngx_str_t            *token;
    ngx_registry_link_t  *link;

    link = client->link;

    /* Oxia wants the port in ":authority", and libcurl leaves out 80 and 443 */

    options->metadata[0].start = "Host: ";
    options->metadata[0].value.data = client->address.text;
    options->metadata[0].value.len = ngx_strlen(client->address.text);

    token = ngx_registry_link_secret(link, &link->registry->token);

    if (token->len) {
        options->metadata[1].start = "Authorization: Bearer ";
        options->metadata[1].value = *token;
    }

    if (ngx_registry_grpc_start(&client->grpc, call, options) != NGX_OK) {
        ngx_registry_link_failed(link, "cannot send a request: %s",
                                 call->error);
    }
}


void
ngx_registry_oxia_call_assignments(ngx_registry_oxia_client_t *client,
    ngx_registry_grpc_call_t *call, ngx_registry_grpc_message_pt handler)
{
    ngx_registry_grpc_options_t        options;
    NgxRegistryOxia__NamespaceRequest  request;

    ngx_registry_oxia__namespace_request__init(&request);

    request.has_name = 1;
    request.name = ngx_registry_protobuf_bytes(
                                    ngx_registry_oxia_namespace(client->link));

    ngx_registry_oxia_options(&options,
                              NGX_REGISTRY_OXIA_SERVICE "GetShardAssignments",
                              &request.base,
                              &ngx_registry_oxia__namespaces__descriptor,
                              client);

    client->assigned = handler;

    options.part_size = 0;
    options.message = handler;
    options.done = ngx_registry_oxia_unassigned;

    ngx_registry_oxia_call(client, call, &options);
}


static void
ngx_registry_oxia_unassigned(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_oxia_client_t  *client = call->data;

    /* Oxia cuts off a stream that is busy when the next change comes */

    if (status->code == NGX_REGISTRY_GRPC_ABORTED
        && ngx_current_msec - client->cut_off >= NGX_REGISTRY_OXIA_REASK)
    {
        client->cut_off = ngx_current_msec;

        ngx_registry_oxia_call_assignments(client, call, client->assigned);
        return;
    }

    ngx_registry_link_failed(client->link, "%s",
                             status->code == NGX_REGISTRY_GRPC_OK
                             ? "the server is closing" : status->cause);
}


/* never from an offset: Oxia skips what it has trimmed, and says nothing */

void
ngx_registry_oxia_call_notifications(ngx_registry_oxia_client_t *client,
    ngx_registry_grpc_call_t *call, int64_t shard,
    ngx_registry_grpc_message_pt handler, ngx_registry_grpc_done_pt done,
    void *data)
{
    ngx_registry_grpc_options_t    options;
    NgxRegistryOxia__ShardRequest  request;

    ngx_registry_oxia__shard_request__init(&request);

    request.shard = shard;

    ngx_registry_oxia_options(&options,
                              NGX_REGISTRY_OXIA_SERVICE "GetNotifications",
                              &request.base,
                              &ngx_registry_oxia__notifications__descriptor,
                              data);
    options.message = handler;
    options.done = done;

    ngx_registry_oxia_call(client, call, &options);
}
