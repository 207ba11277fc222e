
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_HTTP_REGISTRY_PROGRESS_H_INCLUDED_
#define _NGX_HTTP_REGISTRY_PROGRESS_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

#include <upstream/ngx_registry_flight.h>


/* a stale or revalidated reply from the cache replaces u->headers_in */

#define ngx_http_registry_peer_status(u)                                      \
    ((u)->state->status >= NGX_HTTP_OK ? (u)->state->status                   \
                                       : (u)->headers_in.status_n)


void ngx_http_registry_read_progress(ngx_registry_request_t *rq,
    ngx_uint_t state, ngx_registry_observed_t *progress);


#endif /* _NGX_HTTP_REGISTRY_PROGRESS_H_INCLUDED_ */
