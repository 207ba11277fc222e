
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_service.h>


/*
 * A treap: a search tree by the order of the peers, and a heap by the hash
 * of their addresses, which keeps it shallow.  Each entry knows the width of
 * its subtree.
 */


static void ngx_registry_weight_tree_split(ngx_registry_tier_entry_t *tree,
    ngx_registry_tier_entry_t *entry);


#define ngx_registry_weight_tree_width(tree)     ((tree) ? (tree)->subtree : 0)
#define ngx_registry_weight_tree_priority(entry)  (entry)->peer->by_address.hash

#define ngx_registry_weight_tree_side(tree, entry)                            \
    (ngx_registry_peer_compare((entry)->peer, (tree)->peer) > 0)


void
ngx_registry_weight_tree_add(ngx_registry_tier_entry_t **root,
    ngx_registry_tier_entry_t *entry)
{
    ngx_registry_tier_entry_t  *tree;

    for (tree = *root; tree; tree = *root) {

        if (ngx_registry_weight_tree_priority(tree)
            < ngx_registry_weight_tree_priority(entry))
        {
            break;
        }

        tree->subtree += entry->width;
        root = &tree->child[ngx_registry_weight_tree_side(tree, entry)];
    }

    entry->subtree = ngx_registry_weight_tree_width(tree) + entry->width;
    ngx_registry_weight_tree_split(tree, entry);

    *root = entry;
}


void
ngx_registry_weight_tree_remove(ngx_registry_tier_entry_t **root,
    ngx_registry_tier_entry_t *entry)
{
    ngx_uint_t                  side;
    ngx_registry_tier_entry_t  *tree, **rest;

    for (tree = *root; tree != entry; tree = *root) {
        tree->subtree -= entry->width;
        root = &tree->child[ngx_registry_weight_tree_side(tree, entry)];
    }

    /* the two subtrees are zipped together along their inner edges */

    rest = entry->child;

    while (rest[0] && rest[1]) {
        side = ngx_registry_weight_tree_priority(rest[1])
               > ngx_registry_weight_tree_priority(rest[0]);

        tree = rest[side];
        tree->subtree += rest[!side]->subtree;

        *root = tree;
        root = &tree->child[!side];
        rest[side] = *root;
    }

    *root = rest[0] ? rest[0] : rest[1];
}


ngx_registry_peer_t *
ngx_registry_weight_tree_find(ngx_registry_tier_entry_t *root,
    uint64_t position)
{
    uint64_t  before;

    position %= root->subtree;

    for ( ;; ) {
        before = ngx_registry_weight_tree_width(root->child[0]);

        if (position < before) {
            root = root->child[0];

        } else if (position < before + root->width) {
            return root->peer;

        } else {
            position -= before + root->width;
            root = root->child[1];
        }
    }
}


/* makes the entries of the tree the entry's children, each on its side */

static void
ngx_registry_weight_tree_split(ngx_registry_tier_entry_t *tree,
    ngx_registry_tier_entry_t *entry)
{
    uint64_t                     width[2];
    ngx_uint_t                   side;
    ngx_registry_tier_entry_t  **edge[2];

    for (side = 0; side < 2; side++) {
        edge[side] = &entry->child[side];
        width[side] = 0;
    }

    while (tree) {
        side = ngx_registry_weight_tree_side(entry, tree);

        width[side] += tree->width
                       + ngx_registry_weight_tree_width(tree->child[side]);

        *edge[side] = tree;
        edge[side] = &tree->child[!side];
        tree = *edge[side];
    }

    for (side = 0; side < 2; side++) {
        *edge[side] = NULL;

        for (tree = entry->child[side]; tree; tree = tree->child[!side]) {
            tree->subtree = width[side];
            width[side] -= tree->width
                           + ngx_registry_weight_tree_width(tree->child[side]);
        }
    }
}
