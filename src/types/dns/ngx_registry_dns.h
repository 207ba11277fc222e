
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_DNS_H_INCLUDED_
#define _NGX_REGISTRY_DNS_H_INCLUDED_


#include <net/ngx_registry_io.h>
#include <net/ngx_registry_lookup.h>
#include <types/dns/ngx_registry_dns_parse.h>
#include <watcher/ngx_registry_type.h>


/*
 * A feed is an SRV name with a host for each target, or just one host.  The
 * SRV records and each host are asked for again on timers of their own, and
 * a listing is made of whatever is known.
 */


/* the kinds of feeds */
#define NGX_REGISTRY_DNS_SERVICE  0
#define NGX_REGISTRY_DNS_HOST     1

/* the most names that a ping asks for */
#define NGX_REGISTRY_DNS_PINGS    16


typedef struct {
    ngx_msec_t                   min_ttl;    /* 0 until it is set */
    ngx_msec_t                   max_ttl;
    ngx_uint_t                   system;     /* unsigned  system:1; */
} ngx_registry_dns_conf_t;


typedef struct {
    ngx_registry_link_t         *link;
    ngx_registry_lookup_t       *lookup;
} ngx_registry_dns_ping_t;


typedef struct {
    /* one for each server, made when it is first needed */
    ngx_registry_resolver_t    **resolvers;

    ngx_queue_t                  feeds;

    ngx_registry_dns_ping_t      pings[NGX_REGISTRY_DNS_PINGS];
    ngx_uint_t                   npings;     /* those that are under way */

    unsigned                     up:1;
    unsigned                     owed:1;     /* asked since its last reply */
} ngx_registry_dns_t;


typedef struct ngx_registry_dns_query_s  ngx_registry_dns_query_t;

/* one question, through all servers, transports and aliases */

struct ngx_registry_dns_query_s {
    ngx_registry_feed_t         *feed;
    void                       (*handler)(ngx_registry_dns_query_t *query);
    void                        *data;

    /* the handler finds the records or the error here, and frees it */
    ngx_registry_dns_answer_t    answer;

    ngx_registry_lookup_t       *lookup;     /* NULL unless it is under way */
    ngx_uint_t                   tried;      /* servers that have failed it */
    const char                  *cause;      /* the first one's */

    unsigned                     tcp:1;
    unsigned                     failing:1;
};


typedef struct {
    ngx_registry_hash_node_t     node;
    ngx_queue_t                  queue;
    ngx_registry_feed_t         *feed;
    ngx_registry_dns_name_t      name;

    /* for IPv4 and for IPv6 */
    ngx_registry_buf_t           ips[2];     /* ngx_registry_ip_t */
    ngx_registry_dns_query_t     queries[2];

    ngx_event_t                  timer;
    ngx_uint_t                   failures;   /* in a row */
    const char                  *error;      /* of the last, if it gave none */

    unsigned                     followed:1; /* it has queries of its own */
    unsigned                     pending:1;  /* and their first has not ended */
    unsigned                     warned:1;

    /* while an SRV answer is taken */
    unsigned                     wanted:1;
    unsigned                     given:2;    /* a bit for each family */
} ngx_registry_dns_host_t;


typedef struct {
    ngx_queue_t                  queue;
    ngx_registry_quota_t        *quotas;     /* two for each resolver */

    ngx_registry_dns_query_t     query;
    ngx_event_t                  timer;
    ngx_registry_buf_t           records;    /* SRV, the best priority last */

    ngx_queue_t                  hosts;
    ngx_registry_hash_t          names;
    ngx_uint_t                   pending;    /* hosts */

    ngx_event_t                  list;

    ngx_uint_t                   queued;     /* unsigned  queued:1; */
} ngx_registry_dns_feed_t;


#define ngx_registry_dns_host_at(q)                                           \
    ngx_queue_data(q, ngx_registry_dns_host_t, queue)

#define ngx_registry_dns_family(ip)  ((ip)->version == 6)


ngx_registry_resolver_t *ngx_registry_dns_resolver(ngx_registry_link_t *link,
    ngx_uint_t index);

/* the link's server has replied, or has failed to and is to be pinged */
void ngx_registry_dns_heard(ngx_registry_link_t *link);
void ngx_registry_dns_doubt(ngx_registry_link_t *link);

/* a TTL in seconds as a delay between the floor and the ceiling */
ngx_msec_t ngx_registry_dns_delay(ngx_registry_link_t *link, uint32_t ttl);


/* the caller sets the first three fields */
ngx_int_t ngx_registry_dns_query(ngx_registry_dns_query_t *query,
    ngx_str_t *name, ngx_uint_t type);
void ngx_registry_dns_query_stop(ngx_registry_dns_query_t *query);


void ngx_registry_dns_subscribe(ngx_registry_feed_t *feed);
void ngx_registry_dns_feed_stop(ngx_registry_feed_t *feed);
void ngx_registry_dns_feed_failed(ngx_registry_feed_t *feed, const char *cause);


ngx_registry_dns_host_t *ngx_registry_dns_host_find(ngx_registry_feed_t *feed,
    ngx_registry_dns_name_t *name);

/* finds or makes one */
ngx_registry_dns_host_t *ngx_registry_dns_host_get(ngx_registry_feed_t *feed,
    ngx_registry_dns_name_t *name);

ngx_int_t ngx_registry_dns_host_add(ngx_registry_dns_host_t *host,
    ngx_registry_ip_t *ip);
void ngx_registry_dns_host_follow(ngx_registry_dns_host_t *host);

/* it keeps its addresses */
void ngx_registry_dns_host_stop(ngx_registry_dns_host_t *host);

void ngx_registry_dns_host_free(ngx_registry_dns_host_t *host);


/* has the feed listed soon */
void ngx_registry_dns_changed(ngx_registry_feed_t *feed);
void ngx_registry_dns_list(ngx_event_t *ev);

/* takes the address in a key of an earlier listing as known */
ngx_int_t ngx_registry_dns_recall(ngx_registry_feed_t *feed, ngx_str_t *key);


#endif /* _NGX_REGISTRY_DNS_H_INCLUDED_ */
