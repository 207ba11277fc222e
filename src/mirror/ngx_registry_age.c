
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>
#include <mirror/ngx_registry_session.h>


/*
 * A row's "fresh" is when its owner was last known to be alive, by this
 * machine's monotonic clock.  The record's own time is trusted only until
 * it has been seen to advance.
 */


/* more than any "max_age", and safe in 32-bit clock arithmetic */
#define NGX_REGISTRY_OLDEST  (1 << 30)


void
ngx_registry_age_observe(ngx_registry_mirror_t *mirror, ngx_registry_row_t *row,
    ngx_registry_row_t *old, ngx_uint_t restored)
{
    int64_t  age;

    row->fresh = mirror->now;

    if (row->heartbeat == 0) {
        return;
    }

    if (old && restored && mirror->lenient) {

        /* it served from the snapshot while it could not have written */

    } else if (old && old->heartbeat == row->heartbeat) {
        row->fresh = old->fresh;

    } else if (old == NULL || old->heartbeat == 0
               || old->heartbeat > row->heartbeat)
    {
        if (row->heartbeat < mirror->wall) {
            age = mirror->wall - ngx_max(row->heartbeat, 0);
            row->fresh -= (ngx_msec_t) ngx_min(age, NGX_REGISTRY_OLDEST);
        }
    }

    ngx_registry_age_check(mirror, row, mirror->now);
}


void
ngx_registry_age_check(ngx_registry_mirror_t *mirror, ngx_registry_row_t *row,
    ngx_msec_t now)
{
    ngx_msec_t  max_age, deadline;

    max_age = mirror->policy->max_age;

    if (max_age == 0 || row->heartbeat == 0) {
        row->aged = 0;
        return;
    }

    row->aged = (ngx_registry_elapsed(now, row->fresh) > max_age);

    if (row->aged) {
        return;
    }

    deadline = row->fresh + max_age + 1;

    if (!mirror->ageing || (ngx_msec_int_t) (deadline - mirror->deadline) < 0) {
        mirror->ageing = 1;
        mirror->deadline = deadline;
    }
}


void
ngx_registry_mirror_sweep(ngx_registry_mirror_t *mirror, ngx_msec_t contact)
{
    ngx_queue_t            *q;
    ngx_registry_member_t  *m;

    mirror->ageing = 0;

    ngx_registry_queue_each(q, &mirror->entries) {
        for (m = ngx_registry_entry_of(q)->members; m; m = m->next) {

            if (m->row->aged) {
                continue;
            }

            ngx_registry_age_check(mirror, m->row, contact);

            if (m->row->aged) {
                ngx_registry_member_touch(mirror, m);
                ngx_registry_expiry_changed(mirror, ngx_registry_entry_of(q));
            }
        }
    }
}


void
ngx_registry_mirror_excuse(ngx_registry_mirror_t *mirror, ngx_msec_t outage)
{
    ngx_msec_t              age;
    ngx_queue_t            *q;
    ngx_registry_member_t  *m;

    ngx_registry_hold_excuse(mirror, outage);

    if (!mirror->ageing) {
        return;
    }

    ngx_registry_queue_each(q, &mirror->entries) {
        for (m = ngx_registry_entry_of(q)->members; m; m = m->next) {

            if (m->row->heartbeat && !m->row->aged) {
                age = ngx_registry_elapsed(mirror->now, m->row->fresh);
                m->row->fresh += ngx_min(outage, age);

                ngx_registry_member_touch(mirror, m);
            }
        }
    }
}
