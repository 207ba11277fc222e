
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_FILE_COPY_H_INCLUDED_
#define _NGX_REGISTRY_FILE_COPY_H_INCLUDED_


#include <types/file/ngx_registry_file_parse.h>
#include <watcher/ngx_registry_type.h>


/* the last whole contents of a file, which stand while it is being written */


/* a file is read once it has been left alone for this many milliseconds */
#define NGX_REGISTRY_FILE_SETTLE  100


/* what the copies of one registry share */

typedef struct {
    ngx_registry_link_t         *link;
    int                          inotify;      /* -1: there is none */
    ngx_registry_hash_t          watched;
    size_t                       size;         /* of all the texts */
} ngx_registry_file_store_t;


typedef struct {
    ngx_registry_hash_node_t     node;         /* for its owner, by path */
    ngx_queue_t                  queue;
    ngx_uint_t                   scan;

    ngx_registry_hash_node_t     watch_node;
    int                          watch;        /* 0: inotify does not */

    ngx_str_t                    text;         /* clean */

    /* why the file, as it is now, gave no text */
    const char                  *error;
    ngx_err_t                    err;

    uint64_t                     stamp;        /* as last seen; 0: missing */
    ngx_msec_t                   stamp_time;
    ngx_msec_t                   dirty_time;

    unsigned                     list:1;       /* else it is one record */
    unsigned                     verbatim:1;  /* lines keep their numbers */
    unsigned                     loaded:1;     /* it has had a text */
    unsigned                     too_large:1;
    unsigned                     dirty:1;      /* the file is yet to be read */
    unsigned                     recent:1;     /* a change may not show */
    unsigned                     writing:1;    /* a writer has it open */

    ngx_str_t                    path;         /* null-terminated */
} ngx_registry_file_copy_t;


void ngx_registry_file_store_open(ngx_registry_file_store_t *store,
    ngx_registry_link_t *link);

/* learns which files are being written; call it before a round of updates */
void ngx_registry_file_store_poll(ngx_registry_file_store_t *store);

void ngx_registry_file_store_close(ngx_registry_file_store_t *store);

ngx_registry_file_copy_t *ngx_registry_file_copy_create(
    ngx_registry_file_store_t *store, ngx_str_t *path, ngx_uint_t list);

/*
 * Takes what stat() says of the file, or NULL if it is missing.  Returns
 * NGX_OK if the text has changed, NGX_DECLINED if not, NGX_AGAIN until the
 * file has settled, NGX_DONE if it is gone, and NGX_ERROR for a new "error".
 */
ngx_int_t ngx_registry_file_copy_update(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy, ngx_file_info_t *fi);

void ngx_registry_file_copy_free(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy);


#endif /* _NGX_REGISTRY_FILE_COPY_H_INCLUDED_ */
