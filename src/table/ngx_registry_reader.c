
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <table/ngx_registry_table.h>


/*
 * Whatever is loaded from the zone may be garbage until the generation, and
 * for a row its slot's serial, has been found unchanged after the load.
 * No pointer or length is used before that.
 */


/* a slot that was reported from a table that is no more */
#define NGX_REGISTRY_SERIAL_LOST  ((ngx_atomic_uint_t) -1)

#define NGX_REGISTRY_NOTE_TRIES   100


static ngx_int_t ngx_registry_reader_attach(ngx_registry_reader_t *reader);
static ngx_int_t ngx_registry_reader_scan(ngx_registry_reader_t *reader,
    ngx_uint_t *slot, ngx_registry_row_t **row);
static ngx_int_t ngx_registry_reader_follow(ngx_registry_reader_t *reader,
    ngx_uint_t *slot, ngx_registry_row_t **row);
static ngx_int_t ngx_registry_reader_take(ngx_registry_reader_t *reader,
    ngx_uint_t n, ngx_registry_row_t **row);
static ngx_int_t ngx_registry_reader_copy(ngx_registry_reader_t *reader,
    ngx_uint_t n, ngx_atomic_uint_t *serial, ngx_registry_row_t **row);
static ngx_int_t ngx_registry_reader_grow(ngx_registry_reader_t *reader,
    ngx_uint_t n);
static ngx_msec_t ngx_registry_reader_silence(ngx_registry_reader_t *reader);


static ngx_inline ngx_uint_t
ngx_registry_reader_valid(ngx_registry_reader_t *reader)
{
    ngx_registry_load_barrier();

    return reader->root->generation == reader->generation;
}


static ngx_inline ngx_uint_t
ngx_registry_reader_intact(ngx_registry_reader_t *reader,
    ngx_registry_slot_t *slot, ngx_atomic_uint_t serial)
{
    ngx_registry_load_barrier();

    return slot->serial == serial && ngx_registry_reader_valid(reader);
}


void
ngx_registry_reader_init(ngx_registry_reader_t *reader,
    ngx_registry_watch_t *watch)
{
    ngx_memzero(reader, sizeof(ngx_registry_reader_t));

    reader->watch = watch;
    reader->root = watch->registry->root;
    reader->contact = ngx_current_msec;
}


void
ngx_registry_reader_free(ngx_registry_reader_t *reader)
{
    ngx_free(reader->serials);

    reader->serials = NULL;
    reader->nserials = 0;
}


/* finds the table of the present generation, if that is another one */

static ngx_int_t
ngx_registry_reader_attach(ngx_registry_reader_t *reader)
{
    uint64_t               id;
    ngx_uint_t             i;
    ngx_registry_table_t  *table, *next;

    while (!ngx_registry_reader_valid(reader)) {

        reader->generation = reader->root->generation;
        reader->table = NULL;
        reader->behind = 0;

        ngx_registry_load_barrier();

        table = (reader->generation & 1)
                ? NULL
                : ngx_registry_root_tables(reader->root, reader->watch->id);

        while (table && ngx_registry_reader_valid(reader)) {
            id = table->id;
            next = table->next;

            if (id == reader->watch->id) {
                reader->table = table;
                break;
            }

            table = next;
        }

        if (reader->table == NULL) {
            continue;
        }

        ngx_log_debug2(NGX_LOG_DEBUG_CORE, ngx_cycle->log, 0,
                       "registry table %016xL attach generation %uA",
                       reader->watch->id, reader->generation);

        for (i = 0; i < reader->nserials; i++) {
            if (reader->serials[i]) {
                reader->serials[i] = NGX_REGISTRY_SERIAL_LOST;
            }
        }

        reader->position = reader->table->head;
        reader->scan = 0;
        reader->scanning = 1;
        reader->behind = 1;
    }

    return reader->table ? NGX_OK : NGX_DECLINED;
}


ngx_int_t
ngx_registry_reader_next(ngx_registry_reader_t *reader, ngx_uint_t *slot,
    ngx_registry_row_t **row)
{
    ngx_int_t  rc;

    do {
        if (ngx_registry_reader_attach(reader) != NGX_OK) {
            return NGX_DECLINED;
        }

        reader->behind = 1;

        rc = reader->scanning ? ngx_registry_reader_scan(reader, slot, row)
                              : ngx_registry_reader_follow(reader, slot, row);

    } while (rc == NGX_AGAIN);

    if (rc == NGX_OK) {
        ngx_registry_table_debug("read", reader->watch->id, *slot, *row);
    }

    return rc;
}


static ngx_int_t
ngx_registry_reader_scan(ngx_registry_reader_t *reader, ngx_uint_t *slot,
    ngx_registry_row_t **row)
{
    ngx_int_t          rc;
    ngx_uint_t         nslots, ready;
    ngx_atomic_uint_t  version;

    version = reader->table->version;

    ngx_registry_load_barrier();

    ready = reader->table->ready;

    ngx_registry_load_barrier();

    nslots = reader->table->nslots;

    if (!ngx_registry_reader_valid(reader)) {
        return NGX_AGAIN;
    }

    /* a watcher that inherited nothing knows less than this reader does */

    if (!ready && nslots == 0 && reader->nserials) {
        reader->version = version;
        reader->behind = 0;
        return NGX_DECLINED;
    }

    while (reader->scan < ngx_max(nslots, reader->nserials)) {
        rc = ngx_registry_reader_take(reader, reader->scan, row);

        if (rc == NGX_AGAIN || rc == NGX_ERROR) {
            return rc;
        }

        *slot = reader->scan++;

        if (rc == NGX_OK) {
            return NGX_OK;
        }
    }

    reader->scanning = 0;

    return NGX_AGAIN;
}


static ngx_int_t
ngx_registry_reader_follow(ngx_registry_reader_t *reader, ngx_uint_t *slot,
    ngx_registry_row_t **row)
{
    ngx_int_t              rc;
    ngx_atomic_uint_t      version, head, latest;
    ngx_registry_table_t  *table;

    table = reader->table;

    version = table->version;
    ngx_registry_load_barrier();

    head = table->head;
    ngx_registry_load_barrier();

    *slot = table->log[reader->position % NGX_REGISTRY_TABLE_LOG];
    ngx_registry_load_barrier();

    latest = table->head;

    if (!ngx_registry_reader_valid(reader)) {
        return NGX_AGAIN;
    }

    if (head == reader->position) {
        reader->version = version;
        reader->behind = 0;
        return NGX_DONE;
    }

    if (latest - reader->position >= NGX_REGISTRY_TABLE_LOG) {
        ngx_log_debug2(NGX_LOG_DEBUG_CORE, ngx_cycle->log, 0,
                       "registry table %016xL rescan, %uA changes behind",
                       reader->watch->id, latest - reader->position);

        reader->position = latest;
        reader->scan = 0;
        reader->scanning = 1;
        return NGX_AGAIN;
    }

    rc = ngx_registry_reader_take(reader, *slot, row);

    if (rc == NGX_AGAIN || rc == NGX_ERROR) {
        return rc;
    }

    reader->position++;

    return (rc == NGX_OK) ? NGX_OK : NGX_AGAIN;
}


static ngx_int_t
ngx_registry_reader_take(ngx_registry_reader_t *reader, ngx_uint_t n,
    ngx_registry_row_t **row)
{
    if (n >= reader->nserials && ngx_registry_reader_grow(reader, n) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_registry_reader_copy(reader, n, &reader->serials[n], row);
}


/*
 * Copies the slot's row unless *serial is still its serial (NGX_DECLINED).
 * NGX_AGAIN means that it changed meanwhile.
 */

static ngx_int_t
ngx_registry_reader_copy(ngx_registry_reader_t *reader, ngx_uint_t n,
    ngx_atomic_uint_t *serial, ngx_registry_row_t **row)
{
    size_t                size;
    ngx_atomic_uint_t     current;
    ngx_registry_row_t   *shared, *copy;
    ngx_registry_slot_t  *chunk;

    chunk = ngx_registry_table_chunk(reader->table, &n);

    if (!ngx_registry_reader_valid(reader)) {
        return NGX_AGAIN;
    }

    current = chunk ? chunk[n].serial : 0;
    ngx_registry_load_barrier();

    shared = chunk ? chunk[n].row : NULL;

    if (!ngx_registry_reader_valid(reader)) {
        return NGX_AGAIN;
    }

    if (current == *serial) {
        return NGX_DECLINED;
    }

    copy = NULL;

    if (shared) {
        size = ngx_registry_row_size(shared);

        if (!ngx_registry_reader_intact(reader, &chunk[n], current)) {
            return NGX_AGAIN;
        }

        copy = ngx_alloc(size, ngx_cycle->log);
        if (copy == NULL) {
            return NGX_ERROR;
        }

        ngx_memcpy(copy, shared, size);

        if (!ngx_registry_reader_intact(reader, &chunk[n], current)) {
            ngx_free(copy);
            return NGX_AGAIN;
        }
    }

    *serial = current;
    *row = copy;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_reader_grow(ngx_registry_reader_t *reader, ngx_uint_t n)
{
    ngx_uint_t          size;
    ngx_atomic_uint_t  *serials;

    size = ngx_max(n + 1, reader->nserials * 2);

    serials = realloc(reader->serials, size * sizeof(ngx_atomic_uint_t));
    if (serials == NULL) {
        return NGX_ERROR;
    }

    ngx_memzero(&serials[reader->nserials],
                (size - reader->nserials) * sizeof(ngx_atomic_uint_t));

    reader->serials = serials;
    reader->nserials = size;

    return NGX_OK;
}


ngx_registry_row_t *
ngx_registry_reader_peek(ngx_registry_reader_t *reader, ngx_uint_t slot)
{
    ngx_atomic_uint_t    serial;
    ngx_registry_row_t  *row;

    if (reader->table == NULL || slot >= reader->nserials) {
        return NULL;
    }

    serial = reader->serials[slot];

    if (ngx_registry_reader_copy(reader, slot, &serial, &row) != NGX_OK) {
        return NULL;
    }

    return row;
}


static ngx_msec_t
ngx_registry_reader_silence(ngx_registry_reader_t *reader)
{
    ngx_msec_t  contact;

    if (ngx_registry_reader_attach(reader) == NGX_OK) {

        /* the watcher clears "following" before it moves the root's contact */

        contact = reader->root->contact;
        ngx_registry_load_barrier();

        if (!reader->table->following) {
            ngx_registry_load_barrier();
            contact = reader->table->contact;
        }

        if (ngx_registry_reader_valid(reader)) {
            reader->contact = contact;
        }
    }

    return ngx_registry_elapsed(ngx_current_msec, reader->contact);
}


ngx_uint_t
ngx_registry_reader_expired(ngx_registry_reader_t *reader)
{
    return ngx_registry_reader_silence(reader)
           >= reader->watch->registry->session_timeout;
}


ngx_int_t
ngx_registry_reader_summary(ngx_registry_reader_t *reader,
    ngx_registry_summary_t *summary)
{
    ngx_atomic_uint_t      state;
    ngx_registry_table_t  *table;

    do {
        ngx_memzero(summary, offsetof(ngx_registry_summary_t, text));

        summary->error.data = summary->text;
        summary->silence = ngx_registry_reader_silence(reader);

        table = reader->table;

        if (table == NULL) {
            return ((reader->generation & 1) || reader->generation == 0)
                   ? NGX_AGAIN : NGX_DECLINED;
        }

        state = table->state;

        summary->ready = (table->ready || table->borrowing);
        summary->holding = (table->holding || table->borrowing);
        summary->from_snapshot = (table->from_snapshot != 0);
        summary->unwritten = table->unwritten;
        summary->revision = table->revision;
        summary->error.len = ngx_registry_note_read(&table->error,
                                                    summary->text);

    } while (!ngx_registry_reader_valid(reader));

    summary->state = ngx_registry_session_age(state, summary->silence,
                                     reader->watch->registry->session_timeout);
    return NGX_OK;
}


size_t
ngx_registry_note_read(ngx_registry_note_t *note, u_char *buf)
{
    size_t             len;
    ngx_uint_t         i;
    ngx_atomic_uint_t  serial;

    for (i = 0; i < NGX_REGISTRY_NOTE_TRIES; i++) {
        serial = note->serial;
        ngx_registry_load_barrier();

        len = *(volatile size_t *) &note->len;
        len = ngx_min(len, NGX_REGISTRY_NOTE_LEN);

        ngx_memcpy(buf, note->text, len);
        ngx_registry_load_barrier();

        if ((serial & 1) == 0 && note->serial == serial) {
            return len;
        }
    }

    return 0;
}


ngx_int_t
ngx_registry_change_read(ngx_registry_root_t *root, ngx_atomic_uint_t n,
    ngx_registry_change_t *copy)
{
    ngx_registry_change_t  *change;

    /* the caller has loaded the count that vouches for this change */

    ngx_registry_load_barrier();

    change = &root->changes[(n - 1) % NGX_REGISTRY_CHANGES];

    copy->watch = change->watch;
    copy->time = change->time;
    copy->note.len = ngx_registry_note_read(&change->note, copy->note.text);

    ngx_registry_load_barrier();

    /* the watcher writes a place before it counts it */

    return (root->nchanges - n < NGX_REGISTRY_CHANGES - 1) ? NGX_OK
                                                           : NGX_DECLINED;
}
