
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_WEIGHT_TREE_H_INCLUDED_
#define _NGX_REGISTRY_WEIGHT_TREE_H_INCLUDED_


#include <balance/ngx_registry_tier.h>


/*
 * For methods that choose by a position: the candidates in order, each as
 * wide as its weight.  Such a method takes its entry size, add(), remove()
 * and update() from here, and tier->data is the root.
 */

typedef struct ngx_registry_weight_node_s  ngx_registry_weight_node_t;

struct ngx_registry_weight_node_s {
    ngx_registry_tier_entry_t    entry;
    uint64_t                     width;
    uint64_t                     subtree;
    ngx_registry_weight_node_t  *child[2];
};


#define ngx_registry_weight_tree_total(tier)                                  \
    ((ngx_registry_weight_node_t *) (tier)->data)->subtree


ngx_int_t ngx_registry_weight_tree_add(ngx_registry_tier_entry_t *entry);
void ngx_registry_weight_tree_remove(ngx_registry_tier_entry_t *entry);
ngx_int_t ngx_registry_weight_tree_update(ngx_registry_tier_entry_t *entry);

/* the position counts modulo the total width */
ngx_registry_candidate_t *ngx_registry_weight_tree_find(
    ngx_registry_tier_t *tier, uint64_t position);


#endif /* _NGX_REGISTRY_WEIGHT_TREE_H_INCLUDED_ */
