
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <table/ngx_registry_copy.h>
#include <upstream/ngx_registry_split.h>


/*
 * A worker makes a new set of rules after each change, and then visits all of
 * the members, in slices.  Only those that it changes anything for are moved.
 */

/* in the units of a slice */
#define NGX_REGISTRY_RULES_VISIT  2


static ngx_int_t ngx_registry_sync_rules_load(ngx_registry_rules_cursor_t *rc);
static ngx_uint_t ngx_registry_sync_rules_visit(ngx_registry_balancer_t *b,
    ngx_registry_worker_member_t *member);


ngx_int_t
ngx_registry_sync_rules_start(ngx_registry_balancer_t *b)
{
    if (b->upstream->rules == NULL) {
        return NGX_OK;
    }

    b->rules = ngx_pcalloc(ngx_cycle->pool,
                           sizeof(ngx_registry_rules_cursor_t));
    if (b->rules == NULL) {
        return NGX_ERROR;
    }

    ngx_registry_reader_init(&b->rules->reader, b->upstream->rules);

    b->rules->cursor = b->upstream->watches.nelts;
    b->rules->awaited = !b->upstream->rules->reloaded;

    do {
        ngx_registry_sync_rules_read(b);
    } while (ngx_registry_wait_rewrite(&b->rules->reader));

    return NGX_OK;
}


void
ngx_registry_sync_rules_read(ngx_registry_balancer_t *b)
{
    ngx_int_t                     status;
    ngx_uint_t                    slot;
    ngx_registry_row_t           *row;
    ngx_registry_rules_cursor_t  *rc;

    rc = b->rules;

    if (!rc->outdated && !ngx_registry_reader_changed(&rc->reader)) {
        return;
    }

    /* this reader only tells that something has changed */

    for ( ;; ) {
        status = ngx_registry_reader_next(&rc->reader, &slot, &row);

        if (status != NGX_OK) {
            break;
        }

        ngx_free(row);
        rc->outdated = 1;
    }

    if (status == NGX_DONE && rc->outdated
        && ngx_registry_sync_rules_load(rc) == NGX_OK)
    {
        rc->outdated = 0;
        rc->cursor = 0;
        rc->slot = 0;
    }
}


static ngx_int_t
ngx_registry_sync_rules_load(ngx_registry_rules_cursor_t *rc)
{
    ngx_registry_copy_t    copy;
    ngx_registry_rules_t  *set;

    if (ngx_registry_copy_take(&copy, rc->reader.watch) != NGX_OK) {
        return NGX_ERROR;
    }

    set = ngx_registry_rules_create(copy.rows, copy.nrows);

    ngx_registry_copy_free(&copy);

    if (set == NULL) {
        return NGX_ERROR;
    }

    ngx_registry_rules_free(rc->set);
    rc->set = set;

    ngx_registry_split_deal(set, rc->cells);

    return NGX_OK;
}


ngx_uint_t
ngx_registry_sync_rules_awaited(ngx_registry_balancer_t *b)
{
    ngx_registry_reader_t   reader;
    ngx_registry_summary_t  summary;

    if (!b->rules->awaited) {
        return 0;
    }

    ngx_registry_reader_init(&reader, b->upstream->rules);

    (void) ngx_registry_reader_summary(&reader, &summary);

    if (summary.ready || summary.state > NGX_REGISTRY_CONNECTED
        || ngx_registry_reader_expired(&b->rules->reader))
    {
        b->rules->awaited = 0;
        b->rules->outdated = 1;
    }

    return b->rules->awaited;
}


ngx_int_t
ngx_registry_sync_rules_apply(ngx_registry_balancer_t *b, ngx_int_t budget,
    ngx_int_t cost)
{
    ngx_registry_cursor_t         *cursor;
    ngx_registry_rules_cursor_t   *rc;
    ngx_registry_worker_member_t  *member;

    rc = b->rules;

    if (rc->cursor == b->ncursors) {
        return NGX_DECLINED;
    }

    for ( /* void */ ; rc->cursor < b->ncursors; rc->cursor++) {
        cursor = &b->cursors[rc->cursor];

        while (rc->slot < cursor->nslots) {

            if (budget <= 0) {
                return NGX_AGAIN;
            }

            member = cursor->slots[rc->slot++];

            if (member) {
                budget -= NGX_REGISTRY_RULES_VISIT
                          + cost * ngx_registry_sync_rules_visit(b, member);
            }
        }

        rc->slot = 0;
    }

    return NGX_OK;
}


/* returns how many of the member's peers it has changed */

static ngx_uint_t
ngx_registry_sync_rules_visit(ngx_registry_balancer_t *b,
    ngx_registry_worker_member_t *member)
{
    ngx_uint_t              i, n;
    ngx_registry_peer_t    *peer;
    ngx_registry_ruling_t   ruling;

    n = 0;

    for (i = 0; i < member->nclaims; i++) {
        peer = member->claims[i].peer;

        if (peer->member != member) {
            continue;
        }

        ngx_registry_rules_apply(b->rules->set, member->row,
                                 &peer->candidate.ip, &ruling);

        if (ruling.side != peer->ruling.side
            || ruling.weight != peer->ruling.weight
            || ruling.state != peer->ruling.state)
        {
            (void) ngx_registry_worker_member_settle(b, peer);
            n++;
        }
    }

    return n;
}
