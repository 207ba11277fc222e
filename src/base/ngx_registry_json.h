
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_JSON_H_INCLUDED_
#define _NGX_REGISTRY_JSON_H_INCLUDED_


#include <base/ngx_registry_buf.h>


#define NGX_REGISTRY_JSON_DEPTH  64
#define NGX_REGISTRY_JSON_SPACE  8192


typedef enum {
    NGX_REGISTRY_JSON_NULL = 0,
    NGX_REGISTRY_JSON_BOOLEAN,
    NGX_REGISTRY_JSON_NUMBER,
    NGX_REGISTRY_JSON_STRING,
    NGX_REGISTRY_JSON_ARRAY,
    NGX_REGISTRY_JSON_OBJECT
} ngx_registry_json_type_e;


typedef struct ngx_registry_json_s  ngx_registry_json_t;

/* names and texts may hold any bytes, and are not null-terminated */

struct ngx_registry_json_s {
    ngx_registry_json_type_e   type;
    ngx_str_t                  name;   /* within an object */
    ngx_str_t                  text;   /* of a string, number or boolean */
    ngx_registry_json_t       *child;
    ngx_registry_json_t       *next;
};


/* a small document needs no memory but this structure, which must not move */

typedef struct {
    ngx_registry_json_t       *root;

    u_char                    *pos;
    u_char                    *end;
    void                      *blocks;
    ngx_uint_t                 unfinished;  /* more text could mend it */
    uint64_t                   space[NGX_REGISTRY_JSON_SPACE / 8];
} ngx_registry_json_doc_t;


/*
 * Returns NGX_DECLINED if the text is not one JSON value, NGX_ABORT if it is
 * too deep, and NGX_ERROR if memory ran out.  The tree points into the text,
 * and takes at most about 32 times its size.  The document needs no
 * initialization; it must be freed after NGX_OK, and may be after a failure.
 */
ngx_int_t ngx_registry_json_parse(ngx_registry_json_doc_t *doc,
    ngx_str_t *text);

void ngx_registry_json_free(ngx_registry_json_doc_t *doc);

/*
 * After half a surrogate pair yajl skips a byte, and may then read past the
 * string.  These find the first such escape, and turn each into U+FFFD.
 */
u_char *ngx_registry_json_half_pair(u_char *p, u_char *last);
void ngx_registry_json_mend(u_char *p, u_char *last);


/*
 * All that follows takes NULL for a node, so that calls can be chained.  The
 * lookups return NULL for a JSON null too.
 */

/* an object's member of exactly this name */
ngx_registry_json_t *ngx_registry_json_get(ngx_registry_json_t *node,
    const char *name);

/* the same, or else the first whose name differs only in case */
ngx_registry_json_t *ngx_registry_json_find(ngx_registry_json_t *node,
    const ngx_str_t *name);

/* follows "a.b.0.c" in any case; a name may itself hold dots */
ngx_registry_json_t *ngx_registry_json_path(ngx_registry_json_t *node,
    const char *path);
ngx_registry_json_t *ngx_registry_json_follow(ngx_registry_json_t *node,
    const ngx_str_t *path);

/* the first child of an array or an object; the others follow by "next" */
ngx_registry_json_t *ngx_registry_json_first(ngx_registry_json_t *node);

/* the text of a string, number or boolean; otherwise empty */
ngx_str_t ngx_registry_json_text(ngx_registry_json_t *node);

/* whether that text is exactly this */
ngx_uint_t ngx_registry_json_is(ngx_registry_json_t *node, const char *text);

/* from a number or a string; NGX_DECLINED leaves *value as it was */
ngx_int_t ngx_registry_json_integer(ngx_registry_json_t *node, int64_t *value);

/* true and 1, or false and 0, also as strings; anything else is "otherwise" */
ngx_int_t ngx_registry_json_flag(ngx_registry_json_t *node,
    ngx_int_t otherwise);

/* appends the node as compact JSON */
ngx_int_t ngx_registry_json_write(ngx_registry_buf_t *b,
    ngx_registry_json_t *node);


#endif /* _NGX_REGISTRY_JSON_H_INCLUDED_ */
