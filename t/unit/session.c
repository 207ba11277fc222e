
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_session.h>

#include <setjmp.h>
#include <cmocka.h>


#define CONNECTING    NGX_REGISTRY_CONNECTING
#define CONNECTED     NGX_REGISTRY_CONNECTED
#define SUSPENDED     NGX_REGISTRY_SUSPENDED
#define DISCONNECTED  NGX_REGISTRY_DISCONNECTED
#define STOPPED       NGX_REGISTRY_STOPPED


static void
every_state_and_event(void **unused)
{
    ngx_uint_t  state, event;

    static const ngx_registry_state_e
        expected[NGX_REGISTRY_STATES][NGX_REGISTRY_SESSION_EVENTS] =
    {
        /* contact   error         silence       timeout       stop */
        { CONNECTED, SUSPENDED,    SUSPENDED,    DISCONNECTED, STOPPED },
        { CONNECTED, SUSPENDED,    SUSPENDED,    DISCONNECTED, STOPPED },
        { CONNECTED, SUSPENDED,    SUSPENDED,    DISCONNECTED, STOPPED },
        { CONNECTED, DISCONNECTED, DISCONNECTED, DISCONNECTED, STOPPED },
        { STOPPED,   STOPPED,      STOPPED,      STOPPED,      STOPPED }
    };

    for (state = 0; state < NGX_REGISTRY_STATES; state++) {
        for (event = 0; event < NGX_REGISTRY_SESSION_EVENTS; event++) {
            assert_int_equal(ngx_registry_session_next(state, event),
                             expected[state][event]);
        }
    }
}


static void
silence_counts_in_halves(void **unused)
{
    assert_int_equal(ngx_registry_session_age(CONNECTED, 499, 1000), CONNECTED);
    assert_int_equal(ngx_registry_session_age(CONNECTED, 500, 1000), SUSPENDED);
    assert_int_equal(ngx_registry_session_age(SUSPENDED, 999, 1000), SUSPENDED);
    assert_int_equal(ngx_registry_session_age(SUSPENDED, 0, 1000), SUSPENDED);
    assert_int_equal(ngx_registry_session_age(CONNECTING, 1000, 1000),
                     DISCONNECTED);
    assert_int_equal(ngx_registry_session_age(STOPPED, 1000, 1000), STOPPED);
}


static void
clocks_may_differ_and_wrap(void **unused)
{
    assert_int_equal(ngx_registry_elapsed(100, 104), 0);
    assert_int_equal(ngx_registry_elapsed(3, (ngx_msec_t) -2), 5);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(every_state_and_event),
        cmocka_unit_test(silence_counts_in_halves),
        cmocka_unit_test(clocks_may_differ_and_wrap)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
