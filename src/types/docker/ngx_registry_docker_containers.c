
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/docker/ngx_registry_docker.h>


/* the containers that some feed takes: inspecting them, and reporting them */


#define NGX_REGISTRY_CONTAINERS_MAX     65536
#define NGX_REGISTRY_CONTAINERS_MEMORY  (256 * 1024 * 1024)
#define NGX_REGISTRY_CONTAINER_REPLY    (16 * 1024 * 1024)
#define NGX_REGISTRY_CONTAINER_TRIES    3

#define ngx_registry_container_at(q)                                          \
    (ngx_queue_data(q, ngx_registry_container_t, queue))

#define ngx_registry_container_match(c, feed)                                 \
    ngx_registry_docker_match(&(feed)->path, (feed)->nested, (c)->names)


typedef struct {
    ngx_queue_t                   queue;
    ngx_registry_hash_node_t      node;
    ngx_registry_docker_t        *docker;

    /* their bytes follow the structure; labels never change */
    ngx_str_t                     id;
    ngx_registry_docker_name_t    names[NGX_REGISTRY_DOCKER_NAMES];

    ngx_registry_curl_request_t   request;
    ngx_uint_t                    failures;   /* in a row */
    uint64_t                      digest;     /* 0: inspect it when listed */

    ngx_registry_docker_run_t     run;
    ngx_str_t                     record;     /* empty: it could not be read */

    /* when each signal was last sent to it, in epoch milliseconds */
    int64_t                       signals[NGX_REGISTRY_DOCKER_SIGRTMAX + 1];

    unsigned                      shown:1;    /* its feeds have it */
    unsigned                      too_large:1;
    unsigned                      missing:1;  /* from the last listing */
    unsigned                      awaited:1;  /* by the feeds that are due */
    unsigned                      again:1;    /* the reply may be too old */
} ngx_registry_container_t;


static const char *ngx_registry_container_get(ngx_registry_docker_t *docker,
    ngx_registry_docker_mention_t *m, ngx_registry_container_t **found);
static ngx_registry_container_t *ngx_registry_container_create(
    ngx_registry_docker_t *docker, ngx_registry_docker_mention_t *m,
    uint64_t hash);
static u_char *ngx_registry_container_copy(u_char *p, ngx_str_t *dst,
    ngx_str_t *src);
static void ngx_registry_container_free(ngx_registry_container_t *c);
static ngx_uint_t ngx_registry_container_unsure(ngx_registry_container_t *c);
static void ngx_registry_container_inspect(ngx_registry_container_t *c);
static void ngx_registry_container_inspected(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static const char *ngx_registry_container_read(ngx_registry_container_t *c,
    ngx_str_t *body);
static const char *ngx_registry_container_keep(ngx_registry_container_t *c,
    ngx_registry_json_t *root);
static void ngx_registry_container_give_up(ngx_registry_container_t *c,
    const char *cause);
static ngx_registry_member_state_e ngx_registry_container_state(
    ngx_registry_container_t *c);
static void ngx_registry_container_publish(ngx_registry_container_t *c);
static void ngx_registry_container_report(ngx_registry_container_t *c,
    ngx_registry_feed_t *feed, ngx_registry_rest_item_pt handler);
static void ngx_registry_containers_answer(ngx_registry_docker_t *docker);
static ngx_uint_t ngx_registry_containers_awaited(ngx_registry_docker_t *docker,
    ngx_registry_feed_t *feed);
static ngx_uint_t ngx_registry_containers_unreadable(
    ngx_registry_docker_t *docker, ngx_registry_feed_t *feed);
static ngx_int_t ngx_registry_container_put(void *data,
    ngx_registry_item_t *item);
static ngx_int_t ngx_registry_container_remove(void *data,
    ngx_registry_item_t *item);


const char *
ngx_registry_containers_list(ngx_registry_docker_t *docker,
    ngx_registry_json_t *listing)
{
    const char                     *error;
    ngx_queue_t                    *q;
    ngx_registry_json_t            *node;
    ngx_registry_container_t       *c;
    ngx_registry_docker_mention_t   m;

    if (!ngx_registry_rest_is(listing, ARRAY)) {
        return "the reply is no listing";
    }

    ngx_registry_docker_each(q, &docker->containers) {
        ngx_registry_container_at(q)->missing = 1;
    }

    for (node = listing->child; node; node = node->next) {

        if (ngx_registry_docker_read_summary(node, &m) != NGX_OK) {
            continue;
        }

        error = ngx_registry_container_get(docker, &m, &c);
        if (error) {
            return error;
        }

        if (c == NULL) {
            continue;
        }

        c->missing = 0;

        if (c->digest != m.digest) {
            c->digest = m.digest;
            c->awaited = 1;

            ngx_registry_container_inspect(c);
        }
    }

    ngx_registry_docker_each(q, &docker->containers) {
        c = ngx_registry_container_at(q);

        if (c->missing) {
            c->digest = 0;
            c->awaited = 1;
        }

        if (ngx_registry_container_unsure(c)
            && !ngx_registry_curl_busy(&c->request))
        {
            ngx_registry_container_inspect(c);
        }
    }

    docker->listed = 1;

    ngx_registry_containers_answer(docker);

    return NULL;
}


/*
 * One that is missing may have started since, or be one that Podman pauses or
 * stops.  A listing shows no restart, and Podman's no health; its event for a
 * check comes before the result is stored.
 */

static ngx_uint_t
ngx_registry_container_unsure(ngx_registry_container_t *c)
{
    return c->missing
           || ngx_registry_container_state(c) == NGX_REGISTRY_DRAINING
           || (c->docker->podman && c->run.checked);
}


const char *
ngx_registry_containers_event(ngx_registry_docker_t *docker,
    ngx_registry_docker_mention_t *event)
{
    const char                *error;
    ngx_registry_container_t  *c;

    error = ngx_registry_container_get(docker, event, &c);

    if (c == NULL) {
        return error;
    }

    if (event->start) {
        ngx_memzero(c->signals, sizeof(c->signals));
    }

    /* this must not wait for the inspection, which waits for a lock */

    if (event->signal) {
        c->signals[event->signal] = event->time / 1000000;

        if (c->shown) {
            ngx_registry_container_publish(c);
        }
    }

    c->digest = 0;

    ngx_registry_container_inspect(c);

    return NULL;
}


void
ngx_registry_containers_doubt(ngx_registry_docker_t *docker,
    ngx_registry_feed_t *feed)
{
    ngx_queue_t               *q;
    ngx_registry_container_t  *c;

    ngx_registry_docker_each(q, &docker->containers) {
        c = ngx_registry_container_at(q);

        if (ngx_registry_container_match(c, feed)) {
            c->digest = 0;
        }
    }
}


void
ngx_registry_containers_pause(ngx_registry_docker_t *docker)
{
    ngx_queue_t  *q;

    ngx_registry_docker_each(q, &docker->containers) {
        ngx_registry_container_at(q)->again = 0;
        ngx_registry_container_at(q)->failures = 0;
    }

    docker->inspecting = 0;
}


void
ngx_registry_containers_free(ngx_registry_docker_t *docker)
{
    ngx_queue_t  *q, *next;

    for (q = ngx_queue_head(&docker->containers);
         q != ngx_queue_sentinel(&docker->containers);
         q = next)
    {
        next = ngx_queue_next(q);
        ngx_registry_container_free(ngx_registry_container_at(q));
    }

    ngx_registry_hash_free(&docker->ids);
}


/* finds it or adds it; it is NULL if no feed takes it */

static const char *
ngx_registry_container_get(ngx_registry_docker_t *docker,
    ngx_registry_docker_mention_t *m, ngx_registry_container_t **found)
{
    uint64_t                   hash;
    ngx_queue_t               *q;
    ngx_registry_hash_node_t  *node;

    hash = ngx_registry_hash_bytes(m->id.data, m->id.len, 0);

    for (node = ngx_registry_hash_first(&docker->ids, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        *found = ngx_registry_container(node, ngx_registry_container_t, node);

        if (ngx_registry_str_eq(&(*found)->id, &m->id)) {
            return NULL;
        }
    }

    *found = NULL;

    ngx_registry_docker_each(q, &docker->feeds) {

        if (!ngx_registry_container_match(m,
                                          ngx_registry_docker_feed_at(q)->feed))
        {
            continue;
        }

        if (docker->ids.count >= NGX_REGISTRY_CONTAINERS_MAX) {
            return "there are too many containers";
        }

        *found = ngx_registry_container_create(docker, m, hash);

        return *found ? NULL : "out of memory";
    }

    return NULL;
}


static ngx_registry_container_t *
ngx_registry_container_create(ngx_registry_docker_t *docker,
    ngx_registry_docker_mention_t *m, uint64_t hash)
{
    u_char                    *p;
    size_t                     size;
    ngx_uint_t                 i;
    ngx_registry_container_t  *c;

    size = sizeof(ngx_registry_container_t) + m->id.len;

    for (i = 0; i < NGX_REGISTRY_DOCKER_NAMES; i++) {
        size += m->names[i].project.len + m->names[i].service.len;
    }

    c = ngx_calloc(size, docker->link->log);
    if (c == NULL) {
        return NULL;
    }

    if (ngx_registry_hash_insert(&docker->ids, &c->node, hash) != NGX_OK) {
        ngx_free(c);
        return NULL;
    }

    p = ngx_registry_container_copy((u_char *) (c + 1), &c->id, &m->id);

    for (i = 0; i < NGX_REGISTRY_DOCKER_NAMES; i++) {
        p = ngx_registry_container_copy(p, &c->names[i].project,
                                        &m->names[i].project);
        p = ngx_registry_container_copy(p, &c->names[i].service,
                                        &m->names[i].service);
    }

    c->docker = docker;

    ngx_queue_insert_tail(&docker->containers, &c->queue);

    return c;
}


static u_char *
ngx_registry_container_copy(u_char *p, ngx_str_t *dst, ngx_str_t *src)
{
    dst->data = p;
    dst->len = src->len;

    return src->len ? ngx_cpymem(p, src->data, src->len) : p;
}


static void
ngx_registry_container_free(ngx_registry_container_t *c)
{
    ngx_registry_hash_remove(&c->docker->ids, &c->node);
    ngx_queue_remove(&c->queue);

    c->docker->memory -= c->record.len;

    ngx_free(c->record.data);
    ngx_free(c);
}


static void
ngx_registry_container_inspect(ngx_registry_container_t *c)
{
    ngx_registry_buf_t            uri;
    ngx_registry_docker_t        *docker;
    ngx_registry_curl_options_t   options;

    if (ngx_registry_curl_busy(&c->request)) {
        c->again |= !ngx_registry_curl_waiting(&c->request);
        return;
    }

    docker = c->docker;

    ngx_registry_docker_uri(docker, &uri, "/containers/");
    ngx_registry_buf_append(&uri, c->id.data, c->id.len);
    ngx_registry_buf_literal(&uri, "/json");

    ngx_registry_rest_options(&options, docker->link,
                              ngx_registry_container_inspected, c);

    options.max_size = NGX_REGISTRY_CONTAINER_REPLY;

    c->again = 0;
    docker->inspecting++;

    ngx_registry_rest_start(&docker->inspector, &c->request, &options, &uri);
}


static void
ngx_registry_container_inspected(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_container_t  *c = r->data;

    ngx_str_t               none = ngx_null_string;
    const char             *error;
    ngx_registry_docker_t  *docker;
    u_char                  cause[NGX_REGISTRY_REST_CAUSE_LEN];

    docker = c->docker;
    docker->inspecting--;

    error = NULL;

    if (reply->error == NULL && reply->status == 200) {
        error = ngx_registry_container_read(c, &reply->body);

    } else if (reply->error == NULL && reply->status == 404) {
        c->run.alive = 0;

    } else {
        error = (char *) ngx_registry_rest_cause(cause, reply, &none);
    }

    /* an engine that has gone, or a proxy that forbids it, is no one's fault */

    if (error && (reply->err || reply->status == 403
                  || (reply->status && ngx_registry_rest_outage(reply))))
    {
        ngx_registry_link_failed(docker->link, "cannot inspect a container: %s",
                                 error);
        return;
    }

    c->failures = error ? c->failures + 1 : 0;

    if (error && c->failures < NGX_REGISTRY_CONTAINER_TRIES) {
        ngx_registry_container_inspect(c);
        return;
    }

    if (error) {
        ngx_registry_container_give_up(c, error);
    }

    c->awaited = 0;

    ngx_registry_container_publish(c);

    if (c->again) {
        ngx_registry_container_inspect(c);

    } else if (!c->run.alive) {
        ngx_registry_container_free(c);
    }

    /* the last few may hang, and should delay only their own feeds */

    if (docker->inspecting <= NGX_REGISTRY_DOCKER_INSPECTIONS) {
        ngx_registry_containers_answer(docker);
    }
}


static const char *
ngx_registry_container_read(ngx_registry_container_t *c, ngx_str_t *body)
{
    ngx_int_t                  rc;
    const char                *error;
    ngx_registry_json_doc_t    doc;
    ngx_registry_docker_run_t  run;

    rc = ngx_registry_json_parse(&doc, body);

    if (rc == NGX_OK) {
        rc = ngx_registry_docker_read_run(doc.root, &run);
    }

    if (rc == NGX_OK) {
        error = ngx_registry_container_keep(c, doc.root);

        if (error == NULL) {
            c->run = run;
        }

    } else {
        error = (rc == NGX_ERROR) ? "out of memory"
                                  : "the reply is no container";
    }

    ngx_registry_json_free(&doc);

    return error;
}


static const char *
ngx_registry_container_keep(ngx_registry_container_t *c,
    ngx_registry_json_t *root)
{
    u_char                      *p;
    size_t                       len;
    ngx_str_t                   *host;
    ngx_uint_t                   large;
    ngx_registry_link_t         *link;
    ngx_registry_rest_out_t      out;
    ngx_registry_docker_conf_t  *conf;

    static ngx_str_t             loopback = ngx_string("127.0.0.1");

    link = c->docker->link;
    conf = link->registry->type_conf;

    if (conf->host_address.len) {
        host = &conf->host_address;

    } else {
        host = link->origin.socket ? &loopback : &link->server->host;
    }

    ngx_registry_rest_out_init(&out, NULL, NULL);
    ngx_registry_docker_record(&out, root, host);

    large = out.value.overflow || out.name.overflow
            || c->docker->memory - c->record.len + out.value.len
               > NGX_REGISTRY_CONTAINERS_MEMORY;

    len = large ? 0 : out.value.len;
    p = NULL;

    if (!large && !out.value.failed && !out.name.failed) {
        p = ngx_alloc(len, link->log);
    }

    if (p) {
        ngx_memcpy(p, out.value.data, len);
    }

    ngx_registry_rest_out_free(&out);

    if (p == NULL && !large) {
        return "out of memory";
    }

    ngx_free(c->record.data);

    c->docker->memory += len - c->record.len;

    c->record.data = p;
    c->record.len = len;
    c->too_large = large;

    return NULL;
}


/* it stays as it was while it is listed, and each listing tries once more */

static void
ngx_registry_container_give_up(ngx_registry_container_t *c, const char *cause)
{
    u_char     text[NGX_REGISTRY_REST_CAUSE_LEN];
    ngx_str_t  words;

    c->digest = 0;
    c->run.alive = !c->missing;

    if (c->failures > NGX_REGISTRY_CONTAINER_TRIES) {
        return;
    }

    words.data = (u_char *) cause;
    words.len = ngx_strlen(cause);

    ngx_log_error(NGX_LOG_ERR, c->docker->link->log, 0,
                  "registry \"%V\" cannot inspect container %*s: %*s",
                  &c->docker->link->registry->name,
                  (size_t) NGX_REGISTRY_DOCKER_SHORT_ID, c->id.data,
                  ngx_registry_text_redact(text, sizeof(text), &words) - text,
                  text);
}


/* both times are the engine's, so a signal from before a restart is void */

static ngx_registry_member_state_e
ngx_registry_container_state(ngx_registry_container_t *c)
{
    int64_t  last;

    last = ngx_max(c->signals[NGX_REGISTRY_DOCKER_SIGTERM],
                   c->signals[NGX_REGISTRY_DOCKER_SIGKILL]);
    last = ngx_max(last, c->signals[c->run.stop_signal]);

    if (c->run.state == NGX_REGISTRY_UP && last && last >= c->run.started) {
        return NGX_REGISTRY_DRAINING;
    }

    return c->run.state;
}


static void
ngx_registry_container_publish(ngx_registry_container_t *c)
{
    ngx_queue_t  *q;

    if (!c->shown && !c->run.alive) {
        return;
    }

    c->shown = c->run.alive;

    ngx_registry_docker_each(q, &c->docker->feeds) {
        ngx_registry_container_report(c, ngx_registry_docker_feed_at(q)->feed,
                                      c->shown ? ngx_registry_container_put
                                               : ngx_registry_container_remove);
    }
}


/* gives the handler its item, if the feed takes it */

static void
ngx_registry_container_report(ngx_registry_container_t *c,
    ngx_registry_feed_t *feed, ngx_registry_rest_item_pt handler)
{
    ngx_registry_item_t          item;
    ngx_registry_rest_out_t      out;
    ngx_registry_docker_name_t  *name;

    name = ngx_registry_container_match(c, feed);
    if (name == NULL) {
        return;
    }

    ngx_registry_rest_out_init(&out, handler, feed);
    ngx_registry_docker_key(&out, &feed->path, feed->nested, name, &c->id);

    if (c->record.len) {
        ngx_registry_buf_append(&out.value, c->record.data, c->record.len);
        ngx_registry_rest_state(&out, ngx_registry_container_state(c));
        ngx_registry_buf_literal(&out.value, "}");
    }

    /* as if it had been written */

    out.value.failed |= c->too_large;
    out.value.overflow |= c->too_large;

    ngx_memzero(&item, sizeof(ngx_registry_item_t));

    item.created = c->run.started;
    item.unreadable = (c->record.len == 0 && !c->too_large);

    if (ngx_registry_rest_emit(&out, &item) != NGX_OK) {
        ngx_registry_feed_failed(feed, "out of memory");
    }

    ngx_registry_rest_out_free(&out);
}


/* gives a listing to each feed that is due, once its containers are known */

static void
ngx_registry_containers_answer(ngx_registry_docker_t *docker)
{
    ngx_queue_t                 *q, *k;
    ngx_registry_docker_feed_t  *f;

    if (!docker->listed) {
        return;
    }

    ngx_registry_docker_each(q, &docker->feeds) {
        f = ngx_registry_docker_feed_at(q);

        if (!f->due || ngx_registry_containers_awaited(docker, f->feed)) {
            continue;
        }

        f->due = 0;

        if (ngx_registry_containers_unreadable(docker, f->feed)) {
            ngx_registry_feed_failed(f->feed, "none of its containers can be "
                                              "inspected");
            continue;
        }

        ngx_registry_feed_list_begin(f->feed);

        ngx_registry_docker_each(k, &docker->containers) {
            if (ngx_registry_container_at(k)->shown) {
                ngx_registry_container_report(ngx_registry_container_at(k),
                                              f->feed, ngx_registry_rest_item);
            }
        }

        ngx_registry_feed_list_end(f->feed);
    }
}


static ngx_uint_t
ngx_registry_containers_awaited(ngx_registry_docker_t *docker,
    ngx_registry_feed_t *feed)
{
    ngx_queue_t               *q;
    ngx_registry_container_t  *c;

    ngx_registry_docker_each(q, &docker->containers) {
        c = ngx_registry_container_at(q);

        if (c->awaited && ngx_registry_container_match(c, feed)) {
            return 1;
        }
    }

    return 0;
}


/* to list only such would take out all members from before a reload */

static ngx_uint_t
ngx_registry_containers_unreadable(ngx_registry_docker_t *docker,
    ngx_registry_feed_t *feed)
{
    ngx_uint_t                 found;
    ngx_queue_t               *q;
    ngx_registry_container_t  *c;

    found = 0;

    ngx_registry_docker_each(q, &docker->containers) {
        c = ngx_registry_container_at(q);

        if (!c->shown || ngx_registry_container_match(c, feed) == NULL) {
            continue;
        }

        if (c->record.len || c->too_large) {
            return 0;
        }

        found = 1;
    }

    return found;
}


static ngx_int_t
ngx_registry_container_put(void *data, ngx_registry_item_t *item)
{
    ngx_registry_feed_put(data, item);

    return NGX_OK;
}


static ngx_int_t
ngx_registry_container_remove(void *data, ngx_registry_item_t *item)
{
    ngx_registry_feed_remove(data, &item->key, NULL);

    return NGX_OK;
}
