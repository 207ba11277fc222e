
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <types/etcd/ngx_registry_etcd_parse.h>


/* a reply must read the same whole, byte by byte, and in uneven pieces */


#define require(condition)  if (!(condition)) { abort(); }


typedef struct {
    uint64_t    digest;
    ngx_uint_t  entries;
    ngx_uint_t  failed;
} outcome_t;


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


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
        entry->item.created, entry->modified, entry->item.ephemeral,
        entry->item.too_large, entry->event, entry->deleted,
        entry->previous.data != NULL, entry->lease, entry->long_key
    };

    require(entry->item.key.len > 0);
    require(entry->item.key.len <= NGX_REGISTRY_LONG_KEY);
    require(entry->item.value.len <= NGX_REGISTRY_MAX_VALUE);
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
        message->canceled, message->result, message->error
    };

    require(message->entries == outcome->entries);

    outcome->entries = 0;

    note(outcome, facts, sizeof(facts));
    note(outcome, message->reason, ngx_strlen(message->reason));

    return NULL;
}


static outcome_t
read_in_pieces(const uint8_t *data, size_t size, size_t piece)
{
    size_t                       i, len;
    u_char                      *copy;
    outcome_t                    outcome;
    ngx_registry_etcd_parser_t  *r;

    ngx_memzero(&outcome, sizeof(outcome));

    r = ngx_registry_etcd_parser_create(on_entry, on_message, &outcome);
    require(r);

    /* each piece has memory of its own, so that overruns are seen */

    for (i = 0; i < size && !outcome.failed; i += len) {
        len = ngx_min(piece, size - i);

        copy = malloc(len);
        require(copy);

        ngx_memcpy(copy, data + i, len);
        outcome.failed = (ngx_registry_etcd_parser_feed(r, copy, len) != NULL);

        free(copy);
    }

    if (ngx_registry_etcd_parser_end(r)) {
        outcome.failed = 1;

    } else {
        require(!outcome.failed);
    }

    ngx_registry_etcd_parser_free(r);

    return outcome;
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t     piece;
    outcome_t  whole, split;

    whole = read_in_pieces(data, size, size);

    for (piece = 1; piece < 20; piece += 7 + size % 11) {
        split = read_in_pieces(data, size, piece);

        require(split.failed == whole.failed);
        require(split.digest == whole.digest);
    }

    return 0;
}
