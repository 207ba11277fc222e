
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_MYSQL_SESSION_H_INCLUDED_
#define _NGX_REGISTRY_MYSQL_SESSION_H_INCLUDED_


#include <types/sql/ngx_registry_sql_driver.h>

#include <mysql.h>


/*
 * The calls of MariaDB Connector/C, which block.  They run in a thread, and
 * so touch nothing but this structure, nginx's log least of all.
 */

typedef struct {
    /* the configuration's, which never change */
    ngx_registry_t             *registry;
    ngx_registry_server_t      *server;

    char                       *password;
    ngx_registry_sql_tls_t      tls;

    /* the statement, then each parameter, all null-terminated */
    ngx_registry_buf_t          request;
    ngx_uint_t                  params;

    ngx_registry_sql_result_t   result;

    MYSQL                      *mysql;
    MYSQL_STMT                 *statement;
    char                       *prepared;    /* its text */
} ngx_registry_mysql_session_t;


/* before the first session, and before its thread */
ngx_int_t ngx_registry_mysql_library_init(void);

/* these two leave their outcome in the result */
void ngx_registry_mysql_session_open(ngx_registry_mysql_session_t *s);
void ngx_registry_mysql_session_execute(ngx_registry_mysql_session_t *s);

/* releases what the library holds */
void ngx_registry_mysql_session_close(ngx_registry_mysql_session_t *s);


#endif /* _NGX_REGISTRY_MYSQL_SESSION_H_INCLUDED_ */
