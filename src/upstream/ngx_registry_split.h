
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SPLIT_H_INCLUDED_
#define _NGX_REGISTRY_SPLIT_H_INCLUDED_


#include <upstream/ngx_registry_service.h>


/*
 * A member that a "share=" picks leaves the tiers of its service for those of
 * a side, which lives while a member stands in it.  What is left in the
 * service's own tiers is the rest.
 */

/* the rest, the sides of the rules, and those of the rules before them */
#define NGX_REGISTRY_MAX_SIDES  (1 + 2 * NGX_REGISTRY_MAX_SHARES)


/* deals NGX_REGISTRY_SHARE_WHOLE cells out: 0 is the rest's, n is share n's */
void ngx_registry_split_deal(ngx_registry_rules_t *rules, u_char *cells);

/* puts the peer in the tiers of the side that its ruling names, or the rest */
ngx_int_t ngx_registry_split_place(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer);

/* gives a draw for each side that can be drawn, the rest too; counts them */
ngx_uint_t ngx_registry_split_draws(ngx_registry_balancer_t *b,
    uint32_t *draws);

/* gives the sides in the order in which the request tries them; counts them */
ngx_uint_t ngx_registry_split_order(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_registry_service_t **sides);


#endif /* _NGX_REGISTRY_SPLIT_H_INCLUDED_ */
