
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_watcher.h>


/*
 * Workers apply the rules.  The watcher needs them too, since a member that
 * they take out counts neither for "fail_open" nor as one left to serve.
 */


static ngx_registry_rules_t *ngx_registry_watch_rules_read(
    ngx_registry_mirror_t *mirror);
static void ngx_registry_watch_rules_set(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_rules_t *rules);
static ngx_uint_t ngx_registry_watch_rules_take_out(
    ngx_registry_rules_t *rules);


#define ngx_registry_watch_ruled_at(q)                                        \
    ngx_queue_data(q, ngx_registry_watch_ctx_t, ruled)

#define ngx_registry_watch_is_beside(one, two)                                \
    ((one) != (two) && (one)->watch->upstream == (two)->watch->upstream       \
     && (one)->lctx->state != NGX_REGISTRY_STOPPED)


/* the watches of the upstreams that have rules, in all registries */

static ngx_queue_t  ngx_registry_ruled = {
    &ngx_registry_ruled, &ngx_registry_ruled
};


void
ngx_registry_watch_rules_init(ngx_registry_watch_ctx_t *wctx)
{
    ngx_queue_t               *q;
    ngx_registry_watch_ctx_t  *other;

    ngx_queue_insert_tail(&ngx_registry_ruled, &wctx->ruled);

    if (wctx->watch->policy.rules) {
        ngx_registry_watch_rules_set(wctx,
                                  ngx_registry_watch_rules_read(&wctx->mirror));
        return;
    }

    ngx_registry_queue_each(q, &ngx_registry_ruled) {
        other = ngx_registry_watch_ruled_at(q);

        if (other->watch == wctx->watch->upstream->rules) {
            wctx->mirror.rules = other->rules;
        }
    }
}


void
ngx_registry_watch_rules_update(ngx_registry_watch_ctx_t *wctx)
{
    ngx_registry_rules_t  *rules;

    rules = ngx_registry_watch_rules_read(&wctx->mirror);

    /* without memory, the older rules stand until the next change */

    if (rules) {
        ngx_registry_log_rules(wctx, rules);
        ngx_registry_watch_rules_set(wctx, rules);
    }
}


static ngx_registry_rules_t *
ngx_registry_watch_rules_read(ngx_registry_mirror_t *mirror)
{
    ngx_uint_t              n;
    ngx_queue_t            *q;
    ngx_registry_row_t    **rows;
    ngx_registry_rules_t   *rules;
    ngx_registry_member_t  *member;

    rows = malloc((mirror->nmembers + 1) * sizeof(ngx_registry_row_t *));
    if (rows == NULL) {
        return NULL;
    }

    n = 0;

    ngx_registry_queue_each(q, &mirror->entries) {
        rows[n++] = ngx_registry_entry_of(q)->members->row;
    }

    for (member = mirror->borrowed; member; member = member->next) {
        rows[n++] = member->row;
    }

    rules = ngx_registry_rules_create(rows, n);

    ngx_free(rows);

    return rules;
}


static void
ngx_registry_watch_rules_set(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_rules_t *rules)
{
    ngx_uint_t                 matters;
    ngx_queue_t               *q;
    ngx_registry_watch_ctx_t  *other;

    matters = ngx_registry_watch_rules_take_out(wctx->rules)
              || ngx_registry_watch_rules_take_out(rules);

    ngx_registry_queue_each(q, &ngx_registry_ruled) {
        other = ngx_registry_watch_ruled_at(q);

        if (other->watch->upstream == wctx->watch->upstream) {
            other->mirror.rules = rules;
        }

        if (matters && ngx_registry_watch_is_beside(other, wctx)) {
            other->reruled = 1;
            (void) ngx_registry_watch_edit(other);
        }
    }

    ngx_registry_rules_free(wctx->rules);
    wctx->rules = rules;
}


static ngx_uint_t
ngx_registry_watch_rules_take_out(ngx_registry_rules_t *rules)
{
    ngx_uint_t  i;

    for (i = 0; rules && i < rules->count; i++) {
        if (rules->items[i].rule.state >= NGX_REGISTRY_DRAINING) {
            return 1;
        }
    }

    return 0;
}


ngx_uint_t
ngx_registry_watch_rules_pending(ngx_registry_watch_ctx_t *wctx)
{
    ngx_queue_t               *q;
    ngx_registry_watch_ctx_t  *other;

    ngx_registry_queue_each(q, &ngx_registry_ruled) {
        other = ngx_registry_watch_ruled_at(q);

        if (ngx_registry_watch_is_beside(other, wctx)
            && !other->watch->policy.rules && !ngx_queue_empty(&other->queue))
        {
            return 1;
        }
    }

    return 0;
}
