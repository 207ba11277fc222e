
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/file/ngx_registry_file_parse.h>

#include <setjmp.h>
#include <cmocka.h>


#define BROKEN  "its JSON is unfinished or malformed"

#define reads(text, keys)  reads_bytes(text, sizeof(text) - 1, keys)


static ngx_registry_record_conf_t  conf;


static void
on_record(void *data, ngx_str_t *key, ngx_str_t *value)
{
    (void) ngx_registry_buf_append(data, key->data, key->len);
    (void) ngx_registry_buf_literal(data, " ");
}


static void
reads_bytes(const char *bytes, size_t len, const char *expected)
{
    ngx_str_t            text;
    const char          *error;
    ngx_registry_buf_t   file, keys;

    ngx_registry_buf_init(&file, 1024);
    ngx_registry_buf_init(&keys, 1024);

    assert_int_equal(ngx_registry_buf_append(&file, bytes, len), NGX_OK);

    error = ngx_registry_file_clean(&file);

    text.len = file.len;
    text.data = file.data;

    if (error == NULL) {
        error = ngx_registry_file_split(&text, &conf, on_record, &keys);
    }

    assert_int_equal(ngx_registry_buf_append(&keys, "", 1), NGX_OK);
    assert_string_equal(error ? error : (char *) keys.data, expected);

    ngx_registry_buf_free(&file);
    ngx_registry_buf_free(&keys);
}


static void
a_key_is_the_address(void **state)
{
    reads("[FD00::1]:80\nhttp://API.test:81/\nb.test\n10.0.0.1:0",
          "[fd00::1]:80 api.test:81 b.test 10.0.0.1:0 ");
    reads("{\n\"host\": \"a.test\",\n\"port\": 1\n}", "a.test:1 ");
    reads("[\"a.test:1\", 7, {\"targets\":[\"b.test:1\",\"c.test:1\"]}]",
          "a.test:1 #2 #3 ");

    ngx_str_set(&conf.address_field, "at");
    reads("{\"address\":\"a.test:1\",\"at\":\"b.test:2\"}", "b.test:2 ");
    ngx_str_null(&conf.address_field);
}


static void
comments_and_blanks_go(void **state)
{
    reads("", "");
    reads("\xef\xbb\xbf \r\n# a.test:1\n//a.test:2\n", "");
    reads("[]", "");
    reads("http://a.test:1 // b\n\xef\xbb\xbf" "b.test:1;# c\n\x1a",
          "a.test:1 b.test:1 ");
    reads("// pool\n[\n{\"a\":\"\\\" # \",\"address\":\"a.test:1\"} # b\n]",
          "a.test:1 ");
    reads("\xfe\xff\0a\0.\0b\0:\0" "1", "a.b:1 ");
}


static void
what_is_not_whole_is_refused(void **state)
{
    reads("[\"a.test:1\",", BROKEN);
    reads("[\n\"a.test:1\",\n]", BROKEN);
    reads("{\"address\":\"a.test:1\"}\n{\"addr", BROKEN);
    reads("Members:\n[\n\"a.test:1\"\n]\nend", BROKEN);
    reads("a.test:1\n\0\0", "it has NUL bytes; save it as UTF-8");
    reads("\xff\xfe" "a", "its UTF-16 cannot be read; save it as UTF-8");
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(a_key_is_the_address),
        cmocka_unit_test(comments_and_blanks_go),
        cmocka_unit_test(what_is_not_whole_is_refused)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
