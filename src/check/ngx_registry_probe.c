
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <check/ngx_registry_probe.h>
#include <net/ngx_registry_budget.h>
#include <net/ngx_registry_io.h>

#include <ngx_event_connect.h>


#define NGX_REGISTRY_PROBE_POOL   4096
#define NGX_REGISTRY_PROBE_HEAD   2048

/* so much of a reply is read, lest closing on it should reset the server */
#define NGX_REGISTRY_PROBE_DRAIN  (64 * 1024)


struct ngx_registry_probe_s {
    ngx_registry_check_t   *check;
    ngx_registry_probe_pt   handler;
    void                   *data;

    ngx_pool_t             *pool;
    ngx_peer_connection_t   peer;
    ngx_sockaddr_t          sockaddr;
    ngx_str_t               host;
    ngx_str_t               request;   /* what is yet to be sent */

    /* nginx logs each failure of a connection; the caller logs changes */
    ngx_log_t               log;

    ngx_event_t             end;
    ngx_int_t               result;
    ngx_str_t               cause;
    u_char                  text[128];

    size_t                  received;
    size_t                  len;
    u_char                  head[NGX_REGISTRY_PROBE_HEAD];

    unsigned                connected:1;
    unsigned                decided:1;
};


static void ngx_registry_probe_address(ngx_registry_probe_t *probe,
    ngx_registry_target_t *target);
static ngx_int_t ngx_registry_probe_request(ngx_registry_probe_t *probe,
    ngx_registry_target_t *target);
static void ngx_registry_probe_connect(ngx_registry_probe_t *probe);
static void ngx_registry_probe_handler(ngx_event_t *ev);
static void ngx_registry_probe_connected(ngx_registry_probe_t *probe);
#if (NGX_SSL)
static void ngx_registry_probe_ssl(ngx_registry_probe_t *probe);
static void ngx_registry_probe_handshaked(ngx_connection_t *c);
#endif
static void ngx_registry_probe_exchange(ngx_registry_probe_t *probe);
static void ngx_registry_probe_parse(ngx_registry_probe_t *probe);
static void ngx_cdecl ngx_registry_probe_decide(ngx_registry_probe_t *probe,
    ngx_int_t result, ngx_err_t err, const char *fmt, ...);
static void ngx_registry_probe_end(ngx_event_t *ev);


#define ngx_registry_probe_finish(probe)                                      \
    ngx_post_event(&(probe)->end, &ngx_posted_events)


ngx_registry_probe_t *
ngx_registry_probe_start(ngx_registry_check_t *check,
    ngx_registry_target_t *target, ngx_registry_probe_pt handler, void *data)
{
    ngx_pool_t            *pool;
    ngx_registry_probe_t  *probe;

    probe = ngx_calloc(sizeof(ngx_registry_probe_t), ngx_cycle->log);
    if (probe == NULL) {
        return NULL;
    }

    pool = ngx_create_pool(NGX_REGISTRY_PROBE_POOL, ngx_cycle->log);
    if (pool == NULL) {
        ngx_free(probe);
        return NULL;
    }

    probe->check = check;
    probe->handler = handler;
    probe->data = data;
    probe->pool = pool;
    probe->log = *ngx_cycle->log;
    probe->log.log_level = NGX_LOG_EMERG;

    ngx_registry_timer_init(&probe->end, ngx_registry_probe_end, probe,
                            ngx_cycle->log);
    ngx_registry_probe_address(probe, target);

    if (check->http && ngx_registry_probe_request(probe, target) != NGX_OK) {
        ngx_registry_probe_cancel(probe);
        return NULL;
    }

    ngx_registry_timer_set(&probe->end, check->timeout);
    ngx_registry_probe_connect(probe);

    return probe;
}


static void
ngx_registry_probe_address(ngx_registry_probe_t *probe,
    ngx_registry_target_t *target)
{
    ngx_sockaddr_t  *sa;

    sa = &probe->sockaddr;

    if (target->ip.version == 4) {
        sa->sockaddr_in.sin_family = AF_INET;
        ngx_memcpy(&sa->sockaddr_in.sin_addr, target->ip.bytes, 4);
        probe->peer.socklen = sizeof(struct sockaddr_in);

#if (NGX_HAVE_INET6)
    } else {
        sa->sockaddr_in6.sin6_family = AF_INET6;
        ngx_memcpy(&sa->sockaddr_in6.sin6_addr, target->ip.bytes, 16);
        probe->peer.socklen = sizeof(struct sockaddr_in6);
#endif
    }

    ngx_inet_set_port(&sa->sockaddr, probe->check->port ? probe->check->port
                                                        : target->port);

    probe->peer.sockaddr = &sa->sockaddr;
    probe->peer.name = &probe->host;
    probe->peer.get = ngx_event_get_peer;
    probe->peer.log = &probe->log;
}


static ngx_int_t
ngx_registry_probe_request(ngx_registry_probe_t *probe,
    ngx_registry_target_t *target)
{
    u_char                *p;
    ngx_registry_ip_t      ip;
    ngx_registry_check_t  *check;

    check = probe->check;

    p = ngx_pnalloc(probe->pool, check->uri.len + 2 * NGX_REGISTRY_ADDRESS_LEN
                                 + 128);
    if (p == NULL) {
        return NGX_ERROR;
    }

    /* the name for TLS, unless it is an IP address */

    probe->host = check->host.len ? check->host : target->host;
    probe->request.data = ngx_sprintf(p, "%V%Z", &probe->host);
    probe->host.data = p;

    if (ngx_registry_ip_parse(&probe->host, &ip) == NGX_OK) {
        probe->host.len = 0;
    }

    p = ngx_sprintf(probe->request.data, "GET %V HTTP/1.1" CRLF "Host: ",
                    &check->uri);

    if (check->host.len) {
        p = ngx_cpymem(p, check->host.data, check->host.len);

    } else {
        p = ngx_sprintf(p, (!target->named && target->ip.version == 6)
                           ? "[%V]:%d" : "%V:%d",
                        &target->host,
                        (int) ngx_inet_get_port(probe->peer.sockaddr));
    }

    p = ngx_sprintf(p, CRLF "User-Agent: nginx-registry-check" CRLF
                       "Connection: close" CRLF CRLF);

    probe->request.len = p - probe->request.data;

    return NGX_OK;
}


static void
ngx_registry_probe_connect(ngx_registry_probe_t *probe)
{
    ngx_int_t          rc;
    ngx_err_t          err;
    const char        *cause;
    ngx_connection_t  *c;

    cause = ngx_registry_budget_admit((ngx_socket_t) -1);

    if (cause) {
        ngx_registry_probe_decide(probe, NGX_ERROR, 0, "%s", cause);
        ngx_registry_probe_finish(probe);
        return;
    }

    rc = ngx_event_connect_peer(&probe->peer);

    if (rc != NGX_OK && rc != NGX_AGAIN) {
        err = ngx_socket_errno;

        if (err == EADDRNOTAVAIL || err == NGX_EAGAIN) {
            rc = NGX_ERROR;

        } else if (err == EAFNOSUPPORT) {
            rc = NGX_DECLINED;
        }

        probe->peer.connection = NULL;

        ngx_registry_probe_decide(probe, rc, err, "no connection");
        ngx_registry_probe_finish(probe);
        return;
    }

    c = probe->peer.connection;

    c->data = probe;
    c->pool = probe->pool;
    c->read->handler = ngx_registry_probe_handler;
    c->write->handler = ngx_registry_probe_handler;

    if (rc == NGX_OK) {
        ngx_registry_probe_connected(probe);
    }
}


static void
ngx_registry_probe_handler(ngx_event_t *ev)
{
    ngx_connection_t      *c;
    ngx_registry_probe_t  *probe;

    c = ev->data;
    probe = c->data;

    if (probe->end.posted) {
        return;
    }

    if (probe->connected) {
        ngx_registry_probe_exchange(probe);

    } else {
        ngx_registry_probe_connected(probe);
    }
}


static void
ngx_registry_probe_connected(ngx_registry_probe_t *probe)
{
    int        err;
    socklen_t  len;

    probe->connected = 1;

    err = 0;
    len = sizeof(int);

    if (getsockopt(probe->peer.connection->fd, SOL_SOCKET, SO_ERROR, &err, &len)
        == -1)
    {
        err = ngx_socket_errno;
    }

    if (err || !probe->check->http) {
        ngx_registry_probe_decide(probe, err ? NGX_DECLINED : NGX_OK, err,
                                  "no connection");
        ngx_registry_probe_finish(probe);
        return;
    }

#if (NGX_SSL)

    if (probe->check->ssl) {
        ngx_registry_probe_ssl(probe);
        return;
    }

#endif

    ngx_registry_probe_exchange(probe);
}


#if (NGX_SSL)

static void
ngx_registry_probe_ssl(ngx_registry_probe_t *probe)
{
    ngx_connection_t  *c;

    c = probe->peer.connection;

    if (ngx_ssl_create_connection(&probe->check->context, c, NGX_SSL_CLIENT)
        != NGX_OK
        || (probe->host.len
            && SSL_set_tlsext_host_name(c->ssl->connection,
                                        (char *) probe->host.data)
               == 0))
    {
        ngx_registry_probe_decide(probe, NGX_ERROR, 0, "TLS could not start");
        ngx_registry_probe_finish(probe);
        return;
    }

    if (ngx_ssl_handshake(c) == NGX_AGAIN) {
        c->ssl->handler = ngx_registry_probe_handshaked;
        return;
    }

    ngx_registry_probe_handshaked(c);
}


static void
ngx_registry_probe_handshaked(ngx_connection_t *c)
{
    ngx_registry_probe_t *probe = c->data;

    c->read->handler = ngx_registry_probe_handler;
    c->write->handler = ngx_registry_probe_handler;

    if (c->ssl->handshaked) {
        ngx_registry_probe_exchange(probe);
        return;
    }

    ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                              "the TLS handshake failed");
    ngx_registry_probe_finish(probe);
}

#endif


static void
ngx_registry_probe_exchange(ngx_registry_probe_t *probe)
{
    ssize_t            n;
    ngx_connection_t  *c;

    c = probe->peer.connection;
    n = 1;

    while (probe->request.len && n > 0) {
        n = c->send(c, probe->request.data, probe->request.len);

        if (n > 0) {
            probe->request.data += n;
            probe->request.len -= n;
        }
    }

    while (n > 0 && probe->received < NGX_REGISTRY_PROBE_DRAIN) {
        n = c->recv(c, probe->head + probe->len,
                    NGX_REGISTRY_PROBE_HEAD - probe->len);

        if (n > 0) {
            probe->received += n;
            probe->len += n;

            ngx_registry_probe_parse(probe);
        }
    }

    if (n == NGX_AGAIN
        && ngx_handle_read_event(c->read, 0) == NGX_OK
        && ngx_handle_write_event(c->write, 0) == NGX_OK)
    {
        return;
    }

    ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                              "the connection ended without a status");
    ngx_registry_probe_finish(probe);
}


/* looks for the first status that is not an interim one */

static void
ngx_registry_probe_parse(ngx_registry_probe_t *probe)
{
    u_char     *head, *end;
    ngx_int_t   status;

    head = probe->head;

    while (!probe->decided && probe->len >= sizeof("HTTP/1.1 200") - 1) {

        status = (ngx_strncmp(head, "HTTP/1.", 7) == 0 && head[8] == ' ')
                 ? ngx_atoi(head + 9, 3) : NGX_ERROR;

        if (status >= 200 && status < NGX_REGISTRY_CHECK_STATUSES) {
            ngx_registry_probe_decide(probe,
                     (probe->check->statuses[status / 8] & (1 << (status % 8)))
                     ? NGX_OK : NGX_DECLINED, 0, "status %i", status);
            break;
        }

        end = ngx_strnstr(head, CRLF CRLF, probe->len);

        if (status < 100 || status >= 200
            || (end == NULL && probe->len == NGX_REGISTRY_PROBE_HEAD))
        {
            ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                      "the reply is not HTTP");
            break;
        }

        if (end == NULL) {
            return;
        }

        probe->len -= end + 4 - head;
        ngx_memmove(head, end + 4, probe->len);
    }

    if (probe->decided) {
        probe->len = 0;
    }
}


/* the first decision stands */

static void ngx_cdecl
ngx_registry_probe_decide(ngx_registry_probe_t *probe, ngx_int_t result,
    ngx_err_t err, const char *fmt, ...)
{
    u_char   *p, *last;
    va_list   args;

    if (probe->decided) {
        return;
    }

    last = probe->text + sizeof(probe->text);

    va_start(args, fmt);
    p = ngx_vslprintf(probe->text, last, fmt, args);
    va_end(args);

    if (err) {
        p = ngx_log_errno(p, last, err);
    }

    probe->decided = 1;
    probe->result = result;
    probe->cause.data = probe->text;
    probe->cause.len = p - probe->text;
}


static void
ngx_registry_probe_end(ngx_event_t *ev)
{
    ngx_registry_probe_t *probe = ev->data;

    ngx_registry_probe_decide(probe, NGX_DECLINED, 0, "no answer within %M ms",
                              probe->check->timeout);

    probe->handler(probe->data, probe->result, &probe->cause);

    ngx_registry_probe_cancel(probe);
}


void
ngx_registry_probe_cancel(ngx_registry_probe_t *probe)
{
    ngx_connection_t  *c;

    c = probe->peer.connection;

    if (c) {

#if (NGX_SSL)

        if (c->ssl) {
            c->ssl->no_wait_shutdown = 1;
            c->ssl->no_send_shutdown = 1;

            (void) ngx_ssl_shutdown(c);
        }

#endif

        ngx_close_connection(c);
    }

    ngx_registry_timer_stop(&probe->end);
    ngx_destroy_pool(probe->pool);
    ngx_free(probe);
}
