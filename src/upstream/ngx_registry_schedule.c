
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_tier.h>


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


#define NGX_REGISTRY_SCHEDULE_SMALL  16
#define NGX_REGISTRY_SCHEDULE_NEVER  INT64_MAX

/* keeps weight * clock far from an overflow */
#define NGX_REGISTRY_SCHEDULE_EPOCH  (1 << 24)


static ngx_int_t ngx_registry_schedule_resize(ngx_registry_schedule_t *s,
    ngx_uint_t size);
static void ngx_registry_schedule_rescale(ngx_registry_schedule_t *s);
static void ngx_registry_schedule_stop(ngx_registry_schedule_t *s);
static void ngx_registry_schedule_play_all(ngx_registry_schedule_t *s);
static void ngx_registry_schedule_play_leaf(ngx_registry_schedule_t *s,
    ngx_uint_t index);
static void ngx_registry_schedule_play_expired(ngx_registry_schedule_t *s);
static ngx_inline void ngx_registry_schedule_play(ngx_registry_schedule_t *s,
    ngx_uint_t n);
static ngx_registry_peer_t *ngx_registry_schedule_turns(
    ngx_registry_schedule_t *s, ngx_registry_pick_t *pick,
    ngx_uint_t least_conn);
static ngx_inline ngx_registry_peer_t *ngx_registry_schedule_scan(
    ngx_registry_schedule_t *s, ngx_registry_pick_t *pick,
    ngx_registry_tier_entry_t *least);
static ngx_registry_tier_entry_t *ngx_registry_schedule_least(
    ngx_registry_schedule_t *s, ngx_registry_pick_t *pick);


#define ngx_registry_schedule_credit(s, entry)                                \
    ((entry)->base + (entry)->weight * (s)->clock)


ngx_int_t
ngx_registry_schedule_add(ngx_registry_schedule_t *s,
    ngx_registry_tier_entry_t *entry)
{
    int64_t  credit;

    if (s->count == s->size
        && ngx_registry_schedule_resize(s, s->size ? s->size * 2 : 1) != NGX_OK)
    {
        return NGX_ERROR;
    }

    /* those who left took credit with them: a newcomer starts at the mean */

    credit = s->count ? s->credit / (int64_t) s->count : 0;

    entry->weight = entry->peer->weight;
    entry->order = entry->peer->order;
    entry->base = credit - entry->weight * s->clock;
    entry->index = s->count++;

    s->credit += credit;
    s->weight += entry->weight;
    s->peak = ngx_max(s->peak, s->weight);

    ngx_registry_schedule_entry(s, entry->index) = entry;
    ngx_registry_schedule_play_leaf(s, entry->index);

    return NGX_OK;
}


void
ngx_registry_schedule_remove(ngx_registry_schedule_t *s,
    ngx_registry_tier_entry_t *entry)
{
    ngx_registry_tier_entry_t  *last;

    s->credit -= ngx_registry_schedule_credit(s, entry);
    s->weight -= entry->weight;

    if (--s->count == 0) {
        ngx_free(s->matches);
        ngx_memzero(s, sizeof(ngx_registry_schedule_t));
        return;
    }

    last = ngx_registry_schedule_entry(s, s->count);
    last->index = entry->index;

    ngx_registry_schedule_entry(s, entry->index) = last;
    ngx_registry_schedule_entry(s, s->count) = NULL;

    ngx_registry_schedule_play_leaf(s, s->count);
    ngx_registry_schedule_play_leaf(s, entry->index);

    if (s->count <= s->size / 4) {
        (void) ngx_registry_schedule_resize(s, s->size / 2);
    }

    ngx_registry_schedule_rescale(s);
}


void
ngx_registry_schedule_reweigh(ngx_registry_schedule_t *s,
    ngx_registry_tier_entry_t *entry)
{
    int64_t  change;

    change = (int64_t) entry->peer->weight - entry->weight;

    if (change == 0) {
        return;
    }

    entry->weight += change;
    entry->base -= change * s->clock;

    s->weight += change;
    s->peak = ngx_max(s->peak, s->weight);

    ngx_registry_schedule_play_leaf(s, entry->index);
    ngx_registry_schedule_rescale(s);
}


ngx_registry_peer_t *
ngx_registry_schedule_next(ngx_registry_schedule_t *s,
    ngx_registry_pick_t *pick, ngx_uint_t least_conn)
{
    ngx_registry_peer_t        *peer;
    ngx_registry_tier_entry_t  *least;

    if (s->played) {
        peer = ngx_registry_schedule_turns(s, pick, least_conn);

        if (peer) {
            return peer;
        }

        ngx_registry_schedule_stop(s);
    }

    if (!least_conn) {
        return ngx_registry_schedule_scan(s, pick, NULL);
    }

    least = ngx_registry_schedule_least(s, pick);

    return least ? ngx_registry_schedule_scan(s, pick, least) : NULL;
}


static ngx_int_t
ngx_registry_schedule_resize(ngx_registry_schedule_t *s, ngx_uint_t size)
{
    ngx_uint_t             i;
    ngx_registry_match_t  *matches;

    matches = ngx_alloc(2 * size * sizeof(ngx_registry_match_t),
                        ngx_cycle->log);
    if (matches == NULL) {
        return NGX_ERROR;
    }

    ngx_registry_schedule_stop(s);

    for (i = 0; i < size; i++) {
        matches[size + i].entry = (i < s->count)
                                 ? ngx_registry_schedule_entry(s, i) : NULL;
        matches[size + i].expires = NGX_REGISTRY_SCHEDULE_NEVER;
    }

    ngx_free(s->matches);

    s->matches = matches;
    s->size = size;

    return NGX_OK;
}


/* credit that was gained among many would buy a long run among few */

static void
ngx_registry_schedule_rescale(ngx_registry_schedule_t *s)
{
    int64_t                     mean, factor;
    ngx_uint_t                  i;
    ngx_registry_tier_entry_t  *entry;

    factor = s->peak / s->weight;

    if (factor < 2) {
        return;
    }

    ngx_registry_schedule_stop(s);

    mean = s->credit / (int64_t) s->count;

    s->credit = 0;
    s->peak = s->weight;

    for (i = 0; i < s->count; i++) {
        entry = ngx_registry_schedule_entry(s, i);
        entry->base = (entry->base - mean) / factor;
        s->credit += entry->base;
    }
}


static void
ngx_registry_schedule_stop(ngx_registry_schedule_t *s)
{
    ngx_uint_t                  i;
    ngx_registry_tier_entry_t  *entry;

    for (i = 0; s->clock && i < s->count; i++) {
        entry = ngx_registry_schedule_entry(s, i);
        entry->base = ngx_registry_schedule_credit(s, entry);
    }

    s->clock = 0;
    s->played = 0;
}


static void
ngx_registry_schedule_play_all(ngx_registry_schedule_t *s)
{
    ngx_uint_t  n;

    for (n = s->size - 1; n; n--) {
        ngx_registry_schedule_play(s, n);
    }

    s->played = 1;
}


static void
ngx_registry_schedule_play_leaf(ngx_registry_schedule_t *s, ngx_uint_t index)
{
    ngx_uint_t  n;

    if (!s->played) {
        return;
    }

    for (n = (s->size + index) / 2; n; n /= 2) {
        ngx_registry_schedule_play(s, n);
    }
}


/* a match expires no later than those below it, and a leaf never does */

static void
ngx_registry_schedule_play_expired(ngx_registry_schedule_t *s)
{
    ngx_uint_t  n;

    n = (s->matches[1].expires <= s->clock) ? 1 : 0;

    while (n) {
        if (s->matches[2 * n].expires <= s->clock) {
            n = 2 * n;

        } else if (s->matches[2 * n + 1].expires <= s->clock) {
            n = 2 * n + 1;

        } else {
            ngx_registry_schedule_play(s, n);
            n /= 2;
        }
    }
}


static ngx_inline void
ngx_registry_schedule_play(ngx_registry_schedule_t *s, ngx_uint_t n)
{
    int64_t                     lead, overtaken;
    ngx_registry_tier_entry_t  *winner, *loser;
    ngx_registry_match_t       *match, *below;

    match = &s->matches[n];
    below = &s->matches[2 * n];

    match->expires = ngx_min(below[0].expires, below[1].expires);

    winner = below[0].entry;
    loser = below[1].entry;

    if (winner == NULL || loser == NULL) {
        match->entry = winner ? winner : loser;
        return;
    }

    /* on equal credit, the earlier in order is one ahead */

    lead = ngx_registry_schedule_credit(s, winner)
           - ngx_registry_schedule_credit(s, loser)
           - (winner->order > loser->order);

    if (lead < 0) {
        lead = -lead - 1;
        winner = below[1].entry;
        loser = below[0].entry;
    }

    match->entry = winner;

    if (loser->weight > winner->weight) {
        overtaken = s->clock + lead / (loser->weight - winner->weight) + 1;
        match->expires = ngx_min(match->expires, overtaken);
    }
}


/* gives up after about as much work as a scan would be */

static ngx_registry_peer_t *
ngx_registry_schedule_turns(ngx_registry_schedule_t *s,
    ngx_registry_pick_t *pick, ngx_uint_t least_conn)
{
    ngx_uint_t                  turns;
    ngx_registry_peer_t        *peer;
    ngx_registry_tier_entry_t  *entry;

    if (s->clock >= NGX_REGISTRY_SCHEDULE_EPOCH) {
        return NULL;
    }

    for (turns = 4 + s->count / 8; turns; turns--) {
        s->clock++;
        ngx_registry_schedule_play_expired(s);

        entry = s->matches[1].entry;
        entry->base -= s->weight;
        ngx_registry_schedule_play_leaf(s, entry->index);

        peer = entry->peer;

        if (!ngx_registry_peer_usable(peer, pick)
            || (least_conn && peer->state->conns))
        {
            continue;
        }

        entry->earned += ngx_registry_peer_weight(peer);

        if (entry->earned >= peer->weight) {
            entry->earned %= peer->weight;

            /* it would have worn off long before this turn */
            peer->penalty = 0;

            return peer;
        }
    }

    return NULL;
}


/* one turn among the usable entries, or among those as idle as "least" */

static ngx_inline ngx_registry_peer_t *
ngx_registry_schedule_scan(ngx_registry_schedule_t *s,
    ngx_registry_pick_t *pick, ngx_registry_tier_entry_t *least)
{
    int64_t                     total;
    ngx_uint_t                  weight, least_weight;
    ngx_registry_peer_t        *peer;
    ngx_registry_tier_entry_t  *entry, *best;
    ngx_registry_match_t       *leaf, *end;

    best = NULL;
    total = 0;
    least_weight = least ? ngx_registry_peer_weight(least->peer) : 0;

    leaf = &s->matches[s->size];

    for (end = leaf + s->count; leaf < end; leaf++) {
        entry = leaf->entry;
        peer = entry->peer;

        if (least ? entry->conns == NGX_CONF_UNSET_UINT
                  : !ngx_registry_peer_usable(peer, pick))
        {
            continue;
        }

        weight = ngx_registry_peer_weight(peer);

        if (least && entry->conns * least_weight > least->conns * weight) {
            continue;
        }

        if (peer->penalty) {
            weight -= ngx_min(weight, peer->penalty);
            peer->penalty -= ngx_min(peer->penalty, NGX_REGISTRY_WEIGHT_UNIT);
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

    if (s->count > NGX_REGISTRY_SCHEDULE_SMALL
        && total >= s->weight / 4
        && (least == NULL || least->conns == 0))
    {
        ngx_registry_schedule_play_all(s);
    }

    return best->peer;
}


/* other workers change the counts meanwhile, so each entry keeps a copy */

static ngx_registry_tier_entry_t *
ngx_registry_schedule_least(ngx_registry_schedule_t *s,
    ngx_registry_pick_t *pick)
{
    ngx_uint_t                  weight, least_weight;
    ngx_registry_tier_entry_t  *entry, *least;
    ngx_registry_match_t       *leaf, *end;

    least = NULL;
    least_weight = 0;

    leaf = &s->matches[s->size];

    for (end = leaf + s->count; leaf < end; leaf++) {
        entry = leaf->entry;

        if (!ngx_registry_peer_usable(entry->peer, pick)) {
            entry->conns = NGX_CONF_UNSET_UINT;
            continue;
        }

        entry->conns = entry->peer->state->conns;
        weight = ngx_registry_peer_weight(entry->peer);

        if (least == NULL
            || entry->conns * least_weight < least->conns * weight)
        {
            least = entry;
            least_weight = weight;
        }
    }

    return least;
}
