
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <check/ngx_registry_protocol.h>
#include <net/ngx_registry_budget.h>


/* a probe's own connection: TCP, TLS or UDP */


#define NGX_REGISTRY_PROBE_READ  2048


static void ngx_registry_probe_handler(ngx_event_t *ev);
static void ngx_registry_probe_connected(ngx_registry_probe_t *probe);
#if (NGX_SSL)
static void ngx_registry_probe_ssl(ngx_registry_probe_t *probe);
static ngx_uint_t ngx_registry_probe_ssl_name(ngx_registry_probe_t *probe,
    SSL *ssl);
static void ngx_registry_probe_alert(int sent, int version, int type,
    const void *buf, size_t len, SSL *ssl, void *data);
static void ngx_registry_probe_handshaked(ngx_connection_t *c);
#endif
static void ngx_registry_probe_exchange(ngx_registry_probe_t *probe);
static ssize_t ngx_registry_probe_receive(ngx_registry_probe_t *probe);


void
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

    if (err) {
        ngx_registry_probe_decide(probe, NGX_DECLINED, err, "no connection");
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
        || !ngx_registry_probe_ssl_name(probe, c->ssl->connection))
    {
        ngx_registry_probe_decide(probe, NGX_ERROR, 0, "TLS could not start");
        ngx_registry_probe_finish(probe);
        return;
    }

    SSL_set_msg_callback(c->ssl->connection, ngx_registry_probe_alert);
    SSL_set_msg_callback_arg(c->ssl->connection, probe);

    if (ngx_ssl_handshake(c) == NGX_AGAIN) {
        c->ssl->handler = ngx_registry_probe_handshaked;
        return;
    }

    ngx_registry_probe_handshaked(c);
}


static ngx_uint_t
ngx_registry_probe_ssl_name(ngx_registry_probe_t *probe, SSL *ssl)
{
    char  *name;

    name = (char *) probe->name.data;

    if (probe->numeric) {
        return !probe->check->tls.verify
               || X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name);
    }

    /* an empty name would turn the comparison off */

    return SSL_set_tlsext_host_name(ssl, name)
           && (!probe->check->tls.verify
               || (probe->name.len
                   && X509_VERIFY_PARAM_set1_host(SSL_get0_param(ssl), name,
                                                  probe->name.len)));
}


/* under TLS 1.3, a client's certificate is refused after the handshake */

static void
ngx_registry_probe_alert(int sent, int version, int type, const void *buf,
    size_t len, SSL *ssl, void *data)
{
    const u_char *alert = buf;

    const char  *words;

    if (sent || type != SSL3_RT_ALERT || len != 2 || alert[0] != SSL3_AL_FATAL)
    {
        return;
    }

    words = ERR_reason_error_string(ERR_PACK(ERR_LIB_SSL, 0,
                                             SSL_AD_REASON_OFFSET + alert[1]));

    ngx_registry_probe_decide(data, NGX_DECLINED, 0,
                              "the TLS handshake failed: %s",
                              words ? words : "an unknown alert");
}


static void
ngx_registry_probe_handshaked(ngx_connection_t *c)
{
    ngx_registry_probe_t *probe = c->data;

    long  rc;

    c->read->handler = ngx_registry_probe_handler;
    c->write->handler = ngx_registry_probe_handler;

    rc = probe->check->tls.verify ? SSL_get_verify_result(c->ssl->connection)
                                  : X509_V_OK;

    if (rc != X509_V_OK) {
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                  "the certificate is not trusted: %s",
                                  X509_verify_cert_error_string(rc));

    } else if (c->ssl->handshaked) {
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

    if (n > 0 && probe->parse) {
        n = ngx_registry_probe_receive(probe);

    } else if (n == NGX_ERROR && probe->parse) {

        /* the server may have said why it closed */

        (void) ngx_registry_probe_receive(probe);
    }

    if (n == NGX_AGAIN
        && ngx_handle_read_event(c->read, 0) == NGX_OK
        && ngx_handle_write_event(c->write, 0) == NGX_OK)
    {
        return;
    }

    if (probe->parse == NULL) {
        ngx_registry_probe_decide(probe, n > 0 ? NGX_OK : NGX_DECLINED, 0,
                                  "the connection ended before all was sent");

    } else if (!probe->decided) {
        probe->ended = 1;
        probe->parse(probe);
    }

    ngx_registry_probe_finish(probe);
}


/* returns NGX_AGAIN if more is awaited */

static ssize_t
ngx_registry_probe_receive(ngx_registry_probe_t *probe)
{
    size_t             size;
    u_char            *p;
    ssize_t            n;
    ngx_uint_t         udp;
    ngx_connection_t  *c;

    c = probe->peer.connection;
    udp = (probe->peer.type == SOCK_DGRAM);

    while (probe->received < NGX_REGISTRY_PROBE_REPLY
           && (!probe->decided || probe->drains))
    {
        if (probe->decided) {
            ngx_registry_buf_reset(&probe->reply);
        }

        /* a datagram must be read at once */

        size = NGX_REGISTRY_PROBE_REPLY - probe->received;

        if (!udp) {
            size = ngx_min(size, probe->received + NGX_REGISTRY_PROBE_READ);
        }

        p = ngx_registry_buf_reserve(&probe->reply, size);
        if (p == NULL) {
            ngx_registry_probe_decide(probe, NGX_ERROR, 0, "out of memory");
            return NGX_ERROR;
        }

        n = c->recv(c, p, size);

        if (n == NGX_ERROR && udp) {
            ngx_registry_probe_decide(probe, NGX_DECLINED, ngx_socket_errno,
                                      "no answer");
        }

        if (n <= 0) {
            return n;
        }

        probe->received += n;
        probe->reply.len += n;

        if (!probe->decided) {
            probe->parse(probe);
        }
    }

    return NGX_OK;
}


void
ngx_registry_probe_disconnect(ngx_registry_probe_t *probe)
{
    ngx_connection_t  *c;

    c = probe->peer.connection;

    if (c == NULL) {
        return;
    }

#if (NGX_SSL)

    if (c->ssl) {
        c->ssl->no_wait_shutdown = 1;
        c->ssl->no_send_shutdown = 1;

        (void) ngx_ssl_shutdown(c);
    }

#endif

    ngx_close_connection(c);
}
