
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_name_servers.h>

/* what replaces the deprecated functions is missing from c-ares 1.18 */
#define CARES_NO_DEPRECATED

#include <ares.h>


ngx_int_t
ngx_registry_add_name_servers(ngx_conf_t *cf, ngx_registry_t *registry)
{
    int                          status;
    char                         host[INET6_ADDRSTRLEN];
    u_char                       buf[INET6_ADDRSTRLEN + sizeof("[]:65535")];
    ngx_int_t                    rc;
    ngx_str_t                    text;
    ares_channel                 channel;
    struct ares_addr_port_node  *nodes, *node;

    static const char  *schemes[] = { "", NULL };

    status = ares_init(&channel);

    if (status != ARES_SUCCESS) {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "cannot read the system's name servers: "
                                       "%s", ares_strerror(status));
    }

    nodes = NULL;
    rc = (ares_get_servers_ports(channel, &nodes) == ARES_SUCCESS)
         ? NGX_OK : NGX_ERROR;

    for (node = nodes; node && rc == NGX_OK; node = node->next) {
        (void) inet_ntop(node->family, &node->addr, host, sizeof(host));

        /* a link-local address is of no use without its interface */

        if (ngx_strncmp(host, "fe80:", 5) == 0) {
            continue;
        }

        text.data = buf;
        text.len = ngx_sprintf(buf, (node->family == AF_INET) ? "%s:%d%Z"
                                                              : "[%s]:%d%Z",
                               host, node->udp_port ? node->udp_port : 53)
                   - buf - 1;

        rc = ngx_registry_add_server(cf, registry, &text, schemes, 53);
    }

    ares_free_data(nodes);
    ares_destroy(channel);

    return rc;
}
