
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_check.h>
#include <watcher/ngx_registry_watcher.h>


/* one watch in the watcher: its mirror, its state, and what time does to it */


static ngx_int_t ngx_registry_view_inherit(ngx_registry_view_t *view);
static void ngx_registry_view_enter(ngx_registry_view_t *view,
    ngx_registry_state_e state);
static void ngx_registry_view_tap_siblings(ngx_registry_view_t *view);
static void ngx_registry_view_log_hold(ngx_registry_view_t *view);


static const ngx_registry_mirror_hooks_t  ngx_registry_view_hooks = {
    ngx_registry_log_member,
    ngx_registry_name_added,
    ngx_registry_name_removed,
    ngx_registry_target_added,
    ngx_registry_target_removed
};


ngx_int_t
ngx_registry_view_init(ngx_registry_view_t *view, ngx_registry_link_ctx_t *lctx,
    ngx_registry_watch_t *watch)
{
    view->lctx = lctx;
    view->watch = watch;
    view->contact = ngx_current_msec;
    view->saved = ngx_current_msec - 1000;

    ngx_queue_init(&view->queue);
    ngx_queue_init(&view->unwritten);
    ngx_queue_init(&view->unlisted);

    ngx_registry_mirror_init(&view->mirror, &watch->policy,
                             &ngx_registry_view_hooks);

    if (watch->upstream->check) {
        view->mirror.tallies = &watch->upstream->check->tallies;
    }

    view->fctx = ngx_registry_feed_tap(view, &watch->policy.path, 0);

    if (view->fctx == NULL || ngx_registry_view_inherit(view) != NGX_OK) {
        return NGX_ERROR;
    }

    (void) ngx_registry_view_edit(view);

    if (!view->ready && view->mirror.nmembers == 0) {
        ngx_registry_store_load(view);
        view->ready = view->mirror.from_snapshot;
    }

    return NGX_OK;
}


/* takes over the rows and the state that the last watcher left in the zone */

static ngx_int_t
ngx_registry_view_inherit(ngx_registry_view_t *view)
{
    ngx_int_t                rc;
    ngx_uint_t               slot;
    ngx_registry_row_t      *row;
    ngx_registry_table_t    *table;
    ngx_registry_mirror_t   *mirror;
    ngx_registry_reader_t    reader;
    ngx_registry_summary_t   summary;

    ngx_registry_reader_init(&reader, view->watch);

    if (ngx_registry_reader_summary(&reader, &summary) != NGX_OK) {
        return NGX_OK;
    }

    table = reader.table;
    mirror = &view->mirror;

    view->contact = reader.contact;
    view->state = table->state;
    view->ready = summary.ready;
    view->holding = summary.holding;

    if (view->state == NGX_REGISTRY_STOPPED) {
        view->state = NGX_REGISTRY_CONNECTING;
    }

    view->lost = (view->state > NGX_REGISTRY_CONNECTED
                  || summary.silence >= view->watch->registry->session_timeout
                                        / 2);

    /* nobody has aged since the last contact */

    mirror->now = view->contact;
    mirror->holding = table->holding;
    mirror->hold_start = table->hold_start;

    for ( ;; ) {
        rc = ngx_registry_reader_next(&reader, &slot, &row);

        if (rc != NGX_OK) {
            break;
        }

        rc = row ? ngx_registry_mirror_adopt(mirror, row) : NGX_OK;

        ngx_free(row);

        if (rc != NGX_OK) {
            break;
        }
    }

    ngx_registry_reader_free(&reader);

    mirror->from_snapshot = summary.from_snapshot;
    mirror->listed = summary.ready
                     && (!summary.from_snapshot || summary.holding);

    view->unsaved = mirror->listed;

    return (rc == NGX_ERROR) ? NGX_ERROR : NGX_OK;
}


ngx_registry_mirror_t *
ngx_registry_view_edit(ngx_registry_view_t *view)
{
    ngx_time_t  *tp;

    tp = ngx_timeofday();

    view->mirror.now = ngx_current_msec;
    view->mirror.wall = (int64_t) tp->sec * 1000 + tp->msec;

    if (ngx_queue_empty(&view->queue)) {
        ngx_queue_insert_tail(&view->lctx->dirty, &view->queue);
        ngx_registry_link_touch(view->lctx);
    }

    return &view->mirror;
}


ngx_int_t
ngx_registry_view_list(ngx_registry_view_t *view, ngx_registry_item_t *items,
    ngx_uint_t n, ngx_uint_t flags)
{
    ngx_uint_t              first;
    ngx_registry_mirror_t  *mirror;

    mirror = ngx_registry_view_edit(view);

    if (flags & NGX_REGISTRY_SIBLING) {
        view->siblings_listed = 1;
        return ngx_registry_mirror_list(mirror, items, n, flags);
    }

    if (!view->following) {
        ngx_registry_mirror_excuse(mirror,
                             ngx_registry_elapsed(mirror->now, view->contact));
        view->contact = mirror->now;
    }

    first = !mirror->listed;

    if (ngx_registry_mirror_list(mirror, items, n,
                                 view->lost ? NGX_REGISTRY_AFTER_LOSS : 0)
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    view->following = 1;
    view->lost = 0;
    view->unsaved |= first;

    ngx_registry_view_enter(view,
             ngx_registry_session_next(view->state, NGX_REGISTRY_ON_CONTACT));

    if (first && mirror->keys.count == mirror->nheld) {
        ngx_registry_view_log(view, NGX_LOG_WARN,
                              "the first listing is empty; is the path right?");
    }

    return NGX_OK;
}


void
ngx_registry_view_pause(ngx_registry_view_t *view)
{
    if (view->following) {
        view->following = 0;
        view->contact = view->lctx->contact;

        (void) ngx_registry_view_edit(view);
    }
}


void
ngx_registry_view_fail(ngx_registry_view_t *view)
{
    (void) ngx_registry_view_edit(view);

    ngx_registry_view_enter(view,
               ngx_registry_session_next(view->state, NGX_REGISTRY_ON_ERROR));
}


static void
ngx_registry_view_enter(ngx_registry_view_t *view, ngx_registry_state_e state)
{
    ngx_uint_t  alone;

    if (state == view->state) {
        return;
    }

    view->state = state;
    view->lost |= (state != NGX_REGISTRY_CONNECTED);

    (void) ngx_registry_view_edit(view);

    /* what befalls the whole registry is logged for it, not for each watch */

    alone = (state != NGX_REGISTRY_CONNECTED
             && view->lctx->state == NGX_REGISTRY_CONNECTED);

    if (alone || view->alone) {
        ngx_registry_view_log(view, ngx_registry_state_level(state),
                              "the watch is %V",
                              &ngx_registry_state_names[state]);

        view->alone = (state != NGX_REGISTRY_CONNECTED);
    }
}


ngx_int_t
ngx_registry_view_tick(ngx_registry_view_t *view)
{
    ngx_msec_t              now;
    ngx_registry_mirror_t  *mirror;

    now = ngx_current_msec;
    mirror = &view->mirror;

    if (mirror->holding
        && ngx_registry_elapsed(now, mirror->hold_start)
           >= view->watch->policy.hold)
    {
        ngx_registry_mirror_release(ngx_registry_view_edit(view));
    }

    /* what found no room or no memory is tried again */

    if (view->nunwritten || !ngx_queue_empty(&mirror->touched)
        || ngx_registry_mirror_outdated(mirror))
    {
        (void) ngx_registry_view_edit(view);
    }

    if (!view->following) {
        ngx_registry_view_enter(view,
               ngx_registry_session_age(view->state,
                                      ngx_registry_elapsed(now, view->contact),
                                      view->watch->registry->session_timeout));
        return NGX_OK;
    }

    /* a link that died unnoticed would look like heartbeats that stopped */

    if (mirror->ageing
        && (ngx_msec_int_t) (view->lctx->contact - mirror->deadline) >= 0)
    {
        ngx_registry_mirror_sweep(ngx_registry_view_edit(view),
                                  view->lctx->contact);
    }

    if (mirror->ageing && (ngx_msec_int_t) (now - mirror->deadline) >= 0) {
        return NGX_AGAIN;
    }

    return NGX_OK;
}


void
ngx_registry_view_settle(ngx_registry_view_t *view)
{
    ngx_registry_mirror_t  *mirror;

    mirror = &view->mirror;

    if (ngx_registry_mirror_settle(mirror) != NGX_OK) {
        ngx_registry_view_log(view, NGX_LOG_CRIT,
                              "out of memory, some changes are delayed");
    }

    if (mirror->wants_siblings && view->siblings == NULL) {
        ngx_registry_view_tap_siblings(view);
    }

    if (mirror->listed && mirror->pending == 0
        && (!mirror->wants_siblings || view->siblings_listed))
    {
        view->ready = 1;
    }

    if (view->holding != (mirror->holding != 0)) {
        view->holding = !view->holding;
        ngx_registry_view_log_hold(view);
    }
}


static void
ngx_registry_view_tap_siblings(ngx_registry_view_t *view)
{
    ngx_str_t  path;
    u_char     buf[NGX_REGISTRY_MAX_KEY + sizeof("members")];

    path.data = buf;
    path.len = ngx_registry_sibling_path(buf, &view->watch->policy.path) - buf;

    view->siblings = ngx_registry_feed_tap(view, &path, NGX_REGISTRY_SIBLING);
}


static void
ngx_registry_view_log_hold(ngx_registry_view_t *view)
{
    if (!view->holding) {
        ngx_registry_view_log(view, NGX_LOG_NOTICE, "the hold is over");
        return;
    }

    ngx_registry_view_log(view, NGX_LOG_WARN,
                          "%s, holding %ui missing entries for up to %M ms",
                          view->mirror.holding == NGX_REGISTRY_HOLD_LOSS
                          ? "most members are missing after lost contact"
                          : "the listing is empty",
                          view->mirror.nheld, view->watch->policy.hold);
}
