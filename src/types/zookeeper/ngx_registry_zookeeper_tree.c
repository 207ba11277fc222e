
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/zookeeper/ngx_registry_zookeeper_node.h>


/* unanswered requests; a ping waits behind no more than these */
#define NGX_REGISTRY_ZOOKEEPER_WINDOW  256

/* nodes in one audit */
#define NGX_REGISTRY_ZOOKEEPER_AUDIT   64

/* whether an ACL may have hidden the node at some time since its last read */
#define ngx_registry_zookeeper_lapsed(node, stat)                             \
    ((node)->born != (stat)->czxid || (node)->aversion != (stat)->aversion)


static ngx_queue_t *ngx_registry_zookeeper_rotate(ngx_queue_t *queue);
static void ngx_registry_zookeeper_tree_stop(
    ngx_registry_zookeeper_tree_t *tree);
static void ngx_registry_zookeeper_tree_fail(
    ngx_registry_zookeeper_tree_t *tree, ngx_registry_zookeeper_node_t *node,
    int rc);
static void ngx_registry_zookeeper_tree_listed(
    ngx_registry_zookeeper_tree_t *tree);

static void ngx_registry_zookeeper_send(ngx_event_t *ev);
static int ngx_registry_zookeeper_ask(ngx_registry_zookeeper_node_t *node,
    ngx_uint_t what);
static void ngx_registry_zookeeper_event(zhandle_t *zh, int type, int state,
    const char *path, void *data);
static ngx_registry_zookeeper_tree_t *ngx_registry_zookeeper_answer(
    ngx_registry_zookeeper_node_t *node, int rc);
static void ngx_registry_zookeeper_on_data(int rc, const char *value, int len,
    const struct Stat *stat, const void *data);
static void ngx_registry_zookeeper_on_children(int rc,
    const struct String_vector *names, const void *data);
static void ngx_registry_zookeeper_on_exists(int rc, const struct Stat *stat,
    const void *data);

static void ngx_registry_zookeeper_read(ngx_registry_zookeeper_node_t *node,
    ngx_str_t *value, const struct Stat *stat);
static void ngx_registry_zookeeper_prune(ngx_registry_zookeeper_node_t *parent);
static void ngx_registry_zookeeper_deny(ngx_registry_zookeeper_node_t *node);
static void ngx_registry_zookeeper_gone(ngx_registry_zookeeper_node_t *node);


void
ngx_registry_zookeeper_forest_init(ngx_registry_zookeeper_forest_t *forest,
    ngx_registry_zookeeper_client_t *client)
{
    forest->client = client;

    ngx_queue_init(&forest->trees);
    ngx_queue_init(&forest->turns);

    ngx_registry_timer_init(&forest->sender, ngx_registry_zookeeper_send,
                            forest, client->link->log);
}


void
ngx_registry_zookeeper_forest_retry(ngx_registry_zookeeper_forest_t *forest)
{
    ngx_queue_t                    *q;
    ngx_registry_zookeeper_node_t  *node;
    ngx_registry_zookeeper_tree_t  *tree;

    for (q = ngx_queue_head(&forest->trees);
         q != ngx_queue_sentinel(&forest->trees);
         q = ngx_queue_next(q))
    {
        tree = ngx_queue_data(q, ngx_registry_zookeeper_tree_t, queue);

        while (!tree->listing && !ngx_queue_empty(&tree->denied)) {
            node = ngx_registry_zookeeper_first(&tree->denied, queue);

            ngx_registry_zookeeper_want(node, NGX_REGISTRY_ZOOKEEPER_BOTH,
                                        &tree->unread);
        }
    }
}


/* the trees take turns, and a small one leaves its share to the others */

void
ngx_registry_zookeeper_forest_audit(ngx_registry_zookeeper_forest_t *forest)
{
    ngx_uint_t                      turns, asked;
    ngx_registry_zookeeper_node_t  *node;
    ngx_registry_zookeeper_tree_t  *tree;

    asked = 0;

    for (turns = 16 * NGX_REGISTRY_ZOOKEEPER_AUDIT;
         turns && asked < NGX_REGISTRY_ZOOKEEPER_AUDIT
         && !ngx_queue_empty(&forest->trees);
         turns--)
    {
        tree = ngx_queue_data(ngx_registry_zookeeper_rotate(&forest->trees),
                              ngx_registry_zookeeper_tree_t, queue);
        if (tree->listing) {
            continue;
        }

        node = ngx_queue_data(ngx_registry_zookeeper_rotate(&tree->ring),
                              ngx_registry_zookeeper_node_t, ring);

        if (!node->wanted && !node->pending) {
            ngx_registry_zookeeper_want(node, NGX_REGISTRY_ZOOKEEPER_EXISTS,
                                        &tree->unread);
            asked++;
        }
    }
}


static ngx_queue_t *
ngx_registry_zookeeper_rotate(ngx_queue_t *queue)
{
    ngx_queue_t  *q;

    q = ngx_queue_head(queue);

    ngx_queue_remove(q);
    ngx_queue_insert_tail(queue, q);

    return q;
}


void
ngx_registry_zookeeper_forest_stop(ngx_registry_zookeeper_forest_t *forest)
{
    while (!ngx_queue_empty(&forest->trees)) {
        ngx_registry_zookeeper_tree_stop(
                          ngx_queue_data(ngx_queue_head(&forest->trees),
                                         ngx_registry_zookeeper_tree_t, queue));
    }

    ngx_registry_timer_stop(&forest->sender);
}


void
ngx_registry_zookeeper_tree_start(ngx_registry_zookeeper_tree_t *tree,
    ngx_registry_zookeeper_forest_t *forest, ngx_registry_feed_t *feed)
{
    ngx_registry_zookeeper_tree_stop(tree);

    tree->forest = forest;
    tree->feed = feed;
    tree->readable = 0;
    tree->listing = 1;

    ngx_queue_init(&tree->unread);
    ngx_queue_init(&tree->changed);
    ngx_queue_init(&tree->denied);
    ngx_queue_init(&tree->ring);

    tree->root = ngx_registry_zookeeper_add(tree, &feed->path,
                                            feed->nested ? 2 : 1);
    if (tree->root == NULL) {
        ngx_registry_feed_failed(feed, "out of memory");
        return;
    }

    ngx_queue_insert_tail(&forest->trees, &tree->queue);

    ngx_registry_feed_list_begin(feed);
}


static void
ngx_registry_zookeeper_tree_stop(ngx_registry_zookeeper_tree_t *tree)
{
    if (tree->root == NULL) {
        return;
    }

    ngx_registry_zookeeper_drop(tree->root, 0);
    ngx_registry_hash_free(&tree->nodes);

    ngx_queue_remove(&tree->queue);

    if (tree->waiting) {
        ngx_queue_remove(&tree->turn);
    }

    tree->root = NULL;
    tree->waiting = 0;
    tree->listing = 0;
}


static void
ngx_registry_zookeeper_tree_fail(ngx_registry_zookeeper_tree_t *tree,
    ngx_registry_zookeeper_node_t *node, int rc)
{
    ngx_registry_quoted_t  path;

    if (rc == ZNOAUTH) {
        ngx_registry_feed_failed(tree->feed, "permission to read \"%V\" is "
                                 "denied: check \"user\" and \"password_file\"",
                                 ngx_registry_quote(&path, &node->path));

    } else if (tree->nodes.count >= NGX_REGISTRY_ZOOKEEPER_NODES) {
        ngx_registry_feed_failed(tree->feed, "the path has more than %d nodes",
                                 NGX_REGISTRY_ZOOKEEPER_NODES);

    } else {
        ngx_registry_feed_failed(tree->feed, "reading \"%V\" failed: %s",
                                 ngx_registry_quote(&path, &node->path),
                                 zerror(rc));
    }

    ngx_registry_zookeeper_tree_stop(tree);
}


/*
 * A listing is the first answer about each node.  What changes meanwhile is
 * read afterwards, so that a listing ends however busy the path is.
 */

static void
ngx_registry_zookeeper_tree_listed(ngx_registry_zookeeper_tree_t *tree)
{
    if (!tree->listing || tree->pending || !ngx_queue_empty(&tree->unread)) {
        return;
    }

    /* the server takes any password: this is how a wrong one shows */

    if (tree->readable == 0 && !ngx_queue_empty(&tree->denied)) {
        ngx_registry_zookeeper_tree_fail(tree,
                           ngx_registry_zookeeper_first(&tree->denied, queue),
                           ZNOAUTH);
        return;
    }

    tree->listing = 0;

    if (!ngx_queue_empty(&tree->changed)) {
        ngx_queue_add(&tree->unread, &tree->changed);
        ngx_queue_init(&tree->changed);

        ngx_registry_zookeeper_tree_wake(tree);
    }

    ngx_registry_feed_list_end(tree->feed);
}


static void
ngx_registry_zookeeper_send(ngx_event_t *ev)
{
    ngx_registry_zookeeper_forest_t  *forest = ev->data;

    int                             rc;
    ngx_uint_t                      what;
    ngx_registry_zookeeper_node_t  *node;
    ngx_registry_zookeeper_tree_t  *tree;

    if (!forest->client->ready) {
        return;
    }

    /* NOLINTBEGIN(clang-analyzer-core.NullDereference): removal relinks */

    while (forest->pending < NGX_REGISTRY_ZOOKEEPER_WINDOW
           && !ngx_queue_empty(&forest->turns))
    {
        tree = ngx_queue_data(ngx_queue_head(&forest->turns),
                              ngx_registry_zookeeper_tree_t, turn);

        ngx_queue_remove(&tree->turn);

        if (ngx_queue_empty(&tree->unread)) {
            tree->waiting = 0;
            continue;
        }

        ngx_queue_insert_tail(&forest->turns, &tree->turn);

        node = ngx_registry_zookeeper_first(&tree->unread, queue);

        ngx_queue_remove(&node->queue);

        what = node->wanted;
        node->wanted = 0;

        rc = ngx_registry_zookeeper_ask(node, what);

        if (rc != ZOK) {
            ngx_registry_zookeeper_tree_fail(tree, node, rc);
        }
    }

    /* NOLINTEND(clang-analyzer-core.NullDereference) */

    ngx_registry_zookeeper_flush(forest->client);
}


static int
ngx_registry_zookeeper_ask(ngx_registry_zookeeper_node_t *node, ngx_uint_t what)
{
    int                             rc;
    char                           *path;
    zhandle_t                      *zh;
    ngx_uint_t                      n;
    ngx_registry_zookeeper_tree_t  *tree;

    tree = node->tree;
    zh = tree->forest->client->handle;
    path = (char *) node->path.data;

    rc = ZOK;
    n = 0;

    if (what & NGX_REGISTRY_ZOOKEEPER_DATA) {
        rc = zoo_awget(zh, path, ngx_registry_zookeeper_event, tree,
                       ngx_registry_zookeeper_on_data, node);
        n += (rc == ZOK);
    }

    if (rc == ZOK && (what & NGX_REGISTRY_ZOOKEEPER_CHILDREN) && node->levels) {
        rc = zoo_awget_children(zh, path, ngx_registry_zookeeper_event, tree,
                                ngx_registry_zookeeper_on_children, node);
        n += (rc == ZOK);
    }

    /* only the root is waited for while it is missing */

    if (rc == ZOK && (what & NGX_REGISTRY_ZOOKEEPER_EXISTS)
        && !(what & NGX_REGISTRY_ZOOKEEPER_DATA))
    {
        rc = zoo_awexists(zh, path,
                          node == tree->root ? ngx_registry_zookeeper_event
                                             : NULL,
                          tree,
                          ngx_registry_zookeeper_on_exists, node);
        n += (rc == ZOK);
    }

    node->pending += n;
    tree->pending += n;
    tree->forest->pending += n;

    return rc;
}


/* a watch may have been set before the tree started over */

static void
ngx_registry_zookeeper_event(zhandle_t *zh, int type, int state,
    const char *path, void *data)
{
    ngx_registry_zookeeper_tree_t  *tree = data;

    ngx_str_t                       name;
    ngx_uint_t                      what;
    ngx_registry_zookeeper_node_t  *node;

    if (type == ZOO_SESSION_EVENT || path == NULL || tree->root == NULL) {
        return;
    }

    name.data = (u_char *) path;
    name.len = ngx_strlen(path);

    node = ngx_registry_zookeeper_find(tree, &name);
    if (node == NULL) {
        return;
    }

    if (type == ZOO_DELETED_EVENT) {
        ngx_registry_zookeeper_gone(node);
        return;
    }

    if (type == ZOO_CHANGED_EVENT) {
        what = NGX_REGISTRY_ZOOKEEPER_DATA;

    } else if (type == ZOO_CHILD_EVENT && node->levels) {
        what = NGX_REGISTRY_ZOOKEEPER_CHILDREN;

    } else {
        what = NGX_REGISTRY_ZOOKEEPER_BOTH;
    }

    ngx_registry_zookeeper_want(node, what,
                                tree->listing ? &tree->changed : &tree->unread);
}


/*
 * Accounts for an answer and deals with its error.  Returns the tree if the
 * caller has a result to use, and must then see whether the listing is over.
 */

static ngx_registry_zookeeper_tree_t *
ngx_registry_zookeeper_answer(ngx_registry_zookeeper_node_t *node, int rc)
{
    ngx_registry_zookeeper_tree_t  *tree;

    tree = node->tree;

    node->pending--;
    tree->forest->pending--;

    if (!ngx_queue_empty(&tree->forest->turns)) {
        ngx_post_event(&tree->forest->sender, &ngx_posted_events);
    }

    if (node->dropped) {
        if (node->pending == 0) {
            ngx_free(node);
        }

        return NULL;
    }

    tree->pending--;

    if (rc == ZOK) {
        return tree;
    }

    if (ngx_registry_zookeeper_lost(tree->forest->client, rc)) {
        ngx_registry_zookeeper_tree_stop(tree);
        return NULL;
    }

    if (rc == ZNONODE) {
        ngx_registry_zookeeper_gone(node);

    } else if (rc == ZNOAUTH && node != tree->root) {
        ngx_registry_zookeeper_deny(node);

    } else {
        ngx_registry_zookeeper_tree_fail(tree, node, rc);
    }

    ngx_registry_zookeeper_tree_listed(tree);

    return NULL;
}


static void
ngx_registry_zookeeper_on_data(int rc, const char *value, int len,
    const struct Stat *stat, const void *data)
{
    ngx_str_t                       text;
    ngx_registry_zookeeper_node_t  *node;
    ngx_registry_zookeeper_tree_t  *tree;

    node = (ngx_registry_zookeeper_node_t *) data;

    tree = ngx_registry_zookeeper_answer(node, rc);
    if (tree == NULL) {
        return;
    }

    /* null data has the length -1 */

    text.len = (len > 0) ? (size_t) len : 0;
    text.data = (u_char *) (text.len ? value : "");

    /* the watch on its children may have been used up meanwhile */

    if (node->read && node->levels && ngx_registry_zookeeper_lapsed(node, stat))
    {
        ngx_registry_zookeeper_want(node, NGX_REGISTRY_ZOOKEEPER_CHILDREN,
                                    tree->listing ? &tree->changed
                                                  : &tree->unread);
    }

    node->read = 1;
    node->born = stat->czxid;
    node->aversion = stat->aversion;

    ngx_registry_zookeeper_read(node, &text, stat);
    ngx_registry_zookeeper_tree_listed(tree);
}


static void
ngx_registry_zookeeper_on_children(int rc, const struct String_vector *names,
    const void *data)
{
    ngx_registry_zookeeper_node_t  *node;
    ngx_registry_zookeeper_tree_t  *tree;

    node = (ngx_registry_zookeeper_node_t *) data;

    tree = ngx_registry_zookeeper_answer(node, rc);
    if (tree == NULL) {
        return;
    }

    if (ngx_registry_zookeeper_adopt(node, names) != NGX_OK) {
        ngx_registry_zookeeper_tree_fail(tree, node, ZSYSTEMERROR);
        return;
    }

    ngx_registry_zookeeper_prune(node);
    ngx_registry_zookeeper_tree_listed(tree);
}


static void
ngx_registry_zookeeper_on_exists(int rc, const struct Stat *stat,
    const void *data)
{
    ngx_registry_zookeeper_node_t  *node;

    node = (ngx_registry_zookeeper_node_t *) data;

    /* of all requests, only this one leaves a watch on a missing node */

    if (rc == ZNONODE && !node->read) {
        (void) ngx_registry_zookeeper_answer(node, ZOK);
        return;
    }

    if (ngx_registry_zookeeper_answer(node, rc) == NULL) {
        return;
    }

    if (!node->read || ngx_registry_zookeeper_lapsed(node, stat)) {
        ngx_registry_zookeeper_want(node, NGX_REGISTRY_ZOOKEEPER_BOTH,
                                    &node->tree->unread);
    }
}


static void
ngx_registry_zookeeper_read(ngx_registry_zookeeper_node_t *node,
    ngx_str_t *value, const struct Stat *stat)
{
    ngx_registry_item_t  item;

    /* an empty permanent node above the last level is only a folder */

    if (node->levels && value->len == 0 && stat->ephemeralOwner == 0) {
        ngx_registry_zookeeper_retract(node);
        return;
    }

    if (node->czxid && node->czxid != stat->czxid) {
        ngx_registry_zookeeper_retract(node);
    }

    if (node->reported && node->mzxid == stat->mzxid) {
        return;
    }

    node->czxid = stat->czxid;
    node->mzxid = stat->mzxid;

    ngx_memzero(&item, sizeof(ngx_registry_item_t));

    item.created = stat->czxid;
    item.ephemeral = (stat->ephemeralOwner != 0);
    item.too_large = (value->len > NGX_REGISTRY_MAX_VALUE);

    item.value.data = value->data;
    item.value.len = item.too_large ? 0 : value->len;

    node->tree->readable += (node->levels == 0);

    ngx_registry_zookeeper_report(node, &item);
}


/* a child that was denied, or is not read yet, has no watch of its own */

static void
ngx_registry_zookeeper_prune(ngx_registry_zookeeper_node_t *parent)
{
    ngx_queue_t                    *q, *next;
    ngx_registry_zookeeper_node_t  *node;

    for (q = ngx_queue_head(&parent->children);
         q != ngx_queue_sentinel(&parent->children);
         q = next)
    {
        next = ngx_queue_next(q);
        node = ngx_queue_data(q, ngx_registry_zookeeper_node_t, sibling);

        if (node->seen) {
            node->seen = 0;

        } else {
            ngx_registry_zookeeper_gone(node);
        }
    }
}


static void
ngx_registry_zookeeper_deny(ngx_registry_zookeeper_node_t *node)
{
    ngx_registry_item_t             item;
    ngx_registry_zookeeper_tree_t  *tree;

    tree = node->tree;

    /* only a listing tells a hidden node from the loss of every right */

    if (node->read && !tree->listing) {
        ngx_registry_zookeeper_tree_start(tree, tree->forest, tree->feed);
        return;
    }

    ngx_registry_zookeeper_want(node, NGX_REGISTRY_ZOOKEEPER_BOTH,
                                &tree->denied);

    if (node->reported && node->mzxid == -1) {
        return;
    }

    node->mzxid = -1;

    ngx_memzero(&item, sizeof(ngx_registry_item_t));
    ngx_str_set(&item.value, "");

    item.unreadable = 1;

    ngx_registry_zookeeper_report(node, &item);
}


static void
ngx_registry_zookeeper_gone(ngx_registry_zookeeper_node_t *node)
{
    ngx_registry_zookeeper_tree_t  *tree;

    tree = node->tree;

    if (tree->listing) {
        ngx_registry_zookeeper_want(node, NGX_REGISTRY_ZOOKEEPER_BOTH,
                                    &tree->changed);
        return;
    }

    if (node != tree->root) {
        ngx_registry_zookeeper_drop(node, 1);
        return;
    }

    while (!ngx_queue_empty(&node->children)) {
        ngx_registry_zookeeper_drop(
                         ngx_registry_zookeeper_first(&node->children, sibling),
                         1);
    }

    ngx_registry_zookeeper_retract(node);
    node->read = 0;
    ngx_registry_zookeeper_want(node, NGX_REGISTRY_ZOOKEEPER_EXISTS,
                                &tree->unread);

    node->wanted = NGX_REGISTRY_ZOOKEEPER_EXISTS;
}
