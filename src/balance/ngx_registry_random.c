
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_weight_tree.h>


static ngx_registry_candidate_t *ngx_registry_random_pick(
    ngx_registry_tier_t *tier, ngx_registry_pick_t *pick);
static ngx_registry_candidate_t *ngx_registry_random_two_pick(
    ngx_registry_tier_t *tier, ngx_registry_pick_t *pick);
static ngx_registry_candidate_t *ngx_registry_random_draw(
    ngx_registry_tier_t *tier, ngx_registry_pick_t *pick, ngx_uint_t two);


const ngx_registry_method_t  ngx_registry_random_method = {
    "random",                              /* name */
    NGX_REGISTRY_KEY_NONE,                 /* key */
    sizeof(ngx_registry_weight_node_t),    /* entry size */
    NULL,                                  /* seed */
    NULL,                                  /* create */
    NULL,                                  /* destroy */
    ngx_registry_weight_tree_add,          /* add */
    ngx_registry_weight_tree_remove,       /* remove */
    ngx_registry_weight_tree_update,       /* update */
    NULL,                                  /* work */
    ngx_registry_random_pick               /* pick */
};


const ngx_registry_method_t  ngx_registry_random_two_method = {
    "random two",                          /* name */
    NGX_REGISTRY_KEY_NONE,                 /* key */
    sizeof(ngx_registry_weight_node_t),    /* entry size */
    NULL,                                  /* seed */
    NULL,                                  /* create */
    NULL,                                  /* destroy */
    ngx_registry_weight_tree_add,          /* add */
    ngx_registry_weight_tree_remove,       /* remove */
    ngx_registry_weight_tree_update,       /* update */
    NULL,                                  /* work */
    ngx_registry_random_two_pick           /* pick */
};


static ngx_registry_candidate_t *
ngx_registry_random_pick(ngx_registry_tier_t *tier, ngx_registry_pick_t *pick)
{
    return ngx_registry_random_draw(tier, pick, 0);
}


static ngx_registry_candidate_t *
ngx_registry_random_two_pick(ngx_registry_tier_t *tier,
    ngx_registry_pick_t *pick)
{
    return ngx_registry_random_draw(tier, pick, 1);
}


static ngx_registry_candidate_t *
ngx_registry_random_draw(ngx_registry_tier_t *tier, ngx_registry_pick_t *pick,
    ngx_uint_t two)
{
    uint64_t                   position;
    ngx_uint_t                 miss, weight, first_weight, load, first_load;
    ngx_registry_candidate_t  *candidate, *first;

    first = NULL;
    first_weight = 0;

    for (miss = 0; miss < NGX_REGISTRY_METHOD_MISSES; miss++) {
        position = ngx_random();

        if (ngx_registry_weight_tree_total(tier) > NGX_MAX_INT32_VALUE / 1024) {
            position = (position << 31) | ngx_random();
        }

        candidate = ngx_registry_weight_tree_find(tier, position);

        if (candidate == first
            || !ngx_registry_candidate_usable(candidate, pick))
        {
            continue;
        }

        weight = ngx_registry_candidate_weight(candidate);

        if (weight < candidate->weight
            && ngx_random() % candidate->weight >= weight)
        {
            continue;
        }

        if (!two) {
            return candidate;
        }

        if (first == NULL) {
            first = candidate;
            first_weight = weight;
            continue;
        }

        /* of two that are equally idle, one in "slow_start" does not win */

        load = candidate->state->conns * first_weight;
        first_load = first->state->conns * weight;

        if (load > first_load
            || (load == first_load && weight < candidate->weight))
        {
            return first;
        }

        return candidate;
    }

    return ngx_registry_round_robin_pick(tier, pick);
}
