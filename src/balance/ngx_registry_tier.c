
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_tier.h>


ngx_int_t
ngx_registry_tier_init(ngx_registry_tier_t *tier,
    const ngx_registry_method_t *method, ngx_queue_t *backlog)
{
    tier->method = method;
    tier->backlog = backlog;

    return method->create ? method->create(tier) : NGX_OK;
}


void
ngx_registry_tier_free(ngx_registry_tier_t *tier)
{
    ngx_uint_t                   n;
    ngx_registry_round_robin_t  *rr;

    rr = &tier->round_robin;

    for (n = rr->count; n; n--) {
        ngx_registry_tier_remove(ngx_registry_round_robin_entry(rr, n - 1));
    }

    if (tier->method->destroy) {
        tier->method->destroy(tier);
    }
}


ngx_registry_tier_entry_t *
ngx_registry_tier_add(ngx_registry_tier_t *tier,
    ngx_registry_candidate_t *candidate)
{
    ngx_registry_tier_entry_t  *entry;

    entry = ngx_calloc(tier->method->entry_size, ngx_cycle->log);
    if (entry == NULL) {
        return NULL;
    }

    entry->candidate = candidate;
    entry->tier = tier;

    if (ngx_registry_round_robin_add(&tier->round_robin, entry) != NGX_OK) {
        ngx_free(entry);
        return NULL;
    }

    if (tier->method->add && tier->method->add(entry) != NGX_OK) {
        ngx_registry_round_robin_remove(&tier->round_robin, entry);
        ngx_free(entry);
        return NULL;
    }

    return entry;
}


void
ngx_registry_tier_remove(ngx_registry_tier_entry_t *entry)
{
    ngx_registry_tier_t  *tier;

    tier = entry->tier;

    ngx_registry_round_robin_remove(&tier->round_robin, entry);

    if (tier->method->remove) {
        tier->method->remove(entry);
    }

    ngx_free(entry);
}


ngx_int_t
ngx_registry_tier_update(ngx_registry_tier_entry_t *entry)
{
    ngx_registry_tier_t  *tier;

    tier = entry->tier;

    ngx_registry_round_robin_reweigh(&tier->round_robin, entry);

    return tier->method->update ? tier->method->update(entry) : NGX_OK;
}


/* nginx's weights are whole, and a key must find the server it finds there */

uint64_t
ngx_registry_tier_width(ngx_registry_tier_entry_t *entry)
{
    uint64_t  weight, whole;

    weight = entry->candidate->weight;

    if (entry->tier->method->key == NGX_REGISTRY_KEY_NONE) {
        return weight;
    }

    whole = (weight + NGX_REGISTRY_WEIGHT_UNIT / 2) / NGX_REGISTRY_WEIGHT_UNIT;

    return ngx_max(whole, 1);
}
