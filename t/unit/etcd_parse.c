
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/etcd/ngx_registry_etcd_parse.h>

#include <setjmp.h>
#include <cmocka.h>


#define FOREIGN  "the reply is not etcd's"
#define CUT      "the reply ends in the middle of a message"


static char                         story[1024];
static u_char                       long_key[NGX_REGISTRY_LONG_KEY];
static const char                  *refusal;
static ngx_uint_t                   entries;
static ngx_registry_etcd_parser_t  *parser;


static void
tell(const char *fmt, ...)
{
    size_t   len;
    va_list  args;

    len = strlen(story);

    va_start(args, fmt);
    (void) vsnprintf(story + len, sizeof(story) - len, fmt, args);
    va_end(args);
}


static const char *
on_entry(void *data, ngx_registry_etcd_message_t *message,
    ngx_registry_etcd_entry_t *e)
{
    entries++;

    if (e->long_key) {
        assert_int_equal(e->item.key.len, NGX_REGISTRY_LONG_KEY);
        ngx_memcpy(long_key, e->item.key.data, e->item.key.len);
    }

    tell("%s %.*s=%.*s", e->deleted ? "delete" : e->event ? "put" : "item",
         (int) e->item.key.len, e->item.key.data,
         (int) e->item.value.len, e->item.value.data);

    if (e->previous.data) {
        tell(" was %.*s", (int) e->previous.len, e->previous.data);
    }

    tell(" %d/%d%s%s; ", (int) e->item.created, (int) e->modified,
         e->item.ephemeral ? " leased" : "", e->item.too_large ? " large" : "");

    return refusal;
}


static const char *
on_message(void *data, ngx_registry_etcd_message_t *m)
{
    tell("@%d id %d%s%s%s%s", (int) m->revision, (int) m->watch_id,
         m->more ? " more" : "", m->created ? " created" : "",
         m->canceled ? " canceled" : "", m->error ? " error" : "");

    if (m->compact_revision) {
        tell(" compacted %d", (int) m->compact_revision);
    }

    tell(m->reason[0] ? " (%s). " : ". ", m->reason);

    return NULL;
}


static int
start(void **state)
{
    story[0] = '\0';
    entries = 0;

    ngx_registry_etcd_parser_free(parser);
    parser = ngx_registry_etcd_parser_create(on_entry, on_message, NULL);

    return parser == NULL;
}


static const char *
feed(const char *text)
{
    return ngx_registry_etcd_parser_feed(parser, (u_char *) text, strlen(text));
}


static const char *
repeat(char c, size_t n)
{
    size_t       len;
    u_char       piece[16384];
    const char  *error;

    ngx_memset(piece, c, sizeof(piece));

    for (error = NULL; n && error == NULL; n -= len) {
        len = ngx_min(n, sizeof(piece));
        error = ngx_registry_etcd_parser_feed(parser, piece, len);
    }

    return error;
}


/* in pieces of every size; an error ends the story */

static void
reads(const char *text, const char *expected)
{
    size_t       i, len, piece;
    const char  *error;

    len = strlen(text);

    for (piece = 1; piece <= len; piece++) {
        assert_int_equal(start(NULL), 0);

        for (i = 0; i < len; i += piece) {
            (void) ngx_registry_etcd_parser_feed(parser, (u_char *) text + i,
                                                 ngx_min(piece, len - i));
        }

        error = ngx_registry_etcd_parser_end(parser);
        tell("%s", error ? error : "");

        assert_string_equal(story, expected);
    }
}


static void
a_page(void **state)
{
    reads("{\"header\":{\"cluster_id\":\"14841639068965178418\","
          "\"revision\":\"7\"},\"kvs\":[{\"key\":\"L2E=\","
          "\"create_revision\":\"2\",\"mod_revision\":\"3\","
          "\"value\":\"YT8\\/\",\"lease\":\"-9223372036854775808\"},"
          "{\"key\":\"L2I\",\"mod_revision\":4,\"lease\":\"0\"}],"
          "\"more\":true,\"count\":\"3\"}",
          "item /a=a?? 2/3 leased; item /b= 0/4; @7 id 0 more. ");

    reads("{\"header\":{\"revision\":\"1\"},\"kvs\":null,"
          "\"new\":[{\"kvs\":[{\"key\":\"\\\\\\\"\"}]}]}",
          "@1 id 0. ");
}


static void
a_transaction(void **state)
{
    reads("{\"header\":{\"revision\":\"7\"},\"succeeded\":true,\"responses\":["
          "{\"response_range\":{\"header\":{\"revision\":\"6\"}}},"
          "{\"response_range\":{\"kvs\":[{\"key\":\"L2E=\",\"lease\":\"5\"}],"
          "\"more\":true}}]}",
          "item /a= 0/0 leased; @7 id 0. ");
}


static void
a_stream(void **state)
{
    reads("{\"result\":{\"watch_id\":\"1\",\"created\":true}}\n"
          "{\"result\":{\"events\":[{\"kv\":{\"key\":\"L2E=\","
          "\"value\":\"eQ==\"}},{\"type\":\"DELETE\",\"kv\":{\"key\":\"L2I=\"},"
          "\"prev_kv\":{\"key\":\"L2I=\",\"value\":\"eA==\",\"lease\":\"5\"}},"
          "{\"type\":\"DELETE\",\"kv\":{\"key\":\"L2M=\"}}],"
          "\"watch_id\":\"1\"}}\n"
          "{\"result\":{\"canceled\":true,\"compact_revision\":\"16\"}}\n",
          "@0 id 1 created. put /a=y 0/0; delete /b= was x 0/0; "
          "delete /c= 0/0; @0 id 1. @0 id 0 canceled compacted 16. ");
}


static void
errors_of_each_version(void **state)
{
    reads("{\"error\":{\"grpc_code\":14,\"message\":\"no leader\"}}",
          "@0 id 0 error (no leader). ");
    reads("{\"error\":{\"code\":14,\"message\":\"no leader\"}}\n",
          "@0 id 0 error (no leader). ");
    reads("{\"error\":\"no\",\"code\":2}", "@0 id 0 error (no). ");
}


static void
what_is_not_a_message(void **state)
{
    reads("<html>502</html>", "the reply is not JSON");
    reads("[]", FOREIGN);
    reads("null", FOREIGN);
    reads("7\n", FOREIGN);
    reads("{\"kvs\":{}}", FOREIGN);
    reads("{\"kvs\":[null]}", FOREIGN);
    reads("{\"more\":\"true\"}", FOREIGN);
    reads("{\"count\":\"\"}", FOREIGN);
    reads("{\"count\":\"9223372036854775808\"}", FOREIGN);
    reads("{\"kvs\":[{}]}", "an entry has no readable key");
    reads("{\"kvs\":[{\"key\":\"a*==\"}]}", "a key or a value is not base64");
    reads("{\"kvs\":[{\"key\":\"*aa=\"}]}", "a key or a value is not base64");
    reads("{\"kvs\":[{\"key\":\"*aaa\"}]}", "a key or a value is not base64");
    reads("{\"kvs\":[{\"key\":\"aaa*\"}]}", "a key or a value is not base64");
    reads("{\"result\":{\"events\":[{\"type\":\"EXPIRE\"}]}}",
          "an event has an unknown type");
}


static void
half_a_message_gives_no_entry(void **state)
{
    reads("{\"kvs\":[{\"key\":\"L2E=\"}", CUT);
    reads("{\"kvs\":[{\"key\":\"L2", CUT);
    reads("{}\"", "@0 id 0. " CUT);
    reads("{}tr", "@0 id 0. " CUT);
}


static void
large_values_harm_nobody(void **state)
{
    ngx_uint_t  i;

    static const size_t  sizes[] = {
        NGX_REGISTRY_MAX_VALUE / 3 * 4 + 3, NGX_REGISTRY_ETCD_MAX_STRING + 4
    };

    for (i = 0; i < 2; i++) {
        assert_int_equal(start(NULL), 0);

        assert_null(feed("{\"result\":{\"events\":[{\"kv\":{\"value\":\""));
        assert_null(repeat('A', sizes[i]));
        assert_null(feed("\",\"key\":\"L2E=\"},\"prev_kv\":{\"value\":\""));
        assert_null(repeat('A', sizes[i]));
        assert_null(feed("\"}},{\"kv\":{\"key\":\"L2I=\"}}]}}"));

        assert_string_equal(story, "put /a= 0/0 large; put /b= 0/0; @0 id 0. ");
    }
}


/* the digest of a key of slashes, the first escaped, with one other digit */

static uint64_t
stand_in(size_t size, size_t odd, size_t piece)
{
    size_t    i;
    u_char   *key;
    uint64_t  digest;

    key = malloc(size + 2);
    assert_non_null(key);

    ngx_memset(key, '/', size + 2);
    ngx_memcpy(key, "\"\\", 2);
    key[odd] = 'A';

    assert_int_equal(start(NULL), 0);
    assert_null(feed("{\"kvs\":[{\"key\":"));

    key[size + 1] = '"';

    for (i = 0; i < size + 2; i += piece) {
        piece = ngx_min(piece, size + 2 - i);
        assert_null(ngx_registry_etcd_parser_feed(parser, key + i, piece));
    }

    assert_null(feed("},{\"key\":\"L2I=\"}]}"));
    assert_int_equal(entries, 2);

    for (i = 0; i < NGX_REGISTRY_KEY_HEAD; i++) {
        assert_int_equal(long_key[i], 0xff);
    }

    free(key);

    ngx_memcpy(&digest, long_key + i, sizeof(digest));

    return digest;
}


static void
a_long_key_has_a_stand_in(void **state)
{
    size_t    size;
    uint64_t  digest;

    for (size = 8001; size < 30000000; size = (size - 1) * 50 + 1) {
        digest = stand_in(size, size, 16384);

        assert_int_equal(stand_in(size, size, 1000), digest);
        assert_int_equal(stand_in(size, size, size + 2), digest);

        assert_int_not_equal(stand_in(size, size - 1, 16384), digest);
        assert_int_not_equal(stand_in(size, 6000, 16384),
                             stand_in(size, 6001, 16384));
    }
}


static void
a_long_message_comes_in_batches(void **state)
{
    ngx_uint_t  i;

    assert_null(feed("{\"kvs\":["));

    for (i = 0; i < 100000; i++) {
        assert_null(feed("{\"key\":\"L2E=\"},"));
    }

    assert_in_range(entries, 1, 99999);

    assert_null(feed("{\"key\":\"L2E=\"}]}"));
    assert_int_equal(entries, 100001);
}


static void
nothing_goes_on_for_ever(void **state)
{
    assert_null(feed("{\"a\":"));
    assert_string_equal(repeat('1', 100000), "the reply is not JSON");

    assert_int_equal(start(NULL), 0);
    assert_string_equal(repeat(' ', 100000), "the reply is not JSON");

    assert_int_equal(start(NULL), 0);
    assert_null(feed("{\"a\":"));
    assert_string_equal(repeat('[', 100), FOREIGN);

    assert_int_equal(start(NULL), 0);
    assert_null(feed("{\"a\":\""));
    assert_string_equal(repeat('a', NGX_REGISTRY_ETCD_MAX_MESSAGE),
                        "a message is larger than a gigabyte");
}


static void
a_handler_stops_it(void **state)
{
    refusal = "enough";

    reads("{\"kvs\":[{\"key\":\"L2E=\"},{\"key\":\"L2I=\"}]}{}",
          "item /a= 0/0; enough");

    refusal = NULL;
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(a_page),
        cmocka_unit_test(a_transaction),
        cmocka_unit_test(a_stream),
        cmocka_unit_test(errors_of_each_version),
        cmocka_unit_test(what_is_not_a_message),
        cmocka_unit_test(half_a_message_gives_no_entry),
        cmocka_unit_test(large_values_harm_nobody),
        cmocka_unit_test(a_long_key_has_a_stand_in),
        cmocka_unit_test_setup(a_long_message_comes_in_batches, start),
        cmocka_unit_test_setup(nothing_goes_on_for_ever, start),
        cmocka_unit_test(a_handler_stops_it)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
