
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_budget.h>
#include <net/ngx_registry_io.h>


static ngx_int_t ngx_registry_io_set(ngx_event_t *ev, ngx_int_t event,
    ngx_uint_t wanted);
static void ngx_registry_io_handler(ngx_event_t *ev);


ngx_int_t
ngx_registry_io_watch(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t events)
{
    const char        *cause;
    ngx_connection_t  *c;

    if (io->connection && io->connection->fd != fd) {
        ngx_registry_io_stop(io);
    }

    c = io->connection;

    io->error = "cannot wait for the socket";

    if (c == NULL) {
        cause = ngx_registry_budget_admit(fd);

        if (cause) {
            io->error = cause;
            ngx_set_errno(NGX_EMFILE);
            return NGX_ERROR;
        }

        c = ngx_get_connection(fd, io->log);
        if (c == NULL) {
            return NGX_ERROR;
        }

        c->shared = 1;
        c->data = io;

        c->read->handler = ngx_registry_io_handler;
        c->read->log = io->log;
        c->write->handler = ngx_registry_io_handler;
        c->write->log = io->log;

        io->connection = c;
    }

    if (ngx_registry_io_set(c->read, NGX_READ_EVENT,
                            events & NGX_REGISTRY_IO_READ)
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_registry_io_set(c->write, NGX_WRITE_EVENT,
                               events & NGX_REGISTRY_IO_WRITE);
}


static ngx_int_t
ngx_registry_io_set(ngx_event_t *ev, ngx_int_t event, ngx_uint_t wanted)
{
    if (wanted && !ev->active) {
        return ngx_add_event(ev, event, NGX_LEVEL_EVENT);
    }

    if (!wanted && ev->active) {
        return ngx_del_event(ev, event, 0);
    }

    return NGX_OK;
}


void
ngx_registry_io_stop(ngx_registry_io_t *io)
{
    ngx_uint_t         flags;
    ngx_connection_t  *c;

    c = io->connection;

    if (c == NULL) {
        return;
    }

    io->connection = NULL;

    /* the kernel has forgotten a closed descriptor, and would refuse */

    flags = (fcntl(c->fd, F_GETFD) == -1) ? NGX_CLOSE_EVENT : 0;

    if (c->read->active) {
        (void) ngx_del_event(c->read, NGX_READ_EVENT, flags);
    }

    if (c->write->active) {
        (void) ngx_del_event(c->write, NGX_WRITE_EVENT, flags);
    }

    ngx_close_connection(c);
}


static void
ngx_registry_io_handler(ngx_event_t *ev)
{
    ngx_connection_t   *c;
    ngx_registry_io_t  *io;

    c = ev->data;
    io = c->data;

    io->handler(io, c->fd,
                ev->write ? NGX_REGISTRY_IO_WRITE : NGX_REGISTRY_IO_READ);
}


void
ngx_registry_timer_fill(ngx_event_t *ev, ngx_event_handler_pt handler,
    void *data, ngx_log_t *log)
{
    ev->handler = handler;
    ev->data = data;
    ev->log = log;
    ev->cancelable = 1;
}


void
ngx_registry_timer_set(ngx_event_t *ev, ngx_msec_t delay)
{
    if (ev->timer_set) {
        ngx_del_timer(ev);
    }

    ngx_add_timer(ev, delay);
}


void
ngx_registry_timer_stop(ngx_event_t *ev)
{
    if (ev->timer_set) {
        ngx_del_timer(ev);
    }

    if (ev->posted) {
        ngx_delete_posted_event(ev);
    }
}
