
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/sql/ngx_registry_sql.h>


static void ngx_registry_sql_connected(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result);
static void ngx_registry_sql_poll(ngx_event_t *ev);
static void ngx_registry_sql_polled(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result);
static void ngx_registry_sql_pinged(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result);
static void ngx_registry_sql_idle(ngx_registry_sql_link_t *sql);


ngx_command_t  ngx_registry_sql_commands[] = {

    { ngx_string("schema"),
      NGX_CONF_TAKE1,
      ngx_registry_text_slot,
      0,
      offsetof(ngx_registry_sql_conf_t, schema),
      NULL },

    { ngx_string("query"),
      NGX_CONF_TAKE1,
      ngx_registry_text_slot,
      0,
      offsetof(ngx_registry_sql_conf_t, query),
      NULL },

      ngx_null_command
};


ngx_int_t
ngx_registry_sql_init_conf(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_uint_t                i;
    ngx_registry_server_t    *server;
    ngx_registry_sql_conf_t  *conf;

    conf = registry->type_conf;

    registry->identity[2] = conf->schema;
    registry->identity[3] = conf->query;

    if ((conf->schema.len == 0) == (conf->query.len == 0)) {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "registry \"%V\" needs either "
                                       "\"schema\" or \"query\"",
                                       &registry->name);
    }

    if (conf->schema.len
        && ngx_strcmp(conf->schema.data, "dolphinscheduler") != 0)
    {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "unknown schema \"%V\": there is only "
                                       "\"dolphinscheduler\"",
                                       &conf->schema);
    }

    if (registry->user.len == 0) {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "registry \"%V\" needs a \"user\"",
                                       &registry->name);
    }

    server = registry->servers.elts;

    for (i = 0; i < registry->servers.nelts; i++) {

        if (server[i].path.len < 2
            || strpbrk((char *) server[i].path.data + 1, "/?"))
        {
            return ngx_registry_conf_error(cf->log, &server[i].place,
                                           "server \"%V\" must end with the "
                                           "name of a database, as in "
                                           "\"%V://host/name\"",
                                           &server[i].text, &server[i].scheme);
        }
    }

    return ngx_registry_sql_tls_conf(cf, registry);
}


ngx_int_t
ngx_registry_sql_init_watch(ngx_log_t *log, ngx_registry_watch_t *watch)
{
    if (watch->policy.ephemeral_only
        && ngx_registry_sql_conf(watch->registry)->query.len)
    {
        return ngx_registry_conf_error(log, &watch->place,
                                       "\"ephemeral_only\" cannot be used with "
                                       "the \"query\" of registry \"%V\"",
                                       &watch->registry->name);
    }

    return NGX_OK;
}


void
ngx_registry_sql_connect(ngx_registry_link_t *link,
    const ngx_registry_sql_driver_t *driver)
{
    ngx_registry_sql_link_t  *sql = link->data;

    if (sql->conn.driver == NULL) {
        sql->conn.driver = driver;
        sql->conn.link = link;
        sql->conn.data = sql;

        ngx_queue_init(&sql->feeds);
        ngx_registry_timer_init(&sql->timer, ngx_registry_sql_poll, sql,
                                link->log);
    }

    sql->busy = 1;
    sql->conn.handler = ngx_registry_sql_connected;

    if (driver->open(&sql->conn) != NGX_OK) {
        ngx_registry_link_failed(link, "%s", sql->conn.error);
    }
}


static void
ngx_registry_sql_connected(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result)
{
    if (result->error[0]) {
        ngx_registry_link_failed(conn->link, "%s", result->error);
        return;
    }

    ngx_registry_sql_idle(conn->data);
    ngx_registry_link_up(conn->link);
}


void
ngx_registry_sql_subscribe(ngx_registry_feed_t *feed)
{
    uint64_t                  hash;
    ngx_registry_sql_feed_t  *f;
    ngx_registry_sql_link_t  *sql;

    f = feed->data;
    sql = feed->link->data;

    if (f->feed == NULL) {
        hash = ngx_registry_hash_bytes(feed->path.data, feed->path.len, 0);

        if (ngx_registry_hash_insert(&sql->paths, &f->hash, hash) != NGX_OK) {
            ngx_registry_feed_failed(feed, "out of memory");
            return;
        }

        f->feed = feed;
        ngx_queue_insert_tail(&sql->feeds, &f->queue);
    }

    f->followed = 1;

    /* feeds that are subscribed to together share their first poll */

    ngx_post_event(&sql->timer, &ngx_posted_events);
}


static void
ngx_registry_sql_poll(ngx_event_t *ev)
{
    ngx_registry_sql_link_t  *sql = ev->data;

    ngx_uint_t                n;
    ngx_queue_t              *q;
    ngx_registry_sql_feed_t  *f;

    ngx_registry_timer_stop(ev);

    sql->due = sql->busy;

    if (sql->busy) {
        return;
    }

    n = 0;

    for (q = ngx_queue_head(&sql->feeds);
         q != ngx_queue_sentinel(&sql->feeds);
         q = ngx_queue_next(q))
    {
        f = ngx_registry_sql_feed(q);
        f->asked = f->followed;
        n += f->asked;
    }

    if (n == 0) {
        return;
    }

    sql->busy = 1;
    sql->started = ngx_current_msec;
    sql->conn.handler = ngx_registry_sql_polled;

    if (ngx_registry_sql_ask(sql) != NGX_OK) {
        ngx_registry_link_failed(sql->conn.link, "%s", sql->conn.error);
    }
}


static void
ngx_registry_sql_polled(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result)
{
    ngx_registry_sql_link_t  *sql = conn->data;

    ngx_msec_t                interval, spent;
    const char               *error;
    ngx_queue_t              *q;
    ngx_registry_sql_feed_t  *f;

    if (result->fatal) {
        ngx_registry_link_failed(conn->link, "%s", result->error);
        return;
    }

    error = result->error[0] ? result->error
                             : ngx_registry_sql_list(sql, result);

    for (q = ngx_queue_head(&sql->feeds);
         q != ngx_queue_sentinel(&sql->feeds);
         q = ngx_queue_next(q))
    {
        f = ngx_registry_sql_feed(q);

        if (f->asked && error) {
            f->followed = 0;
            ngx_registry_feed_failed(f->feed, "%s", error);

        } else if (f->asked) {
            ngx_registry_feed_list_end(f->feed);
        }
    }

    if (error) {
        sql->unbroken = 0;
        ngx_registry_link_contact(conn->link);
    }

    /* a statement that outlasts the interval must not run back to back */

    interval = conn->link->registry->poll_interval;
    spent = ngx_current_msec - sql->started;

    ngx_registry_timer_set(&sql->timer,
                           interval - ngx_min(spent, interval / 2));

    ngx_registry_sql_idle(sql);
}


/* only a poll_interval that is long beside session_timeout needs this */

void
ngx_registry_sql_ping(ngx_registry_link_t *link)
{
    ngx_registry_sql_link_t  *sql = link->data;

    if (sql->busy
        || ngx_current_msec - sql->answered
           < link->registry->session_timeout / 8)
    {
        return;
    }

    sql->busy = 1;
    sql->conn.handler = ngx_registry_sql_pinged;

    if (sql->conn.driver->execute(&sql->conn, "SELECT 1", NULL, 0) != NGX_OK) {
        ngx_registry_link_failed(link, "%s", sql->conn.error);
    }
}


static void
ngx_registry_sql_pinged(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result)
{
    if (result->error[0]) {
        ngx_registry_link_failed(conn->link, "%s", result->error);
        return;
    }

    ngx_registry_sql_idle(conn->data);
    ngx_registry_link_contact(conn->link);
}


static void
ngx_registry_sql_idle(ngx_registry_sql_link_t *sql)
{
    sql->busy = 0;
    sql->answered = ngx_current_msec;

    if (sql->due) {
        ngx_post_event(&sql->timer, &ngx_posted_events);
    }
}


void
ngx_registry_sql_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_sql_link_t  *sql = link->data;

    ngx_queue_t  *q;

    sql->conn.driver->close(&sql->conn);

    ngx_registry_timer_stop(&sql->timer);

    for (q = ngx_queue_head(&sql->feeds);
         q != ngx_queue_sentinel(&sql->feeds);
         q = ngx_queue_next(q))
    {
        ngx_registry_sql_feed(q)->followed = 0;
    }

    sql->due = 0;
    sql->unbroken = 0;
}
