
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/sql/ngx_registry_sql_clients.h>

#include <setjmp.h>
#include <cmocka.h>


#define NOW  1700000000000


static ngx_registry_sql_clients_t  clients;


/* one poll that sees one client */

static ngx_uint_t
alive(ngx_msec_t elapsed, int64_t id, int64_t time, const char *config)
{
    ngx_int_t                rc;
    ngx_registry_sql_beat_t  beat;

    beat.id = id;
    beat.beat = time;
    beat.now = NOW;
    beat.config.data = (u_char *) config;
    beat.config.len = strlen(config);

    ngx_registry_sql_clients_begin(&clients, elapsed);
    rc = ngx_registry_sql_clients_see(&clients, &beat);
    ngx_registry_sql_clients_end(&clients);

    assert_int_not_equal(rc, NGX_ERROR);

    return rc == NGX_OK;
}


static int
forget(void **state)
{
    ngx_registry_sql_clients_begin(&clients, 0);
    ngx_registry_sql_clients_end(&clients);

    return clients.table.count != 0;
}


static void
a_first_beat_has_its_age(void **state)
{
    assert_true(alive(0, 1, NOW - 59000, ""));
    assert_true(alive(1000, 1, NOW - 59000, ""));
    assert_false(alive(1, 1, NOW - 59000, ""));
}


static void
any_change_is_a_beat(void **state)
{
    assert_false(alive(0, 1, 5000, ""));
    assert_true(alive(1000, 1, 4000, ""));
    assert_true(alive(60000, 1, 4000, ""));
    assert_false(alive(1, 1, 4000, ""));
}


static void
the_future_is_now(void **state)
{
    assert_true(alive(0, 1, INT64_MAX, ""));
    assert_true(alive(60000, 1, INT64_MAX, ""));
    assert_false(alive(1, 1, INT64_MAX, ""));
    assert_false(alive(0, 2, INT64_MIN, ""));
}


static void
the_timeout_is_the_clients(void **state)
{
    assert_true(alive(0, 1, NOW - 5000, "{\"sessionTimeout\":5000}"));
    assert_false(alive(0, 1, NOW - 5000, "{\"sessionTimeout\":4999}"));
    assert_true(alive(0, 2, 0, "{\"sessionTimeout\":9223372036854775807}"));
}


static void
a_bad_timeout_is_a_minute(void **state)
{
    int64_t  i;

    static const char  *configs[] = {
        "{", "{}", "[]", "{\"sessionTimeout\":0}", "{\"sessionTimeout\":-1}",
        "{\"sessionTimeout\":\"soon\"}", NULL
    };

    for (i = 0; configs[i]; i++) {
        assert_true(alive(0, i, NOW - 60000, configs[i]));
        assert_false(alive(1, i, NOW - 60000, configs[i]));
    }
}


static void
an_unseen_client_is_forgotten(void **state)
{
    assert_true(alive(0, 1, NOW, ""));
    assert_true(alive(0, 2, NOW, ""));
    assert_int_equal(clients.table.count, 1);
    assert_false(alive(0, 1, 5000, ""));
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test_teardown(a_first_beat_has_its_age, forget),
        cmocka_unit_test_teardown(any_change_is_a_beat, forget),
        cmocka_unit_test_teardown(the_future_is_now, forget),
        cmocka_unit_test_teardown(the_timeout_is_the_clients, forget),
        cmocka_unit_test_teardown(a_bad_timeout_is_a_minute, forget),
        cmocka_unit_test_teardown(an_unseen_client_is_forgotten, forget)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
