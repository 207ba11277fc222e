
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_fair.h>

#include <setjmp.h>
#include <cmocka.h>


#define COMMON    256
#define RESERVED  1024
#define QUOTAS    2000
#define TASKS     300


static ngx_msec_t            now;
static ngx_registry_fair_t   fair;
static ngx_registry_quota_t  quotas[QUOTAS];
static ngx_registry_task_t   tasks[QUOTAS][TASKS];


static int
reset(void **unused)
{
    ngx_memzero(quotas, sizeof(quotas));
    ngx_memzero(tasks, sizeof(tasks));

    ngx_registry_fair_init(&fair, COMMON, RESERVED);

    return 0;
}


static void
add(ngx_uint_t quota, ngx_uint_t n)
{
    ngx_uint_t  i;

    for (i = 0; i < n; i++) {
        ngx_registry_fair_add(&fair, &quotas[quota], &tasks[quota][i]);
    }
}


/* starts all that can start, however long that takes, and counts them */

static ngx_uint_t
drain(void)
{
    ngx_int_t             rc;
    ngx_uint_t            n;
    ngx_registry_task_t  *task;

    n = 0;

    do {
        rc = ngx_registry_fair_next(&fair, now, &task);

        n += (rc == NGX_OK);
        now += (rc == NGX_AGAIN) ? NGX_REGISTRY_FAIR_PAUSE : 0;

    } while (rc != NGX_DONE);

    return n;
}


static void
one_quota_takes_half_in_order(void **unused)
{
    add(0, TASKS);

    assert_int_equal(drain(), COMMON / 2);
    assert_true(tasks[0][COMMON / 2 - 1].running);
    assert_false(tasks[0][COMMON / 2].running);

    ngx_registry_fair_remove(&tasks[0][5]);

    assert_int_equal(drain(), 1);
    assert_true(tasks[0][COMMON / 2].running);
}


static void
quotas_that_start_together_get_the_same(void **unused)
{
    add(0, TASKS);
    add(1, TASKS);
    add(2, TASKS);

    assert_int_equal(drain(), 3 * (COMMON / 4));
    assert_int_equal(quotas[0].running, COMMON / 4);
    assert_int_equal(quotas[2].running, COMMON / 4);
}


static void
a_newcomer_starts_while_all_others_hang(void **unused)
{
    ngx_uint_t  i, last;

    last = RESERVED - 1;

    /* each has had a task, so the reserve is divided among them all */

    for (i = 0; i <= last; i++) {
        add(i, 1);
        ngx_registry_fair_remove(&tasks[i][0]);
    }

    for (i = 0; i <= last; i++) {
        add(i, TASKS);
        assert_true(drain() >= 1);
    }
}


static void
the_common_places_change_hands(void **unused)
{
    ngx_uint_t  i;

    add(0, TASKS);
    (void) drain();

    add(1, TASKS);
    (void) drain();

    assert_int_equal(quotas[1].running, COMMON / 4);

    for (i = 0; i < COMMON / 2; i++) {
        ngx_registry_fair_remove(&tasks[0][i]);
        (void) drain();
    }

    assert_in_range(quotas[0].running, COMMON / 3 - 1, COMMON / 3 + 1);
    assert_in_range(quotas[1].running, COMMON / 3 - 1, COMMON / 3 + 1);
}


static void
too_many_quotas_take_turns(void **unused)
{
    ngx_uint_t  i;

    for (i = 0; i < QUOTAS; i++) {
        add(i, 2);
    }

    assert_int_equal(drain(), COMMON + RESERVED);

    for (i = 0; i < QUOTAS - (COMMON + RESERVED); i++) {
        ngx_registry_fair_remove(&tasks[i][0]);

        assert_int_equal(drain(), 1);
        assert_true(tasks[COMMON + RESERVED + i][0].running);
    }
}


static void
the_reserve_fills_in_bursts(void **unused)
{
    ngx_uint_t            i, n;
    ngx_registry_task_t  *task;

    for (i = 0; i < RESERVED; i++) {
        add(i, 1);
    }

    for (n = 0; ngx_registry_fair_next(&fair, now, &task) == NGX_OK; n++) {
        /* void */
    }

    assert_int_equal(n, COMMON + 16);

    now += NGX_REGISTRY_FAIR_PAUSE - 1;
    assert_int_equal(ngx_registry_fair_next(&fair, now, &task), NGX_AGAIN);

    now++;
    assert_int_equal(ngx_registry_fair_next(&fair, now, &task), NGX_OK);
}


static void
a_removed_task_never_starts(void **unused)
{
    add(0, 1);
    add(1, 2);

    ngx_registry_fair_remove(&tasks[0][0]);
    ngx_registry_fair_remove(&tasks[0][0]);
    ngx_registry_fair_remove(&tasks[1][0]);

    assert_int_equal(drain(), 1);
    assert_true(tasks[1][1].running);

    ngx_registry_fair_remove(&tasks[1][1]);

    assert_int_equal(fair.running, 0);

    add(1, 2);

    assert_int_equal(drain(), 2);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test_setup(one_quota_takes_half_in_order, reset),
        cmocka_unit_test_setup(quotas_that_start_together_get_the_same, reset),
        cmocka_unit_test_setup(a_newcomer_starts_while_all_others_hang, reset),
        cmocka_unit_test_setup(the_common_places_change_hands, reset),
        cmocka_unit_test_setup(too_many_quotas_take_turns, reset),
        cmocka_unit_test_setup(the_reserve_fills_in_bursts, reset),
        cmocka_unit_test_setup(a_removed_task_never_starts, reset)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
