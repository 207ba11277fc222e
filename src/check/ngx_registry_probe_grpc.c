
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <check/ngx_registry_protocol.h>
#include <net/ngx_registry_grpc.h>

#include <registry/ngx_registry_grpc_health.pb-c.h>


/* the standard health service, asked on a connection of its own */


#define NGX_REGISTRY_PROBE_SERVING  1


typedef struct {
    ngx_registry_grpc_t        grpc;
    ngx_registry_grpc_call_t   call;
    ngx_registry_origin_t      origin;
    ngx_registry_server_t      server;

    u_char                     url[sizeof("https://")
                                   + NGX_REGISTRY_ADDRESS_LEN];
    u_char                     connect_to[sizeof("::") + NGX_SOCKADDR_STRLEN];
} ngx_registry_probe_grpc_t;


static void ngx_registry_probe_grpc_client(ngx_registry_probe_t *probe);
static ngx_str_t *ngx_registry_probe_grpc_secret(ngx_registry_origin_t *origin,
    ngx_registry_secret_t *secret);
static void ngx_registry_probe_grpc_done(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);
static void ngx_registry_probe_grpc_cleanup(void *data);


static const char *const  ngx_registry_probe_grpc_states[] = {
    "UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"
};


ngx_int_t
ngx_registry_probe_grpc(ngx_registry_probe_t *probe)
{
    ngx_pool_cleanup_t              *cln;
    ngx_registry_probe_grpc_t       *ctx;
    ngx_registry_grpc_options_t      options;
    NgxRegistryGrpcHealth__Request   request;

    ctx = ngx_pcalloc(probe->pool, sizeof(ngx_registry_probe_grpc_t));
    if (ctx == NULL) {
        return NGX_ERROR;
    }

    cln = ngx_pool_cleanup_add(probe->pool, 0);
    if (cln == NULL) {
        return NGX_ERROR;
    }

    cln->handler = ngx_registry_probe_grpc_cleanup;
    cln->data = &ctx->grpc;

    probe->ctx = ctx;

    ngx_registry_probe_grpc_client(probe);

    ngx_registry_grpc_health__request__init(&request);

    request.has_service = (probe->check->service.len != 0);
    request.service = ngx_registry_protobuf_bytes(&probe->check->service);

    ngx_memzero(&options, sizeof(ngx_registry_grpc_options_t));

    options.method = "/grpc.health.v1.Health/Check";
    options.request = &request.base;
    options.reply = &ngx_registry_grpc_health__reply__descriptor;
    options.metadata[0].start = "Host: ";
    options.metadata[0].value = probe->authority;
    options.metadata[1].start = "User-Agent: nginx-registry-check";
    options.max_size = NGX_REGISTRY_PROBE_REPLY;
    options.done = ngx_registry_probe_grpc_done;
    options.data = probe;

    if (ngx_registry_grpc_start(&ctx->grpc, &ctx->call, &options) != NGX_OK) {
        ngx_registry_probe_decide(probe, NGX_ERROR, 0, "%s", ctx->call.error);
        ngx_registry_probe_finish(probe);
    }

    return NGX_OK;
}


/* the URL only names the server for TLS: libcurl resolves nothing */

static void
ngx_registry_probe_grpc_client(ngx_registry_probe_t *probe)
{
    ngx_registry_probe_grpc_t *ctx = probe->ctx;

    u_char  *p;

    if (probe->check->ssl) {
        ngx_str_set(&ctx->server.scheme, "https");

    } else {
        ngx_str_set(&ctx->server.scheme, "http");
    }

    p = ngx_sprintf(ctx->url, ngx_strchr(probe->name.data, ':')
                              ? "%V://[%V]" : "%V://%V",
                    &ctx->server.scheme, &probe->name);

    ctx->server.text.data = ctx->url;
    ctx->server.text.len = p - ctx->url;

    p = ngx_cpymem(ctx->connect_to, "::", 2);

    (void) ngx_sock_ntop(probe->peer.sockaddr, probe->peer.socklen, p,
                         NGX_SOCKADDR_STRLEN, 1);

    ctx->origin.server = &ctx->server;
    ctx->origin.tls = &probe->check->tls;
    ctx->origin.log = ngx_cycle->log;
    ctx->origin.secret = ngx_registry_probe_grpc_secret;

    ngx_registry_grpc_init(&ctx->grpc, &ctx->origin);

    ctx->grpc.client.connect_to = (char *) ctx->connect_to;
}


static ngx_str_t *
ngx_registry_probe_grpc_secret(ngx_registry_origin_t *origin,
    ngx_registry_secret_t *secret)
{
    return &secret->value;
}


static void
ngx_registry_probe_grpc_done(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_probe_t *probe = call->data;
    ngx_registry_probe_grpc_t *ctx = probe->ctx;
    NgxRegistryGrpcHealth__Reply *reply = status->message;

    uint32_t  state;

    ngx_registry_probe_finish(probe);

    switch (status->code) {

    case NGX_REGISTRY_GRPC_OK:
        state = (uint32_t) reply->status;

        ngx_registry_probe_decide(probe, state == NGX_REGISTRY_PROBE_SERVING
                                         ? NGX_OK : NGX_DECLINED,
                                  0, "the service is %s",
                                  ngx_registry_probe_grpc_states[state < 4
                                                                 ? state : 0]);
        break;

    case NGX_REGISTRY_GRPC_NO_ANSWER:
        ngx_registry_probe_decide(probe, ctx->grpc.client.starved
                                         ? NGX_ERROR : NGX_DECLINED,
                                  0, "no gRPC answer: %s", status->cause);
        break;

    case NGX_REGISTRY_GRPC_NOT_FOUND:
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                  "the server does not know the service \"%V\"",
                                  &probe->check->service);
        break;

    case NGX_REGISTRY_GRPC_UNIMPLEMENTED:
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                  "the server has no gRPC health service");
        break;

    default:
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                  "the call failed with code %i: %s",
                                  status->code, status->cause);
    }
}


static void
ngx_registry_probe_grpc_cleanup(void *data)
{
    ngx_registry_grpc_close(data);
}
