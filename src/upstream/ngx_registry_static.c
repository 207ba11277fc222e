
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_peer.h>


/* the "server" lines beside a watch */


static ngx_int_t ngx_registry_static_take_out(ngx_conf_t *cf,
    ngx_registry_balancer_t *b, ngx_registry_static_t *server);
static ngx_int_t ngx_registry_static_ip(struct sockaddr *sa,
    ngx_registry_ip_t *ip);
static ngx_int_t ngx_registry_static_name(ngx_conf_t *cf, ngx_str_t *address,
    ngx_str_t *name);
static ngx_int_t ngx_registry_static_add_down(ngx_conf_t *cf,
    ngx_registry_balancer_t *b, ngx_str_t *host, in_port_t port);
static ngx_int_t ngx_registry_static_init_down(ngx_conf_t *cf,
    ngx_registry_balancer_t *b);
static void ngx_registry_static_cleanup(void *data);


static struct sockaddr_in  ngx_registry_static_nowhere;

static ngx_addr_t  ngx_registry_static_nobody = {
    (struct sockaddr *) &ngx_registry_static_nowhere,
    sizeof(struct sockaddr_in),
    ngx_string("registry")
};


ngx_addr_t *
ngx_registry_balancer_placeholder(void)
{
    ngx_registry_static_nowhere.sin_family = AF_INET;

    return &ngx_registry_static_nobody;
}


ngx_int_t
ngx_registry_balancer_add_static(ngx_conf_t *cf, ngx_registry_balancer_t *b,
    ngx_registry_static_t *server)
{
    ngx_str_t            *name;
    ngx_uint_t            i;
    ngx_registry_peer_t  *peer, **slot;

    if (server->addrs == &ngx_registry_static_nobody) {
        return NGX_OK;
    }

    if (server->resolves) {
        return ngx_registry_conf_error(cf->log,
                                       ngx_registry_native_place(b->upstream),
                                       "server \"%V\" with \"resolve\" cannot "
                                       "stand beside \"registry_watch\"",
                                       &server->name);
    }

    for (i = 0; i < server->naddrs; i++) {
        peer = ngx_registry_peer_create_static(cf, b, server,
                                               &server->addrs[i]);
        if (peer == NULL) {
            return NGX_ERROR;
        }

        slot = ngx_array_push(&b->statics);
        name = ngx_array_push(&b->servers);

        if (slot == NULL || name == NULL) {
            return NGX_ERROR;
        }

        *slot = peer;
        *name = server->name;
    }

    b->upstream->has_static |= !server->down;

    if (server->down && server->down != NGX_REGISTRY_NATIVE_DRAIN) {
        return ngx_registry_static_take_out(cf, b, server);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_static_take_out(ngx_conf_t *cf, ngx_registry_balancer_t *b,
    ngx_registry_static_t *server)
{
    ngx_str_t           host;
    in_port_t           port;
    ngx_uint_t          i;
    ngx_registry_ip_t  *ips;

    ips = ngx_palloc(cf->pool, server->naddrs * sizeof(ngx_registry_ip_t));
    if (ips == NULL) {
        return NGX_ERROR;
    }

    port = 0;

    for (i = 0; i < server->naddrs; i++) {

        /* no member is on a UNIX-domain socket */

        if (ngx_registry_static_ip(server->addrs[i].sockaddr, &ips[i])
            != NGX_OK)
        {
            return NGX_OK;
        }

        host.data = (u_char *) &ips[i];
        host.len = sizeof(ngx_registry_ip_t);
        port = ngx_inet_get_port(server->addrs[i].sockaddr);

        if (ngx_registry_static_add_down(cf, b, &host, port) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    if (ngx_registry_static_name(cf, &server->name, &host) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_registry_static_add_down(cf, b, &host, port);
}


static ngx_int_t
ngx_registry_static_ip(struct sockaddr *sa, ngx_registry_ip_t *ip)
{
    switch (sa->sa_family) {

#if (NGX_HAVE_INET6)
    case AF_INET6:
        ngx_registry_ip_set(ip, &((struct sockaddr_in6 *) sa)->sin6_addr, 16);
        return NGX_OK;
#endif

    case AF_INET:
        ngx_registry_ip_set(ip, &((struct sockaddr_in *) sa)->sin_addr, 4);
        return NGX_OK;

    default:
        return NGX_DECLINED;
    }
}


/*
 * The host in lower case and without a final dot, as in a row.  What an IP
 * address gives here is no member's name.
 */

static ngx_int_t
ngx_registry_static_name(ngx_conf_t *cf, ngx_str_t *address, ngx_str_t *name)
{
    u_char  *colon;

    colon = ngx_strlchr(address->data, address->data + address->len, ':');
    name->len = colon ? (size_t) (colon - address->data) : address->len;

    if (name->len && address->data[name->len - 1] == '.') {
        name->len--;
    }

    name->data = ngx_pnalloc(cf->pool, name->len);
    if (name->data == NULL) {
        return NGX_ERROR;
    }

    ngx_strlow(name->data, address->data, name->len);

    return NGX_OK;
}


static ngx_int_t
ngx_registry_static_add_down(ngx_conf_t *cf, ngx_registry_balancer_t *b,
    ngx_str_t *host, in_port_t port)
{
    ngx_registry_static_down_t  *down;

    if (b->static_down.count == 0
        && ngx_registry_static_init_down(cf, b) != NGX_OK)
    {
        return NGX_ERROR;
    }

    down = ngx_palloc(cf->pool, sizeof(ngx_registry_static_down_t));
    if (down == NULL) {
        return NGX_ERROR;
    }

    down->host = *host;
    down->port = port;

    return ngx_registry_static_down_add(&b->static_down, down);
}


static ngx_int_t
ngx_registry_static_init_down(ngx_conf_t *cf, ngx_registry_balancer_t *b)
{
    ngx_uint_t              i;
    ngx_pool_cleanup_t     *cln;
    ngx_registry_watch_t  **watches;

    cln = ngx_pool_cleanup_add(cf->pool, 0);
    if (cln == NULL) {
        return NGX_ERROR;
    }

    cln->handler = ngx_registry_static_cleanup;
    cln->data = &b->static_down;

    watches = b->upstream->watches.elts;

    for (i = 0; i < b->upstream->watches.nelts; i++) {
        watches[i]->policy.static_down = &b->static_down;
    }

    return NGX_OK;
}


static void
ngx_registry_static_cleanup(void *data)
{
    ngx_registry_hash_free(data);
}
