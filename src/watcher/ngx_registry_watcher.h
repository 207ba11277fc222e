
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_WATCHER_H_INCLUDED_
#define _NGX_REGISTRY_WATCHER_H_INCLUDED_


#include <mirror/ngx_registry_mirror.h>
#include <mirror/ngx_registry_rules.h>
#include <net/ngx_registry_io.h>
#include <net/ngx_registry_lookup.h>
#include <table/ngx_registry_writer.h>
#include <watcher/ngx_registry_retry.h>
#include <watcher/ngx_registry_snapshot_file.h>
#include <watcher/ngx_registry_type.h>


/*
 * In the watcher process, each registry has a link.  A link has a feed for
 * each path that it follows, and the state of each of its watches.  Feeds
 * fill the watches' mirrors, and a flush writes what changed to the zone.
 */


typedef struct ngx_registry_link_ctx_s  ngx_registry_link_ctx_t;


/* items, and their keys and values, which move while they grow */

typedef struct {
    ngx_registry_buf_t         items;
    ngx_registry_buf_t         bytes;
} ngx_registry_items_t;


typedef struct {
    ngx_registry_feed_t        feed;
    ngx_registry_link_ctx_t   *lctx;
    ngx_queue_t                queue;
    ngx_array_t                taps;       /* ngx_registry_tap_t */

    ngx_registry_phase_e       phase;
    ngx_event_t                timer;
    ngx_uint_t                 failures;
    ngx_msec_t                 turn;       /* since when it has not waited */
    ngx_msec_t                 opened;
    ngx_registry_error_t       error;
    ngx_registry_logged_t      logged;

    ngx_registry_items_t       listing;    /* so far */
    uint64_t                   revision;   /* as reported; 0 if unknown */
    ngx_uint_t                 doubt;      /* NGX_REGISTRY_AFTER_LOSS, or 0 */
} ngx_registry_feed_ctx_t;


/* the steps of a batch of changes, each of which may take many turns */

typedef enum {
    NGX_REGISTRY_AT_REST = 0,
    NGX_REGISTRY_SNAPSHOT,       /* one is being restored, or collected */
    NGX_REGISTRY_APPLYING,
    NGX_REGISTRY_AGEING,
    NGX_REGISTRY_SETTLING,
    NGX_REGISTRY_WRITING
} ngx_registry_stage_e;


/* the kinds of line about one member, after those of ngx_registry_report_e */

typedef enum {
    NGX_REGISTRY_LINE_STRANGER = NGX_REGISTRY_PERMANENT + 1,
    NGX_REGISTRY_LINE_LOOKUP,
    NGX_REGISTRY_LINE_CHECK,
    NGX_REGISTRY_LINE_SERVICE,
    NGX_REGISTRY_LINE_RULE,
    NGX_REGISTRY_LINE_REASON,    /* one for each reason of an exclusion */
    NGX_REGISTRY_LINE_KINDS = NGX_REGISTRY_LINE_REASON + NGX_REGISTRY_REASONS
} ngx_registry_line_e;


/* the lines about members since "start", by kind, logged or not */

typedef struct {
    ngx_msec_t                 start;
    ngx_uint_t                 total;
    uint32_t                   lines[NGX_REGISTRY_LINE_KINDS];
} ngx_registry_burst_t;


/* a watch's members that serve */

typedef struct {
    ngx_uint_t                 members;
    ngx_registry_hash_t        services;   /* with "select" */
    ngx_queue_t                vacated;    /* services that came to have none */
    ngx_queue_t                queue;      /* in "emptied", or in none */
} ngx_registry_census_t;


typedef struct {
    ngx_registry_mirror_t      mirror;
    ngx_registry_watch_t      *watch;
    ngx_registry_link_ctx_t   *lctx;
    ngx_registry_feed_ctx_t   *fctx;
    ngx_registry_feed_ctx_t   *siblings;

    ngx_queue_t                inbox;      /* what its feeds have reported */
    ngx_queue_t                batch;      /* what is being applied of that */
    ngx_registry_stage_e       stage;
    ngx_msec_t                 vouched;    /* the contact before the batch */
    ngx_uint_t                 pauses;

    /* the registry's revision at the end of the batch, and the last applied */
    uint64_t                   reported;
    uint64_t                   revision;

    ngx_registry_writer_t      writer;
    ngx_queue_t                queue;      /* in "dirty", or in none */
    ngx_queue_t                later;      /* members to write after leavers */
    ngx_queue_t                unwritten;  /* members that did not fit */
    ngx_queue_t                unlisted;   /* excluded ones that did not */
    ngx_uint_t                 nunwritten;
    ngx_msec_t                 thwarted;   /* when making room did not help */

    /* the second of each is for those that are known to fail */
    ngx_registry_quota_t       lookups[2];
    ngx_registry_quota_t       checks[2];

    ngx_registry_state_e       state;
    ngx_msec_t                 contact;    /* unless it is following */

    ngx_registry_job_t        *job;        /* waits for the snapshot's stage */
    ngx_msec_t                 saved;
    ngx_msec_t                 save_pause; /* beyond the usual one */
    ngx_registry_logged_t      save_logged;

    ngx_registry_burst_t       burst;
    ngx_registry_census_t      census;
    ngx_registry_rules_t      *rules;      /* of a watch of rules */
    ngx_queue_t                ruled;      /* if its upstream has rules */

    unsigned                   following:1;
    unsigned                   lost:1;     /* since its last listing */
    unsigned                   alone:1;    /* in trouble by itself */
    unsigned                   excused:1;  /* as it only waits for its turn */
    unsigned                   ready:1;
    unsigned                   siblings_listed:1;
    unsigned                   holding:1;  /* as last logged */
    unsigned                   wary:1;     /* as last saved */
    unsigned                   unsaved:1;
    unsigned                   served:1;   /* from the snapshot it starts on */
    unsigned                   saving:1;
    unsigned                   due:1;      /* for the stage of ageing */
    unsigned                   reruled:1;  /* since it was last settled */
    unsigned                   first:1;    /* the listing being applied is */
} ngx_registry_watch_ctx_t;


typedef struct {
    ngx_registry_watch_ctx_t  *wctx;
    ngx_uint_t                 flags;      /* NGX_REGISTRY_SIBLING, or 0 */
} ngx_registry_tap_t;


struct ngx_registry_link_ctx_s {
    ngx_registry_link_t        link;
    ngx_registry_zone_t        zone;
    ngx_pool_t                *pool;
    ngx_registry_resolver_t   *resolver;
    ngx_array_t               *history;    /* sums of its lists of servers */

    ngx_queue_t                feeds;
    ngx_registry_watch_ctx_t  *watches;
    ngx_uint_t                 nwatches;
    ngx_uint_t                 nunwritten;
    ngx_queue_t                dirty;      /* watches */
    ngx_queue_t                emptied;    /* watches, for the log */
    ngx_uint_t                 slices;     /* since there were none */
    ngx_registry_watch_ctx_t  *largest;    /* in the zone; NULL: not known */

    ngx_registry_state_e       state;
    ngx_registry_phase_e       phase;

    ngx_msec_t                 contact;
    ngx_msec_t                 heard;      /* or the start of this attempt */
    ngx_msec_t                 opened;
    ngx_msec_t                 pinged;

    ngx_uint_t                 server;
    ngx_uint_t                 failures;
    ngx_uint_t                 reconnects; /* not yet in the zone */

    ngx_registry_error_t       error;
    ngx_registry_logged_t     *logged;     /* for each server */

    ngx_registry_secret_t     *bad_secret;
    ngx_registry_error_t       secret_error;

    ngx_registry_change_t     *changes;    /* a ring, not yet in the zone */
    ngx_uint_t                 nchanges;

    ngx_event_t                tick;
    ngx_event_t                step;       /* connects, subscribes or lets go */
    ngx_event_t                flush;

    unsigned                   contacted:1;
    unsigned                   was_open:1;
    unsigned                   full:1;
    unsigned                   writing:1;  /* "nunwritten" is not final */
};


#define ngx_registry_feed_ctx_at(q)                                           \
    ngx_queue_data(q, ngx_registry_feed_ctx_t, queue)

#define ngx_registry_backlog(wctx, member)                                    \
    ((member)->row->reason == NGX_REGISTRY_ADMITTED ? &(wctx)->unwritten      \
                                                    : &(wctx)->unlisted)

#define ngx_registry_watch_noun(wctx)                                         \
    ((wctx)->watch->policy.rules ? "entries of rules" : "members")

#define ngx_registry_watch_ctx_of(m)                                          \
    ngx_registry_container(m, ngx_registry_watch_ctx_t, mirror)


/* takes the zone over, unless a later watcher has it; rewrite follows */
ngx_int_t ngx_registry_link_create(ngx_registry_link_ctx_t *lctx,
    ngx_registry_t *registry, ngx_cycle_t *cycle);

void ngx_registry_link_start(ngx_registry_link_ctx_t *lctx);
void ngx_registry_link_stop(ngx_registry_link_ctx_t *lctx);

/* has the link write what changed, at the end of this turn of the loop */
void ngx_registry_link_touch(ngx_registry_link_ctx_t *lctx);

void ngx_registry_link_flush(ngx_event_t *ev);
ngx_int_t ngx_registry_link_rewrite(ngx_registry_link_ctx_t *lctx);

/* notes whether the member waits for room in the zone */
void ngx_registry_flush_count(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_member_t *member, ngx_uint_t unwritten);

/* takes rows of a much larger watch out of the zone; NGX_DECLINED if none is */
ngx_int_t ngx_registry_share_room_locked(ngx_registry_watch_ctx_t *wctx);


/* for each watch of an upstream with rules, once it has inherited its rows */
void ngx_registry_watch_rules_init(ngx_registry_watch_ctx_t *wctx);

/* after a watch of rules has settled a change */
void ngx_registry_watch_rules_update(ngx_registry_watch_ctx_t *wctx);

/* whether another watch that shares its rules has a batch still to write */
ngx_uint_t ngx_registry_watch_rules_pending(ngx_registry_watch_ctx_t *wctx);


/* after each change to a member's row in the zone, or to its absence */
void ngx_registry_census_count(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_member_t *member);

/* at the end of a batch, and then once all of the link's have been written */
void ngx_registry_census_close(ngx_registry_watch_ctx_t *wctx);
void ngx_registry_census_report(ngx_registry_link_ctx_t *lctx);


void ngx_registry_items_init(ngx_registry_items_t *items);
void ngx_registry_items_free(ngx_registry_items_t *items);

/* these return NULL, or an error */
const char *ngx_registry_items_add(ngx_registry_items_t *items,
    ngx_registry_item_t *item);

/* for each watch of the feed; it takes the feed's listing */
const char *ngx_registry_inbox_listing(ngx_registry_feed_ctx_t *fctx);

/* the value of a removal is the previous one */
const char *ngx_registry_inbox_event(ngx_registry_feed_ctx_t *fctx,
    ngx_registry_item_t *item, ngx_uint_t removal);

/* gives the watch's batch to its mirror; NGX_AGAIN if the budget is spent */
ngx_int_t ngx_registry_inbox_apply(ngx_registry_watch_ctx_t *wctx);


/* finds or adds the path's feed, and connects the watch to it */
ngx_registry_feed_ctx_t *ngx_registry_feed_tap(ngx_registry_watch_ctx_t *wctx,
    ngx_str_t *path, ngx_uint_t flags);

void ngx_registry_feed_open(ngx_registry_feed_ctx_t *fctx);

/* moves "turn" on while the feed's listing waits behind others */
void ngx_registry_feed_tick(ngx_registry_feed_ctx_t *fctx);

/* the link is lost */
void ngx_registry_feed_close(ngx_registry_feed_ctx_t *fctx);


ngx_int_t ngx_registry_watch_init(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_link_ctx_t *lctx, ngx_registry_watch_t *watch);

/* takes over what the last watcher, or the last configuration, had */
ngx_int_t ngx_registry_watch_inherit(ngx_registry_watch_ctx_t *wctx);

/* lets go of borrowed members that are due; if any, the mirror is to settle */
ngx_uint_t ngx_registry_watch_give_back(ngx_registry_watch_ctx_t *wctx);

/* sets its mirror's clocks for a change, and has it flushed afterwards */
ngx_registry_mirror_t *ngx_registry_watch_edit(ngx_registry_watch_ctx_t *wctx);

/* before and after its mirror takes a listing; the first returns its flags */
ngx_uint_t ngx_registry_watch_list_begin(ngx_registry_watch_ctx_t *wctx,
    ngx_uint_t flags);
void ngx_registry_watch_list_end(ngx_registry_watch_ctx_t *wctx,
    ngx_uint_t flags, ngx_uint_t paused);

/* it gets no events until its next listing */
void ngx_registry_watch_pause(ngx_registry_watch_ctx_t *wctx);

void ngx_registry_watch_fail(ngx_registry_watch_ctx_t *wctx);

/* returns NGX_AGAIN if fresh contact would show a member to be stale */
ngx_int_t ngx_registry_watch_tick(ngx_registry_watch_ctx_t *wctx);

/* these return NGX_AGAIN if the mirror's budget is spent */
ngx_int_t ngx_registry_watch_age(ngx_registry_watch_ctx_t *wctx);
ngx_int_t ngx_registry_watch_settle(ngx_registry_watch_ctx_t *wctx);


ngx_int_t ngx_registry_name_added(ngx_registry_mirror_t *mirror,
    ngx_registry_name_t *name);
void ngx_registry_name_removed(ngx_registry_mirror_t *mirror,
    ngx_registry_name_t *name);

ngx_int_t ngx_registry_target_added(ngx_registry_target_t *target);
void ngx_registry_target_removed(ngx_registry_target_t *target);


void ngx_registry_snapshot_store_start(ngx_cycle_t *cycle);
void ngx_registry_snapshot_store_load(ngx_registry_watch_ctx_t *wctx);

/* goes on with the watch's job; NGX_AGAIN if the mirror's budget is spent */
ngx_int_t ngx_registry_snapshot_store_resume(ngx_registry_watch_ctx_t *wctx);

/* saves the watches that are due, in the background */
void ngx_registry_snapshot_store_save(ngx_registry_link_ctx_t *links,
    ngx_uint_t n);

/* saves all that is unsaved, and waits; after SIGTERM, only briefly */
void ngx_registry_snapshot_store_finish(ngx_registry_link_ctx_t *links,
    ngx_uint_t n);


void ngx_cdecl ngx_registry_link_log(ngx_registry_link_ctx_t *lctx,
    ngx_uint_t level, const char *fmt, ...);
void ngx_cdecl ngx_registry_watch_log(ngx_registry_watch_ctx_t *wctx,
    ngx_uint_t level, const char *fmt, ...);

void ngx_registry_log_member(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row, ngx_registry_report_e what);

/* tells how those rules differ from the watch's present ones */
void ngx_registry_log_rules(ngx_registry_watch_ctx_t *wctx,
    ngx_registry_rules_t *rules);

/* keeps the line for the registry's "changes" in status */
void ngx_registry_log_change(ngx_registry_watch_ctx_t *wctx, u_char *text,
    size_t len);

/* whether the line is one too many of its kind, and is only counted */
ngx_uint_t ngx_registry_log_counted(ngx_registry_watch_ctx_t *wctx,
    ngx_uint_t kind);

/* sums up the lines that were left out, if their second is over */
void ngx_registry_log_burst(ngx_registry_watch_ctx_t *wctx, ngx_uint_t force);

/* for the removal of a key that the mirror did not have */
void ngx_registry_log_stranger(ngx_registry_watch_ctx_t *wctx, ngx_str_t *key,
    ngx_str_t *previous);


#endif /* _NGX_REGISTRY_WATCHER_H_INCLUDED_ */
