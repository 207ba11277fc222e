
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_ledger.h>


/* the order of a round: on etcd, a changed "elect" line keeps its key */

enum {
    NGX_REGISTRY_RANK_OLD_ELECTION = 0,
    NGX_REGISTRY_RANK_CURRENT,
    NGX_REGISTRY_RANK_OLD_ANNOUNCEMENT,
    NGX_REGISTRY_RANK_NONE
};


static void ngx_registry_round_assign(ngx_registry_round_t *round);
static void ngx_registry_round_inherit(ngx_registry_round_t *round,
    ngx_registry_post_t *post, ngx_registry_line_t *line);
static ngx_registry_op_e ngx_registry_round_choose(ngx_registry_round_t *round);
static ngx_uint_t ngx_registry_round_spent(ngx_registry_round_t *round);
static ngx_uint_t ngx_registry_round_unlocated(ngx_registry_round_t *round);
static ngx_registry_post_t *ngx_registry_round_pick(
    ngx_registry_round_t *round);
static ngx_uint_t ngx_registry_round_awaits(ngx_registry_round_t *round,
    ngx_registry_post_t *old);
static void ngx_registry_round_read(ngx_registry_round_t *round,
    ngx_registry_outcome_t *outcome);
static void ngx_registry_round_contact(ngx_registry_round_t *round,
    ngx_msec_t sent);
static void ngx_registry_ledger_end(ngx_registry_ledger_t *ledger);
static void ngx_registry_ledger_clear(ngx_registry_ledger_t *ledger);
static void ngx_registry_post_retire(ngx_registry_post_t *post);
static void ngx_registry_post_gone(ngx_registry_post_t *post);
static void ngx_registry_post_depose(ngx_registry_post_t *post);


void
ngx_registry_round_begin(ngx_registry_round_t *round)
{
    round->follows = NGX_REGISTRY_OP_NONE;
    round->seen = 0;
    round->unchecked = 0;
    round->renewed = 0;
    round->located = 0;

    ngx_registry_round_assign(round);
}


static void
ngx_registry_round_assign(ngx_registry_round_t *round)
{
    ngx_uint_t              i, k;
    ngx_registry_line_t    *line;
    ngx_registry_post_t    *post;
    ngx_registry_ledger_t  *ledger;

    ledger = round->ledger;

    for (k = 0; k < NGX_REGISTRY_POSTS; k++) {
        post = &ledger->posts[k];

        if (post->serial && ngx_registry_round_line(round, post) == NULL) {
            ngx_registry_post_retire(post);
        }
    }

    for (i = 0, k = 0; i < round->nlines && !round->leaving; i++) {
        line = &round->lines[i];

        post = ngx_registry_ledger_post(ledger, line);

        if (post) {
            if (post->health.check != line->check.id) {
                ngx_registry_round_inherit(round, post, line);
            }

            continue;
        }

        while (k < NGX_REGISTRY_POSTS && ledger->posts[k].serial) {
            k++;
        }

        if (k == NGX_REGISTRY_POSTS) {
            continue;
        }

        post = &ledger->posts[k];

        ngx_registry_round_inherit(round, post, line);

        post->election = (line->name.len != 0);
        post->attempted = 0;
        post->unanswered = 0;
        post->creations = 0;
        post->moved = 0;
        post->path_len = line->path.len;

        ngx_memcpy(post->path, line->path.data, line->path.len);
        ngx_registry_store_barrier();

        post->serial = ++ledger->serial;
        ngx_registry_store_barrier();

        post->line = line->id;
    }

    /* nothing checks the others any more, so they have nothing to pass on */

    for (k = 0; k < NGX_REGISTRY_POSTS; k++) {
        if (ledger->posts[k].line == 0) {
            ledger->posts[k].health.check = 0;
        }
    }
}


/* a line that was edited is as healthy as before, if its check is the same */

static void
ngx_registry_round_inherit(ngx_registry_round_t *round,
    ngx_registry_post_t *post, ngx_registry_line_t *line)
{
    ngx_uint_t              k;
    ngx_registry_post_t    *other;
    ngx_registry_health_t   health;

    ngx_memzero(&health, sizeof(ngx_registry_health_t));

    for (k = 0; k < NGX_REGISTRY_POSTS && line->check.id; k++) {
        other = &round->ledger->posts[k];

        if (other->line == 0 && other->health.check == line->check.id) {
            health = other->health;
            break;
        }
    }

    /* the id comes last, in case this watcher dies half way */

    health.check = 0;

    post->health = health;
    ngx_registry_store_barrier();
    post->health.check = line->check.id;
}


ngx_registry_line_t *
ngx_registry_round_line(ngx_registry_round_t *round, ngx_registry_post_t *post)
{
    ngx_uint_t  i;

    for (i = 0; i < round->nlines; i++) {
        if (round->lines[i].id == post->line) {
            return &round->lines[i];
        }
    }

    return NULL;
}


void
ngx_registry_round_resign(ngx_registry_round_t *round, ngx_uint_t all)
{
    ngx_uint_t            k;
    ngx_registry_post_t  *post;

    round->leaving = 1;
    round->seen = 0;

    for (k = 0; k < NGX_REGISTRY_POSTS; k++) {
        post = &round->ledger->posts[k];

        if (post->serial && (all || post->election)) {
            ngx_registry_post_retire(post);
        }
    }
}


ngx_registry_op_e
ngx_registry_round_next(ngx_registry_round_t *round)
{
    round->op = ngx_registry_round_choose(round);
    round->follows = NGX_REGISTRY_OP_NONE;

    if (round->op == NGX_REGISTRY_OP_CREATE) {
        round->post->attempted = 1;
        round->post->unanswered++;
        round->post->creations++;
        round->created = 1;
    }

    return round->op;
}


static ngx_registry_op_e
ngx_registry_round_choose(ngx_registry_round_t *round)
{
    ngx_registry_ledger_t  *ledger;

    ledger = round->ledger;

    if (!ledger->open) {

        if (round->leaving || round->renewed) {
            return NGX_REGISTRY_OP_NONE;
        }

        round->renewed = 1;
        return NGX_REGISTRY_OP_OPEN;
    }

    if (ledger->ending || ngx_registry_round_spent(round)) {
        ngx_registry_ledger_end(ledger);
        return NGX_REGISTRY_OP_END;
    }

    if (round->follows == NGX_REGISTRY_OP_CREATE
        && round->post->creations == NGX_REGISTRY_MAX_CREATIONS)
    {
        ngx_registry_ledger_end(ledger);
        return NGX_REGISTRY_OP_END;
    }

    if (round->follows) {
        return round->follows;
    }

    if (!round->renewed) {
        round->renewed = 1;
        return NGX_REGISTRY_OP_RENEW;
    }

    if (!round->located && ngx_registry_round_unlocated(round)) {
        round->located = 1;
        return NGX_REGISTRY_OP_LOCATE;
    }

    /* what is kept out by its check, and cannot be there, is not looked for */

    do {
        round->post = ngx_registry_round_pick(round);

    } while (round->post && round->post->line && !round->post->attempted
             && !ngx_registry_post_cleared(round->post));

    round->created = 0;

    return round->post ? NGX_REGISTRY_OP_READ : NGX_REGISTRY_OP_NONE;
}


/*
 * Whether to end the session.  A creation that was never answered could take
 * effect after its entry's removal, and then lead with nobody behind it.
 */

static ngx_uint_t
ngx_registry_round_spent(ngx_registry_round_t *round)
{
    ngx_uint_t            k, needed;
    ngx_registry_post_t  *post;

    needed = !round->leaving;

    for (k = 0; k < NGX_REGISTRY_POSTS; k++) {
        post = &round->ledger->posts[k];

        if (post->serial == 0) {
            continue;
        }

        if (post->line == 0 && post->unanswered) {
            return 1;
        }

        needed |= (post->line || round->blind);
    }

    return !needed;
}


static ngx_uint_t
ngx_registry_round_unlocated(ngx_registry_round_t *round)
{
    ngx_uint_t  i;

    if (round->leaving || round->ledger->local.len) {
        return 0;
    }

    for (i = 0; i < round->nlines; i++) {
        if (round->lines[i].host.len == 0) {
            return 1;
        }
    }

    return 0;
}


static ngx_registry_post_t *
ngx_registry_round_pick(ngx_registry_round_t *round)
{
    ngx_uint_t            k, rank, best, best_rank;
    ngx_registry_post_t  *post;

    best = 0;
    best_rank = NGX_REGISTRY_RANK_NONE;

    for (k = 0; k < NGX_REGISTRY_POSTS; k++) {
        post = &round->ledger->posts[k];

        if (post->serial == 0 || (round->seen >> k & 1)) {
            continue;
        }

        if (post->line) {
            rank = NGX_REGISTRY_RANK_CURRENT;

        } else if (post->election) {
            rank = NGX_REGISTRY_RANK_OLD_ELECTION;

        } else if (round->leaving
                   || (round->accepting
                       && !ngx_registry_round_awaits(round, post)))
        {
            rank = NGX_REGISTRY_RANK_OLD_ANNOUNCEMENT;

        } else {
            /* its replacement cannot be created yet */
            continue;
        }

        if (rank < best_rank) {
            best = k;
            best_rank = rank;
        }
    }

    if (best_rank == NGX_REGISTRY_RANK_NONE) {
        return NULL;
    }

    post = &round->ledger->posts[best];

    round->seen |= (uint64_t) 1 << best;

    if (post->health.check && post->health.state == NGX_REGISTRY_UNCHECKED) {
        round->unchecked |= (uint64_t) 1 << best;
    }

    return post;
}


/* whether what may replace an old entry still waits for its first check */

static ngx_uint_t
ngx_registry_round_awaits(ngx_registry_round_t *round, ngx_registry_post_t *old)
{
    ngx_uint_t            k;
    ngx_registry_post_t  *post;

    for (k = 0; k < NGX_REGISTRY_POSTS; k++) {
        post = &round->ledger->posts[k];

        if ((round->unchecked >> k & 1) && post->path_len == old->path_len
            && ngx_memcmp(post->path, old->path, old->path_len) == 0)
        {
            return 1;
        }
    }

    return 0;
}


void
ngx_registry_round_apply(ngx_registry_round_t *round,
    ngx_registry_outcome_t *outcome)
{
    ngx_uint_t              done;
    ngx_registry_ledger_t  *ledger;

    ledger = round->ledger;
    done = (outcome->answer == NGX_REGISTRY_DONE);

    /* a session that cannot be ended is left to expire */

    if (round->op == NGX_REGISTRY_OP_END
        || (outcome->answer == NGX_REGISTRY_EXPIRED && !round->lingers))
    {
        ngx_registry_ledger_clear(ledger);
        return;
    }

    if (outcome->answer == NGX_REGISTRY_EXPIRED) {
        ngx_registry_ledger_end(ledger);
        return;
    }

    switch (round->op) {

    case NGX_REGISTRY_OP_OPEN:
        if (done) {
            ledger->ticket = outcome->ticket;
            ledger->ending = 0;

            ngx_registry_round_contact(round, outcome->sent);
            ngx_registry_store_barrier();

            ledger->open = 1;
        }

        break;

    case NGX_REGISTRY_OP_RENEW:
        if (done) {
            ngx_registry_round_contact(round, outcome->sent);
        }

        break;

    case NGX_REGISTRY_OP_READ:
        ngx_registry_round_read(round, outcome);
        break;

    case NGX_REGISTRY_OP_CREATE:
        round->post->unanswered--;
        round->post->creations -= !done;
        round->follows = done ? NGX_REGISTRY_OP_READ : NGX_REGISTRY_OP_NONE;
        break;

    case NGX_REGISTRY_OP_REMOVE:
        if (done) {
            round->post->creations -= (round->post->creations != 0);
            ngx_registry_post_gone(round->post);

        } else {
            ngx_registry_ledger_end(ledger);
        }

        break;

    default:
        break;
    }
}


static void
ngx_registry_round_contact(ngx_registry_round_t *round, ngx_msec_t sent)
{
    round->ledger->renewed = sent;
    round->ledger->state = ngx_registry_session_next(round->ledger->state,
                                                     NGX_REGISTRY_ON_CONTACT);
}


/* nothing but a read gives the role, or prolongs it */

static void
ngx_registry_round_read(ngx_registry_round_t *round,
    ngx_registry_outcome_t *outcome)
{
    ngx_registry_line_t    *line;
    ngx_registry_post_t    *post;
    ngx_registry_ledger_t  *ledger;

    ledger = round->ledger;
    post = round->post;
    line = ngx_registry_round_line(round, post);

    if (line == NULL || ngx_registry_post_unwanted(post)) {

        if (outcome->answer == NGX_REGISTRY_REFUSED) {
            ngx_registry_ledger_end(ledger);

        } else if (outcome->answer >= NGX_REGISTRY_OWNED) {
            round->follows = NGX_REGISTRY_OP_REMOVE;

        } else {
            ngx_registry_post_gone(post);
        }

        return;
    }

    if (outcome->answer != NGX_REGISTRY_LEADING || outcome->term != post->term)
    {
        ngx_registry_post_depose(post);
    }

    switch (outcome->answer) {

    case NGX_REGISTRY_OWNED:
    case NGX_REGISTRY_LEADING:
        post->moved = 0;
        post->term = outcome->term;
        post->deadline = ledger->renewed
                         + ledger->ticket.ttl / 100 * round->trust;

        if (outcome->answer == NGX_REGISTRY_LEADING) {
            ngx_registry_store_barrier();
            post->reign |= 1;
        }

        return;

    case NGX_REGISTRY_ABSENT:
        if (round->accepting && !round->leaving && !round->created
            && ngx_registry_post_cleared(post)
            && (line->host.len || ledger->local.len))
        {
            round->follows = NGX_REGISTRY_OP_CREATE;
        }

        break;

    case NGX_REGISTRY_FOREIGN:

        /* an election's key may be named after the session */

        if (post->election) {
            ngx_registry_ledger_end(ledger);

        } else if (!post->moved) {
            post->moved = 1;
            post->serial = ++ledger->serial;
        }

        break;

    default:
        break;
    }

    post->deadline = 0;
}


static void
ngx_registry_ledger_end(ngx_registry_ledger_t *ledger)
{
    ngx_uint_t  k;

    for (k = 0; k < NGX_REGISTRY_POSTS; k++) {
        ngx_registry_post_depose(&ledger->posts[k]);
        ledger->posts[k].deadline = 0;
    }

    ledger->ending = ledger->open;
}


static void
ngx_registry_ledger_clear(ngx_registry_ledger_t *ledger)
{
    ngx_uint_t            k;
    ngx_registry_post_t  *post;

    ngx_registry_ledger_end(ledger);

    for (k = 0; k < NGX_REGISTRY_POSTS; k++) {
        post = &ledger->posts[k];

        post->attempted = 0;
        post->unanswered = 0;
        post->creations = 0;
        post->moved = 0;

        if (post->line == 0) {
            post->serial = 0;
        }
    }

    ledger->local.len = 0;
    ngx_registry_store_barrier();

    ledger->open = 0;
}


static void
ngx_registry_post_retire(ngx_registry_post_t *post)
{
    ngx_registry_post_depose(post);

    post->deadline = 0;
    post->line = 0;

    ngx_registry_store_barrier();

    if (!post->attempted) {
        post->serial = 0;
    }
}


/* a post that still has its line keeps its key, for when the check passes */

static void
ngx_registry_post_gone(ngx_registry_post_t *post)
{
    post->deadline = 0;
    post->attempted = (post->unanswered != 0);

    if (post->line == 0) {
        post->serial = 0;
    }
}


static void
ngx_registry_post_depose(ngx_registry_post_t *post)
{
    post->reign += post->reign & 1;

    ngx_registry_store_barrier();
}


ngx_registry_post_t *
ngx_registry_ledger_post(ngx_registry_ledger_t *ledger,
    ngx_registry_line_t *line)
{
    ngx_uint_t  k;

    for (k = 0; k < NGX_REGISTRY_POSTS; k++) {
        if (ledger->posts[k].line == line->id) {
            return &ledger->posts[k];
        }
    }

    return NULL;
}


int64_t
ngx_registry_ledger_reign(ngx_registry_ledger_t *ledger,
    ngx_registry_line_t *line, ngx_msec_t *deadline)
{
    int64_t               term;
    ngx_atomic_uint_t     reign;
    ngx_registry_post_t  *post;

    *deadline = 0;

    post = ngx_registry_ledger_post(ledger, line);
    if (post == NULL) {
        return 0;
    }

    reign = post->reign;
    ngx_registry_load_barrier();

    term = (post->line == line->id) ? post->term : 0;
    *deadline = post->deadline;

    ngx_registry_load_barrier();

    return ((reign & 1) && post->reign == reign) ? term : 0;
}
