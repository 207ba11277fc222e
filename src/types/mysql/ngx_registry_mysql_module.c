
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_thread.h>
#include <types/mysql/ngx_registry_mysql_session.h>
#include <types/sql/ngx_registry_sql.h>

#include <poll.h>


/*
 * Each connection has a thread, because even the library's "non-blocking"
 * calls block to look up a name and to shake hands in TLS.
 *
 * A byte on a socket pair hands the session to the thread, and another hands
 * it back.  The end of the stream tells the thread to close the session, and
 * the event loop that the thread can be joined.
 */


/* of one registry, with those that were left behind on a server that hangs */
#define NGX_REGISTRY_MYSQL_THREADS  16

#define NGX_REGISTRY_MYSQL_REQUEST  (8 * 1024 * 1024)
#define NGX_REGISTRY_MYSQL_LINGER   250


typedef struct {
    ngx_registry_mysql_session_t   session;

    ngx_registry_sql_conn_t       *conn;      /* NULL once it is closed */
    ngx_queue_t                    queue;
    ngx_registry_io_t              io;
    ngx_uint_t                     busy;      /* unsigned  busy:1; */

    pthread_t                      thread;
    ngx_socket_t                   ours;
    ngx_socket_t                   theirs;

    /* a copy of the library's socket, to interrupt it with */
    ngx_socket_t                   server;
} ngx_registry_mysql_t;


static void ngx_registry_mysql_connect(ngx_registry_link_t *link);

static ngx_int_t ngx_registry_mysql_open(ngx_registry_sql_conn_t *conn);
static const char *ngx_registry_mysql_admit(ngx_registry_t *registry);
static const char *ngx_registry_mysql_start(ngx_registry_mysql_t *m,
    ngx_registry_link_t *link);
static ngx_int_t ngx_registry_mysql_execute(ngx_registry_sql_conn_t *conn,
    const char *statement, const char *const *params, ngx_uint_t n);
static void ngx_registry_mysql_close(ngx_registry_sql_conn_t *conn);

static void *ngx_registry_mysql_thread(void *data);
static void ngx_registry_mysql_done(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready);
static void ngx_registry_mysql_free(ngx_registry_mysql_t *m);
static void ngx_registry_mysql_finish(ngx_registry_link_t *link);


static ngx_queue_t  ngx_registry_mysql_threads;

static const char  *ngx_registry_mysql_schemes[] = { "mysql", "mariadb", NULL };


static const ngx_registry_sql_driver_t  ngx_registry_mysql_driver = {
    .numbered = 0,
    .now = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) "
           "DIV 1000",

    .open = ngx_registry_mysql_open,
    .execute = ngx_registry_mysql_execute,
    .close = ngx_registry_mysql_close
};


static const ngx_registry_type_t  ngx_registry_mysql_type = {
    .name = ngx_string("mysql"),
    .flags = NGX_REGISTRY_SQL_FLAGS,

    .schemes = ngx_registry_mysql_schemes,
    .default_port = 3306,

    .commands = ngx_registry_sql_commands,
    .conf_size = sizeof(ngx_registry_sql_conf_t),

    .link_size = sizeof(ngx_registry_sql_link_t),
    .feed_size = sizeof(ngx_registry_sql_feed_t),

    .init_conf = ngx_registry_sql_init_conf,
    .init_watch = ngx_registry_sql_init_watch,

    .connect = ngx_registry_mysql_connect,
    .subscribe = ngx_registry_sql_subscribe,
    .ping = ngx_registry_sql_ping,
    .disconnect = ngx_registry_sql_disconnect,
    .finish = ngx_registry_mysql_finish,

    .publisher = &ngx_registry_sql_publisher,
    .driver = &ngx_registry_mysql_driver
};


static ngx_registry_module_ctx_t  ngx_registry_mysql_module_ctx = {
    { ngx_string("registry_mysql"), NULL, NULL },
    &ngx_registry_mysql_type
};


ngx_module_t  ngx_registry_mysql_module = {
    NGX_MODULE_V1,
    &ngx_registry_mysql_module_ctx,        /* module context */
    NULL,                                  /* module directives */
    NGX_CORE_MODULE,                       /* module type */
    NULL,                                  /* init master */
    NULL,                                  /* init module */
    NULL,                                  /* init process */
    NULL,                                  /* init thread */
    NULL,                                  /* exit thread */
    NULL,                                  /* exit process */
    NULL,                                  /* exit master */
    NGX_MODULE_V1_PADDING
};


static void
ngx_registry_mysql_connect(ngx_registry_link_t *link)
{
    ngx_registry_sql_connect(link, &ngx_registry_mysql_driver);
}


static ngx_int_t
ngx_registry_mysql_open(ngx_registry_sql_conn_t *conn)
{
    ngx_registry_mysql_t  *m;

    conn->error = ngx_registry_mysql_admit(conn->link->registry);
    if (conn->error) {
        return NGX_ERROR;
    }

    m = ngx_calloc(sizeof(ngx_registry_mysql_t), conn->link->log);
    if (m == NULL) {
        conn->error = "out of memory";
        return NGX_ERROR;
    }

    m->ours = (ngx_socket_t) -1;
    m->theirs = (ngx_socket_t) -1;
    m->server = (ngx_socket_t) -1;

    m->io.handler = ngx_registry_mysql_done;
    m->io.data = m;
    m->io.log = conn->link->log;

    ngx_queue_insert_tail(&ngx_registry_mysql_threads, &m->queue);

    conn->error = ngx_registry_mysql_start(m, conn->link);

    if (conn->error) {
        ngx_registry_mysql_free(m);
        return NGX_ERROR;
    }

    m->conn = conn;
    m->busy = 1;
    conn->state = m;

    return NGX_OK;
}


static const char *
ngx_registry_mysql_admit(ngx_registry_t *registry)
{
    ngx_uint_t             n;
    ngx_queue_t           *q;
    ngx_registry_mysql_t  *m;

    if (ngx_registry_mysql_threads.next == NULL) {

        if (ngx_registry_mysql_library_init() != NGX_OK) {
            return "cannot initialize the client library";
        }

        ngx_queue_init(&ngx_registry_mysql_threads);
    }

    n = 0;

    for (q = ngx_queue_head(&ngx_registry_mysql_threads);
         q != ngx_queue_sentinel(&ngx_registry_mysql_threads);
         q = ngx_queue_next(q))
    {
        m = ngx_queue_data(q, ngx_registry_mysql_t, queue);
        n += (m->session.registry == registry);
    }

    return (n < NGX_REGISTRY_MYSQL_THREADS) ? NULL
                                            : "earlier connections still hang";
}


static const char *
ngx_registry_mysql_start(ngx_registry_mysql_t *m, ngx_registry_link_t *link)
{
    int                            pair[2], err;
    ngx_str_t                     *password;
    ngx_registry_mysql_session_t  *s;

    s = &m->session;
    s->registry = link->registry;
    s->server = link->server;

    ngx_registry_buf_init(&s->request, NGX_REGISTRY_MYSQL_REQUEST);
    ngx_registry_sql_result_reset(&s->result);

    password = ngx_registry_link_secret(link, &link->registry->password);

    s->password = strdup(password->len ? (char *) password->data : "");
    if (s->password == NULL) {
        return "out of memory";
    }

    if (ngx_registry_sql_tls_open(&s->tls, link) != NGX_OK) {
        return "cannot make a file in memory for the TLS settings";
    }

    if (socketpair(AF_UNIX, SOCK_STREAM|SOCK_CLOEXEC, 0, pair) == -1) {
        return "cannot make a socket pair";
    }

    m->ours = pair[0];
    m->theirs = pair[1];

    if (ngx_registry_io_watch(&m->io, m->ours, NGX_REGISTRY_IO_READ)
        != NGX_OK)
    {
        return m->io.error;
    }

    err = ngx_registry_thread_start(&m->thread, ngx_registry_mysql_thread, m);

    return err ? "cannot start a thread" : NULL;
}


static ngx_int_t
ngx_registry_mysql_execute(ngx_registry_sql_conn_t *conn, const char *statement,
    const char *const *params, ngx_uint_t n)
{
    ngx_registry_mysql_t  *m = conn->state;

    ngx_uint_t           i;
    ngx_registry_buf_t  *b;

    b = &m->session.request;

    ngx_registry_buf_reset(b);
    ngx_registry_sql_result_reset(&m->session.result);

    (void) ngx_registry_buf_append(b, statement, ngx_strlen(statement) + 1);

    for (i = 0; i < n; i++) {
        (void) ngx_registry_buf_append(b, params[i], ngx_strlen(params[i]) + 1);
    }

    m->session.params = n;

    ngx_memory_barrier();

    if (b->failed || send(m->ours, "", 1, MSG_DONTWAIT) != 1) {
        conn->error = "out of memory";
        return NGX_ERROR;
    }

    m->busy = 1;

    return NGX_OK;
}


static void
ngx_registry_mysql_close(ngx_registry_sql_conn_t *conn)
{
    ngx_registry_mysql_t  *m = conn->state;

    if (m == NULL) {
        return;
    }

    conn->state = NULL;
    m->conn = NULL;

    if (m->busy && m->server != (ngx_socket_t) -1) {
        (void) shutdown(m->server, SHUT_RDWR);
    }

    (void) shutdown(m->ours, SHUT_WR);
}


static void *
ngx_registry_mysql_thread(void *data)
{
    ngx_registry_mysql_t  *m = data;

    char     c;
    ssize_t  n;

    ngx_registry_mysql_session_open(&m->session);

    for ( ;; ) {
        ngx_memory_barrier();

        (void) send(m->theirs, "", 1, 0);

        do {
            n = recv(m->theirs, &c, 1, 0);
        } while (n == -1 && ngx_errno == NGX_EINTR);

        if (n != 1) {
            break;
        }

        ngx_registry_mysql_session_execute(&m->session);
    }

    ngx_registry_mysql_session_close(&m->session);

    (void) shutdown(m->theirs, SHUT_WR);

    return NULL;
}


static void
ngx_registry_mysql_done(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready)
{
    ngx_registry_mysql_t  *m = io->data;

    char                           c;
    ssize_t                        n;
    ngx_registry_mysql_session_t  *s;

    s = &m->session;
    n = recv(fd, &c, 1, MSG_DONTWAIT);

    if (n == 0) {
        if (m->conn) {
            m->conn->state = NULL;
        }

        (void) pthread_join(m->thread, NULL);
        ngx_registry_mysql_free(m);
        return;
    }

    if (n != 1 || m->conn == NULL) {
        return;
    }

    m->busy = 0;

    if (m->server == (ngx_socket_t) -1 && !s->result.fatal) {
        m->server = fcntl(mysql_get_socket(s->mysql), F_DUPFD_CLOEXEC, 0);
        ngx_registry_sql_tls_close(&s->tls);
    }

    m->conn->handler(m->conn, &s->result);
}


static void
ngx_registry_mysql_free(ngx_registry_mysql_t *m)
{
    ngx_queue_remove(&m->queue);
    ngx_registry_io_stop(&m->io);

    if (m->ours != (ngx_socket_t) -1) {
        (void) ngx_close_socket(m->ours);
        (void) ngx_close_socket(m->theirs);
    }

    if (m->server != (ngx_socket_t) -1) {
        (void) ngx_close_socket(m->server);
    }

    ngx_registry_sql_tls_close(&m->session.tls);
    ngx_registry_buf_free(&m->session.request);
    ngx_registry_buf_free(&m->session.result.cells);

    ngx_free(m->session.password);
    ngx_free(m);
}


/*
 * OpenSSL is torn down at exit, after this, and no thread may be using it
 * then.  One that takes longer is waiting for its server.
 */

static void
ngx_registry_mysql_finish(ngx_registry_link_t *link)
{
    char                   c;
    ssize_t                n;
    ngx_queue_t           *q;
    struct pollfd          pfd;
    ngx_registry_mysql_t  *m;

    if (ngx_registry_mysql_threads.next == NULL) {
        return;
    }

    for (q = ngx_queue_head(&ngx_registry_mysql_threads);
         q != ngx_queue_sentinel(&ngx_registry_mysql_threads);
         q = ngx_queue_next(q))
    {
        m = ngx_queue_data(q, ngx_registry_mysql_t, queue);

        if (m->session.registry != link->registry) {
            continue;
        }

        pfd.fd = m->ours;
        pfd.events = POLLIN;

        do {
            n = (poll(&pfd, 1, NGX_REGISTRY_MYSQL_LINGER) == 1)
                ? recv(m->ours, &c, 1, MSG_DONTWAIT) : -1;
        } while (n == 1);

        if (n == 0) {
            (void) pthread_join(m->thread, NULL);
            ngx_registry_io_stop(&m->io);
        }
    }
}
