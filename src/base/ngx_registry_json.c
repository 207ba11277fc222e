
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_json.h>
#include <base/ngx_registry_text.h>

#include <ctype.h>
#include <setjmp.h>
#include <yajl/yajl_parse.h>


#define NGX_REGISTRY_JSON_BLOCK  65536


/*
 * yajl does not check its allocations.  So it too allocates from the
 * document, and a failure leaves it by a jump, with nothing to unwind.
 */

typedef struct {
    ngx_registry_json_doc_t   *doc;
    ngx_str_t                  text;
    ngx_str_t                  name;
    ngx_uint_t                 depth;
    ngx_registry_json_t      **tail[NGX_REGISTRY_JSON_DEPTH + 1];
    jmp_buf                    no_memory;
} ngx_registry_json_parser_t;


static ngx_int_t ngx_registry_json_run(ngx_registry_json_parser_t *jp);
static ngx_uint_t ngx_registry_json_surrogate(u_char *p, u_char *last,
    const char *digits);
static void *ngx_registry_json_alloc(ngx_registry_json_parser_t *jp,
    size_t size);
static void *ngx_registry_json_yajl_alloc(void *data, size_t size);
static void *ngx_registry_json_yajl_realloc(void *data, void *old, size_t size);
static void ngx_registry_json_yajl_free(void *data, void *p);
static ngx_str_t ngx_registry_json_keep(ngx_registry_json_parser_t *jp,
    const u_char *p, size_t len);
static ngx_registry_json_t *ngx_registry_json_add(
    ngx_registry_json_parser_t *jp, ngx_registry_json_type_e type);
static int ngx_registry_json_open(ngx_registry_json_parser_t *jp,
    ngx_registry_json_type_e type);
static int ngx_registry_json_on_null(void *data);
static int ngx_registry_json_on_boolean(void *data, int value);
static int ngx_registry_json_on_number(void *data, const char *p, size_t len);
static int ngx_registry_json_on_string(void *data, const u_char *p, size_t len);
static int ngx_registry_json_on_object(void *data);
static int ngx_registry_json_on_name(void *data, const u_char *p, size_t len);
static int ngx_registry_json_on_array(void *data);
static int ngx_registry_json_on_end(void *data);
static ngx_registry_json_t *ngx_registry_json_element(ngx_registry_json_t *node,
    ngx_str_t *index);


static const yajl_callbacks  ngx_registry_json_callbacks = {
    ngx_registry_json_on_null,
    ngx_registry_json_on_boolean,
    NULL,
    NULL,
    ngx_registry_json_on_number,
    ngx_registry_json_on_string,
    ngx_registry_json_on_object,
    ngx_registry_json_on_name,
    ngx_registry_json_on_end,
    ngx_registry_json_on_array,
    ngx_registry_json_on_end
};


ngx_int_t
ngx_registry_json_parse(ngx_registry_json_doc_t *doc, ngx_str_t *text)
{
    ngx_int_t                   rc;
    ngx_registry_json_parser_t  jp;

    doc->root = NULL;
    doc->pos = (u_char *) doc->space;
    doc->end = doc->pos + sizeof(doc->space);
    doc->blocks = NULL;
    doc->unfinished = 0;

    if (text->len == 0) {
        return NGX_DECLINED;
    }

    jp.doc = doc;
    jp.text = *text;
    ngx_str_null(&jp.name);
    jp.depth = 0;
    jp.tail[0] = &doc->root;

    rc = ngx_registry_json_run(&jp);

    if (rc != NGX_OK) {
        ngx_registry_json_free(doc);
    }

    return rc;
}


void
ngx_registry_json_free(ngx_registry_json_doc_t *doc)
{
    void  *block;

    while (doc->blocks) {
        block = doc->blocks;
        doc->blocks = *(void **) block;
        ngx_free(block);
    }

    doc->root = NULL;
}


static ngx_int_t
ngx_registry_json_run(ngx_registry_json_parser_t *jp)
{
    u_char           *copy;
    yajl_handle       yajl;
    yajl_status       status;
    yajl_alloc_funcs  memory;

    if (setjmp(jp->no_memory)) {
        return NGX_ERROR;
    }

    if (ngx_registry_json_half_pair(jp->text.data,
                                    jp->text.data + jp->text.len))
    {
        copy = ngx_registry_json_alloc(jp, jp->text.len);
        ngx_registry_json_mend(copy,
                               ngx_cpymem(copy, jp->text.data, jp->text.len));
        jp->text.data = copy;
    }

    memory.malloc = ngx_registry_json_yajl_alloc;
    memory.realloc = ngx_registry_json_yajl_realloc;
    memory.free = ngx_registry_json_yajl_free;
    memory.ctx = jp;

    yajl = yajl_alloc(&ngx_registry_json_callbacks, &memory, jp);

    /* a stray byte in one string must not cost the whole document */

    (void) yajl_config(yajl, yajl_dont_validate_strings, 1);

    status = yajl_parse(yajl, jp->text.data, jp->text.len);

    /* yajl would overlook a string left open after the value */

    if (status == yajl_status_ok) {
        status = yajl_parse(yajl, (u_char *) "\n", 1);

        if (status == yajl_status_ok) {
            status = yajl_complete_parse(yajl);
        }

        jp->doc->unfinished = (status != yajl_status_ok);
    }

    if (status == yajl_status_client_canceled) {
        return NGX_ABORT;
    }

    return (status == yajl_status_ok) ? NGX_OK : NGX_DECLINED;
}


u_char *
ngx_registry_json_half_pair(u_char *p, u_char *last)
{
    while (last - p >= 6) {
        p = memchr(p, '\\', last - p - 5);
        if (p == NULL) {
            return NULL;
        }

        if (ngx_registry_json_surrogate(p, last, "89abAB")
            && !ngx_registry_json_surrogate(p + 6, last, "cdefCDEF"))
        {
            return p;
        }

        p += 2;
    }

    return NULL;
}


void
ngx_registry_json_mend(u_char *p, u_char *last)
{
    while ((p = ngx_registry_json_half_pair(p, last))) {
        p[2] = 'f';
        p[3] = 'f';

        if (isxdigit(p[4]) && isxdigit(p[5])) {
            p[4] = 'f';
            p[5] = 'd';
        }
    }
}


static ngx_uint_t
ngx_registry_json_surrogate(u_char *p, u_char *last, const char *digits)
{
    return last - p >= 6 && p[0] == '\\' && p[1] == 'u'
           && (p[2] == 'd' || p[2] == 'D') && p[3] && strchr(digits, p[3]);
}


static void *
ngx_registry_json_alloc(ngx_registry_json_parser_t *jp, size_t size)
{
    size_t                    room;
    u_char                   *p;
    ngx_registry_json_doc_t  *doc;

    doc = jp->doc;
    size = ngx_align(size, sizeof(uint64_t));

    if (size <= (size_t) (doc->end - doc->pos)) {
        doc->pos += size;
        return doc->pos - size;
    }

    room = (size > NGX_REGISTRY_JSON_BLOCK / 8) ? size
                                                : NGX_REGISTRY_JSON_BLOCK;

    p = malloc(sizeof(uint64_t) + room);
    if (p == NULL) {
        longjmp(jp->no_memory, 1);
    }

    *(void **) p = doc->blocks;
    doc->blocks = p;
    p += sizeof(uint64_t);

    if (room > size) {
        doc->pos = p + size;
        doc->end = p + room;
    }

    return p;
}


static void *
ngx_registry_json_yajl_alloc(void *data, size_t size)
{
    uint64_t  *p;

    p = ngx_registry_json_alloc(data, sizeof(uint64_t) + size);
    *p = size;

    return p + 1;
}


static void *
ngx_registry_json_yajl_realloc(void *data, void *old, size_t size)
{
    void  *p;

    p = ngx_registry_json_yajl_alloc(data, size);

    if (old) {
        ngx_memcpy(p, old, ngx_min(size, ((uint64_t *) old)[-1]));
    }

    return p;
}


static void
ngx_registry_json_yajl_free(void *data, void *p)
{
    /* it goes with the document */
}


/* what yajl has unescaped lies in a buffer that it will use again */

static ngx_str_t
ngx_registry_json_keep(ngx_registry_json_parser_t *jp, const u_char *p,
    size_t len)
{
    ngx_str_t  text;

    text.len = len;
    text.data = (u_char *) p;

    if ((uintptr_t) p - (uintptr_t) jp->text.data >= jp->text.len) {
        text.data = ngx_registry_json_alloc(jp, len);
        ngx_memcpy(text.data, p, len);
    }

    return text;
}


static ngx_registry_json_t *
ngx_registry_json_add(ngx_registry_json_parser_t *jp,
    ngx_registry_json_type_e type)
{
    ngx_registry_json_t  *node;

    node = ngx_registry_json_alloc(jp, sizeof(ngx_registry_json_t));

    node->type = type;
    node->name = jp->name;
    ngx_str_set(&node->text, "");
    node->child = NULL;
    node->next = NULL;

    ngx_str_null(&jp->name);

    *jp->tail[jp->depth] = node;
    jp->tail[jp->depth] = &node->next;

    return node;
}


static int
ngx_registry_json_open(ngx_registry_json_parser_t *jp,
    ngx_registry_json_type_e type)
{
    ngx_registry_json_t  *node;

    if (jp->depth == NGX_REGISTRY_JSON_DEPTH) {
        return 0;
    }

    node = ngx_registry_json_add(jp, type);
    jp->tail[++jp->depth] = &node->child;

    return 1;
}


static int
ngx_registry_json_on_null(void *data)
{
    (void) ngx_registry_json_add(data, NGX_REGISTRY_JSON_NULL);

    return 1;
}


static int
ngx_registry_json_on_boolean(void *data, int value)
{
    ngx_registry_json_t  *node;

    node = ngx_registry_json_add(data, NGX_REGISTRY_JSON_BOOLEAN);

    if (value) {
        ngx_str_set(&node->text, "true");

    } else {
        ngx_str_set(&node->text, "false");
    }

    return 1;
}


static int
ngx_registry_json_on_number(void *data, const char *p, size_t len)
{
    ngx_registry_json_t  *node;

    node = ngx_registry_json_add(data, NGX_REGISTRY_JSON_NUMBER);
    node->text = ngx_registry_json_keep(data, (const u_char *) p, len);

    return 1;
}


static int
ngx_registry_json_on_string(void *data, const u_char *p, size_t len)
{
    ngx_registry_json_t  *node;

    node = ngx_registry_json_add(data, NGX_REGISTRY_JSON_STRING);
    node->text = ngx_registry_json_keep(data, p, len);

    return 1;
}


static int
ngx_registry_json_on_object(void *data)
{
    return ngx_registry_json_open(data, NGX_REGISTRY_JSON_OBJECT);
}


static int
ngx_registry_json_on_name(void *data, const u_char *p, size_t len)
{
    ngx_registry_json_parser_t  *jp = data;

    jp->name = ngx_registry_json_keep(jp, p, len);

    return 1;
}


static int
ngx_registry_json_on_array(void *data)
{
    return ngx_registry_json_open(data, NGX_REGISTRY_JSON_ARRAY);
}


static int
ngx_registry_json_on_end(void *data)
{
    ngx_registry_json_parser_t  *jp = data;

    jp->depth--;

    return 1;
}


ngx_registry_json_t *
ngx_registry_json_get(ngx_registry_json_t *node, const char *name)
{
    size_t  len;

    if (node == NULL || node->type != NGX_REGISTRY_JSON_OBJECT) {
        return NULL;
    }

    len = ngx_strlen(name);

    for (node = node->child; node; node = node->next) {
        if (node->name.len == len
            && ngx_memcmp(node->name.data, name, len) == 0)
        {
            return (node->type == NGX_REGISTRY_JSON_NULL) ? NULL : node;
        }
    }

    return NULL;
}


ngx_registry_json_t *
ngx_registry_json_find(ngx_registry_json_t *node, const ngx_str_t *name)
{
    ngx_registry_json_t  *found;

    if (node == NULL || node->type != NGX_REGISTRY_JSON_OBJECT) {
        return NULL;
    }

    found = NULL;

    for (node = node->child; node; node = node->next) {

        if (node->name.len != name->len
            || !ngx_registry_text_same(&node->name, name))
        {
            continue;
        }

        if (name->len == 0
            || ngx_memcmp(node->name.data, name->data, name->len) == 0)
        {
            found = node;
            break;
        }

        if (found == NULL) {
            found = node;
        }
    }

    return (found && found->type != NGX_REGISTRY_JSON_NULL) ? found : NULL;
}


ngx_registry_json_t *
ngx_registry_json_path(ngx_registry_json_t *node, const char *path)
{
    ngx_str_t  text;

    text.len = ngx_strlen(path);
    text.data = (u_char *) path;

    return ngx_registry_json_follow(node, &text);
}


ngx_registry_json_t *
ngx_registry_json_follow(ngx_registry_json_t *node, const ngx_str_t *path)
{
    u_char               *dot, *last;
    ngx_str_t             name;
    ngx_registry_json_t  *child;

    if (path->len == 0) {
        return NULL;
    }

    name.data = path->data;
    last = path->data + path->len;

    for (dot = name.data; node; dot++) {
        dot = memchr(dot, '.', last - dot);
        name.len = (dot ? dot : last) - name.data;

        child = (node->type == NGX_REGISTRY_JSON_ARRAY)
                ? ngx_registry_json_element(node, &name)
                : ngx_registry_json_find(node, &name);

        if (dot == NULL) {
            return child;
        }

        if (child && child->child) {
            node = child;
            name.data = dot + 1;
        }
    }

    return NULL;
}


static ngx_registry_json_t *
ngx_registry_json_element(ngx_registry_json_t *node, ngx_str_t *index)
{
    int64_t              n;
    ngx_registry_json_t  number;

    number.text = *index;

    if (ngx_registry_json_integer(&number, &n) != NGX_OK || n < 0) {
        return NULL;
    }

    for (node = node->child; node && n; node = node->next) {
        n--;
    }

    return (node && node->type != NGX_REGISTRY_JSON_NULL) ? node : NULL;
}


ngx_registry_json_t *
ngx_registry_json_first(ngx_registry_json_t *node)
{
    return node ? node->child : NULL;
}


ngx_str_t
ngx_registry_json_text(ngx_registry_json_t *node)
{
    static const ngx_str_t  empty = ngx_string("");

    return node ? node->text : empty;
}


ngx_uint_t
ngx_registry_json_is(ngx_registry_json_t *node, const char *text)
{
    return node && node->text.len == ngx_strlen(text)
           && ngx_memcmp(node->text.data, text, node->text.len) == 0;
}


ngx_int_t
ngx_registry_json_integer(ngx_registry_json_t *node, int64_t *value)
{
    size_t      i;
    uint64_t    n, digit, max;
    ngx_uint_t  negative;

    if (node == NULL || node->text.len == 0) {
        return NGX_DECLINED;
    }

    negative = (node->text.len > 1 && node->text.data[0] == '-');
    max = (uint64_t) INT64_MAX + negative;
    n = 0;

    for (i = negative; i < node->text.len; i++) {
        digit = (uint64_t) node->text.data[i] - '0';

        if (digit > 9 || n > (max - digit) / 10) {
            return NGX_DECLINED;
        }

        n = n * 10 + digit;
    }

    *value = (negative && n) ? -(int64_t) (n - 1) - 1 : (int64_t) n;

    return NGX_OK;
}


ngx_int_t
ngx_registry_json_flag(ngx_registry_json_t *node, ngx_int_t otherwise)
{
    if (node == NULL) {
        return otherwise;
    }

    if (ngx_registry_text_is(&node->text, "true")
        || ngx_registry_json_is(node, "1"))
    {
        return 1;
    }

    if (ngx_registry_text_is(&node->text, "false")
        || ngx_registry_json_is(node, "0"))
    {
        return 0;
    }

    return otherwise;
}


ngx_int_t
ngx_registry_json_write(ngx_registry_buf_t *b, ngx_registry_json_t *node)
{
    ngx_uint_t            object;
    ngx_registry_json_t  *child;

    if (node == NULL || node->type == NGX_REGISTRY_JSON_NULL) {
        return ngx_registry_buf_literal(b, "null");
    }

    if (node->type == NGX_REGISTRY_JSON_STRING) {
        return ngx_registry_text_json(b, &node->text);
    }

    if (node->type < NGX_REGISTRY_JSON_ARRAY) {
        return ngx_registry_buf_append(b, node->text.data, node->text.len);
    }

    object = (node->type == NGX_REGISTRY_JSON_OBJECT);

    (void) ngx_registry_buf_append(b, object ? "{" : "[", 1);

    for (child = node->child; child; child = child->next) {

        if (object) {
            (void) ngx_registry_text_json(b, &child->name);
            (void) ngx_registry_buf_literal(b, ":");
        }

        (void) ngx_registry_json_write(b, child);

        if (child->next) {
            (void) ngx_registry_buf_literal(b, ",");
        }
    }

    return ngx_registry_buf_append(b, object ? "}" : "]", 1);
}
