
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/* keeps the addresses of members that are registered by name up to date */


#define NGX_REGISTRY_TTL_MIN  1
#define NGX_REGISTRY_TTL_MAX  3600


typedef struct {
    ngx_registry_watch_ctx_t  *wctx;
    ngx_registry_name_t       *name;
    ngx_registry_lookup_t     *lookup;
    ngx_event_t                timer;
    ngx_uint_t                 failures;
} ngx_registry_refresh_t;


static void ngx_registry_name_lookup(ngx_event_t *ev);
static void ngx_registry_name_answered(void *data, ngx_registry_ip_t *ips,
    ngx_uint_t n, const char *error);
static void ngx_registry_name_failed(ngx_registry_refresh_t *refresh,
    const char *error);


ngx_int_t
ngx_registry_name_added(ngx_registry_mirror_t *mirror,
    ngx_registry_name_t *name)
{
    ngx_registry_watch_ctx_t  *wctx;
    ngx_registry_refresh_t    *refresh;

    wctx = ngx_registry_watch_ctx_of(mirror);

    refresh = ngx_calloc(sizeof(ngx_registry_refresh_t),
                         wctx->lctx->link.log);
    if (refresh == NULL) {
        return NGX_ERROR;
    }

    refresh->wctx = wctx;
    refresh->name = name;
    name->data = refresh;

    ngx_registry_timer_init(&refresh->timer, ngx_registry_name_lookup, refresh,
                            wctx->lctx->link.log);
    ngx_post_event(&refresh->timer, &ngx_posted_events);

    return NGX_OK;
}


void
ngx_registry_name_removed(ngx_registry_mirror_t *mirror,
    ngx_registry_name_t *name)
{
    ngx_registry_refresh_t *refresh = name->data;

    if (refresh->lookup) {
        ngx_registry_lookup_cancel(refresh->lookup);
    }

    ngx_registry_timer_stop(&refresh->timer);
    ngx_free(refresh);
}


static void
ngx_registry_name_lookup(ngx_event_t *ev)
{
    ngx_registry_link_ctx_t  *lctx;
    ngx_registry_refresh_t   *refresh;

    refresh = ev->data;
    lctx = refresh->wctx->lctx;

    if (lctx->state == NGX_REGISTRY_STOPPED) {
        return;
    }

    if (lctx->resolver == NULL) {
        lctx->resolver = ngx_registry_resolver_create(
                          &lctx->link.registry->resolvers, lctx->link.log);
    }

    if (lctx->resolver) {
        refresh->lookup = ngx_registry_resolver_query(lctx->resolver,
                              refresh->wctx->lookups, refresh->failures != 0,
                              &refresh->name->host, ngx_registry_name_answered,
                              refresh);
    }

    if (refresh->lookup == NULL) {
        ngx_registry_name_failed(refresh, "no resolver");
    }
}


static void
ngx_registry_name_answered(void *data, ngx_registry_ip_t *ips, ngx_uint_t n,
    const char *error)
{
    ngx_registry_refresh_t *refresh = data;

    time_t  ttl;

    ttl = ngx_registry_lookup_ttl(refresh->lookup);

    refresh->lookup = NULL;

    if (refresh->wctx->lctx->state == NGX_REGISTRY_STOPPED) {
        return;
    }

    if (n == 0
        || ngx_registry_mirror_resolved(ngx_registry_watch_edit(refresh->wctx),
                                        refresh->name, ips, n)
           != NGX_OK)
    {
        ngx_registry_name_failed(refresh, n ? "out of memory" : error);
        return;
    }

    refresh->failures = 0;

    ttl = ngx_max(ttl, NGX_REGISTRY_TTL_MIN);
    ttl = ngx_min(ttl, NGX_REGISTRY_TTL_MAX);

    ngx_registry_timer_set(&refresh->timer, (ngx_msec_t) ttl * 1000);
}


static void
ngx_registry_name_failed(ngx_registry_refresh_t *refresh, const char *error)
{
    ngx_registry_watch_ctx_t  *wctx;

    wctx = refresh->wctx;

    if (refresh->failures++ == 0
        && !ngx_registry_log_counted(wctx, NGX_REGISTRY_LINE_LOOKUP))
    {
        ngx_registry_watch_log(wctx, NGX_LOG_WARN,
                               "\"%V\" could not be resolved (%s)%s",
                               &refresh->name->host, error,
                               refresh->name->nips
                               ? ", and keeps its last addresses" : "");
    }

    (void) ngx_registry_mirror_resolved(ngx_registry_watch_edit(wctx),
                                        refresh->name, NULL, 0);

    ngx_registry_timer_set(&refresh->timer, NGX_REGISTRY_TTL_MIN * 1000
             + ngx_registry_backoff(wctx->watch->registry, refresh->failures));
}
