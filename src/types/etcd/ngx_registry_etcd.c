
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/etcd/ngx_registry_etcd.h>


static void ngx_registry_etcd_connect(ngx_registry_link_t *link);
static void ngx_registry_etcd_subscribe(ngx_registry_feed_t *feed);
static ngx_uint_t ngx_registry_etcd_waiting(ngx_registry_feed_t *feed);
static void ngx_registry_etcd_ping(ngx_registry_link_t *link);
static void ngx_registry_etcd_pinged(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);
static void ngx_registry_etcd_disconnect(ngx_registry_link_t *link);


static const char  *ngx_registry_etcd_schemes[] = { "http", "https", NULL };


const ngx_registry_type_t  ngx_registry_etcd_type = {
    .name = ngx_string("etcd"),
    .flags = NGX_REGISTRY_HAS_SERVER|NGX_REGISTRY_HAS_USER|NGX_REGISTRY_HAS_SSL
             |NGX_REGISTRY_HAS_EPHEMERAL|NGX_REGISTRY_HAS_LEADER
             |NGX_REGISTRY_HAS_SELECT|NGX_REGISTRY_HAS_ANNOUNCE
             |NGX_REGISTRY_HAS_ELECT,
    .schemes = ngx_registry_etcd_schemes,
    .default_port = 2379,
    .link_size = sizeof(ngx_registry_etcd_t),
    .feed_size = sizeof(ngx_registry_etcd_feed_t),
    .connect = ngx_registry_etcd_connect,
    .subscribe = ngx_registry_etcd_subscribe,
    .waiting = ngx_registry_etcd_waiting,
    .ping = ngx_registry_etcd_ping,
    .disconnect = ngx_registry_etcd_disconnect,

    .publisher = &ngx_registry_etcd_publisher
};


static void
ngx_registry_etcd_connect(ngx_registry_link_t *link)
{
    ngx_registry_etcd_t  *etcd = link->data;

    ngx_memzero(etcd, sizeof(ngx_registry_etcd_t));

    etcd->link = link;

    ngx_queue_init(&etcd->parked);
    ngx_queue_init(&etcd->feeds);

    ngx_registry_curl_init(&etcd->client, &link->origin,
                           NGX_REGISTRY_ETCD_CONNECTIONS);
    ngx_registry_etcd_list_init(etcd);
    ngx_registry_etcd_call_init(etcd, &etcd->ping, "/v3/kv/range",
                                ngx_registry_etcd_pinged, NULL);

    ngx_registry_etcd_login(etcd);
    ngx_registry_etcd_ping(link);
}


static void
ngx_registry_etcd_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_etcd_t       *etcd = feed->link->data;
    ngx_registry_etcd_feed_t  *ef = feed->data;

    if (ef->feed == NULL) {
        ef->feed = feed;
        ngx_queue_insert_tail(&etcd->feeds, &ef->queue);
    }

    ef->retried = 0;

    ngx_registry_etcd_list(ef);
}


static ngx_uint_t
ngx_registry_etcd_waiting(ngx_registry_feed_t *feed)
{
    ngx_registry_etcd_feed_t *ef = feed->data;

    return ef->wanted;
}


/*
 * A member without quorum still reports a watch's progress, but fails a
 * linearizable read.  It checks permissions after quorum, so any key does;
 * a watched one keeps refusals out of etcd's metrics.
 */

static void
ngx_registry_etcd_ping(ngx_registry_link_t *link)
{
    ngx_registry_etcd_t  *etcd = link->data;

    ngx_str_t                  path;
    ngx_registry_buf_t        *b;
    ngx_registry_etcd_feed_t  *ef;

    static ngx_str_t           slash = ngx_string("/");

    if (ngx_registry_etcd_call_busy(&etcd->ping)) {
        return;
    }

    ngx_str_set(&path, "");

    if (!ngx_queue_empty(&etcd->feeds)) {
        ef = ngx_queue_data(ngx_queue_head(&etcd->feeds),
                            ngx_registry_etcd_feed_t, queue);
        path = ef->feed->path;
    }

    b = &etcd->ping.body;

    ngx_registry_buf_reset(b);
    ngx_registry_etcd_printf(b, "{");
    ngx_registry_etcd_bytes(b, "key", &path, &slash);
    ngx_registry_etcd_printf(b, ",\"count_only\":true}");

    ngx_registry_etcd_call(&etcd->ping);
}


static void
ngx_registry_etcd_pinged(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_etcd_t  *etcd = call->etcd;

    if (result->code != NGX_REGISTRY_ETCD_OK
        && result->code != NGX_REGISTRY_ETCD_PERMISSION_DENIED)
    {
        ngx_registry_etcd_fail(etcd, NULL, result->cause);
        return;
    }

    if (!etcd->up) {
        etcd->up = 1;
        ngx_registry_link_up(etcd->link);
        return;
    }

    ngx_registry_etcd_watch_ping(etcd, result->revision);
}


static void
ngx_registry_etcd_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_etcd_t  *etcd = link->data;

    ngx_queue_t               *q;
    ngx_registry_etcd_feed_t  *ef;

    ngx_registry_curl_close(&etcd->client);

    ngx_registry_etcd_watch_close(etcd);
    ngx_registry_etcd_list_close(etcd);
    ngx_registry_etcd_call_cancel(&etcd->ping);
    ngx_registry_etcd_call_cancel(&etcd->login);
    ngx_registry_buf_free(&etcd->token);

    while (!ngx_queue_empty(&etcd->feeds)) {
        q = ngx_queue_head(&etcd->feeds);

        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it relinks */
        ngx_queue_remove(q);

        ef = ngx_queue_data(q, ngx_registry_etcd_feed_t, queue);
        ef->feed = NULL;
    }
}


void
ngx_registry_etcd_fail(ngx_registry_etcd_t *etcd, const char *what,
    const char *cause)
{
    if (etcd->failed) {
        return;
    }

    etcd->failed = 1;

    if (what) {
        ngx_registry_link_failed(etcd->link, "%s failed: %s", what, cause);

    } else {
        ngx_registry_link_failed(etcd->link, "%s", cause);
    }

    ngx_registry_curl_close(&etcd->client);
}
