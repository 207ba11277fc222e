
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>

#if (__GLIBC__)
#include <malloc.h>
#endif


/*
 * All that the watcher writes to a zone, but for its last word.  A watch's
 * changes go in batches.  One that is more than its budget for a turn of the
 * loop goes on in the next turns, and is published when it is all written.
 */


/* the least budget, however many watches share a slice */
#define NGX_REGISTRY_FLUSH_LEAST  256

/* the pause after making room was of no use */
#define NGX_REGISTRY_SHARE_AGAIN  (60 * 1000)

/* work of so many slices in a row may have freed much memory */
#define NGX_REGISTRY_TRIM_SLICES  4

#define ngx_registry_watch_ctx_at(q)                                          \
    ngx_queue_data(q, ngx_registry_watch_ctx_t, queue)


static void ngx_registry_flush_advance(ngx_registry_link_ctx_t *lctx,
    ngx_uint_t whole);
static ngx_int_t ngx_registry_flush_stage(ngx_registry_watch_ctx_t *wctx);
static void ngx_registry_flush_locked(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_flush_end(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_flush_trim(void);
static ngx_int_t ngx_registry_flush_members_locked(
    ngx_registry_watch_ctx_t *wctx);
static ngx_int_t ngx_registry_flush_queue_locked(ngx_registry_watch_ctx_t *wctx,
    ngx_queue_t *queue);
static ngx_int_t ngx_registry_flush_gone_locked(ngx_registry_watch_ctx_t *wctx);
static ngx_int_t ngx_registry_flush_backlog_locked(
    ngx_registry_watch_ctx_t *wctx, ngx_queue_t *backlog);
static ngx_int_t ngx_registry_flush_share_locked(
    ngx_registry_watch_ctx_t *wctx);
static ngx_int_t ngx_registry_flush_member_locked(
    ngx_registry_watch_ctx_t *wctx, ngx_registry_member_t *member);
static void ngx_registry_flush_busy_locked(ngx_registry_watch_ctx_t *wctx);
static void ngx_registry_flush_watch_locked(ngx_registry_watch_ctx_t *wctx);
static void ngx_registry_flush_root_locked(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_flush_log_full(ngx_registry_link_ctx_t *lctx);


ngx_int_t
ngx_registry_link_rewrite(ngx_registry_link_ctx_t *lctx)
{
    ngx_uint_t                 i;
    ngx_registry_watch_ctx_t  *wctx;

    ngx_registry_flush_advance(lctx, 1);

    if (ngx_registry_zone_lock(&lctx->zone) != NGX_OK) {
        ngx_registry_link_stop(lctx);
        return NGX_DECLINED;
    }

    ngx_registry_zone_clear_locked(&lctx->zone);

    for (i = 0; i < lctx->nwatches; i++) {
        wctx = &lctx->watches[i];

        wctx->writer.subset_keys = wctx->watch->upstream->rules
                                   ? ngx_registry_every_key
                                   : wctx->watch->policy.subset_keys;

        if (ngx_registry_writer_init_locked(&wctx->writer, &lctx->zone,
                                            wctx->watch->id)
            != NGX_OK)
        {
            ngx_registry_zone_unlock(&lctx->zone);
            return NGX_ERROR;
        }
    }

    ngx_registry_flush_locked(lctx);

    ngx_registry_zone_open_locked(&lctx->zone);
    ngx_registry_zone_unlock(&lctx->zone);

    ngx_registry_flush_end(lctx);

    return NGX_OK;
}


void
ngx_registry_link_flush(ngx_event_t *ev)
{
    ngx_registry_link_ctx_t *lctx = ev->data;

    ngx_registry_flush_advance(lctx, 0);

    if (ngx_registry_zone_lock(&lctx->zone) != NGX_OK) {
        ngx_registry_link_stop(lctx);
        return;
    }

    ngx_registry_flush_locked(lctx);
    ngx_registry_zone_unlock(&lctx->zone);

    ngx_registry_flush_end(lctx);
}


/*
 * Brings each batch as far as the zone.  Tables that are written again must
 * be whole when they open, but for a snapshot that workers have nothing of.
 */

static void
ngx_registry_flush_advance(ngx_registry_link_ctx_t *lctx, ngx_uint_t whole)
{
    ngx_int_t                  budget, n;
    ngx_queue_t               *q;
    ngx_registry_watch_ctx_t  *wctx;

    n = 0;

    ngx_registry_queue_each(q, &lctx->dirty) {
        n++;
    }

    budget = NGX_REGISTRY_SLICE / ngx_max(n, 1);
    budget = ngx_max(budget, NGX_REGISTRY_FLUSH_LEAST);

    ngx_registry_queue_each(q, &lctx->dirty) {
        wctx = ngx_registry_watch_ctx_at(q);

        ngx_registry_watch_edit(wctx)->budget =
                                 (whole && (wctx->job == NULL || wctx->served))
                                 ? NGX_REGISTRY_UNLIMITED : budget;

        while (wctx->stage != NGX_REGISTRY_WRITING
               && ngx_registry_flush_stage(wctx) == NGX_OK)
        {
            wctx->stage++;
        }
    }
}


static ngx_int_t
ngx_registry_flush_stage(ngx_registry_watch_ctx_t *wctx)
{
    switch (wctx->stage) {

    case NGX_REGISTRY_AT_REST:

        ngx_registry_log_burst(wctx, 0);

        if (!ngx_queue_empty(&wctx->inbox)) {
            ngx_queue_add(&wctx->batch, &wctx->inbox);
            ngx_queue_init(&wctx->inbox);
        }

        wctx->vouched = wctx->lctx->contact;
        wctx->reported = wctx->fctx->revision;

        return NGX_OK;

    case NGX_REGISTRY_SNAPSHOT:
        return ngx_registry_snapshot_store_resume(wctx);

    case NGX_REGISTRY_APPLYING:
        return ngx_registry_inbox_apply(wctx);

    case NGX_REGISTRY_AGEING:
        return ngx_registry_watch_age(wctx);

    default: /* NGX_REGISTRY_SETTLING */
        return ngx_registry_watch_settle(wctx);
    }
}


static void
ngx_registry_flush_locked(ngx_registry_link_ctx_t *lctx)
{
    ngx_queue_t               *q, *next;
    ngx_registry_watch_ctx_t  *wctx;

    lctx->writing = 0;
    lctx->largest = NULL;

    for (q = ngx_queue_head(&lctx->dirty); q != &lctx->dirty; q = next) {
        next = ngx_queue_next(q);
        wctx = ngx_registry_watch_ctx_at(q);

        if (wctx->stage != NGX_REGISTRY_WRITING
            || ngx_registry_flush_members_locked(wctx) == NGX_AGAIN)
        {
            lctx->writing |= (wctx->stage == NGX_REGISTRY_WRITING);

            ngx_registry_flush_busy_locked(wctx);
            continue;
        }

        ngx_registry_census_close(wctx);
        ngx_registry_flush_watch_locked(wctx);

        wctx->stage = NGX_REGISTRY_AT_REST;

        if (ngx_queue_empty(&wctx->inbox) && wctx->job == NULL
            && !wctx->reruled)
        {
            ngx_queue_remove(q);
            ngx_queue_init(q);
        }
    }

    ngx_registry_flush_root_locked(lctx);
}


static void
ngx_registry_flush_end(ngx_registry_link_ctx_t *lctx)
{
    ngx_registry_flush_log_full(lctx);
    ngx_registry_census_report(lctx);

    /* sockets and timers have their turn before the next slice */

    if (!ngx_queue_empty(&lctx->dirty)) {
        ngx_registry_timer_stop(&lctx->flush);
        ngx_post_event(&lctx->flush, &ngx_posted_next_events);

        lctx->slices++;
        return;
    }

    if (lctx->slices >= NGX_REGISTRY_TRIM_SLICES) {
        ngx_registry_flush_trim();
    }

    lctx->slices = 0;
}


/* by itself, glibc gives back only what lies at the end of the heap */

static void
ngx_registry_flush_trim(void)
{
#if (__GLIBC__)
    (void) malloc_trim(0);
#endif
}


/*
 * A worker may read in the middle of a batch.  Newcomers go first so that
 * it finds no gap; but a leader goes only after the one that it replaces.
 */

static ngx_int_t
ngx_registry_flush_members_locked(ngx_registry_watch_ctx_t *wctx)
{
    ngx_int_t  rc;

    if (ngx_registry_flush_queue_locked(wctx, &wctx->mirror.changed) != NGX_OK
        || ngx_registry_flush_gone_locked(wctx) != NGX_OK
        || ngx_registry_flush_queue_locked(wctx, &wctx->later) != NGX_OK)
    {
        return NGX_AGAIN;
    }

    rc = ngx_registry_flush_backlog_locked(wctx, &wctx->unwritten);

    if (rc == NGX_DECLINED) {
        rc = ngx_registry_flush_share_locked(wctx);
    }

    if (rc == NGX_OK) {
        rc = ngx_registry_flush_backlog_locked(wctx, &wctx->unlisted);
    }

    return rc;
}


static ngx_int_t
ngx_registry_flush_queue_locked(ngx_registry_watch_ctx_t *wctx,
    ngx_queue_t *queue)
{
    ngx_uint_t              admitted;
    ngx_registry_member_t  *member;

    while (!ngx_queue_empty(queue)) {

        if (wctx->mirror.budget-- <= 0) {
            return NGX_AGAIN;
        }

        member = ngx_registry_member_of(ngx_queue_head(queue));
        admitted = (member->row->reason == NGX_REGISTRY_ADMITTED);

        if (queue != &wctx->later && admitted == wctx->watch->policy.leader) {
            ngx_registry_member_move(member, &wctx->later);

        } else if (ngx_registry_flush_member_locked(wctx, member) != NGX_OK) {
            ngx_registry_member_move(member,
                                     ngx_registry_backlog(wctx, member));
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_flush_gone_locked(ngx_registry_watch_ctx_t *wctx)
{
    ngx_registry_member_t  *member;

    while (!ngx_queue_empty(&wctx->mirror.gone)) {

        if (wctx->mirror.budget-- <= 0) {
            return NGX_AGAIN;
        }

        member = ngx_registry_member_of(ngx_queue_head(&wctx->mirror.gone));

        wctx->unsaved = 1;

        ngx_registry_writer_remove_locked(&wctx->writer, &member->slot);
        ngx_registry_flush_count(wctx, member, 0);
        ngx_registry_member_free(member);

        /* in a full zone, too, there is no gap */

        if (!ngx_queue_empty(&wctx->unwritten) && !wctx->watch->policy.leader) {
            member = ngx_registry_member_of(ngx_queue_head(&wctx->unwritten));
            (void) ngx_registry_flush_member_locked(wctx, member);
        }
    }

    return NGX_OK;
}


/* returns NGX_DECLINED if there is no room for the next one */

static ngx_int_t
ngx_registry_flush_backlog_locked(ngx_registry_watch_ctx_t *wctx,
    ngx_queue_t *backlog)
{
    while (!ngx_queue_empty(backlog)) {

        if (wctx->mirror.budget-- <= 0) {
            return NGX_AGAIN;
        }

        if (ngx_registry_flush_member_locked(wctx,
                               ngx_registry_member_of(ngx_queue_head(backlog)))
            != NGX_OK)
        {
            return NGX_DECLINED;
        }
    }

    return NGX_OK;
}


/* the room that is made is filled at once, before its last owner can */

static ngx_int_t
ngx_registry_flush_share_locked(ngx_registry_watch_ctx_t *wctx)
{
    size_t      used;
    ngx_int_t   rc;
    ngx_uint_t  whole, in_vain;

    if (wctx->thwarted
        && ngx_current_msec - wctx->thwarted < NGX_REGISTRY_SHARE_AGAIN)
    {
        return NGX_DECLINED;
    }

    whole = wctx->lctx->zone.root->generation & 1;
    in_vain = 0;

    while (ngx_registry_share_room_locked(wctx) == NGX_OK) {
        used = wctx->writer.used;

        wctx->mirror.budget = NGX_REGISTRY_UNLIMITED;

        rc = ngx_registry_flush_backlog_locked(wctx, &wctx->unwritten);

        in_vain = (wctx->writer.used == used);

        if (rc == NGX_OK || (!in_vain && !whole)) {
            wctx->mirror.budget = whole ? NGX_REGISTRY_UNLIMITED
                                        : NGX_REGISTRY_FLUSH_LEAST;
            return (rc == NGX_OK) ? NGX_OK : NGX_AGAIN;
        }
    }

    wctx->thwarted = in_vain ? ngx_current_msec : 0;

    return NGX_DECLINED;
}


static ngx_int_t
ngx_registry_flush_member_locked(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_member_t *member)
{
    ngx_int_t  rc;

    rc = ngx_registry_writer_put_locked(&wctx->writer, &member->slot,
                                        member->row);

    if (rc != NGX_DONE && !(rc == NGX_DECLINED && member->unwritten)) {
        wctx->unsaved = 1;
    }

    ngx_registry_flush_count(wctx, member, rc == NGX_DECLINED);

    if (rc == NGX_DECLINED) {
        return NGX_DECLINED;
    }

    ngx_registry_member_move(member, NULL);

    return NGX_OK;
}


void
ngx_registry_flush_count(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_member_t *member, ngx_uint_t unwritten)
{
    wctx->nunwritten += unwritten - member->unwritten;
    wctx->lctx->nunwritten += unwritten - member->unwritten;

    member->unwritten = unwritten;

    ngx_registry_census_count(wctx, member);
}


/*
 * In the middle of a batch, only a loss of contact may be told, and that the
 * rows so far are a part of a snapshot.
 */

static void
ngx_registry_flush_busy_locked(ngx_registry_watch_ctx_t *wctx)
{
    ngx_registry_table_t  *table;

    table = wctx->writer.table;

    if (!table->ready && wctx->mirror.from_snapshot) {
        table->from_snapshot = 1;
    }

    if (!table->ready || (table->following && !wctx->following)) {
        table->contact = wctx->contact;

    } else if (table->following && wctx->watch->policy.leader) {

        /* the batch may depose it, so no newer contact vouches for it */

        table->contact = wctx->lctx->zone.root->contact;

    } else {
        return;
    }

    ngx_registry_store_barrier();
    table->following = 0;
}


static void
ngx_registry_flush_watch_locked(ngx_registry_watch_ctx_t *wctx)
{
    ngx_registry_root_t    *root;
    ngx_registry_error_t   *error;
    ngx_registry_table_t   *table;
    ngx_registry_mirror_t  *mirror;

    static ngx_registry_error_t  full = {
        sizeof("the zone is full") - 1, "the zone is full"
    };

    root = wctx->lctx->zone.root;
    table = wctx->writer.table;
    mirror = &wctx->mirror;

    ngx_registry_writer_ready_locked(&wctx->writer, wctx->ready);
    ngx_registry_writer_publish_locked(&wctx->writer);

    table->contact = wctx->contact;
    ngx_registry_store_barrier();
    table->following = wctx->following;

    table->state = wctx->state;
    table->from_snapshot = mirror->from_snapshot;
    table->hold_start = mirror->hold_start;
    table->holding = mirror->holding;
    table->outage = mirror->outage;
    table->count_start = mirror->expiry.start;
    table->counting = mirror->expiry.counting;
    table->borrow_start = mirror->borrow_start;
    table->borrowing = (mirror->borrowed != NULL);
    table->unwritten = wctx->nunwritten;
    table->serving = wctx->watch->serving;

    /* a feed that has failed meanwhile may have lost a part of the batch */

    if (wctx->reported && wctx->fctx->revision) {
        wctx->revision = wctx->reported;
    }

    ngx_registry_store_barrier();
    table->revision = wctx->revision;

    if (wctx->lctx->error.len) {
        error = &wctx->lctx->error;

    } else if (wctx->fctx->error.len == 0 && wctx->nunwritten) {
        error = &full;

    } else if (wctx->fctx->error.len == 0 && wctx->siblings) {
        error = &wctx->siblings->error;

    } else {
        error = &wctx->fctx->error;
    }

    ngx_registry_note_write_locked(&table->error, error->text, error->len);

    root->events[NGX_REGISTRY_ADD] += mirror->added;
    root->events[NGX_REGISTRY_UPDATE] += mirror->updated;
    root->events[NGX_REGISTRY_REMOVE] += mirror->removed;

    mirror->added = 0;
    mirror->updated = 0;
    mirror->removed = 0;
}


static void
ngx_registry_flush_root_locked(ngx_registry_link_ctx_t *lctx)
{
    ngx_uint_t              i;
    ngx_registry_root_t    *root;
    ngx_registry_error_t   *error;
    ngx_registry_server_t  *server;

    root = lctx->zone.root;

    /* a contact vouches for the rows that were written before it */

    ngx_registry_store_barrier();

    root->contact = lctx->contact;
    ngx_registry_store_barrier();
    root->contacted = lctx->contacted;
    root->state = lctx->state;
    root->full = (lctx->nunwritten != 0);
    root->reconnects += lctx->reconnects;

    lctx->reconnects = 0;

    if (lctx->phase == NGX_REGISTRY_OPEN) {
        root->protocol = lctx->link.protocol;
    }

    server = lctx->link.server;

    if (server) {
        ngx_registry_note_write_locked(&root->server, server->text.data,
                                       server->text.len);
    }

    error = lctx->bad_secret ? &lctx->secret_error : &lctx->error;

    ngx_registry_note_write_locked(&root->error, error->text, error->len);

    i = lctx->nchanges - ngx_min(lctx->nchanges, NGX_REGISTRY_CHANGES);

    for ( /* void */ ; i < lctx->nchanges; i++) {
        ngx_registry_change_write_locked(root,
                                     &lctx->changes[i % NGX_REGISTRY_CHANGES]);
    }

    lctx->nchanges = 0;
}


static void
ngx_registry_flush_log_full(ngx_registry_link_ctx_t *lctx)
{
    if (lctx->full == (lctx->nunwritten != 0)
        || (lctx->writing && !lctx->full))
    {
        return;
    }

    lctx->full = !lctx->full;

    if (lctx->full) {
        ngx_registry_link_log(lctx, NGX_LOG_ERR,
                              "has a full zone, and %ui entries wait for "
                              "room; raise \"zone_size\"",
                              lctx->nunwritten);

    } else {
        ngx_registry_link_log(lctx, NGX_LOG_NOTICE,
                              "has room in its zone again");
    }
}
