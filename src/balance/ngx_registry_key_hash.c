
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_weight_tree.h>


static ngx_registry_candidate_t *ngx_registry_key_hash_pick(
    ngx_registry_tier_t *tier, ngx_registry_pick_t *pick);


const ngx_registry_method_t  ngx_registry_key_hash_method = {
    "hash",                                /* name */
    NGX_REGISTRY_KEY_VALUE,                /* key */
    sizeof(ngx_registry_weight_node_t),    /* entry size */
    NULL,                                  /* seed */
    NULL,                                  /* create */
    NULL,                                  /* destroy */
    ngx_registry_weight_tree_add,          /* add */
    ngx_registry_weight_tree_remove,       /* remove */
    ngx_registry_weight_tree_update,       /* update */
    NULL,                                  /* work */
    ngx_registry_key_hash_pick             /* pick */
};


/* the positions are those of nginx and of Cache::Memcached */

static ngx_registry_candidate_t *
ngx_registry_key_hash_pick(ngx_registry_tier_t *tier, ngx_registry_pick_t *pick)
{
    u_char                     prefix[NGX_INT_T_LEN], *end;
    uint32_t                   crc, position;
    ngx_str_t                 *key;
    ngx_uint_t                 miss;
    ngx_registry_candidate_t  *candidate;

    key = pick->key;
    position = 0;

    for (miss = 0; miss < NGX_REGISTRY_METHOD_MISSES; miss++) {
        end = miss ? ngx_sprintf(prefix, "%ui", miss) : prefix;

        ngx_crc32_init(crc);
        ngx_crc32_update(&crc, prefix, end - prefix);
        ngx_crc32_update(&crc, key->data, key->len);
        ngx_crc32_final(crc);

        position += (crc >> 16) & 0x7fff;
        candidate = ngx_registry_weight_tree_find(tier, position);

        if (ngx_registry_candidate_usable(candidate, pick)) {
            return candidate;
        }
    }

    return ngx_registry_round_robin_pick(tier, pick);
}
