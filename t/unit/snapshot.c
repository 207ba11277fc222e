
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_snapshot.h>

#include "mirror_fixture.h"


#define ID  0x1122334455667788


static fixture_t           saved, loaded;
static ngx_registry_buf_t  file;


static int
setup(void **unused)
{
    ngx_registry_buf_t  rows;

    fixture_init(&saved);
    fixture_init(&loaded);

    put(&saved, "/s/a", "{\"host\":\"192.0.2.1\",\"port\":80,\"weight\":2.5,"
                        "\"metadata\":{\"zone\":\"east\"}}", 7);
    put(&saved, "/s/b", "[2001:db8::1]:81", 8);
    put(&saved, "/s/http://user:hunter2@c", "http://user:hunter2@192.0.2.3", 9);
    put(&saved, "/s/zero", "192.0.2.4:0", 10);

    (void) contents(&saved);

    ngx_registry_buf_init(&rows, NGX_REGISTRY_SNAPSHOT_MAX);
    ngx_registry_buf_init(&file, NGX_REGISTRY_SNAPSHOT_MAX);

    assert_int_equal(ngx_registry_snapshot_collect(&saved.mirror, &rows),
                     NGX_OK);
    assert_int_equal(ngx_registry_snapshot_encode(&rows, ID, &file), NGX_OK);

    ngx_registry_buf_free(&rows);

    return 0;
}


static int
teardown(void **unused)
{
    ngx_registry_mirror_free(&saved.mirror);
    ngx_registry_mirror_free(&loaded.mirror);
    ngx_registry_buf_free(&file);

    return 0;
}


static const char *
decode(size_t len, uint64_t id)
{
    ngx_str_t  text;

    text.data = file.data;
    text.len = len;

    return ngx_registry_snapshot_decode(&text, id, &loaded.mirror);
}


static void
members_come_back(void **unused)
{
    ngx_str_t            key = str("/s/a");
    ngx_registry_row_t  *row;

    assert_null(decode(file.len, ID));
    assert_contents(&loaded, "/s/a=192.0.2.1:80 /s/b=[2001:db8::1]:81 "
                             "/s/http://***@c=192.0.2.3:80");

    row = ngx_registry_entry_find(&loaded.mirror, &key)->members->row;

    assert_int_equal(row->weight, 250);
    assert_int_equal(row->created, 7);
    assert_int_equal(row->meta_len, sizeof("zone\0east"));
    assert_memory_equal(ngx_registry_row_meta(row).data, "zone\0east",
                        row->meta_len);

    assert_null(memmem(file.data, file.len, "hunter2", 7));
}


static void
damage_anywhere_is_found(void **unused)
{
    size_t  i;

    for (i = 0; i < file.len; i++) {
        assert_non_null(decode(i, ID));

        file.data[i] ^= 0x10;
        assert_non_null(decode(file.len, ID));
        file.data[i] ^= 0x10;
    }

    assert_string_equal(decode(file.len, ID + 1),
                        "it belongs to another watch");
    assert_contents(&loaded, "");
}


static void
it_yields_to_the_first_listing_with_somebody(void **unused)
{
    ngx_registry_item_t  it = item("/s/new", "192.0.2.9:80", 20);

    assert_null(decode(file.len, ID));

    list(&loaded, NULL, 0, NGX_REGISTRY_AFTER_LOSS);
    assert_int_equal(loaded.mirror.nheld, 3);
    assert_true(loaded.mirror.from_snapshot);

    list(&loaded, &it, 1, NGX_REGISTRY_AFTER_LOSS);
    assert_contents(&loaded, "/s/new=192.0.2.9:80");
    assert_false(loaded.mirror.from_snapshot);
}


static void
a_name_is_saved_with_its_addresses_in_mid_change(void **unused)
{
    ngx_str_t           text = str("192.0.2.7");
    ngx_registry_ip_t   ip;
    ngx_registry_buf_t  rows;

    put(&loaded, "/s/a", "api.test:80", 1);
    (void) contents(&loaded);

    assert_int_equal(ngx_registry_ip_parse(&text, &ip), NGX_OK);
    (void) ngx_registry_mirror_resolved(&loaded.mirror, loaded.name, &ip, 1);
    (void) contents(&loaded);

    put(&loaded, "/s/a", "api.test:80 weight=1", 1);

    ngx_registry_buf_init(&rows, NGX_REGISTRY_SNAPSHOT_MAX);

    assert_int_equal(ngx_registry_snapshot_collect(&loaded.mirror, &rows),
                     NGX_OK);

    /* the number of addresses, after the file's head and 32 bytes of the row */

    assert_int_equal(rows.data[20 + 32], 1);

    ngx_registry_buf_free(&rows);
}


#define test(name)  cmocka_unit_test_setup_teardown(name, setup, teardown)


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        test(members_come_back),
        test(damage_anywhere_is_found),
        test(a_name_is_saved_with_its_addresses_in_mid_change),
        test(it_yields_to_the_first_listing_with_somebody)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
