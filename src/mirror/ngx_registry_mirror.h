
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_MIRROR_H_INCLUDED_
#define _NGX_REGISTRY_MIRROR_H_INCLUDED_


#include <base/ngx_registry_hash.h>
#include <mirror/ngx_registry_rules.h>


/*
 * What one watch knows of its path, by key.  Events and listings go in;
 * ngx_registry_mirror_settle() then gives each touched member its verdict,
 * and leaves it in "changed" or "gone".  There is no I/O here, and the owner
 * sets the clocks.
 *
 * The owner may also set a budget.  A listing, a tick or a settling that has
 * spent it returns NGX_AGAIN, and must be called again, with a new budget,
 * before anything else; only answers about names and targets may come between.
 */


#define NGX_REGISTRY_MAX_MEMBERS  (2 * 1024 * 1024)

/* a budget counts small steps, such as one visit to a member */
#define NGX_REGISTRY_UNLIMITED    NGX_MAX_INT_T_VALUE

/* the budget for one turn of the event loop: some milliseconds */
#define NGX_REGISTRY_SLICE        16384

#define ngx_registry_store_cost(bytes)  (ngx_int_t) (4 + (bytes) / 16)

/* flags of a listing or an event */
#define NGX_REGISTRY_SIBLING      0x01
#define NGX_REGISTRY_AFTER_LOSS   0x02

/* why missing members are being held */
#define NGX_REGISTRY_HOLD_LOSS    1
#define NGX_REGISTRY_HOLD_EMPTY   2
#define NGX_REGISTRY_HOLD_EXPIRY  3

/* for how long after an outage the leases from before it are counted */
#define NGX_REGISTRY_EXPIRY_TIME  (2 * 60 * 1000)

/* the health of a target */
#define NGX_REGISTRY_UNCHECKED    0
#define NGX_REGISTRY_PASSING      1
#define NGX_REGISTRY_FAILING      2


typedef struct ngx_registry_mirror_s  ngx_registry_mirror_t;
typedef struct ngx_registry_member_s  ngx_registry_member_t;
typedef struct ngx_registry_group_s   ngx_registry_group_t;
typedef struct ngx_registry_use_s     ngx_registry_use_t;

typedef struct ngx_registry_service_count_s  ngx_registry_service_count_t;


typedef enum {
    NGX_REGISTRY_JOINED = 0,
    NGX_REGISTRY_LEFT,
    NGX_REGISTRY_EXCLUDED,
    NGX_REGISTRY_RESTATED,       /* a member went from one state to another */
    NGX_REGISTRY_ABRIDGED,       /* its entry's key or metadata is */
    NGX_REGISTRY_PERMANENT       /* and it has ephemeral neighbours */
} ngx_registry_report_e;


typedef struct {
    ngx_registry_hash_node_t    node;
    ngx_queue_t                 queue;
    ngx_registry_member_t      *members;    /* one at least */
    uint64_t                    digest;     /* of the item; 0 if unknown */
    uint64_t                    lease;      /* likewise */
    ngx_msec_t                  since;      /* it has been held, or gone */
    uint32_t                    listing;    /* the last one that had it */
    unsigned                    restored:1; /* from a snapshot */

    /* what it adds to the count of leases */
    unsigned                    counted:1;
    unsigned                    gone:1;
} ngx_registry_entry_t;


typedef struct {
    ngx_uint_t                  entries;
    ngx_uint_t                  gone;
} ngx_registry_count_t;


/* the count of the leases from before an outage */

typedef struct {
    ngx_msec_t                     start;
    ngx_registry_count_t           count;

    /* with "select", also for each service */
    ngx_registry_hash_t            services;
    ngx_registry_service_count_t  *list;

    unsigned                       counting:1;
    unsigned                       tipped:1;   /* one has just passed half */
    unsigned                       no_memory:1;
} ngx_registry_expiry_t;


/* a host name, with the last addresses that it was known to have */

typedef struct {
    ngx_registry_hash_node_t    node;
    ngx_queue_t                 members;
    ngx_queue_t                 queue;      /* in "unused", if it has none */
    ngx_str_t                   host;
    ngx_registry_ip_t          *ips;
    ngx_uint_t                  nips;
    ngx_uint_t                  pending;    /* unsigned  pending:1; */
    void                       *data;       /* the owner's */
} ngx_registry_name_t;


/* a socket address to be checked, and the host that it was registered as */

typedef struct {
    ngx_registry_hash_node_t    node;
    ngx_registry_mirror_t      *mirror;
    ngx_queue_t                 uses;
    ngx_str_t                   host;
    ngx_str_t                   cause;      /* of its last failure */
    ngx_registry_ip_t           ip;
    in_port_t                   port;
    unsigned                    named:1;
    unsigned                    health:2;
    void                       *data;       /* the owner's */
} ngx_registry_target_t;


/* for "fail_open": the services of an upstream that have a healthy member */

typedef struct {
    ngx_registry_hash_t         services;
    ngx_uint_t                  serial;     /* grows when that set changes */
} ngx_registry_tallies_t;


/* one address of an entry; its host and port never change */

struct ngx_registry_member_s {
    ngx_registry_row_t         *row;
    ngx_registry_member_t      *next;

    ngx_queue_t                 queue;      /* in one queue, or in none */

    ngx_registry_group_t       *group;
    ngx_queue_t                 rivals;

    ngx_registry_name_t        *name;
    ngx_queue_t                 namesakes;

    ngx_registry_use_t         *uses;       /* of targets */

    ngx_int_t                   slot;       /* the owner's; -1 at first */

    u_char                      nuses;
    u_char                      own;        /* the verdict on it alone */
    u_char                      told_reason;
    u_char                      told_state;

    unsigned                    unwritten:1;   /* the owner's */
    unsigned                    serves:1;      /* likewise */
    unsigned                    touched:1;
    unsigned                    told:1;
    unsigned                    founder:1;  /* of the first listing */
    unsigned                    counted:1;  /* in "nephemeral" */
    unsigned                    warned:1;
    unsigned                    adopted:1;  /* and it had a health verdict */
    unsigned                    unchecked:1;
    unsigned                    hopeful:1;  /* in a tally */
    unsigned                    replaced:1; /* lost, and back under a new key */
};


typedef struct {
    void       (*report)(ngx_registry_mirror_t *mirror,
                         ngx_registry_row_t *row, ngx_registry_report_e what);

    /* the owner answers later, with ngx_registry_mirror_resolved() */
    ngx_int_t  (*name_added)(ngx_registry_mirror_t *mirror,
                             ngx_registry_name_t *name);
    void       (*name_removed)(ngx_registry_mirror_t *mirror,
                               ngx_registry_name_t *name);

    /* and here with ngx_registry_mirror_checked(), for each change */
    ngx_int_t  (*target_added)(ngx_registry_target_t *target);
    void       (*target_removed)(ngx_registry_target_t *target);
} ngx_registry_mirror_hooks_t;


/* how far the work has got that a budget interrupted */

typedef struct {
    ngx_uint_t                  listing;    /* its stage */
    ngx_uint_t                  item;
    ngx_uint_t                  doubt;
    ngx_uint_t                  serving;
    ngx_uint_t                  lost;

    ngx_uint_t                  settling;   /* likewise */
    ngx_uint_t                  nephemeral; /* before it began */

    ngx_queue_t                *entry;      /* the next of a walk, or NULL */
    ngx_str_t                   rows;       /* the rest of a snapshot */
} ngx_registry_progress_t;


struct ngx_registry_mirror_s {
    ngx_registry_policy_t              *policy;
    const ngx_registry_mirror_hooks_t  *hooks;

    ngx_msec_t                          now;
    int64_t                             wall;      /* epoch milliseconds */

    ngx_int_t                           budget;
    ngx_registry_progress_t             progress;

    ngx_registry_hash_t                 keys;
    ngx_queue_t                         entries;
    ngx_uint_t                          nmembers;
    ngx_uint_t                          nephemeral;

    ngx_registry_hash_t                 groups;
    ngx_registry_hash_t                 names;
    ngx_registry_member_t              *leader;

    /* the owner sets "tallies" if the members are to be checked */
    ngx_registry_hash_t                 targets;
    ngx_registry_tallies_t             *tallies;
    ngx_uint_t                          reviewed;

    /* the upstream's, or NULL; the owner calls rejudge after a change */
    ngx_registry_rules_t               *rules;

    /* names and targets that wait for their first answer */
    ngx_uint_t                          pending;

    /* members; the owner empties the last two */
    ngx_queue_t                         touched;
    ngx_queue_t                         judged;
    ngx_queue_t                         tallied;
    ngx_queue_t                         changed;
    ngx_queue_t                         gone;

    ngx_queue_t                         contested; /* groups */
    ngx_queue_t                         unused;    /* names */

    /* entries added, updated and removed; the owner may reset these */
    ngx_uint_t                          added;
    ngx_uint_t                          updated;
    ngx_uint_t                          removed;

    uint32_t                            listing;
    ngx_uint_t                          holding;
    ngx_uint_t                          nheld;
    ngx_msec_t                          hold_start;  /* of the latest held */
    ngx_msec_t                          hold_oldest;

    ngx_registry_expiry_t               expiry;

    /* members from before an edit of the configuration */
    ngx_registry_member_t              *borrowed;
    ngx_msec_t                          borrow_start;

    ngx_msec_t                          deadline;  /* the next to go stale */

    unsigned                            ageing:1;  /* there is a deadline */
    unsigned                            listed:1;
    unsigned                            from_snapshot:1;
    unsigned                            lenient:1;
    unsigned                            hold_changed:1;

    /* the owner's word, or the snapshot's: contact was lost since a listing */
    unsigned                            outage:1;

    unsigned                            wants_siblings:1;
};


#define ngx_registry_member_of(q)                                             \
    ngx_registry_container(q, ngx_registry_member_t, queue)

#define ngx_registry_entry_of(q)                                              \
    ngx_registry_container(q, ngx_registry_entry_t, queue)

/* whether another watch of the upstream has opened or shut "fail_open" */

#define ngx_registry_mirror_outdated(m)                                       \
    ((m)->tallies && (m)->tallies->serial != (m)->reviewed)

/* a leader serves only while the registry vouches for it */

#define ngx_registry_policy_holds(policy)  ((policy)->hold && !(policy)->leader)

/* whether leases from before an outage are being counted, or are about to be */

#define ngx_registry_mirror_wary(m)  ((m)->outage || (m)->expiry.counting)

#define ngx_registry_queue_each(q, head)                                      \
    for ((q) = ngx_queue_head(head);                                          \
         (q) != ngx_queue_sentinel(head);                                     \
         (q) = ngx_queue_next(q))


/* NGX_ERROR is a lack of memory, or too many members; list again after it */

void ngx_registry_mirror_init(ngx_registry_mirror_t *mirror,
    ngx_registry_policy_t *policy, const ngx_registry_mirror_hooks_t *hooks);
void ngx_registry_mirror_free(ngx_registry_mirror_t *mirror);

ngx_int_t ngx_registry_mirror_put(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item, ngx_uint_t flags);

/* returns NGX_DECLINED if the key is unknown */
ngx_int_t ngx_registry_mirror_remove(ngx_registry_mirror_t *mirror,
    ngx_str_t *key);

ngx_int_t ngx_registry_mirror_list(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *items, ngx_uint_t n, ngx_uint_t flags);

/* takes a copy of a predecessor's row or, with from_snapshot, a snapshot's */
ngx_int_t ngx_registry_mirror_adopt(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row);

/* takes a copy of a row of the watch that this one replaces */
ngx_int_t ngx_registry_mirror_borrow(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row);

/* whether a settled mirror has borrowed members, and should have none */
ngx_uint_t ngx_registry_mirror_borrow_over(ngx_registry_mirror_t *mirror,
    ngx_msec_t now);

/* lets go of them all, or of those that "hold=healthy" ends; says how many */
ngx_uint_t ngx_registry_mirror_give_back(ngx_registry_mirror_t *mirror,
    ngx_uint_t all);

/* lets go of the members that are being held */
void ngx_registry_mirror_release(ngx_registry_mirror_t *mirror);

/* whether a hold may have ended, or the count of leases has; then call tick */
ngx_uint_t ngx_registry_mirror_due(ngx_registry_mirror_t *mirror,
    ngx_msec_t now);
ngx_int_t ngx_registry_mirror_tick(ngx_registry_mirror_t *mirror);

/* whether any entry has a lease that an outage could end */
ngx_uint_t ngx_registry_mirror_leased(ngx_registry_mirror_t *mirror);

/* marks those stale whose heartbeat had stopped by the time of "contact" */
void ngx_registry_mirror_sweep(ngx_registry_mirror_t *mirror,
    ngx_msec_t contact);

/* takes a time without contact off everybody's age, and off the holds */
void ngx_registry_mirror_excuse(ngx_registry_mirror_t *mirror,
    ngx_msec_t outage);

/* no addresses mean that the lookup failed, and the old ones stay */
ngx_int_t ngx_registry_mirror_resolved(ngx_registry_mirror_t *mirror,
    ngx_registry_name_t *name, ngx_registry_ip_t *ips, ngx_uint_t n);

void ngx_registry_mirror_checked(ngx_registry_target_t *target,
    ngx_uint_t health);

/* keeps a copy, for the rows to get when it is next "checked" as failing */
void ngx_registry_target_set_cause(ngx_registry_target_t *target,
    ngx_str_t *cause);

/* has the next settling judge every member again */
void ngx_registry_mirror_rejudge(ngx_registry_mirror_t *mirror);

/* whether the rules leave new requests one of the addresses in that mask */
ngx_uint_t ngx_registry_mirror_rules_spare(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row, uint64_t mask);

/* on NGX_ERROR, the members that it could not judge wait for the next call */
ngx_int_t ngx_registry_mirror_settle(ngx_registry_mirror_t *mirror);

/* for a member in "gone" */
void ngx_registry_member_free(ngx_registry_member_t *member);

/* takes it out of its queue, and puts it last in another unless that is NULL */
void ngx_registry_member_move(ngx_registry_member_t *member, ngx_queue_t *to);

/* whether the item is no registration, but the node that holds them */
ngx_uint_t ngx_registry_mirror_marker(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item);

/* writes the path of "members" beside a leader's key, 8 bytes more at most */
u_char *ngx_registry_sibling_path(u_char *buf, ngx_str_t *path);


/* between the files of the mirror */

/*
 * Gives the entries in turn, of which the last one given may be deleted.
 * Returns NGX_DONE after them, and NGX_AGAIN when the budget is spent.
 */
ngx_int_t ngx_registry_entry_next(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t **entry);

ngx_registry_entry_t *ngx_registry_entry_find(ngx_registry_mirror_t *mirror,
    ngx_str_t *key);
ngx_int_t ngx_registry_entry_store(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item, ngx_uint_t flags, ngx_registry_entry_t **stored);
void ngx_registry_entry_delete(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry);

void ngx_registry_entry_hold(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t held);
void ngx_registry_entry_miss(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry);
void ngx_registry_entry_release(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry);
void ngx_registry_hold_excuse(ngx_registry_mirror_t *mirror, ngx_msec_t outage);

void ngx_registry_expiry_open(ngx_registry_mirror_t *mirror);
ngx_uint_t ngx_registry_expiry_over(ngx_registry_mirror_t *mirror,
    ngx_msec_t now);
void ngx_registry_expiry_close(ngx_registry_mirror_t *mirror);
void ngx_registry_expiry_free(ngx_registry_mirror_t *mirror);

/* gives the entry's lease that standing, and brings the counts up to date */
void ngx_registry_expiry_set(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t lease);

/* these follow a change to an entry, and may hold it */
void ngx_registry_expiry_stored(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t renewed);
void ngx_registry_expiry_changed(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry);

/* returns NGX_DECLINED if the overdue item is to be taken at its word */
ngx_int_t ngx_registry_expiry_overdue(ngx_registry_mirror_t *mirror,
    ngx_registry_entry_t *entry, ngx_uint_t guessed);

/* holds those that went before their count passed half */
void ngx_registry_expiry_review(ngx_registry_mirror_t *mirror);

ngx_registry_member_t *ngx_registry_member_new(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row);
void ngx_registry_member_retire(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
void ngx_registry_member_touch(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
void ngx_registry_member_judged(ngx_registry_member_t *member,
    ngx_queue_t *judged);
ngx_int_t ngx_registry_members_parse(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item, ngx_uint_t flags, ngx_registry_member_t **list);
void ngx_registry_members_free(ngx_registry_member_t *list);

/* these write to buf, which has room for the longest key or metadata */
ngx_int_t ngx_registry_abridge_key(ngx_registry_policy_t *policy,
    ngx_str_t *key, u_char *buf);
void ngx_registry_abridge_meta(ngx_registry_policy_t *policy, ngx_str_t *meta,
    size_t room, u_char *buf);

void ngx_registry_age_observe(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row, ngx_registry_row_t *old, ngx_uint_t restored);
void ngx_registry_age_check(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row, ngx_msec_t now);

ngx_int_t ngx_registry_name_attach(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
void ngx_registry_name_detach(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
void ngx_registry_names_prune(ngx_registry_mirror_t *mirror);

ngx_int_t ngx_registry_group_join(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
void ngx_registry_group_leave(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
ngx_int_t ngx_registry_groups_decide(ngx_registry_mirror_t *mirror,
    ngx_queue_t *judged);
ngx_uint_t ngx_registry_group_won(ngx_registry_member_t *member);
ngx_uint_t ngx_registry_group_taken(ngx_registry_member_t *member);
uint64_t ngx_registry_address_hash(ngx_registry_row_t *row);
ngx_uint_t ngx_registry_address_equal(ngx_registry_row_t *a,
    ngx_registry_row_t *b);

ngx_int_t ngx_registry_health_judge(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
void ngx_registry_health_count(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member, ngx_uint_t chosen);
void ngx_registry_health_review(ngx_registry_mirror_t *mirror,
    ngx_queue_t *judged);
ngx_uint_t ngx_registry_health_admits(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
ngx_uint_t ngx_registry_health_failed(ngx_registry_member_t *member);
void ngx_registry_health_retire(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
void ngx_registry_health_free(ngx_registry_member_t *member);

ngx_registry_member_t *ngx_registry_leader_find(ngx_registry_mirror_t *mirror);


#endif /* _NGX_REGISTRY_MIRROR_H_INCLUDED_ */
