
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_snapshot.h>
#include <net/ngx_registry_thread.h>
#include <watcher/ngx_registry_snapshot_file.h>


/*
 * Snapshot files.  A disk may stall, so a thread writes them.  It touches
 * nothing but its jobs, and so the watcher's process may exit without it.
 */


/* files that are on their way to the disk together share one journal commit */
#define NGX_REGISTRY_SNAPSHOT_GROUP  32


typedef struct {
    pthread_t   thread;
    ngx_uint_t  running;
    ngx_uint_t  canceled;
    ngx_uint_t  done;
} ngx_registry_snapshot_file_t;


static void *ngx_registry_snapshot_file_thread(void *data);
static void ngx_registry_snapshot_file_begin(ngx_registry_job_t *job);
static void ngx_registry_snapshot_file_fill(ngx_registry_job_t *job,
    ngx_registry_buf_t *file);
static void ngx_registry_snapshot_file_end(ngx_registry_job_t *job);
static void ngx_registry_snapshot_file_fail(ngx_registry_job_t *job,
    const char *call, ngx_err_t err);


static ngx_registry_snapshot_file_t  ngx_registry_snapshot_file;


ngx_int_t
ngx_registry_snapshot_file_read(ngx_registry_job_t *job)
{
    u_char    *p;
    ssize_t    n;
    ngx_fd_t   fd;

    fd = ngx_open_file(job->name, NGX_FILE_RDONLY|NGX_FILE_NONBLOCK|O_NOFOLLOW,
                       NGX_FILE_OPEN, 0);

    if (fd == NGX_INVALID_FILE) {
        job->err = ngx_errno;
        job->failed = ngx_open_file_n;

        return (job->err == NGX_ENOENT) ? NGX_DECLINED : NGX_ERROR;
    }

    do {
        p = ngx_registry_buf_reserve(&job->rows, 65536);
        n = p ? ngx_read_fd(fd, p, 65536) : -1;

        if (n == -1) {
            job->err = job->rows.overflow ? EFBIG : ngx_errno;
            job->failed = ngx_read_fd_n;
            break;
        }

        job->rows.len += n;

    } while (n);

    (void) ngx_close_file(fd);

    return job->failed ? NGX_ERROR : NGX_OK;
}


void
ngx_registry_snapshot_file_write(ngx_registry_job_t *jobs)
{
    ngx_err_t                      err;
    ngx_registry_snapshot_file_t  *disk;

    disk = &ngx_registry_snapshot_file;

    disk->canceled = 0;
    disk->done = 0;

    err = ngx_registry_thread_start(&disk->thread,
                                    ngx_registry_snapshot_file_thread, jobs);

    disk->running = (err == 0);

    for ( /* void */ ; err && jobs; jobs = jobs->next) {
        ngx_registry_snapshot_file_fail(jobs, "pthread_create()", err);
    }
}


ngx_uint_t
ngx_registry_snapshot_file_busy(void)
{
    ngx_registry_snapshot_file_t  *disk;

    disk = &ngx_registry_snapshot_file;

    if (disk->running && __atomic_load_n(&disk->done, __ATOMIC_ACQUIRE)) {
        (void) pthread_join(disk->thread, NULL);
        disk->running = 0;
    }

    return disk->running;
}


void
ngx_registry_snapshot_file_cancel(void)
{
    __atomic_store_n(&ngx_registry_snapshot_file.canceled, 1, __ATOMIC_RELAXED);
}


static void *
ngx_registry_snapshot_file_thread(void *data)
{
    ngx_registry_job_t *job = data;

    ngx_uint_t           n;
    ngx_registry_job_t  *next;

    while (job
           && !__atomic_load_n(&ngx_registry_snapshot_file.canceled,
                               __ATOMIC_RELAXED))
    {
        next = job;

        for (n = 0; next && n < NGX_REGISTRY_SNAPSHOT_GROUP; n++) {
            ngx_registry_snapshot_file_begin(next);
            next = next->next;
        }

        for ( /* void */ ; job != next; job = job->next) {
            ngx_registry_snapshot_file_end(job);
        }
    }

    __atomic_store_n(&ngx_registry_snapshot_file.done, 1, __ATOMIC_RELEASE);

    return NULL;
}


static void
ngx_registry_snapshot_file_begin(ngx_registry_job_t *job)
{
    ngx_registry_buf_t  file;

    job->fd = NGX_INVALID_FILE;

    if (job->failed) {
        return;
    }

    ngx_registry_buf_init(&file, NGX_REGISTRY_SNAPSHOT_MAX);

    if (ngx_registry_snapshot_encode(&job->rows, job->id, &file) == NGX_OK) {
        ngx_registry_snapshot_file_fill(job, &file);

    } else {
        ngx_registry_snapshot_file_fail(job, "realloc()", NGX_ENOMEM);
    }

    ngx_registry_buf_free(&file);
}


static void
ngx_registry_snapshot_file_fill(ngx_registry_job_t *job,
    ngx_registry_buf_t *file)
{
    size_t   at;
    ssize_t  n;

    job->fd = ngx_open_file(job->temp, NGX_FILE_WRONLY|O_NOFOLLOW,
                            NGX_FILE_TRUNCATE, NGX_FILE_OWNER_ACCESS);

    if (job->fd == NGX_INVALID_FILE) {
        ngx_registry_snapshot_file_fail(job, ngx_open_file_n, ngx_errno);
        return;
    }

    for (at = 0; at < file->len; at += n) {
        n = ngx_write_fd(job->fd, file->data + at, file->len - at);

        if (n == -1) {
            ngx_registry_snapshot_file_fail(job, ngx_write_fd_n, ngx_errno);
            return;
        }
    }

#ifdef SYNC_FILE_RANGE_WRITE
    (void) sync_file_range(job->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
}


static void
ngx_registry_snapshot_file_end(ngx_registry_job_t *job)
{
    if (job->fd == NGX_INVALID_FILE) {
        return;
    }

    if (job->failed == NULL && fsync(job->fd) == -1) {
        ngx_registry_snapshot_file_fail(job, "fsync()", ngx_errno);
    }

    if (ngx_close_file(job->fd) == NGX_FILE_ERROR) {
        ngx_registry_snapshot_file_fail(job, ngx_close_file_n, ngx_errno);
    }

    if (job->failed == NULL
        && ngx_rename_file(job->temp, job->name) == NGX_FILE_ERROR)
    {
        ngx_registry_snapshot_file_fail(job, ngx_rename_file_n, ngx_errno);
    }

    if (job->failed) {
        (void) ngx_delete_file(job->temp);
        return;
    }

    job->saved = 1;
}


static void
ngx_registry_snapshot_file_fail(ngx_registry_job_t *job, const char *call,
    ngx_err_t err)
{
    if (job->failed == NULL) {
        job->failed = call;
        job->err = err;
    }
}
