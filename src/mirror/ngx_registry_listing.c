
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>


static ngx_uint_t ngx_registry_listing_doubt(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n, ngx_uint_t flags);
static ngx_uint_t ngx_registry_listing_lost(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n);
static void ngx_registry_listing_prune(ngx_registry_mirror_t *mirror,
    ngx_uint_t doubt, ngx_uint_t flags);
static ngx_uint_t ngx_registry_listing_spares(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t doubt);
static ngx_uint_t ngx_registry_entry_serving(ngx_registry_entry_t *entry);


ngx_int_t
ngx_registry_mirror_list(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n, ngx_uint_t flags)
{
    ngx_uint_t             i, doubt, spare;
    ngx_registry_entry_t  *entry;

    /* who is serving is known only from settled verdicts */

    if (ngx_registry_mirror_settle(mirror) != NGX_OK) {
        return NGX_ERROR;
    }

    doubt = ngx_registry_listing_doubt(mirror, items, n, flags);

    mirror->listing++;
    mirror->lenient = (flags & NGX_REGISTRY_AFTER_LOSS) != 0;

    for (i = 0; i < n; i++) {

        if (ngx_registry_mirror_marker(mirror, &items[i])) {
            continue;
        }

        spare = 0;

        if (items[i].expired) {
            entry = ngx_registry_entry_find(mirror, &items[i].key);
            spare = entry && ngx_registry_listing_spares(mirror, entry, doubt);
        }

        if (ngx_registry_entry_store(mirror, &items[i], flags, &entry)
            != NGX_OK)
        {
            return NGX_ERROR;
        }

        ngx_registry_entry_hold(mirror, entry, spare);

        entry->listing = mirror->listing;
    }

    ngx_registry_listing_prune(mirror, doubt, flags);

    if (flags & NGX_REGISTRY_SIBLING) {
        return NGX_OK;
    }

    mirror->listed = 1;

    if (mirror->nheld == 0) {
        ngx_registry_mirror_release(mirror);

    } else if (doubt && mirror->holding != NGX_REGISTRY_HOLD_LOSS) {

        if (!mirror->holding) {
            mirror->hold_start = mirror->now;
        }

        mirror->holding = doubt;
    }

    return NGX_OK;
}


static ngx_uint_t
ngx_registry_listing_doubt(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n, ngx_uint_t flags)
{
    ngx_uint_t  i;

    if (mirror->policy->hold == 0 || mirror->policy->leader) {
        return 0;
    }

    /* a snapshot may be old, so that most of it is gone proves nothing */

    if ((flags & NGX_REGISTRY_AFTER_LOSS)
        && !mirror->from_snapshot
        && ngx_registry_listing_lost(mirror, items, n))
    {
        return NGX_REGISTRY_HOLD_LOSS;
    }

    for (i = 0; i < n; i++) {
        if (!ngx_registry_mirror_marker(mirror, &items[i])) {
            return 0;
        }
    }

    return NGX_REGISTRY_HOLD_EMPTY;
}


/* whether more than half of the serving keys are missing or expired */

static ngx_uint_t
ngx_registry_listing_lost(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n)
{
    ngx_uint_t             i, serving, lost;
    ngx_queue_t           *q;
    ngx_registry_entry_t  *entry;

    mirror->listing++;

    for (i = 0; i < n; i++) {
        entry = ngx_registry_entry_find(mirror, &items[i].key);

        if (entry && !items[i].expired) {
            entry->listing = mirror->listing;
        }
    }

    serving = 0;
    lost = 0;

    ngx_registry_queue_each(q, &mirror->entries) {
        entry = ngx_registry_entry_of(q);

        if (ngx_registry_entry_serving(entry)) {
            serving++;
            lost += (entry->listing != mirror->listing);
        }
    }

    return lost * 2 > serving;
}


static void
ngx_registry_listing_prune(ngx_registry_mirror_t *mirror, ngx_uint_t doubt,
    ngx_uint_t flags)
{
    ngx_uint_t             sibling;
    ngx_queue_t           *q, *next;
    ngx_registry_entry_t  *entry;

    sibling = (flags & NGX_REGISTRY_SIBLING) != 0;

    for (q = ngx_queue_head(&mirror->entries); q != &mirror->entries; q = next)
    {
        next = ngx_queue_next(q);
        entry = ngx_registry_entry_of(q);

        if (entry->listing == mirror->listing
            || entry->members->row->sibling != sibling)
        {
            continue;
        }

        if (ngx_registry_listing_spares(mirror, entry, doubt)) {
            ngx_registry_entry_hold(mirror, entry, 1);

        } else {
            ngx_registry_entry_delete(mirror, entry);
        }
    }
}


static ngx_uint_t
ngx_registry_listing_spares(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t doubt)
{
    if (entry->members->row->held) {
        return doubt || mirror->holding == NGX_REGISTRY_HOLD_LOSS;
    }

    return doubt && ngx_registry_entry_serving(entry);
}


static ngx_uint_t
ngx_registry_entry_serving(ngx_registry_entry_t *entry)
{
    ngx_registry_member_t  *member;

    for (member = entry->members; member; member = member->next) {
        if (member->row->reason == NGX_REGISTRY_ADMITTED
            && member->row->state != NGX_REGISTRY_DOWN)
        {
            return 1;
        }
    }

    return 0;
}


void
ngx_registry_mirror_release(ngx_registry_mirror_t *mirror)
{
    ngx_queue_t           *q, *next;
    ngx_registry_row_t    *row;
    ngx_registry_entry_t  *entry;

    mirror->holding = 0;

    if (mirror->listed) {
        mirror->from_snapshot = 0;
    }

    for (q = ngx_queue_head(&mirror->entries); mirror->nheld; q = next) {
        next = ngx_queue_next(q);
        entry = ngx_registry_entry_of(q);
        row = entry->members->row;

        if (row->held && row->expired) {
            ngx_registry_entry_hold(mirror, entry, 0);

        } else if (row->held) {
            ngx_registry_entry_delete(mirror, entry);
        }
    }
}
