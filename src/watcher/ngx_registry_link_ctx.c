
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_history.h>
#include <watcher/ngx_registry_watcher.h>


/* one registry's session: attempts, failover, contact and silence */


#define NGX_REGISTRY_PINGS  5    /* in a session_timeout */

#define ngx_registry_link_ctx_of(l)                                           \
    ngx_registry_container(l, ngx_registry_link_ctx_t, link)


static void ngx_registry_link_step(ngx_event_t *ev);
static void ngx_registry_link_retry(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_link_tick(ngx_event_t *ev);
static ngx_uint_t ngx_registry_link_silent(ngx_registry_link_ctx_t *lctx);
static void ngx_registry_link_enter(ngx_registry_link_ctx_t *lctx,
    ngx_registry_state_e state);
static ngx_str_t *ngx_registry_link_origin_secret(ngx_registry_origin_t *origin,
    ngx_registry_secret_t *secret);
static void ngx_registry_link_check_secrets(ngx_registry_link_ctx_t *lctx);
static void ngx_cdecl ngx_registry_link_secret_failed(
    ngx_registry_link_ctx_t *lctx, const char *fmt, ...);


ngx_int_t
ngx_registry_link_create(ngx_registry_link_ctx_t *lctx,
    ngx_registry_t *registry, ngx_cycle_t *cycle)
{
    ngx_uint_t              i;
    ngx_registry_root_t    *root;
    ngx_registry_watch_t  **watches;

    lctx->link.registry = registry;
    lctx->link.log = ngx_registry_log();
    lctx->pool = cycle->pool;
    lctx->state = NGX_REGISTRY_STOPPED;

    if (ngx_registry_zone_claim(&lctx->zone, registry) != NGX_OK) {
        return NGX_DECLINED;
    }

    lctx->link.data = ngx_pcalloc(cycle->pool, registry->type->link_size);
    lctx->watches = ngx_pcalloc(cycle->pool,
                    registry->watches.nelts * sizeof(ngx_registry_watch_ctx_t));
    lctx->logged = ngx_pcalloc(cycle->pool,
                (registry->servers.nelts + 1) * sizeof(ngx_registry_logged_t));
    lctx->changes = ngx_pcalloc(cycle->pool,
                        NGX_REGISTRY_CHANGES * sizeof(ngx_registry_change_t));

    lctx->history = ngx_registry_history(registry,
                                     &ngx_registry_get_conf(cycle)->state_path,
                                     cycle->pool, lctx->link.log);

    if (lctx->link.data == NULL || lctx->watches == NULL
        || lctx->logged == NULL || lctx->changes == NULL
        || lctx->history == NULL)
    {
        return NGX_ERROR;
    }

    ngx_queue_init(&lctx->feeds);
    ngx_queue_init(&lctx->dirty);
    ngx_queue_init(&lctx->emptied);

    ngx_registry_timer_init(&lctx->tick, ngx_registry_link_tick, lctx,
                            cycle->log);
    ngx_registry_timer_init(&lctx->step, ngx_registry_link_step, lctx,
                            cycle->log);
    ngx_registry_timer_init(&lctx->flush, ngx_registry_link_flush, lctx,
                            cycle->log);

    /* a reload or a respawn is no news about the registry */

    root = registry->root;

    lctx->contact = root->contact;
    lctx->contacted = (root->contacted != 0);
    lctx->state = root->state;
    lctx->server = ngx_registry_last_server(registry, &root->server);
    lctx->error.len = ngx_registry_note_read(&root->error,
                                             lctx->error.text);

    if (lctx->state == NGX_REGISTRY_STOPPED) {
        lctx->state = NGX_REGISTRY_CONNECTING;
    }

    lctx->was_open = lctx->contacted
                       && lctx->state > NGX_REGISTRY_CONNECTED;

    watches = registry->watches.elts;

    for (i = 0; i < registry->watches.nelts; i++) {
        if (ngx_registry_watch_init(&lctx->watches[i], lctx, watches[i])
            != NGX_OK)
        {
            return NGX_ERROR;
        }

        lctx->nwatches++;
    }

    return NGX_OK;
}


void
ngx_registry_link_start(ngx_registry_link_ctx_t *lctx)
{
    ngx_post_event(&lctx->step, &ngx_posted_events);
    ngx_registry_timer_set(&lctx->tick, NGX_REGISTRY_TICK);
}


void
ngx_registry_link_stop(ngx_registry_link_ctx_t *lctx)
{
    ngx_uint_t            i;
    ngx_queue_t          *q;
    ngx_registry_phase_e  phase;

    if (lctx->state == NGX_REGISTRY_STOPPED) {
        return;
    }

    lctx->state = ngx_registry_session_next(lctx->state,
                                            NGX_REGISTRY_ON_STOP);
    phase = lctx->phase;
    lctx->phase = NGX_REGISTRY_IDLE;

    ngx_registry_timer_stop(&lctx->tick);
    ngx_registry_timer_stop(&lctx->step);
    ngx_registry_timer_stop(&lctx->flush);

    ngx_registry_queue_each(q, &lctx->feeds) {
        ngx_registry_feed_close(ngx_registry_feed_ctx_at(q));
    }

    if (phase != NGX_REGISTRY_IDLE) {
        lctx->link.registry->type->disconnect(&lctx->link);
    }

    for (i = 0; i < lctx->nwatches; i++) {
        ngx_registry_log_burst(&lctx->watches[i], 1);
    }

    if (ngx_registry_zone_lock(&lctx->zone) != NGX_OK) {
        ngx_registry_link_log(lctx, NGX_LOG_INFO,
                              "has passed to a new watcher");
        return;
    }

    lctx->zone.root->state = lctx->state;

    for (i = 0; i < lctx->nwatches; i++) {
        lctx->watches[i].writer.table->state = lctx->state;
    }

    ngx_registry_zone_unlock(&lctx->zone);

    ngx_registry_link_log(lctx, NGX_LOG_NOTICE, "is stopped");
}


void
ngx_registry_link_touch(ngx_registry_link_ctx_t *lctx)
{
    if (lctx->state != NGX_REGISTRY_STOPPED) {
        ngx_post_event(&lctx->flush, &ngx_posted_events);
    }
}


/* the type is called from here, so never from inside its own reports */

static void
ngx_registry_link_step(ngx_event_t *ev)
{
    ngx_queue_t              *q;
    ngx_registry_t           *registry;
    ngx_registry_link_ctx_t  *lctx;

    lctx = ev->data;
    registry = lctx->link.registry;

    ngx_log_debug4(NGX_LOG_DEBUG_CORE, ev->log, 0,
                   "registry link \"%V\": phase:%d server:%ui failures:%ui",
                   &registry->name, lctx->phase, lctx->server, lctx->failures);

    switch (lctx->phase) {

    case NGX_REGISTRY_IDLE:
        if (registry->servers.nelts) {
            ngx_registry_link_set_server(&lctx->link, lctx->server);
        }

        lctx->phase = NGX_REGISTRY_OPENING;
        lctx->heard = ngx_current_msec;

        ngx_registry_link_touch(lctx);

        registry->type->connect(&lctx->link);
        break;

    case NGX_REGISTRY_OPEN:
        ngx_registry_queue_each(q, &lctx->feeds) {
            if (lctx->phase == NGX_REGISTRY_OPEN) {
                ngx_registry_feed_open(ngx_registry_feed_ctx_at(q));
            }
        }

        break;

    case NGX_REGISTRY_FAILED:
        registry->type->disconnect(&lctx->link);
        ngx_registry_link_retry(lctx);
        break;

    default:
        break;
    }
}


void
ngx_registry_link_set_server(ngx_registry_link_t *link, ngx_uint_t index)
{
    ngx_registry_server_t  *servers;

    servers = link->registry->servers.elts;

    link->server = &servers[index];

    link->origin.server = link->server;
    link->origin.tls = &link->registry->tls;
    link->origin.log = link->log;
    link->origin.socket = ngx_registry_server_socket(link->server);
    link->origin.secret = ngx_registry_link_origin_secret;
}


ngx_uint_t
ngx_registry_link_next_server(ngx_registry_link_t *link, ngx_uint_t index)
{
    ngx_registry_server_t  *next;

    next = link->next;
    link->next = NULL;

    if (next) {
        return next - (ngx_registry_server_t *) link->registry->servers.elts;
    }

    return (index + 1) % ngx_max(link->registry->servers.nelts, 1);
}


/* each server is tried in turn; the pause comes after a whole round */

static void
ngx_registry_link_retry(ngx_registry_link_ctx_t *lctx)
{
    ngx_uint_t       n;
    ngx_registry_t  *registry;

    registry = lctx->link.registry;
    n = ngx_max(registry->servers.nelts, 1);

    lctx->phase = NGX_REGISTRY_IDLE;
    lctx->server = ngx_registry_link_next_server(&lctx->link, lctx->server);

    ngx_registry_timer_set(&lctx->step,
                   (lctx->failures % n)
                   ? 1 : ngx_registry_backoff(registry, lctx->failures / n));
}


static void
ngx_registry_link_tick(ngx_event_t *ev)
{
    ngx_uint_t                i, urgent;
    ngx_msec_t                timeout, silence;
    ngx_registry_link_ctx_t  *lctx;

    lctx = ev->data;
    timeout = lctx->link.registry->session_timeout;

    if (!ngx_registry_zone_owned(&lctx->zone)) {
        ngx_registry_link_stop(lctx);
        return;
    }

    ngx_registry_timer_set(ev, ngx_min(NGX_REGISTRY_TICK, timeout / 20));

    (void) ngx_registry_link_silent(lctx);

    silence = ngx_registry_elapsed(ngx_current_msec, lctx->contact);

    ngx_registry_link_enter(lctx,
                    ngx_registry_session_age(lctx->state, silence, timeout));

    urgent = 0;

    for (i = 0; i < lctx->nwatches; i++) {
        urgent |= (ngx_registry_watch_tick(&lctx->watches[i]) == NGX_AGAIN);
    }

    if (lctx->phase != NGX_REGISTRY_OPEN) {
        return;
    }

    /* a link that fails as soon as it is up keeps its backoff */

    if (lctx->failures && ngx_current_msec - lctx->opened >= timeout / 2) {
        lctx->failures = 0;
        lctx->logged[lctx->server].kind = 0;
    }

    if (urgent
        || ngx_current_msec - lctx->pinged >= timeout / NGX_REGISTRY_PINGS)
    {
        lctx->pinged = ngx_current_msec;

        ngx_registry_link_check_secrets(lctx);
        lctx->link.registry->type->ping(&lctx->link);
    }
}


/* fails an attempt or a link that has been quiet for too long */

static ngx_uint_t
ngx_registry_link_silent(ngx_registry_link_ctx_t *lctx)
{
    ngx_msec_t  limit;

    limit = lctx->link.registry->session_timeout / 2;

    if (ngx_current_msec - lctx->heard < limit) {
        return 0;
    }

    ngx_registry_link_failed(&lctx->link, "no answer within %M ms", limit);

    return 1;
}


static void
ngx_registry_link_enter(ngx_registry_link_ctx_t *lctx,
    ngx_registry_state_e state)
{
    ngx_str_t  *server;

    if (state == lctx->state) {
        return;
    }

    ngx_log_debug3(NGX_LOG_DEBUG_CORE, lctx->link.log, 0,
                   "registry link \"%V\": %V -> %V", &lctx->link.registry->name,
                   &ngx_registry_state_names[lctx->state],
                   &ngx_registry_state_names[state]);

    lctx->state = state;

    server = lctx->link.server ? &lctx->link.server->text : NULL;

    if (state == NGX_REGISTRY_CONNECTED && server) {
        ngx_registry_link_log(lctx, NGX_LOG_NOTICE, "is connected to %V",
                              server);

    } else {
        ngx_registry_link_log(lctx, ngx_registry_state_level(state),
                              "is %V", &ngx_registry_state_names[state]);
    }

    ngx_registry_link_touch(lctx);
}


void
ngx_registry_link_up(ngx_registry_link_t *link)
{
    ngx_registry_link_ctx_t  *lctx;

    lctx = ngx_registry_link_ctx_of(link);

    if (lctx->phase != NGX_REGISTRY_OPENING) {
        return;
    }

    lctx->phase = NGX_REGISTRY_OPEN;
    lctx->heard = ngx_current_msec;
    lctx->opened = ngx_current_msec;
    lctx->pinged = ngx_current_msec;
    lctx->error.len = 0;

    lctx->reconnects += lctx->was_open;
    lctx->was_open = 1;

    ngx_registry_link_contact(link);

    ngx_post_event(&lctx->step, &ngx_posted_events);
}


void
ngx_registry_link_contact(ngx_registry_link_t *link)
{
    ngx_registry_link_ctx_t  *lctx;

    lctx = ngx_registry_link_ctx_of(link);

    /* after a freeze, an answer that is read now may be an old one */

    if (lctx->phase != NGX_REGISTRY_OPEN
        || ngx_registry_link_silent(lctx))
    {
        return;
    }

    lctx->contact = ngx_current_msec;
    lctx->heard = ngx_current_msec;
    lctx->contacted = 1;

    ngx_registry_link_enter(lctx,
           ngx_registry_session_next(lctx->state, NGX_REGISTRY_ON_CONTACT));
    ngx_registry_link_touch(lctx);
}


void ngx_cdecl
ngx_registry_link_failed(ngx_registry_link_t *link, const char *fmt, ...)
{
    va_list                   args;
    ngx_uint_t                i, untried;
    ngx_queue_t              *q;
    ngx_registry_error_t     *error;
    ngx_registry_link_ctx_t  *lctx;

    if (link->failed) {
        va_start(args, fmt);
        link->failed(link, fmt, args);
        va_end(args);
        return;
    }

    lctx = ngx_registry_link_ctx_of(link);

    if (lctx->phase != NGX_REGISTRY_OPENING
        && lctx->phase != NGX_REGISTRY_OPEN)
    {
        return;
    }

    lctx->phase = NGX_REGISTRY_FAILED;
    lctx->failures++;

    error = &lctx->error;

    va_start(args, fmt);
    ngx_registry_error_set(error, fmt, args);
    va_end(args);

    if (ngx_registry_error_due(&lctx->logged[lctx->server], error->text,
                               error->len))
    {
        ngx_registry_link_log(lctx, NGX_LOG_ERR, "failed%s%s: %*s",
                              link->server ? " on " : "",
                              link->server ? link->server->text.data
                                           : (u_char *) "",
                              error->len, error->text);
    }

    ngx_registry_queue_each(q, &lctx->feeds) {
        ngx_registry_feed_close(ngx_registry_feed_ctx_at(q));
    }

    ngx_post_event(&lctx->step, &ngx_posted_events);
    ngx_registry_link_touch(lctx);

    /* workers go on waiting for what is new while a server is left to try */

    untried = (lctx->failures < link->registry->servers.nelts);

    if (untried && lctx->state == NGX_REGISTRY_CONNECTING) {
        return;
    }

    ngx_registry_link_enter(lctx,
               ngx_registry_session_next(lctx->state, NGX_REGISTRY_ON_ERROR));

    for (i = 0; i < lctx->nwatches; i++) {
        if (!untried || lctx->watches[i].state != NGX_REGISTRY_CONNECTING) {
            ngx_registry_watch_fail(&lctx->watches[i]);
        }
    }
}


ngx_str_t *
ngx_registry_link_secret(ngx_registry_link_t *link,
    ngx_registry_secret_t *secret)
{
    u_char                    cause[NGX_REGISTRY_NOTE_LEN];
    ngx_err_t                 err;
    ngx_registry_link_ctx_t  *lctx;

    link = link->parent ? link->parent : link;
    lctx = ngx_registry_link_ctx_of(link);

    if (ngx_registry_secret_refresh(secret, &err, link->log) == NGX_OK) {

        if (lctx->bad_secret == secret) {
            lctx->bad_secret = NULL;
            ngx_registry_link_touch(lctx);
        }

    } else if (lctx->bad_secret == NULL) {
        lctx->bad_secret = secret;

        ngx_registry_link_secret_failed(lctx,
                          "\"%V\" has changed and cannot be read: %*s",
                          &secret->path,
                          ngx_strerror(err, cause, sizeof(cause)) - cause,
                          cause);
    }

    return &secret->value;
}


static ngx_str_t *
ngx_registry_link_origin_secret(ngx_registry_origin_t *origin,
    ngx_registry_secret_t *secret)
{
    return ngx_registry_link_secret(
           ngx_registry_container(origin, ngx_registry_link_t, origin), secret);
}


/* a link that stays up may never ask for them again */

static void
ngx_registry_link_check_secrets(ngx_registry_link_ctx_t *lctx)
{
    ngx_registry_t       *registry;
    ngx_registry_link_t  *link;

    link = &lctx->link;
    registry = link->registry;

    (void) ngx_registry_link_secret(link, &registry->password);
    (void) ngx_registry_link_secret(link, &registry->token);
    (void) ngx_registry_link_secret(link, &registry->tls.trusted_certificate);
    (void) ngx_registry_link_secret(link, &registry->tls.certificate);
    (void) ngx_registry_link_secret(link, &registry->tls.certificate_key);
}


static void ngx_cdecl
ngx_registry_link_secret_failed(ngx_registry_link_ctx_t *lctx,
    const char *fmt, ...)
{
    va_list  args;

    va_start(args, fmt);
    ngx_registry_error_set(&lctx->secret_error, fmt, args);
    va_end(args);

    ngx_registry_link_log(lctx, NGX_LOG_ERR, "keeps the old contents: %*s",
                          lctx->secret_error.len,
                          lctx->secret_error.text);
    ngx_registry_link_touch(lctx);
}
