
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_EVIDENCE_H_INCLUDED_
#define _NGX_REGISTRY_EVIDENCE_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>


/*
 * Whether one member's samples are much worse than those of its peers.  A
 * sample is 0 or 1 for a failure, or the logarithm of a time.
 *
 * A bad sample opens a window, and what follows it is compared with what the
 * peers get during that same window.  So a fault that strikes all at once is
 * no evidence, and the test needs a number of requests, not a rate of them.
 */


/* of a logarithm, for a factor of two */
#define NGX_REGISTRY_EVIDENCE_UNIT  256


/* they may wrap around */

typedef struct {
    uint64_t                count;
    uint64_t                sum;
    uint64_t                squares;
} ngx_registry_sums_t;


/* a zeroed window is valid beside zeroed sums */

typedef struct {
    ngx_registry_sums_t     start;      /* those of all, when it began */
    ngx_registry_sums_t     own;        /* since then */
    ngx_msec_t              since;
    ngx_uint_t              open;       /* unsigned  open:1; */
} ngx_registry_window_t;


typedef struct {
    ngx_uint_t              value;

    /* the logarithm of how many times slower is too slow; 0 for a failure */
    ngx_uint_t              factor;
    ngx_msec_t              now;

    /* the result: the means of an outlier and of its peers */
    double                  own;
    double                  peers;

    /* and for how long the member should get no requests, or 0 */
    ngx_msec_t              pause;
} ngx_registry_sample_t;


/*
 * Adds a member's sample to its window and to the sums of all members.
 * Returns whether the member is an outlier, and then closes the window.
 */
ngx_uint_t ngx_registry_evidence_add(ngx_registry_window_t *window,
    ngx_registry_sums_t *all, ngx_registry_sample_t *sample);

void ngx_registry_evidence_reset(ngx_registry_window_t *window,
    ngx_registry_sums_t *all);

/* to base 2, and the reverse; both are good to one percent */
ngx_uint_t ngx_registry_evidence_log(uint64_t n);
uint64_t ngx_registry_evidence_exp(ngx_uint_t log);


#endif /* _NGX_REGISTRY_EVIDENCE_H_INCLUDED_ */
