
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_check.h>
#include <module/ngx_registry_module.h>
#include <table/ngx_registry_writer.h>
#include <watcher/ngx_registry_id.h>


static ngx_int_t ngx_registry_bind(ngx_log_t *log, ngx_registry_conf_t *rcf,
    ngx_registry_watch_t *watch);
static ngx_int_t ngx_registry_bind_check(ngx_log_t *log,
    ngx_registry_watch_t *watch);


ngx_int_t
ngx_registry_bind_watches(ngx_cycle_t *cycle, ngx_registry_conf_t *rcf)
{
    size_t                     min;
    ngx_uint_t                 i, k;
    ngx_registry_t           **registries, *registry;
    ngx_registry_watch_t     **watches;
    ngx_registry_upstream_t  **upstreams;

    if (ngx_registry_bind_checks(cycle->log, rcf) != NGX_OK) {
        return NGX_ERROR;
    }

    upstreams = rcf->upstreams.elts;

    for (i = 0; i < rcf->upstreams.nelts; i++) {
        watches = upstreams[i]->watches.elts;

        for (k = 0; k < upstreams[i]->watches.nelts; k++) {
            if (ngx_registry_bind(cycle->log, rcf, watches[k]) != NGX_OK) {
                return NGX_ERROR;
            }
        }

        if (upstreams[i]->rules
            && ngx_registry_bind(cycle->log, rcf, upstreams[i]->rules)
               != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    registries = rcf->registries.elts;

    for (i = 0; i < rcf->registries.nelts; i++) {
        registry = registries[i];

        ngx_registry_secrets_check(cycle, registry);

        min = ngx_registry_zone_min_size(registry->watches.nelts);

        if (registry->zone_size < min) {
            return ngx_registry_conf_error(cycle->log, &registry->place,
                           "registry \"%V\" needs a \"zone_size\" of at least "
                           "%uzk for its %ui watches", &registry->name,
                           min / 1024, registry->watches.nelts);
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_bind(ngx_log_t *log, ngx_registry_conf_t *rcf,
    ngx_registry_watch_t *watch)
{
    ngx_registry_t         *registry;
    ngx_registry_watch_t  **watches;

    registry = ngx_registry_find(rcf, &watch->registry_name);

    if (registry == NULL) {
        return ngx_registry_conf_error(log, &watch->place,
                                       "unknown registry \"%V\"",
                                       &watch->registry_name);
    }

    watch->registry = registry;
    watch->policy.loopback = ngx_registry_is_local(registry);
    watch->policy.fail_open = watch->upstream->check
                              && watch->upstream->check->fail_open;

    if (ngx_registry_bind_check(log, watch) != NGX_OK
        || (registry->type->init_watch
            && registry->type->init_watch(log, watch) != NGX_OK))
    {
        return NGX_ERROR;
    }

    ngx_registry_watch_identify(watch);

    watches = ngx_array_push(&registry->watches);
    if (watches == NULL) {
        return NGX_ERROR;
    }

    *watches = watch;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_bind_check(ngx_log_t *log, ngx_registry_watch_t *watch)
{
    ngx_uint_t   flags;
    const char  *param;

    if (watch->policy.hold_healthy && watch->upstream->check == NULL) {
        return ngx_registry_conf_error(log, &watch->place,
                                       "\"hold=healthy\" needs "
                                       "\"registry_check\" in upstream \"%V\"",
                                       &watch->upstream->name);
    }

    flags = watch->registry->type->flags;

    if (watch->policy.rules && !(flags & NGX_REGISTRY_HAS_RULES)) {
        return ngx_registry_conf_error(log, &watch->place,
                                       "registry type \"%V\" stores no free "
                                       "text for \"registry_rules\"; keep them "
                                       "in another registry, such as a file",
                                       &watch->registry->type->name);
    }

    if (watch->policy.ephemeral_only && !(flags & NGX_REGISTRY_HAS_EPHEMERAL)) {
        param = "ephemeral_only";

    } else if (watch->policy.leader && !(flags & NGX_REGISTRY_HAS_LEADER)) {
        param = "leader";

    } else if (watch->policy.select && !(flags & NGX_REGISTRY_HAS_SELECT)) {
        param = "select";

    } else {
        return NGX_OK;
    }

    return ngx_registry_conf_error(log, &watch->place,
                                   "parameter \"%s\" does not apply to "
                                   "registry type \"%V\"",
                                   param, &watch->registry->type->name);
}
