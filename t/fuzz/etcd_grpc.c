
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <types/etcd/ngx_registry_etcd_grpc_parse.h>


/*
 * gRPC's frames, protobuf and etcd's replies.  The first byte picks the kind
 * of reply and the size of a part.  The rest must read the same whole, byte by
 * byte, and in uneven pieces.
 */


#define require(condition)  if (!(condition)) { abort(); }

#define CEILING  8192


typedef struct {
    const ProtobufCMessageDescriptor  *type;
    ngx_registry_frames_t              frames;
    ngx_registry_etcd_reader_t         reader;
    uint64_t                           digest;
    ngx_uint_t                         entries;
} outcome_t;


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


static const ProtobufCMessageDescriptor  *types[] = {
    &ngx_registry_etcd__range_reply__descriptor,
    &ngx_registry_etcd__txn_reply__descriptor,
    &ngx_registry_etcd__watch_reply__descriptor
};


static void
note(outcome_t *outcome, const void *data, size_t len)
{
    outcome->digest = ngx_registry_hash_bytes(data, len, outcome->digest);
}


static const char *
on_entry(void *data, ngx_registry_etcd_message_t *message,
    ngx_registry_etcd_entry_t *entry)
{
    outcome_t  *outcome = data;

    int64_t  facts[] = {
        entry->item.created, entry->modified, entry->lease, entry->deleted
    };

    require(entry->item.key.len > 0);
    require(entry->item.key.len <= NGX_REGISTRY_LONG_KEY);
    require(entry->item.value.data);
    require(entry->previous.data || entry->previous.len == 0);
    require(message->entries == ++outcome->entries);

    note(outcome, facts, sizeof(facts));
    note(outcome, entry->item.key.data, entry->item.key.len);
    note(outcome, entry->item.value.data, entry->item.value.len);

    if (entry->previous.data) {
        note(outcome, entry->previous.data, entry->previous.len);
    }

    return NULL;
}


static const char *
on_message(void *data, ngx_registry_etcd_message_t *message)
{
    outcome_t  *outcome = data;

    int64_t  facts[] = {
        message->revision, message->count, message->watch_id,
        message->compact_revision, message->more, message->created,
        message->canceled, (int64_t) message->size
    };

    require(message->entries == outcome->entries);

    outcome->entries = 0;

    note(outcome, facts, sizeof(facts));
    note(outcome, message->reason, ngx_strlen(message->reason));

    return NULL;
}


static const char *
take(outcome_t *o, ngx_str_t *input)
{
    ngx_int_t                 rc;
    ngx_str_t                 bytes;
    const char               *error;
    ngx_registry_protobuf_t   pb;

    do {
        rc = ngx_registry_frames_next(&o->frames, input, &bytes);

        if (rc != NGX_OK) {
            require(rc == NGX_AGAIN ? input->len == 0 : !!o->frames.error);
            return o->frames.error;
        }

        require(bytes.len <= CEILING + o->frames.part + 20);

        error = ngx_registry_protobuf_decode(&pb, o->type, &bytes) == NGX_OK
                ? ngx_registry_etcd_read(&o->reader, pb.message, bytes.len,
                                         o->frames.more)
                : pb.error;

        ngx_registry_protobuf_free(&pb);

    } while (error == NULL);

    return error;
}


static uint64_t
read_in_pieces(const uint8_t *data, size_t size, size_t piece)
{
    size_t       i, len;
    u_char      *copy;
    ngx_str_t    input;
    outcome_t    o;
    const char  *error;

    ngx_memzero(&o, sizeof(o));
    ngx_registry_frames_init(&o.frames, CEILING);

    o.type = types[data[0] % 3];
    o.frames.part = data[0] / 3;
    o.frames.skips = size & 1;
    o.reader.on_entry = on_entry;
    o.reader.on_message = on_message;
    o.reader.data = &o;

    error = NULL;

    /* each piece has memory of its own, so that overruns are seen */

    for (i = 1; i < size && error == NULL; i += len) {
        len = ngx_min(piece, size - i);

        copy = malloc(len);
        require(copy);

        ngx_memcpy(copy, data + i, len);

        input.data = copy;
        input.len = len;

        error = take(&o, &input);

        free(copy);
    }

    if (error == NULL) {
        error = ngx_registry_frames_cut(&o.frames) ? "cut" : "whole";
    }

    note(&o, error, ngx_strlen(error));

    ngx_registry_frames_free(&o.frames);

    return o.digest;
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t    piece;
    uint64_t  whole;

    if (size == 0) {
        return 0;
    }

    whole = read_in_pieces(data, size, size);

    for (piece = 1; piece < 20; piece += 7 + size % 11) {
        require(read_in_pieces(data, size, piece) == whole);
    }

    return 0;
}
