
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>
#include <mirror/ngx_registry_session.h>


/*
 * A watch that an edit has made borrows the members of the one that it
 * replaces, until it has its own.  They belong to no entry, so listings,
 * events and snapshots never meet them; but they are checked, their names are
 * resolved, and they yield their address to an entry that claims it.
 */


ngx_int_t
ngx_registry_mirror_borrow(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row)
{
    ngx_registry_row_t     *copy;
    ngx_registry_member_t  *member;

    copy = malloc(ngx_registry_row_size(row));
    if (copy == NULL) {
        return NGX_ERROR;
    }

    ngx_memcpy(copy, row, ngx_registry_row_size(row));

    copy->borrowed = 1;
    copy->held = 1;
    copy->missing = 0;

    member = ngx_registry_member_new(mirror, copy);
    if (member == NULL) {
        return NGX_ERROR;
    }

    /* its key may lie below another path */

    if (mirror->policy->select && row->service_len) {
        copy->service_start = row->service_start;
        copy->service_len = row->service_len;
    }

    member->adopted = 1;
    member->next = mirror->borrowed;

    mirror->borrowed = member;
    mirror->nmembers++;

    ngx_registry_member_touch(mirror, member);

    return NGX_OK;
}


ngx_uint_t
ngx_registry_mirror_borrow_over(ngx_registry_mirror_t *mirror, ngx_msec_t now)
{
    if (mirror->borrowed == NULL) {
        return 0;
    }

    /*
     * Its own entries cannot serve before their first lookups and checks.
     * Those of a table that never became ready may be only a part of them.
     */

    if ((mirror->keys.count || mirror->policy->rules) && mirror->pending == 0
        && (mirror->listed || mirror->from_snapshot))
    {
        return 1;
    }

    return !mirror->policy->hold_healthy
           && ngx_registry_elapsed(now, mirror->borrow_start)
              >= mirror->policy->hold;
}


ngx_uint_t
ngx_registry_mirror_give_back(ngx_registry_mirror_t *mirror, ngx_uint_t all)
{
    ngx_uint_t              n;
    ngx_registry_member_t  *member, **link;

    if (!all && !mirror->policy->hold_healthy) {
        return 0;
    }

    n = 0;
    link = &mirror->borrowed;

    while (*link) {
        member = *link;

        if (all || ngx_registry_health_failed(member)) {
            *link = member->next;
            ngx_registry_member_retire(mirror, member);
            n++;

        } else {
            link = &member->next;
        }
    }

    return n;
}
