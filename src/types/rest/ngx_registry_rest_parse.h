
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_REST_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_REST_PARSE_H_INCLUDED_


#include <base/ngx_registry_json.h>
#include <mirror/ngx_registry_policy.h>


/*
 * Parsers turn the replies of Nacos, Consul and Kubernetes into items.  They
 * return NGX_DECLINED for a document of the wrong shape, and NGX_ERROR if
 * memory ran out or the handler failed.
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


/* what a Nacos service's last believable listing said */

typedef struct {
    ngx_registry_buf_t          unhealthy;  /* sorted hashes of keys */
    ngx_uint_t                  guarded;    /* the protect threshold holds */
} ngx_registry_nacos_health_t;


#define ngx_registry_rest_text(node, name)                                    \
    ngx_registry_json_text(ngx_registry_json_get(node, name))

#define ngx_registry_rest_is(node, kind)                                      \
    ((node) != NULL && (node)->type == NGX_REGISTRY_JSON_##kind)


void ngx_registry_rest_out_init(ngx_registry_rest_out_t *out,
    ngx_registry_rest_item_pt handler, void *data);
void ngx_registry_rest_out_free(ngx_registry_rest_out_t *out);

/* adds a separator and a part to the key */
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


/* keys are "path/cluster/ip:port" */
ngx_int_t ngx_registry_nacos_read(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *root,
    ngx_registry_nacos_health_t *health);

/* keys are "path/node/id" */
ngx_int_t ngx_registry_consul_read_health(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *root);

/* keys are "namespace/service/slice/address", and may repeat */
ngx_int_t ngx_registry_kubernetes_read(ngx_registry_rest_out_t *out,
    ngx_str_t *name_space, ngx_registry_json_t *slice);

/* the service that a slice belongs to */
ngx_str_t ngx_registry_kubernetes_service(ngx_registry_json_t *slice);


#endif /* _NGX_REGISTRY_REST_PARSE_H_INCLUDED_ */
