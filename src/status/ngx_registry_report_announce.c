
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announce.h>
#include <status/ngx_registry_report.h>


/* a registry's session, announcements and elections, in JSON */


static void ngx_registry_emit_session(ngx_registry_report_t *rp,
    ngx_registry_t *registry);
static void ngx_registry_emit_lines(ngx_registry_report_t *rp,
    ngx_registry_announce_t *announce, ngx_uint_t elections);
static void ngx_registry_emit_role(ngx_registry_report_t *rp,
    ngx_registry_announce_t *announce, ngx_registry_line_t *line,
    ngx_registry_post_t *post);
static void ngx_registry_emit_check(ngx_registry_report_t *rp,
    ngx_registry_announce_t *announce, ngx_registry_line_t *line);
static void ngx_registry_emit_note(ngx_registry_report_t *rp, const char *name,
    ngx_registry_note_t *note);


void
ngx_registry_report_announce(ngx_registry_report_t *rp,
    ngx_registry_t *registry)
{
    if (registry->announce == NULL) {
        return;
    }

    ngx_registry_emit_session(rp, registry);

    ngx_registry_report_literal(rp, ",\n      \"announcements\": [");
    ngx_registry_emit_lines(rp, registry->announce, 0);

    ngx_registry_report_literal(rp, "],\n      \"elections\": {");
    ngx_registry_emit_lines(rp, registry->announce, 1);

    ngx_registry_report_literal(rp, "}");
}


static void
ngx_registry_emit_session(ngx_registry_report_t *rp, ngx_registry_t *registry)
{
    ngx_registry_state_e    state;
    ngx_registry_ledger_t  *ledger;

    ledger = registry->announce->ledger;
    state = ngx_registry_announce_state(registry);

    ngx_registry_report_printf(rp, ",\n      \"session\": {\"state\": \"%V\", "
                               "\"incarnation\": ",
                               &ngx_registry_state_names[state]);

    if (ledger->open && !ledger->ending) {
        ngx_registry_report_printf(rp, "\"%016xL\"",
                                   ledger->ticket.incarnation);

    } else {
        ngx_registry_report_literal(rp, "null");
    }

    ngx_registry_emit_note(rp, "last_error", &ledger->error);
    ngx_registry_report_literal(rp, "}");
}


static void
ngx_registry_emit_lines(ngx_registry_report_t *rp,
    ngx_registry_announce_t *announce, ngx_uint_t elections)
{
    ngx_str_t            *path;
    ngx_uint_t            i, written;
    ngx_registry_line_t  *line;
    ngx_registry_post_t  *post;

    static ngx_str_t      root = ngx_string("/");

    written = 0;

    for (i = 0; i < announce->lines.nelts; i++) {
        line = (ngx_registry_line_t *) announce->lines.elts + i;

        if ((line->name.len != 0) != elections) {
            continue;
        }

        ngx_registry_report_printf(rp, "%s\n        ", written++ ? "," : "");

        if (elections) {
            (void) ngx_registry_text_json(&rp->out, &line->name);
            ngx_registry_report_literal(rp, ": ");
        }

        path = line->path.len ? &line->path : &root;
        post = ngx_registry_announce_post(announce, line);

        ngx_registry_report_literal(rp, "{\"path\": ");
        (void) ngx_registry_text_json(&rp->out,
                                      ngx_registry_report_redact(path));

        ngx_registry_emit_note(rp, "key", post ? &post->key : NULL);

        if (elections) {
            ngx_registry_emit_role(rp, announce, line, post);

        } else {
            ngx_registry_emit_check(rp, announce, line);
        }

        ngx_registry_report_literal(rp, "}");
    }
}


static void
ngx_registry_emit_role(ngx_registry_report_t *rp,
    ngx_registry_announce_t *announce, ngx_registry_line_t *line,
    ngx_registry_post_t *post)
{
    int64_t  term;

    term = ngx_registry_announce_term(announce, line);

    ngx_registry_report_printf(rp, ", \"role\": \"%s\", \"term\": %L, "
                               "\"leader\": ", term ? "active" : "standby",
                               term);

    term = post ? post->term : 0;

    if (term == 0) {
        ngx_registry_report_literal(rp, "null");
        return;
    }

    ngx_registry_report_printf(rp, "{\"term\": %L", term);
    ngx_registry_emit_note(rp, "key", &post->leader_key);
    ngx_registry_emit_note(rp, "address", &post->leader);
    ngx_registry_report_literal(rp, "}");
}


static void
ngx_registry_emit_check(ngx_registry_report_t *rp,
    ngx_registry_announce_t *announce, ngx_registry_line_t *line)
{
    ngx_registry_post_t  *post;

    static const char    *states[] = {
        [NGX_REGISTRY_UNCHECKED] = "unchecked",
        [NGX_REGISTRY_PASSING] = "passing",
        [NGX_REGISTRY_FAILING] = "failing"
    };

    if (line->check.conf == NULL) {
        ngx_registry_report_literal(rp, ", \"check\": null");
        return;
    }

    post = ngx_registry_ledger_post(announce->ledger, line);

    if (post && post->health.check != line->check.id) {
        post = NULL;
    }

    ngx_registry_report_printf(rp, ", \"check\": {\"state\": \"%s\"",
                               states[post ? post->health.state
                                           : NGX_REGISTRY_UNCHECKED]);

    ngx_registry_emit_note(rp, "cause", post ? &post->health.cause : NULL);
    ngx_registry_report_literal(rp, "}");
}


static void
ngx_registry_emit_note(ngx_registry_report_t *rp, const char *name,
    ngx_registry_note_t *note)
{
    u_char     buf[NGX_REGISTRY_NOTE_LEN];
    ngx_str_t  text;

    text.data = buf;
    text.len = note ? ngx_registry_note_read(note, buf) : 0;

    ngx_registry_report_printf(rp, ", \"%s\": %s", name,
                               text.len ? "" : "null");

    if (text.len) {
        (void) ngx_registry_text_json(&rp->out,
                                      ngx_registry_report_redact(&text));
    }
}
