
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <base/ngx_registry_json.h>
#include <base/ngx_registry_json_stream.h>


/* of numbers, punctuation and white space in a row */
#define NGX_REGISTRY_STREAM_MAX_BARE  4096

#define NGX_REGISTRY_STREAM_KEEP      (64 * 1024)


static u_char *ngx_registry_json_stream_close(ngx_registry_json_stream_t *s,
    u_char *p, u_char *last);
static ngx_int_t ngx_registry_json_stream_hold(
    ngx_registry_json_stream_t *s, u_char *p, u_char *last);
static void ngx_registry_json_stream_fold(ngx_registry_json_stream_t *s);
static ngx_int_t ngx_registry_json_stream_parse(
    ngx_registry_json_stream_t *s, const u_char *p, size_t len);
static void *ngx_registry_json_stream_alloc(void *data, size_t size);
static void *ngx_registry_json_stream_realloc(void *data, void *old,
    size_t size);
static void ngx_registry_json_stream_keep(void *data, void *p);


ngx_int_t
ngx_registry_json_stream_init(ngx_registry_json_stream_t *s,
    const yajl_callbacks *callbacks, void *data, size_t max_string)
{
    yajl_alloc_funcs  memory;

    ngx_memzero(s, sizeof(ngx_registry_json_stream_t));

    ngx_registry_buf_init(&s->string, max_string);

    memory.malloc = ngx_registry_json_stream_alloc;
    memory.realloc = ngx_registry_json_stream_realloc;
    memory.free = ngx_registry_json_stream_keep;
    memory.ctx = s;

    if (setjmp(s->no_memory)) {
        return NGX_ERROR;
    }

    s->yajl = yajl_alloc(callbacks, &memory, data);

    (void) yajl_config(s->yajl, yajl_allow_multiple_values, 1);
    (void) yajl_config(s->yajl, yajl_dont_validate_strings, 1);

    return NGX_OK;
}


void
ngx_registry_json_stream_free(ngx_registry_json_stream_t *s)
{
    void  *block;

    while (s->blocks) {
        block = s->blocks;
        s->blocks = *(void **) block;
        ngx_free(block);
    }

    ngx_registry_buf_free(&s->string);
}


ngx_int_t
ngx_registry_json_stream_feed(ngx_registry_json_stream_t *s, u_char *p,
    size_t len)
{
    u_char     *start, *last, *quote;
    ngx_int_t   rc;

    if (s->yajl == NULL) {
        return NGX_ERROR;
    }

    last = p + len;

    if (s->in_string) {
        start = p;
        p = ngx_registry_json_stream_close(s, p, last);

        rc = ngx_registry_json_stream_hold(s, start, p);

        if (rc != NGX_OK) {
            return rc;
        }
    }

    for (start = p; p < last; /* void */ ) {

        if (*p != '"') {

            if (++s->bare > NGX_REGISTRY_STREAM_MAX_BARE) {
                (void) ngx_registry_json_stream_parse(s, start, p - start);
                return NGX_DECLINED;
            }

            p++;
            continue;
        }

        s->bare = 0;
        s->in_string = 1;

        quote = p;
        p = ngx_registry_json_stream_close(s, p + 1, last);

        if (!s->in_string && (size_t) (p - quote) <= s->string.max
            && !ngx_registry_json_half_pair(quote, p))
        {
            continue;
        }

        rc = ngx_registry_json_stream_parse(s, start, quote - start);

        if (rc == NGX_OK) {
            rc = ngx_registry_json_stream_hold(s, quote, p);
        }

        if (rc != NGX_OK) {
            return rc;
        }

        start = p;
    }

    return ngx_registry_json_stream_parse(s, start, last - start);
}


/* returns what follows the string's closing quote, or else "last" */

static u_char *
ngx_registry_json_stream_close(ngx_registry_json_stream_t *s, u_char *p,
    u_char *last)
{
    u_char      *end, *q;
    ngx_uint_t   escaped;

    while (p < last) {

        if (s->escaped) {
            s->escaped = 0;
            p++;
            continue;
        }

        end = memchr(p, '"', last - p);
        escaped = 0;

        for (q = end ? end : last; q > p && q[-1] == '\\'; q--) {
            escaped = !escaped;
        }

        if (end == NULL) {
            s->escaped = escaped;
            break;
        }

        p = end + 1;

        if (!escaped) {
            s->in_string = 0;
            return p;
        }
    }

    return last;
}


static ngx_int_t
ngx_registry_json_stream_hold(ngx_registry_json_stream_t *s, u_char *p,
    u_char *last)
{
    size_t     n;
    ngx_int_t  rc;

    while (p < last) {

        if (s->string.len == s->string.max) {
            ngx_registry_json_stream_fold(s);
        }

        n = ngx_min((size_t) (last - p), s->string.max - s->string.len);

        if (ngx_registry_buf_append(&s->string, p, n) != NGX_OK) {
            return NGX_ERROR;
        }

        p += n;
    }

    if (s->in_string) {
        return NGX_OK;
    }

    if (s->folded) {
        ngx_registry_json_stream_fold(s);

        s->clipped = 1;
        rc = ngx_registry_json_stream_parse(s, (u_char *) "\"\"", 2);
        s->clipped = 0;

        s->folded = 0;
        s->digest = 0;

    } else {
        ngx_registry_json_mend(s->string.data, s->string.data + s->string.len);

        rc = ngx_registry_json_stream_parse(s, s->string.data, s->string.len);
    }

    if (s->string.size > NGX_REGISTRY_STREAM_KEEP) {
        ngx_registry_buf_free(&s->string);
    }

    ngx_registry_buf_reset(&s->string);

    return rc;
}


/* at fixed offsets, so that the digest does not depend on the pieces */

static void
ngx_registry_json_stream_fold(ngx_registry_json_stream_t *s)
{
    size_t  from;

    from = s->folded ? s->string.max / 2 : 0;

    s->digest = ngx_registry_hash_bytes(s->string.data + from,
                                        s->string.len - from, s->digest);
    s->string.len = s->string.max / 2;
    s->folded = 1;
}


static ngx_int_t
ngx_registry_json_stream_parse(ngx_registry_json_stream_t *s,
    const u_char *p, size_t len)
{
    if (setjmp(s->no_memory)) {
        s->yajl = NULL;
        return NGX_ERROR;
    }

    if (len && yajl_parse(s->yajl, p, len) != yajl_status_ok) {
        return NGX_DECLINED;
    }

    return NGX_OK;
}


static void *
ngx_registry_json_stream_alloc(void *data, size_t size)
{
    return ngx_registry_json_stream_realloc(data, NULL, size);
}


/* yajl has a handful of blocks, which it grows and never gives up */

static void *
ngx_registry_json_stream_realloc(void *data, void *old, size_t size)
{
    ngx_registry_json_stream_t *s = data;

    void  **link, **block;

    link = &s->blocks;

    while (*link && (void **) *link + 1 != old) {
        link = *link;
    }

    block = realloc(*link, sizeof(void *) + size);
    if (block == NULL) {
        longjmp(s->no_memory, 1);
    }

    if (old == NULL) {
        *block = NULL;
    }

    *link = block;

    return block + 1;
}


static void
ngx_registry_json_stream_keep(void *data, void *p)
{
    /* it goes with the stream */
}
