
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_lookup.h>
#include <types/sql/ngx_registry_sql.h>

#include <libpq-fe.h>


/* libpq takes this for a file that is absent, and tries no home directory */
#define NGX_REGISTRY_POSTGRES_NO_FILE  "/dev/null/none"

#define ngx_registry_postgres_path(file)                                      \
    ((file).path ? (file).path : NGX_REGISTRY_POSTGRES_NO_FILE)


typedef struct {
    ngx_registry_sql_conn_t    *conn;
    PGconn                     *pg;

    ngx_registry_io_t           io;
    ngx_event_t                 next;
    ngx_registry_lookup_t      *lookup;
    ngx_registry_ip_t           ips[NGX_REGISTRY_MAX_IPS];
    ngx_uint_t                  nips;

    /* the statements of the pipeline that have given all their results */
    ngx_uint_t                  ended;

    ngx_registry_sql_tls_t      tls;
    ngx_registry_sql_result_t   result;
} ngx_registry_postgres_t;


static void ngx_registry_postgres_connect(ngx_registry_link_t *link);

static ngx_int_t ngx_registry_postgres_open(ngx_registry_sql_conn_t *conn);
static void ngx_registry_postgres_resolved(void *data, ngx_registry_ip_t *ips,
    ngx_uint_t n, const char *error);
static void ngx_registry_postgres_next(ngx_event_t *ev);
static PGconn *ngx_registry_postgres_start(ngx_registry_postgres_t *p,
    const char *ip, const char *port);
static void ngx_registry_postgres_notice(void *data, const char *message);
static void ngx_registry_postgres_handshake(ngx_registry_io_t *io,
    ngx_socket_t fd, ngx_uint_t ready);
static void ngx_registry_postgres_await(ngx_registry_postgres_t *p,
    ngx_uint_t events);

static ngx_int_t ngx_registry_postgres_execute(ngx_registry_sql_conn_t *conn,
    const char *statement, const char *const *params, ngx_uint_t n);
static ngx_uint_t ngx_registry_postgres_send(ngx_registry_postgres_t *p,
    const char *statement, const char *const *params, ngx_uint_t n);
static void ngx_registry_postgres_exchange(ngx_registry_io_t *io,
    ngx_socket_t fd, ngx_uint_t ready);
static ngx_uint_t ngx_registry_postgres_advance(ngx_registry_postgres_t *p,
    PGresult *r);
static void ngx_registry_postgres_take(ngx_registry_sql_result_t *result,
    PGresult *r);
static void ngx_registry_postgres_finish(ngx_registry_postgres_t *p,
    const char *error);

static void ngx_registry_postgres_close(ngx_registry_sql_conn_t *conn);


static const char  *ngx_registry_postgres_schemes[] = {
    "postgresql", "postgres", NULL
};


static const ngx_registry_sql_driver_t  ngx_registry_postgres_driver = {
    .numbered = 1,
    .now = "CAST(EXTRACT(EPOCH FROM now()) * 1000 AS bigint)",

    .open = ngx_registry_postgres_open,
    .execute = ngx_registry_postgres_execute,
    .close = ngx_registry_postgres_close
};


static const ngx_registry_type_t  ngx_registry_postgres_type = {
    .name = ngx_string("postgres"),
    .flags = NGX_REGISTRY_SQL_FLAGS,

    .schemes = ngx_registry_postgres_schemes,
    .default_port = 5432,

    .commands = ngx_registry_sql_commands,
    .conf_size = sizeof(ngx_registry_sql_conf_t),

    .link_size = sizeof(ngx_registry_sql_link_t),
    .feed_size = sizeof(ngx_registry_sql_feed_t),

    .init_conf = ngx_registry_sql_init_conf,
    .init_watch = ngx_registry_sql_init_watch,

    .connect = ngx_registry_postgres_connect,
    .subscribe = ngx_registry_sql_subscribe,
    .ping = ngx_registry_sql_ping,
    .disconnect = ngx_registry_sql_disconnect,

    .publisher = &ngx_registry_sql_publisher,
    .driver = &ngx_registry_postgres_driver
};


static ngx_registry_module_ctx_t  ngx_registry_postgres_module_ctx = {
    { ngx_string("registry_postgres"), NULL, NULL },
    &ngx_registry_postgres_type
};


ngx_module_t  ngx_registry_postgres_module = {
    NGX_MODULE_V1,
    &ngx_registry_postgres_module_ctx,     /* module context */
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
ngx_registry_postgres_connect(ngx_registry_link_t *link)
{
    ngx_registry_sql_connect(link, &ngx_registry_postgres_driver);
}


static ngx_int_t
ngx_registry_postgres_open(ngx_registry_sql_conn_t *conn)
{
    ngx_registry_link_t      *link;
    ngx_registry_postgres_t  *p;

    link = conn->link;
    conn->error = "out of memory";

    p = ngx_calloc(sizeof(ngx_registry_postgres_t), link->log);
    if (p == NULL) {
        return NGX_ERROR;
    }

    conn->state = p;
    p->conn = conn;

    p->io.handler = ngx_registry_postgres_handshake;
    p->io.data = p;
    p->io.log = link->log;

    ngx_registry_timer_init(&p->next, ngx_registry_postgres_next, p, link->log);
    ngx_registry_sql_result_reset(&p->result);

    if (ngx_registry_sql_tls_open(&p->tls, link) != NGX_OK) {
        conn->error = "cannot make a file in memory for the TLS settings";
        return NGX_ERROR;
    }

    /* libpq would block to look the name up */

    p->lookup = ngx_registry_lookup_start(link->log, &link->server->host,
                                          ngx_registry_postgres_resolved, p);

    return p->lookup ? NGX_OK : NGX_ERROR;
}


static void
ngx_registry_postgres_resolved(void *data, ngx_registry_ip_t *ips, ngx_uint_t n,
    const char *error)
{
    ngx_registry_postgres_t  *p = data;

    p->lookup = NULL;
    p->nips = ngx_registry_lookup_order(&p->conn->link->turn,
                                        p->conn->link->registry->servers.nelts,
                                        p->ips, ips, n);

    if (n == 0) {
        ngx_registry_postgres_finish(p, error ? error
                                              : "the name has no address");
        return;
    }

    ngx_registry_postgres_next(&p->next);
}


static void
ngx_registry_postgres_next(ngx_event_t *ev)
{
    ngx_registry_postgres_t  *p = ev->data;

    char                  ip[INET6_ADDRSTRLEN];
    u_char                port[8];
    ngx_registry_ip_t    *next;
    ngx_registry_link_t  *link;

    link = p->conn->link;
    next = &p->ips[--p->nips];

    (void) inet_ntop(next->version == 4 ? AF_INET : AF_INET6, next->bytes, ip,
                     sizeof(ip));

    ngx_sprintf(port, "%d%Z", (int) link->server->port);

    PQfinish(p->pg);

    p->pg = ngx_registry_postgres_start(p, ip, (char *) port);

    if (p->pg == NULL) {
        ngx_registry_postgres_finish(p, "out of memory");
        return;
    }

    (void) PQsetNoticeProcessor(p->pg, ngx_registry_postgres_notice, link);

    ngx_registry_postgres_await(p, NGX_REGISTRY_IO_WRITE);
}


static PGconn *
ngx_registry_postgres_start(ngx_registry_postgres_t *p, const char *ip,
    const char *port)
{
    ngx_registry_link_t  *link = p->conn->link;
    ngx_registry_t       *registry = link->registry;

    u_char  options[64] = "";

    static const char  *names[] = {
        "host", "hostaddr", "port", "dbname", "user", "password", "passfile",
        "options", "application_name", "client_encoding", "gssencmode",
        "sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl", NULL
    };

    const char  *values[] = {
        (char *) link->server->host.data,
        ip,
        port,
        (char *) link->server->path.data + 1,
        (char *) registry->user.data,
        (char *) ngx_registry_link_secret(link, &registry->password)->data,
        NGX_REGISTRY_POSTGRES_NO_FILE,
        (char *) options,
        "nginx",
        "UTF8",
        "disable",
        !registry->ssl ? "disable"
                       : (registry->tls.verify ? "verify-full" : "require"),
        ngx_registry_postgres_path(p->tls.authority),
        ngx_registry_postgres_path(p->tls.certificate),
        ngx_registry_postgres_path(p->tls.key),
        NGX_REGISTRY_POSTGRES_NO_FILE,
        NULL
    };

#ifndef LIBPQ_HAS_PIPELINING
    ngx_sprintf(options, "-c statement_timeout=%M%Z",
                ngx_min(registry->session_timeout, INT_MAX));
#endif

    return PQconnectStartParams(names, values, 0);
}


static void
ngx_registry_postgres_notice(void *data, const char *message)
{
    ngx_log_debug1(NGX_LOG_DEBUG_CORE, ((ngx_registry_link_t *) data)->log, 0,
                   "registry postgres notice: %s", message);
}


static void
ngx_registry_postgres_handshake(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready)
{
    ngx_registry_postgres_t  *p = io->data;

    PostgresPollingStatusType  status;

    /* libpq may replace its socket, by one with the same number */

    ngx_registry_io_stop(io);

    status = PQconnectPoll(p->pg);

    if (status != PGRES_POLLING_OK) {
        ngx_registry_postgres_await(p, status == PGRES_POLLING_READING
                                       ? NGX_REGISTRY_IO_READ
                                       : NGX_REGISTRY_IO_WRITE);
        return;
    }

    ngx_registry_sql_tls_close(&p->tls);

    io->handler = ngx_registry_postgres_exchange;

    ngx_registry_postgres_finish(p, PQsetnonblocking(p->pg, 1) == 0
                                    ? NULL : PQerrorMessage(p->pg));
}


static void
ngx_registry_postgres_await(ngx_registry_postgres_t *p, ngx_uint_t events)
{
    if (PQstatus(p->pg) != CONNECTION_BAD) {

        if (ngx_registry_io_watch(&p->io, PQsocket(p->pg), events) != NGX_OK) {
            ngx_registry_postgres_finish(p, p->io.error);
        }

        return;
    }

    /* a server that asked for the password has said more than others will */

    if (p->nips && !PQconnectionUsedPassword(p->pg)) {
        ngx_post_event(&p->next, &ngx_posted_events);
        return;
    }

    ngx_registry_postgres_finish(p, PQerrorMessage(p->pg));
}


static ngx_int_t
ngx_registry_postgres_execute(ngx_registry_sql_conn_t *conn,
    const char *statement, const char *const *params, ngx_uint_t n)
{
    ngx_registry_postgres_t  *p = conn->state;

    ngx_registry_sql_result_reset(&p->result);

    p->ended = 0;

    if (!ngx_registry_postgres_send(p, statement, params, n)) {
        ngx_registry_sql_result_fail(&p->result, NULL, PQerrorMessage(p->pg));
        conn->error = p->result.error;
        return NGX_ERROR;
    }

    if (ngx_registry_io_watch(&p->io, PQsocket(p->pg), NGX_REGISTRY_IO_WRITE)
        != NGX_OK)
    {
        conn->error = p->io.error;
        return NGX_ERROR;
    }

    return NGX_OK;
}


static void
ngx_registry_postgres_exchange(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready)
{
    ngx_registry_postgres_t  *p = io->data;

    int          unsent;
    PGresult    *r;
    ngx_uint_t   done;

    unsent = PQflush(p->pg);

    if (unsent == -1 || !PQconsumeInput(p->pg)) {
        ngx_registry_postgres_finish(p, PQerrorMessage(p->pg));
        return;
    }

    while (!PQisBusy(p->pg)) {
        r = PQgetResult(p->pg);
        done = ngx_registry_postgres_advance(p, r);
        PQclear(r);

        if (done || p->result.fatal) {
            ngx_registry_postgres_finish(p, NULL);
            return;
        }
    }

    if (ngx_registry_io_watch(io, fd, NGX_REGISTRY_IO_READ
                                      | (unsent ? NGX_REGISTRY_IO_WRITE : 0))
        != NGX_OK)
    {
        ngx_registry_postgres_finish(p, io->error);
    }
}


#ifdef LIBPQ_HAS_PIPELINING

/*
 * Without a timeout, each statement that was given up would wait on, behind its
 * lock.  Poolers refuse it as a start-up parameter, and would pass a session's
 * on to other clients.  So it is set for the transaction that a pipeline is.
 */

static ngx_uint_t
ngx_registry_postgres_send(ngx_registry_postgres_t *p, const char *statement,
    const char *const *params, ngx_uint_t n)
{
    u_char  set[80];

    ngx_sprintf(set, "SELECT set_config('statement_timeout', '%M', true)%Z",
                ngx_min(p->conn->link->registry->session_timeout, INT_MAX));

    return PQenterPipelineMode(p->pg)
           && PQsendQueryParams(p->pg, (char *) set, 0, NULL, NULL, NULL, NULL,
                                0)
           && PQsendQueryParams(p->pg, statement, (int) n, NULL, params, NULL,
                                NULL, 0)
           && PQpipelineSync(p->pg);
}


/* takes what PQgetResult() gave, and returns whether that was the last */

static ngx_uint_t
ngx_registry_postgres_advance(ngx_registry_postgres_t *p, PGresult *r)
{
    ExecStatusType  status;

    if (r == NULL) {
        p->ended++;

        /* row by row, so that the result's ceiling holds; a commit may fail */

        if ((p->ended == 1 && !p->result.error[0] && !PQsetSingleRowMode(p->pg))
            || p->ended > 3)
        {
            ngx_registry_sql_result_fail(&p->result, NULL,
                                         PQerrorMessage(p->pg));
        }

        return 0;
    }

    status = PQresultStatus(r);

    if (status == PGRES_PIPELINE_SYNC) {
        return 1;
    }

    /* of the timeout's statement, only an error matters */

    if (p->ended ? status != PGRES_PIPELINE_ABORTED
                 : status == PGRES_FATAL_ERROR)
    {
        ngx_registry_postgres_take(&p->result, r);
    }

    return 0;
}

#else

/* libpq before 14 has no pipelines, and gives the timeout as it connects */

static ngx_uint_t
ngx_registry_postgres_send(ngx_registry_postgres_t *p, const char *statement,
    const char *const *params, ngx_uint_t n)
{
    return PQsendQueryParams(p->pg, statement, (int) n, NULL, params, NULL,
                             NULL, 0)
           && PQsetSingleRowMode(p->pg);
}


static ngx_uint_t
ngx_registry_postgres_advance(ngx_registry_postgres_t *p, PGresult *r)
{
    if (r) {
        ngx_registry_postgres_take(&p->result, r);
    }

    return r == NULL;
}

#endif


static void
ngx_registry_postgres_take(ngx_registry_sql_result_t *result, PGresult *r)
{
    int              i, n;
    const char      *text;
    ExecStatusType   status;

    status = PQresultStatus(r);

    if (status != PGRES_SINGLE_TUPLE && status != PGRES_TUPLES_OK
        && status != PGRES_COMMAND_OK && status != PGRES_EMPTY_QUERY)
    {
        text = PQresultErrorField(r, PG_DIAG_MESSAGE_PRIMARY);

        if (text == NULL) {
            text = (status == PGRES_FATAL_ERROR) ? PQresultErrorMessage(r)
                                                 : "the statement is no query";
        }

        ngx_registry_sql_result_fail(result,
                                     PQresultErrorField(r, PG_DIAG_SQLSTATE),
                                     text);
        return;
    }

    n = PQnfields(r);

    if (result->columns == 0) {
        result->columns = n;

        for (i = 0; i < n; i++) {
            text = PQfname(r, i);
            ngx_registry_sql_result_add(result, text, ngx_strlen(text));
        }
    }

    if (status == PGRES_SINGLE_TUPLE) {
        for (i = 0; i < n; i++) {
            text = PQgetisnull(r, 0, i) ? NULL : PQgetvalue(r, 0, i);
            ngx_registry_sql_result_add(result, text, PQgetlength(r, 0, i));
        }

    } else {
        result->matched = strtoull(PQcmdTuples(r), NULL, 10);
    }

    (void) ngx_registry_sql_result_check(result);
}


/* an idle connection is not watched: its next statement finds its end */

static void
ngx_registry_postgres_finish(ngx_registry_postgres_t *p, const char *error)
{
    ngx_registry_io_stop(&p->io);

    if (error) {
        ngx_registry_sql_result_fail(&p->result, NULL, error);
    }

    p->conn->handler(p->conn, &p->result);
}


static void
ngx_registry_postgres_close(ngx_registry_sql_conn_t *conn)
{
    ngx_registry_postgres_t  *p = conn->state;

    if (p == NULL) {
        return;
    }

    conn->state = NULL;

    if (p->lookup) {
        ngx_registry_lookup_cancel(p->lookup);
    }

    ngx_registry_io_stop(&p->io);
    ngx_registry_timer_stop(&p->next);

    /* PQfinish() would wait to send what is left */

    if (p->pg && PQstatus(p->pg) == CONNECTION_OK && PQflush(p->pg) != 0) {
        (void) shutdown(PQsocket(p->pg), SHUT_RDWR);
    }

    PQfinish(p->pg);

    ngx_registry_sql_tls_close(&p->tls);
    ngx_registry_buf_free(&p->result.cells);
    ngx_free(p);
}
