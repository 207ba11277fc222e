
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/zookeeper/ngx_registry_zookeeper_client.h>

#include <poll.h>


/* the library reads one reply a call; this many, then others get a turn */
#define NGX_REGISTRY_ZOOKEEPER_BATCH      256

/*
 * The first wait for a session, however long its timeout.  A server that is
 * still starting may accept a connection, and then neither answer nor close it.
 * It may also just be slow, so each wait in vain doubles the next.
 */
#define NGX_REGISTRY_ZOOKEEPER_HANDSHAKE  5000

/* beside the library's own codes, which are not positive */
#define NGX_REGISTRY_ZOOKEEPER_IGNORED    1


static void ngx_registry_zookeeper_resolved(void *data, ngx_registry_ip_t *ips,
    ngx_uint_t n, const char *error);
static void ngx_registry_zookeeper_next(
    ngx_registry_zookeeper_client_t *client);
static void ngx_registry_zookeeper_timer(ngx_event_t *ev);
static void ngx_registry_zookeeper_io(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready);
static void ngx_registry_zookeeper_advance(
    ngx_registry_zookeeper_client_t *client);
static int ngx_registry_zookeeper_greet(
    ngx_registry_zookeeper_client_t *client);
static void ngx_registry_zookeeper_synced(int rc, const char *value,
    const void *data);
static int ngx_registry_zookeeper_wait(ngx_registry_zookeeper_client_t *client);
static void ngx_registry_zookeeper_fail(ngx_registry_zookeeper_client_t *client,
    int rc, ngx_err_t err);
static void ngx_registry_zookeeper_cause(u_char *text, size_t size, int rc,
    ngx_err_t err);


void
ngx_registry_zookeeper_init(ngx_registry_zookeeper_client_t *client,
    ngx_registry_link_t *link, ngx_registry_zookeeper_handler_pt handler,
    void *data)
{
    ngx_memzero(client, sizeof(ngx_registry_zookeeper_client_t));

    client->link = link;
    client->handler = handler;
    client->data = data;
    client->fd = (ngx_socket_t) -1;

    client->io.handler = ngx_registry_zookeeper_io;
    client->io.data = client;
    client->io.log = link->log;

    ngx_registry_timer_init(&client->timer, ngx_registry_zookeeper_timer,
                            client, link->log);

    /* at any other level, the library writes to stderr */

    zoo_set_debug_level((ZooLogLevel) 0);
}


ngx_int_t
ngx_registry_zookeeper_open(ngx_registry_zookeeper_client_t *client,
    const clientid_t *session)
{
    static const clientid_t  none;

    client->session = session ? *session : none;
    client->expired = 0;

    client->lookup = ngx_registry_lookup_start(client->link->log,
                                               &client->link->server->host,
                                               ngx_registry_zookeeper_resolved,
                                               client);

    return client->lookup ? NGX_OK : NGX_ERROR;
}


static void
ngx_registry_zookeeper_resolved(void *data, ngx_registry_ip_t *ips,
    ngx_uint_t n, const char *error)
{
    ngx_registry_zookeeper_client_t  *client = data;

    client->lookup = NULL;
    client->nips = ngx_registry_lookup_order(&client->link->turn,
                                     client->link->registry->servers.nelts,
                                     client->ips, ips, n);

    if (n == 0) {
        client->handler(client, error ? error : "the name has no address");
        return;
    }

    ngx_registry_zookeeper_next(client);
}


static void
ngx_registry_zookeeper_next(ngx_registry_zookeeper_client_t *client)
{
    char                    ip[INET6_ADDRSTRLEN];
    u_char                  address[INET6_ADDRSTRLEN + 8
                                    + NGX_REGISTRY_MAX_KEY];
    ngx_msec_t              timeout;
    ngx_registry_ip_t      *next;
    ngx_registry_server_t  *server;

    server = client->link->server;
    timeout = client->link->registry->session_timeout;
    next = &client->ips[--client->nips];

    (void) inet_ntop(next->version == 4 ? AF_INET : AF_INET6, next->bytes, ip,
                     sizeof(ip));

    *ngx_snprintf(address, sizeof(address) - 1, "%s:%d%V", ip,
                  (int) server->port, &server->path) = '\0';

    /* the library doubles the timeout in an int */

    client->handle = zookeeper_init((char *) address, NULL,
                                    (int) ngx_min(timeout, INT_MAX / 2),
                                    &client->session, client, 0);
    if (client->handle == NULL) {
        ngx_registry_zookeeper_fail(client, ZSYSTEMERROR, ngx_errno);
        return;
    }

#if (NGX_REGISTRY_HAVE_ZOO_RESOLUTION_DELAY)
    (void) zoo_set_servers_resolution_delay(client->handle, -1);
#endif

    client->began = ngx_current_msec;

    ngx_registry_zookeeper_flush(client);
}


void
ngx_registry_zookeeper_flush(ngx_registry_zookeeper_client_t *client)
{
    ngx_post_event(&client->timer, &ngx_posted_events);
}


static void
ngx_registry_zookeeper_timer(ngx_event_t *ev)
{
    ngx_registry_zookeeper_client_t  *client = ev->data;

    if (client->handle) {
        ngx_registry_zookeeper_advance(client);

    } else if (client->nips) {
        ngx_registry_zookeeper_next(client);
    }
}


static void
ngx_registry_zookeeper_io(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready)
{
    ngx_registry_zookeeper_client_t  *client = io->data;

    int         rc;
    ngx_uint_t  i;

    ngx_set_errno(0);

    /* the outcome of connect() is learnt by writing */

    if (ready == NGX_REGISTRY_IO_WRITE
        || zoo_state(client->handle) == ZOO_CONNECTING_STATE)
    {
        rc = zookeeper_process(client->handle, ZOOKEEPER_WRITE);

    } else {
        rc = ZOK;

        for (i = 0; i < NGX_REGISTRY_ZOOKEEPER_BATCH && rc == ZOK; i++) {
            rc = zookeeper_process(client->handle, ZOOKEEPER_READ);
        }
    }

    if (rc != ZOK && rc != ZNOTHING) {
        ngx_registry_zookeeper_fail(client, rc, ngx_errno);
        return;
    }

    ngx_registry_zookeeper_advance(client);
}


static void
ngx_registry_zookeeper_advance(ngx_registry_zookeeper_client_t *client)
{
    int  rc;

    rc = ZOK;
    ngx_set_errno(0);

    if (!client->established
        && zoo_state(client->handle) == ZOO_CONNECTED_STATE)
    {
        rc = ngx_registry_zookeeper_greet(client);
    }

    /* a request that cannot be sent closes the socket, and returns ZOK */

    if (rc == ZOK && client->established
        && zoo_state(client->handle) != ZOO_CONNECTED_STATE)
    {
        rc = ZCONNECTIONLOSS;
    }

    if (rc == ZOK) {
        rc = ngx_registry_zookeeper_wait(client);
    }

    if (rc != ZOK) {
        ngx_registry_zookeeper_fail(client, rc, ngx_errno);
        return;
    }

    if (client->synced && !client->ready) {
        client->ready = 1;
        client->handler(client, NULL);
    }
}


/* without the sync, a new session could read a follower's older state */

static int
ngx_registry_zookeeper_greet(ngx_registry_zookeeper_client_t *client)
{
    client->established = 1;
    client->link->ignored = 0;
    client->password = 0;
    client->session = *zoo_client_id(client->handle);
    client->timeout = (ngx_msec_t) zoo_recv_timeout(client->handle);

    if (ngx_registry_zookeeper_auth(client) != NGX_OK) {
        return ZSYSTEMERROR;
    }

    return zoo_async(client->handle, "/", ngx_registry_zookeeper_synced,
                     client);
}


static void
ngx_registry_zookeeper_synced(int rc, const char *value, const void *data)
{
    ngx_registry_zookeeper_client_t  *client;

    client = (ngx_registry_zookeeper_client_t *) data;

    client->synced = (rc == ZOK);
}


ngx_int_t
ngx_registry_zookeeper_auth(ngx_registry_zookeeper_client_t *client)
{
    int              rc;
    size_t           len;
    u_char          *text;
    uint64_t         hash;
    ngx_str_t       *password;
    ngx_registry_t  *registry;

    registry = client->link->registry;

    if (registry->user.len == 0) {
        return NGX_OK;
    }

    password = ngx_registry_link_secret(client->link, &registry->password);
    hash = ngx_registry_hash_bytes(password->data, password->len, 0);

    if (hash == client->password) {
        return NGX_OK;
    }

    len = registry->user.len + 1 + password->len;

    text = ngx_alloc(len, client->link->log);
    if (text == NULL) {
        return NGX_ERROR;
    }

    ngx_sprintf(text, "%V:%V", &registry->user, password);

    rc = zoo_add_auth(client->handle, "digest", (char *) text, (int) len, NULL,
                      NULL);

    ngx_free(text);

    if (rc != ZOK) {
        return NGX_ERROR;
    }

    client->password = hash;

    ngx_registry_zookeeper_flush(client);

    return NGX_OK;
}


static int
ngx_registry_zookeeper_wait(ngx_registry_zookeeper_client_t *client)
{
    int             rc, fd, interest;
    ngx_uint_t      events;
    ngx_msec_t      delay, waited, limit;
    struct timeval  tv;

    rc = zookeeper_interest(client->handle, &fd, &interest, &tv);

    if (rc != ZOK) {
        return rc;
    }

    if (fd == -1) {
        return ZCONNECTIONLOSS;
    }

    /* the library closes its descriptor without notice: watch a copy */

    if (client->fd == (ngx_socket_t) -1) {
        client->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);

        if (client->fd == (ngx_socket_t) -1) {
            return ZSYSTEMERROR;
        }
    }

    client->writing = (interest & ZOOKEEPER_WRITE) != 0;

    events = NGX_REGISTRY_IO_READ
             | (client->writing ? NGX_REGISTRY_IO_WRITE : 0);

    if (ngx_registry_io_watch(&client->io, client->fd, events) != NGX_OK) {
        return ZSYSTEMERROR;
    }

    delay = (ngx_msec_t) tv.tv_sec * 1000 + tv.tv_usec / 1000 + 1;

    if (!client->established) {
        waited = ngx_current_msec - client->began;
        limit = (ngx_msec_t) NGX_REGISTRY_ZOOKEEPER_HANDSHAKE
                << client->link->ignored;

        if (waited >= limit) {
            client->link->ignored++;
            return NGX_REGISTRY_ZOOKEEPER_IGNORED;
        }

        delay = ngx_min(delay, limit - waited);
    }

    ngx_registry_timer_set(&client->timer, delay);

    return ZOK;
}


static void
ngx_registry_zookeeper_fail(ngx_registry_zookeeper_client_t *client, int rc,
    ngx_err_t err)
{
    u_char      text[NGX_MAX_CONF_ERRSTR];
    ngx_uint_t  left;

    client->expired = client->handle
                      && zoo_state(client->handle) == ZOO_EXPIRED_SESSION_STATE;

    left = (client->established || client->expired) ? 0 : client->nips;

    ngx_registry_zookeeper_close(client, 1);

    if (left) {
        client->nips = left;
        ngx_registry_zookeeper_flush(client);
        return;
    }

    ngx_registry_zookeeper_cause(text, sizeof(text), rc, err);

    client->handler(client, (char *) text);
}


static void
ngx_registry_zookeeper_cause(u_char *text, size_t size, int rc, ngx_err_t err)
{
    u_char  *p;

    if (rc == NGX_REGISTRY_ZOOKEEPER_IGNORED) {
        p = ngx_snprintf(text, size - 1, "no answer to the handshake");

    } else if (rc != ZCONNECTIONLOSS && rc != ZSYSTEMERROR
               && rc != ZINVALIDSTATE)
    {
        p = ngx_snprintf(text, size - 1, "%s", zerror(rc));

    } else if (err == 0 || err == EHOSTDOWN || err == NGX_EAGAIN) {

        /* EHOSTDOWN is the library's word for the end of the stream */

        p = ngx_snprintf(text, size - 1, "the server closed the connection");

    } else {
        p = ngx_strerror(err, text, size - 1);
    }

    *p = '\0';
}


void
ngx_registry_zookeeper_close(ngx_registry_zookeeper_client_t *client,
    ngx_uint_t keep_session)
{
    ngx_uint_t     goodbye;
    struct pollfd  pfd;

    if (client->lookup) {
        ngx_registry_lookup_cancel(client->lookup);
        client->lookup = NULL;
    }

    ngx_registry_io_stop(&client->io);

    /*
     * zookeeper_close() waits for seconds to send its request and to see the
     * answer, but not on a socket that is shut down.
     */

    if (client->fd != (ngx_socket_t) -1) {
        pfd.fd = client->fd;
        pfd.events = POLLOUT;

        goodbye = !keep_session && !client->writing && !client->timer.posted
                  && poll(&pfd, 1, 0) == 1;

        (void) shutdown(client->fd, goodbye ? SHUT_RD : SHUT_RDWR);
        (void) ngx_close_socket(client->fd);

        client->fd = (ngx_socket_t) -1;
    }

    client->ready = 0;

    if (client->handle) {
        (void) zookeeper_close(client->handle);
        client->handle = NULL;
    }

    ngx_registry_timer_stop(&client->timer);

    client->established = 0;
    client->synced = 0;
    client->nips = 0;
}


ngx_uint_t
ngx_registry_zookeeper_valid_path(ngx_str_t *path)
{
    u_char  *p, *name, *last;

    if (path->len == 0 || path->len > NGX_REGISTRY_MAX_KEY
        || path->data[0] != '/')
    {
        return 0;
    }

    if (path->len == 1) {
        return 1;
    }

    last = path->data + path->len;
    name = path->data + 1;

    for (p = name; p <= last; p++) {

        if (p < last && *p != '/') {
            if (*p < ' ' || *p == 0x7f) {
                return 0;
            }

            continue;
        }

        /* the names "", "." and ".." */

        if (p - name <= 2 && ngx_strncmp(name, "..", p - name) == 0) {
            return 0;
        }

        name = p + 1;
    }

    return 1;
}
