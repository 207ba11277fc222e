
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_TIER_H_INCLUDED_
#define _NGX_REGISTRY_TIER_H_INCLUDED_


#include <balance/ngx_registry_round_robin.h>


/* a tier is a set of equal candidates, and a method chooses among them */


/* as in nginx, a method that misses this often yields to round robin */
#define NGX_REGISTRY_METHOD_MISSES  21


typedef enum {
    NGX_REGISTRY_KEY_NONE = 0,
    NGX_REGISTRY_KEY_CLIENT,    /* the client's network */
    NGX_REGISTRY_KEY_VALUE      /* the value that the directive names */
} ngx_registry_key_e;


/* of the functions, only pick() is required */

typedef struct {
    const char                    *name;
    ngx_registry_key_e             key;

    /* of a structure that begins with ngx_registry_tier_entry_t */
    size_t                         entry_size;

    /* digests a server's name, or a member's "host:port", for its candidate */
    uint32_t                     (*seed)(ngx_str_t *server);

    /* these two look after tier->data; the tier is empty in both */
    ngx_int_t                    (*create)(ngx_registry_tier_t *tier);
    void                         (*destroy)(ngx_registry_tier_t *tier);

    ngx_int_t                    (*add)(ngx_registry_tier_entry_t *entry);
    void                         (*remove)(ngx_registry_tier_entry_t *entry);

    /* the candidate has changed; NGX_DECLINED has it removed and added */
    ngx_int_t                    (*update)(ngx_registry_tier_entry_t *entry);

    /*
     * Does up to that many units of the work that the functions above have
     * left in the backlog.  Returns how many, or NGX_ERROR.
     */
    ngx_int_t                    (*work)(ngx_queue_t *backlog, ngx_int_t units);

    /*
     * Returns a usable candidate, or NULL if there is none.  The tier has
     * two entries or more, and a key that is needed is not empty.  A retry
     * walks the same sequence again, past the candidates that it has tried,
     * so it needs no state that a change of members could spoil.
     */
    ngx_registry_candidate_t  *(*pick)(ngx_registry_tier_t *tier,
                                       ngx_registry_pick_t *pick);
} ngx_registry_method_t;


/* a candidate's place in a tier; a static server may be in several tiers */

struct ngx_registry_tier_entry_s {
    ngx_registry_candidate_t      *candidate;
    ngx_registry_tier_t           *tier;

    /* in the round robin; its credit is base + weight * clock */
    int64_t                        base;
    int64_t                        weight;
    uint64_t                       order;
    ngx_uint_t                     index;
    ngx_uint_t                     earned;     /* of a turn, in "slow_start" */

    /* as "least_conn" last saw them; NGX_CONF_UNSET_UINT if it was unusable */
    ngx_uint_t                     conns;
};


struct ngx_registry_tier_s {
    ngx_registry_round_robin_t     round_robin;
    const ngx_registry_method_t   *method;
    void                          *data;       /* the method's */
    ngx_queue_t                   *backlog;    /* one for an upstream's tiers */
};


#define ngx_registry_tier_size(tier)  (tier)->round_robin.count

#define ngx_registry_tier_candidate(tier, i)                                  \
    ngx_registry_round_robin_entry(&(tier)->round_robin, i)->candidate


/* the tier must be zeroed; after NGX_ERROR there is nothing to free */
ngx_int_t ngx_registry_tier_init(ngx_registry_tier_t *tier,
    const ngx_registry_method_t *method, ngx_queue_t *backlog);

/* also removes the entries that are left */
void ngx_registry_tier_free(ngx_registry_tier_t *tier);

ngx_registry_tier_entry_t *ngx_registry_tier_add(ngx_registry_tier_t *tier,
    ngx_registry_candidate_t *candidate);
void ngx_registry_tier_remove(ngx_registry_tier_entry_t *entry);

/* follows the candidate's settings; NGX_DECLINED if it needs a new entry */
ngx_int_t ngx_registry_tier_update(ngx_registry_tier_entry_t *entry);

/* its weight in hundredths or, under a method with a key, in whole units */
uint64_t ngx_registry_tier_width(ngx_registry_tier_entry_t *entry);


/* NULL if nobody in the tier is usable */

static ngx_inline ngx_registry_candidate_t *
ngx_registry_tier_pick(ngx_registry_tier_t *tier, ngx_registry_pick_t *pick)
{
    if (ngx_registry_tier_size(tier) == 1
        || (tier->method->key && pick->key->len == 0))
    {
        return ngx_registry_round_robin_pick(tier, pick);
    }

    return tier->method->pick(tier, pick);
}


extern const ngx_registry_method_t  ngx_registry_round_robin_method;
extern const ngx_registry_method_t  ngx_registry_least_conn_method;
extern const ngx_registry_method_t  ngx_registry_random_method;
extern const ngx_registry_method_t  ngx_registry_random_two_method;
extern const ngx_registry_method_t  ngx_registry_ip_hash_method;
extern const ngx_registry_method_t  ngx_registry_key_hash_method;
extern const ngx_registry_method_t  ngx_registry_consistent_hash_method;


#endif /* _NGX_REGISTRY_TIER_H_INCLUDED_ */
