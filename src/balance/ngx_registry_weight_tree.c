
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_weight_tree.h>


/*
 * A treap: a search tree by the order of the candidates, and a heap by their
 * ids, which keeps it shallow.  Each node knows the width of its subtree.
 */


static void ngx_registry_weight_tree_split(ngx_registry_weight_node_t *tree,
    ngx_registry_weight_node_t *node);


#define ngx_registry_weight_tree_width(tree)     ((tree) ? (tree)->subtree : 0)
#define ngx_registry_weight_tree_priority(node)  (node)->entry.candidate->id

#define ngx_registry_weight_tree_side(tree, node)                             \
    (ngx_registry_candidate_compare((node)->entry.candidate,                  \
                                    (tree)->entry.candidate)                  \
     > 0)


ngx_int_t
ngx_registry_weight_tree_add(ngx_registry_tier_entry_t *entry)
{
    ngx_registry_weight_node_t  *node, *tree, *root, **link;

    node = (ngx_registry_weight_node_t *) entry;
    node->width = ngx_registry_tier_width(entry);

    root = entry->tier->data;
    link = &root;

    for (tree = *link; tree; tree = *link) {

        if (ngx_registry_weight_tree_priority(tree)
            < ngx_registry_weight_tree_priority(node))
        {
            break;
        }

        tree->subtree += node->width;
        link = &tree->child[ngx_registry_weight_tree_side(tree, node)];
    }

    node->subtree = ngx_registry_weight_tree_width(tree) + node->width;
    ngx_registry_weight_tree_split(tree, node);

    *link = node;
    entry->tier->data = root;

    return NGX_OK;
}


void
ngx_registry_weight_tree_remove(ngx_registry_tier_entry_t *entry)
{
    ngx_uint_t                   side;
    ngx_registry_weight_node_t  *node, *tree, *root, **link, **rest;

    node = (ngx_registry_weight_node_t *) entry;

    root = entry->tier->data;
    link = &root;

    for (tree = *link; tree != node; tree = *link) {
        tree->subtree -= node->width;
        link = &tree->child[ngx_registry_weight_tree_side(tree, node)];
    }

    /* the two subtrees are zipped together along their inner edges */

    rest = node->child;

    while (rest[0] && rest[1]) {
        side = ngx_registry_weight_tree_priority(rest[1])
               > ngx_registry_weight_tree_priority(rest[0]);

        tree = rest[side];
        tree->subtree += rest[!side]->subtree;

        *link = tree;
        link = &tree->child[!side];
        rest[side] = *link;
    }

    *link = rest[0] ? rest[0] : rest[1];
    entry->tier->data = root;
}


ngx_int_t
ngx_registry_weight_tree_update(ngx_registry_tier_entry_t *entry)
{
    ngx_registry_weight_tree_remove(entry);

    return ngx_registry_weight_tree_add(entry);
}


ngx_registry_candidate_t *
ngx_registry_weight_tree_find(ngx_registry_tier_t *tier, uint64_t position)
{
    uint64_t                     before;
    ngx_registry_weight_node_t  *root;

    root = tier->data;
    position %= root->subtree;

    for ( ;; ) {
        before = ngx_registry_weight_tree_width(root->child[0]);

        if (position < before) {
            root = root->child[0];

        } else if (position < before + root->width) {
            return root->entry.candidate;

        } else {
            position -= before + root->width;
            root = root->child[1];
        }
    }
}


/* makes the nodes of the tree the node's children, each on its side */

static void
ngx_registry_weight_tree_split(ngx_registry_weight_node_t *tree,
    ngx_registry_weight_node_t *node)
{
    uint64_t                      width[2];
    ngx_uint_t                    side;
    ngx_registry_weight_node_t  **edge[2];

    for (side = 0; side < 2; side++) {
        edge[side] = &node->child[side];
        width[side] = 0;
    }

    while (tree) {
        side = ngx_registry_weight_tree_side(node, tree);

        width[side] += tree->width
                       + ngx_registry_weight_tree_width(tree->child[side]);

        *edge[side] = tree;
        edge[side] = &tree->child[!side];
        tree = *edge[side];
    }

    for (side = 0; side < 2; side++) {
        *edge[side] = NULL;

        for (tree = node->child[side]; tree; tree = tree->child[!side]) {
            tree->subtree = width[side];
            width[side] -= tree->width
                           + ngx_registry_weight_tree_width(tree->child[side]);
        }
    }
}
