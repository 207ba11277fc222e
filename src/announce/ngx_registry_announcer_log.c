
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announcer.h>


/* what an announcer tells the log and status */


static void ngx_registry_announcer_refusal_locked(
    ngx_registry_announcer_t *ann);
static void ngx_registry_announcer_sighting_locked(
    ngx_registry_announcer_t *ann);
static ngx_int_t ngx_registry_announcer_leader_address(void *data,
    ngx_registry_endpoint_t *ep);


void
ngx_registry_announcer_record_locked(ngx_registry_announcer_t *ann)
{
    ngx_registry_quoted_t      key;
    ngx_registry_ledger_t     *ledger;
    ngx_registry_publisher_t  *pub;

    pub = &ann->pub;
    ledger = ann->round.ledger;

    if (ann->outcome.answer == NGX_REGISTRY_REFUSED) {
        ngx_registry_announcer_refusal_locked(ann);
        return;
    }

    if (ann->outcome.answer == NGX_REGISTRY_EXPIRED && !ledger->ending) {
        ngx_registry_announcer_log(ann, NGX_LOG_ERR,
                                   "session %016xL has expired",
                                   pub->ticket.incarnation);
        return;
    }

    switch (ann->round.op) {

    case NGX_REGISTRY_OP_OPEN:
        ngx_registry_announcer_log(ann, NGX_LOG_NOTICE,
                                "session %016xL has begun, with a TTL of %M ms",
                                   pub->ticket.incarnation,
                                   pub->ticket.ttl);
        break;

    case NGX_REGISTRY_OP_LOCATE:
        ngx_registry_note_write_locked(&ledger->local, ann->local.text,
                                       ann->local.len);
        break;

    case NGX_REGISTRY_OP_READ:
        ngx_registry_announcer_sighting_locked(ann);
        break;

    case NGX_REGISTRY_OP_REMOVE:
        ngx_registry_announcer_log(ann, NGX_LOG_NOTICE, "withdrew \"%V\"",
                                   ngx_registry_quote(&key, &pub->subject.key));
        break;

    case NGX_REGISTRY_OP_END:
        ngx_registry_announcer_log(ann, NGX_LOG_NOTICE,
                                   "session %016xL has ended",
                                   pub->ticket.incarnation);
        break;

    default:
        break;
    }
}


static void
ngx_registry_announcer_refusal_locked(ngx_registry_announcer_t *ann)
{
    ngx_uint_t               index;
    ngx_registry_op_e        op;
    ngx_registry_error_t     text, *cause;
    ngx_registry_quoted_t    path;
    ngx_registry_subject_t  *subject;

    op = ann->round.op;
    cause = &ann->error;
    subject = &ann->pub.subject;

    if (op == NGX_REGISTRY_OP_LOCATE || op == NGX_REGISTRY_OP_END) {
        index = NGX_REGISTRY_POSTS;

        ngx_registry_announcer_text(&text, "cannot %s: %*s",
                                    op == NGX_REGISTRY_OP_END
                                    ? "end the session"
                                    : "find an address to announce",
                                    cause->len, cause->text);

    } else {
        index = subject->index;

        ngx_registry_announcer_text(&text,
                                    "cannot %s its entry below \"%V/\": %*s",
                                    op == NGX_REGISTRY_OP_READ ? "read"
                                    : op == NGX_REGISTRY_OP_CREATE ? "create"
                                                                   : "remove",
                                    ngx_registry_quote(&path, &subject->path),
                                    cause->len, cause->text);
    }

    ann->troubled = 1;

    ngx_registry_note_write_locked(&ann->round.ledger->error, text.text,
                                   text.len);

    if (ngx_registry_error_due(&ann->refusals[index], text.text, text.len)) {
        ngx_registry_announcer_log(ann, NGX_LOG_ERR, "%*s", text.len,
                                   text.text);
    }
}


static void
ngx_registry_announcer_sighting_locked(ngx_registry_announcer_t *ann)
{
    ngx_str_t              *key, old;
    ngx_registry_post_t    *post;
    ngx_registry_quoted_t   quoted;

    post = ann->round.post;
    key = &ann->pub.subject.key;

    if (ngx_registry_post_unwanted(post)) {
        return;
    }

    switch (ann->outcome.answer) {

    case NGX_REGISTRY_ABSENT:
        if (post->deadline) {
            old.data = post->key.text;
            old.len = post->key.len;

            ngx_registry_announcer_log(ann, NGX_LOG_WARN, "lost \"%V\"",
                                       ngx_registry_quote(&quoted, &old));
        }

        break;

    case NGX_REGISTRY_FOREIGN:
        if (post->moved) {
            ngx_registry_announcer_text(&ann->error, "the registry shows two "
                                        "keys in a row as another session's");
            ngx_registry_announcer_refusal_locked(ann);
            break;
        }

        ngx_registry_announcer_log(ann, NGX_LOG_WARN,
                                   "\"%V\" is not this session's, and is left "
                                   "alone", ngx_registry_quote(&quoted, key));

        /* an announcement has another key by the next round */

        ann->due = 1;
        break;

    default:
        if (post->deadline == 0) {
            ngx_registry_announcer_log(ann, NGX_LOG_NOTICE, "registered \"%V\"",
                                       ngx_registry_quote(&quoted, key));
        }

        ngx_registry_note_write_locked(&post->key, key->data, key->len);
        ngx_registry_note_write_locked(&post->leader, ann->leader.text,
                                       ann->leader.len);
        ngx_registry_note_write_locked(&post->leader_key,
                                       ann->leader_key.text,
                                       ann->leader_key.len);
    }
}


void
ngx_registry_publisher_leader(ngx_registry_publisher_t *pub, ngx_str_t *key,
    ngx_str_t *value, int64_t term)
{
    ngx_registry_announcer_t    *ann;
    ngx_registry_record_conf_t   conf;

    ann = ngx_registry_announcer_of(pub);
    ann->outcome.term = term;
    ann->leader.len = 0;

    ngx_registry_announcer_text(&ann->leader_key, "%V", key);

    ngx_memzero(&conf, sizeof(ngx_registry_record_conf_t));

    (void) ngx_registry_record_parse(&conf, key, value,
                                     ngx_registry_announcer_leader_address,
                                     &ann->leader);
}


static ngx_int_t
ngx_registry_announcer_leader_address(void *data, ngx_registry_endpoint_t *ep)
{
    ngx_registry_error_t *leader = data;

    if (leader->len == 0 && ep->reason == NGX_REGISTRY_ADMITTED) {
        ngx_registry_announcer_text(leader,
                                    ep->ip.version == 6 ? "[%V]:%i" : "%V:%i",
                                    &ep->host, ep->port);
    }

    return NGX_OK;
}


void
ngx_registry_announcer_report(ngx_registry_announcer_t *ann)
{
    int64_t                term;
    ngx_uint_t             i;
    ngx_registry_line_t   *line;
    ngx_registry_state_e   state;

    state = ann->round.ledger->state;

    if (state != ann->state) {
        ann->state = state;

        ngx_registry_announcer_log(ann, ngx_registry_state_level(state),
                                   "session is %V",
                                   &ngx_registry_state_names[state]);
    }

    for (i = 0; i < ann->round.nlines; i++) {
        line = &ann->round.lines[i];
        term = ngx_registry_announce_term(ann->announce, line);

        if (term == ann->terms[i]) {
            continue;
        }

        ann->terms[i] = term;

        if (term) {
            ngx_registry_announcer_log(ann, NGX_LOG_NOTICE,
                                       "active in election \"%V\", term %L",
                                       &line->name, term);

        } else {
            ngx_registry_announcer_log(ann, ann->round.leaving ? NGX_LOG_NOTICE
                                                               : NGX_LOG_WARN,
                                       "standby in election \"%V\"",
                                       &line->name);
        }
    }
}


void ngx_cdecl
ngx_registry_announcer_log(ngx_registry_announcer_t *ann, ngx_uint_t level,
    const char *fmt, ...)
{
    u_char   *p, text[NGX_MAX_ERROR_STR];
    va_list   args;

    va_start(args, fmt);
    p = ngx_vslprintf(text, text + sizeof(text), fmt, args);
    va_end(args);

    ngx_log_error(level, ann->pub.link.log, 0, "registry \"%V\": %*s",
                  &ann->registry->name, p - text, text);
}


void ngx_cdecl
ngx_registry_announcer_text(ngx_registry_error_t *text, const char *fmt, ...)
{
    va_list  args;

    va_start(args, fmt);
    ngx_registry_error_set(text, fmt, args);
    va_end(args);
}
