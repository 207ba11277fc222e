
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/file/ngx_registry_file_copy.h>

#if (NGX_LINUX)
#include <sys/inotify.h>
#endif


#define NGX_REGISTRY_FILE_MAX_LIST     (16 * 1024 * 1024)
#define NGX_REGISTRY_FILE_MAX_STORE    (256 * 1024 * 1024)

/* the user's other programs draw on the same allowance */
#define NGX_REGISTRY_FILE_MAX_WATCHES  1024

/* a file that never rests is read this often, unless a writer has it open */
#define NGX_REGISTRY_FILE_PATIENCE     1000

/* some file systems keep times to two seconds */
#define NGX_REGISTRY_FILE_TIME_STEP    2000

#if (NGX_DARWIN)
#define st_mtim  st_mtimespec
#define st_ctim  st_ctimespec
#endif


static uint64_t ngx_registry_file_stamp(ngx_file_info_t *fi);
static int64_t ngx_registry_file_age(ngx_file_info_t *fi);
static ngx_uint_t ngx_registry_file_settled(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy, ngx_file_info_t *fi);
static ngx_int_t ngx_registry_file_load(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy, ngx_registry_buf_t *b, off_t size);
static ngx_int_t ngx_registry_file_read(ngx_registry_file_copy_t *copy,
    ngx_registry_buf_t *b, size_t size);
static ngx_int_t ngx_registry_file_keep(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy, ngx_str_t *text, ngx_uint_t too_large);
static ngx_int_t ngx_registry_file_error(ngx_registry_file_copy_t *copy,
    const char *error, ngx_err_t err);
static void ngx_registry_file_watch(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy);
static void ngx_registry_file_unwatch(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy);


ngx_registry_file_copy_t *
ngx_registry_file_copy_create(ngx_registry_file_store_t *store, ngx_str_t *path,
    ngx_uint_t list)
{
    ngx_registry_file_copy_t  *copy;

    copy = ngx_calloc(sizeof(ngx_registry_file_copy_t) + path->len + 1,
                      store->link->log);
    if (copy == NULL) {
        return NULL;
    }

    copy->list = list;
    copy->path.len = path->len;
    copy->path.data = (u_char *) (copy + 1);

    ngx_memcpy(copy->path.data, path->data, path->len);

    return copy;
}


void
ngx_registry_file_copy_free(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy)
{
    ngx_registry_file_unwatch(store, copy);

    store->size -= copy->text.len;

    ngx_free(copy->text.data);
    ngx_free(copy);
}


ngx_int_t
ngx_registry_file_copy_update(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy, ngx_file_info_t *fi)
{
    uint64_t            stamp;
    ngx_int_t           rc;
    ngx_registry_buf_t  b;

    stamp = fi ? ngx_registry_file_stamp(fi) : 0;

    if (stamp != copy->stamp) {
        copy->stamp = stamp;
        copy->stamp_time = ngx_current_msec;
        copy->dirty_time = copy->dirty ? copy->dirty_time : ngx_current_msec;
        copy->dirty = 1;

        ngx_registry_file_watch(store, copy);
    }

    if (copy->dirty && !ngx_registry_file_settled(store, copy, fi)) {
        return NGX_AGAIN;
    }

    if (fi == NULL) {
        return NGX_DONE;
    }

    /* an error of the system's, unlike one of the text's, may pass */

    if (!copy->dirty && !copy->recent && !copy->err) {
        return NGX_DECLINED;
    }

    ngx_registry_buf_init(&b, NGX_REGISTRY_FILE_MAX_LIST + 1);

    rc = ngx_registry_file_load(store, copy, &b, ngx_file_size(fi));

    ngx_registry_buf_free(&b);

    if (rc != NGX_AGAIN) {
        copy->dirty = 0;
        copy->recent = llabs(ngx_registry_file_age(fi))
                       < NGX_REGISTRY_FILE_TIME_STEP;
    }

    return rc;
}


static uint64_t
ngx_registry_file_stamp(ngx_file_info_t *fi)
{
    uint64_t  parts[7];

    parts[0] = fi->st_dev;
    parts[1] = fi->st_ino;
    parts[2] = fi->st_size;
    parts[3] = fi->st_mtim.tv_sec;
    parts[4] = fi->st_mtim.tv_nsec;
    parts[5] = fi->st_ctim.tv_sec;
    parts[6] = fi->st_ctim.tv_nsec;

    return ngx_registry_hash_bytes(parts, sizeof(parts), 0) | 1;
}


/* in milliseconds; it is negative for a time in the future */

static int64_t
ngx_registry_file_age(ngx_file_info_t *fi)
{
    double       age;
    ngx_time_t  *now;

    now = ngx_timeofday();

    age = ((double) now->sec - (double) fi->st_mtim.tv_sec) * 1000
          + (double) now->msec - (double) fi->st_mtim.tv_nsec / 1000000;

    return (int64_t) ngx_max(ngx_min(age, 1e12), -1e12);
}


static ngx_uint_t
ngx_registry_file_settled(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy, ngx_file_info_t *fi)
{
    ngx_msec_t  waited;

    waited = ngx_current_msec - copy->dirty_time;

    if (copy->writing) {
        return waited >= store->link->registry->session_timeout;
    }

    if (ngx_current_msec - copy->stamp_time >= NGX_REGISTRY_FILE_SETTLE) {
        return 1;
    }

    /* a missing file may be one that an editor is about to put back */

    return fi
           && (ngx_registry_file_age(fi) >= NGX_REGISTRY_FILE_SETTLE
               || waited >= NGX_REGISTRY_FILE_PATIENCE);
}


static ngx_int_t
ngx_registry_file_load(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy, ngx_registry_buf_t *b, off_t size)
{
    ngx_int_t    rc;
    ngx_str_t    text;
    const char  *error;

    ngx_str_set(&text, "");

    if (!copy->list && size > NGX_REGISTRY_MAX_VALUE) {
        return ngx_registry_file_keep(store, copy, &text, 1);
    }

    if (size > NGX_REGISTRY_FILE_MAX_LIST) {
        return ngx_registry_file_error(copy, "it is over 16 megabytes", 0);
    }

    rc = ngx_registry_file_read(copy, b, (size_t) size);
    if (rc != NGX_OK) {
        return rc;
    }

    error = copy->verbatim ? ngx_registry_file_decode(b)
                           : ngx_registry_file_clean(b);

    text.len = b->len;
    text.data = b->data;

    /* a text that is only read again, as it is recent, has passed before */

    if (error == NULL && copy->list
        && !(copy->loaded && ngx_registry_str_eq(&copy->text, &text)))
    {
        error = ngx_registry_file_split_check(&text);
    }

    if (error) {
        return ngx_registry_file_error(copy, error, 0);
    }

    return ngx_registry_file_keep(store, copy, &text, 0);
}


static ngx_int_t
ngx_registry_file_read(ngx_registry_file_copy_t *copy, ngx_registry_buf_t *b,
    size_t size)
{
    ssize_t          n;
    ngx_fd_t         fd;
    ngx_int_t        rc;
    ngx_file_info_t  fi;

    if (ngx_registry_buf_reserve(b, size) == NULL) {
        return ngx_registry_file_error(copy, "it cannot be kept", NGX_ENOMEM);
    }

    /* a FIFO may have taken the file's place since stat() */

    fd = ngx_open_file(copy->path.data, NGX_FILE_RDONLY|NGX_FILE_NONBLOCK,
                       NGX_FILE_OPEN, 0);

    if (fd == NGX_INVALID_FILE) {
        return (ngx_errno == NGX_ENOENT)
               ? NGX_AGAIN
               : ngx_registry_file_error(copy, "open() failed", ngx_errno);
    }

    do {
        n = ngx_read_fd(fd, b->data + b->len, size - b->len);
        b->len += ngx_max(n, 0);

    } while (n > 0 && b->len < size);

    if (n == -1 || ngx_fd_info(fd, &fi) == NGX_FILE_ERROR) {
        rc = ngx_registry_file_error(copy, "read() failed", ngx_errno);

    } else {
        rc = (ngx_registry_file_stamp(&fi) == copy->stamp) ? NGX_OK : NGX_AGAIN;
    }

    (void) ngx_close_file(fd);

    return rc;
}


static ngx_int_t
ngx_registry_file_keep(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy, ngx_str_t *text, ngx_uint_t too_large)
{
    size_t   size;
    u_char  *p;

    if (copy->loaded && copy->error == NULL && copy->too_large == too_large
        && ngx_registry_str_eq(&copy->text, text))
    {
        return NGX_DECLINED;
    }

    size = store->size - copy->text.len + text->len;

    p = (size <= NGX_REGISTRY_FILE_MAX_STORE)
        ? ngx_alloc(text->len + 1, store->link->log) : NULL;

    if (p == NULL) {
        return ngx_registry_file_error(copy, "it cannot be kept", NGX_ENOMEM);
    }

    ngx_memcpy(p, text->data, text->len);
    ngx_free(copy->text.data);

    store->size = size;

    copy->text.len = text->len;
    copy->text.data = p;
    copy->too_large = too_large;
    copy->loaded = 1;
    copy->error = NULL;
    copy->err = 0;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_file_error(ngx_registry_file_copy_t *copy, const char *error,
    ngx_err_t err)
{
    if (copy->error == error && copy->err == err) {
        return NGX_DECLINED;
    }

    copy->error = error;
    copy->err = err;

    return NGX_ERROR;
}


#if (NGX_LINUX)

/* changes are found by polling; inotify only tells of a writer that pauses */

void
ngx_registry_file_store_open(ngx_registry_file_store_t *store,
    ngx_registry_link_t *link)
{
    store->link = link;
    store->inotify = inotify_init1(IN_NONBLOCK|IN_CLOEXEC);
}


void
ngx_registry_file_store_close(ngx_registry_file_store_t *store)
{
    if (store->inotify != -1) {
        (void) close(store->inotify);
    }

    ngx_registry_hash_free(&store->watched);
}


void
ngx_registry_file_store_poll(ngx_registry_file_store_t *store)
{
    u_char                     events[4096];
    ssize_t                    i, n;
    struct inotify_event       event;
    ngx_registry_hash_node_t  *node;
    ngx_registry_file_copy_t  *copy;

    do {
        n = (store->inotify == -1)
            ? 0 : read(store->inotify, events, sizeof(events));

        for (i = 0; i < n; i += (ssize_t) (sizeof(event) + event.len)) {
            ngx_memcpy(&event, events + i, sizeof(event));

            for (node = ngx_registry_hash_first(&store->watched, event.wd);
                 node;
                 node = ngx_registry_hash_next(node))
            {
                copy = ngx_registry_container(node, ngx_registry_file_copy_t,
                                              watch_node);
                copy->writing = (event.mask & IN_MODIFY) != 0;
            }
        }

    } while (n == sizeof(events));
}


static void
ngx_registry_file_watch(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy)
{
    int  watch;

    if (store->inotify == -1
        || (copy->watch == 0
            && store->watched.count >= NGX_REGISTRY_FILE_MAX_WATCHES))
    {
        return;
    }

    watch = inotify_add_watch(store->inotify, (char *) copy->path.data,
                              IN_MODIFY|IN_CLOSE_WRITE);

    if (watch == copy->watch) {
        return;
    }

    ngx_registry_file_unwatch(store, copy);

    if (watch > 0
        && ngx_registry_hash_insert(&store->watched, &copy->watch_node, watch)
           == NGX_OK)
    {
        copy->watch = watch;
    }
}


static void
ngx_registry_file_unwatch(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy)
{
    if (copy->watch == 0) {
        return;
    }

    ngx_registry_hash_remove(&store->watched, &copy->watch_node);

    /* two paths to one file have one watch */

    if (ngx_registry_hash_first(&store->watched, copy->watch) == NULL) {
        (void) inotify_rm_watch(store->inotify, copy->watch);
    }

    copy->watch = 0;
    copy->writing = 0;
}

#else

void
ngx_registry_file_store_open(ngx_registry_file_store_t *store,
    ngx_registry_link_t *link)
{
    store->link = link;
}


void
ngx_registry_file_store_close(ngx_registry_file_store_t *store)
{
}


void
ngx_registry_file_store_poll(ngx_registry_file_store_t *store)
{
}


static void
ngx_registry_file_watch(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy)
{
}


static void
ngx_registry_file_unwatch(ngx_registry_file_store_t *store,
    ngx_registry_file_copy_t *copy)
{
}

#endif
