
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SERVICE_H_INCLUDED_
#define _NGX_REGISTRY_SERVICE_H_INCLUDED_


#include <upstream/ngx_registry_peer.h>


/* a request that finds nobody picks once more, with "last_resort" */
#define NGX_REGISTRY_ROUNDS  2


typedef struct ngx_registry_service_tier_s  ngx_registry_service_tier_t;

struct ngx_registry_service_tier_s {
    ngx_registry_tier_t           peers;
    ngx_registry_service_tier_t  *next;
    ngx_uint_t                    rank;

    /* static servers that serve beside the members of a preferred tier */
    ngx_uint_t                    guests;

    /* of the last survey: a mask of the workers that come to it */
    uint64_t                      open[NGX_REGISTRY_ROUNDS];
};


struct ngx_registry_service_s {
    ngx_registry_service_tier_t  *tiers;      /* by rank; none is empty */
    ngx_uint_t                    npeers;
    ngx_uint_t                    nmembers;   /* the peers that have a member */
    ngx_uint_t                    tries;      /* the peers that are not down */

    /* the members of several tiers together; NULL without any */
    ngx_registry_service_tier_t  *spills[NGX_REGISTRY_SPILLS];

    /* in a subset, the lines that it answers to; it has no static servers */
    ngx_uint_t                    mask;

    /* a service counts the peers of its sides, which have no static servers */
    ngx_registry_service_t       *sides;      /* in a side, the next */
    ngx_registry_service_t       *parent;     /* of a side */
    uint64_t                      id;         /* of a side */
    uint32_t                      draw;       /* the last one */
    /* when status last surveyed the tiers; 0 once they have changed */
    uint64_t                      surveyed;

    /* the workers that found a peer, and the worst rank at which one did */
    uint64_t                      open[NGX_REGISTRY_ROUNDS];
    ngx_uint_t                    reach;

    ngx_uint_t                    refs;
    ngx_str_t                     name;
    ngx_registry_hash_node_t      node;
};


#define ngx_registry_service_tier_of(entry)                                   \
    ngx_registry_container((entry)->tier, ngx_registry_service_tier_t, peers)

/* "last" says that the request has nowhere else to go */
#define ngx_registry_service_lone(service, last)                              \
    ((service)->npeers == 1 && (last))


/* a pick that takes nobody's turn, and only finds the tier */

typedef struct ngx_registry_trial_s  ngx_registry_trial_t;

struct ngx_registry_trial_s {
    ngx_registry_pick_t           pick;
    uint32_t                      draw;       /* for a split */
    ngx_uint_t                  (*usable)(ngx_registry_trial_t *trial,
                                          ngx_registry_candidate_t *candidate);

    /* it has come to a tier, and found nobody usable there */
    void                        (*passed)(ngx_registry_trial_t *trial,
                                          ngx_registry_service_tier_t *tier);

    ngx_registry_service_tier_t  *tier;       /* the result, or NULL */
};


ngx_registry_service_t *ngx_registry_service_create(ngx_registry_balancer_t *b,
    ngx_str_t *name);

/* b->service if there is no such service */
ngx_registry_service_t *ngx_registry_service_find(ngx_registry_balancer_t *b,
    ngx_str_t *name);

/* the same for a request's value, in any case where the registry ignores it */
ngx_registry_service_t *ngx_registry_service_select(ngx_registry_balancer_t *b,
    ngx_str_t *name);

/* finds or creates it, and adds a reference */
ngx_registry_service_t *ngx_registry_service_hold(ngx_registry_balancer_t *b,
    ngx_str_t *name);
void ngx_registry_service_release(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service);

/* makes a member's tier entries agree with its rank, weight and seed */
ngx_int_t ngx_registry_service_place(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_registry_peer_t *peer,
    ngx_registry_entries_t *entries);
void ngx_registry_service_vacate(ngx_registry_service_t *service,
    ngx_registry_entries_t *entries);

/* NULL if nobody is usable whom the request may have of the service */
ngx_registry_peer_t *ngx_registry_pick(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_registry_pick_t *pick);

/* leaves out that failures never take an only peer out */
void ngx_registry_pick_trial(ngx_registry_balancer_t *b,
    ngx_registry_service_t *service, ngx_registry_trial_t *trial);


#endif /* _NGX_REGISTRY_SERVICE_H_INCLUDED_ */
