
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_json.h>
#include <record/ngx_registry_record.h>

#include <setjmp.h>
#include <cmocka.h>


/* the model-written records of t/records.jsonl, and what each should give */


#define ROWS  131


typedef struct {
    ngx_registry_json_t    *row;
    ngx_registry_json_t    *peer;      /* the next one that is expected */
    ngx_uint_t              admitted;
    ngx_registry_reason_e   reason;
} reading_t;


static void
require(ngx_registry_json_t *row, ngx_uint_t holds, const char *what)
{
    ngx_str_t  id;

    if (!holds) {
        id = ngx_registry_json_text(ngx_registry_json_get(row, "id"));
        fail_msg("%.*s: wrong %s", (int) id.len, id.data, what);
    }
}


static ngx_uint_t
stale(ngx_registry_json_t *row, int64_t heartbeat)
{
    int64_t  now, max_age;

    now = 0;
    max_age = 0;

    (void) ngx_registry_json_integer(ngx_registry_json_get(row, "now_ms"),
                                     &now);
    (void) ngx_registry_json_integer(ngx_registry_json_get(row, "max_age_ms"),
                                     &max_age);

    return heartbeat && max_age && now - heartbeat > max_age;
}


static ngx_int_t
compare(void *data, ngx_registry_endpoint_t *ep)
{
    char                  text[300];
    reading_t            *r = data;
    ngx_registry_json_t  *node;

    r->reason = stale(r->row, ep->heartbeat) ? NGX_REGISTRY_STALE : ep->reason;

    if (r->reason != NGX_REGISTRY_ADMITTED) {
        return NGX_OK;
    }

    (void) snprintf(text, sizeof(text),
                    (ep->ip.version == 6) ? "[%.*s]:%d" : "%.*s:%d",
                    (int) ep->host.len, ep->host.data, (int) ep->port);

    require(r->row, ngx_registry_json_is(r->peer, text), "peer");

    r->peer = r->peer ? r->peer->next : NULL;
    r->admitted++;

    (void) snprintf(text, sizeof(text), "%g", ep->weight / 100.0);

    node = ngx_registry_json_path(r->row, "expect.weight");
    require(r->row, node == NULL || ngx_registry_json_is(node, text), "weight");

    node = ngx_registry_json_path(r->row, "expect.state");
    require(r->row,
            node ? ngx_registry_json_is(node,
                       (char *) ngx_registry_member_state_names[ep->state].data)
                 : ep->state == NGX_REGISTRY_UP,
            "state");

    return NGX_OK;
}


static void
read_row(reading_t *r, ngx_registry_json_t *row, ngx_str_t *format,
    ngx_registry_endpoint_pt handler)
{
    ngx_str_t                   key, value;
    ngx_registry_record_conf_t  conf;

    ngx_memzero(&conf, sizeof(conf));
    ngx_memzero(r, sizeof(reading_t));

    if (format) {
        conf.format = ngx_registry_format_find(format);
        require(row, conf.format != NULL, "format");
    }

    conf.endpoint = ngx_registry_json_text(ngx_registry_json_get(row,
                                                                 "select"));
    key = ngx_registry_json_text(ngx_registry_json_get(row, "key"));
    value = ngx_registry_json_text(ngx_registry_json_get(row, "value"));

    r->row = row;
    r->peer = ngx_registry_json_path(row, "expect.peers.0");

    assert_int_equal(ngx_registry_record_parse(&conf, &key, &value, handler, r),
                     NGX_OK);
}


static void
expect_row(ngx_registry_json_t *row, ngx_str_t *format)
{
    reading_t             r;
    ngx_registry_json_t  *excluded;

    read_row(&r, row, format, compare);

    require(row, r.peer == NULL, "number of peers");

    excluded = ngx_registry_json_path(row, "expect.excluded");

    require(row,
            excluded ? ngx_registry_json_is(excluded,
                           (char *) ngx_registry_reason_names[r.reason].data)
                     : r.admitted > 0,
            "reason");
}


static void
with_auto(ngx_registry_json_t *row)
{
    expect_row(row, NULL);
}


static void
with_own_format(ngx_registry_json_t *row)
{
    ngx_str_t             format, value;
    ngx_registry_json_t  *producer;

    producer = ngx_registry_json_get(row, "producer");
    format = ngx_registry_json_text(producer);
    value = ngx_registry_json_text(ngx_registry_json_get(row, "value"));

    if (ngx_registry_json_is(producer, "manual")) {
        ngx_str_set(&format, "plain");

        if (memchr(value.data, '"', value.len)) {
            ngx_str_set(&format, "json");
        }
    }

    expect_row(row, &format);
}


static ngx_int_t
refused(void *data, ngx_registry_endpoint_t *ep)
{
    reading_t  *r = data;

    require(r->row, ep->reason != NGX_REGISTRY_ADMITTED, "format, admitted");

    return NGX_OK;
}


static void
with_other_formats(ngx_registry_json_t *row)
{
    reading_t             r;
    ngx_str_t            *format;
    ngx_registry_json_t  *producer;

    /* those that share a layout with no other producer */

    static ngx_str_t  formats[] = {
        ngx_string("etcd-grpc"), ngx_string("finagle"), ngx_string("go-micro"),
        ngx_string("kafka"), ngx_string("kratos"), ngx_string("patroni"),
        ngx_string("prometheus"), ngx_string("pulsar"), ngx_string("hbase"),
        ngx_string("hiveserver2"), ngx_string("rpcx"), ngx_string("solr"),
        ngx_null_string
    };

    producer = ngx_registry_json_get(row, "producer");

    for (format = formats; format->len; format++) {
        if (!ngx_registry_json_is(producer, (char *) format->data)) {
            read_row(&r, row, format, refused);
        }
    }
}


static void
each_row(void (*check)(ngx_registry_json_t *row))
{
    char                     line[8192];
    FILE                    *file;
    ngx_str_t                text;
    ngx_uint_t               rows;
    ngx_registry_json_doc_t  doc;

    file = fopen("t/records.jsonl", "r");
    assert_non_null(file);

    for (rows = 0; fgets(line, sizeof(line), file); rows++) {
        text.data = (u_char *) line;
        text.len = strlen(line);

        assert_int_equal(ngx_registry_json_parse(&doc, &text), NGX_OK);

        check(doc.root);
        ngx_registry_json_free(&doc);
    }

    (void) fclose(file);

    assert_true(rows >= ROWS);
}


static void
test_auto(void **state)
{
    each_row(with_auto);
}


static void
test_own_format(void **state)
{
    each_row(with_own_format);
}


static void
test_other_formats_refuse(void **state)
{
    each_row(with_other_formats);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(test_auto),
        cmocka_unit_test(test_own_format),
        cmocka_unit_test(test_other_formats_refuse),
    };

    return cmocka_run_group_tests_name("record rows", tests, NULL, NULL);
}
