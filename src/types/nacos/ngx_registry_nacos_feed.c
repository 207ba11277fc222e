
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>
#include <types/nacos/ngx_registry_nacos.h>


/*
 * A feed is listed once it has a roster for each of its services.  Polling
 * repeats that, so an empty list is always doubted.  By gRPC, what follows the
 * listing is reported as events, since it comes from the same connection.
 */


#define ngx_registry_nacos_service_at(q)                                      \
    (ngx_queue_data(q, ngx_registry_nacos_service_t, queue))


static void ngx_registry_nacos_feed_list(ngx_registry_feed_t *feed);
static void ngx_registry_nacos_feed_due(ngx_event_t *ev);
static void ngx_registry_nacos_feed_stop(ngx_registry_nacos_feed_t *f);
static void ngx_registry_nacos_feed_unread(ngx_registry_feed_t *feed,
    ngx_int_t rc);
static void ngx_registry_nacos_feed_report(ngx_registry_feed_t *feed);
static void ngx_registry_nacos_feed_item(void *data, ngx_registry_item_t *item,
    ngx_uint_t removal);
static ngx_int_t ngx_registry_nacos_feed_names(ngx_registry_feed_t *feed,
    ngx_registry_json_t *root);
static ngx_int_t ngx_registry_nacos_feed_name(void *data, ngx_str_t *service);
static ngx_int_t ngx_registry_nacos_service_read(
    ngx_registry_nacos_service_t *s, ngx_registry_json_t *root);
static uint64_t ngx_registry_nacos_name_hash(ngx_registry_nacos_name_t *name);
static ngx_registry_nacos_service_t *ngx_registry_nacos_service_next(
    ngx_registry_link_t *link, ngx_registry_nacos_name_t *name,
    ngx_registry_nacos_service_t *s);
static ngx_registry_nacos_service_t *ngx_registry_nacos_service_get(
    ngx_registry_feed_t *feed, ngx_registry_nacos_name_t *name);
static void ngx_registry_nacos_service_drop(ngx_registry_nacos_service_t *s);
static void ngx_registry_nacos_service_free(ngx_registry_nacos_service_t *s);


void
ngx_registry_nacos_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_nacos_t       *nacos = feed->link->data;
    ngx_registry_nacos_feed_t  *f = feed->data;

    if (f->group.feed == NULL) {
        f->group.feed = feed;
        f->group.name.group = feed->path;
        ngx_str_set(&f->group.name.service, "");

        ngx_queue_init(&f->services);
        ngx_queue_insert_tail(&nacos->feeds, &f->queue);
        ngx_registry_timer_init(&f->timer, ngx_registry_nacos_feed_due, feed,
                                feed->link->log);
    }

    ngx_registry_nacos_feed_list(feed);
    ngx_registry_nacos_jobs_run(feed->link);
}


ngx_uint_t
ngx_registry_nacos_waiting(ngx_registry_feed_t *feed)
{
    ngx_registry_nacos_feed_t  *f = feed->data;

    return f->waiting != 0;
}


static void
ngx_registry_nacos_feed_list(ngx_registry_feed_t *feed)
{
    ngx_registry_nacos_feed_t  *f = feed->data;

    ngx_registry_nacos_name_t      name;
    ngx_registry_nacos_service_t  *s;

    ngx_registry_nacos_feed_stop(f);

    f->phase = NGX_REGISTRY_NACOS_LISTING;

    if (feed->nested) {
        ngx_registry_nacos_job_add(&f->group, NGX_REGISTRY_NACOS_NAMES);
        return;
    }

    name = ngx_registry_nacos_split(feed->path);

    s = ngx_registry_nacos_service_get(feed, &name);
    if (s == NULL) {
        ngx_registry_nacos_feed_fail(feed, "out of memory");
        return;
    }

    ngx_registry_nacos_job_add(s, NGX_REGISTRY_NACOS_INSTANCES);
}


static void
ngx_registry_nacos_feed_due(ngx_event_t *ev)
{
    ngx_registry_feed_t        *feed = ev->data;
    ngx_registry_nacos_feed_t  *f = feed->data;

    if (ngx_registry_nacos_pushes(feed->link)) {
        ngx_registry_nacos_job_add(&f->group, NGX_REGISTRY_NACOS_NAMES);

    } else {
        ngx_registry_nacos_feed_list(feed);
    }

    ngx_registry_nacos_jobs_run(feed->link);
}


static void
ngx_registry_nacos_feed_stop(ngx_registry_nacos_feed_t *f)
{
    ngx_queue_t                   *q;
    ngx_registry_nacos_service_t  *s;

    f->phase = NGX_REGISTRY_NACOS_STOPPED;

    ngx_registry_timer_stop(&f->timer);
    ngx_registry_nacos_job_cancel(&f->group);

    ngx_registry_queue_each(q, &f->services) {
        s = ngx_registry_nacos_service_at(q);

        ngx_registry_nacos_job_cancel(s);
        ngx_registry_nacos_roster_free(&s->roster);
    }
}


void
ngx_registry_nacos_feed_fail(ngx_registry_feed_t *feed, const char *cause)
{
    ngx_registry_nacos_feed_stop(feed->data);
    ngx_registry_feed_failed(feed, "%s", cause);
}


void
ngx_registry_nacos_feeds_restart(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_queue_t                *q;
    ngx_registry_nacos_feed_t  *f;

    ngx_registry_queue_each(q, &nacos->feeds) {
        f = ngx_queue_data(q, ngx_registry_nacos_feed_t, queue);

        if (f->phase != NGX_REGISTRY_NACOS_STOPPED) {
            ngx_registry_nacos_feed_list(f->group.feed);
        }
    }

    ngx_registry_nacos_jobs_run(link);
}


void
ngx_registry_nacos_feeds_stop(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_queue_t                *q, *sq;
    ngx_registry_nacos_feed_t  *f;

    ngx_registry_queue_each(q, &nacos->feeds) {
        f = ngx_queue_data(q, ngx_registry_nacos_feed_t, queue);

        ngx_registry_nacos_feed_stop(f);

        f->group.denied = 0;

        ngx_registry_queue_each(sq, &f->services) {
            ngx_registry_nacos_service_at(sq)->denied = 0;
            ngx_registry_nacos_service_at(sq)->subscribed = 0;
        }
    }
}


ngx_int_t
ngx_registry_nacos_job_done(ngx_registry_nacos_service_t *s,
    ngx_registry_nacos_job_e job, ngx_registry_json_t *root)
{
    ngx_registry_feed_t        *feed = s->feed;
    ngx_registry_nacos_feed_t  *f = feed->data;

    ngx_int_t  rc;

    rc = NGX_OK;

    switch (job) {

    case NGX_REGISTRY_NACOS_NAMES:
        rc = ngx_registry_nacos_feed_names(feed, root);
        break;

    case NGX_REGISTRY_NACOS_INSTANCES:

        /* the response may be older than a push that has overtaken it */

        if (!s->overtaken) {
            rc = ngx_registry_nacos_service_read(s, root);
        }

        break;

    case NGX_REGISTRY_NACOS_STATUSES:
        ngx_registry_nacos_read_statuses(root, &s->health);
        break;

    default: /* NGX_REGISTRY_NACOS_UNSUBSCRIBE */

        /* a push has shown that the service is back */

        if (!ngx_registry_nacos_roster_empty(&s->roster)) {
            ngx_registry_nacos_job_add(s, NGX_REGISTRY_NACOS_INSTANCES);

        } else {
            ngx_registry_nacos_service_free(s);
        }
    }

    if (rc != NGX_OK) {
        ngx_registry_nacos_feed_unread(feed, rc);
        return NGX_ERROR;
    }

    if (f->jobs == 0 && f->phase == NGX_REGISTRY_NACOS_LISTING) {
        ngx_registry_nacos_feed_report(feed);
    }

    /* new services are not pushed */

    if (f->jobs == 0
        && (feed->nested || !ngx_registry_nacos_pushes(feed->link)))
    {
        ngx_registry_timer_set(&f->timer, feed->link->registry->poll_interval);
    }

    return NGX_OK;
}


static void
ngx_registry_nacos_feed_unread(ngx_registry_feed_t *feed, ngx_int_t rc)
{
    const char  *cause;

    cause = (rc == NGX_ERROR) ? "out of memory" : "the reply is no listing";

    if (rc == NGX_ABORT) {
        cause = "the group has more than "
                ngx_value(NGX_REGISTRY_NACOS_MAX_NAMES) " services";
    }

    ngx_registry_nacos_feed_fail(feed, cause);
}


static void
ngx_registry_nacos_feed_report(ngx_registry_feed_t *feed)
{
    ngx_registry_nacos_feed_t  *f = feed->data;

    ngx_queue_t                   *q;
    ngx_registry_nacos_service_t  *s;

    ngx_registry_feed_list_begin(feed);

    ngx_registry_queue_each(q, &f->services) {
        s = ngx_registry_nacos_service_at(q);

        ngx_registry_nacos_roster_each(&s->roster, ngx_registry_nacos_feed_item,
                                       feed);

        if (ngx_registry_nacos_pushes(feed->link)) {
            ngx_registry_nacos_roster_strip(&s->roster);
            continue;
        }

        ngx_registry_nacos_roster_free(&s->roster);

        if (s->health.suspect) {
            ngx_registry_nacos_job_add(s, NGX_REGISTRY_NACOS_STATUSES);
        }
    }

    f->phase = NGX_REGISTRY_NACOS_LISTED;

    ngx_registry_feed_list_end(feed);
}


static void
ngx_registry_nacos_feed_item(void *data, ngx_registry_item_t *item,
    ngx_uint_t removal)
{
    ngx_registry_feed_t        *feed = data;
    ngx_registry_nacos_feed_t  *f = feed->data;

    if (f->phase == NGX_REGISTRY_NACOS_LISTING) {
        ngx_registry_feed_list_item(feed, item);

    } else if (removal) {
        ngx_registry_feed_remove(feed, &item->key, NULL);

    } else {
        ngx_registry_feed_put(feed, item);
    }
}


static ngx_int_t
ngx_registry_nacos_feed_names(ngx_registry_feed_t *feed,
    ngx_registry_json_t *root)
{
    ngx_registry_nacos_feed_t  *f = feed->data;

    ngx_int_t                      rc;
    ngx_queue_t                   *q, *next;
    ngx_registry_nacos_service_t  *s;

    ngx_registry_queue_each(q, &f->services) {
        ngx_registry_nacos_service_at(q)->named = 0;
    }

    rc = ngx_registry_nacos_read_names(root, &feed->path,
                                       ngx_registry_nacos_feed_name, feed);
    if (rc != NGX_OK) {
        return rc;
    }

    for (q = ngx_queue_head(&f->services); q != &f->services; q = next) {
        next = ngx_queue_next(q);
        s = ngx_registry_nacos_service_at(q);

        if (!s->named && !s->subscribed) {
            ngx_registry_nacos_service_free(s);

        } else if (f->phase == NGX_REGISTRY_NACOS_LISTING || !s->subscribed) {
            ngx_registry_nacos_job_add(s, NGX_REGISTRY_NACOS_INSTANCES);

        } else if (!s->named && ngx_registry_nacos_roster_empty(&s->roster)) {
            ngx_registry_nacos_service_drop(s);
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_nacos_feed_name(void *data, ngx_str_t *service)
{
    ngx_registry_feed_t  *feed = data;

    ngx_registry_nacos_name_t      name;
    ngx_registry_nacos_service_t  *s;

    name.group = feed->path;
    name.service = *service;

    s = ngx_registry_nacos_service_get(feed, &name);
    if (s == NULL) {
        return NGX_ERROR;
    }

    s->named = 1;

    return NGX_OK;
}


void
ngx_registry_nacos_pushed(ngx_registry_link_t *link, ngx_registry_json_t *info)
{
    ngx_int_t                      rc;
    ngx_registry_nacos_name_t      name;
    ngx_registry_nacos_feed_t     *f;
    ngx_registry_nacos_service_t  *s;

    name = ngx_registry_nacos_subject(info);

    for (s = ngx_registry_nacos_service_next(link, &name, NULL);
         s;
         s = ngx_registry_nacos_service_next(link, &name, s))
    {
        f = s->feed->data;

        if (f->phase == NGX_REGISTRY_NACOS_STOPPED || !s->subscribed) {
            continue;
        }

        s->overtaken = 1;

        rc = ngx_registry_nacos_service_read(s, info);

        if (rc != NGX_OK) {
            ngx_registry_nacos_feed_unread(s->feed, rc);
        }
    }

    ngx_registry_nacos_jobs_run(link);
}


static ngx_int_t
ngx_registry_nacos_service_read(ngx_registry_nacos_service_t *s,
    ngx_registry_json_t *root)
{
    ngx_registry_link_t        *link = s->feed->link;
    ngx_registry_nacos_feed_t  *f = s->feed->data;

    ngx_int_t                    rc;
    ngx_registry_quoted_t        name;
    ngx_registry_rest_out_t      out;
    ngx_registry_nacos_roster_t  roster;

    s->health.pushed = ngx_registry_nacos_pushes(link);

    ngx_registry_nacos_roster_init(&roster);
    ngx_registry_rest_out_init(&out, ngx_registry_nacos_roster_add, &roster);

    rc = ngx_registry_nacos_read(&out, &s->path, root, &s->health);

    ngx_registry_rest_out_free(&out);

    if (rc == NGX_OK && f->phase == NGX_REGISTRY_NACOS_LISTED) {
        rc = ngx_registry_nacos_roster_diff(&s->roster, &roster,
                                            ngx_registry_nacos_feed_item,
                                            s->feed);

        ngx_registry_nacos_roster_strip(&roster);
    }

    ngx_registry_nacos_roster_free(&s->roster);
    s->roster = roster;

    if (s->health.guarded && !s->warned) {
        ngx_log_error(NGX_LOG_WARN, link->log, 0,
                      "registry \"%V\": service \"%V\" has reached its protect "
                      "threshold, and Nacos calls every instance healthy",
                      &link->registry->name,
                      ngx_registry_quote(&name, &s->path));
    }

    s->warned = s->health.guarded;

    return rc;
}


static uint64_t
ngx_registry_nacos_name_hash(ngx_registry_nacos_name_t *name)
{
    uint64_t  hash;

    hash = ngx_registry_hash_bytes(name->group.data, name->group.len, 0);

    return ngx_registry_hash_bytes(name->service.data, name->service.len, hash);
}


/* several feeds may have the same service */

static ngx_registry_nacos_service_t *
ngx_registry_nacos_service_next(ngx_registry_link_t *link,
    ngx_registry_nacos_name_t *name, ngx_registry_nacos_service_t *s)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_registry_hash_node_t  *node;

    node = s ? ngx_registry_hash_next(&s->node)
             : ngx_registry_hash_first(&nacos->services,
                                       ngx_registry_nacos_name_hash(name));

    for ( /* void */ ; node; node = ngx_registry_hash_next(node)) {
        s = ngx_registry_container(node, ngx_registry_nacos_service_t, node);

        if (ngx_registry_str_eq(&s->name.group, &name->group)
            && ngx_registry_str_eq(&s->name.service, &name->service))
        {
            return s;
        }
    }

    return NULL;
}


/* finds or adds it; the name's group must be a part of the feed's path */

static ngx_registry_nacos_service_t *
ngx_registry_nacos_service_get(ngx_registry_feed_t *feed,
    ngx_registry_nacos_name_t *name)
{
    ngx_registry_nacos_t       *nacos = feed->link->data;
    ngx_registry_nacos_feed_t  *f = feed->data;

    size_t                         len;
    ngx_registry_nacos_service_t  *s;

    s = NULL;

    while ((s = ngx_registry_nacos_service_next(feed->link, name, s))) {
        if (s->feed == feed) {
            return s;
        }
    }

    len = feed->nested ? feed->path.len + 1 + name->service.len : 0;

    s = ngx_calloc(sizeof(ngx_registry_nacos_service_t) + len, feed->link->log);
    if (s == NULL) {
        return NULL;
    }

    s->feed = feed;
    s->name = *name;
    s->path = feed->path;

    if (feed->nested) {
        s->path.data = (u_char *) (s + 1);
        s->path.len = len;
        s->name.service.data = ngx_sprintf(s->path.data, "%V/%V", &feed->path,
                                           &name->service)
                               - name->service.len;
    }

    if (ngx_registry_hash_insert(&nacos->services, &s->node,
                                 ngx_registry_nacos_name_hash(name))
        != NGX_OK)
    {
        ngx_free(s);
        return NULL;
    }

    ngx_queue_insert_tail(&f->services, &s->queue);

    return s;
}


/* a connection has one subscription to a service, whoever asked for it */

static void
ngx_registry_nacos_service_drop(ngx_registry_nacos_service_t *s)
{
    ngx_registry_link_t  *link = s->feed->link;

    if (ngx_registry_nacos_service_next(link, &s->name, NULL) == s
        && ngx_registry_nacos_service_next(link, &s->name, s) == NULL)
    {
        ngx_registry_nacos_job_add(s, NGX_REGISTRY_NACOS_UNSUBSCRIBE);

    } else {
        ngx_registry_nacos_service_free(s);
    }
}


static void
ngx_registry_nacos_service_free(ngx_registry_nacos_service_t *s)
{
    ngx_registry_nacos_t  *nacos = s->feed->link->data;

    ngx_registry_hash_remove(&nacos->services, &s->node);
    ngx_queue_remove(&s->queue);

    ngx_registry_nacos_roster_free(&s->roster);
    ngx_registry_buf_free(&s->health.unhealthy);
    ngx_free(s);
}
