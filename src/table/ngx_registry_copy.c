
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <table/ngx_registry_copy.h>


static ngx_int_t ngx_registry_copy_rows(ngx_registry_copy_t *copy,
    ngx_registry_reader_t *reader);


ngx_int_t
ngx_registry_copy_take(ngx_registry_copy_t *copy, ngx_registry_watch_t *watch)
{
    ngx_int_t               rc;
    ngx_registry_reader_t   reader;
    ngx_registry_summary_t  summary;

    ngx_memzero(copy, sizeof(ngx_registry_copy_t));
    ngx_registry_reader_init(&reader, watch);

    /* the condition comes first: it must not vouch for later than the rows */

    do {
        if (ngx_registry_reader_summary(&reader, &summary) != NGX_OK) {
            return NGX_DECLINED;
        }

        ngx_memcpy(&copy->table, reader.table, sizeof(ngx_registry_table_t));
        ngx_registry_load_barrier();

    } while (reader.root->generation != reader.generation);

    copy->contact = reader.contact;

    rc = ngx_registry_copy_rows(copy, &reader);

    ngx_registry_reader_free(&reader);

    if (rc != NGX_OK) {
        ngx_registry_copy_free(copy);
    }

    return rc;
}


static ngx_int_t
ngx_registry_copy_rows(ngx_registry_copy_t *copy, ngx_registry_reader_t *reader)
{
    ngx_int_t            rc;
    ngx_uint_t           slot, n;
    ngx_registry_row_t  *row, **rows;

    for ( ;; ) {
        rc = ngx_registry_reader_next(reader, &slot, &row);

        if (rc != NGX_OK) {
            return (rc == NGX_DONE) ? NGX_OK : rc;
        }

        if (slot >= copy->nrows) {
            n = 2 * slot + NGX_REGISTRY_FIRST_CHUNK;

            rows = realloc(copy->rows, n * sizeof(ngx_registry_row_t *));
            if (rows == NULL) {
                ngx_free(row);
                return NGX_ERROR;
            }

            ngx_memzero(&rows[copy->nrows],
                        (n - copy->nrows) * sizeof(ngx_registry_row_t *));

            copy->rows = rows;
            copy->nrows = n;
        }

        ngx_free(copy->rows[slot]);
        copy->rows[slot] = row;
    }
}


void
ngx_registry_copy_free(ngx_registry_copy_t *copy)
{
    while (copy->nrows) {
        ngx_free(copy->rows[--copy->nrows]);
    }

    ngx_free(copy->rows);
    copy->rows = NULL;
}
