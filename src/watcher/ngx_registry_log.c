
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/* the watcher's lines in the log */


/* so many lines of one kind are logged for a watch in a second */
#define NGX_REGISTRY_BURST_LINES  500
#define NGX_REGISTRY_BURST_TIME   1000


typedef struct {
    ngx_registry_watch_ctx_t  *wctx;
    ngx_str_t                 *key;
} ngx_registry_stranger_t;


static u_char *ngx_registry_log_verdict(u_char *p, u_char *last,
    ngx_registry_row_t *row, ngx_registry_report_e what);
static ngx_uint_t ngx_registry_log_level(ngx_uint_t kind);
static ngx_int_t ngx_registry_log_previous(void *data,
    ngx_registry_endpoint_t *ep);


static const char  *ngx_registry_log_sums[] = {
    [NGX_REGISTRY_JOINED] = "members joined",
    [NGX_REGISTRY_LEFT] = "members left",
    [NGX_REGISTRY_RESTATED] = "members changed their state",
    [NGX_REGISTRY_ABRIDGED] = "entries were abridged",
    [NGX_REGISTRY_PERMANENT] = "members are permanent among ephemeral ones",
    [NGX_REGISTRY_LINE_STRANGER] = "unknown entries were removed",
    [NGX_REGISTRY_LINE_LOOKUP] = "names could not be resolved",
    [NGX_REGISTRY_LINE_CHECK] = "checks failed",
    [NGX_REGISTRY_LINE_SERVICE] = "services have no member left to serve",
    [NGX_REGISTRY_LINE_RULE] = "rules changed"
};


void ngx_cdecl
ngx_registry_link_log(ngx_registry_link_ctx_t *lctx, ngx_uint_t level,
    const char *fmt, ...)
{
    u_char   *p, text[NGX_MAX_ERROR_STR];
    va_list   args;

    va_start(args, fmt);
    p = ngx_vslprintf(text, text + sizeof(text), fmt, args);
    va_end(args);

    ngx_log_error(level, lctx->link.log, 0, "registry \"%V\" %*s",
                  &lctx->link.registry->name, p - text, text);
}


void ngx_cdecl
ngx_registry_watch_log(ngx_registry_watch_ctx_t *wctx, ngx_uint_t level,
    const char *fmt, ...)
{
    u_char                 *p, text[NGX_MAX_ERROR_STR];
    va_list                 args;
    ngx_registry_watch_t   *watch;
    ngx_registry_quoted_t   path;

    if (wctx->lctx->link.log->log_level < level) {
        return;
    }

    watch = wctx->watch;

    va_start(args, fmt);
    p = ngx_vslprintf(text, text + sizeof(text), fmt, args);
    va_end(args);

    ngx_registry_upstream_log(watch->upstream, level,
                              "%*s, registry: \"%V\", path: \"%V\"", p - text,
                              text, &watch->registry->name,
                              ngx_registry_quote(&path, &watch->policy.path));
}


void
ngx_registry_log_member(ngx_registry_mirror_t *mirror, ngx_registry_row_t *row,
    ngx_registry_report_e what)
{
    u_char      *p, *end, *last;
    ngx_str_t    key;
    ngx_uint_t   level, kind;
    u_char       text[NGX_REGISTRY_ADDRESS_LEN + NGX_REGISTRY_LOG_KEY + 256];

    kind = (what == NGX_REGISTRY_EXCLUDED)
           ? NGX_REGISTRY_LINE_REASON + (ngx_uint_t) row->reason : what;

    if (ngx_registry_log_counted(ngx_registry_watch_ctx_of(mirror), kind)) {
        return;
    }

    last = text + sizeof(text);

    p = ngx_cpymem(text, "member ", sizeof("member ") - 1);
    end = ngx_registry_row_address(p, row);

    p = (end == p) ? ngx_cpymem(text, "entry", sizeof("entry") - 1) : end;
    key = ngx_registry_row_key(row);

    if (what == NGX_REGISTRY_EXCLUDED && mirror->policy->leader
        && row->fault == NGX_REGISTRY_NO_ADDRESS && row->host_len
        && ngx_registry_text_same(&key, &mirror->policy->path))
    {
        level = NGX_LOG_NOTICE;
        p = ngx_slprintf(p, last, " gives the leader by name");

    } else {
        level = ngx_registry_log_level(kind);
        p = ngx_registry_log_verdict(p, last, row, what);
    }

    p = ngx_slprintf(p, last, ", key: \"");

    p = ngx_registry_text_quotable(p, NGX_REGISTRY_LOG_KEY, &key);
    *p++ = '"';

    ngx_registry_watch_log(ngx_registry_watch_ctx_of(mirror), level, "%*s",
                           p - text, text);
    ngx_registry_log_change(ngx_registry_watch_ctx_of(mirror), text, p - text);
}


static u_char *
ngx_registry_log_verdict(u_char *p, u_char *last, ngx_registry_row_t *row,
    ngx_registry_report_e what)
{
    const ngx_str_t  *state;

    state = &ngx_registry_member_state_names[row->state];

    switch (what) {

    case NGX_REGISTRY_JOINED:
        return (row->state == NGX_REGISTRY_UP)
               ? ngx_slprintf(p, last, " joined")
               : ngx_slprintf(p, last, " joined as %V", state);

    case NGX_REGISTRY_LEFT:
        return ngx_slprintf(p, last, " left");

    case NGX_REGISTRY_RESTATED:
        return ngx_slprintf(p, last, " is now %V", state);

    case NGX_REGISTRY_ABRIDGED:
        return ngx_slprintf(p, last, " is one of too many addresses in an "
                            "entry to give each all of its key and metadata, "
                            "which are abridged");

    case NGX_REGISTRY_PERMANENT:
        return ngx_slprintf(p, last, " is permanent among ephemeral ones, and "
                                     "would outlive a crash of its server");

    default: /* NGX_REGISTRY_EXCLUDED */
        return ngx_slprintf(p, last, " excluded: %V",
                            &ngx_registry_reason_names[row->reason]);
    }
}


static ngx_uint_t
ngx_registry_log_level(ngx_uint_t kind)
{
    switch (kind) {

    case NGX_REGISTRY_LINE_STRANGER:
        return NGX_LOG_INFO;

    case NGX_REGISTRY_LINE_SERVICE:
        return NGX_LOG_ERR;

    case NGX_REGISTRY_JOINED:
    case NGX_REGISTRY_LEFT:
    case NGX_REGISTRY_RESTATED:
    case NGX_REGISTRY_LINE_REASON + NGX_REGISTRY_SUPERSEDED:
    case NGX_REGISTRY_LINE_REASON + NGX_REGISTRY_NO_MATCH:
    case NGX_REGISTRY_LINE_REASON + NGX_REGISTRY_NOT_LEADER:
    case NGX_REGISTRY_LINE_REASON + NGX_REGISTRY_STATIC_DOWN:
        return NGX_LOG_NOTICE;

    default:
        return NGX_LOG_WARN;
    }
}


ngx_uint_t
ngx_registry_log_counted(ngx_registry_watch_ctx_t *wctx, ngx_uint_t kind)
{
    if (wctx->burst.total++ == 0) {
        wctx->burst.start = ngx_current_msec;
    }

    return ++wctx->burst.lines[kind] > NGX_REGISTRY_BURST_LINES;
}


void
ngx_registry_log_burst(ngx_registry_watch_ctx_t *wctx, ngx_uint_t force)
{
    u_char      *p, *last, text[NGX_REGISTRY_NOTE_LEN];
    ngx_uint_t   kind;

    if (wctx->burst.total == 0
        || (!force
            && ngx_current_msec - wctx->burst.start < NGX_REGISTRY_BURST_TIME))
    {
        return;
    }

    last = text + sizeof(text);

    for (kind = 0; kind < NGX_REGISTRY_LINE_KINDS; kind++) {

        if (wctx->burst.lines[kind] <= NGX_REGISTRY_BURST_LINES) {
            continue;
        }

        p = ngx_slprintf(text, last, "%uD more ",
                         wctx->burst.lines[kind] - NGX_REGISTRY_BURST_LINES);

        if (kind < NGX_REGISTRY_LINE_REASON) {
            p = ngx_slprintf(p, last, "%s", ngx_registry_log_sums[kind]);

        } else {
            p = ngx_slprintf(p, last, "entries excluded: %V",
                  &ngx_registry_reason_names[kind - NGX_REGISTRY_LINE_REASON]);
        }

        ngx_registry_watch_log(wctx, ngx_registry_log_level(kind), "%*s",
                               p - text, text);

        if (kind <= NGX_REGISTRY_PERMANENT || kind >= NGX_REGISTRY_LINE_REASON)
        {
            ngx_registry_log_change(wctx, text, p - text);
            ngx_registry_link_touch(wctx->lctx);
        }
    }

    ngx_memzero(&wctx->burst, sizeof(ngx_registry_burst_t));
}


void
ngx_registry_log_change(ngx_registry_watch_ctx_t *wctx, u_char *text,
    size_t len)
{
    ngx_registry_change_t    *change;
    ngx_registry_link_ctx_t  *lctx;

    lctx = wctx->lctx;
    change = &lctx->changes[lctx->nchanges++ % NGX_REGISTRY_CHANGES];

    change->watch = wctx->watch->id;
    change->time = wctx->mirror.wall;
    change->note.len = ngx_min(len, NGX_REGISTRY_NOTE_LEN);

    ngx_memcpy(change->note.text, text, change->note.len);
}


void
ngx_registry_log_stranger(ngx_registry_watch_ctx_t *wctx, ngx_str_t *key,
    ngx_str_t *previous)
{
    ngx_registry_stranger_t  stranger;

    if (previous->len == 0 || wctx->watch->policy.rules) {
        return;
    }

    stranger.wctx = wctx;
    stranger.key = key;

    (void) ngx_registry_record_parse(&wctx->watch->policy.record, key, previous,
                                     ngx_registry_log_previous, &stranger);
}


static ngx_int_t
ngx_registry_log_previous(void *data, ngx_registry_endpoint_t *ep)
{
    ngx_registry_stranger_t *stranger = data;

    u_char  *p, key[NGX_REGISTRY_LOG_KEY];

    if (ep->reason == NGX_REGISTRY_ADMITTED
        && !ngx_registry_log_counted(stranger->wctx,
                                     NGX_REGISTRY_LINE_STRANGER))
    {
        p = ngx_registry_text_quotable(key, sizeof(key), stranger->key);

        ngx_registry_watch_log(stranger->wctx, NGX_LOG_INFO,
                               "an entry for %V port %i was removed before it "
                               "was known, key: \"%*s\"",
                               &ep->host, ep->port, p - key, key);
    }

    return NGX_OK;
}
