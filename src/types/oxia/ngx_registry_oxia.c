
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/oxia/ngx_registry_oxia.h>


static ngx_int_t ngx_registry_oxia_init_conf(ngx_conf_t *cf,
    ngx_registry_t *registry);
static void ngx_registry_oxia_connect(ngx_registry_link_t *link);
static void ngx_registry_oxia_subscribe(ngx_registry_feed_t *feed);
static ngx_uint_t ngx_registry_oxia_waiting(ngx_registry_feed_t *feed);
static void ngx_registry_oxia_ping(ngx_registry_link_t *link);
static void ngx_registry_oxia_pinged(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);
static void ngx_registry_oxia_disconnect(ngx_registry_link_t *link);


static const char  *ngx_registry_oxia_schemes[] = {
    "", "tls", "http", "https", NULL
};


static ngx_command_t  ngx_registry_oxia_commands[] = {

    { ngx_string("namespace"),
      NGX_CONF_TAKE1,
      ngx_registry_text_slot,
      0,
      offsetof(ngx_registry_oxia_conf_t, name_space),
      NULL },

      ngx_null_command
};


const ngx_registry_type_t  ngx_registry_oxia_type = {
    .name = ngx_string("oxia"),
    .flags = NGX_REGISTRY_HAS_SERVER|NGX_REGISTRY_HAS_TOKEN|NGX_REGISTRY_HAS_SSL
             |NGX_REGISTRY_HAS_EPHEMERAL|NGX_REGISTRY_HAS_LEADER
             |NGX_REGISTRY_HAS_SELECT|NGX_REGISTRY_HAS_ANNOUNCE
             |NGX_REGISTRY_HAS_ELECT|NGX_REGISTRY_HAS_RULES,
    .schemes = ngx_registry_oxia_schemes,
    .default_port = 6648,
    .commands = ngx_registry_oxia_commands,
    .conf_size = sizeof(ngx_registry_oxia_conf_t),
    .link_size = sizeof(ngx_registry_oxia_t),
    .feed_size = sizeof(ngx_registry_oxia_feed_t),
    .init_conf = ngx_registry_oxia_init_conf,
    .connect = ngx_registry_oxia_connect,
    .subscribe = ngx_registry_oxia_subscribe,
    .waiting = ngx_registry_oxia_waiting,
    .ping = ngx_registry_oxia_ping,
    .disconnect = ngx_registry_oxia_disconnect,

    .publisher = &ngx_registry_oxia_publisher
};


static ngx_int_t
ngx_registry_oxia_init_conf(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_registry_oxia_conf_t  *conf = registry->type_conf;

    ngx_uint_t              i;
    ngx_registry_server_t  *servers;

    if (conf->name_space.len == 0) {
        ngx_str_set(&conf->name_space, "default");
    }

    registry->identity[0] = conf->name_space;

    servers = registry->servers.elts;

    for (i = 0; i < registry->servers.nelts; i++) {

        if (servers[i].path.len) {
            return ngx_registry_conf_error(cf->log, &servers[i].place,
                                           "server \"%V\" has a path; name a "
                                           "namespace with \"namespace\"",
                                           &servers[i].text);
        }
    }

    return NGX_OK;
}


static void
ngx_registry_oxia_connect(ngx_registry_link_t *link)
{
    ngx_registry_oxia_t  *oxia = link->data;

    ngx_memzero(oxia, sizeof(ngx_registry_oxia_t));

    oxia->link = link;

    ngx_queue_init(&oxia->feeds);
    ngx_queue_init(&oxia->wanted);

    ngx_registry_oxia_client_init(&oxia->seed, link, NULL);
    ngx_registry_oxia_shards_start(oxia);
}


static void
ngx_registry_oxia_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_oxia_t       *oxia = feed->link->data;
    ngx_registry_oxia_feed_t  *ef = feed->data;

    uint64_t  hash;

    if (ef->feed == NULL) {
        hash = ngx_registry_hash_bytes(feed->path.data, feed->path.len, 0);

        if (ngx_registry_hash_insert(&oxia->paths, &ef->node, hash) != NGX_OK) {
            ngx_registry_feed_failed(feed, "out of memory");
            return;
        }

        ef->feed = feed;
        oxia->longest = ngx_max(oxia->longest, feed->path.len);

        ngx_queue_insert_tail(&oxia->feeds, &ef->queue);
    }

    ngx_registry_oxia_list(ef);
}


/* every change in the namespace comes by, so this must not try each feed */

ngx_registry_oxia_feed_t *
ngx_registry_oxia_covering(ngx_registry_oxia_t *oxia, ngx_str_t *key,
    ngx_registry_oxia_feed_t *ef)
{
    ngx_str_t                  head;
    ngx_registry_hash_node_t  *node;

    head.data = key->data;
    head.len = ef ? ef->feed->path.len : 0;

    node = ef ? ngx_registry_hash_next(&ef->node) : NULL;

    for ( ;; ) {

        for ( /* void */ ; node; node = ngx_registry_hash_next(node)) {
            ef = ngx_registry_container(node, ngx_registry_oxia_feed_t, node);

            if (ngx_registry_str_eq(&ef->feed->path, &head)) {
                return ef;
            }
        }

        if (++head.len > ngx_min(key->len, oxia->longest)) {
            return NULL;
        }

        if (ngx_registry_path_covers(&head, key)) {
            node = ngx_registry_hash_first(&oxia->paths,
                              ngx_registry_hash_bytes(head.data, head.len, 0));
        }
    }
}


static ngx_uint_t
ngx_registry_oxia_waiting(ngx_registry_feed_t *feed)
{
    ngx_registry_oxia_feed_t *ef = feed->data;

    return ef->wanted;
}


/* the seed may lead no shard, but its silence would hide a leader's move */

static void
ngx_registry_oxia_ping(ngx_registry_link_t *link)
{
    ngx_registry_oxia_t  *oxia = link->data;

    ngx_queue_t                  *q;
    NgxRegistryOxia__Empty        request;
    ngx_registry_oxia_shard_t    *shard;
    ngx_registry_grpc_options_t   options;

    if (oxia->unanswered || oxia->behind) {
        return;
    }

    oxia->unanswered = 1;

    ngx_registry_oxia__empty__init(&request);
    ngx_registry_oxia_options(&options, "/grpc.health.v1.Health/Check",
                              &request.base,
                              &ngx_registry_oxia__empty__descriptor, oxia);
    options.done = ngx_registry_oxia_pinged;

    ngx_registry_oxia_call(&oxia->seed, &oxia->ping, &options);

    ngx_registry_queue_each(q, &oxia->shards) {
        shard = ngx_registry_oxia_shard_at(q);

        /* a reply that is still arriving may be of a huge value */

        if (ngx_registry_grpc_busy(&shard->read)
            && ngx_current_msec - shard->read.heard
               < link->registry->session_timeout / 20)
        {
            continue;
        }

        shard->pinged = 1;
        oxia->unanswered++;

        ngx_registry_oxia_read(shard);
    }
}


static void
ngx_registry_oxia_pinged(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_oxia_t  *oxia = call->data;

    /* any answer shows that the connection is alive */

    if (status->code == NGX_REGISTRY_GRPC_NO_ANSWER) {
        ngx_registry_link_failed(oxia->link, "%s", status->cause);
        return;
    }

    ngx_registry_oxia_answered(oxia);
}


void
ngx_registry_oxia_answered(ngx_registry_oxia_t *oxia)
{
    if (--oxia->unanswered == 0 && oxia->behind == 0 && oxia->stale == 0) {
        oxia->troubled = 0;
        ngx_registry_link_contact(oxia->link);
    }
}


static void
ngx_registry_oxia_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_oxia_t  *oxia = link->data;

    ngx_queue_t               *q;
    ngx_registry_oxia_feed_t  *ef;

    ngx_registry_grpc_close(&oxia->seed.grpc);

    ngx_registry_oxia_list_close(oxia);
    ngx_registry_oxia_shards_close(oxia);
    ngx_registry_hash_free(&oxia->paths);

    ngx_registry_queue_each(q, &oxia->feeds) {
        ef = ngx_queue_data(q, ngx_registry_oxia_feed_t, queue);

        ef->feed = NULL;
        ef->wanted = 0;
        ef->stale = 0;
    }
}
