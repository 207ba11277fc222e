
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_BUF_H_INCLUDED_
#define _NGX_REGISTRY_BUF_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>


/*
 * A growing heap buffer with a ceiling.  A failure sticks until the buffer
 * is reset, so a run of appends may be checked once, by "failed".
 */

typedef struct {
    u_char      *data;
    size_t       len;
    size_t       size;
    size_t       max;
    unsigned     failed:1;
    unsigned     overflow:1;    /* it was the ceiling, not the allocator */
} ngx_registry_buf_t;


#define ngx_registry_buf_literal(b, s)                                        \
    ngx_registry_buf_append(b, s, sizeof(s) - 1)


void ngx_registry_buf_init(ngx_registry_buf_t *b, size_t max);

/* room for n bytes after the data; the caller adds what it wrote to "len" */
u_char *ngx_registry_buf_reserve(ngx_registry_buf_t *b, size_t n);

ngx_int_t ngx_registry_buf_append(ngx_registry_buf_t *b, const void *data,
    size_t len);

/* drops the first n bytes */
void ngx_registry_buf_consume(ngx_registry_buf_t *b, size_t n);

void ngx_registry_buf_reset(ngx_registry_buf_t *b);

/* releases the memory; the buffer stays usable */
void ngx_registry_buf_free(ngx_registry_buf_t *b);


#endif /* _NGX_REGISTRY_BUF_H_INCLUDED_ */
