
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include "mirror_fixture.h"


/* the rows of an entry with many addresses stay in proportion to its size */


#define ADDRESSES  1000


static fixture_t  fixture, *f = &fixture;
static char       key[NGX_REGISTRY_MAX_KEY + 1];
static char       value[32 * ADDRESSES + 8192];


static int
setup(void **unused)
{
    fixture_init(f);

    ngx_memset(key, 'k', NGX_REGISTRY_MAX_KEY);
    ngx_memcpy(key, "/s/web/", 7);

    return 0;
}


static int
teardown(void **unused)
{
    ngx_registry_mirror_free(&f->mirror);

    return 0;
}


/* "zone" comes last, after pairs that would fill any room */

static void
put_targets(int n, int labels)
{
    int    i;
    char  *p;

    p = stpcpy(value, "{\"targets\":[");

    for (i = 0; i < n; i++) {
        p += sprintf(p, "%s\"192.0.2.1:%d\"", i ? "," : "", 1 + i);
    }

    p = stpcpy(p, "],\"labels\":{");

    for (i = 0; i < labels; i++) {
        p += sprintf(p, "\"label%03d\":\"%020d\",", i, i);
    }

    (void) sprintf(p, "\"zone\":\"%040d\"}}", 7);

    put(f, key, value, 1);
    assert_int_equal(ngx_registry_mirror_settle(&f->mirror), NGX_OK);
}


static ngx_registry_row_t *
first_row(void)
{
    return ngx_registry_entry_of(ngx_queue_head(&f->mirror.entries))
               ->members->row;
}


static void
a_long_key_is_abridged_and_still_found(void **unused)
{
    f->policy.select = 1;

    put_targets(10, 0);
    assert_int_equal(first_row()->key_len, NGX_REGISTRY_MAX_KEY);

    put_targets(ADDRESSES, 0);
    assert_true(first_row()->key_len < 100);
    assert_int_equal(first_row()->service_len, sizeof("web") - 1);
    assert_int_equal(f->reports[NGX_REGISTRY_JOINED], ADDRESSES);
    assert_int_equal(f->reports[NGX_REGISTRY_LEFT], 0);

    key[NGX_REGISTRY_MAX_KEY - 1] = 'x';

    put_targets(ADDRESSES, 0);
    assert_int_equal(f->mirror.keys.count, 2);

    del(f, key);
    assert_int_equal(f->mirror.keys.count, 1);
    assert_int_equal(f->mirror.nmembers, ADDRESSES);
}


static void
metadata_keeps_what_is_matched(void **unused)
{
    ngx_registry_condition_t  zone = {
        .name = ngx_string("zone"),
        .value = ngx_string("0000000000000000000000000000000000000007")
    };

    f->policy.match = &zone;

    put_targets(ADDRESSES, 200);

    assert_true(first_row()->meta_len < 1000);
    assert_int_equal(f->reports[NGX_REGISTRY_JOINED], ADDRESSES);
    assert_int_equal(f->reports[NGX_REGISTRY_ABRIDGED], 1);
}


static void
a_long_service_name_cannot_be(void **unused)
{
    f->policy.select = 1;

    key[6] = 'k';
    key[NGX_REGISTRY_MAX_KEY - 2] = '/';

    put_targets(ADDRESSES, 0);

    assert_int_equal(f->mirror.nmembers, 1);
    assert_int_equal(first_row()->reason, NGX_REGISTRY_TOO_LARGE);
}


#define test(name)  cmocka_unit_test_setup_teardown(name, setup, teardown)


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        test(a_long_key_is_abridged_and_still_found),
        test(metadata_keeps_what_is_matched),
        test(a_long_service_name_cannot_be)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
