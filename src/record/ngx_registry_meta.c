
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


/* an epoch time or a date is at least this long; a version or a count not */
#define NGX_REGISTRY_META_TIME  10


static const char *ngx_registry_meta_misnamed(ngx_registry_record_conf_t *conf,
    ngx_str_t *name);
static void ngx_registry_meta_walk(ngx_registry_parser_t *rp,
    ngx_registry_json_t *node, u_char *path, size_t len);
static void ngx_registry_meta_tags(ngx_registry_meta_t *meta,
    ngx_registry_json_t *array);
static ngx_uint_t ngx_registry_meta_changing(ngx_str_t *name, ngx_str_t *value);
static ngx_uint_t ngx_registry_meta_has_word(ngx_str_t *name,
    const ngx_str_t *words);


/* figures under such names would make every heartbeat a change of member */

static const ngx_str_t  ngx_registry_meta_times[] = {
    ngx_string("at"),
    ngx_string("beat"),
    ngx_string("expires"),
    ngx_string("heartbeat"),
    ngx_string("last"),
    ngx_string("time"),
    ngx_string("timestamp"),
    ngx_string("ts"),
    ngx_string("updated"),
    ngx_null_string
};

static const ngx_str_t  ngx_registry_meta_loads[] = {
    ngx_string("connections"),
    ngx_string("cpu"),
    ngx_string("inflight"),
    ngx_string("load"),
    ngx_string("loadavg"),
    ngx_string("mem"),
    ngx_string("memory"),
    ngx_string("qps"),
    ngx_string("rps"),
    ngx_string("sessions"),
    ngx_string("uptime"),
    ngx_string("usage"),
    ngx_null_string
};


ngx_int_t
ngx_registry_meta_next(ngx_str_t *rest, ngx_str_t *name, ngx_str_t *value)
{
    if (rest->len == 0) {
        return NGX_DONE;
    }

    *name = ngx_registry_plain_cut(rest, '\0');
    *value = ngx_registry_plain_cut(rest, '\0');

    return NGX_OK;
}


ngx_str_t
ngx_registry_meta_find(ngx_str_t meta, const char *name)
{
    ngx_str_t  key, value;

    while (ngx_registry_meta_next(&meta, &key, &value) == NGX_OK) {
        if (ngx_registry_text_is(&key, name)) {
            return value;
        }
    }

    ngx_str_set(&value, "");

    return value;
}


ngx_int_t
ngx_registry_meta_priority(ngx_str_t meta)
{
    ngx_str_t  text;

    text = ngx_registry_meta_find(meta, NGX_REGISTRY_META_ORDER);

    return ngx_registry_number_whole(&text, NGX_REGISTRY_PRIORITIES - 1);
}


const char *
ngx_registry_meta_refusal(ngx_registry_record_conf_t *conf, ngx_str_t *name,
    ngx_str_t *value)
{
    u_char  *last, kept[NGX_REGISTRY_META_VALUE];

    if (name->len > NGX_REGISTRY_META_NAME
        || value->len > NGX_REGISTRY_META_VALUE)
    {
        return "metadata of this length is not kept";
    }

    if (ngx_registry_text_secret(name)) {
        return "credentials are not kept as metadata";
    }

    last = ngx_registry_text_redact(kept, sizeof(kept), value);

    if ((size_t) (last - kept) != value->len
        || ngx_memcmp(kept, value->data, value->len) != 0)
    {
        return "credentials and control characters in metadata are replaced";
    }

    if (ngx_registry_meta_changing(name, value)) {
        return "times and load figures are not kept as metadata";
    }

    return ngx_registry_meta_misnamed(conf, name);
}


static const char *
ngx_registry_meta_misnamed(ngx_registry_record_conf_t *conf, ngx_str_t *name)
{
    ngx_str_t  rest, first;

    static const char *const  settings[] = {
        "weight", "max_fails", "max_conns", "fail_timeout", "state", NULL
    };

    static const char *const  labels[] = { "metadata", "meta", "labels", NULL };

    if (conf->format && conf->format->mask == NGX_REGISTRY_FORMAT_PLAIN) {
        return ngx_registry_plain_among(name, settings)
               ? "a server's settings are not kept as metadata" : NULL;
    }

    if (ngx_registry_text_same(name, &conf->address_field)
        || ngx_registry_text_same(name, &conf->port_field)
        || ngx_registry_text_same(name, &conf->weight_field)
        || ngx_registry_text_same(name, &conf->time_field))
    {
        return "a field that another parameter names is not kept as metadata";
    }

    rest = *name;
    first = ngx_registry_plain_cut(&rest, '.');

    if (rest.len && ngx_registry_plain_among(&first, labels)) {
        return "the contents of \"metadata\", \"meta\" and \"labels\" are kept "
               "under their own names";
    }

    return NULL;
}


/* a long value is cut; the first pair of a name counts, while there is room */

void
ngx_registry_meta_add(ngx_registry_meta_t *meta, ngx_str_t *name,
    ngx_str_t *value)
{
    u_char      *p, *start;
    ngx_uint_t   i;

    if (name->len == 0 || name->len > NGX_REGISTRY_META_NAME
        || meta->pairs == NGX_REGISTRY_META_PAIRS
        || NGX_REGISTRY_MAX_META - meta->len
           < NGX_REGISTRY_META_NAME + NGX_REGISTRY_META_VALUE + 2
        || ngx_registry_text_secret(name)
        || ngx_registry_meta_changing(name, value))
    {
        return;
    }

    start = meta->data + meta->len;

    p = ngx_registry_text_redact(start, NGX_REGISTRY_META_NAME, name);
    *p++ = '\0';

    for (i = 0; i < meta->pairs; i++) {
        if (ngx_strcmp(meta->data + meta->names[i], start) == 0) {
            return;
        }
    }

    p = ngx_registry_text_redact(p, NGX_REGISTRY_META_VALUE, value);
    *p++ = '\0';

    meta->names[meta->pairs++] = (uint16_t) meta->len;
    meta->len = p - meta->data;
}


void
ngx_registry_meta_truncate(ngx_registry_meta_t *meta, ngx_uint_t pairs)
{
    if (pairs < meta->pairs) {
        meta->len = meta->names[pairs];
        meta->pairs = pairs;
    }
}


/* adds a member of an object under its own name, and all that it holds */

void
ngx_registry_meta_field(ngx_registry_parser_t *rp, ngx_registry_json_t *node)
{
    u_char  path[NGX_REGISTRY_META_NAME];

    if (node->type == NGX_REGISTRY_JSON_ARRAY
        && ngx_registry_text_is(&node->name, "tags"))
    {
        ngx_registry_meta_tags(&rp->meta, node);
        return;
    }

    if (node->name.len && node->name.len <= sizeof(path)) {
        ngx_memcpy(path, node->name.data, node->name.len);
        ngx_registry_meta_walk(rp, node, path, node->name.len);
    }
}


static void
ngx_registry_meta_walk(ngx_registry_parser_t *rp, ngx_registry_json_t *node,
    u_char *path, size_t len)
{
    char                  digits[NGX_INT_T_LEN + 1];
    ngx_str_t             name;
    ngx_uint_t            i;
    ngx_registry_json_t  *child;

    for (i = 0; i < sizeof(rp->fields) / sizeof(rp->fields[0]); i++) {
        if (node == rp->fields[i]) {
            return;
        }
    }

    name.data = path;
    name.len = len;

    if (node->type != NGX_REGISTRY_JSON_NULL
        && node->type < NGX_REGISTRY_JSON_ARRAY)
    {
        ngx_registry_meta_add(&rp->meta, &name, &node->text);
        return;
    }

    if (ngx_registry_text_secret(&name)) {
        return;
    }

    for (child = node->child, i = 0;
         child && i < NGX_REGISTRY_META_PAIRS;
         child = child->next, i++)
    {
        name = child->name;

        if (node->type == NGX_REGISTRY_JSON_ARRAY) {
            name.data = (u_char *) digits;
            name.len = snprintf(digits, sizeof(digits), "%u", (unsigned) i);
        }

        if (name.len && len + 1 + name.len <= NGX_REGISTRY_META_NAME) {
            path[len] = '.';
            ngx_memcpy(path + len + 1, name.data, name.len);
            ngx_registry_meta_walk(rp, child, path, len + 1 + name.len);
        }
    }
}


static void
ngx_registry_meta_tags(ngx_registry_meta_t *meta, ngx_registry_json_t *array)
{
    u_char                path[NGX_REGISTRY_META_NAME] = "tag.";
    ngx_str_t             name, value;
    ngx_registry_json_t  *tag;

    name.data = path;
    ngx_str_set(&value, "true");

    for (tag = array->child; tag; tag = tag->next) {
        name.len = sizeof("tag.") - 1 + tag->text.len;

        if (tag->text.len && name.len <= sizeof(path)) {
            ngx_memcpy(path + sizeof("tag.") - 1, tag->text.data,
                       tag->text.len);
            ngx_registry_meta_add(meta, &name, &value);
        }
    }
}


static ngx_uint_t
ngx_registry_meta_changing(ngx_str_t *name, ngx_str_t *value)
{
    size_t  i;
    u_char  c;

    if (value->len == 0 || value->data[0] < '0' || value->data[0] > '9') {
        return 0;
    }

    for (i = 1; i < value->len; i++) {
        c = value->data[i];

        if ((c < '0' || c > '9') && memchr(".eE+-:TZ %", c, 10) == NULL) {
            return 0;
        }
    }

    return ngx_registry_meta_has_word(name, ngx_registry_meta_loads)
           || (value->len >= NGX_REGISTRY_META_TIME
               && ngx_registry_meta_has_word(name, ngx_registry_meta_times));
}


/* words are parted by what is no letter, and by a capital after a small one */

static ngx_uint_t
ngx_registry_meta_has_word(ngx_str_t *name, const ngx_str_t *words)
{
    u_char           *p, *last;
    ngx_str_t         word;
    const ngx_str_t  *w;

    p = name->data;
    last = p + name->len;

    while (p < last) {
        word.data = p;

        while (p < last && *p >= 'A' && *p <= 'Z') {
            p++;
        }

        while (p < last && *p >= 'a' && *p <= 'z') {
            p++;
        }

        word.len = p - word.data;

        if (word.len == 0) {
            p++;
            continue;
        }

        for (w = words; w->len; w++) {
            if (w->len == word.len && ngx_registry_text_same(w, &word)) {
                return 1;
            }
        }
    }

    return 0;
}
