
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_RULES_H_INCLUDED_
#define _NGX_REGISTRY_RULES_H_INCLUDED_


#include <mirror/ngx_registry_policy.h>
#include <record/ngx_registry_rule.h>


/*
 * An entry of rules travels as one row, so it changes at once, and holds,
 * snapshots and reloads treat it as they do a member.  The row's metadata has
 * a pair for each rule: its line's number, and its text.  If the line could
 * not be kept, a space and the cause follow the number.
 *
 * Whoever reads such rows makes a set of them, and asks that about members.
 */

#define NGX_REGISTRY_MAX_RULE_ENTRIES  4096
#define NGX_REGISTRY_MAX_ENTRY_RULES   512
#define NGX_REGISTRY_MAX_RULES         4096
#define NGX_REGISTRY_MAX_SHARES        16


typedef struct {
    ngx_registry_hash_node_t      node;
    ngx_registry_rule_t           rule;

    ngx_str_t                     key;       /* raw */
    ngx_uint_t                    line;      /* 0: the whole entry */
    ngx_str_t                     text;
    const char                   *error;     /* NULL if it is in force */

    /* with a share: a hash of its selector, and what it gets beside others */
    uint64_t                      side;
    ngx_uint_t                    share;
} ngx_registry_rule_item_t;


typedef struct {
    ngx_registry_rule_item_t     *items;     /* by key and line */
    ngx_uint_t                    count;
    ngx_uint_t                    bad;
    ngx_registry_hash_t           index;

    ngx_registry_rule_item_t     *shares[NGX_REGISTRY_MAX_SHARES];
    ngx_uint_t                    nshares;
    ngx_uint_t                    shared;    /* their sum */
} ngx_registry_rules_t;


/* what the rules make of one address of a member; zeroes leave it alone */

typedef struct {
    uint64_t                      side;
    uint32_t                      weight;
    ngx_registry_member_state_e   state;
} ngx_registry_ruling_t;


/* a heap row for the entry, or NULL */
ngx_registry_row_t *ngx_registry_rules_row(ngx_registry_item_t *item);

/*
 * Sorts the rows, among which may be NULLs, and keeps nothing of them.
 * Returns NULL if memory ran out.
 */
ngx_registry_rules_t *ngx_registry_rules_create(ngx_registry_row_t **rows,
    ngx_uint_t n);

/* the set may be NULL, here and in the next */
void ngx_registry_rules_free(ngx_registry_rules_t *rules);

void ngx_registry_rules_apply(ngx_registry_rules_t *rules,
    ngx_registry_row_t *row, ngx_registry_ip_t *ip,
    ngx_registry_ruling_t *ruling);

/* whether the selector fits that address of the member */
ngx_uint_t ngx_registry_rule_picks(ngx_registry_rule_t *rule,
    ngx_registry_row_t *row, ngx_registry_ip_t *ip);


#endif /* _NGX_REGISTRY_RULES_H_INCLUDED_ */
