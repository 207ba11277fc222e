
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announcer.h>


#define NGX_REGISTRY_ROUNDS     5      /* in a TTL */

/* from one round to the next, however often an election changes */
#define NGX_REGISTRY_ROUND_GAP  20


static void ngx_registry_announcer_step(ngx_event_t *ev);
static ngx_registry_op_e ngx_registry_announcer_advance_locked(
    ngx_registry_announcer_t *ann);
static ngx_registry_op_e ngx_registry_announcer_continue_locked(
    ngx_registry_announcer_t *ann);
static void ngx_registry_announcer_fail_locked(ngx_registry_announcer_t *ann);
static void ngx_registry_announcer_send(ngx_registry_announcer_t *ann,
    ngx_registry_op_e op);
static void ngx_registry_announcer_open(ngx_registry_announcer_t *ann);
static void ngx_registry_announcer_retry(ngx_registry_announcer_t *ann);
static void ngx_registry_announcer_disconnect(ngx_registry_announcer_t *ann);
static void ngx_registry_announcer_tick(ngx_event_t *ev);
static ngx_msec_t ngx_registry_announcer_ttl(ngx_registry_announcer_t *ann);
static void ngx_registry_announcer_failed(ngx_registry_link_t *link,
    const char *fmt, va_list args);


ngx_int_t
ngx_registry_announcer_start(ngx_registry_announcer_t *ann,
    ngx_registry_link_t *link, ngx_pool_t *pool)
{
    ngx_uint_t              i;
    ngx_registry_round_t   *round;
    ngx_registry_ledger_t  *ledger;

    ann->registry = link->registry;
    ann->announce = link->registry->announce;
    ann->ops = link->registry->type->publisher;

    ann->pub.link.registry = link->registry;
    ann->pub.link.log = link->log;
    ann->pub.link.parent = link;
    ann->pub.link.failed = ngx_registry_announcer_failed;
    ann->pub.link.data = ngx_palloc(pool, ann->ops->size);

    ann->logged = ngx_pcalloc(pool, link->registry->servers.nelts
                                    * sizeof(ngx_registry_logged_t));

    if (ann->pub.link.data == NULL || ann->logged == NULL) {
        return NGX_ERROR;
    }

    ledger = ann->announce->ledger;
    round = &ann->round;

    round->ledger = ledger;
    round->lines = ann->announce->lines.elts;
    round->nlines = ann->announce->lines.nelts;
    round->trust = ann->ops->trust;
    round->lingers = ann->ops->lingers;
    round->blind = ann->ops->blind;

    ngx_registry_timer_init(&ann->step, ngx_registry_announcer_step, ann,
                            link->log);
    ngx_registry_timer_init(&ann->tick, ngx_registry_announcer_tick, ann,
                            link->log);

    ngx_shmtx_lock(ngx_registry_announcer_mutex(ann));

    if (ledger->cycle <= ann->announce->cycle) {
        ledger->cycle = ann->announce->cycle;
        ledger->owner = ngx_pid;

        if (ledger->state == NGX_REGISTRY_STOPPED) {
            ledger->state = NGX_REGISTRY_CONNECTING;
            ledger->renewed = ngx_registry_announce_clock();
        }

        ngx_registry_round_begin(round);
    }

    ngx_shmtx_unlock(ngx_registry_announcer_mutex(ann));

    /* a reload or a respawn is no news */

    ann->state = ledger->state;
    ann->server = ngx_registry_last_server(ann->registry, &ledger->server);

    for (i = 0; i < round->nlines; i++) {
        ann->terms[i] = ngx_registry_announce_term(ann->announce,
                                                   &round->lines[i]);
    }

    ngx_post_event(&ann->step, &ngx_posted_events);
    ngx_registry_timer_set(&ann->tick, NGX_REGISTRY_ROUND_GAP);

    return ngx_registry_monitors_start(ann, pool);
}


/* the publisher is called from here, so never from inside its own reports */

static void
ngx_registry_announcer_step(ngx_event_t *ev)
{
    ngx_registry_announcer_t *ann = ev->data;

    ngx_registry_op_e  op;

    ngx_registry_timer_stop(ev);

    if (ngx_registry_announcer_lock(ann) != NGX_OK) {
        return;
    }

    op = ngx_registry_announcer_advance_locked(ann);

    ngx_shmtx_unlock(ngx_registry_announcer_mutex(ann));

    ngx_registry_announcer_report(ann);

    if (ann->round.leaving && !ann->round.ledger->open
        && ann->round.op != NGX_REGISTRY_OP_OPEN)
    {
        ngx_registry_announcer_stop(ann);

    } else if (ann->phase == NGX_REGISTRY_FAILED) {
        ngx_registry_announcer_retry(ann);

    } else if (op != NGX_REGISTRY_OP_NONE) {
        ngx_registry_announcer_send(ann, op);
    }
}


static ngx_registry_op_e
ngx_registry_announcer_advance_locked(ngx_registry_announcer_t *ann)
{
    ngx_uint_t              had_session;
    ngx_registry_round_t   *round;
    ngx_registry_ledger_t  *ledger;

    round = &ann->round;
    ledger = round->ledger;

    if (ann->answered) {
        ann->answered = 0;
        had_session = ledger->open;

        ngx_registry_announcer_record_locked(ann);
        ngx_registry_round_apply(round, &ann->outcome);

        round->op = NGX_REGISTRY_OP_NONE;

        /* a connection may be bound to its session */

        if (had_session && !ledger->open) {
            ann->phase = NGX_REGISTRY_FAILED;
            return NGX_REGISTRY_OP_NONE;
        }
    }

    if (ann->phase == NGX_REGISTRY_FAILED) {
        ngx_registry_announcer_fail_locked(ann);
        return NGX_REGISTRY_OP_NONE;
    }

    if (round->op != NGX_REGISTRY_OP_NONE) {
        return NGX_REGISTRY_OP_NONE;
    }

    if (ledger->open) {
        ann->pub.ticket = ledger->ticket;

    } else {
        ngx_memzero(&ann->pub.ticket, sizeof(ngx_registry_ticket_t));
    }

    if (ann->phase == NGX_REGISTRY_IDLE) {
        round->op = NGX_REGISTRY_OP_CONNECT;
        return round->op;
    }

    return ngx_registry_announcer_continue_locked(ann);
}


static ngx_registry_op_e
ngx_registry_announcer_continue_locked(ngx_registry_announcer_t *ann)
{
    ngx_registry_round_t   *round;
    ngx_registry_ledger_t  *ledger;

    round = &ann->round;
    ledger = round->ledger;

    if (!ann->in_round) {
        ann->in_round = 1;
        ann->due = 0;
        ann->troubled = 0;
        ann->began = ngx_current_msec;

        round->accepting = (ledger->accepting >= ann->announce->cycle);

        ngx_registry_round_begin(round);
    }

    if (ngx_registry_round_next(round) == NGX_REGISTRY_OP_READ) {
        ngx_registry_announcer_subject_locked(ann);
    }

    if (round->op != NGX_REGISTRY_OP_NONE) {
        return round->op;
    }

    ngx_registry_note_write_locked(&ledger->server,
                                   ann->pub.link.server->text.data,
                                   ann->pub.link.server->text.len);

    ann->in_round = 0;
    ann->proved = 1;
    ann->failures = 0;

    if (!ann->troubled) {
        ann->logged[ann->server].kind = 0;
        ngx_registry_note_write_locked(&ledger->error, NULL, 0);
    }

    return NGX_REGISTRY_OP_NONE;
}


static void
ngx_registry_announcer_fail_locked(ngx_registry_announcer_t *ann)
{
    ngx_registry_error_t   *error;
    ngx_registry_ledger_t  *ledger;

    ledger = ann->round.ledger;
    error = &ann->error;

    ledger->state = ngx_registry_session_next(ledger->state,
                                              NGX_REGISTRY_ON_ERROR);

    ngx_registry_note_write_locked(&ledger->error, error->text, error->len);

    if (ngx_registry_error_due(&ann->logged[ann->server], error->text,
                               error->len))
    {
        ngx_registry_announcer_log(ann, NGX_LOG_ERR,
                                   "session failed on %V: %*s",
                                   &ann->pub.link.server->text, error->len,
                                   error->text);
    }

    ann->round.op = NGX_REGISTRY_OP_NONE;
    ann->server = ngx_registry_link_next_server(&ann->pub.link, ann->server);
}


static void
ngx_registry_announcer_send(ngx_registry_announcer_t *ann, ngx_registry_op_e op)
{
    ngx_registry_publisher_t  *pub;

    pub = &ann->pub;

    ann->outcome.sent = ngx_registry_announce_clock();
    ann->outcome.term = 0;
    ann->leader.len = 0;
    ann->leader_key.len = 0;

    switch (op) {

    case NGX_REGISTRY_OP_CONNECT:
        ngx_registry_link_set_server(&pub->link, ann->server);
        ann->phase = NGX_REGISTRY_OPEN;

        ngx_memzero(pub->link.data, ann->ops->size);
        ann->ops->connect(pub);
        break;

    case NGX_REGISTRY_OP_OPEN:
        ngx_registry_announcer_open(ann);
        break;

    case NGX_REGISTRY_OP_RENEW:
        ann->ops->renew(pub);
        break;

    case NGX_REGISTRY_OP_LOCATE:
        ngx_registry_announcer_locate(ann);
        break;

    case NGX_REGISTRY_OP_READ:
        ann->ops->read(pub);
        break;

    case NGX_REGISTRY_OP_CREATE:
        ann->ops->create(pub);
        break;

    case NGX_REGISTRY_OP_REMOVE:
        ann->ops->remove(pub);
        break;

    default: /* NGX_REGISTRY_OP_END */
        ann->ops->end(pub);
    }
}


/* ngx_random() is seeded by the pid and the time, which containers share */

static void
ngx_registry_announcer_open(ngx_registry_announcer_t *ann)
{
    uint64_t  random;

    if (getentropy(&random, sizeof(random)) == -1) {
        ngx_registry_publisher_refused(&ann->pub, "getentropy() failed");
        return;
    }

    /* it may serve as a positive, signed id */

    ann->pub.ticket.incarnation = random >> 2 | (uint64_t) 1 << 62;

    ann->ops->open(&ann->pub);
}


/* each server is tried in turn; the pause comes after a whole round */

static void
ngx_registry_announcer_retry(ngx_registry_announcer_t *ann)
{
    ngx_uint_t  n, failures;

    ngx_registry_announcer_disconnect(ann);

    n = ann->registry->servers.nelts;
    failures = ann->failures++;

    ngx_registry_timer_set(&ann->step,
                  (failures == 0 || failures % n)
                  ? 1 : ngx_registry_backoff(ann->registry, failures / n));
}


static void
ngx_registry_announcer_disconnect(ngx_registry_announcer_t *ann)
{
    if (ann->lookup) {
        ngx_registry_lookup_cancel(ann->lookup);
        ann->lookup = NULL;
    }

    ann->round.op = NGX_REGISTRY_OP_NONE;
    ann->answered = 0;
    ann->in_round = 0;
    ann->proved = 0;

    if (ann->phase != NGX_REGISTRY_IDLE) {
        ann->phase = NGX_REGISTRY_IDLE;
        ann->ops->disconnect(&ann->pub);
    }
}


static void
ngx_registry_announcer_tick(ngx_event_t *ev)
{
    ngx_registry_announcer_t *ann = ev->data;

    ngx_msec_t              ttl, limit, pause;
    ngx_registry_round_t   *round;
    ngx_registry_ledger_t  *ledger;

    round = &ann->round;
    ledger = round->ledger;

    if (ngx_registry_announcer_lock(ann) != NGX_OK) {
        return;
    }

    ledger->state = ngx_registry_announce_state(ann->registry);

    ngx_shmtx_unlock(ngx_registry_announcer_mutex(ann));

    ngx_registry_announcer_report(ann);

    ttl = ngx_registry_announcer_ttl(ann);

    /* a server that hangs must leave time to renew through another */

    limit = ttl / (ann->proved ? 3 : 2);

    if (round->op != NGX_REGISTRY_OP_NONE && !ann->answered
        && ngx_registry_announce_clock() - ann->outcome.sent >= limit)
    {
        ngx_registry_link_failed(&ann->pub.link, "no answer within %M ms",
                                 limit);
    }

    ann->due |= (!round->accepting
                 && ledger->accepting >= ann->announce->cycle);

    pause = ann->due ? NGX_REGISTRY_ROUND_GAP : ttl / NGX_REGISTRY_ROUNDS;

    if (ann->phase == NGX_REGISTRY_OPEN && round->op == NGX_REGISTRY_OP_NONE
        && ngx_current_msec - ann->began >= pause)
    {
        ngx_post_event(&ann->step, &ngx_posted_events);
    }

    pause = ngx_min(NGX_REGISTRY_TICK, ttl / 20);

    if (ann->phase == NGX_REGISTRY_OPEN && (ann->due || !round->accepting))
    {
        pause = ngx_min(pause, NGX_REGISTRY_ROUND_GAP);
    }

    ngx_registry_timer_set(ev, pause);
}


static ngx_msec_t
ngx_registry_announcer_ttl(ngx_registry_announcer_t *ann)
{
    ngx_msec_t  granted;

    granted = ann->pub.ticket.ttl;

    return granted ? ngx_min(granted, ann->registry->session_timeout)
                   : ann->registry->session_timeout;
}


void
ngx_registry_publisher_answer(ngx_registry_publisher_t *pub,
    ngx_registry_answer_e answer)
{
    ngx_registry_announcer_t  *ann;

    ann = ngx_registry_announcer_of(pub);

    if (ann->phase != NGX_REGISTRY_OPEN || ann->answered
        || ann->round.op == NGX_REGISTRY_OP_NONE)
    {
        return;
    }

    ann->answered = 1;
    ann->outcome.answer = answer;
    ann->outcome.ticket = pub->ticket;

    ngx_post_event(&ann->step, &ngx_posted_events);
}


void
ngx_registry_publisher_refused(ngx_registry_publisher_t *pub, const char *cause)
{
    ngx_registry_announcer_t  *ann;

    ann = ngx_registry_announcer_of(pub);

    /* a session that is not kept up is no session: try another server */

    if (ann->round.op <= NGX_REGISTRY_OP_RENEW) {
        ngx_registry_link_failed(&pub->link, "%s", cause);

    } else if (ann->phase == NGX_REGISTRY_OPEN) {
        ngx_registry_announcer_text(&ann->error, "%s", cause);
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_REFUSED);
    }
}


void
ngx_registry_publisher_changed(ngx_registry_publisher_t *pub)
{
    ngx_registry_announcer_t  *ann;

    ann = ngx_registry_announcer_of(pub);

    if (ann->phase == NGX_REGISTRY_OPEN && !ann->due) {
        ann->due = 1;
        ngx_registry_timer_set(&ann->tick, 1);
    }
}


static void
ngx_registry_announcer_failed(ngx_registry_link_t *link, const char *fmt,
    va_list args)
{
    ngx_registry_announcer_t  *ann;

    ann = ngx_registry_container(link, ngx_registry_announcer_t, pub.link);

    if (ann->phase != NGX_REGISTRY_OPEN) {
        return;
    }

    ann->phase = NGX_REGISTRY_FAILED;

    ngx_registry_error_set(&ann->error, fmt, args);
    ngx_post_event(&ann->step, &ngx_posted_events);
}


void
ngx_registry_announcer_resign(ngx_registry_announcer_t *ann, ngx_uint_t all)
{
    if (ann->stopped || ngx_registry_announcer_lock(ann) != NGX_OK) {
        return;
    }

    ngx_registry_round_resign(&ann->round, all);

    ngx_shmtx_unlock(ngx_registry_announcer_mutex(ann));

    ngx_registry_announcer_report(ann);

    ann->failures = 0;

    ngx_post_event(&ann->step, &ngx_posted_events);
}


void
ngx_registry_announcer_stop(ngx_registry_announcer_t *ann)
{
    ngx_registry_ledger_t  *ledger;

    if (ann->stopped) {
        return;
    }

    ann->stopped = 1;

    ngx_registry_monitors_stop(ann);
    ngx_registry_announcer_disconnect(ann);

    ngx_registry_timer_stop(&ann->step);
    ngx_registry_timer_stop(&ann->tick);

    if (ann->round.leaving) {
        ledger = ann->round.ledger;

        ngx_shmtx_lock(ngx_registry_announcer_mutex(ann));

        if (ledger->owner == (ngx_atomic_uint_t) ngx_pid) {
            ledger->state = ngx_registry_session_next(ledger->state,
                                                      NGX_REGISTRY_ON_STOP);
        }

        ngx_shmtx_unlock(ngx_registry_announcer_mutex(ann));
    }
}


ngx_int_t
ngx_registry_announcer_lock(ngx_registry_announcer_t *ann)
{
    ngx_shmtx_lock(ngx_registry_announcer_mutex(ann));

    if (ann->round.ledger->owner == (ngx_atomic_uint_t) ngx_pid) {
        return NGX_OK;
    }

    ngx_shmtx_unlock(ngx_registry_announcer_mutex(ann));

    ngx_registry_announcer_stop(ann);

    return NGX_DECLINED;
}
