
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_THREAD_H_INCLUDED_
#define _NGX_REGISTRY_THREAD_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>

#include <pthread.h>


/* signals must wake the event loop, so the thread takes none */

static ngx_inline ngx_err_t
ngx_registry_thread_start(pthread_t *thread, void *(*run)(void *data),
    void *data)
{
    sigset_t   all, old;
    ngx_err_t  err;

    (void) sigfillset(&all);

    (void) pthread_sigmask(SIG_SETMASK, &all, &old);
    err = pthread_create(thread, NULL, run, data);
    (void) pthread_sigmask(SIG_SETMASK, &old, NULL);

    return err;
}


#endif /* _NGX_REGISTRY_THREAD_H_INCLUDED_ */
