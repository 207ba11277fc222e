
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/dns/ngx_registry_dns.h>


/*
 * Listings.  A key is "name/target:port/address", or "name/address" for a host
 * name.  A target without an address is listed as "name/target:port".
 */


/* how long a listing waits for new targets; a lost query is sent again first */
#define NGX_REGISTRY_DNS_PATIENCE  1500

/* the answers for the targets of a listed name are gathered for so long */
#define NGX_REGISTRY_DNS_GATHER    50

#define NGX_REGISTRY_DNS_MEMBERS   16384

/* either has two names at most, an address, and numbers */
#define NGX_REGISTRY_DNS_TEXT      1024


typedef struct {
    ngx_registry_feed_t         *feed;
    ngx_registry_dns_record_t   *record;     /* NULL for a host name */
    ngx_uint_t                   weight;     /* hundredths; 0: the watch's */
    ngx_uint_t                   backup;     /* unsigned  backup:1; */
} ngx_registry_dns_entry_t;


static ngx_int_t ngx_registry_dns_review(ngx_registry_feed_t *feed);
static void ngx_registry_dns_list_targets(ngx_registry_feed_t *feed);
static ngx_uint_t ngx_registry_dns_weight(ngx_uint_t weight, ngx_uint_t most);
static void ngx_registry_dns_list_host(ngx_registry_dns_entry_t *entry,
    ngx_registry_dns_host_t *host);
static void ngx_registry_dns_list_item(ngx_registry_dns_entry_t *entry,
    const char *address, ngx_uint_t unresolved);


void
ngx_registry_dns_changed(ngx_registry_feed_t *feed)
{
    ngx_registry_dns_feed_t  *f = feed->data;

    ngx_msec_t  delay;

    delay = f->pending ? NGX_REGISTRY_DNS_PATIENCE : NGX_REGISTRY_DNS_GATHER;

    if (!f->list.timer_set
        || (ngx_msec_int_t) (f->list.timer.key - ngx_current_msec - delay) > 0)
    {
        ngx_registry_timer_set(&f->list, delay);
    }
}


void
ngx_registry_dns_list(ngx_event_t *ev)
{
    ngx_registry_feed_t      *feed = ev->data;
    ngx_registry_dns_feed_t  *f = feed->data;

    ngx_registry_dns_entry_t  entry;

    if (ngx_registry_dns_review(feed) != NGX_OK) {
        return;
    }

    ngx_registry_feed_list_begin(feed);

    if (feed->kind == NGX_REGISTRY_DNS_SERVICE) {
        ngx_registry_dns_list_targets(feed);

    } else {
        ngx_memzero(&entry, sizeof(ngx_registry_dns_entry_t));
        entry.feed = feed;

        ngx_registry_dns_list_host(&entry,
                           ngx_registry_dns_host_at(ngx_queue_head(&f->hosts)));
    }

    ngx_registry_feed_list_end(feed);
}


/* lookups that are under way or have failed must not leave nobody listed */

static ngx_int_t
ngx_registry_dns_review(ngx_registry_feed_t *feed)
{
    ngx_registry_dns_feed_t  *f = feed->data;

    size_t                      size;
    ngx_uint_t                  i;
    ngx_registry_dns_host_t    *host, *failed;
    ngx_registry_dns_record_t  *r;

    r = ngx_registry_dns_records(&f->records);
    size = 0;
    failed = NULL;

    for (i = 0; i < ngx_registry_dns_count(&f->records); i++) {
        host = ngx_registry_dns_host_find(feed, &r[i].name);

        if (host) {
            size += host->ips[0].len + host->ips[1].len;
            failed = host->error ? host : failed;
        }
    }

    if (size > NGX_REGISTRY_DNS_MEMBERS * sizeof(ngx_registry_ip_t)) {
        ngx_registry_feed_failed(feed, "its targets have over %d addresses",
                                 NGX_REGISTRY_DNS_MEMBERS);

    } else if (size == 0 && f->pending) {
        return NGX_AGAIN;

    } else if (size == 0 && failed) {
        ngx_registry_feed_failed(feed, "target \"%s\": %s", failed->name.text,
                                 failed->error);

    } else {
        return NGX_OK;
    }

    ngx_registry_dns_feed_stop(feed);

    return NGX_ERROR;
}


static void
ngx_registry_dns_list_targets(ngx_registry_feed_t *feed)
{
    ngx_registry_dns_feed_t  *f = feed->data;

    ngx_uint_t                  i, n, top;
    ngx_registry_dns_host_t    *host;
    ngx_registry_dns_entry_t    entry;
    ngx_registry_dns_record_t  *r;

    r = ngx_registry_dns_records(&f->records);
    n = ngx_registry_dns_count(&f->records);

    entry.feed = feed;

    for (i = 0, top = 0; i < n; i++) {

        /* the last record of a priority has its greatest weight */

        top = ngx_max(top, i);

        while (top + 1 < n && r[top + 1].priority == r[i].priority) {
            top++;
        }

        entry.record = &r[i];
        entry.weight = ngx_registry_dns_weight(r[i].weight, r[top].weight);
        entry.backup = (top + 1 < n);

        host = ngx_registry_dns_host_find(feed, &r[i].name);

        if (host == NULL) {
            ngx_registry_dns_list_item(&entry, NULL, 0);

        } else if (host->ips[0].len || host->ips[1].len) {
            ngx_registry_dns_list_host(&entry, host);

        } else if (!host->pending) {
            ngx_registry_dns_list_item(&entry, NULL, 1);
        }
    }
}


/* RFC 2782 gives 0 a very small chance beside others, and by itself a share */

static ngx_uint_t
ngx_registry_dns_weight(ngx_uint_t weight, ngx_uint_t most)
{
    if (weight == 0) {
        return most ? 1 : 0;
    }

    weight *= NGX_REGISTRY_WEIGHT_UNIT;

    return (most * NGX_REGISTRY_WEIGHT_UNIT > NGX_REGISTRY_MAX_WEIGHT)
           ? weight / 10 : weight;
}


static void
ngx_registry_dns_list_host(ngx_registry_dns_entry_t *entry,
    ngx_registry_dns_host_t *host)
{
    char                address[INET6_ADDRSTRLEN];
    ngx_uint_t          i, k;
    ngx_registry_ip_t  *ips;

    for (i = 0; i < 2; i++) {
        ips = (ngx_registry_ip_t *) host->ips[i].data;

        for (k = 0; k < host->ips[i].len / sizeof(ngx_registry_ip_t); k++) {
            (void) inet_ntop(i ? AF_INET6 : AF_INET, ips[k].bytes, address,
                             sizeof(address));

            ngx_registry_dns_list_item(entry, address, 0);
        }
    }
}


/* names have nothing that JSON would escape */

static void
ngx_registry_dns_list_item(ngx_registry_dns_entry_t *entry, const char *address,
    ngx_uint_t unresolved)
{
    u_char                     *k, *v;
    ngx_registry_item_t         item;
    ngx_registry_dns_record_t  *r;
    u_char                      key[NGX_REGISTRY_DNS_TEXT];
    u_char                      value[NGX_REGISTRY_DNS_TEXT];

    ngx_memzero(&item, sizeof(ngx_registry_item_t));

    r = entry->record;

    k = ngx_sprintf(key, "%V", &entry->feed->path);
    v = ngx_sprintf(value, "{\"host\":\"%s\"",
                    address ? address : (char *) r->name.text);

    if (r) {
        k = r->name.text[0] ? ngx_sprintf(k, "/%s:%d", r->name.text, r->port)
                            : ngx_sprintf(k, "/.");

        v = ngx_sprintf(v, ",\"port\":%d,\"state\":\"%s\",\"metadata\":"
                        "{\"target\":\"%s\",\"%s\":%d}",
                        r->port, entry->backup ? "backup" : "up", r->name.text,
                        NGX_REGISTRY_META_ORDER, r->priority);

        /* of two targets at one address, the better priority counts */

        item.created = NGX_REGISTRY_PRIORITIES - r->priority;
    }

    if (entry->weight) {
        v = ngx_sprintf(v, ",\"weight\":%ui.%02ui",
                        entry->weight / NGX_REGISTRY_WEIGHT_UNIT,
                        entry->weight % NGX_REGISTRY_WEIGHT_UNIT);
    }

    *v++ = '}';

    if (address) {
        k = ngx_sprintf(k, "/%s", address);
    }

    item.key.data = key;
    item.key.len = k - key;
    item.value.data = value;
    item.value.len = v - value;
    item.unresolved = unresolved;

    ngx_registry_feed_list_item(entry->feed, &item);
}


ngx_int_t
ngx_registry_dns_recall(ngx_registry_feed_t *feed, ngx_str_t *key)
{
    u_char                   *start, *end, *slash, *last;
    ngx_str_t                 address;
    ngx_registry_ip_t         ip;
    ngx_registry_dns_name_t   name;
    ngx_registry_dns_host_t  *host;

    if (key->len <= feed->path.len
        || !ngx_registry_path_covers(&feed->path, key))
    {
        return NGX_OK;
    }

    last = key->data + key->len;

    start = key->data;
    end = start + feed->path.len;
    slash = end;

    if (feed->kind == NGX_REGISTRY_DNS_SERVICE) {
        start = end + 1;
        end = ngx_strlchr(start, last, ':');
        slash = end ? ngx_strlchr(end, last, '/') : NULL;
    }

    if (slash == NULL || end - start > NGX_REGISTRY_DNS_MAX_NAME) {
        return NGX_OK;
    }

    address.data = slash + 1;
    address.len = last - address.data;

    if (ngx_registry_ip_parse(&address, &ip) != NGX_OK) {
        return NGX_OK;
    }

    *ngx_cpymem(name.text, start, end - start) = '\0';

    host = ngx_registry_dns_host_get(feed, &name);

    return host ? ngx_registry_dns_host_add(host, &ip) : NGX_ERROR;
}
