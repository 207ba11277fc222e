
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _RECORD_READS_H_INCLUDED_
#define _RECORD_READS_H_INCLUDED_


#include <base/ngx_registry_buf.h>
#include <record/ngx_registry_record.h>

#include <setjmp.h>
#include <cmocka.h>


/* reads(value, expected, parameters...); see describe() for "expected" */

#define reads(value, ...)  reads_at("/services/a", value, __VA_ARGS__)

#define reads_at(key, value, ...)                                             \
    record_reads(key, value, &(record_case_t) { .expected = __VA_ARGS__ },   \
                 __FILE__, __LINE__)

#define as(name)          .format = name
#define with(name, text)  .conf.name = ngx_string(text)


typedef struct {
    const char                  *expected;
    const char                  *format;
    ngx_registry_record_conf_t   conf;
} record_case_t;


/* "[reason] [host[:port]] [state] [weight=N] [time=N] [{name=value}...]" */

static ngx_int_t
describe(void *data, ngx_registry_endpoint_t *ep)
{
    FILE       *out = data;
    ngx_str_t   rest, name, value;

    if (ftell(out)) {
        (void) fputs(";", out);
    }

    if (ep->reason) {
        (void) fprintf(out, " %s", ngx_registry_reason_names[ep->reason].data);
    }

    if (ep->host.len) {
        (void) fprintf(out, (ep->ip.version == 6) ? " [%.*s]" : " %.*s",
                       (int) ep->host.len, ep->host.data);
    }

    if (ep->port >= 0) {
        (void) fprintf(out, ":%d", (int) ep->port);
    }

    if (ep->state) {
        (void) fprintf(out, " %s",
                       ngx_registry_member_state_names[ep->state].data);
    }

    if (ep->weight) {
        (void) fprintf(out, " weight=%g", ep->weight / 100.0);
    }

    if (ep->max_fails >= 0 || ep->max_conns >= 0 || ep->fail_timeout >= 0) {
        (void) fprintf(out, " limits=%d,%d,%d", (int) ep->max_fails,
                       (int) ep->max_conns, (int) ep->fail_timeout);
    }

    if (ep->heartbeat) {
        (void) fprintf(out, " time=%lld", (long long) ep->heartbeat);
    }

    rest = ep->meta;

    while (ngx_registry_meta_next(&rest, &name, &value) == NGX_OK) {
        (void) fprintf(out, " {%s=%s}", name.data, value.data);
    }

    return NGX_OK;
}


/* in the value, an apostrophe stands for a double quote */

static void
record_reads(const char *key_text, const char *value_text, record_case_t *c,
    const char *file, int line)
{
    char        got[4096];
    FILE       *out;
    size_t      i;
    ngx_str_t   key, value, format;

    if (c->format) {
        format.len = strlen(c->format);
        format.data = (u_char *) c->format;

        c->conf.format = ngx_registry_format_find(&format);
        assert_non_null(c->conf.format);
    }

    key.len = strlen(key_text);
    key.data = (u_char *) key_text;

    value.len = strlen(value_text);
    value.data = test_malloc(value.len);

    for (i = 0; i < value.len; i++) {
        value.data[i] = (value_text[i] == '\'') ? '"' : value_text[i];
    }

    out = fmemopen(got, sizeof(got), "w");
    assert_non_null(out);

    assert_int_equal(ngx_registry_record_parse(&c->conf, &key, &value, describe,
                                               out),
                     NGX_OK);

    (void) fclose(out);
    test_free(value.data);

    if (strcmp(got + 1, c->expected) != 0) {
        fail_msg("%s:%d: \"%s\", not \"%s\"", file, line, got + 1, c->expected);
    }
}


#endif /* _RECORD_READS_H_INCLUDED_ */
