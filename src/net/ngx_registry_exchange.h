
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_EXCHANGE_H_INCLUDED_
#define _NGX_REGISTRY_EXCHANGE_H_INCLUDED_


#include <base/ngx_registry_buf.h>
#include <net/ngx_registry_io.h>


/*
 * One DNS message and its reply, on a TCP connection of their own.  A current
 * c-ares drops a reply if it cannot parse all of it, and the additional section
 * of a long one from dnsmasq is damaged.
 */


/* called once, later, from the event loop; without a reply there is an error */
typedef void (*ngx_registry_exchange_pt)(void *data, ngx_str_t *reply,
    const char *error);


/* it frees itself, and cannot be cancelled */
ngx_int_t ngx_registry_exchange(ngx_addr_t *server, ngx_str_t *message,
    ngx_registry_exchange_pt handler, void *data, ngx_log_t *log);


#endif /* _NGX_REGISTRY_EXCHANGE_H_INCLUDED_ */
