
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_OXIA_CLIENT_H_INCLUDED_
#define _NGX_REGISTRY_OXIA_CLIENT_H_INCLUDED_


#include <net/ngx_registry_grpc.h>
#include <types/oxia/ngx_registry_oxia_parse.h>
#include <watcher/ngx_registry_type.h>


/* one connection to one of Oxia's servers, for a link or for its publisher */


#define NGX_REGISTRY_OXIA_SERVICE  "/io.oxia.proto.v1.OxiaClient/"

/* long replies are read in parts of this size */
#define NGX_REGISTRY_OXIA_PART     (64 * 1024)


typedef struct {
    ngx_str_t                      name_space;
} ngx_registry_oxia_conf_t;


typedef struct {
    ngx_registry_link_t           *link;
    ngx_registry_grpc_t            grpc;
    ngx_registry_oxia_address_t    address;

    /* private */
    ngx_registry_grpc_message_pt   assigned;
    ngx_msec_t                     cut_off;
    ngx_registry_origin_t          origin;
    ngx_registry_server_t          server;
    u_char                         url[sizeof("https://")
                                       + NGX_REGISTRY_OXIA_ADDRESS_LEN];
} ngx_registry_oxia_client_t;


#define ngx_registry_oxia_namespace(link)                                     \
    (&((ngx_registry_oxia_conf_t *) (link)->registry->type_conf)->name_space)

#define ngx_registry_oxia_call_link(call)                                     \
    (((ngx_registry_oxia_client_t *) (call)->data)->link)

#define ngx_registry_oxia_client_is(client, a)                                \
    (ngx_strcmp((client)->address.text, (a)->text) == 0)


/* for a client that is zeroed or closed; without an address, to link->server */
void ngx_registry_oxia_client_init(ngx_registry_oxia_client_t *client,
    ngx_registry_link_t *link, ngx_registry_oxia_address_t *address);

/* a stream's records, keys or notifications over the ceiling are skipped */
void ngx_registry_oxia_options(ngx_registry_grpc_options_t *options,
    const char *method, ProtobufCMessage *request,
    const ProtobufCMessageDescriptor *reply, void *data);

/* if the call cannot start, the link fails and no handler is called */
void ngx_registry_oxia_call(ngx_registry_oxia_client_t *client,
    ngx_registry_grpc_call_t *call, ngx_registry_grpc_options_t *options);

/* a namespace's assignments, whose end fails the link; "data" is the client */
void ngx_registry_oxia_call_assignments(ngx_registry_oxia_client_t *client,
    ngx_registry_grpc_call_t *call, ngx_registry_grpc_message_pt handler);

/* a shard's stream of notifications, whose first message is an empty one */
void ngx_registry_oxia_call_notifications(ngx_registry_oxia_client_t *client,
    ngx_registry_grpc_call_t *call, int64_t shard,
    ngx_registry_grpc_message_pt handler, ngx_registry_grpc_done_pt done,
    void *data);


#endif /* _NGX_REGISTRY_OXIA_CLIENT_H_INCLUDED_ */
