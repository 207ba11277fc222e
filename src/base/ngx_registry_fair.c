
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_fair.h>


#define NGX_REGISTRY_FAIR_OWN    8     /* reserved for one quota, at most */
#define NGX_REGISTRY_FAIR_BURST  16


static ngx_registry_quota_t *ngx_registry_fair_choose(
    ngx_registry_fair_t *fair);


void
ngx_registry_fair_init(ngx_registry_fair_t *fair, ngx_uint_t common,
    ngx_uint_t reserved)
{
    ngx_memzero(fair, sizeof(ngx_registry_fair_t));

    fair->common = common;
    fair->reserved = reserved;

    ngx_queue_init(&fair->quotas);
}


void
ngx_registry_fair_add(ngx_registry_fair_t *fair, ngx_registry_quota_t *quota,
    ngx_registry_task_t *task)
{
    if (quota->fair == NULL) {
        quota->fair = fair;
        ngx_queue_init(&quota->tasks);
        fair->nquotas++;
    }

    if (ngx_queue_empty(&quota->tasks)) {
        ngx_queue_insert_tail(&fair->quotas, &quota->queue);
    }

    task->quota = quota;

    ngx_queue_insert_tail(&quota->tasks, &task->queue);
}


ngx_int_t
ngx_registry_fair_next(ngx_registry_fair_t *fair, ngx_msec_t now,
    ngx_registry_task_t **task)
{
    ngx_queue_t           *q;
    ngx_registry_quota_t  *quota;

    quota = ngx_registry_fair_choose(fair);
    if (quota == NULL) {
        return NGX_DONE;
    }

    /*
     * The common places may be full of tasks that are merely busy.  Filling
     * the reserve at once would then make all of them time out.
     */

    if (fair->running >= fair->common) {

        if (now - fair->burst_start >= NGX_REGISTRY_FAIR_PAUSE) {
            fair->burst_start = now;
            fair->burst = 0;
        }

        if (fair->burst == NGX_REGISTRY_FAIR_BURST) {
            return NGX_AGAIN;
        }

        fair->burst++;
    }

    q = ngx_queue_head(&quota->tasks);

    ngx_queue_remove(q);
    ngx_queue_remove(&quota->queue);

    if (!ngx_queue_empty(&quota->tasks)) {
        ngx_queue_insert_tail(&fair->quotas, &quota->queue);
    }

    *task = ngx_queue_data(q, ngx_registry_task_t, queue);

    (*task)->running = 1;
    quota->running++;
    fair->running++;

    return NGX_OK;
}


static ngx_registry_quota_t *
ngx_registry_fair_choose(ngx_registry_fair_t *fair)
{
    ngx_uint_t             own;
    ngx_queue_t           *q;
    ngx_registry_quota_t  *quota;

    if (ngx_queue_empty(&fair->quotas)
        || fair->running >= fair->common + fair->reserved)
    {
        return NULL;
    }

    own = ngx_min(fair->reserved / fair->nquotas, NGX_REGISTRY_FAIR_OWN);
    own = ngx_max(own, 1);

    for (q = ngx_queue_head(&fair->quotas);
         q != ngx_queue_sentinel(&fair->quotas);
         q = ngx_queue_next(q))
    {
        quota = ngx_queue_data(q, ngx_registry_quota_t, queue);

        if (quota->running < own
            || quota->running + fair->running < fair->common)
        {
            return quota;
        }
    }

    return NULL;
}


void
ngx_registry_fair_remove(ngx_registry_task_t *task)
{
    ngx_registry_quota_t  *quota;

    quota = task->quota;

    if (quota == NULL) {
        return;
    }

    task->quota = NULL;

    if (task->running) {
        task->running = 0;
        quota->running--;
        quota->fair->running--;
        return;
    }

    ngx_queue_remove(&task->queue);

    if (ngx_queue_empty(&quota->tasks)) {
        ngx_queue_remove(&quota->queue);
    }
}
