
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_OUTLIER_H_INCLUDED_
#define _NGX_REGISTRY_OUTLIER_H_INCLUDED_


#include <conf/ngx_registry_params.h>
#include <upstream/ngx_registry_outlier_zone.h>
#include <upstream/ngx_registry_peer.h>


/*
 * "registry_outliers".  A request is compared with those that asked for the
 * same service and subset: its group.  An ejection only bars the candidate,
 * so no method knows of it.
 */


#define NGX_REGISTRY_EJECTION_CAUSE_LEN  96


struct ngx_registry_outlier_conf_s {
    u_char                       statuses[NGX_REGISTRY_STATUSES / 8];
    ngx_uint_t                   latency;      /* a logarithm; 0 is off */
    ngx_msec_t                   eject;
    ngx_uint_t                   max_ejected;  /* percent */

    ngx_shm_zone_t              *zone;
    uint64_t                     id;           /* of the upstream */
    ngx_msec_t                   renewed;      /* the peers' records */
    ngx_registry_place_t         place;
};


/* an attempt, as far as ejection is concerned */

typedef struct {
    ngx_registry_request_t      *rq;
    uint64_t                     group;
    ngx_uint_t                   mask;         /* of its subset */
    ngx_atomic_uint_t            epoch;        /* of the peer, when it began */

    /* in a trial that has no result yet, the bar that it has set */
    ngx_atomic_uint_t            trial;

    unsigned                     counts:1;     /* the peer was not ejected */
} ngx_registry_outlier_attempt_t;


typedef struct {
    ngx_uint_t                   times;
    ngx_msec_t                   left;         /* 0 while it is on trial */
    size_t                       cause_len;
    u_char                       cause[NGX_REGISTRY_EJECTION_CAUSE_LEN];
} ngx_registry_ejection_t;


/* configuration */

/* reads the line; *conf is NULL before it */
char *ngx_registry_outlier_add(ngx_conf_t *cf,
    ngx_registry_outlier_conf_t **conf, ngx_uint_t stream);

/* once all is read; b is NULL in an upstream without a watch */
ngx_int_t ngx_registry_outlier_bind(ngx_conf_t *cf,
    ngx_registry_outlier_conf_t *conf, ngx_registry_balancer_t *b);


/* peers */

/* finds what is known of the peer; if the zone is full, it is not judged */
void ngx_registry_outlier_attach(ngx_registry_balancer_t *b,
    ngx_registry_peer_t *peer);

/* from a timer: keeps the records of the peers from being reused */
void ngx_registry_outlier_renew(ngx_registry_balancer_t *b);

/*
 * Whether a peer is ejected or on trial; if so, fills in the rest.  Its
 * standing may be NULL, and may be read after the peer has gone.
 */
ngx_uint_t ngx_registry_outlier_ejected(ngx_registry_standing_t *s,
    ngx_registry_ejection_t *ejection);


/* attempts */

void ngx_registry_outlier_begin(ngx_registry_outlier_attempt_t *attempt,
    ngx_registry_request_t *rq);

/*
 * The peer has kept the request waiting that long, or has answered after it.
 * Of the calls for one attempt, only the first is evidence.
 */
void ngx_registry_outlier_waited(ngx_registry_outlier_attempt_t *attempt,
    ngx_msec_t time, ngx_uint_t answered, ngx_uint_t first);

/* how long a wait must be to tell something without an answer */
ngx_msec_t ngx_registry_outlier_patience(
    ngx_registry_outlier_attempt_t *attempt);

void ngx_registry_outlier_ended(ngx_registry_outlier_attempt_t *attempt,
    ngx_uint_t failed);

/* lets the next trial begin, if this one has had no result */
void ngx_registry_outlier_release(ngx_registry_outlier_attempt_t *attempt);


#endif /* _NGX_REGISTRY_OUTLIER_H_INCLUDED_ */
