
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include "mirror_fixture.h"


#define A  "192.0.2.1:80"
#define B  "192.0.2.2:80"
#define C  "192.0.2.3:80"


static fixture_t  fixture, *f = &fixture;


static int
setup(void **unused)
{
    fixture_init(f);

    return 0;
}


static int
teardown(void **unused)
{
    ngx_registry_mirror_free(&f->mirror);

    return 0;
}


static void
three_members(void)
{
    ngx_registry_item_t  items[] = {
        item("/s/a", A, 1), item("/s/b", B, 2), item("/s/c", C, 3)
    };

    list(f, items, 3, 0);
}


static void
beat(const char *key, const char *address, int64_t time)
{
    char  value[64];

    (void) snprintf(value, sizeof(value), "%lld|%s", (long long) time, address);

    put(f, key, value, 1);
}


static void
pass(ngx_msec_t time)
{
    f->mirror.now += time;
    f->mirror.wall += (int64_t) time;

    ngx_registry_mirror_sweep(&f->mirror, f->mirror.now);
}


static void
an_update_retires_the_old_address(void **unused)
{
    put(f, "/s/a", A, 1);
    assert_contents(f, "/s/a=" A);

    put(f, "/s/a", B, 1);
    assert_contents(f, "/s/a=" B);

    put(f, "/s/a", "192.0.2.2:0", 1);
    assert_contents(f, "/s/a!port_zero");

    assert_int_equal(f->reports[NGX_REGISTRY_JOINED], 2);
    assert_int_equal(f->reports[NGX_REGISTRY_LEFT], 2);
}


static void
a_restart_survives_its_predecessor(void **unused)
{
    put(f, "/s/z", A, 1);
    put(f, "/s/a", A, 2);
    assert_contents(f, "/s/a=" A " /s/z!superseded");

    del(f, "/s/z");
    assert_contents(f, "/s/a=" A);

    put(f, "/s/b", A, 3);
    assert_contents(f, "/s/a!superseded /s/b=" A);

    del(f, "/s/b");
    assert_contents(f, "/s/a=" A);
}


static void
an_exclusion_is_told_once(void **unused)
{
    ngx_registry_item_t  bad = item("/s/a", "0.0.0.0:80", 1);

    list(f, &bad, 1, 0);
    list(f, &bad, 1, NGX_REGISTRY_AFTER_LOSS);
    put(f, "/s/a", "0.0.0.0:80 ", 1);

    assert_contents(f, "/s/a!unspecified_address");
    assert_int_equal(f->reports[NGX_REGISTRY_EXCLUDED], 1);
}


static void
one_of_many_addresses_leaves_alone(void **unused)
{
    put(f, "/s/a", "[{\"targets\":[\"" A "\",\"" B "\"]}]", 1);
    assert_contents(f, "/s/a=" A " /s/a=" B);

    put(f, "/s/a", "[{\"targets\":[\"" B "\",\"" C "\",\"" B "\"]}]", 1);
    assert_contents(f, "/s/a!superseded /s/a=" B " /s/a=" C);

    assert_int_equal(f->reports[NGX_REGISTRY_JOINED], 3);
    assert_int_equal(f->reports[NGX_REGISTRY_LEFT], 1);
}


static void
a_key_over_the_limit_can_be_removed(void **unused)
{
    static char  key[NGX_REGISTRY_MAX_KEY + 2];

    ngx_memset(key, 'k', NGX_REGISTRY_MAX_KEY + 1);

    put(f, key, A, 1);
    assert_non_null(strstr(contents(f), "k!too_large"));

    del(f, key);
    assert_contents(f, "");
}


static void
networks_are_allowed(void **unused)
{
    ngx_str_t            text = str("192.0.2.2");
    ngx_registry_cidr_t  cidr = { .bits = 31 };

    put(f, "/s/l", "127.0.0.1:80", 1);
    put(f, "/s/m", "[::ffff:169.254.0.1]:80", 1);
    put(f, "/s/n", "[fe80::1]:80", 1);
    assert_contents(f, "/s/l!not_allowed /s/m!not_allowed /s/n!not_allowed");

    assert_int_equal(ngx_registry_ip_parse(&text, &cidr.ip), NGX_OK);
    f->policy.allow = &cidr;

    three_members();
    assert_contents(f, "/s/a!not_allowed /s/b=" B " /s/c=" C);

    f->policy.allow = NULL;
}


static void
losing_most_is_doubted(void **unused)
{
    ngx_registry_item_t  back = item("/s/a", A, 1);

    three_members();
    list(f, &back, 1, NGX_REGISTRY_AFTER_LOSS);
    list(f, &back, 1, 0);

    assert_contents(f, "/s/a=" A " /s/b=" B " /s/c=" C);
    assert_int_equal(f->mirror.holding, NGX_REGISTRY_HOLD_LOSS);

    put(f, "/s/b", B, 2);
    ngx_registry_mirror_release(&f->mirror);

    assert_contents(f, "/s/a=" A " /s/b=" B);
}


static void
losing_half_is_believed(void **unused)
{
    ngx_registry_item_t  back = item("/s/a", A, 1);

    three_members();
    del(f, "/s/c");
    list(f, &back, 1, NGX_REGISTRY_AFTER_LOSS);

    assert_contents(f, "/s/a=" A);
    assert_int_equal(f->mirror.holding, 0);
}


static void
the_hold_ends_when_all_are_back_or_deleted(void **unused)
{
    three_members();
    list(f, NULL, 0, NGX_REGISTRY_AFTER_LOSS);

    put(f, "/s/a", A, 1);
    del(f, "/s/b");
    assert_contents(f, "/s/a=" A " /s/c=" C);
    assert_int_not_equal(f->mirror.holding, 0);

    put(f, "/s/c", C, 3);
    assert_int_equal(f->mirror.holding, 0);
}


static void
expired_entries_are_held_then_stale(void **unused)
{
    ngx_registry_item_t  items[] = { item("/s/a", A, 1), item("/s/b", B, 2) };

    list(f, items, 2, 0);

    items[0].expired = 1;
    items[1].expired = 1;

    list(f, items, 2, NGX_REGISTRY_AFTER_LOSS);
    list(f, items, 2, 0);
    assert_contents(f, "/s/a=" A " /s/b=" B);

    ngx_registry_mirror_release(&f->mirror);
    assert_contents(f, "/s/a!stale /s/b!stale");
}


static void
an_empty_listing_waits_for_somebody(void **unused)
{
    ngx_registry_item_t  parent = item("/s", "", 1), d = item("/s/d", A, 9);

    three_members();
    list(f, &parent, 1, 0);

    assert_contents(f, "/s/a=" A " /s/b=" B " /s/c=" C);
    assert_int_equal(f->mirror.holding, NGX_REGISTRY_HOLD_EMPTY);

    list(f, &d, 1, 0);

    assert_contents(f, "/s/d=" A);
    assert_int_equal(f->mirror.holding, 0);
}


static void
heartbeats_on_wrong_clocks(void **unused)
{
    f->policy.max_age = 1000;

    beat("/s/fast", A, FIXTURE_WALL + 3600000);
    beat("/s/slow", B, FIXTURE_WALL - 3600000);
    put(f, "/s/none", C, 1);
    assert_contents(f, "/s/fast=" A " /s/none=" C " /s/slow!stale");

    pass(600);
    beat("/s/slow", B, FIXTURE_WALL - 3600000 + 600);

    pass(600);
    assert_contents(f, "/s/fast!stale /s/none=" C " /s/slow=" B);

    pass(600);
    assert_contents(f, "/s/fast!stale /s/none=" C " /s/slow!stale");
}


static void
nobody_ages_in_an_outage(void **unused)
{
    f->policy.max_age = 1000;

    beat("/s/a", A, FIXTURE_WALL - 400);

    f->mirror.now += 60000;
    ngx_registry_mirror_excuse(&f->mirror, 60000);

    pass(500);
    assert_contents(f, "/s/a=" A);

    pass(200);
    assert_contents(f, "/s/a!stale");
}


static void
the_oldest_leads_even_if_unroutable(void **unused)
{
    f->policy.leader = 1;

    three_members();
    assert_contents(f, "/s/a=" A " /s/b!not_leader /s/c!not_leader");

    put(f, "/s/a", "192.0.2.1:0", 1);
    assert_contents(f, "/s/a!port_zero /s/b!not_leader /s/c!not_leader");

    del(f, "/s/a");
    assert_contents(f, "/s/b=" B " /s/c!not_leader");

    list(f, NULL, 0, NGX_REGISTRY_AFTER_LOSS);
    assert_contents(f, "");
}


static void
a_name_keeps_its_last_addresses(void **unused)
{
    ngx_str_t          text = str("192.0.2.7");
    ngx_registry_ip_t  ip;

    put(f, "/s/a", "api.test:80", 1);

    assert_contents(f, "/s/a!unresolvable");
    assert_int_equal(f->reports[NGX_REGISTRY_EXCLUDED], 0);

    assert_int_equal(ngx_registry_ip_parse(&text, &ip), NGX_OK);
    (void) ngx_registry_mirror_resolved(&f->mirror, f->name, &ip, 1);
    (void) ngx_registry_mirror_resolved(&f->mirror, f->name, NULL, 0);

    put(f, "/s/a", "{\"address\":\"api.test:80\"}", 1);
    assert_contents(f, "/s/a=api.test:80");

    ip.bytes[0] = 224;
    (void) ngx_registry_mirror_resolved(&f->mirror, f->name, &ip, 1);
    assert_contents(f, "/s/a!multicast_address");

    del(f, "/s/a");
    assert_contents(f, "");
    assert_null(f->name);
}


static void
a_permanent_entry_is_warned_of_once(void **unused)
{
    ngx_registry_item_t  leased = item("/s/b", B, 2);

    leased.ephemeral = 1;

    put(f, "/s/a", A, 1);
    assert_contents(f, "/s/a=" A);
    assert_int_equal(f->reports[NGX_REGISTRY_PERMANENT], 0);

    assert_int_equal(ngx_registry_mirror_put(&f->mirror, &leased, 0), NGX_OK);
    assert_contents(f, "/s/a=" A " /s/b=" B);

    put(f, "/s/a", A " ", 1);
    assert_contents(f, "/s/a=" A " /s/b=" B);
    assert_int_equal(f->reports[NGX_REGISTRY_PERMANENT], 1);
}


static ngx_registry_row_t *
row_of(const char *value)
{
    ngx_str_t            key = str("/s/a");
    ngx_registry_row_t  *row, *copy;

    put(f, "/s/a", value, 1);
    (void) contents(f);

    row = ngx_registry_entry_find(&f->mirror, &key)->members->row;
    copy = test_malloc(ngx_registry_row_size(row));

    return memcpy(copy, row, ngx_registry_row_size(row));
}


static void
only_routing_changes_reach_workers(void **unused)
{
    ngx_uint_t           i;
    ngx_registry_row_t  *a, *b;

    static const struct {
        const char  *from, *to;
        ngx_uint_t   equal, reroutes;
    } cases[] = {
        { "1797999990000|" A, "1797999995000|" A "|1|2|3|0.5", 1, 0 },
        { "{\"address\":\"" A "\",\"v\":\"1\"}",
          "{\"address\":\"" A "\",\"v\":\"2\"}", 0, 0 },
        { A " weight=1", A " weight=2", 0, 1 },
        { A, B, 0, 1 },
        { A, "192.0.2.1:0", 0, 1 },
        { "192.0.2.1", "192.0.2.1:0", 0, 0 }
    };

    for (i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        a = row_of(cases[i].from);
        b = row_of(cases[i].to);

        assert_int_equal(ngx_registry_row_equal(a, b), cases[i].equal);
        assert_int_equal(ngx_registry_row_reroutes(a, b, NULL),
                         cases[i].reroutes);

        test_free(a);
        test_free(b);
    }
}


#define test(name)  cmocka_unit_test_setup_teardown(name, setup, teardown)


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        test(an_update_retires_the_old_address),
        test(a_restart_survives_its_predecessor),
        test(an_exclusion_is_told_once),
        test(one_of_many_addresses_leaves_alone),
        test(a_key_over_the_limit_can_be_removed),
        test(networks_are_allowed),
        test(losing_most_is_doubted),
        test(losing_half_is_believed),
        test(the_hold_ends_when_all_are_back_or_deleted),
        test(expired_entries_are_held_then_stale),
        test(an_empty_listing_waits_for_somebody),
        test(heartbeats_on_wrong_clocks),
        test(nobody_ages_in_an_outage),
        test(the_oldest_leads_even_if_unroutable),
        test(a_name_keeps_its_last_addresses),
        test(only_routing_changes_reach_workers),
        test(a_permanent_entry_is_warned_of_once)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
