
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announce.h>
#include <status/ngx_registry_report.h>
#include <upstream/ngx_registry_stats.h>


/*
 * Prometheus's text format keeps a family's samples together.  "section" is
 * the family, and "item" the registry or upstream that is next in it.
 */


typedef struct ngx_registry_metric_s  ngx_registry_metric_t;

/* writes the samples of one item, and returns NGX_DONE if there is none */

typedef ngx_int_t (*ngx_registry_metric_pt)(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m);


typedef enum {
    NGX_REGISTRY_METRIC_INFO = 0,
    NGX_REGISTRY_METRIC_STATE,
    NGX_REGISTRY_METRIC_SILENCE,
    NGX_REGISTRY_METRIC_RECONNECTS,
    NGX_REGISTRY_METRIC_EVENTS,
    NGX_REGISTRY_METRIC_ZONE_SIZE,
    NGX_REGISTRY_METRIC_ZONE_USED,
    NGX_REGISTRY_METRIC_ZONE_FULL,
    NGX_REGISTRY_METRIC_HOLDING,
    NGX_REGISTRY_METRIC_SNAPSHOT,
    NGX_REGISTRY_METRIC_UNWRITTEN,
    NGX_REGISTRY_METRIC_READY,
    NGX_REGISTRY_METRIC_HEALTH,
    NGX_REGISTRY_METRIC_TROUBLES,
    NGX_REGISTRY_METRIC_SERVING,
    NGX_REGISTRY_METRIC_FAILING,
    NGX_REGISTRY_METRIC_WHYS,
    NGX_REGISTRY_METRIC_MEMBERS,
    NGX_REGISTRY_METRIC_EXCLUDED,
    NGX_REGISTRY_METRIC_RULES,
    NGX_REGISTRY_METRIC_BAD_RULES,
    NGX_REGISTRY_METRIC_ANNOUNCED,
    NGX_REGISTRY_METRIC_ACTIVE,
    NGX_REGISTRY_METRIC_TERM,
    NGX_REGISTRY_METRIC_LEADER,
    NGX_REGISTRY_METRIC_REQUESTS,
    NGX_REGISTRY_METRIC_FAILURES
} ngx_registry_metric_e;


struct ngx_registry_metric_s {
    const char              *name;
    const char              *type;
    ngx_registry_metric_pt   write;
    ngx_registry_metric_e    value;
    const char              *help;
};


static ngx_int_t ngx_registry_metric_family(ngx_registry_report_t *rp);
static ngx_int_t ngx_registry_metric_registry(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m);
static ngx_uint_t ngx_registry_metric_registry_value(ngx_registry_t *registry,
    ngx_registry_metric_e value);
static ngx_int_t ngx_registry_metric_announce(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m);
static void ngx_registry_metric_line(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m, ngx_registry_t *registry, ngx_uint_t n);
static ngx_int_t ngx_registry_metric_watches(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m);
static ngx_int_t ngx_registry_metric_upstream(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m);
static ngx_int_t ngx_registry_metric_rules(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m);
static ngx_int_t ngx_registry_metric_service(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m);
static ngx_int_t ngx_registry_metric_member(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m);
static void ngx_registry_metric_open_upstream(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m, ngx_registry_report_upstream_t *u);
static size_t ngx_registry_metric_open(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m);
static void ngx_registry_metric_label(ngx_registry_report_t *rp,
    const char *name, const ngx_str_t *value);
static void ngx_registry_metric_clean_label(ngx_registry_report_t *rp,
    const char *name, ngx_str_t *text);
static void ngx_registry_metric_states(ngx_registry_report_t *rp, size_t start,
    ngx_registry_state_e state);
static void ngx_registry_metric_spread(ngx_registry_report_t *rp, size_t start,
    const char *label, const ngx_str_t *names, const ngx_uint_t *values,
    ngx_uint_t n);


static const ngx_registry_metric_t  ngx_registry_metrics[] = {

    { "info", "gauge",
      ngx_registry_metric_registry, NGX_REGISTRY_METRIC_INFO,
      "The type of the registry." },

    { "state", "gauge",
      ngx_registry_metric_registry, NGX_REGISTRY_METRIC_STATE,
      "1 for the state that the registry is in." },

    { "last_contact_seconds", "gauge",
      ngx_registry_metric_registry, NGX_REGISTRY_METRIC_SILENCE,
      "Time since the registry last answered, or else since the start." },

    { "reconnects_total", "counter",
      ngx_registry_metric_registry, NGX_REGISTRY_METRIC_RECONNECTS,
      "Times that contact was regained." },

    { "events_total", "counter",
      ngx_registry_metric_registry, NGX_REGISTRY_METRIC_EVENTS,
      "Entries that were added, updated and removed." },

    { "zone_size_bytes", "gauge",
      ngx_registry_metric_registry, NGX_REGISTRY_METRIC_ZONE_SIZE,
      "The size of the shared memory zone." },

    { "zone_used_bytes", "gauge",
      ngx_registry_metric_registry, NGX_REGISTRY_METRIC_ZONE_USED,
      "The part of the zone that is in use." },

    { "zone_full", "gauge",
      ngx_registry_metric_registry, NGX_REGISTRY_METRIC_ZONE_FULL,
      "1 while entries do not fit in the zone." },

    { "session_state", "gauge",
      ngx_registry_metric_announce, NGX_REGISTRY_METRIC_STATE,
      "1 for the state of the session that holds nginx's own entries." },

    { "announced", "gauge",
      ngx_registry_metric_announce, NGX_REGISTRY_METRIC_ANNOUNCED,
      "1 while the entry is known to be in the registry." },

    { "election_active", "gauge",
      ngx_registry_metric_announce, NGX_REGISTRY_METRIC_ACTIVE,
      "1 while this nginx is active, and 0 on standby." },

    { "election_term", "gauge",
      ngx_registry_metric_announce, NGX_REGISTRY_METRIC_TERM,
      "The term of the leader, while one is known." },

    { "election_leader_info", "gauge",
      ngx_registry_metric_announce, NGX_REGISTRY_METRIC_LEADER,
      "The address of the leader, while one is known." },

    { "watch_state", "gauge",
      ngx_registry_metric_watches, NGX_REGISTRY_METRIC_STATE,
      "1 for the state that the watch is in." },

    { "watch_holding", "gauge",
      ngx_registry_metric_watches, NGX_REGISTRY_METRIC_HOLDING,
      "1 while members are kept that a doubtful listing lacks." },

    { "watch_from_snapshot", "gauge",
      ngx_registry_metric_watches, NGX_REGISTRY_METRIC_SNAPSHOT,
      "1 while the members are those of the snapshot." },

    { "watch_unwritten", "gauge",
      ngx_registry_metric_watches, NGX_REGISTRY_METRIC_UNWRITTEN,
      "Entries of the watch that do not fit in the zone." },

    { "upstream_ready", "gauge",
      ngx_registry_metric_upstream, NGX_REGISTRY_METRIC_READY,
      "1 once each watch has a listing or a snapshot." },

    { "upstream_health", "gauge",
      ngx_registry_metric_upstream, NGX_REGISTRY_METRIC_HEALTH,
      "1 for the health that the upstream is in." },

    { "upstream_health_reason", "gauge",
      ngx_registry_metric_upstream, NGX_REGISTRY_METRIC_TROUBLES,
      "1 for each reason why its health is not ok." },

    { "upstream_serving", "gauge",
      ngx_registry_metric_upstream, NGX_REGISTRY_METRIC_SERVING,
      "Members and static servers that a new request can reach." },

    { "upstream_failing", "gauge",
      ngx_registry_metric_upstream, NGX_REGISTRY_METRIC_FAILING,
      "Those of them whose latest attempts have all failed." },

    { "upstream_not_serving", "gauge",
      ngx_registry_metric_upstream, NGX_REGISTRY_METRIC_WHYS,
      "Members and static servers that it cannot reach, by the cause." },

    { "service_serving", "gauge",
      ngx_registry_metric_service, NGX_REGISTRY_METRIC_SERVING,
      "Those that a new request for the service can reach." },

    { "members", "gauge",
      ngx_registry_metric_upstream, NGX_REGISTRY_METRIC_MEMBERS,
      "Members, by their state." },

    { "excluded", "gauge",
      ngx_registry_metric_upstream, NGX_REGISTRY_METRIC_EXCLUDED,
      "Entries that are not routed to, by the reason." },

    { "rules", "gauge",
      ngx_registry_metric_rules, NGX_REGISTRY_METRIC_RULES,
      "Rules that are in force." },

    { "bad_rules", "gauge",
      ngx_registry_metric_rules, NGX_REGISTRY_METRIC_BAD_RULES,
      "Rules that are ignored for an error." },

    { "rules_watch_state", "gauge",
      ngx_registry_metric_rules, NGX_REGISTRY_METRIC_STATE,
      "1 for the state that the watch of the rules is in." },

    { "rules_watch_holding", "gauge",
      ngx_registry_metric_rules, NGX_REGISTRY_METRIC_HOLDING,
      "1 while rules are kept that a doubtful listing lacks." },

    /* those of members come last, as they are written only on request */

    { "member_requests_total", "counter",
      ngx_registry_metric_member, NGX_REGISTRY_METRIC_REQUESTS,
      "Requests or sessions that the member was chosen for." },

    { "member_failures_total", "counter",
      ngx_registry_metric_member, NGX_REGISTRY_METRIC_FAILURES,
      "Those of them that failed." },

    { NULL, NULL, NULL, 0, NULL }
};


static const ngx_str_t  ngx_registry_metric_events[NGX_REGISTRY_EVENTS] = {
    ngx_string("add"),
    ngx_string("update"),
    ngx_string("remove")
};


ngx_int_t
ngx_registry_report_metrics(ngx_registry_report_t *rp)
{
    const ngx_registry_metric_t  *m;

    m = &ngx_registry_metrics[rp->section];

    if (m->name == NULL
        || (m->write == ngx_registry_metric_member && !rp->stats))
    {
        return NGX_DONE;
    }

    ngx_registry_report_printf(rp, "# HELP nginx_registry_%s %s\n"
                               "# TYPE nginx_registry_%s %s\n",
                               m->name, m->help, m->name, m->type);

    rp->item = 0;
    rp->step = ngx_registry_metric_family;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_metric_family(ngx_registry_report_t *rp)
{
    const ngx_registry_metric_t  *m;

    m = &ngx_registry_metrics[rp->section];

    if (m->write(rp, m) == NGX_DONE) {
        rp->section++;
        rp->step = ngx_registry_report_metrics;
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_metric_registry(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m)
{
    size_t                           start;
    ngx_uint_t                       i, events[NGX_REGISTRY_EVENTS];
    ngx_registry_report_registry_t  *r;

    if (rp->item == rp->registries.nelts) {
        return NGX_DONE;
    }

    r = (ngx_registry_report_registry_t *) rp->registries.elts + rp->item++;

    start = ngx_registry_metric_open(rp, m);
    ngx_registry_metric_label(rp, "registry", &r->conf->name);

    switch (m->value) {

    case NGX_REGISTRY_METRIC_INFO:
        ngx_registry_metric_label(rp, ",type", &r->conf->type->name);
        ngx_registry_report_literal(rp, "} 1\n");
        break;

    case NGX_REGISTRY_METRIC_STATE:
        ngx_registry_metric_states(rp, start, r->state);
        break;

    case NGX_REGISTRY_METRIC_SILENCE:
        ngx_registry_report_printf(rp, "} %M.%03M\n", r->silence / 1000,
                                   r->silence % 1000);
        break;

    case NGX_REGISTRY_METRIC_EVENTS:
        for (i = 0; i < NGX_REGISTRY_EVENTS; i++) {
            events[i] = r->conf->root->events[i];
        }

        ngx_registry_metric_spread(rp, start, "event",
                                   ngx_registry_metric_events, events,
                                   NGX_REGISTRY_EVENTS);
        break;

    default:
        ngx_registry_report_printf(rp, "} %ui\n",
                        ngx_registry_metric_registry_value(r->conf, m->value));
    }

    return NGX_OK;
}


static ngx_uint_t
ngx_registry_metric_registry_value(ngx_registry_t *registry,
    ngx_registry_metric_e value)
{
    switch (value) {

    case NGX_REGISTRY_METRIC_RECONNECTS:
        return registry->root->reconnects;

    case NGX_REGISTRY_METRIC_ZONE_SIZE:
        return registry->zone_size;

    case NGX_REGISTRY_METRIC_ZONE_USED:
        return registry->root->used;

    default: /* NGX_REGISTRY_METRIC_ZONE_FULL */
        return registry->root->full != 0;
    }
}


static ngx_int_t
ngx_registry_metric_announce(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m)
{
    size_t                           start;
    ngx_uint_t                       i;
    ngx_registry_report_registry_t  *r;

    if (rp->item == rp->registries.nelts) {
        return NGX_DONE;
    }

    r = (ngx_registry_report_registry_t *) rp->registries.elts + rp->item++;

    if (r->conf->announce == NULL) {
        return NGX_OK;
    }

    if (m->value == NGX_REGISTRY_METRIC_STATE) {
        start = ngx_registry_metric_open(rp, m);
        ngx_registry_metric_label(rp, "registry", &r->conf->name);
        ngx_registry_metric_states(rp, start,
                                   ngx_registry_announce_state(r->conf));
        return NGX_OK;
    }

    for (i = 0; i < r->conf->announce->lines.nelts; i++) {
        ngx_registry_metric_line(rp, m, r->conf, i);
    }

    return NGX_OK;
}


static void
ngx_registry_metric_line(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m, ngx_registry_t *registry, ngx_uint_t n)
{
    u_char                buf[NGX_REGISTRY_NOTE_LEN];
    int64_t               value;
    ngx_str_t             leader;
    ngx_registry_line_t  *line;
    ngx_registry_post_t  *post;

    line = (ngx_registry_line_t *) registry->announce->lines.elts + n;
    post = ngx_registry_announce_post(registry->announce, line);
    value = post ? post->term : 0;

    if ((m->value == NGX_REGISTRY_METRIC_ANNOUNCED) != (line->name.len == 0)
        || (m->value >= NGX_REGISTRY_METRIC_TERM && value == 0))
    {
        return;
    }

    (void) ngx_registry_metric_open(rp, m);
    ngx_registry_metric_label(rp, "registry", &registry->name);

    if (line->name.len) {
        ngx_registry_metric_label(rp, ",election", &line->name);
    }

    if (m->value == NGX_REGISTRY_METRIC_ANNOUNCED) {

        /* two lines may have one path */

        ngx_registry_report_printf(rp, ",line=\"%ui\"", n + 1);
        ngx_registry_metric_label(rp, ",path", &line->path);
        value = (post != NULL);

    } else if (m->value == NGX_REGISTRY_METRIC_ACTIVE) {
        value = (ngx_registry_announce_term(registry->announce, line) != 0);

    } else if (m->value == NGX_REGISTRY_METRIC_LEADER && post) {
        leader.data = buf;
        leader.len = ngx_registry_note_read(&post->leader, buf);

        ngx_registry_metric_label(rp, ",address", &leader);
        value = 1;
    }

    ngx_registry_report_printf(rp, "} %L\n", value);
}


static ngx_int_t
ngx_registry_metric_watches(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m)
{
    size_t                           start;
    ngx_uint_t                       i, value;
    ngx_registry_report_watch_t     *w;
    ngx_registry_report_upstream_t  *u;

    if (rp->item == rp->upstreams.nelts) {
        return NGX_DONE;
    }

    u = (ngx_registry_report_upstream_t *) rp->upstreams.elts + rp->item++;

    for (i = 0; i < u->nwatches; i++) {
        w = &u->watches[i];
        start = rp->out.len;

        /* two watches may differ in their parameters alone */

        ngx_registry_metric_open_upstream(rp, m, u);
        ngx_registry_report_printf(rp, ",watch=\"%ui\"", i + 1);
        ngx_registry_metric_label(rp, ",registry", &w->conf->registry->name);
        ngx_registry_metric_label(rp, ",path", &w->conf->policy.path);

        switch (m->value) {

        case NGX_REGISTRY_METRIC_STATE:
            ngx_registry_metric_states(rp, start, w->summary.state);
            continue;

        case NGX_REGISTRY_METRIC_HOLDING:
            value = w->summary.holding;
            break;

        case NGX_REGISTRY_METRIC_SNAPSHOT:
            value = w->summary.from_snapshot;
            break;

        default: /* NGX_REGISTRY_METRIC_UNWRITTEN */
            value = w->summary.unwritten;
        }

        ngx_registry_report_printf(rp, "} %ui\n", value);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_metric_upstream(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m)
{
    size_t                           start;
    ngx_uint_t                       healths[NGX_REGISTRY_HEALTHS];
    ngx_registry_report_upstream_t  *u;

    if (rp->item == rp->upstreams.nelts) {
        return NGX_DONE;
    }

    u = (ngx_registry_report_upstream_t *) rp->upstreams.elts + rp->item++;
    start = rp->out.len;

    ngx_registry_metric_open_upstream(rp, m, u);

    switch (m->value) {

    case NGX_REGISTRY_METRIC_HEALTH:
        ngx_memzero(healths, sizeof(healths));
        healths[u->health] = 1;

        ngx_registry_metric_spread(rp, start, "health",
                                   ngx_registry_health_names, healths,
                                   NGX_REGISTRY_HEALTHS);
        break;

    case NGX_REGISTRY_METRIC_TROUBLES:
        ngx_registry_metric_spread(rp, start, "reason",
                                   ngx_registry_trouble_names, u->troubles,
                                   NGX_REGISTRY_TROUBLES);
        break;

    case NGX_REGISTRY_METRIC_SERVING:
        ngx_registry_report_printf(rp, "} %ui\n",
                                   u->whys[NGX_REGISTRY_WHY_NONE]);
        break;

    case NGX_REGISTRY_METRIC_FAILING:
        ngx_registry_report_printf(rp, "} %ui\n", u->failing);
        break;

    case NGX_REGISTRY_METRIC_WHYS:
        ngx_registry_metric_spread(rp, start, "why", &ngx_registry_why_names[1],
                                   &u->whys[1], NGX_REGISTRY_WHYS - 1);
        break;

    case NGX_REGISTRY_METRIC_MEMBERS:
        ngx_registry_metric_spread(rp, start, "state",
                                   ngx_registry_member_state_names, u->states,
                                   NGX_REGISTRY_MEMBER_STATES);
        break;

    case NGX_REGISTRY_METRIC_EXCLUDED:

        /* the first "reason" is that of members */

        ngx_registry_metric_spread(rp, start, "reason",
                                   &ngx_registry_reason_names[1],
                                   &u->reasons[1], NGX_REGISTRY_REASONS - 1);
        break;

    default: /* NGX_REGISTRY_METRIC_READY */
        ngx_registry_report_printf(rp, "} %ui\n", u->ready);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_metric_rules(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m)
{
    size_t                           start;
    ngx_uint_t                       value;
    ngx_registry_rules_t            *set;
    ngx_registry_report_upstream_t  *u;

    if (rp->item == rp->upstreams.nelts) {
        return NGX_DONE;
    }

    u = (ngx_registry_report_upstream_t *) rp->upstreams.elts + rp->item++;

    if (u->conf->rules == NULL) {
        return NGX_OK;
    }

    set = u->rules.set;
    start = rp->out.len;

    ngx_registry_metric_open_upstream(rp, m, u);

    switch (m->value) {

    case NGX_REGISTRY_METRIC_STATE:
        ngx_registry_metric_states(rp, start, u->rules.watch.summary.state);
        return NGX_OK;

    case NGX_REGISTRY_METRIC_HOLDING:
        value = u->rules.watch.summary.holding;
        break;

    case NGX_REGISTRY_METRIC_RULES:
        value = set ? set->count - set->bad : 0;
        break;

    default: /* NGX_REGISTRY_METRIC_BAD_RULES */
        value = set ? set->bad : 0;
    }

    ngx_registry_report_printf(rp, "} %ui\n", value);

    return NGX_OK;
}


static ngx_int_t
ngx_registry_metric_service(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m)
{
    ngx_registry_report_upstream_t  *u;

    if (rp->item == rp->upstreams.nelts) {
        return NGX_DONE;
    }

    u = (ngx_registry_report_upstream_t *) rp->upstreams.elts + rp->item;

    rp->service = ngx_registry_report_next_service(u, rp->service);

    if (rp->service == NULL) {
        rp->item++;

    } else if (rp->service->shown) {
        ngx_registry_metric_open_upstream(rp, m, u);
        ngx_registry_metric_clean_label(rp, ",service", &rp->service->sn.str);
        ngx_registry_report_printf(rp, "} %ui\n", rp->service->serving);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_metric_member(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m)
{
    u_char                           buf[NGX_REGISTRY_ADDRESS_LEN];
    ngx_str_t                        text;
    ngx_registry_stats_t             stats;
    ngx_registry_report_upstream_t  *u;

    if (rp->item == rp->upstreams.nelts) {
        return NGX_DONE;
    }

    u = (ngx_registry_report_upstream_t *) rp->upstreams.elts + rp->item;

    rp->entry = ngx_registry_report_next(u, rp->entry);

    if (rp->entry == NULL) {
        rp->item++;
        return NGX_OK;
    }

    if (rp->entry->reason != NGX_REGISTRY_ADMITTED
        || !ngx_registry_report_shows(rp, rp->entry))
    {
        return NGX_OK;
    }

    ngx_registry_metric_open_upstream(rp, m, u);

    if (rp->entry->row.service_len) {
        ngx_registry_metric_clean_label(rp, ",service",
                                  ngx_registry_report_service_name(rp->entry));
    }

    text.data = buf;
    text.len = ngx_registry_row_address(buf, &rp->entry->row) - buf;

    ngx_registry_metric_label(rp, ",address", &text);

    ngx_registry_stats_get(u->conf, &rp->entry->row, rp->entry->own, &stats);

    ngx_registry_report_printf(rp, "} %uL\n",
                               (m->value == NGX_REGISTRY_METRIC_REQUESTS)
                               ? stats.requests : stats.failures);

    return NGX_OK;
}


static void
ngx_registry_metric_open_upstream(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m, ngx_registry_report_upstream_t *u)
{
    (void) ngx_registry_metric_open(rp, m);

    ngx_registry_report_printf(rp, "context=\"%s\"",
                               u->conf->stream ? "stream" : "http");
    ngx_registry_metric_label(rp, ",upstream", &u->conf->name);
}


/* returns where in the text the sample starts */

static size_t
ngx_registry_metric_open(ngx_registry_report_t *rp,
    const ngx_registry_metric_t *m)
{
    size_t  start;

    start = rp->out.len;

    ngx_registry_report_printf(rp, "nginx_registry_%s{", m->name);

    return start;
}


static void
ngx_registry_metric_label(ngx_registry_report_t *rp, const char *name,
    const ngx_str_t *value)
{
    ngx_str_t  raw;

    raw = *value;

    ngx_registry_metric_clean_label(rp, name, ngx_registry_report_redact(&raw));
}


/* redacted text has no line feed, the format's third special character */

static void
ngx_registry_metric_clean_label(ngx_registry_report_t *rp, const char *name,
    ngx_str_t *text)
{
    size_t   i;
    u_char  *p;

    ngx_registry_report_printf(rp, "%s=\"", name);

    p = ngx_registry_buf_reserve(&rp->out, 2 * text->len + 1);
    if (p == NULL) {
        return;
    }

    for (i = 0; i < text->len; i++) {

        if (text->data[i] == '"' || text->data[i] == '\\') {
            *p++ = '\\';
        }

        *p++ = text->data[i];
    }

    *p++ = '"';

    rp->out.len = p - rp->out.data;
}


static void
ngx_registry_metric_states(ngx_registry_report_t *rp, size_t start,
    ngx_registry_state_e state)
{
    ngx_uint_t  values[NGX_REGISTRY_STATES];

    ngx_memzero(values, sizeof(values));
    values[state] = 1;

    ngx_registry_metric_spread(rp, start, "state", ngx_registry_state_names,
                               values, NGX_REGISTRY_STATES);
}


/* ends the open sample once for each name, repeating it from "start" */

static void
ngx_registry_metric_spread(ngx_registry_report_t *rp, size_t start,
    const char *label, const ngx_str_t *names, const ngx_uint_t *values,
    ngx_uint_t n)
{
    size_t       len;
    u_char      *p;
    ngx_uint_t   i;

    len = rp->out.len - start;

    for (i = 0; i < n; i++) {

        if (i) {
            p = ngx_registry_buf_reserve(&rp->out, len);
            if (p == NULL) {
                return;
            }

            ngx_memcpy(p, rp->out.data + start, len);
            rp->out.len += len;
        }

        ngx_registry_report_printf(rp, ",%s=\"%V\"} %ui\n", label, &names[i],
                                   values[i]);
    }
}
