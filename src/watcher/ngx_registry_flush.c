
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/* all that the watcher writes to a zone, but for its last word */


static void ngx_registry_flush_settle(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_flush_locked(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_flush_members_locked(ngx_registry_view_t *view);
static void ngx_registry_flush_changed_locked(ngx_registry_view_t *view,
    ngx_uint_t admitted);
static void ngx_registry_flush_gone_locked(ngx_registry_view_t *view);
static void ngx_registry_flush_backlog_locked(ngx_registry_view_t *view,
    ngx_queue_t *backlog);
static ngx_int_t ngx_registry_flush_member_locked(ngx_registry_view_t *view,
    ngx_registry_member_t *member);
static void ngx_registry_flush_view_locked(ngx_registry_view_t *view);
static void ngx_registry_flush_root_locked(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_flush_log_full(ngx_registry_link_ctx_t *lctx);


ngx_int_t
ngx_registry_link_rewrite(ngx_registry_link_ctx_t *lctx)
{
    ngx_uint_t            i;
    ngx_registry_view_t  *view;

    ngx_registry_flush_settle(lctx);

    if (ngx_registry_zone_lock(&lctx->zone) != NGX_OK) {
        ngx_registry_link_stop(lctx);
        return NGX_DECLINED;
    }

    ngx_registry_zone_clear_locked(&lctx->zone);

    for (i = 0; i < lctx->nviews; i++) {
        view = &lctx->views[i];

        if (ngx_registry_writer_init_locked(&view->writer, &lctx->zone,
                                            view->watch->id)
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
        ngx_registry_view_settle(ngx_queue_data(q, ngx_registry_view_t, queue));
    }
}


static void
ngx_registry_flush_locked(ngx_registry_link_ctx_t *lctx)
{
    ngx_queue_t          *q;
    ngx_registry_view_t  *view;

    while (!ngx_queue_empty(&lctx->dirty)) {
        q = ngx_queue_head(&lctx->dirty);
        view = ngx_queue_data(q, ngx_registry_view_t, queue);

        ngx_queue_remove(q);
        ngx_queue_init(q);

        lctx->nunwritten -= view->nunwritten;
        ngx_registry_flush_members_locked(view);
        lctx->nunwritten += view->nunwritten;

        ngx_registry_flush_view_locked(view);
    }

    ngx_registry_flush_root_locked(lctx);
}


/*
 * A worker may read in the middle of a batch.  Newcomers go first so that
 * it finds no gap; but a leader goes only after the one that it replaces.
 */

static void
ngx_registry_flush_members_locked(ngx_registry_view_t *view)
{
    if (!view->watch->policy.leader) {
        ngx_registry_flush_changed_locked(view, 1);
    }

    ngx_registry_flush_gone_locked(view);
    ngx_registry_flush_changed_locked(view, 0);
    ngx_registry_flush_changed_locked(view, 1);

    ngx_registry_flush_backlog_locked(view, &view->unwritten);

    if (ngx_queue_empty(&view->unwritten)) {
        ngx_registry_flush_backlog_locked(view, &view->unlisted);
    }
}


static void
ngx_registry_flush_changed_locked(ngx_registry_view_t *view,
    ngx_uint_t admitted)
{
    ngx_queue_t            *q, *next, *changed;
    ngx_registry_member_t  *member;

    changed = &view->mirror.changed;

    for (q = ngx_queue_head(changed); q != changed; q = next) {
        next = ngx_queue_next(q);
        member = ngx_registry_member_of(q);

        if ((member->row->reason == NGX_REGISTRY_ADMITTED) == admitted
            && ngx_registry_flush_member_locked(view, member) != NGX_OK)
        {
            ngx_registry_member_move(member, admitted ? &view->unwritten
                                                      : &view->unlisted);
        }
    }
}


static void
ngx_registry_flush_gone_locked(ngx_registry_view_t *view)
{
    ngx_queue_t            *q, *next, *gone;
    ngx_registry_member_t  *member;

    gone = &view->mirror.gone;

    for (q = ngx_queue_head(gone); q != gone; q = next) {
        next = ngx_queue_next(q);
        member = ngx_registry_member_of(q);

        view->nunwritten -= member->unwritten;
        view->unsaved = 1;

        ngx_registry_writer_remove_locked(&view->writer, &member->slot);
        ngx_registry_member_free(member);
    }
}


static void
ngx_registry_flush_backlog_locked(ngx_registry_view_t *view,
    ngx_queue_t *backlog)
{
    while (!ngx_queue_empty(backlog)) {
        if (ngx_registry_flush_member_locked(view,
                               ngx_registry_member_of(ngx_queue_head(backlog)))
            != NGX_OK)
        {
            return;
        }
    }
}


static ngx_int_t
ngx_registry_flush_member_locked(ngx_registry_view_t *view,
    ngx_registry_member_t *member)
{
    ngx_int_t  rc;

    rc = ngx_registry_writer_put_locked(&view->writer, &member->slot,
                                        member->row);

    if (rc != NGX_DONE && !(rc == NGX_DECLINED && member->unwritten)) {
        view->unsaved = 1;
    }

    view->nunwritten -= member->unwritten;
    member->unwritten = (rc == NGX_DECLINED);
    view->nunwritten += member->unwritten;

    if (rc == NGX_DECLINED) {
        return NGX_DECLINED;
    }

    ngx_registry_member_move(member, NULL);

    return NGX_OK;
}


static void
ngx_registry_flush_view_locked(ngx_registry_view_t *view)
{
    ngx_registry_root_t    *root;
    ngx_registry_error_t   *error;
    ngx_registry_table_t   *table;
    ngx_registry_mirror_t  *mirror;

    static ngx_registry_error_t  full = {
        sizeof("the zone is full") - 1, "the zone is full"
    };

    root = view->lctx->zone.root;
    table = view->writer.table;
    mirror = &view->mirror;

    if (table->ready != view->ready) {
        table->ready = view->ready;
        view->writer.changed = 1;
    }

    ngx_registry_writer_publish_locked(&view->writer);

    table->contact = view->contact;
    ngx_registry_store_barrier();
    table->following = view->following;

    table->state = view->state;
    table->from_snapshot = mirror->from_snapshot;
    table->hold_start = mirror->hold_start;
    table->holding = mirror->holding;
    table->unwritten = view->nunwritten;

    if (view->lctx->error.len) {
        error = &view->lctx->error;

    } else if (view->fctx->error.len == 0 && view->nunwritten) {
        error = &full;

    } else if (view->fctx->error.len == 0 && view->siblings) {
        error = &view->siblings->error;

    } else {
        error = &view->fctx->error;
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
    ngx_registry_change_t  *from, *to;
    ngx_registry_server_t  *server;

    root = lctx->zone.root;

    /* a contact vouches for the rows that were written before it */

    ngx_registry_store_barrier();

    root->contact = lctx->contact;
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
        from = &lctx->changes[i % NGX_REGISTRY_CHANGES];
        to = &root->changes[root->nchanges % NGX_REGISTRY_CHANGES];

        to->watch = from->watch;
        to->time = from->time;

        ngx_registry_note_write_locked(&to->note, from->note.text,
                                       from->note.len);
        root->nchanges++;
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
