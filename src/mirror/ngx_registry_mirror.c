
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>


/* a key over the limit is known by its start and a hash of the whole */
#define NGX_REGISTRY_KEY_START  128
#define NGX_REGISTRY_KEY_SHORT  (NGX_REGISTRY_KEY_START + 3 + 16 + 1)


/* a member of an entry that is being replaced, by its address */

typedef struct {
    ngx_registry_hash_node_t   node;
    ngx_registry_member_t     *member;    /* NULL if it carries on */
} ngx_registry_former_t;


static void ngx_registry_row_follow(ngx_registry_row_t *row,
    ngx_registry_row_t *other);
static ngx_registry_entry_t *ngx_registry_entry_lookup(
    ngx_registry_mirror_t *mirror, ngx_str_t *key);
static void ngx_registry_key_shorten(ngx_str_t *key, u_char *buf);
static uint64_t ngx_registry_item_digest(ngx_registry_item_t *item);
static ngx_uint_t ngx_registry_entry_renewed(ngx_registry_entry_t *entry,
    ngx_registry_item_t *item);
static void ngx_registry_entry_update(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_registry_member_t *members);
static ngx_registry_entry_t *ngx_registry_entry_create(
    ngx_registry_mirror_t *mirror, ngx_registry_member_t *members);
static ngx_int_t ngx_registry_entry_index(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry);
static void ngx_registry_entry_replace(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_registry_member_t *members);
static ngx_registry_member_t *ngx_registry_entry_survivor(
    ngx_registry_hash_t *old, ngx_registry_row_t *row);
static void ngx_registry_member_renew(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member, ngx_registry_member_t *fresh,
    ngx_uint_t restored);
static void ngx_registry_member_enter(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);


void
ngx_registry_mirror_init(ngx_registry_mirror_t *mirror,
    ngx_registry_policy_t *policy, const ngx_registry_mirror_hooks_t *hooks)
{
    ngx_memzero(mirror, sizeof(ngx_registry_mirror_t));

    mirror->policy = policy;
    mirror->hooks = hooks;
    mirror->budget = NGX_REGISTRY_UNLIMITED;

    ngx_queue_init(&mirror->entries);
    ngx_queue_init(&mirror->touched);
    ngx_queue_init(&mirror->judged);
    ngx_queue_init(&mirror->tallied);
    ngx_queue_init(&mirror->changed);
    ngx_queue_init(&mirror->gone);
    ngx_queue_init(&mirror->contested);
    ngx_queue_init(&mirror->unused);
}


void
ngx_registry_mirror_free(ngx_registry_mirror_t *mirror)
{
    ngx_queue_t  *q, *next;

    for (q = ngx_queue_head(&mirror->entries); q != &mirror->entries; q = next)
    {
        next = ngx_queue_next(q);
        ngx_registry_entry_delete(mirror, ngx_registry_entry_of(q));
    }

    (void) ngx_registry_mirror_give_back(mirror, 1);

    for (q = ngx_queue_head(&mirror->gone); q != &mirror->gone; q = next) {
        next = ngx_queue_next(q);
        ngx_registry_member_free(ngx_registry_member_of(q));
    }

    ngx_registry_names_prune(mirror);
    ngx_registry_expiry_free(mirror);

    ngx_registry_hash_free(&mirror->keys);
    ngx_registry_hash_free(&mirror->groups);
    ngx_registry_hash_free(&mirror->names);
    ngx_registry_hash_free(&mirror->targets);
}


ngx_int_t
ngx_registry_mirror_put(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item, ngx_uint_t flags)
{
    ngx_registry_entry_t  *entry;

    if (ngx_registry_mirror_marker(mirror, item)) {
        (void) ngx_registry_mirror_remove(mirror, &item->key);
        return NGX_OK;
    }

    if (ngx_registry_entry_store(mirror, item, flags, &entry) != NGX_OK) {
        return NGX_ERROR;
    }

    if (mirror->holding == NGX_REGISTRY_HOLD_EMPTY || mirror->nheld == 0) {
        ngx_registry_mirror_release(mirror);
    }

    return NGX_OK;
}


ngx_int_t
ngx_registry_mirror_remove(ngx_registry_mirror_t *mirror, ngx_str_t *key)
{
    ngx_registry_entry_t  *entry;

    entry = ngx_registry_entry_find(mirror, key);

    if (entry == NULL) {
        return NGX_DECLINED;
    }

    if (entry->counted) {
        ngx_registry_entry_miss(mirror, entry);
        ngx_registry_expiry_changed(mirror, entry);

    } else {
        ngx_registry_entry_delete(mirror, entry);
    }

    if (mirror->nheld == 0) {
        ngx_registry_mirror_release(mirror);
    }

    return NGX_OK;
}


ngx_uint_t
ngx_registry_mirror_marker(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item)
{
    ngx_str_t  *path, rest;

    path = &mirror->policy->path;

    if (item->value.len || item->too_large || item->unreadable
        || !ngx_registry_path_covers(path, &item->key))
    {
        return 0;
    }

    rest.data = item->key.data + path->len;
    rest.len = item->key.len - path->len;

    if (rest.len && rest.data[0] == '/') {
        rest.data++;
        rest.len--;
    }

    if (rest.len == 0) {
        return 1;
    }

    /* with "select", so is the node of each service */

    return mirror->policy->select
           && memchr(rest.data, '/', rest.len - 1) == NULL;
}


ngx_int_t
ngx_registry_mirror_adopt(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row)
{
    ngx_str_t               key;
    ngx_registry_row_t     *copy;
    ngx_registry_entry_t   *entry;
    ngx_registry_member_t  *member;

    copy = malloc(ngx_registry_row_size(row));
    if (copy == NULL) {
        return NGX_ERROR;
    }

    ngx_memcpy(copy, row, ngx_registry_row_size(row));

    member = ngx_registry_member_new(mirror, copy);
    if (member == NULL) {
        return NGX_ERROR;
    }

    key = ngx_registry_row_key(copy);
    entry = ngx_registry_entry_find(mirror, &key);

    if (entry) {
        ngx_registry_row_follow(copy, entry->members->row);
        copy->missing = entry->members->row->missing;

        member->next = entry->members;
        entry->members = member;

    } else {
        entry = ngx_registry_entry_create(mirror, member);
        if (entry == NULL) {
            ngx_registry_member_free(member);
            return NGX_ERROR;
        }

        entry->restored = mirror->from_snapshot;
        entry->since = copy->held ? mirror->hold_start : mirror->expiry.start;

        mirror->hold_oldest = mirror->hold_start;
        mirror->nheld += copy->held;
    }

    member->told = !mirror->from_snapshot;
    member->told_reason = copy->reason;
    member->told_state = copy->state;
    member->warned = member->told;

    /* "check_failed" may mean not checked yet, which borrowed ones wait for */

    member->adopted = (copy->reason == NGX_REGISTRY_ADMITTED
                       || copy->reason == NGX_REGISTRY_SUPERSEDED
                       || copy->reason == NGX_REGISTRY_STATIC_DOWN
                       || (copy->reason == NGX_REGISTRY_CHECK_FAILED
                           && mirror->borrowed == NULL));

    /* "max_age" may have changed */

    ngx_registry_age_check(mirror, copy, mirror->now);
    ngx_registry_member_enter(mirror, member);

    if (mirror->expiry.counting) {
        ngx_registry_expiry_set(mirror, entry, copy->lease);
    }

    return NGX_OK;
}


/* the rows of an entry agree in these, and pass them on to the next ones */

static void
ngx_registry_row_follow(ngx_registry_row_t *row, ngx_registry_row_t *other)
{
    row->held = other->held;
    row->lease = other->lease;
}


ngx_int_t
ngx_registry_entry_next(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t **entry)
{
    ngx_queue_t  *q;

    q = mirror->progress.entry ? mirror->progress.entry
                               : ngx_queue_head(&mirror->entries);

    if (q == ngx_queue_sentinel(&mirror->entries)) {
        mirror->progress.entry = NULL;
        return NGX_DONE;
    }

    if (mirror->budget <= 0) {
        mirror->progress.entry = q;
        return NGX_AGAIN;
    }

    mirror->budget--;
    mirror->progress.entry = ngx_queue_next(q);

    *entry = ngx_registry_entry_of(q);

    return NGX_OK;
}


ngx_registry_entry_t *
ngx_registry_entry_find(ngx_registry_mirror_t *mirror, ngx_str_t *key)
{
    ngx_str_t              wanted;
    ngx_registry_entry_t  *entry;
    u_char                 buf[NGX_REGISTRY_MAX_KEY];

    wanted = *key;

    if (wanted.len > NGX_REGISTRY_MAX_KEY) {
        ngx_registry_key_shorten(&wanted, buf);
        return ngx_registry_entry_lookup(mirror, &wanted);
    }

    entry = ngx_registry_entry_lookup(mirror, &wanted);

    if (entry
        || ngx_registry_abridge_key(mirror->policy, &wanted, buf) != NGX_OK)
    {
        return entry;
    }

    return ngx_registry_entry_lookup(mirror, &wanted);
}


static ngx_registry_entry_t *
ngx_registry_entry_lookup(ngx_registry_mirror_t *mirror, ngx_str_t *key)
{
    uint64_t                   hash;
    ngx_str_t                  found;
    ngx_registry_entry_t      *entry;
    ngx_registry_hash_node_t  *node;

    hash = ngx_registry_hash_bytes(key->data, key->len, 0);

    for (node = ngx_registry_hash_first(&mirror->keys, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        entry = ngx_registry_container(node, ngx_registry_entry_t, node);
        found = ngx_registry_row_key(entry->members->row);

        if (ngx_registry_str_eq(&found, key)) {
            return entry;
        }
    }

    return NULL;
}


static void
ngx_registry_key_shorten(ngx_str_t *key, u_char *buf)
{
    uint64_t  hash;

    hash = ngx_registry_hash_bytes(key->data, key->len, 0);

    ngx_memcpy(buf, key->data, NGX_REGISTRY_KEY_START);

    (void) snprintf((char *) buf + NGX_REGISTRY_KEY_START,
                    NGX_REGISTRY_KEY_SHORT - NGX_REGISTRY_KEY_START,
                    "...%016llx", (unsigned long long) hash);

    key->data = buf;
    key->len = NGX_REGISTRY_KEY_SHORT - 1;
}


/* an entry that is stored alive is no longer held */

ngx_int_t
ngx_registry_entry_store(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item, ngx_uint_t flags, ngx_registry_entry_t **stored)
{
    u_char                  buf[NGX_REGISTRY_KEY_SHORT];
    uint64_t                digest;
    ngx_uint_t              renewed;
    ngx_registry_item_t     copy;
    ngx_registry_entry_t   *entry;
    ngx_registry_member_t  *members, *member;

    copy = *item;

    if (copy.key.len > NGX_REGISTRY_MAX_KEY) {
        ngx_registry_key_shorten(&copy.key, buf);
        copy.too_large = 1;
    }

    digest = ngx_registry_item_digest(&copy);
    entry = ngx_registry_entry_find(mirror, &copy.key);

    *stored = entry;

    if (entry && item->overdue
        && ngx_registry_expiry_overdue(mirror, entry, item->guessed) == NGX_OK)
    {
        return NGX_OK;
    }

    if (entry && entry->digest == digest && !entry->members->row->missing) {

        if (!ngx_registry_row_lapsed(entry->members->row)) {
            ngx_registry_entry_hold(mirror, entry, 0);
        }

        return NGX_OK;
    }

    if ((entry == NULL && mirror->nmembers >= NGX_REGISTRY_MAX_MEMBERS)
        || ngx_registry_members_parse(mirror, &copy, flags, &members) != NGX_OK)
    {
        return NGX_ERROR;
    }

    renewed = entry && ngx_registry_entry_renewed(entry, item);

    if (entry) {
        ngx_registry_entry_update(mirror, entry, members);

    } else {
        entry = ngx_registry_entry_create(mirror, members);
        if (entry == NULL) {
            ngx_registry_members_free(members);
            return NGX_ERROR;
        }

        mirror->added++;

        for (member = members; member; member = member->next) {
            ngx_registry_age_observe(mirror, member->row, NULL, 0);
            ngx_registry_member_enter(mirror, member);
        }
    }

    entry->digest = digest;
    entry->lease = item->lease;
    entry->restored = 0;

    ngx_registry_expiry_stored(mirror, entry, renewed);

    *stored = entry;

    return NGX_OK;
}


static uint64_t
ngx_registry_item_digest(ngx_registry_item_t *item)
{
    uint64_t  seed;

    seed = (uint64_t) item->created << 6 | item->unresolved << 5
           | item->beating << 4 | item->unreadable << 3 | item->ephemeral << 2
           | item->expired << 1 | item->too_large;

    seed ^= item->lease << 32 | item->lease >> 32;

    return ngx_registry_hash_bytes(item->value.data, item->value.len, seed) | 1;
}


/* whether the item is another registration under the entry's key */

static ngx_uint_t
ngx_registry_entry_renewed(ngx_registry_entry_t *entry,
    ngx_registry_item_t *item)
{
    ngx_registry_row_t  *row;

    row = entry->members->row;

    return row->missing || row->created != item->created
           || row->leased != (item->ephemeral || item->beating)
           || (entry->lease && item->lease && entry->lease != item->lease);
}


static void
ngx_registry_entry_update(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_registry_member_t *members)
{
    ngx_registry_member_t  *member;

    if (entry->members->row->missing) {
        mirror->added++;

    } else if (entry->digest) {
        mirror->updated++;
    }

    member = members;

    do {
        ngx_registry_row_follow(member->row, entry->members->row);
        member = member->next;
    } while (member);

    /* its key may have come to be abridged, or have ceased to be */

    ngx_registry_hash_remove(&mirror->keys, &entry->node);
    ngx_registry_entry_replace(mirror, entry, members);
    (void) ngx_registry_entry_index(mirror, entry);

    if (!ngx_registry_row_lapsed(entry->members->row)) {
        ngx_registry_entry_hold(mirror, entry, 0);
    }
}


static ngx_registry_entry_t *
ngx_registry_entry_create(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *members)
{
    ngx_registry_entry_t  *entry;

    entry = calloc(1, sizeof(ngx_registry_entry_t));
    if (entry == NULL) {
        return NULL;
    }

    entry->members = members;

    if (ngx_registry_entry_index(mirror, entry) != NGX_OK) {
        ngx_free(entry);
        return NULL;
    }

    ngx_queue_insert_tail(&mirror->entries, &entry->queue);

    return entry;
}


static ngx_int_t
ngx_registry_entry_index(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry)
{
    ngx_str_t  key;

    key = ngx_registry_row_key(entry->members->row);

    return ngx_registry_hash_insert(&mirror->keys, &entry->node,
                                ngx_registry_hash_bytes(key.data, key.len, 0));
}


/* members whose address is still there carry on; the others leave */

static void
ngx_registry_entry_replace(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_registry_member_t *members)
{
    ngx_uint_t              i, n;
    ngx_registry_hash_t     old;
    ngx_registry_former_t  *formers;
    ngx_registry_member_t  *member, *next, *survivor, **link;

    member = entry->members;

    if (member->next == NULL && members->next == NULL
        && ngx_registry_address_equal(member->row, members->row))
    {
        ngx_registry_member_renew(mirror, member, members, entry->restored);
        return;
    }

    for (n = 1; member->next; n++) {
        member = member->next;
    }

    /* without memory for the index, nobody survives, which is still right */

    ngx_memzero(&old, sizeof(ngx_registry_hash_t));

    formers = malloc(n * sizeof(ngx_registry_former_t));
    n = 0;

    for (member = entry->members; member; member = member->next) {

        if (formers == NULL) {
            ngx_registry_member_retire(mirror, member);
            continue;
        }

        formers[n].member = member;

        (void) ngx_registry_hash_insert(&old, &formers[n++].node,
                                        ngx_registry_address_hash(member->row));
    }

    link = &entry->members;

    for (member = members; member; member = next) {
        next = member->next;
        survivor = ngx_registry_entry_survivor(&old, member->row);

        if (survivor) {
            ngx_registry_member_renew(mirror, survivor, member,
                                      entry->restored);
            *link = survivor;

        } else {
            ngx_registry_age_observe(mirror, member->row, NULL, 0);
            ngx_registry_member_enter(mirror, member);
            *link = member;
        }

        link = &(*link)->next;
    }

    *link = NULL;

    for (i = 0; i < n; i++) {
        if (formers[i].member) {
            ngx_registry_member_retire(mirror, formers[i].member);
        }
    }

    ngx_registry_hash_free(&old);
    ngx_free(formers);
}


static ngx_registry_member_t *
ngx_registry_entry_survivor(ngx_registry_hash_t *old, ngx_registry_row_t *row)
{
    ngx_registry_former_t     *former;
    ngx_registry_member_t     *member;
    ngx_registry_hash_node_t  *node;

    for (node = ngx_registry_hash_first(old, ngx_registry_address_hash(row));
         node;
         node = ngx_registry_hash_next(node))
    {
        former = ngx_registry_container(node, ngx_registry_former_t, node);
        member = former->member;

        if (ngx_registry_address_equal(member->row, row)) {
            ngx_registry_hash_remove(old, node);
            former->member = NULL;
            return member;
        }
    }

    return NULL;
}


/* gives the member the row of "fresh", which is freed */

static void
ngx_registry_member_renew(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member, ngx_registry_member_t *fresh,
    ngx_uint_t restored)
{
    ngx_registry_row_t  *old, *row;

    old = member->row;
    row = fresh->row;

    ngx_registry_age_observe(mirror, row, old, restored);

    row->reason = old->reason;
    row->failing = old->failing;
    row->since = old->since;

    /* the key was created anew: this is not the server that had it before */

    if (row->created != old->created && mirror->listed) {
        row->since = mirror->now;
    }

    member->row = row;
    member->replaced = 0;
    fresh->row = old;

    ngx_registry_member_free(fresh);
    ngx_registry_member_touch(mirror, member);
}


static void
ngx_registry_member_enter(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    mirror->nmembers++;

    ngx_registry_member_touch(mirror, member);
}


void
ngx_registry_entry_delete(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry)
{
    ngx_registry_member_t  *member;

    mirror->nheld -= entry->members->row->held;
    mirror->removed += !entry->members->row->missing;

    for (member = entry->members; member; member = member->next) {
        ngx_registry_member_retire(mirror, member);
    }

    ngx_registry_hash_remove(&mirror->keys, &entry->node);
    ngx_queue_remove(&entry->queue);

    ngx_free(entry);
}
