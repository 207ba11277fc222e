
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/nacos/ngx_registry_nacos.h>


/* the type's configuration, its connection, and the choice of a protocol */


/*
 * How long "protocol auto" waits for gRPC before it polls meanwhile.  It is
 * short, as behind a firewall that drops the port every connection waits.
 */
#define NGX_REGISTRY_NACOS_PATIENCE  100

#define NGX_REGISTRY_NACOS_PAUSE     500


static ngx_int_t ngx_registry_nacos_init_conf(ngx_conf_t *cf,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_nacos_init_watch(ngx_log_t *log,
    ngx_registry_watch_t *watch);
static void ngx_registry_nacos_connect(ngx_registry_link_t *link);
static void ngx_registry_nacos_disconnect(ngx_registry_link_t *link);
static void ngx_registry_nacos_logged_in(ngx_registry_link_t *link);
static void ngx_registry_nacos_choose(ngx_event_t *ev);
static void ngx_registry_nacos_grpc_ready(ngx_registry_link_t *link);
static void ngx_registry_nacos_grpc_adopt(ngx_registry_link_t *link);
static void ngx_registry_nacos_grpc_failed(ngx_registry_link_t *link,
    const char *cause);
static void ngx_registry_nacos_grpc_defer(ngx_registry_link_t *link,
    const char *cause);
static void ngx_registry_nacos_use(ngx_registry_link_t *link,
    ngx_uint_t protocol);
static void ngx_registry_nacos_ping(ngx_registry_link_t *link);
static void ngx_registry_nacos_http_ping(ngx_registry_link_t *link);
static void ngx_registry_nacos_pinged(ngx_registry_curl_request_t *r,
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
             |NGX_REGISTRY_HAS_SSL|NGX_REGISTRY_HAS_PROTOCOL
             |NGX_REGISTRY_HAS_EPHEMERAL|NGX_REGISTRY_HAS_SELECT
             |NGX_REGISTRY_HAS_ANNOUNCE,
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
    .disconnect = ngx_registry_nacos_disconnect,
    .publisher = &ngx_registry_nacos_publisher
};


static const ngx_registry_nacos_events_t  ngx_registry_nacos_events = {
    .ready = ngx_registry_nacos_grpc_ready,
    .failed = ngx_registry_nacos_grpc_failed,
    .alive = ngx_registry_link_contact,
    .pushed = ngx_registry_nacos_pushed
};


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
    ngx_str_t  *path;

    path = &watch->policy.path;

    if (!watch->policy.select) {
        return ngx_registry_nacos_check_service(log, &watch->place, path);
    }

    if (ngx_strstr(path->data, "@@") || ngx_strchr(path->data, '/')) {
        return ngx_registry_conf_error(log, &watch->place,
                                       "invalid group \"%V\", \"select=\" "
                                       "takes the name of a group", path);
    }

    return NGX_OK;
}


ngx_int_t
ngx_registry_nacos_check_service(ngx_log_t *log, ngx_registry_place_t *place,
    ngx_str_t *path)
{
    ngx_registry_nacos_name_t  name;

    name = ngx_registry_nacos_split(*path);

    if (name.group.len == 0 || name.service.len == 0
        || ngx_strstr(name.service.data, "@@"))
    {
        return ngx_registry_conf_error(log, place,
                                       "invalid service \"%V\", expected "
                                       "\"[group@@]service\"", path);
    }

    return NGX_OK;
}


static void
ngx_registry_nacos_connect(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    if (nacos->feeds.next == NULL) {
        ngx_queue_init(&nacos->feeds);
        ngx_queue_init(&nacos->line);
        ngx_queue_init(&nacos->parked);
    }

    nacos->route = 0;
    nacos->pause = NGX_REGISTRY_NACOS_PAUSE;
    nacos->begun = 0;
    nacos->up = 0;
    nacos->heard = 0;

    ngx_registry_curl_init(&nacos->listings, &link->origin,
                           NGX_REGISTRY_NACOS_SLOTS);
    ngx_registry_timer_init(&nacos->choice, ngx_registry_nacos_choose, link,
                            link->log);

    ngx_registry_nacos_login_open(&nacos->login, link,
                                  ngx_registry_nacos_logged_in);
}


static void
ngx_registry_nacos_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_registry_timer_stop(&nacos->choice);
    ngx_registry_curl_close(&nacos->listings);
    ngx_registry_nacos_channel_close(&nacos->channel);
    ngx_registry_nacos_login_close(&nacos->login);
    ngx_registry_nacos_feeds_stop(link);
}


static void
ngx_registry_nacos_logged_in(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    if (nacos->begun) {
        ngx_registry_nacos_jobs_wake(link);
        return;
    }

    nacos->begun = 1;

    if (link->registry->protocol == NGX_REGISTRY_PROTOCOL_JSON) {
        ngx_registry_nacos_http_ping(link);
        return;
    }

    if (link->registry->protocol == NGX_REGISTRY_PROTOCOL_AUTO) {
        ngx_sprintf(nacos->obstacle, "the gRPC port has not answered%Z");

        ngx_registry_timer_set(&nacos->choice, NGX_REGISTRY_NACOS_PATIENCE);
    }

    ngx_registry_nacos_channel_open(&nacos->channel, &nacos->login,
                                    &ngx_registry_nacos_events);
}


/* either gRPC is slow to answer, or it is time to try it again */

static void
ngx_registry_nacos_choose(ngx_event_t *ev)
{
    ngx_registry_link_t   *link = ev->data;
    ngx_registry_nacos_t  *nacos = link->data;

    if (nacos->channel.open) {
        ngx_registry_nacos_http_ping(link);

    } else {
        ngx_registry_nacos_channel_open(&nacos->channel, &nacos->login,
                                        &ngx_registry_nacos_events);
    }
}


static void
ngx_registry_nacos_grpc_ready(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_registry_timer_stop(&nacos->choice);

    /*
     * The token may be good for the watched services alone, or else for the
     * HTTP port alone, as a gateway's is.  The same query by HTTP tells which.
     */

    if (nacos->channel.denied
        && link->registry->protocol == NGX_REGISTRY_PROTOCOL_AUTO)
    {
        ngx_registry_nacos_http_ping(link);
        return;
    }

    ngx_registry_nacos_grpc_adopt(link);
}


static void
ngx_registry_nacos_grpc_adopt(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    /* from now on HTTP is needed only to log in */

    ngx_registry_curl_cancel(&nacos->ping.request);
    ngx_registry_curl_close(&nacos->listings);

    ngx_registry_nacos_use(link, NGX_REGISTRY_PROTOCOL_GRPC);
}


static void
ngx_registry_nacos_grpc_failed(ngx_registry_link_t *link, const char *cause)
{
    ngx_registry_nacos_t  *nacos = link->data;

    if (link->registry->protocol == NGX_REGISTRY_PROTOCOL_GRPC
        || (nacos->up && ngx_registry_nacos_pushes(link)))
    {
        ngx_registry_link_failed(link, "%s", cause);
        return;
    }

    ngx_registry_nacos_grpc_defer(link, cause);

    if (!nacos->up) {
        ngx_registry_nacos_http_ping(link);
    }
}


static void
ngx_registry_nacos_grpc_defer(ngx_registry_link_t *link, const char *cause)
{
    ngx_registry_nacos_t  *nacos = link->data;

    *ngx_snprintf(nacos->obstacle, sizeof(nacos->obstacle) - 1, "%s", cause)
        = '\0';

    ngx_registry_timer_set(&nacos->choice, nacos->pause);

    nacos->pause = ngx_min(2 * nacos->pause, link->registry->session_timeout);
}


static void
ngx_registry_nacos_use(ngx_registry_link_t *link, ngx_uint_t protocol)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_uint_t  polling;

    link->protocol = protocol;

    polling = (link->registry->protocol == NGX_REGISTRY_PROTOCOL_AUTO
               && protocol == NGX_REGISTRY_PROTOCOL_JSON);

    if (polling && !nacos->polling) {
        ngx_log_error(NGX_LOG_NOTICE, link->log, 0,
                      "registry \"%V\" polls %V until gRPC gets through: %s",
                      &link->registry->name, &link->server->text,
                      nacos->obstacle);

    } else if (nacos->polling && !polling) {
        ngx_log_error(NGX_LOG_NOTICE, link->log, 0,
                      "registry \"%V\" now uses gRPC", &link->registry->name);
    }

    nacos->polling = polling;

    if (nacos->up) {
        ngx_registry_nacos_feeds_restart(link);
        return;
    }

    nacos->up = 1;

    ngx_registry_link_up(link);
}


static void
ngx_registry_nacos_ping(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    if (ngx_registry_nacos_pushes(link)) {
        ngx_registry_nacos_channel_ping(&nacos->channel);

    } else if (!nacos->heard) {
        ngx_registry_nacos_http_ping(link);
    }

    nacos->heard = 0;
}


static void
ngx_registry_nacos_http_ping(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    if (!ngx_registry_curl_busy(&nacos->ping.request)) {
        ngx_registry_nacos_route_begin(&nacos->ping, nacos->route, 0);
        ngx_registry_nacos_ask(&nacos->login.client, &nacos->ping,
                               &ngx_registry_nacos_nobody,
                               ngx_registry_nacos_pinged, link);
    }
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
        ngx_registry_nacos_ask(&nacos->login.client, &nacos->ping,
                               &ngx_registry_nacos_nobody,
                               ngx_registry_nacos_pinged, link);
        return;
    }

    if (nacos->channel.ready) {

        if (ngx_registry_nacos_denies(reply->status)) {
            ngx_registry_nacos_grpc_adopt(link);
            return;
        }

        ngx_registry_nacos_channel_close(&nacos->channel);
        ngx_registry_nacos_grpc_defer(link, "the gRPC port refuses the token");
    }

    token = ngx_registry_nacos_token(&nacos->login);

    /* the token may be good for the watched services alone */

    if (reply->error
        || (reply->status != 200
            && !(ngx_registry_nacos_denies(reply->status) && token.len)))
    {
        ngx_registry_rest_cause(cause, reply, &token);
        ngx_registry_link_failed(link, "%s%s", cause,
                                 ngx_registry_nacos_denies(reply->status)
                                 && token.len == 0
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

    ngx_registry_nacos_use(link, NGX_REGISTRY_PROTOCOL_JSON);
}
