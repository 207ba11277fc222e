
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_ledger.h>

#include <setjmp.h>
#include <cmocka.h>


#define TTL  10000

#define asks(operation)                                                       \
    assert_int_equal(ngx_registry_round_next(&watcher),                       \
                     NGX_REGISTRY_OP_##operation)

#define step(operation, result)                                               \
    do { asks(operation); answer(NGX_REGISTRY_##result); } while (0)


static ngx_registry_ledger_t  ledger;
static ngx_registry_round_t   watcher;
static ngx_msec_t             now;
static int64_t                term;

static ngx_registry_line_t  lines[] = {
    { .id = 1, .name = ngx_string("boss"), .path = ngx_string("/boss"),
      .host = ngx_string("old") },
    { .id = 3, .path = ngx_string("/fleet"), .host = ngx_string("old") },
    { .id = 5, .name = ngx_string("boss"), .path = ngx_string("/boss"),
      .host = ngx_string("new") },
    { .id = 7, .path = ngx_string("/fleet"), .host = ngx_string("new") },
    { .id = 9, .path = ngx_string("/fleet") }
};


/* a new watcher, whose configuration has these lines */

static void
start(ngx_uint_t first, ngx_uint_t n)
{
    ngx_memzero(&watcher, sizeof(watcher));

    watcher.ledger = &ledger;
    watcher.lines = &lines[first];
    watcher.nlines = n;
    watcher.trust = 90;
    watcher.accepting = 1;

    ngx_registry_round_begin(&watcher);
}


static void
answer(ngx_registry_answer_e what)
{
    ngx_registry_outcome_t  outcome = {
        .answer = what, .sent = now, .term = term,
        .ticket = { .id = 1, .ttl = TTL }
    };

    ngx_registry_round_apply(&watcher, &outcome);
}


static int64_t
reign(ngx_msec_t time)
{
    int64_t     result;
    ngx_msec_t  deadline;

    result = ngx_registry_ledger_reign(&ledger, &lines[0], &deadline);

    return ngx_registry_before(time, deadline) ? result : 0;
}


static int
blank(void **state)
{
    ngx_memzero(&ledger, sizeof(ledger));

    now = 1000;
    term = 7;

    return 0;
}


/* leads, is announced, and has begun the next round */

static int
leading(void **state)
{
    (void) blank(state);

    start(0, 2);

    step(OPEN, DONE);
    step(READ, ABSENT);
    step(CREATE, DONE);
    assert_int_equal(reign(now), 0);
    step(READ, LEADING);
    step(READ, ABSENT);
    step(CREATE, DONE);
    step(READ, OWNED);
    asks(NONE);

    ngx_registry_round_begin(&watcher);

    return 0;
}


static void
the_deadline_runs_from_the_renewal(void **state)
{
    assert_int_equal(reign(9999), 7);
    assert_int_equal(reign(10000), 0);

    now = 3000;
    step(RENEW, DONE);
    assert_int_equal(reign(10000), 0);

    now = 8000;
    step(READ, LEADING);
    assert_int_equal(reign(11999), 7);
    assert_int_equal(reign(12000), 0);
}


static void
any_other_read_deposes(void **state)
{
    ngx_registry_answer_e  what;

    for (what = NGX_REGISTRY_REFUSED; what < NGX_REGISTRY_LEADING; what++) {
        (void) leading(state);

        step(RENEW, DONE);
        asks(READ);
        answer(what);

        assert_int_equal(reign(now), 0);
    }
}


static void
an_expired_session_is_replaced(void **state)
{
    step(RENEW, EXPIRED);
    assert_int_equal(reign(now), 0);

    start(0, 2);
    asks(OPEN);
}


static void
lingering_entries_are_removed_first(void **state)
{
    watcher.lingers = 1;

    step(RENEW, EXPIRED);
    assert_int_equal(reign(now), 0);

    start(0, 2);
    step(END, DONE);
    asks(OPEN);
}


static void
a_new_watcher_goes_on(void **state)
{
    start(0, 2);
    assert_int_equal(reign(now), 7);

    step(RENEW, DONE);
    step(READ, LEADING);
    step(READ, OWNED);
    asks(NONE);
}


static void
changed_lines_are_replaced_in_order(void **state)
{
    start(2, 2);
    assert_int_equal(reign(now), 0);

    step(RENEW, DONE);

    step(READ, LEADING);
    assert_true(watcher.post->election && !watcher.post->line);
    assert_int_equal(reign(now), 0);
    step(REMOVE, DONE);

    step(READ, OWNED);
    assert_int_equal(watcher.post->line, 5);
    step(READ, OWNED);
    assert_int_equal(watcher.post->line, 7);

    step(READ, OWNED);
    step(REMOVE, DONE);
    asks(NONE);
}


static void
a_foreign_entry_is_not_touched(void **state)
{
    ngx_uint_t  serial;

    step(RENEW, DONE);
    step(READ, LEADING);

    asks(READ);
    serial = watcher.post->serial;
    answer(NGX_REGISTRY_FOREIGN);

    assert_int_not_equal(watcher.post->serial, serial);
    asks(NONE);

    start(0, 1);

    step(RENEW, DONE);
    step(READ, LEADING);
    step(READ, FOREIGN);
    asks(NONE);
}


/* how often one announcement is created in a session, in 100 rounds at most */

static ngx_uint_t
creations(ngx_registry_answer_e created, ngx_registry_answer_e then,
    ngx_registry_answer_e later)
{
    ngx_uint_t             i, n, serial;
    ngx_registry_op_e      op;
    ngx_registry_answer_e  read;

    (void) blank(NULL);

    n = 0;
    serial = 0;

    for (i = 0; i < 100; i++) {
        start(1, 1);
        read = later;

        while ((op = ngx_registry_round_next(&watcher))) {

            if (op == NGX_REGISTRY_OP_END) {
                return n;
            }

            if (op == NGX_REGISTRY_OP_CREATE) {
                n++;
                serial = watcher.post->serial;
                read = then;
                answer(created);

            } else if (op == NGX_REGISTRY_OP_READ) {
                answer(serial == watcher.post->serial ? read
                                                      : NGX_REGISTRY_ABSENT);
            } else {
                answer(NGX_REGISTRY_DONE);
            }
        }
    }

    return n;
}


static void
no_answers_make_a_flood(void **state)
{
    ngx_registry_answer_e  then, later;

    for (then = NGX_REGISTRY_ABSENT; then <= NGX_REGISTRY_OWNED; then++) {
        for (later = NGX_REGISTRY_ABSENT; later <= NGX_REGISTRY_OWNED; later++)
        {
            assert_in_range(creations(NGX_REGISTRY_DONE, then, later), 1, 16);
        }
    }

    assert_int_equal(creations(NGX_REGISTRY_DONE, NGX_REGISTRY_FOREIGN,
                               NGX_REGISTRY_FOREIGN), 2);

    /* a refusal leaves nothing behind, and is no reason to end the session */

    assert_int_equal(creations(NGX_REGISTRY_REFUSED, NGX_REGISTRY_ABSENT,
                               NGX_REGISTRY_ABSENT), 100);
}


static void
a_refused_removal_ends_the_session(void **state)
{
    start(1, 1);

    step(RENEW, DONE);
    step(READ, LEADING);
    step(REMOVE, REFUSED);
    asks(END);
}


static void
leaving_deposes_before_it_asks(void **state)
{
    step(RENEW, DONE);
    asks(READ);

    ngx_registry_round_resign(&watcher, 1);
    assert_int_equal(reign(now), 0);

    answer(NGX_REGISTRY_LEADING);
    assert_int_equal(reign(now), 0);

    step(END, DONE);

    ngx_registry_round_begin(&watcher);
    asks(NONE);
}


static void
a_blind_end_follows_confirmed_removals(void **state)
{
    watcher.blind = 1;

    ngx_registry_round_resign(&watcher, 1);

    step(RENEW, DONE);
    step(READ, LEADING);
    step(REMOVE, DONE);
    step(READ, OWNED);
    step(REMOVE, DONE);
    asks(END);
}


static void
an_unanswered_creation_is_withdrawn_with_its_session(void **state)
{
    start(0, 1);

    step(OPEN, DONE);
    step(READ, ABSENT);
    asks(CREATE);

    start(1, 1);
    asks(END);
}


static void
creation_waits_for_workers_and_an_address(void **state)
{
    start(4, 1);

    step(OPEN, DONE);
    step(LOCATE, REFUSED);
    step(READ, ABSENT);
    asks(NONE);

    ledger.local.len = 1;

    start(4, 1);
    watcher.accepting = 0;

    step(RENEW, DONE);
    step(READ, ABSENT);
    asks(NONE);

    start(4, 1);

    step(RENEW, DONE);
    step(READ, ABSENT);
    step(CREATE, DONE);
    step(READ, ABSENT);
    asks(NONE);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test_setup(the_deadline_runs_from_the_renewal, leading),
        cmocka_unit_test(any_other_read_deposes),
        cmocka_unit_test_setup(an_expired_session_is_replaced, leading),
        cmocka_unit_test_setup(lingering_entries_are_removed_first, leading),
        cmocka_unit_test_setup(a_new_watcher_goes_on, leading),
        cmocka_unit_test_setup(changed_lines_are_replaced_in_order, leading),
        cmocka_unit_test_setup(a_foreign_entry_is_not_touched, leading),
        cmocka_unit_test(no_answers_make_a_flood),
        cmocka_unit_test_setup(a_refused_removal_ends_the_session, leading),
        cmocka_unit_test_setup(leaving_deposes_before_it_asks, leading),
        cmocka_unit_test_setup(a_blind_end_follows_confirmed_removals, leading),
        cmocka_unit_test_setup(
                 an_unanswered_creation_is_withdrawn_with_its_session, blank),
        cmocka_unit_test_setup(creation_waits_for_workers_and_an_address, blank)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
