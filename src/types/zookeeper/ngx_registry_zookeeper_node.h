
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ZOOKEEPER_NODE_H_INCLUDED_
#define _NGX_REGISTRY_ZOOKEEPER_NODE_H_INCLUDED_


#include <mirror/ngx_registry_long_key.h>
#include <types/zookeeper/ngx_registry_zookeeper_tree.h>


/* what a tree knows of its nodes, and has told its feed */


#define NGX_REGISTRY_ZOOKEEPER_NODES     1000000

#define NGX_REGISTRY_ZOOKEEPER_DATA      1
#define NGX_REGISTRY_ZOOKEEPER_CHILDREN  2
#define NGX_REGISTRY_ZOOKEEPER_BOTH      3
#define NGX_REGISTRY_ZOOKEEPER_EXISTS    4

/* such a node is known by a stand-in for its path, and is never asked about */
#define ngx_registry_zookeeper_overlong(path)                                 \
    ((path)->len > NGX_REGISTRY_KEY_HEAD)

#define ngx_registry_zookeeper_first(q, link)                                 \
    ngx_queue_data(ngx_queue_head(q), ngx_registry_zookeeper_node_t, link)


struct ngx_registry_zookeeper_node_s {
    ngx_registry_hash_node_t        hash;

    ngx_registry_zookeeper_tree_t  *tree;
    ngx_queue_t                     sibling;
    ngx_queue_t                     children;
    ngx_queue_t                     queue;
    ngx_queue_t                     ring;

    ngx_str_t                       path;      /* null-terminated */

    /* of the entry as it was reported */
    int64_t                         czxid;
    int64_t                         mzxid;

    /* the czxid and the ACL's version at the last read, if it was "read" */
    int64_t                         born;
    int32_t                         aversion;

    ngx_uint_t                      pending;

    unsigned                        levels:2;  /* followed below this one */
    unsigned                        wanted:3;  /* if any, it is in a queue */
    unsigned                        denied:1;
    unsigned                        read:1;
    unsigned                        reported:1;
    unsigned                        seen:1;
    unsigned                        dropped:1; /* freed by its last answer */
};


void ngx_registry_zookeeper_tree_wake(
    ngx_registry_zookeeper_tree_t *tree);

ngx_registry_zookeeper_node_t *ngx_registry_zookeeper_add(
    ngx_registry_zookeeper_tree_t *tree, ngx_str_t *path, ngx_uint_t levels);

ngx_registry_zookeeper_node_t *ngx_registry_zookeeper_find(
    ngx_registry_zookeeper_tree_t *tree, ngx_str_t *path);

/* forgets the node and all below it */
void ngx_registry_zookeeper_drop(ngx_registry_zookeeper_node_t *node,
    ngx_uint_t report);

/* a node that waits already keeps its place, unless it was denied */
void ngx_registry_zookeeper_want(ngx_registry_zookeeper_node_t *node,
    ngx_uint_t what, ngx_queue_t *queue);

/* marks the children of these names as seen, and adds the new ones */
ngx_int_t ngx_registry_zookeeper_adopt(
    ngx_registry_zookeeper_node_t *parent, const struct String_vector *names);

void ngx_registry_zookeeper_report(ngx_registry_zookeeper_node_t *node,
    ngx_registry_item_t *item);

/* ZooKeeper tells no previous value: the mirror has it */
void ngx_registry_zookeeper_retract(ngx_registry_zookeeper_node_t *node);


#endif /* _NGX_REGISTRY_ZOOKEEPER_NODE_H_INCLUDED_ */
