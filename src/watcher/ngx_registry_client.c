
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/* one registry's session: attempts, failover, contact and silence */


#define NGX_REGISTRY_PINGS       5      /* in a session_timeout */
#define NGX_REGISTRY_BACKOFF_MIN  100
#define NGX_REGISTRY_BACKOFF_MAX  5000

#define ngx_registry_client_of(l)                                             \
    ngx_registry_container(l, ngx_registry_client_t, link)


static ngx_uint_t ngx_registry_client_last_server(ngx_registry_t *registry);
static void ngx_registry_client_step(ngx_event_t *ev);
static void ngx_registry_client_retry(ngx_registry_client_t *client);
static void ngx_registry_client_tick(ngx_event_t *ev);
static ngx_uint_t ngx_registry_client_silent(ngx_registry_client_t *client);
static void ngx_registry_client_enter(ngx_registry_client_t *client,
    ngx_registry_state_e state);
static void ngx_registry_client_check_secrets(ngx_registry_client_t *client);
static void ngx_cdecl ngx_registry_client_secret_failed(
    ngx_registry_client_t *client, const char *fmt, ...);


ngx_int_t
ngx_registry_client_create(ngx_registry_client_t *client,
    ngx_registry_t *registry, ngx_cycle_t *cycle)
{
    ngx_uint_t              i;
    ngx_registry_root_t    *root;
    ngx_registry_watch_t  **watches;

    client->link.registry = registry;
    client->link.log = cycle->log;
    client->pool = cycle->pool;
    client->state = NGX_REGISTRY_STOPPED;

    if (ngx_registry_zone_claim(&client->zone, registry) != NGX_OK) {
        return NGX_DECLINED;
    }

    client->link.data = ngx_pcalloc(cycle->pool, registry->type->link_size);
    client->views = ngx_pcalloc(cycle->pool,
                       registry->watches.nelts * sizeof(ngx_registry_view_t));
    client->logged = ngx_pcalloc(cycle->pool,
                (registry->servers.nelts + 1) * sizeof(ngx_registry_logged_t));
    client->changes = ngx_pcalloc(cycle->pool,
                        NGX_REGISTRY_CHANGES * sizeof(ngx_registry_change_t));

    if (client->link.data == NULL || client->views == NULL
        || client->logged == NULL || client->changes == NULL)
    {
        return NGX_ERROR;
    }

    ngx_queue_init(&client->sources);
    ngx_queue_init(&client->dirty);

    ngx_registry_timer_init(&client->tick, ngx_registry_client_tick, client,
                            cycle->log);
    ngx_registry_timer_init(&client->step, ngx_registry_client_step, client,
                            cycle->log);
    ngx_registry_timer_init(&client->flush, ngx_registry_client_flush, client,
                            cycle->log);

    /* a reload or a respawn is no news about the registry */

    root = registry->root;

    client->contact = root->contact;
    client->contacted = (root->contacted != 0);
    client->state = root->state;
    client->server = ngx_registry_client_last_server(registry);
    client->error.len = ngx_registry_note_read(&root->error,
                                               client->error.text);

    if (client->state == NGX_REGISTRY_STOPPED) {
        client->state = NGX_REGISTRY_CONNECTING;
    }

    client->was_open = client->contacted
                       && client->state > NGX_REGISTRY_CONNECTED;

    watches = registry->watches.elts;

    for (i = 0; i < registry->watches.nelts; i++) {
        if (ngx_registry_view_init(&client->views[i], client, watches[i])
            != NGX_OK)
        {
            return NGX_ERROR;
        }

        client->nviews++;
    }

    return ngx_registry_client_rewrite(client);
}


/* the servers before the last watcher's may each hang for a long time */

static ngx_uint_t
ngx_registry_client_last_server(ngx_registry_t *registry)
{
    u_char                  buf[NGX_REGISTRY_NOTE_LEN];
    ngx_str_t               last;
    ngx_uint_t              i;
    ngx_registry_server_t  *servers;

    last.data = buf;
    last.len = ngx_registry_note_read(&registry->root->server, buf);

    servers = registry->servers.elts;

    for (i = 0; i < registry->servers.nelts; i++) {
        if (ngx_registry_str_eq(&servers[i].text, &last)) {
            return i;
        }
    }

    return 0;
}


void
ngx_registry_client_start(ngx_registry_client_t *client)
{
    ngx_post_event(&client->step, &ngx_posted_events);
    ngx_registry_timer_set(&client->tick, NGX_REGISTRY_TICK);
}


void
ngx_registry_client_stop(ngx_registry_client_t *client)
{
    ngx_uint_t            i;
    ngx_queue_t          *q;
    ngx_registry_phase_e  phase;

    if (client->state == NGX_REGISTRY_STOPPED) {
        return;
    }

    client->state = ngx_registry_session_next(client->state,
                                              NGX_REGISTRY_ON_STOP);
    phase = client->phase;
    client->phase = NGX_REGISTRY_IDLE;

    ngx_registry_timer_stop(&client->tick);
    ngx_registry_timer_stop(&client->step);
    ngx_registry_timer_stop(&client->flush);

    ngx_registry_queue_each(q, &client->sources) {
        ngx_registry_source_close(ngx_registry_source_of(q));
    }

    if (phase != NGX_REGISTRY_IDLE) {
        client->link.registry->type->disconnect(&client->link);
    }

    if (ngx_registry_zone_lock(&client->zone) != NGX_OK) {
        ngx_registry_client_log(client, NGX_LOG_INFO,
                                "has passed to a new watcher");
        return;
    }

    client->zone.root->state = client->state;

    for (i = 0; i < client->nviews; i++) {
        client->views[i].writer.table->state = client->state;
    }

    ngx_registry_zone_unlock(&client->zone);

    ngx_registry_client_log(client, NGX_LOG_NOTICE, "is stopped");
}


void
ngx_registry_client_touch(ngx_registry_client_t *client)
{
    if (client->state != NGX_REGISTRY_STOPPED) {
        ngx_post_event(&client->flush, &ngx_posted_events);
    }
}


/* the type is called from here, so never from inside its own reports */

static void
ngx_registry_client_step(ngx_event_t *ev)
{
    ngx_queue_t            *q;
    ngx_registry_t         *registry;
    ngx_registry_client_t  *client;
    ngx_registry_server_t  *servers;

    client = ev->data;
    registry = client->link.registry;

    switch (client->phase) {

    case NGX_REGISTRY_IDLE:
        servers = registry->servers.elts;

        if (registry->servers.nelts) {
            client->link.server = &servers[client->server];
        }

        client->phase = NGX_REGISTRY_OPENING;
        client->heard = ngx_current_msec;

        ngx_registry_client_touch(client);

        registry->type->connect(&client->link);
        break;

    case NGX_REGISTRY_OPEN:
        ngx_registry_queue_each(q, &client->sources) {
            if (client->phase == NGX_REGISTRY_OPEN) {
                ngx_registry_source_open(ngx_registry_source_of(q));
            }
        }

        break;

    case NGX_REGISTRY_FAILED:
        registry->type->disconnect(&client->link);
        ngx_registry_client_retry(client);
        break;

    default:
        break;
    }
}


/* each server is tried in turn; the pause comes after a whole round */

static void
ngx_registry_client_retry(ngx_registry_client_t *client)
{
    ngx_uint_t       n;
    ngx_registry_t  *registry;

    registry = client->link.registry;
    n = ngx_max(registry->servers.nelts, 1);

    client->phase = NGX_REGISTRY_IDLE;
    client->server = (client->server + 1) % n;

    ngx_registry_timer_set(&client->step,
                   (client->failures % n)
                   ? 1 : ngx_registry_backoff(registry, client->failures / n));
}


ngx_msec_t
ngx_registry_backoff(ngx_registry_t *registry, ngx_uint_t failures)
{
    ngx_msec_t  pause, max;

    max = ngx_min(registry->session_timeout / 2, NGX_REGISTRY_BACKOFF_MAX);
    max = ngx_max(max, NGX_REGISTRY_BACKOFF_MIN);

    for (pause = NGX_REGISTRY_BACKOFF_MIN; failures > 1; failures--) {
        if (pause >= max) {
            break;
        }

        pause *= 2;
    }

    pause = ngx_min(pause, max);

    return pause / 2 + (ngx_msec_t) ngx_random() % (pause / 2 + 1);
}


static void
ngx_registry_client_tick(ngx_event_t *ev)
{
    ngx_uint_t              i, urgent;
    ngx_msec_t              timeout, silence;
    ngx_registry_client_t  *client;

    client = ev->data;
    timeout = client->link.registry->session_timeout;

    if (!ngx_registry_zone_owned(&client->zone)) {
        ngx_registry_client_stop(client);
        return;
    }

    ngx_registry_timer_set(ev, ngx_min(NGX_REGISTRY_TICK, timeout / 20));

    (void) ngx_registry_client_silent(client);

    silence = ngx_registry_elapsed(ngx_current_msec, client->contact);

    ngx_registry_client_enter(client,
                    ngx_registry_session_age(client->state, silence, timeout));

    urgent = 0;

    for (i = 0; i < client->nviews; i++) {
        urgent |= (ngx_registry_view_tick(&client->views[i]) == NGX_AGAIN);
    }

    if (client->phase != NGX_REGISTRY_OPEN) {
        return;
    }

    /* a link that fails as soon as it is up keeps its backoff */

    if (client->failures && ngx_current_msec - client->opened >= timeout / 2) {
        client->failures = 0;
        client->logged[client->server].kind = 0;
    }

    if (urgent
        || ngx_current_msec - client->pinged >= timeout / NGX_REGISTRY_PINGS)
    {
        client->pinged = ngx_current_msec;

        ngx_registry_client_check_secrets(client);
        client->link.registry->type->ping(&client->link);
    }
}


/* fails an attempt or a link that has been quiet for too long */

static ngx_uint_t
ngx_registry_client_silent(ngx_registry_client_t *client)
{
    ngx_msec_t  limit;

    limit = client->link.registry->session_timeout / 2;

    if (ngx_current_msec - client->heard < limit) {
        return 0;
    }

    ngx_registry_link_failed(&client->link, "no answer within %M ms", limit);

    return 1;
}


static void
ngx_registry_client_enter(ngx_registry_client_t *client,
    ngx_registry_state_e state)
{
    ngx_str_t  *server;

    if (state == client->state) {
        return;
    }

    client->state = state;

    server = client->link.server ? &client->link.server->text : NULL;

    if (state == NGX_REGISTRY_CONNECTED && server) {
        ngx_registry_client_log(client, NGX_LOG_NOTICE, "is connected to %V",
                                server);

    } else {
        ngx_registry_client_log(client, ngx_registry_state_level(state),
                                "is %V", &ngx_registry_state_names[state]);
    }

    ngx_registry_client_touch(client);
}


void
ngx_registry_link_up(ngx_registry_link_t *link)
{
    ngx_registry_client_t  *client;

    client = ngx_registry_client_of(link);

    if (client->phase != NGX_REGISTRY_OPENING) {
        return;
    }

    client->phase = NGX_REGISTRY_OPEN;
    client->heard = ngx_current_msec;
    client->opened = ngx_current_msec;
    client->pinged = ngx_current_msec;
    client->error.len = 0;

    client->reconnects += client->was_open;
    client->was_open = 1;

    ngx_registry_link_contact(link);

    ngx_post_event(&client->step, &ngx_posted_events);
}


void
ngx_registry_link_contact(ngx_registry_link_t *link)
{
    ngx_registry_client_t  *client;

    client = ngx_registry_client_of(link);

    /* after a freeze, an answer that is read now may be an old one */

    if (client->phase != NGX_REGISTRY_OPEN
        || ngx_registry_client_silent(client))
    {
        return;
    }

    client->contact = ngx_current_msec;
    client->heard = ngx_current_msec;
    client->contacted = 1;

    ngx_registry_client_enter(client,
           ngx_registry_session_next(client->state, NGX_REGISTRY_ON_CONTACT));
    ngx_registry_client_touch(client);
}


void ngx_cdecl
ngx_registry_link_failed(ngx_registry_link_t *link, const char *fmt, ...)
{
    va_list                 args;
    ngx_uint_t              i, untried;
    ngx_queue_t            *q;
    ngx_registry_error_t   *error;
    ngx_registry_client_t  *client;

    if (link->failed) {
        va_start(args, fmt);
        link->failed(link, fmt, args);
        va_end(args);
        return;
    }

    client = ngx_registry_client_of(link);

    if (client->phase != NGX_REGISTRY_OPENING
        && client->phase != NGX_REGISTRY_OPEN)
    {
        return;
    }

    client->phase = NGX_REGISTRY_FAILED;
    client->failures++;

    error = &client->error;

    va_start(args, fmt);
    ngx_registry_error_set(error, fmt, args);
    va_end(args);

    if (ngx_registry_error_due(&client->logged[client->server], error->text,
                               error->len))
    {
        ngx_registry_client_log(client, NGX_LOG_ERR, "failed%s%s: %*s",
                                link->server ? " on " : "",
                                link->server ? link->server->text.data
                                             : (u_char *) "",
                                error->len, error->text);
    }

    ngx_registry_queue_each(q, &client->sources) {
        ngx_registry_source_close(ngx_registry_source_of(q));
    }

    ngx_post_event(&client->step, &ngx_posted_events);
    ngx_registry_client_touch(client);

    /* workers go on waiting for what is new while a server is left to try */

    untried = (client->failures < link->registry->servers.nelts);

    if (untried && client->state == NGX_REGISTRY_CONNECTING) {
        return;
    }

    ngx_registry_client_enter(client,
               ngx_registry_session_next(client->state, NGX_REGISTRY_ON_ERROR));

    for (i = 0; i < client->nviews; i++) {
        if (!untried || client->views[i].state != NGX_REGISTRY_CONNECTING) {
            ngx_registry_view_fail(&client->views[i]);
        }
    }
}


ngx_str_t *
ngx_registry_link_secret(ngx_registry_link_t *link,
    ngx_registry_secret_t *secret)
{
    u_char                  cause[NGX_REGISTRY_NOTE_LEN];
    ngx_err_t               err;
    ngx_registry_client_t  *client;

    link = link->parent ? link->parent : link;
    client = ngx_registry_client_of(link);

    if (ngx_registry_secret_refresh(secret, &err, link->log) == NGX_OK) {

        if (client->bad_secret == secret) {
            client->bad_secret = NULL;
            ngx_registry_client_touch(client);
        }

    } else if (client->bad_secret == NULL) {
        client->bad_secret = secret;

        ngx_registry_client_secret_failed(client,
                          "\"%V\" has changed and cannot be read: %*s",
                          &secret->path,
                          ngx_strerror(err, cause, sizeof(cause)) - cause,
                          cause);
    }

    return &secret->value;
}


/* a link that stays up may never ask for them again */

static void
ngx_registry_client_check_secrets(ngx_registry_client_t *client)
{
    ngx_registry_t       *registry;
    ngx_registry_link_t  *link;

    link = &client->link;
    registry = link->registry;

    (void) ngx_registry_link_secret(link, &registry->password);
    (void) ngx_registry_link_secret(link, &registry->token);
    (void) ngx_registry_link_secret(link, &registry->ssl_trusted_certificate);
    (void) ngx_registry_link_secret(link, &registry->ssl_certificate);
    (void) ngx_registry_link_secret(link, &registry->ssl_certificate_key);
}


static void ngx_cdecl
ngx_registry_client_secret_failed(ngx_registry_client_t *client,
    const char *fmt, ...)
{
    va_list  args;

    va_start(args, fmt);
    ngx_registry_error_set(&client->secret_error, fmt, args);
    va_end(args);

    ngx_registry_client_log(client, NGX_LOG_ERR, "keeps the old contents: %*s",
                            client->secret_error.len,
                            client->secret_error.text);
    ngx_registry_client_touch(client);
}
