
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_LEAST_TIME_H_INCLUDED_
#define _NGX_REGISTRY_LEAST_TIME_H_INCLUDED_


#include <balance/ngx_registry_tier.h>


/* as in nginx, all times above this are equally bad */
#define NGX_REGISTRY_LEAST_TIME_MAX  5000


/* what the method learns from a request; a failure has no time */

void ngx_registry_least_time_took(ngx_registry_candidate_t *candidate,
    ngx_msec_t time);
void ngx_registry_least_time_ended(ngx_registry_candidate_t *candidate,
    ngx_uint_t failed);

/* for "inflight": a request is still waiting after that time */
void ngx_registry_least_time_waits(ngx_registry_candidate_t *candidate,
    ngx_msec_t time);


extern const ngx_registry_method_t  ngx_registry_least_time_method;


#endif /* _NGX_REGISTRY_LEAST_TIME_H_INCLUDED_ */
