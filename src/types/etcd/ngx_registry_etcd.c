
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
             |NGX_REGISTRY_HAS_ELECT|NGX_REGISTRY_HAS_PROTOCOL
             |NGX_REGISTRY_HAS_RULES,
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

    ngx_queue_init(&etcd->feeds);

    ngx_registry_etcd_list_init(etcd);
    ngx_registry_etcd_call_init(&etcd->client, &etcd->ping,
                                &ngx_registry_etcd_range_method,
                                ngx_registry_etcd_pinged, etcd);

    ngx_registry_etcd_client_open(&etcd->client, link,
                                  NGX_REGISTRY_ETCD_CONNECTIONS);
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
    NgxRegistryEtcd__Range     range;
    ngx_registry_etcd_span_t   span;
    ngx_registry_etcd_feed_t  *ef;

    if (ngx_registry_etcd_call_busy(&etcd->ping)) {
        return;
    }

    ngx_str_set(&path, "");

    if (!ngx_queue_empty(&etcd->feeds)) {
        ef = ngx_queue_data(ngx_queue_head(&etcd->feeds),
                            ngx_registry_etcd_feed_t, queue);
        path = ef->feed->path;
    }

    ngx_registry_etcd_below(&span, &path);

    ngx_registry_etcd__range__init(&range);
    ngx_registry_etcd_set(range, key, span.key);
    ngx_registry_etcd_set(range, count_only, 1);

    ngx_registry_etcd_call(&etcd->ping, &range.base);
}


static void
ngx_registry_etcd_pinged(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_etcd_t  *etcd = call->data;

    /* a proxy's refusal shows nothing of etcd */

    if (result->code != NGX_REGISTRY_GRPC_OK
        && (result->code != NGX_REGISTRY_GRPC_PERMISSION_DENIED
            || !ngx_registry_etcd_said(result->cause)))
    {
        ngx_registry_etcd_fail(&etcd->client, NULL, result->cause);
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

    ngx_registry_etcd_client_close(&etcd->client);

    ngx_registry_etcd_watch_close(etcd);
    ngx_registry_etcd_list_close(etcd);
    ngx_registry_etcd_call_cancel(&etcd->ping);

    while (!ngx_queue_empty(&etcd->feeds)) {
        q = ngx_queue_head(&etcd->feeds);

        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it relinks */
        ngx_queue_remove(q);

        ef = ngx_queue_data(q, ngx_registry_etcd_feed_t, queue);
        ef->feed = NULL;
    }
}


/*
 * One range holds the path and all below it.  It also holds siblings such
 * as "path-2", which whoever reads it must leave out.
 */

void
ngx_registry_etcd_span(ngx_registry_etcd_span_t *span,
    ngx_registry_etcd_feed_t *ef)
{
    ngx_str_t  path;

    path = ef->feed->path;

    if (path.len == 1 && path.data[0] == '/') {
        path.len = 0;
    }

    ngx_registry_etcd_below(span, &path);

    if (path.len && !ef->narrow) {
        span->key.len--;
    }
}
