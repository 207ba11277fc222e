
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_outlier.h>
#include <upstream/ngx_registry_service.h>
#include <ngx_md5.h>


/* an MD5 in hexadecimal, and all the room that "sticky" has for an id */
#define NGX_REGISTRY_ROUTE_LEN  32

/* far above any real weight, and far below an overflow of credits */
#define NGX_REGISTRY_MAX_STATIC_WEIGHT  20000000


static ngx_registry_peer_t *ngx_registry_peer_create(ngx_registry_balancer_t *b,
    ngx_registry_ip_t *ip, in_port_t port);
static socklen_t ngx_registry_peer_sockaddr(ngx_sockaddr_t *sa,
    ngx_registry_ip_t *ip, in_port_t port);
static uint64_t ngx_registry_peer_order(ngx_registry_ip_t *ip, in_port_t port);
static void ngx_registry_peer_init(ngx_registry_peer_t *peer);
static void ngx_registry_peer_set_route(ngx_registry_peer_t *peer, u_char *buf);
static ngx_uint_t ngx_registry_peer_is_route(ngx_str_t *text);


ngx_registry_peer_t *
ngx_registry_peer_create_static(ngx_conf_t *cf, ngx_registry_balancer_t *b,
    ngx_registry_static_t *server, ngx_addr_t *addr)
{
    ngx_registry_peer_t  *peer;

    peer = ngx_pcalloc(cf->pool,
                       sizeof(ngx_registry_peer_t) + NGX_REGISTRY_ROUTE_LEN);
    if (peer == NULL) {
        return NULL;
    }

    ngx_registry_peer_init(peer);

    peer->sockaddr = addr->sockaddr;
    peer->socklen = addr->socklen;
    peer->name = addr->name;
    peer->route = server->route;
    peer->candidate.order = b->statics.nelts;

    if (b->native.method->seed) {
        peer->candidate.seed = b->native.method->seed(&server->name);
    }

    peer->candidate.weight = ngx_min(server->weight,
                                     NGX_REGISTRY_MAX_STATIC_WEIGHT)
                             * NGX_REGISTRY_WEIGHT_UNIT;
    peer->candidate.max_conns = server->max_conns;
    peer->candidate.max_fails = server->max_fails;
    peer->candidate.fail_timeout = server->fail_timeout;
    peer->backup = server->backup;

    if (server->down == NGX_REGISTRY_NATIVE_DRAIN) {
        ngx_registry_peer_set_rank(peer, NGX_REGISTRY_RANK_DRAINING);

    } else if (!server->down) {
        ngx_registry_peer_set_rank(peer, server->backup
                                         ? NGX_REGISTRY_RANK_BACKUP
                                         : NGX_REGISTRY_RANK_STATIC);
    }

    if (peer->route.len == 0) {
        ngx_registry_peer_set_route(peer, (u_char *) (peer + 1));
    }

    return peer;
}


/* makes it known to "sticky" and to the other workers */

ngx_int_t
ngx_registry_peer_start(ngx_registry_balancer_t *b, ngx_registry_peer_t *peer,
    uint64_t id)
{
    uint64_t  hash;

    peer->candidate.id = id;

    if (ngx_registry_hash_insert(&b->peers, &peer->by_address, id) != NGX_OK) {
        return NGX_ERROR;
    }

    if (b->native.sticky) {
        hash = ngx_registry_hash_bytes(peer->route.data, peer->route.len, 0);

        if (ngx_registry_hash_insert(&b->routes, &peer->by_route, hash)
            != NGX_OK)
        {
            ngx_registry_hash_remove(&b->peers, &peer->by_address);
            return NGX_ERROR;
        }
    }

    /* two peers of one worker must not share counts, should their ids meet */

    if (ngx_registry_hash_next(ngx_registry_hash_first(&b->peers, id))
        == NULL)
    {
        peer->counts = ngx_registry_stats_hold(b->stats, id);
    }

    if (b->shared && peer->counts) {
        peer->candidate.state = &peer->counts->state;
    }

    if (b->outliers) {
        ngx_registry_outlier_attach(b, peer);
    }

    return NGX_OK;
}


ngx_registry_peer_t *
ngx_registry_peer_find(ngx_registry_balancer_t *b, ngx_str_t *service_name,
    ngx_registry_ip_t *ip, in_port_t port)
{
    uint64_t                   id;
    ngx_registry_peer_t       *peer;
    ngx_registry_hash_node_t  *node;

    id = ngx_registry_stats_id(b->upstream, service_name, ip, port);

    for (node = ngx_registry_hash_first(&b->peers, id);
         node;
         node = ngx_registry_hash_next(node))
    {
        peer = ngx_registry_container(node, ngx_registry_peer_t, by_address);

        if (peer->candidate.port == port
            && ngx_memcmp(&peer->candidate.ip, ip, sizeof(ngx_registry_ip_t))
               == 0
            && ngx_registry_str_eq(&peer->service->name, service_name))
        {
            return peer;
        }
    }

    return NULL;
}


ngx_registry_peer_t *
ngx_registry_peer_hold(ngx_registry_balancer_t *b, ngx_str_t *service_name,
    ngx_registry_ip_t *ip, in_port_t port)
{
    uint64_t              id;
    ngx_registry_peer_t  *peer;

    peer = ngx_registry_peer_find(b, service_name, ip, port);

    if (peer) {
        peer->refs++;
        return peer;
    }

    id = ngx_registry_stats_id(b->upstream, service_name, ip, port);

    peer = ngx_registry_peer_create(b, ip, port);
    if (peer == NULL) {
        return NULL;
    }

    peer->service = ngx_registry_service_hold(b, service_name);

    if (peer->service) {
        if (ngx_registry_peer_start(b, peer, id) == NGX_OK) {
            return peer;
        }

        ngx_registry_service_release(b, peer->service);
    }

    ngx_free(peer);

    return NULL;
}


void
ngx_registry_peer_release(ngx_registry_balancer_t *b, ngx_registry_peer_t *peer)
{
    if (--peer->refs) {
        return;
    }

    ngx_registry_hash_remove(&b->peers, &peer->by_address);

    if (b->native.sticky) {
        ngx_registry_hash_remove(&b->routes, &peer->by_route);
    }

    if (peer->own_route.len) {
        ngx_registry_hash_remove(&b->own_routes, &peer->by_own_route);
    }

    if (peer->counts) {
        ngx_registry_stats_release(b->stats, peer->counts);
    }

#if (NGX_SSL)
    if (peer->ssl_session) {
        ngx_ssl_free_session(peer->ssl_session);
    }
#endif

    ngx_registry_service_release(b, peer->service);
    ngx_free(peer);
}


void
ngx_registry_peer_reroute(ngx_registry_balancer_t *b, ngx_registry_peer_t *peer,
    ngx_registry_row_t *row)
{
    uint64_t   hash;
    ngx_str_t  route;

    if (!b->native.sticky) {
        return;
    }

    route = ngx_registry_meta_find(ngx_registry_row_meta(row),
                                   NGX_REGISTRY_META_ROUTE);

    if (peer->own_route.len) {
        ngx_registry_hash_remove(&b->own_routes, &peer->by_own_route);
        peer->own_route.len = 0;
    }

    if (!ngx_registry_peer_is_route(&route)) {
        return;
    }

    hash = ngx_registry_own_route_hash(peer->service, &route);

    if (ngx_registry_hash_insert(&b->own_routes, &peer->by_own_route, hash)
        == NGX_OK)
    {
        ngx_memcpy(peer->own_route.data, route.data, route.len);
        peer->own_route.len = route.len;
    }
}


/* a route that several have would bring all of their sessions to one */

ngx_str_t *
ngx_registry_peer_sid(ngx_registry_balancer_t *b, ngx_registry_peer_t *peer)
{
    ngx_str_t                 *own;
    ngx_registry_peer_t       *other;
    ngx_registry_hash_node_t  *node;

    own = &peer->own_route;

    if (own->len == 0
        || ngx_registry_hash_first(&b->routes,
                              ngx_registry_hash_bytes(own->data, own->len, 0)))
    {
        return &peer->route;
    }

    for (node = ngx_registry_hash_first(&b->own_routes,
                                        peer->by_own_route.hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        other = ngx_registry_container(node, ngx_registry_peer_t, by_own_route);

        if (other != peer && other->rank != NGX_REGISTRY_RANK_DOWN) {
            return &peer->route;
        }
    }

    return own;
}


static ngx_registry_peer_t *
ngx_registry_peer_create(ngx_registry_balancer_t *b, ngx_registry_ip_t *ip,
    in_port_t port)
{
    u_char                name[NGX_SOCKADDR_STRLEN], *p;
    size_t                len;
    socklen_t             socklen;
    ngx_sockaddr_t        sa;
    ngx_registry_peer_t  *peer;

    socklen = ngx_registry_peer_sockaddr(&sa, ip, port);
    len = ngx_sock_ntop(&sa.sockaddr, socklen, name, sizeof(name), 1);

    peer = ngx_calloc(sizeof(ngx_registry_peer_t) + socklen + len
                      + (b->native.sticky ? 2 * NGX_REGISTRY_ROUTE_LEN : 0),
                      ngx_cycle->log);
    if (peer == NULL) {
        return NULL;
    }

    ngx_registry_peer_init(peer);

    peer->candidate.ip = *ip;
    peer->candidate.port = port;
    peer->candidate.order = ngx_registry_peer_order(ip, port);

    peer->sockaddr = (struct sockaddr *) (peer + 1);
    peer->socklen = socklen;
    p = ngx_cpymem(peer->sockaddr, &sa, socklen);

    peer->name.data = p;
    peer->name.len = len;
    p = ngx_cpymem(p, name, len);

    if (b->native.sticky) {
        ngx_registry_peer_set_route(peer, p);
        peer->own_route.data = p + NGX_REGISTRY_ROUTE_LEN;
    }

    return peer;
}


static socklen_t
ngx_registry_peer_sockaddr(ngx_sockaddr_t *sa, ngx_registry_ip_t *ip,
    in_port_t port)
{
    ngx_memzero(sa, sizeof(ngx_sockaddr_t));

#if (NGX_HAVE_INET6)
    if (ip->version == 6) {
        sa->sockaddr_in6.sin6_family = AF_INET6;
        sa->sockaddr_in6.sin6_port = htons(port);
        ngx_memcpy(&sa->sockaddr_in6.sin6_addr, ip->bytes, 16);

        return sizeof(struct sockaddr_in6);
    }
#endif

    sa->sockaddr_in.sin_family = AF_INET;
    sa->sockaddr_in.sin_port = htons(port);
    ngx_memcpy(&sa->sockaddr_in.sin_addr, ip->bytes, 4);

    return sizeof(struct sockaddr_in);
}


/* whole for IPv4; IPv6 addresses that begin alike must be compared further */

static uint64_t
ngx_registry_peer_order(ngx_registry_ip_t *ip, in_port_t port)
{
    uint64_t    order;
    ngx_uint_t  i;

    order = ip->version;

    for (i = 0; i < 4; i++) {
        order = (order << 8) | ip->bytes[i];
    }

    return (order << 16) | (ip->version == 4 ? port : 0);
}


static void
ngx_registry_peer_init(ngx_registry_peer_t *peer)
{
    peer->refs = 1;
    ngx_registry_peer_set_rank(peer, NGX_REGISTRY_RANK_DOWN);
    peer->candidate.state = &peer->own;

    ngx_queue_init(&peer->idle);
    ngx_queue_init(&peer->sessions);
    ngx_queue_init(&peer->unplaced);
}


/* the id that nginx gives a server, so that cookies outlive a move from it */

static void
ngx_registry_peer_set_route(ngx_registry_peer_t *peer, u_char *buf)
{
    u_char     digest[NGX_REGISTRY_ROUTE_LEN / 2];
    ngx_md5_t  md5;

    ngx_md5_init(&md5);
    ngx_md5_update(&md5, peer->name.data, peer->name.len);
    ngx_md5_final(digest, &md5);

    peer->route.data = buf;
    peer->route.len = ngx_hex_dump(buf, digest, sizeof(digest)) - buf;
}


/* "sticky" puts it in a Set-Cookie header as it is */

static ngx_uint_t
ngx_registry_peer_is_route(ngx_str_t *text)
{
    size_t  i;
    u_char  c;

    if (text->len == 0 || text->len > NGX_REGISTRY_ROUTE_LEN) {
        return 0;
    }

    for (i = 0; i < text->len; i++) {
        c = ngx_tolower(text->data[i]);

        if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9')
            && c != '.' && c != '_' && c != '-' && c != ':')
        {
            return 0;
        }
    }

    return 1;
}
