
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_OUTLIER_ZONE_H_INCLUDED_
#define _NGX_REGISTRY_OUTLIER_ZONE_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>


/*
 * What all workers, old and new, know about outliers.  A record is never
 * freed: after an hour without use it may be zeroed for another id of the same
 * size.  So it is found without a lock, and a worker that crashes leaks none.
 */

typedef struct ngx_registry_outlier_record_s  ngx_registry_outlier_record_t;

struct ngx_registry_outlier_record_s {
    ngx_registry_outlier_record_t *volatile  next;
    volatile uint64_t                        id;
    volatile ngx_msec_t                      used;
    size_t                                   size;
};


ngx_shm_zone_t *ngx_registry_outlier_add_zone(ngx_conf_t *cf);

/*
 * Finds or creates a structure of that size, which begins with a record.
 * Returns NULL if the zone is full.
 */
void *ngx_registry_outlier_record(ngx_shm_zone_t *zone, uint64_t id,
    size_t size);

/*
 * A lock for statistics, which never waits long: it returns 0 instead.  One
 * that has been held for seconds is taken over.
 */
ngx_uint_t ngx_registry_outlier_trylock(ngx_atomic_t *lock);

#define ngx_registry_outlier_unlock(lock)                                     \
    (void) ngx_atomic_cmp_set(lock, *(lock), 0)


#endif /* _NGX_REGISTRY_OUTLIER_ZONE_H_INCLUDED_ */
