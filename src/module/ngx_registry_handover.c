
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>
#include <module/ngx_registry_module.h>
#include <table/ngx_registry_copy.h>
#include <watcher/ngx_registry_id.h>


/*
 * A watch that a reload leaves alone finds its table in its zone.  For one
 * that was edited, the master copies what the old tables have, since only it
 * sees both configurations and the zones of both.  The new watcher gets the
 * copies by fork().
 */


/* for the last reload's watcher, if it is still starting */
#define NGX_REGISTRY_HANDOVER_WAIT  5000
#define NGX_REGISTRY_HANDOVER_STEP  2


static void ngx_registry_handover_wait(ngx_registry_conf_t *old);
static ngx_int_t ngx_registry_handover_upstream(ngx_cycle_t *cycle,
    ngx_registry_conf_t *old, ngx_registry_upstream_t *upstream);
static ngx_int_t ngx_registry_handover_rules(ngx_cycle_t *cycle,
    ngx_registry_conf_t *old, ngx_registry_upstream_t *before,
    ngx_registry_watch_t *rules);
static ngx_registry_upstream_t *ngx_registry_handover_namesake(
    ngx_registry_conf_t *old, ngx_registry_upstream_t *upstream);
static ngx_uint_t ngx_registry_handover_has_equal(
    ngx_registry_upstream_t *upstream, ngx_registry_watch_t *watch);
static ngx_registry_watch_t *ngx_registry_handover_heir(
    ngx_registry_upstream_t *upstream, ngx_registry_upstream_t *before,
    ngx_uint_t n);
static ngx_registry_watch_t *ngx_registry_handover_source(
    ngx_registry_upstream_t *upstream, ngx_registry_watch_t *watch);
static ngx_int_t ngx_registry_handover_inherit(ngx_cycle_t *cycle,
    ngx_registry_conf_t *old, ngx_registry_upstream_t *before,
    ngx_registry_watch_t *watch);
static ngx_int_t ngx_registry_handover_lend(ngx_cycle_t *cycle,
    ngx_registry_watch_t *from, ngx_registry_watch_t *watch);
static ngx_uint_t ngx_registry_handover_suits(ngx_registry_watch_t *from,
    ngx_registry_watch_t *watch, ngx_registry_row_t *row);
static ngx_registry_handover_t *ngx_registry_handover_get(ngx_cycle_t *cycle,
    ngx_registry_watch_t *watch);
static void ngx_registry_handover_cleanup(void *data);


void
ngx_registry_hand_over(ngx_cycle_t *cycle)
{
    ngx_uint_t                 i;
    ngx_registry_conf_t       *rcf, *old;
    ngx_registry_upstream_t  **upstreams;

    old = ngx_registry_old_conf(cycle);
    if (old == NULL) {
        return;
    }

    ngx_registry_handover_wait(old);

    rcf = ngx_registry_get_conf(cycle);
    upstreams = rcf->upstreams.elts;

    for (i = 0; i < rcf->upstreams.nelts; i++) {
        if (ngx_registry_handover_upstream(cycle, old, upstreams[i]) != NGX_OK)
        {
            ngx_log_error(NGX_LOG_CRIT, rcf->log, 0,
                          "no memory to keep the members of upstream \"%V\" "
                          "through the reload", &upstreams[i]->name);
        }
    }
}


static void
ngx_registry_handover_wait(ngx_registry_conf_t *old)
{
    ngx_msec_t        start;
    ngx_uint_t        i;
    ngx_registry_t  **registries;

    registries = old->registries.elts;

    ngx_time_update();
    start = ngx_current_msec;

    for (i = 0; i < old->registries.nelts; i++) {

        while ((!ngx_registry_tables_written(registries[i])
                || (registries[i]->root->generation & 1))
               && ngx_current_msec - start < NGX_REGISTRY_HANDOVER_WAIT)
        {
            ngx_msleep(NGX_REGISTRY_HANDOVER_STEP);
            ngx_time_update();
        }
    }
}


static ngx_int_t
ngx_registry_handover_upstream(ngx_cycle_t *cycle, ngx_registry_conf_t *old,
    ngx_registry_upstream_t *upstream)
{
    ngx_uint_t                 i, n;
    ngx_registry_watch_t     **watches, *heir;
    ngx_registry_upstream_t   *before;

    before = ngx_registry_handover_namesake(old, upstream);
    watches = upstream->watches.elts;

    for (i = 0; i < upstream->watches.nelts; i++) {
        if (ngx_registry_handover_inherit(cycle, old, before, watches[i])
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    if (upstream->rules
        && ngx_registry_handover_rules(cycle, old, before, upstream->rules)
           != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (before == NULL) {
        return NGX_OK;
    }

    /* the watches that went lend their members to those that came, in order */

    watches = before->watches.elts;

    for (i = 0, n = 0; i < before->watches.nelts; i++) {

        if (ngx_registry_handover_has_equal(upstream, watches[i])) {
            continue;
        }

        heir = ngx_registry_handover_heir(upstream, before, n++);

        if (heir
            && ngx_registry_handover_lend(cycle, watches[i], heir) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_handover_rules(ngx_cycle_t *cycle, ngx_registry_conf_t *old,
    ngx_registry_upstream_t *before, ngx_registry_watch_t *rules)
{
    rules->reloaded = 1;

    if (ngx_registry_handover_inherit(cycle, old, before, rules) != NGX_OK) {
        return NGX_ERROR;
    }

    if (before == NULL || before->rules == NULL
        || ngx_registry_same_source(before->rules, rules))
    {
        return NGX_OK;
    }

    return ngx_registry_handover_lend(cycle, before->rules, rules);
}


static ngx_registry_upstream_t *
ngx_registry_handover_namesake(ngx_registry_conf_t *old,
    ngx_registry_upstream_t *upstream)
{
    ngx_uint_t                 i;
    ngx_registry_upstream_t  **upstreams;

    upstreams = old->upstreams.elts;

    for (i = 0; i < old->upstreams.nelts; i++) {
        if (upstreams[i]->stream == upstream->stream
            && upstreams[i]->name.len == upstream->name.len
            && ngx_strncasecmp(upstreams[i]->name.data, upstream->name.data,
                               upstream->name.len)
               == 0)
        {
            return upstreams[i];
        }
    }

    return NULL;
}


/* whether one of the upstream's watches takes the same entries as this one */

static ngx_uint_t
ngx_registry_handover_has_equal(ngx_registry_upstream_t *upstream,
    ngx_registry_watch_t *watch)
{
    ngx_uint_t              i;
    ngx_registry_watch_t  **watches;

    watches = upstream->watches.elts;

    for (i = 0; i < upstream->watches.nelts; i++) {
        if (watches[i]->filter == watch->filter
            && ngx_registry_same_source(watches[i], watch))
        {
            return 1;
        }
    }

    return 0;
}


/* the new watch n, or the last one if there are fewer */

static ngx_registry_watch_t *
ngx_registry_handover_heir(ngx_registry_upstream_t *upstream,
    ngx_registry_upstream_t *before, ngx_uint_t n)
{
    ngx_uint_t              i;
    ngx_registry_watch_t  **watches, *heir;

    watches = upstream->watches.elts;
    heir = NULL;

    for (i = 0; i < upstream->watches.nelts; i++) {

        if (ngx_registry_handover_has_equal(before, watches[i])) {
            continue;
        }

        heir = watches[i];

        if (n-- == 0) {
            break;
        }
    }

    return heir;
}


/* the upstream's watch with the same records; the very same one, if it can */

static ngx_registry_watch_t *
ngx_registry_handover_source(ngx_registry_upstream_t *upstream,
    ngx_registry_watch_t *watch)
{
    ngx_uint_t              i;
    ngx_registry_watch_t  **watches, *found;

    if (upstream->rules && ngx_registry_same_source(upstream->rules, watch)) {
        return upstream->rules;
    }

    watches = upstream->watches.elts;
    found = NULL;

    for (i = 0; i < upstream->watches.nelts; i++) {

        if (!ngx_registry_same_source(watches[i], watch)) {
            continue;
        }

        if (watches[i]->twin == watch->twin) {
            return watches[i];
        }

        found = watches[i];
    }

    return found;
}


static ngx_int_t
ngx_registry_handover_inherit(ngx_cycle_t *cycle, ngx_registry_conf_t *old,
    ngx_registry_upstream_t *before, ngx_registry_watch_t *watch)
{
    ngx_int_t                  rc;
    ngx_uint_t                 i;
    ngx_registry_copy_t        copy;
    ngx_registry_watch_t      *from;
    ngx_registry_handover_t   *handover;
    ngx_registry_upstream_t  **upstreams;

    from = before ? ngx_registry_handover_source(before, watch) : NULL;

    if (from && from->id == watch->id
        && from->registry->root == watch->registry->root)
    {
        return NGX_OK;
    }

    upstreams = old->upstreams.elts;

    for (i = 0; from == NULL && i < old->upstreams.nelts; i++) {
        from = ngx_registry_handover_source(upstreams[i], watch);
    }

    rc = from ? ngx_registry_copy_take(&copy, from) : NGX_DECLINED;

    if (rc != NGX_OK) {
        return (rc == NGX_DECLINED) ? NGX_OK : NGX_ERROR;
    }

    handover = ngx_registry_handover_get(cycle, watch);
    if (handover == NULL) {
        ngx_registry_copy_free(&copy);
        return NGX_ERROR;
    }

    /* what another upstream has borrowed is no concern of this one */

    if (from->upstream != before) {
        copy.table.borrowing = 0;
    }

    handover->own = copy;
    handover->inherits = 1;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_handover_lend(ngx_cycle_t *cycle, ngx_registry_watch_t *from,
    ngx_registry_watch_t *watch)
{
    ngx_int_t                 rc;
    ngx_uint_t                i;
    ngx_registry_row_t       *row;
    ngx_registry_copy_t       copy;
    ngx_registry_handover_t  *handover;

    if (!ngx_registry_policy_holds(&watch->policy)) {
        return NGX_OK;
    }

    rc = ngx_registry_copy_take(&copy, from);

    if (rc != NGX_OK) {
        return (rc == NGX_DECLINED) ? NGX_OK : NGX_ERROR;
    }

    /* members that were dropped stay so */

    if (from->drop
        && ngx_registry_elapsed(ngx_current_msec, copy.contact)
           >= from->registry->session_timeout)
    {
        goto done;
    }

    handover = ngx_registry_handover_get(cycle, watch);
    if (handover == NULL) {
        rc = NGX_ERROR;
        goto done;
    }

    if ((ngx_msec_int_t) (copy.contact - handover->contact) < 0) {
        handover->contact = copy.contact;
    }

    handover->serving += copy.table.serving;

    for (i = 0; i < copy.nrows; i++) {
        row = copy.rows[i];

        if (row == NULL || !ngx_registry_handover_suits(from, watch, row)) {
            continue;
        }

        if (from->backup && row->state < NGX_REGISTRY_BACKUP) {
            row->state = NGX_REGISTRY_BACKUP;
        }

        rc = ngx_registry_buf_append(&handover->lent, &row,
                                     sizeof(ngx_registry_row_t *));
        if (rc != NGX_OK) {
            break;
        }

        copy.rows[i] = NULL;
    }

done:

    ngx_registry_copy_free(&copy);

    return rc;
}


static ngx_uint_t
ngx_registry_handover_suits(ngx_registry_watch_t *from,
    ngx_registry_watch_t *watch, ngx_registry_row_t *row)
{
    ngx_str_t  key;

    /* the same edit may have removed a "server ... down" line */

    if (row->reason != NGX_REGISTRY_ADMITTED
        && row->reason != NGX_REGISTRY_STATIC_DOWN)
    {
        return 0;
    }

    if (from->policy.select == watch->policy.select) {
        return 1;
    }

    /* only the key can tell whether it is of the service that is asked for */

    key = ngx_registry_row_key(row);

    return ngx_registry_path_covers(&watch->policy.path, &key);
}


static ngx_registry_handover_t *
ngx_registry_handover_get(ngx_cycle_t *cycle, ngx_registry_watch_t *watch)
{
    ngx_pool_cleanup_t       *cln;
    ngx_registry_handover_t  *handover;

    if (watch->handover) {
        return watch->handover;
    }

    cln = ngx_pool_cleanup_add(cycle->pool, sizeof(ngx_registry_handover_t));
    if (cln == NULL) {
        return NULL;
    }

    handover = cln->data;

    ngx_memzero(handover, sizeof(ngx_registry_handover_t));
    ngx_registry_buf_init(&handover->lent, NGX_REGISTRY_MAX_MEMBERS
                                           * sizeof(ngx_registry_row_t *));
    handover->contact = ngx_current_msec;

    cln->handler = ngx_registry_handover_cleanup;
    watch->handover = handover;

    return handover;
}


static void
ngx_registry_handover_cleanup(void *data)
{
    ngx_registry_handover_t *handover = data;

    ngx_uint_t            i;
    ngx_registry_row_t  **rows;

    rows = (ngx_registry_row_t **) handover->lent.data;

    for (i = 0; i < handover->lent.len / sizeof(ngx_registry_row_t *); i++) {
        ngx_free(rows[i]);
    }

    ngx_registry_buf_free(&handover->lent);
    ngx_registry_copy_free(&handover->own);
}
