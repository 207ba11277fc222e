
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ID_H_INCLUDED_
#define _NGX_REGISTRY_ID_H_INCLUDED_


#include <watcher/ngx_registry_type.h>


/* what makes a server, a registry or a watch the same as an earlier one */


/* the same however its address is spelled, and with or without TLS */
uint64_t ngx_registry_server_id(ngx_registry_server_t *server);

/* its part of the sum that goes into the ids of watches */
uint64_t ngx_registry_server_term(ngx_registry_server_t *server);

uint64_t ngx_registry_servers_sum(ngx_registry_t *registry);

/* whether they are of one type, and share a server or have none */
ngx_uint_t ngx_registry_same_cluster(ngx_registry_t *a, ngx_registry_t *b);

/* the id that the watch has, or would have, on servers with that sum */
uint64_t ngx_registry_watch_id(ngx_registry_watch_t *watch, uint64_t servers);

/* once the watch has its registry, and those before it have their ids */
void ngx_registry_watch_identify(ngx_registry_watch_t *watch);

/* whether they get the same records, and read them alike */
ngx_uint_t ngx_registry_same_source(ngx_registry_watch_t *a,
    ngx_registry_watch_t *b);


#endif /* _NGX_REGISTRY_ID_H_INCLUDED_ */
