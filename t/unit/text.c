
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>

#include <setjmp.h>
#include <cmocka.h>


typedef u_char *(*writer_pt)(u_char *dst, size_t size, ngx_str_t *src);


/* both buffers are of the exact size, so that a sanitizer sees an overrun */

static void
writes(writer_pt writer, size_t size, const char *text, const char *expected)
{
    char       *got;
    u_char     *dst, *end;
    ngx_str_t   src;

    src.len = strlen(text);
    src.data = test_malloc(src.len);
    ngx_memcpy(src.data, text, src.len);

    dst = test_malloc(size);
    end = writer(dst, size, &src);

    got = test_calloc(1, size + 1);
    ngx_memcpy(got, dst, end - dst);

    assert_string_equal(got, expected);

    test_free(got);
    test_free(dst);
    test_free(src.data);
}


static void
cleans(const char *text, const char *expected)
{
    writes(ngx_registry_text_clean, 4 * strlen(text), text, expected);
    writes(ngx_registry_text_redact, 4 * strlen(text), text, expected);
}


static void
redacts(const char *text, const char *expected)
{
    writes(ngx_registry_text_redact, 4 * strlen(text), text,
           expected ? expected : text);
}


static void
test_valid_text_is_kept(void **state)
{
    cleans("", "");
    cleans("a \"b\" \\c", "a \"b\" \\c");
    cleans("\xc3\xa9\xe6\x9d\xb1\xf0\x9f\x98\x80",
           "\xc3\xa9\xe6\x9d\xb1\xf0\x9f\x98\x80");
}


static void
test_controls_and_invalid_bytes_are_escaped(void **state)
{
    cleans("a\r\nb\t\x1b\x7f", "a\\x0D\\x0Ab\\x09\\x1B\\x7F");
    cleans("\xc2\x85", "\\xC2\\x85");
    cleans("\xe2\x80\xa8", "\\xE2\\x80\\xA8");
    cleans("\xc0\x8a", "\\xC0\\x8A");
    cleans("\xed\xa0\x80", "\\xED\\xA0\\x80");
    cleans("\xf4\x90\x80\x80", "\\xF4\\x90\\x80\\x80");
    cleans("\xff\x80", "\\xFF\\x80");
    cleans("a\xe6\x9d", "a\\xE6\\x9D");
}


static void
test_a_cut_splits_no_character(void **state)
{
    writes(ngx_registry_text_clean, 6, "abcdef", "abcdef");
    writes(ngx_registry_text_clean, 6, "abcdefg", "abc...");
    writes(ngx_registry_text_clean, 6, "ab\xc3\xa9xyz", "ab...");
    writes(ngx_registry_text_clean, 7, "a\n\n", "a...");
    writes(ngx_registry_text_clean, 2, "abc", "..");
    writes(ngx_registry_text_clean, 0, "abc", "");
    writes(ngx_registry_text_redact, 12, "http://user:secret@host",
           "http://...");
}


static void
test_userinfo_is_hidden(void **state)
{
    redacts("http://u:p@h:80/x", "http://***@h:80/x");
    redacts("https://token@h", "https://***@h");
    redacts("pg://u:p@ss@h/db", "pg://***@h/db");
    redacts("pg://u:p/s?s@h/db", "pg://***@h/db");
    redacts("pg://u:p%2Fs@h/db", "pg://***@h/db");
    redacts("to a://u:p@h and b://v:q@i", "to a://***@h and b://***@i");
    redacts("u:p@h:80", "***@h:80");
    redacts("/services/u:p@h:80", "/services/***@h:80");
    redacts("/p/dubbo%3A%2F%2Fu%3Ap%40h%3A1%2Fs",
            "/p/dubbo%3A%2F%2F***%40h%3A1%2Fs");
}


static void
test_secret_parameters_are_hidden(void **state)
{
    redacts("/x?password=a&b=c", "/x?password=***&b=c");
    redacts("/x?b=c&accessToken=a%26b", "/x?b=c&accessToken=***");
    redacts("s%3Fa%3Db%26secretKey%3Dx%2526y%26c%3Dd",
            "s%3Fa%3Db%26secretKey%3D***%26c%3Dd");
    redacts("host=h password='a b' port=1", "host=h password='***' port=1");
    redacts("host=h PWD=a port=1", "host=h PWD=*** port=1");
    redacts("{\"a\":\"b\",\"api_key\": \"x\\\"y\",\"c\":1}",
            "{\"a\":\"b\",\"api_key\": \"***\",\"c\":1}");
}


static void
test_other_text_is_not_hidden(void **state)
{
    redacts("10.0.0.1#80#DEFAULT#DEFAULT_GROUP@@cart", NULL);
    redacts("::1#80#DEFAULT#DEFAULT_GROUP@@cart", NULL);
    redacts("http://h:80/users/a@b", NULL);
    redacts("http://[fe::a]:80/a@b", NULL);
    redacts("/services/token/a=b", NULL);
    redacts("tokenizer=x&bypass=y", NULL);
    redacts("100%", NULL);
}


static void
test_json_strings(void **state)
{
    ngx_str_t           src = ngx_string("a\"\\\n\0\xff\xc3\xa9");
    ngx_registry_buf_t  b;

    ngx_registry_buf_init(&b, 64);

    assert_int_equal(ngx_registry_text_json(&b, &src), NGX_OK);
    assert_int_equal(ngx_registry_buf_append(&b, "", 1), NGX_OK);
    assert_string_equal(b.data, "\"a\\\"\\\\\\u000A\\u0000\\\\xFF\xc3\xa9\"");

    ngx_registry_buf_free(&b);
    ngx_registry_buf_init(&b, 8);

    assert_int_equal(ngx_registry_text_json(&b, &src), NGX_ERROR);

    ngx_registry_buf_free(&b);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(test_valid_text_is_kept),
        cmocka_unit_test(test_controls_and_invalid_bytes_are_escaped),
        cmocka_unit_test(test_a_cut_splits_no_character),
        cmocka_unit_test(test_userinfo_is_hidden),
        cmocka_unit_test(test_secret_parameters_are_hidden),
        cmocka_unit_test(test_other_text_is_not_hidden),
        cmocka_unit_test(test_json_strings),
    };

    return cmocka_run_group_tests_name("text", tests, NULL, NULL);
}
