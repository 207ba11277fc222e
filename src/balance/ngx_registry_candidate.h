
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
} ngx_registry_peer_state_t;


/* all that a balancing method knows of a peer */

typedef struct {
    uint64_t                    tried;      /* the pick that must avoid it */
    ngx_registry_peer_state_t  *state;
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


/* whether failures, connections and earlier attempts allow it */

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
