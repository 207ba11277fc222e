
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_NAME_SERVERS_H_INCLUDED_
#define _NGX_REGISTRY_NAME_SERVERS_H_INCLUDED_


#include <conf/ngx_registry.h>


/* adds the system's name servers as if they stood in "server" */
ngx_int_t ngx_registry_add_name_servers(ngx_conf_t *cf,
    ngx_registry_t *registry);


#endif /* _NGX_REGISTRY_NAME_SERVERS_H_INCLUDED_ */
