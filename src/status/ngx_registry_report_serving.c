
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <status/ngx_registry_report.h>
#include <upstream/ngx_registry_outlier.h>


/* the parts of the JSON that tell what the workers do */


static const char *ngx_registry_report_static_state(ngx_registry_peer_t *peer);


void
ngx_registry_report_health(ngx_registry_report_t *rp,
    ngx_registry_report_upstream_t *u)
{
    ngx_uint_t  i, n, complete;

    ngx_registry_report_printf(rp, ", \"health\": \"%V\", \"reasons\": [",
                               &ngx_registry_health_names[u->health]);

    for (i = 0, n = 0; i < NGX_REGISTRY_TROUBLES; i++) {
        if (u->troubles[i]) {
            ngx_registry_report_printf(rp, "%s\"%V\"", n++ ? ", " : "",
                                       &ngx_registry_trouble_names[i]);
        }
    }

    complete = 1;

    for (i = 0; i < u->nwatches; i++) {
        complete &= (ngx_registry_report_incomplete(&u->watches[i]) == NULL);
    }

    ngx_registry_report_printf(rp, "], \"serving\": %ui,\n      "
                               "\"complete\": %s, \"unreadable\": %ui",
                               u->whys[NGX_REGISTRY_WHY_NONE],
                               complete ? "true" : "false", u->unreadable);

    if (u->unsure_names) {
        ngx_registry_report_printf(rp, ", \"unsure_names\": %ui",
                                   u->unsure_names);
    }
}


void
ngx_registry_report_verdict(ngx_registry_report_t *rp,
    ngx_registry_verdict_t *verdict)
{
    ngx_registry_ejection_t  e;

    if (verdict->why == NGX_REGISTRY_WHY_NONE) {
        ngx_registry_report_literal(rp, ", \"serving\": true, \"why\": null");

    } else {
        ngx_registry_report_printf(rp, ", \"serving\": false, "
                                   "\"why\": \"%V\"",
                                   &ngx_registry_why_names[verdict->why]);
    }

    if (ngx_registry_outlier_ejected(verdict->ejected, &e)) {
        ngx_registry_report_printf(rp, ", \"ejection\": {\"cause\": \"%*s\", "
                                   "\"seconds_left\": %M, \"times\": %ui}",
                                   e.cause_len, e.cause, (e.left + 999) / 1000,
                                   e.times);

    } else {
        ngx_registry_report_literal(rp, ", \"ejection\": null");
    }

    if (verdict->failed_in) {
        ngx_registry_report_printf(rp, ", \"failed_in_workers\": %ui",
                                   (ngx_uint_t) verdict->failed_in);
    }

    if (verdict->failing) {
        ngx_registry_report_literal(rp, ", \"failing\": true");
    }
}


void
ngx_registry_report_traffic(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry)
{
    ngx_uint_t                i;
    ngx_registry_stats_t      stats;
    ngx_registry_upstream_t  *upstream;

    upstream = entry->watch->conf->upstream;

    ngx_registry_stats_get(upstream, &entry->row, entry->own, &stats);

    ngx_registry_report_printf(rp, ", \"requests\": %uL, \"failures\": %uL, "
                               "\"active\": %ui",
                               stats.requests, stats.failures, stats.active);

    if (!upstream->stream) {
        ngx_registry_report_literal(rp, ", \"responses\": {");

        for (i = 0; i < NGX_REGISTRY_STATS_CLASSES; i++) {
            ngx_registry_report_printf(rp, "%s\"%uixx\": %uL", i ? ", " : "",
                                       i + 1, stats.responses[i]);
        }

        ngx_registry_report_literal(rp, "}");
    }

    if (stats.latency) {
        ngx_registry_report_printf(rp, ", \"latency_ms\": %ui.%ui",
                                   stats.latency / 1000,
                                   stats.latency % 1000 / 100);

    } else {
        ngx_registry_report_literal(rp, ", \"latency_ms\": null");
    }
}


void
ngx_registry_report_weight(ngx_registry_report_t *rp, ngx_uint_t weight)
{
    ngx_uint_t  fraction;

    ngx_registry_report_printf(rp, ", \"weight\": %ui",
                               weight / NGX_REGISTRY_WEIGHT_UNIT);

    fraction = weight % NGX_REGISTRY_WEIGHT_UNIT;

    if (fraction % 10) {
        ngx_registry_report_printf(rp, ".%02ui", fraction);

    } else if (fraction) {
        ngx_registry_report_printf(rp, ".%ui", fraction / 10);
    }
}


void
ngx_registry_report_static(ngx_registry_report_t *rp,
    ngx_registry_report_upstream_t *u, ngx_uint_t n)
{
    ngx_str_t            *server;
    ngx_registry_peer_t  *peer;

    server = (ngx_str_t *) u->view.balancer->servers.elts + n;
    peer = ((ngx_registry_peer_t **) u->view.balancer->statics.elts)[n];

    if (!ngx_registry_report_shows_static(rp, server, &peer->name)) {
        return;
    }

    ngx_registry_report_printf(rp, "%s\n        {\"server\": ",
                               rp->written++ ? "," : "");
    (void) ngx_registry_text_json(&rp->out, server);

    ngx_registry_report_literal(rp, ", \"address\": ");
    (void) ngx_registry_text_json(&rp->out, &peer->name);

    ngx_registry_report_weight(rp, peer->candidate.weight);
    ngx_registry_report_printf(rp, ", \"state\": \"%s\"",
                               ngx_registry_report_static_state(peer));

    ngx_registry_report_verdict(rp, &u->statics[n]);
    ngx_registry_report_literal(rp, "}");
}


static const char *
ngx_registry_report_static_state(ngx_registry_peer_t *peer)
{
    if (peer->candidate.down) {
        return (peer->rank == NGX_REGISTRY_RANK_DRAINING) ? "draining" : "down";
    }

    return peer->backup ? "backup" : "up";
}
