
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_snapshot.h>
#include <watcher/ngx_registry_id.h>
#include <watcher/ngx_registry_snapshot_file.h>
#include <watcher/ngx_registry_watcher.h>

#include <ngx_channel.h>


/* which snapshots are loaded and saved, and when */


#define NGX_REGISTRY_SAVE_INTERVAL  1000

/* for the rows of one batch; the watches beyond it wait for the next */
#define NGX_REGISTRY_SAVE_BATCH     (4 * 1024 * 1024)

/* a snapshot waits a millisecond longer for each so many of its bytes */
#define NGX_REGISTRY_SAVE_RATE      (16 * 1024)

/* the budget of one that is restored before the watcher starts */
#define NGX_REGISTRY_LOAD_BUDGET    (16 * NGX_REGISTRY_SLICE)

/* after SIGTERM; the master kills what has not left in a second and a half */
#define NGX_REGISTRY_SAVE_GRACE     400
#define NGX_REGISTRY_SAVE_STEP      2


typedef struct {
    ngx_str_t            dir;
    ngx_log_t           *log;
    ngx_registry_job_t  *jobs;        /* the thread's */
    ngx_registry_job_t  *collected;
    ngx_msec_t           terminated;
} ngx_registry_snapshot_store_t;


static void ngx_registry_snapshot_store_sweep(void);
static ngx_registry_job_t *ngx_registry_job_create(
    ngx_registry_watch_ctx_t *wctx);
static void ngx_registry_job_name(ngx_registry_job_t *job, uint64_t id);
static void ngx_registry_job_find(ngx_registry_job_t *job);
static void ngx_registry_job_free(ngx_registry_job_t *job);
static ngx_int_t ngx_registry_snapshot_store_restored(
    ngx_registry_watch_ctx_t *wctx, const char *error);
static ngx_int_t ngx_registry_snapshot_store_wait(void);
static ngx_uint_t ngx_registry_snapshot_store_terminated(void);
static void ngx_registry_snapshot_store_gather(ngx_registry_link_ctx_t *links,
    ngx_uint_t n, ngx_uint_t all);
static size_t ngx_registry_snapshot_store_begin(ngx_registry_watch_ctx_t *wctx,
    ngx_uint_t whole);
static void ngx_registry_snapshot_store_reap(void);
static void ngx_registry_job_complain(ngx_registry_job_t *job);


static ngx_registry_snapshot_store_t  ngx_registry_snapshots;


void
ngx_registry_snapshot_store_start(ngx_cycle_t *cycle)
{
    ngx_registry_snapshots.dir = ngx_registry_get_conf(cycle)->state_path;
    ngx_registry_snapshots.log = ngx_registry_log();

    if (ngx_registry_snapshots.dir.len) {
        ngx_registry_snapshot_store_sweep();
    }
}


/* removes the temporary files, "NAME.snapshot.PID", of watchers that died */

static void
ngx_registry_snapshot_store_sweep(void)
{
    u_char     *suffix;
    ngx_dir_t   dir;
    ngx_int_t   pid;

    if (ngx_open_dir(&ngx_registry_snapshots.dir, &dir) == NGX_ERROR) {
        return;
    }

    while (ngx_read_dir(&dir) == NGX_OK) {
        suffix = (u_char *) ngx_strstr(ngx_de_name(&dir), ".snapshot.");

        if (suffix == NULL) {
            continue;
        }

        suffix += sizeof(".snapshot.") - 1;
        pid = ngx_atoi(suffix, ngx_strlen(suffix));

        if (pid > 0 && pid <= NGX_MAX_INT32_VALUE
            && kill((ngx_pid_t) pid, 0) == -1 && ngx_errno == NGX_ESRCH)
        {
            (void) unlinkat(dirfd(dir.dir), (char *) ngx_de_name(&dir), 0);
        }
    }

    (void) ngx_close_dir(&dir);
}


static ngx_registry_job_t *
ngx_registry_job_create(ngx_registry_watch_ctx_t *wctx)
{
    size_t               len;
    ngx_str_t           *registry;
    ngx_registry_job_t  *job;

    registry = &wctx->watch->registry->name;

    len = ngx_registry_snapshots.dir.len + registry->len
          + sizeof("/-.snapshot.") + 16 + NGX_INT64_LEN;

    job = ngx_calloc(sizeof(ngx_registry_job_t) + 2 * len,
                     ngx_registry_snapshots.log);
    if (job == NULL) {
        return NULL;
    }

    job->data = wctx;

    ngx_registry_buf_init(&job->rows, NGX_REGISTRY_SNAPSHOT_MAX);
    ngx_registry_job_name(job, wctx->watch->id);

    return job;
}


static void
ngx_registry_job_name(ngx_registry_job_t *job, uint64_t id)
{
    ngx_registry_watch_ctx_t *wctx = job->data;

    job->id = id;
    job->temp = ngx_sprintf(job->name, "%V/%V-%016xL.snapshot%Z",
                            &ngx_registry_snapshots.dir,
                            &wctx->watch->registry->name, id);

    ngx_sprintf(job->temp, "%s.%P%Z", job->name, ngx_pid);
}


/* the watch's newest snapshot, whichever list of servers it was saved under */

static void
ngx_registry_job_find(ngx_registry_job_t *job)
{
    ngx_registry_watch_ctx_t *wctx = job->data;

    int64_t           saved, newest;
    uint64_t         *sums, id;
    ngx_uint_t        i;
    ngx_file_info_t   fi;

    sums = wctx->lctx->history->elts;
    id = job->id;
    newest = -1;

    for (i = 0; i < wctx->lctx->history->nelts; i++) {
        ngx_registry_job_name(job, ngx_registry_watch_id(wctx->watch, sums[i]));

        if (ngx_link_info(job->name, &fi) == NGX_FILE_ERROR) {
            continue;
        }

        saved = (int64_t) fi.st_mtim.tv_sec * 1000
                + fi.st_mtim.tv_nsec / 1000000;

        if (saved > newest) {
            newest = saved;
            id = job->id;
        }
    }

    ngx_registry_job_name(job, id);
}


static void
ngx_registry_job_free(ngx_registry_job_t *job)
{
    ngx_registry_buf_free(&job->rows);
    ngx_free(job);
}


void
ngx_registry_snapshot_store_load(ngx_registry_watch_ctx_t *wctx)
{
    ngx_int_t            rc;
    ngx_str_t            file;
    const char          *error;
    ngx_registry_job_t  *job;

    if (ngx_registry_snapshots.dir.len == 0 || wctx->watch->drop) {
        return;
    }

    job = ngx_registry_job_create(wctx);
    if (job == NULL) {
        return;
    }

    ngx_registry_job_find(job);

    rc = ngx_registry_snapshot_file_read(job);

    if (rc == NGX_ERROR) {
        ngx_registry_job_complain(job);

    } else if (rc == NGX_OK) {
        file.data = job->rows.data;
        file.len = job->rows.len;

        wctx->job = job;
        wctx->mirror.budget = NGX_REGISTRY_LOAD_BUDGET;

        error = ngx_registry_snapshot_decode(&file, job->id, &wctx->mirror);

        (void) ngx_registry_snapshot_store_restored(wctx, error);
        return;
    }

    ngx_registry_job_free(job);
}


static ngx_int_t
ngx_registry_snapshot_store_restored(ngx_registry_watch_ctx_t *wctx,
    const char *error)
{
    if (wctx->mirror.progress.rows.len) {
        return NGX_AGAIN;
    }

    if (error) {
        ngx_registry_watch_log(wctx, NGX_LOG_ERR,
                               "snapshot \"%s\" is ignored: %s",
                               wctx->job->name, error);

    } else {
        ngx_registry_watch_log(wctx, NGX_LOG_NOTICE,
                               "snapshot \"%s\" has %ui entries",
                               wctx->job->name, wctx->mirror.keys.count);
    }

    ngx_registry_job_free(wctx->job);
    wctx->job = NULL;

    return NGX_OK;
}


ngx_int_t
ngx_registry_snapshot_store_resume(ngx_registry_watch_ctx_t *wctx)
{
    ngx_int_t            rc;
    ngx_registry_job_t  *job;

    job = wctx->job;

    if (job == NULL) {
        return NGX_OK;
    }

    if (!wctx->saving) {
        return ngx_registry_snapshot_store_restored(wctx,
                                  ngx_registry_snapshot_resume(&wctx->mirror));
    }

    rc = ngx_registry_snapshot_collect(&wctx->mirror, &job->rows);

    if (rc == NGX_AGAIN) {
        return NGX_AGAIN;
    }

    if (rc != NGX_OK) {
        job->failed = "realloc()";
        job->err = NGX_ENOMEM;
    }

    wctx->job = NULL;
    wctx->unsaved = 0;
    wctx->save_pause = job->rows.len / NGX_REGISTRY_SAVE_RATE;

    job->next = ngx_registry_snapshots.collected;
    ngx_registry_snapshots.collected = job;

    return NGX_OK;
}


void
ngx_registry_snapshot_store_save(ngx_registry_link_ctx_t *links, ngx_uint_t n)
{
    if (ngx_registry_snapshot_file_busy()) {
        return;
    }

    ngx_registry_snapshot_store_reap();
    ngx_registry_snapshot_store_gather(links, n, 0);

    if (ngx_registry_snapshots.jobs) {
        ngx_registry_snapshot_file_write(ngx_registry_snapshots.jobs);
    }
}


void
ngx_registry_snapshot_store_finish(ngx_registry_link_ctx_t *links, ngx_uint_t n)
{
    /* what waits to be written may be out of date, or a new watcher's now */

    ngx_registry_snapshot_file_cancel();

    if (ngx_registry_snapshot_store_wait() != NGX_OK) {
        return;
    }

    ngx_registry_snapshots.jobs = ngx_registry_snapshots.collected;
    ngx_registry_snapshots.collected = NULL;

    ngx_registry_snapshot_store_reap();
    ngx_registry_snapshot_store_gather(links, n, 1);

    if (ngx_registry_snapshots.jobs) {
        ngx_registry_snapshot_file_write(ngx_registry_snapshots.jobs);
        (void) ngx_registry_snapshot_store_wait();
    }
}


static ngx_int_t
ngx_registry_snapshot_store_wait(void)
{
    ngx_registry_snapshot_store_t  *store;

    store = &ngx_registry_snapshots;

    while (ngx_registry_snapshot_file_busy()) {
        ngx_msleep(NGX_REGISTRY_SAVE_STEP);
        ngx_time_update();

        if (!ngx_registry_snapshot_store_terminated()) {
            continue;
        }

        if (store->terminated == 0) {
            store->terminated = ngx_current_msec;
        }

        if (ngx_current_msec - store->terminated >= NGX_REGISTRY_SAVE_GRACE) {
            ngx_log_error(NGX_LOG_WARN, store->log, 0,
                          "registry snapshots in \"%V\" may lack the last "
                          "changes, as a fast shutdown does not wait for the "
                          "disk", &store->dir);
            return NGX_BUSY;
        }
    }

    ngx_registry_snapshot_store_reap();

    return NGX_OK;
}


/*
 * The event loop has ended, so the master's orders are read here.  Without
 * a master nothing hurries the process, and the thread must end before nginx
 * unloads its code.
 */

static ngx_uint_t
ngx_registry_snapshot_store_terminated(void)
{
    ngx_channel_t  ch;

    if (ngx_process != NGX_PROCESS_HELPER) {
        return 0;
    }

    while (recv(ngx_channel, &ch, sizeof(ngx_channel_t), MSG_DONTWAIT)
           == sizeof(ngx_channel_t))
    {
        if (ch.command == NGX_CMD_TERMINATE) {
            ngx_terminate = 1;
        }
    }

    return ngx_terminate;
}


static void
ngx_registry_snapshot_store_gather(ngx_registry_link_ctx_t *links, ngx_uint_t n,
    ngx_uint_t all)
{
    size_t                     size;
    ngx_uint_t                 i, k;
    ngx_registry_watch_ctx_t  *wctx;

    size = 0;

    for (i = 0; i < n && ngx_registry_snapshots.dir.len; i++) {
        for (k = 0; k < links[i].nwatches; k++) {
            wctx = &links[i].watches[k];

            /* a watcher that has taken the zone over saves the rows itself */

            if (!wctx->unsaved || !wctx->ready || wctx->watch->drop
                || wctx->mirror.from_snapshot
                || !ngx_registry_zone_owned(&links[i].zone))
            {
                continue;
            }

            if (!all
                && (size > NGX_REGISTRY_SAVE_BATCH || wctx->saving
                    || ngx_current_msec - wctx->saved
                       < NGX_REGISTRY_SAVE_INTERVAL + wctx->save_pause))
            {
                continue;
            }

            size += ngx_registry_snapshot_store_begin(wctx, all);
        }
    }

    ngx_registry_snapshots.jobs = ngx_registry_snapshots.collected;
    ngx_registry_snapshots.collected = NULL;
}


/* a large or a busy watch leaves the rest to its next batch */

static size_t
ngx_registry_snapshot_store_begin(ngx_registry_watch_ctx_t *wctx,
    ngx_uint_t whole)
{
    ngx_registry_job_t  *job;

    /* half of a listing is never saved */

    if (whole && (wctx->stage == NGX_REGISTRY_APPLYING
                  || wctx->stage == NGX_REGISTRY_AGEING))
    {
        return 0;
    }

    if (wctx->job == NULL) {
        wctx->job = ngx_registry_job_create(wctx);
        if (wctx->job == NULL) {
            return 0;
        }
    }

    job = wctx->job;

    wctx->saving = 1;
    wctx->mirror.budget = whole ? NGX_REGISTRY_UNLIMITED : NGX_REGISTRY_SLICE;

    if ((!whole && wctx->stage != NGX_REGISTRY_AT_REST)
        || ngx_registry_snapshot_store_resume(wctx) == NGX_AGAIN)
    {
        (void) ngx_registry_watch_edit(wctx);
    }

    return job->rows.len;
}


static void
ngx_registry_snapshot_store_reap(void)
{
    ngx_registry_job_t        *job;
    ngx_registry_watch_ctx_t  *wctx;

    while (ngx_registry_snapshots.jobs) {
        job = ngx_registry_snapshots.jobs;
        ngx_registry_snapshots.jobs = job->next;

        wctx = job->data;
        wctx->saved = ngx_current_msec;
        wctx->saving = 0;

        if (job->saved) {
            wctx->save_logged.kind = 0;

        } else {
            wctx->unsaved = 1;
        }

        if (job->failed) {
            ngx_registry_job_complain(job);
        }

        ngx_registry_job_free(job);
    }
}


static void
ngx_registry_job_complain(ngx_registry_job_t *job)
{
    ngx_registry_watch_ctx_t *wctx = job->data;

    u_char  *p, cause[NGX_REGISTRY_NOTE_LEN];

    p = ngx_strerror(job->err, cause, sizeof(cause));

    if (ngx_registry_error_due(&wctx->save_logged, cause, p - cause)) {
        ngx_registry_watch_log(wctx, NGX_LOG_ERR,
                               "%s for snapshot \"%s\" failed (%d: %*s)",
                               job->failed, job->name, job->err, p - cause,
                               cause);
    }
}
