
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_static_down.h>


#if (NGX_REGISTRY_MAX_IPS > 64)
#error "a row's addresses must fit in the bits of a uint64_t"
#endif


static ngx_uint_t ngx_registry_static_down_has(ngx_registry_hash_t *set,
    ngx_str_t *host, in_port_t port);


ngx_int_t
ngx_registry_static_down_add(ngx_registry_hash_t *set,
    ngx_registry_static_down_t *down)
{
    uint64_t  hash;

    hash = ngx_registry_hash_bytes(down->host.data, down->host.len, down->port);

    return ngx_registry_hash_insert(set, &down->node, hash);
}


uint64_t
ngx_registry_static_down_spares(ngx_registry_hash_t *set,
    ngx_registry_row_t *row)
{
    uint64_t    spared;
    ngx_str_t   host;
    in_port_t   port;
    ngx_uint_t  i;

    port = (in_port_t) row->port;
    host = ngx_registry_row_host(row);

    if (set && row->named && ngx_registry_static_down_has(set, &host, port)) {
        return 0;
    }

    spared = 0;
    host.len = sizeof(ngx_registry_ip_t);

    for (i = 0; i < row->nips; i++) {
        host.data = (u_char *) &ngx_registry_row_ips(row)[i];

        if (set == NULL || !ngx_registry_static_down_has(set, &host, port)) {
            spared |= (uint64_t) 1 << i;
        }
    }

    return spared;
}


static ngx_uint_t
ngx_registry_static_down_has(ngx_registry_hash_t *set, ngx_str_t *host,
    in_port_t port)
{
    uint64_t                     hash;
    ngx_registry_hash_node_t    *node;
    ngx_registry_static_down_t  *down;

    hash = ngx_registry_hash_bytes(host->data, host->len, port);

    for (node = ngx_registry_hash_first(set, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        down = ngx_registry_container(node, ngx_registry_static_down_t, node);

        if (down->port == port && ngx_registry_str_eq(&down->host, host)) {
            return 1;
        }
    }

    return 0;
}
