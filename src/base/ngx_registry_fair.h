
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_FAIR_H_INCLUDED_
#define _NGX_REGISTRY_FAIR_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>


/*
 * A fair queue for tasks that may hang and cannot be interrupted.  Each owner
 * has a quota, with a few places that no other can take.  Beyond those it
 * uses the common places, but never more of them than it leaves free.
 */


/* after NGX_AGAIN, so many milliseconds must pass */
#define NGX_REGISTRY_FAIR_PAUSE  10


typedef struct {
    ngx_queue_t             quotas;     /* those with tasks that wait */
    ngx_uint_t              nquotas;    /* all that ever had a task */
    ngx_uint_t              running;

    ngx_uint_t              common;
    ngx_uint_t              reserved;   /* divided among the quotas */

    ngx_msec_t              burst_start;
    ngx_uint_t              burst;
} ngx_registry_fair_t;


/* zeroed at first; it belongs to one queue, and outlives its tasks */

typedef struct {
    ngx_registry_fair_t    *fair;
    ngx_queue_t             queue;
    ngx_queue_t             tasks;
    ngx_uint_t              running;
} ngx_registry_quota_t;


/* a zeroed task is idle */

typedef struct {
    ngx_registry_quota_t   *quota;      /* NULL while it is idle */
    ngx_queue_t             queue;
    ngx_uint_t              running;    /* unsigned  running:1; */
} ngx_registry_task_t;


void ngx_registry_fair_init(ngx_registry_fair_t *fair, ngx_uint_t common,
    ngx_uint_t reserved);

/* the tasks of one quota start in the order in which they were added */
void ngx_registry_fair_add(ngx_registry_fair_t *fair,
    ngx_registry_quota_t *quota, ngx_registry_task_t *task);

/*
 * NGX_OK gives a task, which counts as running from then on.  After NGX_DONE
 * none can start until one is added or removed.
 */
ngx_int_t ngx_registry_fair_next(ngx_registry_fair_t *fair, ngx_msec_t now,
    ngx_registry_task_t **task);

/* makes a task idle, whether it waits, runs or is idle already */
void ngx_registry_fair_remove(ngx_registry_task_t *task);


#endif /* _NGX_REGISTRY_FAIR_H_INCLUDED_ */
