
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_split.h>
#include <upstream/ngx_registry_subset.h>
#include <upstream/ngx_registry_view.h>


/*
 * Without "zone", each worker has its own failures and connections, and so
 * may choose from another tier.  A mask has a bit for each worker; those past
 * the 64th share the bits, which can only make a server seem to serve.
 */

#define ngx_registry_view_bit(worker)  ((uint64_t) 1 << ((worker) % 64))


/* what holds a peer back, and where */

typedef struct {
    uint64_t               usable;
    uint64_t               roomy;      /* below "max_conns" */
    ngx_uint_t             failed_in;
    ngx_uint_t             failed;     /* unsigned  failed:1; */
} ngx_registry_view_peer_t;


typedef struct {
    ngx_registry_trial_t   trial;
    ngx_registry_view_t   *view;
    uint64_t               workers;    /* that would have fared alike so far */
} ngx_registry_view_trial_t;


static ngx_uint_t ngx_registry_view_taken(ngx_registry_peer_t *peer,
    ngx_registry_watch_t *watch, ngx_registry_row_t *row);
static ngx_registry_why_e ngx_registry_view_stray(ngx_registry_view_t *view,
    ngx_str_t *name, ngx_uint_t rank);
static void ngx_registry_view_judge(ngx_registry_view_t *view,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_verdict_t *verdict);
static ngx_registry_why_e ngx_registry_view_out(ngx_registry_peer_t *peer);
static ngx_registry_why_e ngx_registry_view_passed_over(
    ngx_registry_service_t *service, ngx_registry_peer_t *peer);
static ngx_uint_t ngx_registry_view_reaches(ngx_registry_view_t *view,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_view_peer_t *vp, ngx_registry_verdict_t *verdict);
static ngx_registry_service_t *ngx_registry_view_route(
    ngx_registry_view_t *view, ngx_registry_request_t *rq, ngx_uint_t mask,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_view_peer_t *vp);
static uint64_t ngx_registry_view_chosen(ngx_registry_service_t *set,
    ngx_registry_peer_t *peer, ngx_registry_view_peer_t *vp, ngx_uint_t last);
static uint64_t ngx_registry_view_primaries(ngx_registry_service_t *side);
static uint64_t ngx_registry_view_backups(ngx_registry_service_t *side);
static void ngx_registry_view_survey(ngx_registry_view_t *view,
    ngx_registry_service_t *set);
static void ngx_registry_view_shut(ngx_registry_service_t *side);
static ngx_uint_t ngx_registry_view_usable(ngx_registry_trial_t *trial,
    ngx_registry_candidate_t *candidate);
static void ngx_registry_view_peer(ngx_registry_view_t *view,
    ngx_registry_peer_t *peer, ngx_registry_pick_t *pick,
    ngx_registry_view_peer_t *vp);
static void ngx_registry_view_pick(ngx_registry_view_t *view,
    ngx_registry_pick_t *pick);


const ngx_str_t  ngx_registry_why_names[NGX_REGISTRY_WHYS] = {
    ngx_null_string,
    ngx_string("waiting"),
    ngx_string("full"),
    ngx_string("failed"),
    ngx_string("ejected"),
    ngx_string("draining"),
    ngx_string("down"),
    ngx_string("rule")
};


static uint64_t  ngx_registry_view_serial;


ngx_int_t
ngx_registry_view_open(ngx_registry_view_t *view,
    ngx_registry_upstream_t *upstream)
{
    ngx_registry_balancer_t  *b;

    b = upstream->data;

    if (ngx_registry_balancer_ensure(b) != NGX_OK) {
        return NGX_ERROR;
    }

    if (!b->resume.posted) {
        ngx_registry_sync(b);
    }

    view->balancer = b;
    view->serial = ++ngx_registry_view_serial;
    view->workers = (ngx_process == NGX_PROCESS_SINGLE)
                    ? 1 : ngx_registry_stats_workers();
    view->all = (view->workers < 64) ? ngx_registry_view_bit(view->workers) - 1
                                     : (uint64_t) -1;

    return b->resume.posted ? NGX_AGAIN : NGX_OK;
}


uint64_t
ngx_registry_view_member(ngx_registry_view_t *view, ngx_registry_watch_t *watch,
    ngx_registry_row_t *row, ngx_uint_t rank, ngx_registry_verdict_t *verdict)
{
    uint64_t                   own;
    ngx_str_t                  name;
    ngx_uint_t                 i, n;
    ngx_registry_peer_t       *peer;
    ngx_registry_verdict_t     one;
    ngx_registry_effective_t   e;

    ngx_registry_effective(watch, row, 0, &e);

    ngx_memzero(verdict, sizeof(ngx_registry_verdict_t));
    verdict->why = NGX_REGISTRY_WHYS;

    name = ngx_registry_row_service(row);
    n = view->balancer->leader ? ngx_min(row->nips, 1) : row->nips;
    own = 0;

    for (i = 0; i < n; i++) {

        if (!ngx_registry_effective_spares(e.spared, i)) {
            continue;
        }

        peer = ngx_registry_peer_find(view->balancer, &name,
                                      &ngx_registry_row_ips(row)[i],
                                      (in_port_t) row->port);

        if (peer == NULL || peer->member == NULL) {
            ngx_memzero(&one, sizeof(ngx_registry_verdict_t));
            one.why = ngx_registry_view_stray(view, &name, rank);

        } else if (ngx_registry_view_taken(peer, watch, row)) {
            continue;

        } else {
            ngx_registry_view_judge(view, peer->service, peer, &one);
        }

        ngx_registry_verdict_merge(verdict, &one);
        own |= (uint64_t) 1 << i;
    }

    return own;
}


ngx_int_t
ngx_registry_view_static(ngx_registry_view_t *view, ngx_uint_t n,
    ngx_str_t *name, ngx_registry_verdict_t *verdict)
{
    ngx_registry_peer_t     **statics;
    ngx_registry_service_t   *service;

    service = ngx_registry_service_find(view->balancer, name);

    if (service->name.len != name->len) {
        return NGX_DECLINED;
    }

    statics = view->balancer->statics.elts;

    ngx_registry_view_judge(view, service, statics[n], verdict);

    return NGX_OK;
}


void
ngx_registry_verdict_merge(ngx_registry_verdict_t *verdict,
    ngx_registry_verdict_t *other)
{
    if (other->why == NGX_REGISTRY_WHY_NONE) {
        verdict->failing = other->failing
                           && (verdict->failing
                               || verdict->why != NGX_REGISTRY_WHY_NONE);
    }

    verdict->why = ngx_min(verdict->why, other->why);
    verdict->failed_in = ngx_max(verdict->failed_in, other->failed_in);
    verdict->fallback |= other->fallback;
    verdict->ejected = other->ejected ? other->ejected : verdict->ejected;
}


/* whether the row claims the peer, and another member's claim counts */

static ngx_uint_t
ngx_registry_view_taken(ngx_registry_peer_t *peer, ngx_registry_watch_t *watch,
    ngx_registry_row_t *row)
{
    ngx_str_t                      key, other;
    ngx_registry_claim_t          *claim;
    ngx_registry_worker_member_t  *member;

    key = ngx_registry_row_key(row);

    for (claim = peer->claims; claim; claim = claim->next) {
        member = claim->member;
        other = ngx_registry_row_key(member->row);

        if (!member->retired
            && member->cursor->reader.watch == watch
            && member->row->index == row->index
            && ngx_registry_str_eq(&key, &other))
        {
            return member != peer->member;
        }
    }

    return 0;
}


/*
 * The table has changed between the copy of a row and now.  The row is told as
 * if it had its peer, lest a change of all members should look like an outage.
 */

static ngx_registry_why_e
ngx_registry_view_stray(ngx_registry_view_t *view, ngx_str_t *name,
    ngx_uint_t rank)
{
    ngx_registry_service_t       *service;
    ngx_registry_service_tier_t  *tier;

    if (rank == NGX_REGISTRY_RANK_DRAINING) {
        return NGX_REGISTRY_WHY_DRAINING;
    }

    if (view->balancer->rules && view->balancer->rules->awaited) {
        return NGX_REGISTRY_WHY_WAITING;
    }

    service = ngx_registry_service_find(view->balancer, name);

    ngx_registry_view_survey(view, service);

    if (rank == NGX_REGISTRY_RANK_DOWN || service->open == 0) {
        return NGX_REGISTRY_WHY_DOWN;
    }

    for (tier = service->tiers; tier && tier->rank < rank; tier = tier->next) {
        if (tier->open) {
            return NGX_REGISTRY_WHY_WAITING;
        }
    }

    return NGX_REGISTRY_WHY_NONE;
}


static void
ngx_registry_view_judge(ngx_registry_view_t *view,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_verdict_t *verdict)
{
    ngx_registry_pick_t        pick;
    ngx_registry_counts_t     *counts;
    ngx_registry_view_peer_t   vp;
    ngx_registry_candidate_t  *c;

    ngx_memzero(verdict, sizeof(ngx_registry_verdict_t));

    c = &peer->candidate;
    counts = peer->counts;

    verdict->ejected = (c->bar && *c->bar) ? peer->standing : NULL;

    if (c->down) {
        verdict->why = ngx_registry_view_out(peer);
        return;
    }

    ngx_registry_view_pick(view, &pick);
    ngx_registry_view_peer(view, peer, &pick, &vp);

    verdict->failed_in = vp.failed_in;

    if (ngx_registry_view_reaches(view, service, peer, &vp, verdict)) {
        verdict->failing = counts
                           && counts->streak >= ngx_max(c->max_fails, 1)
                           && pick.now - counts->failed <= c->fail_timeout;

    } else if (vp.usable) {
        verdict->why = ngx_registry_view_passed_over(service, peer);

    } else {
        verdict->why = (vp.failed || vp.roomy) ? NGX_REGISTRY_WHY_FAILED
                                               : NGX_REGISTRY_WHY_FULL;
    }
}


static ngx_registry_why_e
ngx_registry_view_out(ngx_registry_peer_t *peer)
{
    if (peer->member && peer->ruling.state >= peer->member->row->state
        && peer->ruling.state >= NGX_REGISTRY_DRAINING)
    {
        return NGX_REGISTRY_WHY_RULE;
    }

    return (peer->rank == NGX_REGISTRY_RANK_DRAINING)
           ? NGX_REGISTRY_WHY_DRAINING : NGX_REGISTRY_WHY_DOWN;
}


/* a side with a usable "up" peer lacks requests only if shares give it none */

static ngx_registry_why_e
ngx_registry_view_passed_over(ngx_registry_service_t *service,
    ngx_registry_peer_t *peer)
{
    ngx_registry_service_t  *side;

    if (peer->rank == NGX_REGISTRY_RANK_LAST_RESORT) {
        return NGX_REGISTRY_WHY_DRAINING;
    }

    side = peer->side ? peer->side : service;

    if (service->sides && service->surveyed
        && peer->rank <= NGX_REGISTRY_RANK_UP
        && ngx_registry_view_primaries(side) == 0)
    {
        return NGX_REGISTRY_WHY_RULE;
    }

    return NGX_REGISTRY_WHY_WAITING;
}


/* tries each request that asks for some of the peer's own metadata, or none */

static ngx_uint_t
ngx_registry_view_reaches(ngx_registry_view_t *view,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_view_peer_t *vp, ngx_registry_verdict_t *verdict)
{
    ngx_str_t                    values[NGX_REGISTRY_MAX_SUBSETS];
    ngx_uint_t                   i, has, fixed, asked;
    ngx_registry_request_t       rq;
    ngx_registry_service_t      *set;
    ngx_registry_subset_conf_t  *conf;

    conf = view->balancer->subset;

    rq.balancer = view->balancer;
    rq.values = values;

    has = conf ? ngx_registry_subset_read(conf, peer, values) & ~conf->fixed
               : 0;
    fixed = 0;

    for (i = 0; conf && i < conf->count; i++) {
        if (conf->texts[i].len) {
            values[i] = conf->texts[i];
            fixed |= (ngx_uint_t) 1 << i;
        }
    }

    for (asked = 0; asked <= has; asked++) {

        if (asked & ~has) {
            continue;
        }

        set = ngx_registry_view_route(view, &rq, asked | fixed, service, peer,
                                      vp);
        if (set == NULL) {
            continue;
        }

        /* a subset that has only backups lacks nobody */

        verdict->fallback = (peer->backup
                             || peer->rank >= NGX_REGISTRY_RANK_STANDBY)
                            && (asked == 0 || set->tiers->rank < peer->rank);
        return 1;
    }

    return 0;
}


/* the subset or service in which that request can reach the peer, or NULL */

static ngx_registry_service_t *
ngx_registry_view_route(ngx_registry_view_t *view, ngx_registry_request_t *rq,
    ngx_uint_t mask, ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_view_peer_t *vp)
{
    uint64_t                 workers;
    ngx_uint_t               last;
    ngx_registry_service_t  *set;

    workers = view->all;

    for ( ;; ) {
        set = ngx_registry_subset_find(rq, service, mask);
        last = (mask == 0 || (mask & ~rq->balancer->subset->strict) == 0);

        ngx_registry_view_survey(view, set);

        if (ngx_registry_view_chosen(set, peer, vp, last) & workers) {
            return set;
        }

        workers &= ~set->open;

        if (last || workers == 0) {
            return NULL;
        }

        mask = ngx_registry_subset_loosen(rq->balancer->subset, mask);
    }
}


/* the workers that can choose the peer in a surveyed subset or service */

static uint64_t
ngx_registry_view_chosen(ngx_registry_service_t *set, ngx_registry_peer_t *peer,
    ngx_registry_view_peer_t *vp, ngx_uint_t last)
{
    uint64_t                 open;
    ngx_uint_t               n;
    ngx_registry_entries_t  *entries;
    ngx_registry_service_t  *side;

    if (peer->service == NULL && set->mask == 0) {
        open = peer->backup ? ngx_registry_view_backups(set)
                            : ngx_registry_view_primaries(set);

    } else {
        entries = set->mask ? ngx_registry_subset_entries(set, peer)
                            : &peer->entries;

        if (entries == NULL || entries->own == NULL) {
            return 0;
        }

        open = ngx_registry_service_tier_of(entries->own)->open;
        side = (peer->side && set->mask == 0) ? peer->side : set;

        for (n = 0; n < NGX_REGISTRY_SPILLS; n++) {
            open |= entries->spills[n] ? side->spills[n]->open : 0;
        }
    }

    return ngx_registry_service_lone(set, last) ? vp->roomy
                                                : (open & vp->usable);
}


/* the workers that choose from a tier where static servers stand: "up" ones */

static uint64_t
ngx_registry_view_primaries(ngx_registry_service_t *side)
{
    uint64_t                      open;
    ngx_uint_t                    n;
    ngx_registry_service_tier_t  *tier;

    open = 0;

    for (tier = side->tiers; tier; tier = tier->next) {
        open |= (tier->rank <= NGX_REGISTRY_RANK_UP) ? tier->open : 0;
    }

    for (n = 0; n < NGX_REGISTRY_SPILLS; n++) {
        open |= side->spills[n] ? side->spills[n]->open : 0;
    }

    return open;
}


static uint64_t
ngx_registry_view_backups(ngx_registry_service_t *side)
{
    ngx_registry_service_tier_t  *tier;

    for (tier = side->tiers; tier; tier = tier->next) {
        if (tier->rank == NGX_REGISTRY_RANK_BACKUP) {
            return tier->open;
        }
    }

    return 0;
}


/* one trial settles it for all workers that find the same peers usable */

static void
ngx_registry_view_survey(ngx_registry_view_t *view, ngx_registry_service_t *set)
{
    uint32_t                    draws[NGX_REGISTRY_MAX_SIDES];
    uint64_t                    rest;
    ngx_uint_t                  n;
    ngx_registry_service_t     *side;
    ngx_registry_view_trial_t   vt;

    if (set->surveyed >= view->serial) {
        return;
    }

    set->surveyed = ngx_registry_view_serial;
    set->open = 0;

    for (side = set; side; side = side->sides) {
        ngx_registry_view_shut(side);
    }

    draws[0] = 0;
    n = set->sides ? ngx_registry_split_draws(view->balancer, draws) : 1;

    vt.view = view;
    vt.trial.usable = ngx_registry_view_usable;

    ngx_registry_view_pick(view, &vt.trial.pick);

    while (n--) {
        vt.trial.draw = draws[n];

        for (rest = view->all; rest; rest &= ~vt.workers) {
            vt.workers = rest;

            ngx_registry_pick_trial(view->balancer, set, &vt.trial);

            if (vt.trial.tier) {
                vt.trial.tier->open |= vt.workers;
                set->open |= vt.workers;
            }
        }
    }
}


static void
ngx_registry_view_shut(ngx_registry_service_t *side)
{
    ngx_uint_t                    n;
    ngx_registry_service_tier_t  *tier;

    for (tier = side->tiers; tier; tier = tier->next) {
        tier->open = 0;
    }

    for (n = 0; n < NGX_REGISTRY_SPILLS; n++) {
        if (side->spills[n]) {
            side->spills[n]->open = 0;
        }
    }
}


/* the trial goes on for the workers that can use the peer, if there are any */

static ngx_uint_t
ngx_registry_view_usable(ngx_registry_trial_t *trial,
    ngx_registry_candidate_t *candidate)
{
    ngx_registry_view_peer_t    vp;
    ngx_registry_view_trial_t  *vt;

    vt = ngx_registry_container(trial, ngx_registry_view_trial_t, trial);

    ngx_registry_view_peer(vt->view, ngx_registry_peer_of(candidate),
                           &trial->pick, &vp);

    if ((vt->workers & vp.usable) == 0) {
        return 0;
    }

    vt->workers &= vp.usable;

    return 1;
}


static void
ngx_registry_view_peer(ngx_registry_view_t *view, ngx_registry_peer_t *peer,
    ngx_registry_pick_t *pick, ngx_registry_view_peer_t *vp)
{
    ngx_uint_t                    w;
    ngx_registry_candidate_t      c;
    ngx_registry_peer_state_t     state;
    ngx_registry_worker_counts_t  part;

    c = peer->candidate;

    ngx_memzero(vp, sizeof(ngx_registry_view_peer_t));

    if (view->balancer->shared || peer->counts == NULL
        || (peer->counts->failures == 0 && c.max_conns == 0))
    {
        vp->usable = ngx_registry_candidate_usable(&c, pick) ? view->all : 0;
        vp->roomy = ngx_registry_candidate_full(&c) ? 0 : view->all;
        vp->failed = ngx_registry_candidate_failed(&c, pick);
        vp->failed_in = vp->failed ? view->workers : 0;
        return;
    }

    state = peer->own;
    c.state = &state;

    for (w = 0; w < view->workers; w++) {
        part = peer->counts->workers[w];

        state.conns = part.held ? part.held - 1 : 0;
        state.fails = part.fails;
        state.checked = pick->now
                        - (int32_t) ((uint32_t) pick->now - part.checked);

        if (ngx_registry_candidate_usable(&c, pick)) {
            vp->usable |= ngx_registry_view_bit(w);
        }

        if (!ngx_registry_candidate_full(&c)) {
            vp->roomy |= ngx_registry_view_bit(w);
        }

        vp->failed_in += ngx_registry_candidate_failed(&c, pick);
    }

    /*
     * An idle worker never learns of a failure.  It is taken to find what the
     * others have found, unless the peer has answered somebody since.
     */

    if (vp->failed_in == view->workers
        || (vp->failed_in && peer->counts->streak))
    {
        vp->failed = 1;
        vp->usable = 0;
    }
}


static void
ngx_registry_view_pick(ngx_registry_view_t *view, ngx_registry_pick_t *pick)
{
    ngx_memzero(pick, sizeof(ngx_registry_pick_t));

    pick->id = ++view->balancer->picks;
    pick->now = ngx_time();
}
