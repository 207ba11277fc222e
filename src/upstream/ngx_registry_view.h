
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_VIEW_H_INCLUDED_
#define _NGX_REGISTRY_VIEW_H_INCLUDED_


#include <upstream/ngx_registry_balancer.h>


/*
 * Whom a new request can reach, as status asks it of the worker that it runs
 * in.  The answers come from that worker's peers, by trials of the pick that
 * requests use, and from what the other workers have published of their own
 * failures and connections.  Nothing here takes a turn or holds a peer, so
 * the caller may pause between any two calls.
 */


/* of a member's several addresses, the one that comes first here counts */

typedef enum {
    NGX_REGISTRY_WHY_NONE = 0,
    NGX_REGISTRY_WHY_WAITING,
    NGX_REGISTRY_WHY_FULL,
    NGX_REGISTRY_WHY_FAILED,
    NGX_REGISTRY_WHY_EJECTED,
    NGX_REGISTRY_WHY_DRAINING,
    NGX_REGISTRY_WHY_DOWN,
    NGX_REGISTRY_WHY_RULE,
    NGX_REGISTRY_WHYS
} ngx_registry_why_e;


typedef struct {
    ngx_registry_why_e        why;

    /* of an address that is ejected or on trial, or NULL */
    ngx_registry_standing_t  *ejected;

    /* in how many workers "max_fails" holds an address of it back */
    unsigned                  failed_in:16;

    /* it serves, though its latest attempts have all failed */
    unsigned                  failing:1;

    /* it serves as a backup or a last resort, for want of anybody better */
    unsigned                  fallback:1;
} ngx_registry_verdict_t;


typedef struct {
    ngx_registry_balancer_t  *balancer;
    uint64_t                  serial;     /* earlier surveys are too old */
    ngx_uint_t                rounds;
    ngx_uint_t                workers;
    uint64_t                  all;        /* their mask */
} ngx_registry_view_t;


#define ngx_registry_view_statics(view)  (view)->balancer->statics.nelts


extern const ngx_str_t  ngx_registry_why_names[NGX_REGISTRY_WHYS];


/*
 * Lets the worker catch up with the tables, as a request does.  NGX_AGAIN says
 * that a large batch is still being applied; the view is usable all the same.
 */
ngx_int_t ngx_registry_view_open(ngx_registry_view_t *view,
    ngx_registry_upstream_t *upstream);

/*
 * For an admitted row of that rank, of whose addresses "among" has a bit for
 * each that is to be judged.  Returns those that no other member has taken
 * from it; with none of all, the row is superseded.
 */
uint64_t ngx_registry_view_member(ngx_registry_view_t *view,
    ngx_registry_watch_t *watch, ngx_registry_row_t *row, ngx_uint_t rank,
    uint64_t among, ngx_registry_verdict_t *verdict);

/*
 * For static server n, in the service of that name, or with an empty one for
 * the requests that name none.  Returns NGX_DECLINED if there is no such
 * service.
 */
ngx_int_t ngx_registry_view_static(ngx_registry_view_t *view, ngx_uint_t n,
    ngx_str_t *name, ngx_registry_verdict_t *verdict);

/* makes one verdict of two for the same server; begin with NGX_REGISTRY_WHYS */
void ngx_registry_verdict_merge(ngx_registry_verdict_t *verdict,
    ngx_registry_verdict_t *other);


#endif /* _NGX_REGISTRY_VIEW_H_INCLUDED_ */
