
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_IO_H_INCLUDED_
#define _NGX_REGISTRY_IO_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_event.h>


/* a library's descriptor in nginx's event loop, level-triggered */


#define NGX_REGISTRY_IO_READ   1
#define NGX_REGISTRY_IO_WRITE  2


typedef struct ngx_registry_io_s  ngx_registry_io_t;

/* it may change, stop or free the io */
typedef void (*ngx_registry_io_pt)(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready);

struct ngx_registry_io_s {
    ngx_registry_io_pt   handler;
    void                *data;
    ngx_log_t           *log;
    ngx_connection_t    *connection;
    const char          *error;         /* why the last watch failed */
};


/* sets what to wait for; another descriptor replaces the last one */
ngx_int_t ngx_registry_io_watch(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t events);

/*
 * Forgets the descriptor without closing it.  If the library has closed it
 * already, call this before anything else can open another.
 */
void ngx_registry_io_stop(ngx_registry_io_t *io);

/*
 * Prepares a zeroed event as a cancelable timer, or for posting.  A debug log
 * reads "fd" from a timer's data, as if from a connection: ngx_event_ident().
 */

#define ngx_registry_timer_init(ev, handler, data, log)                       \
    do {                                                                      \
        _Static_assert(sizeof(*(data)) >= offsetof(ngx_connection_t, fd)      \
                                          + sizeof(ngx_socket_t),             \
                       "a timer's data is too small for a debug log");        \
        ngx_registry_timer_fill(ev, handler, data, log);                      \
    } while (0)

void ngx_registry_timer_fill(ngx_event_t *ev, ngx_event_handler_pt handler,
    void *data, ngx_log_t *log);

/* unlike ngx_add_timer(), it also moves a timer by a few milliseconds */
void ngx_registry_timer_set(ngx_event_t *ev, ngx_msec_t delay);

/* takes it out of the timers and the posted events */
void ngx_registry_timer_stop(ngx_event_t *ev);


#endif /* _NGX_REGISTRY_IO_H_INCLUDED_ */
