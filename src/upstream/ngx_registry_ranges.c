
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_tier.h>


/*
 * A treap: a search tree by the order of the peers, and a heap by the hash
 * of their addresses, which keeps it shallow.  Each seat knows the width of
 * its subtree.
 */


static void ngx_registry_ranges_split(ngx_registry_seat_t *tree,
    ngx_registry_seat_t *seat);


#define ngx_registry_ranges_width(tree)     ((tree) ? (tree)->subtree : 0)
#define ngx_registry_ranges_priority(seat)  (seat)->peer->by_address.hash

#define ngx_registry_ranges_side(tree, seat)                                  \
    (ngx_registry_peer_compare((seat)->peer, (tree)->peer) > 0)


void
ngx_registry_ranges_add(ngx_registry_seat_t **root, ngx_registry_seat_t *seat)
{
    ngx_registry_seat_t  *tree;

    for (tree = *root; tree; tree = *root) {

        if (ngx_registry_ranges_priority(tree)
            < ngx_registry_ranges_priority(seat))
        {
            break;
        }

        tree->subtree += seat->width;
        root = &tree->child[ngx_registry_ranges_side(tree, seat)];
    }

    seat->subtree = ngx_registry_ranges_width(tree) + seat->width;
    ngx_registry_ranges_split(tree, seat);

    *root = seat;
}


void
ngx_registry_ranges_remove(ngx_registry_seat_t **root,
    ngx_registry_seat_t *seat)
{
    ngx_uint_t            side;
    ngx_registry_seat_t  *tree, **rest;

    for (tree = *root; tree != seat; tree = *root) {
        tree->subtree -= seat->width;
        root = &tree->child[ngx_registry_ranges_side(tree, seat)];
    }

    /* the two subtrees are zipped together along their inner edges */

    rest = seat->child;

    while (rest[0] && rest[1]) {
        side = ngx_registry_ranges_priority(rest[1])
               > ngx_registry_ranges_priority(rest[0]);

        tree = rest[side];
        tree->subtree += rest[!side]->subtree;

        *root = tree;
        root = &tree->child[!side];
        rest[side] = *root;
    }

    *root = rest[0] ? rest[0] : rest[1];
}


ngx_registry_peer_t *
ngx_registry_ranges_find(ngx_registry_seat_t *root, uint64_t position)
{
    uint64_t  before;

    position %= root->subtree;

    for ( ;; ) {
        before = ngx_registry_ranges_width(root->child[0]);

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


/* makes the seats of the tree the seat's children, each on its side */

static void
ngx_registry_ranges_split(ngx_registry_seat_t *tree, ngx_registry_seat_t *seat)
{
    uint64_t               width[2];
    ngx_uint_t             side;
    ngx_registry_seat_t  **edge[2];

    for (side = 0; side < 2; side++) {
        edge[side] = &seat->child[side];
        width[side] = 0;
    }

    while (tree) {
        side = ngx_registry_ranges_side(seat, tree);

        width[side] += tree->width
                       + ngx_registry_ranges_width(tree->child[side]);

        *edge[side] = tree;
        edge[side] = &tree->child[!side];
        tree = *edge[side];
    }

    for (side = 0; side < 2; side++) {
        *edge[side] = NULL;

        for (tree = seat->child[side]; tree; tree = tree->child[!side]) {
            tree->subtree = width[side];
            width[side] -= tree->width
                           + ngx_registry_ranges_width(tree->child[side]);
        }
    }
}
