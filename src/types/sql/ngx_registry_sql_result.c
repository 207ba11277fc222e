
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_long_key.h>
#include <types/sql/ngx_registry_sql_driver.h>


/* a cell is its length, or one of these, and then its bytes or stand-in */
#define NGX_REGISTRY_SQL_NULL       0xffffffff
#define NGX_REGISTRY_SQL_TOO_LARGE  0xfffffffe


void
ngx_registry_sql_result_reset(ngx_registry_sql_result_t *result)
{
    ngx_registry_buf_reset(&result->cells);

    result->cells.max = NGX_REGISTRY_SQL_RESULT;
    result->pos = 0;
    result->columns = 0;
    result->matched = 0;
    result->error[0] = '\0';
    result->fatal = 0;
}


void
ngx_registry_sql_result_add(ngx_registry_sql_result_t *result, const void *data,
    size_t len)
{
    u_char    key[NGX_REGISTRY_LONG_KEY];
    uint32_t  head;

    if (len > NGX_REGISTRY_MAX_VALUE) {
        head = NGX_REGISTRY_SQL_TOO_LARGE;

        ngx_registry_long_key(key, data, len);
        data = key;
        len = sizeof(key);

    } else {
        head = data ? (uint32_t) len : NGX_REGISTRY_SQL_NULL;
    }

    (void) ngx_registry_buf_append(&result->cells, &head, sizeof(head));

    if (data) {
        (void) ngx_registry_buf_append(&result->cells, data, len);
    }
}


ngx_int_t
ngx_registry_sql_result_check(ngx_registry_sql_result_t *result)
{
    if (result->columns > NGX_REGISTRY_SQL_COLUMNS) {
        ngx_registry_sql_result_fail(result, "54011",
                                     "the result has more than "
                                     ngx_value(NGX_REGISTRY_SQL_COLUMNS)
                                     " columns");
    }

    if (result->cells.failed) {
        ngx_registry_sql_result_fail(result, NULL,
                                     result->cells.overflow
                                     ? "the result is larger than 256 megabytes"
                                     : "out of memory");
    }

    return result->error[0] ? NGX_ERROR : NGX_OK;
}


void
ngx_registry_sql_result_fail(ngx_registry_sql_result_t *result,
    const char *sqlstate, const char *message)
{
    char        *p, *last;
    ngx_uint_t   i;

    /* the connection, resources, a shutdown, the system, an interruption */
    static const char  *classes[] = { "08", "53", "57", "58", "70", NULL };

    result->fatal |= (sqlstate == NULL);

    for (i = 0; sqlstate && classes[i]; i++) {
        result->fatal |= (ngx_strncmp(sqlstate, classes[i], 2) == 0);
    }

    if (result->error[0]) {
        return;
    }

    if (message == NULL || *message == '\0' || *message == LF) {
        message = "the database gave no cause for its failure";
    }

    /* further lines are advice */

    p = result->error;
    last = p + sizeof(result->error) - 1;

    while (*message && *message != LF && p < last) {
        *p++ = *message++;
    }

    *p = '\0';
}


ngx_int_t
ngx_registry_sql_result_row(ngx_registry_sql_result_t *result,
    ngx_registry_sql_cell_t *row)
{
    uint32_t    head;
    ngx_uint_t  i;

    if (result->pos == result->cells.len || result->columns == 0) {
        return NGX_DONE;
    }

    for (i = 0; i < result->columns; i++) {
        ngx_memcpy(&head, result->cells.data + result->pos, sizeof(head));
        result->pos += sizeof(head);

        row[i].null = (head == NGX_REGISTRY_SQL_NULL);
        row[i].too_large = (head == NGX_REGISTRY_SQL_TOO_LARGE);
        row[i].text.data = result->cells.data + result->pos;
        row[i].text.len = (head < NGX_REGISTRY_SQL_TOO_LARGE) ? head : 0;

        row[i].key = row[i].text;

        if (row[i].too_large) {
            row[i].key.len = NGX_REGISTRY_LONG_KEY;
        }

        result->pos += row[i].key.len;
    }

    return NGX_OK;
}
