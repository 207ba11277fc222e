
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_CANDIDATE_H_INCLUDED_
#define _NGX_REGISTRY_CANDIDATE_H_INCLUDED_


#include <record/ngx_registry_record.h>


/* what a peer's traffic has made of it; workers share it only with "zone" */

typedef struct {
    ngx_atomic_t                conns;
    ngx_atomic_t                fails;
    volatile time_t             failed;
    volatile time_t             checked;
    volatile ngx_msec_t         recovered;

    /* for "least_time": moving averages, and when they last had a sample */
    volatile uint32_t           time;       /* microseconds; 0 if unknown */
    volatile uint32_t           errors;
    volatile ngx_msec_t         timed;
} ngx_registry_peer_state_t;


/* all that a balancing method knows of a peer */

typedef struct {
    uint64_t                    tried;      /* the pick that must avoid it */
    ngx_registry_peer_state_t  *state;

    /* if not NULL or 0, the time until which it is a last resort */
    ngx_atomic_t               *bar;

    /* likewise in this worker alone, while "bar" points to 0 */
    ngx_msec_t                  paused;

    ngx_uint_t                  max_fails;
    ngx_uint_t                  max_conns;
    time_t                      fail_timeout;

    /* it keeps its place, as in nginx, but is passed over */
    unsigned                    down:1;

    uint32_t                    seed;       /* from the method's seed() */

    ngx_uint_t                  weight;     /* hundredths */
    ngx_uint_t                  penalty;    /* what failures took off it */
    ngx_msec_t                  slow_start;
    ngx_msec_t                  since;

    /* for "least_time": turns lost in a row, and when it was given one */
    ngx_uint_t                  lost;
    ngx_msec_t                  probed;

    uint64_t                    id;         /* a hash of its address */

    /* static servers come first, as they were written, then by address */
    uint64_t                    order;
    ngx_registry_ip_t           ip;
    in_port_t                   port;
} ngx_registry_candidate_t;


/* one choice of a peer */

typedef struct {
    uint64_t                    id;
    time_t                      now;
    ngx_str_t                  *key;
    ngx_uint_t                  last_resort;  /* unsigned  last_resort:1; */

    /* a method may tell who is likely to be chosen next */
    ngx_registry_candidate_t   *next;
} ngx_registry_pick_t;


ngx_int_t ngx_registry_candidate_compare(ngx_registry_candidate_t *one,
    ngx_registry_candidate_t *two);

/* the part of its weight that "slow_start" allows now, at least 1 */
ngx_uint_t ngx_registry_candidate_ramp(ngx_registry_candidate_t *candidate);


static ngx_inline ngx_uint_t
ngx_registry_candidate_full(ngx_registry_candidate_t *candidate)
{
    return candidate->max_conns
           && candidate->state->conns >= candidate->max_conns;
}


static ngx_inline ngx_uint_t
ngx_registry_candidate_failed(ngx_registry_candidate_t *candidate,
    ngx_registry_pick_t *pick)
{
    return candidate->state->fails >= candidate->max_fails
           && candidate->max_fails
           && pick->now - candidate->state->checked <= candidate->fail_timeout;
}


static ngx_inline ngx_uint_t
ngx_registry_candidate_barred(ngx_registry_candidate_t *candidate)
{
    ngx_msec_t  until;

    if (candidate->bar == NULL) {
        return 0;
    }

    until = *candidate->bar;

    if (until == 0) {
        until = candidate->paused;
    }

    return until && (ngx_msec_int_t) (until - ngx_current_msec) > 0;
}


/* whether failures, a bar, connections and earlier attempts allow it */

static ngx_inline ngx_uint_t
ngx_registry_candidate_available(ngx_registry_candidate_t *candidate,
    ngx_registry_pick_t *pick)
{
    if (candidate->tried == pick->id) {
        return 0;
    }

    if (ngx_registry_candidate_failed(candidate, pick)) {
        return 0;
    }

    if (ngx_registry_candidate_barred(candidate) && !pick->last_resort) {
        return 0;
    }

    return !ngx_registry_candidate_full(candidate);
}


static ngx_inline ngx_uint_t
ngx_registry_candidate_usable(ngx_registry_candidate_t *candidate,
    ngx_registry_pick_t *pick)
{
    return !candidate->down
           && ngx_registry_candidate_available(candidate, pick);
}


static ngx_inline ngx_uint_t
ngx_registry_candidate_weight(ngx_registry_candidate_t *candidate)
{
    return candidate->slow_start ? ngx_registry_candidate_ramp(candidate)
                                 : candidate->weight;
}


#endif /* _NGX_REGISTRY_CANDIDATE_H_INCLUDED_ */
