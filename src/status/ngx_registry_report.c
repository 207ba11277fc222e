
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>
#include <status/ngx_registry_report.h>


#define NGX_REGISTRY_REPORT_PATIENCE  2000
#define NGX_REGISTRY_REPORT_POOL      (64 * 1024)
#define NGX_REGISTRY_REPORT_SPARE     (16 * 1024 * 1024)
#define NGX_REGISTRY_REPORT_LINE      512


static ngx_int_t ngx_registry_report_add_upstreams(ngx_registry_report_t *rp,
    ngx_registry_conf_t *rcf, ngx_str_t *name, ngx_uint_t stream);
static ngx_int_t ngx_registry_report_add_registries(ngx_registry_report_t *rp,
    ngx_registry_conf_t *rcf);
static ngx_uint_t ngx_registry_report_uses(ngx_registry_report_t *rp,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_report_advance(ngx_registry_report_t *rp);
static ngx_int_t ngx_registry_report_summarize(ngx_registry_report_t *rp);
static ngx_int_t ngx_registry_report_read(ngx_registry_report_t *rp);
static ngx_int_t ngx_registry_report_keep(ngx_registry_report_t *rp,
    ngx_uint_t slot, ngx_registry_row_t *row);
static ngx_int_t ngx_registry_report_file(ngx_registry_report_t *rp);
static void ngx_registry_report_judge(ngx_registry_report_upstream_t *u,
    ngx_registry_report_entry_t *entry);
static ngx_int_t ngx_registry_report_merge(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry);
static ngx_registry_report_entry_t *ngx_registry_report_rival(
    ngx_registry_report_t *rp, ngx_registry_row_t *row, uint64_t hash);
static void ngx_registry_report_insert(ngx_rbtree_node_t *parent,
    ngx_rbtree_node_t *node, ngx_rbtree_node_t *sentinel);
static ngx_uint_t ngx_registry_report_before(ngx_registry_report_entry_t *a,
    ngx_registry_report_entry_t *b);
static void ngx_registry_report_close_watch(ngx_registry_report_t *rp);
static void ngx_registry_report_age(ngx_registry_report_t *rp);
static void *ngx_registry_report_follow(ngx_rbtree_t *tree, void *element);


#define ngx_registry_report_watch(rp)                                         \
    (&ngx_registry_report_upstream(rp)->watches[(rp)->item])


/* by all reports of this worker */
static size_t  ngx_registry_report_held;


ngx_int_t
ngx_registry_report_init(ngx_registry_report_t *rp, ngx_registry_conf_t *rcf,
    ngx_str_t *name, ngx_log_t *log)
{
    rp->step = ngx_registry_report_advance;
    rp->narrowed = (name != NULL);
    rp->ready = 1;

    rp->pool = ngx_create_pool(NGX_REGISTRY_REPORT_POOL, log);
    if (rp->pool == NULL) {
        return NGX_ERROR;
    }

    if (ngx_array_init(&rp->upstreams, rp->pool, 4,
                       sizeof(ngx_registry_report_upstream_t))
        != NGX_OK
        || ngx_registry_report_add_upstreams(rp, rcf, name, 0) != NGX_OK
        || ngx_registry_report_add_upstreams(rp, rcf, name, 1) != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (rp->narrowed && rp->upstreams.nelts == 0) {
        return NGX_DECLINED;
    }

    return ngx_registry_report_add_registries(rp, rcf);
}


static ngx_int_t
ngx_registry_report_add_upstreams(ngx_registry_report_t *rp,
    ngx_registry_conf_t *rcf, ngx_str_t *name, ngx_uint_t stream)
{
    ngx_uint_t                        i;
    ngx_registry_upstream_t         **all;
    ngx_registry_report_upstream_t   *u;

    all = rcf->upstreams.elts;

    for (i = 0; i < rcf->upstreams.nelts; i++) {

        if (all[i]->stream != stream) {
            continue;
        }

        if (name
            && (name->len != all[i]->name.len
                || ngx_strncasecmp(name->data, all[i]->name.data, name->len)))
        {
            continue;
        }

        u = ngx_array_push(&rp->upstreams);
        if (u == NULL) {
            return NGX_ERROR;
        }

        ngx_memzero(u, sizeof(ngx_registry_report_upstream_t));

        u->conf = all[i];
        u->nwatches = all[i]->watches.nelts;
        u->ready = 1;
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_report_add_registries(ngx_registry_report_t *rp,
    ngx_registry_conf_t *rcf)
{
    ngx_uint_t                        i;
    ngx_registry_t                  **all;
    ngx_registry_report_registry_t   *registry;

    if (ngx_array_init(&rp->registries, rp->pool, 4,
                       sizeof(ngx_registry_report_registry_t))
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    all = rcf->registries.elts;

    /* a copy of full zones fits, so one report alone is never refused */

    rp->ceiling = NGX_REGISTRY_REPORT_SPARE;

    for (i = 0; i < rcf->registries.nelts; i++) {
        rp->ceiling += 2 * all[i]->zone_size;

        if (rp->narrowed && !ngx_registry_report_uses(rp, all[i])) {
            continue;
        }

        registry = ngx_array_push(&rp->registries);
        if (registry == NULL) {
            return NGX_ERROR;
        }

        registry->conf = all[i];
    }

    ngx_registry_buf_init(&rp->slots, rp->ceiling);

    return NGX_OK;
}


static ngx_uint_t
ngx_registry_report_uses(ngx_registry_report_t *rp, ngx_registry_t *registry)
{
    ngx_uint_t                        i, k;
    ngx_registry_watch_t            **watches;
    ngx_registry_report_upstream_t   *u;

    u = rp->upstreams.elts;

    for (i = 0; i < rp->upstreams.nelts; i++) {

        if (u[i].conf->rules && u[i].conf->rules->registry == registry) {
            return 1;
        }

        watches = u[i].conf->watches.elts;

        for (k = 0; k < u[i].nwatches; k++) {
            if (watches[k]->registry == registry) {
                return 1;
            }
        }
    }

    return 0;
}


/* moves on to the next watch, and after the last one to the text */

static ngx_int_t
ngx_registry_report_advance(ngx_registry_report_t *rp)
{
    ngx_int_t                         rc;
    ngx_registry_watch_t            **watches;
    ngx_registry_report_upstream_t   *u;

    if (rp->section == rp->upstreams.nelts) {
        ngx_registry_report_age(rp);

        rp->section = 0;
        rp->step = rp->write;

        return NGX_OK;
    }

    u = ngx_registry_report_upstream(rp);

    if (rp->item == 0 && u->conf->rules) {
        rc = ngx_registry_report_rules_read(rp, u);

        if (rc == NGX_ERROR
            || (rc == NGX_AGAIN && ngx_registry_report_patient(rp)))
        {
            return rc;
        }

        u->ready &= u->rules.watch.summary.ready;
        rp->ready &= u->ready;
    }

    if (rp->item == 0) {
        ngx_rbtree_init(&u->entries, &u->sentinel, ngx_registry_report_insert);

        u->watches = ngx_pcalloc(rp->pool,
                            u->nwatches * sizeof(ngx_registry_report_watch_t));
        if (u->watches == NULL) {
            return NGX_ERROR;
        }
    }

    if (rp->item == u->nwatches) {
        ngx_registry_hash_free(&rp->addresses);
        ngx_memzero(&rp->addresses, sizeof(ngx_registry_hash_t));

        rp->step = rp->rows ? ngx_registry_report_assess
                            : ngx_registry_report_next_upstream;

        return NGX_OK;
    }

    watches = u->conf->watches.elts;
    u->watches[rp->item].conf = watches[rp->item];

    ngx_registry_reader_init(&rp->reader, watches[rp->item]);

    rp->step = ngx_registry_report_summarize;

    return NGX_OK;
}


ngx_int_t
ngx_registry_report_next_upstream(ngx_registry_report_t *rp)
{
    rp->section++;
    rp->item = 0;
    rp->step = ngx_registry_report_advance;

    return NGX_OK;
}


/* before the rows, so that they are at least as new as "ready" promises */

static ngx_int_t
ngx_registry_report_summarize(ngx_registry_report_t *rp)
{
    ngx_int_t                     rc;
    ngx_registry_report_watch_t  *w;

    w = ngx_registry_report_watch(rp);

    rc = ngx_registry_reader_summary(&rp->reader, &w->summary);

    if (rc == NGX_AGAIN && ngx_registry_report_patient(rp)) {
        return NGX_AGAIN;
    }

    w->contacted = rc == NGX_OK
                   && w->conf->registry->root->contacted
                   && w->summary.state != NGX_REGISTRY_CONNECTING;

    w->dropped = ngx_registry_effective_dropped(&rp->reader);

    rp->step = (rc == NGX_OK && rp->rows) ? ngx_registry_report_read
                                          : ngx_registry_report_file;

    return NGX_OK;
}


ngx_uint_t
ngx_registry_report_patient(ngx_registry_report_t *rp)
{
    if (!rp->waited) {
        rp->waited = 1;
        rp->wait_start = ngx_current_msec;
    }

    return ngx_current_msec - rp->wait_start < NGX_REGISTRY_REPORT_PATIENCE;
}


static ngx_int_t
ngx_registry_report_read(ngx_registry_report_t *rp)
{
    ngx_int_t            rc;
    ngx_uint_t           slot;
    ngx_registry_row_t  *row;

    rc = ngx_registry_reader_next(&rp->reader, &slot, &row);

    if (rc == NGX_OK) {
        rc = ngx_registry_report_keep(rp, slot, row);
        ngx_free(row);

        return rc;
    }

    if (rc == NGX_ERROR) {
        return NGX_ERROR;
    }

    if (rc == NGX_DECLINED && ngx_registry_report_patient(rp)) {
        rp->step = ngx_registry_report_summarize;
        return NGX_AGAIN;
    }

    ngx_registry_report_watch(rp)->truncated = (rc != NGX_DONE);

    rp->step = ngx_registry_report_file;

    return NGX_OK;
}


/* entries live in the pool: freeing 100,000 one by one would be a stall */

static ngx_int_t
ngx_registry_report_keep(ngx_registry_report_t *rp, ngx_uint_t slot,
    ngx_registry_row_t *row)
{
    size_t                        size;
    u_char                       *p;
    ngx_registry_report_entry_t  *entry;

    size = (slot + 1) * sizeof(ngx_registry_report_entry_t *);

    if (size > rp->slots.len) {
        p = ngx_registry_buf_reserve(&rp->slots, size - rp->slots.len);
        if (p == NULL) {
            return NGX_ERROR;
        }

        ngx_memzero(p, size - rp->slots.len);
        rp->slots.len = size;
    }

    entry = NULL;

    if (row && !ngx_registry_row_dormant(row)) {
        size = offsetof(ngx_registry_report_entry_t, row)
               + ngx_registry_row_size(row);

        if (ngx_registry_report_held + size > rp->ceiling) {
            return NGX_BUSY;
        }

        entry = ngx_palloc(rp->pool, size);
        if (entry == NULL) {
            return NGX_ERROR;
        }

        rp->held += size;
        ngx_registry_report_held += size;

        ngx_memcpy((u_char *) entry + offsetof(ngx_registry_report_entry_t,
                                               row),
                   row, ngx_registry_row_size(row));
    }

    ((ngx_registry_report_entry_t **) rp->slots.data)[slot] = entry;

    return NGX_OK;
}


/* puts one of the watch's entries in its place in the upstream */

static ngx_int_t
ngx_registry_report_file(ngx_registry_report_t *rp)
{
    ngx_registry_report_entry_t     *entry;
    ngx_registry_report_upstream_t  *u;

    u = ngx_registry_report_upstream(rp);

    if (rp->slot == rp->slots.len / sizeof(ngx_registry_report_entry_t *)) {

        if (!u->watches[rp->item].summary.ready) {
            u->ready = 0;
            rp->ready = 0;
        }

        ngx_registry_report_close_watch(rp);

        rp->item++;
        rp->step = ngx_registry_report_advance;

        return NGX_OK;
    }

    entry = ((ngx_registry_report_entry_t **) rp->slots.data)[rp->slot++];

    if (entry == NULL) {
        return NGX_OK;
    }

    entry->watch = &u->watches[rp->item];

    ngx_registry_report_judge(u, entry);
    ngx_rbtree_insert(&u->entries, &entry->node);

    u->reasons[entry->reason]++;
    u->unreadable += ngx_registry_report_unreadable(&entry->row);
    u->unsure_names += ngx_registry_report_unsure(entry);

    if (entry->reason != NGX_REGISTRY_ADMITTED) {
        return NGX_OK;
    }

    u->states[entry->state]++;

    return (u->nwatches > 1) ? ngx_registry_report_merge(rp, entry) : NGX_OK;
}


static void
ngx_registry_report_judge(ngx_registry_report_upstream_t *u,
    ngx_registry_report_entry_t *entry)
{
    ngx_registry_effective_t  e;

    ngx_registry_effective(entry->watch->conf, &entry->row,
                           entry->watch->dropped, &e);

    ngx_registry_report_rules_judge(u, &entry->row, &e);

    entry->rank = e.rank;
    entry->reason = e.reason;
    entry->state = e.state;
    entry->weight = (uint32_t) e.weight;
    entry->spared = e.spared;
}


/* the watcher settles a shared address within a watch, but not among them */

static ngx_int_t
ngx_registry_report_merge(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry)
{
    uint64_t                      hash;
    ngx_registry_report_entry_t  *rival, *loser;

    hash = ngx_registry_address_hash(&entry->row);

    rival = ngx_registry_report_rival(rp, &entry->row, hash);

    if (rival == NULL) {
        return ngx_registry_hash_insert(&rp->addresses, &entry->address, hash);
    }

    loser = ngx_registry_effective_supersedes(entry->watch->conf, &entry->row,
                                              rival->watch->conf, &rival->row)
            ? rival : entry;

    ngx_registry_report_supersede(ngx_registry_report_upstream(rp), loser);

    if (loser == entry) {
        return NGX_OK;
    }

    ngx_registry_hash_remove(&rp->addresses, &rival->address);

    return ngx_registry_hash_insert(&rp->addresses, &entry->address, hash);
}


void
ngx_registry_report_supersede(ngx_registry_report_upstream_t *u,
    ngx_registry_report_entry_t *entry)
{
    entry->reason = NGX_REGISTRY_SUPERSEDED;

    u->states[entry->state]--;
    u->reasons[NGX_REGISTRY_ADMITTED]--;
    u->reasons[NGX_REGISTRY_SUPERSEDED]++;
}


static ngx_registry_report_entry_t *
ngx_registry_report_rival(ngx_registry_report_t *rp, ngx_registry_row_t *row,
    uint64_t hash)
{
    ngx_registry_hash_node_t     *node;
    ngx_registry_report_entry_t  *rival;

    for (node = ngx_registry_hash_first(&rp->addresses, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        rival = ngx_registry_container(node, ngx_registry_report_entry_t,
                                       address);

        if (ngx_registry_address_equal(&rival->row, row)) {
            return rival;
        }
    }

    return NULL;
}


static void
ngx_registry_report_insert(ngx_rbtree_node_t *parent, ngx_rbtree_node_t *node,
    ngx_rbtree_node_t *sentinel)
{
    ngx_rbtree_node_t  **link;

    for ( ;; ) {
        link = ngx_registry_report_before(
                                      (ngx_registry_report_entry_t *) node,
                                      (ngx_registry_report_entry_t *) parent)
               ? &parent->left : &parent->right;

        if (*link == sentinel) {
            break;
        }

        parent = *link;
    }

    *link = node;

    node->parent = parent;
    node->left = sentinel;
    node->right = sentinel;

    ngx_rbt_red(node);
}


static ngx_uint_t
ngx_registry_report_before(ngx_registry_report_entry_t *a,
    ngx_registry_report_entry_t *b)
{
    ngx_int_t  rc;
    ngx_str_t  one, two;

    if (a->watch != b->watch) {
        return a->watch < b->watch;
    }

    one = ngx_registry_row_key(&a->row);
    two = ngx_registry_row_key(&b->row);

    rc = ngx_memn2cmp(one.data, two.data, one.len, two.len);

    return rc ? rc < 0 : a->row.index < b->row.index;
}


static void
ngx_registry_report_close_watch(ngx_registry_report_t *rp)
{
    if (rp->reader.watch) {
        ngx_registry_reader_free(&rp->reader);
        ngx_memzero(&rp->reader, sizeof(ngx_registry_reader_t));
    }

    ngx_registry_buf_reset(&rp->slots);
    rp->slot = 0;
}


/* by this worker's clock, as a frozen watcher changes no state itself */

static void
ngx_registry_report_age(ngx_registry_report_t *rp)
{
    ngx_uint_t                       i;
    ngx_registry_root_t             *root;
    ngx_registry_report_registry_t  *r;

    r = rp->registries.elts;

    for (i = 0; i < rp->registries.nelts; i++) {
        root = r[i].conf->root;

        r[i].contacted = (root->contacted != 0);
        ngx_registry_load_barrier();

        r[i].silence = ngx_registry_elapsed(ngx_current_msec, root->contact);
        r[i].state = ngx_registry_session_age(root->state, r[i].silence,
                                              r[i].conf->session_timeout);
    }
}


void
ngx_registry_report_free(ngx_registry_report_t *rp)
{
    if (rp->pool == NULL) {
        return;
    }

    ngx_registry_report_close_watch(rp);
    ngx_registry_buf_free(&rp->slots);
    ngx_registry_hash_free(&rp->addresses);

    ngx_destroy_pool(rp->pool);
    rp->pool = NULL;

    ngx_registry_report_held -= rp->held;
}


ngx_registry_report_entry_t *
ngx_registry_report_next(ngx_registry_report_upstream_t *u,
    ngx_registry_report_entry_t *entry)
{
    return ngx_registry_report_follow(&u->entries, entry);
}


ngx_registry_report_service_t *
ngx_registry_report_next_service(ngx_registry_report_upstream_t *u,
    ngx_registry_report_service_t *service)
{
    return ngx_registry_report_follow(&u->services, service);
}


/* an element begins with its node */

static void *
ngx_registry_report_follow(ngx_rbtree_t *tree, void *element)
{
    if (tree->root == tree->sentinel) {
        return NULL;
    }

    return element ? ngx_rbtree_next(tree, element)
                   : ngx_rbtree_min(tree->root, tree->sentinel);
}


void ngx_cdecl
ngx_registry_report_printf(ngx_registry_report_t *rp, const char *fmt, ...)
{
    u_char   *p;
    va_list   args;

    p = ngx_registry_buf_reserve(&rp->out, NGX_REGISTRY_REPORT_LINE);
    if (p == NULL) {
        return;
    }

    va_start(args, fmt);
    rp->out.len += ngx_vslprintf(p, p + NGX_REGISTRY_REPORT_LINE, fmt, args)
                   - p;
    va_end(args);
}


ngx_str_t *
ngx_registry_report_redact(ngx_str_t *text)
{
    static u_char     buf[4 * NGX_REGISTRY_MAX_KEY];
    static ngx_str_t  result;

    result.data = buf;
    result.len = ngx_registry_text_redact(buf, sizeof(buf), text) - buf;

    return &result;
}
