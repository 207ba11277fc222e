
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_exchange.h>


#define NGX_REGISTRY_EXCHANGE_TIMEOUT  3000

/* each message comes after its length, and begins with its id */
#define NGX_REGISTRY_EXCHANGE_PREFIX   2
#define NGX_REGISTRY_EXCHANGE_MAX      (NGX_REGISTRY_EXCHANGE_PREFIX + 65535)


typedef struct {
    ngx_registry_exchange_pt   handler;
    void                      *data;

    ngx_socket_t               fd;
    ngx_registry_io_t          io;
    ngx_event_t                timer;
    const char                *error;      /* for the timer to report */

    ngx_registry_buf_t         out;
    size_t                     sent;
    ngx_registry_buf_t         in;
} ngx_registry_exchange_t;


static const char *ngx_registry_exchange_connect(ngx_registry_exchange_t *ex,
    ngx_addr_t *server);
static void ngx_registry_exchange_ready(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready);
static ngx_int_t ngx_registry_exchange_send(ngx_registry_exchange_t *ex);
static ngx_int_t ngx_registry_exchange_read(ngx_registry_exchange_t *ex);
static void ngx_registry_exchange_end(ngx_event_t *ev);


ngx_int_t
ngx_registry_exchange(ngx_addr_t *server, ngx_str_t *message,
    ngx_registry_exchange_pt handler, void *data, ngx_log_t *log)
{
    uint16_t                  len;
    ngx_registry_exchange_t  *ex;

    ex = ngx_calloc(sizeof(ngx_registry_exchange_t), log);
    if (ex == NULL) {
        return NGX_ERROR;
    }

    ex->handler = handler;
    ex->data = data;
    ex->fd = (ngx_socket_t) -1;

    ex->io.handler = ngx_registry_exchange_ready;
    ex->io.data = ex;
    ex->io.log = log;

    ngx_registry_buf_init(&ex->out, NGX_REGISTRY_EXCHANGE_MAX);
    ngx_registry_buf_init(&ex->in, NGX_REGISTRY_EXCHANGE_MAX);
    ngx_registry_timer_init(&ex->timer, ngx_registry_exchange_end, ex, log);

    len = htons((uint16_t) message->len);

    (void) ngx_registry_buf_append(&ex->out, &len, sizeof(len));
    (void) ngx_registry_buf_append(&ex->out, message->data, message->len);

    ex->error = ex->out.failed ? "out of memory"
                               : ngx_registry_exchange_connect(ex, server);
    if (ex->error) {
        ngx_post_event(&ex->timer, &ngx_posted_events);
        return NGX_OK;
    }

    ex->error = "the answer needs TCP, which timed out";

    ngx_registry_timer_set(&ex->timer, NGX_REGISTRY_EXCHANGE_TIMEOUT);

    return NGX_OK;
}


static const char *
ngx_registry_exchange_connect(ngx_registry_exchange_t *ex, ngx_addr_t *server)
{
    ex->fd = ngx_socket(server->sockaddr->sa_family, SOCK_STREAM, 0);

    if (ex->fd == (ngx_socket_t) -1 || ngx_nonblocking(ex->fd) == -1) {
        return "the answer needs TCP, and no socket could be opened";
    }

    if (connect(ex->fd, server->sockaddr, server->socklen) == -1
        && ngx_socket_errno != NGX_EINPROGRESS)
    {
        return "the answer needs TCP, which could not connect";
    }

    return (ngx_registry_io_watch(&ex->io, ex->fd, NGX_REGISTRY_IO_WRITE)
            == NGX_OK)
           ? NULL : ex->io.error;
}


static void
ngx_registry_exchange_ready(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready)
{
    ngx_registry_exchange_t *ex = io->data;

    ngx_int_t  rc;

    rc = (ex->sent < ex->out.len) ? ngx_registry_exchange_send(ex)
                                  : ngx_registry_exchange_read(ex);
    if (rc != NGX_AGAIN) {
        ngx_registry_exchange_end(&ex->timer);
    }
}


static ngx_int_t
ngx_registry_exchange_send(ngx_registry_exchange_t *ex)
{
    ssize_t  n;

    n = send(ex->fd, ex->out.data + ex->sent, ex->out.len - ex->sent, 0);

    if (n == -1 && ngx_socket_errno != NGX_EAGAIN) {
        ex->error = "the answer needs TCP, which could not connect";
        return NGX_ERROR;
    }

    ex->sent += ngx_max(n, 0);

    if (ex->sent == ex->out.len
        && ngx_registry_io_watch(&ex->io, ex->fd, NGX_REGISTRY_IO_READ)
           != NGX_OK)
    {
        ex->error = ex->io.error;
        return NGX_ERROR;
    }

    return NGX_AGAIN;
}


static ngx_int_t
ngx_registry_exchange_read(ngx_registry_exchange_t *ex)
{
    size_t    size;
    u_char   *p;
    ssize_t   n;

    for ( ;; ) {
        size = NGX_REGISTRY_EXCHANGE_PREFIX;

        if (ex->in.len >= NGX_REGISTRY_EXCHANGE_PREFIX) {
            size += ex->in.data[0] << 8 | ex->in.data[1];
        }

        if (ex->in.len == size) {
            break;
        }

        p = ngx_registry_buf_reserve(&ex->in, size - ex->in.len);
        if (p == NULL) {
            ex->error = "out of memory";
            return NGX_ERROR;
        }

        n = recv(ex->fd, p, size - ex->in.len, 0);

        if (n == -1 && ngx_socket_errno == NGX_EAGAIN) {
            return NGX_AGAIN;
        }

        if (n <= 0) {
            ex->error = "the answer needs TCP, which the server closed early";
            return NGX_ERROR;
        }

        ex->in.len += n;
    }

    if (size < NGX_REGISTRY_EXCHANGE_PREFIX + 2
        || ngx_memcmp(ex->in.data + NGX_REGISTRY_EXCHANGE_PREFIX,
                      ex->out.data + NGX_REGISTRY_EXCHANGE_PREFIX, 2)
           != 0)
    {
        ex->error = "the reply over TCP is not to the question";
        return NGX_ERROR;
    }

    ex->error = NULL;

    return NGX_OK;
}


static void
ngx_registry_exchange_end(ngx_event_t *ev)
{
    ngx_registry_exchange_t *ex = ev->data;

    ngx_str_t  reply;

    ngx_registry_timer_stop(&ex->timer);
    ngx_registry_io_stop(&ex->io);

    if (ex->fd != (ngx_socket_t) -1) {
        (void) ngx_close_socket(ex->fd);
    }

    ngx_str_null(&reply);

    if (ex->error == NULL) {
        reply.data = ex->in.data + NGX_REGISTRY_EXCHANGE_PREFIX;
        reply.len = ex->in.len - NGX_REGISTRY_EXCHANGE_PREFIX;
    }

    ex->handler(ex->data, &reply, ex->error);

    ngx_registry_buf_free(&ex->out);
    ngx_registry_buf_free(&ex->in);
    ngx_free(ex);
}
