
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/nacos/ngx_registry_nacos_parse.h>
#include <types/nacos/ngx_registry_nacos_route.h>


#define NGX_REGISTRY_NACOS_CONNECTIONS  8
#define NGX_REGISTRY_NACOS_MAX_TOKEN    16384

/* in seconds */
#define NGX_REGISTRY_NACOS_TOKEN_TTL    18000
#define NGX_REGISTRY_NACOS_MAX_TTL      86400

#define ngx_registry_nacos_denies(reply)                                      \
    ((reply)->status == 401 || (reply)->status == 403)


typedef struct {
    ngx_str_t                     name_space;
} ngx_registry_nacos_conf_t;


typedef struct {
    ngx_registry_curl_t           listings;
    ngx_registry_curl_t           session;
    ngx_registry_nacos_call_t     login;
    ngx_registry_nacos_call_t     ping;
    ngx_registry_buf_t            token;
    ngx_event_t                   renewal;
    ngx_queue_t                   feeds;
    ngx_uint_t                    route;      /* of the listings */
    ngx_msec_t                    tried;      /* when better ones last were */
    unsigned                      v3:1;       /* as the log last said */
    unsigned                      up:1;
    unsigned                      heard:1;    /* since the last ping */
} ngx_registry_nacos_t;


typedef struct {
    ngx_queue_t                   queue;
    ngx_registry_nacos_call_t     call;
    ngx_event_t                   timer;
    ngx_registry_nacos_health_t   health;
    unsigned                      queued:1;
    unsigned                      denied:1;   /* since the last listing */
    unsigned                      waiting:1;  /* for a new token */
    unsigned                      warned:1;   /* of the protect threshold */
} ngx_registry_nacos_feed_t;


static ngx_int_t ngx_registry_nacos_init_conf(ngx_conf_t *cf,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_nacos_init_watch(ngx_log_t *log,
    ngx_registry_watch_t *watch);
static void ngx_registry_nacos_split(ngx_str_t *path, ngx_str_t *group,
    ngx_str_t *service);
static void ngx_registry_nacos_connect(ngx_registry_link_t *link);
static void ngx_registry_nacos_disconnect(ngx_registry_link_t *link);
static void ngx_registry_nacos_settle(ngx_registry_link_t *link,
    ngx_registry_nacos_call_t *call);

static void ngx_registry_nacos_login(ngx_event_t *ev);
static void ngx_registry_nacos_send_login(ngx_registry_link_t *link);
static void ngx_registry_nacos_logged_in(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static ngx_int_t ngx_registry_nacos_keep_token(ngx_registry_nacos_t *nacos,
    ngx_str_t *body);
static void ngx_registry_nacos_wake(ngx_registry_nacos_t *nacos);
static ngx_str_t ngx_registry_nacos_token(ngx_registry_link_t *link);

static void ngx_registry_nacos_ask(ngx_registry_curl_t *client,
    ngx_registry_nacos_call_t *call, ngx_str_t *path,
    ngx_registry_curl_handler_pt done, void *data);
static void ngx_registry_nacos_get(ngx_registry_curl_t *client,
    ngx_registry_nacos_call_t *call, ngx_registry_buf_t *uri,
    ngx_registry_curl_handler_pt done, void *data);
static void ngx_registry_nacos_ping(ngx_registry_link_t *link);
static void ngx_registry_nacos_pinged(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_nacos_subscribe(ngx_registry_feed_t *feed);
static ngx_uint_t ngx_registry_nacos_waiting(ngx_registry_feed_t *feed);
static void ngx_registry_nacos_poll(ngx_event_t *ev);
static void ngx_registry_nacos_polled(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_nacos_refused(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply);
static ngx_int_t ngx_registry_nacos_list(ngx_registry_feed_t *feed,
    ngx_registry_rest_out_t *out, ngx_registry_json_t *root);
static void ngx_registry_nacos_verify(ngx_registry_feed_t *feed);
static void ngx_registry_nacos_verified(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);


static ngx_command_t  ngx_registry_nacos_commands[] = {

    { ngx_string("namespace"),
      NGX_CONF_TAKE1,
      ngx_registry_text_slot,
      0,
      offsetof(ngx_registry_nacos_conf_t, name_space),
      NULL },

      ngx_null_command
};


const ngx_registry_type_t  ngx_registry_nacos_type = {
    .name = ngx_string("nacos"),
    .flags = NGX_REGISTRY_HAS_SERVER|NGX_REGISTRY_HAS_POLL
             |NGX_REGISTRY_HAS_USER|NGX_REGISTRY_HAS_TOKEN
             |NGX_REGISTRY_HAS_SSL|NGX_REGISTRY_HAS_EPHEMERAL,
    .schemes = ngx_registry_rest_schemes,
    .default_port = 8848,
    .commands = ngx_registry_nacos_commands,
    .conf_size = sizeof(ngx_registry_nacos_conf_t),
    .link_size = sizeof(ngx_registry_nacos_t),
    .feed_size = sizeof(ngx_registry_nacos_feed_t),
    .init_conf = ngx_registry_nacos_init_conf,
    .init_watch = ngx_registry_nacos_init_watch,
    .connect = ngx_registry_nacos_connect,
    .subscribe = ngx_registry_nacos_subscribe,
    .waiting = ngx_registry_nacos_waiting,
    .ping = ngx_registry_nacos_ping,
    .disconnect = ngx_registry_nacos_disconnect
};


/* listing a service that does not exist is cheap, and creates nothing */
static ngx_str_t  ngx_registry_nacos_nobody = ngx_string("nginx-probe");


static ngx_int_t
ngx_registry_nacos_init_conf(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_registry_nacos_conf_t  *conf = registry->type_conf;

    registry->identity[0] = conf->name_space;

    if (registry->user.len && registry->token.path.len) {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "registry \"%V\" has both \"user\" and "
                                       "\"token_file\"", &registry->name);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_nacos_init_watch(ngx_log_t *log, ngx_registry_watch_t *watch)
{
    ngx_str_t  group, service;

    ngx_registry_nacos_split(&watch->policy.path, &group, &service);

    if (group.len == 0 || service.len == 0 || ngx_strstr(service.data, "@@")) {
        return ngx_registry_conf_error(log, &watch->place,
                                       "invalid service \"%V\", expected "
                                       "\"[group@@]service\"",
                                       &watch->policy.path);
    }

    return NGX_OK;
}


static void
ngx_registry_nacos_split(ngx_str_t *path, ngx_str_t *group, ngx_str_t *service)
{
    u_char  *p;

    p = (u_char *) ngx_strstr(path->data, "@@");

    if (p == NULL) {
        ngx_str_set(group, "DEFAULT_GROUP");
        *service = *path;
        return;
    }

    group->data = path->data;
    group->len = p - path->data;

    service->data = p + 2;
    service->len = path->len - group->len - 2;
}


static void
ngx_registry_nacos_connect(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_uint_t  v3;

    v3 = nacos->v3;

    ngx_memzero(nacos, sizeof(ngx_registry_nacos_t));

    nacos->v3 = v3;

    ngx_registry_curl_init(&nacos->listings, &link->origin,
                           NGX_REGISTRY_NACOS_CONNECTIONS);
    ngx_registry_curl_init(&nacos->session, &link->origin, 2);
    ngx_registry_buf_init(&nacos->token, NGX_REGISTRY_NACOS_MAX_TOKEN);
    ngx_registry_timer_init(&nacos->renewal, ngx_registry_nacos_login, link,
                            link->log);
    ngx_queue_init(&nacos->feeds);

    if (link->registry->user.len) {
        ngx_registry_nacos_login(&nacos->renewal);

    } else {
        ngx_registry_nacos_ping(link);
    }
}


static void
ngx_registry_nacos_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_queue_t                *q;
    ngx_registry_nacos_feed_t  *f;

    for (q = ngx_queue_head(&nacos->feeds);
         q != ngx_queue_sentinel(&nacos->feeds);
         q = ngx_queue_next(q))
    {
        f = ngx_queue_data(q, ngx_registry_nacos_feed_t, queue);

        ngx_registry_timer_stop(&f->timer);
        f->queued = 0;
        f->denied = 0;
    }

    ngx_registry_timer_stop(&nacos->renewal);
    ngx_registry_curl_close(&nacos->listings);
    ngx_registry_curl_close(&nacos->session);
    ngx_registry_buf_free(&nacos->token);
}


/* a call that began before the last change of route does not undo it */

static void
ngx_registry_nacos_settle(ngx_registry_link_t *link,
    ngx_registry_nacos_call_t *call)
{
    ngx_registry_nacos_t  *nacos = link->data;

    if (call->route != call->known) {
        nacos->route = call->route;
        nacos->tried = ngx_current_msec;
    }

    if (nacos->v3 == ngx_registry_nacos_is_v3(nacos->route)) {
        return;
    }

    nacos->v3 = !nacos->v3;

    if (nacos->v3) {
        ngx_log_error(NGX_LOG_WARN, link->log, 0,
                      "registry \"%V\": %V has no v1 listing, and v3 does not "
                      "show when a protect threshold is reached",
                      &link->registry->name, &link->server->text);

    } else {
        ngx_log_error(NGX_LOG_NOTICE, link->log, 0,
                      "registry \"%V\": the v1 listing is back at %V",
                      &link->registry->name, &link->server->text);
    }
}


static void
ngx_registry_nacos_login(ngx_event_t *ev)
{
    ngx_registry_link_t  *link = ev->data;

    ngx_registry_nacos_t  *nacos;

    nacos = link->data;

    if (!ngx_registry_curl_busy(&nacos->login.request)) {
        ngx_registry_nacos_route_begin(&nacos->login, nacos->login.route, 0);
        ngx_registry_nacos_send_login(link);
    }
}


static void
ngx_registry_nacos_send_login(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_registry_buf_t           uri, form;
    ngx_registry_curl_options_t  options;

    ngx_registry_buf_init(&form, NGX_REGISTRY_MAX_VALUE);
    ngx_registry_buf_literal(&form, "username=");
    ngx_registry_curl_escape(&form, &link->registry->user);
    ngx_registry_buf_literal(&form, "&password=");
    ngx_registry_curl_escape(&form, ngx_registry_link_secret(link,
                                                   &link->registry->password));

    if (form.failed) {
        ngx_registry_link_failed(link, "cannot log in: out of memory");
        ngx_registry_buf_free(&form);
        return;
    }

    ngx_registry_rest_options(&options, link, ngx_registry_nacos_logged_in,
                              link);

    options.method = "POST";
    options.headers[0].start = "Content-Type: "
                               "application/x-www-form-urlencoded";
    options.body.data = form.data;
    options.body.len = form.len;

    ngx_registry_nacos_route_uri(link, nacos->login.route, &uri,
                                 ngx_registry_nacos_is_v3(nacos->login.route)
                                 ? "/v3/auth/user/login" : "/v1/auth/login");
    ngx_registry_rest_start(&nacos->session, &nacos->login.request, &options,
                            &uri);

    ngx_registry_buf_free(&form);
}


static void
ngx_registry_nacos_logged_in(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_link_t  *link = r->data;

    ngx_registry_nacos_t  *nacos;

    nacos = link->data;

    if (ngx_registry_nacos_route_next(link, &nacos->login, reply)) {
        ngx_registry_nacos_send_login(link);
        return;
    }

    /*
     * The body is not quoted: it may repeat the password in any encoding.
     * Nacos 3 answers a wrong password with 500.
     */

    if (ngx_registry_nacos_denies(reply) || reply->status == 500) {
        ngx_registry_link_failed(link, "cannot log in as \"%V\": HTTP %ui; the "
                                 "user or the password may be wrong",
                                 &link->registry->user, reply->status);
        return;
    }

    if (reply->error || reply->status != 200) {
        ngx_registry_link_failed(link, "cannot log in as \"%V\": %s",
                                 &link->registry->user, reply->cause);
        return;
    }

    if (ngx_registry_nacos_keep_token(nacos, &reply->body) != NGX_OK) {
        ngx_registry_link_failed(link, "cannot log in as \"%V\": the reply "
                                 "has no usable token", &link->registry->user);
        return;
    }

    if (nacos->up) {
        ngx_registry_nacos_wake(nacos);

    } else {
        ngx_registry_nacos_ping(link);
    }
}


static ngx_int_t
ngx_registry_nacos_keep_token(ngx_registry_nacos_t *nacos, ngx_str_t *body)
{
    int64_t                  ttl;
    ngx_str_t                token;
    ngx_registry_json_doc_t  doc;

    if (ngx_registry_json_parse(&doc, body) != NGX_OK) {
        return NGX_ERROR;
    }

    token = ngx_registry_rest_text(doc.root, "accessToken");
    ttl = NGX_REGISTRY_NACOS_TOKEN_TTL;

    (void) ngx_registry_json_integer(ngx_registry_json_get(doc.root,
                                                           "tokenTtl"),
                                     &ttl);

    ngx_registry_buf_reset(&nacos->token);
    ngx_registry_buf_append(&nacos->token, token.data, token.len);
    ngx_registry_json_free(&doc);

    if (nacos->token.len == 0) {
        return NGX_ERROR;
    }

    ttl = ngx_max(ngx_min(ttl, NGX_REGISTRY_NACOS_MAX_TTL), 1);

    ngx_registry_timer_set(&nacos->renewal, (ngx_msec_t) ttl * 1000 / 2);

    return NGX_OK;
}


static void
ngx_registry_nacos_wake(ngx_registry_nacos_t *nacos)
{
    ngx_queue_t                *q;
    ngx_registry_nacos_feed_t  *f;

    for (q = ngx_queue_head(&nacos->feeds);
         q != ngx_queue_sentinel(&nacos->feeds);
         q = ngx_queue_next(q))
    {
        f = ngx_queue_data(q, ngx_registry_nacos_feed_t, queue);

        if (f->waiting) {
            ngx_registry_nacos_poll(&f->timer);
        }
    }
}


static ngx_str_t
ngx_registry_nacos_token(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_str_t  token;

    if (link->registry->user.len == 0) {
        return *ngx_registry_link_secret(link, &link->registry->token);
    }

    token.data = nacos->token.data;
    token.len = nacos->token.len;

    return token;
}


static void
ngx_registry_nacos_ask(ngx_registry_curl_t *client,
    ngx_registry_nacos_call_t *call, ngx_str_t *path,
    ngx_registry_curl_handler_pt done, void *data)
{
    ngx_str_t                   group, service;
    ngx_registry_buf_t          uri;
    ngx_registry_link_t        *link;
    ngx_registry_nacos_conf_t  *conf;

    link = ngx_registry_client_link(client);
    conf = link->registry->type_conf;

    ngx_registry_nacos_split(path, &group, &service);

    if (ngx_registry_nacos_is_v3(call->route)) {

        /*
         * To Nacos 3.0 and 3.1, a blank clusterName means DEFAULT.  A lone
         * comma is not blank, and splits into no names, which means all.
         */

        ngx_registry_nacos_route_uri(link, call->route, &uri,
                                     "/v3/client/ns/instance/list"
                                     "?clusterName=%2C");
        ngx_registry_rest_param(&uri, "groupName", &group);
        ngx_registry_rest_param(&uri, "serviceName", &service);

    } else {
        ngx_registry_nacos_route_uri(link, call->route, &uri,
                                     "/v1/ns/instance/list?healthyOnly=false");
        ngx_registry_rest_param(&uri, "serviceName", &group);
        ngx_registry_buf_literal(&uri, "%40%40");
        ngx_registry_curl_escape(&uri, &service);
    }

    ngx_registry_rest_param(&uri, "namespaceId", &conf->name_space);
    ngx_registry_nacos_get(client, call, &uri, done, data);
}


static void
ngx_registry_nacos_get(ngx_registry_curl_t *client,
    ngx_registry_nacos_call_t *call, ngx_registry_buf_t *uri,
    ngx_registry_curl_handler_pt done, void *data)
{
    ngx_str_t                     token;
    ngx_registry_link_t          *link;
    ngx_registry_curl_options_t   options;

    link = ngx_registry_client_link(client);
    token = ngx_registry_nacos_token(link);

    ngx_registry_rest_options(&options, link, done, data);
    ngx_registry_rest_token(&options, "Authorization: Bearer ", &token);
    ngx_registry_rest_start(client, &call->request, &options, uri);
}


static void
ngx_registry_nacos_ping(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    if (!nacos->heard && !ngx_registry_curl_busy(&nacos->ping.request)) {
        ngx_registry_nacos_route_begin(&nacos->ping, nacos->route, 0);
        ngx_registry_nacos_ask(&nacos->session, &nacos->ping,
                               &ngx_registry_nacos_nobody,
                               ngx_registry_nacos_pinged, link);
    }

    nacos->heard = 0;
}


static void
ngx_registry_nacos_pinged(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_link_t  *link = r->data;

    ngx_str_t              token;
    ngx_registry_nacos_t  *nacos;
    u_char                 cause[NGX_REGISTRY_REST_CAUSE_LEN];

    nacos = link->data;

    if (ngx_registry_nacos_route_next(link, &nacos->ping, reply)) {
        ngx_registry_nacos_ask(&nacos->session, &nacos->ping,
                               &ngx_registry_nacos_nobody,
                               ngx_registry_nacos_pinged, link);
        return;
    }

    token = ngx_registry_nacos_token(link);

    /* the token may be good for the watched services alone */

    if (reply->error
        || (reply->status != 200
            && !(ngx_registry_nacos_denies(reply) && token.len)))
    {
        ngx_registry_rest_cause(cause, reply, &token);
        ngx_registry_link_failed(link, "%s%s", cause,
                                 ngx_registry_nacos_denies(reply) && !token.len
                                 ? "; the server wants a \"user\" or a token"
                                 : "");
        return;
    }

    /* the root is a guess, and behind a gateway anything may answer there */

    if ((nacos->ping.route & NGX_REGISTRY_NACOS_ROOT)
        && reply->status == 200
        && !ngx_registry_nacos_is_listing(&reply->body))
    {
        ngx_registry_link_failed(link, "no listing under \"/nacos\" or \"/\"");
        return;
    }

    if (nacos->up) {
        ngx_registry_link_contact(link);
        return;
    }

    nacos->route = nacos->ping.route;
    nacos->tried = ngx_current_msec;
    nacos->up = 1;

    ngx_registry_link_up(link);
}


static void
ngx_registry_nacos_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_nacos_t       *nacos = feed->link->data;
    ngx_registry_nacos_feed_t  *f = feed->data;

    if (!f->queued) {
        ngx_queue_insert_tail(&nacos->feeds, &f->queue);
        ngx_registry_timer_init(&f->timer, ngx_registry_nacos_poll, feed,
                                feed->link->log);
        f->queued = 1;
    }

    ngx_registry_timer_stop(&f->timer);
    ngx_registry_nacos_poll(&f->timer);
}


static ngx_uint_t
ngx_registry_nacos_waiting(ngx_registry_feed_t *feed)
{
    ngx_registry_nacos_feed_t *f = feed->data;

    return ngx_registry_curl_waiting(&f->call.request);
}


static void
ngx_registry_nacos_poll(ngx_event_t *ev)
{
    ngx_registry_feed_t  *feed = ev->data;

    ngx_uint_t                  trial;
    ngx_registry_nacos_t       *nacos;
    ngx_registry_nacos_feed_t  *f;

    nacos = feed->link->data;
    f = feed->data;

    f->waiting = 0;

    trial = (ngx_current_msec - nacos->tried
             >= feed->link->registry->session_timeout);

    if (trial) {
        nacos->tried = ngx_current_msec;
    }

    ngx_registry_nacos_route_begin(&f->call, nacos->route, trial);
    ngx_registry_nacos_ask(&nacos->listings, &f->call, &feed->path,
                           ngx_registry_nacos_polled, feed);
}


static void
ngx_registry_nacos_polled(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_feed_t  *feed = r->data;

    ngx_registry_nacos_t       *nacos;
    ngx_registry_nacos_feed_t  *f;

    nacos = feed->link->data;
    f = feed->data;

    if (ngx_registry_nacos_route_next(feed->link, &f->call, reply)) {
        ngx_registry_nacos_ask(&nacos->listings, &f->call, &feed->path,
                               ngx_registry_nacos_polled, feed);
        return;
    }

    if (reply->error || reply->status != 200) {
        ngx_registry_nacos_refused(feed, reply);
        return;
    }

    if (ngx_registry_rest_list(feed, &reply->body, ngx_registry_nacos_list)
        != NGX_OK)
    {
        return;
    }

    ngx_registry_nacos_settle(feed->link, &f->call);

    nacos->heard = 1;
    f->denied = 0;

    if (f->health.suspect) {
        ngx_registry_nacos_verify(feed);
        return;
    }

    ngx_registry_timer_set(&f->timer, feed->link->registry->poll_interval);
}


/* an expired token and a missing right look alike: one login tells which */

static void
ngx_registry_nacos_refused(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_nacos_t       *nacos = feed->link->data;
    ngx_registry_nacos_feed_t  *f = feed->data;

    ngx_str_t  token;

    if (ngx_registry_nacos_denies(reply)
        && feed->link->registry->user.len
        && !f->denied)
    {
        f->denied = 1;
        f->waiting = 1;

        ngx_registry_nacos_login(&nacos->renewal);
        return;
    }

    token = ngx_registry_nacos_token(feed->link);

    ngx_registry_rest_failed(feed, reply, &token);
}


static ngx_int_t
ngx_registry_nacos_list(ngx_registry_feed_t *feed, ngx_registry_rest_out_t *out,
    ngx_registry_json_t *root)
{
    ngx_registry_nacos_feed_t  *f = feed->data;

    ngx_int_t  rc;

    rc = ngx_registry_nacos_read(out, &feed->path, root, &f->health);

    if (f->health.guarded && !f->warned) {
        ngx_log_error(NGX_LOG_WARN, feed->link->log, 0,
                      "registry \"%V\": service \"%V\" has reached its protect "
                      "threshold, and Nacos calls every instance healthy",
                      &feed->link->registry->name, &feed->path);
    }

    f->warned = f->health.guarded;

    return rc;
}


/* Nacos 1.x flags no threshold, but has the true health in another place */

static void
ngx_registry_nacos_verify(ngx_registry_feed_t *feed)
{
    ngx_registry_nacos_t       *nacos = feed->link->data;
    ngx_registry_nacos_feed_t  *f = feed->data;
    ngx_registry_nacos_conf_t  *conf = feed->link->registry->type_conf;

    ngx_str_t           group, service;
    ngx_registry_buf_t  uri;

    ngx_registry_nacos_split(&feed->path, &group, &service);
    ngx_registry_nacos_route_uri(feed->link, f->call.route, &uri,
                                 "/v1/ns/instance/statuses?key=");

    if (conf->name_space.len) {
        ngx_registry_curl_escape(&uri, &conf->name_space);
        ngx_registry_buf_literal(&uri, "%23%23");
    }

    ngx_registry_curl_escape(&uri, &group);
    ngx_registry_buf_literal(&uri, "%40%40");
    ngx_registry_curl_escape(&uri, &service);

    ngx_registry_nacos_get(&nacos->listings, &f->call, &uri,
                           ngx_registry_nacos_verified, feed);
}


/* a server that will not tell is taken at the word of its listing */

static void
ngx_registry_nacos_verified(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_feed_t  *feed = r->data;

    ngx_registry_json_doc_t     doc;
    ngx_registry_nacos_feed_t  *f;

    f = feed->data;

    /* after a failure the document has no root */

    (void) ngx_registry_json_parse(&doc, &reply->body);

    ngx_registry_nacos_read_statuses(doc.root, &f->health);
    ngx_registry_json_free(&doc);

    ngx_registry_timer_set(&f->timer, feed->link->registry->poll_interval);
}
