
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_json_stream.h>


/* of numbers, punctuation and white space in a row */
#define NGX_REGISTRY_STREAM_MAX_BARE  4096

#define NGX_REGISTRY_STREAM_KEEP      (64 * 1024)


static u_char *ngx_registry_json_stream_close(ngx_registry_json_stream_t *s,
    u_char *p, u_char *last);
static ngx_int_t ngx_registry_json_stream_hold(
    ngx_registry_json_stream_t *s, u_char *p, u_char *last);
static ngx_int_t ngx_registry_json_stream_parse(
    ngx_registry_json_stream_t *s, const u_char *p, size_t len);


ngx_int_t
ngx_registry_json_stream_init(ngx_registry_json_stream_t *s,
    const yajl_callbacks *callbacks, void *data, size_t max_string)
{
    ngx_memzero(s, sizeof(ngx_registry_json_stream_t));

    ngx_registry_buf_init(&s->string, max_string);

    s->yajl = yajl_alloc(callbacks, NULL, data);
    if (s->yajl == NULL) {
        return NGX_ERROR;
    }

    (void) yajl_config(s->yajl, yajl_allow_multiple_values, 1);
    (void) yajl_config(s->yajl, yajl_dont_validate_strings, 1);

    return NGX_OK;
}


void
ngx_registry_json_stream_free(ngx_registry_json_stream_t *s)
{
    if (s->yajl) {
        yajl_free(s->yajl);
    }

    ngx_registry_buf_free(&s->string);
}


ngx_int_t
ngx_registry_json_stream_feed(ngx_registry_json_stream_t *s, u_char *p,
    size_t len)
{
    u_char     *start, *last, *quote;
    ngx_int_t   rc;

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

        if (s->in_string) {
            rc = ngx_registry_json_stream_parse(s, start, quote - start);

            return (rc == NGX_OK) ? ngx_registry_json_stream_hold(s, quote, p)
                                  : rc;
        }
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
    ngx_int_t  rc;

    if (ngx_registry_buf_append(&s->string, p, last - p) != NGX_OK
        && !s->string.overflow)
    {
        return NGX_ERROR;
    }

    if (s->in_string) {
        return NGX_OK;
    }

    if (s->string.overflow) {
        s->clipped = 1;
        rc = ngx_registry_json_stream_parse(s, (u_char *) "\"\"", 2);
        s->clipped = 0;

    } else {
        rc = ngx_registry_json_stream_parse(s, s->string.data, s->string.len);
    }

    if (s->string.size > NGX_REGISTRY_STREAM_KEEP) {
        ngx_registry_buf_free(&s->string);
    }

    ngx_registry_buf_reset(&s->string);

    return rc;
}


static ngx_int_t
ngx_registry_json_stream_parse(ngx_registry_json_stream_t *s,
    const u_char *p, size_t len)
{
    if (len && yajl_parse(s->yajl, p, len) != yajl_status_ok) {
        return NGX_DECLINED;
    }

    return NGX_OK;
}
