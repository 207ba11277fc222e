
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_envoy.h>
#include <types/sql/ngx_registry_sql.h>


/*
 * A session is a client in DolphinScheduler's tables: a heartbeat row, which
 * its ephemeral data rows name.  Heartbeats go by the database's clock.
 */


#define NGX_REGISTRY_SQL_DATA   "t_ds_jdbc_registry_data"
#define NGX_REGISTRY_SQL_BEATS  "t_ds_jdbc_registry_client_heartbeat"

#define NGX_REGISTRY_SQL_OURS   "client_id = %L AND data_type = 'EPHEMERAL'"


typedef void (*ngx_registry_sql_envoy_pt)(ngx_registry_envoy_t *envoy,
    ngx_registry_sql_result_t *result);


typedef struct {
    ngx_registry_sql_conn_t     conn;
    ngx_registry_sql_envoy_pt   handler;     /* for a good result */
} ngx_registry_sql_envoy_t;


static ngx_int_t ngx_registry_sql_init_line(ngx_log_t *log,
    ngx_registry_t *registry, ngx_registry_line_t *line);
static void ngx_registry_sql_envoy_connect(ngx_registry_envoy_t *envoy);
static void ngx_registry_sql_enrol(ngx_registry_envoy_t *envoy);
static void ngx_registry_sql_renew(ngx_registry_envoy_t *envoy);
static void ngx_registry_sql_renewed(ngx_registry_envoy_t *envoy,
    ngx_registry_sql_result_t *result);
static void ngx_registry_sql_inspect(ngx_registry_envoy_t *envoy);
static void ngx_registry_sql_inspected(ngx_registry_envoy_t *envoy,
    ngx_registry_sql_result_t *result);
static void ngx_registry_sql_create(ngx_registry_envoy_t *envoy);
static void ngx_registry_sql_remove(ngx_registry_envoy_t *envoy);
static void ngx_registry_sql_end(ngx_registry_envoy_t *envoy);
static void ngx_registry_sql_emptied(ngx_registry_envoy_t *envoy,
    ngx_registry_sql_result_t *result);
static void ngx_registry_sql_envoy_disconnect(ngx_registry_envoy_t *envoy);

static void ngx_cdecl ngx_registry_sql_run(ngx_registry_envoy_t *envoy,
    ngx_registry_sql_envoy_pt handler, ngx_uint_t nparams, const char *fmt,
    ...);
static void ngx_registry_sql_ran(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result);


#define ngx_registry_sql_driver_of(envoy)                                     \
    ((const ngx_registry_sql_driver_t *)                                      \
     (envoy)->link.registry->type->driver)

/* the parameters of a statement are the key, and then the value */

#define ngx_registry_sql_param(envoy, numbered_name)                          \
    (ngx_registry_sql_driver_of(envoy)->numbered ? (numbered_name) : "?")


const ngx_registry_envoy_ops_t  ngx_registry_sql_envoy = {
    .size = sizeof(ngx_registry_sql_envoy_t),
    .trust = 100,
    .lingers = 1,

    .init_line = ngx_registry_sql_init_line,

    .connect = ngx_registry_sql_envoy_connect,
    .open = ngx_registry_sql_enrol,
    .renew = ngx_registry_sql_renew,
    .read = ngx_registry_sql_inspect,
    .create = ngx_registry_sql_create,
    .remove = ngx_registry_sql_remove,
    .end = ngx_registry_sql_end,
    .disconnect = ngx_registry_sql_envoy_disconnect
};


static ngx_int_t
ngx_registry_sql_init_line(ngx_log_t *log, ngx_registry_t *registry,
    ngx_registry_line_t *line)
{
    if (registry->query.len) {
        return ngx_registry_conf_error(log, &line->place,
                                       "\"announce\" cannot be used with the "
                                       "\"query\" of registry \"%V\"",
                                       &registry->name);
    }

    return NGX_OK;
}


static void
ngx_registry_sql_envoy_connect(ngx_registry_envoy_t *envoy)
{
    ngx_registry_sql_envoy_t  *se = envoy->link.data;

    se->conn.driver = ngx_registry_sql_driver_of(envoy);
    se->conn.link = &envoy->link;
    se->conn.handler = ngx_registry_sql_ran;
    se->conn.data = envoy;

    if (se->conn.driver->open(&se->conn) != NGX_OK) {
        ngx_registry_link_failed(&envoy->link, "%s", se->conn.error);
    }
}


static void
ngx_registry_sql_enrol(ngx_registry_envoy_t *envoy)
{
    ngx_registry_ticket_t  *ticket;

    ticket = &envoy->ticket;

    ticket->id = (int64_t) ticket->incarnation;
    ticket->ttl = envoy->link.registry->session_timeout;

    ngx_registry_sql_run(envoy, NULL, 0,
        "INSERT INTO " NGX_REGISTRY_SQL_BEATS " (id, client_name, "
        "last_heartbeat_time, connection_config, create_time) "
        "VALUES (%L, 'nginx-%016xL', %s, '{\"sessionTimeout\":%M}', "
        "CURRENT_TIMESTAMP)",
        ticket->id, ticket->incarnation, ngx_registry_sql_driver_of(envoy)->now,
        ticket->ttl);
}


/* a client that has timed out is dead, whether or not its row was purged */

static void
ngx_registry_sql_renew(ngx_registry_envoy_t *envoy)
{
    const char  *now;

    now = ngx_registry_sql_driver_of(envoy)->now;

    ngx_registry_sql_run(envoy, ngx_registry_sql_renewed, 0,
        "UPDATE " NGX_REGISTRY_SQL_BEATS " SET last_heartbeat_time = %s "
        "WHERE id = %L AND last_heartbeat_time + %M >= %s",
        now, envoy->ticket.id, envoy->ticket.ttl, now);
}


static void
ngx_registry_sql_renewed(ngx_registry_envoy_t *envoy,
    ngx_registry_sql_result_t *result)
{
    ngx_registry_envoy_answer(envoy, result->matched ? NGX_REGISTRY_DONE
                                                     : NGX_REGISTRY_EXPIRED);
}


static void
ngx_registry_sql_inspect(ngx_registry_envoy_t *envoy)
{
    ngx_registry_sql_run(envoy, ngx_registry_sql_inspected, 1,
        "SELECT CASE WHEN " NGX_REGISTRY_SQL_OURS " THEN 'ours' END "
        "FROM " NGX_REGISTRY_SQL_DATA " WHERE data_key = %s",
        envoy->ticket.id, ngx_registry_sql_param(envoy, "$1"));
}


static void
ngx_registry_sql_inspected(ngx_registry_envoy_t *envoy,
    ngx_registry_sql_result_t *result)
{
    ngx_registry_sql_cell_t  cell;

    /* the first row holds the column's name */

    if (result->columns != 1
        || ngx_registry_sql_result_row(result, &cell) != NGX_OK)
    {
        ngx_registry_envoy_refused(envoy, "the database answered with other "
                                          "columns than were asked for");

    } else if (ngx_registry_sql_result_row(result, &cell) != NGX_OK) {
        ngx_registry_envoy_answer(envoy, NGX_REGISTRY_ABSENT);

    } else {
        ngx_registry_envoy_answer(envoy, cell.null ? NGX_REGISTRY_FOREIGN
                                                   : NGX_REGISTRY_OWNED);
    }
}


static void
ngx_registry_sql_create(ngx_registry_envoy_t *envoy)
{
    ngx_registry_sql_run(envoy, NULL, 2,
        "INSERT INTO " NGX_REGISTRY_SQL_DATA " (data_key, data_value, "
        "data_type, client_id, create_time, last_update_time) "
        "VALUES (%s, %s, 'EPHEMERAL', %L, CURRENT_TIMESTAMP, "
        "CURRENT_TIMESTAMP)",
        ngx_registry_sql_param(envoy, "$1"),
        ngx_registry_sql_param(envoy, "$2"), envoy->ticket.id);
}


static void
ngx_registry_sql_remove(ngx_registry_envoy_t *envoy)
{
    ngx_registry_sql_run(envoy, NULL, 1,
        "DELETE FROM " NGX_REGISTRY_SQL_DATA " WHERE " NGX_REGISTRY_SQL_OURS
        " AND data_key = %s",
        envoy->ticket.id, ngx_registry_sql_param(envoy, "$1"));
}


/* the heartbeat goes last: by it, DolphinScheduler finds rows to purge */

static void
ngx_registry_sql_end(ngx_registry_envoy_t *envoy)
{
    ngx_registry_sql_run(envoy, ngx_registry_sql_emptied, 0,
        "DELETE FROM " NGX_REGISTRY_SQL_DATA " WHERE " NGX_REGISTRY_SQL_OURS,
        envoy->ticket.id);
}


static void
ngx_registry_sql_emptied(ngx_registry_envoy_t *envoy,
    ngx_registry_sql_result_t *result)
{
    ngx_registry_sql_run(envoy, NULL, 0,
        "DELETE FROM " NGX_REGISTRY_SQL_BEATS " WHERE id = %L",
        envoy->ticket.id);
}


static void
ngx_registry_sql_envoy_disconnect(ngx_registry_envoy_t *envoy)
{
    ngx_registry_sql_envoy_t  *se = envoy->link.data;

    se->conn.driver->close(&se->conn);
}


static void ngx_cdecl
ngx_registry_sql_run(ngx_registry_envoy_t *envoy,
    ngx_registry_sql_envoy_pt handler, ngx_uint_t nparams, const char *fmt, ...)
{
    ngx_registry_sql_envoy_t  *se = envoy->link.data;

    u_char       statement[1024];
    va_list      args;
    const char  *params[2];

    va_start(args, fmt);
    *ngx_vsnprintf(statement, sizeof(statement) - 1, fmt, args) = '\0';
    va_end(args);

    params[0] = (char *) envoy->subject.key.data;
    params[1] = (char *) envoy->subject.value.data;

    se->handler = handler;

    if (se->conn.driver->execute(&se->conn, (char *) statement, params, nparams)
        != NGX_OK)
    {
        ngx_registry_link_failed(&envoy->link, "%s", se->conn.error);
    }
}


static void
ngx_registry_sql_ran(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result)
{
    ngx_registry_envoy_t      *envoy = conn->data;
    ngx_registry_sql_envoy_t  *se = envoy->link.data;

    if (result->fatal) {
        ngx_registry_link_failed(&envoy->link, "%s", result->error);

    } else if (result->error[0]) {
        ngx_registry_envoy_refused(envoy, result->error);

    } else if (se->handler) {
        se->handler(envoy, result);

    } else {
        ngx_registry_envoy_answer(envoy, NGX_REGISTRY_DONE);
    }
}
