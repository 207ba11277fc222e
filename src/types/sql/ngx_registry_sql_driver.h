
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SQL_DRIVER_H_INCLUDED_
#define _NGX_REGISTRY_SQL_DRIVER_H_INCLUDED_


#include <net/ngx_registry_io.h>
#include <net/ngx_registry_secret_file.h>
#include <watcher/ngx_registry_type.h>


/* a connection to link->server, which runs one statement at a time */


#define NGX_REGISTRY_SQL_COLUMNS    64
#define NGX_REGISTRY_SQL_RESULT     (256 * 1024 * 1024)
#define NGX_REGISTRY_SQL_ERROR_LEN  512


typedef struct ngx_registry_sql_conn_s  ngx_registry_sql_conn_t;


typedef struct {
    ngx_str_t                         text;      /* empty if either is set */
    ngx_str_t                         key;       /* the text, or its stand-in */
    unsigned                          null:1;
    unsigned                          too_large:1;
} ngx_registry_sql_cell_t;


/* the first row holds the names of the columns */

typedef struct {
    ngx_registry_buf_t                cells;
    size_t                            pos;
    ngx_uint_t                        columns;
    uint64_t                          matched;   /* rows, by a write */

    /* empty on success */
    char                              error[NGX_REGISTRY_SQL_ERROR_LEN];

    /* the fault is not the statement's: close the connection */
    ngx_uint_t                        fatal;     /* unsigned  fatal:1; */
} ngx_registry_sql_result_t;


/*
 * Called from the event loop, once for each open() and execute() that gave
 * NGX_OK.  It may call the driver, which ends the life of the result.
 */
typedef void (*ngx_registry_sql_handler_pt)(ngx_registry_sql_conn_t *conn,
    ngx_registry_sql_result_t *result);


typedef struct {
    /* parameters are "$1", "$2" and so on, instead of "?" */
    ngx_uint_t                        numbered;  /* unsigned  numbered:1; */

    /* an expression for the database's clock, in epoch milliseconds */
    const char                       *now;

    /* they fail with the cause in conn->error, and close() must follow */
    ngx_int_t                       (*open)(ngx_registry_sql_conn_t *conn);

    /* it copies the statement and its parameters, which are all text */
    ngx_int_t                       (*execute)(ngx_registry_sql_conn_t *conn,
                                        const char *statement,
                                        const char *const *params,
                                        ngx_uint_t n);

    /* at any time, also twice; no handler is called after it */
    void                            (*close)(ngx_registry_sql_conn_t *conn);
} ngx_registry_sql_driver_t;


struct ngx_registry_sql_conn_s {
    const ngx_registry_sql_driver_t  *driver;
    ngx_registry_link_t              *link;
    ngx_registry_sql_handler_pt       handler;
    void                             *data;

    const char                       *error;
    void                             *state;     /* the driver's */
};


typedef struct {
    ngx_registry_secret_file_t        authority;
    ngx_registry_secret_file_t        certificate;
    ngx_registry_secret_file_t        key;
} ngx_registry_sql_tls_t;


/* the functions on results call only libc, and so suit any thread */

void ngx_registry_sql_result_reset(ngx_registry_sql_result_t *result);

/* data is NULL for a NULL */
void ngx_registry_sql_result_add(ngx_registry_sql_result_t *result,
    const void *data, size_t len);

/* sets the error if a ceiling was reached; NGX_ERROR if there is any error */
ngx_int_t ngx_registry_sql_result_check(ngx_registry_sql_result_t *result);

/* the first error stays; its SQLSTATE, or NULL for none, decides on "fatal" */
void ngx_registry_sql_result_fail(ngx_registry_sql_result_t *result,
    const char *sqlstate, const char *message);

/* fills result->columns cells with the next row; NGX_DONE after the last */
ngx_int_t ngx_registry_sql_result_row(ngx_registry_sql_result_t *result,
    ngx_registry_sql_cell_t *row);


/* TLS is required where there is any "ssl_" directive, and else not used */

/* for init_conf: takes the system's authorities if none are named */
ngx_int_t ngx_registry_sql_tls_conf(ngx_conf_t *cf, ngx_registry_t *registry);

/* for a zeroed structure, which is to be closed after NGX_ERROR too */
ngx_int_t ngx_registry_sql_tls_open(ngx_registry_sql_tls_t *tls,
    ngx_registry_link_t *link);

void ngx_registry_sql_tls_close(ngx_registry_sql_tls_t *tls);


#endif /* _NGX_REGISTRY_SQL_DRIVER_H_INCLUDED_ */
