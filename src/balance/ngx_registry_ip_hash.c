
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_weight_tree.h>


static ngx_registry_candidate_t *ngx_registry_ip_hash_pick(
    ngx_registry_tier_t *tier, ngx_registry_pick_t *pick);


const ngx_registry_method_t  ngx_registry_ip_hash_method = {
    "ip_hash",                             /* name */
    NGX_REGISTRY_KEY_CLIENT,               /* key */
    sizeof(ngx_registry_weight_node_t),    /* entry size */
    NULL,                                  /* seed */
    NULL,                                  /* create */
    NULL,                                  /* destroy */
    ngx_registry_weight_tree_add,          /* add */
    ngx_registry_weight_tree_remove,       /* remove */
    ngx_registry_weight_tree_update,       /* update */
    NULL,                                  /* work */
    ngx_registry_ip_hash_pick              /* pick */
};


/* the constants are those of nginx, so that clients keep their servers */

static ngx_registry_candidate_t *
ngx_registry_ip_hash_pick(ngx_registry_tier_t *tier, ngx_registry_pick_t *pick)
{
    ngx_str_t                 *key;
    ngx_uint_t                 i, miss, position;
    ngx_registry_candidate_t  *candidate;

    key = pick->key;
    position = 89;

    for (miss = 0; miss < NGX_REGISTRY_METHOD_MISSES; miss++) {

        for (i = 0; i < key->len; i++) {
            position = (position * 113 + key->data[i]) % 6271;
        }

        candidate = ngx_registry_weight_tree_find(tier, position);

        if (ngx_registry_candidate_usable(candidate, pick)) {
            return candidate;
        }
    }

    return ngx_registry_round_robin_pick(tier, pick);
}
