
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_COPY_H_INCLUDED_
#define _NGX_REGISTRY_COPY_H_INCLUDED_


#include <base/ngx_registry_buf.h>
#include <table/ngx_registry_table.h>


/* a watch's table on the heap, as of one moment */

typedef struct {
    ngx_registry_row_t      **rows;      /* by slot; NULL if that is empty */
    ngx_uint_t                nrows;
    ngx_registry_table_t      table;     /* its pointers lead nowhere */
    ngx_msec_t                contact;
} ngx_registry_copy_t;


/* what a watch that was edited gets from the configuration before */

struct ngx_registry_handover_s {
    /* the table of a watch that had the same records, if "inherits" */
    ngx_registry_copy_t       own;
    ngx_uint_t                inherits;  /* unsigned  inherits:1; */

    /* the upstream's old members, and the oldest contact behind them */
    ngx_registry_buf_t        lent;      /* ngx_registry_row_t * */
    ngx_msec_t                contact;
    ngx_uint_t                serving;   /* how many served in their watches */
};


/* NGX_DECLINED if the watch has no table at present */
ngx_int_t ngx_registry_copy_take(ngx_registry_copy_t *copy,
    ngx_registry_watch_t *watch);

void ngx_registry_copy_free(ngx_registry_copy_t *copy);


#endif /* _NGX_REGISTRY_COPY_H_INCLUDED_ */
