
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/consul/ngx_registry_consul_parse.h>
#include <types/rest/ngx_registry_rest.h>


/*
 * An agent takes 200 connections from one address, and two watchers overlap
 * on a reload.  Paths beyond these are polled.
 */
#define NGX_REGISTRY_CONSUL_BLOCKING  64
#define NGX_REGISTRY_CONSUL_POLLING   4

/* the least time between two queries of a path that keeps changing */
#define NGX_REGISTRY_CONSUL_GAP       50

#define ngx_registry_consul_is_kv(path)  ((path)->data[0] == '/')


typedef struct {
    ngx_str_t                     datacenter;
} ngx_registry_consul_conf_t;


typedef struct {
    ngx_registry_curl_t           blocking;
    ngx_registry_curl_t           polling;
    ngx_registry_curl_request_t   ping;
    ngx_queue_t                   feeds;
    ngx_uint_t                    nfeeds;
    ngx_uint_t                    up;         /* unsigned  up:1; */
} ngx_registry_consul_t;


typedef struct {
    ngx_queue_t                   queue;
    ngx_registry_curl_request_t   request;
    ngx_event_t                   timer;
    ngx_msec_t                    asked;
    uint64_t                      index;      /* 0: do not block */
    uint64_t                      digest;     /* of the last listing */
    unsigned                      queued:1;
    unsigned                      blocks:1;
    unsigned                      listed:1;
} ngx_registry_consul_feed_t;


static ngx_int_t ngx_registry_consul_init_conf(ngx_conf_t *cf,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_consul_init_watch(ngx_log_t *log,
    ngx_registry_watch_t *watch);
static const char *ngx_registry_consul_kv_only(ngx_registry_policy_t *policy);
static void ngx_registry_consul_connect(ngx_registry_link_t *link);
static void ngx_registry_consul_disconnect(ngx_registry_link_t *link);
static void ngx_registry_consul_ping(ngx_registry_link_t *link);
static void ngx_registry_consul_pinged(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_consul_send(ngx_registry_curl_t *client,
    ngx_registry_curl_request_t *r, ngx_registry_curl_options_t *options,
    ngx_registry_buf_t *uri);
static void ngx_registry_consul_subscribe(ngx_registry_feed_t *feed);
static ngx_uint_t ngx_registry_consul_waiting(ngx_registry_feed_t *feed);
static void ngx_registry_consul_query(ngx_event_t *ev);
static void ngx_registry_consul_uri(ngx_registry_buf_t *uri, ngx_str_t *path);
static void ngx_registry_consul_answered(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static ngx_int_t ngx_registry_consul_list(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply);
static ngx_int_t ngx_registry_consul_read(ngx_registry_feed_t *feed,
    ngx_registry_rest_out_t *out, ngx_registry_json_t *root);
static void ngx_registry_consul_schedule(ngx_registry_feed_t *feed,
    uint64_t index);


static ngx_command_t  ngx_registry_consul_commands[] = {

    { ngx_string("datacenter"),
      NGX_CONF_TAKE1,
      ngx_registry_text_slot,
      0,
      offsetof(ngx_registry_consul_conf_t, datacenter),
      NULL },

      ngx_null_command
};


const ngx_registry_type_t  ngx_registry_consul_type = {
    .name = ngx_string("consul"),
    .flags = NGX_REGISTRY_HAS_SERVER|NGX_REGISTRY_HAS_POLL
             |NGX_REGISTRY_HAS_TOKEN|NGX_REGISTRY_HAS_SSL
             |NGX_REGISTRY_HAS_EPHEMERAL|NGX_REGISTRY_HAS_LEADER
             |NGX_REGISTRY_HAS_SELECT,
    .schemes = ngx_registry_rest_schemes,
    .default_port = 8500,
    .commands = ngx_registry_consul_commands,
    .conf_size = sizeof(ngx_registry_consul_conf_t),
    .link_size = sizeof(ngx_registry_consul_t),
    .feed_size = sizeof(ngx_registry_consul_feed_t),
    .init_conf = ngx_registry_consul_init_conf,
    .init_watch = ngx_registry_consul_init_watch,
    .connect = ngx_registry_consul_connect,
    .subscribe = ngx_registry_consul_subscribe,
    .waiting = ngx_registry_consul_waiting,
    .ping = ngx_registry_consul_ping,
    .disconnect = ngx_registry_consul_disconnect
};


static ngx_int_t
ngx_registry_consul_init_conf(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_registry_consul_conf_t  *conf = registry->type_conf;

    registry->identity[1] = conf->datacenter;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_consul_init_watch(ngx_log_t *log, ngx_registry_watch_t *watch)
{
    ngx_str_t   *path;
    const char  *parameter;

    path = &watch->policy.path;

    if (ngx_registry_consul_is_kv(path)) {

        /* Consul redirects these to another path */

        if (ngx_strstr(path->data, "//")
            || ngx_strstr(path->data, "/./")
            || ngx_strstr(path->data, "/../"))
        {
            return ngx_registry_conf_error(log, &watch->place,
                                           "invalid KV path \"%V\"", path);
        }

        return NGX_OK;
    }

    if (ngx_strchr(path->data, '/')) {
        return ngx_registry_conf_error(log, &watch->place,
                                       "invalid service name \"%V\": a KV "
                                       "path starts with \"/\"", path);
    }

    parameter = ngx_registry_consul_kv_only(&watch->policy);

    if (parameter) {
        return ngx_registry_conf_error(log, &watch->place,
                                       "\"%s\" needs a KV path, and \"%V\" is "
                                       "a service", parameter, path);
    }

    return NGX_OK;
}


static const char *
ngx_registry_consul_kv_only(ngx_registry_policy_t *policy)
{
    if (policy->ephemeral_only) {
        return "ephemeral_only";
    }

    if (policy->leader) {
        return "leader";
    }

    return policy->select ? "select" : NULL;
}


static void
ngx_registry_consul_connect(ngx_registry_link_t *link)
{
    ngx_registry_consul_t  *consul = link->data;

    ngx_registry_curl_init(&consul->blocking, &link->origin,
                           NGX_REGISTRY_CONSUL_BLOCKING);
    ngx_registry_curl_init(&consul->polling, &link->origin,
                           NGX_REGISTRY_CONSUL_POLLING);
    ngx_queue_init(&consul->feeds);

    consul->nfeeds = 0;
    consul->up = 0;

    ngx_registry_consul_ping(link);
}


static void
ngx_registry_consul_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_consul_t  *consul = link->data;

    ngx_queue_t                 *q;
    ngx_registry_consul_feed_t  *f;

    for (q = ngx_queue_head(&consul->feeds);
         q != ngx_queue_sentinel(&consul->feeds);
         q = ngx_queue_next(q))
    {
        f = ngx_queue_data(q, ngx_registry_consul_feed_t, queue);

        ngx_registry_timer_stop(&f->timer);
        f->queued = 0;
    }

    ngx_registry_curl_close(&consul->blocking);
    ngx_registry_curl_close(&consul->polling);
}


/* unlike /v1/status/leader, this checks the token and reaches the leader */

static void
ngx_registry_consul_ping(ngx_registry_link_t *link)
{
    ngx_registry_consul_t  *consul = link->data;

    ngx_registry_buf_t           uri;
    ngx_registry_curl_options_t  options;

    if (ngx_registry_curl_busy(&consul->ping)) {
        return;
    }

    ngx_registry_buf_init(&uri, NGX_REGISTRY_REST_MAX_URI);
    ngx_registry_buf_literal(&uri, "/v1/health/service/consul");

    ngx_registry_rest_options(&options, link, ngx_registry_consul_pinged, link);
    ngx_registry_consul_send(&consul->polling, &consul->ping, &options, &uri);
}


static void
ngx_registry_consul_pinged(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_link_t  *link = r->data;

    ngx_str_t               index;
    ngx_registry_consul_t  *consul;
    u_char                  cause[NGX_REGISTRY_REST_CAUSE_LEN];

    consul = link->data;

    if (reply->error || reply->status != 200) {
        ngx_registry_rest_cause(cause, reply, &link->registry->token.value);
        ngx_registry_link_failed(link, "%s", cause);

    } else if (ngx_registry_curl_header(reply, "X-Consul-Index", &index)
               != NGX_OK)
    {
        ngx_registry_link_failed(link, "the reply has no X-Consul-Index");

    } else if (consul->up) {
        ngx_registry_link_contact(link);

    } else {
        consul->up = 1;
        ngx_registry_link_up(link);
    }
}


static void
ngx_registry_consul_send(ngx_registry_curl_t *client,
    ngx_registry_curl_request_t *r, ngx_registry_curl_options_t *options,
    ngx_registry_buf_t *uri)
{
    ngx_registry_t              *registry;
    ngx_registry_link_t         *link;
    ngx_registry_consul_conf_t  *conf;

    link = ngx_registry_client_link(client);
    registry = link->registry;
    conf = registry->type_conf;

    ngx_registry_rest_param(uri, "dc", &conf->datacenter);
    ngx_registry_rest_token(options, "X-Consul-Token: ",
                            ngx_registry_link_secret(link, &registry->token));
    ngx_registry_rest_start(client, r, options, uri);
}


static void
ngx_registry_consul_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_consul_t       *consul = feed->link->data;
    ngx_registry_consul_feed_t  *f = feed->data;

    if (!f->queued) {
        ngx_queue_insert_tail(&consul->feeds, &f->queue);
        ngx_registry_timer_init(&f->timer, ngx_registry_consul_query, feed,
                                feed->link->log);

        f->queued = 1;
        f->blocks = (consul->nfeeds++ < NGX_REGISTRY_CONSUL_BLOCKING);
    }

    f->index = 0;
    f->listed = 0;

    ngx_registry_timer_stop(&f->timer);
    ngx_registry_consul_query(&f->timer);
}


static ngx_uint_t
ngx_registry_consul_waiting(ngx_registry_feed_t *feed)
{
    ngx_registry_consul_feed_t *f = feed->data;

    return ngx_registry_curl_waiting(&f->request);
}


static void
ngx_registry_consul_query(ngx_event_t *ev)
{
    ngx_registry_feed_t  *feed = ev->data;

    ngx_msec_t                    wait;
    ngx_registry_buf_t            uri;
    ngx_registry_consul_t        *consul;
    ngx_registry_consul_feed_t   *f;
    ngx_registry_curl_options_t   options;

    consul = feed->link->data;
    f = feed->data;

    ngx_registry_rest_options(&options, feed->link,
                              ngx_registry_consul_answered, feed);
    ngx_registry_consul_uri(&uri, &feed->path);

    if (f->blocks && f->index) {
        wait = ngx_registry_rest_wait(feed->link);

        ngx_registry_rest_number(&uri, "index", f->index);
        ngx_registry_rest_number(&uri, "wait", wait);
        ngx_registry_buf_literal(&uri, "ms");

        /* Consul adds up to a sixteenth */

        options.idle_timeout = wait + wait / 16
                               + ngx_registry_rest_late(feed->link);
    }

    f->asked = ngx_current_msec;

    ngx_registry_consul_send(f->blocks ? &consul->blocking : &consul->polling,
                             &f->request, &options, &uri);
}


static void
ngx_registry_consul_uri(ngx_registry_buf_t *uri, ngx_str_t *path)
{
    u_char     *p, *last, *slash;
    ngx_str_t   segment;

    ngx_registry_buf_init(uri, NGX_REGISTRY_REST_MAX_URI);

    if (!ngx_registry_consul_is_kv(path)) {
        ngx_registry_buf_literal(uri, "/v1/health/service/");
        ngx_registry_curl_escape(uri, path);
        return;
    }

    ngx_registry_buf_literal(uri, "/v1/kv/");

    last = path->data + path->len;

    for (p = path->data + 1; p < last; p = slash + 1) {
        slash = ngx_strlchr(p, last, '/');

        segment.data = p;
        segment.len = (slash ? slash : last) - p;

        ngx_registry_curl_escape(uri, &segment);

        if (slash == NULL) {
            break;
        }

        ngx_registry_buf_literal(uri, "/");
    }

    ngx_registry_buf_literal(uri, "?recurse=true");
}


static void
ngx_registry_consul_answered(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_feed_t  *feed = r->data;

    off_t       index;
    ngx_str_t   text;
    ngx_uint_t  absent;

    index = NGX_ERROR;

    if (ngx_registry_curl_header(reply, "X-Consul-Index", &text) == NGX_OK) {
        index = ngx_atoof(text.data, text.len);
    }

    /* only the index tells Consul's "no such keys" from a proxy's 404 */

    absent = (reply->status == 404 && index != NGX_ERROR
              && ngx_registry_consul_is_kv(&feed->path));

    if (reply->error || (reply->status != 200 && !absent)) {
        ngx_registry_rest_failed(feed, reply,
                                 &feed->link->registry->token.value);
        return;
    }

    if (index == NGX_ERROR) {
        ngx_registry_feed_failed(feed, "the reply has no X-Consul-Index");
        return;
    }

    if (ngx_registry_consul_list(feed, reply) == NGX_OK) {
        ngx_registry_consul_schedule(feed, index);
    }
}


static ngx_int_t
ngx_registry_consul_list(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_consul_feed_t  *f = feed->data;

    uint64_t   digest;
    ngx_str_t  body, filtered;

    body = reply->body;

    if (reply->status == 404) {
        ngx_str_set(&body, "[]");
    }

    if ((body.len == 0 || memchr(body.data, '{', body.len) == NULL)
        && ngx_registry_curl_header(reply, "X-Consul-Results-Filtered-By-ACLs",
                                    &filtered)
           == NGX_OK
        && ngx_registry_text_is(&filtered, "true"))
    {
        ngx_registry_feed_failed(feed, "ACLs hide every entry from the token");
        return NGX_ERROR;
    }

    /* a wait that runs out brings the whole listing once more */

    digest = ngx_registry_hash_bytes(body.data, body.len, 0);

    if (f->listed && f->digest == digest) {
        ngx_registry_link_contact(feed->link);
        return NGX_OK;
    }

    f->listed = 1;
    f->digest = digest;

    return ngx_registry_rest_list(feed, &body, ngx_registry_consul_read);
}


static ngx_int_t
ngx_registry_consul_read(ngx_registry_feed_t *feed,
    ngx_registry_rest_out_t *out, ngx_registry_json_t *root)
{
    return ngx_registry_consul_is_kv(&feed->path)
           ? ngx_registry_consul_read_kv(out, &feed->path, root)
           : ngx_registry_consul_read_health(out, &feed->path, root);
}


static void
ngx_registry_consul_schedule(ngx_registry_feed_t *feed, uint64_t index)
{
    ngx_registry_consul_feed_t  *f = feed->data;

    ngx_msec_t  gap, most, spent;

    index = ngx_max(index, 1);
    spent = ngx_registry_elapsed(ngx_current_msec, f->asked);
    gap = feed->link->registry->poll_interval;

    /* a server that answers at once with no news is polled, not hammered */

    if (f->blocks) {
        most = (index == f->index) ? ngx_registry_rest_wait(feed->link)
                                   : NGX_REGISTRY_CONSUL_GAP;
        gap = ngx_min(gap, most);
    }

    /* a query with an index above the server's sleeps through changes */

    f->index = (index < f->index) ? 0 : index;

    ngx_registry_timer_set(&f->timer, gap > spent ? gap - spent : 1);
}
