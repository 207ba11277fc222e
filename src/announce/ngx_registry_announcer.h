
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ANNOUNCER_H_INCLUDED_
#define _NGX_REGISTRY_ANNOUNCER_H_INCLUDED_


#include <announce/ngx_registry_publisher.h>
#include <net/ngx_registry_io.h>
#include <net/ngx_registry_lookup.h>
#include <table/ngx_registry_writer.h>
#include <watcher/ngx_registry_retry.h>


/* in the watcher, an announcer has a publisher carry out a ledger's rounds */


typedef struct ngx_registry_announcer_s  ngx_registry_announcer_t;
typedef struct ngx_registry_monitor_s    ngx_registry_monitor_t;

struct ngx_registry_announcer_s {
    ngx_registry_publisher_t             pub;
    const ngx_registry_publisher_ops_t  *ops;
    ngx_registry_t                      *registry;
    ngx_registry_announce_t             *announce;
    ngx_registry_announcer_t            *next;

    ngx_registry_round_t                 round;
    ngx_registry_outcome_t               outcome;
    ngx_registry_phase_e                 phase;
    ngx_registry_lookup_t               *lookup;
    ngx_registry_monitor_t              *monitors;   /* a list */

    ngx_event_t                          step;
    ngx_event_t                          tick;

    ngx_msec_t                           began;      /* the last round */
    ngx_uint_t                           server;
    ngx_uint_t                           failures;

    /* from the operation under way */
    ngx_registry_error_t                 error;
    ngx_registry_error_t                 local;
    ngx_registry_error_t                 leader;
    ngx_registry_error_t                 leader_key;

    /* what the log was last told, by line where there are several */
    ngx_registry_state_e                 state;
    int64_t                              terms[NGX_REGISTRY_MAX_LINES];
    ngx_registry_logged_t                refusals[NGX_REGISTRY_POSTS + 1];
    ngx_registry_logged_t               *logged;     /* for each server */

    u_char                               path[NGX_REGISTRY_MAX_POST_PATH + 1];
    u_char                               name[NGX_REGISTRY_POST_NAME_LEN];
    u_char                               value[NGX_REGISTRY_MAX_FIELDS + 512];

    unsigned                             answered:1;
    unsigned                             in_round:1;
    unsigned                             due:1;    /* a round is, before long */
    unsigned                             proved:1;   /* a round has ended */
    unsigned                             troubled:1; /* it was refused */
    unsigned                             stopped:1;
};


#define ngx_registry_announcer_of(e)                                          \
    ngx_registry_container(e, ngx_registry_announcer_t, pub)


/* takes the ledger over, unless a later watcher has it */
ngx_int_t ngx_registry_announcer_start(ngx_registry_announcer_t *ann,
    ngx_registry_link_t *link, ngx_pool_t *pool);

/*
 * gives up the roles, or everything; with no session left, the announcer stops
 */
void ngx_registry_announcer_resign(ngx_registry_announcer_t *ann,
    ngx_uint_t all);

/* leaves the session as it is */
void ngx_registry_announcer_stop(ngx_registry_announcer_t *ann);


/* NGX_DECLINED if the ledger has passed to another watcher; this one stops */
ngx_int_t ngx_registry_announcer_lock(ngx_registry_announcer_t *ann);

#define ngx_registry_announcer_mutex(ann)                                     \
    (&((ngx_slab_pool_t *) (ann)->announce->zone->shm.addr)->mutex)


/* a monitor runs the check of one line */
ngx_int_t ngx_registry_monitors_start(ngx_registry_announcer_t *ann,
    ngx_pool_t *pool);
void ngx_registry_monitors_stop(ngx_registry_announcer_t *ann);


/* fills in the publisher's subject for the round's post */
void ngx_registry_announcer_subject_locked(ngx_registry_announcer_t *ann);

/*
 * finds the local address that reaches the server, and answers as a publisher
 */
void ngx_registry_announcer_locate(ngx_registry_announcer_t *ann);


/* notes an outcome for status and the log, before the round applies it */
void ngx_registry_announcer_record_locked(ngx_registry_announcer_t *ann);

/* logs changes of the session's state and of the roles */
void ngx_registry_announcer_report(ngx_registry_announcer_t *ann);

void ngx_cdecl ngx_registry_announcer_log(ngx_registry_announcer_t *ann,
    ngx_uint_t level, const char *fmt, ...);
void ngx_cdecl ngx_registry_announcer_text(ngx_registry_error_t *text,
    const char *fmt, ...);


#endif /* _NGX_REGISTRY_ANNOUNCER_H_INCLUDED_ */
