
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>


typedef struct {
    ngx_registry_item_t  *items;
    ngx_uint_t            n;
    ngx_uint_t            flags;
} ngx_registry_listing_t;


typedef ngx_int_t (*ngx_registry_listing_stage_pt)(
    ngx_registry_mirror_t *mirror, ngx_registry_listing_t *listing);


static ngx_int_t ngx_registry_listing_begin(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing);
static ngx_int_t ngx_registry_listing_mark(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing);
static ngx_int_t ngx_registry_listing_doubt(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing);
static ngx_uint_t ngx_registry_listing_empty(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing);
static ngx_int_t ngx_registry_listing_items(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing);
static ngx_int_t ngx_registry_listing_store(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item, ngx_uint_t doubt, ngx_uint_t flags);
static ngx_int_t ngx_registry_listing_prune(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing);
static ngx_uint_t ngx_registry_listing_spares(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t doubt);
static ngx_uint_t ngx_registry_entry_serving(ngx_registry_entry_t *entry);


static const ngx_registry_listing_stage_pt  ngx_registry_listing_stages[] = {
    ngx_registry_listing_begin,
    ngx_registry_listing_mark,
    ngx_registry_listing_doubt,
    ngx_registry_listing_items,
    ngx_registry_listing_prune,
    NULL
};


/* a snapshot may be old, so that most of it is gone proves nothing */

#define ngx_registry_listing_suspect(mirror, listing)                         \
    (((listing)->flags & NGX_REGISTRY_AFTER_LOSS) && !(mirror)->from_snapshot \
     && ngx_registry_policy_holds((mirror)->policy))


ngx_int_t
ngx_registry_mirror_list(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n, ngx_uint_t flags)
{
    ngx_int_t                 rc;
    ngx_uint_t                doubt;
    ngx_registry_listing_t    listing;
    ngx_registry_progress_t  *progress;

    listing.items = items;
    listing.n = n;
    listing.flags = flags;

    progress = &mirror->progress;
    rc = NGX_OK;

    while (rc == NGX_OK && ngx_registry_listing_stages[progress->listing]) {
        rc = ngx_registry_listing_stages[progress->listing](mirror, &listing);

        if (rc == NGX_AGAIN) {
            return NGX_AGAIN;
        }

        progress->listing++;
        progress->item = 0;
    }

    progress->listing = 0;

    if (rc != NGX_OK) {
        return NGX_ERROR;
    }

    doubt = progress->doubt;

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


static ngx_int_t
ngx_registry_listing_begin(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing)
{
    mirror->listing++;

    mirror->progress.serving = 0;
    mirror->progress.lost = 0;

    /* who is serving is known only from settled verdicts */

    return ngx_registry_mirror_settle(mirror);
}


/* marks the entries that a listing after lost contact has alive */

static ngx_int_t
ngx_registry_listing_mark(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing)
{
    ngx_registry_item_t   *item;
    ngx_registry_entry_t  *entry;

    if (!ngx_registry_listing_suspect(mirror, listing)) {
        return NGX_OK;
    }

    while (mirror->progress.item < listing->n) {

        if (mirror->budget-- <= 0) {
            return NGX_AGAIN;
        }

        item = &listing->items[mirror->progress.item++];
        entry = ngx_registry_entry_find(mirror, &item->key);

        if (entry && !item->expired) {
            entry->listing = mirror->listing;
        }
    }

    return NGX_OK;
}


/* it is doubted if it lacks more than half of the serving keys, or is empty */

static ngx_int_t
ngx_registry_listing_doubt(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing)
{
    ngx_int_t                 rc;
    ngx_registry_entry_t     *entry;
    ngx_registry_progress_t  *progress;

    progress = &mirror->progress;

    if (ngx_registry_listing_suspect(mirror, listing)) {

        while ((rc = ngx_registry_entry_next(mirror, &entry)) == NGX_OK) {
            if (ngx_registry_entry_serving(entry)) {
                progress->serving++;
                progress->lost += (entry->listing != mirror->listing);
            }
        }

        if (rc == NGX_AGAIN) {
            return NGX_AGAIN;
        }
    }

    progress->doubt = 0;

    if (progress->lost * 2 > progress->serving) {
        progress->doubt = NGX_REGISTRY_HOLD_LOSS;

    } else if (ngx_registry_policy_holds(mirror->policy)
               && ngx_registry_listing_empty(mirror, listing))
    {
        progress->doubt = NGX_REGISTRY_HOLD_EMPTY;
    }

    if ((listing->flags & NGX_REGISTRY_AFTER_LOSS) || mirror->outage) {
        ngx_registry_expiry_open(mirror);
    }

    mirror->listing++;
    mirror->lenient = (listing->flags & NGX_REGISTRY_AFTER_LOSS) != 0;

    return NGX_OK;
}


static ngx_uint_t
ngx_registry_listing_empty(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing)
{
    ngx_uint_t  i;

    /* to have no rules is normal: only a time without contact casts doubt */

    if (mirror->policy->rules && !(listing->flags & NGX_REGISTRY_AFTER_LOSS)
        && !mirror->from_snapshot && !mirror->holding)
    {
        return 0;
    }

    for (i = 0; i < listing->n; i++) {
        if (!ngx_registry_mirror_marker(mirror, &listing->items[i])) {
            return 0;
        }
    }

    return 1;
}


static ngx_int_t
ngx_registry_listing_items(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing)
{
    ngx_registry_item_t  *item;

    while (mirror->progress.item < listing->n) {

        if (mirror->budget <= 0) {
            return NGX_AGAIN;
        }

        item = &listing->items[mirror->progress.item++];

        mirror->budget -= ngx_registry_store_cost(item->value.len);

        if (!ngx_registry_mirror_marker(mirror, item)
            && ngx_registry_listing_store(mirror, item, mirror->progress.doubt,
                                          listing->flags)
               != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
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


static ngx_int_t
ngx_registry_listing_prune(ngx_registry_mirror_t *mirror,
    ngx_registry_listing_t *listing)
{
    ngx_int_t              rc;
    ngx_uint_t             sibling, doubt;
    ngx_registry_entry_t  *entry;

    sibling = (listing->flags & NGX_REGISTRY_SIBLING) != 0;
    doubt = mirror->progress.doubt;

    while ((rc = ngx_registry_entry_next(mirror, &entry)) == NGX_OK) {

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

    return (rc == NGX_DONE) ? NGX_OK : NGX_AGAIN;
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
