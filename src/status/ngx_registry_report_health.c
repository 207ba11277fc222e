
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <status/ngx_registry_report.h>
#include <upstream/ngx_registry_vanished.h>


/* who serves in an upstream, and what that makes of its health */


static ngx_int_t ngx_registry_assess_member(ngx_registry_report_t *rp);
static ngx_int_t ngx_registry_assess_vanished(ngx_registry_report_t *rp);
static ngx_int_t ngx_registry_assess_service(ngx_registry_report_t *rp);
static void ngx_registry_assess_statics(ngx_registry_report_upstream_t *u);
static void ngx_registry_assess_count(ngx_registry_report_upstream_t *u,
    ngx_registry_verdict_t *verdict);
static void ngx_registry_assess_watch(ngx_registry_report_upstream_t *u,
    ngx_registry_summary_t *s);
static void ngx_registry_assess_health(ngx_registry_report_upstream_t *u);
static ngx_registry_report_service_t *ngx_registry_assess_name(
    ngx_registry_report_t *rp, ngx_str_t *name);


const ngx_str_t  ngx_registry_health_names[NGX_REGISTRY_HEALTHS] = {
    ngx_string("ok"),
    ngx_string("degraded"),
    ngx_string("down")
};


const ngx_str_t  ngx_registry_trouble_names[NGX_REGISTRY_TROUBLES] = {
    ngx_string("no_listing"),
    ngx_string("not_connected"),
    ngx_string("holding"),
    ngx_string("zone_full"),
    ngx_string("no_members"),
    ngx_string("taken_out"),
    ngx_string("full"),
    ngx_string("failed"),
    ngx_string("failing"),
    ngx_string("ejected"),
    ngx_string("backup"),
    ngx_string("fail_open"),
    ngx_string("empty_service")
};


ngx_int_t
ngx_registry_report_assess(ngx_registry_report_t *rp)
{
    ngx_int_t                        rc;
    ngx_uint_t                       i, n;
    ngx_registry_report_upstream_t  *u;

    u = ngx_registry_report_upstream(rp);

    rc = ngx_registry_view_open(&u->view, u->conf);

    if (rc == NGX_ERROR || (rc == NGX_AGAIN && ngx_registry_report_patient(rp)))
    {
        return rc;
    }

    n = ngx_registry_view_statics(&u->view);

    u->statics = ngx_pcalloc(rp->pool, n * sizeof(ngx_registry_verdict_t));
    if (u->statics == NULL) {
        return NGX_ERROR;
    }

    for (i = 0; i < n; i++) {
        u->statics[i].why = NGX_REGISTRY_WHYS;
    }

    ngx_rbtree_init(&u->services, &u->services_sentinel,
                    ngx_str_rbtree_insert_value);

    rp->step = ngx_registry_assess_member;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_assess_member(ngx_registry_report_t *rp)
{
    ngx_uint_t                       serving;
    ngx_registry_report_entry_t     *entry;
    ngx_registry_report_service_t   *service;
    ngx_registry_report_upstream_t  *u;

    u = ngx_registry_report_upstream(rp);

    entry = ngx_registry_report_next(u, rp->entry);
    rp->entry = entry;

    if (entry == NULL) {
        rp->item = 0;
        rp->step = ngx_registry_assess_vanished;

        return NGX_OK;
    }

    serving = 0;

    if (entry->reason == NGX_REGISTRY_ADMITTED) {
        entry->own = ngx_registry_view_member(&u->view, entry->watch->conf,
                                              &entry->row, entry->rank,
                                              (uint64_t) -1, &entry->verdict);
        if (entry->own == 0) {
            ngx_registry_report_supersede(u, entry);
            return NGX_OK;
        }

        ngx_registry_assess_count(u, &entry->verdict);

        serving = (entry->verdict.why == NGX_REGISTRY_WHY_NONE);

        if (ngx_registry_report_fail_open(entry)) {
            u->troubles[NGX_REGISTRY_TROUBLE_FAIL_OPEN] |= serving;
        }

        ngx_registry_report_narrow(rp, entry);
    }

    /* what "match" leaves out was never meant to serve here */

    if (entry->row.service_len == 0 || entry->reason == NGX_REGISTRY_NO_MATCH) {
        return NGX_OK;
    }

    service = ngx_registry_assess_name(rp,
                                       ngx_registry_report_service_name(entry));
    if (service == NULL) {
        return NGX_ERROR;
    }

    if (entry->reason == NGX_REGISTRY_ADMITTED) {
        service->raw = ngx_registry_row_service(&entry->row);
    }

    service->serving += serving;
    service->shown |= ngx_registry_report_shows(rp, entry);

    return NGX_OK;
}


static ngx_int_t
ngx_registry_assess_vanished(ngx_registry_report_t *rp)
{
    u_char                           buf[NGX_REGISTRY_SERVICE_LEN];
    ngx_str_t                        name;
    ngx_registry_report_service_t   *service;
    ngx_registry_report_upstream_t  *u;

    u = ngx_registry_report_upstream(rp);

    if (!ngx_registry_report_selects(u) || rp->item == NGX_REGISTRY_VANISHED) {
        rp->step = ngx_registry_assess_service;
        return NGX_OK;
    }

    name.data = buf;
    name.len = ngx_registry_vanished_read(u->view.balancer, rp->item++, buf);

    if (name.len == 0) {
        return NGX_OK;
    }

    service = ngx_registry_assess_name(rp, &name);
    if (service == NULL) {
        return NGX_ERROR;
    }

    service->shown |= (rp->address.host.len == 0);

    return NGX_OK;
}


static ngx_int_t
ngx_registry_assess_service(ngx_registry_report_t *rp)
{
    ngx_uint_t                       i;
    ngx_registry_verdict_t           verdict;
    ngx_registry_report_service_t   *service;
    ngx_registry_report_upstream_t  *u;

    u = ngx_registry_report_upstream(rp);

    service = ngx_registry_report_next_service(u, rp->service);
    rp->service = service;

    if (service == NULL) {
        ngx_registry_assess_statics(u);
        ngx_registry_assess_health(u);

        return ngx_registry_report_next_upstream(rp);
    }

    for (i = 0; service->raw.len && i < ngx_registry_view_statics(&u->view);
         i++)
    {
        if (ngx_registry_view_static(&u->view, i, &service->raw, &verdict)
            == NGX_OK)
        {
            service->serving += (verdict.why == NGX_REGISTRY_WHY_NONE);
            ngx_registry_verdict_merge(&u->statics[i], &verdict);
        }
    }

    if (service->serving == 0) {
        u->troubles[NGX_REGISTRY_TROUBLE_EMPTY_SERVICE] = 1;
    }

    return NGX_OK;
}


static void
ngx_registry_assess_statics(ngx_registry_report_upstream_t *u)
{
    ngx_str_t               none;
    ngx_uint_t              i, known;
    ngx_registry_verdict_t  verdict;

    ngx_str_set(&none, "");

    /* with "select", a backup always has the unknown names: that is no fault */

    known = ngx_registry_report_selects(u) && u->whys[NGX_REGISTRY_WHY_NONE];

    for (i = 0; i < ngx_registry_view_statics(&u->view); i++) {
        (void) ngx_registry_view_static(&u->view, i, &none, &verdict);

        verdict.fallback &= !known;

        ngx_registry_verdict_merge(&u->statics[i], &verdict);
        ngx_registry_assess_count(u, &u->statics[i]);
    }
}


static void
ngx_registry_assess_count(ngx_registry_report_upstream_t *u,
    ngx_registry_verdict_t *verdict)
{
    u->whys[verdict->why]++;
    u->failing += verdict->failing;

    u->troubles[NGX_REGISTRY_TROUBLE_FAILED] |= (verdict->failed_in != 0);
    u->troubles[NGX_REGISTRY_TROUBLE_FAILING] |= verdict->failing;
    u->troubles[NGX_REGISTRY_TROUBLE_BACKUP] |= verdict->fallback;

    if (verdict->ejected && verdict->why <= NGX_REGISTRY_WHY_EJECTED) {
        u->troubles[NGX_REGISTRY_TROUBLE_EJECTED] = 1;
    }
}


static void
ngx_registry_assess_watch(ngx_registry_report_upstream_t *u,
    ngx_registry_summary_t *s)
{
    u->troubles[NGX_REGISTRY_TROUBLE_NO_LISTING] |= !s->ready;
    u->troubles[NGX_REGISTRY_TROUBLE_HOLDING] |= s->holding;
    u->troubles[NGX_REGISTRY_TROUBLE_ZONE_FULL] |= (s->unwritten != 0);

    if (s->state != NGX_REGISTRY_CONNECTED) {
        u->troubles[NGX_REGISTRY_TROUBLE_NOT_CONNECTED] = 1;
    }
}


static void
ngx_registry_assess_health(ngx_registry_report_upstream_t *u)
{
    ngx_uint_t  i;

    for (i = 0; i < u->nwatches; i++) {
        ngx_registry_assess_watch(u, &u->watches[i].summary);
    }

    if (u->conf->rules) {
        ngx_registry_assess_watch(u, &u->rules.watch.summary);
    }

    if (u->whys[NGX_REGISTRY_WHY_NONE]) {

        for (i = 0; i < NGX_REGISTRY_TROUBLES; i++) {
            if (u->troubles[i]) {
                u->health = NGX_REGISTRY_HEALTH_DEGRADED;
            }
        }

        return;
    }

    /* these are no fault while somebody serves */

    u->health = NGX_REGISTRY_HEALTH_DOWN;

    u->troubles[NGX_REGISTRY_TROUBLE_NO_MEMBERS] =
                                      (u->reasons[NGX_REGISTRY_ADMITTED] == 0);
    u->troubles[NGX_REGISTRY_TROUBLE_FULL] =
                                         (u->whys[NGX_REGISTRY_WHY_FULL] != 0);
    u->troubles[NGX_REGISTRY_TROUBLE_TAKEN_OUT] =
                                          u->whys[NGX_REGISTRY_WHY_WAITING]
                                          || u->whys[NGX_REGISTRY_WHY_DRAINING]
                                          || u->whys[NGX_REGISTRY_WHY_DOWN]
                                          || u->whys[NGX_REGISTRY_WHY_RULE];
}


const char *
ngx_registry_report_incomplete(ngx_registry_report_watch_t *w)
{
    if (!w->summary.ready) {
        return "no_listing";
    }

    if (w->summary.unwritten) {
        return "zone_full";
    }

    if (w->truncated) {
        return "truncated";
    }

    if (w->summary.state != NGX_REGISTRY_CONNECTED || w->summary.from_snapshot)
    {
        return "out_of_date";
    }

    return NULL;
}


ngx_str_t *
ngx_registry_report_service_name(ngx_registry_report_entry_t *entry)
{
    ngx_str_t  raw;

    static u_char     buf[NGX_REGISTRY_SERVICE_LEN];
    static ngx_str_t  name;

    raw = ngx_registry_row_service(&entry->row);

    name.data = buf;
    name.len = ngx_registry_service_print(entry->watch->conf->upstream->data,
                                          &raw, buf);
    return &name;
}


/* finds or adds it; the key puts the names in order by their first bytes */

static ngx_registry_report_service_t *
ngx_registry_assess_name(ngx_registry_report_t *rp, ngx_str_t *name)
{
    uint32_t                        key;
    ngx_uint_t                      i;
    ngx_rbtree_t                   *tree;
    ngx_str_node_t                 *sn;
    ngx_registry_report_service_t  *service;

    tree = &ngx_registry_report_upstream(rp)->services;

    for (key = 0, i = 0; i < sizeof(key); i++) {
        key = key << 8 | (i < name->len ? name->data[i] : 0);
    }

    sn = ngx_str_rbtree_lookup(tree, name, key);

    if (sn) {
        return (ngx_registry_report_service_t *) sn;
    }

    service = ngx_pcalloc(rp->pool,
                          sizeof(ngx_registry_report_service_t) + name->len);
    if (service == NULL) {
        return NULL;
    }

    sn = &service->sn;

    sn->node.key = key;
    sn->str.data = (u_char *) (service + 1);
    sn->str.len = name->len;
    ngx_memcpy(sn->str.data, name->data, name->len);

    ngx_rbtree_insert(tree, &sn->node);

    return service;
}
