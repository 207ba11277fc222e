
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>
#include <net/ngx_registry_io.h>
#include <types/file/ngx_registry_file_copy.h>


#define NGX_REGISTRY_FILE_MAX_FILES  200000

/* of a slice's budget, for the system calls about one file */
#define NGX_REGISTRY_FILE_COST       16

/* so many faulty files are named in one poll */
#define NGX_REGISTRY_FILE_WARNINGS   500


typedef struct {
    ngx_registry_file_store_t   store;
    ngx_queue_t                 feeds;
} ngx_registry_file_link_t;


/* one poll, which may take many turns of the loop: a scan, then a listing */

typedef struct {
    ngx_int_t                   budget;
    ngx_uint_t                  warnings;

    /* the open directories, whose paths are the starts of "name" */
    ngx_uint_t                  depth;
    ngx_dir_t                   dirs[2];
    size_t                      lens[2];

    ngx_queue_t                *next;        /* to list; NULL in the scan */
    ngx_uint_t                  splitting;   /* unsigned  splitting:1; */

    /* these two are not zeroed */
    u_char                      name[NGX_MAX_PATH];
    ngx_registry_file_split_t   split;
} ngx_registry_file_round_t;


typedef struct {
    ngx_registry_feed_t        *feed;        /* NULL until it is subscribed */
    ngx_registry_file_store_t  *store;
    ngx_queue_t                 queue;
    ngx_event_t                 timer;

    ngx_queue_t                 copies;
    ngx_registry_hash_t         paths;
    size_t                      root_len;    /* of the feed's full path */
    ngx_uint_t                  scan;
    ngx_registry_file_round_t  *round;       /* NULL between polls */

    unsigned                    changed:1;   /* a listing is due */
    unsigned                    listed:1;    /* since it was subscribed */
    unsigned                    unsettled:1;
    unsigned                    incomplete:1;
} ngx_registry_file_feed_t;


static void ngx_registry_file_connect(ngx_registry_link_t *link);
static void ngx_registry_file_subscribe(ngx_registry_feed_t *feed);
static void ngx_registry_file_disconnect(ngx_registry_link_t *link);
static void ngx_registry_file_poll(ngx_event_t *ev);
static ngx_int_t ngx_registry_file_begin(ngx_registry_file_feed_t *ff);
static ngx_int_t ngx_registry_file_resume(ngx_registry_file_feed_t *ff);
static void ngx_registry_file_end(ngx_registry_file_feed_t *ff);
static ngx_int_t ngx_registry_file_scan(ngx_registry_file_feed_t *ff);
static ngx_int_t ngx_registry_file_enter(ngx_registry_file_feed_t *ff,
    ngx_str_t *dir);
static ngx_int_t ngx_registry_file_walk(ngx_registry_file_feed_t *ff);
static ngx_int_t ngx_registry_file_entry(ngx_registry_file_feed_t *ff,
    ngx_str_t *path, ngx_uint_t services);
static ngx_int_t ngx_registry_file_visit(ngx_registry_file_feed_t *ff,
    ngx_str_t *path, ngx_file_info_t *fi, ngx_uint_t list);
static void ngx_registry_file_warn(ngx_registry_file_feed_t *ff,
    ngx_registry_file_copy_t *copy);
static void ngx_registry_file_sweep(ngx_registry_file_feed_t *ff);
static void ngx_registry_file_drop(ngx_registry_file_feed_t *ff,
    ngx_registry_file_copy_t *copy);
static ngx_int_t ngx_registry_file_list(ngx_registry_file_feed_t *ff);
static ngx_int_t ngx_registry_file_list_copy(ngx_registry_file_feed_t *ff,
    ngx_registry_file_copy_t *copy);
static ngx_int_t ngx_registry_file_list_records(ngx_registry_file_feed_t *ff,
    ngx_registry_file_copy_t *copy, ngx_str_t *prefix);
static ngx_registry_record_conf_t *ngx_registry_file_record_conf(
    ngx_registry_feed_t *feed);
static ngx_int_t ngx_registry_file_fail(ngx_registry_file_feed_t *ff,
    ngx_str_t *path, const char *error, ngx_err_t err);


const ngx_registry_type_t  ngx_registry_file_type = {
    .name = ngx_string("file"),
    .flags = NGX_REGISTRY_HAS_POLL|NGX_REGISTRY_HAS_SELECT
             |NGX_REGISTRY_HAS_RULES,
    .link_size = sizeof(ngx_registry_file_link_t),
    .feed_size = sizeof(ngx_registry_file_feed_t),
    .connect = ngx_registry_file_connect,
    .subscribe = ngx_registry_file_subscribe,
    .ping = ngx_registry_link_contact,
    .disconnect = ngx_registry_file_disconnect
};


static void
ngx_registry_file_connect(ngx_registry_link_t *link)
{
    ngx_registry_file_link_t  *fl = link->data;

    ngx_queue_init(&fl->feeds);
    ngx_registry_file_store_open(&fl->store, link);

    ngx_registry_link_up(link);
}


static void
ngx_registry_file_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_file_link_t  *fl = feed->link->data;
    ngx_registry_file_feed_t  *ff = feed->data;

    if (ff->feed == NULL) {
        ff->feed = feed;
        ff->store = &fl->store;

        ngx_queue_init(&ff->copies);
        ngx_queue_insert_tail(&fl->feeds, &ff->queue);

        ngx_registry_timer_init(&ff->timer, ngx_registry_file_poll, ff,
                                feed->link->log);
    }

    ngx_registry_file_end(ff);

    ff->changed = 1;
    ff->listed = 0;

    ngx_registry_timer_set(&ff->timer, 0);
}


static void
ngx_registry_file_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_file_link_t  *fl = link->data;

    ngx_queue_t               *q;
    ngx_registry_file_feed_t  *ff;

    while (!ngx_queue_empty(&fl->feeds)) {
        q = ngx_queue_head(&fl->feeds);
        ngx_queue_remove(q);

        ff = ngx_queue_data(q, ngx_registry_file_feed_t, queue);

        ngx_registry_file_end(ff);

        while (!ngx_queue_empty(&ff->copies)) {
            q = ngx_queue_head(&ff->copies);

            ngx_registry_file_drop(ff,
                            ngx_queue_data(q, ngx_registry_file_copy_t, queue));
        }

        ngx_registry_hash_free(&ff->paths);

        ff->feed = NULL;
    }

    ngx_registry_file_store_close(&fl->store);
}


static void
ngx_registry_file_poll(ngx_event_t *ev)
{
    ngx_registry_file_feed_t  *ff = ev->data;

    ngx_int_t   rc;
    ngx_msec_t  delay;

    ngx_registry_file_store_poll(ff->store);

    if (ff->round) {
        ff->round->budget = NGX_REGISTRY_SLICE;
        rc = NGX_OK;

    } else {
        rc = ngx_registry_file_begin(ff);
    }

    if (rc == NGX_OK) {
        rc = ngx_registry_file_resume(ff);
    }

    if (rc == NGX_AGAIN) {
        ngx_post_event(ev, &ngx_posted_next_events);
        return;
    }

    ngx_registry_file_end(ff);

    if (rc != NGX_OK) {
        return;
    }

    delay = ff->feed->link->registry->poll_interval;

    if (ff->unsettled) {
        delay = ngx_min(delay, NGX_REGISTRY_FILE_SETTLE);
    }

    ngx_registry_timer_set(ev, delay);
}


static ngx_int_t
ngx_registry_file_begin(ngx_registry_file_feed_t *ff)
{
    ff->round = malloc(sizeof(ngx_registry_file_round_t));
    if (ff->round == NULL) {
        return ngx_registry_file_fail(ff, &ff->feed->path, "out of memory", 0);
    }

    ngx_memzero(ff->round, offsetof(ngx_registry_file_round_t, name));

    ff->round->budget = NGX_REGISTRY_SLICE;

    ff->scan++;
    ff->unsettled = 0;
    ff->incomplete = 0;

    return ngx_registry_file_scan(ff);
}


static ngx_int_t
ngx_registry_file_resume(ngx_registry_file_feed_t *ff)
{
    ngx_int_t  rc;

    if (ff->round->next == NULL) {
        rc = ngx_registry_file_walk(ff);
        if (rc != NGX_OK) {
            return rc;
        }

        /* the first listing waits for the files that have no text yet */

        if (ff->incomplete && !ff->listed) {
            return NGX_OK;
        }

        ngx_registry_file_sweep(ff);

        if (!ff->changed) {
            return NGX_OK;
        }

        ngx_registry_feed_list_begin(ff->feed);

        ff->round->next = ngx_queue_head(&ff->copies);
    }

    return ngx_registry_file_list(ff);
}


static void
ngx_registry_file_end(ngx_registry_file_feed_t *ff)
{
    ngx_registry_file_round_t  *round;

    ngx_registry_timer_stop(&ff->timer);

    round = ff->round;

    if (round == NULL) {
        return;
    }

    if (round->warnings > NGX_REGISTRY_FILE_WARNINGS) {
        ngx_log_error(NGX_LOG_ERR, ff->feed->link->log, 0,
                      "registry \"%V\" cannot read %ui more files",
                      &ff->feed->link->registry->name,
                      round->warnings - NGX_REGISTRY_FILE_WARNINGS);
    }

    while (round->depth) {
        round->depth--;
        (void) ngx_close_dir(&round->dirs[round->depth]);
    }

    if (round->splitting) {
        ngx_registry_file_split_close(&round->split);
    }

    ngx_free(round);
    ff->round = NULL;
}


static ngx_int_t
ngx_registry_file_scan(ngx_registry_file_feed_t *ff)
{
    u_char           *name;
    ngx_err_t         err;
    ngx_str_t         root, prefix;
    ngx_file_info_t   fi;

    name = ff->round->name;
    prefix = ngx_cycle->conf_prefix;

    if (ff->feed->path.data[0] == '/') {
        prefix.len = 0;
    }

    if (prefix.len + ff->feed->path.len >= NGX_MAX_PATH) {
        return ngx_registry_file_fail(ff, &ff->feed->path, "stat() failed",
                                      NGX_ENAMETOOLONG);
    }

    root.data = name;
    root.len = ngx_sprintf(name, "%V%V%Z", &prefix, &ff->feed->path) - name - 1;

    ff->root_len = root.len;

    if (ngx_file_info(name, &fi) == NGX_FILE_ERROR) {
        err = ngx_errno;

        /* it has one more poll to come back, as after an editor's rename */

        if (err == NGX_ENOENT && ff->listed) {
            ff->listed = 0;
            ff->changed = 1;
            ff->incomplete = 1;
            ff->unsettled = 1;
            return NGX_OK;
        }

        return ngx_registry_file_fail(ff, &root, "stat() failed", err);
    }

    if (ngx_is_dir(&fi)) {
        return ngx_registry_file_enter(ff, &root);
    }

    if (ff->feed->nested) {
        return ngx_registry_file_fail(ff, &root,
                                      "\"select\" needs a directory", 0);
    }

    if (!ngx_is_file(&fi)) {
        return ngx_registry_file_fail(ff, &root, "it is neither a regular "
                                      "file nor a directory", 0);
    }

    return ngx_registry_file_visit(ff, &root, &fi, !ff->feed->rules);
}


static ngx_int_t
ngx_registry_file_enter(ngx_registry_file_feed_t *ff, ngx_str_t *dir)
{
    ngx_registry_file_round_t  *round;

    round = ff->round;

    if (ngx_open_dir(dir, &round->dirs[round->depth]) == NGX_ERROR) {
        return ngx_registry_file_fail(ff, dir, "opendir() failed", ngx_errno);
    }

    round->lens[round->depth++] = dir->len;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_file_walk(ngx_registry_file_feed_t *ff)
{
    ngx_dir_t                  *d;
    ngx_str_t                   dir, path;
    ngx_registry_file_round_t  *round;

    round = ff->round;

    dir.data = round->name;
    path.data = round->name;

    while (round->depth) {

        if (round->budget <= 0) {
            return NGX_AGAIN;
        }

        round->budget -= NGX_REGISTRY_FILE_COST;

        d = &round->dirs[round->depth - 1];
        dir.len = round->lens[round->depth - 1];

        ngx_set_errno(0);

        if (ngx_read_dir(d) == NGX_ERROR) {

            if (ngx_errno != NGX_ENOMOREFILES) {
                return ngx_registry_file_fail(ff, &dir, "readdir() failed",
                                              ngx_errno);
            }

            (void) ngx_close_dir(d);
            round->depth--;
            continue;
        }

        path.len = dir.len + 1 + ngx_de_namelen(d);

        if (path.len >= NGX_MAX_PATH) {
            return ngx_registry_file_fail(ff, &dir, "stat() failed",
                                          NGX_ENAMETOOLONG);
        }

        if (ngx_registry_file_ignored((char *) ngx_de_name(d))) {
            continue;
        }

        (void) ngx_sprintf(path.data + dir.len, "/%s%Z", ngx_de_name(d));

        if (ngx_registry_file_entry(ff, &path,
                                    ff->feed->nested && round->depth == 1)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_file_entry(ngx_registry_file_feed_t *ff, ngx_str_t *path,
    ngx_uint_t services)
{
    ngx_err_t        err;
    ngx_file_info_t  fi;

    if (ngx_file_info(path->data, &fi) == NGX_FILE_ERROR) {
        err = ngx_errno;

        /* it is gone already, or is a symbolic link that leads nowhere */

        if (err == NGX_ENOENT || err == NGX_ENOTDIR || err == NGX_ELOOP) {
            return NGX_OK;
        }

        return ngx_registry_file_fail(ff, path, "stat() failed", err);
    }

    if (ngx_is_file(&fi)) {
        return ngx_registry_file_visit(ff, path, &fi, services);
    }

    if (ngx_is_dir(&fi) && services) {
        return ngx_registry_file_enter(ff, path);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_file_visit(ngx_registry_file_feed_t *ff, ngx_str_t *path,
    ngx_file_info_t *fi, ngx_uint_t list)
{
    uint64_t                   hash;
    ngx_int_t                  rc;
    ngx_uint_t                 recent;
    ngx_registry_hash_node_t  *node;
    ngx_registry_file_copy_t  *copy;

    hash = ngx_registry_hash_bytes(path->data, path->len, 0);
    copy = NULL;

    for (node = ngx_registry_hash_first(&ff->paths, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        copy = ngx_registry_container(node, ngx_registry_file_copy_t, node);

        if (ngx_registry_str_eq(&copy->path, path)) {
            break;
        }
    }

    if (node == NULL) {

        if (ff->paths.count >= NGX_REGISTRY_FILE_MAX_FILES) {
            ngx_registry_file_sweep(ff);

            return ngx_registry_file_fail(ff, &ff->feed->path,
                                          "it has over 200,000 files", 0);
        }

        copy = ngx_registry_file_copy_create(ff->store, path, list);

        if (copy == NULL
            || ngx_registry_hash_insert(&ff->paths, &copy->node, hash)
               != NGX_OK)
        {
            ngx_free(copy);
            return ngx_registry_file_fail(ff, path, "out of memory", 0);
        }

        copy->verbatim = (ff->feed->rules != 0);

        ngx_queue_insert_tail(&ff->copies, &copy->queue);
    }

    copy->scan = ff->scan;
    recent = copy->recent;

    rc = ngx_registry_file_copy_update(ff->store, copy, fi);

    if (rc != NGX_DECLINED || recent) {
        ff->round->budget -= ngx_registry_store_cost(
                          ngx_min(ngx_file_size(fi), NGX_REGISTRY_MAX_VALUE));
    }

    if (rc == NGX_AGAIN) {
        ff->unsettled = 1;
        ff->incomplete |= !copy->loaded || (copy->error != NULL);

        return NGX_OK;
    }

    if (copy->error && path->len == ff->root_len) {
        return ngx_registry_file_fail(ff, path, copy->error, copy->err);
    }

    if (rc == NGX_ERROR) {
        ngx_registry_file_warn(ff, copy);
    }

    ff->changed |= (rc != NGX_DECLINED);

    return NGX_OK;
}


static void
ngx_registry_file_warn(ngx_registry_file_feed_t *ff,
    ngx_registry_file_copy_t *copy)
{
    u_char  name[NGX_MAX_PATH], *last;

    if (++ff->round->warnings > NGX_REGISTRY_FILE_WARNINGS) {
        return;
    }

    last = ngx_registry_text_quotable(name, sizeof(name), &copy->path);

    ngx_log_error(NGX_LOG_ERR, ff->feed->link->log, copy->err,
                  "registry \"%V\" %s \"%*s\": %s",
                  &ff->feed->link->registry->name,
                  copy->loaded ? "keeps the last contents of" : "cannot read",
                  (size_t) (last - name), name, copy->error);
}


static void
ngx_registry_file_sweep(ngx_registry_file_feed_t *ff)
{
    ngx_queue_t               *q, *next;
    ngx_registry_file_copy_t  *copy;

    for (q = ngx_queue_head(&ff->copies);
         q != ngx_queue_sentinel(&ff->copies);
         q = next)
    {
        next = ngx_queue_next(q);
        copy = ngx_queue_data(q, ngx_registry_file_copy_t, queue);

        if (copy->scan == ff->scan) {
            continue;
        }

        if (ngx_registry_file_copy_update(ff->store, copy, NULL) == NGX_AGAIN) {
            ff->unsettled = 1;
            continue;
        }

        ff->changed = 1;

        ngx_registry_file_drop(ff, copy);
    }
}


static void
ngx_registry_file_drop(ngx_registry_file_feed_t *ff,
    ngx_registry_file_copy_t *copy)
{
    ngx_queue_remove(&copy->queue);
    ngx_registry_hash_remove(&ff->paths, &copy->node);
    ngx_registry_file_copy_free(ff->store, copy);
}


static ngx_int_t
ngx_registry_file_list(ngx_registry_file_feed_t *ff)
{
    ngx_int_t                   rc;
    ngx_registry_file_round_t  *round;

    round = ff->round;

    while (round->next != ngx_queue_sentinel(&ff->copies)) {

        if (round->budget <= 0) {
            return NGX_AGAIN;
        }

        rc = ngx_registry_file_list_copy(ff,
                  ngx_queue_data(round->next, ngx_registry_file_copy_t, queue));
        if (rc != NGX_OK) {
            return rc;
        }

        round->next = ngx_queue_next(round->next);
    }

    ngx_registry_feed_list_end(ff->feed);

    ff->changed = 0;
    ff->listed = 1;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_file_list_copy(ngx_registry_file_feed_t *ff,
    ngx_registry_file_copy_t *copy)
{
    size_t               skip;
    ngx_registry_item_t  item;

    if (!copy->loaded && copy->error == NULL) {
        return NGX_OK;
    }

    ngx_memzero(&item, sizeof(ngx_registry_item_t));

    /* keys start with the path as it is configured, which may be relative */

    skip = ff->root_len - ff->feed->path.len;

    item.key.len = copy->path.len - skip;
    item.key.data = copy->path.data + skip;

    if (copy->list) {
        return ngx_registry_file_list_records(ff, copy, &item.key);
    }

    item.value = copy->text;
    item.too_large = copy->too_large;
    item.unreadable = !copy->loaded;

    ff->round->budget -= ngx_registry_store_cost(item.value.len);

    ngx_registry_feed_list_item(ff->feed, &item);

    return NGX_OK;
}


/* with "select", the prefix of the keys is the service's "path/name" */

static ngx_int_t
ngx_registry_file_list_records(ngx_registry_file_feed_t *ff,
    ngx_registry_file_copy_t *copy, ngx_str_t *prefix)
{
    u_char                     *last;
    ngx_int_t                   rc;
    const char                 *error;
    ngx_registry_item_t         item;
    ngx_registry_file_round_t  *round;
    u_char                      name[NGX_MAX_PATH + NGX_REGISTRY_MAX_KEY];

    round = ff->round;

    if (!round->splitting) {
        error = ngx_registry_file_split_open(&round->split, &copy->text,
                                       ngx_registry_file_record_conf(ff->feed));
        if (error) {
            return ngx_registry_file_fail(ff, &copy->path, error, 0);
        }

        round->splitting = 1;
    }

    ngx_memzero(&item, sizeof(ngx_registry_item_t));

    while (round->budget > 0) {
        rc = ngx_registry_file_split_next(&round->split, &item.key,
                                          &item.value);
        if (rc == NGX_ERROR) {
            return ngx_registry_file_fail(ff, &copy->path, "out of memory", 0);
        }

        if (rc == NGX_DONE) {
            ngx_registry_file_split_close(&round->split);
            round->splitting = 0;

            return NGX_OK;
        }

        if (ff->feed->nested) {
            last = ngx_snprintf(name, sizeof(name), "%V/%V", prefix, &item.key);

            item.key.len = last - name;
            item.key.data = name;
        }

        round->budget -= ngx_registry_store_cost(item.value.len);

        ngx_registry_feed_list_item(ff->feed, &item);
    }

    return NGX_AGAIN;
}


/* a line's address depends on the watch; the first one of the path decides */

static ngx_registry_record_conf_t *
ngx_registry_file_record_conf(ngx_registry_feed_t *feed)
{
    ngx_uint_t              i;
    ngx_array_t            *watches;
    ngx_registry_watch_t  **watch;

    watches = &feed->link->registry->watches;
    watch = watches->elts;

    for (i = 0; i + 1 < watches->nelts; i++) {
        if (ngx_registry_str_eq(&watch[i]->policy.path, &feed->path)
            && !watch[i]->policy.rules)
        {
            break;
        }
    }

    return &watch[i]->policy.record;
}


static ngx_int_t
ngx_registry_file_fail(ngx_registry_file_feed_t *ff, ngx_str_t *path,
    const char *error, ngx_err_t err)
{
    u_char                 text[128], *last;
    ngx_registry_quoted_t  name;

    last = text;

    if (err) {
        last = ngx_log_errno(text, text + sizeof(text), err);
    }

    ngx_registry_feed_failed(ff->feed, "\"%V\": %s%*s",
                             ngx_registry_quote(&name, path), error,
                             (size_t) (last - text), text);

    return NGX_ERROR;
}
