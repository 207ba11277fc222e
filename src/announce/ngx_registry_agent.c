
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_agent.h>


#define NGX_REGISTRY_ROUNDS     5      /* in a TTL */

/* from one round to the next, however often an election changes */
#define NGX_REGISTRY_ROUND_GAP  20

#define ngx_registry_agent_mutex(agent)                                       \
    (&((ngx_slab_pool_t *) (agent)->announce->zone->shm.addr)->mutex)


static void ngx_registry_agent_step(ngx_event_t *ev);
static ngx_registry_op_e ngx_registry_agent_advance_locked(
    ngx_registry_agent_t *agent);
static ngx_registry_op_e ngx_registry_agent_continue_locked(
    ngx_registry_agent_t *agent);
static void ngx_registry_agent_fail_locked(ngx_registry_agent_t *agent);
static void ngx_registry_agent_send(ngx_registry_agent_t *agent,
    ngx_registry_op_e op);
static void ngx_registry_agent_open(ngx_registry_agent_t *agent);
static void ngx_registry_agent_retry(ngx_registry_agent_t *agent);
static void ngx_registry_agent_disconnect(ngx_registry_agent_t *agent);
static void ngx_registry_agent_tick(ngx_event_t *ev);
static ngx_msec_t ngx_registry_agent_ttl(ngx_registry_agent_t *agent);
static void ngx_registry_agent_failed(ngx_registry_link_t *link,
    const char *fmt, va_list args);
static ngx_int_t ngx_registry_agent_lock(ngx_registry_agent_t *agent);


ngx_int_t
ngx_registry_agent_start(ngx_registry_agent_t *agent, ngx_registry_link_t *link,
    ngx_pool_t *pool)
{
    ngx_uint_t              i;
    ngx_registry_round_t   *round;
    ngx_registry_ledger_t  *ledger;

    agent->registry = link->registry;
    agent->announce = link->registry->announce;
    agent->ops = link->registry->type->envoy;

    agent->envoy.link.registry = link->registry;
    agent->envoy.link.log = link->log;
    agent->envoy.link.parent = link;
    agent->envoy.link.failed = ngx_registry_agent_failed;
    agent->envoy.link.data = ngx_palloc(pool, agent->ops->size);

    agent->logged = ngx_pcalloc(pool, link->registry->servers.nelts
                                      * sizeof(ngx_registry_logged_t));

    if (agent->envoy.link.data == NULL || agent->logged == NULL) {
        return NGX_ERROR;
    }

    ledger = agent->announce->ledger;
    round = &agent->round;

    round->ledger = ledger;
    round->lines = agent->announce->lines.elts;
    round->nlines = agent->announce->lines.nelts;
    round->trust = agent->ops->trust;
    round->lingers = agent->ops->lingers;
    round->blind = agent->ops->blind;

    ngx_registry_timer_init(&agent->step, ngx_registry_agent_step, agent,
                            link->log);
    ngx_registry_timer_init(&agent->tick, ngx_registry_agent_tick, agent,
                            link->log);

    ngx_shmtx_lock(ngx_registry_agent_mutex(agent));

    if (ledger->cycle <= agent->announce->cycle) {
        ledger->cycle = agent->announce->cycle;
        ledger->owner = ngx_pid;

        if (ledger->state == NGX_REGISTRY_STOPPED) {
            ledger->state = NGX_REGISTRY_CONNECTING;
            ledger->renewed = ngx_registry_announce_clock();
        }

        ngx_registry_round_begin(round);
    }

    ngx_shmtx_unlock(ngx_registry_agent_mutex(agent));

    /* a reload or a respawn is no news */

    agent->state = ledger->state;

    for (i = 0; i < round->nlines; i++) {
        agent->terms[i] = ngx_registry_announce_term(agent->announce,
                                                     &round->lines[i]);
    }

    ngx_post_event(&agent->step, &ngx_posted_events);
    ngx_registry_timer_set(&agent->tick, NGX_REGISTRY_ROUND_GAP);

    return NGX_OK;
}


/* the envoy is called from here, so never from inside its own reports */

static void
ngx_registry_agent_step(ngx_event_t *ev)
{
    ngx_registry_agent_t *agent = ev->data;

    ngx_registry_op_e  op;

    ngx_registry_timer_stop(ev);

    if (ngx_registry_agent_lock(agent) != NGX_OK) {
        return;
    }

    op = ngx_registry_agent_advance_locked(agent);

    ngx_shmtx_unlock(ngx_registry_agent_mutex(agent));

    ngx_registry_agent_report(agent);

    if (agent->round.leaving && !agent->round.ledger->open
        && agent->round.op != NGX_REGISTRY_OP_OPEN)
    {
        ngx_registry_agent_stop(agent);

    } else if (agent->phase == NGX_REGISTRY_FAILED) {
        ngx_registry_agent_retry(agent);

    } else if (op != NGX_REGISTRY_OP_NONE) {
        ngx_registry_agent_send(agent, op);
    }
}


static ngx_registry_op_e
ngx_registry_agent_advance_locked(ngx_registry_agent_t *agent)
{
    ngx_uint_t              had_session;
    ngx_registry_round_t   *round;
    ngx_registry_ledger_t  *ledger;

    round = &agent->round;
    ledger = round->ledger;

    if (agent->answered) {
        agent->answered = 0;
        had_session = ledger->open;

        ngx_registry_agent_record_locked(agent);
        ngx_registry_round_apply(round, &agent->outcome);

        round->op = NGX_REGISTRY_OP_NONE;

        /* a connection may be bound to its session */

        if (had_session && !ledger->open) {
            agent->phase = NGX_REGISTRY_FAILED;
            return NGX_REGISTRY_OP_NONE;
        }
    }

    if (agent->phase == NGX_REGISTRY_FAILED) {
        ngx_registry_agent_fail_locked(agent);
        return NGX_REGISTRY_OP_NONE;
    }

    if (round->op != NGX_REGISTRY_OP_NONE) {
        return NGX_REGISTRY_OP_NONE;
    }

    if (ledger->open) {
        agent->envoy.ticket = ledger->ticket;

    } else {
        ngx_memzero(&agent->envoy.ticket, sizeof(ngx_registry_ticket_t));
    }

    if (agent->phase == NGX_REGISTRY_IDLE) {
        round->op = NGX_REGISTRY_OP_CONNECT;
        return round->op;
    }

    return ngx_registry_agent_continue_locked(agent);
}


static ngx_registry_op_e
ngx_registry_agent_continue_locked(ngx_registry_agent_t *agent)
{
    ngx_registry_round_t   *round;
    ngx_registry_ledger_t  *ledger;

    round = &agent->round;
    ledger = round->ledger;

    if (!agent->in_round) {
        agent->in_round = 1;
        agent->due = 0;
        agent->troubled = 0;
        agent->began = ngx_current_msec;

        round->accepting = (ledger->accepting >= agent->announce->cycle);

        ngx_registry_round_begin(round);
    }

    if (ngx_registry_round_next(round) == NGX_REGISTRY_OP_READ) {
        ngx_registry_agent_subject_locked(agent);
    }

    if (round->op != NGX_REGISTRY_OP_NONE) {
        return round->op;
    }

    agent->in_round = 0;
    agent->proved = 1;
    agent->failures = 0;

    if (!agent->troubled) {
        agent->logged[agent->server].kind = 0;
        ngx_registry_note_write_locked(&ledger->error, NULL, 0);
    }

    return NGX_REGISTRY_OP_NONE;
}


static void
ngx_registry_agent_fail_locked(ngx_registry_agent_t *agent)
{
    ngx_registry_error_t   *error;
    ngx_registry_ledger_t  *ledger;

    ledger = agent->round.ledger;
    error = &agent->error;

    ledger->state = ngx_registry_session_next(ledger->state,
                                              NGX_REGISTRY_ON_ERROR);

    ngx_registry_note_write_locked(&ledger->error, error->text, error->len);

    if (ngx_registry_error_due(&agent->logged[agent->server], error->text,
                               error->len))
    {
        ngx_registry_agent_log(agent, NGX_LOG_ERR, "session failed on %V: %*s",
                               &agent->envoy.link.server->text, error->len,
                               error->text);
    }

    agent->round.op = NGX_REGISTRY_OP_NONE;
    agent->server = (agent->server + 1) % agent->registry->servers.nelts;
}


static void
ngx_registry_agent_send(ngx_registry_agent_t *agent, ngx_registry_op_e op)
{
    ngx_registry_envoy_t   *envoy;
    ngx_registry_server_t  *servers;

    envoy = &agent->envoy;

    agent->outcome.sent = ngx_registry_announce_clock();
    agent->outcome.term = 0;
    agent->leader.len = 0;
    agent->leader_key.len = 0;

    switch (op) {

    case NGX_REGISTRY_OP_CONNECT:
        servers = agent->registry->servers.elts;

        envoy->link.server = &servers[agent->server];
        agent->phase = NGX_REGISTRY_OPEN;

        ngx_memzero(envoy->link.data, agent->ops->size);
        agent->ops->connect(envoy);
        break;

    case NGX_REGISTRY_OP_OPEN:
        ngx_registry_agent_open(agent);
        break;

    case NGX_REGISTRY_OP_RENEW:
        agent->ops->renew(envoy);
        break;

    case NGX_REGISTRY_OP_LOCATE:
        ngx_registry_agent_locate(agent);
        break;

    case NGX_REGISTRY_OP_READ:
        agent->ops->read(envoy);
        break;

    case NGX_REGISTRY_OP_CREATE:
        agent->ops->create(envoy);
        break;

    case NGX_REGISTRY_OP_REMOVE:
        agent->ops->remove(envoy);
        break;

    default: /* NGX_REGISTRY_OP_END */
        agent->ops->end(envoy);
    }
}


/* ngx_random() is seeded by the pid and the time, which containers share */

static void
ngx_registry_agent_open(ngx_registry_agent_t *agent)
{
    uint64_t  random;

    if (getentropy(&random, sizeof(random)) == -1) {
        ngx_registry_envoy_refused(&agent->envoy, "getentropy() failed");
        return;
    }

    /* it may serve as a positive, signed id */

    agent->envoy.ticket.incarnation = random >> 2 | (uint64_t) 1 << 62;

    agent->ops->open(&agent->envoy);
}


/* each server is tried in turn; the pause comes after a whole round */

static void
ngx_registry_agent_retry(ngx_registry_agent_t *agent)
{
    ngx_uint_t  n, failures;

    ngx_registry_agent_disconnect(agent);

    n = agent->registry->servers.nelts;
    failures = agent->failures++;

    ngx_registry_timer_set(&agent->step,
                  (failures == 0 || failures % n)
                  ? 1 : ngx_registry_backoff(agent->registry, failures / n));
}


static void
ngx_registry_agent_disconnect(ngx_registry_agent_t *agent)
{
    if (agent->lookup) {
        ngx_registry_lookup_cancel(agent->lookup);
        agent->lookup = NULL;
    }

    agent->round.op = NGX_REGISTRY_OP_NONE;
    agent->answered = 0;
    agent->in_round = 0;
    agent->proved = 0;

    if (agent->phase != NGX_REGISTRY_IDLE) {
        agent->phase = NGX_REGISTRY_IDLE;
        agent->ops->disconnect(&agent->envoy);
    }
}


static void
ngx_registry_agent_tick(ngx_event_t *ev)
{
    ngx_registry_agent_t *agent = ev->data;

    ngx_msec_t              ttl, limit, pause;
    ngx_registry_round_t   *round;
    ngx_registry_ledger_t  *ledger;

    round = &agent->round;
    ledger = round->ledger;

    if (ngx_registry_agent_lock(agent) != NGX_OK) {
        return;
    }

    ledger->state = ngx_registry_announce_state(agent->registry);

    ngx_shmtx_unlock(ngx_registry_agent_mutex(agent));

    ngx_registry_agent_report(agent);

    ttl = ngx_registry_agent_ttl(agent);

    /* a server that hangs must leave time to renew through another */

    limit = ttl / (agent->proved ? 3 : 2);

    if (round->op != NGX_REGISTRY_OP_NONE && !agent->answered
        && ngx_registry_announce_clock() - agent->outcome.sent >= limit)
    {
        ngx_registry_link_failed(&agent->envoy.link, "no answer within %M ms",
                                 limit);
    }

    agent->due |= (!round->accepting
                   && ledger->accepting >= agent->announce->cycle);

    pause = agent->due ? NGX_REGISTRY_ROUND_GAP : ttl / NGX_REGISTRY_ROUNDS;

    if (agent->phase == NGX_REGISTRY_OPEN && round->op == NGX_REGISTRY_OP_NONE
        && ngx_current_msec - agent->began >= pause)
    {
        ngx_post_event(&agent->step, &ngx_posted_events);
    }

    pause = ngx_min(NGX_REGISTRY_TICK, ttl / 20);

    if (agent->phase == NGX_REGISTRY_OPEN && (agent->due || !round->accepting))
    {
        pause = ngx_min(pause, NGX_REGISTRY_ROUND_GAP);
    }

    ngx_registry_timer_set(ev, pause);
}


static ngx_msec_t
ngx_registry_agent_ttl(ngx_registry_agent_t *agent)
{
    ngx_msec_t  granted;

    granted = agent->envoy.ticket.ttl;

    return granted ? ngx_min(granted, agent->registry->session_timeout)
                   : agent->registry->session_timeout;
}


void
ngx_registry_envoy_answer(ngx_registry_envoy_t *envoy,
    ngx_registry_answer_e answer)
{
    ngx_registry_agent_t  *agent;

    agent = ngx_registry_agent_of(envoy);

    if (agent->phase != NGX_REGISTRY_OPEN || agent->answered
        || agent->round.op == NGX_REGISTRY_OP_NONE)
    {
        return;
    }

    agent->answered = 1;
    agent->outcome.answer = answer;
    agent->outcome.ticket = envoy->ticket;

    ngx_post_event(&agent->step, &ngx_posted_events);
}


void
ngx_registry_envoy_refused(ngx_registry_envoy_t *envoy, const char *cause)
{
    ngx_registry_agent_t  *agent;

    agent = ngx_registry_agent_of(envoy);

    /* a session that is not kept up is no session: try another server */

    if (agent->round.op <= NGX_REGISTRY_OP_RENEW) {
        ngx_registry_link_failed(&envoy->link, "%s", cause);

    } else if (agent->phase == NGX_REGISTRY_OPEN) {
        ngx_registry_agent_text(&agent->error, "%s", cause);
        ngx_registry_envoy_answer(envoy, NGX_REGISTRY_REFUSED);
    }
}


void
ngx_registry_envoy_changed(ngx_registry_envoy_t *envoy)
{
    ngx_registry_agent_t  *agent;

    agent = ngx_registry_agent_of(envoy);

    if (agent->phase == NGX_REGISTRY_OPEN && !agent->due) {
        agent->due = 1;
        ngx_registry_timer_set(&agent->tick, 1);
    }
}


static void
ngx_registry_agent_failed(ngx_registry_link_t *link, const char *fmt,
    va_list args)
{
    ngx_registry_agent_t  *agent;

    agent = ngx_registry_container(link, ngx_registry_agent_t, envoy.link);

    if (agent->phase != NGX_REGISTRY_OPEN) {
        return;
    }

    agent->phase = NGX_REGISTRY_FAILED;

    ngx_registry_error_set(&agent->error, fmt, args);
    ngx_post_event(&agent->step, &ngx_posted_events);
}


void
ngx_registry_agent_resign(ngx_registry_agent_t *agent, ngx_uint_t all)
{
    if (agent->stopped || ngx_registry_agent_lock(agent) != NGX_OK) {
        return;
    }

    ngx_registry_round_resign(&agent->round, all);

    ngx_shmtx_unlock(ngx_registry_agent_mutex(agent));

    ngx_registry_agent_report(agent);

    agent->failures = 0;

    ngx_post_event(&agent->step, &ngx_posted_events);
}


void
ngx_registry_agent_stop(ngx_registry_agent_t *agent)
{
    ngx_registry_ledger_t  *ledger;

    if (agent->stopped) {
        return;
    }

    agent->stopped = 1;

    ngx_registry_agent_disconnect(agent);

    ngx_registry_timer_stop(&agent->step);
    ngx_registry_timer_stop(&agent->tick);

    if (agent->round.leaving) {
        ledger = agent->round.ledger;

        ngx_shmtx_lock(ngx_registry_agent_mutex(agent));

        if (ledger->owner == (ngx_atomic_uint_t) ngx_pid) {
            ledger->state = ngx_registry_session_next(ledger->state,
                                                      NGX_REGISTRY_ON_STOP);
        }

        ngx_shmtx_unlock(ngx_registry_agent_mutex(agent));
    }
}


/* if the ledger has passed to another watcher, this one stops */

static ngx_int_t
ngx_registry_agent_lock(ngx_registry_agent_t *agent)
{
    ngx_shmtx_lock(ngx_registry_agent_mutex(agent));

    if (agent->round.ledger->owner == (ngx_atomic_uint_t) ngx_pid) {
        return NGX_OK;
    }

    ngx_shmtx_unlock(ngx_registry_agent_mutex(agent));

    ngx_registry_agent_stop(agent);

    return NGX_DECLINED;
}
