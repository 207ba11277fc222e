
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_evidence.h>

#include <setjmp.h>
#include <cmocka.h>


#define MOST  1000


/* members that take requests at random, 10 ms apart */

typedef struct {
    ngx_uint_t             members;
    ngx_uint_t             factor;     /* 0 for failures */
    ngx_msec_t             now;
    ngx_msec_t             pause;      /* as the last request asked */
    ngx_registry_sums_t    all;
    ngx_registry_window_t  windows[MOST];
} fleet_t;


static fleet_t   fleet;
static uint64_t  state;


static ngx_uint_t
draw(ngx_uint_t below)
{
    state = state * 6364136223846793005 + 1442695040888963407;

    return (state >> 33) % below;
}


static void
start(ngx_uint_t members, ngx_uint_t factor)
{
    ngx_memzero(&fleet, sizeof(fleet_t));

    fleet.members = members;
    fleet.factor = factor ? ngx_registry_evidence_log(factor) : 0;
}


/* a bad request fails, or takes 300 ms and not 4 to 6 */

static ngx_uint_t
request(ngx_uint_t member, ngx_uint_t bad)
{
    ngx_uint_t             outlier;
    ngx_registry_sample_t  sample;

    sample.factor = fleet.factor;
    sample.now = fleet.now;
    sample.value = fleet.factor
                   ? ngx_registry_evidence_log(bad ? 300 : 4 + draw(3)) : bad;

    outlier = ngx_registry_evidence_add(&fleet.windows[member], &fleet.all,
                                        &sample);
    fleet.pause = sample.pause;

    return outlier;
}


/*
 * The first member has one percentage of bad requests, and its peers another.
 * Returns how many it had until it was found out, or 0 if it never was.
 */

static ngx_uint_t
run(ngx_uint_t requests, ngx_uint_t own, ngx_uint_t peers)
{
    ngx_uint_t  member, bad, suffered;

    for (suffered = 0; requests; requests--) {
        fleet.now += 10;

        member = draw(fleet.members);
        bad = draw(100) < (member ? peers : own);
        suffered += (bad && member == 0);

        if (request(member, bad)) {
            assert_int_equal(member, 0);
            return suffered;
        }
    }

    return 0;
}


static void
logarithms(void **unused)
{
    uint64_t  n;

    assert_int_equal(ngx_registry_evidence_log(1), 0);
    assert_int_equal(ngx_registry_evidence_log(1024),
                     10 * NGX_REGISTRY_EVIDENCE_UNIT);

    /* 2.322 */
    assert_in_range(ngx_registry_evidence_log(5), 592, 596);

    for (n = 1; n < NGX_MAX_INT32_VALUE; n += 1 + n / 50) {
        assert_in_range(ngx_registry_evidence_exp(ngx_registry_evidence_log(n)),
                        n - (n + 50) / 75, n + (n + 50) / 75);
    }
}


/* the fault comes and goes for all at once */

static void
equals_are_never_outliers(void **unused)
{
    ngx_uint_t  size, factor, round, percent;

    static const ngx_uint_t  sizes[] = { 2, 3, 20, MOST };
    static const ngx_uint_t  percents[] = { 0, 100, 1, 50, 10, 90, 0, 30 };

    for (size = 0; size < 4; size++) {
        for (factor = 0; factor <= 5; factor += 5) {
            start(sizes[size], factor);

            for (round = 0; round < 32; round++) {
                percent = percents[round % 8];

                assert_int_equal(run(20000, percent, percent), 0);
            }
        }
    }
}


static void
outliers_are_found_soon(void **unused)
{
    ngx_uint_t  i;

    static const struct {
        ngx_uint_t  members, factor, own, peers, most;
    } cases[] = {
        { 20, 0, 100, 0, 8 },
        { MOST, 0, 100, 0, 5 },
        { 2, 0, 100, 0, 25 },
        { 20, 0, 33, 0, 40 },
        { 20, 0, 10, 0, 100 },
        { 20, 0, 100, 30, 30 },
        { 20, 5, 100, 0, 9 },
        { 2, 5, 100, 0, 40 },
        { 20, 5, 100, 20, 25 }
    };

    for (i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        start(cases[i].members, cases[i].factor);

        assert_int_equal(run(5000, cases[i].peers, cases[i].peers), 0);
        assert_in_range(run(100000, cases[i].own, cases[i].peers), 5,
                        cases[i].most);
    }
}


static void
a_little_worse_is_not_enough(void **unused)
{
    start(5, 0);
    assert_int_equal(run(200000, 40, 30), 0);

    start(5, 100);
    assert_int_equal(run(200000, 100, 0), 0);
}


static void
one_hiccup_is_not_enough(void **unused)
{
    ngx_uint_t  i, factor;

    for (factor = 0; factor <= 5; factor += 5) {
        start(20, factor);
        assert_int_equal(run(1000, 0, 0), 0);

        for (i = 0; i < 100; i++) {
            assert_false(request(0, 1));
            assert_false(request(1, 0));
        }

        /* its good answers come as densely */

        for (i = 0; i < 5000; i++) {
            fleet.now += (i % 100 == 0);
            assert_false(request(i % 2, 0));
        }

        assert_int_equal(run(1000, 0, 0), 0);
    }
}


static void
a_flood_is_paused_until_the_next_request_decides(void **unused)
{
    ngx_uint_t  i, persists;

    for (persists = 0; persists < 2; persists++) {
        start(20, 0);
        assert_int_equal(run(1000, 0, 0), 0);

        for (i = 0; i < 1000 && fleet.pause == 0; i++) {
            fleet.now += (i % 50 == 49);

            assert_false(request(1, 0));
            assert_false(request(0, 1));
        }

        assert_int_equal(i, 129);
        assert_int_equal(fleet.pause, 98);

        fleet.now += fleet.pause;

        assert_int_equal(request(0, persists), persists);
        assert_int_equal(fleet.pause, 0);
    }
}


static void
a_flood_that_all_share_pauses_nobody(void **unused)
{
    ngx_uint_t  i;

    start(4, 0);

    for (i = 0; i < 4000; i++) {
        assert_false(request(i % 4, 1));
        assert_int_equal(fleet.pause, 0);
    }
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(logarithms),
        cmocka_unit_test(equals_are_never_outliers),
        cmocka_unit_test(outliers_are_found_soon),
        cmocka_unit_test(a_little_worse_is_not_enough),
        cmocka_unit_test(one_hiccup_is_not_enough),
        cmocka_unit_test(a_flood_is_paused_until_the_next_request_decides),
        cmocka_unit_test(a_flood_that_all_share_pauses_nobody)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
