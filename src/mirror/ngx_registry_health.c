
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>


/*
 * Health belongs to a target, a socket address, rather than to a member: it
 * passes from a key to its successor, and a name has it for each address.
 */


struct ngx_registry_use_s {
    ngx_queue_t             queue;
    ngx_registry_target_t  *target;
    ngx_registry_member_t  *member;    /* NULL once it has left */
};


/* the members of one service that keep "fail_open" shut */

typedef struct {
    ngx_registry_hash_node_t  node;
    ngx_uint_t                count;
} ngx_registry_tally_t;


static ngx_registry_target_t *ngx_registry_target_get(
    ngx_registry_mirror_t *mirror, ngx_registry_member_t *member,
    ngx_registry_ip_t *ip);
static void ngx_registry_uses_free(ngx_registry_use_t *uses, ngx_uint_t n);
static void ngx_registry_health_apply(ngx_registry_member_t *member);
static ngx_registry_tally_t *ngx_registry_tally_find(
    ngx_registry_mirror_t *mirror, ngx_registry_row_t *row, uint64_t *hash);
static void ngx_registry_health_reopen(ngx_registry_member_t *member,
    ngx_queue_t *judged);


ngx_int_t
ngx_registry_health_judge(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    ngx_uint_t           i, n;
    ngx_registry_use_t  *uses;

    mirror->hold_changed |= (member->row->held && mirror->policy->hold_healthy);

    if (mirror->tallies == NULL || member->own != NGX_REGISTRY_ADMITTED) {
        ngx_registry_health_free(member);

        member->row->failing = 0;
        member->row->cause_units = 0;
        member->unchecked = 0;

        return NGX_OK;
    }

    n = member->row->nips;

    uses = malloc(n * sizeof(ngx_registry_use_t));
    if (uses == NULL) {
        return NGX_ERROR;
    }

    for (i = 0; i < n; i++) {
        uses[i].member = member;
        uses[i].target = ngx_registry_target_get(mirror, member,
                                        &ngx_registry_row_ips(member->row)[i]);
        if (uses[i].target == NULL) {
            ngx_registry_uses_free(uses, i);
            return NGX_ERROR;
        }

        ngx_queue_insert_tail(&uses[i].target->uses, &uses[i].queue);
    }

    ngx_registry_health_free(member);

    member->uses = uses;
    member->nuses = (u_char) n;

    ngx_registry_health_apply(member);

    return NGX_OK;
}


static ngx_registry_target_t *
ngx_registry_target_get(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member, ngx_registry_ip_t *ip)
{
    uint64_t                   hash;
    ngx_str_t                  host, cause;
    ngx_registry_row_t        *row;
    ngx_registry_target_t     *target;
    ngx_registry_hash_node_t  *node;

    row = member->row;
    host = ngx_registry_row_host(row);
    hash = ngx_registry_hash_bytes(ip, sizeof(ngx_registry_ip_t), row->port);

    for (node = ngx_registry_hash_first(&mirror->targets, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        target = ngx_registry_container(node, ngx_registry_target_t, node);

        if (target->port == row->port
            && ngx_memcmp(&target->ip, ip, sizeof(ngx_registry_ip_t)) == 0
            && ngx_registry_str_eq(&target->host, &host))
        {
            return target;
        }
    }

    target = calloc(1, sizeof(ngx_registry_target_t) + host.len + 1);
    if (target == NULL) {
        return NULL;
    }

    target->mirror = mirror;
    target->ip = *ip;
    target->port = (in_port_t) row->port;
    target->host.data = (u_char *) (target + 1);
    target->host.len = host.len;
    target->named = row->named;

    ngx_memcpy(target->host.data, host.data, host.len);
    ngx_queue_init(&target->uses);

    if (member->adopted) {
        target->health = row->failing ? NGX_REGISTRY_FAILING
                                      : NGX_REGISTRY_PASSING;
    }

    if (ngx_registry_hash_insert(&mirror->targets, &target->node, hash)
        != NGX_OK)
    {
        ngx_free(target);
        return NULL;
    }

    if (mirror->hooks->target_added(target) != NGX_OK) {
        ngx_registry_hash_remove(&mirror->targets, &target->node);
        ngx_free(target);
        return NULL;
    }

    mirror->pending += (target->health == NGX_REGISTRY_UNCHECKED);

    if (target->health == NGX_REGISTRY_FAILING) {
        cause = ngx_registry_row_cause(row);
        ngx_registry_target_set_cause(target, &cause);
    }

    return target;
}


void
ngx_registry_target_set_cause(ngx_registry_target_t *target, ngx_str_t *cause)
{
    ngx_free(target->cause.data);

    target->cause.data = cause->len ? malloc(cause->len) : NULL;
    target->cause.len = 0;

    if (target->cause.data) {
        ngx_memcpy(target->cause.data, cause->data, cause->len);
        target->cause.len = cause->len;
    }
}


/* if any of its addresses pass, only those stay in the row */

static void
ngx_registry_health_apply(ngx_registry_member_t *member)
{
    ngx_uint_t              i, n;
    ngx_registry_ip_t      *ips;
    ngx_registry_row_t     *row;
    ngx_registry_target_t  *target;

    row = member->row;
    ips = ngx_registry_row_ips(row);

    member->unchecked = 0;

    for (i = 0, n = 0; i < member->nuses; i++) {
        target = member->uses[i].target;

        if (target->health == NGX_REGISTRY_PASSING) {
            ips[n++] = target->ip;

        } else if (target->health == NGX_REGISTRY_UNCHECKED) {
            member->unchecked = 1;
        }
    }

    row->failing = (n == 0);
    row->cause_units = 0;

    if (n) {
        ngx_memmove(&ips[n], &ips[row->nips],
                    row->key_len + row->host_len + row->meta_len);

        row->nips = (u_char) n;
        member->unchecked = 0;

        return;
    }

    for (i = 0; i < member->nuses && member->row->cause_units == 0; i++) {
        member->row = ngx_registry_row_set_cause(member->row,
                                               &member->uses[i].target->cause);
    }
}


/* its targets outlast the batch, in which a successor may take them over */

void
ngx_registry_health_retire(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    ngx_uint_t  i;

    for (i = 0; i < member->nuses; i++) {
        member->uses[i].member = NULL;
    }

    ngx_registry_health_count(mirror, member, 0);
}


void
ngx_registry_health_free(ngx_registry_member_t *member)
{
    ngx_registry_uses_free(member->uses, member->nuses);

    member->uses = NULL;
    member->nuses = 0;
}


static void
ngx_registry_uses_free(ngx_registry_use_t *uses, ngx_uint_t n)
{
    ngx_registry_mirror_t  *mirror;
    ngx_registry_target_t  *target;

    while (n--) {
        target = uses[n].target;
        mirror = target->mirror;

        ngx_queue_remove(&uses[n].queue);

        if (ngx_queue_empty(&target->uses)) {
            mirror->pending -= (target->health == NGX_REGISTRY_UNCHECKED);
            mirror->hooks->target_removed(target);

            ngx_registry_hash_remove(&mirror->targets, &target->node);
            ngx_free(target->cause.data);
            ngx_free(target);
        }
    }

    ngx_free(uses);
}


void
ngx_registry_mirror_checked(ngx_registry_target_t *target, ngx_uint_t health)
{
    ngx_queue_t         *q;
    ngx_registry_use_t  *use;

    target->mirror->pending -= (target->health == NGX_REGISTRY_UNCHECKED);
    target->health = health;

    ngx_registry_queue_each(q, &target->uses) {
        use = ngx_registry_container(q, ngx_registry_use_t, queue);

        if (use->member) {
            ngx_registry_member_touch(target->mirror, use->member);
        }
    }
}


/*
 * A member keeps "fail_open" shut if it would serve and passes.  So does one
 * of the first listing whose first check is under way: it may be about to.
 */

void
ngx_registry_health_count(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member, ngx_uint_t chosen)
{
    uint64_t               hash;
    ngx_uint_t             hopeful;
    ngx_registry_row_t    *row;
    ngx_registry_tally_t  *tally;

    row = member->row;

    hopeful = chosen && mirror->policy->fail_open
              && row->state < NGX_REGISTRY_DRAINING
              && (!row->failing || (member->unchecked && member->founder));

    if (hopeful == member->hopeful) {
        return;
    }

    tally = ngx_registry_tally_find(mirror, row, &hash);

    if (tally == NULL) {
        tally = calloc(1, sizeof(ngx_registry_tally_t));

        if (tally == NULL
            || ngx_registry_hash_insert(&mirror->tallies->services,
                                        &tally->node, hash)
               != NGX_OK)
        {
            ngx_free(tally);
            return;
        }

        mirror->tallies->serial++;
    }

    member->hopeful = hopeful;

    if (hopeful) {
        tally->count++;

    } else if (--tally->count == 0) {
        ngx_registry_hash_remove(&mirror->tallies->services, &tally->node);
        ngx_free(tally);

        mirror->tallies->serial++;
    }
}


ngx_uint_t
ngx_registry_health_admits(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    uint64_t  hash;

    return !member->row->failing
           || (mirror->policy->fail_open
               && ngx_registry_tally_find(mirror, member->row, &hash) == NULL);
}


/* whether it is known not to pass a check, or can have none */

ngx_uint_t
ngx_registry_health_failed(ngx_registry_member_t *member)
{
    if (member->touched || member->unchecked) {
        return 0;
    }

    if (member->own == NGX_REGISTRY_UNRESOLVABLE && member->name) {
        return !member->name->pending;
    }

    return member->own != NGX_REGISTRY_ADMITTED || member->row->failing;
}


static ngx_registry_tally_t *
ngx_registry_tally_find(ngx_registry_mirror_t *mirror, ngx_registry_row_t *row,
    uint64_t *hash)
{
    ngx_str_t  service;

    service = ngx_registry_row_service(row);

    *hash = ngx_registry_hash_bytes(service.data, service.len, 0);

    return (ngx_registry_tally_t *)
               ngx_registry_hash_first(&mirror->tallies->services, *hash);
}


/* when "fail_open" has opened or shut, those that fail get a new verdict */

void
ngx_registry_health_review(ngx_registry_mirror_t *mirror, ngx_queue_t *judged)
{
    ngx_queue_t  *q;

    if (!ngx_registry_mirror_outdated(mirror)) {
        return;
    }

    mirror->reviewed = mirror->tallies->serial;

    ngx_registry_queue_each(q, &mirror->entries) {
        ngx_registry_health_reopen(ngx_registry_entry_of(q)->members, judged);
    }

    ngx_registry_health_reopen(mirror->borrowed, judged);
}


static void
ngx_registry_health_reopen(ngx_registry_member_t *member, ngx_queue_t *judged)
{
    for ( /* void */ ; member; member = member->next) {
        if (member->row->failing) {
            ngx_registry_member_judged(member, judged);
        }
    }
}
