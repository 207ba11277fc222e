
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


/* the scheme of each is looked up by name, so only so many are read */
#define NGX_REGISTRY_MAX_URLS  64


static ngx_int_t ngx_registry_offer_host(ngx_registry_parser_t *rp,
    const ngx_registry_source_t *source, ngx_registry_json_t *object,
    ngx_registry_address_t *a);
static ngx_registry_json_t *ngx_registry_offer_find(ngx_registry_json_t *object,
    const char *path);
static ngx_int_t ngx_registry_offer_split(ngx_registry_json_t *node,
    ngx_registry_address_t *a);
static ngx_int_t ngx_registry_offer_port(ngx_registry_json_t *node,
    ngx_registry_address_t *a);
static void ngx_registry_offer_complete(ngx_registry_parser_t *rp,
    const ngx_registry_source_t *source, ngx_registry_json_t *object,
    ngx_registry_address_t *a);
static void ngx_registry_offer_ports(ngx_registry_parser_t *rp,
    ngx_registry_json_t *ports, ngx_registry_address_t *a);
static void ngx_registry_offer_urls(ngx_registry_parser_t *rp,
    ngx_registry_json_t *urls, ngx_registry_json_t *schemes);
static void ngx_registry_offer_listeners(ngx_registry_parser_t *rp,
    const ngx_registry_source_t *source, ngx_registry_json_t *listeners);
static void ngx_registry_offer_choice(ngx_registry_parser_t *rp,
    ngx_registry_json_t *choices);


ngx_int_t
ngx_registry_offer_source(ngx_registry_parser_t *rp,
    const ngx_registry_source_t *source, ngx_registry_json_t *object,
    ngx_registry_json_doc_t *scratch)
{
    ngx_registry_json_t     *from, *schemes;
    ngx_registry_address_t   a;

    if (source->asked && (rp->conf->endpoint.len == 0 || rp->rank)) {
        return NGX_OK;
    }

    from = NULL;

    if (source->from) {
        from = ngx_registry_json_path(object, source->from);

        if (from == NULL) {
            return NGX_OK;
        }
    }

    if (source->kind == NGX_REGISTRY_SOURCE_URLS) {
        schemes = source->schemes
                  ? ngx_registry_json_path(object, source->schemes) : NULL;

        ngx_registry_offer_urls(rp, from, schemes);
        return NGX_OK;
    }

    if (source->kind == NGX_REGISTRY_SOURCE_LISTENERS) {
        ngx_registry_offer_listeners(rp, source, from);
        return NGX_OK;
    }

    if (source->kind == NGX_REGISTRY_SOURCE_CHOICES) {
        ngx_registry_offer_choice(rp, from);
        return NGX_OK;
    }

    if (ngx_registry_offer_host(rp, source, object, &a) != NGX_OK) {
        return NGX_OK;
    }

    if (from == NULL) {
        ngx_registry_offer_complete(rp, source, object, &a);
        return NGX_OK;
    }

    if (source->kind == NGX_REGISTRY_SOURCE_PROTOCOLS) {

        if (ngx_registry_json_parse(scratch, &from->text) == NGX_ERROR) {
            return NGX_ERROR;
        }

        from = scratch->root;
    }

    ngx_registry_offer_ports(rp, from, &a);

    return NGX_OK;
}


static ngx_int_t
ngx_registry_offer_host(ngx_registry_parser_t *rp,
    const ngx_registry_source_t *source, ngx_registry_json_t *object,
    ngx_registry_address_t *a)
{
    ngx_registry_json_t   *node;
    ngx_registry_paths_t   path;

    if (source->kind == NGX_REGISTRY_SOURCE_KEY) {

        /* the key stands in for an address, and is never a second one */

        return rp->rank ? NGX_DECLINED : ngx_registry_address_in_key(rp, a);
    }

    if (source->address == NULL) {
        node = ngx_registry_json_follow(object, &rp->conf->address_field);
        return ngx_registry_offer_split(node, a);
    }

    for (path = source->address; *path; path++) {
        node = ngx_registry_offer_find(object, *path);

        if (ngx_registry_offer_split(node, a) == NGX_OK) {
            return NGX_OK;
        }
    }

    return NGX_DECLINED;
}


static ngx_registry_json_t *
ngx_registry_offer_find(ngx_registry_json_t *object, const char *path)
{
    ngx_registry_json_t  *node;

    /* the first letter alone spares most lookups */

    for (node = object->child; node; node = node->next) {
        if (node->name.len && (node->name.data[0] | 0x20) == (*path | 0x20)) {
            return ngx_registry_json_path(object, path);
        }
    }

    return NULL;
}


static ngx_int_t
ngx_registry_offer_split(ngx_registry_json_t *node, ngx_registry_address_t *a)
{
    if (node == NULL || node->text.len == 0
        || node->type == NGX_REGISTRY_JSON_BOOLEAN)
    {
        return NGX_DECLINED;
    }

    ngx_registry_address_split(&node->text, a);

    return NGX_OK;
}


static ngx_int_t
ngx_registry_offer_port(ngx_registry_json_t *node, ngx_registry_address_t *a)
{
    if (node == NULL || node->type == NGX_REGISTRY_JSON_NULL
        || (node->type == NGX_REGISTRY_JSON_STRING && node->text.len == 0))
    {
        return NGX_DECLINED;
    }

    a->port = node->text;
    ngx_registry_plain_trim(&a->port);

    /* some languages write every number as a fraction */

    if (a->port.len > 2
        && ngx_memcmp(a->port.data + a->port.len - 2, ".0", 2) == 0)
    {
        a->port.len -= 2;
    }

    return NGX_OK;
}


static void
ngx_registry_offer_complete(ngx_registry_parser_t *rp,
    const ngx_registry_source_t *source, ngx_registry_json_t *object,
    ngx_registry_address_t *a)
{
    ngx_registry_json_t  *port;

    port = NULL;

    if (rp->conf->port_field.len) {
        port = ngx_registry_json_follow(object, &rp->conf->port_field);

    } else if (source->port && a->port.data == NULL) {
        port = ngx_registry_json_path(object, source->port);
    }

    if (!(source->optional && ngx_registry_json_is(port, "-1"))) {
        (void) ngx_registry_offer_port(port, a);
    }

    a->listener = source->listener;

    if (source->schemes && rp->conf->endpoint.len) {
        a->listener = ngx_registry_json_text(
                              ngx_registry_json_path(object, source->schemes));
    }

    if (!a->url) {
        a->scheme = source->scheme;
    }

    ngx_registry_address_offer(rp, a);
}


/* {"NAME":PORT,...}, or [{"protocol" or "name":NAME,"port":PORT},...] */

static void
ngx_registry_offer_ports(ngx_registry_parser_t *rp, ngx_registry_json_t *ports,
    ngx_registry_address_t *a)
{
    ngx_registry_json_t  *node, *port, *name;

    ngx_str_null(&a->scheme);

    for (node = ngx_registry_json_first(ports); node; node = node->next) {
        port = node;
        a->listener = node->name;

        if (node->type == NGX_REGISTRY_JSON_OBJECT) {
            port = ngx_registry_json_path(node, "port");
            name = ngx_registry_json_path(node, "name");
            name = name ? name : ngx_registry_json_path(node, "protocol");

            if (node->name.len == 0) {
                a->listener = ngx_registry_json_text(name);
            }
        }

        if (ngx_registry_offer_port(port, a) == NGX_OK) {
            ngx_registry_address_offer(rp, a);
        }
    }
}


static void
ngx_registry_offer_urls(ngx_registry_parser_t *rp, ngx_registry_json_t *urls,
    ngx_registry_json_t *schemes)
{
    ngx_uint_t               n;
    ngx_registry_json_t     *node, *scheme;
    ngx_registry_address_t   a;

    for (node = ngx_registry_json_first(urls), n = 0;
         node && n < NGX_REGISTRY_MAX_URLS;
         node = node->next, n++)
    {
        if (ngx_registry_offer_split(node, &a) != NGX_OK) {
            continue;
        }

        a.listener = node->name.len ? node->name : a.scheme;
        scheme = ngx_registry_json_find(schemes, &a.scheme);

        if (scheme) {
            a.scheme = scheme->text;
        }

        ngx_registry_address_offer(rp, &a);
    }
}


static void
ngx_registry_offer_listeners(ngx_registry_parser_t *rp,
    const ngx_registry_source_t *source, ngx_registry_json_t *listeners)
{
    ngx_registry_json_t     *node, *field;
    ngx_registry_paths_t     path;
    ngx_registry_address_t   a;

    for (node = ngx_registry_json_first(listeners); node; node = node->next) {
        for (path = source->address; *path; path++) {

            field = ngx_registry_json_path(node, *path);

            if (ngx_registry_offer_split(field, &a) != NGX_OK) {
                continue;
            }

            if (source->port) {
                field = ngx_registry_json_path(node, source->port);
                (void) ngx_registry_offer_port(field, &a);
            }

            a.listener = node->name;

            ngx_registry_address_offer(rp, &a);
        }
    }
}


static void
ngx_registry_offer_choice(ngx_registry_parser_t *rp,
    ngx_registry_json_t *choices)
{
    ngx_registry_json_t     *choice, *others;
    ngx_registry_address_t   a;

    static ngx_str_t         networks = ngx_string("ambiguous_network");
    static ngx_str_t         ports = ngx_string("ambiguous_port");

    for (choice = ngx_registry_json_first(choices);
         choice && !ngx_registry_text_same(&choice->name, &rp->conf->endpoint);
         choice = choice->next)
    {
        /* void */
    }

    if (ngx_registry_offer_split(ngx_registry_json_get(choice, "host"), &a)
        != NGX_OK)
    {
        return;
    }

    (void) ngx_registry_offer_port(ngx_registry_json_get(choice, "port"), &a);

    /* there is no other offer, and this one counts without a port too */

    rp->address = a;
    rp->rank = 1;

    others = ngx_registry_json_get(choice, "networks");

    if (others) {
        ngx_registry_meta_add(&rp->meta, &networks, &others->text);
    }

    others = ngx_registry_json_get(choice, "ports");

    if (others && rp->conf->port == 0) {
        ngx_registry_meta_add(&rp->meta, &ports, &others->text);
    }
}
