
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_OXIA_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_OXIA_PARSE_H_INCLUDED_


#include <base/ngx_registry_protobuf.h>
#include <mirror/ngx_registry_long_key.h>
#include <mirror/ngx_registry_policy.h>
#include <registry/ngx_registry_oxia.pb-c.h>


/* what Oxia's messages mean, and the two orders that it may keep keys in */


#define NGX_REGISTRY_OXIA_MAX_SHARDS     4096

/* "[host]:port" */
#define NGX_REGISTRY_OXIA_ADDRESS_LEN    (NGX_REGISTRY_MAX_HOST + 8)

/* a record's status */
#define NGX_REGISTRY_OXIA_OK             0
#define NGX_REGISTRY_OXIA_NO_KEY         1
#define NGX_REGISTRY_OXIA_OTHER_VERSION  2
#define NGX_REGISTRY_OXIA_NO_SESSION     3

#define NGX_REGISTRY_OXIA_RANGE_DELETED  3

/* the client identity of an entry that "elect" wrote */
#define NGX_REGISTRY_OXIA_CANDIDATE      "ngx_registry_module elect"


/* a server, as an assignment names it */

typedef struct {
    u_char      text[NGX_REGISTRY_OXIA_ADDRESS_LEN + 1];    /* "host:port" */
    ngx_uint_t  tls;                               /* unsigned  tls:1; */
} ngx_registry_oxia_address_t;


/* NGX_DECLINED unless it is "[tls://]host:port" */
ngx_int_t ngx_registry_oxia_address(ProtobufCBinaryData *leader,
    ngx_registry_oxia_address_t *address);

/* finds a namespace's shards and sorts them by id, or returns the cause */
const char *ngx_registry_oxia_assignments(NgxRegistryOxia__Namespaces *message,
    ngx_str_t *name, NgxRegistryOxia__Assignments **found);

ngx_uint_t ngx_registry_oxia_holds(NgxRegistryOxia__Assignment *shard,
    ngx_str_t *key);

/*
 * Fills in all but the key.  Returns NGX_DECLINED if there is no such key, and
 * NGX_ERROR if the record is not Oxia's.
 */
ngx_int_t ngx_registry_oxia_item(NgxRegistryOxia__Record *record, int64_t shard,
    ngx_registry_item_t *item);

/* of a candidate in an election, and 0 for any other record */
int64_t ngx_registry_oxia_term(NgxRegistryOxia__Record *record);


/* the hierarchical order goes by this first: about the number of slashes */
ngx_uint_t ngx_registry_oxia_depth(ngx_str_t *key);

/* whether the key is in the range by either order; an empty end is none */
ngx_uint_t ngx_registry_oxia_within(ngx_str_t *key, ngx_str_t *start,
    ngx_str_t *end);

/*
 * Append the bounds of the keys that lie so many levels below a path, in the
 * hierarchical order.  Level 0 stands for all below it in the natural order,
 * and is an empty range in the other.
 */
void ngx_registry_oxia_range_start(ngx_registry_buf_t *b, ngx_str_t *path,
    ngx_uint_t level);
void ngx_registry_oxia_range_end(ngx_registry_buf_t *b, ngx_str_t *path,
    ngx_uint_t level);

/* the level of a key of that depth, if it were below the path; may be 0 */
ngx_uint_t ngx_registry_oxia_level(ngx_str_t *path, ngx_str_t *key);


#endif /* _NGX_REGISTRY_OXIA_PARSE_H_INCLUDED_ */
