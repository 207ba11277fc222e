
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_publisher.h>
#include <types/nacos/ngx_registry_nacos.h>


/*
 * An instance lasts as long as the connection that registered it, and no other
 * client can take it over.  So the server is never asked whose an entry is: a
 * new connection has none, and the announcer creates them again.
 */


typedef struct {
    ngx_registry_buf_t              path;
    ngx_registry_buf_t              instance;   /* empty unless registered */
} ngx_registry_nacos_post_t;


typedef struct {
    ngx_registry_nacos_login_t      login;
    ngx_registry_nacos_channel_t    channel;
    ngx_registry_nacos_request_t    request;
    ngx_registry_nacos_post_t       posts[NGX_REGISTRY_POSTS];
    unsigned                        begun:1;    /* the first login is over */
    unsigned                        denied:1;   /* since the last creation */
} ngx_registry_nacos_publisher_t;


#define ngx_registry_nacos_pub_of(l)                                          \
    ngx_registry_container(l, ngx_registry_publisher_t, link)


static ngx_int_t ngx_registry_nacos_pub_init_line(ngx_log_t *log,
    ngx_registry_t *registry, ngx_registry_line_t *line);
static void ngx_registry_nacos_pub_connect(ngx_registry_publisher_t *pub);
static void ngx_registry_nacos_pub_logged_in(ngx_registry_link_t *link);
static void ngx_registry_nacos_pub_done(ngx_registry_link_t *link);
static void ngx_registry_nacos_pub_failed(ngx_registry_link_t *link,
    const char *cause);
static void ngx_registry_nacos_pub_open(ngx_registry_publisher_t *pub);
static void ngx_registry_nacos_pub_renew(ngx_registry_publisher_t *pub);
static void ngx_registry_nacos_pub_read(ngx_registry_publisher_t *pub);
static void ngx_registry_nacos_pub_create(ngx_registry_publisher_t *pub);
static void ngx_registry_nacos_pub_register(ngx_registry_publisher_t *pub);
static ngx_uint_t ngx_registry_nacos_pub_within(ngx_registry_nacos_post_t *post,
    ngx_registry_nacos_name_t *name);
static void ngx_registry_nacos_pub_registered(void *data,
    ngx_registry_nacos_reply_t *reply);
static void ngx_registry_nacos_pub_forget(ngx_registry_nacos_post_t *post);
static void ngx_registry_nacos_pub_remove(ngx_registry_publisher_t *pub);
static void ngx_registry_nacos_pub_removed(void *data,
    ngx_registry_nacos_reply_t *reply);
static void ngx_registry_nacos_pub_end(ngx_registry_publisher_t *pub);
static void ngx_registry_nacos_pub_disconnect(ngx_registry_publisher_t *pub);


const ngx_registry_publisher_ops_t  ngx_registry_nacos_publisher = {
    .size = sizeof(ngx_registry_nacos_publisher_t),
    .trust = 90,
    .init_line = ngx_registry_nacos_pub_init_line,
    .connect = ngx_registry_nacos_pub_connect,
    .open = ngx_registry_nacos_pub_open,
    .renew = ngx_registry_nacos_pub_renew,
    .read = ngx_registry_nacos_pub_read,
    .create = ngx_registry_nacos_pub_create,
    .remove = ngx_registry_nacos_pub_remove,
    .end = ngx_registry_nacos_pub_end,
    .disconnect = ngx_registry_nacos_pub_disconnect
};


static const ngx_registry_nacos_events_t  ngx_registry_nacos_pub_events = {
    .ready = ngx_registry_nacos_pub_done,
    .failed = ngx_registry_nacos_pub_failed,
    .alive = ngx_registry_nacos_pub_done
};


static ngx_int_t
ngx_registry_nacos_pub_init_line(ngx_log_t *log, ngx_registry_t *registry,
    ngx_registry_line_t *line)
{
    if (registry->protocol == NGX_REGISTRY_PROTOCOL_JSON) {
        return ngx_registry_conf_error(log, &line->place,
                                       "\"announce\" needs gRPC on Nacos, and "
                                       "cannot have \"protocol json\"");
    }

    return ngx_registry_nacos_check_service(log, &line->place, &line->path);
}


static void
ngx_registry_nacos_pub_connect(ngx_registry_publisher_t *pub)
{
    ngx_registry_nacos_publisher_t  *np = pub->link.data;

    ngx_registry_nacos_login_open(&np->login, &pub->link,
                                  ngx_registry_nacos_pub_logged_in);
}


static void
ngx_registry_nacos_pub_logged_in(ngx_registry_link_t *link)
{
    ngx_registry_nacos_publisher_t  *np = link->data;

    if (!np->begun) {
        np->begun = 1;

        ngx_registry_nacos_channel_open(&np->channel, &np->login,
                                        &ngx_registry_nacos_pub_events);
    }
}


static void
ngx_registry_nacos_pub_done(ngx_registry_link_t *link)
{
    ngx_registry_publisher_answer(ngx_registry_nacos_pub_of(link),
                                  NGX_REGISTRY_DONE);
}


static void
ngx_registry_nacos_pub_failed(ngx_registry_link_t *link, const char *cause)
{
    ngx_registry_link_failed(link, "%s", cause);
}


static void
ngx_registry_nacos_pub_open(ngx_registry_publisher_t *pub)
{
    pub->ticket.id = (int64_t) pub->ticket.incarnation;
    pub->ticket.ttl = pub->link.registry->session_timeout;

    ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_nacos_pub_renew(ngx_registry_publisher_t *pub)
{
    ngx_registry_nacos_publisher_t  *np = pub->link.data;

    ngx_registry_nacos_channel_ping(&np->channel);
}


static void
ngx_registry_nacos_pub_read(ngx_registry_publisher_t *pub)
{
    ngx_registry_nacos_publisher_t  *np = pub->link.data;

    ngx_registry_subject_t   *subject;
    ngx_registry_rest_out_t   out;

    subject = &pub->subject;

    /* the key is the one that a watch shows */

    ngx_registry_rest_out_init(&out, NULL, NULL);

    if (subject->value.len
        && ngx_registry_nacos_write_instance(&out, &subject->path,
                                             &subject->value)
           == NGX_OK)
    {
        subject->key.len = ngx_min(out.key.len, NGX_REGISTRY_MAX_POST_KEY);
        *ngx_cpymem(subject->key_data, out.key.data, subject->key.len) = '\0';
    }

    ngx_registry_rest_out_free(&out);

    ngx_registry_publisher_answer(pub, np->posts[subject->index].instance.len
                                       ? NGX_REGISTRY_OWNED
                                       : NGX_REGISTRY_ABSENT);
}


static void
ngx_registry_nacos_pub_create(ngx_registry_publisher_t *pub)
{
    ngx_registry_nacos_publisher_t  *np = pub->link.data;

    ngx_registry_subject_t     *subject;
    ngx_registry_rest_out_t     out;
    ngx_registry_nacos_post_t  *post;

    subject = &pub->subject;
    post = &np->posts[subject->index];

    ngx_registry_buf_init(&post->path, NGX_REGISTRY_MAX_POST_PATH);
    ngx_registry_buf_init(&post->instance, NGX_REGISTRY_MAX_VALUE);
    ngx_registry_rest_out_init(&out, NULL, NULL);

    if (ngx_registry_nacos_write_instance(&out, &subject->path, &subject->value)
        == NGX_OK
        && ngx_registry_buf_append(&post->path, subject->path.data,
                                   subject->path.len)
           == NGX_OK
        && ngx_registry_buf_append(&post->instance, out.value.data,
                                   out.value.len)
           == NGX_OK)
    {
        ngx_registry_nacos_pub_register(pub);

    } else {
        ngx_registry_nacos_pub_forget(post);
        ngx_registry_publisher_refused(pub, "out of memory");
    }

    ngx_registry_rest_out_free(&out);
}


/* a registration replaces all that the connection had in that service */

static void
ngx_registry_nacos_pub_register(ngx_registry_publisher_t *pub)
{
    ngx_registry_nacos_publisher_t  *np = pub->link.data;

    ngx_uint_t                  i, n;
    ngx_registry_buf_t          body, *instances[NGX_REGISTRY_POSTS];
    ngx_registry_nacos_name_t   name;

    name = ngx_registry_nacos_split(pub->subject.path);

    for (i = 0, n = 0; i < NGX_REGISTRY_POSTS; i++) {
        if (ngx_registry_nacos_pub_within(&np->posts[i], &name)) {
            instances[n++] = &np->posts[i].instance;
        }
    }

    if (n == 0) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
        return;
    }

    ngx_registry_nacos_body(&np->channel, &body, &name);

    if (n == 1) {
        ngx_registry_buf_literal(&body, ",\"type\":\"registerInstance\","
                                        "\"instance\":");

    } else {
        ngx_registry_buf_literal(&body, ",\"type\":\"batchRegisterInstance\","
                                        "\"instances\":[");
    }

    for (i = 0; i < n; i++) {
        ngx_registry_buf_append(&body, ",", i != 0);
        ngx_registry_buf_append(&body, instances[i]->data, instances[i]->len);
    }

    ngx_registry_buf_append(&body, "]", n != 1);
    ngx_registry_buf_literal(&body, "}");

    ngx_registry_nacos_request(&np->channel, &np->request,
                               n == 1 ? "InstanceRequest"
                                      : "BatchInstanceRequest",
                               &body, ngx_registry_nacos_pub_registered, pub);
}


static ngx_uint_t
ngx_registry_nacos_pub_within(ngx_registry_nacos_post_t *post,
    ngx_registry_nacos_name_t *name)
{
    ngx_str_t                  path;
    ngx_registry_nacos_name_t  own;

    path.data = post->path.data;
    path.len = post->path.len;

    own = ngx_registry_nacos_split(path);

    return ngx_registry_str_eq(&own.service, &name->service)
           && ngx_registry_str_eq(&own.group, &name->group);
}


static void
ngx_registry_nacos_pub_registered(void *data, ngx_registry_nacos_reply_t *reply)
{
    ngx_registry_publisher_t        *pub = data;
    ngx_registry_nacos_publisher_t  *np = pub->link.data;

    if (reply->code == 0) {
        np->denied = 0;

        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
        return;
    }

    ngx_registry_nacos_pub_forget(&np->posts[pub->subject.index]);
    ngx_registry_publisher_refused(pub, reply->cause);

    /* the token may have ended early; the next round tries the new one */

    if (ngx_registry_nacos_denies(reply->code) && !np->denied
        && pub->link.registry->user.len)
    {
        np->denied = 1;

        ngx_registry_nacos_login_renew(&np->login);
    }
}


static void
ngx_registry_nacos_pub_forget(ngx_registry_nacos_post_t *post)
{
    ngx_registry_buf_free(&post->path);
    ngx_registry_buf_free(&post->instance);
}


static void
ngx_registry_nacos_pub_remove(ngx_registry_publisher_t *pub)
{
    ngx_registry_nacos_publisher_t  *np = pub->link.data;

    ngx_registry_buf_t          body, *instance;
    ngx_registry_nacos_name_t   name;

    name = ngx_registry_nacos_split(pub->subject.path);
    instance = &np->posts[pub->subject.index].instance;

    ngx_registry_nacos_body(&np->channel, &body, &name);

    ngx_registry_buf_literal(&body, ",\"type\":\"deregisterInstance\","
                                    "\"instance\":");
    ngx_registry_buf_append(&body, instance->data, instance->len);
    ngx_registry_buf_literal(&body, "}");

    ngx_registry_nacos_request(&np->channel, &np->request, "InstanceRequest",
                               &body, ngx_registry_nacos_pub_removed, pub);
}


/*
 * Nacos has now removed all that the connection had in that service, so the
 * others are registered again.  To register only them would not do: r-nacos
 * keeps an instance that a registration leaves out.
 */

static void
ngx_registry_nacos_pub_removed(void *data, ngx_registry_nacos_reply_t *reply)
{
    ngx_registry_publisher_t        *pub = data;
    ngx_registry_nacos_publisher_t  *np = pub->link.data;

    if (reply->code != 0) {
        ngx_registry_publisher_refused(pub, reply->cause);
        return;
    }

    ngx_registry_nacos_pub_forget(&np->posts[pub->subject.index]);
    ngx_registry_nacos_pub_register(pub);
}


static void
ngx_registry_nacos_pub_end(ngx_registry_publisher_t *pub)
{
    ngx_registry_nacos_publisher_t  *np = pub->link.data;

    ngx_registry_nacos_channel_close(&np->channel);
    ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_nacos_pub_disconnect(ngx_registry_publisher_t *pub)
{
    ngx_registry_nacos_publisher_t  *np = pub->link.data;

    ngx_uint_t  i;

    ngx_registry_nacos_channel_close(&np->channel);
    ngx_registry_nacos_login_close(&np->login);

    for (i = 0; i < NGX_REGISTRY_POSTS; i++) {
        ngx_registry_nacos_pub_forget(&np->posts[i]);
    }
}
