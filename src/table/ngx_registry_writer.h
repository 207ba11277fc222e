
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_WRITER_H_INCLUDED_
#define _NGX_REGISTRY_WRITER_H_INCLUDED_


#include <table/ngx_registry_table.h>


/*
 * The watcher's side of a zone.  The zone's mutex is between watchers only:
 * on a reload, the old one runs beside the new one for a moment.
 */


typedef struct {
    ngx_registry_t        *registry;
    ngx_slab_pool_t       *pool;
    ngx_registry_root_t   *root;
    ngx_uint_t             nwriters;
    size_t                 capacity;
    size_t                 used;       /* as the allocator rounds sizes */
    size_t                 excluded;   /* bytes in rows that are no members */
} ngx_registry_zone_t;


typedef struct {
    ngx_registry_zone_t   *zone;
    ngx_registry_table_t  *table;
    const char *const     *subset_keys;
    ngx_registry_buf_t     vacant;     /* uint32_t, slots to use again */
    size_t                 used;       /* by its rows */
    size_t                 excluded;
    ngx_uint_t             changed;    /* unsigned  changed:1; */
} ngx_registry_writer_t;


/* the room that is left to the tables with less than an equal share */

#define ngx_registry_zone_reserve(zone)  ((zone)->capacity / 32)


/* declares the registry's zone */
ngx_int_t ngx_registry_zone_add(ngx_conf_t *cf, ngx_registry_t *registry);

/* the least "zone_size" that has room for so many watches */
size_t ngx_registry_zone_min_size(ngx_uint_t watches);

/* shuts earlier watchers out; NGX_DECLINED if a later one has come already */
ngx_int_t ngx_registry_zone_claim(ngx_registry_zone_t *zone,
    ngx_registry_t *registry);

#define ngx_registry_zone_owned(zone)                                         \
    ((zone)->root->owner == (ngx_atomic_uint_t) ngx_pid)

/* returns NGX_DECLINED, without the lock, if the zone has a new owner */
ngx_int_t ngx_registry_zone_lock(ngx_registry_zone_t *zone);
void ngx_registry_zone_unlock(ngx_registry_zone_t *zone);

/* empties the zone; readers see no table until it is opened again */
void ngx_registry_zone_clear_locked(ngx_registry_zone_t *zone);
void ngx_registry_zone_open_locked(ngx_registry_zone_t *zone);

ngx_int_t ngx_registry_writer_init_locked(ngx_registry_writer_t *writer,
    ngx_registry_zone_t *zone, uint64_t id);

/*
 * Writes the row to *slot or, if that is -1, to a new one.  Returns NGX_DONE
 * if it stood there already.  If the zone is full it returns NGX_DECLINED,
 * and an older row that would misroute is gone all the same.
 */
ngx_int_t ngx_registry_writer_put_locked(ngx_registry_writer_t *writer,
    ngx_int_t *slot, ngx_registry_row_t *row);

void ngx_registry_writer_remove_locked(ngx_registry_writer_t *writer,
    ngx_int_t *slot);

/* where the slot's row lies in the zone; NULL if the slot is -1 */
ngx_registry_row_t *ngx_registry_writer_row(ngx_registry_writer_t *writer,
    ngx_int_t slot);

/* says whether the rows written so far are a listing or a snapshot */
void ngx_registry_writer_ready_locked(ngx_registry_writer_t *writer,
    ngx_uint_t ready);

/* ends a batch; a reader that sees a later store sees the batch too */
void ngx_registry_writer_publish_locked(ngx_registry_writer_t *writer);

void ngx_registry_note_write_locked(ngx_registry_note_t *note, u_char *text,
    size_t len);

/* adds to the ring of recent changes */
void ngx_registry_change_write_locked(ngx_registry_root_t *root,
    ngx_registry_change_t *change);


#endif /* _NGX_REGISTRY_WRITER_H_INCLUDED_ */
