
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_FLIGHT_H_INCLUDED_
#define _NGX_REGISTRY_FLIGHT_H_INCLUDED_


#include <upstream/ngx_registry_outlier.h>


/*
 * How attempts fare, for "registry_outliers" and "least_time".  A timer looks
 * at those in flight, since one that hangs or lasts for days would else tell
 * nothing.  An upstream with neither directive runs none of this.
 */


#define NGX_REGISTRY_NO_TIME  ((ngx_msec_t) -1)


/* what an adapter sees of an attempt so far */

struct ngx_registry_observed_s {
    ngx_msec_t   connect;      /* the times are NGX_REGISTRY_NO_TIME at first */
    ngx_msec_t   first_byte;
    ngx_uint_t   status;       /* 0 without an HTTP header */

    unsigned     failed:1;     /* whatever the status */
    unsigned     works:1;      /* if it ended now, the peer would have passed */
    unsigned     idle:1;       /* the next move is the client's */
};


/* after the peer is chosen */
ngx_int_t ngx_registry_flight_begin(ngx_registry_request_t *rq);

/* before the peer and its connection are freed, with the state for that */
void ngx_registry_flight_end(ngx_registry_request_t *rq, ngx_uint_t state);

/* stops following the attempt, whether it has ended or not */
void ngx_registry_flight_forget(ngx_registry_request_t *rq);

void ngx_registry_flight_tick(ngx_registry_balancer_t *b);


#endif /* _NGX_REGISTRY_FLIGHT_H_INCLUDED_ */
