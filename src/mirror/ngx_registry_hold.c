
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>
#include <mirror/ngx_registry_session.h>


/*
 * An entry is held when its loss is doubted, and serves as if it were there.
 * Listings and the count of leases begin a hold; here is how it ends.
 */


static ngx_uint_t ngx_registry_hold_timed_out(ngx_registry_mirror_t *mirror,
    ngx_msec_t since, ngx_msec_t now);
static void ngx_registry_hold_delay(ngx_registry_mirror_t *mirror,
    ngx_msec_t *since, ngx_msec_t outage);
static ngx_uint_t ngx_registry_hold_needed(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry);
static void ngx_registry_hold_end(ngx_registry_mirror_t *mirror);


void
ngx_registry_entry_hold(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t held)
{
    ngx_registry_member_t  *member;

    if (entry->members->row->held == held) {
        return;
    }

    if (held) {
        entry->since = mirror->now;
        mirror->hold_start = mirror->now;

        if (mirror->nheld++ == 0) {
            mirror->hold_oldest = mirror->now;
        }

    } else {
        mirror->nheld--;
    }

    for (member = entry->members; member; member = member->next) {
        member->row->held = held;
        member->row->doubted = 0;

        ngx_registry_member_touch(mirror, member);
    }
}


void
ngx_registry_entry_miss(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry)
{
    ngx_registry_member_t  *member;

    if (entry->members->row->missing) {
        return;
    }

    mirror->removed++;

    for (member = entry->members; member; member = member->next) {
        member->row->missing = 1;
        ngx_registry_member_touch(mirror, member);
    }
}


void
ngx_registry_entry_release(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry)
{
    ngx_registry_row_t  *row;

    row = entry->members->row;

    if (!ngx_registry_row_lapsed(row)) {
        ngx_registry_entry_miss(mirror, entry);
    }

    if (row->missing && !entry->counted) {
        ngx_registry_entry_delete(mirror, entry);
        return;
    }

    ngx_registry_entry_hold(mirror, entry, 0);

    if (entry->counted) {
        ngx_registry_expiry_set(mirror, entry, NGX_REGISTRY_LEASE_ENDED);
    }
}


void
ngx_registry_mirror_release(ngx_registry_mirror_t *mirror)
{
    ngx_queue_t           *q, *next;
    ngx_registry_entry_t  *entry;

    for (q = ngx_queue_head(&mirror->entries); mirror->nheld; q = next) {
        next = ngx_queue_next(q);
        entry = ngx_registry_entry_of(q);

        if (entry->members->row->held) {
            ngx_registry_entry_release(mirror, entry);
        }
    }

    ngx_registry_hold_end(mirror);
}


ngx_uint_t
ngx_registry_mirror_due(ngx_registry_mirror_t *mirror, ngx_msec_t now)
{
    if (ngx_registry_expiry_over(mirror, now)) {
        return 1;
    }

    return mirror->holding
           && (mirror->hold_changed || mirror->nheld == 0
               || ngx_registry_hold_timed_out(mirror, mirror->hold_oldest,
                                              now));
}


ngx_int_t
ngx_registry_mirror_tick(ngx_registry_mirror_t *mirror)
{
    ngx_int_t              rc;
    ngx_registry_entry_t  *entry;

    if (mirror->progress.entry == NULL) {

        if (ngx_registry_expiry_over(mirror, mirror->now)) {
            ngx_registry_expiry_close(mirror);
        }

        if (!mirror->holding) {
            return NGX_OK;
        }

        mirror->hold_changed = 0;
        mirror->hold_oldest = mirror->now;
    }

    while ((rc = ngx_registry_entry_next(mirror, &entry)) == NGX_OK) {

        if (!entry->members->row->held) {
            continue;
        }

        if (!ngx_registry_hold_needed(mirror, entry)) {
            ngx_registry_entry_release(mirror, entry);

        } else if ((ngx_msec_int_t) (entry->since - mirror->hold_oldest) < 0) {
            mirror->hold_oldest = entry->since;
        }
    }

    if (rc == NGX_AGAIN) {
        return NGX_AGAIN;
    }

    if (mirror->nheld == 0) {
        ngx_registry_hold_end(mirror);
    }

    return NGX_OK;
}


/* nobody can register again in an outage, so a hold stands still in one */

static ngx_uint_t
ngx_registry_hold_timed_out(ngx_registry_mirror_t *mirror, ngx_msec_t since,
    ngx_msec_t now)
{
    if (mirror->policy->hold_healthy
        || (mirror->policy->hold && mirror->listed && mirror->outage))
    {
        return 0;
    }

    return ngx_registry_elapsed(now, since) >= mirror->policy->hold;
}


void
ngx_registry_hold_excuse(ngx_registry_mirror_t *mirror, ngx_msec_t outage)
{
    ngx_queue_t           *q;
    ngx_registry_entry_t  *entry;

    if (!mirror->outage || mirror->nheld == 0) {
        return;
    }

    ngx_registry_hold_delay(mirror, &mirror->hold_start, outage);
    ngx_registry_hold_delay(mirror, &mirror->hold_oldest, outage);

    ngx_registry_queue_each(q, &mirror->entries) {
        entry = ngx_registry_entry_of(q);

        if (entry->members->row->held) {
            ngx_registry_hold_delay(mirror, &entry->since, outage);
        }
    }
}


static void
ngx_registry_hold_delay(ngx_registry_mirror_t *mirror, ngx_msec_t *since,
    ngx_msec_t outage)
{
    *since += ngx_min(outage, ngx_registry_elapsed(mirror->now, *since));
}


static ngx_uint_t
ngx_registry_hold_needed(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry)
{
    ngx_registry_member_t  *member;

    if (ngx_registry_hold_timed_out(mirror, entry->since, mirror->now)) {
        return 0;
    }

    for (member = entry->members; member; member = member->next) {

        if (member->replaced) {
            continue;
        }

        /* once it has failed, its address may go to another service */

        if (!mirror->policy->hold_healthy
            || !ngx_registry_health_failed(member))
        {
            return 1;
        }
    }

    return 0;
}


static void
ngx_registry_hold_end(ngx_registry_mirror_t *mirror)
{
    mirror->holding = 0;

    if (mirror->listed) {
        mirror->from_snapshot = 0;
    }
}
