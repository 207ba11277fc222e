
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>


/*
 * A touched member is first judged alone.  Then each address goes to one of
 * the members that claim it, or everything to the leader.  Only then is
 * a verdict final, and told.
 */


#define NGX_REGISTRY_SETTLED     0
#define NGX_REGISTRY_JUDGING     1
#define NGX_REGISTRY_CONCLUDING  2


static ngx_int_t ngx_registry_settle_alone(ngx_registry_mirror_t *mirror);
static ngx_int_t ngx_registry_settle_together(ngx_registry_mirror_t *mirror);
static void ngx_registry_members_touch(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
static ngx_int_t ngx_registry_judge(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
static ngx_int_t ngx_registry_judge_name(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
static ngx_registry_reason_e ngx_registry_choose(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
static void ngx_registry_conclude(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
static void ngx_registry_tell(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
static void ngx_registry_warn_permanent(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);


#define ngx_registry_spared(m, member)                                        \
    ngx_registry_static_down_spares((m)->policy->static_down, (member)->row)


/* a member that is touched between two slices goes through every step again */

ngx_int_t
ngx_registry_mirror_settle(ngx_registry_mirror_t *mirror)
{
    ngx_int_t                 rc;
    ngx_queue_t              *q;
    ngx_registry_member_t    *member;
    ngx_registry_progress_t  *progress;

    progress = &mirror->progress;

    if (progress->settling == NGX_REGISTRY_SETTLED) {
        progress->settling = NGX_REGISTRY_JUDGING;
        progress->nephemeral = mirror->nephemeral;

        ngx_registry_expiry_review(mirror);
    }

    rc = ngx_registry_settle_alone(mirror);

    if (rc == NGX_AGAIN || ngx_registry_settle_together(mirror) == NGX_AGAIN) {
        return NGX_AGAIN;
    }

    while (!ngx_queue_empty(&mirror->tallied)) {

        if (mirror->budget-- <= 0) {
            return NGX_AGAIN;
        }

        member = ngx_registry_member_of(ngx_queue_head(&mirror->tallied));

        ngx_registry_conclude(mirror, member);
        ngx_registry_member_move(member, &mirror->changed);
    }

    if (progress->nephemeral == 0 && mirror->nephemeral) {
        ngx_registry_queue_each(q, &mirror->entries) {
            ngx_registry_warn_permanent(mirror,
                                        ngx_registry_entry_of(q)->members);
        }
    }

    progress->settling = NGX_REGISTRY_SETTLED;

    return rc;
}


static ngx_int_t
ngx_registry_settle_alone(ngx_registry_mirror_t *mirror)
{
    ngx_registry_member_t  *member;

    while (!ngx_queue_empty(&mirror->touched)) {

        if (mirror->budget-- <= 0) {
            return NGX_AGAIN;
        }

        mirror->progress.settling = NGX_REGISTRY_JUDGING;

        member = ngx_registry_member_of(ngx_queue_head(&mirror->touched));

        if (ngx_registry_judge(mirror, member) != NGX_OK) {
            return NGX_ERROR;
        }

        member->touched = 0;
        ngx_registry_member_move(member, &mirror->judged);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_settle_together(ngx_registry_mirror_t *mirror)
{
    ngx_registry_member_t  *member;

    ngx_registry_names_prune(mirror);

    if (!mirror->policy->leader) {

        if (ngx_registry_groups_decide(mirror, &mirror->judged) == NGX_AGAIN) {
            return NGX_AGAIN;
        }

    } else if (mirror->progress.settling == NGX_REGISTRY_JUDGING) {
        member = ngx_registry_leader_find(mirror);

        if (member != mirror->leader) {
            ngx_registry_member_judged(mirror->leader, &mirror->judged);
            ngx_registry_member_judged(member, &mirror->judged);
            mirror->leader = member;
        }
    }

    mirror->progress.settling = NGX_REGISTRY_CONCLUDING;

    while (!ngx_queue_empty(&mirror->judged)) {

        if (mirror->budget-- <= 0) {
            return NGX_AGAIN;
        }

        member = ngx_registry_member_of(ngx_queue_head(&mirror->judged));

        if (mirror->tallies) {
            ngx_registry_health_count(mirror, member,
                   ngx_registry_choose(mirror, member) == NGX_REGISTRY_ADMITTED
                   && ngx_registry_mirror_rules_spare(mirror, member->row,
                                          ngx_registry_spared(mirror, member)));
        }

        ngx_registry_member_move(member, &mirror->tallied);
    }

    ngx_registry_health_review(mirror, &mirror->tallied);

    return NGX_OK;
}


void
ngx_registry_mirror_rejudge(ngx_registry_mirror_t *mirror)
{
    ngx_queue_t  *q;

    ngx_registry_queue_each(q, &mirror->entries) {
        ngx_registry_members_touch(mirror, ngx_registry_entry_of(q)->members);
    }

    ngx_registry_members_touch(mirror, mirror->borrowed);
}


static void
ngx_registry_members_touch(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    for ( /* void */ ; member; member = member->next) {
        ngx_registry_member_touch(mirror, member);
    }
}


ngx_uint_t
ngx_registry_mirror_rules_spare(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row, uint64_t mask)
{
    ngx_uint_t             i;
    ngx_registry_ruling_t  ruling;

    for (i = 0; i < row->nips; i++) {

        if ((mask >> i) & 1) {
            ngx_registry_rules_apply(mirror->rules, row,
                                     &ngx_registry_row_ips(row)[i], &ruling);

            if (ruling.state < NGX_REGISTRY_DRAINING) {
                return 1;
            }
        }
    }

    return 0;
}


void
ngx_registry_member_touch(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    member->touched = 1;
    ngx_registry_member_move(member, &mirror->touched);
}


void
ngx_registry_member_judged(ngx_registry_member_t *member, ngx_queue_t *judged)
{
    if (member && !member->touched) {
        ngx_registry_member_move(member, judged);
    }
}


static ngx_int_t
ngx_registry_judge(ngx_registry_mirror_t *mirror, ngx_registry_member_t *member)
{
    ngx_registry_row_t     *row;
    ngx_registry_policy_t  *policy;

    row = member->row;
    policy = mirror->policy;

    row->preference = ngx_registry_policy_preference(policy, row);
    member->own = (u_char) ngx_registry_policy_row(policy, row);

    /* an entry of rules has no address to be judged, or contested */

    if (policy->rules) {
        return NGX_OK;
    }

    if (row->named) {
        if (ngx_registry_judge_name(mirror, member) != NGX_OK) {
            return NGX_ERROR;
        }

    } else if (member->own == NGX_REGISTRY_ADMITTED) {
        member->own = (u_char) ngx_registry_policy_ip(policy,
                                                    ngx_registry_row_ips(row));
    }

    if (ngx_registry_health_judge(mirror, member) != NGX_OK) {
        return NGX_ERROR;
    }

    member->adopted = 0;

    mirror->nephemeral -= member->counted;
    member->counted = (member->own == NGX_REGISTRY_ADMITTED
                       && member->row->ephemeral && !member->row->borrowed);
    mirror->nephemeral += member->counted;

    if (policy->leader
        || (member->own != NGX_REGISTRY_ADMITTED
            && member->own != NGX_REGISTRY_STALE))
    {
        ngx_registry_group_leave(mirror, member);
        return NGX_OK;
    }

    return ngx_registry_group_join(mirror, member);
}


/* leaves in the row those addresses of its name that are allowed */

static ngx_int_t
ngx_registry_judge_name(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    ngx_str_t               key, host, meta;
    ngx_uint_t              i, n, max;
    ngx_registry_ip_t       ips[NGX_REGISTRY_MAX_IPS];
    ngx_registry_row_t     *row;
    ngx_registry_name_t    *name;
    ngx_registry_reason_e   reason;

    if (member->own != NGX_REGISTRY_ADMITTED && member->name == NULL) {
        return NGX_OK;
    }

    if (ngx_registry_name_attach(mirror, member) != NGX_OK) {
        return NGX_ERROR;
    }

    name = member->name;
    max = mirror->policy->leader ? 1 : NGX_REGISTRY_MAX_IPS;
    reason = NGX_REGISTRY_UNRESOLVABLE;
    n = 0;

    for (i = 0; i < name->nips && n < max; i++) {
        reason = ngx_registry_policy_ip(mirror->policy, &name->ips[i]);

        if (reason == NGX_REGISTRY_ADMITTED) {
            ips[n++] = name->ips[i];
        }
    }

    if (n == 0 && member->own == NGX_REGISTRY_ADMITTED) {
        member->own = (u_char) reason;
    }

    key = ngx_registry_row_key(member->row);
    host = ngx_registry_row_host(member->row);
    meta = ngx_registry_row_meta(member->row);

    row = ngx_registry_row_create(member->row, ips, n, &key, &host, &meta);
    if (row == NULL) {
        return NGX_ERROR;
    }

    ngx_free(member->row);
    member->row = row;

    return NGX_OK;
}


/* the verdict on a member among its neighbours, health aside */

static ngx_registry_reason_e
ngx_registry_choose(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    if (member->own != NGX_REGISTRY_ADMITTED || mirror->policy->rules) {
        return member->own;
    }

    if (mirror->policy->leader) {
        return (member == mirror->leader) ? NGX_REGISTRY_ADMITTED
                                          : NGX_REGISTRY_NOT_LEADER;
    }

    return ngx_registry_group_won(member) ? NGX_REGISTRY_ADMITTED
                                          : NGX_REGISTRY_SUPERSEDED;
}


static void
ngx_registry_conclude(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    ngx_registry_row_t  *row;

    row = member->row;
    row->reason = (u_char) ngx_registry_choose(mirror, member);

    if (row->reason == NGX_REGISTRY_ADMITTED
        && !ngx_registry_health_admits(mirror, member))
    {
        row->reason = NGX_REGISTRY_CHECK_FAILED;
    }

    /* it comes last, so a reader without that line may admit the row */

    if (row->reason == NGX_REGISTRY_ADMITTED
        && !ngx_registry_spared(mirror, member))
    {
        row->reason = NGX_REGISTRY_STATIC_DOWN;
    }

    /* the log has the number of borrowed members, and rules one by one */

    if (row->borrowed || mirror->policy->rules) {
        return;
    }

    /* nothing is held against a member before the first answer about it */

    if ((row->reason == NGX_REGISTRY_UNRESOLVABLE && member->name
         && member->name->pending)
        || (row->reason == NGX_REGISTRY_CHECK_FAILED && member->unchecked))
    {
        return;
    }

    ngx_registry_tell(mirror, member);

    if (mirror->nephemeral) {
        ngx_registry_warn_permanent(mirror, member);
    }
}


static void
ngx_registry_tell(ngx_registry_mirror_t *mirror, ngx_registry_member_t *member)
{
    ngx_uint_t           was_admitted;
    ngx_registry_row_t  *row;

    row = member->row;
    was_admitted = member->told && member->told_reason == NGX_REGISTRY_ADMITTED;

    if (ngx_registry_row_dormant(row)) {

        if (was_admitted) {
            mirror->hooks->report(mirror, row, NGX_REGISTRY_LEFT);
        }

    } else if (row->reason != NGX_REGISTRY_ADMITTED) {

        if (!member->told || member->told_reason != row->reason) {
            mirror->hooks->report(mirror, row, NGX_REGISTRY_EXCLUDED);
        }

    } else if (!was_admitted) {
        row->since = (member->founder && !member->told) ? 0 : mirror->now;
        mirror->hooks->report(mirror, row, NGX_REGISTRY_JOINED);

    } else if (member->told_state != row->state) {

        if (member->told_state >= NGX_REGISTRY_DRAINING) {
            row->since = mirror->now;
        }

        mirror->hooks->report(mirror, row, NGX_REGISTRY_RESTATED);
    }

    member->told = 1;
    member->told_reason = row->reason;
    member->told_state = row->state;
}


static void
ngx_registry_warn_permanent(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    if (member->row->ephemeral) {
        member->warned = 0;

    } else if (!member->warned && member->own == NGX_REGISTRY_ADMITTED) {
        member->warned = 1;
        mirror->hooks->report(mirror, member->row, NGX_REGISTRY_PERMANENT);
    }
}
