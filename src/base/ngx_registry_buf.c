
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_buf.h>


#define NGX_REGISTRY_BUF_MIN  256


void
ngx_registry_buf_init(ngx_registry_buf_t *b, size_t max)
{
    ngx_memzero(b, sizeof(ngx_registry_buf_t));

    b->max = max;
}


u_char *
ngx_registry_buf_reserve(ngx_registry_buf_t *b, size_t n)
{
    size_t   size;
    u_char  *p;

    if (b->failed) {
        return NULL;
    }

    if (n > b->max - b->len) {
        b->failed = 1;
        b->overflow = 1;
        return NULL;
    }

    if (b->data && n <= b->size - b->len) {
        return b->data + b->len;
    }

    size = (b->size < b->max / 2) ? b->size * 2 : b->max;
    size = ngx_max(size, b->len + n);
    size = ngx_max(size, NGX_REGISTRY_BUF_MIN);

    p = realloc(b->data, size);
    if (p == NULL) {
        b->failed = 1;
        return NULL;
    }

    b->data = p;
    b->size = size;

    return p + b->len;
}


ngx_int_t
ngx_registry_buf_append(ngx_registry_buf_t *b, const void *data, size_t len)
{
    u_char  *p;

    p = ngx_registry_buf_reserve(b, len);
    if (p == NULL) {
        return NGX_ERROR;
    }

    if (len) {
        ngx_memcpy(p, data, len);
        b->len += len;
    }

    return NGX_OK;
}


void
ngx_registry_buf_consume(ngx_registry_buf_t *b, size_t n)
{
    if (n >= b->len) {
        b->len = 0;
        return;
    }

    b->len -= n;
    ngx_memmove(b->data, b->data + n, b->len);
}


void
ngx_registry_buf_reset(ngx_registry_buf_t *b)
{
    b->len = 0;
    b->failed = 0;
    b->overflow = 0;
}


void
ngx_registry_buf_free(ngx_registry_buf_t *b)
{
    ngx_free(b->data);
    ngx_registry_buf_init(b, b->max);
}
