
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SURVEY_H_INCLUDED_
#define _NGX_REGISTRY_SURVEY_H_INCLUDED_


#include <upstream/ngx_registry_service.h>
#include <upstream/ngx_registry_view.h>


/*
 * A survey finds the tiers that requests come to, by trials of their pick.
 *
 * Without "zone", each worker has its own failures and connections, and so
 * may choose from another tier.  A mask has a bit for each worker; those past
 * the 64th share the bits, which can only make a server seem to serve.
 */

#define ngx_registry_survey_bit(worker)  ((uint64_t) 1 << ((worker) % 64))


/* what holds a peer back, and where */

typedef struct {
    uint64_t     usable;
    uint64_t     roomy;      /* below "max_conns" */
    ngx_uint_t   failed_in;

    unsigned     failed:1;
    unsigned     failing:1;  /* its latest attempts have all failed */
    unsigned     erring:1;   /* its latest replies were all 5xx */
} ngx_registry_survey_peer_t;


/* makes every earlier survey too old for this view */
void ngx_registry_survey_begin(ngx_registry_view_t *view);

/* sets "open" in a service or subset and in its tiers, unless that is done */
void ngx_registry_survey(ngx_registry_view_t *view,
    ngx_registry_service_t *set);

void ngx_registry_survey_peer(ngx_registry_view_t *view,
    ngx_registry_peer_t *peer, ngx_uint_t round,
    ngx_registry_survey_peer_t *sp);

/* after a survey: the workers that come to a tier in which the peer stands */
uint64_t ngx_registry_survey_visitors(ngx_registry_service_t *set,
    ngx_registry_peer_t *peer, ngx_uint_t round);

/* and those that come to a tier of a side or service that is "up" or better */
uint64_t ngx_registry_survey_primaries(ngx_registry_service_t *side,
    ngx_uint_t round);


#endif /* _NGX_REGISTRY_SURVEY_H_INCLUDED_ */
