
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_TABLE_H_INCLUDED_
#define _NGX_REGISTRY_TABLE_H_INCLUDED_


#include <conf/ngx_registry.h>


/*
 * A registry's zone has a root, and a table of rows for each watch.  Only
 * the watcher writes.  Readers take no lock: they copy, and then check that
 * what they copied was not replaced meanwhile.  So a watcher that is frozen
 * or killed at any instruction neither blocks nor misleads a worker.
 *
 * Each new watcher copies the rows out, advances the generation, empties
 * the zone and writes the tables again.  Until its table is back, a reader
 * keeps what it has.
 */


#define NGX_REGISTRY_NOTE_LEN     256
#define NGX_REGISTRY_TABLE_LOG    256
#define NGX_REGISTRY_CHUNKS       20
#define NGX_REGISTRY_FIRST_CHUNK  16
#define NGX_REGISTRY_CHANGES      64
#define NGX_REGISTRY_TABLE_LISTS  256


/* keep loads, or stores, in order; on x86 they cost no instruction */

#define ngx_registry_load_barrier()   __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define ngx_registry_store_barrier()  __atomic_thread_fence(__ATOMIC_RELEASE)


typedef enum {
    NGX_REGISTRY_ADD = 0,
    NGX_REGISTRY_UPDATE,
    NGX_REGISTRY_REMOVE,
    NGX_REGISTRY_EVENTS
} ngx_registry_event_e;


/* a line of clean text; read it with ngx_registry_note_read() */

typedef struct {
    ngx_atomic_t                    serial;    /* odd while it is written */
    size_t                          len;
    u_char                          text[NGX_REGISTRY_NOTE_LEN];
} ngx_registry_note_t;


/* a join, a leave or an exclusion, as the log has it */

typedef struct {
    uint64_t                        watch;     /* its id */
    int64_t                         time;      /* epoch milliseconds */
    ngx_registry_note_t             note;
} ngx_registry_change_t;


typedef struct {
    ngx_registry_row_t *volatile    row;
    ngx_atomic_t                    serial;    /* grows before a row is freed */
} ngx_registry_slot_t;


typedef struct ngx_registry_table_s  ngx_registry_table_t;

struct ngx_registry_table_s {
    /* advances after each batch that changes routing */
    ngx_atomic_t                    version;

    /* the slots of such changes; "head" counts them */
    ngx_atomic_t                    head;
    volatile uint32_t               log[NGX_REGISTRY_TABLE_LOG];

    /* each chunk is twice as long as the one before */
    ngx_atomic_t                    nslots;
    ngx_registry_slot_t *volatile   chunks[NGX_REGISTRY_CHUNKS];

    uint64_t                        id;
    ngx_registry_table_t *volatile  next;

    ngx_atomic_t                    state;
    ngx_atomic_t                    following; /* its contact is the root's */
    ngx_atomic_t                    contact;
    ngx_atomic_t                    ready;     /* a listing or a snapshot */
    ngx_atomic_t                    from_snapshot;
    ngx_atomic_t                    holding;   /* and why */
    ngx_atomic_t                    hold_start;
    ngx_atomic_t                    outage;    /* since its last listing */
    ngx_atomic_t                    counting;  /* the leases from before one */
    ngx_atomic_t                    count_start;
    ngx_atomic_t                    borrowing; /* members from before an edit */
    ngx_atomic_t                    borrow_start;
    ngx_atomic_t                    unwritten; /* rows that did not fit */
    ngx_atomic_t                    serving;   /* the watcher's count */
    volatile uint64_t               revision;  /* the registry's own, or 0 */
    ngx_registry_note_t             error;
};


struct ngx_registry_root_s {
    /* odd while the tables are being written again */
    ngx_atomic_t                    generation;
    ngx_registry_table_t *volatile  tables[NGX_REGISTRY_TABLE_LISTS];

    /* the configuration and the process of the watcher that may write */
    ngx_atomic_t                    cycle;
    ngx_atomic_t                    owner;

    /* one more than the last configuration whose tables were written */
    ngx_atomic_t                    written;

    ngx_atomic_t                    state;
    ngx_atomic_t                    contact;   /* or the start, before any */
    ngx_atomic_t                    contacted;
    ngx_atomic_t                    reconnects;
    ngx_atomic_t                    protocol;  /* the last one in use, or 0 */
    ngx_atomic_t                    events[NGX_REGISTRY_EVENTS];
    ngx_registry_note_t             server;
    ngx_registry_note_t             error;

    ngx_atomic_t                    used;      /* bytes of "zone_size" */
    ngx_atomic_t                    full;

    /* change n, counting from 1, is at (n - 1) % NGX_REGISTRY_CHANGES */
    ngx_atomic_t                    nchanges;
    ngx_registry_change_t           changes[NGX_REGISTRY_CHANGES];
};


/* the list that has the table of that watch */

#define ngx_registry_root_tables(root, id)                                    \
    (root)->tables[(id) % NGX_REGISTRY_TABLE_LISTS]


/* whether a watcher of this configuration has written its tables yet */

#define ngx_registry_tables_written(registry)                                 \
    ((registry)->root->written > (registry)->cycle)


/* one consumer's position in one watch's table */

typedef struct {
    ngx_registry_watch_t           *watch;
    ngx_registry_root_t            *root;
    ngx_registry_table_t           *table;     /* NULL until it is found */

    ngx_atomic_uint_t               generation;
    ngx_atomic_uint_t               version;
    ngx_atomic_uint_t               position;
    ngx_msec_t                      contact;

    ngx_atomic_uint_t              *serials;   /* as last reported */
    ngx_uint_t                      nserials;
    ngx_uint_t                      scan;

    unsigned                        scanning:1;
    unsigned                        behind:1;
} ngx_registry_reader_t;


/* a watch's condition, aged by the reader's own clock */

typedef struct {
    ngx_registry_state_e            state;
    ngx_msec_t                      silence;
    ngx_uint_t                      unwritten;
    uint64_t                        revision;
    ngx_str_t                       error;     /* empty, or in "text" */
    unsigned                        ready:1;
    unsigned                        holding:1;
    unsigned                        from_snapshot:1;
    u_char                          text[NGX_REGISTRY_NOTE_LEN];
} ngx_registry_summary_t;


void ngx_registry_reader_init(ngx_registry_reader_t *reader,
    ngx_registry_watch_t *watch);
void ngx_registry_reader_free(ngx_registry_reader_t *reader);

/*
 * Reports the next slot that differs from what this reader was last told:
 * NGX_OK with a heap copy of its row, which the caller frees, or with NULL if
 * it is empty now.  Excluded rows are reported too.  A new reader is told of
 * every row.  Slots are small numbers, and are used again.
 *
 * NGX_DONE means that the reader has caught up, NGX_DECLINED that there is no
 * table at present, NGX_ERROR that memory ran out; call again later.  The
 * caller may pause at any point.  To see no gap when members are replaced,
 * it lets go of old rows only at NGX_DONE.
 */
ngx_int_t ngx_registry_reader_next(ngx_registry_reader_t *reader,
    ngx_uint_t *slot, ngx_registry_row_t **row);

/*
 * Changes that do not affect routing (metadata, one reason for another) are
 * not announced.  This gives a heap copy of the slot's row if it is newer
 * than the one reported, else NULL; it may belong to another key by now.
 */
ngx_registry_row_t *ngx_registry_reader_peek(ngx_registry_reader_t *reader,
    ngx_uint_t slot);

/* whether the watch has had no contact for all of session_timeout */
ngx_uint_t ngx_registry_reader_expired(ngx_registry_reader_t *reader);

/*
 * Returns NGX_AGAIN while a new watcher is writing the tables, and
 * NGX_DECLINED if the watch has none; the summary is then a blank one.
 */
ngx_int_t ngx_registry_reader_summary(ngx_registry_reader_t *reader,
    ngx_registry_summary_t *summary);

/* copies the text to NGX_REGISTRY_NOTE_LEN bytes, and returns its length */
size_t ngx_registry_note_read(ngx_registry_note_t *note, u_char *buf);

/*
 * Copies change n, which is at most root->nchanges.  Returns NGX_DECLINED if
 * the ring no longer has it, and so has no earlier one either.
 */
ngx_int_t ngx_registry_change_read(ngx_registry_root_t *root,
    ngx_atomic_uint_t n, ngx_registry_change_t *copy);


#if (NGX_DEBUG)

/* logs that a slot, which is empty if the row is NULL, was read or written */
void ngx_registry_table_debug(const char *action, uint64_t id, ngx_uint_t slot,
    ngx_registry_row_t *row);

#else

#define ngx_registry_table_debug(action, id, slot, row)

#endif


/* whether ngx_registry_reader_next() is worth calling */

static ngx_inline ngx_uint_t
ngx_registry_reader_changed(ngx_registry_reader_t *reader)
{
    return reader->behind
           || reader->root->generation != reader->generation
           || (reader->table && reader->table->version != reader->version);
}


/* the chunk of slot *n, which becomes its place in that chunk */

static ngx_inline ngx_registry_slot_t *
ngx_registry_table_chunk(ngx_registry_table_t *table, ngx_uint_t *n)
{
    ngx_uint_t  k, size;

    size = NGX_REGISTRY_FIRST_CHUNK;

    for (k = 0; k < NGX_REGISTRY_CHUNKS; k++) {

        if (*n < size) {
            return table->chunks[k];
        }

        *n -= size;
        size *= 2;
    }

    return NULL;
}


/*
 * For a worker's init_process: waits, for a second at most and once for all
 * callers, until each watch has its first listing or its first failure.  For
 * members that a reload has handed over, it waits longer.
 */
void ngx_registry_wait(ngx_cycle_t *cycle);

/*
 * A starting worker that has met tables being written again has no older
 * members to go on with.  Waits for those; returns whether to read once more.
 */
ngx_uint_t ngx_registry_wait_rewrite(ngx_registry_reader_t *reader);


#endif /* _NGX_REGISTRY_TABLE_H_INCLUDED_ */
