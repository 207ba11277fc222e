
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ROUND_ROBIN_H_INCLUDED_
#define _NGX_REGISTRY_ROUND_ROBIN_H_INCLUDED_


#include <balance/ngx_registry_candidate.h>


/* smooth weighted round robin, which every tier has whatever its method */


typedef struct ngx_registry_tier_s        ngx_registry_tier_t;
typedef struct ngx_registry_tier_entry_s  ngx_registry_tier_entry_t;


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


#define ngx_registry_round_robin_entry(rr, i)                                 \
    (rr)->matches[(rr)->size + (i)].entry


ngx_int_t ngx_registry_round_robin_add(ngx_registry_round_robin_t *rr,
    ngx_registry_tier_entry_t *entry);
void ngx_registry_round_robin_remove(ngx_registry_round_robin_t *rr,
    ngx_registry_tier_entry_t *entry);
void ngx_registry_round_robin_reweigh(ngx_registry_round_robin_t *rr,
    ngx_registry_tier_entry_t *entry);

/* NULL if nobody is usable */
ngx_registry_candidate_t *ngx_registry_round_robin_pick(
    ngx_registry_tier_t *tier, ngx_registry_pick_t *pick);

/*
 * While the tournament is played: the next usable candidate, which with
 * "idle" must have no connection.  If it finds none soon, it stops the
 * tournament and returns NULL.
 */
ngx_registry_candidate_t *ngx_registry_round_robin_turns(
    ngx_registry_round_robin_t *rr, ngx_registry_pick_t *pick, ngx_uint_t idle);

/*
 * While it is not: one turn among the entries whose "conns", for their
 * weight, are as few as those of "least".
 */
ngx_registry_candidate_t *ngx_registry_round_robin_ties(
    ngx_registry_round_robin_t *rr, ngx_registry_tier_entry_t *least)
    __attribute__((nonnull));


#endif /* _NGX_REGISTRY_ROUND_ROBIN_H_INCLUDED_ */
