
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>


/*
 * The admissible members that have one address, of which one counts.  Stale
 * ones are among them, to learn whether their server has registered again.
 */

struct ngx_registry_group_s {
    ngx_registry_hash_node_t   node;
    ngx_queue_t                rivals;
    ngx_queue_t                queue;     /* in "contested", or in none */
    ngx_registry_member_t     *winner;
};


#define ngx_registry_rival_of(q)                                              \
    ngx_queue_data(q, ngx_registry_member_t, rivals)

#define ngx_registry_member_alive(member)                                     \
    (!(member)->row->held && !ngx_registry_row_lapsed((member)->row))


static ngx_registry_group_t *ngx_registry_group_get(
    ngx_registry_mirror_t *mirror, ngx_registry_row_t *row);
static void ngx_registry_group_contest(ngx_registry_mirror_t *mirror,
    ngx_registry_group_t *group);
static ngx_uint_t ngx_registry_group_prefers(ngx_registry_member_t *a,
    ngx_registry_member_t *b);
static void ngx_registry_group_replace(ngx_registry_mirror_t *mirror,
    ngx_registry_group_t *group);


/* also for a member that has joined already, and whose row has changed */

ngx_int_t
ngx_registry_group_join(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    if (member->group == NULL) {
        member->group = ngx_registry_group_get(mirror, member->row);
        if (member->group == NULL) {
            return NGX_ERROR;
        }

        ngx_queue_insert_tail(&member->group->rivals, &member->rivals);
    }

    ngx_registry_group_contest(mirror, member->group);

    return NGX_OK;
}


static ngx_registry_group_t *
ngx_registry_group_get(ngx_registry_mirror_t *mirror, ngx_registry_row_t *row)
{
    uint64_t                   hash;
    ngx_registry_group_t      *group;
    ngx_registry_member_t     *first;
    ngx_registry_hash_node_t  *node;

    hash = ngx_registry_address_hash(row);

    for (node = ngx_registry_hash_first(&mirror->groups, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        group = ngx_registry_container(node, ngx_registry_group_t, node);
        first = ngx_registry_rival_of(ngx_queue_head(&group->rivals));

        if (ngx_registry_address_equal(first->row, row)) {
            return group;
        }
    }

    group = malloc(sizeof(ngx_registry_group_t));
    if (group == NULL) {
        return NULL;
    }

    if (ngx_registry_hash_insert(&mirror->groups, &group->node, hash)
        != NGX_OK)
    {
        ngx_free(group);
        return NULL;
    }

    ngx_queue_init(&group->rivals);
    ngx_queue_init(&group->queue);

    group->winner = NULL;

    return group;
}


void
ngx_registry_group_leave(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    ngx_registry_group_t  *group;

    group = member->group;

    if (group == NULL) {
        return;
    }

    member->group = NULL;

    ngx_queue_remove(&member->rivals);

    if (ngx_queue_empty(&group->rivals)) {

        if (!ngx_queue_empty(&group->queue)) {
            ngx_queue_remove(&group->queue);
        }

        ngx_registry_hash_remove(&mirror->groups, &group->node);
        ngx_free(group);

    } else if (group->winner == member) {
        group->winner = NULL;
        ngx_registry_group_contest(mirror, group);
    }
}


static void
ngx_registry_group_contest(ngx_registry_mirror_t *mirror,
    ngx_registry_group_t *group)
{
    if (ngx_queue_empty(&group->queue)) {
        ngx_queue_insert_tail(&mirror->contested, &group->queue);
    }
}


/* those who win or lose by it are added to "judged" */

ngx_int_t
ngx_registry_groups_decide(ngx_registry_mirror_t *mirror, ngx_queue_t *judged)
{
    ngx_queue_t            *q;
    ngx_registry_group_t   *group;
    ngx_registry_member_t  *best, *member;

    while (!ngx_queue_empty(&mirror->contested)) {

        if (mirror->budget-- <= 0) {
            return NGX_AGAIN;
        }

        q = ngx_queue_head(&mirror->contested);
        group = ngx_queue_data(q, ngx_registry_group_t, queue);

        ngx_queue_remove(q);
        ngx_queue_init(q);

        best = ngx_registry_rival_of(ngx_queue_head(&group->rivals));

        ngx_registry_queue_each(q, &group->rivals) {
            member = ngx_registry_rival_of(q);

            if (member != best && ngx_registry_group_prefers(member, best)) {
                best = member;
            }
        }

        if (ngx_registry_member_alive(best)) {
            ngx_registry_group_replace(mirror, group);
        }

        if (best == group->winner) {
            continue;
        }

        ngx_registry_member_judged(best, judged);
        ngx_registry_member_judged(group->winner, judged);

        group->winner = best;
    }

    return NGX_OK;
}


/* a wiped registry counts creations anew, so the living go first */

static ngx_uint_t
ngx_registry_group_prefers(ngx_registry_member_t *a, ngx_registry_member_t *b)
{
    if (a->own != b->own) {
        return a->own == NGX_REGISTRY_ADMITTED;
    }

    if (a->row->held != b->row->held) {
        return b->row->held;
    }

    return ngx_registry_row_supersedes(a->row, b->row, 1);
}


static void
ngx_registry_group_replace(ngx_registry_mirror_t *mirror,
    ngx_registry_group_t *group)
{
    ngx_queue_t            *q;
    ngx_registry_member_t  *member;

    ngx_registry_queue_each(q, &group->rivals) {
        member = ngx_registry_rival_of(q);

        if (!member->replaced && ngx_registry_row_lapsed(member->row)) {
            member->replaced = 1;
            mirror->hold_changed |= member->row->held;
        }
    }
}


ngx_uint_t
ngx_registry_group_won(ngx_registry_member_t *member)
{
    return member->group->winner == member;
}


/* whether its address has gone to another entry, which is alive */

ngx_uint_t
ngx_registry_group_taken(ngx_registry_member_t *member)
{
    ngx_registry_member_t  *winner;

    winner = member->group ? member->group->winner : NULL;

    return winner && winner != member && ngx_registry_member_alive(winner);
}


uint64_t
ngx_registry_address_hash(ngx_registry_row_t *row)
{
    uint64_t   seed;
    ngx_str_t  s;

    seed = (uint32_t) row->port;

    if (row->service_len) {
        s = ngx_registry_row_service(row);
        seed = ngx_registry_hash_bytes(s.data, s.len, seed);
    }

    s = ngx_registry_row_host(row);

    return ngx_registry_hash_bytes(s.data, s.len, seed);
}


ngx_uint_t
ngx_registry_address_equal(ngx_registry_row_t *a, ngx_registry_row_t *b)
{
    ngx_str_t  x, y;

    x = ngx_registry_row_host(a);
    y = ngx_registry_row_host(b);

    if (a->port != b->port || !ngx_registry_str_eq(&x, &y)) {
        return 0;
    }

    x = ngx_registry_row_service(a);
    y = ngx_registry_row_service(b);

    return ngx_registry_str_eq(&x, &y);
}
