
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_base64.h>
#include <types/etcd/ngx_registry_etcd_grpc_parse.h>

#include <setjmp.h>
#include <cmocka.h>


/* an entry must be the same by gRPC as through the gateway */


typedef struct {
    ngx_registry_etcd_entry_t  entry;
    u_char                     key[NGX_REGISTRY_LONG_KEY];
} seen_t;


static const char *
on_entry(void *data, ngx_registry_etcd_message_t *message,
    ngx_registry_etcd_entry_t *entry)
{
    seen_t  *seen = data;

    seen->entry = *entry;
    ngx_memcpy(seen->key, entry->item.key.data, entry->item.key.len);

    return NULL;
}


static const char *
on_message(void *data, ngx_registry_etcd_message_t *message)
{
    return (message->entries == 1) ? NULL : "not one entry";
}


static void
by_grpc(NgxRegistryEtcd__Kv *kv, seen_t *seen)
{
    NgxRegistryEtcd__Event       event, *events;
    ngx_registry_etcd_reader_t   reader;
    NgxRegistryEtcd__WatchReply  reply;

    ngx_registry_etcd__event__init(&event);
    event.kv = kv;
    event.prev_kv = kv;
    events = &event;

    ngx_registry_etcd__watch_reply__init(&reply);
    reply.events = &events;
    reply.n_events = 1;

    ngx_memzero(&reader, sizeof(reader));
    reader.on_entry = on_entry;
    reader.on_message = on_message;
    reader.data = seen;

    assert_null(ngx_registry_etcd_read(&reader, &reply.base, 1, 0));
}


static void
by_json(NgxRegistryEtcd__Kv *kv, seen_t *seen)
{
    char                        *text, *p;
    ngx_uint_t                   i;
    ngx_registry_etcd_parser_t  *parser;

    text = test_malloc(3 * (kv->key.len + kv->value.len) + 512);
    p = stpcpy(text, "{\"result\":{\"events\":[{");

    for (i = 0; i < 2; i++) {
        p = stpcpy(p, i ? ",\"prev_kv\":{\"key\":\"" : "\"kv\":{\"key\":\"");
        p = (char *) ngx_registry_base64_encode((u_char *) p, kv->key.data,
                                                kv->key.len);
        p = stpcpy(p, "\",\"value\":\"");
        p = (char *) ngx_registry_base64_encode((u_char *) p, kv->value.data,
                                                kv->value.len);
        p += snprintf(p, 64, "\",\"lease\":\"%lld\"}", (long long) kv->lease);
    }

    p = stpcpy(p, "}]}}");

    parser = ngx_registry_etcd_parser_create(on_entry, on_message, seen);

    assert_non_null(parser);
    assert_null(ngx_registry_etcd_parser_feed(parser, (u_char *) text,
                                              p - text));

    ngx_registry_etcd_parser_free(parser);
    test_free(text);
}


static ngx_registry_etcd_entry_t
alike(size_t key_len, size_t value_len, int64_t lease)
{
    size_t               i;
    seen_t               a, b;
    NgxRegistryEtcd__Kv  kv;

    ngx_registry_etcd__kv__init(&kv);

    kv.key.data = test_malloc(key_len + value_len);
    kv.key.len = key_len;
    kv.value.data = kv.key.data + key_len;
    kv.value.len = value_len;
    kv.lease = lease;

    for (i = 0; i < key_len + value_len; i++) {
        kv.key.data[i] = (u_char) (i % 251);
    }

    by_grpc(&kv, &a);
    by_json(&kv, &b);

    test_free(kv.key.data);

    assert_int_equal(a.entry.item.key.len, b.entry.item.key.len);
    assert_memory_equal(a.key, b.key, a.entry.item.key.len);
    assert_int_equal(a.entry.long_key, b.entry.long_key);
    assert_int_equal(a.entry.item.value.len, b.entry.item.value.len);
    assert_int_equal(a.entry.item.too_large, b.entry.item.too_large);
    assert_int_equal(a.entry.item.ephemeral, b.entry.item.ephemeral);
    assert_int_equal(a.entry.item.lease, b.entry.item.lease);
    assert_int_equal(a.entry.lease, b.entry.lease);
    assert_int_equal(a.entry.previous.len, b.entry.previous.len);
    assert_int_equal(!a.entry.previous.data, !b.entry.previous.data);

    return a.entry;
}


static void
keys_are_alike(void **state)
{
    assert_false(alike(1, 0, 0).long_key);
    assert_false(alike(NGX_REGISTRY_KEY_HEAD, 1, 0).long_key);
    assert_true(alike(NGX_REGISTRY_KEY_HEAD + 1, 2, 0).long_key);
    assert_true(alike(100000, 3, 0).long_key);
    assert_true(alike(2 * NGX_REGISTRY_ETCD_MAX_STRING + 1, 3, 0).long_key);
}


static void
values_and_leases_are_alike(void **state)
{
    assert_false(alike(1, NGX_REGISTRY_MAX_VALUE, 0).item.too_large);
    assert_true(alike(1, NGX_REGISTRY_MAX_VALUE + 1, 0).item.too_large);

    assert_true(alike(1, 1, 7).item.ephemeral);
    assert_true(alike(1, 1, -7).item.ephemeral);
    assert_true(alike(1, 1, INT64_MIN).item.ephemeral);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(keys_are_alike),
        cmocka_unit_test(values_and_leases_are_alike)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
