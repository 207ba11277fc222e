
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/eureka/ngx_registry_eureka_roster.h>


/*
 * The input is a series of replies, parted by null bytes: listings and deltas
 * in turn, each of which also answers the lookups.  However they arrive, the
 * items are the same, each is an object, and not all that are up expire.
 */


#define require(condition)  if (!(condition)) { abort(); }

#define NOW  1000000000000


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


static ngx_str_t  path = ngx_string("/");


static uint64_t
check(ngx_registry_eureka_roster_t *roster)
{
    uint64_t                         digest;
    ngx_uint_t                       expired, alive;
    ngx_queue_t                     *q;
    ngx_registry_json_doc_t          doc;
    ngx_registry_eureka_instance_t  *in;

    digest = 0;
    expired = 0;
    alive = 0;

    for (q = roster->queue.next; q != &roster->queue; q = q->next) {
        in = ngx_registry_eureka_instance_at(q);

        require(in->item.key.data[0] == '/');
        require(in->facts.name_len <= in->item.key.len);

        expired += in->item.expired;
        alive += in->served;

        if (in->item.too_large) {
            continue;
        }

        require(ngx_registry_json_parse(&doc, &in->item.value) == NGX_OK);
        require(doc.root->type == NGX_REGISTRY_JSON_OBJECT);

        ngx_registry_json_free(&doc);

        digest = ngx_registry_hash_bytes(in->item.value.data,
                                         in->item.value.len, digest + expired);
    }

    require(expired == 0 || alive);

    return digest;
}


static ngx_int_t
reply(ngx_registry_eureka_roster_t *roster, ngx_str_t *text, size_t step,
    ngx_uint_t delta)
{
    size_t                    done;
    ngx_int_t                 rc;
    ngx_str_t                 piece;
    ngx_registry_rest_body_t  body;

    ngx_registry_eureka_roster_begin(roster, &body, delta);

    for (rc = NGX_OK, done = 0; rc == NGX_OK && done < text->len; done += step)
    {
        piece.data = text->data + done;
        piece.len = ngx_min(step, text->len - done);

        rc = ngx_registry_rest_body_add(&body, &piece);
    }

    if (rc == NGX_OK) {
        piece.data = body.text.data;
        piece.len = body.text.len;

        rc = ngx_registry_eureka_roster_end(roster, &piece, NOW);
    }

    ngx_registry_rest_body_free(&body);

    return rc;
}


static uint64_t
run(u_char *p, u_char *last, size_t step)
{
    u_char                          *end;
    uint64_t                         digest;
    ngx_int_t                        rc;
    ngx_str_t                        text;
    ngx_uint_t                       i, n;
    ngx_registry_eureka_roster_t     roster;
    ngx_registry_eureka_instance_t  *suspects[NGX_REGISTRY_EUREKA_LOOKUPS];

    ngx_registry_eureka_roster_init(&roster, &path, (last - p) % 2);

    for (digest = 0, i = 0; p < last; p = end + (end < last), i++) {
        end = memchr(p, '\0', last - p);
        end = end ? end : last;

        text.data = p;
        text.len = end - p;

        rc = reply(&roster, &text, step, i % 2 && !roster.empty);

        if (rc != NGX_OK && rc != NGX_AGAIN) {
            break;
        }

        n = ngx_registry_eureka_roster_suspects(&roster, NOW, suspects);

        while (n--) {
            ngx_registry_eureka_roster_found(suspects[n], &text, NOW);
        }

        ngx_registry_eureka_roster_judge(&roster);

        digest += check(&roster);
    }

    ngx_registry_eureka_roster_clear(&roster);

    return digest;
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    u_char  *p;

    if (size) {
        p = (u_char *) data;

        require(run(p, p + size, size) == run(p, p + size, 1));
    }

    return 0;
}
