
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_tier.h>


static ngx_registry_candidate_t *ngx_registry_least_conn_pick(
    ngx_registry_tier_t *tier, ngx_registry_pick_t *pick);
static ngx_registry_tier_entry_t *ngx_registry_least_conn_find(
    ngx_registry_round_robin_t *rr, ngx_registry_pick_t *pick);


const ngx_registry_method_t  ngx_registry_least_conn_method = {
    "least_conn",                          /* name */
    NGX_REGISTRY_KEY_NONE,                 /* key */
    sizeof(ngx_registry_tier_entry_t),     /* entry size */
    NULL,                                  /* seed */
    NULL,                                  /* create */
    NULL,                                  /* destroy */
    NULL,                                  /* add */
    NULL,                                  /* remove */
    NULL,                                  /* update */
    NULL,                                  /* work */
    ngx_registry_least_conn_pick           /* pick */
};


/* nobody beats an idle candidate, so a large tier rarely needs the scan */

static ngx_registry_candidate_t *
ngx_registry_least_conn_pick(ngx_registry_tier_t *tier,
    ngx_registry_pick_t *pick)
{
    ngx_registry_candidate_t    *candidate;
    ngx_registry_tier_entry_t   *least;
    ngx_registry_round_robin_t  *rr;

    rr = &tier->round_robin;

    if (rr->played) {
        candidate = ngx_registry_round_robin_turns(rr, pick, 1);

        if (candidate) {
            return candidate;
        }
    }

    least = ngx_registry_least_conn_find(rr, pick);

    return least ? ngx_registry_round_robin_ties(rr, least) : NULL;
}


/* other workers change the counts meanwhile, so each entry keeps a copy */

static ngx_registry_tier_entry_t *
ngx_registry_least_conn_find(ngx_registry_round_robin_t *rr,
    ngx_registry_pick_t *pick)
{
    ngx_uint_t                  weight, least_weight;
    ngx_registry_tier_entry_t  *entry, *least;
    ngx_registry_match_t       *leaf, *end;

    least = NULL;
    least_weight = 0;

    leaf = &rr->matches[rr->size];

    for (end = leaf + rr->count; leaf < end; leaf++) {
        entry = leaf->entry;

        if (!ngx_registry_candidate_usable(entry->candidate, pick)) {
            entry->conns = NGX_CONF_UNSET_UINT;
            continue;
        }

        entry->conns = entry->candidate->state->conns;
        weight = ngx_registry_candidate_weight(entry->candidate);

        if (least == NULL
            || entry->conns * least_weight < least->conns * weight)
        {
            least = entry;
            least_weight = weight;
        }
    }

    return least;
}
