
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_json_stream.h>

#include <setjmp.h>
#include <cmocka.h>


static void *scarce_realloc(void *p, size_t size);

/* the reader is built in, so that yajl's allocations can be made to fail */

#define realloc(p, size)  scarce_realloc(p, size)
/* NOLINTNEXTLINE(bugprone-suspicious-include) */
#include <base/ngx_registry_json_stream.c>
#undef realloc


#define MAX_STRING  16384


static int on_string(void *data, const u_char *p, size_t len);


static ngx_int_t           allocations_left = -1;
static ngx_registry_buf_t  seen;

static const yajl_callbacks  callbacks = {
    .yajl_string = on_string,
    .yajl_map_key = on_string
};


static void *
scarce_realloc(void *p, size_t size)
{
    return (allocations_left-- == 0) ? NULL : realloc(p, size);
}


static int
on_string(void *data, const u_char *p, size_t len)
{
    return ngx_registry_buf_append(&seen, p, len) == NGX_OK
           && ngx_registry_buf_append(&seen, "|", 1) == NGX_OK;
}


/* each piece has memory of its own, so that overruns are seen */

static ngx_int_t
read_in_pieces(const char *json, size_t piece)
{
    size_t                      i, len, size;
    u_char                     *copy;
    ngx_int_t                   rc;
    ngx_registry_json_stream_t  s;

    ngx_registry_buf_free(&seen);
    ngx_registry_buf_init(&seen, 4 * MAX_STRING);

    size = strlen(json);
    rc = ngx_registry_json_stream_init(&s, &callbacks, NULL, MAX_STRING);

    for (i = 0; i < size && rc == NGX_OK; i += len) {
        len = ngx_min(piece, size - i);

        copy = malloc(len);
        assert_non_null(copy);

        ngx_memcpy(copy, json + i, len);
        rc = ngx_registry_json_stream_feed(&s, copy, len);

        assert_memory_equal(copy, json + i, len);
        free(copy);
    }

    if (rc == NGX_ERROR) {
        assert_int_equal(ngx_registry_json_stream_feed(&s, (u_char *) " ", 1),
                         NGX_ERROR);
    }

    ngx_registry_json_stream_free(&s);

    return rc;
}


static void
reads_as(const char *json, const char *strings)
{
    size_t  piece;

    for (piece = strlen(json); piece; piece--) {
        assert_int_equal(read_in_pieces(json, piece), NGX_OK);
        assert_int_equal(seen.len, strlen(strings));
        assert_memory_equal(seen.data, strings, seen.len);
    }
}


static void
test_escapes(void **state)
{
    reads_as("{\"a\\\"\":[1,\"\\\\\",\"\\n\\u0041\"]} \"b\"",
             "a\"|\\|\nA|b|");
    reads_as("[\"\\ud83d\\ude00\",\"\\\\ud800\"]",
             "\xf0\x9f\x98\x80|\\ud800|");
}


static void
test_half_a_surrogate_pair(void **state)
{
    reads_as("[\"\\ud800x\",1,\"y\"]", "\xef\xbf\xbdx|y|");
    reads_as("{\"\\uDBFF\":\"\\ud800\\ud800\"}",
             "\xef\xbf\xbd|\xef\xbf\xbd\xef\xbf\xbd|");

    /* yajl would take the four bytes after this string for digits */

    reads_as("\"\\ud800\\\\u\"", "\xef\xbf\xbd\\u|");

    assert_int_equal(read_in_pieces("\"\\ud8zz\"", 100), NGX_DECLINED);
}


static void
test_each_allocation_fails_in_turn(void **state)
{
    char       json[MAX_STRING];
    ngx_int_t  n, rc;

    /* yajl's stack grows, as do its buffers for a string and for a number */

    ngx_memset(json, 'x', sizeof(json));
    ngx_memset(json, '[', 300);
    ngx_memcpy(json + 300, "1234,\"\\n", 8);
    ngx_memcpy(json + sizeof(json) - 2, "\"", 2);

    n = 0;

    do {
        allocations_left = n++;
        rc = read_in_pieces(json, 302);

        assert_int_equal(rc, (allocations_left < 0) ? NGX_ERROR : NGX_OK);

    } while (rc != NGX_OK);

    assert_true(n > 8);
    assert_int_equal(seen.len, sizeof(json) - 308);

    allocations_left = -1;
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(test_escapes),
        cmocka_unit_test(test_half_a_surrogate_pair),
        cmocka_unit_test(test_each_allocation_fails_in_turn),
    };

    return cmocka_run_group_tests_name("json_stream", tests, NULL, NULL);
}
