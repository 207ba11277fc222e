
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/dns/ngx_registry_dns.h>


/* a watched name, and its SRV records */


static ngx_int_t ngx_registry_dns_feed_init(ngx_registry_feed_t *feed);
static void ngx_registry_dns_feed_ask(ngx_event_t *ev);
static void ngx_registry_dns_feed_answered(ngx_registry_dns_query_t *query);
static ngx_int_t ngx_registry_dns_feed_targets(ngx_registry_feed_t *feed);
static ngx_int_t ngx_registry_dns_feed_give(ngx_registry_dns_host_t *host,
    ngx_registry_ip_t *ip);
static void ngx_registry_dns_feed_sweep(ngx_registry_dns_feed_t *f);
static int ngx_libc_cdecl ngx_registry_dns_by_priority(const void *one,
    const void *two);


void
ngx_registry_dns_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_dns_t       *dns = feed->link->data;
    ngx_registry_dns_feed_t  *f = feed->data;

    ngx_registry_dns_name_t   name;
    ngx_registry_dns_host_t  *host;

    if (f->quotas == NULL && ngx_registry_dns_feed_init(feed) != NGX_OK) {
        ngx_registry_feed_failed(feed, "out of memory");
        return;
    }

    if (!f->queued) {
        ngx_queue_insert_tail(&dns->feeds, &f->queue);
        f->queued = 1;
    }

    ngx_registry_dns_feed_stop(feed);

    if (feed->kind == NGX_REGISTRY_DNS_SERVICE) {
        ngx_registry_dns_feed_ask(&f->timer);
        return;
    }

    ngx_memcpy(name.text, feed->path.data, feed->path.len + 1);

    host = ngx_registry_dns_host_get(feed, &name);

    if (host) {
        ngx_registry_dns_host_follow(host);

    } else {
        ngx_registry_dns_feed_failed(feed, "out of memory");
    }
}


static ngx_int_t
ngx_registry_dns_feed_init(ngx_registry_feed_t *feed)
{
    ngx_registry_dns_feed_t  *f = feed->data;

    f->quotas = ngx_pcalloc(ngx_cycle->pool,
                            2 * feed->link->registry->servers.nelts
                            * sizeof(ngx_registry_quota_t));
    if (f->quotas == NULL) {
        return NGX_ERROR;
    }

    f->query.feed = feed;
    f->query.handler = ngx_registry_dns_feed_answered;

    ngx_queue_init(&f->hosts);

    ngx_registry_timer_init(&f->timer, ngx_registry_dns_feed_ask, feed,
                            feed->link->log);
    ngx_registry_timer_init(&f->list, ngx_registry_dns_list, feed,
                            feed->link->log);

    return ngx_registry_feed_keys(feed, ngx_registry_dns_recall);
}


void
ngx_registry_dns_feed_stop(ngx_registry_feed_t *feed)
{
    ngx_registry_dns_feed_t  *f = feed->data;

    ngx_queue_t  *q;

    for (q = ngx_queue_head(&f->hosts);
         q != ngx_queue_sentinel(&f->hosts);
         q = ngx_queue_next(q))
    {
        ngx_registry_dns_host_stop(ngx_registry_dns_host_at(q));
    }

    ngx_registry_dns_query_stop(&f->query);
    ngx_registry_timer_stop(&f->timer);
    ngx_registry_timer_stop(&f->list);
    ngx_registry_buf_free(&f->records);
}


void
ngx_registry_dns_feed_failed(ngx_registry_feed_t *feed, const char *cause)
{
    ngx_registry_dns_feed_stop(feed);
    ngx_registry_feed_failed(feed, "%s", cause);
}


static void
ngx_registry_dns_feed_ask(ngx_event_t *ev)
{
    ngx_registry_feed_t      *feed = ev->data;
    ngx_registry_dns_feed_t  *f = feed->data;

    if (ngx_registry_dns_query(&f->query, &feed->path, NGX_REGISTRY_DNS_SRV)
        != NGX_OK)
    {
        ngx_registry_dns_feed_failed(feed, "out of memory");
    }
}


static void
ngx_registry_dns_feed_answered(ngx_registry_dns_query_t *query)
{
    ngx_registry_feed_t      *feed = query->feed;
    ngx_registry_dns_feed_t  *f = feed->data;

    ngx_int_t  rc;

    if (query->answer.error) {
        ngx_registry_dns_feed_failed(feed, query->answer.error);
        return;
    }

    ngx_registry_buf_free(&f->records);

    f->records = query->answer.records;
    ngx_registry_buf_init(&query->answer.records, 0);

    if (f->records.len) {
        ngx_qsort(f->records.data, ngx_registry_dns_count(&f->records),
                  sizeof(ngx_registry_dns_record_t),
                  ngx_registry_dns_by_priority);
    }

    rc = ngx_registry_dns_feed_targets(feed);

    ngx_registry_dns_feed_sweep(f);
    ngx_registry_dns_answer_free(&query->answer);

    if (rc != NGX_OK) {
        ngx_registry_dns_feed_failed(feed, "out of memory");
        return;
    }

    ngx_registry_timer_set(&f->timer, ngx_registry_dns_delay(feed->link,
                                                          query->answer.ttl));
    ngx_registry_dns_changed(feed);
}


/* marks the hosts that are targets, and those whose addresses came along */

static ngx_int_t
ngx_registry_dns_feed_targets(ngx_registry_feed_t *feed)
{
    ngx_registry_dns_feed_t  *f = feed->data;

    ngx_str_t                   text;
    ngx_uint_t                  i;
    ngx_registry_ip_t           ip;
    ngx_registry_buf_t         *additional;
    ngx_registry_dns_host_t    *host;
    ngx_registry_dns_record_t  *r;

    r = ngx_registry_dns_records(&f->records);

    for (i = 0; i < ngx_registry_dns_count(&f->records); i++) {
        text.data = r[i].name.text;
        text.len = ngx_strlen(text.data);

        if (text.len == 0 || ngx_strchr(text.data, NGX_REGISTRY_DNS_ODD)) {
            continue;
        }

        host = ngx_registry_dns_host_get(feed, &r[i].name);
        if (host == NULL) {
            return NGX_ERROR;
        }

        host->wanted = 1;

        /* against RFC 2782, but zones that people edit have them */

        if (ngx_registry_ip_parse(&text, &ip) == NGX_OK
            && ngx_registry_dns_feed_give(host, &ip) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    additional = &f->query.answer.additional;
    r = ngx_registry_dns_records(additional);

    for (i = 0; i < ngx_registry_dns_count(additional); i++) {
        host = ngx_registry_dns_host_find(feed, &r[i].name);

        if (host && ngx_registry_dns_feed_give(host, &r[i].ip) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_dns_feed_give(ngx_registry_dns_host_t *host, ngx_registry_ip_t *ip)
{
    ngx_uint_t  family;

    family = ngx_registry_dns_family(ip);

    if (!(host->given & (1 << family))) {
        ngx_registry_buf_reset(&host->ips[family]);
        host->given |= 1 << family;
    }

    return ngx_registry_dns_host_add(host, ip);
}


static void
ngx_registry_dns_feed_sweep(ngx_registry_dns_feed_t *f)
{
    ngx_queue_t              *q, *next;
    ngx_registry_dns_host_t  *host;

    for (q = ngx_queue_head(&f->hosts);
         q != ngx_queue_sentinel(&f->hosts);
         q = next)
    {
        next = ngx_queue_next(q);
        host = ngx_registry_dns_host_at(q);

        if (!host->wanted) {
            ngx_registry_dns_host_free(host);
            continue;
        }

        /* a cache sends the families that it happens to have */

        if (host->given == 0
            || (host->ips[0].len && !(host->given & 1))
            || (host->ips[1].len && !(host->given & 2)))
        {
            ngx_registry_dns_host_follow(host);

        } else {
            ngx_registry_dns_host_stop(host);
        }

        host->wanted = 0;
        host->given = 0;
    }
}


/* of two records with one target and port, the later counts */

static int ngx_libc_cdecl
ngx_registry_dns_by_priority(const void *one, const void *two)
{
    const ngx_registry_dns_record_t  *a = one, *b = two;

    return (a->priority != b->priority) ? b->priority - a->priority
                                        : a->weight - b->weight;
}
