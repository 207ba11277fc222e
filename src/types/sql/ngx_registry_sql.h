
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SQL_H_INCLUDED_
#define _NGX_REGISTRY_SQL_H_INCLUDED_


#include <types/sql/ngx_registry_sql_clients.h>
#include <types/sql/ngx_registry_sql_driver.h>


/*
 * All of an SQL type but its driver.  One statement in each poll_interval
 * lists every feed.  DolphinScheduler's table of events is of no use for
 * that: its ids are not committed in order.
 */


#define NGX_REGISTRY_SQL_FLAGS                                                \
    (NGX_REGISTRY_HAS_SERVER|NGX_REGISTRY_HAS_POLL|NGX_REGISTRY_HAS_USER      \
     |NGX_REGISTRY_HAS_SSL|NGX_REGISTRY_HAS_EPHEMERAL|NGX_REGISTRY_HAS_LEADER \
     |NGX_REGISTRY_HAS_SELECT|NGX_REGISTRY_HAS_ANNOUNCE|NGX_REGISTRY_HAS_RULES)

#define ngx_registry_sql_conf(registry)                                       \
    ((ngx_registry_sql_conf_t *) (registry)->type_conf)


typedef struct {
    ngx_str_t                     schema;
    ngx_str_t                     query;
} ngx_registry_sql_conf_t;


typedef struct {
    ngx_registry_hash_node_t     hash;       /* by path */
    ngx_queue_t                  queue;
    ngx_registry_feed_t         *feed;

    unsigned                     followed:1;
    unsigned                     asked:1;    /* by the poll under way */
} ngx_registry_sql_feed_t;


typedef struct {
    ngx_registry_sql_conn_t      conn;
    ngx_event_t                  timer;

    /* every feed that was ever subscribed to */
    ngx_queue_t                  feeds;
    ngx_registry_hash_t          paths;

    ngx_registry_sql_clients_t   clients;

    ngx_msec_t                   started;    /* the last poll */
    ngx_msec_t                   listed;     /* the last good one's end */
    ngx_msec_t                   answered;

    unsigned                     busy:1;
    unsigned                     due:1;      /* a poll waits for the driver */
    unsigned                     unbroken:1; /* no failure since "listed" */
} ngx_registry_sql_link_t;


/* the operations of ngx_registry_type_t */

ngx_int_t ngx_registry_sql_init_conf(ngx_conf_t *cf, ngx_registry_t *registry);
ngx_int_t ngx_registry_sql_init_watch(ngx_log_t *log,
    ngx_registry_watch_t *watch);
void ngx_registry_sql_connect(ngx_registry_link_t *link,
    const ngx_registry_sql_driver_t *driver);
void ngx_registry_sql_subscribe(ngx_registry_feed_t *feed);
void ngx_registry_sql_ping(ngx_registry_link_t *link);
void ngx_registry_sql_disconnect(ngx_registry_link_t *link);


/* sends the statement that lists the feeds; NGX_ERROR sets conn.error */
ngx_int_t ngx_registry_sql_ask(ngx_registry_sql_link_t *sql);

/*
 * Turns its result into listings of the feeds that were asked about.  Returns
 * NULL, or an error, after which the caller fails those feeds.
 */
const char *ngx_registry_sql_list(ngx_registry_sql_link_t *sql,
    ngx_registry_sql_result_t *result);


#define ngx_registry_sql_feed(q)                                              \
    (ngx_queue_data(q, ngx_registry_sql_feed_t, queue))


extern ngx_command_t                       ngx_registry_sql_commands[];
extern const ngx_registry_publisher_ops_t  ngx_registry_sql_publisher;


#endif /* _NGX_REGISTRY_SQL_H_INCLUDED_ */
