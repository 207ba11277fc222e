
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/zookeeper/ngx_registry_zookeeper_node.h>


static void ngx_registry_zookeeper_release(ngx_registry_zookeeper_node_t *node);


void
ngx_registry_zookeeper_tree_wake(ngx_registry_zookeeper_tree_t *tree)
{
    if (!tree->waiting) {
        tree->waiting = 1;
        ngx_queue_insert_tail(&tree->forest->turns, &tree->turn);
    }

    ngx_post_event(&tree->forest->sender, &ngx_posted_events);
}


ngx_registry_zookeeper_node_t *
ngx_registry_zookeeper_add(ngx_registry_zookeeper_tree_t *tree, ngx_str_t *path,
    ngx_uint_t levels)
{
    ngx_registry_item_t             item;
    ngx_registry_zookeeper_node_t  *node;

    if (tree->nodes.count >= NGX_REGISTRY_ZOOKEEPER_NODES) {
        return NULL;
    }

    node = ngx_calloc(sizeof(ngx_registry_zookeeper_node_t) + path->len + 1,
                      tree->feed->link->log);
    if (node == NULL) {
        return NULL;
    }

    if (ngx_registry_hash_insert(&tree->nodes, &node->hash,
                             ngx_registry_hash_bytes(path->data, path->len, 0))
        != NGX_OK)
    {
        ngx_free(node);
        return NULL;
    }

    node->tree = tree;
    node->levels = levels;

    node->path.len = path->len;
    node->path.data = (u_char *) (node + 1);
    ngx_memcpy(node->path.data, path->data, path->len);

    ngx_queue_init(&node->sibling);
    ngx_queue_init(&node->children);

    if (ngx_registry_zookeeper_overlong(path)) {
        ngx_queue_init(&node->ring);

        ngx_memzero(&item, sizeof(ngx_registry_item_t));
        ngx_str_set(&item.value, "");
        item.too_large = 1;

        ngx_registry_zookeeper_report(node, &item);

        return node;
    }

    ngx_queue_insert_tail(&tree->ring, &node->ring);

    ngx_registry_zookeeper_want(node, NGX_REGISTRY_ZOOKEEPER_BOTH,
                                &tree->unread);

    return node;
}


ngx_registry_zookeeper_node_t *
ngx_registry_zookeeper_find(ngx_registry_zookeeper_tree_t *tree,
    ngx_str_t *path)
{
    ngx_registry_hash_node_t       *h;
    ngx_registry_zookeeper_node_t  *node;

    h = ngx_registry_hash_first(&tree->nodes,
                             ngx_registry_hash_bytes(path->data, path->len, 0));

    for ( /* void */ ; h; h = ngx_registry_hash_next(h)) {
        node = ngx_registry_container(h, ngx_registry_zookeeper_node_t, hash);

        if (ngx_registry_str_eq(&node->path, path)) {
            return node;
        }
    }

    return NULL;
}


void
ngx_registry_zookeeper_drop(ngx_registry_zookeeper_node_t *node,
    ngx_uint_t report)
{
    ngx_uint_t                      last;
    ngx_registry_zookeeper_node_t  *leaf;

    do {
        leaf = node;

        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a freed leaf has left */
        while (!ngx_queue_empty(&leaf->children)) {
            leaf = ngx_registry_zookeeper_first(&leaf->children, sibling);
        }

        last = (leaf == node);

        if (report) {
            ngx_registry_zookeeper_retract(leaf);
        }

        ngx_registry_zookeeper_release(leaf);

    } while (!last);
}


static void
ngx_registry_zookeeper_release(ngx_registry_zookeeper_node_t *node)
{
    if (node->wanted) {
        ngx_queue_remove(&node->queue);
    }

    ngx_queue_remove(&node->sibling);
    ngx_queue_remove(&node->ring);
    ngx_registry_hash_remove(&node->tree->nodes, &node->hash);

    node->tree->pending -= node->pending;
    node->dropped = 1;

    if (node->pending == 0) {
        ngx_free(node);
    }
}


void
ngx_registry_zookeeper_want(ngx_registry_zookeeper_node_t *node,
    ngx_uint_t what, ngx_queue_t *queue)
{
    if (node->denied) {
        ngx_queue_remove(&node->queue);
    }

    if (node->denied || !node->wanted) {
        ngx_queue_insert_tail(queue, &node->queue);
        node->denied = (queue == &node->tree->denied);
    }

    node->wanted |= what;

    if (queue == &node->tree->unread) {
        ngx_registry_zookeeper_tree_wake(node->tree);
    }
}


ngx_int_t
ngx_registry_zookeeper_adopt(ngx_registry_zookeeper_node_t *parent,
    const struct String_vector *names)
{
    size_t                          prefix;
    u_char                          key[NGX_REGISTRY_LONG_KEY];
    int32_t                         i;
    ngx_str_t                       path;
    ngx_registry_buf_t              b;
    ngx_registry_zookeeper_node_t  *node;

    ngx_registry_buf_init(&b, NGX_MAX_INT32_VALUE);

    if (parent->path.len > 1) {
        (void) ngx_registry_buf_append(&b, parent->path.data, parent->path.len);
    }

    (void) ngx_registry_buf_literal(&b, "/");
    prefix = b.len;

    for (i = 0; i < names->count; i++) {
        b.len = prefix;

        if (ngx_registry_buf_append(&b, names->data[i],
                                    ngx_strlen(names->data[i]))
            != NGX_OK)
        {
            break;
        }

        path.data = b.data;
        path.len = b.len;

        if (ngx_registry_zookeeper_overlong(&path)) {
            ngx_registry_long_key(key, path.data, path.len);
            path.data = key;
            path.len = sizeof(key);
        }

        node = ngx_registry_zookeeper_find(parent->tree, &path);

        if (node == NULL) {
            node = ngx_registry_zookeeper_add(parent->tree, &path,
                                              parent->levels - 1);
            if (node == NULL) {
                break;
            }

            ngx_queue_insert_tail(&parent->children, &node->sibling);
        }

        node->seen = 1;
    }

    ngx_registry_buf_free(&b);

    return (i < names->count) ? NGX_ERROR : NGX_OK;
}


void
ngx_registry_zookeeper_report(ngx_registry_zookeeper_node_t *node,
    ngx_registry_item_t *item)
{
    node->reported = 1;
    item->key = node->path;

    if (node->tree->listing) {
        ngx_registry_feed_list_item(node->tree->feed, item);

    } else {
        ngx_registry_feed_put(node->tree->feed, item);
    }
}


void
ngx_registry_zookeeper_retract(ngx_registry_zookeeper_node_t *node)
{
    if (node->reported) {
        node->reported = 0;
        ngx_registry_feed_remove(node->tree->feed, &node->path, NULL);
    }
}
