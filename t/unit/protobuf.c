
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_protobuf.h>

#include <registry/ngx_registry_etcd.pb-c.h>

#include <setjmp.h>
#include <cmocka.h>


#define INVALID  "a message is not valid protobuf of its type"

#define frames_are(bytes, max, part, expected)                                \
    frames_read((u_char *) (bytes), sizeof(bytes) - 1, max, part, expected)


static char        story[256];
static ngx_uint_t  skips;


static void
tell(const char *text, size_t len)
{
    size_t  told;

    told = strlen(story);

    assert_true(told + len < sizeof(story));

    *ngx_cpymem(story + told, text, len) = '\0';
}


/* a message is told as its size and ".", and a part before its last with "+" */

static ngx_int_t
take(ngx_registry_frames_t *frames, ngx_str_t *input, ngx_registry_buf_t *all)
{
    char       text[32];
    ngx_int_t  rc;
    ngx_str_t  message;

    for ( ;; ) {
        rc = ngx_registry_frames_next(frames, input, &message);
        if (rc != NGX_OK) {
            return rc;
        }

        tell("skipped ", frames->skipped ? 8 : 0);
        tell(text, snprintf(text, sizeof(text), "%zu%c", message.len,
                            frames->more ? '+' : '.'));

        assert_int_equal(ngx_registry_buf_append(all, message.data,
                                                 message.len), NGX_OK);
    }
}


/* in pieces of every size, with the same bytes each time */

static void
frames_read(u_char *bytes, size_t len, size_t max, size_t part,
    const char *expected)
{
    size_t                 i, piece;
    ngx_int_t              rc;
    ngx_str_t              input;
    ngx_registry_buf_t     first, all;
    ngx_registry_frames_t  frames;

    ngx_registry_buf_init(&first, len);
    ngx_registry_buf_init(&all, len);

    for (piece = len; piece; piece--) {
        story[0] = '\0';
        rc = NGX_AGAIN;

        ngx_registry_buf_reset(&all);
        ngx_registry_frames_init(&frames, max);
        frames.part = part;
        frames.skips = skips;

        for (i = 0; i < len && rc == NGX_AGAIN; i += piece) {
            input.data = bytes + i;
            input.len = ngx_min(piece, len - i);

            rc = take(&frames, &input, piece == len ? &first : &all);
        }

        if (rc == NGX_ERROR) {
            tell(frames.error, strlen(frames.error));
            assert_int_equal(frames.too_large, !!strstr(story, "too large"));

        } else if (ngx_registry_frames_cut(&frames)) {
            tell("cut", 3);
        }

        assert_string_equal(story, expected);

        if (piece != len && first.len) {
            assert_memory_equal(all.data, first.data, first.len);
        }

        ngx_registry_frames_free(&frames);
    }

    ngx_registry_buf_free(&first);
    ngx_registry_buf_free(&all);
}


static void
messages_come_whole(void **state)
{
    frames_are("\0\0\0\0\3abc" "\0\0\0\0\0" "\0\0\0\0\1d", 3, 0, "3.0.1.");
    frames_are("\0\0\0\0\1a" "\0\0\0", 3, 0, "1.cut");
    frames_are("\0\0\0\0\3ab", 3, 0, "cut");
}


static void
frames_are_refused_by_their_head(void **state)
{
    frames_are("\0\0\0\0\1a" "\0\0\0\0\4", 3, 0, "1.a message is too large");
    frames_are("\0\377\377\377\377", 8, 4, "a message is too large");
    frames_are("\1\0\0\0\0", 3, 0,
               "a message is compressed, or is not gRPC's");
}


static void
long_messages_come_in_parts(void **state)
{
    /* a number, bytes, 32 bits, 64 bits and a long tag; then a short message */

    frames_are("\0\0\0\0\33" "\10\200\1" "\22\2xy" "\35wxyz" "\41stuvwxyz"
               "\200\1\0" "\12\1z" "\0\0\0\0\2\10\1", 8, 4, "7+5+9+6.2.");

    frames_are("\0\0\0\0\10" "\22\2xy" "\22\2xy", 8, 4, "4+4.");
    frames_are("\0\0\0\0\6" "\22\2xy" "\10\1", 8, 4, "4+2.");
    frames_are("\0\0\0\0\10" "\22\2xy", 8, 4, "4+cut");
}


static void
large_fields_may_be_skipped(void **state)
{
    skips = 1;

    frames_are("\0\0\0\0\22" "\10\1" "\22\5vwxyz" "\22\5vwxyz" "\10\1", 4, 4,
               "2+skipped 0+skipped 0+2.");
    frames_are("\0\0\0\0\7" "\22\5vwxyz" "\0\0\0\0\2\10\1", 4, 4,
               "skipped 0.2.");
    frames_are("\0\0\0\0\7" "\22\5vw", 4, 4, "cut");
    frames_are("\0\0\0\0\7" "\22\6vwxyz", 4, 4, "a field is too large");

    skips = 0;
}


static void
parts_are_whole_fields(void **state)
{
    frames_are("\0\0\0\1\0" "\22\2xy" "\22\11", 8, 4, "4+a field is too large");
    frames_are("\0\0\0\0\7" "\22\2xy" "\22\2x", 8, 4, "4+" INVALID);
    frames_are("\0\0\0\0\5" "\22\2xy" "\200", 8, 4, "4+" INVALID);
    frames_are("\0\0\0\0\5" "\23", 8, 4, INVALID);
    frames_are("\0\0\0\1\0" "\10\200\200\200\200\200\200\200\200\200\200", 8, 4,
               INVALID);
}


static void
a_message_is_framed_and_decoded(void **state)
{
    ngx_str_t                 bytes, value;
    ngx_registry_buf_t        b;
    NgxRegistryEtcd__Put      put, *back;
    ngx_registry_protobuf_t   pb;

    static ngx_str_t          key = ngx_string("a\0b");
    static const char         frame[] = "\0\0\0\0\7" "\12\3a\0b" "\30\5";

    ngx_registry_etcd__put__init(&put);

    put.has_key = 1;
    put.key = ngx_registry_protobuf_bytes(&key);
    put.has_lease = 1;
    put.lease = 5;

    ngx_registry_buf_init(&b, sizeof(frame));

    assert_int_equal(ngx_registry_protobuf_frame(&b, &put.base), NGX_OK);
    assert_int_equal(b.len, sizeof(frame) - 1);
    assert_memory_equal(b.data, frame, b.len);

    bytes.data = b.data + NGX_REGISTRY_FRAME_HEAD;
    bytes.len = b.len - NGX_REGISTRY_FRAME_HEAD;

    assert_int_equal(ngx_registry_protobuf_decode(&pb, put.base.descriptor,
                                                  &bytes), NGX_OK);

    assert_int_equal(ngx_registry_protobuf_frame(&b, &put.base), NGX_ERROR);
    assert_true(b.overflow);

    ngx_memzero(b.data, b.len);
    ngx_registry_buf_free(&b);

    back = pb.message;
    value = ngx_registry_protobuf_str(&back->value);

    assert_int_equal(back->key.len, 3);
    assert_memory_equal(back->key.data, "a\0b", 3);
    assert_int_equal(back->lease, 5);
    assert_int_equal(value.len, 0);
    assert_non_null(value.data);

    ngx_registry_protobuf_free(&pb);
}


/* n times the field; returns the error */

static const char *
decode_many(const char *field, size_t n)
{
    size_t                   i, len;
    ngx_str_t                bytes;
    ngx_registry_protobuf_t  pb;

    len = strlen(field) + 1;

    bytes.len = n * len;
    bytes.data = test_malloc(bytes.len);

    for (i = 0; i < n; i++) {
        ngx_memcpy(bytes.data + i * len, field, len);
    }

    (void) ngx_registry_protobuf_decode(&pb,
                           &ngx_registry_etcd__watch_reply__descriptor, &bytes);

    assert_int_equal(pb.message == NULL, pb.error != NULL);

    ngx_registry_protobuf_free(&pb);
    test_free(bytes.data);

    return pb.error;
}


static void
decoding_has_a_ceiling(void **state)
{
    /* the shortest deletion that etcd may send, and events with nothing */

    assert_null(decode_many("\132\13\10\1\22\7\12\3/a/\30", 200000));
    assert_null(decode_many("\132", 1000));
    assert_string_equal(decode_many("\132", 200000),
                        "a message has too many fields for its size");

    assert_string_equal(decode_many("\132\7", 1), INVALID);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(messages_come_whole),
        cmocka_unit_test(frames_are_refused_by_their_head),
        cmocka_unit_test(long_messages_come_in_parts),
        cmocka_unit_test(large_fields_may_be_skipped),
        cmocka_unit_test(parts_are_whole_fields),
        cmocka_unit_test(a_message_is_framed_and_decoded),
        cmocka_unit_test(decoding_has_a_ceiling)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
