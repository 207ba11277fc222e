
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_tier.h>


/*
 * At each turn every entry gains its weight in credit, and the richest is
 * chosen and pays the sum: nginx's order.  To find the richest without a
 * scan, the entries play a knock-out tournament.  Credits grow linearly with
 * the clock, so each match knows when its loser will overtake its winner,
 * and is played again only then, or when one of the two has paid.
 *
 * A winner that is not usable loses its turn.  Where that would be the rule,
 * and in small tiers, the entries are scanned instead.
 */


#define NGX_REGISTRY_ROUND_ROBIN_SMALL  16
#define NGX_REGISTRY_ROUND_ROBIN_NEVER  INT64_MAX

#define NGX_REGISTRY_ROUND_ROBIN_LARGE  256

/* of a candidate and the peer around it, as far as a request reads them */
#define NGX_REGISTRY_ROUND_ROBIN_LINES  6

/* keeps weight * clock far from an overflow */
#define NGX_REGISTRY_ROUND_ROBIN_EPOCH  (1 << 24)


static ngx_int_t ngx_registry_round_robin_resize(ngx_registry_round_robin_t *rr,
    ngx_uint_t size);
static void ngx_registry_round_robin_rescale(ngx_registry_round_robin_t *rr);
static void ngx_registry_round_robin_stop(ngx_registry_round_robin_t *rr);
static void ngx_registry_round_robin_play_all(ngx_registry_round_robin_t *rr);
static void ngx_registry_round_robin_play_leaf(ngx_registry_round_robin_t *rr,
    ngx_uint_t index);
static void ngx_registry_round_robin_play_expired(
    ngx_registry_round_robin_t *rr);
static ngx_inline void ngx_registry_round_robin_prefetch(
    ngx_registry_round_robin_t *rr, ngx_registry_pick_t *pick);
static ngx_inline void ngx_registry_round_robin_play(
    ngx_registry_round_robin_t *rr, ngx_uint_t n);
static ngx_inline ngx_registry_candidate_t *ngx_registry_round_robin_scan(
    ngx_registry_round_robin_t *rr, ngx_registry_pick_t *pick,
    ngx_registry_tier_entry_t *least);


#define ngx_registry_round_robin_credit(rr, entry)                            \
    ((entry)->base + (entry)->weight * (rr)->clock)


const ngx_registry_method_t  ngx_registry_round_robin_method = {
    "round robin",                         /* name */
    NGX_REGISTRY_KEY_NONE,                 /* key */
    sizeof(ngx_registry_tier_entry_t),     /* entry size */
    NULL,                                  /* seed */
    NULL,                                  /* create */
    NULL,                                  /* destroy */
    NULL,                                  /* add */
    NULL,                                  /* remove */
    NULL,                                  /* update */
    NULL,                                  /* work */
    ngx_registry_round_robin_pick          /* pick */
};


ngx_int_t
ngx_registry_round_robin_add(ngx_registry_round_robin_t *rr,
    ngx_registry_tier_entry_t *entry)
{
    int64_t  credit;

    if (rr->count == rr->size
        && ngx_registry_round_robin_resize(rr, rr->size ? rr->size * 2 : 1)
           != NGX_OK)
    {
        return NGX_ERROR;
    }

    /* those who left took credit with them: a newcomer starts at the mean */

    credit = rr->count ? rr->credit / (int64_t) rr->count : 0;

    entry->weight = entry->candidate->weight;
    entry->order = entry->candidate->order;
    entry->base = credit - entry->weight * rr->clock;
    entry->index = rr->count++;

    rr->credit += credit;
    rr->weight += entry->weight;
    rr->peak = ngx_max(rr->peak, rr->weight);

    ngx_registry_round_robin_entry(rr, entry->index) = entry;
    ngx_registry_round_robin_play_leaf(rr, entry->index);

    return NGX_OK;
}


void
ngx_registry_round_robin_remove(ngx_registry_round_robin_t *rr,
    ngx_registry_tier_entry_t *entry)
{
    ngx_registry_tier_entry_t  *last;

    rr->credit -= ngx_registry_round_robin_credit(rr, entry);
    rr->weight -= entry->weight;

    if (--rr->count == 0) {
        ngx_free(rr->matches);
        ngx_memzero(rr, sizeof(ngx_registry_round_robin_t));
        return;
    }

    last = ngx_registry_round_robin_entry(rr, rr->count);
    last->index = entry->index;

    ngx_registry_round_robin_entry(rr, entry->index) = last;
    ngx_registry_round_robin_entry(rr, rr->count) = NULL;

    ngx_registry_round_robin_play_leaf(rr, rr->count);
    ngx_registry_round_robin_play_leaf(rr, entry->index);

    if (rr->count <= rr->size / 4) {
        (void) ngx_registry_round_robin_resize(rr, rr->size / 2);
    }

    ngx_registry_round_robin_rescale(rr);
}


void
ngx_registry_round_robin_reweigh(ngx_registry_round_robin_t *rr,
    ngx_registry_tier_entry_t *entry)
{
    int64_t  change;

    change = (int64_t) entry->candidate->weight - entry->weight;

    if (change == 0) {
        return;
    }

    entry->weight += change;
    entry->base -= change * rr->clock;

    rr->weight += change;
    rr->peak = ngx_max(rr->peak, rr->weight);

    ngx_registry_round_robin_play_leaf(rr, entry->index);
    ngx_registry_round_robin_rescale(rr);
}


ngx_registry_candidate_t *
ngx_registry_round_robin_pick(ngx_registry_tier_t *tier,
    ngx_registry_pick_t *pick)
{
    ngx_registry_candidate_t    *candidate;
    ngx_registry_round_robin_t  *rr;

    rr = &tier->round_robin;

    if (rr->played) {
        candidate = ngx_registry_round_robin_turns(rr, pick, 0);

        if (candidate) {
            return candidate;
        }
    }

    return ngx_registry_round_robin_scan(rr, pick, NULL);
}


/* gives up after about as much work as a scan would be */

ngx_registry_candidate_t *
ngx_registry_round_robin_turns(ngx_registry_round_robin_t *rr,
    ngx_registry_pick_t *pick, ngx_uint_t idle)
{
    ngx_uint_t                  turns;
    ngx_registry_candidate_t   *candidate;
    ngx_registry_tier_entry_t  *entry;

    if (rr->clock >= NGX_REGISTRY_ROUND_ROBIN_EPOCH) {
        ngx_registry_round_robin_stop(rr);
        return NULL;
    }

    for (turns = 4 + rr->count / 8; turns; turns--) {
        rr->clock++;
        ngx_registry_round_robin_play_expired(rr);

        entry = rr->matches[1].entry;
        entry->base -= rr->weight;
        ngx_registry_round_robin_play_leaf(rr, entry->index);

        ngx_registry_round_robin_prefetch(rr, pick);

        candidate = entry->candidate;

        if (!ngx_registry_candidate_usable(candidate, pick)
            || (idle && candidate->state->conns))
        {
            continue;
        }

        entry->earned += ngx_registry_candidate_weight(candidate);

        if (entry->earned >= candidate->weight) {
            entry->earned %= candidate->weight;

            /* it would have worn off long before this turn */
            candidate->penalty = 0;

            return candidate;
        }
    }

    ngx_registry_round_robin_stop(rr);

    return NULL;
}


ngx_registry_candidate_t *
ngx_registry_round_robin_ties(ngx_registry_round_robin_t *rr,
    ngx_registry_tier_entry_t *least)
{
    return ngx_registry_round_robin_scan(rr, NULL, least);
}


/* among thousands, whoever is next has long left the processor's caches */

static ngx_inline void
ngx_registry_round_robin_prefetch(ngx_registry_round_robin_t *rr,
    ngx_registry_pick_t *pick)
{
    ngx_uint_t                  i, n;
    ngx_registry_tier_entry_t  *next, *rival;

    if (rr->count < NGX_REGISTRY_ROUND_ROBIN_LARGE) {
        return;
    }

    next = rr->matches[1].entry;
    pick->next = next->candidate;

    for (i = 0; i < NGX_REGISTRY_ROUND_ROBIN_LINES; i++) {
        __builtin_prefetch((u_char *) pick->next + i * NGX_CPU_CACHE_LINE, 1);
    }

    /* and so have those that it plays in its lowest matches */

    for (n = rr->size + next->index; n >= rr->size / 16; n /= 2) {
        rival = rr->matches[n ^ 1].entry;

        if (rival) {
            __builtin_prefetch(rival);
            __builtin_prefetch(&rival->index);
        }
    }
}


static ngx_int_t
ngx_registry_round_robin_resize(ngx_registry_round_robin_t *rr, ngx_uint_t size)
{
    ngx_uint_t             i;
    ngx_registry_match_t  *matches;

    matches = ngx_alloc(2 * size * sizeof(ngx_registry_match_t),
                        ngx_cycle->log);
    if (matches == NULL) {
        return NGX_ERROR;
    }

    ngx_registry_round_robin_stop(rr);

    for (i = 0; i < size; i++) {
        matches[size + i].entry = (i < rr->count)
                                  ? ngx_registry_round_robin_entry(rr, i)
                                  : NULL;
        matches[size + i].expires = NGX_REGISTRY_ROUND_ROBIN_NEVER;
    }

    ngx_free(rr->matches);

    rr->matches = matches;
    rr->size = size;

    return NGX_OK;
}


/* credit that was gained among many would buy a long run among few */

static void
ngx_registry_round_robin_rescale(ngx_registry_round_robin_t *rr)
{
    int64_t                     mean, factor;
    ngx_uint_t                  i;
    ngx_registry_tier_entry_t  *entry;

    factor = rr->peak / rr->weight;

    if (factor < 2) {
        return;
    }

    ngx_registry_round_robin_stop(rr);

    mean = rr->credit / (int64_t) rr->count;

    rr->credit = 0;
    rr->peak = rr->weight;

    for (i = 0; i < rr->count; i++) {
        entry = ngx_registry_round_robin_entry(rr, i);
        entry->base = (entry->base - mean) / factor;
        rr->credit += entry->base;
    }
}


static void
ngx_registry_round_robin_stop(ngx_registry_round_robin_t *rr)
{
    ngx_uint_t                  i;
    ngx_registry_tier_entry_t  *entry;

    for (i = 0; rr->clock && i < rr->count; i++) {
        entry = ngx_registry_round_robin_entry(rr, i);
        entry->base = ngx_registry_round_robin_credit(rr, entry);
    }

    rr->clock = 0;
    rr->played = 0;
}


static void
ngx_registry_round_robin_play_all(ngx_registry_round_robin_t *rr)
{
    ngx_uint_t  n;

    for (n = rr->size - 1; n; n--) {
        ngx_registry_round_robin_play(rr, n);
    }

    rr->played = 1;
}


static void
ngx_registry_round_robin_play_leaf(ngx_registry_round_robin_t *rr,
    ngx_uint_t index)
{
    ngx_uint_t  n;

    if (!rr->played) {
        return;
    }

    for (n = (rr->size + index) / 2; n; n /= 2) {
        ngx_registry_round_robin_play(rr, n);
    }
}


/* a match expires no later than those below it, and a leaf never does */

static void
ngx_registry_round_robin_play_expired(ngx_registry_round_robin_t *rr)
{
    ngx_uint_t  n;

    n = (rr->matches[1].expires <= rr->clock) ? 1 : 0;

    while (n) {
        if (rr->matches[2 * n].expires <= rr->clock) {
            n = 2 * n;

        } else if (rr->matches[2 * n + 1].expires <= rr->clock) {
            n = 2 * n + 1;

        } else {
            ngx_registry_round_robin_play(rr, n);
            n /= 2;
        }
    }
}


static ngx_inline void
ngx_registry_round_robin_play(ngx_registry_round_robin_t *rr, ngx_uint_t n)
{
    int64_t                     lead, overtaken;
    ngx_registry_tier_entry_t  *winner, *loser;
    ngx_registry_match_t       *match, *below;

    match = &rr->matches[n];
    below = &rr->matches[2 * n];

    match->expires = ngx_min(below[0].expires, below[1].expires);

    winner = below[0].entry;
    loser = below[1].entry;

    if (winner == NULL || loser == NULL) {
        match->entry = winner ? winner : loser;
        return;
    }

    /* on equal credit, the earlier in order is one ahead */

    lead = ngx_registry_round_robin_credit(rr, winner)
           - ngx_registry_round_robin_credit(rr, loser)
           - (winner->order > loser->order);

    if (lead < 0) {
        lead = -lead - 1;
        winner = below[1].entry;
        loser = below[0].entry;
    }

    match->entry = winner;

    if (loser->weight > winner->weight) {
        overtaken = rr->clock + lead / (loser->weight - winner->weight) + 1;
        match->expires = ngx_min(match->expires, overtaken);
    }
}


/* one turn among the usable entries, or among those as idle as "least" */

static ngx_inline ngx_registry_candidate_t *
ngx_registry_round_robin_scan(ngx_registry_round_robin_t *rr,
    ngx_registry_pick_t *pick, ngx_registry_tier_entry_t *least)
{
    int64_t                     total;
    ngx_uint_t                  weight, least_weight;
    ngx_registry_candidate_t   *candidate;
    ngx_registry_tier_entry_t  *entry, *best;
    ngx_registry_match_t       *leaf, *end;

    best = NULL;
    total = 0;
    least_weight = least ? ngx_registry_candidate_weight(least->candidate) : 0;

    leaf = &rr->matches[rr->size];

    for (end = leaf + rr->count; leaf < end; leaf++) {
        entry = leaf->entry;
        candidate = entry->candidate;

        if (least ? entry->conns == NGX_CONF_UNSET_UINT
                  : !ngx_registry_candidate_usable(candidate, pick))
        {
            continue;
        }

        weight = ngx_registry_candidate_weight(candidate);

        if (least && entry->conns * least_weight > least->conns * weight) {
            continue;
        }

        if (candidate->penalty) {
            weight -= ngx_min(weight, candidate->penalty);
            candidate->penalty -= ngx_min(candidate->penalty,
                                          NGX_REGISTRY_WEIGHT_UNIT);
        }

        entry->base += weight;
        total += weight;

        if (best == NULL || entry->base > best->base
            || (entry->base == best->base && entry->order < best->order))
        {
            best = entry;
        }
    }

    if (best == NULL) {
        return NULL;
    }

    best->base -= total;

    if (rr->count > NGX_REGISTRY_ROUND_ROBIN_SMALL
        && total >= rr->weight / 4
        && (least == NULL || least->conns == 0))
    {
        ngx_registry_round_robin_play_all(rr);
    }

    return best->candidate;
}
