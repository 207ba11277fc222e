
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_logging.h>
#include <upstream/ngx_registry_outlier_zone.h>


/* pages that are never used cost nothing */
#define NGX_REGISTRY_OUTLIER_SIZE     (128 * 1024 * 1024)
#define NGX_REGISTRY_OUTLIER_BUCKETS  65536

#define NGX_REGISTRY_OUTLIER_UNUSED   (60 * 60 * 1000)
#define NGX_REGISTRY_OUTLIER_SPINS    256
#define NGX_REGISTRY_OUTLIER_HELD     5000


typedef struct {
    volatile ngx_msec_t                      full;     /* when it last was */
    ngx_registry_outlier_record_t *volatile  buckets[
                                                 NGX_REGISTRY_OUTLIER_BUCKETS];
} ngx_registry_outlier_sh_t;


static ngx_int_t ngx_registry_outlier_init_zone(ngx_shm_zone_t *zone,
    void *data);
static void *ngx_registry_outlier_create_locked(ngx_shm_zone_t *zone,
    uint64_t id, size_t size);


#define ngx_registry_outlier_pool(zone)  ((ngx_slab_pool_t *) (zone)->shm.addr)
#define ngx_registry_outlier_age(time)                                        \
    ((ngx_msec_int_t) (ngx_current_msec - (time)))


/* also the tag, so that a reload keeps the zone only for the same code */

static ngx_str_t  ngx_registry_outlier_name = ngx_string("registry outliers");


ngx_shm_zone_t *
ngx_registry_outlier_add_zone(ngx_conf_t *cf)
{
    ngx_shm_zone_t  *zone;

    zone = ngx_shared_memory_add(cf, &ngx_registry_outlier_name,
                                 NGX_REGISTRY_OUTLIER_SIZE,
                                 &ngx_registry_outlier_name);
    if (zone) {
        zone->init = ngx_registry_outlier_init_zone;
    }

    return zone;
}


static ngx_int_t
ngx_registry_outlier_init_zone(ngx_shm_zone_t *zone, void *data)
{
    ngx_slab_pool_t  *pool;

    pool = ngx_registry_outlier_pool(zone);
    pool->log_nomem = 0;

    zone->data = data ? data
                      : ngx_slab_calloc(pool,
                                        sizeof(ngx_registry_outlier_sh_t));

    return zone->data ? NGX_OK : NGX_ERROR;
}


void *
ngx_registry_outlier_record(ngx_shm_zone_t *zone, uint64_t id, size_t size)
{
    ngx_slab_pool_t                *pool;
    ngx_registry_outlier_sh_t      *sh;
    ngx_registry_outlier_record_t  *record;

    sh = zone->data;

    for (record = sh->buckets[id % NGX_REGISTRY_OUTLIER_BUCKETS];
         record;
         record = record->next)
    {
        if (record->id == id && record->size == size) {
            record->used = ngx_current_msec;
            return record;
        }
    }

    pool = ngx_registry_outlier_pool(zone);

    ngx_shmtx_lock(&pool->mutex);
    record = ngx_registry_outlier_create_locked(zone, id, size);
    ngx_shmtx_unlock(&pool->mutex);

    if (record == NULL
        && (sh->full == 0
            || ngx_registry_outlier_age(sh->full)
               > NGX_REGISTRY_OUTLIER_UNUSED))
    {
        sh->full = ngx_current_msec;

        ngx_log_error(NGX_LOG_WARN, ngx_registry_log(), 0,
                      "registry outliers zone is full, further members "
                      "are never ejected");
    }

    return record;
}


ngx_uint_t
ngx_registry_outlier_trylock(ngx_atomic_t *lock)
{
    ngx_uint_t         i;
    ngx_atomic_uint_t  since;

    for (i = 0; i < NGX_REGISTRY_OUTLIER_SPINS; i++) {
        since = *lock;

        if ((since == 0
             || ngx_registry_outlier_age(since) > NGX_REGISTRY_OUTLIER_HELD)
            && ngx_atomic_cmp_set(lock, since, ngx_current_msec | 1))
        {
            return 1;
        }

        ngx_cpu_pause();
    }

    return 0;
}


static void *
ngx_registry_outlier_create_locked(ngx_shm_zone_t *zone, uint64_t id,
    size_t size)
{
    ngx_registry_outlier_sh_t      *sh;
    ngx_registry_outlier_record_t  *record, *unused, *volatile *bucket;

    sh = zone->data;
    bucket = &sh->buckets[id % NGX_REGISTRY_OUTLIER_BUCKETS];
    unused = NULL;

    for (record = *bucket; record; record = record->next) {

        if (record->size != size) {
            continue;
        }

        if (record->id == id) {
            return record;
        }

        if (ngx_registry_outlier_age(record->used)
            > NGX_REGISTRY_OUTLIER_UNUSED)
        {
            unused = record;
        }
    }

    if (unused) {
        ngx_memzero(unused + 1, size - sizeof(ngx_registry_outlier_record_t));
        unused->used = ngx_current_msec;

        ngx_memory_barrier();

        unused->id = id;

        return unused;
    }

    record = ngx_slab_calloc_locked(ngx_registry_outlier_pool(zone), size);
    if (record == NULL) {
        return NULL;
    }

    record->next = *bucket;
    record->id = id;
    record->used = ngx_current_msec;
    record->size = size;

    ngx_memory_barrier();

    *bucket = record;

    return record;
}
