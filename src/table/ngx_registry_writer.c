
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <table/ngx_registry_writer.h>


static ngx_uint_t ngx_registry_writer_greedy(ngx_registry_writer_t *writer,
    ngx_registry_row_t *row);
static ngx_registry_row_t *ngx_registry_writer_alloc(
    ngx_registry_writer_t *writer, ngx_registry_row_t *row);
static void ngx_registry_writer_free(ngx_registry_writer_t *writer,
    ngx_registry_row_t *row);
static size_t ngx_registry_writer_rounded(size_t size);
static ngx_int_t ngx_registry_writer_new_slot(ngx_registry_writer_t *writer);
static void ngx_registry_writer_store(ngx_registry_writer_t *writer,
    ngx_uint_t n, ngx_registry_row_t *row);
static ngx_registry_slot_t *ngx_registry_writer_slot(
    ngx_registry_writer_t *writer, ngx_uint_t n);


ngx_int_t
ngx_registry_writer_init_locked(ngx_registry_writer_t *writer,
    ngx_registry_zone_t *zone, uint64_t id)
{
    ngx_registry_table_t  *table;

    table = ngx_slab_calloc_locked(zone->pool, sizeof(ngx_registry_table_t));
    if (table == NULL) {
        return NGX_ERROR;
    }

    table->id = id;
    table->next = ngx_registry_root_tables(zone->root, id);
    ngx_registry_root_tables(zone->root, id) = table;

    writer->zone = zone;
    writer->table = table;
    writer->used = 0;
    writer->excluded = 0;

    zone->nwriters++;
    zone->used += ngx_registry_writer_rounded(sizeof(ngx_registry_table_t));

    ngx_registry_buf_init(&writer->vacant, sizeof(uint32_t)
                          * (NGX_REGISTRY_FIRST_CHUNK << NGX_REGISTRY_CHUNKS));

    return NGX_OK;
}


ngx_int_t
ngx_registry_writer_put_locked(ngx_registry_writer_t *writer, ngx_int_t *slot,
    ngx_registry_row_t *row)
{
    ngx_registry_row_t  *old, *copy;

    old = ngx_registry_writer_row(writer, *slot);

    if (old == NULL && ngx_registry_writer_greedy(writer, row)) {
        return NGX_DECLINED;
    }

    if (old && ngx_registry_row_equal(old, row)) {
        old->heartbeat = row->heartbeat;
        old->fresh = row->fresh;
        return NGX_DONE;
    }

    copy = ngx_registry_writer_alloc(writer, row);

    if (copy == NULL && old
        && ngx_registry_row_reroutes(old, row, writer->subset_keys))
    {
        ngx_registry_writer_remove_locked(writer, slot);
        copy = ngx_registry_writer_alloc(writer, row);
    }

    if (copy == NULL) {
        return NGX_DECLINED;
    }

    if (*slot == -1) {
        *slot = ngx_registry_writer_new_slot(writer);

        if (*slot == -1) {
            ngx_registry_writer_free(writer, copy);
            return NGX_DECLINED;
        }
    }

    ngx_registry_writer_store(writer, *slot, copy);

    return NGX_OK;
}


void
ngx_registry_writer_remove_locked(ngx_registry_writer_t *writer,
    ngx_int_t *slot)
{
    uint32_t  n;

    if (*slot == -1) {
        return;
    }

    n = (uint32_t) *slot;
    *slot = -1;

    ngx_registry_writer_store(writer, n, NULL);

    /* without memory to note it, the slot stays unused until a reload */

    if (ngx_registry_buf_append(&writer->vacant, &n, sizeof(n)) != NGX_OK) {
        writer->vacant.failed = 0;
    }
}


ngx_registry_row_t *
ngx_registry_writer_row(ngx_registry_writer_t *writer, ngx_int_t slot)
{
    return (slot == -1) ? NULL : ngx_registry_writer_slot(writer, slot)->row;
}


void
ngx_registry_writer_ready_locked(ngx_registry_writer_t *writer,
    ngx_uint_t ready)
{
    if (writer->table->ready != ready) {
        ngx_registry_store_barrier();
        writer->table->ready = ready;

        writer->changed = 1;
    }
}


void
ngx_registry_writer_publish_locked(ngx_registry_writer_t *writer)
{
    if (writer->changed) {
        writer->changed = 0;

        ngx_registry_store_barrier();
        writer->table->version++;
        ngx_registry_store_barrier();

        ngx_log_debug2(NGX_LOG_DEBUG_CORE, ngx_cycle->log, 0,
                       "registry table %016xL publish version %uA",
                       writer->table->id, writer->table->version);
    }
}


/* whether one more row would take what is kept for the other tables */

static ngx_uint_t
ngx_registry_writer_greedy(ngx_registry_writer_t *writer,
    ngx_registry_row_t *row)
{
    size_t                size, part;
    ngx_registry_zone_t  *zone;

    zone = writer->zone;

    if (zone->nwriters == 1) {
        return 0;
    }

    size = ngx_registry_row_size(row);
    part = zone->registry->zone_size / 16;

    if (row->reason != NGX_REGISTRY_ADMITTED
        && writer->excluded + size > part / zone->nwriters
        && zone->excluded + size > 3 * part)
    {
        return 1;
    }

    return writer->used + size > zone->capacity / zone->nwriters
           && zone->used + size + ngx_registry_zone_reserve(zone)
              > zone->capacity;
}


/* excluded rows get half of the zone at most, lest they crowd members out */

static ngx_registry_row_t *
ngx_registry_writer_alloc(ngx_registry_writer_t *writer,
    ngx_registry_row_t *row)
{
    size_t                size, excluded;
    ngx_registry_row_t   *copy;
    ngx_registry_zone_t  *zone;

    zone = writer->zone;
    size = ngx_registry_row_size(row);

    /* the allocator rounds a size up, to less than twice */

    excluded = (row->reason == NGX_REGISTRY_ADMITTED) ? 0 : size;

    if (excluded && zone->excluded + excluded > zone->registry->zone_size / 4) {
        return NULL;
    }

    copy = ngx_slab_alloc_locked(zone->pool, size);
    if (copy == NULL) {
        return NULL;
    }

    zone->used += ngx_registry_writer_rounded(size);
    zone->excluded += excluded;

    writer->used += ngx_registry_writer_rounded(size);
    writer->excluded += excluded;

    ngx_memcpy(copy, row, size);

    return copy;
}


static void
ngx_registry_writer_free(ngx_registry_writer_t *writer, ngx_registry_row_t *row)
{
    size_t  size;

    size = ngx_registry_row_size(row);

    writer->zone->used -= ngx_registry_writer_rounded(size);
    writer->used -= ngx_registry_writer_rounded(size);

    if (row->reason != NGX_REGISTRY_ADMITTED) {
        writer->zone->excluded -= size;
        writer->excluded -= size;
    }

    ngx_slab_free_locked(writer->zone->pool, row);
}


/* the allocator gives a power of two, or whole pages */

static size_t
ngx_registry_writer_rounded(size_t size)
{
    size_t  rounded;

    if (size > ngx_pagesize / 2) {
        return ngx_align(size, ngx_pagesize);
    }

    for (rounded = 8; rounded < size; rounded *= 2) { /* void */ }

    return rounded;
}


static ngx_int_t
ngx_registry_writer_new_slot(ngx_registry_writer_t *writer)
{
    size_t                 size;
    uint32_t               vacant;
    ngx_uint_t             n, k;
    ngx_registry_slot_t   *chunk;
    ngx_registry_table_t  *table;

    if (writer->vacant.len) {
        writer->vacant.len -= sizeof(uint32_t);
        ngx_memcpy(&vacant, writer->vacant.data + writer->vacant.len,
                   sizeof(uint32_t));
        return vacant;
    }

    table = writer->table;
    n = table->nslots;

    if (ngx_registry_table_chunk(table, &n) == NULL) {

        for (k = 0; table->chunks[k]; k++) {
            if (k == NGX_REGISTRY_CHUNKS - 1) {
                return -1;
            }
        }

        size = (NGX_REGISTRY_FIRST_CHUNK * sizeof(ngx_registry_slot_t)) << k;

        chunk = ngx_slab_calloc_locked(writer->zone->pool, size);
        if (chunk == NULL) {
            return -1;
        }

        writer->zone->used += size;

        ngx_registry_store_barrier();
        table->chunks[k] = chunk;
        ngx_registry_store_barrier();
    }

    return table->nslots++;
}


static void
ngx_registry_writer_store(ngx_registry_writer_t *writer, ngx_uint_t n,
    ngx_registry_row_t *row)
{
    ngx_uint_t             reroutes;
    ngx_registry_row_t    *old;
    ngx_registry_slot_t   *slot;
    ngx_registry_table_t  *table;

    table = writer->table;
    slot = ngx_registry_writer_slot(writer, n);
    old = slot->row;

    ngx_registry_table_debug("write", table->id, n, row);

    if (old && row) {
        reroutes = ngx_registry_row_reroutes(old, row, writer->subset_keys);

    } else {
        reroutes = (old && old->reason == NGX_REGISTRY_ADMITTED)
                   || (row && row->reason == NGX_REGISTRY_ADMITTED);
    }

    ngx_registry_store_barrier();
    slot->row = row;

    ngx_registry_store_barrier();
    slot->serial++;

    ngx_registry_store_barrier();

    if (reroutes) {
        table->log[table->head % NGX_REGISTRY_TABLE_LOG] = (uint32_t) n;

        ngx_registry_store_barrier();
        table->head++;

        writer->changed = 1;
    }

    if (old) {
        ngx_registry_writer_free(writer, old);
    }
}


static ngx_registry_slot_t *
ngx_registry_writer_slot(ngx_registry_writer_t *writer, ngx_uint_t n)
{
    ngx_registry_slot_t  *chunk;

    chunk = ngx_registry_table_chunk(writer->table, &n);

    return &chunk[n];
}
