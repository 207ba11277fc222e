
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SQL_CLIENTS_H_INCLUDED_
#define _NGX_REGISTRY_SQL_CLIENTS_H_INCLUDED_


#include <base/ngx_registry_hash.h>


/*
 * Which of DolphinScheduler's clients are alive.  A heartbeat is a time on the
 * client's own clock, so it is compared with the database's only when it is
 * first seen.  From then on a client lives for its timeout after each change,
 * by a clock that stands still while the database cannot be read.
 */

typedef struct {
    ngx_registry_hash_t   table;
    ngx_queue_t           queue;    /* those of the last poll come last */
    int64_t               clock;
    ngx_uint_t            poll;
} ngx_registry_sql_clients_t;


typedef struct {
    int64_t               id;
    int64_t               beat;
    int64_t               now;      /* on the database's clock */
    ngx_str_t             config;   /* JSON, with "sessionTimeout" */
} ngx_registry_sql_beat_t;


/* starts a poll; a zeroed set is an empty one */
void ngx_registry_sql_clients_begin(ngx_registry_sql_clients_t *clients,
    ngx_msec_t elapsed);

/* NGX_OK if the client is alive, NGX_DECLINED if not, or NGX_ERROR */
ngx_int_t ngx_registry_sql_clients_see(ngx_registry_sql_clients_t *clients,
    ngx_registry_sql_beat_t *beat);

/* forgets the clients that the poll did not see */
void ngx_registry_sql_clients_end(ngx_registry_sql_clients_t *clients);


#endif /* _NGX_REGISTRY_SQL_CLIENTS_H_INCLUDED_ */
