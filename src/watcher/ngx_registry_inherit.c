
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <table/ngx_registry_copy.h>
#include <watcher/ngx_registry_watcher.h>


/*
 * What a watch starts with: the table that the last watcher left in the zone
 * or, after an edit, what the master has handed over.
 */


static ngx_int_t ngx_registry_watch_adopt(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_copy_t *copy);
static ngx_uint_t ngx_registry_watch_restore(ngx_registry_watch_ctx_t *wctx);
static ngx_int_t ngx_registry_watch_borrow(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_handover_t *handover);
static void ngx_registry_watch_recall(ngx_registry_watch_t *watch,
    ngx_uint_t serving);


ngx_int_t
ngx_registry_watch_inherit(ngx_registry_watch_ctx_t *wctx)
{
    ngx_int_t                 rc;
    ngx_registry_copy_t       copy;
    ngx_registry_handover_t  *handover;

    /* it is for a configuration's first watcher, not for a respawned one */

    handover = ngx_registry_tables_written(wctx->watch->registry)
               ? NULL : wctx->watch->handover;

    if (handover && handover->lent.len
        && ngx_registry_watch_borrow(wctx, handover) != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (handover && handover->inherits) {
        return ngx_registry_watch_adopt(wctx, &handover->own);
    }

    rc = ngx_registry_copy_take(&copy, wctx->watch);

    if (rc == NGX_OK) {
        rc = ngx_registry_watch_adopt(wctx, &copy);
        ngx_registry_copy_free(&copy);
    }

    return (rc == NGX_ERROR) ? NGX_ERROR : NGX_OK;
}


static ngx_int_t
ngx_registry_watch_adopt(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_copy_t *copy)
{
    ngx_uint_t               i;
    ngx_registry_row_t     **rows;
    ngx_registry_table_t    *table;
    ngx_registry_mirror_t   *mirror;

    rows = copy->rows;
    table = &copy->table;
    mirror = &wctx->mirror;

    wctx->contact = copy->contact;
    wctx->state = table->state;
    wctx->revision = table->revision;
    wctx->ready = (table->ready != 0);
    wctx->holding = (table->holding != 0);

    if (wctx->state == NGX_REGISTRY_STOPPED) {
        wctx->state = NGX_REGISTRY_CONNECTING;
    }

    wctx->lost = (wctx->state > NGX_REGISTRY_CONNECTED
                  || ngx_registry_elapsed(ngx_current_msec, wctx->contact)
                     >= wctx->watch->registry->session_timeout / 2);

    ngx_registry_watch_recall(wctx->watch, table->serving);

    /* nobody has aged since the last contact */

    mirror->now = wctx->contact;
    mirror->holding = table->holding;
    mirror->hold_start = table->hold_start;
    mirror->expiry.counting = (table->counting != 0);
    mirror->expiry.start = table->count_start;

    /* what was just lent includes what had been borrowed */

    if (table->borrowing && mirror->borrowed == NULL) {
        mirror->borrow_start = table->borrow_start;

        for (i = 0; i < copy->nrows; i++) {
            if (rows[i] && rows[i]->borrowed
                && ngx_registry_mirror_borrow(mirror, rows[i]) != NGX_OK)
            {
                return NGX_ERROR;
            }
        }
    }

    /* the last watcher had time, or room, for only a part of its snapshot */

    if (table->from_snapshot
        && (!table->ready || (table->unwritten && mirror->borrowed == NULL))
        && ngx_registry_watch_restore(wctx))
    {
        wctx->served = (table->ready != 0);
        return NGX_OK;
    }

    for (i = 0; i < copy->nrows; i++) {
        if (rows[i] && !rows[i]->borrowed
            && ngx_registry_mirror_adopt(mirror, rows[i]) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    mirror->from_snapshot = (table->from_snapshot != 0);
    mirror->listed = wctx->ready && (!mirror->from_snapshot || wctx->holding);
    mirror->outage = (table->outage || (wctx->lost && mirror->listed));

    /* the snapshot that is there has those that did not fit, too */

    wctx->unsaved = (mirror->listed && table->unwritten == 0);

    return NGX_OK;
}


/* whether it is loaded again, or will be when the borrowed members have left */

static ngx_uint_t
ngx_registry_watch_restore(ngx_registry_watch_ctx_t *wctx)
{
    if (ngx_registry_watch_edit(wctx)->borrowed) {
        return 1;
    }

    ngx_registry_snapshot_store_load(wctx);
    wctx->ready |= wctx->mirror.from_snapshot;

    return wctx->mirror.from_snapshot;
}


static ngx_int_t
ngx_registry_watch_borrow(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_handover_t *handover)
{
    ngx_uint_t            i, n;
    ngx_registry_row_t  **rows;

    rows = (ngx_registry_row_t **) handover->lent.data;
    n = handover->lent.len / sizeof(ngx_registry_row_t *);

    wctx->mirror.borrow_start = ngx_current_msec;

    /* an edit is no contact, and does not put off "disconnected=drop" */

    if (wctx->watch->drop) {
        wctx->contact = handover->contact;
    }

    for (i = 0; i < n; i++) {
        if (ngx_registry_mirror_borrow(&wctx->mirror, rows[i]) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    ngx_registry_watch_recall(wctx->watch, handover->serving);

    ngx_registry_watch_log(wctx, NGX_LOG_NOTICE,
                           "the watch is new, holding %ui %s from before "
                           "the reload until it has its own",
                           n, ngx_registry_watch_noun(wctx));

    return NGX_OK;
}


/*
 * Those who served before a reload count until the watch's first batch ends.
 * So the census notices if the new configuration admits none of them, and does
 * not take a watch that it has yet to count for an empty one.
 */

static void
ngx_registry_watch_recall(ngx_registry_watch_t *watch, ngx_uint_t serving)
{
    watch->serving += serving;
    watch->upstream->served |= (serving != 0);
}


ngx_uint_t
ngx_registry_watch_give_back(ngx_registry_watch_ctx_t *wctx)
{
    ngx_registry_mirror_t  *mirror;

    mirror = &wctx->mirror;

    if (ngx_registry_mirror_give_back(mirror,
                          ngx_registry_mirror_borrow_over(mirror, mirror->now))
        == 0)
    {
        return 0;
    }

    if (mirror->borrowed) {
        return 1;
    }

    ngx_registry_watch_log(wctx, mirror->keys.count ? NGX_LOG_NOTICE
                                                    : NGX_LOG_WARN,
                           "the %s from before the reload have left",
                           ngx_registry_watch_noun(wctx));

    /* this watch may have been configured before, as when an edit is undone */

    if (!mirror->listed && mirror->nmembers == 0) {
        ngx_registry_snapshot_store_load(wctx);
        wctx->ready = mirror->from_snapshot;
    }

    return 1;
}
