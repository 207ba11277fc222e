
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/* all that the watcher writes to a zone, but for its last word */


static void ngx_registry_flush_settle(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_flush_locked(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_flush_members_locked(ngx_registry_watch_ctx_t *wctx);
static void ngx_registry_flush_changed_locked(ngx_registry_watch_ctx_t *wctx,
    ngx_uint_t admitted);
static void ngx_registry_flush_gone_locked(ngx_registry_watch_ctx_t *wctx);
static void ngx_registry_flush_backlog_locked(ngx_registry_watch_ctx_t *wctx,
    ngx_queue_t *backlog);
static ngx_int_t ngx_registry_flush_member_locked(
    ngx_registry_watch_ctx_t *wctx, ngx_registry_member_t *member);
static void ngx_registry_flush_watch_locked(ngx_registry_watch_ctx_t *wctx);
static void ngx_registry_flush_root_locked(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_flush_log_full(ngx_registry_link_ctx_t *lctx);


ngx_int_t
ngx_registry_link_rewrite(ngx_registry_link_ctx_t *lctx)
{
    ngx_uint_t                 i;
    ngx_registry_watch_ctx_t  *wctx;

    ngx_registry_flush_settle(lctx);

    if (ngx_registry_zone_lock(&lctx->zone) != NGX_OK) {
        ngx_registry_link_stop(lctx);
        return NGX_DECLINED;
    }

    ngx_registry_zone_clear_locked(&lctx->zone);

    for (i = 0; i < lctx->nwatches; i++) {
        wctx = &lctx->watches[i];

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

    ngx_registry_flush_log_full(lctx);

    return NGX_OK;
}


void
ngx_registry_link_flush(ngx_event_t *ev)
{
    ngx_registry_link_ctx_t *lctx = ev->data;

    ngx_registry_flush_settle(lctx);

    if (ngx_registry_zone_lock(&lctx->zone) != NGX_OK) {
        ngx_registry_link_stop(lctx);
        return;
    }

    ngx_registry_flush_locked(lctx);
    ngx_registry_zone_unlock(&lctx->zone);

    ngx_registry_flush_log_full(lctx);
}


static void
ngx_registry_flush_settle(ngx_registry_link_ctx_t *lctx)
{
    ngx_queue_t  *q;

    ngx_registry_queue_each(q, &lctx->dirty) {
        ngx_registry_watch_settle(ngx_queue_data(q, ngx_registry_watch_ctx_t,
                                                 queue));
    }
}


static void
ngx_registry_flush_locked(ngx_registry_link_ctx_t *lctx)
{
    ngx_queue_t               *q;
    ngx_registry_watch_ctx_t  *wctx;

    while (!ngx_queue_empty(&lctx->dirty)) {
        q = ngx_queue_head(&lctx->dirty);
        wctx = ngx_queue_data(q, ngx_registry_watch_ctx_t, queue);

        ngx_queue_remove(q);
        ngx_queue_init(q);

        lctx->nunwritten -= wctx->nunwritten;
        ngx_registry_flush_members_locked(wctx);
        lctx->nunwritten += wctx->nunwritten;

        ngx_registry_flush_watch_locked(wctx);
    }

    ngx_registry_flush_root_locked(lctx);
}


/*
 * A worker may read in the middle of a batch.  Newcomers go first so that
 * it finds no gap; but a leader goes only after the one that it replaces.
 */

static void
ngx_registry_flush_members_locked(ngx_registry_watch_ctx_t *wctx)
{
    if (!wctx->watch->policy.leader) {
        ngx_registry_flush_changed_locked(wctx, 1);
    }

    ngx_registry_flush_gone_locked(wctx);
    ngx_registry_flush_changed_locked(wctx, 0);
    ngx_registry_flush_changed_locked(wctx, 1);

    ngx_registry_flush_backlog_locked(wctx, &wctx->unwritten);

    if (ngx_queue_empty(&wctx->unwritten)) {
        ngx_registry_flush_backlog_locked(wctx, &wctx->unlisted);
    }
}


static void
ngx_registry_flush_changed_locked(ngx_registry_watch_ctx_t *wctx,
    ngx_uint_t admitted)
{
    ngx_queue_t            *q, *next, *changed;
    ngx_registry_member_t  *member;

    changed = &wctx->mirror.changed;

    for (q = ngx_queue_head(changed); q != changed; q = next) {
        next = ngx_queue_next(q);
        member = ngx_registry_member_of(q);

        if ((member->row->reason == NGX_REGISTRY_ADMITTED) == admitted
            && ngx_registry_flush_member_locked(wctx, member) != NGX_OK)
        {
            ngx_registry_member_move(member, admitted ? &wctx->unwritten
                                                      : &wctx->unlisted);
        }
    }
}


static void
ngx_registry_flush_gone_locked(ngx_registry_watch_ctx_t *wctx)
{
    ngx_queue_t            *q, *next, *gone;
    ngx_registry_member_t  *member;

    gone = &wctx->mirror.gone;

    for (q = ngx_queue_head(gone); q != gone; q = next) {
        next = ngx_queue_next(q);
        member = ngx_registry_member_of(q);

        wctx->nunwritten -= member->unwritten;
        wctx->unsaved = 1;

        ngx_registry_writer_remove_locked(&wctx->writer, &member->slot);
        ngx_registry_member_free(member);
    }
}


static void
ngx_registry_flush_backlog_locked(ngx_registry_watch_ctx_t *wctx,
    ngx_queue_t *backlog)
{
    while (!ngx_queue_empty(backlog)) {
        if (ngx_registry_flush_member_locked(wctx,
                               ngx_registry_member_of(ngx_queue_head(backlog)))
            != NGX_OK)
        {
            return;
        }
    }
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

    wctx->nunwritten -= member->unwritten;
    member->unwritten = (rc == NGX_DECLINED);
    wctx->nunwritten += member->unwritten;

    if (rc == NGX_DECLINED) {
        return NGX_DECLINED;
    }

    ngx_registry_member_move(member, NULL);

    return NGX_OK;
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
    if (lctx->full == (lctx->nunwritten != 0)) {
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
