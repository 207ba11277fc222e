
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_REPORT_H_INCLUDED_
#define _NGX_REGISTRY_REPORT_H_INCLUDED_


#include <table/ngx_registry_effective.h>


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


typedef struct {
    ngx_registry_watch_t         *conf;
    ngx_registry_summary_t        summary;
    unsigned                      contacted:1;
    unsigned                      dropped:1;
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
    ngx_uint_t                    ruled;     /* a rule takes it out */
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

    ngx_registry_reader_t         reader;
    ngx_registry_buf_t            slots;      /* entries, by their slot */
    ngx_uint_t                    slot;
    ngx_registry_hash_t           addresses;
    ngx_msec_t                    wait_start;

    ngx_pool_t                   *pool;
    size_t                        held;
    size_t                        ceiling;
};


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

/* for numbers and the module's own words; a failure sticks to "out" */
void ngx_cdecl ngx_registry_report_printf(ngx_registry_report_t *rp,
    const char *fmt, ...);

/* the result is valid until the next call */
ngx_str_t *ngx_registry_report_redact(ngx_str_t *text);


/* the JSON members for "announce" and "elect", each after a comma */
void ngx_registry_report_announce(ngx_registry_report_t *rp,
    ngx_registry_t *registry);


/* for an upstream that has rules; NGX_AGAIN while their table is rewritten */
ngx_int_t ngx_registry_report_rules_read(ngx_registry_report_t *rp,
    ngx_registry_report_upstream_t *u);

/* adds the rules to "e", and returns whether they drain it or put it down */
ngx_uint_t ngx_registry_report_rules_judge(ngx_registry_report_upstream_t *u,
    ngx_registry_row_t *row, ngx_registry_effective_t *e);

/* a step of the elements of "rules" in JSON; NGX_DONE after the last */
ngx_int_t ngx_registry_report_rules(ngx_registry_report_t *rp,
    ngx_registry_report_upstream_t *u);

/* the formats */

ngx_int_t ngx_registry_report_json(ngx_registry_report_t *rp);
ngx_int_t ngx_registry_report_metrics(ngx_registry_report_t *rp);
ngx_int_t ngx_registry_report_html(ngx_registry_report_t *rp);
ngx_int_t ngx_registry_report_ready(ngx_registry_report_t *rp);


/* the page's Content-Security-Policy */
extern const char  ngx_registry_report_html_policy[];


#endif /* _NGX_REGISTRY_REPORT_H_INCLUDED_ */
