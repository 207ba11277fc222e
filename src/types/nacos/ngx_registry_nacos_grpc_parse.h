
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_NACOS_GRPC_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_NACOS_GRPC_PARSE_H_INCLUDED_


#include <base/ngx_registry_protobuf.h>
#include <types/rest/ngx_registry_rest_parse.h>

#include <registry/ngx_registry_nacos.pb-c.h>


/* the messages of Nacos's gRPC protocol */


#define NGX_REGISTRY_NACOS_UNREGISTERED  301


typedef NgxRegistryNacos__Payload  ngx_registry_nacos_payload_t;


/* a service's full name; the strings are not null-terminated */

typedef struct {
    ngx_str_t                      group;
    ngx_str_t                      service;
} ngx_registry_nacos_name_t;


/* of "[group@@]service" */
ngx_registry_nacos_name_t ngx_registry_nacos_split(ngx_str_t path);

/* the document points into the payload, and is to be freed after NGX_OK */
ngx_int_t ngx_registry_nacos_unwrap(ngx_registry_nacos_payload_t *payload,
    ngx_str_t *type, ngx_registry_json_doc_t *doc);

/* 0 for a response that reports success, or else its positive error code */
ngx_int_t ngx_registry_nacos_result(ngx_registry_json_t *response);

/* the client's address as a ServerCheckResponse shows it, or empty */
ngx_str_t ngx_registry_nacos_client_ip(ngx_registry_json_t *response);

/* the service that a "serviceInfo" is about */
ngx_registry_nacos_name_t ngx_registry_nacos_subject(ngx_registry_json_t *info);

/* turns the value of an "announce" line into an instance and its key */
ngx_int_t ngx_registry_nacos_write_instance(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_str_t *value);


#endif /* _NGX_REGISTRY_NACOS_GRPC_PARSE_H_INCLUDED_ */
