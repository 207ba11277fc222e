
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ZOOKEEPER_TREE_H_INCLUDED_
#define _NGX_REGISTRY_ZOOKEEPER_TREE_H_INCLUDED_


#include <types/zookeeper/ngx_registry_zookeeper_client.h>


/*
 * Follows a path with ZooKeeper's one-time watches: one on each node's data,
 * and one on the children of each node above the last level.
 */


typedef struct ngx_registry_zookeeper_node_s  ngx_registry_zookeeper_node_t;


/* the trees of one client, which take turns to send requests */

typedef struct {
    ngx_registry_zookeeper_client_t  *client;
    ngx_queue_t                       trees;
    ngx_queue_t                       turns;
    ngx_uint_t                        pending;
    ngx_event_t                       sender;
} ngx_registry_zookeeper_forest_t;


/* the library keeps pointers to a tree for as long as its handle lives */

typedef struct {
    ngx_registry_zookeeper_forest_t  *forest;
    ngx_registry_feed_t              *feed;
    ngx_queue_t                       queue;
    ngx_queue_t                       turn;

    ngx_registry_zookeeper_node_t    *root;     /* NULL: not followed */
    ngx_registry_hash_t               nodes;

    ngx_queue_t                       unread;   /* nodes to ask about */
    ngx_queue_t                       changed;  /* the same, once listed */
    ngx_queue_t                       denied;   /* the same, now and then */
    ngx_queue_t                       ring;     /* all, to audit in turn */

    ngx_uint_t                        pending;
    ngx_uint_t                        readable; /* entries in the listing */

    unsigned                          listing:1;
    unsigned                          waiting:1;
} ngx_registry_zookeeper_tree_t;


void ngx_registry_zookeeper_forest_init(ngx_registry_zookeeper_forest_t *forest,
    ngx_registry_zookeeper_client_t *client);

/* asks again for the nodes that were denied: a new ACL fires no watch */
void ngx_registry_zookeeper_forest_retry(
    ngx_registry_zookeeper_forest_t *forest);

/*
 * Looks for a new ACL on a few nodes.  While an ACL hides a node, the server
 * uses up its watches and sends no event.
 */
void ngx_registry_zookeeper_forest_audit(
    ngx_registry_zookeeper_forest_t *forest);

void ngx_registry_zookeeper_forest_stop(
    ngx_registry_zookeeper_forest_t *forest);

/* lists and follows the feed; the tree is zeroed, stopped, or starts over */
void ngx_registry_zookeeper_tree_start(ngx_registry_zookeeper_tree_t *tree,
    ngx_registry_zookeeper_forest_t *forest, ngx_registry_feed_t *feed);


#endif /* _NGX_REGISTRY_ZOOKEEPER_TREE_H_INCLUDED_ */
