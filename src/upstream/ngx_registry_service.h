
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SERVICE_H_INCLUDED_
#define _NGX_REGISTRY_SERVICE_H_INCLUDED_


#include <upstream/ngx_registry_peer.h>


typedef struct ngx_registry_tier_s  ngx_registry_tier_t;
typedef struct ngx_registry_ring_s  ngx_registry_ring_t;
typedef struct ngx_registry_arc_s   ngx_registry_arc_t;


struct ngx_registry_tier_entry_s {
    ngx_registry_peer_t         *peer;
    ngx_registry_tier_t         *tier;

    /* in the round robin; its credit is base + weight * clock */
    int64_t                      base;
    int64_t                      weight;
    uint64_t                     order;
    ngx_uint_t                   index;
    ngx_uint_t                   conns;      /* as the last scan saw them */
    ngx_uint_t                   earned;     /* of a turn, in "slow_start" */

    /* in the weight tree or on the ring; whole weights for the hash methods */
    uint64_t                     width;
    uint64_t                     subtree;
    ngx_registry_tier_entry_t   *child[2];
    ngx_registry_arc_t          *arc;
};


typedef struct {
    ngx_registry_tier_entry_t   *entry;
    int64_t                      expires;
} ngx_registry_match_t;


typedef struct {
    /* a binary tree from 1; the entries are its leaves, from "size" on */
    ngx_registry_match_t        *matches;
    ngx_uint_t                   size;
    ngx_uint_t                   count;

    int64_t                      clock;
    int64_t                      weight;
    int64_t                      peak;     /* the weight that credits are for */
    int64_t                      credit;

    /* if not, only the leaves are valid, and the clock is 0 */
    ngx_uint_t                   played;     /* unsigned  played:1; */
} ngx_registry_round_robin_t;


struct ngx_registry_tier_s {
    ngx_registry_tier_t         *next;
    ngx_uint_t                   rank;

    /* static servers that serve beside the members of a preferred tier */
    ngx_uint_t                   guests;

    ngx_registry_round_robin_t   round_robin;
    ngx_registry_tier_entry_t   *weight_tree;
    ngx_registry_ring_t         *ring;
};


struct ngx_registry_service_s {
    ngx_registry_tier_t         *tiers;      /* by rank; none is empty */
    ngx_uint_t                   npeers;     /* peers */
    ngx_uint_t                   tries;    /* those of them that are not down */

    ngx_uint_t                   refs;
    ngx_str_t                    name;
    ngx_registry_hash_node_t     node;
};


#define ngx_registry_round_robin_entry(rr,
    i)  (rr)->matches[(rr)->size + (i)].entry


/* services and tiers */

ngx_registry_service_t *ngx_registry_service_create(ngx_registry_balancer_t *b,
    ngx_str_t *name);

/* b->service if there is no such service */
ngx_registry_service_t *ngx_registry_service_find(ngx_registry_balancer_t *b,
    ngx_str_t *name);

/* finds or creates it, and adds a reference */
ngx_registry_service_t *ngx_registry_service_hold(ngx_registry_balancer_t *b,
    ngx_str_t *name);
void ngx_registry_service_release(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service);

/* makes a member's entry agree with its rank, weight and seed */
ngx_int_t ngx_registry_service_place(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer);

/* NULL if nobody in the service is usable */
ngx_registry_peer_t *ngx_registry_pick(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_registry_pick_t *pick);


/* smooth weighted round robin, and least_conn */

ngx_int_t ngx_registry_round_robin_add(ngx_registry_round_robin_t *rr,
    ngx_registry_tier_entry_t *entry);
void ngx_registry_round_robin_remove(ngx_registry_round_robin_t *rr,
    ngx_registry_tier_entry_t *entry);
void ngx_registry_round_robin_reweigh(ngx_registry_round_robin_t *rr,
    ngx_registry_tier_entry_t *entry);
ngx_registry_peer_t *ngx_registry_round_robin_next(
    ngx_registry_round_robin_t *rr, ngx_registry_pick_t *pick,
    ngx_uint_t least_conn);


/* the entries in order, each as wide as its weight: hash, ip_hash and random */

void ngx_registry_weight_tree_add(ngx_registry_tier_entry_t **root,
    ngx_registry_tier_entry_t *entry);
void ngx_registry_weight_tree_remove(ngx_registry_tier_entry_t **root,
    ngx_registry_tier_entry_t *entry);

/* the position counts modulo the whole width */
ngx_registry_peer_t *ngx_registry_weight_tree_find(
    ngx_registry_tier_entry_t *root, uint64_t position);


/* hash ... consistent; points come and go in ngx_registry_ring_work() */

ngx_registry_ring_t *ngx_registry_ring_create(ngx_queue_t *busy);

/* once all entries have been removed */
void ngx_registry_ring_destroy(ngx_registry_ring_t *ring);

uint32_t ngx_registry_ring_seed(ngx_str_t *server);
ngx_int_t ngx_registry_ring_add(ngx_registry_ring_t *ring,
    ngx_registry_tier_entry_t *entry);
void ngx_registry_ring_remove(ngx_registry_ring_t *ring,
    ngx_registry_tier_entry_t *entry);

/* follows the entry's width; NGX_DECLINED if the peer has another seed now */
ngx_int_t ngx_registry_ring_update(ngx_registry_ring_t *ring,
    ngx_registry_tier_entry_t *entry);

/* moves up to that many points; returns how many, or NGX_ERROR */
ngx_int_t ngx_registry_ring_work(ngx_queue_t *busy, ngx_int_t points);

/* NULL if none of that many points from the hash on has a usable peer */
ngx_registry_peer_t *ngx_registry_ring_find(ngx_registry_ring_t *ring,
    uint32_t hash, ngx_uint_t points, ngx_registry_pick_t *pick);


#endif /* _NGX_REGISTRY_SERVICE_H_INCLUDED_ */
