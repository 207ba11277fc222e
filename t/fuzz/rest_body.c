
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_json.h>
#include <types/rest/ngx_registry_rest_body.h>


/*
 * A reply that is written anew says the same, however it arrives.  It is
 * still JSON when strings are clipped and a member is left out.
 */


#define require(condition)  if (!(condition)) { abort(); }

/* the stream refuses a longer run of anything but strings */
#define SURELY_TAKEN  4096

/* "unused" fits even if each of its letters is escaped */
#define SHORT_STRING  48


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


/* an input of megabytes would be too slow, so the limits are moved instead */

static ngx_int_t
rewrite(ngx_registry_rest_body_t *body, ngx_str_t *text, size_t step,
    ngx_uint_t clip)
{
    size_t     done;
    ngx_str_t  piece = ngx_string(" ");

    ngx_registry_rest_body_init(body, clip ? "unused" : NULL);

    body->received = NGX_REGISTRY_REST_VERBATIM;

    require(ngx_registry_rest_body_add(body, &piece) == NGX_OK);
    require(body->rewriting);

    if (clip) {
        body->stream.string.max = SHORT_STRING;
    }

    for (done = 0; done < text->len; done += piece.len) {
        piece.data = text->data + done;
        piece.len = ngx_min(step, text->len - done);

        if (ngx_registry_rest_body_add(body, &piece) != NGX_OK) {
            require(body->error);
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static ngx_uint_t
equal(ngx_registry_buf_t *a, ngx_registry_buf_t *b)
{
    return a->len == b->len
           && (a->len == 0 || memcmp(a->data, b->data, a->len) == 0);
}


static void
require_same(ngx_registry_json_t *one, ngx_registry_json_t *other)
{
    ngx_registry_buf_t  a, b;

    ngx_registry_buf_init(&a, NGX_MAX_INT32_VALUE);
    ngx_registry_buf_init(&b, NGX_MAX_INT32_VALUE);

    require(ngx_registry_json_write(&a, one) == NGX_OK);
    require(ngx_registry_json_write(&b, other) == NGX_OK);
    require(equal(&a, &b));

    ngx_registry_buf_free(&a);
    ngx_registry_buf_free(&b);
}


/* the same tree but for the texts, and for the members named "unused" */

static void
require_clipped(ngx_registry_json_t *node, ngx_registry_json_t *copy)
{
    ngx_registry_json_t  *child;

    require(copy && copy->type == node->type);

    copy = ngx_registry_json_first(copy);

    for (child = ngx_registry_json_first(node); child; child = child->next) {

        if (node->type == NGX_REGISTRY_JSON_OBJECT && child->name.len == 6
            && memcmp(child->name.data, "unused", 6) == 0)
        {
            continue;
        }

        require_clipped(child, copy);
        copy = copy->next;
    }

    require(copy == NULL);
}


static void
check(ngx_str_t *text, ngx_registry_json_t *root, ngx_uint_t clip)
{
    ngx_int_t                 rc;
    ngx_str_t                 written;
    ngx_registry_json_doc_t   doc;
    ngx_registry_rest_body_t  whole, bytes;

    rc = rewrite(&whole, text, text->len, clip);

    (void) rewrite(&bytes, text, 1, clip);

    if (root && text->len < SURELY_TAKEN) {
        require(rc == NGX_OK && bytes.error == NULL);
        require(equal(&whole.text, &bytes.text));

        written.data = whole.text.data;
        written.len = whole.text.len;

        require(ngx_registry_json_parse(&doc, &written) == NGX_OK);

        if (clip) {
            require_clipped(root, doc.root);

        } else {
            require_same(root, doc.root);
        }

        ngx_registry_json_free(&doc);
    }

    ngx_registry_rest_body_free(&whole);
    ngx_registry_rest_body_free(&bytes);
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ngx_str_t                 text;
    ngx_registry_json_t      *root;
    ngx_registry_json_doc_t   doc;

    text.data = (u_char *) data;
    text.len = size;

    root = NULL;

    if (ngx_registry_json_parse(&doc, &text) == NGX_OK
        && doc.root->type >= NGX_REGISTRY_JSON_ARRAY)
    {
        root = doc.root;
    }

    check(&text, root, 0);
    check(&text, root, 1);

    ngx_registry_json_free(&doc);

    return 0;
}
