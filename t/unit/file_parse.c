
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/file/ngx_registry_file_parse.h>

#include <setjmp.h>
#include <cmocka.h>


#define BROKEN  "its JSON is unfinished or malformed"
#define COMMA   "its JSON has a comma before a closing bracket"
#define YAML    "it is YAML, which is not read; use JSON, as in "             \
                "[{\"targets\": [\"HOST:PORT\"]}], or one address a line"

#define A       "{\"address\":\"a.test:1\"}"
#define B       "{\"address\":\"b.test:2\"}"

#define reads(text, keys)  reads_bytes(text, sizeof(text) - 1, keys)


static ngx_registry_record_conf_t  conf;


static const char *
split(ngx_str_t *text, ngx_registry_buf_t *keys)
{
    ngx_str_t                   key, value;
    const char                 *error;
    ngx_registry_file_split_t   fs;

    error = ngx_registry_file_split_open(&fs, text, &conf);
    if (error) {
        return error;
    }

    while (ngx_registry_file_split_next(&fs, &key, &value) == NGX_OK) {
        (void) ngx_registry_buf_append(keys, key.data, key.len);
        (void) ngx_registry_buf_literal(keys, " ");
    }

    ngx_registry_file_split_close(&fs);

    return NULL;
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
        error = split(&text, &keys);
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
    reads("server\xc2\xa0" "a.test:1\xc2\xa0#\xc2\xa0" "b", "a.test:1 ");
    reads("\xfe\xff\0a\0.\0b\0:\0" "1", "a.b:1 ");
}


static void
what_is_not_whole_is_refused(void **state)
{
    reads("[\"a.test:1\",", BROKEN);
    reads("[\n\"a.test:1\",\n]", COMMA);
    reads("{\"address\":\"a.test:1\"}\n{\"addr", BROKEN);
    reads("Members:\n[\n\"a.test:1\"\n]\nend", BROKEN);
    reads("a.test:1\n\0\0", "it has NUL bytes; save it as UTF-8");
    reads("\xff\xfe" "a", "its UTF-16 cannot be read; save it as UTF-8");
}


static void
a_typo_costs_its_line(void **state)
{
    reads("{\"address\":\"c.test:3\"\n" A "\n" B, "#1 a.test:1 b.test:2 ");
    reads("{\"address\":\"c.test:3}\n" A, "#1 a.test:1 ");
    reads("{\"address\":\"c.test:3\",\n" A, "#1 a.test:1 ");
    reads("{\"address\":\n" A "\n" B, "#1 a.test:1 b.test:2 ");
    reads("{address: c}\na.test:1", "#1 a.test:1 ");
    reads("[\"c.test:3\"\n[\"a.test:1\"]", "#1 a.test:1 ");
    reads("{targets: [\"c.test:3\"]}\n" A, "#1 a.test:1 ");
    reads(A "}\n" B, "#1 b.test:2 ");
    reads(A ",\n" B, "#1 b.test:2 ");
    reads(A "\n{\"address\":\"c.test:3\",}", "a.test:1 #2 ");
}


static void
a_faulty_document_is_no_list_of_lines(void **state)
{
    size_t      len;
    ngx_uint_t  i;

    static const char *const  documents[] = {
        "[" A ",\n" B "\n]",
        "[" A "\n," B "]",
        "{\"servers\": [" A ",\n" B "\n], \"rate\":\n1.5, \"on\":\ntrue}",
        "{\"upstream\":\n{\"nodes\": {\"a.test:1\": 1}}\n}",
        NULL
    };

    for (i = 0; documents[i]; i++) {
        for (len = 1; len < strlen(documents[i]); len++) {
            reads_bytes(documents[i], len, BROKEN);
        }
    }

    reads("[" A ",\n" B "\n" A "]", BROKEN);
    reads("[" A ",\n" B "]\nend", BROKEN);
    reads("{\"servers\": [\n" A "\n" B, BROKEN);
    reads("{\"servers\": [" A "\n" B "\n]}", BROKEN);
    reads("{\"host\": \"a.test\"\n\"port\": 1}", BROKEN);
    reads("{host: a.test,\nport: 1}", BROKEN);
    reads("{\"address\":\"a.test:1\",}", COMMA);
    reads("[\n" A ",\n]", COMMA);
    reads("[\"\\\",]\" " A "]", BROKEN);
    reads("```json\n[" A ",\n" B "\n```", BROKEN);
}


static void
a_server_is_a_record(void **state)
{
    reads("server a.test:1; server b.test:2;", "a.test:1 b.test:2 ");
    reads("server a.test:1\n  weight=2\n  down;\n" B, "a.test:1 b.test:2 ");
    reads("upstream api {\nserver a.test:1;\n}\n;\n" B, "a.test:1 b.test:2 ");
    reads("\"a.test:1\"\n\"x; y\"", "a.test:1 #2 ");
}


static void
yaml_is_named(void **state)
{
    reads("- targets:\n  - a.test:1\n  labels:\n    zone: a\n", YAML);
    reads("%YAML 1.2\r\n--- # pool\r\n- targets: ['a.test:1']\r\n...", YAML);
    reads("- labels: {}\n  \"targets\":\n    [\"a.test:1\"]", YAML);
    reads("-\n  targets: [\n    a.test:1,\n    b.test:2\n  ]", YAML);
    reads("[{targets: [a.test:1]}]", YAML);
    reads("targets: [a.test:1, b.test:2, c.test:3]", YAML);
    reads("- a.test:1\n- b.test:2", YAML);
    reads("servers:\n- host: a.test\n  port: 1", YAML);

    reads("targets:\na.test:1", "#1 a.test:1 ");
    reads("---\na.test:1", "#1 a.test:1 ");
    reads("- b.test:2\na.test:1", "#1 a.test:1 ");
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(a_key_is_the_address),
        cmocka_unit_test(comments_and_blanks_go),
        cmocka_unit_test(what_is_not_whole_is_refused),
        cmocka_unit_test(a_typo_costs_its_line),
        cmocka_unit_test(a_faulty_document_is_no_list_of_lines),
        cmocka_unit_test(a_server_is_a_record),
        cmocka_unit_test(yaml_is_named)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
