
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <table/ngx_registry_writer.h>


static ngx_int_t ngx_registry_zone_init(ngx_shm_zone_t *shm_zone, void *data);
static void ngx_registry_zone_format(ngx_slab_pool_t *pool);


ngx_int_t
ngx_registry_zone_add(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_str_t  name;

    name.data = ngx_pnalloc(cf->pool, sizeof("registry:") + registry->name.len);
    if (name.data == NULL) {
        return NGX_ERROR;
    }

    name.len = ngx_sprintf(name.data, "registry:%V%Z", &registry->name)
               - name.data - 1;

    registry->zone = ngx_shared_memory_add(cf, &name, registry->zone_size,
                                           &ngx_registry_module);
    if (registry->zone == NULL) {
        return NGX_ERROR;
    }

    registry->zone->init = ngx_registry_zone_init;
    registry->zone->data = registry;

    return NGX_OK;
}


size_t
ngx_registry_zone_min_size(ngx_uint_t watches)
{
    size_t  size;

    /* a table takes half a page; a few of its slots and rows, the rest */

    size = sizeof(ngx_registry_root_t) + 8 * ngx_pagesize + watches * 4096;

    return ngx_align(size, 64 * 1024);
}


static ngx_int_t
ngx_registry_zone_init(ngx_shm_zone_t *shm_zone, void *data)
{
    ngx_registry_t *old = data;

    ngx_registry_t   *registry;
    ngx_slab_pool_t  *pool;

    registry = shm_zone->data;

    /* the reload may still fail, so nothing in a zone in use changes here */

    if (old) {
        registry->root = old->root;
        registry->cycle = old->cycle + 1;
        return NGX_OK;
    }

    /* the root stands beyond the allocator's reach, and outlives its resets */

    pool = (ngx_slab_pool_t *) shm_zone->shm.addr;

    pool->end -= sizeof(ngx_registry_root_t);
    pool->end -= (uintptr_t) pool->end % ngx_pagesize;

    ngx_registry_zone_format(pool);

    registry->root = (ngx_registry_root_t *) pool->end;

    ngx_memzero(registry->root, sizeof(ngx_registry_root_t));

    registry->root->contact = ngx_current_msec;

    return NGX_OK;
}


static void
ngx_registry_zone_format(ngx_slab_pool_t *pool)
{
    ngx_slab_init(pool);

    pool->log_nomem = 0;
}


ngx_int_t
ngx_registry_zone_claim(ngx_registry_zone_t *zone, ngx_registry_t *registry)
{
    ngx_int_t  rc;

    zone->registry = registry;
    zone->pool = (ngx_slab_pool_t *) registry->zone->shm.addr;
    zone->root = registry->root;

    rc = NGX_DECLINED;

    ngx_shmtx_lock(&zone->pool->mutex);

    if (zone->root->cycle <= registry->cycle) {
        zone->root->cycle = registry->cycle;
        zone->root->owner = ngx_pid;
        rc = NGX_OK;
    }

    ngx_shmtx_unlock(&zone->pool->mutex);

    return rc;
}


ngx_int_t
ngx_registry_zone_lock(ngx_registry_zone_t *zone)
{
    ngx_shmtx_lock(&zone->pool->mutex);

    if (!ngx_registry_zone_owned(zone)) {
        ngx_shmtx_unlock(&zone->pool->mutex);
        return NGX_DECLINED;
    }

    return NGX_OK;
}


void
ngx_registry_zone_unlock(ngx_registry_zone_t *zone)
{
    zone->root->used = zone->registry->zone_size
                       - zone->pool->pfree * ngx_pagesize;

    ngx_shmtx_unlock(&zone->pool->mutex);
}


/* this also mends an allocator in which the last watcher died */

void
ngx_registry_zone_clear_locked(ngx_registry_zone_t *zone)
{
    zone->root->generation |= 1;

    ngx_registry_store_barrier();

    ngx_memzero((void *) zone->root->tables, sizeof(zone->root->tables));
    ngx_registry_zone_format(zone->pool);

    zone->nwriters = 0;
    zone->capacity = zone->pool->pfree * ngx_pagesize;
    zone->used = 0;
    zone->excluded = 0;
}


void
ngx_registry_zone_open_locked(ngx_registry_zone_t *zone)
{
    ngx_registry_store_barrier();

    zone->root->generation++;

    ngx_registry_store_barrier();

    zone->root->written = zone->registry->cycle + 1;
}


void
ngx_registry_note_write_locked(ngx_registry_note_t *note, u_char *text,
    size_t len)
{
    len = ngx_min(len, NGX_REGISTRY_NOTE_LEN);

    if ((note->serial & 1) == 0 && note->len == len
        && (len == 0 || ngx_memcmp(note->text, text, len) == 0))
    {
        return;
    }

    note->serial |= 1;
    ngx_registry_store_barrier();

    note->len = len;

    if (len) {
        ngx_memcpy(note->text, text, len);
    }

    ngx_registry_store_barrier();
    note->serial++;
}


void
ngx_registry_change_write_locked(ngx_registry_root_t *root,
    ngx_registry_change_t *change)
{
    ngx_registry_change_t  *place;

    place = &root->changes[root->nchanges % NGX_REGISTRY_CHANGES];

    /* the count tells a reader that this place is the next to be reused */

    ngx_registry_store_barrier();

    place->watch = change->watch;
    place->time = change->time;

    ngx_registry_note_write_locked(&place->note, change->note.text,
                                   change->note.len);

    ngx_registry_store_barrier();
    root->nchanges++;
}


#if (NGX_DEBUG)

/* the key is left out, as it may hold credentials */

void
ngx_registry_table_debug(const char *action, uint64_t id, ngx_uint_t slot,
    ngx_registry_row_t *row)
{
    u_char     buf[NGX_REGISTRY_ADDRESS_LEN];
    ngx_str_t  address;

    if (!(ngx_cycle->log->log_level & NGX_LOG_DEBUG_CORE)) {
        return;
    }

    if (row == NULL) {
        ngx_log_debug3(NGX_LOG_DEBUG_CORE, ngx_cycle->log, 0,
                       "registry table %016xL %s slot %ui: empty",
                       id, action, slot);
        return;
    }

    address.data = buf;
    address.len = ngx_registry_row_address(buf, row) - buf;

    ngx_log_debug6(NGX_LOG_DEBUG_CORE, ngx_cycle->log, 0,
                   "registry table %016xL %s slot %ui: \"%V\" %V %V",
                   id, action, slot, &address,
                   &ngx_registry_reason_names[row->reason],
                   &ngx_registry_member_state_names[row->state]);
}

#endif
