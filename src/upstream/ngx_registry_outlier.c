
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_evidence.h>
#include <conf/ngx_registry_logging.h>
#include <upstream/ngx_registry_outlier.h>
#include <upstream/ngx_registry_subset.h>


/* the requests of a trial, and how many of them are too many to be slow */
#define NGX_REGISTRY_OUTLIER_TRIALS   5
#define NGX_REGISTRY_OUTLIER_SLOW     3

/* in times "eject": the longest ejection, and what makes up for one */
#define NGX_REGISTRY_OUTLIER_LONGEST  30
#define NGX_REGISTRY_OUTLIER_AMENDS   6

/* nginx's clock cannot tell shorter times apart */
#define NGX_REGISTRY_OUTLIER_FLOOR    2

/* the patience of a group that has never had an answer */
#define NGX_REGISTRY_OUTLIER_UNKNOWN  1000

/* a new sample counts for one part in this many of what is usual */
#define NGX_REGISTRY_OUTLIER_PARTS    32

#define NGX_REGISTRY_OUTLIER_RECOUNT  100
#define NGX_REGISTRY_OUTLIER_RENEWAL  60000


typedef enum {
    NGX_REGISTRY_SIGNAL_FAILURE = 0,
    NGX_REGISTRY_SIGNAL_LATENCY,
    NGX_REGISTRY_SIGNALS
} ngx_registry_signal_e;


struct ngx_registry_standing_s {
    ngx_registry_outlier_record_t   record;

    /* the candidate's bar: 0 unless it is ejected or on trial */
    ngx_atomic_t                    bar;

    /* whoever advances it ejects the peer or lets it return */
    ngx_atomic_t                    epoch;

    ngx_msec_t                      until;     /* or when it returned */
    ngx_uint_t                      times;

    /* the cause */
    ngx_uint_t                      signal;
    double                          own;
    double                          peers;

    /* the trial: the requests that were not slow, and the bad ones */
    ngx_atomic_t                    prompt;
    ngx_atomic_t                    bad[NGX_REGISTRY_SIGNALS];
};


typedef struct {
    ngx_registry_outlier_record_t   record;
    ngx_atomic_t                    lock;      /* also of its windows */
    ngx_msec_t                      created;
    ngx_msec_t                      full;      /* when "max_ejected" last was */
    ngx_registry_sums_t             sums[NGX_REGISTRY_SIGNALS];

    /* moving averages; that of the latency is 0 until there is an answer */
    double                          usual[NGX_REGISTRY_SIGNALS];
} ngx_registry_outlier_group_t;


/* a peer in a group */

struct ngx_registry_outlier_case_s {
    ngx_registry_outlier_record_t   record;
    ngx_msec_t                      created;   /* as in its group */
    ngx_atomic_uint_t               epoch;     /* as in its standing */
    ngx_registry_window_t           windows[NGX_REGISTRY_SIGNALS];
};


static ngx_uint_t ngx_registry_outlier_mask(ngx_registry_request_t *rq,
    ngx_registry_service_t *service);
static ngx_registry_outlier_group_t *ngx_registry_outlier_group(
    ngx_registry_outlier_attempt_t *attempt);
static ngx_registry_outlier_case_t *ngx_registry_outlier_case(
    ngx_registry_outlier_attempt_t *attempt);
static void ngx_registry_outlier_prefetch(ngx_registry_outlier_case_t *c);
static void ngx_registry_outlier_learn(ngx_registry_outlier_group_t *group,
    ngx_uint_t signal, ngx_uint_t value);
static void ngx_registry_outlier_judge(ngx_registry_outlier_attempt_t *attempt,
    ngx_registry_outlier_group_t *group, ngx_uint_t signal, ngx_uint_t value);
static ngx_uint_t ngx_registry_outlier_room_locked(
    ngx_registry_outlier_attempt_t *attempt,
    ngx_registry_outlier_group_t *group);
static void ngx_registry_outlier_count(ngx_registry_service_tier_t *tier,
    ngx_uint_t *all, ngx_uint_t *ejected);
static void ngx_registry_outlier_try(ngx_registry_outlier_attempt_t *attempt,
    ngx_registry_outlier_group_t *group, ngx_uint_t signal, ngx_uint_t value);
static ngx_uint_t ngx_registry_outlier_eject(
    ngx_registry_outlier_attempt_t *attempt, ngx_uint_t signal,
    ngx_registry_sample_t *sample);
static void ngx_registry_outlier_return(
    ngx_registry_outlier_attempt_t *attempt);
static void ngx_registry_outlier_log(ngx_registry_request_t *rq);


#define ngx_registry_outlier_since(time)                                      \
    ((ngx_msec_int_t) (ngx_current_msec - (time)))

/* a time that is not 0, and not later */
#define ngx_registry_outlier_stamp(time)  ((time) ? (time) : (ngx_msec_t) -1)

#define ngx_registry_outlier_advance(standing, from)                          \
    ngx_atomic_cmp_set(&(standing)->epoch, from, (from) + 1)


void
ngx_registry_outlier_attach(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer)
{
    uint64_t  id;

    id = ngx_registry_hash_bytes(peer->name.data, peer->name.len,
                                 b->outliers->id);

    if (peer->service) {
        id = ngx_registry_hash_bytes(peer->service->name.data,
                                     peer->service->name.len, id);
    }

    peer->standing = ngx_registry_outlier_record(b->outliers->zone, id,
                                               sizeof(ngx_registry_standing_t));

    peer->candidate.bar = peer->standing ? &peer->standing->bar : NULL;
}


void
ngx_registry_outlier_renew(ngx_registry_balancer_t *b)
{
    ngx_uint_t                 i;
    ngx_registry_hash_node_t  *node;

    if (ngx_current_msec - b->outliers->renewed < NGX_REGISTRY_OUTLIER_RENEWAL)
    {
        return;
    }

    b->outliers->renewed = ngx_current_msec;

    for (i = 0; i < b->peers.size; i++) {
        for (node = b->peers.buckets[i]; node; node = node->next) {
            ngx_registry_outlier_attach(b, ngx_registry_container(node,
                                              ngx_registry_peer_t, by_address));
        }
    }
}


ngx_uint_t
ngx_registry_outlier_ejected(ngx_registry_standing_t *s,
    ngx_registry_ejection_t *ejection)
{
    u_char          *p;
    ngx_msec_int_t   left;

    if (s == NULL || s->bar == 0) {
        return 0;
    }

    left = -ngx_registry_outlier_since(s->until);

    ejection->times = s->times;
    ejection->left = ngx_max(left, 0);

    if (s->signal == NGX_REGISTRY_SIGNAL_FAILURE) {
        p = ngx_snprintf(ejection->cause, sizeof(ejection->cause),
                         "it failed %.0f%% of requests, its peers %.0f%%",
                         100 * s->own, 100 * s->peers);

    } else {
        p = ngx_snprintf(ejection->cause, sizeof(ejection->cause),
                         "it kept requests waiting %uL ms, its peers %uL ms",
                         ngx_registry_evidence_exp((ngx_uint_t) s->own),
                         ngx_registry_evidence_exp((ngx_uint_t) s->peers));
    }

    ejection->cause_len = p - ejection->cause;

    return 1;
}


void
ngx_registry_outlier_begin(ngx_registry_outlier_attempt_t *attempt,
    ngx_registry_request_t *rq)
{
    ngx_msec_t                next;
    ngx_uint_t                i;
    ngx_atomic_uint_t         bar;
    ngx_registry_service_t   *service;
    ngx_registry_balancer_t  *b;
    ngx_registry_standing_t  *standing;

    b = rq->balancer;
    standing = rq->peer->standing;

    attempt->rq = rq;
    attempt->trial = 0;
    attempt->counts = 0;

    if (standing == NULL) {
        return;
    }

    service = ngx_registry_service_select(b, &rq->service_name);

    attempt->mask = rq->values ? ngx_registry_outlier_mask(rq, service) : 0;
    attempt->group = ngx_registry_hash_bytes(service->name.data,
                                             service->name.len,
                                             b->outliers->id + attempt->mask);

    for (i = 0; attempt->mask >> i; i++) {
        if ((attempt->mask >> i) & 1) {
            attempt->group = ngx_registry_hash_bytes(rq->values[i].data,
                                                     rq->values[i].len,
                                                     attempt->group);
        }
    }

    rq->peer->candidate.paused = 0;

    attempt->epoch = standing->epoch;
    bar = standing->bar;

    if (bar == 0) {
        attempt->counts = 1;
        ngx_registry_outlier_prefetch(rq->peer->cases[attempt->mask != 0]);
        return;
    }

    /* one request at a time, unless it is never heard of again */

    next = ngx_registry_outlier_stamp(ngx_current_msec + b->outliers->eject);

    if (ngx_registry_outlier_since(bar) >= 0
        && ngx_atomic_cmp_set(&standing->bar, bar, next))
    {
        attempt->trial = next;
    }
}


void
ngx_registry_outlier_waited(ngx_registry_outlier_attempt_t *attempt,
    ngx_msec_t time, ngx_uint_t answered, ngx_uint_t first)
{
    ngx_uint_t                     value;
    ngx_registry_outlier_group_t  *group;

    if (attempt->rq->balancer->outliers->latency == 0) {
        return;
    }

    group = ngx_registry_outlier_group(attempt);
    if (group == NULL) {
        return;
    }

    value = ngx_registry_evidence_log(ngx_max(time,
                                              NGX_REGISTRY_OUTLIER_FLOOR));

    if (attempt->trial) {
        ngx_registry_outlier_try(attempt, group, NGX_REGISTRY_SIGNAL_LATENCY,
                                 value);
        return;
    }

    if (answered) {
        ngx_registry_outlier_learn(group, NGX_REGISTRY_SIGNAL_LATENCY, value);
    }

    if (first) {
        ngx_registry_outlier_judge(attempt, group, NGX_REGISTRY_SIGNAL_LATENCY,
                                   value);
    }
}


/* twice what is too slow, so that a wait which is cut short still counts */

ngx_msec_t
ngx_registry_outlier_patience(ngx_registry_outlier_attempt_t *attempt)
{
    uint64_t                       time;
    ngx_uint_t                     usual;
    ngx_registry_outlier_group_t  *group;

    group = ngx_registry_outlier_group(attempt);
    usual = group ? (ngx_uint_t) group->usual[NGX_REGISTRY_SIGNAL_LATENCY] : 0;

    if (usual == 0) {
        return NGX_REGISTRY_OUTLIER_UNKNOWN;
    }

    time = 2 * ngx_registry_evidence_exp(usual
                                    + attempt->rq->balancer->outliers->latency);

    return ngx_min(time, NGX_MAX_INT32_VALUE);
}


void
ngx_registry_outlier_ended(ngx_registry_outlier_attempt_t *attempt,
    ngx_uint_t failed)
{
    ngx_registry_outlier_group_t  *group;

    group = ngx_registry_outlier_group(attempt);
    if (group == NULL) {
        return;
    }

    if (attempt->trial) {
        ngx_registry_outlier_try(attempt, group, NGX_REGISTRY_SIGNAL_FAILURE,
                                 failed);
        return;
    }

    ngx_registry_outlier_learn(group, NGX_REGISTRY_SIGNAL_FAILURE, failed);
    ngx_registry_outlier_judge(attempt, group, NGX_REGISTRY_SIGNAL_FAILURE,
                               failed);
}


void
ngx_registry_outlier_release(ngx_registry_outlier_attempt_t *attempt)
{
    ngx_registry_standing_t  *standing;

    standing = attempt->rq->peer->standing;

    if (attempt->trial && standing && standing->epoch == attempt->epoch) {
        (void) ngx_atomic_cmp_set(&standing->bar, attempt->trial,
                                  ngx_registry_outlier_stamp(standing->until));
    }

    attempt->trial = 0;
}


/* the lines that the request has asked for, and got */

static ngx_uint_t
ngx_registry_outlier_mask(ngx_registry_request_t *rq,
    ngx_registry_service_t *service)
{
    ngx_uint_t  mask, line;

    mask = ngx_registry_subset_asked(rq);

    if (mask == 0
        || ngx_registry_subset_holds(ngx_registry_subset_find(rq, service,
                                                              mask),
                                     rq->peer))
    {
        return mask;
    }

    for (line = 1; line <= mask; line <<= 1) {
        if ((mask & line) && !ngx_registry_subset_fits(rq, rq->peer, line)) {
            mask &= ~line;
        }
    }

    return mask;
}


/* NULL if the attempt tells nothing, as one from before an ejection does */

static ngx_registry_outlier_group_t *
ngx_registry_outlier_group(ngx_registry_outlier_attempt_t *attempt)
{
    ngx_registry_standing_t  *standing;

    standing = attempt->rq->peer->standing;

    if (!(attempt->counts || attempt->trial)
        || standing == NULL || standing->epoch != attempt->epoch)
    {
        return NULL;
    }

    return ngx_registry_outlier_record(attempt->rq->balancer->outliers->zone,
                                       attempt->group,
                                       sizeof(ngx_registry_outlier_group_t));
}


static ngx_registry_outlier_case_t *
ngx_registry_outlier_case(ngx_registry_outlier_attempt_t *attempt)
{
    uint64_t                       id;
    ngx_registry_peer_t           *peer;
    ngx_registry_outlier_case_t  **last;

    peer = attempt->rq->peer;

    id = attempt->group ^ peer->standing->record.id;
    last = &peer->cases[attempt->mask != 0];

    if (*last && (*last)->record.id == id) {
        (*last)->record.used = ngx_current_msec;
        return *last;
    }

    *last = ngx_registry_outlier_record(attempt->rq->balancer->outliers->zone,
                                        id, sizeof(**last));
    return *last;
}


/* it arrives from memory while the peer works on the request */

static void
ngx_registry_outlier_prefetch(ngx_registry_outlier_case_t *c)
{
    size_t  at;

    for (at = 0; c && at < sizeof(*c); at += NGX_CPU_CACHE_LINE) {
        __builtin_prefetch((u_char *) c + at, 1);
    }
}


/* of two workers at once, one's sample may be lost */

static void
ngx_registry_outlier_learn(ngx_registry_outlier_group_t *group,
    ngx_uint_t signal, ngx_uint_t value)
{
    double  usual;

    usual = group->usual[signal];

    if (usual == 0 && signal == NGX_REGISTRY_SIGNAL_LATENCY) {
        usual = (double) value;
    }

    usual += ((double) value - usual) / NGX_REGISTRY_OUTLIER_PARTS;

    /* arithmetic on the tiniest numbers is slow */

    group->usual[signal] = (usual > 1e-6) ? usual : 0;
}


static void
ngx_registry_outlier_judge(ngx_registry_outlier_attempt_t *attempt,
    ngx_registry_outlier_group_t *group, ngx_uint_t signal, ngx_uint_t value)
{
    ngx_uint_t                    i, ejected;
    ngx_registry_sample_t         sample;
    ngx_registry_request_t       *rq;
    ngx_registry_outlier_case_t  *c;
    ngx_registry_outlier_conf_t  *conf;

    rq = attempt->rq;
    conf = rq->balancer->outliers;

    c = ngx_registry_outlier_case(attempt);

    if (c == NULL || !ngx_registry_outlier_trylock(&group->lock)) {
        return;
    }

    if (group->created == 0) {
        group->created = ngx_registry_outlier_stamp(ngx_current_msec);
    }

    if (c->created != group->created || c->epoch != attempt->epoch) {
        c->created = group->created;
        c->epoch = attempt->epoch;

        for (i = 0; i < NGX_REGISTRY_SIGNALS; i++) {
            ngx_registry_evidence_reset(&c->windows[i], &group->sums[i]);
        }
    }

    sample.value = value;
    sample.factor = (signal == NGX_REGISTRY_SIGNAL_LATENCY) ? conf->latency : 0;
    sample.now = ngx_current_msec;

    ejected = ngx_registry_evidence_add(&c->windows[signal],
                                        &group->sums[signal], &sample)
              && ngx_registry_outlier_room_locked(attempt, group)
              && ngx_registry_outlier_eject(attempt, signal, &sample);

    ngx_registry_outlier_unlock(&group->lock);

    /* a pause must not get around "max_ejected" */

    if (sample.pause && !group->full) {
        rq->peer->candidate.paused = ngx_current_msec + sample.pause;
    }

    if (ejected) {
        /* or its own bad samples would excuse it in its trial */
        group->usual[signal] = sample.peers;

        ngx_registry_outlier_log(rq);
    }
}


/* whether "max_ejected" allows one more; it always allows the first */

static ngx_uint_t
ngx_registry_outlier_room_locked(ngx_registry_outlier_attempt_t *attempt,
    ngx_registry_outlier_group_t *group)
{
    ngx_uint_t                    all, ejected;
    ngx_registry_request_t       *rq;
    ngx_registry_service_t       *set;
    ngx_registry_service_tier_t  *tier;

    if (group->full
        && ngx_registry_outlier_since(group->full)
           < NGX_REGISTRY_OUTLIER_RECOUNT)
    {
        return 0;
    }

    rq = attempt->rq;

    set = ngx_registry_service_select(rq->balancer, &rq->service_name);
    set = ngx_registry_subset_find(rq, set, attempt->mask);

    all = 0;
    ejected = 0;

    for ( /* void */ ; set; set = set->sides) {
        for (tier = set->tiers; tier; tier = tier->next) {
            ngx_registry_outlier_count(tier, &all, &ejected);
        }
    }

    if (ejected
        && (ejected + 1) * 100 > all * rq->balancer->outliers->max_ejected)
    {
        group->full = ngx_current_msec;
        return 0;
    }

    group->full = 0;

    return 1;
}


/* a guest is counted in its own tier */

static void
ngx_registry_outlier_count(ngx_registry_service_tier_t *tier, ngx_uint_t *all,
    ngx_uint_t *ejected)
{
    ngx_uint_t                 i;
    ngx_registry_candidate_t  *c;

    for (i = 0; i < ngx_registry_tier_size(&tier->peers); i++) {
        c = ngx_registry_tier_candidate(&tier->peers, i);

        if (c->down
            || (tier->guests && ngx_registry_peer_of(c)->service == NULL))
        {
            continue;
        }

        *all += 1;
        *ejected += (c->bar && *c->bar);
    }
}


/* a trial is relative too: the peer may do as badly as is now usual */

static void
ngx_registry_outlier_try(ngx_registry_outlier_attempt_t *attempt,
    ngx_registry_outlier_group_t *group, ngx_uint_t signal, ngx_uint_t value)
{
    ngx_uint_t                bad, done, limit, factor;
    ngx_registry_sample_t     sample;
    ngx_registry_standing_t  *s;

    s = attempt->rq->peer->standing;
    sample.peers = group->usual[signal];

    if (signal == NGX_REGISTRY_SIGNAL_LATENCY) {
        factor = attempt->rq->balancer->outliers->latency;

        if (sample.peers == 0 || value <= (ngx_uint_t) sample.peers + factor) {
            return;
        }

        bad = ngx_atomic_fetch_add(&s->bad[signal], 1) + 1;
        done = 0;
        limit = NGX_REGISTRY_OUTLIER_SLOW;
        sample.own = (double) value;

    } else {
        bad = ngx_atomic_fetch_add(&s->bad[signal], value) + value;
        done = ngx_atomic_fetch_add(&s->prompt, 1) + 1;
        limit = (ngx_uint_t) (2 * NGX_REGISTRY_OUTLIER_TRIALS * sample.peers
                              + 1.5);
        sample.own = (double) bad / (double) done;
    }

    if (bad >= limit) {
        if (ngx_registry_outlier_eject(attempt, signal, &sample)) {
            ngx_registry_outlier_log(attempt->rq);
        }

    } else if (done >= NGX_REGISTRY_OUTLIER_TRIALS) {
        ngx_registry_outlier_return(attempt);
    }

    ngx_registry_outlier_release(attempt);
}


/* returns 0 if another worker has decided first */

static ngx_uint_t
ngx_registry_outlier_eject(ngx_registry_outlier_attempt_t *attempt,
    ngx_uint_t signal, ngx_registry_sample_t *sample)
{
    ngx_msec_t                eject;
    ngx_uint_t                amends, factor;
    ngx_registry_standing_t  *s;

    s = attempt->rq->peer->standing;
    eject = attempt->rq->balancer->outliers->eject;

    if (!ngx_registry_outlier_advance(s, attempt->epoch)) {
        return 0;
    }

    if (s->bar == 0 && ngx_registry_outlier_since(s->until) > 0) {
        amends = (ngx_current_msec - s->until)
                 / (NGX_REGISTRY_OUTLIER_AMENDS * eject);
        s->times -= ngx_min(s->times, amends);
    }

    factor = (ngx_uint_t) 1 << ngx_min(s->times, 16);
    factor = ngx_min(factor, NGX_REGISTRY_OUTLIER_LONGEST);

    s->times++;
    s->until = ngx_current_msec + factor * eject;

    s->signal = signal;
    s->own = sample->own;
    s->peers = sample->peers;

    s->prompt = 0;
    s->bad[NGX_REGISTRY_SIGNAL_FAILURE] = 0;
    s->bad[NGX_REGISTRY_SIGNAL_LATENCY] = 0;

    ngx_memory_barrier();

    s->bar = ngx_registry_outlier_stamp(s->until);

    /* an attempt that began during these lines must not count either */

    (void) ngx_atomic_fetch_add(&s->epoch, 1);

    return 1;
}


static void
ngx_registry_outlier_return(ngx_registry_outlier_attempt_t *attempt)
{
    ngx_registry_peer_t  *peer;

    peer = attempt->rq->peer;

    if (!ngx_registry_outlier_advance(peer->standing, attempt->epoch)) {
        return;
    }

    peer->standing->until = ngx_current_msec;
    peer->standing->bar = 0;

    (void) ngx_atomic_fetch_add(&peer->standing->epoch, 1);

    /* for "slow_start" */
    peer->candidate.state->recovered = ngx_current_msec;

    ngx_registry_upstream_log(attempt->rq->balancer->upstream, NGX_LOG_NOTICE,
                              "%V has passed its trial and serves again",
                              &peer->name);
}


static void
ngx_registry_outlier_log(ngx_registry_request_t *rq)
{
    ngx_registry_ejection_t  e;

    if (ngx_registry_outlier_ejected(rq->peer->standing, &e)) {
        ngx_registry_upstream_log(rq->balancer->upstream, NGX_LOG_WARN,
                                  "%V is ejected for %.1fs: %*s",
                                  &rq->peer->name, (double) e.left / 1000,
                                  e.cause_len, e.cause);
    }
}
