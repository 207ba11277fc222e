
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/kubernetes/ngx_registry_kubernetes.h>


#define NGX_REGISTRY_NAMESPACE_PAGE          100
#define NGX_REGISTRY_NAMESPACE_MAX_PAGES     10000
#define NGX_REGISTRY_NAMESPACE_MAX_VERSION   256

/* beyond this many bytes of names, all services' slices are asked for */
#define NGX_REGISTRY_NAMESPACE_MAX_SELECTOR  2048

/* the least time between two watches */
#define NGX_REGISTRY_NAMESPACE_GAP           250

/* seconds; the server sends a bookmark two seconds before a watch ends */
#define NGX_REGISTRY_NAMESPACE_MIN_WATCH     3

#define ngx_registry_namespace_each(q, ns)                                    \
    for ((q) = ngx_queue_head(&(ns)->feeds);                                  \
         (q) != ngx_queue_sentinel(&(ns)->feeds);                             \
         (q) = ngx_queue_next(q))

#define ngx_registry_namespace_member(q)                                      \
    (ngx_queue_data(q, ngx_registry_kubernetes_feed_t, queue))


static void ngx_registry_namespace_restart(ngx_registry_namespace_t *ns);
static void ngx_registry_namespace_resume(ngx_event_t *ev);
static void ngx_registry_namespace_pause(ngx_registry_namespace_t *ns);
static void ngx_registry_namespace_uri(ngx_registry_namespace_t *ns,
    ngx_registry_buf_t *uri);
static ngx_uint_t ngx_registry_namespace_narrow(ngx_registry_namespace_t *ns);
static void ngx_registry_namespace_list(ngx_registry_namespace_t *ns);
static void ngx_registry_namespace_stream(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static const char *ngx_registry_namespace_page(void *data,
    ngx_registry_kubernetes_doc_t *doc);
static void ngx_registry_namespace_listed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_namespace_revision(ngx_registry_namespace_t *ns);
static const char *ngx_registry_namespace_advance(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *object);
static void ngx_registry_namespace_watch(ngx_registry_namespace_t *ns);
static const char *ngx_registry_namespace_event(void *data,
    ngx_registry_kubernetes_doc_t *doc);
static const char *ngx_registry_namespace_change(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *type, ngx_registry_json_t *object, ngx_uint_t large);
static void ngx_registry_namespace_status(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *object);
static void ngx_registry_namespace_watched(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_namespace_refused(ngx_registry_namespace_t *ns,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_namespace_put_off(ngx_registry_namespace_t *ns,
    ngx_msec_t delay, const char *cause);
static void ngx_registry_namespace_fail(ngx_registry_namespace_t *ns,
    const char *cause);


ngx_registry_namespace_t *
ngx_registry_namespace_create(ngx_registry_curl_t *client, ngx_str_t *name)
{
    ngx_registry_namespace_t  *ns;

    ns = ngx_calloc(sizeof(ngx_registry_namespace_t), client->origin->log);
    if (ns == NULL) {
        return NULL;
    }

    ns->client = client;
    ns->name = *name;

    ngx_queue_init(&ns->feeds);
    ngx_registry_slices_init(&ns->slices);
    ngx_registry_buf_init(&ns->version, NGX_REGISTRY_NAMESPACE_MAX_VERSION);
    ngx_registry_buf_init(&ns->next, NGX_REGISTRY_REST_MAX_URI);
    ngx_registry_timer_init(&ns->timer, ngx_registry_namespace_resume, ns,
                            client->origin->log);

    return ns;
}


void
ngx_registry_namespace_free(ngx_registry_namespace_t *ns)
{
    ngx_queue_t  *q;

    ngx_registry_namespace_each(q, ns) {
        ngx_registry_namespace_member(q)->ns = NULL;
    }

    ngx_registry_curl_cancel(&ns->request);
    ngx_registry_timer_stop(&ns->timer);
    ngx_registry_slices_clear(&ns->slices);
    ngx_registry_buf_free(&ns->version);
    ngx_registry_buf_free(&ns->next);
    ngx_registry_kubernetes_reader_free(&ns->reader);
    ngx_free(ns);
}


void
ngx_registry_namespace_subscribe(ngx_registry_namespace_t *ns,
    ngx_registry_feed_t *feed)
{
    ngx_registry_kubernetes_feed_t  *f = feed->data;

    if (f->ns == NULL) {
        f->ns = ns;
        f->feed = feed;

        ngx_queue_insert_tail(&ns->feeds, &f->queue);
    }

    ngx_registry_namespace_restart(ns);
}


static void
ngx_registry_namespace_restart(ngx_registry_namespace_t *ns)
{
    ngx_registry_curl_cancel(&ns->request);
    ngx_registry_buf_reset(&ns->version);
    ngx_registry_buf_reset(&ns->next);

    /* feeds that subscribe together share the listing, and a 429's delay */

    if (!ns->timer.timer_set) {
        ngx_registry_namespace_pause(ns);
    }
}


static void
ngx_registry_namespace_pause(ngx_registry_namespace_t *ns)
{
    ngx_msec_t  spent;

    spent = ngx_current_msec - ns->asked;

    ngx_registry_timer_set(&ns->timer, spent < NGX_REGISTRY_NAMESPACE_GAP
                                       ? NGX_REGISTRY_NAMESPACE_GAP - spent
                                       : 1);
}


static void
ngx_registry_namespace_resume(ngx_event_t *ev)
{
    ngx_registry_namespace_t  *ns = ev->data;

    ns->asked = ngx_current_msec;

    if (ns->version.len == 0) {
        ns->pages = 0;
        ngx_registry_slices_clear(&ns->slices);

    } else if (ns->next.len == 0) {
        ngx_registry_namespace_watch(ns);
        return;
    }

    ngx_registry_namespace_list(ns);
}


static void
ngx_registry_namespace_uri(ngx_registry_namespace_t *ns,
    ngx_registry_buf_t *uri)
{
    ngx_str_t    *path;
    ngx_queue_t  *q;

    ngx_registry_buf_init(uri, NGX_REGISTRY_REST_MAX_URI);
    ngx_registry_buf_literal(uri, "/apis/discovery.k8s.io/v1/namespaces/");
    ngx_registry_buf_append(uri, ns->name.data, ns->name.len);
    ngx_registry_buf_literal(uri, "/endpointslices"
                                  "?labelSelector=kubernetes.io/service-name");

    if (!ngx_registry_namespace_narrow(ns)) {
        return;
    }

    ngx_registry_buf_literal(uri, "+in+(");

    ngx_registry_namespace_each(q, ns) {
        path = &ngx_registry_namespace_member(q)->feed->path;

        ngx_registry_buf_append(uri, path->data + ns->name.len + 1,
                                path->len - ns->name.len - 1);
        ngx_registry_buf_append(uri, q == ngx_queue_last(&ns->feeds) ? ")"
                                                                     : ",", 1);
    }
}


/* whether the selector can name the services */

static ngx_uint_t
ngx_registry_namespace_narrow(ngx_registry_namespace_t *ns)
{
    size_t                len;
    ngx_queue_t          *q;
    ngx_registry_feed_t  *feed;

    len = 0;

    ngx_registry_namespace_each(q, ns) {
        feed = ngx_registry_namespace_member(q)->feed;

        if (feed->nested) {
            return 0;
        }

        len += feed->path.len - ns->name.len;
    }

    return len <= NGX_REGISTRY_NAMESPACE_MAX_SELECTOR;
}


static void
ngx_registry_namespace_list(ngx_registry_namespace_t *ns)
{
    ngx_str_t                    next;
    ngx_registry_buf_t           uri;
    ngx_registry_curl_options_t  options;

    next.data = ns->next.data;
    next.len = ns->next.len;

    ngx_registry_namespace_uri(ns, &uri);
    ngx_registry_rest_number(&uri, "limit", NGX_REGISTRY_NAMESPACE_PAGE);
    ngx_registry_rest_param(&uri, "continue", &next);

    ngx_registry_kubernetes_options(&options,
                                    ngx_registry_client_link(ns->client),
                                    ngx_registry_namespace_listed, ns);

    options.stream = ngx_registry_namespace_stream;
    ns->whole = 0;

    ngx_registry_kubernetes_reader_start(&ns->reader,
                                         ngx_registry_namespace_page, ns);
    ngx_registry_rest_start(ns->client, &ns->request, &options, &uri);
}


static void
ngx_registry_namespace_stream(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_namespace_t  *ns = r->data;

    const char  *error;

    error = ngx_registry_kubernetes_reader_feed(&ns->reader, &reply->body);

    /* an event that ended the watch has been dealt with */

    if (error && ngx_registry_curl_busy(r)) {
        ngx_registry_namespace_fail(ns, error);
    }
}


static const char *
ngx_registry_namespace_page(void *data, ngx_registry_kubernetes_doc_t *doc)
{
    ngx_registry_namespace_t  *ns = data;

    ngx_str_t              next;
    ngx_registry_json_t   *root;
    ngx_registry_slice_t  *slice;

    root = doc->root;

    if (doc->item) {
        ngx_registry_slice_free(ngx_registry_slices_take(&ns->slices, root));

        return ngx_registry_slices_add(&ns->slices, &ns->name, root, doc->large,
                                       &slice);
    }

    /* whatever is left in "items" is no slice */

    if (ns->whole
        || !ngx_registry_json_is(ngx_registry_json_get(root, "kind"),
                                 "EndpointSliceList")
        || ngx_registry_json_first(ngx_registry_json_get(root, "items")))
    {
        return "the reply is no listing";
    }

    if (++ns->pages > NGX_REGISTRY_NAMESPACE_MAX_PAGES) {
        return "the listing has too many pages";
    }

    next = ngx_registry_json_text(ngx_registry_json_path(root,
                                                         "metadata.continue"));
    ngx_registry_buf_reset(&ns->next);

    if (ngx_registry_buf_append(&ns->next, next.data, next.len) != NGX_OK) {
        return "the listing has no usable continue token";
    }

    ns->whole = 1;

    return ngx_registry_namespace_advance(ns, root);
}


static void
ngx_registry_namespace_listed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_namespace_t  *ns = r->data;

    ngx_queue_t  *q;

    if (reply->error || reply->status != 200) {
        ngx_registry_namespace_refused(ns, reply);
        return;
    }

    if (!ns->whole) {
        ngx_registry_namespace_fail(ns, "the reply is no JSON");
        return;
    }

    ns->put_off = 0;

    if (ns->next.len) {
        ngx_registry_namespace_list(ns);
        return;
    }

    ngx_registry_namespace_each(q, ns) {
        ngx_registry_slices_list(&ns->slices,
                                 ngx_registry_namespace_member(q)->feed);
    }

    ngx_registry_namespace_revision(ns);
    ngx_registry_namespace_watch(ns);
}


/* a version need not be a number, though kube-apiserver's are */

static void
ngx_registry_namespace_revision(ngx_registry_namespace_t *ns)
{
    off_t         version;
    ngx_queue_t  *q;

    version = ngx_atoof(ns->version.data, ns->version.len);

    ngx_registry_namespace_each(q, ns) {
        ngx_registry_feed_revision(ngx_registry_namespace_member(q)->feed,
                                   ngx_max(version, 0));
    }
}


static const char *
ngx_registry_namespace_advance(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *object)
{
    ngx_str_t  version;

    version = ngx_registry_rest_text(ngx_registry_json_get(object, "metadata"),
                                     "resourceVersion");

    ngx_registry_buf_reset(&ns->version);
    ngx_registry_buf_append(&ns->version, version.data, version.len);

    return ns->version.len ? NULL : "the reply has no usable resourceVersion";
}


/*
 * Bookmarks are not promised, so a watch shows that it is alive by ending.
 * But without them a quiet watch's version grows old, and costs a listing.
 */

static void
ngx_registry_namespace_watch(ngx_registry_namespace_t *ns)
{
    ngx_str_t                     version;
    ngx_msec_t                    seconds;
    ngx_registry_buf_t            uri;
    ngx_registry_link_t          *link;
    ngx_registry_curl_options_t   options;

    link = ngx_registry_client_link(ns->client);
    seconds = ngx_max(ngx_registry_rest_wait(link) / 1000,
                      NGX_REGISTRY_NAMESPACE_MIN_WATCH);

    version.data = ns->version.data;
    version.len = ns->version.len;

    ngx_registry_namespace_uri(ns, &uri);
    ngx_registry_buf_literal(&uri, "&watch=1&allowWatchBookmarks=true");
    ngx_registry_rest_param(&uri, "resourceVersion", &version);
    ngx_registry_rest_number(&uri, "timeoutSeconds", seconds);

    ngx_registry_kubernetes_options(&options, link,
                                    ngx_registry_namespace_watched, ns);

    options.stream = ngx_registry_namespace_stream;
    options.idle_timeout = seconds * 1000 + ngx_registry_rest_late(link);

    ngx_registry_kubernetes_reader_start(&ns->reader,
                                         ngx_registry_namespace_event, ns);
    ngx_registry_rest_start(ns->client, &ns->request, &options, &uri);
}


static const char *
ngx_registry_namespace_event(void *data, ngx_registry_kubernetes_doc_t *doc)
{
    ngx_registry_namespace_t  *ns = data;

    const char           *error;
    ngx_registry_json_t  *type, *object;

    type = ngx_registry_json_get(doc->root, "type");
    object = ngx_registry_json_get(doc->root, "object");

    if (ngx_registry_json_is(type, "ERROR")) {
        ngx_registry_namespace_status(ns, object);
        return "the watch has ended";
    }

    ns->put_off = 0;

    error = ngx_registry_namespace_change(ns, type, object, doc->large);

    if (error == NULL) {
        ngx_registry_namespace_revision(ns);
    }

    return error;
}


static const char *
ngx_registry_namespace_change(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *type, ngx_registry_json_t *object, ngx_uint_t large)
{
    const char            *error;
    ngx_uint_t             present;
    ngx_queue_t           *q;
    ngx_registry_slice_t  *before, *after;

    error = ngx_registry_namespace_advance(ns, object);

    if (error || ngx_registry_json_is(type, "BOOKMARK")) {
        return error;
    }

    present = ngx_registry_json_is(type, "ADDED")
              || ngx_registry_json_is(type, "MODIFIED");

    if (!present && !ngx_registry_json_is(type, "DELETED")) {
        return "the watch sent an event of an unknown type";
    }

    before = ngx_registry_slices_take(&ns->slices, object);
    after = NULL;

    if (present) {
        error = ngx_registry_slices_add(&ns->slices, &ns->name, object, large,
                                        &after);
    }

    if (error == NULL) {
        ngx_registry_namespace_each(q, ns) {
            ngx_registry_slice_report(before, after,
                                      ngx_registry_namespace_member(q)->feed);
        }
    }

    ngx_registry_slice_free(before);

    return error;
}


static void
ngx_registry_namespace_status(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *object)
{
    u_char     *p;
    ngx_str_t   code, message, seconds;
    u_char      cause[NGX_REGISTRY_REST_CAUSE_LEN];

    if (ngx_registry_json_is(ngx_registry_json_get(object, "code"), "410")) {
        ngx_registry_namespace_restart(ns);
        return;
    }

    code = ngx_registry_rest_text(object, "code");
    message = ngx_registry_rest_text(object, "message");

    p = ngx_snprintf(cause, sizeof(cause) - 1,
                     "the watch ended with error %V: %V", &code, &message);
    *p = '\0';

    if (!ngx_registry_json_is(ngx_registry_json_get(object, "code"), "429")) {
        ngx_registry_namespace_fail(ns, (char *) cause);
        return;
    }

    seconds = ngx_registry_rest_text(ngx_registry_json_get(object, "details"),
                                     "retryAfterSeconds");

    ngx_registry_namespace_put_off(ns, ngx_registry_kubernetes_delay(seconds),
                                   (char *) cause);
}


static void
ngx_registry_namespace_watched(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_namespace_t  *ns = r->data;

    if (reply->error) {
        ngx_registry_link_failed(ngx_registry_client_link(ns->client), "%s",
                                 reply->cause);

    } else if (reply->status != 200) {
        ngx_registry_namespace_refused(ns, reply);

    } else {
        ns->put_off = 0;
        ngx_registry_namespace_pause(ns);
    }
}


static void
ngx_registry_namespace_refused(ngx_registry_namespace_t *ns,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_link_t  *link;
    u_char                cause[NGX_REGISTRY_REST_CAUSE_LEN];

    link = ngx_registry_client_link(ns->client);

    /* the watch's version, or the next page's, is too old */

    if (reply->status == 410 && ns->pages) {
        ngx_registry_namespace_restart(ns);
        return;
    }

    ngx_registry_rest_cause(cause, reply, &link->registry->token.value);

    if (reply->status == 429) {
        ngx_registry_namespace_put_off(ns,
                                     ngx_registry_kubernetes_retry_after(reply),
                                     (char *) cause);

    } else if (ngx_registry_rest_outage(reply)) {
        ngx_registry_link_failed(link, "%s", cause);

    } else {
        ngx_registry_namespace_fail(ns, (char *) cause);
    }
}


/*
 * The same request is made again after the delay, since a listing would add
 * to the server's load.  But feeds cannot pass for current for long.
 */

static void
ngx_registry_namespace_put_off(ngx_registry_namespace_t *ns, ngx_msec_t delay,
    const char *cause)
{
    ngx_registry_link_t  *link;

    link = ngx_registry_client_link(ns->client);

    ngx_registry_curl_cancel(&ns->request);
    ngx_registry_timer_set(&ns->timer,
                           delay + (ngx_msec_t) ngx_random() % (delay / 4));

    ns->put_off += delay;

    if (ns->put_off > link->registry->session_timeout / 2) {
        ngx_registry_namespace_fail(ns, cause);
    }
}


static void
ngx_registry_namespace_fail(ngx_registry_namespace_t *ns, const char *cause)
{
    ngx_queue_t  *q;

    ngx_registry_curl_cancel(&ns->request);

    ngx_registry_namespace_each(q, ns) {
        ngx_registry_feed_failed(ngx_registry_namespace_member(q)->feed, "%s",
                                 cause);
    }
}
