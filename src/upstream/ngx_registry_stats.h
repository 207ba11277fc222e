
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_STATS_H_INCLUDED_
#define _NGX_REGISTRY_STATS_H_INCLUDED_


#include <balance/ngx_registry_candidate.h>
#include <conf/ngx_registry.h>


/*
 * Counts for each peer, summed over the workers of one configuration.  They
 * live in a zone that the watcher never touches, and begin at zero when the
 * peer joins and after a reload.
 */


/* of HTTP statuses, 1xx to 5xx */
#define NGX_REGISTRY_STATS_CLASSES  5


typedef struct {
    uint64_t                    requests;   /* attempts, or sessions */
    uint64_t                    failures;
    ngx_uint_t                  active;
    uint64_t                    responses[NGX_REGISTRY_STATS_CLASSES];

    /* the smoothed time to first byte in microseconds; 0 before any answer */
    ngx_uint_t                  latency;
} ngx_registry_stats_t;


/* one worker's part in a peer's counts */

typedef struct {
    /*
     * 0 if it has no such peer, else 1 and its part of "conns".  The successor
     * of a worker that crashed takes that part back.
     */
    uint32_t                    held;

    /* without "zone": copies of its own state, for status in other workers */
    uint32_t                    fails;
    uint32_t                    checked;
} ngx_registry_worker_counts_t;


typedef struct ngx_registry_counts_s  ngx_registry_counts_t;

struct ngx_registry_counts_s {
    ngx_registry_counts_t      *next;
    uint64_t                    id;

    ngx_registry_peer_state_t   state;
    ngx_atomic_t                requests;
    ngx_atomic_t                failures;
    ngx_atomic_t                responses[NGX_REGISTRY_STATS_CLASSES];
    ngx_atomic_t                latency;

    /*
     * The failures since its last answer to any worker, its latest answers in
     * a row that were 5xx, and the time of the last of either.
     */
    ngx_atomic_t                streak;
    ngx_atomic_t                errors;
    volatile time_t             failed;

    ngx_registry_worker_counts_t  workers[];
};


/*
 * For the status page, in a worker: the sums over those addresses of a row of
 * one of the upstream's watches that have a bit.  All are zero if it has no
 * peer.  The latency is that of the slowest address.
 */
void ngx_registry_stats_get(ngx_registry_upstream_t *upstream,
    ngx_registry_row_t *row, uint64_t addresses, ngx_registry_stats_t *stats);


ngx_shm_zone_t *ngx_registry_stats_add_zone(ngx_conf_t *cf);

/* lets go of whatever a predecessor of this worker held */
void ngx_registry_stats_init_process(ngx_shm_zone_t *zone);

ngx_uint_t ngx_registry_stats_workers(void);

/* the same in every worker */
uint64_t ngx_registry_stats_id(ngx_registry_upstream_t *upstream,
    ngx_str_t *service, ngx_registry_ip_t *ip, ngx_uint_t port);

/* NULL if the zone is full */
ngx_registry_counts_t *ngx_registry_stats_hold(ngx_shm_zone_t *zone,
    uint64_t id);
void ngx_registry_stats_release(ngx_shm_zone_t *zone,
    ngx_registry_counts_t *counts);


/* the status is 0 in stream; of two workers at once, one's time may be lost */

static ngx_inline void
ngx_registry_stats_answered(ngx_registry_counts_t *counts, ngx_uint_t status,
    ngx_msec_t time)
{
    ngx_uint_t  class, sample, latency;

    class = status / 100 - 1;

    if (class < NGX_REGISTRY_STATS_CLASSES) {
        (void) ngx_atomic_fetch_add(&counts->responses[class], 1);
    }

    if (status >= 500) {
        (void) ngx_atomic_fetch_add(&counts->errors, 1);
        counts->failed = ngx_time();

    } else if (counts->errors) {
        counts->errors = 0;
    }

    sample = time * 1000 + 1;
    latency = counts->latency;

    counts->latency = latency ? (7 * latency + sample) / 8 : sample;
}


#endif /* _NGX_REGISTRY_STATS_H_INCLUDED_ */
