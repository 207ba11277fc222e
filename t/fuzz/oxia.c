
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/oxia/ngx_registry_oxia_parse.h>


/*
 * The input is read as assignments, as records, and as a path and a key below
 * it, which must lie in the ranges that a listing asks for.
 */


#define require(condition)  if (!(condition)) { abort(); }


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


static void
assignments(NgxRegistryOxia__Namespaces *message)
{
    char                          *text;
    size_t                         i;
    ngx_str_t                      name = ngx_string("default");
    ngx_registry_oxia_address_t    address;
    NgxRegistryOxia__Assignments  *all;

    if (ngx_registry_oxia_assignments(message, &name, &all) != NULL) {
        return;
    }

    for (i = 0; i < all->n_shards; i++) {
        require(i == 0 || all->shards[i - 1]->shard < all->shards[i]->shard);

        (void) ngx_registry_oxia_holds(all->shards[i], &name);

        if (ngx_registry_oxia_address(&all->shards[i]->leader, &address)
            != NGX_OK)
        {
            require(all->shards[i]->leader.len == 0 && address.text[0] == '\0');
            continue;
        }

        /* it goes into a URL and a header as it is */

        text = (char *) address.text;

        require(strpbrk(text, "/@?#\\ \r\n") == NULL && strchr(text, ':'));
        require(strlen(text) + (address.tls ? sizeof("tls://") - 1 : 0)
                == all->shards[i]->leader.len);
    }
}


static void
records(NgxRegistryOxia__Records *message)
{
    size_t               i;
    int64_t              term;
    ngx_registry_item_t  item;

    for (i = 0; i < message->n_records; i++) {
        term = ngx_registry_oxia_term(message->records[i]);

        if (ngx_registry_oxia_item(message->records[i], 1, &item) == NGX_OK) {
            require(item.value.data && item.created >= 0 && term >= 0);
            require(item.ephemeral == (item.lease != 0));
            require(term == 0 || (item.ephemeral && item.created == term));
        }
    }
}


static void
ranges(ngx_str_t *key)
{
    size_t              len;
    ngx_str_t           path, start, end;
    ngx_uint_t          i, level;
    ngx_registry_buf_t  b;

    path.data = key->data;
    path.len = 1;

    while (path.len < key->len && key->data[path.len] != '/') {
        path.len++;
    }

    if (path.len >= key->len || key->data[key->len - 1] == '/'
        || memchr(key->data, '\0', key->len)
        || memchr(key->data, 0xff, key->len)
        || (path.len == 1 && path.data[0] == '/'))
    {
        return;
    }

    level = ngx_registry_oxia_level(&path, key);
    require(level > 0);

    for (i = 0; i < 2; i++) {
        ngx_registry_buf_init(&b, 4 * key->len + 8);

        ngx_registry_oxia_range_start(&b, &path, i * level);
        len = b.len;
        ngx_registry_oxia_range_end(&b, &path, i * level);

        require(!b.failed);

        start.data = b.data;
        start.len = len;
        end.data = b.data + len;
        end.len = b.len - len;

        require(ngx_registry_oxia_within(key, &start, &end));
        require(!ngx_registry_oxia_within(&path, &start, &end));

        ngx_registry_buf_free(&b);
    }
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ngx_str_t                bytes;
    ngx_registry_protobuf_t  pb;

    bytes.data = (u_char *) data;
    bytes.len = size;

    if (ngx_registry_protobuf_decode(&pb,
                             &ngx_registry_oxia__namespaces__descriptor, &bytes)
        == NGX_OK)
    {
        assignments(pb.message);
    }

    ngx_registry_protobuf_free(&pb);

    if (ngx_registry_protobuf_decode(&pb,
                                &ngx_registry_oxia__records__descriptor, &bytes)
        == NGX_OK)
    {
        records(pb.message);
    }

    ngx_registry_protobuf_free(&pb);

    ranges(&bytes);

    return 0;
}
