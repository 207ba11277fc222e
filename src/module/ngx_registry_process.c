
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announce.h>
#include <module/ngx_registry_module.h>
#include <net/ngx_registry_budget.h>
#include <net/ngx_registry_curl.h>
#include <watcher/ngx_registry_watcher.h>


/*
 * nginx runs, and respawns, one helper process if any path has a manager.
 * The watcher lives in that process, or in the only one if there is no master.
 */


#define NGX_REGISTRY_MANAGE_NEXT  (60 * 60 * 1000)


typedef struct {
    ngx_registry_link_ctx_t  *links;
    ngx_uint_t                nlinks;
    ngx_event_t               save;
    ngx_uint_t                started;   /* unsigned  started:1; */
} ngx_registry_watcher_t;


static ngx_msec_t ngx_registry_watcher_manage(void *data);
static void ngx_registry_watcher_save(ngx_event_t *ev);


static ngx_registry_watcher_t  ngx_registry_watcher;


/* the paths have been created by now, so this one needs no directory */

ngx_int_t
ngx_registry_watcher_enlist(ngx_cycle_t *cycle)
{
    ngx_path_t  *path, **slot;

    path = ngx_pcalloc(cycle->pool, sizeof(ngx_path_t));
    if (path == NULL) {
        return NGX_ERROR;
    }

    ngx_str_set(&path->name, "");
    path->manager = ngx_registry_watcher_manage;
    path->data = cycle;

    slot = ngx_array_push(&cycle->paths);
    if (slot == NULL) {
        return NGX_ERROR;
    }

    *slot = path;

    return NGX_OK;
}


static ngx_msec_t
ngx_registry_watcher_manage(void *data)
{
    if (ngx_registry_watcher.started) {
        return NGX_REGISTRY_MANAGE_NEXT;
    }

    /*
     * A helper process leaves by exit(), without calling exit_process.  Exit
     * handlers run in reverse, and this one needs OpenSSL, so OpenSSL has to
     * register its own clean-up first.  An nginx without TLS has not seen
     * to that.
     */

    if (ngx_registry_curl_init_process() != NGX_OK
        || atexit(ngx_registry_watcher_stop) != 0
        || ngx_registry_watcher_start(data) != NGX_OK)
    {
        ngx_log_error(NGX_LOG_ALERT, ngx_registry_log(), 0,
                      "registry watcher could not start");

        /* the master respawns it at once */

        ngx_sleep(1);
        exit(1);
    }

    return NGX_REGISTRY_MANAGE_NEXT;
}


ngx_int_t
ngx_registry_watcher_start(ngx_cycle_t *cycle)
{
    ngx_int_t                rc;
    ngx_uint_t               i;
    ngx_registry_t         **registries;
    ngx_registry_conf_t     *rcf;
    ngx_registry_watcher_t  *watcher;

    rcf = ngx_registry_get_conf(cycle);
    registries = rcf->registries.elts;

    watcher = &ngx_registry_watcher;
    watcher->started = 1;

    watcher->links = ngx_pcalloc(cycle->pool, rcf->registries.nelts
                                           * sizeof(ngx_registry_link_ctx_t));
    if (watcher->links == NULL) {
        return NGX_ERROR;
    }

    ngx_registry_budget_init(cycle);
    ngx_registry_snapshot_store_start(cycle);

    for (i = 0; i < rcf->registries.nelts; i++) {
        if (ngx_registry_link_create(&watcher->links[i], registries[i], cycle)
            == NGX_ERROR)
        {
            return NGX_ERROR;
        }
    }

    /* only now, since a watch's rules may be in a later registry */

    for (i = 0; i < rcf->registries.nelts; i++) {
        rc = (watcher->links[i].state == NGX_REGISTRY_STOPPED)
             ? NGX_DECLINED : ngx_registry_link_rewrite(&watcher->links[i]);

        if (rc == NGX_ERROR) {
            return NGX_ERROR;
        }

        watcher->nlinks++;

        if (rc == NGX_OK) {
            ngx_registry_link_start(&watcher->links[i]);
        }

        if (ngx_registry_announce_start(&watcher->links[i].link, cycle)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    ngx_registry_timer_init(&watcher->save, ngx_registry_watcher_save, watcher,
                            cycle->log);
    ngx_registry_timer_set(&watcher->save, NGX_REGISTRY_TICK);

    return NGX_OK;
}


static void
ngx_registry_watcher_save(ngx_event_t *ev)
{
    ngx_registry_watcher_t *watcher = ev->data;

    ngx_registry_snapshot_store_save(watcher->links, watcher->nlinks);
    ngx_registry_timer_set(ev, NGX_REGISTRY_TICK);
}


void
ngx_registry_watcher_stop(void)
{
    ngx_uint_t               i, n;
    ngx_registry_link_t     *link;
    ngx_registry_watcher_t  *watcher;

    watcher = &ngx_registry_watcher;

    n = watcher->nlinks;
    watcher->nlinks = 0;

    for (i = 0; i < n; i++) {
        ngx_registry_link_stop(&watcher->links[i]);
    }

    ngx_registry_announce_stop();
    ngx_registry_snapshot_store_finish(watcher->links, n);

    for (i = 0; i < n; i++) {
        link = &watcher->links[i].link;

        if (link->registry->type->finish) {
            link->registry->type->finish(link);
        }
    }
}
