
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_NACOS_ROUTE_H_INCLUDED_
#define _NGX_REGISTRY_NACOS_ROUTE_H_INCLUDED_


#include <types/rest/ngx_registry_rest.h>


/*
 * Finds where a server has its API.  A route is a context path and a version;
 * the lower its number, the better.  v1 comes before v3, whose listing hides
 * the protect threshold.  An address with a path has no routes at the root.
 */

#define NGX_REGISTRY_NACOS_V3    1
#define NGX_REGISTRY_NACOS_ROOT  2


/* a request, which is repeated on each route until one has the API */

typedef struct {
    ngx_registry_curl_request_t   request;
    ngx_uint_t                    route;
    ngx_uint_t                    known;    /* the route that worked before */
    ngx_uint_t                    tried;
    ngx_uint_t                    trial;    /* unsigned  trial:1; */
} ngx_registry_nacos_call_t;


#define ngx_registry_nacos_is_v3(route)  ((route) & NGX_REGISTRY_NACOS_V3)


/* a trial starts at the best route, to see whether that has come back */
void ngx_registry_nacos_route_begin(ngx_registry_nacos_call_t *call,
    ngx_uint_t known, ngx_uint_t trial);

/* whether to repeat the call; it is then on its next route */
ngx_uint_t ngx_registry_nacos_route_next(ngx_registry_link_t *link,
    ngx_registry_nacos_call_t *call, ngx_registry_curl_reply_t *reply);

/* begins a URI with the route's context path and this path */
void ngx_registry_nacos_route_uri(ngx_registry_link_t *link, ngx_uint_t route,
    ngx_registry_buf_t *uri, const char *path);


#endif /* _NGX_REGISTRY_NACOS_ROUTE_H_INCLUDED_ */
