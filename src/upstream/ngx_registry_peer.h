
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_PEER_H_INCLUDED_
#define _NGX_REGISTRY_PEER_H_INCLUDED_


#include <table/ngx_registry_effective.h>
#include <upstream/ngx_registry_balancer.h>
#include <upstream/ngx_registry_stats.h>


/* the tiers that serve under "prefer_min" */
#define NGX_REGISTRY_SPILL_PREFERRED  0
#define NGX_REGISTRY_SPILL_UP         1
#define NGX_REGISTRY_SPILLS           2


typedef struct ngx_registry_claim_s         ngx_registry_claim_t;
typedef struct ngx_registry_subset_place_s  ngx_registry_subset_place_t;
typedef struct ngx_registry_outlier_case_s  ngx_registry_outlier_case_t;


/* a member's entries in one service or subset; all NULL if it is not there */

typedef struct {
    ngx_registry_tier_entry_t      *own;        /* in the tier of its rank */
    ngx_registry_tier_entry_t      *spills[NGX_REGISTRY_SPILLS];
} ngx_registry_entries_t;


struct ngx_registry_cursor_s {
    ngx_registry_reader_t           reader;

    ngx_registry_worker_member_t  **slots;
    ngx_uint_t                      nslots;

    /* a member is in one of these */
    ngx_queue_t                     current;
    ngx_queue_t                     retired;    /* until the batch is read */
    ngx_queue_t                     leaving;

    /* a row that was read, but could not be applied for want of memory */
    ngx_registry_row_t             *row;
    ngx_uint_t                      slot;

    unsigned                        unfinished:1;
    unsigned                        dropped:1;
};


struct ngx_registry_rules_cursor_s {
    ngx_registry_reader_t          reader;
    ngx_registry_rules_t          *set;        /* NULL before the first */

    /* the next member that the set is applied to */
    ngx_uint_t                     cursor;
    ngx_uint_t                     slot;

    unsigned                       outdated:1;
    unsigned                       awaited:1;

    u_char                         cells[NGX_REGISTRY_SHARE_WHOLE];
};


struct ngx_registry_claim_s {
    ngx_registry_worker_member_t   *member;
    ngx_registry_peer_t            *peer;
    ngx_registry_claim_t           *next;       /* of the same peer */
};


struct ngx_registry_worker_member_s {
    ngx_registry_cursor_t          *cursor;
    ngx_registry_row_t             *row;
    ngx_uint_t                      slot;
    ngx_uint_t                      refs;
    ngx_queue_t                     queue;

    unsigned                        retired:1;
    unsigned                        active:1;   /* its claims count */

    ngx_uint_t                      nclaims;
    ngx_registry_claim_t            claims[];
};


struct ngx_registry_peer_s {
    ngx_registry_candidate_t        candidate;
    ngx_uint_t                      rank;

    ngx_registry_peer_state_t       own;
    ngx_registry_counts_t          *counts;     /* NULL if the zone was full */
    ngx_registry_standing_t        *standing;   /* with "registry_outliers" */
    ngx_registry_outlier_case_t    *cases[2];   /* last used; [1] in a subset */
    ngx_uint_t                      refs;

    struct sockaddr                *sockaddr;
    socklen_t                       socklen;
    ngx_str_t                       name;
    ngx_str_t                       route;
    ngx_str_t                       own_route;  /* from its record */

    ngx_queue_t                     idle;
    ngx_queue_t                     sessions;
    void                           *ssl_session;

    /* these five are empty in a static server */
    ngx_registry_worker_member_t   *member;     /* whose settings count */
    ngx_registry_claim_t           *claims;
    ngx_registry_service_t         *service;
    ngx_registry_entries_t          entries;
    ngx_registry_subset_place_t    *subsets;    /* by mask, less 1 */

    /* under rules; "entries" are in the side if it has one */
    ngx_registry_ruling_t           ruling;
    ngx_registry_service_t         *side;
    ngx_msec_t                      released;  /* when they let it back */

    unsigned                        backup:1;   /* static, whatever its rank */
    unsigned                        close_removed:1;

    ngx_queue_t                     unplaced;
    ngx_registry_hash_node_t        by_address;
    ngx_registry_hash_node_t        by_route;
    ngx_registry_hash_node_t        by_own_route;
};


#define ngx_registry_own_route_hash(service, route)                           \
    ngx_registry_hash_bytes((route)->data, (route)->len, (uintptr_t) (service))

#define ngx_registry_peer_of(c)                                               \
    ngx_registry_container(c, ngx_registry_peer_t, candidate)


/* peers */

ngx_registry_peer_t *ngx_registry_peer_create_static(ngx_conf_t *cf,
    ngx_registry_balancer_t *b, ngx_registry_static_t *server,
    ngx_addr_t *addr);
ngx_int_t ngx_registry_peer_start(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer, uint64_t id);

ngx_registry_peer_t *ngx_registry_peer_find(ngx_registry_balancer_t *b,
    ngx_str_t *service_name, ngx_registry_ip_t *ip, in_port_t port);

/* finds or creates it, and adds a reference */
ngx_registry_peer_t *ngx_registry_peer_hold(ngx_registry_balancer_t *b,
    ngx_str_t *service_name, ngx_registry_ip_t *ip, in_port_t port);
void ngx_registry_peer_release(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer);

/* gives it the second id for "sticky" that its row asks for, or none */
void ngx_registry_peer_reroute(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer, ngx_registry_row_t *row);

/* the id by which a session that starts on the peer finds it again */
ngx_str_t *ngx_registry_peer_sid(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer);


/* members */

/* the member owns the row, unless NULL is returned; it is not yet active */
ngx_registry_worker_member_t *ngx_registry_worker_member_create(
    ngx_registry_balancer_t *b, ngx_registry_cursor_t *cursor, ngx_uint_t slot,
    ngx_registry_row_t *row);
void ngx_registry_worker_member_activate(ngx_registry_balancer_t *b,
    ngx_registry_worker_member_t *member, ngx_uint_t active);

/* takes it out of its queue and off its peers, and releases it */
void ngx_registry_worker_member_remove(ngx_registry_balancer_t *b,
    ngx_registry_worker_member_t *member);
void ngx_registry_worker_member_release(ngx_registry_worker_member_t *member);

/* gives the peer the settings and the tier that its claims ask for */
ngx_int_t ngx_registry_worker_member_settle(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer);


/* following the tables */

/* reads the tables whole */
ngx_int_t ngx_registry_sync_start(ngx_registry_balancer_t *b);

/* applies one slice of what has changed, and arranges for the rest */
void ngx_registry_sync(ngx_registry_balancer_t *b);

/* sets b->rules, which the next three need, if the upstream has any */
ngx_int_t ngx_registry_sync_rules_start(ngx_registry_balancer_t *b);
void ngx_registry_sync_rules_read(ngx_registry_balancer_t *b);

/* whether the first members wait for the rules' first listing or failure */
ngx_uint_t ngx_registry_sync_rules_awaited(ngx_registry_balancer_t *b);

/* NGX_DECLINED if there was nothing to do; "cost" is that of moving a peer */
ngx_int_t ngx_registry_sync_rules_apply(ngx_registry_balancer_t *b,
    ngx_int_t budget, ngx_int_t cost);


/* connections */

ngx_int_t ngx_registry_keepalive_init(ngx_conf_t *cf,
    ngx_registry_balancer_t *b);
void ngx_registry_keepalive_close(ngx_registry_peer_t *peer);
void ngx_registry_request_close_sessions(ngx_registry_peer_t *peer);
void ngx_registry_request_recount(ngx_registry_balancer_t *b);


/* a reload with "master_process off" does not call init_process */

static ngx_inline ngx_int_t
ngx_registry_balancer_ensure(ngx_registry_balancer_t *b)
{
    if (b->cursors == NULL) {
        (void) ngx_registry_balancer_init_process((ngx_cycle_t *) ngx_cycle);
    }

    return b->cursors ? NGX_OK : NGX_ERROR;
}


static ngx_inline ngx_uint_t
ngx_registry_sync_due(ngx_registry_balancer_t *b)
{
    ngx_uint_t  i;

    for (i = 0; i < b->ncursors; i++) {
        if (ngx_registry_reader_changed(&b->cursors[i].reader)) {
            return 1;
        }
    }

    return b->rules && ngx_registry_reader_changed(&b->rules->reader);
}


static ngx_inline void
ngx_registry_peer_set_rank(ngx_registry_peer_t *peer, ngx_uint_t rank)
{
    peer->rank = rank;
    peer->candidate.down = (rank >= NGX_REGISTRY_RANK_DRAINING);
}


#endif /* _NGX_REGISTRY_PEER_H_INCLUDED_ */
