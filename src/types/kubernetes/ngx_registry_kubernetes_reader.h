
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_KUBERNETES_READER_H_INCLUDED_
#define _NGX_REGISTRY_KUBERNETES_READER_H_INCLUDED_


#include <base/ngx_registry_json.h>
#include <base/ngx_registry_json_stream.h>


/*
 * Cuts a listing or a watch into documents of bounded size, with only the
 * fields that the type reads.  The items of a listing come one by one, and
 * then the listing without them.  A string that is too long for a value is
 * replaced by a shorter one that is still too long.
 */


typedef struct ngx_registry_kubernetes_field_s  ngx_registry_kubernetes_field_t;


typedef struct {
    ngx_registry_json_t                    *root;
    unsigned                                item:1;
    unsigned                                large:1;  /* a list is left out */
} ngx_registry_kubernetes_doc_t;


/* returns NULL, or else why to stop */

typedef const char *(*ngx_registry_kubernetes_doc_pt)(void *data,
    ngx_registry_kubernetes_doc_t *doc);


/* a value that is open */

typedef struct {
    ngx_uint_t                              depth;    /* within it; 0: none */
    size_t                                  start;    /* in the text */
} ngx_registry_kubernetes_mark_t;


typedef struct {
    ngx_registry_json_stream_t              stream;
    ngx_registry_buf_t                      text;
    const char                             *error;

    ngx_registry_kubernetes_doc_pt          handler;
    void                                   *data;

    ngx_registry_kubernetes_mark_t          item;
    ngx_registry_kubernetes_mark_t          list;
    ngx_uint_t                              skip;     /* as a mark's depth */
    ngx_uint_t                              large;    /* unsigned  large:1; */

    ngx_uint_t                              depth;
    const ngx_registry_kubernetes_field_t  *named;    /* by the last name */
    const ngx_registry_kubernetes_field_t  *open[NGX_REGISTRY_JSON_DEPTH + 1];
} ngx_registry_kubernetes_reader_t;


/* for a reader that is zeroed or was used; never from inside its handler */
void ngx_registry_kubernetes_reader_start(ngx_registry_kubernetes_reader_t *r,
    ngx_registry_kubernetes_doc_pt handler, void *data);

/* returns NULL, or else why it cannot go on */
const char *ngx_registry_kubernetes_reader_feed(
    ngx_registry_kubernetes_reader_t *r, ngx_str_t *piece);

void ngx_registry_kubernetes_reader_free(ngx_registry_kubernetes_reader_t *r);


#endif /* _NGX_REGISTRY_KUBERNETES_READER_H_INCLUDED_ */
