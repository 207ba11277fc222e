
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/consul/ngx_registry_consul.h>
#include <types/consul/ngx_registry_consul_parse.h>


/*
 * An agent takes 200 connections from one address, and two watchers overlap
 * on a reload.  Paths beyond these are polled.
 */
#define NGX_REGISTRY_CONSUL_BLOCKING  64
#define NGX_REGISTRY_CONSUL_POLLING   4

/* the least time between two queries of a path that keeps changing */
#define NGX_REGISTRY_CONSUL_GAP       50

/*
 * From 1.10 an agent answers a blocking health query from a streamed view,
 * which shows neither its age nor what ACLs have taken out of it.  A query that
 * is sorted by distance goes to the servers, and a node that does not exist
 * leaves the order alone.  "leader" overrides the agent's discovery_max_stale.
 */
#define NGX_REGISTRY_CONSUL_FRESH     "?leader&near=_nginx"

#define ngx_registry_consul_is_kv(path)  ((path)->data[0] == '/')


/*
 * A KV listing covers every key that starts with the path.  If ACLs have taken
 * some out and none of the path's own is left, these steps find out whose
 * they were.  Consul refuses to read a single key without the right to it,
 * whether or not it exists.
 */

typedef enum {
    ngx_registry_consul_listing = 0,
    ngx_registry_consul_list_below,     /* PATH/?recurse */
    ngx_registry_consul_get_key,        /* PATH */
    ngx_registry_consul_get_folder      /* PATH/ */
} ngx_registry_consul_step_e;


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
    ngx_registry_rest_body_t      body;
    ngx_event_t                   timer;
    ngx_msec_t                    asked;
    uint64_t                      index;      /* 0: do not block */
    uint64_t                      digest;     /* of the last listing */

    ngx_registry_consul_step_e    step;
    uint64_t                      doubted_index;
    uint64_t                      doubted_digest;

    /* these two outlast failures */
    unsigned                      known:1;    /* the path was ever listed */
    unsigned                      own_key:1;  /* and then was itself a key */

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
static void ngx_registry_consul_uri(ngx_registry_buf_t *uri, ngx_str_t *path,
    ngx_registry_consul_step_e step);
static void ngx_registry_consul_received(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_consul_answered(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_consul_answer(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_consul_listed(ngx_registry_feed_t *feed,
    ngx_str_t *body, uint64_t index, ngx_uint_t filtered);
static ngx_uint_t ngx_registry_consul_empty(ngx_registry_feed_t *feed,
    ngx_str_t *body);
static void ngx_registry_consul_probed(ngx_registry_feed_t *feed,
    ngx_str_t *body, ngx_uint_t filtered);
static void ngx_registry_consul_hidden(ngx_registry_feed_t *feed);
static void ngx_registry_consul_probe(ngx_registry_feed_t *feed,
    ngx_registry_consul_step_e step);
static void ngx_registry_consul_list(ngx_registry_feed_t *feed, ngx_str_t *body,
    uint64_t index, uint64_t digest);
static ngx_int_t ngx_registry_consul_read(ngx_registry_feed_t *feed,
    ngx_registry_rest_out_t *out, ngx_registry_json_t *root);
static void ngx_registry_consul_schedule(ngx_registry_feed_t *feed,
    uint64_t index);


static ngx_str_t  ngx_registry_consul_nothing = ngx_string("[]");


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
             |NGX_REGISTRY_HAS_SELECT|NGX_REGISTRY_HAS_RULES
             |NGX_REGISTRY_HAS_ANNOUNCE,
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
    .disconnect = ngx_registry_consul_disconnect,
    .publisher = &ngx_registry_consul_publisher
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
    if (policy->rules) {
        return "registry_rules";
    }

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
        ngx_registry_rest_body_free(&f->body);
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
    ngx_registry_buf_literal(&uri, "/v1/health/service/consul?leader");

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
    f->step = ngx_registry_consul_listing;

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
    options.stream = ngx_registry_consul_received;

    /* each check repeats the tags of its service */

    ngx_registry_rest_body_free(&f->body);
    ngx_registry_rest_body_init(&f->body, "ServiceTags");

    ngx_registry_consul_uri(&uri, &feed->path, f->step);

    if (f->blocks && f->index && f->step == ngx_registry_consul_listing) {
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
ngx_registry_consul_uri(ngx_registry_buf_t *uri, ngx_str_t *path,
    ngx_registry_consul_step_e step)
{
    u_char     *p, *last, *slash;
    ngx_str_t   segment;

    ngx_registry_buf_init(uri, NGX_REGISTRY_REST_MAX_URI);

    if (!ngx_registry_consul_is_kv(path)) {
        ngx_registry_buf_literal(uri, "/v1/health/service/");
        ngx_registry_curl_escape(uri, path);
        ngx_registry_buf_literal(uri, NGX_REGISTRY_CONSUL_FRESH);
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

    switch (step) {

    case ngx_registry_consul_listing:
        ngx_registry_buf_literal(uri, "?recurse=true");
        break;

    case ngx_registry_consul_list_below:
        ngx_registry_buf_literal(uri, "/?recurse=true");
        break;

    case ngx_registry_consul_get_key:
        break;

    case ngx_registry_consul_get_folder:
        ngx_registry_buf_literal(uri, "/");
        break;
    }
}


static void
ngx_registry_consul_received(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_feed_t         *feed = r->data;
    ngx_registry_consul_feed_t  *f = feed->data;

    if (ngx_registry_rest_body_add(&f->body, &reply->body) != NGX_OK) {
        ngx_registry_curl_cancel(r);
        ngx_registry_feed_failed(feed, "%s", f->body.error);
        ngx_registry_rest_body_free(&f->body);
    }
}


static void
ngx_registry_consul_answered(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_feed_t         *feed = r->data;
    ngx_registry_consul_feed_t  *f = feed->data;

    ngx_registry_consul_answer(feed, reply);
    ngx_registry_rest_body_free(&f->body);
}


static void
ngx_registry_consul_answer(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_consul_feed_t  *f = feed->data;

    off_t       index;
    ngx_str_t   text, body;
    ngx_uint_t  absent, filtered;

    if (reply->status == 403 && f->step >= ngx_registry_consul_get_key) {

        /* a token that is made for the folder has no right to the key */

        if (f->step == ngx_registry_consul_get_key && !f->known) {
            ngx_registry_consul_probe(feed, ngx_registry_consul_get_folder);

        } else {
            ngx_registry_consul_hidden(feed);
        }

        return;
    }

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

    body.data = f->body.text.data;
    body.len = f->body.text.len;

    if (absent) {
        body = ngx_registry_consul_nothing;
    }

    filtered = ngx_registry_curl_header(reply,
                                        "X-Consul-Results-Filtered-By-ACLs",
                                        &text)
               == NGX_OK
               && ngx_registry_text_is(&text, "true");

    if (f->step == ngx_registry_consul_listing) {
        ngx_registry_consul_listed(feed, &body, index, filtered);

    } else {
        ngx_registry_consul_probed(feed, &body, filtered);
    }
}


static void
ngx_registry_consul_listed(ngx_registry_feed_t *feed, ngx_str_t *body,
    uint64_t index, ngx_uint_t filtered)
{
    ngx_registry_consul_feed_t  *f = feed->data;

    uint64_t  digest;

    /* a wait that runs out brings the whole listing once more */

    digest = ngx_registry_hash_bytes(body->data, body->len, filtered);

    if (f->listed && f->digest == digest) {
        ngx_registry_link_contact(feed->link);
        ngx_registry_feed_revision(feed, index);
        ngx_registry_consul_schedule(feed, index);

    } else if (!filtered || !ngx_registry_consul_empty(feed, body)) {
        ngx_registry_consul_list(feed, body, index, digest);

    } else if (ngx_registry_consul_is_kv(&feed->path) && feed->path.len > 1) {
        f->doubted_index = index;
        f->doubted_digest = digest;

        ngx_registry_consul_probe(feed, ngx_registry_consul_list_below);

    } else {
        ngx_registry_consul_hidden(feed);
    }
}


/* whether the body is a listing, and has no entry of this path */

static ngx_uint_t
ngx_registry_consul_empty(ngx_registry_feed_t *feed, ngx_str_t *body)
{
    ngx_uint_t               empty;
    ngx_registry_json_doc_t  doc;

    if (ngx_registry_json_parse(&doc, body) != NGX_OK) {
        return 0;
    }

    empty = ngx_registry_rest_is(doc.root, ARRAY)
            && (ngx_registry_consul_is_kv(&feed->path)
                ? ngx_registry_consul_kv_kinds(&feed->path, doc.root) == 0
                : doc.root->child == NULL);

    ngx_registry_json_free(&doc);

    return empty;
}


static void
ngx_registry_consul_probed(ngx_registry_feed_t *feed, ngx_str_t *body,
    ngx_uint_t filtered)
{
    ngx_registry_consul_feed_t  *f = feed->data;

    if (!ngx_registry_consul_empty(feed, body)) {

        /* a key or a right has come meanwhile */

        f->step = ngx_registry_consul_listing;
        f->index = 0;

        ngx_registry_timer_set(&f->timer,
                               ngx_min(feed->link->registry->poll_interval,
                                       ngx_registry_rest_wait(feed->link)));

    } else if (filtered) {
        ngx_registry_consul_hidden(feed);

    } else if (f->step == ngx_registry_consul_list_below
               && (f->own_key || !f->known))
    {
        ngx_registry_consul_probe(feed, ngx_registry_consul_get_key);

    } else {
        f->step = ngx_registry_consul_listing;

        ngx_registry_consul_list(feed, &ngx_registry_consul_nothing,
                                 f->doubted_index, f->doubted_digest);
    }
}


static void
ngx_registry_consul_hidden(ngx_registry_feed_t *feed)
{
    ngx_registry_feed_failed(feed, "ACLs hide every entry from the token");
}


static void
ngx_registry_consul_probe(ngx_registry_feed_t *feed,
    ngx_registry_consul_step_e step)
{
    ngx_registry_consul_feed_t  *f = feed->data;

    f->step = step;

    ngx_registry_timer_set(&f->timer, 1);
}


static void
ngx_registry_consul_list(ngx_registry_feed_t *feed, ngx_str_t *body,
    uint64_t index, uint64_t digest)
{
    ngx_registry_consul_feed_t  *f = feed->data;

    f->listed = 1;
    f->digest = digest;

    if (ngx_registry_rest_list(feed, body, ngx_registry_consul_read) == NGX_OK)
    {
        ngx_registry_feed_revision(feed, index);
        ngx_registry_consul_schedule(feed, index);
    }
}


static ngx_int_t
ngx_registry_consul_read(ngx_registry_feed_t *feed,
    ngx_registry_rest_out_t *out, ngx_registry_json_t *root)
{
    ngx_registry_consul_feed_t  *f = feed->data;

    ngx_int_t  rc;

    if (!ngx_registry_consul_is_kv(&feed->path)) {
        return ngx_registry_consul_read_health(out, &feed->path, root);
    }

    rc = ngx_registry_consul_read_kv(out, &feed->path, root);

    if (rc == NGX_OK) {
        f->known = 1;
        f->own_key = (ngx_registry_consul_kv_kinds(&feed->path, root)
                      & NGX_REGISTRY_CONSUL_OWN) != 0;
    }

    return rc;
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
