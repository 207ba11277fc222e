
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_split.h>
#include <upstream/ngx_registry_subset.h>
#include <upstream/ngx_registry_survey.h>


/*
 * Routing overlooks a 5xx, and forgets a failure after "fail_timeout", which
 * may be less than the time between two requests.  Status remembers a run of
 * so many of either for so many seconds.
 */
#define NGX_REGISTRY_SURVEY_RUN     3
#define NGX_REGISTRY_SURVEY_MEMORY  300


typedef struct {
    ngx_registry_trial_t   trial;
    ngx_registry_view_t   *view;
    uint64_t               workers;    /* that would have fared alike so far */
} ngx_registry_survey_trial_t;


static void ngx_registry_survey_shut(ngx_registry_service_t *side);
static void ngx_registry_survey_try(ngx_registry_view_t *view,
    ngx_registry_service_t *set, uint32_t draw, ngx_uint_t round);
static ngx_uint_t ngx_registry_survey_usable(ngx_registry_trial_t *trial,
    ngx_registry_candidate_t *candidate);
static void ngx_registry_survey_visit(ngx_registry_trial_t *trial,
    ngx_registry_service_tier_t *tier);
static void ngx_registry_survey_workers(ngx_registry_view_t *view,
    ngx_registry_peer_t *peer, ngx_registry_pick_t *pick,
    ngx_registry_survey_peer_t *sp);
static void ngx_registry_survey_pick(ngx_registry_view_t *view,
    ngx_uint_t round, ngx_registry_pick_t *pick);


#define ngx_registry_survey_trial_of(t)                                       \
    ngx_registry_container(t, ngx_registry_survey_trial_t, trial)


static uint64_t  ngx_registry_survey_serial;


void
ngx_registry_survey_begin(ngx_registry_view_t *view)
{
    view->serial = ++ngx_registry_survey_serial;
    view->rounds = view->balancer->outliers ? NGX_REGISTRY_ROUNDS : 1;
    view->workers = (ngx_process == NGX_PROCESS_SINGLE)
                    ? 1 : ngx_registry_stats_workers();
    view->all = (view->workers < 64)
                ? ngx_registry_survey_bit(view->workers) - 1 : (uint64_t) -1;
}


void
ngx_registry_survey(ngx_registry_view_t *view, ngx_registry_service_t *set)
{
    uint32_t                 draws[NGX_REGISTRY_MAX_SIDES];
    ngx_uint_t               n, round;
    ngx_registry_service_t  *side;

    if (set->surveyed >= view->serial) {
        return;
    }

    set->surveyed = ngx_registry_survey_serial;
    set->reach = 0;
    ngx_memzero(set->open, sizeof(set->open));

    for (side = set; side; side = side->sides) {
        ngx_registry_survey_shut(side);
    }

    draws[0] = 0;
    n = set->sides ? ngx_registry_split_draws(view->balancer, draws) : 1;

    while (n--) {
        for (round = 0; round < view->rounds; round++) {
            ngx_registry_survey_try(view, set, draws[n], round);
        }
    }
}


static void
ngx_registry_survey_shut(ngx_registry_service_t *side)
{
    ngx_uint_t                    n;
    ngx_registry_service_tier_t  *tier;

    for (tier = side->tiers; tier; tier = tier->next) {
        ngx_memzero(tier->open, sizeof(tier->open));
    }

    for (n = 0; n < NGX_REGISTRY_SPILLS; n++) {
        tier = side->spills[n];

        if (tier) {
            ngx_memzero(tier->open, sizeof(tier->open));
        }
    }
}


/* one trial settles it for all workers that find the same peers usable */

static void
ngx_registry_survey_try(ngx_registry_view_t *view, ngx_registry_service_t *set,
    uint32_t draw, ngx_uint_t round)
{
    uint64_t                      rest;
    ngx_uint_t                    rank;
    ngx_registry_survey_trial_t   st;
    ngx_registry_service_tier_t  *tier;

    st.view = view;
    st.trial.draw = draw;
    st.trial.usable = ngx_registry_survey_usable;
    st.trial.passed = ngx_registry_survey_visit;

    ngx_registry_survey_pick(view, round, &st.trial.pick);

    for (rest = view->all; rest; rest &= ~st.workers) {
        st.workers = rest;

        ngx_registry_pick_trial(view->balancer, set, &st.trial);

        tier = st.trial.tier;

        if (tier == NULL) {
            continue;
        }

        ngx_registry_survey_visit(&st.trial, tier);

        /* a spill has no rank of its own */

        rank = tier->rank ? tier->rank : NGX_REGISTRY_RANK_UP;

        set->open[round] |= st.workers;
        set->reach = ngx_max(set->reach, rank);
    }
}


/*
 * The trial goes on for the workers that can use the peer, if there are any.
 * It passes over a peer that is failing, as the request's retry does.
 */

static ngx_uint_t
ngx_registry_survey_usable(ngx_registry_trial_t *trial,
    ngx_registry_candidate_t *candidate)
{
    ngx_registry_survey_peer_t    sp;
    ngx_registry_survey_trial_t  *st;

    st = ngx_registry_survey_trial_of(trial);

    ngx_registry_survey_peer(st->view, ngx_registry_peer_of(candidate),
                             trial->pick.last_resort, &sp);

    if (sp.failing || (st->workers & sp.usable) == 0) {
        return 0;
    }

    st->workers &= sp.usable;

    return 1;
}


static void
ngx_registry_survey_visit(ngx_registry_trial_t *trial,
    ngx_registry_service_tier_t *tier)
{
    tier->open[trial->pick.last_resort] |=
                                  ngx_registry_survey_trial_of(trial)->workers;
}


void
ngx_registry_survey_peer(ngx_registry_view_t *view, ngx_registry_peer_t *peer,
    ngx_uint_t round, ngx_registry_survey_peer_t *sp)
{
    ngx_registry_pick_t        pick;
    ngx_registry_counts_t     *counts;
    ngx_registry_candidate_t  *c;

    c = &peer->candidate;
    counts = peer->counts;

    ngx_memzero(sp, sizeof(ngx_registry_survey_peer_t));
    ngx_registry_survey_pick(view, round, &pick);

    sp->failing = counts
                  && counts->streak >= ngx_max(c->max_fails, 1)
                  && pick.now - counts->failed <= c->fail_timeout;

    if (counts && pick.now - counts->failed < NGX_REGISTRY_SURVEY_MEMORY) {
        sp->failing |= (counts->streak >= NGX_REGISTRY_SURVEY_RUN);
        sp->erring = (counts->errors >= NGX_REGISTRY_SURVEY_RUN);
    }

    if (!view->balancer->shared && counts && (counts->failures || c->max_conns))
    {
        ngx_registry_survey_workers(view, peer, &pick, sp);
        return;
    }

    sp->usable = ngx_registry_candidate_usable(c, &pick) ? view->all : 0;
    sp->roomy = ngx_registry_candidate_full(c) ? 0 : view->all;
    sp->failed = ngx_registry_candidate_failed(c, &pick);
    sp->failed_in = sp->failed ? view->workers : 0;
}


static void
ngx_registry_survey_workers(ngx_registry_view_t *view,
    ngx_registry_peer_t *peer, ngx_registry_pick_t *pick,
    ngx_registry_survey_peer_t *sp)
{
    ngx_uint_t                    w;
    ngx_registry_candidate_t      c;
    ngx_registry_peer_state_t     state;
    ngx_registry_worker_counts_t  part;

    state = peer->own;

    c = peer->candidate;
    c.state = &state;

    for (w = 0; w < view->workers; w++) {
        part = peer->counts->workers[w];

        state.conns = part.held ? part.held - 1 : 0;
        state.fails = part.fails;
        state.checked = pick->now
                        - (int32_t) ((uint32_t) pick->now - part.checked);

        if (ngx_registry_candidate_usable(&c, pick)) {
            sp->usable |= ngx_registry_survey_bit(w);
        }

        if (!ngx_registry_candidate_full(&c)) {
            sp->roomy |= ngx_registry_survey_bit(w);
        }

        sp->failed_in += ngx_registry_candidate_failed(&c, pick);
    }

    /*
     * An idle worker never learns of a failure.  It is taken to find what the
     * others have found, unless the peer has answered somebody since.
     */

    if (sp->failed_in == view->workers
        || (sp->failed_in && peer->counts->streak))
    {
        sp->failed = 1;
        sp->usable = 0;
    }
}


static void
ngx_registry_survey_pick(ngx_registry_view_t *view, ngx_uint_t round,
    ngx_registry_pick_t *pick)
{
    ngx_memzero(pick, sizeof(ngx_registry_pick_t));

    pick->id = ++view->balancer->picks;
    pick->now = ngx_time();
    pick->last_resort = round;
}


uint64_t
ngx_registry_survey_visitors(ngx_registry_service_t *set,
    ngx_registry_peer_t *peer, ngx_uint_t round)
{
    uint64_t                      open;
    ngx_uint_t                    n;
    ngx_registry_entries_t       *entries;
    ngx_registry_service_tier_t  *tier;

    if (peer->service == NULL && set->mask == 0) {

        if (!peer->backup) {
            return ngx_registry_survey_primaries(set, round);
        }

        for (tier = set->tiers; tier; tier = tier->next) {
            if (tier->rank == NGX_REGISTRY_RANK_BACKUP) {
                return tier->open[round];
            }
        }

        return 0;
    }

    entries = set->mask ? ngx_registry_subset_entries(set, peer)
                        : &peer->entries;

    if (entries == NULL || entries->own == NULL) {
        return 0;
    }

    open = ngx_registry_service_tier_of(entries->own)->open[round];

    for (n = 0; n < NGX_REGISTRY_SPILLS; n++) {
        if (entries->spills[n]) {
            tier = ngx_registry_service_tier_of(entries->spills[n]);
            open |= tier->open[round];
        }
    }

    return open;
}


uint64_t
ngx_registry_survey_primaries(ngx_registry_service_t *side, ngx_uint_t round)
{
    uint64_t                      open;
    ngx_uint_t                    n;
    ngx_registry_service_tier_t  *tier;

    open = 0;

    for (tier = side->tiers; tier; tier = tier->next) {
        open |= (tier->rank <= NGX_REGISTRY_RANK_UP) ? tier->open[round] : 0;
    }

    for (n = 0; n < NGX_REGISTRY_SPILLS; n++) {
        open |= side->spills[n] ? side->spills[n]->open[round] : 0;
    }

    return open;
}
