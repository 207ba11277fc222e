
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_check.h>
#include <watcher/ngx_registry_watcher.h>


/* one watch in the watcher: its mirror, its state, and what time does to it */


static void ngx_registry_watch_enter(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_state_e state);
static ngx_uint_t ngx_registry_watch_excusable(ngx_registry_watch_ctx_t *wctx);
static void ngx_registry_watch_log_state(ngx_registry_watch_ctx_t *wctx);
static ngx_uint_t ngx_registry_watch_overdue(ngx_registry_watch_ctx_t *wctx,
    ngx_msec_t contact);
static void ngx_registry_watch_tap_siblings(ngx_registry_watch_ctx_t *wctx);
static void ngx_registry_watch_log_hold(ngx_registry_watch_ctx_t *wctx);


static const ngx_registry_mirror_hooks_t  ngx_registry_watch_hooks = {
    ngx_registry_log_member,
    ngx_registry_name_added,
    ngx_registry_name_removed,
    ngx_registry_target_added,
    ngx_registry_target_removed
};


ngx_int_t
ngx_registry_watch_init(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_link_ctx_t *lctx, ngx_registry_watch_t *watch)
{
    wctx->lctx = lctx;
    wctx->watch = watch;
    wctx->contact = ngx_current_msec;
    wctx->saved = ngx_current_msec - 1000;

    ngx_queue_init(&wctx->queue);
    ngx_queue_init(&wctx->inbox);
    ngx_queue_init(&wctx->batch);
    ngx_queue_init(&wctx->later);
    ngx_queue_init(&wctx->unwritten);
    ngx_queue_init(&wctx->unlisted);
    ngx_queue_init(&wctx->census.vacated);
    ngx_queue_init(&wctx->census.queue);

    ngx_registry_mirror_init(&wctx->mirror, &watch->policy,
                             &ngx_registry_watch_hooks);

    if (watch->upstream->check && !watch->policy.rules) {
        wctx->mirror.tallies = &watch->upstream->check->tallies;
    }

    wctx->fctx = ngx_registry_feed_tap(wctx, &watch->policy.path, 0);

    if (wctx->fctx == NULL || ngx_registry_watch_inherit(wctx) != NGX_OK) {
        return NGX_ERROR;
    }

    (void) ngx_registry_watch_edit(wctx);

    if (watch->upstream->rules) {
        ngx_registry_watch_rules_init(wctx);
    }

    if (!wctx->ready && wctx->mirror.nmembers == 0) {
        ngx_registry_snapshot_store_load(wctx);
        wctx->ready = wctx->mirror.from_snapshot;
    }

    return NGX_OK;
}


ngx_registry_mirror_t *
ngx_registry_watch_edit(ngx_registry_watch_ctx_t *wctx)
{
    ngx_time_t  *tp;

    tp = ngx_timeofday();

    wctx->mirror.now = ngx_current_msec;
    wctx->mirror.wall = (int64_t) tp->sec * 1000 + tp->msec;

    if (ngx_queue_empty(&wctx->queue)) {
        ngx_queue_insert_tail(&wctx->lctx->dirty, &wctx->queue);
        ngx_registry_link_touch(wctx->lctx);
    }

    return &wctx->mirror;
}


ngx_uint_t
ngx_registry_watch_list_begin(ngx_registry_watch_ctx_t *wctx, ngx_uint_t flags)
{
    ngx_registry_mirror_t  *mirror;

    mirror = &wctx->mirror;

    if (flags & NGX_REGISTRY_SIBLING) {
        wctx->siblings_listed = 1;
        return flags;
    }

    if (!wctx->following) {
        ngx_registry_mirror_excuse(mirror,
                             ngx_registry_elapsed(mirror->now, wctx->contact));
        wctx->contact = mirror->now;
    }

    wctx->first = !mirror->listed;

    return wctx->lost ? NGX_REGISTRY_AFTER_LOSS
                      : flags & NGX_REGISTRY_AFTER_LOSS;
}


void
ngx_registry_watch_list_end(ngx_registry_watch_ctx_t *wctx, ngx_uint_t flags,
    ngx_uint_t paused)
{
    if (flags & NGX_REGISTRY_SIBLING) {
        return;
    }

    wctx->unsaved |= wctx->first;

    if (paused) {
        wctx->mirror.outage = wctx->lost;

    } else {
        wctx->following = 1;
        wctx->lost = 0;

        ngx_registry_watch_enter(wctx,
             ngx_registry_session_next(wctx->state, NGX_REGISTRY_ON_CONTACT));
    }

    if (wctx->first && wctx->mirror.keys.count == wctx->mirror.nheld
        && !wctx->watch->policy.rules)
    {
        ngx_registry_watch_log(wctx, NGX_LOG_WARN,
                              "the first listing is empty; is the path right?");
    }
}


void
ngx_registry_watch_pause(ngx_registry_watch_ctx_t *wctx)
{
    wctx->pauses++;

    if (wctx->following) {
        wctx->following = 0;
        wctx->contact = wctx->lctx->contact;

        (void) ngx_registry_watch_edit(wctx);
    }
}


void
ngx_registry_watch_fail(ngx_registry_watch_ctx_t *wctx)
{
    (void) ngx_registry_watch_edit(wctx);

    ngx_registry_watch_enter(wctx,
               ngx_registry_session_next(wctx->state, NGX_REGISTRY_ON_ERROR));
}


static void
ngx_registry_watch_enter(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_state_e state)
{
    if (state == wctx->state) {

        if (wctx->excused) {
            ngx_registry_watch_log_state(wctx);
        }

        return;
    }

    ngx_log_debug4(NGX_LOG_DEBUG_CORE, wctx->lctx->link.log, 0,
                   "registry watch %016xL of \"%V\": %V -> %V", wctx->watch->id,
                   &wctx->watch->upstream->name,
                   &ngx_registry_state_names[wctx->state],
                   &ngx_registry_state_names[state]);

    wctx->state = state;
    wctx->lost |= (state != NGX_REGISTRY_CONNECTED);
    wctx->mirror.outage |= (wctx->lost && wctx->mirror.listed);

    (void) ngx_registry_watch_edit(wctx);

    ngx_registry_watch_log_state(wctx);
}


/*
 * A watch that waits for its listing ages like any other, since nothing
 * vouches for its members.  But that is no news, unless it costs them.
 */

static ngx_uint_t
ngx_registry_watch_excusable(ngx_registry_watch_ctx_t *wctx)
{
    if (wctx->alone || wctx->fctx->phase != NGX_REGISTRY_OPENING) {
        return 0;
    }

    if (wctx->state == NGX_REGISTRY_DISCONNECTED && wctx->watch->drop
        && wctx->mirror.nmembers)
    {
        return 0;
    }

    return ngx_current_msec - wctx->fctx->turn
           < wctx->watch->registry->session_timeout / 2;
}


static void
ngx_registry_watch_log_state(ngx_registry_watch_ctx_t *wctx)
{
    ngx_uint_t  alone;

    /* what befalls the whole registry is logged for it, not for each watch */

    alone = (wctx->state != NGX_REGISTRY_CONNECTED
             && wctx->lctx->state == NGX_REGISTRY_CONNECTED);

    wctx->excused = (alone && ngx_registry_watch_excusable(wctx));

    if ((alone && !wctx->excused) || wctx->alone) {
        ngx_registry_watch_log(wctx, ngx_registry_state_level(wctx->state),
                               "the watch is %V",
                               &ngx_registry_state_names[wctx->state]);

        wctx->alone = (wctx->state != NGX_REGISTRY_CONNECTED);
    }
}


ngx_int_t
ngx_registry_watch_tick(ngx_registry_watch_ctx_t *wctx)
{
    ngx_msec_t              now;
    ngx_registry_mirror_t  *mirror;

    now = ngx_current_msec;
    mirror = &wctx->mirror;

    wctx->due |= ngx_registry_mirror_due(mirror, now)
                 || ngx_registry_watch_overdue(wctx, wctx->lctx->contact);

    /* what found no room or no memory is tried again */

    if (wctx->due || wctx->nunwritten || !ngx_queue_empty(&mirror->touched)
        || ngx_registry_mirror_outdated(mirror)
        || ngx_registry_mirror_borrow_over(mirror, now))
    {
        (void) ngx_registry_watch_edit(wctx);
    }

    /* the batch may have the very listing that it waits for */

    if (wctx->stage != NGX_REGISTRY_AT_REST) {
        return NGX_OK;
    }

    ngx_registry_log_burst(wctx, 0);

    if (!wctx->following && ngx_queue_empty(&wctx->inbox)) {
        ngx_registry_feed_tick(wctx->fctx);
        ngx_registry_watch_enter(wctx,
               ngx_registry_session_age(wctx->state,
                                       ngx_registry_elapsed(now, wctx->contact),
                                       wctx->watch->registry->session_timeout));
        return NGX_OK;
    }

    return ngx_registry_watch_overdue(wctx, now) ? NGX_AGAIN : NGX_OK;
}


/* a link that died unnoticed would look like heartbeats that stopped */

static ngx_uint_t
ngx_registry_watch_overdue(ngx_registry_watch_ctx_t *wctx, ngx_msec_t contact)
{
    return wctx->following && wctx->mirror.ageing
           && (ngx_msec_int_t) (contact - wctx->mirror.deadline) >= 0;
}


ngx_int_t
ngx_registry_watch_age(ngx_registry_watch_ctx_t *wctx)
{
    ngx_registry_mirror_t  *mirror;

    if (!wctx->due) {
        return NGX_OK;
    }

    mirror = &wctx->mirror;

    if ((mirror->progress.entry || ngx_registry_mirror_due(mirror, mirror->now))
        && ngx_registry_mirror_tick(mirror) == NGX_AGAIN)
    {
        return NGX_AGAIN;
    }

    if (ngx_registry_watch_overdue(wctx, wctx->vouched)) {
        ngx_registry_mirror_sweep(mirror, wctx->vouched);
    }

    wctx->due = 0;

    return NGX_OK;
}


ngx_int_t
ngx_registry_watch_settle(ngx_registry_watch_ctx_t *wctx)
{
    ngx_int_t               rc;
    ngx_registry_mirror_t  *mirror;

    mirror = &wctx->mirror;

    if (wctx->reruled) {
        wctx->reruled = 0;
        ngx_registry_mirror_rejudge(mirror);
    }

    do {
        /* a snapshot may have taken the place of borrowed members */

        if (mirror->progress.rows.len
            && ngx_registry_snapshot_store_resume(wctx) == NGX_AGAIN)
        {
            return NGX_AGAIN;
        }

        rc = ngx_registry_mirror_settle(mirror);

        if (rc == NGX_AGAIN) {
            return NGX_AGAIN;
        }

        if (rc != NGX_OK) {
            ngx_registry_watch_log(wctx, NGX_LOG_CRIT,
                                   "out of memory, some changes are delayed");
        }

    } while (ngx_registry_watch_give_back(wctx));

    if (mirror->policy->rules
        && !(ngx_queue_empty(&mirror->changed)
             && ngx_queue_empty(&mirror->gone)))
    {
        ngx_registry_watch_rules_update(wctx);
    }

    if (mirror->wants_siblings && wctx->siblings == NULL) {
        ngx_registry_watch_tap_siblings(wctx);
    }

    if (mirror->listed && mirror->pending == 0
        && (!mirror->wants_siblings || wctx->siblings_listed))
    {
        wctx->ready = 1;
    }

    /* the snapshot tells the next start that its leases are in danger */

    if (wctx->wary != ngx_registry_mirror_wary(mirror)) {
        wctx->wary = !wctx->wary;
        wctx->unsaved |= ngx_registry_mirror_leased(mirror);
    }

    if (wctx->holding != (mirror->holding != 0)) {
        wctx->holding = !wctx->holding;
        ngx_registry_watch_log_hold(wctx);
    }

    return NGX_OK;
}


static void
ngx_registry_watch_tap_siblings(ngx_registry_watch_ctx_t *wctx)
{
    ngx_str_t  path;
    u_char     buf[NGX_REGISTRY_MAX_KEY + sizeof("members")];

    path.data = buf;
    path.len = ngx_registry_sibling_path(buf, &wctx->watch->policy.path) - buf;

    wctx->siblings = ngx_registry_feed_tap(wctx, &path, NGX_REGISTRY_SIBLING);
}


static void
ngx_registry_watch_log_hold(ngx_registry_watch_ctx_t *wctx)
{
    const char  *cause;

    switch (wctx->mirror.holding) {

    case NGX_REGISTRY_HOLD_LOSS:
        cause = wctx->watch->policy.rules
                ? "most rules are missing after lost contact"
                : "most members are missing after lost contact";
        break;

    case NGX_REGISTRY_HOLD_EMPTY:
        cause = "the listing is empty";
        break;

    case NGX_REGISTRY_HOLD_EXPIRY:
        cause = "most leases have ended after lost contact";
        break;

    default:
        ngx_registry_watch_log(wctx, NGX_LOG_NOTICE, "the hold is over");
        return;
    }

    if (wctx->watch->policy.hold_healthy) {
        ngx_registry_watch_log(wctx, NGX_LOG_WARN,
                               "%s, holding %ui missing entries while they "
                               "pass their checks", cause, wctx->mirror.nheld);
        return;
    }

    ngx_registry_watch_log(wctx, NGX_LOG_WARN,
                           "%s, holding %ui missing entries for up to %M ms",
                           cause, wctx->mirror.nheld, wctx->watch->policy.hold);
}
