
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>
#include <mirror/ngx_registry_session.h>


/*
 * After an outage, the leases of registrants that gave up meanwhile run out,
 * though their servers are alive.  So for a while the entries from before
 * the outage are counted, and those that go are kept without serving.  When
 * more than half have gone, of the watch's or of one service's, they are held.
 *
 * The counts follow from the rows alone, so that the next watcher has them.
 */


/* for how long a registry that is back may still be resetting heartbeats */
#define NGX_REGISTRY_EXPIRY_GUESS  5000


struct ngx_registry_service_count_s {
    ngx_registry_hash_node_t       node;
    ngx_registry_count_t           count;
    ngx_registry_service_count_t  *next;
};


#define ngx_registry_count_most(count)  ((count)->gone * 2 > (count)->entries)


static ngx_uint_t ngx_registry_expiry_recent(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry);
static ngx_uint_t ngx_registry_expiry_eligible(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry);
static void ngx_registry_expiry_add(ngx_registry_mirror_t *mirror,
    ngx_registry_count_t *count, ngx_int_t entries, ngx_int_t gone);
static ngx_registry_count_t *ngx_registry_expiry_service(
    ngx_registry_mirror_t *mirror, ngx_registry_entry_t *entry);
static void ngx_registry_expiry_decide(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry);
static ngx_uint_t ngx_registry_expiry_worth(ngx_registry_entry_t *entry);


void
ngx_registry_expiry_open(ngx_registry_mirror_t *mirror)
{
    ngx_uint_t             old;
    ngx_queue_t           *q, *next;
    ngx_registry_row_t    *row;
    ngx_registry_entry_t  *entry;

    if (!ngx_registry_policy_holds(mirror->policy)) {
        return;
    }

    ngx_registry_expiry_free(mirror);

    mirror->expiry.counting = 1;
    mirror->expiry.start = mirror->now;

    for (q = ngx_queue_head(&mirror->entries); q != &mirror->entries; q = next)
    {
        next = ngx_queue_next(q);
        entry = ngx_registry_entry_of(q);
        row = entry->members->row;

        old = ngx_registry_expiry_eligible(mirror, entry)
              || ngx_registry_expiry_recent(mirror, entry);

        entry->counted = 0;
        entry->gone = 0;

        if (!old && row->missing && !row->held) {
            ngx_registry_entry_delete(mirror, entry);
            continue;
        }

        /* a permanent entry is never counted, and is not worth a rewrite */

        ngx_registry_expiry_set(mirror, entry, (old || !row->leased)
                                               ? NGX_REGISTRY_LEASE_OLD
                                               : NGX_REGISTRY_LEASE_NEW);
    }
}


/* whether it went in the count that another outage has just interrupted */

static ngx_uint_t
ngx_registry_expiry_recent(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry)
{
    if (!mirror->listed) {
        return entry->members->row->missing;
    }

    return entry->gone
           && entry->members->row->lease == NGX_REGISTRY_LEASE_OLD
           && ngx_registry_elapsed(mirror->now, entry->since)
              < NGX_REGISTRY_EXPIRY_TIME;
}


/* whether it has a lease, and would serve but for its neighbours and health */

static ngx_uint_t
ngx_registry_expiry_eligible(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry)
{
    ngx_registry_row_t     *row;
    ngx_registry_member_t  *member;

    for (member = entry->members; member; member = member->next) {
        row = member->row;

        if (row->nips
            && !ngx_registry_static_down_spares(mirror->policy->static_down,
                                                row))
        {
            continue;
        }

        if (row->leased && row->state < NGX_REGISTRY_DRAINING
            && ngx_registry_policy_row(mirror->policy, row)
               == NGX_REGISTRY_ADMITTED
            && (row->named
                || ngx_registry_policy_ip(mirror->policy,
                                          ngx_registry_row_ips(row))
                   == NGX_REGISTRY_ADMITTED))
        {
            return 1;
        }
    }

    return 0;
}


ngx_uint_t
ngx_registry_expiry_over(ngx_registry_mirror_t *mirror, ngx_msec_t now)
{
    return mirror->expiry.counting
           && (!ngx_registry_policy_holds(mirror->policy)
               || ngx_registry_elapsed(now, mirror->expiry.start)
                  >= NGX_REGISTRY_EXPIRY_TIME);
}


ngx_uint_t
ngx_registry_mirror_leased(ngx_registry_mirror_t *mirror)
{
    ngx_queue_t  *q;

    ngx_registry_queue_each(q, &mirror->entries) {
        if (ngx_registry_entry_of(q)->members->row->leased) {
            return 1;
        }
    }

    return 0;
}


void
ngx_registry_expiry_close(ngx_registry_mirror_t *mirror)
{
    ngx_queue_t           *q, *next;
    ngx_registry_row_t    *row;
    ngx_registry_entry_t  *entry;

    ngx_registry_expiry_free(mirror);

    for (q = ngx_queue_head(&mirror->entries); q != &mirror->entries; q = next)
    {
        next = ngx_queue_next(q);
        entry = ngx_registry_entry_of(q);
        row = entry->members->row;

        entry->counted = 0;
        entry->gone = 0;

        if (row->missing && !row->held) {
            ngx_registry_entry_delete(mirror, entry);
        }
    }
}


void
ngx_registry_expiry_free(ngx_registry_mirror_t *mirror)
{
    ngx_registry_service_count_t  *service, *next;

    for (service = mirror->expiry.list; service; service = next) {
        next = service->next;
        ngx_free(service);
    }

    ngx_registry_hash_free(&mirror->expiry.services);
    ngx_memzero(&mirror->expiry, sizeof(ngx_registry_expiry_t));
}


void
ngx_registry_expiry_stored(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t renewed)
{
    ngx_uint_t  lease;

    if (!mirror->expiry.counting) {
        return;
    }

    lease = entry->members->row->lease;

    /* nothing tells how old the leases of the very first listing are */

    if (!entry->counted) {
        lease = (!mirror->listed && ngx_registry_expiry_eligible(mirror, entry))
                ? NGX_REGISTRY_LEASE_OLD : NGX_REGISTRY_LEASE_NEW;

    } else if (renewed && mirror->listed) {
        lease = NGX_REGISTRY_LEASE_ENDED;
    }

    ngx_registry_expiry_set(mirror, entry, lease);
    ngx_registry_expiry_changed(mirror, entry);
}


/* the entry is marked as expired, with the record that it had while alive */

ngx_int_t
ngx_registry_expiry_overdue(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t guessed)
{
    ngx_registry_row_t     *row;
    ngx_registry_member_t  *member;

    row = entry->members->row;

    if (!row->held
        && (!entry->counted || row->lease != NGX_REGISTRY_LEASE_OLD
            || row->state >= NGX_REGISTRY_DRAINING))
    {
        return NGX_DECLINED;
    }

    if (guessed && !row->held && !row->expired
        && ngx_registry_elapsed(mirror->now, mirror->expiry.start)
           >= NGX_REGISTRY_EXPIRY_GUESS)
    {
        return NGX_DECLINED;
    }

    if (row->missing || !row->expired) {
        mirror->added += row->missing;
        mirror->updated += !row->missing;

        for (member = entry->members; member; member = member->next) {
            member->row->missing = 0;
            member->row->expired = 1;

            ngx_registry_member_touch(mirror, member);
        }
    }

    entry->digest = 0;

    ngx_registry_expiry_changed(mirror, entry);

    return NGX_OK;
}


void
ngx_registry_expiry_changed(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry)
{
    ngx_registry_row_t  *row;

    if (!entry->counted) {
        return;
    }

    row = entry->members->row;

    if (!row->held && !entry->gone) {
        entry->since = mirror->now;
    }

    ngx_registry_expiry_set(mirror, entry, row->lease);
    ngx_registry_expiry_decide(mirror, entry);
}


void
ngx_registry_expiry_set(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t lease)
{
    ngx_int_t               counted, gone;
    ngx_registry_row_t     *row;
    ngx_registry_member_t  *member;

    for (member = entry->members; member; member = member->next) {
        if (member->row->lease != lease) {
            member->row->lease = lease;
            ngx_registry_member_touch(mirror, member);
        }
    }

    row = entry->members->row;

    gone = (lease == NGX_REGISTRY_LEASE_ENDED);
    counted = gone || (lease == NGX_REGISTRY_LEASE_OLD && row->leased);
    gone |= (counted && ngx_registry_row_lapsed(row));

    if (counted == entry->counted && gone == entry->gone) {
        return;
    }

    ngx_registry_expiry_add(mirror, &mirror->expiry.count,
                            counted - entry->counted, gone - entry->gone);

    ngx_registry_expiry_add(mirror, ngx_registry_expiry_service(mirror, entry),
                            counted - entry->counted, gone - entry->gone);

    entry->counted = counted;
    entry->gone = gone;
}


static void
ngx_registry_expiry_add(ngx_registry_mirror_t *mirror,
    ngx_registry_count_t *count, ngx_int_t entries, ngx_int_t gone)
{
    ngx_uint_t  most;

    if (count == NULL) {
        return;
    }

    most = ngx_registry_count_most(count);

    count->entries += entries;
    count->gone += gone;

    if (!most && ngx_registry_count_most(count)) {
        mirror->expiry.tipped = 1;
    }
}


/* once memory has failed, only the watch's own count is kept */

static ngx_registry_count_t *
ngx_registry_expiry_service(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry)
{
    uint64_t                       hash;
    ngx_str_t                      name;
    ngx_registry_expiry_t         *expiry;
    ngx_registry_service_count_t  *service;

    expiry = &mirror->expiry;

    if (!mirror->policy->select || expiry->no_memory) {
        return NULL;
    }

    name = ngx_registry_row_service(entry->members->row);
    hash = ngx_registry_hash_bytes(name.data, name.len, 0);

    service = (ngx_registry_service_count_t *)
                  ngx_registry_hash_first(&expiry->services, hash);

    if (service) {
        return &service->count;
    }

    service = calloc(1, sizeof(ngx_registry_service_count_t));

    if (service == NULL
        || ngx_registry_hash_insert(&expiry->services, &service->node, hash)
           != NGX_OK)
    {
        ngx_free(service);
        expiry->no_memory = 1;
        return NULL;
    }

    service->next = expiry->list;
    expiry->list = service;

    return &service->count;
}


void
ngx_registry_expiry_review(ngx_registry_mirror_t *mirror)
{
    ngx_queue_t  *q;

    if (!mirror->expiry.tipped) {
        return;
    }

    mirror->expiry.tipped = 0;

    ngx_registry_queue_each(q, &mirror->entries) {
        ngx_registry_expiry_decide(mirror, ngx_registry_entry_of(q));
    }
}


static void
ngx_registry_expiry_decide(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry)
{
    ngx_registry_row_t    *row;
    ngx_registry_count_t  *service;

    row = entry->members->row;

    if (!entry->gone || row->lease != NGX_REGISTRY_LEASE_OLD) {
        return;
    }

    if (!row->held && !ngx_registry_expiry_worth(entry)) {
        ngx_registry_expiry_set(mirror, entry, NGX_REGISTRY_LEASE_ENDED);
        return;
    }

    if (!ngx_registry_count_most(&mirror->expiry.count)) {
        service = ngx_registry_expiry_service(mirror, entry);

        if (service == NULL || !ngx_registry_count_most(service)) {
            return;
        }
    }

    ngx_registry_entry_hold(mirror, entry, 1);

    /* unlike that of an empty listing, it outlasts the first one back */

    if (mirror->holding != NGX_REGISTRY_HOLD_LOSS) {
        mirror->holding = NGX_REGISTRY_HOLD_EXPIRY;
    }
}


/* it is not if it said that it would go, or is back under another key */

static ngx_uint_t
ngx_registry_expiry_worth(ngx_registry_entry_t *entry)
{
    ngx_registry_member_t  *member;

    for (member = entry->members; member; member = member->next) {
        if (member->row->fault == NGX_REGISTRY_ADMITTED
            && member->row->state < NGX_REGISTRY_DRAINING
            && !member->replaced && !ngx_registry_group_taken(member))
        {
            return 1;
        }
    }

    return 0;
}
