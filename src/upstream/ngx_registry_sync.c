
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_service.h>


/* work counts in a method's units; a slice takes about a millisecond */

#define NGX_REGISTRY_SYNC_SLICE   4096
#define NGX_REGISTRY_SYNC_MEMBER  8
#define NGX_REGISTRY_SYNC_WHOLE   NGX_MAX_INT_T_VALUE

/* what the method may do after one member's change, ahead of the next */
#define NGX_REGISTRY_SYNC_BACKLOG  1024


static void ngx_registry_sync_resume(ngx_event_t *ev);
static ngx_int_t ngx_registry_sync_run(ngx_registry_balancer_t *b,
    ngx_int_t budget);
static ngx_int_t ngx_registry_sync_cursor(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor, ngx_int_t budget);
static ngx_int_t ngx_registry_sync_read(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor);
static ngx_int_t ngx_registry_sync_apply(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor, ngx_uint_t slot, ngx_registry_row_t *row);
static ngx_int_t ngx_registry_sync_grow(ngx_registry_cursor_t *cursor,
    ngx_uint_t slot);
static void ngx_registry_sync_unplaced(ngx_registry_balancer_t *b);
static void ngx_registry_sync_drop(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor);
static void ngx_registry_sync_leader(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor);


#define ngx_registry_sync_member(q)                                           \
    ngx_queue_data(q, ngx_registry_worker_member_t, queue)

/* each "registry_subset" line doubles the tiers that a member stands in */
#define ngx_registry_sync_cost(b)                                             \
    (NGX_REGISTRY_SYNC_MEMBER << ((b)->subset ? (b)->subset->count : 0))

#define ngx_registry_sync_backlog(b, units)                                   \
    (ngx_queue_empty(&(b)->backlog)                                           \
     ? 0 : (b)->native.method->work(&(b)->backlog, units))


ngx_int_t
ngx_registry_sync_start(ngx_registry_balancer_t *b)
{
    ngx_uint_t              i, n;
    ngx_registry_watch_t  **watches;
    ngx_registry_cursor_t  *cursors;

    watches = b->upstream->watches.elts;
    n = b->upstream->watches.nelts;

    cursors = ngx_pcalloc(ngx_cycle->pool, n * sizeof(ngx_registry_cursor_t));
    if (cursors == NULL || ngx_registry_sync_rules_start(b) != NGX_OK) {
        return NGX_ERROR;
    }

    for (i = 0; i < n; i++) {
        ngx_registry_reader_init(&cursors[i].reader, watches[i]);

        ngx_queue_init(&cursors[i].current);
        ngx_queue_init(&cursors[i].retired);
        ngx_queue_init(&cursors[i].leaving);

        cursors[i].unfinished = 1;
    }

    b->cursors = cursors;
    b->ncursors = n;

    b->resume.handler = ngx_registry_sync_resume;
    b->resume.data = b;
    b->resume.log = ngx_cycle->log;

    do {
        (void) ngx_registry_sync_run(b, NGX_REGISTRY_SYNC_WHOLE);

        for (i = 0; i < n; i++) {
            if (ngx_registry_wait_rewrite(&cursors[i].reader)) {
                break;
            }
        }

    } while (i < n);

    /* after a reload, members wait for rules only if none serves yet */

    if (b->rules) {
        b->rules->awaited = (b->peers.count == b->statics.nelts);
    }

    return NGX_OK;
}


void
ngx_registry_sync(ngx_registry_balancer_t *b)
{
    ngx_int_t  budget;

    budget = b->leader ? NGX_REGISTRY_SYNC_WHOLE : NGX_REGISTRY_SYNC_SLICE;

    /* what failed for want of memory is left to the timer */

    if (ngx_registry_sync_run(b, budget) == NGX_AGAIN) {
        ngx_post_event(&b->resume, &ngx_posted_next_events);
    }
}


static void
ngx_registry_sync_resume(ngx_event_t *ev)
{
    ngx_registry_sync(ev->data);
}


/* each cursor, and the method, may use the whole budget, so none starves */

static ngx_int_t
ngx_registry_sync_run(ngx_registry_balancer_t *b, ngx_int_t budget)
{
    ngx_int_t               rc;
    ngx_uint_t              i, dropped, changed;
    ngx_registry_cursor_t  *cursor;

    rc = NGX_OK;
    changed = 0;

    if (b->rules) {

        if (ngx_registry_sync_rules_awaited(b)) {
            return NGX_OK;
        }

        ngx_registry_sync_rules_read(b);

        rc = ngx_registry_sync_rules_apply(b, budget,
                                           ngx_registry_sync_cost(b));
        changed = (rc != NGX_DECLINED);
    }

    for (i = 0; i < b->ncursors; i++) {
        cursor = &b->cursors[i];

        /* asked first: a contact must not revive rows from before it */

        dropped = ngx_registry_effective_dropped(&cursor->reader);

        if (cursor->unfinished || ngx_registry_reader_changed(&cursor->reader))
        {
            changed = 1;

            if (ngx_registry_sync_cursor(b, cursor, budget) == NGX_AGAIN) {
                rc = NGX_AGAIN;
            }
        }

        if (dropped != cursor->dropped) {
            cursor->dropped = dropped;
            ngx_registry_sync_drop(b, cursor);
        }

        if (b->leader) {
            ngx_registry_sync_leader(b, cursor);
        }
    }

    ngx_registry_sync_unplaced(b);

    if (changed) {
        ngx_registry_request_recount(b);
    }

    if (ngx_registry_sync_backlog(b, budget) == budget) {
        rc = NGX_AGAIN;
    }

    return rc;
}


static ngx_int_t
ngx_registry_sync_cursor(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor, ngx_int_t budget)
{
    ngx_int_t     rc, units, cost;
    ngx_queue_t  *q;

    /* at the start, the method does its work once it has all the members */

    units = (budget == NGX_REGISTRY_SYNC_WHOLE) ? 0 : NGX_REGISTRY_SYNC_BACKLOG;

    cost = ngx_registry_sync_cost(b);

    cursor->unfinished = 1;

    for ( /* void */ ; budget > 0; budget -= cost) {

        if (!ngx_queue_empty(&cursor->leaving)) {
            q = ngx_queue_head(&cursor->leaving);
            ngx_registry_worker_member_remove(b, ngx_registry_sync_member(q));

        } else {
            rc = ngx_registry_sync_read(b, cursor);

            if (rc != NGX_OK) {
                cursor->unfinished = (rc == NGX_ERROR);
                return rc;
            }
        }

        rc = ngx_registry_sync_backlog(b, units);
        budget -= ngx_max(rc, 0);
    }

    return NGX_AGAIN;
}


/* returns NGX_OK if there is more to do */

static ngx_int_t
ngx_registry_sync_read(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor)
{
    ngx_int_t                  rc;
    ngx_registry_row_t        *row;
    ngx_registry_effective_t   e;

    row = cursor->row;

    if (row == NULL) {
        rc = ngx_registry_reader_next(&cursor->reader, &cursor->slot, &row);

        if (rc == NGX_DONE && !ngx_queue_empty(&cursor->retired)) {
            ngx_queue_add(&cursor->leaving, &cursor->retired);
            ngx_queue_init(&cursor->retired);
            return NGX_OK;
        }

        if (rc != NGX_OK) {
            return rc;
        }
    }

    if (row) {

        /* a dropped member is kept, to serve again when contact returns */

        ngx_registry_effective(cursor->reader.watch, row, 0, &e);

        if (e.reason != NGX_REGISTRY_ADMITTED) {
            ngx_free(row);
            row = NULL;
        }
    }

    rc = ngx_registry_sync_apply(b, cursor, cursor->slot, row);

    cursor->row = (rc == NGX_OK) ? NULL : row;

    return rc;
}


static ngx_int_t
ngx_registry_sync_apply(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor, ngx_uint_t slot, ngx_registry_row_t *row)
{
    ngx_registry_worker_member_t  *member;

    member = (slot < cursor->nslots) ? cursor->slots[slot] : NULL;

    if (member) {
        member->retired = 1;
        cursor->slots[slot] = NULL;

        ngx_queue_remove(&member->queue);
        ngx_queue_insert_tail(&cursor->retired, &member->queue);
    }

    if (row == NULL) {
        return NGX_OK;
    }

    if (slot >= cursor->nslots
        && ngx_registry_sync_grow(cursor, slot) != NGX_OK)
    {
        return NGX_ERROR;
    }

    member = ngx_registry_worker_member_create(b, cursor, slot, row);
    if (member == NULL) {
        return NGX_ERROR;
    }

    cursor->slots[slot] = member;
    ngx_queue_insert_tail(&cursor->current, &member->queue);

    ngx_registry_worker_member_activate(b, member, !cursor->dropped);

    return NGX_OK;
}


static ngx_int_t
ngx_registry_sync_grow(ngx_registry_cursor_t *cursor, ngx_uint_t slot)
{
    ngx_uint_t                      n;
    ngx_registry_worker_member_t  **slots;

    n = 2 * slot + 8;

    slots = ngx_calloc(n * sizeof(void *), ngx_cycle->log);
    if (slots == NULL) {
        return NGX_ERROR;
    }

    if (cursor->slots) {
        ngx_memcpy(slots, cursor->slots, cursor->nslots * sizeof(void *));
        ngx_free(cursor->slots);
    }

    cursor->slots = slots;
    cursor->nslots = n;

    return NGX_OK;
}


static void
ngx_registry_sync_unplaced(ngx_registry_balancer_t *b)
{
    ngx_registry_peer_t  *peer;

    while (!ngx_queue_empty(&b->unplaced)) {
        peer = ngx_queue_data(ngx_queue_head(&b->unplaced), ngx_registry_peer_t,
                              unplaced);

        if (ngx_registry_worker_member_settle(b, peer) != NGX_OK) {
            return;
        }
    }
}


static void
ngx_registry_sync_drop(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor)
{
    ngx_uint_t    i;
    ngx_queue_t  *q, *queues[3];

    queues[0] = &cursor->current;
    queues[1] = &cursor->retired;
    queues[2] = &cursor->leaving;

    for (i = 0; i < 3; i++) {

        for (q = ngx_queue_head(queues[i]);
             q != ngx_queue_sentinel(queues[i]);
             q = ngx_queue_next(q))
        {
            ngx_registry_worker_member_activate(b, ngx_registry_sync_member(q),
                                                !cursor->dropped && i == 0);
        }
    }
}


/*
 * A table that is read while it changes may show two leaders, or may go away
 * before the reader is done.  Only the one that was reported last counts.
 */

static void
ngx_registry_sync_leader(ngx_registry_balancer_t *b,
    ngx_registry_cursor_t *cursor)
{
    ngx_queue_t                   *q;
    ngx_registry_worker_member_t  *last;

    if (!ngx_queue_empty(&cursor->current)) {
        last = ngx_registry_sync_member(ngx_queue_last(&cursor->current));

        ngx_registry_worker_member_activate(b, last, !cursor->dropped);

        for (q = ngx_queue_head(&cursor->current);
             q != &last->queue;
             q = ngx_queue_next(q))
        {
            ngx_registry_worker_member_activate(b, ngx_registry_sync_member(q),
                                                0);
        }
    }

    while (!ngx_queue_empty(&cursor->retired)) {
        q = ngx_queue_head(&cursor->retired);
        ngx_registry_worker_member_remove(b, ngx_registry_sync_member(q));
    }
}
