
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


/*
 * Most paths are ruled out by a bit made of their first and third letters.
 * The paths of a layout start with a name of at least two.
 */

#define ngx_registry_letters(first, third)                                    \
    ((uint64_t) 1 << (((first) & 0x1f) * 5                                    \
                      + ((third) == '.' ? 0 : (third) & 0x1f)) % 64)

#define ngx_registry_may_have(o, path)                                        \
    ((o)->letters & ngx_registry_letters((path)[0], (path)[2]))


typedef struct {
    ngx_registry_json_t          *node;
    uint64_t                      letters;
    const ngx_registry_layout_t  *layout;
} ngx_registry_object_t;


static ngx_int_t ngx_registry_layout_array(ngx_registry_parser_t *rp,
    ngx_registry_json_t *array, ngx_uint_t depth);
static ngx_int_t ngx_registry_layout_list(ngx_registry_parser_t *rp,
    ngx_registry_json_t *list, ngx_uint_t depth, ngx_uint_t ranked);
static ngx_int_t ngx_registry_layout_weights(ngx_registry_parser_t *rp,
    ngx_registry_json_t *map);
static ngx_uint_t ngx_registry_layout_ranked(ngx_registry_object_t *o);
static ngx_uint_t ngx_registry_layout_outranked(ngx_registry_parser_t *rp,
    ngx_registry_object_t *o);
static int64_t ngx_registry_layout_priority(ngx_registry_json_t *node);
static ngx_int_t ngx_registry_layout_object(ngx_registry_parser_t *rp,
    ngx_registry_json_t *node, ngx_uint_t depth);
static const ngx_registry_layout_t *ngx_registry_layout_find(
    ngx_registry_parser_t *rp, ngx_registry_object_t *o, ngx_uint_t depth);
static ngx_uint_t ngx_registry_layout_fits(ngx_registry_parser_t *rp,
    ngx_registry_object_t *o, const ngx_registry_layout_t *layout);
static ngx_uint_t ngx_registry_layout_has(ngx_registry_object_t *o,
    const char *path);
static ngx_registry_json_t *ngx_registry_layout_get(ngx_registry_object_t *o,
    ngx_registry_paths_t paths);
static ngx_int_t ngx_registry_layout_member(ngx_registry_parser_t *rp,
    ngx_registry_object_t *o, ngx_uint_t depth);
static void ngx_registry_layout_figures(ngx_registry_parser_t *rp,
    ngx_registry_object_t *o);
static void ngx_registry_layout_state(ngx_registry_parser_t *rp,
    ngx_registry_object_t *o);
static void ngx_registry_layout_switches(ngx_registry_parser_t *rp,
    ngx_registry_object_t *o);
static void ngx_registry_layout_meta(ngx_registry_parser_t *rp,
    ngx_registry_object_t *o);
static ngx_uint_t ngx_registry_layout_listed(ngx_registry_paths_t names,
    ngx_str_t *name);


/* the places in the parser's "fields" */

enum {
    ngx_registry_address_field = 0,
    ngx_registry_port_field,
    ngx_registry_weight_field,
    ngx_registry_time_field
};


/* the depths at which a member is found */

enum {
    ngx_registry_in_value = 0,
    ngx_registry_in_array,
    ngx_registry_in_list
};


ngx_int_t
ngx_registry_layout_parse(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    ngx_int_t                rc;
    ngx_registry_json_doc_t  doc;

    rc = ngx_registry_json_parse(&doc, value);

    if (rc == NGX_ERROR) {
        return NGX_ERROR;
    }

    if (rc != NGX_OK) {
        return ngx_registry_parser_refuse(rp, (rc == NGX_ABORT)
                                              ? NGX_REGISTRY_TOO_LARGE
                                              : NGX_REGISTRY_BAD_VALUE);
    }

    if (doc.root->type == NGX_REGISTRY_JSON_OBJECT) {
        rc = ngx_registry_layout_object(rp, doc.root, ngx_registry_in_value);

    } else if (doc.root->type == NGX_REGISTRY_JSON_ARRAY) {
        rc = ngx_registry_layout_list(rp, doc.root, ngx_registry_in_array, 0);

    } else {
        if (rp->formats == NGX_REGISTRY_FORMAT_JSON) {
            rp->formats = NGX_REGISTRY_FORMAT_PLAIN;
        }

        ngx_registry_plain_trim(&doc.root->text);

        rc = ngx_registry_plain_parse(rp, &doc.root->text);
    }

    ngx_registry_json_free(&doc);

    return rc;
}


static ngx_int_t
ngx_registry_layout_array(ngx_registry_parser_t *rp, ngx_registry_json_t *array,
    ngx_uint_t depth)
{
    ngx_int_t             rc;
    ngx_uint_t            strings;
    ngx_registry_json_t  *node;

    strings = depth == ngx_registry_in_list
              || ((rp->formats & NGX_REGISTRY_FORMAT_JSON)
                  && rp->conf->address_field.len == 0);

    rc = NGX_OK;

    for (node = array->child; node && rc == NGX_OK; node = node->next) {

        if (node->type == NGX_REGISTRY_JSON_OBJECT) {
            rc = ngx_registry_layout_object(rp, node, depth);

        } else if (node->type == NGX_REGISTRY_JSON_STRING && strings) {
            rc = ngx_registry_line_parse(rp, &node->text);
        }
    }

    return rc;
}


static ngx_int_t
ngx_registry_layout_list(ngx_registry_parser_t *rp, ngx_registry_json_t *list,
    ngx_uint_t depth, ngx_uint_t ranked)
{
    int64_t               outer, priority;
    ngx_int_t             rc;
    ngx_registry_json_t  *node;

    outer = rp->priority;

    if (ranked || rp->formats == NGX_REGISTRY_FORMAT_APISIX) {
        rp->priority = 0;

        for (node = list->child; node; node = node->next) {
            priority = ngx_registry_layout_priority(node);
            rp->priority = ngx_max(rp->priority, priority);
        }
    }

    rc = ngx_registry_layout_array(rp, list, depth);

    rp->priority = outer;

    return rc;
}


/* {"ADDRESS":WEIGHT,...} */

static ngx_int_t
ngx_registry_layout_weights(ngx_registry_parser_t *rp, ngx_registry_json_t *map)
{
    ngx_int_t                rc;
    ngx_registry_json_t     *node;
    ngx_registry_address_t   a;

    rc = NGX_OK;

    for (node = map->child; node && rc == NGX_OK; node = node->next) {
        ngx_registry_parser_begin(rp);
        ngx_registry_address_split(&node->name, &a);
        ngx_registry_address_offer(rp, &a);
        ngx_registry_plain_trim(&node->text);
        ngx_registry_parser_weight(rp, &node->text, 1);

        rc = ngx_registry_parser_report(rp);
    }

    return rc;
}


/* in anybody else's record, a "priority" may run either way, or be no rank */

static ngx_uint_t
ngx_registry_layout_ranked(ngx_registry_object_t *o)
{
    ngx_registry_json_t  *type;

    static const char *const  types[] = {
        "roundrobin", "chash", "ewma", "least_conn", NULL
    };

    if (!o->layout->ranked) {
        return 0;
    }

    type = ngx_registry_json_get(o->node, "type");

    return type == NULL || ngx_registry_plain_among(&type->text, types);
}


/* outside APISIX's lists, its node is known by the fields that it must have */

static ngx_uint_t
ngx_registry_layout_outranked(ngx_registry_parser_t *rp,
    ngx_registry_object_t *o)
{
    if (ngx_registry_layout_priority(o->node) >= ngx_max(rp->priority, 0)) {
        return 0;
    }

    return rp->priority >= 0 || rp->formats == NGX_REGISTRY_FORMAT_APISIX
           || (ngx_registry_layout_has(o, "host")
               && ngx_registry_layout_has(o, "weight"));
}


static int64_t
ngx_registry_layout_priority(ngx_registry_json_t *node)
{
    int64_t  priority;

    priority = 0;

    (void) ngx_registry_json_integer(ngx_registry_json_get(node, "priority"),
                                     &priority);
    return priority;
}


static ngx_int_t
ngx_registry_layout_object(ngx_registry_parser_t *rp, ngx_registry_json_t *node,
    ngx_uint_t depth)
{
    u_char                       third;
    ngx_int_t                    rc;
    ngx_uint_t                   pairs;
    ngx_registry_json_t         *list, **f;
    ngx_registry_object_t        o;
    ngx_registry_record_conf_t  *conf;

    o.node = node;
    o.letters = 0;

    for (node = node->child; node; node = node->next) {
        if (node->name.len > 1) {
            third = (node->name.len > 2) ? node->name.data[2] : 0;
            o.letters |= ngx_registry_letters(node->name.data[0], third);
        }
    }

    conf = rp->conf;
    f = rp->fields;

    *f++ = ngx_registry_json_follow(o.node, &conf->address_field);
    *f++ = ngx_registry_json_follow(o.node, &conf->port_field);
    *f++ = ngx_registry_json_follow(o.node, &conf->weight_field);
    *f = ngx_registry_json_follow(o.node, &conf->time_field);

    o.layout = ngx_registry_layout_find(rp, &o, depth);

    if (o.layout == NULL) {
        return ngx_registry_parser_refuse(rp, NGX_REGISTRY_NO_ADDRESS);
    }

    pairs = rp->meta.pairs;

    ngx_registry_layout_meta(rp, &o);

    list = rp->fields[ngx_registry_address_field]
           ? NULL : ngx_registry_layout_get(&o, o.layout->list);

    if (list && list->type == NGX_REGISTRY_JSON_ARRAY) {
        rc = ngx_registry_layout_list(rp, list, ngx_registry_in_list,
                                      ngx_registry_layout_ranked(&o));

    } else if (list && list->type == NGX_REGISTRY_JSON_OBJECT
               && (o.layout->formats & NGX_REGISTRY_FORMAT_APISIX)
               && ngx_registry_text_is(&list->name, "nodes")
               && conf->address_field.len == 0)
    {
        rc = ngx_registry_layout_weights(rp, list);

    } else {
        rc = ngx_registry_layout_member(rp, &o, depth);
    }

    ngx_registry_meta_truncate(&rp->meta, pairs);

    return rc;
}


static const ngx_registry_layout_t *
ngx_registry_layout_find(ngx_registry_parser_t *rp, ngx_registry_object_t *o,
    ngx_uint_t depth)
{
    ngx_uint_t                    formats, own;
    const ngx_registry_layout_t  *layout;

    /* a list has already shown whose record this is */

    formats = (depth == ngx_registry_in_list) ? NGX_REGISTRY_FORMAT_AUTO
                                              : rp->formats;

    own = rp->fields[ngx_registry_address_field]
          && (formats & NGX_REGISTRY_FORMAT_JSON);

    for (layout = ngx_registry_layouts; layout->formats; layout++) {

        if ((layout->list && depth == ngx_registry_in_list)
            || !ngx_registry_layout_fits(rp, o, layout))
        {
            continue;
        }

        if (layout->formats & formats) {
            return (own && layout->common) ? &ngx_registry_own_layout : layout;
        }

        if (!layout->common && formats != NGX_REGISTRY_FORMAT_JSON) {
            return NULL;
        }
    }

    return own ? &ngx_registry_own_layout : NULL;
}


static ngx_uint_t
ngx_registry_layout_fits(ngx_registry_parser_t *rp, ngx_registry_object_t *o,
    const ngx_registry_layout_t *layout)
{
    ngx_registry_paths_t  path;

    for (path = layout->all; path && *path; path++) {
        if (!ngx_registry_may_have(o, *path)
            || !ngx_registry_layout_has(o, *path))
        {
            return 0;
        }
    }

    /* a pinned format needs no telling apart from its lookalikes */

    if (!(rp->conf->format && (rp->formats & layout->formats))
        && (ngx_registry_layout_get(o, layout->none)
            || (layout->key
                && !ngx_registry_plain_contains(&rp->key, layout->key))))
    {
        return 0;
    }

    if (layout->any == NULL || ngx_registry_layout_get(o, layout->any)) {
        return 1;
    }

    /* where the key is the address, the value need say nothing */

    return o->node->child == NULL && layout->sources
           && layout->sources->kind == NGX_REGISTRY_SOURCE_KEY;
}


static ngx_uint_t
ngx_registry_layout_has(ngx_registry_object_t *o, const char *path)
{
    size_t                len;
    ngx_registry_json_t  *node;

    len = ngx_strlen(path);

    for (node = o->node->child; node; node = node->next) {
        if (node->name.len == len
            && ngx_memcmp(node->name.data, path, len) == 0)
        {
            return 1;
        }
    }

    return ngx_strchr(path, '.') && ngx_registry_json_path(o->node, path);
}


static ngx_registry_json_t *
ngx_registry_layout_get(ngx_registry_object_t *o, ngx_registry_paths_t paths)
{
    ngx_registry_json_t  *node;

    for ( /* void */ ; paths && *paths; paths++) {

        if (ngx_registry_may_have(o, *paths)) {
            node = ngx_registry_json_path(o->node, *paths);

            if (node) {
                return node;
            }
        }
    }

    return NULL;
}


static ngx_int_t
ngx_registry_layout_member(ngx_registry_parser_t *rp, ngx_registry_object_t *o,
    ngx_uint_t depth)
{
    ngx_int_t                     rc;
    ngx_registry_json_doc_t       scratch;
    const ngx_registry_source_t  *source;

    ngx_registry_parser_begin(rp);

    source = rp->conf->address_field.len ? ngx_registry_own_layout.sources
                                         : o->layout->sources;
    scratch.blocks = NULL;
    rc = NGX_OK;

    for ( /* void */ ; source && source->kind && rc == NGX_OK; source++) {

        if ((source->from && !ngx_registry_may_have(o, source->from))
            || (source->kind == NGX_REGISTRY_SOURCE_KEY
                && depth != ngx_registry_in_value))
        {
            continue;
        }

        rc = ngx_registry_offer_source(rp, source, o->node, &scratch);
    }

    if (rp->rank) {
        ngx_registry_layout_figures(rp, o);
        ngx_registry_layout_state(rp, o);

        if (o->layout->switches) {
            ngx_registry_layout_switches(rp, o);
        }
    }

    if (rc == NGX_OK) {
        rc = ngx_registry_parser_report(rp);
    }

    ngx_registry_json_free(&scratch);

    return rc;
}


static void
ngx_registry_layout_figures(ngx_registry_parser_t *rp, ngx_registry_object_t *o)
{
    int64_t               heartbeat;
    ngx_str_t             text;
    ngx_uint_t            own;
    ngx_registry_json_t  *node;

    rp->endpoint.weight = o->layout->default_weight * NGX_REGISTRY_WEIGHT_UNIT;

    own = (rp->conf->weight_field.len != 0);
    node = own ? rp->fields[ngx_registry_weight_field]
               : ngx_registry_layout_get(o, o->layout->weight);

    text = ngx_registry_json_text(node);
    ngx_registry_plain_trim(&text);

    if (node && (text.len || node->type != NGX_REGISTRY_JSON_STRING)) {
        ngx_registry_parser_weight(rp, &text, own || o->layout->strict);
    }

    node = rp->conf->time_field.len
           ? rp->fields[ngx_registry_time_field]
           : ngx_registry_layout_get(o, o->layout->heartbeat);

    text = ngx_registry_json_text(node);
    ngx_registry_plain_trim(&text);

    heartbeat = node ? ngx_registry_number_time(&text) : 0;

    if (heartbeat < 0) {
        rp->endpoint.reason = NGX_REGISTRY_BAD_VALUE;

    } else if (node) {

        /* a time of zero is long ago, not the lack of a heartbeat */

        rp->endpoint.heartbeat = ngx_max(heartbeat, 1);
    }
}


static void
ngx_registry_layout_state(ngx_registry_parser_t *rp, ngx_registry_object_t *o)
{
    ngx_str_t                         text;
    ngx_registry_json_t              *node;
    const ngx_registry_state_word_t  *s;

    node = ngx_registry_layout_get(o, o->layout->state);

    text = ngx_registry_json_text(node);
    ngx_registry_plain_trim(&text);

    if (node == NULL || text.len == 0) {
        return;
    }

    s = ngx_registry_state_find(o->layout->states, &text);

    /* a slip in "draining" must not read as "up"; "status" can be anything */

    if (s->word == NULL && o->layout->strict
        && ngx_registry_text_is(&node->name, "state"))
    {
        rp->endpoint.reason = NGX_REGISTRY_BAD_VALUE;
    }

    ngx_registry_parser_state(rp, s->state);
}


static void
ngx_registry_layout_switches(ngx_registry_parser_t *rp,
    ngx_registry_object_t *o)
{
    ngx_str_t             text;
    ngx_registry_json_t  *node;

    for (node = o->node->child; node; node = node->next) {
        text = node->text;
        ngx_registry_plain_trim(&text);

        if (text.len
            && ngx_registry_state_switch(rp, &node->name, &text,
                                         o->layout->strict)
               == NGX_DECLINED
            && node->name.len >= sizeof("max_fails") - 1)
        {
            (void) ngx_registry_parser_limit(rp, &node->name, &text);
        }
    }

    if ((o->layout->formats & rp->formats & NGX_REGISTRY_FORMAT_APISIX)
        && ngx_registry_layout_outranked(rp, o))
    {
        ngx_registry_parser_state(rp, NGX_REGISTRY_BACKUP);
    }
}


static void
ngx_registry_layout_meta(ngx_registry_parser_t *rp, ngx_registry_object_t *o)
{
    const char                   *one[2];
    ngx_registry_json_t          *node;
    ngx_registry_paths_t          path;
    const ngx_registry_layout_t  *layout;

    layout = o->layout;
    one[1] = NULL;

    for (path = layout->labels; path && *path; path++) {
        one[0] = *path;

        for (node = ngx_registry_json_first(ngx_registry_layout_get(o, one));
             node;
             node = node->next)
        {
            if (layout->open
                || !ngx_registry_layout_listed(layout->omit, &node->name))
            {
                ngx_registry_meta_field(rp, node);
            }
        }
    }

    for (path = layout->meta; path && *path; path++) {
        one[0] = *path;
        node = ngx_registry_layout_get(o, one);

        if (node) {
            ngx_registry_meta_field(rp, node);
        }
    }

    for (node = o->node->child; node && layout->open; node = node->next) {
        if (!ngx_registry_layout_listed(layout->omit, &node->name)
            && !ngx_registry_layout_listed(layout->labels, &node->name))
        {
            ngx_registry_meta_field(rp, node);
        }
    }
}


static ngx_uint_t
ngx_registry_layout_listed(ngx_registry_paths_t names, ngx_str_t *name)
{
    for ( /* void */ ; names && *names && name->len > 1; names++) {
        if (((*names)[0] | 0x20) == (name->data[0] | 0x20)
            && ((*names)[1] | 0x20) == (name->data[1] | 0x20)
            && ngx_registry_text_is(name, *names))
        {
            return 1;
        }
    }

    return 0;
}
