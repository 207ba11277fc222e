
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/zookeeper/ngx_registry_zookeeper_tree.h>


typedef struct {
    ngx_registry_zookeeper_client_t  client;
    ngx_registry_zookeeper_forest_t  forest;
} ngx_registry_zookeeper_link_t;


static ngx_int_t ngx_registry_zookeeper_init_conf(ngx_conf_t *cf,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_zookeeper_init_watch(ngx_log_t *log,
    ngx_registry_watch_t *watch);
static void ngx_registry_zookeeper_connect(ngx_registry_link_t *link);
static void ngx_registry_zookeeper_connected(
    ngx_registry_zookeeper_client_t *client, const char *error);
static void ngx_registry_zookeeper_subscribe(ngx_registry_feed_t *feed);
static ngx_uint_t ngx_registry_zookeeper_waiting(ngx_registry_feed_t *feed);
static void ngx_registry_zookeeper_ping(ngx_registry_link_t *link);
static void ngx_registry_zookeeper_pinged(int rc, const char *value,
    const void *data);
static void ngx_registry_zookeeper_disconnect(ngx_registry_link_t *link);


static const char  *ngx_registry_zookeeper_schemes[] = { "", NULL };


static const ngx_registry_type_t  ngx_registry_zookeeper_type = {
    .name = ngx_string("zookeeper"),
    .flags = NGX_REGISTRY_HAS_SERVER|NGX_REGISTRY_HAS_USER
             |NGX_REGISTRY_HAS_EPHEMERAL|NGX_REGISTRY_HAS_LEADER
             |NGX_REGISTRY_HAS_SELECT|NGX_REGISTRY_HAS_ANNOUNCE
             |NGX_REGISTRY_HAS_ELECT|NGX_REGISTRY_HAS_RULES,

    .schemes = ngx_registry_zookeeper_schemes,
    .default_port = 2181,

    .link_size = sizeof(ngx_registry_zookeeper_link_t),
    .feed_size = sizeof(ngx_registry_zookeeper_tree_t),

    .init_conf = ngx_registry_zookeeper_init_conf,
    .init_watch = ngx_registry_zookeeper_init_watch,

    .connect = ngx_registry_zookeeper_connect,
    .subscribe = ngx_registry_zookeeper_subscribe,
    .waiting = ngx_registry_zookeeper_waiting,
    .ping = ngx_registry_zookeeper_ping,
    .disconnect = ngx_registry_zookeeper_disconnect,

    .publisher = &ngx_registry_zookeeper_publisher
};


static ngx_registry_module_ctx_t  ngx_registry_zookeeper_module_ctx = {
    { ngx_string("registry_zookeeper"), NULL, NULL },
    &ngx_registry_zookeeper_type
};


ngx_module_t  ngx_registry_zookeeper_module = {
    NGX_MODULE_V1,
    &ngx_registry_zookeeper_module_ctx,    /* module context */
    NULL,                                  /* module directives */
    NGX_CORE_MODULE,                       /* module type */
    NULL,                                  /* init master */
    NULL,                                  /* init module */
    NULL,                                  /* init process */
    NULL,                                  /* init thread */
    NULL,                                  /* exit thread */
    NULL,                                  /* exit process */
    NULL,                                  /* exit master */
    NGX_MODULE_V1_PADDING
};


static ngx_int_t
ngx_registry_zookeeper_init_conf(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_uint_t              i;
    ngx_registry_server_t  *server;

    if (registry->user.len && registry->password.path.len == 0) {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "registry \"%V\" has a \"user\" but no "
                                       "\"password_file\"", &registry->name);
    }

    server = registry->servers.elts;

    for (i = 0; i < registry->servers.nelts; i++) {

        if (server[i].path.len
            && !ngx_registry_zookeeper_valid_path(&server[i].path))
        {
            return ngx_registry_conf_error(cf->log, &server[i].place,
                                           "invalid ZooKeeper chroot \"%V\"",
                                           &server[i].path);
        }

        if (!ngx_registry_str_eq(&server[i].path, &server[0].path)) {
            return ngx_registry_conf_error(cf->log, &server[i].place,
                                           "servers \"%V\" and \"%V\" differ "
                                           "in their chroot",
                                           &server[0].text, &server[i].text);
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_zookeeper_init_watch(ngx_log_t *log, ngx_registry_watch_t *watch)
{
    ngx_str_t  *path;

    path = &watch->policy.path;

    if (!ngx_registry_zookeeper_valid_path(path)) {
        return ngx_registry_conf_error(log, &watch->place,
                                       "invalid ZooKeeper path \"%V\": it must "
                                       "start with \"/\", and no name in it "
                                       "may be empty, \".\" or \"..\"", path);
    }

    return NGX_OK;
}


static void
ngx_registry_zookeeper_connect(ngx_registry_link_t *link)
{
    ngx_registry_zookeeper_link_t  *zk = link->data;

    ngx_registry_zookeeper_init(&zk->client, link,
                                ngx_registry_zookeeper_connected, zk);
    ngx_registry_zookeeper_forest_init(&zk->forest, &zk->client);

    if (ngx_registry_zookeeper_open(&zk->client, NULL) != NGX_OK) {
        ngx_registry_link_failed(link, "out of memory");
    }
}


static void
ngx_registry_zookeeper_connected(ngx_registry_zookeeper_client_t *client,
    const char *error)
{
    if (error) {
        ngx_registry_link_failed(client->link, "%s", error);
        return;
    }

    ngx_registry_link_up(client->link);
}


static void
ngx_registry_zookeeper_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_zookeeper_link_t  *zk = feed->link->data;

    if (!zk->client.ready) {
        return;
    }

    if (ngx_registry_zookeeper_auth(&zk->client) != NGX_OK) {
        ngx_registry_link_failed(feed->link, "cannot send the password");
        return;
    }

    ngx_registry_zookeeper_tree_start(feed->data, &zk->forest, feed);
}


static ngx_uint_t
ngx_registry_zookeeper_waiting(ngx_registry_feed_t *feed)
{
    ngx_registry_zookeeper_tree_t *tree = feed->data;

    /* it has more to ask, while other trees hold places in the window */

    return tree->root && tree->waiting && tree->pending < tree->forest->pending;
}


/* a sync passes through the leader, and is answered after earlier events */

static void
ngx_registry_zookeeper_ping(ngx_registry_link_t *link)
{
    ngx_registry_zookeeper_link_t  *zk = link->data;

    if (!zk->client.ready) {
        return;
    }

    if (ngx_registry_zookeeper_auth(&zk->client) != NGX_OK
        || zoo_async(zk->client.handle, "/", ngx_registry_zookeeper_pinged,
                     link)
           != ZOK)
    {
        ngx_registry_link_failed(link, "cannot send a request");
        return;
    }

    ngx_registry_zookeeper_flush(&zk->client);
    ngx_registry_zookeeper_forest_retry(&zk->forest);
    ngx_registry_zookeeper_forest_audit(&zk->forest);
}


static void
ngx_registry_zookeeper_pinged(int rc, const char *value, const void *data)
{
    if (rc == ZOK) {
        ngx_registry_link_contact((ngx_registry_link_t *) data);
    }
}


static void
ngx_registry_zookeeper_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_zookeeper_link_t  *zk = link->data;

    ngx_registry_zookeeper_forest_stop(&zk->forest);
    ngx_registry_zookeeper_close(&zk->client, 0);
}
