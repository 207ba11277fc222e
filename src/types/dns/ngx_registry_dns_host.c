
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/dns/ngx_registry_dns.h>


/* the addresses of a watched host name, or of a target */


/* more than fit in a message */
#define NGX_REGISTRY_DNS_IPS      (4096 * sizeof(ngx_registry_ip_t))

/* how often the pause after a failure doubles */
#define NGX_REGISTRY_DNS_BACKOFF  5

#define ngx_registry_dns_hash(name)                                           \
    ngx_registry_hash_bytes((name)->text, ngx_strlen((name)->text), 0)


static void ngx_registry_dns_host_ask(ngx_event_t *ev);
static void ngx_registry_dns_host_answered(ngx_registry_dns_query_t *query);
static uint64_t ngx_registry_dns_host_digest(ngx_registry_dns_host_t *host);
static ngx_int_t ngx_registry_dns_host_take(ngx_registry_dns_host_t *host);
static void ngx_registry_dns_host_warn(ngx_registry_dns_host_t *host,
    ngx_uint_t found);
static void ngx_registry_dns_host_schedule(ngx_registry_dns_host_t *host);
static void ngx_registry_dns_host_settle(ngx_registry_dns_host_t *host);


ngx_registry_dns_host_t *
ngx_registry_dns_host_find(ngx_registry_feed_t *feed,
    ngx_registry_dns_name_t *name)
{
    ngx_registry_dns_feed_t  *f = feed->data;

    ngx_registry_dns_host_t   *host;
    ngx_registry_hash_node_t  *node;

    for (node = ngx_registry_hash_first(&f->names, ngx_registry_dns_hash(name));
         node;
         node = ngx_registry_hash_next(node))
    {
        host = ngx_registry_container(node, ngx_registry_dns_host_t, node);

        if (ngx_strcmp(host->name.text, name->text) == 0) {
            return host;
        }
    }

    return NULL;
}


ngx_registry_dns_host_t *
ngx_registry_dns_host_get(ngx_registry_feed_t *feed,
    ngx_registry_dns_name_t *name)
{
    ngx_registry_dns_feed_t  *f = feed->data;

    ngx_uint_t                i;
    ngx_registry_dns_host_t  *host;

    host = ngx_registry_dns_host_find(feed, name);
    if (host) {
        return host;
    }

    host = ngx_calloc(sizeof(ngx_registry_dns_host_t), feed->link->log);
    if (host == NULL) {
        return NULL;
    }

    if (ngx_registry_hash_insert(&f->names, &host->node,
                                 ngx_registry_dns_hash(name))
        != NGX_OK)
    {
        ngx_free(host);
        return NULL;
    }

    ngx_queue_insert_tail(&f->hosts, &host->queue);

    host->feed = feed;
    host->name = *name;

    for (i = 0; i < 2; i++) {
        ngx_registry_buf_init(&host->ips[i], NGX_REGISTRY_DNS_IPS);

        host->queries[i].feed = feed;
        host->queries[i].handler = ngx_registry_dns_host_answered;
        host->queries[i].data = host;
    }

    ngx_registry_timer_init(&host->timer, ngx_registry_dns_host_ask, host,
                            feed->link->log);

    return host;
}


ngx_int_t
ngx_registry_dns_host_add(ngx_registry_dns_host_t *host, ngx_registry_ip_t *ip)
{
    size_t               at;
    ngx_registry_buf_t  *ips;

    ips = &host->ips[ngx_registry_dns_family(ip)];

    for (at = 0; at < ips->len; at += sizeof(ngx_registry_ip_t)) {
        if (ngx_memcmp(ips->data + at, ip, sizeof(ngx_registry_ip_t)) == 0) {
            return NGX_OK;
        }
    }

    return ngx_registry_buf_append(ips, ip, sizeof(ngx_registry_ip_t));
}


void
ngx_registry_dns_host_follow(ngx_registry_dns_host_t *host)
{
    ngx_registry_dns_feed_t  *f = host->feed->data;

    if (host->followed) {
        return;
    }

    host->followed = 1;
    host->pending = 1;
    f->pending++;

    ngx_post_event(&host->timer, &ngx_posted_events);
}


void
ngx_registry_dns_host_stop(ngx_registry_dns_host_t *host)
{
    ngx_registry_dns_host_settle(host);
    ngx_registry_timer_stop(&host->timer);

    host->followed = 0;
    host->error = NULL;
}


void
ngx_registry_dns_host_free(ngx_registry_dns_host_t *host)
{
    ngx_registry_dns_feed_t  *f = host->feed->data;

    ngx_registry_dns_host_stop(host);

    ngx_registry_hash_remove(&f->names, &host->node);
    ngx_queue_remove(&host->queue);

    ngx_registry_buf_free(&host->ips[0]);
    ngx_registry_buf_free(&host->ips[1]);
    ngx_free(host);
}


static void
ngx_registry_dns_host_ask(ngx_event_t *ev)
{
    ngx_registry_dns_host_t  *host = ev->data;

    ngx_str_t   name;
    ngx_uint_t  i;

    name.data = host->name.text;
    name.len = ngx_strlen(name.data);

    for (i = 0; i < 2; i++) {

        if (ngx_registry_dns_query(&host->queries[i], &name,
                                   i ? NGX_REGISTRY_DNS_AAAA
                                     : NGX_REGISTRY_DNS_A)
            != NGX_OK)
        {
            ngx_registry_dns_feed_failed(host->feed, "out of memory");
            return;
        }
    }
}


static void
ngx_registry_dns_host_answered(ngx_registry_dns_query_t *query)
{
    ngx_registry_dns_host_t  *host = query->data;
    ngx_registry_feed_t      *feed = host->feed;

    uint64_t                    before;
    ngx_uint_t                  found;
    ngx_registry_dns_answer_t  *a, *aaaa;

    if (host->queries[0].lookup || host->queries[1].lookup) {
        return;
    }

    a = &host->queries[0].answer;
    aaaa = &host->queries[1].answer;

    before = ngx_registry_dns_host_digest(host);
    found = (a->records.len || aaaa->records.len);

    host->error = found ? NULL : a->error ? a->error : aaaa->error;

    if (feed->kind == NGX_REGISTRY_DNS_HOST && host->error) {
        ngx_registry_dns_feed_failed(feed, host->error);
        return;
    }

    /* a target that is still listed is better served by its old addresses */

    if ((found || feed->kind == NGX_REGISTRY_DNS_HOST)
        && ngx_registry_dns_host_take(host) != NGX_OK)
    {
        ngx_registry_dns_feed_failed(feed, "out of memory");
        return;
    }

    ngx_registry_dns_host_warn(host, found);
    ngx_registry_dns_host_schedule(host);
    ngx_registry_dns_host_settle(host);

    if (feed->kind == NGX_REGISTRY_DNS_HOST
        || ngx_registry_dns_host_digest(host) != before)
    {
        ngx_registry_dns_changed(feed);
    }
}


/* of all that a listing depends on; a sum, as servers rotate the addresses */

static uint64_t
ngx_registry_dns_host_digest(ngx_registry_dns_host_t *host)
{
    size_t      at;
    uint64_t    sum;
    ngx_uint_t  i;

    sum = host->pending * 2 + (host->error != NULL);

    for (i = 0; i < 2; i++) {
        for (at = 0; at < host->ips[i].len; at += sizeof(ngx_registry_ip_t)) {
            sum += ngx_registry_hash_bytes(host->ips[i].data + at,
                                           sizeof(ngx_registry_ip_t), 0);
        }
    }

    return sum;
}


/* a family whose query has failed stays as it is */

static ngx_int_t
ngx_registry_dns_host_take(ngx_registry_dns_host_t *host)
{
    ngx_uint_t                  i, k;
    ngx_registry_buf_t         *records;
    ngx_registry_dns_record_t  *r;

    for (i = 0; i < 2; i++) {
        if (host->queries[i].answer.error == NULL) {
            ngx_registry_buf_reset(&host->ips[i]);
        }
    }

    for (i = 0; i < 2; i++) {
        records = &host->queries[i].answer.records;
        r = ngx_registry_dns_records(records);

        for (k = 0; k < ngx_registry_dns_count(records); k++) {
            if (ngx_registry_dns_host_add(host, &r[k].ip) != NGX_OK) {
                return NGX_ERROR;
            }
        }
    }

    return NGX_OK;
}


/* once, when addresses begin to be kept that no answer has confirmed */

static void
ngx_registry_dns_host_warn(ngx_registry_dns_host_t *host, ngx_uint_t found)
{
    ngx_uint_t   i;
    const char  *cause, *error;

    cause = NULL;

    for (i = 0; i < 2; i++) {
        error = host->queries[i].answer.error;

        if (host->ips[i].len && (error || !found)) {
            cause = error ? error : "it has no address";
        }
    }

    if (cause && !host->warned) {
        ngx_log_error(NGX_LOG_WARN, host->feed->link->log, 0,
                      "registry \"%V\": \"%s\" could not be resolved and "
                      "keeps its last addresses: %s",
                      &host->feed->link->registry->name, host->name.text,
                      cause);
    }

    host->warned = (cause != NULL);
}


static void
ngx_registry_dns_host_schedule(ngx_registry_dns_host_t *host)
{
    ngx_registry_link_t      *link = host->feed->link;
    ngx_registry_dns_conf_t  *conf = link->registry->type_conf;

    uint32_t    ttl;
    ngx_msec_t  delay, pause;

    ttl = ngx_min(host->queries[0].answer.ttl, host->queries[1].answer.ttl);
    delay = ngx_registry_dns_delay(link, ttl);

    if (host->queries[0].failing || host->queries[1].failing) {
        pause = conf->min_ttl
                << ngx_min(host->failures, NGX_REGISTRY_DNS_BACKOFF);

        delay = host->error ? conf->max_ttl : delay;
        delay = ngx_min(pause, delay);

        host->failures++;

    } else {
        host->failures = 0;
    }

    ngx_registry_timer_set(&host->timer, delay);
}


static void
ngx_registry_dns_host_settle(ngx_registry_dns_host_t *host)
{
    ngx_registry_dns_feed_t  *f = host->feed->data;

    ngx_registry_dns_query_stop(&host->queries[0]);
    ngx_registry_dns_query_stop(&host->queries[1]);

    f->pending -= host->pending;
    host->pending = 0;
}
