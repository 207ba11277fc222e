
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ETCD_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_ETCD_PARSE_H_INCLUDED_


#include <base/ngx_registry_buf.h>
#include <mirror/ngx_registry_long_key.h>
#include <mirror/ngx_registry_policy.h>


/*
 * Reads what etcd's JSON gateway sends for a range, a transaction of ranges or
 * a watch, in any pieces.
 */


#define NGX_REGISTRY_ETCD_MAX_STRING   (3 * 1024 * 1024)
#define NGX_REGISTRY_ETCD_MAX_MESSAGE  (1024 * 1024 * 1024)
#define NGX_REGISTRY_ETCD_BATCH        (4 * 1024 * 1024)
#define NGX_REGISTRY_ETCD_REASON_LEN   256


/* what a message says beside its entries; all that it omits is zero */

typedef struct {
    int64_t                        revision;
    int64_t                        count;
    int64_t                        watch_id;
    int64_t                        compact_revision;

    /* null-terminated: an error's message, or why a watch was canceled */
    u_char                         reason[NGX_REGISTRY_ETCD_REASON_LEN];

    ngx_uint_t                     entries;
    size_t                         size;

    ngx_flag_t                     more;
    ngx_flag_t                     created;
    ngx_flag_t                     canceled;
    unsigned                       result:1;   /* wrapped, as streams are */
    unsigned                       error:1;
} ngx_registry_etcd_message_t;


/* a listed key, or an event */

typedef struct {
    ngx_registry_item_t            item;
    int64_t                        modified;
    int64_t                        lease;
    ngx_str_t                      previous;   /* data is NULL if unknown */
    unsigned                       event:1;
    unsigned                       deleted:1;
    unsigned                       long_key:1;  /* it has a stand-in */
} ngx_registry_etcd_entry_t;


typedef struct ngx_registry_etcd_parser_s  ngx_registry_etcd_parser_t;

/*
 * Entries are kept until their message is whole, so that a transaction
 * arrives at once, unless they outgrow NGX_REGISTRY_ETCD_BATCH.  A handler
 * returns NULL, or a text that becomes the parser's error.  It must not free
 * the parser.
 */
typedef const char *(*ngx_registry_etcd_entry_pt)(void *data,
    ngx_registry_etcd_message_t *message, ngx_registry_etcd_entry_t *entry);
typedef const char *(*ngx_registry_etcd_message_pt)(void *data,
    ngx_registry_etcd_message_t *message);


/* returns NULL if memory ran out */
ngx_registry_etcd_parser_t *ngx_registry_etcd_parser_create(
    ngx_registry_etcd_entry_pt on_entry,
    ngx_registry_etcd_message_pt on_message, void *data);

/* these two return NULL, or an error that lasts */
const char *ngx_registry_etcd_parser_feed(ngx_registry_etcd_parser_t *r,
    u_char *p, size_t len);
const char *ngx_registry_etcd_parser_end(ngx_registry_etcd_parser_t *r);

/* takes NULL too */
void ngx_registry_etcd_parser_free(ngx_registry_etcd_parser_t *r);


#endif /* _NGX_REGISTRY_ETCD_PARSE_H_INCLUDED_ */
