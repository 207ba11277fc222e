
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_candidate.h>


ngx_int_t
ngx_registry_candidate_compare(ngx_registry_candidate_t *one,
    ngx_registry_candidate_t *two)
{
    ngx_int_t  rc;

    if (one->order != two->order) {
        return (one->order < two->order) ? -1 : 1;
    }

    rc = ngx_memcmp(&one->ip, &two->ip, sizeof(ngx_registry_ip_t));

    return rc ? rc : (ngx_int_t) one->port - (ngx_int_t) two->port;
}


ngx_uint_t
ngx_registry_candidate_ramp(ngx_registry_candidate_t *candidate)
{
    uint64_t    weight;
    ngx_msec_t  start, elapsed;

    start = candidate->state->recovered;

    if (start == 0
        || (candidate->since
            && (ngx_msec_int_t) (candidate->since - start) > 0))
    {
        start = candidate->since;
    }

    if (start == 0) {
        return candidate->weight;
    }

    elapsed = ngx_current_msec - start;

    /* the process that noted the start may have had a later time */

    if (start - ngx_current_msec < candidate->slow_start) {
        elapsed = 0;
    }

    if (elapsed >= candidate->slow_start) {
        return candidate->weight;
    }

    weight = (uint64_t) candidate->weight * elapsed / candidate->slow_start;

    return ngx_max(weight, 1);
}
