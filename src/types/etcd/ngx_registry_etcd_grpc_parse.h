
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ETCD_GRPC_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_ETCD_GRPC_PARSE_H_INCLUDED_


#include <base/ngx_registry_protobuf.h>
#include <types/etcd/ngx_registry_etcd_parse.h>

#include <registry/ngx_registry_etcd.pb-c.h>


/* reads etcd's gRPC replies into what the parser of the gateway's JSON gives */


/* zero it, and set the first three */

typedef struct {
    ngx_registry_etcd_entry_pt     on_entry;
    ngx_registry_etcd_message_pt   on_message;
    void                          *data;

    ngx_registry_etcd_message_t    message;
} ngx_registry_etcd_reader_t;


/*
 * Takes the reply to a range, a transaction or a watch, or one part of it,
 * which had "size" bytes.  Returns NULL, or an error.
 */
const char *ngx_registry_etcd_read(ngx_registry_etcd_reader_t *r,
    ProtobufCMessage *part, size_t size, ngx_uint_t more);


#endif /* _NGX_REGISTRY_ETCD_GRPC_PARSE_H_INCLUDED_ */
