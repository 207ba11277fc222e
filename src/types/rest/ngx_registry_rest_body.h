
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_REST_BODY_H_INCLUDED_
#define _NGX_REGISTRY_REST_BODY_H_INCLUDED_


#include <base/ngx_registry_json_stream.h>


#define NGX_REGISTRY_REST_MAX_REPLY  (64 * 1024 * 1024)

/* a reply up to this size is kept as it came */
#define NGX_REGISTRY_REST_VERBATIM   (8 * 1024 * 1024)


/* takes one object's text; returns NULL, or why the reply is no good */

typedef const char *(*ngx_registry_rest_part_pt)(void *data, ngx_str_t *text);


/*
 * Collects a JSON reply, in which a huge entry must leave room for the others.
 * A large reply is written anew as it comes.  A huge string then becomes its
 * head, which is still too long for a key or a value, and a digest.
 */

typedef struct {
    ngx_registry_buf_t           text;
    const char                  *error;      /* after NGX_ERROR */

    /* private */
    ngx_registry_json_stream_t   stream;
    const char                  *unused;
    size_t                       received;
    size_t                       mark;       /* where the unused member began */
    ngx_uint_t                   depth;
    ngx_uint_t                   dropping;   /* the depth of its object, or 0 */
    ngx_uint_t                   rewriting;  /* unsigned  rewriting:1; */

    const char                  *parts;
    ngx_registry_rest_part_pt    handler;
    void                        *data;
    size_t                       part;       /* where the open one began */
    ngx_uint_t                   part_depth; /* its depth, or 0 */
    ngx_uint_t                   holder;     /* that of its member's object */
} ngx_registry_rest_body_t;


/* members with the name "unused", which may be NULL, need not be kept */
void ngx_registry_rest_body_init(ngx_registry_rest_body_t *body,
    const char *unused);

/*
 * After init: each object that a member of this name holds, by itself or in an
 * array, goes to the handler as soon as it is complete.  The text keeps the
 * rest, with 0 for a member's one object.
 */
void ngx_registry_rest_body_split(ngx_registry_rest_body_t *body,
    const char *name, ngx_registry_rest_part_pt handler, void *data);

ngx_int_t ngx_registry_rest_body_add(ngx_registry_rest_body_t *body,
    ngx_str_t *piece);

/* also takes a body that is zeroed or freed */
void ngx_registry_rest_body_free(ngx_registry_rest_body_t *body);


#endif /* _NGX_REGISTRY_REST_BODY_H_INCLUDED_ */
