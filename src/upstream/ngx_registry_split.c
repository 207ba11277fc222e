
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_split.h>


/* 2^32 divided by the golden ratio, whose multiples spread most evenly */
#define NGX_REGISTRY_SPLIT_STRIDE  0x9e3779b9


static ngx_registry_service_t *ngx_registry_split_find(
    ngx_registry_service_t *service, uint64_t id);
static void ngx_registry_split_leave(ngx_registry_peer_t *peer);
static uint32_t ngx_registry_split_draw(ngx_registry_request_t *rq,
    ngx_registry_service_t *service);
static ngx_uint_t ngx_registry_split_add(ngx_registry_service_t **sides,
    ngx_uint_t n, ngx_registry_service_t *side);


/*
 * A share takes the free cells that follow a place which only its selector
 * decides.  So one that is raised keeps all that it had, and others that come
 * and go disturb it only where they meet it.
 */

void
ngx_registry_split_deal(ngx_registry_rules_t *rules, u_char *cells)
{
    ngx_uint_t  i, cell, left;

    ngx_memzero(cells, NGX_REGISTRY_SHARE_WHOLE);

    for (i = 0; i < rules->nshares; i++) {
        cell = rules->shares[i]->side % NGX_REGISTRY_SHARE_WHOLE;

        for (left = rules->shares[i]->share; left; /* void */ ) {

            if (cells[cell] == 0) {
                cells[cell] = (u_char) (i + 1);
                left--;
            }

            cell = (cell + 1) % NGX_REGISTRY_SHARE_WHOLE;
        }
    }
}


ngx_int_t
ngx_registry_split_place(ngx_registry_balancer_t *b, ngx_registry_peer_t *peer)
{
    uint64_t                 id;
    ngx_registry_service_t  *service, *side;

    service = peer->service;
    id = peer->candidate.down ? 0 : peer->ruling.side;

    if (peer->side && peer->side->id != id) {
        ngx_registry_split_leave(peer);
    }

    if (id && peer->side == NULL) {
        ngx_registry_service_vacate(service, &peer->entries);

        side = ngx_registry_split_find(service, id);

        if (side == NULL) {
            side = ngx_calloc(sizeof(ngx_registry_service_t), ngx_cycle->log);
            if (side == NULL) {
                return NGX_ERROR;
            }

            side->id = id;
            side->parent = service;
            side->sides = service->sides;
            service->sides = side;
        }

        side->refs++;
        peer->side = side;
    }

    return ngx_registry_service_place(b, id ? peer->side : service, peer,
                                      &peer->entries);
}


static ngx_registry_service_t *
ngx_registry_split_find(ngx_registry_service_t *service, uint64_t id)
{
    do {
        service = service->sides;
    } while (service && service->id != id);

    return service;
}


static void
ngx_registry_split_leave(ngx_registry_peer_t *peer)
{
    ngx_registry_service_t  *side, **link;

    side = peer->side;
    peer->side = NULL;

    ngx_registry_service_vacate(side, &peer->entries);

    if (--side->refs) {
        return;
    }

    link = &side->parent->sides;

    while (*link != side) {
        link = &(*link)->sides;
    }

    *link = side->sides;

    ngx_free(side);
}


/*
 * The side that the request has drawn comes first, and then the rest.  Failing
 * those, a second draw chooses among the shares in their proportions.
 */

ngx_uint_t
ngx_registry_split_order(ngx_registry_request_t *rq,
    ngx_registry_service_t *service, ngx_registry_service_t **sides)
{
    uint64_t                   draw;
    ngx_uint_t                 i, n, cell, first;
    ngx_registry_rules_t      *rules;
    ngx_registry_service_t    *side;
    ngx_registry_rule_item_t  *share;

    rules = rq->balancer->rules->set;

    draw = (uint64_t) ngx_registry_split_draw(rq, service)
           * NGX_REGISTRY_SHARE_WHOLE;

    cell = rq->balancer->rules->cells[draw >> 32];
    n = 0;

    if (cell) {
        side = ngx_registry_split_find(service, rules->shares[cell - 1]->side);
        n = ngx_registry_split_add(sides, n, side);
    }

    sides[n++] = service;

    draw = ((draw & 0xffffffff) * rules->shared) >> 32;

    for (first = 0;
         first < rules->nshares && draw >= rules->shares[first]->share;
         first++)
    {
        draw -= rules->shares[first]->share;
    }

    for (i = 0; i < rules->nshares; i++) {
        share = rules->shares[(first + i) % rules->nshares];

        if (share->share) {
            side = ngx_registry_split_find(service, share->side);
            n = ngx_registry_split_add(sides, n, side);
        }
    }

    /* those with a share of 0, and those that members are about to leave */

    for (side = service->sides; side; side = side->sides) {
        n = ngx_registry_split_add(sides, n, side);
    }

    return n;
}


ngx_uint_t
ngx_registry_split_draws(ngx_registry_balancer_t *b, uint32_t *draws)
{
    u_char      *cell;
    ngx_uint_t   i, n;

    for (i = 0, n = 0; i <= b->rules->set->nshares; i++) {
        cell = memchr(b->rules->cells, (int) i, NGX_REGISTRY_SHARE_WHOLE);

        if (cell) {
            draws[n++] = (uint32_t) (((uint64_t) (cell - b->rules->cells) << 32)
                                     / NGX_REGISTRY_SHARE_WHOLE + 1);
        }
    }

    return n;
}


/* a request draws once, so its retries begin on the same side */

static uint32_t
ngx_registry_split_draw(ngx_registry_request_t *rq,
    ngx_registry_service_t *service)
{
    if (rq->drawn) {
        return rq->draw;
    }

    rq->drawn = 1;

    if (rq->key.len) {
        rq->draw = (uint32_t) ngx_registry_hash_bytes(rq->key.data, rq->key.len,
                                                      0);
        return rq->draw;
    }

    /* workers that started alike would all send their first request one way */

    if (service->draw == 0) {
        service->draw = (uint32_t) ngx_random() << 1;
    }

    service->draw += NGX_REGISTRY_SPLIT_STRIDE;
    rq->draw = service->draw;

    return rq->draw;
}


static ngx_uint_t
ngx_registry_split_add(ngx_registry_service_t **sides, ngx_uint_t n,
    ngx_registry_service_t *side)
{
    ngx_uint_t  i;

    for (i = 0; i < n; i++) {

        if (sides[i] == side) {
            return n;
        }
    }

    if (side && n < NGX_REGISTRY_MAX_SIDES) {
        sides[n++] = side;
    }

    return n;
}
