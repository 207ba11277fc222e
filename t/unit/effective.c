
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include "mirror_fixture.h"

#include <table/ngx_registry_effective.h>


/* "server ... down", when a reader and a watcher differ about it */


#define ADMITTED     NGX_REGISTRY_ADMITTED
#define STATIC_DOWN  NGX_REGISTRY_STATIC_DOWN


/* the configurations of the reader and of the watcher */

typedef enum {
    READER_IS_NEWER = 0,
    BOTH_THE_SAME,
    READER_IS_OLDER
} age_e;


static ngx_registry_ip_t  ips[] = {
    { 4, { 192, 0, 2, 1 } },
    { 4, { 192, 0, 2, 2 } }
};


ngx_uint_t
ngx_registry_reader_expired(ngx_registry_reader_t *reader)
{
    return 0;
}


/* "api.test:80" has both addresses; "down" has a bit for each, and the name */

static ngx_registry_effective_t
judge(ngx_registry_reason_e verdict, ngx_uint_t down, in_port_t port, age_e age)
{
    ngx_str_t                   key = str("/s/a"), host = str("api.test");
    ngx_str_t                   meta = str("");
    ngx_uint_t                  i;
    ngx_registry_t              registry = { .cycle = BOTH_THE_SAME };
    ngx_registry_row_t          head = { .port = 80, .named = 1 }, *row;
    ngx_registry_hash_t         set = { 0 };
    ngx_registry_watch_t        watch = { .registry = &registry };
    ngx_registry_effective_t    e;
    ngx_registry_static_down_t  lines[] = {
        { .host = { sizeof(ngx_registry_ip_t), (u_char *) &ips[0] } },
        { .host = { sizeof(ngx_registry_ip_t), (u_char *) &ips[1] } },
        { .host = host }
    };

    static ngx_registry_root_t  root;

    root.cycle = age;
    registry.root = &root;
    head.reason = (u_char) verdict;

    for (i = 0; i < 3; i++) {
        if (down & (1 << i)) {
            lines[i].port = port;
            watch.policy.static_down = &set;

            assert_int_equal(ngx_registry_static_down_add(&set, &lines[i]),
                             NGX_OK);
        }
    }

    row = ngx_registry_row_create(&head, ips, 2, &key, &host, &meta);
    assert_non_null(row);

    ngx_registry_effective(&watch, row, 0, &e);

    free(row);
    ngx_registry_hash_free(&set);

    return e;
}


static void
the_later_configuration_counts(void **unused)
{
    ngx_uint_t                i;
    ngx_registry_effective_t  e;

    static const struct {
        ngx_registry_reason_e  verdict;
        uint32_t               down;
        age_e                  age;
        uint32_t               spared;
    } cases[] = {
        { ADMITTED,    0, BOTH_THE_SAME,   3 },
        { ADMITTED,    1, BOTH_THE_SAME,   2 },
        { STATIC_DOWN, 3, BOTH_THE_SAME,   0 },
        { ADMITTED,    3, READER_IS_NEWER, 0 },
        { ADMITTED,    4, READER_IS_NEWER, 0 },
        { STATIC_DOWN, 0, READER_IS_NEWER, 3 },
        { STATIC_DOWN, 2, READER_IS_NEWER, 1 },
        { STATIC_DOWN, 0, READER_IS_OLDER, 0 },
        { ADMITTED,    3, READER_IS_OLDER, 3 },
        { ADMITTED,    1, READER_IS_OLDER, 2 }
    };

    for (i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        e = judge(cases[i].verdict, cases[i].down, 80, cases[i].age);

        assert_int_equal(e.spared, cases[i].spared);
        assert_int_equal(e.reason, cases[i].spared ? ADMITTED : STATIC_DOWN);
        assert_int_equal(e.rank, cases[i].spared ? NGX_REGISTRY_RANK_UP
                                                 : NGX_REGISTRY_RANK_DOWN);
    }
}


static void
another_port_is_another_address(void **unused)
{
    assert_int_equal(judge(ADMITTED, 7, 81, BOTH_THE_SAME).spared, 3);
}


static void
other_verdicts_stand(void **unused)
{
    ngx_uint_t  down;

    for (down = 0; down < 8; down++) {
        assert_int_equal(
            judge(NGX_REGISTRY_CHECK_FAILED, down, 80, READER_IS_NEWER).reason,
            NGX_REGISTRY_CHECK_FAILED);
    }
}


static void
a_rule_drains_for_good_and_lifts_nobody(void **unused)
{
    ngx_registry_ruling_t     ruling = { .state = NGX_REGISTRY_BACKUP };
    ngx_registry_effective_t  e = { .state = NGX_REGISTRY_DRAINING,
                                    .rank = NGX_REGISTRY_RANK_LAST_RESORT };

    ngx_registry_effective_rule(&e, &ruling);
    assert_int_equal(e.state, NGX_REGISTRY_DRAINING);
    assert_int_equal(e.rank, NGX_REGISTRY_RANK_LAST_RESORT);

    ruling.state = NGX_REGISTRY_DRAINING;

    ngx_registry_effective_rule(&e, &ruling);
    assert_int_equal(e.rank, NGX_REGISTRY_RANK_DRAINING);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(the_later_configuration_counts),
        cmocka_unit_test(another_port_is_another_address),
        cmocka_unit_test(other_verdicts_stand),
        cmocka_unit_test(a_rule_drains_for_good_and_lifts_nobody)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
