
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_budget.h>
#include <net/ngx_registry_transfer.h>


/* on one connection, if the server allows as many */
#define NGX_REGISTRY_CURL_STREAMS  4096L


typedef struct {
    ngx_registry_io_t     io;
    ngx_queue_t           queue;
    ngx_registry_curl_t  *client;
} ngx_registry_curl_socket_t;


static const char *ngx_registry_curl_open(ngx_registry_curl_t *client);
static void ngx_registry_curl_admit(ngx_registry_curl_t *client);
static ngx_uint_t ngx_registry_curl_has_room(ngx_registry_curl_t *client);
static void ngx_registry_curl_set_deadlines(ngx_registry_curl_transfer_t *t);
static void ngx_registry_curl_redial(ngx_registry_curl_transfer_t *t);
static void ngx_registry_curl_detach(ngx_registry_curl_transfer_t *t);
static void ngx_registry_curl_abort(ngx_registry_curl_transfer_t *t,
    const char *cause);
static void ngx_registry_curl_expired(ngx_event_t *ev);
static int ngx_registry_curl_set_timer(CURLM *multi, long delay, void *data);
static int ngx_registry_curl_set_socket(CURL *easy, curl_socket_t fd, int what,
    void *data, void *socket);
static const char *ngx_registry_curl_watch(ngx_registry_curl_t *client,
    ngx_registry_curl_socket_t *s, curl_socket_t fd, int what);
static void ngx_registry_curl_free_socket(ngx_registry_curl_socket_t *s);
static ngx_registry_curl_transfer_t *ngx_registry_curl_owner(CURL *easy);
static void ngx_registry_curl_timer_handler(ngx_event_t *ev);
static void ngx_registry_curl_io_handler(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready);
static void ngx_registry_curl_run(ngx_registry_curl_t *client, curl_socket_t fd,
    int events);
static void ngx_registry_curl_dispatch(ngx_registry_curl_t *client);
static void ngx_registry_curl_deliver(ngx_registry_curl_transfer_t *t);


ngx_int_t
ngx_registry_curl_init_process(void)
{
    static ngx_uint_t  initialized;

    if (!initialized && curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        return NGX_ERROR;
    }

    initialized = 1;

    return NGX_OK;
}


void
ngx_registry_curl_init(ngx_registry_curl_t *client,
    ngx_registry_origin_t *origin, ngx_uint_t max_connections)
{
    client->origin = origin;
    client->max_connections = max_connections;

    ngx_queue_init(&client->sockets);
    ngx_queue_init(&client->waiting);
    ngx_queue_init(&client->running);
    ngx_queue_init(&client->ready);

    ngx_registry_timer_init(&client->timer, ngx_registry_curl_timer_handler,
                            client, origin->log);
}


static const char *
ngx_registry_curl_open(ngx_registry_curl_t *client)
{
    long         max;
    CURLM       *multi;
    const char  *error;

    /* a multi handle has descriptors of its own */

    error = ngx_registry_budget_admit((ngx_socket_t) -1);
    if (error) {
        return error;
    }

    error = "libcurl could not be initialized";

    if (ngx_registry_curl_init_process() != NGX_OK) {
        return error;
    }

    multi = curl_multi_init();
    if (multi == NULL) {
        return error;
    }

    max = client->max_connections;

    if (curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION,
                          ngx_registry_curl_set_socket)
        || curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, client)
        || curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION,
                             ngx_registry_curl_set_timer)
        || curl_multi_setopt(multi, CURLMOPT_TIMERDATA, client)
        || curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, max)
        || curl_multi_setopt(multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, max)
        || (client->grpc
            && curl_multi_setopt(multi, CURLMOPT_MAX_CONCURRENT_STREAMS,
                                 NGX_REGISTRY_CURL_STREAMS)))
    {
        (void) curl_multi_cleanup(multi);
        return error;
    }

    client->multi = multi;

    return NULL;
}


void
ngx_registry_curl_close(ngx_registry_curl_t *client)
{
    ngx_queue_t                   *q;
    ngx_registry_curl_transfer_t  *t;

    if (client->multi == NULL) {
        return;
    }

    if (!ngx_queue_empty(&client->running)) {
        ngx_queue_add(&client->waiting, &client->running);
        ngx_queue_init(&client->running);
    }

    while (!ngx_queue_empty(&client->waiting)) {
        q = ngx_queue_head(&client->waiting);
        t = ngx_queue_data(q, ngx_registry_curl_transfer_t, queue);

        ngx_registry_curl_detach(t);
    }

    (void) curl_multi_cleanup(client->multi);
    client->multi = NULL;
    client->connected = 0;

    ngx_registry_secret_file_close(&client->authorities);

    while (!ngx_queue_empty(&client->sockets)) {
        q = ngx_queue_head(&client->sockets);

        ngx_registry_curl_free_socket(
                          ngx_queue_data(q, ngx_registry_curl_socket_t, queue));
    }

    ngx_registry_timer_stop(&client->timer);
}


ngx_int_t
ngx_registry_curl_start(ngx_registry_curl_t *client,
    ngx_registry_curl_request_t *r, ngx_registry_curl_options_t *options)
{
    ngx_registry_curl_transfer_t  *t;

    ngx_registry_curl_cancel(r);

    r->data = options->data;

    r->error = client->multi ? NULL : ngx_registry_curl_open(client);

    if (r->error) {
        return NGX_ERROR;
    }

    t = ngx_registry_transfer_create(client, options, &r->error);
    if (t == NULL) {
        return NGX_ERROR;
    }

    t->request = r;
    r->transfer = t;

    ngx_registry_timer_init(&t->timer, ngx_registry_curl_expired, t,
                            client->origin->log);
    ngx_registry_timer_init(&t->idle_timer, ngx_registry_curl_expired, t,
                            client->origin->log);

    ngx_queue_insert_tail(&client->waiting, &t->queue);

    if (client->grpc) {
        ngx_registry_curl_set_deadlines(t);
    }

    ngx_registry_curl_admit(client);

    return NGX_OK;
}


static void
ngx_registry_curl_admit(ngx_registry_curl_t *client)
{
    ngx_queue_t                   *q;
    ngx_registry_curl_transfer_t  *t;

    while (!ngx_queue_empty(&client->waiting)
           && ngx_registry_curl_has_room(client))
    {
        q = ngx_queue_head(&client->waiting);
        t = ngx_queue_data(q, ngx_registry_curl_transfer_t, queue);

        ngx_queue_remove(q);
        ngx_queue_insert_tail(&client->running, q);

        t->running = 1;
        client->nrunning++;

        if (!client->grpc) {
            ngx_registry_curl_set_deadlines(t);

        } else if (ngx_registry_transfer_dial(t) != NGX_OK) {
            ngx_registry_curl_abort(t, "libcurl does not support HTTP/2");
            continue;
        }

        if (curl_multi_add_handle(client->multi, t->easy) != CURLM_OK) {
            ngx_registry_curl_abort(t, "libcurl could not start the request");
        }
    }
}


/* gRPC calls wait while one of them makes the connection */

static ngx_uint_t
ngx_registry_curl_has_room(ngx_registry_curl_t *client)
{
    ngx_registry_curl_transfer_t  *last;

    if (!client->grpc) {
        return client->http2 || client->nrunning < client->max_connections;
    }

    if (client->connected || client->nrunning == 0) {
        return 1;
    }

    last = ngx_queue_data(ngx_queue_last(&client->running),
                          ngx_registry_curl_transfer_t, queue);

    return !last->dials;
}


static void
ngx_registry_curl_set_deadlines(ngx_registry_curl_transfer_t *t)
{
    if (t->timeout) {
        ngx_registry_timer_set(&t->timer, t->timeout);
    }

    if (t->idle_timeout) {
        ngx_registry_timer_set(&t->idle_timer, t->idle_timeout);
    }
}


/* the connection has gone, or takes no more calls */

static void
ngx_registry_curl_redial(ngx_registry_curl_transfer_t *t)
{
    (void) curl_multi_remove_handle(t->client->multi, t->easy);

    t->running = 0;
    t->client->nrunning--;
    t->client->connected = 0;

    ngx_queue_remove(&t->queue);
    ngx_queue_insert_tail(&t->client->waiting, &t->queue);
}


ngx_uint_t
ngx_registry_curl_waiting(ngx_registry_curl_request_t *r)
{
    return r->transfer && !r->transfer->running;
}


ngx_int_t
ngx_registry_curl_send(ngx_registry_curl_request_t *r, const void *data,
    size_t len)
{
    ngx_registry_curl_transfer_t  *t;

    t = r->transfer;

    if (t == NULL || !t->open) {
        r->error = "the request is not open";
        return NGX_ERROR;
    }

    if (ngx_registry_buf_append(&t->out, data, len) != NGX_OK) {
        r->error = t->out.overflow ? "the server does not read the request"
                                   : "out of memory";
        return NGX_ERROR;
    }

    if (t->paused && !t->finished) {
        t->paused = 0;

        if (curl_easy_pause(t->easy, CURLPAUSE_CONT) != CURLE_OK) {
            r->error = "libcurl could not resume the request";
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


void
ngx_registry_curl_cancel(ngx_registry_curl_request_t *r)
{
    ngx_registry_curl_t  *client;

    if (r->transfer) {
        client = r->transfer->client;

        ngx_registry_curl_detach(r->transfer);
        ngx_registry_curl_admit(client);
    }
}


/* frees it too, unless a handler is looking at it */

static void
ngx_registry_curl_detach(ngx_registry_curl_transfer_t *t)
{
    t->request->transfer = NULL;
    t->request = NULL;

    if (t->running) {
        (void) curl_multi_remove_handle(t->client->multi, t->easy);
        t->client->nrunning--;
    }

    ngx_queue_remove(&t->queue);

    if (t->ready) {
        ngx_queue_remove(&t->ready_queue);
    }

    ngx_registry_timer_stop(&t->timer);
    ngx_registry_timer_stop(&t->idle_timer);

    if (!t->in_handler) {
        ngx_registry_transfer_free(t);
    }
}


/* ends it from the event loop, so it is safe inside libcurl */

static void
ngx_registry_curl_abort(ngx_registry_curl_transfer_t *t, const char *cause)
{
    ngx_registry_transfer_error(t, "%s", cause);
    ngx_registry_timer_set(&t->timer, 0);
}


static void
ngx_registry_curl_expired(ngx_event_t *ev)
{
    ngx_registry_curl_transfer_t  *t = ev->data;

    ngx_registry_transfer_error(t, "%s timed out after %M ms",
                                t->status ? "the reply" : "the request",
                                ev == &t->timer ? t->timeout : t->idle_timeout);

    ngx_registry_transfer_finish(t, CURLE_OK);
    ngx_registry_curl_dispatch(t->client);
}


static int
ngx_registry_curl_set_timer(CURLM *multi, long delay, void *data)
{
    ngx_registry_curl_t  *client = data;

    if (delay < 0) {
        ngx_registry_timer_stop(&client->timer);

    } else {
        ngx_registry_timer_set(&client->timer, delay);
    }

    return 0;
}


static int
ngx_registry_curl_set_socket(CURL *easy, curl_socket_t fd, int what, void *data,
    void *socket)
{
    const char                    *error;
    ngx_registry_curl_transfer_t  *t;

    t = ngx_registry_curl_owner(easy);

    if (what != CURL_POLL_REMOVE) {

        error = ngx_registry_curl_watch(data, socket, fd, what);

        if (error && t) {
            t->client->starved = 1;
            ngx_registry_curl_abort(t, error);
        }

        return 0;
    }

    if (socket) {
        ngx_registry_curl_free_socket(socket);
    }

    /* libcurl does not report the end of a reply while the body is paused */

    if (t && t->paused && t->status) {
        ngx_registry_transfer_finish(t, CURLE_OK);
    }

    return 0;
}


static const char *
ngx_registry_curl_watch(ngx_registry_curl_t *client,
    ngx_registry_curl_socket_t *s, curl_socket_t fd, int what)
{
    ngx_uint_t  events;

    if (s == NULL) {
        s = ngx_calloc(sizeof(ngx_registry_curl_socket_t), client->origin->log);
        if (s == NULL) {
            return "out of memory";
        }

        if (curl_multi_assign(client->multi, fd, s) != CURLM_OK) {
            ngx_free(s);
            return "libcurl does not know its socket";
        }

        s->client = client;
        s->io.handler = ngx_registry_curl_io_handler;
        s->io.data = s;
        s->io.log = client->origin->log;

        ngx_queue_insert_tail(&client->sockets, &s->queue);
    }

    events = ((what & CURL_POLL_IN) ? NGX_REGISTRY_IO_READ : 0)
             | ((what & CURL_POLL_OUT) ? NGX_REGISTRY_IO_WRITE : 0);

    return (ngx_registry_io_watch(&s->io, fd, events) == NGX_OK) ? NULL
                                                                 : s->io.error;
}


static void
ngx_registry_curl_free_socket(ngx_registry_curl_socket_t *s)
{
    ngx_registry_io_stop(&s->io);

    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a freed one has left */
    ngx_queue_remove(&s->queue);
    ngx_free(s);
}


/* NULL for libcurl's own handles, and for one that is being removed */

static ngx_registry_curl_transfer_t *
ngx_registry_curl_owner(CURL *easy)
{
    char                          *p;
    ngx_registry_curl_transfer_t  *t;

    if (curl_easy_getinfo(easy, CURLINFO_PRIVATE, &p) != CURLE_OK) {
        return NULL;
    }

    t = (ngx_registry_curl_transfer_t *) p;

    return (t && t->request) ? t : NULL;
}


static void
ngx_registry_curl_timer_handler(ngx_event_t *ev)
{
    ngx_registry_curl_run(ev->data, CURL_SOCKET_TIMEOUT, 0);
}


static void
ngx_registry_curl_io_handler(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready)
{
    ngx_registry_curl_socket_t  *s = io->data;

    ngx_registry_curl_run(s->client, fd,
                          ready == NGX_REGISTRY_IO_WRITE ? CURL_CSELECT_OUT
                                                         : CURL_CSELECT_IN);
}


static void
ngx_registry_curl_run(ngx_registry_curl_t *client, curl_socket_t fd, int events)
{
    int                            n;
    CURLMsg                       *msg;
    CURLMcode                      code;
    ngx_queue_t                   *q;
    ngx_registry_curl_transfer_t  *t;

    code = curl_multi_socket_action(client->multi, fd, events, &n);

    if (code != CURLM_OK) {

        for (q = ngx_queue_head(&client->running);
             q != ngx_queue_sentinel(&client->running);
             q = ngx_queue_next(q))
        {
            t = ngx_queue_data(q, ngx_registry_curl_transfer_t, queue);
            ngx_registry_curl_abort(t, curl_multi_strerror(code));
        }
    }

    for ( ;; ) {
        msg = curl_multi_info_read(client->multi, &n);
        if (msg == NULL) {
            break;
        }

        t = ngx_registry_curl_owner(msg->easy_handle);

        if (t == NULL || msg->msg != CURLMSG_DONE) {
            continue;
        }

        if (t->redial) {
            ngx_registry_curl_redial(t);

        } else {
            ngx_registry_transfer_finish(t, msg->data.result);
        }
    }

    ngx_registry_curl_admit(client);

    ngx_registry_curl_dispatch(client);
}


static void
ngx_registry_curl_dispatch(ngx_registry_curl_t *client)
{
    ngx_queue_t                   *q;
    ngx_registry_curl_transfer_t  *t;

    while (!ngx_queue_empty(&client->ready)) {
        q = ngx_queue_head(&client->ready);
        t = ngx_queue_data(q, ngx_registry_curl_transfer_t, ready_queue);

        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it relinks */
        ngx_queue_remove(q);
        t->ready = 0;

        t->in_handler = 1;
        ngx_registry_curl_deliver(t);
        t->in_handler = 0;

        if (t->request == NULL) {
            ngx_registry_transfer_free(t);
        }
    }
}


static void
ngx_registry_curl_deliver(ngx_registry_curl_transfer_t *t)
{
    u_char                        cause[NGX_REGISTRY_CURL_ERROR_LEN];
    ngx_uint_t                    finished;
    ngx_registry_curl_reply_t     reply;
    ngx_registry_curl_request_t  *r;

    r = t->request;
    finished = t->finished || (t->trailed && t->status);

    if (ngx_registry_transfer_streams(t)) {
        ngx_registry_transfer_reply(t, &reply, cause);

        t->stream(r, &reply);

        ngx_registry_buf_reset(&t->in);
    }

    if (finished && t->request) {
        ngx_registry_curl_cancel(r);
        ngx_registry_transfer_reply(t, &reply, cause);

        t->done(r, &reply);
    }
}
