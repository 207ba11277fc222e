
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/docker/ngx_registry_docker.h>


/*
 * A round opens the event stream and then lists the containers.  Docker's
 * stream has no sign of life, so each round opens it anew, from the last event.
 * Podman has no event for the start of a stop, so its rounds are polls.
 */


/* a ping, the events and a listing */
#define NGX_REGISTRY_DOCKER_CONNECTIONS  3

#define NGX_REGISTRY_DOCKER_MAX_EVENT    (1024 * 1024)

/* after the engine has ended the stream */
#define NGX_REGISTRY_DOCKER_PAUSE        1000


static char *ngx_registry_docker_host_address(ngx_conf_t *cf,
    ngx_command_t *cmd, void *conf);
static ngx_int_t ngx_registry_docker_init_conf(ngx_conf_t *cf,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_docker_init_watch(ngx_log_t *log,
    ngx_registry_watch_t *watch);
static void ngx_registry_docker_connect(ngx_registry_link_t *link);
static void ngx_registry_docker_disconnect(ngx_registry_link_t *link);
static void ngx_registry_docker_finish(ngx_registry_link_t *link);
static void ngx_registry_docker_ping(ngx_registry_link_t *link);
static void ngx_registry_docker_pinged(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static ngx_int_t ngx_registry_docker_identify(ngx_registry_docker_t *docker,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_docker_subscribe(ngx_registry_feed_t *feed);
static void ngx_registry_docker_round(ngx_event_t *ev);
static void ngx_registry_docker_follow(ngx_registry_docker_t *docker);
static void ngx_registry_docker_stream(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static const char *ngx_registry_docker_event(ngx_registry_docker_t *docker);
static void ngx_registry_docker_ended(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_docker_list(ngx_registry_docker_t *docker);
static void ngx_registry_docker_listed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_docker_refused(ngx_registry_docker_t *docker,
    const char *path, ngx_registry_curl_reply_t *reply);
static void ngx_registry_docker_stop(ngx_registry_docker_t *docker);
static void ngx_registry_docker_fail(ngx_registry_docker_t *docker,
    const char *path, const char *cause);


static ngx_command_t  ngx_registry_docker_commands[] = {

    { ngx_string("host_address"),
      NGX_CONF_TAKE1,
      ngx_registry_docker_host_address,
      0,
      offsetof(ngx_registry_docker_conf_t, host_address),
      NULL },

      ngx_null_command
};


static const char  *ngx_registry_docker_schemes[] = {
    "unix", "http", "https", NULL
};


const ngx_registry_type_t  ngx_registry_docker_type = {
    .name = ngx_string("docker"),
    .flags = NGX_REGISTRY_HAS_SERVER|NGX_REGISTRY_HAS_POLL
             |NGX_REGISTRY_HAS_SSL|NGX_REGISTRY_HAS_SELECT,
    .schemes = ngx_registry_docker_schemes,
    .default_port = 2376,
    .commands = ngx_registry_docker_commands,
    .conf_size = sizeof(ngx_registry_docker_conf_t),
    .link_size = sizeof(ngx_registry_docker_t),
    .feed_size = sizeof(ngx_registry_docker_feed_t),
    .init_conf = ngx_registry_docker_init_conf,
    .init_watch = ngx_registry_docker_init_watch,
    .connect = ngx_registry_docker_connect,
    .subscribe = ngx_registry_docker_subscribe,
    .ping = ngx_registry_docker_ping,
    .disconnect = ngx_registry_docker_disconnect,
    .finish = ngx_registry_docker_finish
};


static ngx_str_t  ngx_registry_docker_socket =
    ngx_string("unix:/var/run/docker.sock");

/* Podman filters by its own word, "died" */

static ngx_str_t  ngx_registry_docker_filters = ngx_string(
    "{\"type\":[\"container\",\"network\"],"
    "\"event\":[\"start\",\"die\",\"died\",\"kill\",\"pause\",\"unpause\","
    "\"health_status\",\"rename\",\"connect\",\"disconnect\"]}");

static ngx_str_t  ngx_registry_docker_no_token = ngx_null_string;


static char *
ngx_registry_docker_host_address(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t          *value;
    ngx_registry_ip_t   ip;

    value = cf->args->elts;

    if (ngx_registry_ip_parse(&value[1], &ip) != NGX_OK
        && (value[1].len == 0 || value[1].len > NGX_REGISTRY_MAX_HOST
            || strpbrk((char *) value[1].data, ":/[]@, \t\r\n")))
    {
        return "takes an IP address or a host name, with no port";
    }

    return ngx_conf_set_str_slot(cf, cmd, conf);
}


static ngx_int_t
ngx_registry_docker_init_conf(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_registry_docker_conf_t  *conf = registry->type_conf;

    registry->identity[0] = conf->host_address;

    if (registry->servers.nelts) {
        return NGX_OK;
    }

    return ngx_registry_add_server(cf, registry, &ngx_registry_docker_socket,
                                   ngx_registry_docker_schemes, 0);
}


static ngx_int_t
ngx_registry_docker_init_watch(ngx_log_t *log, ngx_registry_watch_t *watch)
{
    ngx_str_t  *path;

    path = &watch->policy.path;

    if (watch->policy.select
        ? (path->len == 1 || ngx_strchr(path->data, '/') == NULL)
        : path->data[0] != '/')
    {
        return NGX_OK;
    }

    return ngx_registry_conf_error(log, &watch->place,
                                   "invalid path \"%V\", expected %s", path,
                                   watch->policy.select
                                   ? "\"/\" or a project with \"select\""
                                   : "\"project/service\" or the value of the "
                                     "label \"registry.service\"");
}


static void
ngx_registry_docker_connect(ngx_registry_link_t *link)
{
    ngx_registry_docker_t  *docker = link->data;

    if (docker->link == NULL) {
        docker->link = link;

        ngx_queue_init(&docker->containers);
        ngx_registry_buf_init(&docker->line, NGX_REGISTRY_DOCKER_MAX_EVENT);
        ngx_registry_timer_init(&docker->timer, ngx_registry_docker_round,
                                docker, link->log);
    }

    ngx_queue_init(&docker->feeds);
    ngx_registry_curl_init(&docker->client, &link->origin,
                           NGX_REGISTRY_DOCKER_CONNECTIONS);
    ngx_registry_curl_init(&docker->inspector, &link->origin,
                           NGX_REGISTRY_DOCKER_INSPECTIONS);

    docker->up = 0;

    ngx_registry_docker_ping(link);
}


static void
ngx_registry_docker_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_docker_t  *docker = link->data;

    ngx_queue_t  *q;

    ngx_registry_docker_stop(docker);
    ngx_registry_curl_close(&docker->client);
    ngx_registry_curl_close(&docker->inspector);
    ngx_registry_containers_pause(docker);
    ngx_registry_buf_free(&docker->line);

    ngx_registry_docker_each(q, &docker->feeds) {
        ngx_registry_docker_feed_at(q)->feed = NULL;
    }
}


static void
ngx_registry_docker_finish(ngx_registry_link_t *link)
{
    ngx_registry_docker_t  *docker = link->data;

    if (docker && docker->link) {
        ngx_registry_containers_free(docker);
    }
}


static void
ngx_registry_docker_ping(ngx_registry_link_t *link)
{
    ngx_registry_docker_t  *docker = link->data;

    ngx_registry_buf_t           uri;
    ngx_registry_curl_options_t  options;

    if (ngx_registry_curl_busy(&docker->ping)) {
        return;
    }

    ngx_registry_buf_init(&uri, NGX_REGISTRY_REST_MAX_URI);
    ngx_registry_buf_literal(&uri, "/_ping");

    ngx_registry_rest_options(&options, link, ngx_registry_docker_pinged,
                              docker);
    ngx_registry_rest_start(&docker->client, &docker->ping, &options, &uri);
}


static void
ngx_registry_docker_pinged(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_docker_t  *docker = r->data;

    ngx_registry_link_t  *link;
    u_char                cause[NGX_REGISTRY_REST_CAUSE_LEN];

    link = docker->link;

    if (link->origin.socket && reply->err == NGX_EACCES) {
        ngx_registry_link_failed(link, "%s: the watcher runs as nginx's "
                                 "\"user\" (uid %d), not as root; point "
                                 "\"server\" at a read-only proxy of the "
                                 "socket, or add that user to the socket's "
                                 "group and reload",
                                 reply->cause, (int) geteuid());

    } else if (link->origin.socket && reply->err) {
        ngx_registry_link_failed(link, "%s: start the engine, or name its "
                                 "socket in \"server\"", reply->cause);

    } else if (reply->error || reply->status != 200) {
        ngx_registry_rest_cause(cause, reply, &ngx_registry_docker_no_token);
        ngx_registry_link_failed(link, "/_ping: %s", cause);

    } else if (docker->up) {
        ngx_registry_link_contact(link);

    } else if (ngx_registry_docker_identify(docker, reply) != NGX_OK) {
        ngx_registry_link_failed(link, "/_ping: the reply has no valid "
                                       "Api-Version, so it is no engine's");

    } else {
        docker->up = 1;
        ngx_registry_link_up(link);
    }
}


/*
 * No one version suits all engines, and to name none is deprecated.  So the
 * engine's own is used, and only fields that all versions have are read.
 */

static ngx_int_t
ngx_registry_docker_identify(ngx_registry_docker_t *docker,
    ngx_registry_curl_reply_t *reply)
{
    ngx_str_t  version;

    docker->podman = (ngx_registry_curl_header(reply, "Libpod-Api-Version",
                                               &version)
                      == NGX_OK);

    if (ngx_registry_curl_header(reply, "Api-Version", &version) != NGX_OK
        || version.len > sizeof(docker->prefix) - sizeof("/v")
        || ngx_atofp(version.data, version.len, 4) == NGX_ERROR)
    {
        return NGX_DECLINED;
    }

    (void) ngx_sprintf(docker->prefix, "/v%V%Z", &version);

    return NGX_OK;
}


void
ngx_registry_docker_uri(ngx_registry_docker_t *docker, ngx_registry_buf_t *uri,
    const char *path)
{
    ngx_registry_buf_init(uri, NGX_REGISTRY_REST_MAX_URI);
    ngx_registry_buf_append(uri, docker->prefix, ngx_strlen(docker->prefix));
    ngx_registry_buf_append(uri, path, ngx_strlen(path));
}


static void
ngx_registry_docker_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_docker_feed_t  *f = feed->data;

    ngx_registry_docker_t  *docker;

    docker = feed->link->data;

    /* the events that Docker remembers show who was being stopped before */

    if (f->feed == NULL) {
        f->feed = feed;
        docker->since = 0;

        ngx_queue_insert_tail(&docker->feeds, &f->queue);
    }

    f->due = 1;

    ngx_registry_containers_doubt(docker, feed);
    ngx_registry_docker_stop(docker);

    /* feeds that subscribe together share the round */

    ngx_registry_timer_set(&docker->timer, 1);
}


static void
ngx_registry_docker_round(ngx_event_t *ev)
{
    ngx_registry_docker_t  *docker = ev->data;

    if (docker->opening) {
        ngx_registry_link_failed(docker->link, "/events: no reply came; a "
                                 "proxy must not buffer it");

    } else if (docker->podman && ngx_registry_curl_busy(&docker->events)) {
        ngx_registry_docker_list(docker);

    } else {
        ngx_registry_docker_follow(docker);
    }
}


static void
ngx_registry_docker_follow(ngx_registry_docker_t *docker)
{
    u_char                       text[NGX_INT64_LEN + sizeof(".000000000")];
    uint64_t                     next;
    ngx_str_t                    since;
    ngx_registry_buf_t           uri;
    ngx_registry_curl_options_t  options;

    ngx_registry_docker_uri(docker, &uri, "/events");
    ngx_registry_rest_param(&uri, "filters", &ngx_registry_docker_filters);

    /* Podman would read its whole log, and its events name no signal */

    if (!docker->podman) {
        next = docker->since ? (uint64_t) docker->since + 1 : 1000000000;

        since.data = text;
        since.len = ngx_sprintf(text, "%uL.%09uL", next / 1000000000,
                                next % 1000000000)
                    - text;

        ngx_registry_rest_param(&uri, "since", &since);
    }

    ngx_registry_rest_options(&options, docker->link, ngx_registry_docker_ended,
                              docker);

    ngx_registry_timer_set(&docker->timer, options.idle_timeout);
    ngx_registry_buf_reset(&docker->line);

    options.stream = ngx_registry_docker_stream;
    options.idle_timeout = 0;

    docker->opening = 1;

    ngx_registry_rest_start(&docker->client, &docker->events, &options, &uri);
}


static void
ngx_registry_docker_stream(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_docker_t  *docker = r->data;

    u_char      *p, *end, *last;
    const char  *error;

    if (docker->opening) {
        docker->opening = 0;

        ngx_registry_timer_stop(&docker->timer);
        ngx_registry_docker_list(docker);
    }

    last = reply->body.data + reply->body.len;

    for (p = reply->body.data; /* void */ ; p = end + 1) {
        end = ngx_strlchr(p, last, LF);

        ngx_registry_buf_append(&docker->line, p, (end ? end : last) - p);

        if (end == NULL) {
            return;
        }

        error = ngx_registry_docker_event(docker);

        if (error) {
            ngx_registry_docker_fail(docker, "/events", error);
            return;
        }

        ngx_registry_buf_reset(&docker->line);
    }
}


static const char *
ngx_registry_docker_event(ngx_registry_docker_t *docker)
{
    ngx_int_t                      rc;
    ngx_str_t                      line;
    const char                    *error;
    ngx_registry_json_doc_t        doc;
    ngx_registry_docker_mention_t  event;

    line.data = docker->line.data;
    line.len = docker->line.len;

    /* the next listing makes up for one that is too large */

    if (docker->line.failed || line.len <= 1) {
        return NULL;
    }

    rc = ngx_registry_json_parse(&doc, &line);

    if (rc != NGX_OK) {
        return (rc == NGX_ERROR) ? "out of memory" : "an event is no JSON";
    }

    error = NULL;

    if (ngx_registry_docker_read_event(doc.root, &event) == NGX_OK) {
        docker->since = ngx_max(event.time, 0);
        error = ngx_registry_containers_event(docker, &event);
    }

    ngx_registry_json_free(&doc);

    return error;
}


static void
ngx_registry_docker_ended(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_docker_t  *docker = r->data;

    if (reply->error || reply->status != 200) {
        ngx_registry_docker_refused(docker, "/events", reply);

    } else if (!ngx_registry_curl_busy(&docker->list)) {
        ngx_registry_timer_set(&docker->timer, NGX_REGISTRY_DOCKER_PAUSE);
    }
}


static void
ngx_registry_docker_list(ngx_registry_docker_t *docker)
{
    ngx_registry_buf_t           uri;
    ngx_registry_curl_options_t  options;

    ngx_registry_docker_uri(docker, &uri, "/containers/json");
    ngx_registry_rest_options(&options, docker->link,
                              ngx_registry_docker_listed, docker);
    ngx_registry_rest_start(&docker->client, &docker->list, &options, &uri);
}


static void
ngx_registry_docker_listed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_docker_t  *docker = r->data;

    ngx_int_t                 rc;
    ngx_msec_t                delay;
    const char               *error;
    ngx_registry_t           *registry;
    ngx_registry_json_doc_t   doc;

    if (reply->error || reply->status != 200) {
        ngx_registry_docker_refused(docker, "/containers/json", reply);
        return;
    }

    rc = ngx_registry_json_parse(&doc, &reply->body);

    error = (rc == NGX_ERROR)
            ? "out of memory"
            : ngx_registry_containers_list(docker,
                                           rc == NGX_OK ? doc.root : NULL);
    ngx_registry_json_free(&doc);

    if (error) {
        ngx_registry_docker_fail(docker, "/containers/json", error);
        return;
    }

    registry = docker->link->registry;

    delay = docker->podman ? registry->poll_interval
                           : registry->session_timeout / 2;

    if (!ngx_registry_curl_busy(&docker->events)) {
        delay = ngx_min(delay, NGX_REGISTRY_DOCKER_PAUSE);
    }

    ngx_registry_timer_set(&docker->timer, delay);
}


static void
ngx_registry_docker_refused(ngx_registry_docker_t *docker, const char *path,
    ngx_registry_curl_reply_t *reply)
{
    u_char  cause[NGX_REGISTRY_REST_CAUSE_LEN];

    ngx_registry_rest_cause(cause, reply, &ngx_registry_docker_no_token);

    /* an engine that was replaced by another version answers 400 */

    if (reply->error || reply->status == 400 || ngx_registry_rest_outage(reply))
    {
        ngx_registry_link_failed(docker->link, "%s: %s", path, cause);

    } else {
        ngx_registry_docker_fail(docker, path, (char *) cause);
    }
}


static void
ngx_registry_docker_stop(ngx_registry_docker_t *docker)
{
    ngx_registry_curl_cancel(&docker->events);
    ngx_registry_curl_cancel(&docker->list);
    ngx_registry_timer_stop(&docker->timer);

    docker->opening = 0;
    docker->listed = 0;
}


static void
ngx_registry_docker_fail(ngx_registry_docker_t *docker, const char *path,
    const char *cause)
{
    ngx_queue_t  *q;

    ngx_registry_docker_stop(docker);

    ngx_registry_docker_each(q, &docker->feeds) {
        ngx_registry_feed_failed(ngx_registry_docker_feed_at(q)->feed, "%s: %s",
                                 path, cause);
    }
}
