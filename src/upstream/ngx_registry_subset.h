
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SUBSET_H_INCLUDED_
#define _NGX_REGISTRY_SUBSET_H_INCLUDED_


#include <upstream/ngx_registry_service.h>


/*
 * A subset has tiers as a service has.  It lives while a member stands in it,
 * so a request only ever looks one up.
 */


/* makes the peer's subsets agree with its member's metadata and settings */
ngx_int_t ngx_registry_subset_place(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer);

/* the mask of the lines for which the request has a value */
ngx_uint_t ngx_registry_subset_asked(ngx_registry_request_t *rq);

/* the service itself for a mask of 0; an empty subset if there is none */
ngx_registry_service_t *ngx_registry_subset_find(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_uint_t mask);

/* the part of the service that the "strict" lines leave to the request */
ngx_registry_service_t *ngx_registry_subset_scope(ngx_registry_request_t *rq,
    ngx_registry_service_t *service);

/* gives up the last line of the mask that is not "strict"; it must have one */
ngx_uint_t ngx_registry_subset_loosen(ngx_registry_subset_conf_t *conf,
    ngx_uint_t mask);

/* gives the peer's value for each line; returns the mask of those it has */
ngx_uint_t ngx_registry_subset_read(ngx_registry_subset_conf_t *conf,
    ngx_registry_peer_t *peer, ngx_str_t *values);

/* NULL unless the peer stands in the subset */
ngx_registry_entries_t *ngx_registry_subset_entries(
    ngx_registry_service_t *subset, ngx_registry_peer_t *peer);

/* whether the peer stands in the subset */
ngx_uint_t ngx_registry_subset_holds(ngx_registry_service_t *subset,
    ngx_registry_peer_t *peer);

/* whether it has the request's values, though it may be draining */
ngx_uint_t ngx_registry_subset_fits(ngx_registry_request_t *rq,
    ngx_registry_peer_t *peer, ngx_uint_t mask);


#endif /* _NGX_REGISTRY_SUBSET_H_INCLUDED_ */
