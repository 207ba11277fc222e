
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/nacos/ngx_registry_nacos_route.h>


void
ngx_registry_nacos_route_begin(ngx_registry_nacos_call_t *call,
    ngx_uint_t known, ngx_uint_t trial)
{
    call->route = trial ? 0 : known;
    call->known = known;
    call->tried = 0;
    call->trial = trial;
}


ngx_uint_t
ngx_registry_nacos_route_next(ngx_registry_link_t *link,
    ngx_registry_nacos_call_t *call, ngx_registry_curl_reply_t *reply)
{
    ngx_uint_t  routes, lacks;

    routes = link->server->path.len ? NGX_REGISTRY_NACOS_ROOT
                                    : 2 * NGX_REGISTRY_NACOS_ROOT;

    if (call->trial && call->route < call->known) {

        /* whatever a trial is told must not fail a route that works */

        lacks = (reply->status != 0 && reply->status != 200);

    } else {
        lacks = (reply->status == 404 || reply->status == 410
                 || reply->status == 501);
    }

    if (!lacks || ++call->tried == routes) {
        return 0;
    }

    call->route = (call->route + 1) % routes;

    return 1;
}


/* a path in the server's address is its context path, and is sent anyway */

void
ngx_registry_nacos_route_uri(ngx_registry_link_t *link, ngx_uint_t route,
    ngx_registry_buf_t *uri, const char *path)
{
    ngx_registry_buf_init(uri, NGX_REGISTRY_REST_MAX_URI);

    if (link->server->path.len == 0 && !(route & NGX_REGISTRY_NACOS_ROOT)) {
        ngx_registry_buf_literal(uri, "/nacos");
    }

    ngx_registry_buf_append(uri, path, ngx_strlen(path));
}
