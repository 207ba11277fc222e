
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_OXIA_H_INCLUDED_
#define _NGX_REGISTRY_OXIA_H_INCLUDED_


#include <mirror/ngx_registry_mirror.h>
#include <types/oxia/ngx_registry_oxia_client.h>


/*
 * Notifications carry no values, and listings no offset.  So both only name
 * keys, and whatever is reported comes from a later read of the key.  A shard
 * has one read at a time, so no answer overtakes a newer one.
 */


#define NGX_REGISTRY_OXIA_LISTINGS  4      /* at a time */
#define NGX_REGISTRY_OXIA_BATCH     1000   /* keys in one read */

/* of all the keys below the watched paths */
#define NGX_REGISTRY_OXIA_MAX_KEYS  (512 * 1024 * 1024)


typedef struct ngx_registry_oxia_s          ngx_registry_oxia_t;
typedef struct ngx_registry_oxia_shard_s    ngx_registry_oxia_shard_t;
typedef struct ngx_registry_oxia_listing_s  ngx_registry_oxia_listing_t;


typedef struct {
    ngx_registry_feed_t           *feed;       /* NULL until it is subscribed */
    ngx_registry_oxia_listing_t   *listing;
    ngx_registry_hash_node_t       node;       /* by its path */
    ngx_queue_t                    queue;
    ngx_queue_t                    wanted_queue;

    unsigned                       wanted:1;   /* waits for a listing */
    unsigned                       stale:1;    /* it may have missed events */
} ngx_registry_oxia_feed_t;


struct ngx_registry_oxia_listing_s {
    ngx_registry_oxia_feed_t      *feed;       /* NULL: it is idle */

    /* the keys that were deleted meanwhile, each after its length */
    ngx_registry_buf_t             gone;
};


/* one shard's part in a listing */

typedef struct {
    ngx_registry_grpc_call_t       call;
    ngx_registry_oxia_shard_t     *shard;
    ngx_registry_oxia_listing_t   *listing;

    /* a bit for "level", and for each after it that is still to be listed */
    ngx_uint_t                     level;
    ngx_uint_t                     levels;

    ngx_uint_t                     deeper;     /* the next to probe, or 0 */
    ngx_uint_t                     answers;    /* to the call under way */

    /* it is over when the shard has read so many keys; 0 while it goes on */
    uint64_t                       goal;

    unsigned                       found:1;    /* the probe has shown a key */
    unsigned                       sweeps:1;   /* all levels from "level" on */
    unsigned                       scans:1;    /* the server has no "List" */
} ngx_registry_oxia_walk_t;


/* a key below a watched path, which exists or is to be read */

typedef struct {
    ngx_registry_hash_node_t       node;
    ngx_queue_t                    queue;      /* in "dirty" or in "clean" */
    ngx_str_t                      name;

    unsigned                       dirty:1;
    unsigned                       present:1;  /* at its last read */
    unsigned                       noted:1;    /* a notification named it */
} ngx_registry_oxia_key_t;


typedef struct {
    ngx_registry_oxia_client_t     client;
    ngx_queue_t                    queue;
    ngx_uint_t                     shards;
} ngx_registry_oxia_leader_t;


struct ngx_registry_oxia_shard_s {
    ngx_registry_oxia_t           *oxia;
    ngx_queue_t                    queue;      /* in the order of the ids */
    int64_t                        id;
    ngx_registry_oxia_leader_t    *leader;     /* NULL while it has none */

    ngx_registry_grpc_call_t       stream;
    ngx_registry_oxia_walk_t       walks[NGX_REGISTRY_OXIA_LISTINGS];

    ngx_registry_hash_t            keys;
    ngx_queue_t                    clean;
    ngx_queue_t                    dirty;

    /* how many keys have ever been queued for a read, and how many were read */
    uint64_t                       queued;
    uint64_t                       settled;

    /*
     * The keys of the read under way.  Those whose records were too large move
     * to the front, and are then read "bare", without their values.
     */
    ngx_registry_grpc_call_t       read;
    ngx_registry_oxia_key_t      **batch;
    ngx_uint_t                     size;
    ngx_uint_t                     next;
    ngx_uint_t                     large;
    uint64_t                       taken;      /* "settled" once that is over */

    unsigned                       bare:1;
    unsigned                       following:1;
    unsigned                       pinged:1;
};


struct ngx_registry_oxia_s {
    ngx_registry_link_t           *link;

    ngx_registry_oxia_client_t     seed;       /* link->server */
    ngx_registry_grpc_call_t       assignments;
    ngx_registry_grpc_call_t       ping;

    ngx_queue_t                    leaders;
    ngx_queue_t                    shards;
    ngx_uint_t                     behind;     /* shards not followed */
    ngx_uint_t                     unanswered; /* the seed and shards, pinged */
    size_t                         key_bytes;

    ngx_event_t                    retry;
    ngx_msec_t                     troubled;   /* since when, or 0 */

    ngx_queue_t                    feeds;
    ngx_registry_hash_t            paths;
    size_t                         longest;
    ngx_queue_t                    wanted;
    ngx_uint_t                     stale;
    ngx_registry_oxia_listing_t    listings[NGX_REGISTRY_OXIA_LISTINGS];
};


#define ngx_registry_oxia_shard_at(q)                                         \
    (ngx_queue_data(q, ngx_registry_oxia_shard_t, queue))


/* the seed or a shard has answered a ping */
void ngx_registry_oxia_answered(ngx_registry_oxia_t *oxia);

/* the feed after "ef", or the first, among those that cover the key */
ngx_registry_oxia_feed_t *ngx_registry_oxia_covering(ngx_registry_oxia_t *oxia,
    ngx_str_t *key, ngx_registry_oxia_feed_t *ef);


void ngx_registry_oxia_shards_start(ngx_registry_oxia_t *oxia);
void ngx_registry_oxia_shards_close(ngx_registry_oxia_t *oxia);

/* ends the shard's calls; it is followed anew, or else the link fails */
void ngx_registry_oxia_shard_failed(ngx_registry_oxia_shard_t *shard,
    ngx_int_t code, const char *cause);


/* these queue keys for ngx_registry_oxia_read(); a failure fails the link */
void ngx_registry_oxia_mark(ngx_registry_oxia_shard_t *shard, ngx_str_t *name,
    ngx_uint_t noted);
void ngx_registry_oxia_mark_range(ngx_registry_oxia_shard_t *shard,
    ngx_str_t *start, ngx_str_t *end);

/* reads what is queued, or answers a ping, unless a read is under way */
void ngx_registry_oxia_read(ngx_registry_oxia_shard_t *shard);

/* where the key was present at its last read, or NULL */
ngx_registry_oxia_shard_t *ngx_registry_oxia_holder(ngx_registry_oxia_t *oxia,
    ngx_str_t *name);

void ngx_registry_oxia_forget(ngx_registry_oxia_shard_t *shard);


void ngx_registry_oxia_list(ngx_registry_oxia_feed_t *ef);

/* events may have been lost: lists every feed again, once that is possible */
void ngx_registry_oxia_list_again(ngx_registry_oxia_t *oxia);

/* ends the listings that are whole, and begins those that have their turn */
void ngx_registry_oxia_list_advance(ngx_registry_oxia_t *oxia);

/* gives the outcome of a read to the feeds; without an item, the key is gone */
void ngx_registry_oxia_report(ngx_registry_oxia_t *oxia, ngx_str_t *name,
    ngx_registry_item_t *item);

void ngx_registry_oxia_list_close(ngx_registry_oxia_t *oxia);


extern const ngx_registry_publisher_ops_t  ngx_registry_oxia_publisher;


#endif /* _NGX_REGISTRY_OXIA_H_INCLUDED_ */
