
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_REPORT_H_INCLUDED_
#define _NGX_REGISTRY_REPORT_H_INCLUDED_


#include <table/ngx_registry_effective.h>
#include <upstream/ngx_registry_view.h>


/*
 * A report is a private copy of the tables, and then a text written from
 * that copy.  Both are made in short steps, between which the caller may
 * serve other requests.  No text is written before the copy is complete.
 */


typedef struct ngx_registry_report_s  ngx_registry_report_t;


/*
 * Returns NGX_OK if there is more to do, NGX_DONE at the end, NGX_AGAIN to
 * be called again after a pause, NGX_BUSY if this worker's reports have
 * reached their memory ceiling, or NGX_ERROR.
 */
typedef ngx_int_t (*ngx_registry_report_step_pt)(ngx_registry_report_t *rp);


typedef enum {
    NGX_REGISTRY_HEALTH_OK = 0,
    NGX_REGISTRY_HEALTH_DEGRADED,
    NGX_REGISTRY_HEALTH_DOWN,
    NGX_REGISTRY_HEALTHS
} ngx_registry_health_e;


/* why an upstream's health is not ok */

typedef enum {
    NGX_REGISTRY_TROUBLE_NO_LISTING = 0,
    NGX_REGISTRY_TROUBLE_NOT_CONNECTED,
    NGX_REGISTRY_TROUBLE_HOLDING,
    NGX_REGISTRY_TROUBLE_ZONE_FULL,
    NGX_REGISTRY_TROUBLE_NO_MEMBERS,
    NGX_REGISTRY_TROUBLE_TAKEN_OUT,
    NGX_REGISTRY_TROUBLE_FULL,
    NGX_REGISTRY_TROUBLE_FAILED,
    NGX_REGISTRY_TROUBLE_FAILING,
    NGX_REGISTRY_TROUBLE_EJECTED,
    NGX_REGISTRY_TROUBLE_BACKUP,
    NGX_REGISTRY_TROUBLE_FAIL_OPEN,
    NGX_REGISTRY_TROUBLE_EMPTY_SERVICE,
    NGX_REGISTRY_TROUBLES
} ngx_registry_trouble_e;


/* what "?address=" asks for */

typedef struct {
    ngx_str_t                     host;       /* empty: everything */
    ngx_registry_ip_t             ip;         /* version 0: host is a name */
    ngx_int_t                     port;       /* -1: any */
} ngx_registry_report_address_t;


typedef struct {
    ngx_str_node_t                sn;         /* its name, as it is shown */
    ngx_str_t                     raw;        /* empty if it has no member */
    ngx_uint_t                    serving;
    ngx_uint_t                    shown;      /* unsigned  shown:1; */
} ngx_registry_report_service_t;


typedef struct {
    ngx_registry_watch_t         *conf;
    ngx_registry_summary_t        summary;
    unsigned                      contacted:1;
    unsigned                      dropped:1;
    unsigned                      truncated:1;
} ngx_registry_report_watch_t;


/* a row, with what its watch and its upstream make of it */

typedef struct {
    ngx_rbtree_node_t             node;
    ngx_registry_hash_node_t      address;
    ngx_registry_report_watch_t  *watch;
    ngx_registry_reason_e         reason;
    ngx_registry_member_state_e   state;
    uint32_t                      weight;
    uint64_t                      spared;
    ngx_uint_t                    rank;

    /* these two are for members; "own" has the addresses that count as its */
    ngx_registry_verdict_t        verdict;
    uint64_t                      own;

    ngx_registry_row_t            row;        /* must be last */
} ngx_registry_report_entry_t;


typedef struct {
    ngx_registry_report_watch_t     watch;     /* its "conf" may be NULL */
    ngx_registry_rules_t           *set;       /* likewise */
    ngx_uint_t                      next;      /* to be written */
} ngx_registry_report_rules_t;


typedef struct {
    ngx_registry_upstream_t      *conf;
    ngx_registry_report_rules_t   rules;
    ngx_registry_report_watch_t  *watches;
    ngx_uint_t                    nwatches;
    ngx_uint_t                    ready;      /* unsigned  ready:1; */

    /* by watch, key and index */
    ngx_rbtree_t                  entries;
    ngx_rbtree_node_t             sentinel;

    ngx_uint_t                    states[NGX_REGISTRY_MEMBER_STATES];
    ngx_uint_t                    reasons[NGX_REGISTRY_REASONS];
    ngx_uint_t                    unreadable; /* entries without an address */
    ngx_uint_t                    unsure_names;

    ngx_registry_view_t           view;
    ngx_registry_verdict_t       *statics;

    /* ngx_registry_report_service_t, by name */
    ngx_rbtree_t                  services;
    ngx_rbtree_node_t             services_sentinel;

    /* these count members and static servers */
    ngx_uint_t                    whys[NGX_REGISTRY_WHYS];
    ngx_uint_t                    failing;

    ngx_registry_health_e         health;
    ngx_uint_t                    troubles[NGX_REGISTRY_TROUBLES];  /* 0, 1 */
} ngx_registry_report_upstream_t;


typedef struct {
    ngx_registry_t               *conf;
    ngx_registry_state_e          state;
    ngx_msec_t                    silence;
    ngx_uint_t                    contacted;  /* unsigned  contacted:1; */
} ngx_registry_report_registry_t;


struct ngx_registry_report_s {
    ngx_registry_report_step_pt   step;

    /* the caller sets these before the first step, and empties "out" */
    ngx_registry_report_step_pt   write;
    ngx_registry_buf_t            out;
    ngx_registry_report_address_t  address;
    unsigned                      rows:1;     /* else only the conditions */
    unsigned                      stats:1;

    unsigned                      narrowed:1;
    unsigned                      ready:1;
    unsigned                      waited:1;

    ngx_array_t                   registries;
    ngx_array_t                   upstreams;  /* those of http come first */

    /* where the next step goes on; zero when "write" begins */
    ngx_uint_t                    section;
    ngx_uint_t                    item;
    ngx_uint_t                    written;
    ngx_registry_report_entry_t  *entry;
    ngx_registry_report_service_t  *service;

    ngx_registry_reader_t         reader;
    ngx_registry_buf_t            slots;      /* entries, by their slot */
    ngx_uint_t                    slot;
    ngx_registry_hash_t           addresses;
    ngx_msec_t                    wait_start;

    ngx_pool_t                   *pool;
    size_t                        held;
    size_t                        ceiling;
};


/* while the tables are copied, "section" is an upstream and "item" a watch */

#define ngx_registry_report_upstream(rp)                                      \
    ((ngx_registry_report_upstream_t *) (rp)->upstreams.elts + (rp)->section)

#define ngx_registry_report_selects(u)  ((u)->view.balancer->vanished != NULL)

#define ngx_registry_report_unreadable(row)                                   \
    ((row)->host_len == 0 || (row)->fault == NGX_REGISTRY_NO_ADDRESS)

/* whether only "fail_open" keeps it a member */

#define ngx_registry_report_fail_open(entry)                                  \
    ((entry)->row.failing && (entry)->watch->conf->upstream->check)

#define ngx_registry_report_literal(rp, s)                                    \
    (void) ngx_registry_buf_literal(&(rp)->out, s)


/*
 * Covers the upstreams of that name, or everything if it is NULL.  Returns
 * NGX_DECLINED if there is no such upstream.  Free the report in any case.
 */
ngx_int_t ngx_registry_report_init(ngx_registry_report_t *rp,
    ngx_registry_conf_t *rcf, ngx_str_t *name, ngx_log_t *log);

/* leaves "out" alone, and may be called twice */
void ngx_registry_report_free(ngx_registry_report_t *rp);

/* the first entry if "entry" is NULL; NULL after the last */
ngx_registry_report_entry_t *ngx_registry_report_next(
    ngx_registry_report_upstream_t *u, ngx_registry_report_entry_t *entry);

/* likewise */
ngx_registry_report_service_t *ngx_registry_report_next_service(
    ngx_registry_report_upstream_t *u, ngx_registry_report_service_t *service);

/* the name of the entry's service as it is shown; valid until the next call */
ngx_str_t *ngx_registry_report_service_name(ngx_registry_report_entry_t *entry);

/* for numbers and the module's own words; a failure sticks to "out" */
void ngx_cdecl ngx_registry_report_printf(ngx_registry_report_t *rp,
    const char *fmt, ...);

/* the result is valid until the next call */
ngx_str_t *ngx_registry_report_redact(ngx_str_t *text);


/* the steps that find who serves in the upstream just copied, and then go on */
ngx_int_t ngx_registry_report_assess(ngx_registry_report_t *rp);
ngx_int_t ngx_registry_report_next_upstream(ngx_registry_report_t *rp);

/* whether a report has waited for less than its limit in all */
ngx_uint_t ngx_registry_report_patient(ngx_registry_report_t *rp);

/* takes a member's entry out of the counts of members */
void ngx_registry_report_supersede(ngx_registry_report_upstream_t *u,
    ngx_registry_report_entry_t *entry);

/* NULL if an address that the watch's entries lack is not registered there */
const char *ngx_registry_report_incomplete(ngx_registry_report_watch_t *w);


/* returns NGX_DECLINED unless the text is HOST[:PORT]; it keeps the text */
ngx_int_t ngx_registry_report_address_parse(ngx_registry_report_address_t *a,
    ngx_str_t *text);

/* whether the entry, or the static server, is to be shown */
ngx_uint_t ngx_registry_report_shows(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry);
ngx_uint_t ngx_registry_report_shows_static(ngx_registry_report_t *rp,
    ngx_str_t *server, ngx_str_t *address);

/* whether its name may have addresses that are not in its row */
ngx_uint_t ngx_registry_report_unsure(ngx_registry_report_entry_t *entry);

/* makes a member's verdict that of the one IP address that is asked for */
void ngx_registry_report_narrow(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry);


/* JSON members, each after a comma: of an upstream, then of a member */
void ngx_registry_report_health(ngx_registry_report_t *rp,
    ngx_registry_report_upstream_t *u);
void ngx_registry_report_verdict(ngx_registry_report_t *rp,
    ngx_registry_verdict_t *verdict);
void ngx_registry_report_traffic(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry);
void ngx_registry_report_weight(ngx_registry_report_t *rp, ngx_uint_t weight);

/* static server n as a list's element, if it is shown; counts in "written" */
void ngx_registry_report_static(ngx_registry_report_t *rp,
    ngx_registry_report_upstream_t *u, ngx_uint_t n);

/* the JSON members for "announce" and "elect", each after a comma */
void ngx_registry_report_announce(ngx_registry_report_t *rp,
    ngx_registry_t *registry);


/* for an upstream that has rules; NGX_AGAIN while their table is rewritten */
ngx_int_t ngx_registry_report_rules_read(ngx_registry_report_t *rp,
    ngx_registry_report_upstream_t *u);

/* adds the rules to "e" */
void ngx_registry_report_rules_judge(ngx_registry_report_upstream_t *u,
    ngx_registry_row_t *row, ngx_registry_effective_t *e);

/* a step of the elements of "rules" in JSON; NGX_DONE after the last */
ngx_int_t ngx_registry_report_rules(ngx_registry_report_t *rp,
    ngx_registry_report_upstream_t *u);

/* the formats */

ngx_int_t ngx_registry_report_json(ngx_registry_report_t *rp);
ngx_int_t ngx_registry_report_metrics(ngx_registry_report_t *rp);
ngx_int_t ngx_registry_report_html(ngx_registry_report_t *rp);
ngx_int_t ngx_registry_report_ready(ngx_registry_report_t *rp);


extern const ngx_str_t  ngx_registry_health_names[NGX_REGISTRY_HEALTHS];
extern const ngx_str_t  ngx_registry_trouble_names[NGX_REGISTRY_TROUBLES];

/* the page's Content-Security-Policy */
extern const char  ngx_registry_report_html_policy[];


#endif /* _NGX_REGISTRY_REPORT_H_INCLUDED_ */
