
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_json.h>
#include <record/ngx_registry_record.h>

#include <setjmp.h>
#include <cmocka.h>


static void *scarce_malloc(size_t size);

/* the tree is built in, so that its allocations can be made to fail */

#define malloc  scarce_malloc
/* NOLINTNEXTLINE(bugprone-suspicious-include) */
#include <base/ngx_registry_json.c>
#undef malloc


static ngx_int_t                allocations_left = -1;
static ngx_registry_json_doc_t  tree;


static void *
scarce_malloc(size_t size)
{
    return (allocations_left-- == 0) ? NULL : malloc(size);
}


static ngx_int_t
parse(const char *json)
{
    ngx_str_t  text;

    text.len = strlen(json);
    text.data = (u_char *) json;

    ngx_registry_json_free(&tree);

    return ngx_registry_json_parse(&tree, &text);
}


static ngx_uint_t
holds(const char *path, const char *text)
{
    return ngx_registry_json_is(ngx_registry_json_path(tree.root, path), text);
}


static void
test_lookup(void **state)
{
    assert_int_equal(parse("{\"HOST\":\"a\",\"host\":\"b\",\"Port\":1,"
                           "\"n\":null,\"m\":{\"x.y\":[5,{\"z\":true}]}}"),
                     NGX_OK);

    assert_true(holds("host", "b"));
    assert_true(holds("Host", "a"));
    assert_true(holds("port", "1"));
    assert_true(holds("m.x.y.0", "5"));
    assert_true(holds("m.x.y.1.Z", "true"));

    assert_null(ngx_registry_json_get(tree.root, "port"));
    assert_null(ngx_registry_json_get(tree.root, "n"));
    assert_null(ngx_registry_json_path(tree.root, "n"));
    assert_null(ngx_registry_json_path(tree.root, "m.x.y.2"));
    assert_null(ngx_registry_json_path(tree.root, "host.x"));
    assert_null(ngx_registry_json_path(tree.root, "m."));
    assert_null(ngx_registry_json_path(NULL, "host"));
}


static void
test_integers_are_exact(void **state)
{
    int64_t               n;
    ngx_registry_json_t  *node;

    assert_int_equal(parse("[9223372036854775807,\"-9223372036854775808\","
                           "9223372036854775808,1.5,\"\",\"-\",\"1x\",true]"),
                     NGX_OK);

    node = ngx_registry_json_first(tree.root);
    n = 0;

    assert_int_equal(ngx_registry_json_integer(node, &n), NGX_OK);
    assert_true(n == INT64_MAX);
    assert_int_equal(ngx_registry_json_integer(node->next, &n), NGX_OK);

    for (node = node->next->next; node; node = node->next) {
        assert_int_equal(ngx_registry_json_integer(node, &n), NGX_DECLINED);
    }

    assert_true(n == INT64_MIN);
}


static void
test_strings_keep_every_byte(void **state)
{
    ngx_str_t  text;

    assert_int_equal(parse("{\"a\\n\":\"x\\u0000y\",\"b\":\"\xff\\t\"}"),
                     NGX_OK);

    text = ngx_registry_json_text(ngx_registry_json_get(tree.root, "a\n"));

    assert_int_equal(text.len, 3);
    assert_memory_equal(text.data, "x\0y", 3);
    assert_true(holds("b", "\xff\t"));
}


static void
test_half_a_surrogate_pair(void **state)
{
    assert_int_equal(parse("[\"\\ud800x\",\"\\ud83d\\ude00\",\"\\\\ud800\","
                           "\"\\ud800\\\\u\"]"),
                     NGX_OK);

    assert_true(holds("0", "\xef\xbf\xbdx"));
    assert_true(holds("1", "\xf0\x9f\x98\x80"));
    assert_true(holds("2", "\\ud800"));
    assert_true(holds("3", "\xef\xbf\xbd\\u"));
}


static void
test_what_is_not_one_value(void **state)
{
    ngx_uint_t  i;

    static const char *const  bad[] = {
        "", " ", "{", "{\"a\":1", "{} {}", "{}x", "{}\"open", "[1,]", "'a'",
        "\"\\ud8zz\"", NULL
    };

    for (i = 0; bad[i]; i++) {
        if (parse(bad[i]) != NGX_DECLINED) {
            fail_msg("accepted: %s", bad[i]);
        }
    }

    assert_int_equal(parse("12"), NGX_OK);
    assert_true(ngx_registry_json_is(tree.root, "12"));
}


static void
test_depth(void **state)
{
    char  json[2 * 65 + 1];

    ngx_memset(json, '[', 65);
    ngx_memset(json + 65, ']', 65);
    json[130] = '\0';

    assert_int_equal(parse(json), NGX_ABORT);

    json[129] = '\0';

    assert_int_equal(parse(json + 1), NGX_OK);
}


static void
test_write(void **state)
{
    ngx_registry_buf_t  b;

    static const char  json[] = "{\"a\":[1.50,null,false,{}],\"\\\"\":\"b\"}";

    ngx_registry_buf_init(&b, 256);

    assert_int_equal(parse(json), NGX_OK);
    assert_int_equal(ngx_registry_json_write(&b, tree.root), NGX_OK);
    assert_int_equal(b.len, sizeof(json) - 1);
    assert_memory_equal(b.data, json, b.len);

    ngx_registry_buf_free(&b);
}


static ngx_int_t
count_admitted(void *data, ngx_registry_endpoint_t *endpoint)
{
    assert_int_equal(endpoint->reason, NGX_REGISTRY_ADMITTED);
    assert_int_equal(endpoint->port, 2);

    (*(ngx_uint_t *) data)++;

    return NGX_OK;
}


/* Dubbo's record holds a second document, within an escaped string */

static void
test_each_allocation_fails_in_turn(void **state)
{
    ngx_int_t                   rc, n;
    ngx_str_t                   key = ngx_string("k"), value;
    ngx_uint_t                  admitted;
    ngx_registry_buf_t          b;
    ngx_registry_record_conf_t  conf = { .endpoint = ngx_string("tri") };

    ngx_registry_buf_init(&b, NGX_REGISTRY_MAX_VALUE);
    ngx_registry_buf_literal(&b, "{\"registrationTimeUTC\":1,\"address\":\"h\","
                                 "\"payload\":{\"metadata\":"
                                 "{\"dubbo.endpoints\":\"[");

    for (n = 0; n < 2000; n++) {
        ngx_registry_buf_literal(&b,
                                 "{\\\"port\\\":2,\\\"name\\\":\\\"tri\\\"},");
    }

    assert_int_equal(ngx_registry_buf_literal(&b, "0]\"}}}"), NGX_OK);

    value.data = b.data;
    value.len = b.len;
    n = 0;

    do {
        allocations_left = n++;
        admitted = 0;

        rc = ngx_registry_record_parse(&conf, &key, &value, count_admitted,
                                       &admitted);

        assert_int_equal(rc, (allocations_left < 0) ? NGX_ERROR : NGX_OK);
        assert_int_equal(admitted, rc == NGX_OK);

    } while (rc != NGX_OK);

    assert_true(n > 5);

    allocations_left = -1;
    ngx_registry_buf_free(&b);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(test_lookup),
        cmocka_unit_test(test_integers_are_exact),
        cmocka_unit_test(test_strings_keep_every_byte),
        cmocka_unit_test(test_half_a_surrogate_pair),
        cmocka_unit_test(test_what_is_not_one_value),
        cmocka_unit_test(test_depth),
        cmocka_unit_test(test_write),
        cmocka_unit_test(test_each_allocation_fails_in_turn),
    };

    return cmocka_run_group_tests_name("json", tests, NULL, NULL);
}
