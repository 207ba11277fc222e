
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SNAPSHOT_H_INCLUDED_
#define _NGX_REGISTRY_SNAPSHOT_H_INCLUDED_


#include <base/ngx_registry_buf.h>
#include <mirror/ngx_registry_mirror.h>


#define NGX_REGISTRY_SNAPSHOT_VERSION  1
#define NGX_REGISTRY_SNAPSHOT_MAX      (1024 * 1024 * 1024)


/*
 * A quick copy of the rows worth saving, for ngx_registry_snapshot_encode().
 * "rows" is empty at first; NGX_AGAIN means that the mirror's budget is spent.
 */
ngx_int_t ngx_registry_snapshot_collect(ngx_registry_mirror_t *mirror,
    ngx_registry_buf_t *rows);

/* safe in any thread; it uses "rows" up, and "out" is empty at first */
ngx_int_t ngx_registry_snapshot_encode(ngx_registry_buf_t *rows, uint64_t id,
    ngx_registry_buf_t *out);

/*
 * Fills an empty mirror, and returns NULL; or returns what is wrong with
 * the file, of which nothing is then taken unless it was memory that failed.
 */
const char *ngx_registry_snapshot_decode(ngx_str_t *file, uint64_t id,
    ngx_registry_mirror_t *mirror);

/* goes on with the file, for as long as the budget leaves "progress.rows" */
const char *ngx_registry_snapshot_resume(ngx_registry_mirror_t *mirror);


#endif /* _NGX_REGISTRY_SNAPSHOT_H_INCLUDED_ */
