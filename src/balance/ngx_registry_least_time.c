
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_least_time.h>


/*
 * Round robin proposes a candidate, and a rival that costs less takes its
 * turn.  The cost is nginx's, time * (1 + connections) / weight, multiplied
 * for failures.  In a small tier all are rivals, in a large one a few.
 */


#define NGX_REGISTRY_LEAST_TIME_SMALL   32
#define NGX_REGISTRY_LEAST_TIME_RIVALS  4

/* as in nginx, times in one step of this many milliseconds are equal */
#define NGX_REGISTRY_LEAST_TIME_STEP    20

/* the turns that a candidate loses before it is measured again */
#define NGX_REGISTRY_LEAST_TIME_TURNS   8

/* a new sample counts for one part in this many */
#define NGX_REGISTRY_LEAST_TIME_PARTS   8

/* "errors" if all requests fail, and after one failure, which is forgiven */
#define NGX_REGISTRY_LEAST_TIME_ALL     65536
#define NGX_REGISTRY_LEAST_TIME_ONE                                           \
    (NGX_REGISTRY_LEAST_TIME_ALL / NGX_REGISTRY_LEAST_TIME_PARTS)


typedef struct {
    ngx_registry_candidate_t  *candidate;
    ngx_uint_t                 time;       /* in steps; 0 if unknown */
    ngx_uint_t                 conns;
    double                     penalty;
    double                     load;
} ngx_registry_cost_t;


static ngx_registry_candidate_t *ngx_registry_least_time_pick(
    ngx_registry_tier_t *tier, ngx_registry_pick_t *pick);
static void ngx_registry_least_time_cost(ngx_registry_candidate_t *candidate,
    ngx_registry_cost_t *cost);
static ngx_uint_t ngx_registry_least_time_beats(ngx_registry_cost_t *one,
    ngx_registry_cost_t *two);
static ngx_uint_t ngx_registry_least_time_old(
    ngx_registry_candidate_t *candidate, ngx_msec_t time);
static void ngx_registry_least_time_blend(ngx_registry_peer_state_t *state,
    uint32_t sample);


#define ngx_registry_least_time_sample(time)                                  \
    ((uint32_t) ngx_min(time, NGX_REGISTRY_LEAST_TIME_MAX) * 1000 + 1)


const ngx_registry_method_t  ngx_registry_least_time_method = {
    "least_time",                          /* name */
    NGX_REGISTRY_KEY_NONE,                 /* key */
    sizeof(ngx_registry_tier_entry_t),     /* entry size */
    NULL,                                  /* seed */
    NULL,                                  /* create */
    NULL,                                  /* destroy */
    NULL,                                  /* add */
    NULL,                                  /* remove */
    NULL,                                  /* update */
    NULL,                                  /* work */
    ngx_registry_least_time_pick           /* pick */
};


void
ngx_registry_least_time_took(ngx_registry_candidate_t *candidate,
    ngx_msec_t time)
{
    uint32_t                    sample;
    ngx_registry_peer_state_t  *state;

    state = candidate->state;
    sample = ngx_registry_least_time_sample(time);

    /* one good answer outweighs what is known from long ago */

    if (ngx_registry_least_time_old(candidate, state->timed)) {
        state->time = ngx_min(state->time, sample);
        state->errors = ngx_min(state->errors, NGX_REGISTRY_LEAST_TIME_ONE);
    }

    state->timed = ngx_current_msec;

    ngx_registry_least_time_blend(state, sample);
}


void
ngx_registry_least_time_ended(ngx_registry_candidate_t *candidate,
    ngx_uint_t failed)
{
    uint32_t  errors;

    errors = candidate->state->errors;
    errors -= (errors + NGX_REGISTRY_LEAST_TIME_PARTS - 1)
              / NGX_REGISTRY_LEAST_TIME_PARTS;

    if (failed) {
        errors += NGX_REGISTRY_LEAST_TIME_ONE;
        candidate->state->timed = ngx_current_msec;
    }

    candidate->state->errors = errors;
}


void
ngx_registry_least_time_waits(ngx_registry_candidate_t *candidate,
    ngx_msec_t time)
{
    uint32_t  sample;

    sample = ngx_registry_least_time_sample(time);

    if (sample > candidate->state->time) {
        ngx_registry_least_time_blend(candidate->state, sample);
    }
}


static ngx_registry_candidate_t *
ngx_registry_least_time_pick(ngx_registry_tier_t *tier,
    ngx_registry_pick_t *pick)
{
    ngx_uint_t                 i, n, size;
    ngx_registry_cost_t        best, cost;
    ngx_registry_candidate_t  *first, *rival;

    first = ngx_registry_round_robin_pick(tier, pick);
    if (first == NULL) {
        return NULL;
    }

    ngx_registry_least_time_cost(first, &best);

    /* nobody beats that; and an unknown time has to be learnt */

    if (best.conns == 0 && best.time <= 1 && best.penalty == 1) {
        return first;
    }

    if (first->lost >= NGX_REGISTRY_LEAST_TIME_TURNS
        && ngx_registry_least_time_old(first, first->state->timed)
        && ngx_registry_least_time_old(first, first->probed))
    {
        first->lost = 0;
        first->probed = ngx_current_msec;

        return first;
    }

    size = ngx_registry_tier_size(tier);
    n = (size <= NGX_REGISTRY_LEAST_TIME_SMALL)
        ? size : NGX_REGISTRY_LEAST_TIME_RIVALS;

    for (i = ngx_random(); n; n--) {
        i = (size <= NGX_REGISTRY_LEAST_TIME_SMALL) ? i + 1
                                                    : (ngx_uint_t) ngx_random();
        rival = ngx_registry_tier_candidate(tier, i % size);

        if (!ngx_registry_candidate_usable(rival, pick)) {
            continue;
        }

        ngx_registry_least_time_cost(rival, &cost);

        if (ngx_registry_least_time_beats(&cost, &best)) {
            best = cost;
        }
    }

    first->lost = (best.candidate == first) ? 0 : first->lost + 1;

    return best.candidate;
}


static void
ngx_registry_least_time_cost(ngx_registry_candidate_t *candidate,
    ngx_registry_cost_t *cost)
{
    double    odds;
    uint32_t  time, errors;

    time = candidate->state->time;
    errors = candidate->state->errors;

    cost->candidate = candidate;
    cost->time = time ? 1 + time / (1000 * NGX_REGISTRY_LEAST_TIME_STEP) : 0;
    cost->conns = candidate->state->conns;
    cost->penalty = 1;

    /* a third of failures costs 25 times as much, and half 256 times */

    if (errors > NGX_REGISTRY_LEAST_TIME_ONE) {
        odds = (double) NGX_REGISTRY_LEAST_TIME_ALL
               / (NGX_REGISTRY_LEAST_TIME_ALL + 1 - errors);
        odds *= odds;
        odds *= odds;

        cost->penalty = odds * odds;
    }

    cost->load = cost->penalty * (double) (1 + cost->conns)
                 / (double) ngx_registry_candidate_weight(candidate);
}


static ngx_uint_t
ngx_registry_least_time_beats(ngx_registry_cost_t *one,
    ngx_registry_cost_t *two)
{
    /* speed is no reason to prefer the one that fails */

    if (one->time && two->time && one->time != two->time
        && (one->time > two->time || one->penalty <= two->penalty))
    {
        return one->load * (double) one->time < two->load * (double) two->time;
    }

    /* among the idle, round robin has already seen to the weights */

    if (one->conns == 0 && two->conns == 0) {
        return one->penalty < two->penalty;
    }

    return one->load < two->load;
}


static ngx_uint_t
ngx_registry_least_time_old(ngx_registry_candidate_t *candidate,
    ngx_msec_t time)
{
    return time == 0
           || (ngx_msec_int_t) (ngx_current_msec - time) / 1000
              >= ngx_max(candidate->fail_timeout, 1);
}


static void
ngx_registry_least_time_blend(ngx_registry_peer_state_t *state, uint32_t sample)
{
    uint32_t  time;

    time = state->time;

    state->time = time ? (time * (NGX_REGISTRY_LEAST_TIME_PARTS - 1) + sample)
                         / NGX_REGISTRY_LEAST_TIME_PARTS
                       : sample;
}
