
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>
#include <record/ngx_registry_record.h>
#include <types/kubernetes/ngx_registry_kubernetes_reader.h>


/* the half that is kept of a longer string is too long for a value */
#define NGX_REGISTRY_KUBERNETES_MAX_STRING  (2 * NGX_REGISTRY_MAX_VALUE + 64)

/* of one slice's endpoints, or its ports */
#define NGX_REGISTRY_KUBERNETES_MAX_LIST    (16 * 1024 * 1024)

#define NGX_REGISTRY_KUBERNETES_MAX_TEXT    (64 * 1024 * 1024)
#define NGX_REGISTRY_KUBERNETES_KEEP        (64 * 1024)

#define ngx_registry_kubernetes_last(r)                                       \
    ((r)->text.len ? (r)->text.data[(r)->text.len - 1] : '[')


struct ngx_registry_kubernetes_field_s {
    ngx_str_t                               name;
    const ngx_registry_kubernetes_field_t  *fields;   /* NULL keeps all */
    unsigned                                list:1;
    unsigned                                items:1;
};


static int ngx_registry_kubernetes_on_null(void *data);
static int ngx_registry_kubernetes_on_boolean(void *data, int value);
static int ngx_registry_kubernetes_on_bare(void *data, const char *p,
    size_t len);
static int ngx_registry_kubernetes_on_string(void *data, const u_char *p,
    size_t len);
static int ngx_registry_kubernetes_on_name(void *data, const u_char *p,
    size_t len);
static int ngx_registry_kubernetes_on_object(void *data);
static int ngx_registry_kubernetes_on_object_end(void *data);
static int ngx_registry_kubernetes_on_array(void *data);
static int ngx_registry_kubernetes_on_array_end(void *data);
static int ngx_registry_kubernetes_open(ngx_registry_kubernetes_reader_t *r,
    const char *bracket);
static int ngx_registry_kubernetes_close(ngx_registry_kubernetes_reader_t *r,
    const char *bracket);
static void ngx_registry_kubernetes_comma(ngx_registry_kubernetes_reader_t *r);
static void ngx_registry_kubernetes_string(ngx_registry_kubernetes_reader_t *r,
    const u_char *p, size_t len);
static int ngx_registry_kubernetes_ended(ngx_registry_kubernetes_reader_t *r);
static int ngx_registry_kubernetes_deliver(ngx_registry_kubernetes_reader_t *r,
    size_t start);


static const yajl_callbacks  ngx_registry_kubernetes_callbacks = {
    ngx_registry_kubernetes_on_null,
    ngx_registry_kubernetes_on_boolean,
    NULL,
    NULL,
    ngx_registry_kubernetes_on_bare,
    ngx_registry_kubernetes_on_string,
    ngx_registry_kubernetes_on_object,
    ngx_registry_kubernetes_on_name,
    ngx_registry_kubernetes_on_object_end,
    ngx_registry_kubernetes_on_array,
    ngx_registry_kubernetes_on_array_end
};


static const ngx_registry_kubernetes_field_t  ngx_registry_kubernetes_tags[] = {
    { .name = ngx_string("kubernetes.io/service-name") },
    { .name = ngx_null_string }
};


static const ngx_registry_kubernetes_field_t  ngx_registry_kubernetes_meta[] = {
    { .name = ngx_string("name") },
    { .name = ngx_string("resourceVersion") },
    { .name = ngx_string("continue") },
    { .name = ngx_string("labels"), .fields = ngx_registry_kubernetes_tags },
    { .name = ngx_null_string }
};


/* of a slice, or of the Status in an event */

static const ngx_registry_kubernetes_field_t  ngx_registry_kubernetes_body[] = {
    { .name = ngx_string("metadata"), .fields = ngx_registry_kubernetes_meta },
    { .name = ngx_string("addressType") },
    { .name = ngx_string("endpoints"), .list = 1 },
    { .name = ngx_string("ports"), .list = 1 },
    { .name = ngx_string("code") },
    { .name = ngx_string("message") },
    { .name = ngx_string("details") },
    { .name = ngx_null_string }
};


/* of a listing, or of an event */

static const ngx_registry_kubernetes_field_t  ngx_registry_kubernetes_top[] = {
    { .name = ngx_string("kind") },
    { .name = ngx_string("metadata"), .fields = ngx_registry_kubernetes_meta },
    { .name = ngx_string("items"), .fields = ngx_registry_kubernetes_body,
      .items = 1 },
    { .name = ngx_string("type") },
    { .name = ngx_string("object"), .fields = ngx_registry_kubernetes_body },
    { .name = ngx_null_string }
};


static const ngx_registry_kubernetes_field_t  ngx_registry_kubernetes_root = {
    .fields = ngx_registry_kubernetes_top
};


void
ngx_registry_kubernetes_reader_start(ngx_registry_kubernetes_reader_t *r,
    ngx_registry_kubernetes_doc_pt handler, void *data)
{
    ngx_registry_kubernetes_reader_free(r);
    ngx_memzero(r, sizeof(ngx_registry_kubernetes_reader_t));

    r->handler = handler;
    r->data = data;
    r->open[0] = &ngx_registry_kubernetes_root;

    ngx_registry_buf_init(&r->text, NGX_REGISTRY_KUBERNETES_MAX_TEXT);

    /* a failure shows when it is fed */

    (void) ngx_registry_json_stream_init(&r->stream,
                                         &ngx_registry_kubernetes_callbacks, r,
                                         NGX_REGISTRY_KUBERNETES_MAX_STRING);
}


void
ngx_registry_kubernetes_reader_free(ngx_registry_kubernetes_reader_t *r)
{
    ngx_registry_json_stream_free(&r->stream);
    ngx_registry_buf_free(&r->text);
}


const char *
ngx_registry_kubernetes_reader_feed(ngx_registry_kubernetes_reader_t *r,
    ngx_str_t *piece)
{
    switch (ngx_registry_json_stream_feed(&r->stream, piece->data, piece->len))
    {
    case NGX_OK:
        return NULL;

    case NGX_ERROR:
        return "out of memory";

    default:
        return r->error ? r->error : "the reply is no JSON";
    }
}


static int
ngx_registry_kubernetes_on_null(void *data)
{
    return ngx_registry_kubernetes_on_bare(data, "null", 4);
}


static int
ngx_registry_kubernetes_on_boolean(void *data, int value)
{
    return value ? ngx_registry_kubernetes_on_bare(data, "true", 4)
                 : ngx_registry_kubernetes_on_bare(data, "false", 5);
}


static int
ngx_registry_kubernetes_on_bare(void *data, const char *p, size_t len)
{
    ngx_registry_kubernetes_reader_t  *r = data;

    if (!r->skip) {
        ngx_registry_kubernetes_comma(r);
        ngx_registry_buf_append(&r->text, p, len);
    }

    return ngx_registry_kubernetes_ended(r);
}


static int
ngx_registry_kubernetes_on_string(void *data, const u_char *p, size_t len)
{
    ngx_registry_kubernetes_reader_t  *r = data;

    if (!r->skip) {
        ngx_registry_kubernetes_string(r, p, len);
    }

    return ngx_registry_kubernetes_ended(r);
}


static int
ngx_registry_kubernetes_on_name(void *data, const u_char *p, size_t len)
{
    ngx_registry_kubernetes_reader_t  *r = data;

    const ngx_registry_kubernetes_field_t  *field;

    if (r->skip) {
        return 1;
    }

    field = r->open[r->depth]->fields;

    if (field == NULL) {
        r->named = r->open[r->depth];

    } else {
        while (field->name.len
               && (field->name.len != len
                   || ngx_memcmp(field->name.data, p, len) != 0))
        {
            field++;
        }

        if (field->name.len == 0) {
            r->skip = r->depth + 1;
            return 1;
        }

        if (field->list) {
            r->list.depth = r->depth + 1;
            r->list.start = r->text.len;
        }

        r->named = field;
    }

    ngx_registry_kubernetes_string(r, p, len);
    ngx_registry_buf_literal(&r->text, ":");

    return 1;
}


static int
ngx_registry_kubernetes_on_object(void *data)
{
    return ngx_registry_kubernetes_open(data, "{");
}


static int
ngx_registry_kubernetes_on_object_end(void *data)
{
    return ngx_registry_kubernetes_close(data, "}");
}


static int
ngx_registry_kubernetes_on_array(void *data)
{
    return ngx_registry_kubernetes_open(data, "[");
}


static int
ngx_registry_kubernetes_on_array_end(void *data)
{
    return ngx_registry_kubernetes_close(data, "]");
}


static int
ngx_registry_kubernetes_open(ngx_registry_kubernetes_reader_t *r,
    const char *bracket)
{
    const ngx_registry_kubernetes_field_t  *field;

    if (r->depth == NGX_REGISTRY_JSON_DEPTH) {
        return 0;
    }

    /* an element is of the kind of its array */

    field = r->open[r->depth++];

    if (!r->skip) {

        if (ngx_registry_kubernetes_last(r) == ':') {
            field = r->named;

        } else if (field->items && r->item.depth == 0) {
            r->item.depth = r->depth;
            r->item.start = r->text.len;
        }

        ngx_registry_kubernetes_comma(r);
        ngx_registry_buf_append(&r->text, bracket, 1);
    }

    r->open[r->depth] = field;

    return 1;
}


static int
ngx_registry_kubernetes_close(ngx_registry_kubernetes_reader_t *r,
    const char *bracket)
{
    r->depth--;

    if (!r->skip) {
        ngx_registry_buf_append(&r->text, bracket, 1);
    }

    return ngx_registry_kubernetes_ended(r);
}


static void
ngx_registry_kubernetes_comma(ngx_registry_kubernetes_reader_t *r)
{
    u_char  last;

    last = ngx_registry_kubernetes_last(r);

    if (last != '{' && last != '[' && last != ':') {
        ngx_registry_buf_literal(&r->text, ",");
    }
}


static void
ngx_registry_kubernetes_string(ngx_registry_kubernetes_reader_t *r,
    const u_char *p, size_t len)
{
    ngx_str_t  text;
    char       digest[16 + sizeof("\"")];

    text.data = r->stream.clipped ? r->stream.string.data + 1 : (u_char *) p;
    text.len = r->stream.clipped ? r->stream.string.len - 1 : len;

    ngx_registry_kubernetes_comma(r);
    ngx_registry_text_json(&r->text, &text);

    /* the digest goes before the closing quote */

    if (r->stream.clipped && !r->text.failed) {
        (void) snprintf(digest, sizeof(digest), "%016llx\"",
                        (unsigned long long) r->stream.digest);

        r->text.len--;
        ngx_registry_buf_append(&r->text, digest, sizeof(digest) - 1);
    }
}


/* after each value, whether it was kept or not */

static int
ngx_registry_kubernetes_ended(ngx_registry_kubernetes_reader_t *r)
{
    if (r->text.failed) {
        r->error = r->text.overflow ? "a document exceeds 64 megabytes"
                                    : "out of memory";
        return 0;
    }

    if (r->list.depth
        && r->text.len - r->list.start > NGX_REGISTRY_KUBERNETES_MAX_LIST)
    {
        r->text.len = r->list.start;
        r->skip = r->list.depth;
        r->list.depth = 0;
        r->large = 1;
    }

    if (r->skip) {

        if (r->skip == r->depth + 1) {
            r->skip = 0;
        }

        return 1;
    }

    if (r->list.depth == r->depth + 1) {
        r->list.depth = 0;
    }

    if (r->item.depth == r->depth + 1) {
        r->item.depth = 0;
        return ngx_registry_kubernetes_deliver(r, r->item.start);
    }

    return r->depth ? 1 : ngx_registry_kubernetes_deliver(r, 0);
}


/* gives the handler the text from there on, and drops it */

static int
ngx_registry_kubernetes_deliver(ngx_registry_kubernetes_reader_t *r,
    size_t start)
{
    ngx_int_t                      rc;
    ngx_str_t                      text;
    ngx_registry_json_doc_t        json;
    ngx_registry_kubernetes_doc_t  doc;

    text.data = r->text.data + start + (r->text.data[start] == ',');
    text.len = r->text.data + r->text.len - text.data;

    rc = ngx_registry_json_parse(&json, &text);

    if (rc != NGX_OK) {
        r->error = (rc == NGX_ERROR) ? "out of memory" : NULL;
        return 0;
    }

    doc.root = json.root;
    doc.item = (r->depth != 0);
    doc.large = r->large;

    r->error = r->handler(r->data, &doc);

    ngx_registry_json_free(&json);

    r->large = 0;
    r->text.len = start;

    if (start == 0 && r->text.size > NGX_REGISTRY_KUBERNETES_KEEP) {
        ngx_registry_buf_free(&r->text);
    }

    return r->error == NULL;
}
