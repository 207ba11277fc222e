
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <table/ngx_registry_effective.h>
#include <watcher/ngx_registry_watcher.h>


/*
 * Counts the members that workers can choose, to tell the log when an upstream
 * or a service loses the last of them.  Only whole batches are judged, so one
 * member that replaces another is no news.
 */


typedef struct {
    ngx_registry_hash_node_t  node;
    ngx_queue_t               queue;      /* in "vacated", or in none */
    ngx_uint_t                members;
    ngx_str_t                 name;
} ngx_registry_headcount_t;


static ngx_registry_headcount_t *ngx_registry_census_service(
    ngx_registry_watch_ctx_t *wctx, ngx_registry_row_t *row);
static void ngx_registry_census_report_services(ngx_registry_watch_ctx_t *wctx);
static void ngx_registry_census_report_upstream(ngx_registry_watch_ctx_t *wctx);


#define ngx_registry_census_rest(upstream)                                    \
    ((upstream)->has_static ? ", only static servers" : "")


void
ngx_registry_census_count(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_member_t *member)
{
    ngx_uint_t                 serves;
    ngx_registry_effective_t   e;
    ngx_registry_headcount_t  *service;

    serves = 0;

    if (member->slot != -1 && !wctx->watch->policy.rules) {
        ngx_registry_effective(wctx->watch, member->row, 0, &e);
        serves = e.rank < NGX_REGISTRY_RANK_DRAINING
                 && ngx_registry_mirror_rules_spare(&wctx->mirror, member->row,
                                                    e.spared);
    }

    if (serves == member->serves) {
        return;
    }

    if (wctx->watch->policy.select) {
        service = ngx_registry_census_service(wctx, member->row);
        if (service == NULL) {
            return;
        }

        service->members += serves - member->serves;

        if (service->members == 0 && ngx_queue_empty(&service->queue)) {
            ngx_queue_insert_tail(&wctx->census.vacated, &service->queue);
        }
    }

    wctx->census.members += serves - member->serves;
    member->serves = serves;
}


static ngx_registry_headcount_t *
ngx_registry_census_service(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_row_t *row)
{
    uint64_t                   hash;
    ngx_str_t                  name;
    ngx_registry_hash_node_t  *node;
    ngx_registry_headcount_t  *service;

    name = ngx_registry_row_service(row);
    hash = ngx_registry_hash_bytes(name.data, name.len, 0);

    for (node = ngx_registry_hash_first(&wctx->census.services, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        service = ngx_registry_container(node, ngx_registry_headcount_t, node);

        if (ngx_registry_str_eq(&service->name, &name)) {
            return service;
        }
    }

    service = ngx_alloc(sizeof(ngx_registry_headcount_t) + name.len,
                        wctx->lctx->link.log);
    if (service == NULL) {
        return NULL;
    }

    service->members = 0;
    service->name.data = (u_char *) (service + 1);
    service->name.len = name.len;

    ngx_memcpy(service->name.data, name.data, name.len);
    ngx_queue_init(&service->queue);

    if (ngx_registry_hash_insert(&wctx->census.services, &service->node, hash)
        != NGX_OK)
    {
        ngx_free(service);
        return NULL;
    }

    return service;
}


void
ngx_registry_census_close(ngx_registry_watch_ctx_t *wctx)
{
    ngx_registry_watch_t   *watch;
    ngx_registry_census_t  *census;

    watch = wctx->watch;
    census = &wctx->census;

    /* a count under two sets of rules means nothing, and another follows */

    if (watch->policy.rules || wctx->reruled) {
        return;
    }

    watch->serving = (watch->drop && wctx->state == NGX_REGISTRY_DISCONNECTED)
                     ? 0 : census->members;

    watch->upstream->served |= (watch->serving != 0);

    if ((watch->serving == 0 || !ngx_queue_empty(&census->vacated))
        && ngx_queue_empty(&census->queue))
    {
        ngx_queue_insert_tail(&wctx->lctx->emptied, &census->queue);
    }
}


void
ngx_registry_census_report(ngx_registry_link_ctx_t *lctx)
{
    ngx_queue_t               *q;
    ngx_registry_watch_ctx_t  *wctx;

    while (!ngx_queue_empty(&lctx->emptied)) {
        q = ngx_queue_head(&lctx->emptied);
        wctx = ngx_queue_data(q, ngx_registry_watch_ctx_t, census.queue);

        ngx_queue_remove(q);
        ngx_queue_init(q);

        ngx_registry_census_report_services(wctx);
        ngx_registry_census_report_upstream(wctx);
    }
}


static void
ngx_registry_census_report_services(ngx_registry_watch_ctx_t *wctx)
{
    ngx_queue_t               *q;
    ngx_registry_quoted_t      name;
    ngx_registry_headcount_t  *service;

    while (!ngx_queue_empty(&wctx->census.vacated)) {
        q = ngx_queue_head(&wctx->census.vacated);
        service = ngx_queue_data(q, ngx_registry_headcount_t, queue);

        ngx_queue_remove(q);
        ngx_queue_init(q);

        if (service->members) {
            continue;
        }

        if (!ngx_registry_log_counted(wctx, NGX_REGISTRY_LINE_SERVICE)) {
            ngx_registry_watch_log(wctx, NGX_LOG_ERR,
                              "service \"%V\" has no member left to serve%s",
                              ngx_registry_quote(&name, &service->name),
                              ngx_registry_census_rest(wctx->watch->upstream));
        }

        ngx_registry_hash_remove(&wctx->census.services, &service->node);
        ngx_free(service);
    }
}


static void
ngx_registry_census_report_upstream(ngx_registry_watch_ctx_t *wctx)
{
    ngx_uint_t                i;
    ngx_registry_watch_t    **watches;
    ngx_registry_upstream_t  *upstream;

    upstream = wctx->watch->upstream;
    watches = upstream->watches.elts;

    if (!upstream->served || ngx_registry_watch_rules_pending(wctx)) {
        return;
    }

    for (i = 0; i < upstream->watches.nelts; i++) {
        if (watches[i]->serving) {
            return;
        }
    }

    upstream->served = 0;

    ngx_registry_watch_log(wctx, NGX_LOG_ERR, "no member is left to serve%s",
                           ngx_registry_census_rest(upstream));
}
