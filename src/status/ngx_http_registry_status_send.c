
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <status/ngx_http_registry_status.h>


#define NGX_HTTP_REGISTRY_SLICE_USEC  1000
#define NGX_HTTP_REGISTRY_STEPS       16       /* between looks at the clock */
#define NGX_HTTP_REGISTRY_PAUSE       5
#define NGX_HTTP_REGISTRY_PART        (64 * 1024)
#define NGX_HTTP_REGISTRY_MAX_PART    (16 * 1024 * 1024)


static void ngx_http_registry_status_resume(ngx_event_t *ev);
static void ngx_http_registry_status_writable(ngx_http_request_t *r);
static void ngx_http_registry_status_run(ngx_http_registry_status_ctx_t *ctx);
static ngx_int_t ngx_http_registry_status_slice(ngx_registry_report_t *rp);
static uint64_t ngx_http_registry_status_usec(void);
static ngx_int_t ngx_http_registry_status_output(
    ngx_http_registry_status_ctx_t *ctx, ngx_uint_t last);
static ngx_int_t ngx_http_registry_status_send_header(
    ngx_http_registry_status_ctx_t *ctx, ngx_uint_t last);
static void ngx_http_registry_status_proceed(
    ngx_http_registry_status_ctx_t *ctx);
static void ngx_http_registry_status_yield(ngx_http_registry_status_ctx_t *ctx);
static void ngx_http_registry_status_finish(
    ngx_http_registry_status_ctx_t *ctx, ngx_int_t rc);
static void ngx_http_registry_status_disarm(ngx_event_t *ev);


ngx_int_t
ngx_http_registry_status_send(ngx_http_registry_status_ctx_t *ctx)
{
    ngx_http_request_t  *r;

    r = ctx->request;

    ngx_registry_buf_init(&ctx->report.out, NGX_HTTP_REGISTRY_MAX_PART);

    ctx->resume.handler = ngx_http_registry_status_resume;
    ctx->resume.data = ctx;
    ctx->resume.log = r->connection->log;

    r->write_event_handler = ngx_http_registry_status_writable;

    if (r == r->main && !r->discard_body) {
        r->read_event_handler = ngx_http_test_reading;
    }

    r->main->count++;

    ngx_http_registry_status_run(ctx);

    return NGX_DONE;
}


static void
ngx_http_registry_status_resume(ngx_event_t *ev)
{
    ngx_connection_t                *c;
    ngx_http_registry_status_ctx_t  *ctx;

    ctx = ev->data;
    c = ctx->request->connection;

    ngx_http_set_log_request(c->log, ctx->request);

    ngx_http_registry_status_disarm(ev);
    ngx_http_registry_status_run(ctx);

    ngx_http_run_posted_requests(c);
}


static void
ngx_http_registry_status_writable(ngx_http_request_t *r)
{
    ngx_connection_t                *c;
    ngx_http_registry_status_ctx_t  *ctx;

    c = r->connection;
    ctx = ngx_http_get_module_ctx(r, ngx_http_registry_status_module);

    if (c->write->timedout) {
        ngx_log_error(NGX_LOG_INFO, c->log, NGX_ETIMEDOUT, "client timed out");

        c->timedout = 1;
        ngx_http_registry_status_finish(ctx, NGX_HTTP_REQUEST_TIME_OUT);
        return;
    }

    if (ctx->buf.pos == NULL) {
        return;
    }

    if (!c->write->delayed && ngx_http_output_filter(r, NULL) == NGX_ERROR) {
        ngx_http_registry_status_finish(ctx, NGX_ERROR);
        return;
    }

    ngx_http_registry_status_proceed(ctx);
}


static void
ngx_http_registry_status_run(ngx_http_registry_status_ctx_t *ctx)
{
    ngx_int_t            rc;
    ngx_http_request_t  *r;

    r = ctx->request;

    switch (ngx_http_registry_status_slice(&ctx->report)) {

    case NGX_OK:
        break;

    case NGX_AGAIN:
        ngx_add_timer(&ctx->resume, NGX_HTTP_REGISTRY_PAUSE);
        return;

    case NGX_DONE:
        rc = ngx_http_registry_status_output(ctx, 1);
        ngx_http_registry_status_finish(ctx, rc);
        return;

    case NGX_BUSY:
        ngx_log_error(NGX_LOG_ERR, r->connection->log, 0,
                      "registry status refused: the status requests in "
                      "progress hold their limit of %uz bytes",
                      ctx->report.ceiling);

        ngx_http_registry_status_finish(ctx, NGX_HTTP_SERVICE_UNAVAILABLE);
        return;

    default: /* NGX_ERROR */
        ngx_log_error(NGX_LOG_CRIT, r->connection->log, 0,
                      "no memory for the registry status");

        rc = r->header_sent ? NGX_ERROR : NGX_HTTP_INTERNAL_SERVER_ERROR;
        ngx_http_registry_status_finish(ctx, rc);
        return;
    }

    if (ctx->report.out.len < NGX_HTTP_REGISTRY_PART) {
        ngx_http_registry_status_yield(ctx);
        return;
    }

    rc = ngx_http_registry_status_output(ctx, 0);

    if (rc == NGX_ERROR || rc > NGX_OK || r->header_only) {
        ngx_http_registry_status_finish(ctx, rc);
        return;
    }

    ngx_http_registry_status_proceed(ctx);
}


/* takes steps until the time is up or there is a part to send */

static ngx_int_t
ngx_http_registry_status_slice(ngx_registry_report_t *rp)
{
    uint64_t    start;
    ngx_int_t   rc;
    ngx_uint_t  n;

    start = ngx_http_registry_status_usec();

    for (n = 1; /* void */; n++) {
        rc = rp->step(rp);

        if (rp->out.failed) {
            return NGX_ERROR;
        }

        if (rc != NGX_OK || rp->out.len >= NGX_HTTP_REGISTRY_PART) {
            return rc;
        }

        if (n % NGX_HTTP_REGISTRY_STEPS == 0
            && ngx_http_registry_status_usec() - start
               >= NGX_HTTP_REGISTRY_SLICE_USEC)
        {
            return NGX_OK;
        }
    }
}


/* a clock that is set meanwhile only ends one slice early */

static uint64_t
ngx_http_registry_status_usec(void)
{
    struct timeval  tv;

    ngx_gettimeofday(&tv);

    return (uint64_t) tv.tv_sec * 1000000 + tv.tv_usec;
}


static ngx_int_t
ngx_http_registry_status_output(ngx_http_registry_status_ctx_t *ctx,
    ngx_uint_t last)
{
    ngx_int_t            rc;
    ngx_buf_t           *b;
    ngx_chain_t          out;
    ngx_http_request_t  *r;

    r = ctx->request;

    if (!r->header_sent) {
        rc = ngx_http_registry_status_send_header(ctx, last);

        if (rc == NGX_ERROR || rc > NGX_OK || r->header_only) {
            return rc;
        }
    }

    if (ctx->report.out.len == 0) {
        return ngx_http_send_special(r, NGX_HTTP_LAST);
    }

    b = &ctx->buf;

    b->start = ctx->report.out.data;
    b->end = b->start + ctx->report.out.len;
    b->pos = b->start;
    b->last = b->end;

    b->temporary = 1;
    b->flush = !last;
    b->last_buf = (last && r == r->main);
    b->last_in_chain = last;

    out.buf = b;
    out.next = NULL;

    return ngx_http_output_filter(r, &out);
}


static ngx_int_t
ngx_http_registry_status_send_header(ngx_http_registry_status_ctx_t *ctx,
    ngx_uint_t last)
{
    ngx_http_request_t  *r;

    r = ctx->request;

    r->headers_out.status = (ctx->format->probe && !ctx->report.ready)
                            ? NGX_HTTP_SERVICE_UNAVAILABLE : NGX_HTTP_OK;

    r->headers_out.content_length_n = last ? (off_t) ctx->report.out.len : -1;

    /* "gzip_types" and the like look at the type without its parameters */

    r->headers_out.content_type = ctx->format->type;
    r->headers_out.content_type_len =
                               strcspn((char *) ctx->format->type.data, ";");
    r->headers_out.content_type_lowcase = NULL;

    return ngx_http_send_header(r);
}


/* goes on once the client has taken the part, so that only one is held */

static void
ngx_http_registry_status_proceed(ngx_http_registry_status_ctx_t *ctx)
{
    ngx_event_t               *wev;
    ngx_http_core_loc_conf_t  *clcf;

    wev = ctx->request->connection->write;
    clcf = ngx_http_get_module_loc_conf(ctx->request, ngx_http_core_module);

    if (ngx_handle_write_event(wev, clcf->send_lowat) != NGX_OK) {
        ngx_http_registry_status_finish(ctx, NGX_ERROR);
        return;
    }

    if (ctx->buf.pos != ctx->buf.last) {

        /* a subrequest may be waiting for its turn, not for the client */

        if (!wev->delayed && ctx->request == ctx->request->connection->data) {
            ngx_add_timer(wev, clcf->send_timeout);
        }

        return;
    }

    if (wev->timer_set && !wev->delayed) {
        ngx_del_timer(wev);
    }

    ngx_memzero(&ctx->buf, sizeof(ngx_buf_t));
    ngx_registry_buf_reset(&ctx->report.out);

    ngx_http_registry_status_yield(ctx);
}


static void
ngx_http_registry_status_yield(ngx_http_registry_status_ctx_t *ctx)
{
    ngx_post_event(&ctx->resume, &ngx_posted_next_events);

    /* a worker that is shutting down waits for timers, not for posted events */

    ngx_add_timer(&ctx->resume, NGX_HTTP_REGISTRY_PAUSE);
}


static void
ngx_http_registry_status_finish(ngx_http_registry_status_ctx_t *ctx,
    ngx_int_t rc)
{
    ngx_http_request_t  *r;

    r = ctx->request;

    ngx_http_registry_status_disarm(&ctx->resume);
    ngx_registry_report_free(&ctx->report);

    r->write_event_handler = ngx_http_request_empty_handler;

    if (r->read_event_handler == ngx_http_test_reading) {
        r->read_event_handler = ngx_http_block_reading;
    }

    ngx_http_finalize_request(r, rc);
}


static void
ngx_http_registry_status_disarm(ngx_event_t *ev)
{
    if (ev->timer_set) {
        ngx_del_timer(ev);
    }

    if (ev->posted) {
        ngx_delete_posted_event(ev);
    }
}


void
ngx_http_registry_status_cleanup(void *data)
{
    ngx_http_registry_status_ctx_t  *ctx = data;

    ngx_http_registry_status_disarm(&ctx->resume);
    ngx_registry_report_free(&ctx->report);
    ngx_registry_buf_free(&ctx->report.out);
}
