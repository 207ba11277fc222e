
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_id.h>


#define ngx_registry_id_add(id, text)                                         \
    ngx_registry_hash_bytes((text)->data, (text)->len, id)


static uint64_t ngx_registry_id_add_type(uint64_t id, ngx_registry_t *registry);
static uint64_t ngx_registry_id_add_records(uint64_t id,
    ngx_registry_watch_t *watch, ngx_uint_t stream);


uint64_t
ngx_registry_server_id(ngx_registry_server_t *server)
{
    u_char  host[NGX_REGISTRY_MAX_HOST];

    ngx_strlow(host, server->host.data, server->host.len);

    return ngx_registry_hash_bytes(host, server->host.len,
                              ngx_registry_id_add(server->port, &server->path));
}


uint64_t
ngx_registry_server_term(ngx_registry_server_t *server)
{
    return ngx_registry_id_add(0, &server->text);
}


/* a sum, as the order of the servers means nothing */

uint64_t
ngx_registry_servers_sum(ngx_registry_t *registry)
{
    uint64_t                sum;
    ngx_uint_t              i;
    ngx_registry_server_t  *servers;

    servers = registry->servers.elts;

    for (sum = 0, i = 0; i < registry->servers.nelts; i++) {
        sum += ngx_registry_server_term(&servers[i]);
    }

    return sum;
}


ngx_uint_t
ngx_registry_same_cluster(ngx_registry_t *a, ngx_registry_t *b)
{
    uint64_t                id;
    ngx_uint_t              i, k;
    ngx_registry_server_t  *ours, *theirs;

    if (!ngx_registry_str_eq(&a->type->name, &b->type->name)) {
        return 0;
    }

    ours = a->servers.elts;
    theirs = b->servers.elts;

    for (i = 0; i < a->servers.nelts; i++) {
        id = ngx_registry_server_id(&ours[i]);

        for (k = 0; k < b->servers.nelts; k++) {
            if (ngx_registry_server_id(&theirs[k]) == id) {
                return 1;
            }
        }
    }

    return a->servers.nelts == 0 && b->servers.nelts == 0;
}


/*
 * The id covers all that decides which records a watch gets and how it reads
 * them.  Snapshots are found by it: for a given configuration, it must stay
 * the same in every release.
 */

uint64_t
ngx_registry_watch_id(ngx_registry_watch_t *watch, uint64_t servers)
{
    uint64_t  id;

    id = ngx_registry_id_add(servers, &watch->registry->name);
    id = ngx_registry_id_add_type(id, watch->registry);
    id = ngx_registry_id_add(id, &watch->upstream->name);
    id = ngx_registry_id_add_records(id, watch, watch->upstream->stream);

    return id + watch->twin;
}


void
ngx_registry_watch_identify(ngx_registry_watch_t *watch)
{
    uint64_t                    id;
    ngx_uint_t                  i;
    ngx_registry_watch_t      **watches;
    ngx_registry_condition_t   *cond;

    id = ngx_registry_watch_id(watch,
                               ngx_registry_servers_sum(watch->registry));

    /* one path may be watched twice, with different filters */

    watches = watch->upstream->watches.elts;

    for (i = 0; !watch->policy.rules && watches[i] != watch; i++) {
        watch->twin += (watches[i]->id == id + watch->twin);
    }

    watch->id = id + watch->twin;

    id = ngx_registry_id_add_type(0, watch->registry);
    watch->source = ngx_registry_id_add_records(id, watch, 0);

    watch->filter = watch->policy.ephemeral_only;

    for (cond = watch->policy.match; cond; cond = cond->next) {
        id = ngx_registry_id_add(cond->negated, &cond->name);
        watch->filter += ngx_registry_id_add(id, &cond->value);
    }
}


ngx_uint_t
ngx_registry_same_source(ngx_registry_watch_t *a, ngx_registry_watch_t *b)
{
    return a->source == b->source
           && ngx_registry_same_cluster(a->registry, b->registry);
}


static uint64_t
ngx_registry_id_add_type(uint64_t id, ngx_registry_t *registry)
{
    ngx_uint_t  i;

    id = ngx_registry_id_add(id, &registry->type->name);

    /* the empty ones change the id too */

    for (i = 0; i < NGX_REGISTRY_IDENTITY; i++) {
        id = ngx_registry_id_add(id, &registry->identity[i]);
    }

    return id;
}


static uint64_t
ngx_registry_id_add_records(uint64_t id, ngx_registry_watch_t *watch,
    ngx_uint_t stream)
{
    u_char                       buf[64];
    ngx_str_t                    numbers;
    ngx_registry_record_conf_t  *record;

    record = &watch->policy.record;

    id = ngx_registry_id_add(id, &watch->policy.path);
    id = ngx_registry_id_add(id, &watch->format);
    id = ngx_registry_id_add(id, &record->endpoint);
    id = ngx_registry_id_add(id, &record->address_field);
    id = ngx_registry_id_add(id, &record->port_field);
    id = ngx_registry_id_add(id, &record->weight_field);
    id = ngx_registry_id_add(id, &record->time_field);

    numbers.data = buf;
    numbers.len = ngx_sprintf(buf, "%ui %d %d %d %d", stream,
                              (int) record->port, (int) record->default_port,
                              (int) watch->policy.leader,
                              (int) watch->policy.select)
                  - buf;

    return ngx_registry_id_add(id, &numbers);
}
