
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_publisher.h>
#include <types/eureka/ngx_registry_eureka.h>


/*
 * Eureka has no sessions: each instance has a lease of its own, which the
 * heartbeat that reads it renews.  Its id is the entry's name, so the next
 * watcher goes on with the same instance.
 */


/* in a lease; it is how often the announcer comes round */
#define NGX_REGISTRY_EUREKA_BEATS  5


typedef struct {
    ngx_registry_curl_t           client;
    ngx_registry_curl_request_t   request;
    ngx_uint_t                    index;      /* how far end() has come */
} ngx_registry_eureka_publisher_t;


static ngx_int_t ngx_registry_eureka_pub_init_line(ngx_log_t *log,
    ngx_registry_t *registry, ngx_registry_line_t *line);
static void ngx_registry_eureka_pub_connect(ngx_registry_publisher_t *pub);
static void ngx_registry_eureka_pub_open(ngx_registry_publisher_t *pub);
static void ngx_registry_eureka_pub_renew(ngx_registry_publisher_t *pub);
static void ngx_registry_eureka_pub_probed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_eureka_pub_read(ngx_registry_publisher_t *pub);
static void ngx_registry_eureka_pub_beaten(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_eureka_pub_create(ngx_registry_publisher_t *pub);
static void ngx_registry_eureka_pub_created(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_eureka_pub_remove(ngx_registry_publisher_t *pub);
static void ngx_registry_eureka_pub_removed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_eureka_pub_end(ngx_registry_publisher_t *pub);
static void ngx_registry_eureka_pub_canceled(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_eureka_pub_disconnect(ngx_registry_publisher_t *pub);
static void ngx_registry_eureka_pub_call(ngx_registry_publisher_t *pub,
    const char *method, ngx_str_t *application, ngx_str_t *id,
    ngx_registry_curl_handler_pt done);
static void ngx_registry_eureka_pub_failed(ngx_registry_publisher_t *pub,
    ngx_registry_curl_reply_t *reply);


const ngx_registry_publisher_ops_t  ngx_registry_eureka_publisher = {
    .size = sizeof(ngx_registry_eureka_publisher_t),
    .trust = 90,
    .init_line = ngx_registry_eureka_pub_init_line,
    .connect = ngx_registry_eureka_pub_connect,
    .open = ngx_registry_eureka_pub_open,
    .renew = ngx_registry_eureka_pub_renew,
    .read = ngx_registry_eureka_pub_read,
    .create = ngx_registry_eureka_pub_create,
    .remove = ngx_registry_eureka_pub_remove,
    .end = ngx_registry_eureka_pub_end,
    .disconnect = ngx_registry_eureka_pub_disconnect
};


static ngx_int_t
ngx_registry_eureka_pub_init_line(ngx_log_t *log, ngx_registry_t *registry,
    ngx_registry_line_t *line)
{
    return ngx_registry_eureka_init_name(log, &line->place, &line->path);
}


static void
ngx_registry_eureka_pub_connect(ngx_registry_publisher_t *pub)
{
    ngx_registry_eureka_publisher_t  *ep = pub->link.data;

    ngx_registry_curl_init(&ep->client, &pub->link.origin, 1);
    ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_eureka_pub_open(ngx_registry_publisher_t *pub)
{
    pub->ticket.id = (int64_t) pub->ticket.incarnation;
    pub->ticket.ttl = pub->link.registry->session_timeout;

    ngx_registry_eureka_pub_renew(pub);
}


static void
ngx_registry_eureka_pub_renew(ngx_registry_publisher_t *pub)
{
    ngx_registry_eureka_publisher_t  *ep = pub->link.data;

    ngx_registry_eureka_probe(&ep->client, &ep->request,
                              ngx_registry_eureka_pub_probed, pub);
}


/* a new server that refuses listings takes registrations all the same */

static void
ngx_registry_eureka_pub_probed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_publisher_t  *pub = r->data;

    if (reply->status == 403 || ngx_registry_eureka_probed(&pub->link, reply)) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
    }
}


static void
ngx_registry_eureka_pub_read(ngx_registry_publisher_t *pub)
{
    ngx_registry_subject_t  *subject;

    subject = &pub->subject;

    if (!subject->attempted) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_ABSENT);

    } else if (subject->unwanted) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_OWNED);

    } else {
        ngx_registry_eureka_pub_call(pub, "PUT", &subject->path, &subject->name,
                                     ngx_registry_eureka_pub_beaten);
    }
}


static void
ngx_registry_eureka_pub_beaten(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    if (reply->status == 200) {
        ngx_registry_publisher_answer(r->data, NGX_REGISTRY_OWNED);

    } else if (reply->status == 404) {
        ngx_registry_publisher_answer(r->data, NGX_REGISTRY_ABSENT);

    } else {
        ngx_registry_eureka_pub_failed(r->data, reply);
    }
}


static void
ngx_registry_eureka_pub_create(ngx_registry_publisher_t *pub)
{
    ngx_registry_eureka_publisher_t  *ep = pub->link.data;

    ngx_uint_t                   seconds;
    ngx_registry_buf_t           uri;
    ngx_registry_rest_out_t      out;
    ngx_registry_curl_options_t  options;

    seconds = (pub->ticket.ttl + 999) / 1000;

    ngx_registry_rest_out_init(&out, NULL, NULL);

    if (ngx_registry_eureka_write_instance(&out, &pub->subject.path,
                             &pub->subject.name, &pub->subject.value, seconds,
                             ngx_max(seconds / NGX_REGISTRY_EUREKA_BEATS, 1))
        == NGX_OK)
    {
        ngx_registry_rest_options(&options, &pub->link,
                                  ngx_registry_eureka_pub_created, pub);

        options.method = "POST";
        options.body.data = out.value.data;
        options.body.len = out.value.len;

        ngx_registry_eureka_uri(&uri, &pub->subject.path, NULL);
        ngx_registry_eureka_send(&ep->client, &ep->request, &options, &uri);

    } else {
        ngx_registry_publisher_refused(pub, "out of memory");
    }

    ngx_registry_rest_out_free(&out);
}


static void
ngx_registry_eureka_pub_created(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    if (reply->status / 100 == 2) {
        ngx_registry_publisher_answer(r->data, NGX_REGISTRY_DONE);

    } else {
        ngx_registry_eureka_pub_failed(r->data, reply);
    }
}


static void
ngx_registry_eureka_pub_remove(ngx_registry_publisher_t *pub)
{
    ngx_registry_eureka_pub_call(pub, "DELETE", &pub->subject.path,
                                 &pub->subject.name,
                                 ngx_registry_eureka_pub_removed);
}


static void
ngx_registry_eureka_pub_removed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    if (reply->status == 404) {
        ngx_registry_publisher_answer(r->data, NGX_REGISTRY_DONE);

    } else {
        ngx_registry_eureka_pub_created(r, reply);
    }
}


/* only the ledger knows what an earlier connection or watcher has registered */

static void
ngx_registry_eureka_pub_end(ngx_registry_publisher_t *pub)
{
    ngx_registry_eureka_publisher_t  *ep = pub->link.data;

    u_char               *last, name[NGX_REGISTRY_POST_NAME_LEN];
    ngx_str_t             path, id;
    ngx_registry_post_t  *post;

    last = ngx_registry_publisher_next(pub, &ep->index, name);

    if (last == NULL) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
        return;
    }

    post = &pub->link.registry->announce->ledger->posts[ep->index - 1];

    path.data = post->path;
    path.len = post->path_len;

    id.data = name;
    id.len = last - name;

    ngx_registry_eureka_pub_call(pub, "DELETE", &path, &id,
                                 ngx_registry_eureka_pub_canceled);
}


/* an instance that the server will not cancel is left to expire */

static void
ngx_registry_eureka_pub_canceled(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_publisher_t  *pub = r->data;

    if (reply->status == 0 || reply->status >= 502) {
        ngx_registry_eureka_failed(&pub->link, reply);

    } else {
        ngx_registry_eureka_pub_end(pub);
    }
}


static void
ngx_registry_eureka_pub_disconnect(ngx_registry_publisher_t *pub)
{
    ngx_registry_eureka_publisher_t  *ep = pub->link.data;

    ngx_registry_curl_close(&ep->client);
}


static void
ngx_registry_eureka_pub_call(ngx_registry_publisher_t *pub, const char *method,
    ngx_str_t *application, ngx_str_t *id, ngx_registry_curl_handler_pt done)
{
    ngx_registry_eureka_publisher_t  *ep = pub->link.data;

    ngx_registry_buf_t           uri;
    ngx_registry_curl_options_t  options;

    ngx_registry_rest_options(&options, &pub->link, done, pub);
    options.method = method;

    ngx_registry_eureka_uri(&uri, application, id);
    ngx_registry_eureka_send(&ep->client, &ep->request, &options, &uri);
}


/* Spring Security refuses writes without a CSRF token, by either status */

static void
ngx_registry_eureka_pub_failed(ngx_registry_publisher_t *pub,
    ngx_registry_curl_reply_t *reply)
{
    u_char  cause[NGX_REGISTRY_REST_CAUSE_LEN];

    if (reply->status == 401 || reply->status == 403) {
        *ngx_snprintf(cause, sizeof(cause) - 1,
                      "%s; the user may not write, or the server wants a CSRF "
                      "token", reply->cause) = '\0';

    } else if (reply->status / 100 == 4) {
        ngx_registry_rest_cause(cause, reply,
                                &pub->link.registry->password.value);

    } else {
        ngx_registry_eureka_failed(&pub->link, reply);
        return;
    }

    ngx_registry_publisher_refused(pub, (char *) cause);
}
