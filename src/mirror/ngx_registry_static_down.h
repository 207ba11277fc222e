
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_STATIC_DOWN_H_INCLUDED_
#define _NGX_REGISTRY_STATIC_DOWN_H_INCLUDED_


#include <base/ngx_registry_hash.h>
#include <mirror/ngx_registry_row.h>


/*
 * The addresses that an upstream's "server ... down" lines take out.  A line
 * with a name gives both the name and what nginx resolved it to, as the
 * watcher may get another answer for it, at once or later.
 */

typedef struct {
    ngx_registry_hash_node_t  node;

    /* a name as a row has it, or the bytes of an ngx_registry_ip_t */
    ngx_str_t                 host;
    in_port_t                 port;
} ngx_registry_static_down_t;


ngx_int_t ngx_registry_static_down_add(ngx_registry_hash_t *set,
    ngx_registry_static_down_t *down);

/*
 * A bit for each address of the row that is not taken out, the first address
 * being the lowest.  The set may be NULL.
 */
uint64_t ngx_registry_static_down_spares(ngx_registry_hash_t *set,
    ngx_registry_row_t *row);


#endif /* _NGX_REGISTRY_STATIC_DOWN_H_INCLUDED_ */
