
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/kubernetes/ngx_registry_kubernetes.h>


/* watches are short, so further namespaces take turns */
#define NGX_REGISTRY_KUBERNETES_CONNECTIONS  128

#define NGX_REGISTRY_KUBERNETES_MAX_NAME     63

/* seconds; a listing that is put off for longer is given up anyway */
#define NGX_REGISTRY_KUBERNETES_MAX_DELAY    60

#define NGX_REGISTRY_KUBERNETES_ACCOUNT                                       \
    "/var/run/secrets/kubernetes.io/serviceaccount"


typedef struct {
    ngx_registry_curl_t           watches;
    ngx_registry_curl_t           pings;
    ngx_registry_curl_request_t   ping;
    ngx_queue_t                   namespaces;
    ngx_uint_t                    up;         /* unsigned  up:1; */

    /* the last server to answer a probe with 429; this outlasts the link */
    ngx_registry_server_t        *busy;
    ngx_msec_t                    busy_since;
    ngx_msec_t                    busy_for;
} ngx_registry_kubernetes_t;


static ngx_int_t ngx_registry_kubernetes_init_conf(ngx_conf_t *cf,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_kubernetes_pod_server(ngx_conf_t *cf,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_kubernetes_init_watch(ngx_log_t *log,
    ngx_registry_watch_t *watch);
static size_t ngx_registry_kubernetes_label(u_char *p);
static void ngx_registry_kubernetes_connect(ngx_registry_link_t *link);
static void ngx_registry_kubernetes_disconnect(ngx_registry_link_t *link);
static void ngx_registry_kubernetes_ping(ngx_registry_link_t *link);
static void ngx_registry_kubernetes_pinged(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_kubernetes_subscribe(ngx_registry_feed_t *feed);
static ngx_uint_t ngx_registry_kubernetes_waiting(ngx_registry_feed_t *feed);


const ngx_registry_type_t  ngx_registry_kubernetes_type = {
    .name = ngx_string("kubernetes"),
    .flags = NGX_REGISTRY_HAS_SERVER|NGX_REGISTRY_HAS_TOKEN
             |NGX_REGISTRY_HAS_SSL|NGX_REGISTRY_HAS_SELECT,
    .schemes = ngx_registry_rest_schemes,
    .default_port = 6443,
    .link_size = sizeof(ngx_registry_kubernetes_t),
    .feed_size = sizeof(ngx_registry_kubernetes_feed_t),
    .init_conf = ngx_registry_kubernetes_init_conf,
    .init_watch = ngx_registry_kubernetes_init_watch,
    .connect = ngx_registry_kubernetes_connect,
    .subscribe = ngx_registry_kubernetes_subscribe,
    .waiting = ngx_registry_kubernetes_waiting,
    .ping = ngx_registry_kubernetes_ping,
    .disconnect = ngx_registry_kubernetes_disconnect
};


static ngx_str_t  ngx_registry_kubernetes_pod_token =
    ngx_string(NGX_REGISTRY_KUBERNETES_ACCOUNT "/token");

static ngx_str_t  ngx_registry_kubernetes_pod_ca =
    ngx_string(NGX_REGISTRY_KUBERNETES_ACCOUNT "/ca.crt");


/* a pod's token goes to the pod's own API server, never to a named one */

static ngx_int_t
ngx_registry_kubernetes_init_conf(ngx_conf_t *cf, ngx_registry_t *registry)
{
    /* as with kube-proxy, terminating pods serve if nobody else can */

    registry->last_resort = 1;

    if (registry->servers.nelts) {
        return NGX_OK;
    }

    if (ngx_registry_kubernetes_pod_server(cf, registry) != NGX_OK) {
        return NGX_ERROR;
    }

    if (registry->token.path.len == 0
        && registry->tls.certificate.path.len == 0)
    {
        registry->token.trim = 1;
        registry->token.rotated = 1;

        if (ngx_registry_secret_load(cf, &registry->token,
                                     &ngx_registry_kubernetes_pod_token)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    if (registry->tls.trusted_certificate.path.len) {
        return NGX_OK;
    }

    return ngx_registry_secret_load(cf, &registry->tls.trusted_certificate,
                                    &ngx_registry_kubernetes_pod_ca);
}


static ngx_int_t
ngx_registry_kubernetes_pod_server(ngx_conf_t *cf, ngx_registry_t *registry)
{
    char       *host, *port;
    ngx_str_t   text;

    host = getenv("KUBERNETES_SERVICE_HOST");
    port = getenv("KUBERNETES_SERVICE_PORT");

    if (host == NULL || *host == '\0' || port == NULL || *port == '\0') {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "registry \"%V\" has no \"server\", and "
                                       "KUBERNETES_SERVICE_HOST or "
                                       "KUBERNETES_SERVICE_PORT is not set",
                                       &registry->name);
    }

    text.data = ngx_pcalloc(cf->pool, sizeof("https://[]:") + ngx_strlen(host)
                                      + ngx_strlen(port));
    if (text.data == NULL) {
        return NGX_ERROR;
    }

    text.len = ngx_sprintf(text.data, ngx_strchr(host, ':') ? "https://[%s]:%s"
                                                            : "https://%s:%s",
                           host, port)
               - text.data;

    return ngx_registry_add_server(cf, registry, &text, registry->type->schemes,
                                   registry->type->default_port);
}


/* the names go into a URI and a label selector as they are */

static ngx_int_t
ngx_registry_kubernetes_init_watch(ngx_log_t *log, ngx_registry_watch_t *watch)
{
    size_t      first, second;
    ngx_str_t  *path;

    path = &watch->policy.path;
    first = ngx_registry_kubernetes_label(path->data);

    if (watch->policy.select) {
        if (first && first == path->len) {
            return NGX_OK;
        }

        return ngx_registry_conf_error(log, &watch->place,
                                       "invalid path \"%V\", expected a "
                                       "namespace with \"select\"", path);
    }

    if (first && path->data[first] == '/') {
        second = ngx_registry_kubernetes_label(&path->data[first + 1]);

        if (second && first + 1 + second == path->len) {
            return NGX_OK;
        }
    }

    return ngx_registry_conf_error(log, &watch->place,
                                   "invalid path \"%V\", expected "
                                   "\"namespace/service\"", path);
}


/* the length of the DNS label at p, or 0 if there is no valid one */

static size_t
ngx_registry_kubernetes_label(u_char *p)
{
    size_t  len;

    len = strspn((char *) p, "abcdefghijklmnopqrstuvwxyz0123456789-");

    if (len == 0
        || len > NGX_REGISTRY_KUBERNETES_MAX_NAME
        || p[0] == '-'
        || p[len - 1] == '-')
    {
        return 0;
    }

    return len;
}


static void
ngx_registry_kubernetes_connect(ngx_registry_link_t *link)
{
    ngx_registry_kubernetes_t  *kube = link->data;

    ngx_registry_curl_init(&kube->watches, &link->origin,
                           NGX_REGISTRY_KUBERNETES_CONNECTIONS);
    ngx_registry_curl_init(&kube->pings, &link->origin, 1);
    ngx_queue_init(&kube->namespaces);

    kube->up = 0;

    ngx_registry_kubernetes_ping(link);
}


static void
ngx_registry_kubernetes_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_kubernetes_t  *kube = link->data;

    ngx_queue_t  *q, *next;

    ngx_registry_curl_close(&kube->watches);
    ngx_registry_curl_close(&kube->pings);

    for (q = ngx_queue_head(&kube->namespaces);
         q != ngx_queue_sentinel(&kube->namespaces);
         q = next)
    {
        next = ngx_queue_next(q);
        ngx_registry_namespace_free(ngx_queue_data(q, ngx_registry_namespace_t,
                                                   queue));
    }

    ngx_queue_init(&kube->namespaces);
}


void
ngx_registry_kubernetes_options(ngx_registry_curl_options_t *options,
    ngx_registry_link_t *link, ngx_registry_curl_handler_pt done, void *data)
{
    ngx_registry_rest_options(options, link, done, data);
    ngx_registry_rest_token(options, "Authorization: Bearer ",
                            ngx_registry_link_secret(link,
                                                     &link->registry->token));
}


ngx_msec_t
ngx_registry_kubernetes_retry_after(ngx_registry_curl_reply_t *reply)
{
    ngx_str_t  seconds = ngx_null_string;

    (void) ngx_registry_curl_header(reply, "Retry-After", &seconds);

    return ngx_registry_kubernetes_delay(seconds);
}


ngx_msec_t
ngx_registry_kubernetes_delay(ngx_str_t seconds)
{
    ngx_int_t  n;

    n = ngx_atoi(seconds.data, seconds.len);
    n = ngx_min(n, NGX_REGISTRY_KUBERNETES_MAX_DELAY);

    return (ngx_msec_t) ngx_max(n, 1) * 1000;
}


/* a server that has lost its etcd keeps its watches open, but is not ready */

static void
ngx_registry_kubernetes_ping(ngx_registry_link_t *link)
{
    ngx_registry_kubernetes_t  *kube = link->data;

    ngx_registry_buf_t           uri;
    ngx_registry_curl_options_t  options;

    if (ngx_registry_curl_busy(&kube->ping)) {
        return;
    }

    if (kube->busy == link->server
        && ngx_current_msec - kube->busy_since < kube->busy_for)
    {
        if (!kube->up) {
            ngx_registry_link_failed(link, "/readyz: HTTP 429, and its "
                                           "Retry-After has not passed");
        }

        return;
    }

    ngx_registry_buf_init(&uri, NGX_REGISTRY_REST_MAX_URI);
    ngx_registry_buf_literal(&uri, "/readyz");

    ngx_registry_kubernetes_options(&options, link,
                                    ngx_registry_kubernetes_pinged, link);
    ngx_registry_rest_start(&kube->pings, &kube->ping, &options, &uri);
}


static void
ngx_registry_kubernetes_pinged(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_link_t  *link = r->data;

    ngx_uint_t                  alive;
    ngx_registry_kubernetes_t  *kube;
    u_char                      cause[NGX_REGISTRY_REST_CAUSE_LEN];

    kube = link->data;

    /* a cluster may have withdrawn everybody's right to ask */

    alive = (reply->status == 200 || reply->status == 403);

    if (reply->status == 429) {
        kube->busy = link->server;
        kube->busy_since = ngx_current_msec;
        kube->busy_for = ngx_registry_kubernetes_retry_after(reply);

        /* the watches go on if the next probe can still come in time */

        alive = (kube->busy_for <= ngx_registry_rest_late(link));
    }

    if (reply->error || !alive) {
        ngx_registry_rest_cause(cause, reply, &link->registry->token.value);
        ngx_registry_link_failed(link, "/readyz: %s", cause);

    } else if (kube->up) {
        ngx_registry_link_contact(link);

    } else {
        kube->up = 1;
        ngx_registry_link_up(link);
    }
}


static void
ngx_registry_kubernetes_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_kubernetes_t  *kube = feed->link->data;

    ngx_str_t                  name;
    ngx_queue_t               *q;
    ngx_registry_namespace_t  *ns;

    name.data = feed->path.data;
    name.len = ngx_registry_kubernetes_label(name.data);

    for (q = ngx_queue_head(&kube->namespaces);
         q != ngx_queue_sentinel(&kube->namespaces);
         q = ngx_queue_next(q))
    {
        ns = ngx_queue_data(q, ngx_registry_namespace_t, queue);

        if (ngx_registry_str_eq(&ns->name, &name)) {
            ngx_registry_namespace_subscribe(ns, feed);
            return;
        }
    }

    ns = ngx_registry_namespace_create(&kube->watches, &name);
    if (ns == NULL) {
        ngx_registry_feed_failed(feed, "out of memory");
        return;
    }

    ngx_queue_insert_tail(&kube->namespaces, &ns->queue);
    ngx_registry_namespace_subscribe(ns, feed);
}


static ngx_uint_t
ngx_registry_kubernetes_waiting(ngx_registry_feed_t *feed)
{
    ngx_registry_kubernetes_feed_t *f = feed->data;

    return f->ns && ngx_registry_curl_waiting(&f->ns->request);
}
