
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/etcd/ngx_registry_etcd_call.h>


/* calls by gRPC */


/* a listing is decoded in parts that stay in the cache */
#define NGX_REGISTRY_ETCD_PART       (32 * 1024)

/* one entry, with its previous self; it is held whole while it is decoded */
#define NGX_REGISTRY_ETCD_MAX_ENTRY  (256 * 1024 * 1024)


static void ngx_registry_etcd_grpc_part(ngx_registry_grpc_call_t *rpc,
    void *part);
static void ngx_registry_etcd_grpc_done(ngx_registry_grpc_call_t *rpc,
    ngx_registry_grpc_status_t *status);
static void ngx_registry_etcd_grpc_result(ProtobufCMessage *reply,
    ngx_registry_etcd_result_t *result);


const char *
ngx_registry_etcd_grpc_start(ngx_registry_etcd_call_t *call)
{
    ngx_registry_grpc_options_t  options;

    ngx_memzero(&options, sizeof(ngx_registry_grpc_options_t));

    options.method = call->method->name;
    options.request = call->request.message;
    options.reply = call->method->reply;
    options.timeout = ngx_registry_etcd_deadlines(call, &options.idle_timeout);
    options.done = ngx_registry_etcd_grpc_done;
    options.data = call;
    options.open = call->open;
    options.single = !call->watch;

    /* a member that has no leader then refuses calls, and ends its watches */

    options.metadata[0].start = "hasleader: true";
    options.metadata[1].value = ngx_registry_etcd_token(call);

    if (options.metadata[1].value.len) {
        options.metadata[1].start = "token: ";
    }

    if (call->on_entry) {
        ngx_memzero(&call->reader, sizeof(ngx_registry_etcd_reader_t));

        call->reader.on_entry = call->on_entry;
        call->reader.on_message = call->on_message;
        call->reader.data = call->data;

        options.message = ngx_registry_etcd_grpc_part;
        options.max_size = NGX_REGISTRY_ETCD_MAX_ENTRY;
        options.part_size = call->watch ? NGX_REGISTRY_ETCD_BATCH
                                        : NGX_REGISTRY_ETCD_PART;
    }

    if (ngx_registry_grpc_start(&call->client->grpc, &call->rpc, &options)
        != NGX_OK)
    {
        return call->rpc.error;
    }

    return NULL;
}


static void
ngx_registry_etcd_grpc_part(ngx_registry_grpc_call_t *rpc, void *part)
{
    ngx_registry_etcd_call_t  *call = rpc->data;

    ngx_registry_etcd_result_t  result;

    ngx_registry_etcd_reached(call, NGX_REGISTRY_PROTOCOL_GRPC);

    ngx_memzero(&result, sizeof(ngx_registry_etcd_result_t));

    result.cause = ngx_registry_etcd_read(&call->reader, part, rpc->size,
                                          ngx_registry_grpc_more(rpc));

    if (result.cause && ngx_registry_grpc_busy(rpc)) {
        result.code = NGX_REGISTRY_GRPC_NO_ANSWER;

        ngx_registry_grpc_cancel(rpc);
        call->handler(call, &result);
    }
}


static void
ngx_registry_etcd_grpc_done(ngx_registry_grpc_call_t *rpc,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_etcd_call_t  *call = rpc->data;

    ngx_registry_etcd_result_t  result;

    ngx_memzero(&result, sizeof(ngx_registry_etcd_result_t));

    result.code = status->code;
    result.cause = status->cause;

    if (status->message) {
        ngx_registry_etcd_grpc_result(status->message, &result);
    }

    if (!ngx_registry_etcd_undecided(call, NGX_REGISTRY_PROTOCOL_GRPC, &result))
    {
        ngx_registry_etcd_finish(call, &result);
    }
}


static void
ngx_registry_etcd_grpc_result(ProtobufCMessage *reply,
    ngx_registry_etcd_result_t *result)
{
    NgxRegistryEtcd__Header      *header;
    NgxRegistryEtcd__LeaseReply  *lease;
    NgxRegistryEtcd__LoginReply  *login;

    if (reply->descriptor == &ngx_registry_etcd__lease_reply__descriptor) {
        lease = (NgxRegistryEtcd__LeaseReply *) reply;

        header = lease->header;
        result->lease = lease->id;
        result->ttl = lease->ttl;

    } else if (reply->descriptor == &ngx_registry_etcd__login_reply__descriptor)
    {
        login = (NgxRegistryEtcd__LoginReply *) reply;

        header = login->header;
        result->token = ngx_registry_protobuf_str(&login->token);

    } else if (reply->descriptor == &ngx_registry_etcd__txn_reply__descriptor) {
        header = ((NgxRegistryEtcd__TxnReply *) reply)->header;

    } else {
        header = ((NgxRegistryEtcd__RangeReply *) reply)->header;
    }

    if (header == NULL) {
        result->code = NGX_REGISTRY_GRPC_NO_ANSWER;
        result->cause = "the reply is not etcd's";
        return;
    }

    result->revision = header->revision;
}
