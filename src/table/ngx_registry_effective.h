
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_EFFECTIVE_H_INCLUDED_
#define _NGX_REGISTRY_EFFECTIVE_H_INCLUDED_


#include <mirror/ngx_registry_rules.h>
#include <table/ngx_registry_table.h>


/*
 * Who serves, and why the others do not.  A row has the watcher's verdict;
 * this adds what the reader's own configuration and clock say.  The workers
 * route by it and status shows it, so neither may judge a row by itself.
 */


/*
 * The lower rank serves first.  A preferred member comes before all of these:
 * its rank is NGX_REGISTRY_RANK_STATIC less its preference.  Where backups
 * have a priority, that is added to one of the two ranks of standbys.
 */

#define NGX_REGISTRY_RANK_STATIC       255
#define NGX_REGISTRY_RANK_UP           256
#define NGX_REGISTRY_RANK_BUSY         257
#define NGX_REGISTRY_RANK_STANDBY      258
#define NGX_REGISTRY_RANK_BACKUP       (258 + NGX_REGISTRY_PRIORITIES)
#define NGX_REGISTRY_RANK_BUSY_BACKUP  (259 + NGX_REGISTRY_PRIORITIES)
#define NGX_REGISTRY_RANK_LATE_STANDBY (260 + NGX_REGISTRY_PRIORITIES)
#define NGX_REGISTRY_RANK_LAST_RESORT  (260 + 2 * NGX_REGISTRY_PRIORITIES)
#define NGX_REGISTRY_RANK_DRAINING     (261 + 2 * NGX_REGISTRY_PRIORITIES)
#define NGX_REGISTRY_RANK_DOWN         (262 + 2 * NGX_REGISTRY_PRIORITIES)


typedef struct {
    ngx_registry_reason_e         reason;
    ngx_registry_member_state_e   state;

    /* NGX_REGISTRY_RANK_DOWN unless it is admitted */
    ngx_uint_t                    rank;

    /* a bit for each of the row's addresses that no "server" line takes out */
    uint64_t                      spared;

    ngx_uint_t                    weight;     /* hundredths */
    ngx_uint_t                    max_fails;
    ngx_uint_t                    max_conns;
    time_t                        fail_timeout;
} ngx_registry_effective_t;


#define ngx_registry_effective_spares(spared, i)  (((spared) >> (i)) & 1)


/* "dropped" is what ngx_registry_effective_dropped() said of the watch */
void ngx_registry_effective(ngx_registry_watch_t *watch,
    ngx_registry_row_t *row, ngx_uint_t dropped, ngx_registry_effective_t *e);

/* adds what the upstream's rules say; they can only lower state and rank */
void ngx_registry_effective_rule(ngx_registry_effective_t *e,
    ngx_registry_ruling_t *ruling);

/* whether "disconnected=drop" takes out all of the watch's members now */
ngx_uint_t ngx_registry_effective_dropped(ngx_registry_reader_t *reader);

/*
 * Of two members of an upstream that share an address, whether the first
 * counts.  If neither supersedes the other, that of the earlier watch does.
 */
ngx_uint_t ngx_registry_effective_supersedes(ngx_registry_watch_t *watch,
    ngx_registry_row_t *row, ngx_registry_watch_t *other_watch,
    ngx_registry_row_t *other);


#endif /* _NGX_REGISTRY_EFFECTIVE_H_INCLUDED_ */
