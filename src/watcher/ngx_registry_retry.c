
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_retry.h>


#define NGX_REGISTRY_LOG_AGAIN    (60 * 1000)
#define NGX_REGISTRY_BACKOFF_MIN  100
#define NGX_REGISTRY_BACKOFF_MAX  5000


void
ngx_registry_error_set(ngx_registry_error_t *error, const char *fmt,
    va_list args)
{
    u_char     buf[NGX_MAX_ERROR_STR];
    ngx_str_t  text;

    text.data = buf;
    text.len = ngx_vslprintf(buf, buf + sizeof(buf), fmt, args) - buf;

    error->len = ngx_registry_text_redact(error->text, sizeof(error->text),
                                          &text)
                 - error->text;
}


ngx_uint_t
ngx_registry_error_due(ngx_registry_logged_t *logged, u_char *text, size_t len)
{
    size_t    i, n;
    u_char    words[NGX_REGISTRY_NOTE_LEN];
    uint64_t  kind;

    /* times and ports in the text do not make it another error */

    for (i = 0, n = 0; i < len && n < sizeof(words); i++) {
        if (text[i] < '0' || text[i] > '9') {
            words[n++] = text[i];
        }
    }

    kind = ngx_registry_hash_bytes(words, n, 0) | 1;

    if (kind == logged->kind
        && ngx_current_msec - logged->time < NGX_REGISTRY_LOG_AGAIN)
    {
        return 0;
    }

    logged->kind = kind;
    logged->time = ngx_current_msec;

    return 1;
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


ngx_uint_t
ngx_registry_state_level(ngx_registry_state_e state)
{
    switch (state) {

    case NGX_REGISTRY_SUSPENDED:
        return NGX_LOG_WARN;

    case NGX_REGISTRY_DISCONNECTED:
        return NGX_LOG_ERR;

    default:
        return NGX_LOG_NOTICE;
    }
}


/* the servers before the last watcher's may each hang for a long time */

ngx_uint_t
ngx_registry_last_server(ngx_registry_t *registry, ngx_registry_note_t *note)
{
    u_char                  buf[NGX_REGISTRY_NOTE_LEN];
    ngx_str_t               last;
    ngx_uint_t              i;
    ngx_registry_server_t  *servers;

    last.data = buf;
    last.len = ngx_registry_note_read(note, buf);

    servers = registry->servers.elts;

    for (i = 0; i < registry->servers.nelts; i++) {
        if (ngx_registry_str_eq(&servers[i].text, &last)) {
            return i;
        }
    }

    return 0;
}
