
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include "mirror_fixture.h"

#include <mirror/ngx_registry_snapshot.h>


/* work that a budget interrupts ends as it would have in one piece */


#define KEYS  24


static fixture_t   whole, sliced;
static ngx_uint_t  slices;


#define in_slices(f, call)                                                    \
    do {                                                                      \
        ngx_int_t  rc;                                                        \
                                                                              \
        do {                                                                  \
            (f)->mirror.budget = 1;                                           \
            slices++;                                                         \
            rc = call;                                                        \
        } while (rc == NGX_AGAIN);                                            \
                                                                              \
        (f)->mirror.budget = NGX_REGISTRY_UNLIMITED;                          \
        assert_int_equal(rc, NGX_OK);                                         \
    } while (0)


static int
setup(void **unused)
{
    fixture_init(&whole);
    fixture_init(&sliced);

    slices = 0;

    return 0;
}


static int
teardown(void **unused)
{
    ngx_registry_mirror_free(&whole.mirror);
    ngx_registry_mirror_free(&sliced.mirror);

    return 0;
}


static ngx_uint_t
roll(ngx_uint_t n)
{
    static uint64_t  count;

    count++;

    return ngx_registry_hash_bytes(&count, sizeof(count), 0) % n;
}


/* keys come and go, and contend for few addresses */

static void
list_both(void)
{
    char                 keys[KEYS][16], values[KEYS][32];
    ngx_uint_t           i, n, flags, share;
    ngx_registry_item_t  items[KEYS];

    share = roll(5);

    for (i = 0, n = 0; i < KEYS; i++) {
        if (roll(4) < share) {
            (void) snprintf(keys[n], 16, "/s/%d", (int) i);
            (void) snprintf(values[n], 32, "192.0.2.%d:%d", (int) roll(16),
                            roll(8) ? 80 : 0);

            items[n] = item(keys[n], values[n], (int64_t) roll(100));
            items[n++].ephemeral = (i % 3 != 0);
        }
    }

    flags = roll(3) ? 0 : NGX_REGISTRY_AFTER_LOSS;

    list(&whole, items, n, flags);
    in_slices(&sliced, ngx_registry_mirror_list(&sliced.mirror, items, n,
                                                flags));
}


static void
compare(void)
{
    ngx_uint_t  round;

    for (round = 0; round < 500; round++) {
        list_both();

        whole.mirror.now += roll(20000);
        sliced.mirror.now = whole.mirror.now;

        assert_int_equal(ngx_registry_mirror_tick(&whole.mirror), NGX_OK);
        in_slices(&sliced, ngx_registry_mirror_tick(&sliced.mirror));
        in_slices(&sliced, ngx_registry_mirror_settle(&sliced.mirror));

        assert_string_equal(contents(&sliced), contents(&whole));
        assert_int_equal(sliced.mirror.holding, whole.mirror.holding);
        assert_int_equal(sliced.mirror.nheld, whole.mirror.nheld);
        assert_memory_equal(sliced.reports, whole.reports,
                            sizeof(whole.reports));
    }

    assert_true(slices > 500 * KEYS);
}


static void
listings_holds_and_verdicts(void **unused)
{
    compare();
}


static void
the_same_with_a_leader(void **unused)
{
    whole.policy.leader = 1;
    sliced.policy.leader = 1;

    compare();
}


static void
a_snapshot_is_collected_and_restored(void **unused)
{
    char                key[16], value[32];
    ngx_str_t           file;
    ngx_uint_t          i;
    ngx_registry_buf_t  rows, out;

    for (i = 0; i < KEYS; i++) {
        (void) snprintf(key, sizeof(key), "/s/%d", (int) i);
        (void) snprintf(value, sizeof(value), "192.0.2.%d:80", (int) i);

        put(&whole, key, value, 1);
    }

    ngx_registry_buf_init(&rows, NGX_REGISTRY_SNAPSHOT_MAX);
    ngx_registry_buf_init(&out, NGX_REGISTRY_SNAPSHOT_MAX);

    in_slices(&whole, ngx_registry_snapshot_collect(&whole.mirror, &rows));
    assert_int_equal(ngx_registry_snapshot_encode(&rows, 7, &out), NGX_OK);

    file.data = out.data;
    file.len = out.len;

    sliced.mirror.budget = 1;
    assert_null(ngx_registry_snapshot_decode(&file, 7, &sliced.mirror));

    for (i = 1; sliced.mirror.progress.rows.len; i++) {
        sliced.mirror.budget = 1;
        assert_null(ngx_registry_snapshot_resume(&sliced.mirror));
    }

    sliced.mirror.budget = NGX_REGISTRY_UNLIMITED;

    assert_int_equal(i, KEYS);
    assert_string_equal(contents(&sliced), contents(&whole));

    ngx_registry_buf_free(&rows);
    ngx_registry_buf_free(&out);
}


#define test(name)  cmocka_unit_test_setup_teardown(name, setup, teardown)


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        test(listings_holds_and_verdicts),
        test(the_same_with_a_leader),
        test(a_snapshot_is_collected_and_restored)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
