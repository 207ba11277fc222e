
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <types/nacos/ngx_registry_nacos_grpc_parse.h>
#include <types/nacos/ngx_registry_nacos_parse.h>
#include <types/nacos/ngx_registry_nacos_roster.h>


/*
 * Each line is a message from Nacos: a payload, or else just its JSON.  The
 * events between one list and the next must lead to the keys of the later one.
 */


#define require(condition)  if (!(condition)) { abort(); }


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


static ngx_str_t           path = ngx_string("path");

/* hashes: of the keys that the events have left, and of the last list's */
static ngx_registry_buf_t  present, listed;


static void
apply(void *data, ngx_registry_item_t *item, ngx_uint_t removal)
{
    ngx_registry_buf_t  *set = data;

    size_t     i, n;
    uint64_t   hash, *hashes;

    hash = ngx_registry_hash_bytes(item->key.data, item->key.len, 0);
    hashes = (uint64_t *) set->data;
    n = set->len / sizeof(uint64_t);

    for (i = 0; i < n && hashes[i] != hash; i++) { /* void */ }

    if (removal) {
        require(i < n);

        hashes[i] = hashes[n - 1];
        set->len -= sizeof(uint64_t);

    } else if (i == n) {
        require(item->too_large || item->value.data[0] == '{');
        require(ngx_registry_buf_append(set, &hash, sizeof(hash)) == NGX_OK);
    }
}


static ngx_int_t
on_name(void *data, ngx_str_t *name)
{
    require(name->len && memchr(name->data, '/', name->len) == NULL);

    return NGX_OK;
}


static void
touch(ngx_str_t text)
{
    (void) ngx_registry_hash_bytes(text.data, text.len, 0);
}


static void
take(ngx_registry_json_t *root, ngx_registry_nacos_roster_t *before,
    ngx_registry_nacos_health_t *health)
{
    size_t                       len;
    ngx_int_t                    rc;
    ngx_registry_json_t         *info;
    ngx_registry_rest_out_t      out;
    ngx_registry_nacos_roster_t  after;

    info = ngx_registry_json_get(root, "serviceInfo");

    require(ngx_registry_nacos_result(root) >= 0);
    require(ngx_registry_nacos_read_names(root, &path, on_name, NULL)
            != NGX_ERROR);

    touch(ngx_registry_nacos_client_ip(root));
    touch(ngx_registry_nacos_subject(info).group);
    touch(ngx_registry_nacos_subject(info).service);

    ngx_registry_nacos_roster_init(&after);
    ngx_registry_rest_out_init(&out, ngx_registry_nacos_roster_add, &after);

    rc = ngx_registry_nacos_read(&out, &path, info, health);

    ngx_registry_rest_out_free(&out);

    require(rc != NGX_ERROR);
    require(ngx_registry_nacos_roster_diff(before, &after, apply, &present)
            == NGX_OK);

    ngx_registry_buf_reset(&listed);
    ngx_registry_nacos_roster_each(&after, apply, &listed);

    len = present.len;

    ngx_registry_nacos_roster_each(&after, apply, &present);

    require(present.len == len && listed.len == len);

    ngx_registry_nacos_roster_strip(&after);
    ngx_registry_nacos_roster_free(before);

    *before = after;
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    u_char                       *end, *last;
    ngx_str_t                     line, type;
    ngx_registry_json_doc_t       doc;
    ngx_registry_protobuf_t       pb;
    ngx_registry_nacos_health_t   health;
    ngx_registry_nacos_roster_t   roster;

    ngx_memzero(&health, sizeof(health));
    ngx_memzero(&roster, sizeof(roster));

    ngx_registry_buf_init(&present, NGX_MAX_INT32_VALUE);
    ngx_registry_buf_init(&listed, NGX_MAX_INT32_VALUE);

    health.pushed = 1;
    last = (u_char *) data + size;

    for (line.data = (u_char *) data; line.data < last; line.data = end + 1) {
        end = memchr(line.data, '\n', last - line.data);
        line.len = (end ? end : last) - line.data;
        end = end ? end : last - 1;

        if (ngx_registry_protobuf_decode(&pb,
                                &ngx_registry_nacos__payload__descriptor, &line)
            == NGX_OK
            ? ngx_registry_nacos_unwrap(pb.message, &type, &doc) == NGX_OK
            : ngx_registry_json_parse(&doc, &line) == NGX_OK)
        {
            take(doc.root, &roster, &health);
            ngx_registry_json_free(&doc);
        }

        ngx_registry_protobuf_free(&pb);
    }

    ngx_registry_nacos_roster_free(&roster);
    ngx_registry_buf_free(&health.unhealthy);
    ngx_registry_buf_free(&present);
    ngx_registry_buf_free(&listed);

    return 0;
}
