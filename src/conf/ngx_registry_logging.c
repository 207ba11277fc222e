
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_logging.h>


static ngx_int_t ngx_registry_log_insert(ngx_pool_t *pool, ngx_log_t **head,
    ngx_log_t *log);
static ngx_uint_t ngx_registry_log_replaces(ngx_log_t **head, ngx_log_t *log);


char *
ngx_registry_add_log(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_registry_conf_t *rcf = conf;

    ngx_str_t  *value;

    value = cf->args->elts;

    /* "error_log" would take these for stderr and for a file's name */

    if (value[1].len == 0 || ngx_strcmp(value[1].data, "off") == 0) {
        return "needs a file, \"stderr\" or \"syslog:\"";
    }

    if (cf->args->nelts == 2) {
        value = ngx_array_push(cf->args);
        if (value == NULL) {
            return NGX_CONF_ERROR;
        }

        ngx_str_set(value, "info");
    }

    return ngx_log_set_log(cf, &rcf->own_log);
}


/* the copies share their files with the originals, and are reopened alike */

ngx_int_t
ngx_registry_log_init(ngx_cycle_t *cycle)
{
    ngx_log_t            *log;
    ngx_registry_conf_t  *rcf;

    rcf = ngx_registry_get_conf(cycle);

    if (rcf->own_log == NULL) {
        rcf->log = cycle->log;
        return NGX_OK;
    }

    for (log = cycle->log; log; log = log->next) {
        if (ngx_registry_log_insert(cycle->pool, &rcf->log, log) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    for (log = rcf->own_log; log; log = log->next) {
        if (ngx_registry_log_replaces(&rcf->log, log)
            && ngx_registry_log_insert(cycle->pool, &rcf->log, log) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


/* nginx stops at the first log of a chain that is too terse for a line */

static ngx_int_t
ngx_registry_log_insert(ngx_pool_t *pool, ngx_log_t **head, ngx_log_t *log)
{
    ngx_log_t  *copy;

    copy = ngx_palloc(pool, sizeof(ngx_log_t));
    if (copy == NULL) {
        return NGX_ERROR;
    }

    while (*head && (*head)->log_level >= log->log_level) {
        head = &(*head)->next;
    }

    *copy = *log;

    copy->next = *head;
    *head = copy;

    return NGX_OK;
}


/*
 * A file that is named twice gets each line once.  Returns whether the log is
 * to be added, having taken out a terser one with the same file.
 */

static ngx_uint_t
ngx_registry_log_replaces(ngx_log_t **head, ngx_log_t *log)
{
    for ( /* void */ ; *head && log->file; head = &(*head)->next) {

        if ((*head)->file == NULL || (*head)->writer
            || !ngx_registry_str_eq(&(*head)->file->name, &log->file->name))
        {
            continue;
        }

        if ((*head)->log_level >= log->log_level) {
            return 0;
        }

        *head = (*head)->next;
        break;
    }

    return 1;
}


void ngx_cdecl
ngx_registry_upstream_log(ngx_registry_upstream_t *upstream, ngx_uint_t level,
    const char *fmt, ...)
{
    u_char     *p, text[NGX_MAX_ERROR_STR];
    va_list     args;
    ngx_log_t  *log;

    log = ngx_registry_log();

    if (log->log_level < level) {
        return;
    }

    va_start(args, fmt);
    p = ngx_vslprintf(text, text + sizeof(text), fmt, args);
    va_end(args);

    ngx_log_error(level, log, 0, "%supstream \"%V\": %*s",
                  upstream->stream ? "stream " : "", &upstream->name, p - text,
                  text);
}


ngx_str_t *
ngx_registry_quote(ngx_registry_quoted_t *quoted, ngx_str_t *text)
{
    u_char  *end;

    end = ngx_registry_text_quotable(quoted->data, sizeof(quoted->data), text);

    quoted->text.data = quoted->data;
    quoted->text.len = end - quoted->data;

    return &quoted->text;
}
