
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <table/ngx_registry_table.h>


#define NGX_REGISTRY_WAIT           1000
#define NGX_REGISTRY_WAIT_HANDOVER  10000
#define NGX_REGISTRY_WAIT_STEP      2


/* the old members are on their way, and no registry is needed for that */

#define ngx_registry_wait_handover(watch)                                     \
    ((watch)->handover && !ngx_registry_tables_written((watch)->registry))


static ngx_uint_t ngx_registry_wait_over(ngx_registry_watch_t *watch);


void
ngx_registry_wait(ngx_cycle_t *cycle)
{
    ngx_msec_t              start, limit;
    ngx_uint_t              i, k;
    ngx_registry_t        **registries;
    ngx_registry_conf_t    *rcf;
    ngx_registry_watch_t  **watches;

    static ngx_uint_t       waited;

    /* without a master, the watcher needs this very process */

    if (waited || ngx_process != NGX_PROCESS_WORKER) {
        return;
    }

    waited = 1;

    rcf = ngx_registry_get_conf(cycle);
    registries = rcf->registries.elts;

    ngx_time_update();
    start = ngx_current_msec;

    for (i = 0; i < rcf->registries.nelts; i++) {
        watches = registries[i]->watches.elts;

        for (k = 0; k < registries[i]->watches.nelts; k++) {
            while (!ngx_registry_wait_over(watches[k])) {

                limit = ngx_registry_wait_handover(watches[k])
                        ? NGX_REGISTRY_WAIT_HANDOVER : NGX_REGISTRY_WAIT;

                if (ngx_current_msec - start >= limit) {
                    break;
                }

                ngx_msleep(NGX_REGISTRY_WAIT_STEP);
                ngx_time_update();
            }
        }
    }
}


ngx_uint_t
ngx_registry_wait_rewrite(ngx_registry_reader_t *reader)
{
    ngx_msec_t  start;

    /* one limit for all of the worker's tables */
    static ngx_msec_t  waited;

    if (ngx_process != NGX_PROCESS_WORKER || !(reader->generation & 1)) {
        return 0;
    }

    ngx_time_update();

    while (reader->root->generation == reader->generation) {

        if (waited >= NGX_REGISTRY_WAIT_HANDOVER) {
            return 0;
        }

        start = ngx_current_msec;

        ngx_msleep(NGX_REGISTRY_WAIT_STEP);
        ngx_time_update();

        waited += ngx_current_msec - start;
    }

    return 1;
}


static ngx_uint_t
ngx_registry_wait_over(ngx_registry_watch_t *watch)
{
    ngx_int_t               rc;
    ngx_registry_reader_t   reader;
    ngx_registry_summary_t  summary;

    if (ngx_registry_wait_handover(watch)) {
        return 0;
    }

    ngx_registry_reader_init(&reader, watch);

    rc = ngx_registry_reader_summary(&reader, &summary);

    ngx_registry_reader_free(&reader);

    if (rc != NGX_OK) {
        return 0;
    }

    if (summary.state == NGX_REGISTRY_CONNECTED) {
        return summary.ready;
    }

    return summary.state != NGX_REGISTRY_CONNECTING;
}
