
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>
#include <record/ngx_registry_record.h>
#include <types/rest/ngx_registry_rest_body.h>


#define NGX_REGISTRY_REST_MAX_RECEIVED  (1024 * 1024 * 1024)

/* half is kept, which is more than the largest value takes in base64 */
#define NGX_REGISTRY_REST_MAX_STRING    (3 * NGX_REGISTRY_MAX_VALUE)


static ngx_int_t ngx_registry_rest_body_rewrite(ngx_registry_rest_body_t *body);
static void ngx_registry_rest_body_separate(ngx_registry_rest_body_t *body);
static void ngx_registry_rest_body_quote(ngx_registry_rest_body_t *body,
    const u_char *p, size_t len);
static int ngx_registry_rest_body_written(ngx_registry_rest_body_t *body);
static int ngx_registry_rest_body_open(ngx_registry_rest_body_t *body,
    const char *bracket);
static int ngx_registry_rest_body_close(ngx_registry_rest_body_t *body,
    const char *bracket);
static int ngx_registry_rest_body_part(ngx_registry_rest_body_t *body);
static int ngx_registry_rest_body_on_null(void *data);
static int ngx_registry_rest_body_on_boolean(void *data, int value);
static int ngx_registry_rest_body_on_bare(void *data, const char *p,
    size_t len);
static int ngx_registry_rest_body_on_string(void *data, const u_char *p,
    size_t len);
static int ngx_registry_rest_body_on_name(void *data, const u_char *p,
    size_t len);
static int ngx_registry_rest_body_on_object(void *data);
static int ngx_registry_rest_body_on_object_end(void *data);
static int ngx_registry_rest_body_on_array(void *data);
static int ngx_registry_rest_body_on_array_end(void *data);


static const yajl_callbacks  ngx_registry_rest_body_callbacks = {
    ngx_registry_rest_body_on_null,
    ngx_registry_rest_body_on_boolean,
    NULL,
    NULL,
    ngx_registry_rest_body_on_bare,
    ngx_registry_rest_body_on_string,
    ngx_registry_rest_body_on_object,
    ngx_registry_rest_body_on_name,
    ngx_registry_rest_body_on_object_end,
    ngx_registry_rest_body_on_array,
    ngx_registry_rest_body_on_array_end
};


void
ngx_registry_rest_body_init(ngx_registry_rest_body_t *body, const char *unused)
{
    ngx_memzero(body, sizeof(ngx_registry_rest_body_t));

    ngx_registry_buf_init(&body->text, NGX_REGISTRY_REST_MAX_REPLY);

    body->unused = unused;
}


void
ngx_registry_rest_body_split(ngx_registry_rest_body_t *body, const char *name,
    ngx_registry_rest_part_pt handler, void *data)
{
    body->parts = name;
    body->handler = handler;
    body->data = data;
}


void
ngx_registry_rest_body_free(ngx_registry_rest_body_t *body)
{
    ngx_registry_json_stream_free(&body->stream);
    ngx_registry_buf_free(&body->text);
}


ngx_int_t
ngx_registry_rest_body_add(ngx_registry_rest_body_t *body, ngx_str_t *piece)
{
    ngx_int_t  rc;

    body->received += piece->len;

    if (body->rewriting) {
        rc = ngx_registry_json_stream_feed(&body->stream, piece->data,
                                           piece->len);

    } else {
        rc = ngx_registry_buf_append(&body->text, piece->data, piece->len);

        if (rc == NGX_OK && body->received
            && (body->parts || body->received > NGX_REGISTRY_REST_VERBATIM))
        {
            rc = ngx_registry_rest_body_rewrite(body);
        }
    }

    if (body->error) {
        return NGX_ERROR;
    }

    if (body->text.overflow || body->received > NGX_REGISTRY_REST_MAX_RECEIVED)
    {
        body->error = "the reply is too large";

    } else if (body->text.failed || rc == NGX_ERROR) {
        body->error = "out of memory";

    } else if (rc != NGX_OK) {
        body->error = "the reply is no listing";
    }

    return body->error ? NGX_ERROR : NGX_OK;
}


static ngx_int_t
ngx_registry_rest_body_rewrite(ngx_registry_rest_body_t *body)
{
    ngx_int_t           rc;
    ngx_registry_buf_t  start;

    start = body->text;

    ngx_registry_buf_init(&body->text, NGX_REGISTRY_REST_MAX_REPLY);
    body->rewriting = 1;

    rc = ngx_registry_json_stream_init(&body->stream,
                                       &ngx_registry_rest_body_callbacks, body,
                                       NGX_REGISTRY_REST_MAX_STRING);
    if (rc == NGX_OK) {
        rc = ngx_registry_json_stream_feed(&body->stream, start.data,
                                           start.len);
    }

    ngx_registry_buf_free(&start);

    return rc;
}


static void
ngx_registry_rest_body_separate(ngx_registry_rest_body_t *body)
{
    u_char  last;

    if (body->text.len == 0) {
        return;
    }

    last = body->text.data[body->text.len - 1];

    if (last != '[' && last != '{' && last != ':') {
        ngx_registry_buf_literal(&body->text, ",");
    }
}


static void
ngx_registry_rest_body_quote(ngx_registry_rest_body_t *body, const u_char *p,
    size_t len)
{
    char       tail[sizeof("0123456789abcdef\"")];
    size_t     n;
    ngx_str_t  text;

    ngx_registry_rest_body_separate(body);

    if (!body->stream.clipped) {
        text.data = (u_char *) p;
        text.len = len;

        ngx_registry_text_json(&body->text, &text);
        return;
    }

    /* the head has its quote and its escapes, none of which may be cut */

    p = body->stream.string.data;
    len = body->stream.string.max / 2 - sizeof("\\u0000");

    for (n = 0; n < len; n++) {
        if (p[n] == '\\') {
            n += (p[n + 1] == 'u') ? 5 : 1;
        }
    }

    (void) snprintf(tail, sizeof(tail), "%016llx\"",
                    (unsigned long long) body->stream.digest);

    ngx_registry_buf_append(&body->text, p, n);
    ngx_registry_buf_append(&body->text, tail, sizeof(tail) - 1);
}


/* ends a value; the unused member is taken back once it is complete */

static int
ngx_registry_rest_body_written(ngx_registry_rest_body_t *body)
{
    if (body->dropping && body->dropping == body->depth) {
        body->text.len = body->mark;
        body->dropping = 0;
    }

    if (body->holder == body->depth) {
        body->holder = 0;
    }

    return !body->text.failed;
}


static int
ngx_registry_rest_body_open(ngx_registry_rest_body_t *body, const char *bracket)
{
    ngx_registry_rest_body_separate(body);
    body->depth++;

    if (body->holder && !body->part_depth && *bracket == '{') {
        body->part = body->text.len;
        body->part_depth = body->depth;
    }

    return ngx_registry_buf_append(&body->text, bracket, 1) == NGX_OK
           && body->depth <= NGX_REGISTRY_MAX_DEPTH;
}


static int
ngx_registry_rest_body_close(ngx_registry_rest_body_t *body,
    const char *bracket)
{
    ngx_registry_buf_append(&body->text, bracket, 1);

    if (body->depth-- == body->part_depth && !body->text.failed
        && !ngx_registry_rest_body_part(body))
    {
        return 0;
    }

    return ngx_registry_rest_body_written(body);
}


static int
ngx_registry_rest_body_part(ngx_registry_rest_body_t *body)
{
    u_char     before;
    ngx_str_t  text;

    text.data = body->text.data + body->part;
    text.len = body->text.len - body->part;

    body->error = body->handler(body->data, &text);
    body->part_depth = 0;

    before = text.data[-1];
    body->text.len = body->part - (before == ',');

    if (before == ':') {
        ngx_registry_buf_literal(&body->text, "0");
    }

    return body->error == NULL;
}


static int
ngx_registry_rest_body_on_null(void *data)
{
    return ngx_registry_rest_body_on_bare(data, "null", 4);
}


static int
ngx_registry_rest_body_on_boolean(void *data, int value)
{
    return value ? ngx_registry_rest_body_on_bare(data, "true", 4)
                 : ngx_registry_rest_body_on_bare(data, "false", 5);
}


static int
ngx_registry_rest_body_on_bare(void *data, const char *p, size_t len)
{
    ngx_registry_rest_body_t  *body = data;

    ngx_registry_rest_body_separate(body);
    ngx_registry_buf_append(&body->text, p, len);

    return ngx_registry_rest_body_written(body);
}


static int
ngx_registry_rest_body_on_string(void *data, const u_char *p, size_t len)
{
    ngx_registry_rest_body_quote(data, p, len);

    return ngx_registry_rest_body_written(data);
}


static int
ngx_registry_rest_body_on_name(void *data, const u_char *p, size_t len)
{
    ngx_registry_rest_body_t  *body = data;

    if (body->unused && !body->dropping && len == ngx_strlen(body->unused)
        && ngx_memcmp(p, body->unused, len) == 0)
    {
        body->mark = body->text.len;
        body->dropping = body->depth;
    }

    if (body->parts && !body->holder && len == ngx_strlen(body->parts)
        && ngx_memcmp(p, body->parts, len) == 0)
    {
        body->holder = body->depth;
    }

    ngx_registry_rest_body_quote(body, p, len);

    return ngx_registry_buf_literal(&body->text, ":") == NGX_OK;
}


static int
ngx_registry_rest_body_on_object(void *data)
{
    return ngx_registry_rest_body_open(data, "{");
}


static int
ngx_registry_rest_body_on_object_end(void *data)
{
    return ngx_registry_rest_body_close(data, "}");
}


static int
ngx_registry_rest_body_on_array(void *data)
{
    return ngx_registry_rest_body_open(data, "[");
}


static int
ngx_registry_rest_body_on_array_end(void *data)
{
    return ngx_registry_rest_body_close(data, "]");
}
