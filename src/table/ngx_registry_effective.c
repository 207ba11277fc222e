
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <table/ngx_registry_effective.h>


static void ngx_registry_effective_static_down(ngx_registry_watch_t *watch,
    ngx_registry_row_t *row, ngx_registry_effective_t *e);
static ngx_uint_t ngx_registry_effective_rank(ngx_registry_watch_t *watch,
    ngx_registry_row_t *row);
static ngx_uint_t ngx_registry_effective_backup(ngx_registry_watch_t *watch,
    ngx_registry_row_t *row);


void
ngx_registry_effective(ngx_registry_watch_t *watch, ngx_registry_row_t *row,
    ngx_uint_t dropped, ngx_registry_effective_t *e)
{
    e->reason = row->reason;

    ngx_registry_effective_static_down(watch, row, e);

    if (e->reason == NGX_REGISTRY_ADMITTED && dropped) {
        e->reason = NGX_REGISTRY_STALE;
    }

    e->state = (row->state == NGX_REGISTRY_UP && watch->backup)
               ? NGX_REGISTRY_BACKUP : row->state;

    e->rank = (e->reason == NGX_REGISTRY_ADMITTED)
              ? ngx_registry_effective_rank(watch, row)
              : NGX_REGISTRY_RANK_DOWN;

    e->weight = row->weight ? row->weight : watch->weight;

    e->max_fails = (row->max_fails < 0) ? watch->max_fails
                                        : (ngx_uint_t) row->max_fails;
    e->max_conns = (row->max_conns < 0) ? watch->max_conns
                                        : (ngx_uint_t) row->max_conns;
    e->fail_timeout = (row->fail_timeout < 0) ? watch->fail_timeout
                                              : row->fail_timeout;
}


void
ngx_registry_effective_rule(ngx_registry_effective_t *e,
    ngx_registry_ruling_t *ruling)
{
    /* no registry makes a last resort of what a rule drains */

    static const ngx_uint_t  ranks[NGX_REGISTRY_MEMBER_STATES] = {
        [NGX_REGISTRY_BACKUP] = NGX_REGISTRY_RANK_BACKUP,
        [NGX_REGISTRY_DRAINING] = NGX_REGISTRY_RANK_DRAINING,
        [NGX_REGISTRY_DOWN] = NGX_REGISTRY_RANK_DOWN
    };

    e->state = ngx_max(e->state, ruling->state);
    e->rank = ngx_max(e->rank, ranks[ruling->state]);

    if (ruling->weight) {
        e->weight = ruling->weight;
    }
}


ngx_uint_t
ngx_registry_effective_dropped(ngx_registry_reader_t *reader)
{
    return reader->watch->drop && ngx_registry_reader_expired(reader);
}


ngx_uint_t
ngx_registry_effective_supersedes(ngx_registry_watch_t *watch,
    ngx_registry_row_t *row, ngx_registry_watch_t *other_watch,
    ngx_registry_row_t *other)
{
    ngx_uint_t  same_registry;

    same_registry = (watch->registry == other_watch->registry);

    return ngx_registry_row_supersedes(row, other, same_registry);
}


/*
 * Around a reload, the reader and the row's watcher may have different
 * "server ... down" lines, and those of the later configuration count.  So a
 * new worker need not wait for the new watcher, an old one still learns what
 * "close_removed" should close, and neither applies both sets at once.
 */

static void
ngx_registry_effective_static_down(ngx_registry_watch_t *watch,
    ngx_registry_row_t *row, ngx_registry_effective_t *e)
{
    e->spared = ngx_registry_static_down_spares(watch->policy.static_down, row);

    if (row->reason != NGX_REGISTRY_ADMITTED
        && row->reason != NGX_REGISTRY_STATIC_DOWN)
    {
        return;
    }

    if (watch->registry->root->cycle <= watch->registry->cycle) {
        e->reason = e->spared ? NGX_REGISTRY_ADMITTED
                              : NGX_REGISTRY_STATIC_DOWN;

    } else if (row->reason == NGX_REGISTRY_STATIC_DOWN) {
        e->spared = 0;

    } else if (e->spared == 0) {
        e->spared = ngx_registry_static_down_spares(NULL, row);
    }
}


static ngx_uint_t
ngx_registry_effective_rank(ngx_registry_watch_t *watch,
    ngx_registry_row_t *row)
{
    switch (row->state) {

    case NGX_REGISTRY_UP:
        if (watch->backup) {
            return NGX_REGISTRY_RANK_BACKUP;
        }

        return row->preference ? NGX_REGISTRY_RANK_STATIC - row->preference
                               : NGX_REGISTRY_RANK_UP;

    case NGX_REGISTRY_BUSY:
        return watch->backup ? NGX_REGISTRY_RANK_BUSY_BACKUP
                             : NGX_REGISTRY_RANK_BUSY;

    case NGX_REGISTRY_BACKUP:
        return ngx_registry_effective_backup(watch, row);

    case NGX_REGISTRY_DRAINING:
        return watch->registry->last_resort ? NGX_REGISTRY_RANK_LAST_RESORT
                                            : NGX_REGISTRY_RANK_DRAINING;

    default:
        return NGX_REGISTRY_RANK_DOWN;
    }
}


static ngx_uint_t
ngx_registry_effective_backup(ngx_registry_watch_t *watch,
    ngx_registry_row_t *row)
{
    ngx_int_t  priority;

    if (!watch->registry->priorities) {
        return NGX_REGISTRY_RANK_BACKUP;
    }

    priority = ngx_registry_meta_priority(ngx_registry_row_meta(row));

    if (priority == NGX_ERROR) {
        return NGX_REGISTRY_RANK_BACKUP;
    }

    return priority + (watch->backup ? NGX_REGISTRY_RANK_LATE_STANDBY
                                     : NGX_REGISTRY_RANK_STANDBY);
}
