
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/sql/ngx_registry_sql.h>


/* with more feeds, the statement reads the whole table */
#define NGX_REGISTRY_SQL_PATTERNS  256

#define NGX_REGISTRY_SQL_TEXT      (4 * 1024 * 1024)
#define NGX_REGISTRY_SQL_ABSENT    NGX_REGISTRY_SQL_COLUMNS


/* a query may have the first four; the schema has all, in this order */

enum {
    NGX_REGISTRY_SQL_KEY = 0,
    NGX_REGISTRY_SQL_VALUE,
    NGX_REGISTRY_SQL_ID,
    NGX_REGISTRY_SQL_ALIVE,

    NGX_REGISTRY_SQL_TYPE = NGX_REGISTRY_SQL_ALIVE,
    NGX_REGISTRY_SQL_CLIENT,
    NGX_REGISTRY_SQL_BEAT,
    NGX_REGISTRY_SQL_CONFIG,
    NGX_REGISTRY_SQL_NOW,
    NGX_REGISTRY_SQL_FIELDS
};


static void ngx_registry_sql_pattern(ngx_registry_buf_t *b, ngx_str_t *path);
static void ngx_registry_sql_statement(ngx_registry_buf_t *b,
    const ngx_registry_sql_driver_t *driver, ngx_uint_t patterns);
static const char *ngx_registry_sql_list_schema(ngx_registry_sql_link_t *sql,
    ngx_registry_sql_result_t *result);
static const char *ngx_registry_sql_list_query(ngx_registry_sql_link_t *sql,
    ngx_registry_sql_result_t *result);
static ngx_uint_t ngx_registry_sql_column(ngx_registry_sql_cell_t *names,
    ngx_uint_t n, const char *name);
static ngx_int_t ngx_registry_sql_alive(ngx_registry_sql_link_t *sql,
    ngx_registry_sql_cell_t *row);
static void ngx_registry_sql_begin(ngx_registry_sql_link_t *sql);
static void ngx_registry_sql_item(ngx_registry_item_t *item,
    ngx_registry_sql_cell_t *key, ngx_registry_sql_cell_t *value,
    ngx_registry_sql_cell_t *id);
static void ngx_registry_sql_deliver(ngx_registry_sql_link_t *sql,
    ngx_registry_item_t *item);
static ngx_uint_t ngx_registry_sql_is(ngx_registry_sql_cell_t *cell,
    const char *text);
static ngx_int_t ngx_registry_sql_truth(ngx_registry_sql_cell_t *cell);
static int64_t ngx_registry_sql_integer(ngx_registry_sql_cell_t *cell);


ngx_int_t
ngx_registry_sql_ask(ngx_registry_sql_link_t *sql)
{
    size_t                    offsets[NGX_REGISTRY_SQL_PATTERNS], start;
    ngx_int_t                 rc;
    ngx_str_t                *query;
    ngx_uint_t                i, n;
    const char               *params[NGX_REGISTRY_SQL_PATTERNS];
    ngx_queue_t              *q;
    ngx_registry_buf_t        b;
    ngx_registry_sql_conn_t  *conn;

    conn = &sql->conn;

    query = &ngx_registry_sql_conf(conn->link->registry)->query;

    if (query->len) {
        return conn->driver->execute(conn, (char *) query->data, NULL, 0);
    }

    ngx_registry_buf_init(&b, NGX_REGISTRY_SQL_TEXT);

    n = (sql->paths.count <= NGX_REGISTRY_SQL_PATTERNS) ? sql->paths.count : 0;
    q = ngx_queue_head(&sql->feeds);

    for (i = 0; i < n; i++) {
        offsets[i] = b.len;
        ngx_registry_sql_pattern(&b, &ngx_registry_sql_feed(q)->feed->path);
        q = ngx_queue_next(q);
    }

    start = b.len;
    ngx_registry_sql_statement(&b, conn->driver, n);

    if (b.failed) {
        ngx_registry_buf_free(&b);
        conn->error = "out of memory";
        return NGX_ERROR;
    }

    for (i = 0; i < n; i++) {
        params[i] = (char *) b.data + offsets[i];
    }

    rc = conn->driver->execute(conn, (char *) b.data + start, params, n);

    ngx_registry_buf_free(&b);

    return rc;
}


/*
 * A pattern only narrows the search, as MySQL ignores case.  It ends before
 * any byte that the table's character set might refuse.
 */

static void
ngx_registry_sql_pattern(ngx_registry_buf_t *b, ngx_str_t *path)
{
    u_char  *p, *last;

    last = path->data + ngx_min(path->len, NGX_REGISTRY_MAX_KEY);

    for (p = path->data; p < last && *p >= ' ' && *p < 0x7f; p++) {

        if (*p == '%' || *p == '_' || *p == '!') {
            (void) ngx_registry_buf_literal(b, "!");
        }

        (void) ngx_registry_buf_append(b, p, 1);
    }

    (void) ngx_registry_buf_append(b, "%", sizeof("%"));
}


static void
ngx_registry_sql_statement(ngx_registry_buf_t *b,
    const ngx_registry_sql_driver_t *driver, ngx_uint_t patterns)
{
    u_char      text[64], *p;
    ngx_uint_t  i;

    (void) ngx_registry_buf_literal(b,
        "SELECT d.data_key, d.data_value, d.id, d.data_type, h.id, "
        "h.last_heartbeat_time, h.connection_config, ");

    (void) ngx_registry_buf_append(b, driver->now, ngx_strlen(driver->now));

    (void) ngx_registry_buf_literal(b,
        " FROM t_ds_jdbc_registry_data d "
        "LEFT JOIN t_ds_jdbc_registry_client_heartbeat h "
        "ON h.id = d.client_id");

    for (i = 0; i < patterns; i++) {
        p = ngx_sprintf(text, " %s d.data_key LIKE ", i ? "OR" : "WHERE");
        p = ngx_sprintf(p, driver->numbered ? "$%ui" : "?", i + 1);
        p = ngx_sprintf(p, " ESCAPE '!'");

        (void) ngx_registry_buf_append(b, text, p - text);
    }

    (void) ngx_registry_buf_append(b, "", 1);
}


const char *
ngx_registry_sql_list(ngx_registry_sql_link_t *sql,
    ngx_registry_sql_result_t *result)
{
    if (ngx_registry_sql_conf(sql->conn.link->registry)->query.len) {
        return ngx_registry_sql_list_query(sql, result);
    }

    return ngx_registry_sql_list_schema(sql, result);
}


static const char *
ngx_registry_sql_list_schema(ngx_registry_sql_link_t *sql,
    ngx_registry_sql_result_t *result)
{
    ngx_int_t                 rc;
    ngx_msec_t                elapsed, limit;
    ngx_registry_t           *registry;
    ngx_registry_item_t       item;
    ngx_registry_sql_cell_t   row[NGX_REGISTRY_SQL_FIELDS];

    if (result->columns != NGX_REGISTRY_SQL_FIELDS
        || ngx_registry_sql_result_row(result, row) != NGX_OK)
    {
        return "the database answered with other columns than were asked for";
    }

    /* an outage, of whatever length, ages the clients by one interval */

    registry = sql->conn.link->registry;
    elapsed = ngx_current_msec - sql->listed;
    limit = registry->poll_interval;

    if (!sql->unbroken || elapsed > limit + registry->session_timeout / 2) {
        elapsed = ngx_min(elapsed, limit);
    }

    sql->listed = ngx_current_msec;
    sql->unbroken = 1;

    ngx_registry_sql_clients_begin(&sql->clients, elapsed);
    ngx_registry_sql_begin(sql);

    while (ngx_registry_sql_result_row(result, row) == NGX_OK) {
        ngx_registry_sql_item(&item, &row[NGX_REGISTRY_SQL_KEY],
                              &row[NGX_REGISTRY_SQL_VALUE],
                              &row[NGX_REGISTRY_SQL_ID]);

        if (ngx_registry_sql_is(&row[NGX_REGISTRY_SQL_TYPE], "EPHEMERAL")) {
            rc = ngx_registry_sql_alive(sql, row);

            if (rc == NGX_ERROR) {
                return "out of memory";
            }

            item.ephemeral = 1;
            item.expired = (rc != NGX_OK);
        }

        ngx_registry_sql_deliver(sql, &item);
    }

    ngx_registry_sql_clients_end(&sql->clients);

    return NULL;
}


static const char *
ngx_registry_sql_list_query(ngx_registry_sql_link_t *sql,
    ngx_registry_sql_result_t *result)
{
    ngx_int_t                truth;
    ngx_uint_t               n, key, value, id, alive;
    ngx_registry_item_t      item;
    ngx_registry_sql_cell_t  row[NGX_REGISTRY_SQL_COLUMNS + 1];

    ngx_memzero(row, sizeof(row));

    n = (ngx_registry_sql_result_row(result, row) == NGX_OK) ? result->columns
                                                             : 0;

    key = ngx_registry_sql_column(row, n, "key");
    value = ngx_registry_sql_column(row, n, "value");
    id = ngx_registry_sql_column(row, n, "id");
    alive = ngx_registry_sql_column(row, n, "alive");

    if (key == NGX_REGISTRY_SQL_ABSENT) {
        return "the query returns no column named \"key\"";
    }

    if (value == NGX_REGISTRY_SQL_ABSENT) {
        return "the query returns no column named \"value\"";
    }

    ngx_registry_sql_begin(sql);

    while (ngx_registry_sql_result_row(result, row) == NGX_OK) {
        ngx_registry_sql_item(&item, &row[key], &row[value], &row[id]);

        if (alive != NGX_REGISTRY_SQL_ABSENT) {
            truth = ngx_registry_sql_truth(&row[alive]);

            item.beating = 1;
            item.expired = (truth == 0);
            item.unreadable = (truth == NGX_ERROR);
        }

        ngx_registry_sql_deliver(sql, &item);
    }

    return NULL;
}


static ngx_uint_t
ngx_registry_sql_column(ngx_registry_sql_cell_t *names, ngx_uint_t n,
    const char *name)
{
    ngx_uint_t  i;

    for (i = 0; i < n; i++) {
        if (ngx_registry_sql_is(&names[i], name)) {
            return i;
        }
    }

    return NGX_REGISTRY_SQL_ABSENT;
}


/* dead clients' rows stay until another client purges them */

static ngx_int_t
ngx_registry_sql_alive(ngx_registry_sql_link_t *sql,
    ngx_registry_sql_cell_t *row)
{
    ngx_registry_sql_beat_t  beat;

    if (row[NGX_REGISTRY_SQL_CLIENT].null) {
        return NGX_DECLINED;
    }

    beat.id = ngx_registry_sql_integer(&row[NGX_REGISTRY_SQL_CLIENT]);
    beat.beat = ngx_registry_sql_integer(&row[NGX_REGISTRY_SQL_BEAT]);
    beat.now = ngx_registry_sql_integer(&row[NGX_REGISTRY_SQL_NOW]);
    beat.config = row[NGX_REGISTRY_SQL_CONFIG].text;

    return ngx_registry_sql_clients_see(&sql->clients, &beat);
}


static void
ngx_registry_sql_begin(ngx_registry_sql_link_t *sql)
{
    ngx_queue_t              *q;
    ngx_registry_sql_feed_t  *f;

    for (q = ngx_queue_head(&sql->feeds);
         q != ngx_queue_sentinel(&sql->feeds);
         q = ngx_queue_next(q))
    {
        f = ngx_registry_sql_feed(q);

        if (f->asked) {
            ngx_registry_feed_list_begin(f->feed);
        }
    }
}


static void
ngx_registry_sql_item(ngx_registry_item_t *item, ngx_registry_sql_cell_t *key,
    ngx_registry_sql_cell_t *value, ngx_registry_sql_cell_t *id)
{
    ngx_memzero(item, sizeof(ngx_registry_item_t));

    item->key = key->key;
    item->value = value->text;
    item->too_large = value->too_large;
    item->created = ngx_registry_sql_integer(id);
}


/* to the feeds of the key, of each part of it before a slash, and of "/" */

static void
ngx_registry_sql_deliver(ngx_registry_sql_link_t *sql,
    ngx_registry_item_t *item)
{
    ngx_str_t                  path;
    ngx_registry_sql_feed_t   *f;
    ngx_registry_hash_node_t  *h;

    if (item->key.len == 0) {
        return;
    }

    path.data = item->key.data;

    for (path.len = 1;
         path.len <= ngx_min(item->key.len, NGX_REGISTRY_MAX_KEY);
         path.len++)
    {
        if (path.len < item->key.len && path.data[path.len] != '/'
            && (path.len > 1 || path.data[0] != '/'))
        {
            continue;
        }

        h = ngx_registry_hash_first(&sql->paths,
                               ngx_registry_hash_bytes(path.data, path.len, 0));

        for ( /* void */ ; h; h = ngx_registry_hash_next(h)) {
            f = ngx_registry_container(h, ngx_registry_sql_feed_t, hash);

            if (f->asked && ngx_registry_str_eq(&f->feed->path, &path)) {
                ngx_registry_feed_list_item(f->feed, item);
            }
        }
    }
}


static ngx_uint_t
ngx_registry_sql_is(ngx_registry_sql_cell_t *cell, const char *text)
{
    return cell->text.len == ngx_strlen(text)
           && ngx_strncasecmp(cell->text.data, (u_char *) text, cell->text.len)
              == 0;
}


/* PostgreSQL's booleans are letters; MySQL's are numbers, or a BIT(1) */

static ngx_int_t
ngx_registry_sql_truth(ngx_registry_sql_cell_t *cell)
{
    if (cell->text.len == 1 && cell->text.data[0] <= 1) {
        return cell->text.data[0];
    }

    if (cell->null || ngx_registry_sql_is(cell, "0")
        || ngx_registry_sql_is(cell, "f") || ngx_registry_sql_is(cell, "false"))
    {
        return 0;
    }

    if (ngx_registry_sql_integer(cell) != 0
        || ngx_registry_sql_is(cell, "t") || ngx_registry_sql_is(cell, "true"))
    {
        return 1;
    }

    return NGX_ERROR;
}


/* 0 for what is no 64-bit integer */

static int64_t
ngx_registry_sql_integer(ngx_registry_sql_cell_t *cell)
{
    char       text[NGX_INT64_LEN + 1], *end;
    long long  n;

    if (cell->text.len == 0 || cell->text.len > NGX_INT64_LEN) {
        return 0;
    }

    *ngx_cpymem(text, cell->text.data, cell->text.len) = '\0';

    ngx_set_errno(0);
    n = strtoll(text, &end, 10);

    return (ngx_errno == 0 && *end == '\0') ? n : 0;
}
