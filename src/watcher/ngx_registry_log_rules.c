
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/* the log tells of each rule that comes or goes, not of the entry around it */


static void ngx_registry_log_rules_lacking(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_rules_t *these, ngx_registry_rules_t *others, ngx_uint_t gone);
static ngx_uint_t ngx_registry_log_rule_same(ngx_registry_rule_item_t *a,
    ngx_registry_rule_item_t *b);
static void ngx_registry_log_rule(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_rule_item_t *item, ngx_uint_t gone);


void
ngx_registry_log_rules(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_rules_t *rules)
{
    ngx_registry_log_rules_lacking(wctx, wctx->rules, rules, 1);
    ngx_registry_log_rules_lacking(wctx, rules, wctx->rules, 0);
}


/* both are in order, so each search starts after the last find */

static void
ngx_registry_log_rules_lacking(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_rules_t *these, ngx_registry_rules_t *others, ngx_uint_t gone)
{
    ngx_uint_t  i, k, n, next;

    n = others ? others->count : 0;
    next = 0;

    for (i = 0; these && i < these->count; i++) {

        for (k = 0; k < n; k++) {

            if (ngx_registry_log_rule_same(&these->items[i],
                                           &others->items[(next + k) % n]))
            {
                next += k + 1;
                break;
            }
        }

        if (k == n && !(gone && these->items[i].error)) {
            ngx_registry_log_rule(wctx, &these->items[i], gone);
        }
    }
}


static ngx_uint_t
ngx_registry_log_rule_same(ngx_registry_rule_item_t *a,
    ngx_registry_rule_item_t *b)
{
    return ngx_registry_str_eq(&a->text, &b->text)
           && ngx_registry_str_eq(&a->key, &b->key)
           && (a->error == NULL) == (b->error == NULL);
}


static void
ngx_registry_log_rule(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_rule_item_t *item, ngx_uint_t gone)
{
    u_char                 *p, *last, text[NGX_MAX_ERROR_STR];
    ngx_uint_t              level;
    ngx_registry_quoted_t   quoted;

    if (ngx_registry_log_counted(wctx, NGX_REGISTRY_LINE_RULE)) {
        return;
    }

    last = text + sizeof(text);

    p = ngx_slprintf(text, last, "rule \"%V\" is ",
                     ngx_registry_quote(&quoted, &item->text));

    if (item->error) {
        level = NGX_LOG_ERR;
        p = ngx_slprintf(p, last, "ignored: %s", item->error);

    } else if (gone && wctx->holding) {
        level = NGX_LOG_WARN;
        p = ngx_slprintf(p, last, "lifted after a hold");

    } else {
        level = NGX_LOG_NOTICE;
        p = ngx_slprintf(p, last, "%s", gone ? "lifted" : "in force");
    }

    p = ngx_slprintf(p, last, ", key: \"%V\", line: %ui",
                     ngx_registry_quote(&quoted, &item->key), item->line);

    ngx_registry_watch_log(wctx, level, "%*s", p - text, text);
    ngx_registry_log_change(wctx, text, p - text);
}
