
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <table/ngx_registry_writer.h>

#include <setjmp.h>
#include <cmocka.h>


#define ZONE_SIZE  (1024 * 1024)
#define SLOTS      1000
#define ID         7

#define ADMITTED   NGX_REGISTRY_ADMITTED
#define EXCLUDED   NGX_REGISTRY_NO_ADDRESS


/* what a worker knows: the port in each slot, or 0 */

typedef struct {
    ngx_registry_reader_t  reader;
    int32_t                ports[SLOTS];
} worker_t;


static ngx_registry_t         registry;
static ngx_registry_watch_t   watch;
static ngx_registry_zone_t    zone;
static ngx_registry_writer_t  writer;
static ngx_shm_zone_t         shm;
static ngx_log_t              silent;
static ngx_cycle_t            cycle;
static worker_t               worker;

/* the slot of each key */
static ngx_int_t              slots[SLOTS];

/* the bytes that the allocator has given out, and may */
static size_t                 allocated, room;
static u_char                *unused_memory;

/* runs once, when a reader has found a row and has not yet copied it */
static void                 (*meanwhile)(void);
static ngx_uint_t             out_of_memory;


/* the parts of nginx that the table uses */

volatile ngx_cycle_t  *ngx_cycle = &cycle;
volatile ngx_msec_t    ngx_current_msec;
ngx_uint_t             ngx_pagesize = 4096;
ngx_pid_t              ngx_pid;
ngx_module_t           ngx_registry_module;


void
ngx_log_error_core(ngx_uint_t level, ngx_log_t *log, ngx_err_t err,
    const char *fmt, ...)
{
    fail_msg("the table logs \"%s\"", fmt);
}


void *
ngx_alloc(size_t size, ngx_log_t *log)
{
    void  (*action)(void);

    action = meanwhile;
    meanwhile = NULL;

    if (action) {
        action();
    }

    return out_of_memory ? NULL : malloc(size);
}


void *
ngx_pnalloc(ngx_pool_t *pool, size_t size)
{
    static u_char  name[64];

    return name;
}


u_char *ngx_cdecl
ngx_sprintf(u_char *buf, const char *fmt, ...)
{
    return buf + 1;
}


ngx_shm_zone_t *
ngx_shared_memory_add(ngx_conf_t *cf, ngx_str_t *name, size_t size, void *tag)
{
    return &shm;
}


void
ngx_shmtx_lock(ngx_shmtx_t *mtx)
{
    assert_int_equal(mtx->spin++, 0);
}


void
ngx_shmtx_unlock(ngx_shmtx_t *mtx)
{
    assert_int_equal(mtx->spin--, 1);
}


/* what is freed stays readable, as in a zone, but turns to garbage */

void
ngx_slab_init(ngx_slab_pool_t *pool)
{
    unused_memory = (u_char *) (pool + 1);
    allocated = 0;

    ngx_memset(unused_memory, 0xa5, pool->end - unused_memory);
}


void *
ngx_slab_alloc_locked(ngx_slab_pool_t *pool, size_t size)
{
    size_t  *block;

    if (allocated + size > room) {
        return NULL;
    }

    block = (size_t *) unused_memory;
    unused_memory += sizeof(size_t) + ngx_align(size, sizeof(size_t));
    assert_true(unused_memory <= pool->end);

    allocated += size;
    *block = size;

    return block + 1;
}


void *
ngx_slab_calloc_locked(ngx_slab_pool_t *pool, size_t size)
{
    void  *p;

    p = ngx_slab_alloc_locked(pool, size);

    return p ? memset(p, 0, size) : NULL;
}


void
ngx_slab_free_locked(ngx_slab_pool_t *pool, void *p)
{
    size_t  *size;

    size = (size_t *) p - 1;
    assert_int_not_equal(*size, 0);

    ngx_memset(p, 0xa5, *size);
    allocated -= *size;
    *size = 0;
}


/* a new watcher, up to where it has written an empty table */

static void
begin_generation(void)
{
    ngx_uint_t  i;

    for (i = 0; i < SLOTS; i++) {
        slots[i] = -1;
    }

    ngx_registry_buf_free(&writer.vacant);

    ngx_pid++;
    assert_int_equal(ngx_registry_zone_claim(&zone, &registry), NGX_OK);

    ngx_registry_zone_clear_locked(&zone);
    assert_int_equal(ngx_registry_writer_init_locked(&writer, &zone, ID),
                     NGX_OK);
}


static int
set_up(void **unused)
{
    ngx_conf_t  cf;

    ngx_memzero(&cf, sizeof(cf));
    ngx_memzero(&registry, sizeof(registry));
    ngx_memzero(&writer, sizeof(writer));
    ngx_memzero(&worker, sizeof(worker));

    cycle.log = &silent;
    room = ZONE_SIZE;
    out_of_memory = 0;

    registry.zone_size = ZONE_SIZE;
    registry.session_timeout = 1000;
    watch.registry = &registry;
    watch.id = ID;

    shm.shm.addr = calloc(1, ZONE_SIZE);
    assert_non_null(shm.shm.addr);
    ((ngx_slab_pool_t *) shm.shm.addr)->end = shm.shm.addr + ZONE_SIZE;

    assert_int_equal(ngx_registry_zone_add(&cf, &registry), NGX_OK);
    assert_int_equal(shm.init(&shm, NULL), NGX_OK);

    begin_generation();
    writer.table->ready = 1;
    ngx_registry_zone_open_locked(&zone);

    ngx_registry_reader_init(&worker.reader, &watch);

    return 0;
}


static int
tear_down(void **unused)
{
    ngx_registry_reader_free(&worker.reader);
    ngx_registry_buf_free(&writer.vacant);
    free(shm.shm.addr);

    return 0;
}


static ngx_int_t
put_row(ngx_uint_t n, int32_t port, u_char reason, const char *text)
{
    ngx_int_t           rc;
    ngx_str_t           key, meta, host = ngx_string("192.0.2.1");
    ngx_registry_ip_t   ip;
    ngx_registry_row_t  head, *row;

    ngx_memzero(&ip, sizeof(ip));
    ngx_memzero(&head, sizeof(head));

    head.port = port;
    head.reason = reason;

    key.data = (u_char *) &n;
    key.len = sizeof(n);
    meta.data = (u_char *) text;
    meta.len = strlen(text);

    row = ngx_registry_row_create(&head, &ip, 1, &key, &host, &meta);
    assert_non_null(row);

    rc = ngx_registry_writer_put_locked(&writer, &slots[n], row);
    free(row);

    return rc;
}


static void
put(ngx_uint_t n, int32_t port)
{
    assert_int_equal(put_row(n, port, ADMITTED, ""), NGX_OK);
    ngx_registry_writer_publish_locked(&writer);
}


static void
del(ngx_uint_t n)
{
    ngx_registry_writer_remove_locked(&writer, &slots[n]);
    ngx_registry_writer_publish_locked(&writer);
}


static ngx_int_t
step(void)
{
    ngx_int_t            rc;
    ngx_uint_t           slot;
    ngx_registry_row_t  *row;

    rc = ngx_registry_reader_next(&worker.reader, &slot, &row);

    if (rc == NGX_OK) {
        assert_in_range(slot, 0, SLOTS - 1);

        worker.ports[slot] = row ? row->port : 0;
        free(row);
    }

    return rc;
}


/* returns how many slots were reported */

static ngx_uint_t
catch_up(void)
{
    ngx_int_t   rc;
    ngx_uint_t  n;

    for (n = 0; (rc = step()) == NGX_OK; n++) {
        assert_true(n <= SLOTS);
    }

    assert_int_equal(rc, NGX_DONE);
    assert_false(ngx_registry_reader_changed(&worker.reader));

    return n;
}


static void
a_new_reader_is_told_of_every_row(void **unused)
{
    ngx_uint_t  i;

    for (i = 0; i < SLOTS; i++) {
        put(i, 1 + i);
    }

    assert_true(ngx_registry_reader_changed(&worker.reader));
    assert_int_equal(catch_up(), SLOTS);

    for (i = 0; i < SLOTS; i++) {
        assert_int_equal(worker.ports[slots[i]], 1 + i);
    }
}


static void
a_change_is_reported_once(void **unused)
{
    put(0, 80);
    put(1, 81);
    catch_up();

    assert_int_equal(put_row(0, 80, ADMITTED, ""), NGX_DONE);
    assert_int_equal(put_row(1, 82, ADMITTED, ""), NGX_OK);
    assert_false(ngx_registry_reader_changed(&worker.reader));

    put(1, 83);
    assert_true(ngx_registry_reader_changed(&worker.reader));
    assert_int_equal(catch_up(), 1);
    assert_int_equal(worker.ports[1], 83);

    del(0);
    assert_int_equal(slots[0], -1);
    assert_int_equal(catch_up(), 1);
    assert_int_equal(worker.ports[0], 0);

    put(2, 84);
    assert_int_equal(catch_up(), 1);
    assert_int_equal(worker.ports[0], 84);
}


static void
what_does_not_reroute_is_only_peeked_at(void **unused)
{
    ngx_registry_row_t  *row;

    put(0, 80);
    catch_up();
    assert_null(ngx_registry_reader_peek(&worker.reader, 0));

    assert_int_equal(put_row(0, 80, ADMITTED, "east"), NGX_OK);
    assert_int_equal(put_row(1, 81, EXCLUDED, ""), NGX_OK);
    ngx_registry_writer_publish_locked(&writer);
    assert_false(ngx_registry_reader_changed(&worker.reader));

    row = ngx_registry_reader_peek(&worker.reader, 0);
    assert_non_null(row);
    assert_memory_equal(ngx_registry_row_meta(row).data, "east", 4);
    free(row);
}


static void
a_reader_that_the_log_outruns_misses_nothing(void **unused)
{
    int32_t     port;
    ngx_uint_t  i, changes;

    put(0, 1);
    put(1, 1);
    put(2, 1);
    catch_up();

    port = 1;

    for (changes = NGX_REGISTRY_TABLE_LOG - 2;
         changes <= NGX_REGISTRY_TABLE_LOG + 2;
         changes++)
    {
        put(0, (int32_t) changes);

        for (i = 1; i < changes; i++) {
            put(1, ++port);
        }

        assert_int_equal(catch_up(), 2);
        assert_int_equal(worker.ports[0], changes);
        assert_int_equal(worker.ports[1], port);
    }
}


static void
a_reader_may_pause_in_a_scan(void **unused)
{
    put(0, 80);
    put(1, 81);
    assert_int_equal(step(), NGX_OK);

    put(0, 82);
    assert_int_equal(catch_up(), 2);
    assert_int_equal(worker.ports[0], 82);
    assert_int_equal(worker.ports[1], 81);
}


static void
replace_the_row(void)
{
    put(0, 90);
}


static void
replace_the_table(void)
{
    begin_generation();
    put(0, 91);
    ngx_registry_zone_open_locked(&zone);
}


static void
a_row_that_is_freed_while_it_is_copied_is_read_again(void **unused)
{
    put(0, 80);

    meanwhile = replace_the_row;
    assert_int_equal(step(), NGX_OK);
    assert_int_equal(worker.ports[0], 90);

    put(0, 81);

    meanwhile = replace_the_table;
    assert_int_equal(step(), NGX_OK);
    assert_int_equal(worker.ports[0], 91);
}


static void
a_reader_without_memory_tries_again(void **unused)
{
    catch_up();
    put(0, 80);

    out_of_memory = 1;
    assert_int_equal(step(), NGX_ERROR);
    assert_true(ngx_registry_reader_changed(&worker.reader));

    out_of_memory = 0;
    assert_int_equal(catch_up(), 1);
    assert_int_equal(worker.ports[0], 80);
}


static void
a_new_generation_replaces_every_slot(void **unused)
{
    ngx_registry_summary_t  summary;

    put(0, 80);
    put(1, 81);
    catch_up();

    /* the slot has the same serial as before */

    begin_generation();
    put(0, 90);

    assert_int_equal(step(), NGX_DECLINED);
    assert_int_equal(ngx_registry_reader_summary(&worker.reader, &summary),
                     NGX_AGAIN);

    /* that watcher dies halfway */

    begin_generation();
    put(0, 91);
    assert_int_equal(step(), NGX_DECLINED);

    ngx_registry_zone_open_locked(&zone);
    assert_true(ngx_registry_reader_changed(&worker.reader));

    assert_int_equal(catch_up(), 2);
    assert_int_equal(worker.ports[0], 91);
    assert_int_equal(worker.ports[1], 0);
}


static void
a_watcher_that_knows_nothing_yet_takes_nothing_away(void **unused)
{
    put(0, 80);
    catch_up();

    begin_generation();
    ngx_registry_zone_open_locked(&zone);
    assert_int_equal(step(), NGX_DECLINED);

    writer.table->ready = 1;
    assert_int_equal(catch_up(), 1);
    assert_int_equal(worker.ports[0], 0);
}


static void
a_reader_finds_only_its_own_table(void **unused)
{
    ngx_registry_writer_t  other;

    put(0, 80);

    assert_int_equal(ngx_registry_writer_init_locked(&other, &zone,
                                                ID + NGX_REGISTRY_TABLE_LISTS),
                     NGX_OK);
    assert_int_equal(catch_up(), 1);

    watch.id = ID + 2 * NGX_REGISTRY_TABLE_LISTS;

    replace_the_table();
    assert_int_equal(step(), NGX_DECLINED);
}


static void
only_the_latest_watcher_writes(void **unused)
{
    ngx_registry_t       reloaded;
    ngx_registry_zone_t  later;

    reloaded = registry;
    shm.data = &reloaded;
    assert_int_equal(shm.init(&shm, &registry), NGX_OK);

    ngx_pid++;
    assert_int_equal(ngx_registry_zone_claim(&later, &reloaded), NGX_OK);
    assert_int_equal(ngx_registry_zone_lock(&later), NGX_OK);
    ngx_registry_zone_unlock(&later);

    ngx_pid--;
    assert_int_equal(ngx_registry_zone_lock(&zone), NGX_DECLINED);
    assert_int_equal(ngx_registry_zone_claim(&zone, &registry), NGX_DECLINED);
}


static void
a_full_zone_keeps_no_row_that_misroutes(void **unused)
{
    put(0, 80);
    put(1, 81);
    room = allocated;

    assert_int_equal(put_row(2, 82, ADMITTED, ""), NGX_DECLINED);
    assert_int_equal(slots[2], -1);

    /* the old row routes as well */
    assert_int_equal(put_row(0, 80, ADMITTED, "east"), NGX_DECLINED);

    /* the old row makes room */
    put(1, 91);

    assert_int_equal(catch_up(), 2);
    assert_int_equal(worker.ports[0], 80);
    assert_int_equal(worker.ports[1], 91);

    assert_int_equal(put_row(0, 90, ADMITTED, "east"), NGX_DECLINED);
    ngx_registry_writer_publish_locked(&writer);

    assert_int_equal(catch_up(), 1);
    assert_int_equal(worker.ports[0], 0);
}


static void
a_row_without_a_slot_is_given_back(void **unused)
{
    size_t      before, size;
    ngx_uint_t  i;

    for (i = 0; i < NGX_REGISTRY_FIRST_CHUNK; i++) {
        before = allocated;
        put(i, 80);
    }

    size = allocated - before;
    room = allocated + size;

    assert_int_equal(put_row(i, 80, ADMITTED, ""), NGX_DECLINED);
    assert_int_equal(allocated, room - size);
}


static void
excluded_rows_leave_room_for_members(void **unused)
{
    ngx_uint_t  n;

    registry.zone_size = 16 * 1024;

    for (n = 0; put_row(n, 80, EXCLUDED, "") == NGX_OK; n++) {
        assert_true(zone.excluded <= registry.zone_size / 4);
    }

    assert_true(n > 0);
    put(n, 80);

    del(0);
    assert_int_equal(put_row(0, 80, EXCLUDED, ""), NGX_OK);
}


static void
a_note_is_read_whole_or_not_at_all(void **unused)
{
    u_char                text[NGX_REGISTRY_NOTE_LEN + 1];
    ngx_registry_note_t  *note;

    note = &writer.table->error;

    ngx_memset(text, 'x', sizeof(text));
    ngx_registry_note_write_locked(note, text, sizeof(text));
    assert_int_equal(ngx_registry_note_read(note, text), NGX_REGISTRY_NOTE_LEN);

    /* its writer died */

    note->serial++;
    assert_int_equal(ngx_registry_note_read(note, text), 0);

    ngx_registry_note_write_locked(note, (u_char *) "down", 4);
    assert_int_equal(ngx_registry_note_read(note, text), 4);
    assert_memory_equal(text, "down", 4);
}


static void
the_ring_gives_a_change_until_its_place_is_due(void **unused)
{
    ngx_uint_t             n, total;
    ngx_registry_change_t  change;

    total = 2 * NGX_REGISTRY_CHANGES + 5;

    /* a place gets the text that it had, which is not written again */

    for (n = 1; n <= total; n++) {
        change.watch = n;
        change.time = 1000 * (int64_t) n;
        change.note.len = 1;
        change.note.text[0] = n % NGX_REGISTRY_CHANGES;

        ngx_registry_change_write_locked(zone.root, &change);
    }

    assert_int_equal(zone.root->nchanges, total);

    for (n = total;
         ngx_registry_change_read(zone.root, n, &change) == NGX_OK;
         n--)
    {
        assert_int_equal(change.watch, n);
        assert_int_equal(change.time, 1000 * n);
        assert_int_equal(change.note.len, 1);
        assert_int_equal(change.note.text[0], n % NGX_REGISTRY_CHANGES);
    }

    assert_int_equal(total - n, NGX_REGISTRY_CHANGES - 1);
}


#define in_a_zone(t)  cmocka_unit_test_setup_teardown(t, set_up, tear_down)


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        in_a_zone(a_new_reader_is_told_of_every_row),
        in_a_zone(a_change_is_reported_once),
        in_a_zone(what_does_not_reroute_is_only_peeked_at),
        in_a_zone(a_reader_that_the_log_outruns_misses_nothing),
        in_a_zone(a_reader_may_pause_in_a_scan),
        in_a_zone(a_row_that_is_freed_while_it_is_copied_is_read_again),
        in_a_zone(a_reader_without_memory_tries_again),
        in_a_zone(a_new_generation_replaces_every_slot),
        in_a_zone(a_watcher_that_knows_nothing_yet_takes_nothing_away),
        in_a_zone(a_reader_finds_only_its_own_table),
        in_a_zone(only_the_latest_watcher_writes),
        in_a_zone(a_full_zone_keeps_no_row_that_misroutes),
        in_a_zone(a_row_without_a_slot_is_given_back),
        in_a_zone(excluded_rows_leave_room_for_members),
        in_a_zone(a_note_is_read_whole_or_not_at_all),
        in_a_zone(the_ring_gives_a_change_until_its_place_is_due)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
