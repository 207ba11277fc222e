
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_publisher.h>
#include <types/sql/ngx_registry_sql.h>


/*
 * A session is a client in DolphinScheduler's tables: a heartbeat row, which
 * its ephemeral data rows name.  Heartbeats go by the database's clock.
 */


#define NGX_REGISTRY_SQL_DATA   "t_ds_jdbc_registry_data"
#define NGX_REGISTRY_SQL_BEATS  "t_ds_jdbc_registry_client_heartbeat"

#define NGX_REGISTRY_SQL_OURS   "client_id = %L AND data_type = 'EPHEMERAL'"


typedef void (*ngx_registry_sql_publisher_pt)(ngx_registry_publisher_t *pub,
    ngx_registry_sql_result_t *result);


typedef struct {
    ngx_registry_sql_conn_t        conn;
    ngx_registry_sql_publisher_pt  handler;     /* for a good result */
} ngx_registry_sql_publisher_t;


static ngx_int_t ngx_registry_sql_init_line(ngx_log_t *log,
    ngx_registry_t *registry, ngx_registry_line_t *line);
static void ngx_registry_sql_publisher_connect(ngx_registry_publisher_t *pub);
static void ngx_registry_sql_enrol(ngx_registry_publisher_t *pub);
static void ngx_registry_sql_renew(ngx_registry_publisher_t *pub);
static void ngx_registry_sql_renewed(ngx_registry_publisher_t *pub,
    ngx_registry_sql_result_t *result);
static void ngx_registry_sql_inspect(ngx_registry_publisher_t *pub);
static void ngx_registry_sql_inspected(ngx_registry_publisher_t *pub,
    ngx_registry_sql_result_t *result);
static void ngx_registry_sql_create(ngx_registry_publisher_t *pub);
static void ngx_registry_sql_remove(ngx_registry_publisher_t *pub);
static void ngx_registry_sql_end(ngx_registry_publisher_t *pub);
static void ngx_registry_sql_emptied(ngx_registry_publisher_t *pub,
    ngx_registry_sql_result_t *result);
static void ngx_registry_sql_publisher_disconnect(
    ngx_registry_publisher_t *pub);

static void ngx_cdecl ngx_registry_sql_run(ngx_registry_publisher_t *pub,
    ngx_registry_sql_publisher_pt handler, ngx_uint_t nparams, const char *fmt,
    ...);
static void ngx_registry_sql_ran(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result);


#define ngx_registry_sql_driver_of(pub)                                       \
    ((const ngx_registry_sql_driver_t *)                                      \
     (pub)->link.registry->type->driver)

/* the parameters of a statement are the key, and then the value */

#define ngx_registry_sql_param(pub, numbered_name)                            \
    (ngx_registry_sql_driver_of(pub)->numbered ? (numbered_name) : "?")


const ngx_registry_publisher_ops_t  ngx_registry_sql_publisher = {
    .size = sizeof(ngx_registry_sql_publisher_t),
    .trust = 100,
    .lingers = 1,

    .init_line = ngx_registry_sql_init_line,

    .connect = ngx_registry_sql_publisher_connect,
    .open = ngx_registry_sql_enrol,
    .renew = ngx_registry_sql_renew,
    .read = ngx_registry_sql_inspect,
    .create = ngx_registry_sql_create,
    .remove = ngx_registry_sql_remove,
    .end = ngx_registry_sql_end,
    .disconnect = ngx_registry_sql_publisher_disconnect
};


static ngx_int_t
ngx_registry_sql_init_line(ngx_log_t *log, ngx_registry_t *registry,
    ngx_registry_line_t *line)
{
    if (ngx_registry_sql_conf(registry)->query.len) {
        return ngx_registry_conf_error(log, &line->place,
                                       "\"announce\" cannot be used with the "
                                       "\"query\" of registry \"%V\"",
                                       &registry->name);
    }

    return NGX_OK;
}


static void
ngx_registry_sql_publisher_connect(ngx_registry_publisher_t *pub)
{
    ngx_registry_sql_publisher_t  *se = pub->link.data;

    se->conn.driver = ngx_registry_sql_driver_of(pub);
    se->conn.link = &pub->link;
    se->conn.handler = ngx_registry_sql_ran;
    se->conn.data = pub;

    if (se->conn.driver->open(&se->conn) != NGX_OK) {
        ngx_registry_link_failed(&pub->link, "%s", se->conn.error);
    }
}


static void
ngx_registry_sql_enrol(ngx_registry_publisher_t *pub)
{
    ngx_registry_ticket_t  *ticket;

    ticket = &pub->ticket;

    ticket->id = (int64_t) ticket->incarnation;
    ticket->ttl = pub->link.registry->session_timeout;

    ngx_registry_sql_run(pub, NULL, 0,
        "INSERT INTO " NGX_REGISTRY_SQL_BEATS " (id, client_name, "
        "last_heartbeat_time, connection_config, create_time) "
        "VALUES (%L, 'nginx-%016xL', %s, '{\"sessionTimeout\":%M}', "
        "CURRENT_TIMESTAMP)",
        ticket->id, ticket->incarnation, ngx_registry_sql_driver_of(pub)->now,
        ticket->ttl);
}


/* a client that has timed out is dead, whether or not its row was purged */

static void
ngx_registry_sql_renew(ngx_registry_publisher_t *pub)
{
    const char  *now;

    now = ngx_registry_sql_driver_of(pub)->now;

    ngx_registry_sql_run(pub, ngx_registry_sql_renewed, 0,
        "UPDATE " NGX_REGISTRY_SQL_BEATS " SET last_heartbeat_time = %s "
        "WHERE id = %L AND last_heartbeat_time + %M >= %s",
        now, pub->ticket.id, pub->ticket.ttl, now);
}


static void
ngx_registry_sql_renewed(ngx_registry_publisher_t *pub,
    ngx_registry_sql_result_t *result)
{
    ngx_registry_publisher_answer(pub, result->matched ? NGX_REGISTRY_DONE
                                                       : NGX_REGISTRY_EXPIRED);
}


static void
ngx_registry_sql_inspect(ngx_registry_publisher_t *pub)
{
    ngx_registry_sql_run(pub, ngx_registry_sql_inspected, 1,
        "SELECT CASE WHEN " NGX_REGISTRY_SQL_OURS " THEN 'ours' END "
        "FROM " NGX_REGISTRY_SQL_DATA " WHERE data_key = %s",
        pub->ticket.id, ngx_registry_sql_param(pub, "$1"));
}


static void
ngx_registry_sql_inspected(ngx_registry_publisher_t *pub,
    ngx_registry_sql_result_t *result)
{
    ngx_registry_sql_cell_t  cell;

    /* the first row holds the column's name */

    if (result->columns != 1
        || ngx_registry_sql_result_row(result, &cell) != NGX_OK)
    {
        ngx_registry_publisher_refused(pub, "the database answered with other "
                                              "columns than were asked for");

    } else if (ngx_registry_sql_result_row(result, &cell) != NGX_OK) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_ABSENT);

    } else {
        ngx_registry_publisher_answer(pub, cell.null ? NGX_REGISTRY_FOREIGN
                                                       : NGX_REGISTRY_OWNED);
    }
}


static void
ngx_registry_sql_create(ngx_registry_publisher_t *pub)
{
    ngx_registry_sql_run(pub, NULL, 2,
        "INSERT INTO " NGX_REGISTRY_SQL_DATA " (data_key, data_value, "
        "data_type, client_id, create_time, last_update_time) "
        "VALUES (%s, %s, 'EPHEMERAL', %L, CURRENT_TIMESTAMP, "
        "CURRENT_TIMESTAMP)",
        ngx_registry_sql_param(pub, "$1"),
        ngx_registry_sql_param(pub, "$2"), pub->ticket.id);
}


static void
ngx_registry_sql_remove(ngx_registry_publisher_t *pub)
{
    ngx_registry_sql_run(pub, NULL, 1,
        "DELETE FROM " NGX_REGISTRY_SQL_DATA " WHERE " NGX_REGISTRY_SQL_OURS
        " AND data_key = %s",
        pub->ticket.id, ngx_registry_sql_param(pub, "$1"));
}


/* the heartbeat goes last: by it, DolphinScheduler finds rows to purge */

static void
ngx_registry_sql_end(ngx_registry_publisher_t *pub)
{
    ngx_registry_sql_run(pub, ngx_registry_sql_emptied, 0,
        "DELETE FROM " NGX_REGISTRY_SQL_DATA " WHERE " NGX_REGISTRY_SQL_OURS,
        pub->ticket.id);
}


static void
ngx_registry_sql_emptied(ngx_registry_publisher_t *pub,
    ngx_registry_sql_result_t *result)
{
    ngx_registry_sql_run(pub, NULL, 0,
        "DELETE FROM " NGX_REGISTRY_SQL_BEATS " WHERE id = %L",
        pub->ticket.id);
}


static void
ngx_registry_sql_publisher_disconnect(ngx_registry_publisher_t *pub)
{
    ngx_registry_sql_publisher_t  *se = pub->link.data;

    se->conn.driver->close(&se->conn);
}


static void ngx_cdecl
ngx_registry_sql_run(ngx_registry_publisher_t *pub,
    ngx_registry_sql_publisher_pt handler, ngx_uint_t nparams, const char *fmt,
    ...)
{
    ngx_registry_sql_publisher_t  *se = pub->link.data;

    u_char       statement[1024];
    va_list      args;
    const char  *params[2];

    va_start(args, fmt);
    *ngx_vsnprintf(statement, sizeof(statement) - 1, fmt, args) = '\0';
    va_end(args);

    params[0] = (char *) pub->subject.key.data;
    params[1] = (char *) pub->subject.value.data;

    se->handler = handler;

    if (se->conn.driver->execute(&se->conn, (char *) statement, params, nparams)
        != NGX_OK)
    {
        ngx_registry_link_failed(&pub->link, "%s", se->conn.error);
    }
}


static void
ngx_registry_sql_ran(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result)
{
    ngx_registry_publisher_t      *pub = conn->data;
    ngx_registry_sql_publisher_t  *se = pub->link.data;

    if (result->fatal) {
        ngx_registry_link_failed(&pub->link, "%s", result->error);

    } else if (result->error[0]) {
        ngx_registry_publisher_refused(pub, result->error);

    } else if (se->handler) {
        se->handler(pub, result);

    } else {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
    }
}
