
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_logging.h>
#include <upstream/ngx_registry_balancer.h>
#include <upstream/ngx_registry_stats.h>


/* pages that are never used cost nothing */
#define NGX_REGISTRY_STATS_SIZE     (256 * 1024 * 1024)
#define NGX_REGISTRY_STATS_BUCKETS  32768


typedef struct {
    ngx_uint_t              full;
    u_char                  started[NGX_MAX_PROCESSES];
    ngx_registry_counts_t  *buckets[NGX_REGISTRY_STATS_BUCKETS];
} ngx_registry_stats_sh_t;


static ngx_int_t ngx_registry_stats_init_zone(ngx_shm_zone_t *zone, void *data);
static ngx_registry_counts_t **ngx_registry_stats_find_locked(
    ngx_shm_zone_t *zone, uint64_t id);
static ngx_uint_t ngx_registry_stats_release_locked(ngx_shm_zone_t *zone,
    ngx_registry_counts_t **link);


#define ngx_registry_stats_pool(zone)  ((ngx_slab_pool_t *) (zone)->shm.addr)


static ngx_str_t  ngx_registry_stats_name = ngx_string("registry traffic");


ngx_shm_zone_t *
ngx_registry_stats_add_zone(ngx_conf_t *cf)
{
    ngx_shm_zone_t  *zone;

    zone = ngx_shared_memory_add(cf, &ngx_registry_stats_name,
                                 NGX_REGISTRY_STATS_SIZE,
                                 &ngx_registry_stats_name);
    if (zone == NULL) {
        return NULL;
    }

    zone->init = ngx_registry_stats_init_zone;

    /* old and new workers have the same numbers */
    zone->noreuse = 1;

    return zone;
}


static ngx_int_t
ngx_registry_stats_init_zone(ngx_shm_zone_t *zone, void *data)
{
    ngx_slab_pool_t  *pool;

    pool = ngx_registry_stats_pool(zone);
    pool->log_nomem = 0;

    zone->data = ngx_slab_calloc(pool, sizeof(ngx_registry_stats_sh_t));

    return zone->data ? NGX_OK : NGX_ERROR;
}


void
ngx_registry_stats_init_process(ngx_shm_zone_t *zone)
{
    ngx_uint_t                 i;
    ngx_slab_pool_t           *pool;
    ngx_registry_counts_t    **link;
    ngx_registry_stats_sh_t   *sh;

    sh = zone->data;

    if (!sh->started[ngx_worker]) {
        sh->started[ngx_worker] = 1;
        return;
    }

    pool = ngx_registry_stats_pool(zone);

    for (i = 0; i < NGX_REGISTRY_STATS_BUCKETS; i++) {
        ngx_shmtx_lock(&pool->mutex);

        link = &sh->buckets[i];

        while (*link) {
            if (!ngx_registry_stats_release_locked(zone, link)) {
                link = &(*link)->next;
            }
        }

        ngx_shmtx_unlock(&pool->mutex);
    }
}


uint64_t
ngx_registry_stats_id(ngx_registry_upstream_t *upstream, ngx_str_t *service,
    ngx_registry_ip_t *ip, ngx_uint_t port)
{
    uint64_t  id;

    id = ngx_registry_hash_bytes(&port, sizeof(port), (uintptr_t) upstream);
    id = ngx_registry_hash_bytes(ip, sizeof(ngx_registry_ip_t), id);

    if (service->len) {
        id = ngx_registry_hash_bytes(service->data, service->len, id);
    }

    return id;
}


ngx_registry_counts_t *
ngx_registry_stats_hold(ngx_shm_zone_t *zone, uint64_t id)
{
    size_t                    size;
    ngx_uint_t                was_full;
    ngx_slab_pool_t          *pool;
    ngx_registry_counts_t    *counts, **link;
    ngx_registry_stats_sh_t  *sh;

    sh = zone->data;
    pool = ngx_registry_stats_pool(zone);

    size = sizeof(ngx_registry_counts_t)
           + ngx_registry_stats_workers()
             * sizeof(ngx_registry_worker_counts_t);

    ngx_shmtx_lock(&pool->mutex);

    link = ngx_registry_stats_find_locked(zone, id);
    counts = *link ? *link : ngx_slab_calloc_locked(pool, size);

    was_full = sh->full;

    if (counts) {
        counts->id = id;
        counts->workers[ngx_worker].held = 1;

        ngx_memory_barrier();

        *link = counts;

    } else {
        sh->full = 1;
    }

    ngx_shmtx_unlock(&pool->mutex);

    if (counts == NULL && !was_full) {
        ngx_log_error(NGX_LOG_WARN, ngx_registry_log(), 0,
                      "registry traffic zone is full, further members "
                      "are counted by each worker alone");
    }

    return counts;
}


void
ngx_registry_stats_release(ngx_shm_zone_t *zone, ngx_registry_counts_t *counts)
{
    ngx_slab_pool_t         *pool;
    ngx_registry_counts_t  **link;

    pool = ngx_registry_stats_pool(zone);

    ngx_shmtx_lock(&pool->mutex);

    link = ngx_registry_stats_find_locked(zone, counts->id);
    (void) ngx_registry_stats_release_locked(zone, link);

    ngx_shmtx_unlock(&pool->mutex);
}


void
ngx_registry_stats_get(ngx_registry_upstream_t *upstream,
    ngx_registry_row_t *row, uint64_t addresses, ngx_registry_stats_t *stats)
{
    uint64_t                  id;
    ngx_str_t                 service;
    ngx_uint_t                i, k;
    ngx_slab_pool_t          *pool;
    ngx_registry_counts_t    *counts;
    ngx_registry_balancer_t  *b;

    ngx_memzero(stats, sizeof(ngx_registry_stats_t));

    b = upstream->data;
    pool = ngx_registry_stats_pool(b->stats);

    service = ngx_registry_row_service(row);

    for (i = 0; i < row->nips; i++) {

        if (!(addresses & (uint64_t) 1 << i)) {
            continue;
        }

        id = ngx_registry_stats_id(upstream, &service,
                                   &ngx_registry_row_ips(row)[i], row->port);

        ngx_shmtx_lock(&pool->mutex);

        counts = *ngx_registry_stats_find_locked(b->stats, id);

        if (counts) {
            stats->requests += counts->requests;
            stats->failures += counts->failures;
            stats->active += counts->state.conns;
            stats->latency = ngx_max(stats->latency, counts->latency);

            for (k = 0; k < NGX_REGISTRY_STATS_CLASSES; k++) {
                stats->responses[k] += counts->responses[k];
            }
        }

        ngx_shmtx_unlock(&pool->mutex);
    }
}


/* the link to those counts, or the one that ends their bucket */

static ngx_registry_counts_t **
ngx_registry_stats_find_locked(ngx_shm_zone_t *zone, uint64_t id)
{
    ngx_registry_counts_t    **link;
    ngx_registry_stats_sh_t   *sh;

    sh = zone->data;
    link = &sh->buckets[id % NGX_REGISTRY_STATS_BUCKETS];

    while (*link && (*link)->id != id) {
        link = &(*link)->next;
    }

    return link;
}


/* returns whether no other worker held the counts, so that they are gone */

static ngx_uint_t
ngx_registry_stats_release_locked(ngx_shm_zone_t *zone,
    ngx_registry_counts_t **link)
{
    ngx_uint_t              i, n;
    ngx_atomic_int_t        held;
    ngx_registry_counts_t  *counts;

    counts = *link;
    held = counts->workers[ngx_worker].held;

    ngx_memzero(&counts->workers[ngx_worker],
                sizeof(ngx_registry_worker_counts_t));

    if (held > 1) {
        (void) ngx_atomic_fetch_add(&counts->state.conns, 1 - held);
    }

    n = ngx_registry_stats_workers();

    for (i = 0; i < n; i++) {
        if (counts->workers[i].held) {
            return 0;
        }
    }

    *link = counts->next;

    ngx_memory_barrier();

    ngx_slab_free_locked(ngx_registry_stats_pool(zone), counts);

    return 1;
}


ngx_uint_t
ngx_registry_stats_workers(void)
{
    ngx_core_conf_t  *ccf;

    ccf = (ngx_core_conf_t *) ngx_get_conf(ngx_cycle->conf_ctx,
                                           ngx_core_module);

    return ngx_max(ccf->worker_processes, 1);
}
