
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_EUREKA_ROSTER_H_INCLUDED_
#define _NGX_REGISTRY_EUREKA_ROSTER_H_INCLUDED_


#include <base/ngx_registry_hash.h>
#include <types/eureka/ngx_registry_eureka_parse.h>
#include <types/rest/ngx_registry_rest_body.h>


/*
 * One feed's copy of what the server lists, and the judgement of who in it is
 * alive.  It does no I/O and reads no clock: all times are the server's.
 *
 * A server in self-preservation evicts nobody.  Its listings have each lease,
 * but come from a cache that heartbeats leave alone for minutes.  So a lease
 * counts as over only by a time at which it is known to have been current: the
 * latest heartbeat in the same listing, or the date of an uncached lookup.
 */


#define NGX_REGISTRY_EUREKA_LOOKUPS  8    /* after one poll */


typedef struct ngx_registry_eureka_app_s  ngx_registry_eureka_app_t;


typedef struct {
    ngx_registry_hash_node_t         node;
    ngx_queue_t                      queue;
    ngx_registry_eureka_app_t       *app;
    ngx_registry_item_t              item;
    ngx_registry_eureka_facts_t      facts;

    int64_t                          known;     /* its lease was current then */
    int64_t                          asked;     /* the last lookup */
    ngx_uint_t                       listing;   /* the last that had it */

    /* since the last judgement */
    unsigned                         served:1;  /* it was up and not expired */
    unsigned                         reborn:1;  /* the server had lost it */
} ngx_registry_eureka_instance_t;


typedef struct {
    /* after a judgement; the caller resets both */
    unsigned                         changed:1;
    unsigned                         doubtful:1;

    /* the last listing was empty; the instances are only remembered */
    unsigned                         empty:1;

    ngx_registry_hash_t              instances;
    ngx_queue_t                      queue;

    /* private */
    unsigned                         delta:1;
    unsigned                         named:1;
    unsigned                         vanished:1;  /* a whole application */
    ngx_str_t                       *path;
    ngx_registry_hash_t              apps;
    size_t                           size;
    ngx_uint_t                       listing;
    ngx_uint_t                       listed;
    ngx_uint_t                       judgement;
    ngx_uint_t                       lost;      /* of those that served */
    int64_t                          latest;    /* heartbeat in the listing */
    ngx_registry_eureka_facts_t      facts;
    ngx_registry_rest_out_t          out;
    const char                      *error;
} ngx_registry_eureka_roster_t;


#define ngx_registry_eureka_instance_at(q)                                    \
    ngx_queue_data(q, ngx_registry_eureka_instance_t, queue)


void ngx_registry_eureka_roster_init(ngx_registry_eureka_roster_t *roster,
    ngx_str_t *path, ngx_uint_t named);

/* leaves it as it was after init */
void ngx_registry_eureka_roster_clear(ngx_registry_eureka_roster_t *roster);

/* prepares the body, through which the reply's instances reach the roster */
void ngx_registry_eureka_roster_begin(ngx_registry_eureka_roster_t *roster,
    ngx_registry_rest_body_t *body, ngx_uint_t delta);

/*
 * Takes what the body has kept, or NULL for an unknown application, and the
 * reply's date, or 0.  Returns NGX_AGAIN if a delta has left the roster unlike
 * the registry, and NGX_DECLINED if the reply is no listing.
 */
ngx_int_t ngx_registry_eureka_roster_end(ngx_registry_eureka_roster_t *roster,
    ngx_str_t *text, int64_t now);

/*
 * Returns how many instances it has chosen to be looked up, the longest overdue
 * first.  They are valid until the next reply begins.
 */
ngx_uint_t ngx_registry_eureka_roster_suspects(
    ngx_registry_eureka_roster_t *roster, int64_t now,
    ngx_registry_eureka_instance_t **suspects);

/* the reply to a lookup, and its date; one that has no lease proves nothing */
void ngx_registry_eureka_roster_found(ngx_registry_eureka_instance_t *instance,
    ngx_str_t *text, int64_t now);

/* sets "expired" in each item */
void ngx_registry_eureka_roster_judge(ngx_registry_eureka_roster_t *roster);


#endif /* _NGX_REGISTRY_EUREKA_ROSTER_H_INCLUDED_ */
