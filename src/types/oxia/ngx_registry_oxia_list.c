
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/oxia/ngx_registry_oxia.h>


/*
 * A listing asks each shard for the keys below a path, and ends once they are
 * all read.  In the natural order one range has them.  If that is empty, the
 * order may be the hierarchical one, which has a range for each level.  The
 * levels that are usual are simply listed.  For the others, a probe asks for
 * the first key at or after each range's start, which also shows how deep the
 * shard's keys go.
 *
 * A probe that shows no key may not have been understood.  One range then
 * sweeps all the deeper levels, and it is empty if the probe was right.
 */


#define NGX_REGISTRY_OXIA_PROBES     8      /* levels in one call */
#define NGX_REGISTRY_OXIA_CEILING    2      /* a kind of comparison */

#define NGX_REGISTRY_OXIA_MAX_BOUND  (4 * NGX_REGISTRY_MAX_KEY)

#define ngx_registry_oxia_walk_path(walk)  (&(walk)->listing->feed->feed->path)


static void ngx_registry_oxia_want(ngx_registry_oxia_t *oxia,
    ngx_registry_oxia_feed_t *ef);
static void ngx_registry_oxia_list_begin(ngx_registry_oxia_t *oxia,
    ngx_uint_t slot);
static ngx_uint_t ngx_registry_oxia_list_whole(ngx_registry_oxia_t *oxia,
    ngx_uint_t slot);
static void ngx_registry_oxia_list_end(ngx_registry_oxia_t *oxia,
    ngx_registry_oxia_listing_t *ls);
static void ngx_registry_oxia_list_stop(ngx_registry_oxia_t *oxia,
    ngx_registry_oxia_listing_t *ls);
static void ngx_registry_oxia_walk(ngx_registry_oxia_walk_t *walk);
static void ngx_registry_oxia_walk_range(ngx_registry_oxia_walk_t *walk);
static void ngx_registry_oxia_walk_keys(ngx_registry_grpc_call_t *call,
    void *message);
static void ngx_registry_oxia_walk_records(ngx_registry_grpc_call_t *call,
    void *message);
static void ngx_registry_oxia_walk_key(ngx_registry_oxia_walk_t *walk,
    ProtobufCBinaryData *name);
static void ngx_registry_oxia_walk_listed(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);
static void ngx_registry_oxia_walk_probe(ngx_registry_oxia_walk_t *walk);
static void ngx_registry_oxia_walk_firsts(ngx_registry_grpc_call_t *call,
    void *message);
static void ngx_registry_oxia_walk_probed(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);
static void ngx_registry_oxia_walk_call(ngx_registry_oxia_walk_t *walk,
    ngx_registry_grpc_options_t *options, ngx_registry_buf_t *bounds);
static ngx_str_t ngx_registry_oxia_shown(ngx_str_t *name, u_char *buf);


void
ngx_registry_oxia_list(ngx_registry_oxia_feed_t *ef)
{
    ngx_registry_oxia_want(ef->feed->link->data, ef);
    ngx_registry_oxia_list_advance(ef->feed->link->data);
}


void
ngx_registry_oxia_list_again(ngx_registry_oxia_t *oxia)
{
    ngx_queue_t               *q;
    ngx_registry_oxia_feed_t  *ef;

    ngx_registry_queue_each(q, &oxia->feeds) {
        ef = ngx_queue_data(q, ngx_registry_oxia_feed_t, queue);

        oxia->stale += !ef->stale;
        ef->stale = 1;

        ngx_registry_oxia_want(oxia, ef);
    }
}


/* a feed that is being followed goes on until its turn comes */

static void
ngx_registry_oxia_want(ngx_registry_oxia_t *oxia, ngx_registry_oxia_feed_t *ef)
{
    if (ef->listing) {
        ngx_registry_oxia_list_stop(oxia, ef->listing);
    }

    if (!ef->wanted) {
        ef->wanted = 1;
        ngx_queue_insert_tail(&oxia->wanted, &ef->wanted_queue);
    }
}


void
ngx_registry_oxia_list_advance(ngx_registry_oxia_t *oxia)
{
    ngx_uint_t                    i;
    ngx_registry_oxia_listing_t  *ls;

    for (i = 0; i < NGX_REGISTRY_OXIA_LISTINGS && oxia->behind == 0; i++) {
        ls = &oxia->listings[i];

        if (ls->feed && ngx_registry_oxia_list_whole(oxia, i)) {
            ngx_registry_oxia_list_end(oxia, ls);
        }

        if (ls->feed == NULL && !ngx_queue_empty(&oxia->wanted)) {
            ngx_registry_oxia_list_begin(oxia, i);
        }
    }
}


static void
ngx_registry_oxia_list_begin(ngx_registry_oxia_t *oxia, ngx_uint_t slot)
{
    ngx_queue_t                  *q;
    ngx_registry_oxia_feed_t     *ef;
    ngx_registry_oxia_walk_t     *walk;
    ngx_registry_oxia_listing_t  *ls;

    q = ngx_queue_head(&oxia->wanted);
    ngx_queue_remove(q);

    ef = ngx_queue_data(q, ngx_registry_oxia_feed_t, wanted_queue);
    ls = &oxia->listings[slot];

    ef->wanted = 0;
    ef->listing = ls;
    ls->feed = ef;

    ngx_registry_buf_init(&ls->gone, NGX_REGISTRY_OXIA_MAX_KEYS);
    ngx_registry_feed_list_begin(ef->feed);

    ngx_registry_queue_each(q, &oxia->shards) {
        walk = &ngx_registry_oxia_shard_at(q)->walks[slot];

        ngx_memzero(walk, sizeof(ngx_registry_oxia_walk_t));

        walk->shard = ngx_registry_oxia_shard_at(q);
        walk->listing = ls;

        /* the natural range, the children, and with "select" theirs */

        walk->levels = ef->feed->nested ? 0x7 : 0x3;
        walk->deeper = ef->feed->nested ? 3 : 2;

        ngx_registry_oxia_mark(walk->shard, &ef->feed->path, 0);
        ngx_registry_oxia_read(walk->shard);
        ngx_registry_oxia_walk(walk);
    }
}


static ngx_uint_t
ngx_registry_oxia_list_whole(ngx_registry_oxia_t *oxia, ngx_uint_t slot)
{
    ngx_queue_t                *q;
    ngx_registry_oxia_shard_t  *shard;

    ngx_registry_queue_each(q, &oxia->shards) {
        shard = ngx_registry_oxia_shard_at(q);

        if (shard->walks[slot].goal == 0
            || shard->settled < shard->walks[slot].goal)
        {
            return 0;
        }
    }

    return 1;
}


/* a listing cannot take an item back, so deletions follow it as events */

static void
ngx_registry_oxia_list_end(ngx_registry_oxia_t *oxia,
    ngx_registry_oxia_listing_t *ls)
{
    size_t                     at;
    u_char                     buf[NGX_REGISTRY_LONG_KEY];
    ngx_str_t                  name;
    ngx_registry_oxia_feed_t  *ef;

    ef = ls->feed;

    if (ls->gone.failed) {
        ngx_registry_feed_failed(ef->feed, "out of memory");
        ngx_registry_oxia_list_stop(oxia, ls);
        return;
    }

    ngx_registry_feed_list_end(ef->feed);

    at = 0;

    while (at < ls->gone.len) {
        ngx_memcpy(&name.len, ls->gone.data + at, sizeof(size_t));

        name.data = ls->gone.data + at + sizeof(size_t);
        at += sizeof(size_t) + name.len;

        if (ngx_registry_oxia_holder(oxia, &name) == NULL) {
            name = ngx_registry_oxia_shown(&name, buf);
            ngx_registry_feed_remove(ef->feed, &name, NULL);
        }
    }

    if (ef->stale) {
        ef->stale = 0;

        if (--oxia->stale == 0) {
            oxia->troubled = 0;
        }
    }

    ngx_registry_oxia_list_stop(oxia, ls);
}


static void
ngx_registry_oxia_list_stop(ngx_registry_oxia_t *oxia,
    ngx_registry_oxia_listing_t *ls)
{
    ngx_queue_t  *q;

    ngx_registry_queue_each(q, &oxia->shards) {
        ngx_registry_grpc_cancel(
              &ngx_registry_oxia_shard_at(q)->walks[ls - oxia->listings].call);
    }

    ngx_registry_buf_free(&ls->gone);

    ls->feed->listing = NULL;
    ls->feed = NULL;
}


void
ngx_registry_oxia_list_close(ngx_registry_oxia_t *oxia)
{
    ngx_uint_t  i;

    for (i = 0; i < NGX_REGISTRY_OXIA_LISTINGS; i++) {
        if (oxia->listings[i].feed) {
            ngx_registry_oxia_list_stop(oxia, &oxia->listings[i]);
        }
    }
}


static void
ngx_registry_oxia_walk(ngx_registry_oxia_walk_t *walk)
{
    walk->answers = 0;

    if (walk->levels) {

        while (!(walk->levels & 1)) {
            walk->levels >>= 1;
            walk->level++;
        }

        ngx_registry_oxia_walk_range(walk);
        return;
    }

    /* a key that lies deeper is too long to be a member */

    if (walk->deeper && walk->deeper <= NGX_REGISTRY_MAX_KEY) {
        ngx_registry_oxia_walk_probe(walk);
        return;
    }

    walk->goal = walk->shard->queued;

    ngx_registry_oxia_list_advance(walk->shard->oxia);
}


static void
ngx_registry_oxia_walk_range(ngx_registry_oxia_walk_t *walk)
{
    ngx_str_t                      *path;
    ngx_registry_buf_t              bounds;
    ngx_registry_grpc_options_t     options;
    NgxRegistryOxia__RangeRequest   request;

    path = ngx_registry_oxia_walk_path(walk);

    ngx_registry_oxia__range_request__init(&request);
    ngx_registry_buf_init(&bounds, 2 * NGX_REGISTRY_OXIA_MAX_BOUND);

    ngx_registry_oxia_range_start(&bounds, path, walk->level);
    request.start.len = bounds.len;

    ngx_registry_oxia_range_end(&bounds, path,
                            walk->sweeps ? NGX_REGISTRY_MAX_KEY : walk->level);

    if (!bounds.failed) {
        request.start.data = bounds.data;
        request.end.data = bounds.data + request.start.len;
        request.end.len = bounds.len - request.start.len;
    }

    request.shard = walk->shard->id;

    if (walk->scans) {
        ngx_registry_oxia_options(&options,
                                NGX_REGISTRY_OXIA_SERVICE "RangeScan",
                                &request.base,
                                &ngx_registry_oxia__records__descriptor, walk);
        options.message = ngx_registry_oxia_walk_records;

    } else {
        ngx_registry_oxia_options(&options, NGX_REGISTRY_OXIA_SERVICE "List",
                                  &request.base,
                                  &ngx_registry_oxia__keys__descriptor, walk);
        options.message = ngx_registry_oxia_walk_keys;
    }

    options.done = ngx_registry_oxia_walk_listed;

    ngx_registry_oxia_walk_call(walk, &options, &bounds);
}


static void
ngx_registry_oxia_walk_keys(ngx_registry_grpc_call_t *call, void *message)
{
    ngx_registry_oxia_walk_t  *walk = call->data;
    NgxRegistryOxia__Keys     *reply = message;

    size_t  i;

    for (i = 0; i < reply->n_keys; i++) {
        ngx_registry_oxia_walk_key(walk, &reply->keys[i]);
    }

    ngx_registry_oxia_read(walk->shard);
}


/* the values are not used, since they could overtake a newer read's */

static void
ngx_registry_oxia_walk_records(ngx_registry_grpc_call_t *call, void *message)
{
    ngx_registry_oxia_walk_t  *walk = call->data;
    NgxRegistryOxia__Records  *reply = message;

    size_t  i;

    for (i = 0; i < reply->n_records; i++) {
        ngx_registry_oxia_walk_key(walk, &reply->records[i]->key);
    }

    ngx_registry_oxia_read(walk->shard);
}


static void
ngx_registry_oxia_walk_key(ngx_registry_oxia_walk_t *walk,
    ProtobufCBinaryData *name)
{
    ngx_str_t  key;

    key = ngx_registry_protobuf_str(name);

    if (ngx_registry_path_covers(ngx_registry_oxia_walk_path(walk), &key)) {
        ngx_registry_oxia_mark(walk->shard, &key, 0);
        walk->answers++;
    }
}


static void
ngx_registry_oxia_walk_listed(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_oxia_walk_t  *walk = call->data;

    if (status->code == NGX_REGISTRY_GRPC_UNIMPLEMENTED && !walk->scans) {
        walk->scans = 1;
        ngx_registry_oxia_walk(walk);
        return;
    }

    if (status->code != NGX_REGISTRY_GRPC_OK) {
        ngx_registry_oxia_shard_failed(walk->shard, status->code,
                                       status->cause);
        return;
    }

    walk->levels &= ~(ngx_uint_t) 1;

    if (walk->level == 0 && walk->answers) {
        walk->levels = 0;
        walk->deeper = 0;
    }

    ngx_registry_oxia_walk(walk);
}


static void
ngx_registry_oxia_walk_probe(ngx_registry_oxia_walk_t *walk)
{
    size_t                         at;
    ngx_uint_t                     i;
    ngx_registry_buf_t             bounds;
    NgxRegistryOxia__Get           gets[NGX_REGISTRY_OXIA_PROBES];
    NgxRegistryOxia__Get          *pointers[NGX_REGISTRY_OXIA_PROBES];
    ngx_registry_grpc_options_t    options;
    NgxRegistryOxia__ReadRequest   request;

    walk->level = walk->deeper;
    walk->deeper = 0;
    walk->found = 0;

    ngx_registry_buf_init(&bounds, NGX_REGISTRY_OXIA_PROBES
                                   * NGX_REGISTRY_OXIA_MAX_BOUND);

    for (i = 0; i < NGX_REGISTRY_OXIA_PROBES; i++) {
        at = bounds.len;

        ngx_registry_oxia_range_start(&bounds,
                                      ngx_registry_oxia_walk_path(walk),
                                      walk->level + i);
        ngx_registry_oxia__get__init(&gets[i]);

        gets[i].key.len = bounds.len - at;
        gets[i].comparison = NGX_REGISTRY_OXIA_CEILING;
        pointers[i] = &gets[i];
    }

    for (at = 0, i = 0; i < NGX_REGISTRY_OXIA_PROBES && !bounds.failed; i++) {
        gets[i].key.data = bounds.data + at;
        at += gets[i].key.len;
    }

    ngx_registry_oxia__read_request__init(&request);

    request.shard = walk->shard->id;
    request.gets = pointers;
    request.n_gets = NGX_REGISTRY_OXIA_PROBES;

    ngx_registry_oxia_options(&options, NGX_REGISTRY_OXIA_SERVICE "Read",
                              &request.base,
                              &ngx_registry_oxia__records__descriptor, walk);

    options.message = ngx_registry_oxia_walk_firsts;
    options.done = ngx_registry_oxia_walk_probed;

    ngx_registry_oxia_walk_call(walk, &options, &bounds);
}


static void
ngx_registry_oxia_walk_firsts(ngx_registry_grpc_call_t *call, void *message)
{
    ngx_registry_oxia_walk_t  *walk = call->data;
    NgxRegistryOxia__Records  *reply = message;

    size_t       i;
    ngx_str_t    key, *path;
    ngx_uint_t   n, asked, level;

    path = ngx_registry_oxia_walk_path(walk);

    /* a key that was too long to see may hide others, at its level or deeper */

    if (ngx_registry_grpc_skipped(call)
        && walk->answers < NGX_REGISTRY_OXIA_PROBES)
    {
        walk->levels |= (ngx_uint_t) 1 << walk->answers++;
        walk->found = 1;

        if (walk->answers == NGX_REGISTRY_OXIA_PROBES) {
            walk->deeper = walk->level + walk->answers;
        }
    }

    for (i = 0; i < reply->n_records; i++) {
        key = ngx_registry_protobuf_str(&reply->records[i]->key);

        walk->found |= (key.len && reply->records[i]->status
                                   == NGX_REGISTRY_OXIA_OK);

        n = walk->answers++;
        asked = walk->level + n;
        level = ngx_registry_oxia_level(path, &key);

        /* a shallower key ends the shard, or shows the natural order */

        if (n >= NGX_REGISTRY_OXIA_PROBES || level < asked) {
            continue;
        }

        if (level == asked && ngx_registry_path_covers(path, &key)) {
            walk->levels |= (ngx_uint_t) 1 << n;
        }

        if (n == NGX_REGISTRY_OXIA_PROBES - 1) {
            walk->deeper = ngx_max(level, asked + 1);
        }
    }
}


static void
ngx_registry_oxia_walk_probed(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_oxia_walk_t  *walk = call->data;

    if (status->code == NGX_REGISTRY_GRPC_UNIMPLEMENTED
        || status->code == NGX_REGISTRY_GRPC_INVALID_ARGUMENT
        || status->code == NGX_REGISTRY_GRPC_UNKNOWN
        || (status->code == NGX_REGISTRY_GRPC_OK && !walk->found))
    {
        walk->sweeps = 1;
        walk->levels = 1;
        walk->deeper = 0;

        ngx_registry_oxia_walk(walk);

    } else if (status->code != NGX_REGISTRY_GRPC_OK) {
        ngx_registry_oxia_shard_failed(walk->shard, status->code,
                                       status->cause);

    } else if (walk->answers != NGX_REGISTRY_OXIA_PROBES) {
        ngx_registry_link_failed(walk->shard->oxia->link,
                                 "the reply to a read is not Oxia's");

    } else {
        ngx_registry_oxia_walk(walk);
    }
}


/* frees the bounds */

static void
ngx_registry_oxia_walk_call(ngx_registry_oxia_walk_t *walk,
    ngx_registry_grpc_options_t *options, ngx_registry_buf_t *bounds)
{
    ngx_registry_link_t  *link;

    link = walk->shard->oxia->link;

    options->idle_timeout = link->registry->session_timeout;

    if (bounds->failed) {
        ngx_registry_link_failed(link, "out of memory");

    } else {
        ngx_registry_oxia_call(&walk->shard->leader->client, &walk->call,
                               options);
    }

    ngx_registry_buf_free(bounds);
}


void
ngx_registry_oxia_report(ngx_registry_oxia_t *oxia, ngx_str_t *name,
    ngx_registry_item_t *item)
{
    u_char                     buf[NGX_REGISTRY_LONG_KEY];
    ngx_registry_item_t        entry;
    ngx_registry_oxia_feed_t  *ef;

    if (item) {
        entry = *item;
    }

    entry.key = ngx_registry_oxia_shown(name, buf);

    for (ef = ngx_registry_oxia_covering(oxia, name, NULL);
         ef;
         ef = ngx_registry_oxia_covering(oxia, name, ef))
    {
        if (ef->listing && item) {
            ngx_registry_feed_list_item(ef->feed, &entry);

        } else if (ef->listing) {
            (void) ngx_registry_buf_append(&ef->listing->gone, &name->len,
                                           sizeof(size_t));
            (void) ngx_registry_buf_append(&ef->listing->gone, name->data,
                                           name->len);

        } else if (item) {
            ngx_registry_feed_put(ef->feed, &entry);

        } else {
            ngx_registry_feed_remove(ef->feed, &entry.key, NULL);
        }
    }
}


static ngx_str_t
ngx_registry_oxia_shown(ngx_str_t *name, u_char *buf)
{
    ngx_str_t  key;

    key = *name;

    if (key.len > NGX_REGISTRY_KEY_HEAD) {
        ngx_registry_long_key(buf, key.data, key.len);

        key.data = buf;
        key.len = NGX_REGISTRY_LONG_KEY;
    }

    return key;
}
