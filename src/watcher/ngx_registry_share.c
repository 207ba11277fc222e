
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/*
 * In a full zone, a watch whose members do not fit takes room from the one
 * that has the most, until they have about the same.  The allocator gives
 * a page to rows of another size only when it is empty, so the rows that go
 * are those that lie together.
 */


static ngx_registry_watch_ctx_t *ngx_registry_share_largest(
    ngx_registry_link_ctx_t *lctx);
static uintptr_t ngx_registry_share_place(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_member_t *member);
static uintptr_t ngx_registry_share_top(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_member_t *m, uintptr_t top);
static void ngx_registry_share_evict_locked(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_member_t *m, uintptr_t from);


ngx_int_t
ngx_registry_share_room_locked(ngx_registry_watch_ctx_t *wctx)
{
    size_t                     used, size;
    uintptr_t                  top, from;
    ngx_queue_t               *q;
    ngx_registry_watch_ctx_t  *largest;

    largest = ngx_registry_share_largest(wctx->lctx);
    used = wctx->writer.used;

    /* near equals would pass the same room to and fro */

    if (largest->writer.used <= used + used / 8 + 2 * ngx_pagesize) {
        return NGX_DECLINED;
    }

    top = ngx_registry_share_top(largest, largest->mirror.borrowed, 0);

    ngx_registry_queue_each(q, &largest->mirror.entries) {
        top = ngx_registry_share_top(largest, ngx_registry_entry_of(q)->members,
                                     top);
    }

    if (top == 0) {
        return NGX_DECLINED;
    }

    size = ngx_min((largest->writer.used - used) / 2,
                   ngx_registry_zone_reserve(&wctx->lctx->zone));

    from = ngx_align(top + 1, ngx_pagesize)
           - ngx_max(size - size % ngx_pagesize, ngx_pagesize);

    ngx_registry_share_evict_locked(largest, largest->mirror.borrowed, from);

    ngx_registry_queue_each(q, &largest->mirror.entries) {
        ngx_registry_share_evict_locked(largest,
                                        ngx_registry_entry_of(q)->members,
                                        from);
    }

    (void) ngx_registry_watch_edit(largest);

    wctx->lctx->largest = NULL;

    return NGX_OK;
}


static ngx_registry_watch_ctx_t *
ngx_registry_share_largest(ngx_registry_link_ctx_t *lctx)
{
    ngx_uint_t                 i;
    ngx_registry_watch_ctx_t  *largest;

    if (lctx->largest) {
        return lctx->largest;
    }

    largest = &lctx->watches[0];

    for (i = 1; i < lctx->nwatches; i++) {
        if (lctx->watches[i].writer.used > largest->writer.used) {
            largest = &lctx->watches[i];
        }
    }

    lctx->largest = largest;

    return largest;
}


/* where its row lies, or 0 if it has none that may go */

static uintptr_t
ngx_registry_share_place(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_member_t *member)
{
    return (member == wctx->mirror.leader)
           ? 0
           : (uintptr_t) ngx_registry_writer_row(&wctx->writer, member->slot);
}


static uintptr_t
ngx_registry_share_top(ngx_registry_watch_ctx_t *wctx, ngx_registry_member_t *m,
    uintptr_t top)
{
    uintptr_t  place;

    for ( /* void */ ; m; m = m->next) {
        place = ngx_registry_share_place(wctx, m);
        top = ngx_max(top, place);
    }

    return top;
}


static void
ngx_registry_share_evict_locked(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_member_t *m, uintptr_t from)
{
    for ( /* void */ ; m; m = m->next) {

        if (ngx_registry_share_place(wctx, m) < from) {
            continue;
        }

        ngx_registry_writer_remove_locked(&wctx->writer, &m->slot);
        ngx_registry_flush_count(wctx, m, 1);

        /* one that is in a queue is on its way to the zone already */

        if (ngx_queue_empty(&m->queue)) {
            ngx_registry_member_move(m, ngx_registry_backlog(wctx, m));
        }
    }
}
