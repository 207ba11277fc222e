
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <status/ngx_registry_report.h>
#include <table/ngx_registry_copy.h>


/* so many members are tried against a rule in one step */
#define NGX_REGISTRY_REPORT_TRIALS  32


static void ngx_registry_report_rules_cleanup(void *data);
static void ngx_registry_report_rule(ngx_registry_report_t *rp,
    ngx_registry_rule_item_t *item);
static void ngx_registry_report_picks(ngx_registry_report_t *rp,
    ngx_registry_rules_t *set, ngx_registry_rule_item_t *item);
static ngx_uint_t ngx_registry_report_picked(ngx_registry_rules_t *set,
    ngx_registry_rule_item_t *item, ngx_registry_row_t *row,
    ngx_registry_ip_t *ip);


ngx_int_t
ngx_registry_report_rules_read(ngx_registry_report_t *rp,
    ngx_registry_report_upstream_t *u)
{
    ngx_int_t                     rc;
    ngx_pool_cleanup_t           *cln;
    ngx_registry_copy_t           copy;
    ngx_registry_reader_t         reader;
    ngx_registry_report_watch_t  *w;

    w = &u->rules.watch;
    w->conf = u->conf->rules;

    ngx_registry_reader_init(&reader, w->conf);

    rc = ngx_registry_reader_summary(&reader, &w->summary);

    w->contacted = rc == NGX_OK
                   && w->conf->registry->root->contacted
                   && w->summary.state != NGX_REGISTRY_CONNECTING;

    if (rc != NGX_OK || !rp->rows) {
        return rc;
    }

    cln = ngx_pool_cleanup_add(rp->pool, 0);
    if (cln == NULL) {
        return NGX_ERROR;
    }

    rc = ngx_registry_copy_take(&copy, w->conf);

    if (rc != NGX_OK) {
        return (rc == NGX_DECLINED) ? NGX_AGAIN : rc;
    }

    u->rules.set = ngx_registry_rules_create(copy.rows, copy.nrows);

    ngx_registry_copy_free(&copy);

    cln->handler = ngx_registry_report_rules_cleanup;
    cln->data = u->rules.set;

    return u->rules.set ? NGX_OK : NGX_ERROR;
}


static void
ngx_registry_report_rules_cleanup(void *data)
{
    ngx_registry_rules_free(data);
}


/* a member with several addresses is shown as the best of them stands */

void
ngx_registry_report_rules_judge(ngx_registry_report_upstream_t *u,
    ngx_registry_row_t *row, ngx_registry_effective_t *e)
{
    ngx_uint_t             i, found;
    ngx_registry_ruling_t  best, ruling;

    if (u->rules.set == NULL || e->reason != NGX_REGISTRY_ADMITTED) {
        return;
    }

    ngx_memzero(&best, sizeof(ngx_registry_ruling_t));

    for (i = 0, found = 0; i < row->nips; i++) {

        if (!ngx_registry_effective_spares(e->spared, i)) {
            continue;
        }

        ngx_registry_rules_apply(u->rules.set, row,
                                 &ngx_registry_row_ips(row)[i], &ruling);

        if (!found++ || ruling.state < best.state) {
            best = ruling;
        }
    }

    ngx_registry_effective_rule(e, &best);
}


ngx_int_t
ngx_registry_report_rules(ngx_registry_report_t *rp,
    ngx_registry_report_upstream_t *u)
{
    ngx_uint_t                    n;
    ngx_registry_rule_item_t     *item;
    ngx_registry_report_rules_t  *rules;

    rules = &u->rules;

    if (rules->set == NULL || rules->next == rules->set->count) {
        return NGX_DONE;
    }

    item = &rules->set->items[rules->next];

    if (rp->entry == NULL) {
        ngx_registry_report_printf(rp, "%s\n        ", rules->next ? "," : "");
        ngx_registry_report_rule(rp, item);
        rp->written = 0;
    }

    for (n = 0; item->error == NULL; n++) {

        if (n == NGX_REGISTRY_REPORT_TRIALS) {
            return NGX_OK;
        }

        rp->entry = ngx_registry_report_next(u, rp->entry);

        if (rp->entry == NULL) {
            break;
        }

        if (rp->entry->reason == NGX_REGISTRY_ADMITTED) {
            ngx_registry_report_picks(rp, rules->set, item);
        }
    }

    ngx_registry_report_literal(rp, "]}");
    rules->next++;

    return NGX_OK;
}


static void
ngx_registry_report_rule(ngx_registry_report_t *rp,
    ngx_registry_rule_item_t *item)
{
    ngx_str_t   error;
    ngx_uint_t  fraction;

    ngx_registry_report_literal(rp, "{\"key\": ");
    (void) ngx_registry_text_json(&rp->out,
                                  ngx_registry_report_redact(&item->key));

    ngx_registry_report_printf(rp, ", \"line\": %ui, \"text\": ", item->line);
    (void) ngx_registry_text_json(&rp->out, &item->text);

    ngx_registry_report_literal(rp, ", \"error\": ");

    if (item->error) {
        error.data = (u_char *) item->error;
        error.len = ngx_strlen(item->error);
        (void) ngx_registry_text_json(&rp->out, &error);

    } else {
        ngx_registry_report_literal(rp, "null");
    }

    if (item->error || item->side == 0) {
        ngx_registry_report_literal(rp, ", \"share\": null, \"picks\": [");
        return;
    }

    ngx_registry_report_printf(rp, ", \"share\": %ui",
                               item->share / NGX_REGISTRY_SHARE_UNIT);

    fraction = item->share % NGX_REGISTRY_SHARE_UNIT;

    if (fraction) {
        ngx_registry_report_printf(rp, ".%02ui", fraction);
    }

    ngx_registry_report_literal(rp, ", \"picks\": [");
}


/* the member's address or, if only some of its name's are picked, those */

static void
ngx_registry_report_picks(ngx_registry_report_t *rp, ngx_registry_rules_t *set,
    ngx_registry_rule_item_t *item)
{
    u_char              *p, buf[NGX_REGISTRY_ADDRESS_LEN];
    ngx_uint_t           i, n, six;
    ngx_registry_ip_t   *ips;
    ngx_registry_row_t  *row;

    row = &rp->entry->row;
    ips = ngx_registry_row_ips(row);

    for (i = 0, n = 0; i < row->nips; i++) {
        n += ngx_registry_report_picked(set, item, row, &ips[i]);
    }

    if (n == 0) {
        return;
    }

    if (n == row->nips) {
        p = ngx_registry_row_address(buf, row);

        ngx_registry_report_printf(rp, "%s\"%*s\"", rp->written++ ? ", " : "",
                                   p - buf, buf);
        return;
    }

    for (i = 0; i < row->nips; i++) {

        if (!ngx_registry_report_picked(set, item, row, &ips[i])) {
            continue;
        }

        six = (ips[i].version == 6);

        (void) inet_ntop(six ? AF_INET6 : AF_INET, ips[i].bytes, (char *) buf,
                         sizeof(buf));

        ngx_registry_report_printf(rp, six ? "%s\"[%s]:%D\"" : "%s\"%s:%D\"",
                                   rp->written++ ? ", " : "", buf, row->port);
    }
}


/* a member is on one side only, so a mere share may lose it to a later one */

static ngx_uint_t
ngx_registry_report_picked(ngx_registry_rules_t *set,
    ngx_registry_rule_item_t *item, ngx_registry_row_t *row,
    ngx_registry_ip_t *ip)
{
    ngx_registry_ruling_t  ruling;

    if (!ngx_registry_rule_picks(&item->rule, row, ip)) {
        return 0;
    }

    if (item->rule.state != NGX_REGISTRY_UP || item->rule.weight) {
        return 1;
    }

    ngx_registry_rules_apply(set, row, ip, &ruling);

    return ruling.side == item->side;
}
