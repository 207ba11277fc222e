
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_session.h>


const ngx_str_t  ngx_registry_state_names[NGX_REGISTRY_STATES] = {
    ngx_string("connecting"),
    ngx_string("connected"),
    ngx_string("suspended"),
    ngx_string("disconnected"),
    ngx_string("stopped")
};


ngx_registry_state_e
ngx_registry_session_next(ngx_registry_state_e state,
    ngx_registry_session_event_e event)
{
    if (state == NGX_REGISTRY_STOPPED) {
        return state;
    }

    switch (event) {

    case NGX_REGISTRY_ON_CONTACT:
        return NGX_REGISTRY_CONNECTED;

    case NGX_REGISTRY_ON_ERROR:
    case NGX_REGISTRY_ON_SILENCE:
        return (state == NGX_REGISTRY_DISCONNECTED) ? state
                                                    : NGX_REGISTRY_SUSPENDED;

    case NGX_REGISTRY_ON_TIMEOUT:
        return NGX_REGISTRY_DISCONNECTED;

    default: /* NGX_REGISTRY_ON_STOP */
        return NGX_REGISTRY_STOPPED;
    }
}


ngx_registry_state_e
ngx_registry_session_age(ngx_registry_state_e state, ngx_msec_t silence,
    ngx_msec_t timeout)
{
    if (silence >= timeout) {
        return ngx_registry_session_next(state, NGX_REGISTRY_ON_TIMEOUT);
    }

    if (silence >= timeout / 2) {
        return ngx_registry_session_next(state, NGX_REGISTRY_ON_SILENCE);
    }

    return state;
}
