
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_subset.h>
#include <upstream/ngx_registry_survey.h>


static ngx_uint_t ngx_registry_view_taken(ngx_registry_peer_t *peer,
    ngx_registry_watch_t *watch, ngx_registry_row_t *row);
static ngx_registry_why_e ngx_registry_view_stray(ngx_registry_view_t *view,
    ngx_str_t *name, ngx_uint_t rank);
static void ngx_registry_view_judge(ngx_registry_view_t *view,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_verdict_t *verdict);
static ngx_registry_why_e ngx_registry_view_out(ngx_registry_peer_t *peer);
static ngx_registry_why_e ngx_registry_view_passed_over(
    ngx_registry_view_t *view, ngx_registry_service_t *service,
    ngx_registry_peer_t *peer);
static ngx_uint_t ngx_registry_view_reaches(ngx_registry_view_t *view,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_verdict_t *verdict);
static ngx_uint_t ngx_registry_view_unknown(ngx_registry_view_t *view,
    ngx_registry_request_t *rq, ngx_uint_t has, ngx_uint_t fixed,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer);
static ngx_registry_service_t *ngx_registry_view_route(
    ngx_registry_view_t *view, ngx_registry_request_t *rq, ngx_uint_t asked,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer);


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

    ngx_registry_survey_begin(view);

    return b->resume.posted ? NGX_AGAIN : NGX_OK;
}


uint64_t
ngx_registry_view_member(ngx_registry_view_t *view, ngx_registry_watch_t *watch,
    ngx_registry_row_t *row, ngx_uint_t rank, uint64_t among,
    ngx_registry_verdict_t *verdict)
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

        if (!ngx_registry_effective_spares(e.spared & among, i)) {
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
    ngx_registry_service_t  *service;

    if (rank == NGX_REGISTRY_RANK_DRAINING) {
        return NGX_REGISTRY_WHY_DRAINING;
    }

    if (view->balancer->rules && view->balancer->rules->awaited) {
        return NGX_REGISTRY_WHY_WAITING;
    }

    service = ngx_registry_service_find(view->balancer, name);

    ngx_registry_survey(view, service);

    if (rank == NGX_REGISTRY_RANK_DOWN || service->reach == 0) {
        return NGX_REGISTRY_WHY_DOWN;
    }

    return (rank > service->reach) ? NGX_REGISTRY_WHY_WAITING
                                   : NGX_REGISTRY_WHY_NONE;
}


static void
ngx_registry_view_judge(ngx_registry_view_t *view,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_verdict_t *verdict)
{
    ngx_registry_candidate_t    *c;
    ngx_registry_survey_peer_t   sp;

    ngx_memzero(verdict, sizeof(ngx_registry_verdict_t));

    c = &peer->candidate;

    verdict->ejected = (c->bar && *c->bar) ? peer->standing : NULL;

    if (c->down) {
        verdict->why = ngx_registry_view_out(peer);
        return;
    }

    ngx_registry_survey_peer(view, peer, 0, &sp);

    verdict->failed_in = sp.failed_in;

    if (ngx_registry_view_reaches(view, service, peer, verdict)) {
        verdict->failing = sp.failing || sp.erring;

    } else if (sp.usable) {
        verdict->why = ngx_registry_view_passed_over(view, service, peer);

    } else if (verdict->ejected && ngx_registry_candidate_barred(c)) {
        verdict->why = NGX_REGISTRY_WHY_EJECTED;

    } else {
        verdict->why = (sp.failed || sp.roomy) ? NGX_REGISTRY_WHY_FAILED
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
ngx_registry_view_passed_over(ngx_registry_view_t *view,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer)
{
    ngx_registry_service_t  *side;

    if (peer->rank == NGX_REGISTRY_RANK_LAST_RESORT) {
        return NGX_REGISTRY_WHY_DRAINING;
    }

    side = peer->side ? peer->side : service;

    if (service->sides && service->surveyed >= view->serial
        && peer->rank <= NGX_REGISTRY_RANK_UP
        && ngx_registry_survey_primaries(side, 0) == 0)
    {
        return NGX_REGISTRY_WHY_RULE;
    }

    return NGX_REGISTRY_WHY_WAITING;
}


/* tries each request that asks for some of the peer's own metadata, or none */

static ngx_uint_t
ngx_registry_view_reaches(ngx_registry_view_t *view,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_verdict_t *verdict)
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

        set = ngx_registry_view_route(view, &rq, asked | fixed, service, peer);

        if (set) {

            /* a subset that has only backups lacks nobody */

            verdict->fallback = (peer->backup
                                 || peer->rank >= NGX_REGISTRY_RANK_STANDBY)
                                && (asked == 0
                                    || set->tiers->rank < peer->rank);
            return 1;
        }
    }

    return fixed && ngx_registry_view_unknown(view, &rq, has, fixed, service,
                                              peer);
}


/* a value that nobody has gives up the later lines too, though they be fixed */

static ngx_uint_t
ngx_registry_view_unknown(ngx_registry_view_t *view, ngx_registry_request_t *rq,
    ngx_uint_t has, ngx_uint_t fixed, ngx_registry_service_t *service,
    ngx_registry_peer_t *peer)
{
    ngx_uint_t                   line, kept, asked;
    ngx_registry_subset_conf_t  *conf;

    conf = view->balancer->subset;

    for (line = 1; line < fixed; line <<= 1) {

        if (line & (conf->fixed | conf->strict)) {
            continue;
        }

        kept = (line - 1) | conf->strict;

        for (asked = 0; asked <= has; asked++) {

            if ((asked & ~(has & kept)) == 0
                && ngx_registry_view_route(view, rq, asked | (fixed & kept),
                                           service, peer))
            {
                return 1;
            }
        }
    }

    return 0;
}


/* the subset or service in which that request can reach the peer, or NULL */

static ngx_registry_service_t *
ngx_registry_view_route(ngx_registry_view_t *view, ngx_registry_request_t *rq,
    ngx_uint_t asked, ngx_registry_service_t *service,
    ngx_registry_peer_t *peer)
{
    uint64_t                     workers, able;
    ngx_uint_t                   round, mask, last;
    ngx_registry_service_t      *set;
    ngx_registry_survey_peer_t   sp;

    /* those in which the request has found nobody yet */

    workers = view->all;

    for (round = 0; round < view->rounds && workers; round++) {
        ngx_registry_survey_peer(view, peer, round, &sp);

        for (mask = asked;
             workers;
             mask = ngx_registry_subset_loosen(rq->balancer->subset, mask))
        {
            set = ngx_registry_subset_find(rq, service, mask);
            last = (mask == 0 || (mask & ~rq->balancer->subset->strict) == 0);

            ngx_registry_survey(view, set);

            able = ngx_registry_service_lone(set, last) ? sp.roomy : sp.usable;

            if (workers & able & ngx_registry_survey_visitors(set, peer, round))
            {
                return set;
            }

            workers &= ~set->open[round];

            if (last) {
                break;
            }
        }
    }

    return NULL;
}
