
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_LOOKUP_H_INCLUDED_
#define _NGX_REGISTRY_LOOKUP_H_INCLUDED_


#include <base/ngx_registry_fair.h>
#include <conf/ngx_registry.h>


/* name lookups that do not block, with the hosts file and search domains */


typedef struct ngx_registry_resolver_s  ngx_registry_resolver_t;
typedef struct ngx_registry_lookup_s    ngx_registry_lookup_t;


/*
 * Called once, later, from the event loop; the lookup is freed afterwards.
 * The addresses are sorted, IPv4 first.  With none, "error" says why.
 */
typedef void (*ngx_registry_lookup_pt)(void *data, ngx_registry_ip_t *ips,
    ngx_uint_t n, const char *error);


/* asks the system's name servers at once; the host may be an IP address */
ngx_registry_lookup_t *ngx_registry_lookup_start(ngx_log_t *log,
    ngx_str_t *host, ngx_registry_lookup_pt handler, void *data);

/*
 * Once in an attempt: copies up to NGX_REGISTRY_MAX_IPS of the server's
 * addresses in the order to try them, last first, and returns how many.
 * The turn starts as 0, and counts the attempts on all of the servers.
 */
ngx_uint_t ngx_registry_lookup_order(ngx_uint_t *turn, ngx_uint_t servers,
    ngx_registry_ip_t *dst, ngx_registry_ip_t *ips, ngx_uint_t n);

/* for a lookup whose handler has not been called */
void ngx_registry_lookup_cancel(ngx_registry_lookup_t *lookup);

/* in the handler: for how many seconds the answer holds */
time_t ngx_registry_lookup_ttl(ngx_registry_lookup_t *lookup);

/* servers is an array of ngx_addr_t; if it is empty, the system's are asked */
ngx_registry_resolver_t *ngx_registry_resolver_create(ngx_array_t *servers,
    ngx_log_t *log);

/*
 * Waits for its turn.  The caller keeps two quotas for this resolver, and the
 * second one is for names whose last lookup has failed.
 */
ngx_registry_lookup_t *ngx_registry_resolver_query(
    ngx_registry_resolver_t *resolver, ngx_registry_quota_t *quotas,
    ngx_uint_t failing, ngx_str_t *host, ngx_registry_lookup_pt handler,
    void *data);


/*
 * Questions go to one name server as they are, with no hosts file and no
 * search domains.  The handler is called as a lookup's is, with the reply,
 * whatever its code and even if it is truncated, or else with an error.
 */
typedef void (*ngx_registry_reply_pt)(void *data, ngx_str_t *reply,
    const char *error);


typedef struct {
    ngx_str_t                 name;
    int                       type;
    ngx_uint_t                tcp;        /* unsigned  tcp:1; */

    /* as for a lookup; without quotas it is sent at once */
    ngx_registry_quota_t     *quotas;
    ngx_uint_t                failing;

    ngx_registry_reply_pt     handler;
    void                     *data;
} ngx_registry_question_t;


/* for questions only, to one of an array of ngx_addr_t */
ngx_registry_resolver_t *ngx_registry_resolver_of(ngx_array_t *servers,
    ngx_uint_t index, ngx_log_t *log);

ngx_registry_lookup_t *ngx_registry_resolver_ask(
    ngx_registry_resolver_t *resolver, ngx_registry_question_t *question);


#endif /* _NGX_REGISTRY_LOOKUP_H_INCLUDED_ */
