
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <status/ngx_registry_report.h>
#include <watcher/ngx_registry_type.h>


/*
 * "section" is 0 for the upstreams of http and 1 for those of stream, "item"
 * is a registry or an upstream, and "written" counts a list's elements.
 */


static ngx_int_t ngx_registry_emit_registries(ngx_registry_report_t *rp);
static void ngx_registry_emit_registry(ngx_registry_report_t *rp,
    ngx_registry_report_registry_t *r);
static void ngx_registry_emit_changes(ngx_registry_report_t *rp,
    ngx_registry_t *registry);
static ngx_registry_upstream_t *ngx_registry_emit_owner(
    ngx_registry_report_t *rp, ngx_registry_t *registry, uint64_t id);
static ngx_int_t ngx_registry_emit_upstreams(ngx_registry_report_t *rp);
static void ngx_registry_emit_watch(ngx_registry_report_t *rp,
    ngx_registry_report_watch_t *w);
static ngx_int_t ngx_registry_emit_rules(ngx_registry_report_t *rp);
static ngx_int_t ngx_registry_emit_services(ngx_registry_report_t *rp);
static ngx_int_t ngx_registry_emit_statics(ngx_registry_report_t *rp);
static ngx_int_t ngx_registry_emit_members(ngx_registry_report_t *rp);
static ngx_int_t ngx_registry_emit_excluded(ngx_registry_report_t *rp);
static void ngx_registry_emit_cause(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry);
static void ngx_registry_emit_entry(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry);
static void ngx_registry_emit_member(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry);
static void ngx_registry_emit_resolved(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry, const char *field, ngx_uint_t spared);
static void ngx_registry_emit_meta(ngx_registry_report_t *rp,
    ngx_registry_row_t *row);
static void ngx_registry_emit_contact(ngx_registry_report_t *rp,
    ngx_uint_t contacted, ngx_msec_t silence, ngx_str_t *error);
static void ngx_registry_emit_optional(ngx_registry_report_t *rp,
    ngx_str_t *text);


#define ngx_registry_emit_bool(value)  ((value) ? "true" : "false")

#define ngx_registry_emit_string(rp, text)                                    \
    (void) ngx_registry_text_json(&(rp)->out, text)

#define ngx_registry_emit_redacted(rp, text)                                  \
    ngx_registry_emit_string(rp, ngx_registry_report_redact(text))

#define ngx_registry_emit_line(rp, follows, indent)                           \
    ngx_registry_report_printf(rp, "%s\n" indent, (follows) ? "," : "")

#define ngx_registry_emit_upstream(rp)                                        \
    ((ngx_registry_report_upstream_t *) (rp)->upstreams.elts + (rp)->item)


ngx_int_t
ngx_registry_report_json(ngx_registry_report_t *rp)
{
    ngx_registry_report_literal(rp, "{\n  \"registries\": {");

    rp->step = ngx_registry_emit_registries;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_emit_registries(ngx_registry_report_t *rp)
{
    ngx_registry_report_registry_t  *r;

    if (rp->item == rp->registries.nelts) {
        ngx_registry_report_literal(rp, "\n  },\n  \"upstreams\": {");

        rp->item = 0;
        rp->step = ngx_registry_emit_upstreams;

        return NGX_OK;
    }

    r = rp->registries.elts;

    ngx_registry_emit_line(rp, rp->item, "    ");
    ngx_registry_emit_registry(rp, &r[rp->item++]);

    return NGX_OK;
}


static void
ngx_registry_emit_registry(ngx_registry_report_t *rp,
    ngx_registry_report_registry_t *r)
{
    u_char                buf[NGX_REGISTRY_NOTE_LEN];
    ngx_str_t             note;
    ngx_uint_t            protocol;
    ngx_registry_root_t  *root;

    root = r->conf->root;
    note.data = buf;

    ngx_registry_emit_string(rp, &r->conf->name);
    ngx_registry_report_printf(rp, ": {\"type\": \"%V\", \"state\": \"%V\", "
                               "\"server\": ",
                               &r->conf->type->name,
                               &ngx_registry_state_names[r->state]);

    note.len = ngx_registry_note_read(&root->server, buf);
    ngx_registry_emit_optional(rp, &note);

    protocol = root->protocol;

    if (protocol && (r->conf->type->flags & NGX_REGISTRY_HAS_PROTOCOL)) {
        ngx_registry_report_printf(rp, ", \"protocol\": \"%V\"",
                                   &ngx_registry_protocols[protocol].name);
    }

    note.len = ngx_registry_note_read(&root->error, buf);
    ngx_registry_emit_contact(rp, r->contacted, r->silence, &note);

    ngx_registry_report_printf(rp, ", \"reconnects\": %uA,\n      \"zone\": "
                               "{\"size\": %uz, \"used\": %uA, \"full\": %s},"
                               "\n      \"changes\": [",
                               root->reconnects, r->conf->zone_size,
                               root->used, ngx_registry_emit_bool(root->full));

    ngx_registry_emit_changes(rp, r->conf);
    ngx_registry_report_literal(rp, "]");

    ngx_registry_report_announce(rp, r->conf);
    ngx_registry_report_literal(rp, "}");
}


static void
ngx_registry_emit_changes(ngx_registry_report_t *rp, ngx_registry_t *registry)
{
    ngx_str_t                 text;
    ngx_uint_t                written;
    ngx_atomic_uint_t         n;
    ngx_registry_change_t     change;
    ngx_registry_upstream_t  *upstream;

    written = 0;

    for (n = registry->root->nchanges; n > 0; n--) {

        if (ngx_registry_change_read(registry->root, n, &change) != NGX_OK) {
            return;
        }

        text.data = change.note.text;
        text.len = change.note.len;

        upstream = ngx_registry_emit_owner(rp, registry, change.watch);

        if (upstream == NULL || text.len == 0) {
            continue;
        }

        ngx_registry_emit_line(rp, written++, "        ");
        ngx_registry_report_printf(rp, "{\"time_ms\": %L, \"%supstream\": ",
                                   change.time,
                                   upstream->stream ? "stream_" : "");
        ngx_registry_emit_string(rp, &upstream->name);
        ngx_registry_report_literal(rp, ", \"text\": ");
        ngx_registry_emit_redacted(rp, &text);
        ngx_registry_report_literal(rp, "}");
    }
}


/* the upstream of that watch, if the report covers it */

static ngx_registry_upstream_t *
ngx_registry_emit_owner(ngx_registry_report_t *rp, ngx_registry_t *registry,
    uint64_t id)
{
    ngx_uint_t                       i, k;
    ngx_registry_watch_t            *watch;
    ngx_registry_report_upstream_t  *u;

    u = rp->upstreams.elts;

    for (i = 0; i < rp->upstreams.nelts; i++) {
        for (k = 0; k <= u[i].nwatches; k++) {
            watch = (k < u[i].nwatches) ? u[i].watches[k].conf
                                        : u[i].rules.watch.conf;

            if (watch && watch->id == id && watch->registry == registry) {
                return u[i].conf;
            }
        }
    }

    return NULL;
}


static ngx_int_t
ngx_registry_emit_upstreams(ngx_registry_report_t *rp)
{
    ngx_uint_t                       i;
    ngx_registry_report_upstream_t  *u;

    u = ngx_registry_emit_upstream(rp);

    if (rp->item == rp->upstreams.nelts || u->conf->stream != rp->section) {

        if (rp->section++) {
            ngx_registry_report_literal(rp, "\n  }\n}\n");
            return NGX_DONE;
        }

        ngx_registry_report_literal(rp, "\n  },\n  \"stream_upstreams\": {");
        return NGX_OK;
    }

    ngx_registry_emit_line(rp, rp->item && u[-1].conf->stream == rp->section,
                           "    ");
    ngx_registry_emit_string(rp, &u->conf->name);
    ngx_registry_report_printf(rp, ": {\n      \"ready\": %s",
                               ngx_registry_emit_bool(u->ready));

    ngx_registry_report_health(rp, u);
    ngx_registry_report_literal(rp, ",\n      \"watches\": [");

    for (i = 0; i < u->nwatches; i++) {
        ngx_registry_emit_line(rp, i, "        ");
        ngx_registry_emit_watch(rp, &u->watches[i]);
    }

    ngx_registry_report_literal(rp, "],\n      \"rules_watch\": ");

    if (u->conf->rules) {
        ngx_registry_emit_watch(rp, &u->rules.watch);

    } else {
        ngx_registry_report_literal(rp, "null");
    }

    ngx_registry_report_literal(rp, ",\n      \"rules\": [");

    rp->step = ngx_registry_emit_rules;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_emit_rules(ngx_registry_report_t *rp)
{
    if (ngx_registry_report_rules(rp, ngx_registry_emit_upstream(rp)) == NGX_OK)
    {
        return NGX_OK;
    }

    ngx_registry_report_literal(rp, "]");

    rp->written = 0;
    rp->step = ngx_registry_emit_statics;

    if (ngx_registry_report_selects(ngx_registry_emit_upstream(rp))) {
        ngx_registry_report_literal(rp, ",\n      \"services\": {");
        rp->step = ngx_registry_emit_services;
    }

    return NGX_OK;
}


static void
ngx_registry_emit_watch(ngx_registry_report_t *rp,
    ngx_registry_report_watch_t *w)
{
    const char              *incomplete;
    ngx_registry_summary_t  *s;

    s = &w->summary;

    ngx_registry_report_literal(rp, "{\"registry\": ");
    ngx_registry_emit_string(rp, &w->conf->registry->name);

    ngx_registry_report_literal(rp, ", \"path\": ");
    ngx_registry_emit_redacted(rp, &w->conf->policy.path);

    ngx_registry_report_printf(rp, ", \"state\": \"%V\", \"holding\": %s, "
                               "\"from_snapshot\": %s",
                               &ngx_registry_state_names[s->state],
                               ngx_registry_emit_bool(s->holding),
                               ngx_registry_emit_bool(s->from_snapshot));

    ngx_registry_emit_contact(rp, w->contacted, s->silence, &s->error);

    ngx_registry_report_printf(rp, ", \"unwritten\": %ui", s->unwritten);

    if (s->revision) {
        ngx_registry_report_printf(rp, ", \"revision\": %uL", s->revision);

    } else {
        ngx_registry_report_literal(rp, ", \"revision\": null");
    }

    incomplete = ngx_registry_report_incomplete(w);

    if (incomplete) {
        ngx_registry_report_printf(rp, ", \"incomplete\": \"%s\"", incomplete);
    }

    ngx_registry_report_literal(rp, "}");
}


static ngx_int_t
ngx_registry_emit_services(ngx_registry_report_t *rp)
{
    rp->service = ngx_registry_report_next_service(
                                  ngx_registry_emit_upstream(rp), rp->service);

    if (rp->service == NULL) {
        ngx_registry_report_literal(rp, "}");

        rp->written = 0;
        rp->step = ngx_registry_emit_statics;

    } else if (rp->service->shown) {
        ngx_registry_emit_line(rp, rp->written++, "        ");
        ngx_registry_emit_string(rp, &rp->service->sn.str);
        ngx_registry_report_printf(rp, ": %ui", rp->service->serving);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_emit_statics(ngx_registry_report_t *rp)
{
    ngx_uint_t                       i;
    ngx_registry_report_upstream_t  *u;

    u = ngx_registry_emit_upstream(rp);

    ngx_registry_report_literal(rp, ",\n      \"static\": [");

    for (i = 0; i < ngx_registry_view_statics(&u->view); i++) {
        ngx_registry_report_static(rp, u, i);
    }

    ngx_registry_report_literal(rp, "],\n      \"members\": [");

    rp->written = 0;
    rp->step = ngx_registry_emit_members;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_emit_members(ngx_registry_report_t *rp)
{
    rp->entry = ngx_registry_report_next(ngx_registry_emit_upstream(rp),
                                         rp->entry);

    if (rp->entry == NULL) {
        ngx_registry_report_literal(rp, "],\n      \"excluded\": [");

        rp->written = 0;
        rp->step = ngx_registry_emit_excluded;

    } else if (rp->entry->reason == NGX_REGISTRY_ADMITTED
               && ngx_registry_report_shows(rp, rp->entry))
    {
        ngx_registry_emit_entry(rp, rp->entry);
        ngx_registry_emit_member(rp, rp->entry);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_emit_excluded(ngx_registry_report_t *rp)
{
    rp->entry = ngx_registry_report_next(ngx_registry_emit_upstream(rp),
                                         rp->entry);

    if (rp->entry == NULL) {
        ngx_registry_report_literal(rp, "]\n    }");

        rp->item++;
        rp->step = ngx_registry_emit_upstreams;

    } else if (rp->entry->reason != NGX_REGISTRY_ADMITTED
               && ngx_registry_report_shows(rp, rp->entry))
    {
        ngx_registry_emit_entry(rp, rp->entry);
        ngx_registry_emit_resolved(rp, rp->entry, "static_down", 0);

        if (rp->entry->reason == NGX_REGISTRY_CHECK_FAILED) {
            ngx_registry_emit_cause(rp, rp->entry);
        }

        ngx_registry_report_printf(rp, ", \"reason\": \"%V\"}",
                                &ngx_registry_reason_names[rp->entry->reason]);
    }

    return NGX_OK;
}


static void
ngx_registry_emit_cause(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry)
{
    ngx_str_t  cause;

    cause = ngx_registry_row_cause(&entry->row);

    if (cause.len == 0) {
        ngx_str_set(&cause, "not checked yet");
    }

    ngx_registry_report_literal(rp, ", \"cause\": ");
    ngx_registry_emit_string(rp, &cause);
}


/* the fields that members and exclusions share */

static void
ngx_registry_emit_entry(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry)
{
    u_char     buf[NGX_REGISTRY_ADDRESS_LEN];
    ngx_str_t  text;

    ngx_registry_emit_line(rp, rp->written++, "        {\"registry\": ");
    ngx_registry_emit_string(rp, &entry->watch->conf->registry->name);

    text = ngx_registry_row_key(&entry->row);

    ngx_registry_report_literal(rp, ", \"key\": ");
    ngx_registry_emit_redacted(rp, &text);

    text.data = buf;
    text.len = ngx_registry_row_address(buf, &entry->row) - buf;

    ngx_registry_report_literal(rp, ", \"address\": ");
    ngx_registry_emit_optional(rp, &text);

    if (entry->row.service_len) {
        ngx_registry_report_literal(rp, ", \"service\": ");
        ngx_registry_emit_string(rp, ngx_registry_report_service_name(entry));
    }
}


static void
ngx_registry_emit_member(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry)
{
    ngx_registry_row_t  *row;

    row = &entry->row;

    ngx_registry_emit_resolved(rp, entry, "resolved", 1);
    ngx_registry_emit_resolved(rp, entry, "static_down", 0);

    ngx_registry_report_weight(rp, entry->weight);

    ngx_registry_report_printf(rp, ", \"state\": \"%V\", \"ephemeral\": %s",
                               &ngx_registry_member_state_names[entry->state],
                               ngx_registry_emit_bool(row->ephemeral));

    ngx_registry_report_verdict(rp, &entry->verdict);

    if (ngx_registry_report_fail_open(entry)) {
        ngx_registry_report_literal(rp, ", \"fail_open\": true");
        ngx_registry_emit_cause(rp, entry);
    }

    if (entry->watch->conf->policy.prefer) {
        ngx_registry_report_printf(rp, ", \"preference\": %ui",
                                   (ngx_uint_t) row->preference);
    }

    if (row->held) {
        ngx_registry_report_literal(rp, ", \"held\": true");
    }

    if (rp->stats) {
        ngx_registry_report_traffic(rp, entry);
    }

    ngx_registry_emit_meta(rp, row);

    ngx_registry_report_literal(rp, "}");
}


/* the addresses of a name that are spared, or those that are not, if any */

static void
ngx_registry_emit_resolved(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry, const char *field, ngx_uint_t spared)
{
    char                 text[INET6_ADDRSTRLEN];
    ngx_uint_t           i, n, six;
    ngx_registry_ip_t   *ips;
    ngx_registry_row_t  *row;

    row = &entry->row;
    ips = ngx_registry_row_ips(row);

    for (i = 0, n = 0; row->named && i < row->nips; i++) {

        if (ngx_registry_effective_spares(entry->spared, i) != spared) {
            continue;
        }

        if (n == 0) {
            ngx_registry_report_printf(rp, ", \"%s\": [", field);
        }

        six = (ips[i].version == 6);

        (void) inet_ntop(six ? AF_INET6 : AF_INET, ips[i].bytes, text,
                         sizeof(text));

        ngx_registry_report_printf(rp, six ? "%s\"[%s]:%D\"" : "%s\"%s:%D\"",
                                   n++ ? ", " : "", text, row->port);
    }

    if (n) {
        ngx_registry_report_literal(rp, "]");
    }
}


static void
ngx_registry_emit_meta(ngx_registry_report_t *rp, ngx_registry_row_t *row)
{
    ngx_str_t   rest, name, value;
    ngx_uint_t  n;

    rest = ngx_registry_row_meta(row);

    ngx_registry_report_literal(rp, ", \"meta\": {");

    for (n = 0; ngx_registry_meta_next(&rest, &name, &value) == NGX_OK; n++) {

        if (n) {
            ngx_registry_report_literal(rp, ", ");
        }

        ngx_registry_emit_string(rp, &name);
        ngx_registry_report_literal(rp, ": ");
        ngx_registry_emit_redacted(rp, &value);
    }

    ngx_registry_report_literal(rp, "}");
}


static void
ngx_registry_emit_contact(ngx_registry_report_t *rp, ngx_uint_t contacted,
    ngx_msec_t silence, ngx_str_t *error)
{
    if (contacted) {
        ngx_registry_report_printf(rp, ", \"last_contact_ms\": %M", silence);

    } else {
        ngx_registry_report_literal(rp, ", \"last_contact_ms\": null");
    }

    ngx_registry_report_literal(rp, ", \"last_error\": ");
    ngx_registry_emit_optional(rp, error);
}


static void
ngx_registry_emit_optional(ngx_registry_report_t *rp, ngx_str_t *text)
{
    if (text->len) {
        ngx_registry_emit_redacted(rp, text);

    } else {
        ngx_registry_report_literal(rp, "null");
    }
}
