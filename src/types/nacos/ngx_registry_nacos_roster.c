
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <types/nacos/ngx_registry_nacos_roster.h>


#define NGX_REGISTRY_NACOS_ROSTER_BYTES  (512 * 1024 * 1024)


typedef struct {
    ngx_registry_hash_node_t   node;
    ngx_registry_item_t        item;
    uint64_t                   digest;
    ngx_uint_t                 changed;    /* unsigned  changed:1; */
} ngx_registry_nacos_entry_t;


#define ngx_registry_nacos_entries(roster)                                    \
    ((ngx_registry_nacos_entry_t *) (roster)->entries.data)

#define ngx_registry_nacos_count(roster)                                      \
    ((roster)->entries.len / sizeof(ngx_registry_nacos_entry_t))


static void ngx_registry_nacos_roster_point(
    ngx_registry_nacos_roster_t *roster);
static ngx_int_t ngx_registry_nacos_roster_index(
    ngx_registry_nacos_roster_t *roster, ngx_registry_hash_t *index);
static ngx_registry_nacos_entry_t *ngx_registry_nacos_roster_find(
    ngx_registry_hash_t *index, ngx_registry_nacos_entry_t *wanted);


void
ngx_registry_nacos_roster_init(ngx_registry_nacos_roster_t *roster)
{
    ngx_registry_buf_init(&roster->entries, NGX_REGISTRY_NACOS_ROSTER_BYTES);
    ngx_registry_buf_init(&roster->keys, NGX_REGISTRY_NACOS_ROSTER_BYTES);
    ngx_registry_buf_init(&roster->values, NGX_REGISTRY_NACOS_ROSTER_BYTES);
}


void
ngx_registry_nacos_roster_free(ngx_registry_nacos_roster_t *roster)
{
    ngx_registry_buf_free(&roster->entries);
    ngx_registry_buf_free(&roster->keys);
    ngx_registry_buf_free(&roster->values);
}


ngx_int_t
ngx_registry_nacos_roster_add(void *data, ngx_registry_item_t *item)
{
    ngx_registry_nacos_roster_t  *roster = data;

    ngx_registry_nacos_entry_t  entry;

    ngx_memzero(&entry, sizeof(ngx_registry_nacos_entry_t));

    entry.item = *item;
    entry.digest = ngx_registry_hash_bytes(item->value.data, item->value.len,
                                           item->ephemeral << 1
                                           | item->overdue);

    if (ngx_registry_buf_append(&roster->keys, item->key.data, item->key.len)
        != NGX_OK
        || ngx_registry_buf_append(&roster->values, item->value.data,
                                   item->value.len)
           != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_registry_buf_append(&roster->entries, &entry, sizeof(entry));
}


/* points the items at their bytes, which no longer move */

static void
ngx_registry_nacos_roster_point(ngx_registry_nacos_roster_t *roster)
{
    u_char               *key, *value;
    ngx_uint_t            i;
    ngx_registry_item_t  *item;

    key = roster->keys.data;
    value = roster->values.data;

    for (i = 0; i < ngx_registry_nacos_count(roster); i++) {
        item = &ngx_registry_nacos_entries(roster)[i].item;

        item->key.data = key;
        key += item->key.len;

        item->value.data = value;

        if (value) {
            value += item->value.len;

        } else {
            item->value.len = 0;
        }
    }
}


void
ngx_registry_nacos_roster_each(ngx_registry_nacos_roster_t *roster,
    ngx_registry_nacos_change_pt handler, void *data)
{
    ngx_uint_t  i;

    ngx_registry_nacos_roster_point(roster);

    for (i = 0; i < ngx_registry_nacos_count(roster); i++) {
        handler(data, &ngx_registry_nacos_entries(roster)[i].item, 0);
    }
}


ngx_int_t
ngx_registry_nacos_roster_diff(ngx_registry_nacos_roster_t *before,
    ngx_registry_nacos_roster_t *after, ngx_registry_nacos_change_pt handler,
    void *data)
{
    ngx_int_t                    rc;
    ngx_uint_t                   i;
    ngx_registry_hash_t          old, new;
    ngx_registry_nacos_entry_t  *entry, *former;

    ngx_memzero(&old, sizeof(ngx_registry_hash_t));
    ngx_memzero(&new, sizeof(ngx_registry_hash_t));

    rc = ngx_registry_nacos_roster_index(before, &old);

    if (rc == NGX_OK) {
        rc = ngx_registry_nacos_roster_index(after, &new);
    }

    for (i = 0; rc == NGX_OK && i < ngx_registry_nacos_count(after); i++) {
        entry = &ngx_registry_nacos_entries(after)[i];

        if (!entry->changed) {
            continue;
        }

        former = ngx_registry_nacos_roster_find(&old, entry);

        if (former) {
            former->changed = 0;
        }

        if (former == NULL || former->digest != entry->digest) {
            handler(data, &entry->item, 0);
        }
    }

    for (i = 0; rc == NGX_OK && i < ngx_registry_nacos_count(before); i++) {
        former = &ngx_registry_nacos_entries(before)[i];

        if (former->changed) {
            handler(data, &former->item, 1);
        }
    }

    ngx_registry_hash_free(&old);
    ngx_registry_hash_free(&new);

    return rc;
}


/* takes the last entry of each key, and marks it as changed */

static ngx_int_t
ngx_registry_nacos_roster_index(ngx_registry_nacos_roster_t *roster,
    ngx_registry_hash_t *index)
{
    ngx_uint_t                   i;
    ngx_registry_nacos_entry_t  *entry;

    ngx_registry_nacos_roster_point(roster);

    for (i = ngx_registry_nacos_count(roster); i > 0; i--) {
        entry = &ngx_registry_nacos_entries(roster)[i - 1];

        entry->node.hash = ngx_registry_hash_bytes(entry->item.key.data,
                                                   entry->item.key.len, 0);

        entry->changed = (ngx_registry_nacos_roster_find(index, entry) == NULL);

        if (entry->changed
            && ngx_registry_hash_insert(index, &entry->node, entry->node.hash)
               != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static ngx_registry_nacos_entry_t *
ngx_registry_nacos_roster_find(ngx_registry_hash_t *index,
    ngx_registry_nacos_entry_t *wanted)
{
    ngx_registry_hash_node_t    *node;
    ngx_registry_nacos_entry_t  *entry;

    for (node = ngx_registry_hash_first(index, wanted->node.hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        entry = ngx_registry_container(node, ngx_registry_nacos_entry_t, node);

        if (ngx_registry_str_eq(&entry->item.key, &wanted->item.key)) {
            return entry;
        }
    }

    return NULL;
}
