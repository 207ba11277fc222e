
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include "mirror_fixture.h"

#include <mirror/ngx_registry_snapshot.h>


/*
 * Mass expiry and the ends of a hold.  A member is a letter: "a" has the key
 * "/s/x/a" and the address 192.0.2.97:80, and "A" is another key for it.
 * From "n" on they belong to the service "y".
 */


#define LETTERS  128
#define HOLD     30000


static fixture_t               fixture, *f = &fixture;
static ngx_registry_tallies_t  tallies;
static ngx_registry_target_t  *targets[256];


static ngx_int_t
target_added(ngx_registry_target_t *target)
{
    targets[target->ip.bytes[3]] = target;

    return NGX_OK;
}


static void
target_removed(ngx_registry_target_t *target)
{
    targets[target->ip.bytes[3]] = NULL;
}


static int
setup(void **unused)
{
    static ngx_registry_mirror_hooks_t  hooks;

    fixture_init(f);

    hooks = *f->mirror.hooks;
    hooks.target_added = target_added;
    hooks.target_removed = target_removed;

    f->mirror.hooks = &hooks;

    return 0;
}


static int
teardown(void **unused)
{
    ngx_registry_mirror_free(&f->mirror);

    return 0;
}


static ngx_registry_item_t
leased(int letter)
{
    ngx_registry_item_t  it;

    static char          keys[LETTERS][16], values[LETTERS][24];

    (void) snprintf(keys[letter], sizeof(keys[0]), "/s/%c/%c",
                    ngx_tolower(letter) < 'n' ? 'x' : 'y', letter);
    (void) snprintf(values[letter], sizeof(values[0]), "192.0.2.%d:80",
                    ngx_tolower(letter));

    it = item(keys[letter], values[letter], letter);

    it.ephemeral = 1;
    it.lease = (uint64_t) letter;

    return it;
}


/* after a letter, "!" is expired, "?" overdue, "~" seems so, "=" permanent */

static void
listing(const char *letters, ngx_uint_t flags)
{
    ngx_uint_t           n;
    ngx_registry_item_t  items[LETTERS], it;

    for (n = 0; *letters; letters++) {
        it = leased(*letters);

        switch (letters[1]) {

        case '!':
            it.expired = 1;
            break;

        case '?':
        case '~':
            it.guessed = (letters[1] == '~');
            it.overdue = 1;
            it.value = str("192.0.2.1:80 down");
            break;

        case '=':
            it.ephemeral = 0;
            break;

        default:
            letters--;
        }

        letters++;
        items[n++] = it;
    }

    list(f, items, n, flags);
}


static void
outage(const char *before, const char *after)
{
    listing(before, 0);
    listing(after, NGX_REGISTRY_AFTER_LOSS);
}


static void
store(ngx_registry_item_t it)
{
    assert_int_equal(ngx_registry_mirror_put(&f->mirror, &it, 0), NGX_OK);
    (void) contents(f);
}


/* one by one, with verdicts in between */

static void
expire(const char *letters)
{
    for ( /* void */ ; *letters; letters++) {
        del(f, (char *) leased(*letters).key.data);
        (void) contents(f);
    }
}


/* as the watcher's timer does */

static void
pass(ngx_msec_t time)
{
    (void) contents(f);

    f->mirror.now += time;

    if (ngx_registry_mirror_due(&f->mirror, f->mirror.now)) {
        ngx_registry_mirror_tick(&f->mirror);
    }

    (void) contents(f);

    while (!ngx_queue_empty(&f->mirror.gone)) {
        ngx_registry_member_free(
                      ngx_registry_member_of(ngx_queue_head(&f->mirror.gone)));
    }
}


static const char *
serving(void)
{
    int                    letter;
    char                  *p;
    ngx_registry_row_t    *row;
    ngx_registry_item_t    it;
    ngx_registry_entry_t  *entry;

    static char            text[LETTERS];

    (void) contents(f);

    for (p = text, letter = 'A'; letter <= 'z'; letter++) {
        it = leased(letter);
        entry = ngx_registry_entry_find(&f->mirror, &it.key);
        row = entry ? entry->members->row : NULL;

        if (row && row->reason == NGX_REGISTRY_ADMITTED
            && row->state == NGX_REGISTRY_UP)
        {
            *p++ = (char) letter;
        }
    }

    *p = '\0';

    return text;
}


#define assert_serving(letters)  assert_string_equal(serving(), letters)
#define assert_holding(why)      assert_int_equal(f->mirror.holding, why)


static void
check(const char *letters, ngx_uint_t health)
{
    (void) contents(f);

    for ( /* void */ ; *letters; letters++) {
        assert_non_null(targets[(int) *letters]);
        ngx_registry_mirror_checked(targets[(int) *letters], health);
    }
}


static void
restart(void)
{
    ngx_str_t              file;
    ngx_registry_buf_t     rows, out;
    ngx_registry_policy_t  policy;

    ngx_registry_buf_init(&rows, NGX_REGISTRY_SNAPSHOT_MAX);
    ngx_registry_buf_init(&out, NGX_REGISTRY_SNAPSHOT_MAX);

    assert_int_equal(ngx_registry_snapshot_collect(&f->mirror, &rows), NGX_OK);
    assert_int_equal(ngx_registry_snapshot_encode(&rows, 1, &out), NGX_OK);

    policy = f->policy;

    (void) teardown(NULL);
    (void) setup(NULL);

    f->policy = policy;

    file.data = out.data;
    file.len = out.len;

    assert_null(ngx_registry_snapshot_decode(&file, 1, &f->mirror));

    ngx_registry_buf_free(&rows);
    ngx_registry_buf_free(&out);
}


static void
those_gone_before_the_half_come_back(void **unused)
{
    outage("abcde", "abcde");

    expire("ab");
    assert_serving("cde");
    assert_holding(0);
    assert_int_equal(f->reports[NGX_REGISTRY_LEFT], 2);

    pass(5000);
    expire("c");
    assert_serving("abcde");
    assert_holding(NGX_REGISTRY_HOLD_EXPIRY);
    assert_int_equal(f->reports[NGX_REGISTRY_LEFT], 2);

    pass(HOLD - 1);
    assert_serving("abcde");

    pass(1);
    assert_serving("de");
    assert_holding(0);
    assert_int_equal(f->reports[NGX_REGISTRY_LEFT], 5);
    assert_int_equal(f->reports[NGX_REGISTRY_EXCLUDED], 0);
    assert_int_equal(f->mirror.removed, 3);
}


static void
a_batch_is_held_without_a_gap(void **unused)
{
    outage("ab", "ab");
    assert_serving("ab");

    del(f, "/s/x/a");
    del(f, "/s/x/b");

    assert_serving("ab");
    assert_int_equal(f->reports[NGX_REGISTRY_LEFT], 0);
}


static void
half_is_believed_and_then_forgotten(void **unused)
{
    outage("abcd", "abcd");
    expire("ab");
    assert_serving("cd");

    pass(NGX_REGISTRY_EXPIRY_TIME);
    assert_int_equal(f->mirror.nmembers, 2);
    assert_int_equal(f->mirror.removed, 2);

    expire("cd");
    assert_contents(f, "");
}


static void
the_count_lasts_two_minutes_and_a_hold_outlasts_it(void **unused)
{
    outage("abc", "abc");

    pass(119999);
    expire("ab");
    assert_serving("abc");

    pass(1);
    expire("c");
    assert_serving("ab");

    pass(HOLD - 1);
    assert_contents(f, "");
}


static void
without_an_outage_nothing_is_counted(void **unused)
{
    listing("abc", 0);
    listing("abc", 0);
    expire("abc");
    assert_contents(f, "");
}


static void
each_has_its_own_hold(void **unused)
{
    outage("abcde", "abcde");
    expire("abc");

    pass(20000);
    expire("d");

    pass(10000);
    assert_serving("de");

    pass(20000);
    assert_serving("e");
    assert_holding(0);

    expire("e");
    assert_serving("e");
    assert_holding(NGX_REGISTRY_HOLD_EXPIRY);
}


static void
listings_count_as_events_do(void **unused)
{
    outage("abcde", "abcde");

    listing("b!cde", 0);
    assert_serving("cde");

    listing("b!de", 0);
    assert_serving("abcde");

    pass(HOLD - 1);
    listing("b!de", 0);
    listing("def", 0);
    assert_serving("abcdef");

    pass(1);
    listing("def", 0);
    assert_serving("def");
}


static void
an_empty_listing_is_not_ended_by_the_first_one_back(void **unused)
{
    outage("abc", "abc");
    listing("", 0);
    listing("a", 0);
    assert_serving("abc");
}


static void
missed_beats_count_only_after_an_outage(void **unused)
{
    listing("abc", 0);
    listing("a?b?c?", 0);
    assert_serving("");

    outage("abc", "abc");
    listing("a?bc", 0);
    assert_serving("bc");

    listing("a?b?c", 0);
    assert_serving("abc");

    listing("b?c", 0);
    assert_serving("abc");

    pass(HOLD);
    listing("b?c", 0);
    assert_serving("c");
}


static void
a_guess_counts_only_at_first(void **unused)
{
    outage("abcde", "a~bcde");

    pass(4999);
    listing("a~b~c~de", 0);
    assert_serving("abcde");

    pass(1);
    listing("a~b~c~d~e", 0);
    assert_serving("abce");
}


static void
heartbeats_that_stop_count(void **unused)
{
    ngx_registry_item_t  it;

    f->policy.max_age = 1000;

    it = leased('a');
    it.value = str("1798000000000|192.0.2.97:80");

    list(f, &it, 1, 0);
    list(f, &it, 1, NGX_REGISTRY_AFTER_LOSS);

    pass(1001);
    ngx_registry_mirror_sweep(&f->mirror, f->mirror.now);
    list(f, &it, 1, 0);
    assert_serving("a");

    pass(HOLD);
    assert_contents(f, "/s/x/a!stale");
}


static void
only_leases_that_served_before_are_counted(void **unused)
{
    outage("abcd=e=f!g!h!", "abcd=e=f!g!h!i");
    store(leased('j'));

    expire("deij");
    assert_serving("abc");

    expire("ab");
    assert_serving("abc");
}


static void
down_applies_at_once(void **unused)
{
    ngx_registry_item_t  it;

    outage("abc", "abc");

    it = leased('a');
    it.value = str("192.0.2.97:80 down");

    store(it);
    assert_serving("bc");

    expire("ab");
    assert_serving("bc");
    assert_int_equal(f->mirror.nheld, 1);

    it = leased('b');
    it.value = str("192.0.2.98:80 down");

    store(it);
    assert_serving("c");
    assert_holding(0);
}


static void
a_new_lease_is_believed(void **unused)
{
    ngx_registry_item_t  it;

    outage("abc", "abc");

    it = leased('a');
    it.lease++;

    store(it);
    assert_holding(0);

    expire("bc");
    assert_serving("abc");

    store(leased('b'));
    expire("ab");
    assert_serving("c");

    store(leased('c'));
    assert_holding(0);
}


/* "A" is created before "a", as it would be in a registry that was wiped */

static void
a_new_key_replaces_the_old_for_good(void **unused)
{
    outage("abcde", "abcde");

    /* before the old one goes, after it, and while it is held */

    store(leased('A'));
    expire("ab");
    store(leased('B'));
    expire("ABcd");
    assert_serving("cde");

    store(leased('C'));
    assert_serving("Cde");

    pass(100);
    expire("C");
    assert_serving("de");

    store(leased('D'));
    pass(100);
    assert_holding(0);
}


static void
each_service_is_counted_by_itself_too(void **unused)
{
    f->policy.select = 1;

    outage("abcdefno", "abcdefno");

    expire("ano");
    assert_serving("bcdefno");

    expire("bc");
    assert_serving("abcdefno");
}


static void
stricter_watches_count_nothing(void **unused)
{
    f->policy.hold = 0;

    outage("abc", "abc");
    expire("abc");
    assert_contents(f, "");

    f->policy.hold = HOLD;
    f->policy.leader = 1;

    outage("abc", "abc");
    expire("abc");
    assert_contents(f, "");
}


static void
a_second_outage_goes_on_with_the_count(void **unused)
{
    outage("abcd", "abcd");
    expire("a");

    pass(100000);
    listing("bcd", NGX_REGISTRY_AFTER_LOSS);
    expire("b");

    pass(100000);
    listing("cd", NGX_REGISTRY_AFTER_LOSS);
    expire("c");

    assert_serving("bcd");
}


static void
a_hold_stands_still_in_an_outage(void **unused)
{
    outage("a=b=", "");
    pass(10000);

    f->mirror.outage = 1;

    pass(600000);
    assert_serving("ab");

    ngx_registry_mirror_excuse(&f->mirror, 600000);
    listing("", NGX_REGISTRY_AFTER_LOSS);

    pass(19999);
    assert_serving("ab");

    pass(1);
    assert_serving("");
}


static void
a_restart_goes_on_with_the_count_and_the_hold(void **unused)
{
    outage("abcde", "abcde");
    expire("ab");

    restart();
    assert_serving("cde");

    restart();
    listing("cde", 0);
    assert_serving("cde");

    expire("c");
    assert_serving("abcde");

    store(leased('a'));
    store(leased('b'));

    restart();
    listing("abde", 0);
    assert_serving("abcde");

    pass(HOLD);
    assert_serving("abde");
}


static void
a_snapshot_of_an_outage_is_trusted(void **unused)
{
    listing("abc", 0);
    f->mirror.outage = 1;

    restart();
    listing("c", 0);
    assert_serving("abc");
}


static void
an_older_snapshot_counts_only_what_is_listed(void **unused)
{
    listing("abcdefg", 0);

    restart();
    listing("e!f!g", NGX_REGISTRY_AFTER_LOSS);
    assert_serving("efg");

    pass(NGX_REGISTRY_EXPIRY_TIME);

    restart();
    listing("g", 0);
    expire("g");
    assert_contents(f, "");
}


static void
the_first_listing_of_all_is_counted_after_an_outage(void **unused)
{
    listing("abc!d!e!", NGX_REGISTRY_AFTER_LOSS);
    expire("a");
    assert_serving("b");

    expire("b");
    assert_serving("ab");
}


static void
healthy_members_are_held_until_they_fail(void **unused)
{
    f->policy.hold_healthy = 1;
    f->mirror.tallies = &tallies;

    outage("abc", "abc");
    check("abc", NGX_REGISTRY_PASSING);

    expire("abc");
    pass(100);
    assert_serving("bc");

    check("a", NGX_REGISTRY_PASSING);
    pass(1000000);
    assert_serving("abc");

    check("b", NGX_REGISTRY_FAILING);
    pass(100);
    assert_serving("ac");
    assert_null(targets['b']);

    check("ac", NGX_REGISTRY_FAILING);
    pass(100);
    assert_contents(f, "");
    assert_holding(0);
}


#define test(name)  cmocka_unit_test_setup_teardown(name, setup, teardown)


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        test(those_gone_before_the_half_come_back),
        test(a_batch_is_held_without_a_gap),
        test(half_is_believed_and_then_forgotten),
        test(the_count_lasts_two_minutes_and_a_hold_outlasts_it),
        test(without_an_outage_nothing_is_counted),
        test(each_has_its_own_hold),
        test(listings_count_as_events_do),
        test(an_empty_listing_is_not_ended_by_the_first_one_back),
        test(missed_beats_count_only_after_an_outage),
        test(a_guess_counts_only_at_first),
        test(heartbeats_that_stop_count),
        test(only_leases_that_served_before_are_counted),
        test(down_applies_at_once),
        test(a_new_lease_is_believed),
        test(a_new_key_replaces_the_old_for_good),
        test(each_service_is_counted_by_itself_too),
        test(stricter_watches_count_nothing),
        test(a_second_outage_goes_on_with_the_count),
        test(a_hold_stands_still_in_an_outage),
        test(a_restart_goes_on_with_the_count_and_the_hold),
        test(a_snapshot_of_an_outage_is_trusted),
        test(an_older_snapshot_counts_only_what_is_listed),
        test(the_first_listing_of_all_is_counted_after_an_outage),
        test(healthy_members_are_held_until_they_fail)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
