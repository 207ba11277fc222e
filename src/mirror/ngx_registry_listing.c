
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>


static ngx_uint_t ngx_registry_listing_doubt(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n, ngx_uint_t flags);
static ngx_uint_t ngx_registry_listing_lost(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n);
static ngx_int_t ngx_registry_listing_store(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item, ngx_uint_t doubt, ngx_uint_t flags);
static void ngx_registry_listing_prune(ngx_registry_mirror_t *mirror,
    ngx_uint_t doubt, ngx_uint_t flags);
static ngx_uint_t ngx_registry_listing_spares(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t doubt);
static ngx_uint_t ngx_registry_entry_serving(ngx_registry_entry_t *entry);


ngx_int_t
ngx_registry_mirror_list(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n, ngx_uint_t flags)
{
    ngx_uint_t  i, doubt;

    /* who is serving is known only from settled verdicts */

    if (ngx_registry_mirror_settle(mirror) != NGX_OK) {
        return NGX_ERROR;
    }

    doubt = ngx_registry_listing_doubt(mirror, items, n, flags);

    if ((flags & NGX_REGISTRY_AFTER_LOSS) || mirror->outage) {
        ngx_registry_expiry_open(mirror);
    }

    mirror->listing++;
    mirror->lenient = (flags & NGX_REGISTRY_AFTER_LOSS) != 0;

    for (i = 0; i < n; i++) {
        if (!ngx_registry_mirror_marker(mirror, &items[i])
            && ngx_registry_listing_store(mirror, &items[i], doubt, flags)
               != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    ngx_registry_listing_prune(mirror, doubt, flags);

    if (flags & NGX_REGISTRY_SIBLING) {
        return NGX_OK;
    }

    mirror->listed = 1;
    mirror->outage = 0;

    ngx_registry_expiry_review(mirror);

    if (mirror->nheld == 0) {
        ngx_registry_mirror_release(mirror);

    } else if (doubt == NGX_REGISTRY_HOLD_LOSS || !mirror->holding) {
        mirror->holding = doubt;
    }

    if (mirror->holding != NGX_REGISTRY_HOLD_EMPTY) {
        mirror->from_snapshot = 0;
    }

    return NGX_OK;
}


static ngx_uint_t
ngx_registry_listing_doubt(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n, ngx_uint_t flags)
{
    ngx_uint_t  i;

    if (!ngx_registry_policy_holds(mirror->policy)) {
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


static ngx_int_t
ngx_registry_listing_store(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item, ngx_uint_t doubt, ngx_uint_t flags)
{
    ngx_registry_entry_t  *entry;

    if (item->expired || item->overdue) {
        entry = ngx_registry_entry_find(mirror, &item->key);

        if (entry) {
            ngx_registry_entry_hold(mirror, entry,
                             ngx_registry_listing_spares(mirror, entry, doubt));
        }
    }

    if (ngx_registry_entry_store(mirror, item, flags, &entry) != NGX_OK) {
        return NGX_ERROR;
    }

    entry->listing = mirror->listing;

    return NGX_OK;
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

        /* a snapshot from before any outage may be weeks old */

        if (entry->counted && !mirror->listed && !mirror->outage) {
            ngx_registry_expiry_set(mirror, entry, NGX_REGISTRY_LEASE_NEW);
        }

        if (ngx_registry_listing_spares(mirror, entry, doubt)) {
            ngx_registry_entry_hold(mirror, entry, 1);

        } else if (entry->members->row->held || !entry->counted) {
            ngx_registry_entry_miss(mirror, entry);
            ngx_registry_entry_release(mirror, entry);
            continue;
        }

        ngx_registry_entry_miss(mirror, entry);
        ngx_registry_expiry_changed(mirror, entry);
    }
}


static ngx_uint_t
ngx_registry_listing_spares(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t doubt)
{
    if (entry->members->row->held) {
        return doubt || mirror->holding == NGX_REGISTRY_HOLD_LOSS
               || mirror->holding == NGX_REGISTRY_HOLD_EXPIRY;
    }

    /* the hold that a restart has interrupted goes on */

    if (entry->members->row->doubted
        && ngx_registry_policy_holds(mirror->policy))
    {
        mirror->holding = NGX_REGISTRY_HOLD_LOSS;
        return 1;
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
