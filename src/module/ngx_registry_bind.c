
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_check.h>
#include <module/ngx_registry_module.h>
#include <table/ngx_registry_writer.h>


static ngx_int_t ngx_registry_bind(ngx_log_t *log, ngx_registry_conf_t *rcf,
    ngx_registry_watch_t *watch);
static ngx_int_t ngx_registry_bind_check(ngx_log_t *log,
    ngx_registry_watch_t *watch);
static uint64_t ngx_registry_watch_id(ngx_registry_watch_t *watch);
static uint64_t ngx_registry_id_add(uint64_t id, const ngx_str_t *text);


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
    }

    registries = rcf->registries.elts;

    for (i = 0; i < rcf->registries.nelts; i++) {
        registry = registries[i];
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
    uint64_t                base;
    ngx_uint_t              i, twins;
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

    /* one path may be watched twice, with different filters */

    base = ngx_registry_watch_id(watch);
    watches = watch->upstream->watches.elts;
    twins = 0;

    for (i = 0; watches[i] != watch; i++) {
        twins += (watches[i]->id == base + twins);
    }

    watch->id = base + twins;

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


/*
 * The id covers all that decides which records a watch gets and how it reads
 * them, so rows never pass to a watch of something else.  Snapshots are found
 * by it: for a given configuration, it must stay the same in every release.
 */

static uint64_t
ngx_registry_watch_id(ngx_registry_watch_t *watch)
{
    u_char                       buf[64];
    uint64_t                     id;
    ngx_str_t                    numbers;
    ngx_uint_t                   i;
    ngx_registry_t              *registry;
    ngx_registry_server_t       *servers;
    ngx_registry_record_conf_t  *record;

    registry = watch->registry;
    record = &watch->policy.record;
    servers = registry->servers.elts;

    /* a sum, as the order of the servers means nothing */

    for (id = 0, i = 0; i < registry->servers.nelts; i++) {
        id += ngx_registry_id_add(0, &servers[i].text);
    }

    id = ngx_registry_id_add(id, &registry->name);
    id = ngx_registry_id_add(id, &registry->type->name);

    /* the empty ones change the id too */

    for (i = 0; i < NGX_REGISTRY_IDENTITY; i++) {
        id = ngx_registry_id_add(id, &registry->identity[i]);
    }

    id = ngx_registry_id_add(id, &watch->upstream->name);
    id = ngx_registry_id_add(id, &watch->policy.path);
    id = ngx_registry_id_add(id, &watch->format);
    id = ngx_registry_id_add(id, &record->endpoint);
    id = ngx_registry_id_add(id, &record->address_field);
    id = ngx_registry_id_add(id, &record->port_field);
    id = ngx_registry_id_add(id, &record->weight_field);
    id = ngx_registry_id_add(id, &record->time_field);

    numbers.data = buf;
    numbers.len = ngx_sprintf(buf, "%ui %d %d %d %d", watch->upstream->stream,
                              (int) record->port, (int) record->default_port,
                              (int) watch->policy.leader,
                              (int) watch->policy.select)
                  - buf;

    return ngx_registry_id_add(id, &numbers);
}


static uint64_t
ngx_registry_id_add(uint64_t id, const ngx_str_t *text)
{
    return ngx_registry_hash_bytes(text->data, text->len, id);
}
