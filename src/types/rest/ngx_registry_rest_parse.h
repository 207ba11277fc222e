
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_REST_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_REST_PARSE_H_INCLUDED_


#include <base/ngx_registry_json.h>
#include <mirror/ngx_registry_policy.h>


/*
 * A type's parser turns a reply into items with these.  It returns
 * NGX_DECLINED for a document of the wrong shape, and NGX_ERROR if memory ran
 * out or the handler failed.
 */


/* the item is valid during the call only */

typedef ngx_int_t (*ngx_registry_rest_item_pt)(void *data,
    ngx_registry_item_t *item);


/* the item that is being written */

typedef struct {
    ngx_registry_buf_t          key;
    ngx_registry_buf_t          value;
    ngx_registry_buf_t          name;
    ngx_registry_rest_item_pt   handler;
    void                       *data;
} ngx_registry_rest_out_t;


#define ngx_registry_rest_text(node, name)                                    \
    ngx_registry_json_text(ngx_registry_json_get(node, name))

#define ngx_registry_rest_is(node, kind)                                      \
    ((node) != NULL && (node)->type == NGX_REGISTRY_JSON_##kind)


void ngx_registry_rest_out_init(ngx_registry_rest_out_t *out,
    ngx_registry_rest_item_pt handler, void *data);
void ngx_registry_rest_out_free(ngx_registry_rest_out_t *out);

/* adds a separator and a part to the key; an overlong one gets a stand-in */
void ngx_registry_rest_key(ngx_registry_rest_out_t *out, const char *separator,
    ngx_str_t part);

/* begins a member of the value's open object, named by both parts */
void ngx_registry_rest_name(ngx_registry_rest_out_t *out, const char *prefix,
    ngx_str_t *name);

/* a whole member; nothing is written for NULL */
void ngx_registry_rest_field(ngx_registry_rest_out_t *out, const char *name,
    ngx_registry_json_t *node);

/* each member of the object, with a prefix to its name */
void ngx_registry_rest_fields(ngx_registry_rest_out_t *out, const char *prefix,
    ngx_registry_json_t *object);

void ngx_registry_rest_state(ngx_registry_rest_out_t *out,
    ngx_registry_member_state_e state);

/* gives the handler the item, with that key and value, and starts anew */
ngx_int_t ngx_registry_rest_emit(ngx_registry_rest_out_t *out,
    ngx_registry_item_t *item);


#endif /* _NGX_REGISTRY_REST_PARSE_H_INCLUDED_ */
