
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/kubernetes/ngx_registry_kubernetes.h>


#define NGX_REGISTRY_NAMESPACE_PAGE          100
#define NGX_REGISTRY_NAMESPACE_MAX_PAGES     10000
#define NGX_REGISTRY_NAMESPACE_MAX_EVENT     (16 * 1024 * 1024)
#define NGX_REGISTRY_NAMESPACE_MAX_VERSION   256

/* beyond this many bytes of names, all services' slices are asked for */
#define NGX_REGISTRY_NAMESPACE_MAX_SELECTOR  2048

/* the least time between two watches */
#define NGX_REGISTRY_NAMESPACE_GAP           250

#define ngx_registry_namespace_each(q, ns)                                    \
    for ((q) = ngx_queue_head(&(ns)->feeds);                                  \
         (q) != ngx_queue_sentinel(&(ns)->feeds);                             \
         (q) = ngx_queue_next(q))

#define ngx_registry_namespace_member(q)                                      \
    (ngx_queue_data(q, ngx_registry_kubernetes_feed_t, queue))


static void ngx_registry_namespace_resume(ngx_event_t *ev);
static void ngx_registry_namespace_pause(ngx_registry_namespace_t *ns);
static void ngx_registry_namespace_uri(ngx_registry_namespace_t *ns,
    ngx_registry_buf_t *uri);
static ngx_uint_t ngx_registry_namespace_narrow(ngx_registry_namespace_t *ns);
static void ngx_registry_namespace_list(ngx_registry_namespace_t *ns,
    ngx_str_t *token);
static void ngx_registry_namespace_listed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static const char *ngx_registry_namespace_page(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *root);
static const char *ngx_registry_namespace_advance(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *object);
static void ngx_registry_namespace_watch(ngx_registry_namespace_t *ns);
static void ngx_registry_namespace_stream(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_namespace_line(ngx_registry_namespace_t *ns);
static const char *ngx_registry_namespace_change(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *type, ngx_registry_json_t *object);
static void ngx_registry_namespace_status(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *object);
static void ngx_registry_namespace_watched(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_namespace_refused(ngx_registry_namespace_t *ns,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_namespace_fail(ngx_registry_namespace_t *ns,
    const char *cause);
static const char *ngx_registry_namespace_parse(ngx_registry_json_doc_t *doc,
    ngx_str_t *text);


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
    ngx_registry_buf_init(&ns->line, NGX_REGISTRY_NAMESPACE_MAX_EVENT);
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
    ngx_registry_buf_free(&ns->line);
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

    ngx_registry_curl_cancel(&ns->request);
    ngx_registry_buf_reset(&ns->version);

    /* feeds that subscribe together share the listing */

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

    ngx_str_t  first = ngx_null_string;

    ns->asked = ngx_current_msec;

    if (ns->version.len) {
        ngx_registry_namespace_watch(ns);
        return;
    }

    ns->pages = 0;

    ngx_registry_slices_clear(&ns->slices);
    ngx_registry_namespace_list(ns, &first);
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
ngx_registry_namespace_list(ngx_registry_namespace_t *ns, ngx_str_t *token)
{
    ngx_registry_buf_t           uri;
    ngx_registry_curl_options_t  options;

    ngx_registry_namespace_uri(ns, &uri);
    ngx_registry_rest_number(&uri, "limit", NGX_REGISTRY_NAMESPACE_PAGE);
    ngx_registry_rest_param(&uri, "continue", token);

    ngx_registry_kubernetes_options(&options,
                                    ngx_registry_client_link(ns->client),
                                    ngx_registry_namespace_listed, ns);
    ngx_registry_rest_start(ns->client, &ns->request, &options, &uri);
}


static void
ngx_registry_namespace_listed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_namespace_t  *ns = r->data;

    const char               *error;
    ngx_registry_json_doc_t   doc;

    if (reply->error || reply->status != 200) {
        ngx_registry_namespace_refused(ns, reply);
        return;
    }

    error = ngx_registry_namespace_parse(&doc, &reply->body);

    if (error == NULL) {
        error = ngx_registry_namespace_page(ns, doc.root);
        ngx_registry_json_free(&doc);
    }

    if (error) {
        ngx_registry_namespace_fail(ns, error);
    }
}


static const char *
ngx_registry_namespace_page(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *root)
{
    ngx_str_t              token;
    const char            *error;
    ngx_queue_t           *q;
    ngx_registry_json_t   *item;
    ngx_registry_slice_t  *slice;

    if (!ngx_registry_json_is(ngx_registry_json_get(root, "kind"),
                              "EndpointSliceList"))
    {
        return "the reply is no listing";
    }

    if (++ns->pages > NGX_REGISTRY_NAMESPACE_MAX_PAGES) {
        return "the listing has too many pages";
    }

    error = ngx_registry_namespace_advance(ns, root);

    for (item = ngx_registry_json_first(ngx_registry_json_get(root, "items"));
         item && error == NULL;
         item = item->next)
    {
        ngx_registry_slice_free(ngx_registry_slices_take(&ns->slices, item));
        error = ngx_registry_slices_add(&ns->slices, &ns->name, item, &slice);
    }

    if (error) {
        return error;
    }

    token = ngx_registry_json_text(ngx_registry_json_path(root,
                                                          "metadata.continue"));
    if (token.len) {
        ngx_registry_namespace_list(ns, &token);
        return NULL;
    }

    ngx_registry_namespace_each(q, ns) {
        ngx_registry_slices_list(&ns->slices,
                                 ngx_registry_namespace_member(q)->feed);
    }

    ngx_registry_namespace_watch(ns);

    return NULL;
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


/* bookmarks are a minute apart: a watch shows that it is alive by ending */

static void
ngx_registry_namespace_watch(ngx_registry_namespace_t *ns)
{
    ngx_str_t                     version;
    ngx_msec_t                    seconds;
    ngx_registry_buf_t            uri;
    ngx_registry_link_t          *link;
    ngx_registry_curl_options_t   options;

    link = ngx_registry_client_link(ns->client);
    seconds = ngx_max(ngx_registry_rest_wait(link) / 1000, 1);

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

    ngx_registry_buf_reset(&ns->line);
    ngx_registry_rest_start(ns->client, &ns->request, &options, &uri);
}


static void
ngx_registry_namespace_stream(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_namespace_t  *ns = r->data;

    u_char  *end;
    size_t   len, done;

    for (done = 0; done < reply->body.len && ngx_registry_curl_busy(r);
         done += len + 1)
    {
        len = reply->body.len - done;
        end = memchr(reply->body.data + done, '\n', len);

        if (end) {
            len = end - (reply->body.data + done);
        }

        if (ngx_registry_buf_append(&ns->line, reply->body.data + done, len)
            != NGX_OK)
        {
            ngx_registry_namespace_fail(ns, ns->line.overflow
                                            ? "an event exceeds 16 megabytes"
                                            : "out of memory");
            return;
        }

        if (end && ns->line.len) {
            ngx_registry_namespace_line(ns);
            ngx_registry_buf_reset(&ns->line);
        }
    }
}


static void
ngx_registry_namespace_line(ngx_registry_namespace_t *ns)
{
    ngx_str_t                 text;
    const char               *error;
    ngx_registry_json_t      *type, *object;
    ngx_registry_json_doc_t   doc;

    text.data = ns->line.data;
    text.len = ns->line.len;

    error = ngx_registry_namespace_parse(&doc, &text);

    if (error == NULL) {
        type = ngx_registry_json_get(doc.root, "type");
        object = ngx_registry_json_get(doc.root, "object");

        if (ngx_registry_json_is(type, "ERROR")) {
            ngx_registry_namespace_status(ns, object);

        } else {
            error = ngx_registry_namespace_change(ns, type, object);
        }

        ngx_registry_json_free(&doc);
    }

    if (error) {
        ngx_registry_namespace_fail(ns, error);
    }
}


static const char *
ngx_registry_namespace_change(ngx_registry_namespace_t *ns,
    ngx_registry_json_t *type, ngx_registry_json_t *object)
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
        error = ngx_registry_slices_add(&ns->slices, &ns->name, object, &after);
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
    ngx_str_t   code, message;
    u_char      cause[NGX_REGISTRY_REST_CAUSE_LEN];

    if (ngx_registry_json_is(ngx_registry_json_get(object, "code"), "410")) {
        ngx_registry_curl_cancel(&ns->request);
        ngx_registry_buf_reset(&ns->version);
        ngx_registry_namespace_pause(ns);
        return;
    }

    code = ngx_registry_rest_text(object, "code");
    message = ngx_registry_rest_text(object, "message");

    p = ngx_snprintf(cause, sizeof(cause) - 1,
                     "the watch ended with error %V: %V", &code, &message);
    *p = '\0';

    ngx_registry_namespace_fail(ns, (char *) cause);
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
        ngx_registry_buf_reset(&ns->version);
        ngx_registry_namespace_pause(ns);
        return;
    }

    ngx_registry_rest_cause(cause, reply, &link->registry->token.value);

    if (ngx_registry_rest_outage(reply)) {
        ngx_registry_link_failed(link, "%s", cause);

    } else {
        ngx_registry_namespace_fail(ns, (char *) cause);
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


static const char *
ngx_registry_namespace_parse(ngx_registry_json_doc_t *doc, ngx_str_t *text)
{
    switch (ngx_registry_json_parse(doc, text)) {

    case NGX_OK:
        return NULL;

    case NGX_ERROR:
        return "out of memory";

    default:
        return "the reply is no JSON";
    }
}
