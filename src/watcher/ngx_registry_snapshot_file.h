
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SNAPSHOT_FILE_H_INCLUDED_
#define _NGX_REGISTRY_SNAPSHOT_FILE_H_INCLUDED_


#include <base/ngx_registry_buf.h>


typedef struct ngx_registry_job_s  ngx_registry_job_t;


/* one snapshot file */

struct ngx_registry_job_s {
    ngx_registry_job_t  *next;
    void                *data;
    uint64_t             id;
    ngx_registry_buf_t   rows;
    ngx_fd_t             fd;

    ngx_uint_t           saved;     /* unsigned  saved:1; */
    const char          *failed;    /* the call that did */
    ngx_err_t            err;

    u_char              *temp;
    u_char               name[1];
};


/* reads the file into job->rows; NGX_DECLINED if there is none */
ngx_int_t ngx_registry_snapshot_file_read(ngx_registry_job_t *job);

/* the jobs belong to the writing thread until it is no longer busy */
void ngx_registry_snapshot_file_write(ngx_registry_job_t *jobs);
ngx_uint_t ngx_registry_snapshot_file_busy(void);

/* the jobs that the thread has not begun are neither saved nor failed */
void ngx_registry_snapshot_file_cancel(void);


#endif /* _NGX_REGISTRY_SNAPSHOT_FILE_H_INCLUDED_ */
