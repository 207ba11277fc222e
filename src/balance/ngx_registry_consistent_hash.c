
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_points.h>
#include <balance/ngx_registry_tier.h>


/*
 * The points are those of nginx and of Cache::Memcached::Fast: each is the
 * CRC32 of the server's name and the point before.  That step can be undone,
 * so an entry adds and drops points at the end of its sequence.  It does so
 * in the backlog, where a point is a unit of work.
 */


#define NGX_REGISTRY_RING_POINTS      160
#define NGX_REGISTRY_RING_MAX_POINTS  4000000

/* how many points are fetched from memory together */
#define NGX_REGISTRY_RING_BATCH       32

/* how many points of entries that have left a search may pass over */
#define NGX_REGISTRY_RING_MAX_STEPS   4096


/* the points of one entry; it stays until the last of them has gone */

typedef struct {
    ngx_registry_tier_entry_t  *entry;
    uint64_t                    width;
    uint32_t                    seed;

    /* the first points of its sequence, and the last of those */
    uint32_t                    count;
    uint32_t                    last;

    ngx_queue_t                 queue;
} ngx_registry_arc_t;


typedef struct {
    ngx_registry_tier_entry_t   entry;
    ngx_registry_arc_t         *arc;
} ngx_registry_ring_entry_t;


typedef struct {
    ngx_registry_points_t       points;

    uint64_t                    width;
    ngx_uint_t                  entries;
    ngx_uint_t                  halvings;
    ngx_uint_t                  turn;

    ngx_queue_t                 finished;
    ngx_queue_t                 unfinished;

    ngx_queue_t                *backlog;
    ngx_queue_t                 queue;
} ngx_registry_ring_t;


static uint32_t ngx_registry_ring_seed(ngx_str_t *server);
static ngx_int_t ngx_registry_ring_create(ngx_registry_tier_t *tier);
static void ngx_registry_ring_destroy(ngx_registry_tier_t *tier);
static ngx_int_t ngx_registry_ring_add(ngx_registry_tier_entry_t *entry);
static void ngx_registry_ring_remove(ngx_registry_tier_entry_t *entry);
static ngx_int_t ngx_registry_ring_update(ngx_registry_tier_entry_t *entry);
static ngx_int_t ngx_registry_ring_work(ngx_queue_t *backlog, ngx_int_t points);
static ngx_registry_candidate_t *ngx_registry_ring_pick(
    ngx_registry_tier_t *tier, ngx_registry_pick_t *pick);
static void ngx_registry_ring_changed(ngx_registry_ring_t *ring,
    ngx_registry_arc_t *arc);
static ngx_int_t ngx_registry_ring_work_arcs(ngx_registry_ring_t *ring,
    ngx_int_t points);
static ngx_int_t ngx_registry_ring_work_arc(ngx_registry_ring_t *ring,
    ngx_registry_arc_t *arc, ngx_int_t points);
static ngx_int_t ngx_registry_ring_lengthen(ngx_registry_ring_t *ring,
    ngx_registry_arc_t *arc, ngx_uint_t n);
static void ngx_registry_ring_shorten(ngx_registry_ring_t *ring,
    ngx_registry_arc_t *arc, ngx_uint_t n);
static uint32_t ngx_registry_ring_next(uint32_t seed, uint32_t point);
static uint32_t ngx_registry_ring_previous(uint32_t seed, uint32_t point);
static void ngx_registry_ring_init_undo(void);
static ngx_int_t ngx_registry_ring_choose(ngx_registry_ring_t *ring,
    ngx_registry_point_t *points, ngx_uint_t n, ngx_registry_pick_t *pick,
    ngx_registry_candidate_t **candidate);


#define ngx_registry_ring_arc(e)  ((ngx_registry_ring_entry_t *) (e))->arc


const ngx_registry_method_t  ngx_registry_consistent_hash_method = {
    "hash consistent",                     /* name */
    NGX_REGISTRY_KEY_VALUE,                /* key */
    sizeof(ngx_registry_ring_entry_t),     /* entry size */
    ngx_registry_ring_seed,                /* seed */
    ngx_registry_ring_create,              /* create */
    ngx_registry_ring_destroy,             /* destroy */
    ngx_registry_ring_add,                 /* add */
    ngx_registry_ring_remove,              /* remove */
    ngx_registry_ring_update,              /* update */
    ngx_registry_ring_work,                /* work */
    ngx_registry_ring_pick                 /* pick */
};


/* by the top byte of a CRC32, what undoes its last step */
static uint32_t  ngx_registry_ring_undo[256];


static ngx_int_t
ngx_registry_ring_create(ngx_registry_tier_t *tier)
{
    ngx_registry_ring_t  *ring;

    ring = ngx_calloc(sizeof(ngx_registry_ring_t), ngx_cycle->log);
    if (ring == NULL) {
        return NGX_ERROR;
    }

    if (ngx_registry_ring_undo[1] == 0) {
        ngx_registry_ring_init_undo();
    }

    ring->backlog = tier->backlog;

    ngx_queue_init(&ring->finished);
    ngx_queue_init(&ring->unfinished);

    tier->data = ring;

    return NGX_OK;
}


static void
ngx_registry_ring_destroy(ngx_registry_tier_t *tier)
{
    ngx_queue_t          *q, *next;
    ngx_registry_ring_t  *ring;

    ring = tier->data;

    if (!ngx_queue_empty(&ring->unfinished)) {
        ngx_queue_remove(&ring->queue);
    }

    for (q = ngx_queue_head(&ring->unfinished);
         q != ngx_queue_sentinel(&ring->unfinished);
         q = next)
    {
        next = ngx_queue_next(q);
        ngx_free(ngx_queue_data(q, ngx_registry_arc_t, queue));
    }

    ngx_registry_points_free(&ring->points);
    ngx_free(ring);
}


/* the unfinished CRC32 of "HOST \0 PORT" */

static uint32_t
ngx_registry_ring_seed(ngx_str_t *server)
{
    u_char    *host, *host_end, *port, *end;
    uint32_t   crc;

    host = server->data;
    end = host + server->len;

    port = end;

    while (port > host && port[-1] >= '0' && port[-1] <= '9') {
        port--;
    }

    if (server->len >= 5 && ngx_strncasecmp(host, (u_char *) "unix:", 5) == 0) {
        host += 5;
        host_end = port = end;

    } else if (port > host && port[-1] == ':') {
        host_end = port - 1;

    } else {
        host_end = port = end;
    }

    ngx_crc32_init(crc);
    ngx_crc32_update(&crc, host, host_end - host);
    ngx_crc32_update(&crc, (u_char *) "", 1);
    ngx_crc32_update(&crc, port, end - port);

    return crc;
}


static ngx_int_t
ngx_registry_ring_add(ngx_registry_tier_entry_t *entry)
{
    ngx_registry_arc_t   *arc;
    ngx_registry_ring_t  *ring;

    ring = entry->tier->data;

    arc = ngx_calloc(sizeof(ngx_registry_arc_t), ngx_cycle->log);
    if (arc == NULL) {
        return NGX_ERROR;
    }

    arc->entry = entry;
    arc->seed = entry->candidate->seed;
    ngx_registry_ring_arc(entry) = arc;

    ring->entries++;
    ngx_queue_insert_tail(&ring->finished, &arc->queue);
    ngx_registry_ring_changed(ring, arc);

    return NGX_OK;
}


static void
ngx_registry_ring_remove(ngx_registry_tier_entry_t *entry)
{
    ngx_registry_arc_t   *arc;
    ngx_registry_ring_t  *ring;

    ring = entry->tier->data;

    arc = ngx_registry_ring_arc(entry);
    arc->entry = NULL;

    ring->entries--;
    ngx_registry_ring_changed(ring, arc);
}


static ngx_int_t
ngx_registry_ring_update(ngx_registry_tier_entry_t *entry)
{
    ngx_registry_arc_t  *arc;

    arc = ngx_registry_ring_arc(entry);

    if (arc->seed != entry->candidate->seed) {
        return NGX_DECLINED;
    }

    if (arc->width != ngx_registry_tier_width(entry)) {
        ngx_registry_ring_changed(entry->tier->data, arc);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_ring_work(ngx_queue_t *backlog, ngx_int_t points)
{
    ngx_int_t             n, moved;
    ngx_queue_t          *q, *next;
    ngx_registry_ring_t  *ring;

    moved = 0;

    for (q = ngx_queue_head(backlog);
         q != ngx_queue_sentinel(backlog) && moved < points;
         q = next)
    {
        next = ngx_queue_next(q);
        ring = ngx_queue_data(q, ngx_registry_ring_t, queue);

        n = ngx_registry_ring_work_arcs(ring, points - moved);

        if (n == NGX_ERROR) {
            return NGX_ERROR;
        }

        if (ngx_queue_empty(&ring->unfinished)) {
            ngx_queue_remove(q);
        }

        moved += n;
    }

    return moved;
}


static ngx_registry_candidate_t *
ngx_registry_ring_pick(ngx_registry_tier_t *tier, ngx_registry_pick_t *pick)
{
    uint32_t                   hash;
    ngx_uint_t                 n, points, steps;
    ngx_registry_ring_t       *ring;
    ngx_registry_point_t      *point;
    ngx_registry_candidate_t  *candidate;

    ring = tier->data;
    hash = ngx_crc32_long(pick->key->data, pick->key->len);

    points = NGX_REGISTRY_METHOD_MISSES;
    candidate = NULL;

    for (steps = 0; points && steps < NGX_REGISTRY_RING_MAX_STEPS; steps++) {

        point = ngx_registry_points_find(&ring->points, hash, &n);
        if (point == NULL) {
            break;
        }

        if (ngx_registry_ring_choose(ring, point, n, pick, &candidate)
            == NGX_OK)
        {
            points = candidate ? 0 : points - 1;
        }

        hash = point->hash + 1;
    }

    return candidate ? candidate : ngx_registry_round_robin_pick(tier, pick);
}


/*
 * The scale depends on the weights alone, so that all who have the same
 * members have the same ring.
 */

static void
ngx_registry_ring_changed(ngx_registry_ring_t *ring, ngx_registry_arc_t *arc)
{
    uint64_t    points;
    ngx_uint_t  halvings;

    ring->width -= arc->width;
    arc->width = arc->entry ? ngx_registry_tier_width(arc->entry) : 0;
    ring->width += arc->width;

    if (!ngx_queue_empty(&ring->unfinished)) {
        ngx_queue_remove(&ring->queue);
    }

    ngx_queue_insert_head(ring->backlog, &ring->queue);

    ngx_queue_remove(&arc->queue);
    ngx_queue_insert_head(&ring->unfinished, &arc->queue);

    points = ring->width * NGX_REGISTRY_RING_POINTS;
    halvings = 0;

    /* when scaled, each entry may be rounded up by one point */

    while (points
           && points + (halvings ? ring->entries : 0)
              > NGX_REGISTRY_RING_MAX_POINTS)
    {
        points /= 2;
        halvings++;
    }

    if (halvings != ring->halvings && !ngx_queue_empty(&ring->finished)) {
        ngx_queue_add(&ring->unfinished, &ring->finished);
        ngx_queue_init(&ring->finished);
    }

    ring->halvings = halvings;
}


static ngx_int_t
ngx_registry_ring_work_arcs(ngx_registry_ring_t *ring, ngx_int_t points)
{
    ngx_int_t            n, moved;
    ngx_queue_t         *q, *next;
    ngx_registry_arc_t  *arc;

    moved = 0;

    for (q = ngx_queue_head(&ring->unfinished);
         q != ngx_queue_sentinel(&ring->unfinished);
         q = next)
    {
        next = ngx_queue_next(q);
        arc = ngx_queue_data(q, ngx_registry_arc_t, queue);

        n = ngx_registry_ring_work_arc(ring, arc, points - moved);

        if (n == NGX_ERROR) {
            return NGX_ERROR;
        }

        moved += n;

        if (moved == points) {
            break;
        }

        ngx_queue_remove(q);

        if (arc->entry) {
            ngx_queue_insert_tail(&ring->finished, q);

        } else {
            ngx_free(arc);
        }
    }

    return moved;
}


/* returns how many points it has moved: fewer if the arc is finished */

static ngx_int_t
ngx_registry_ring_work_arc(ngx_registry_ring_t *ring, ngx_registry_arc_t *arc,
    ngx_int_t points)
{
    ngx_int_t   n;
    ngx_uint_t  wanted, batch;

    wanted = (arc->width * NGX_REGISTRY_RING_POINTS) >> ring->halvings;

    if (wanted == 0 && arc->entry) {
        wanted = 1;
    }

    for (n = 0; n < points && arc->count != wanted; n += batch) {
        batch = ngx_min(points - n, NGX_REGISTRY_RING_BATCH);

        if (arc->count > wanted) {
            batch = ngx_min(batch, arc->count - wanted);
            ngx_registry_ring_shorten(ring, arc, batch);
            continue;
        }

        batch = ngx_min(batch, wanted - arc->count);

        if (ngx_registry_ring_lengthen(ring, arc, batch) != NGX_OK) {
            ngx_log_error(NGX_LOG_ALERT, ngx_cycle->log, 0,
                          "no memory for the points of a registry's ring");
            return NGX_ERROR;
        }
    }

    return n;
}


/*
 * A large ring is not in the processor's cache, and waiting for each point
 * in turn would be most of a change's cost.
 */

static ngx_int_t
ngx_registry_ring_lengthen(ngx_registry_ring_t *ring, ngx_registry_arc_t *arc,
    ngx_uint_t n)
{
    uint32_t    hash, hashes[NGX_REGISTRY_RING_BATCH];
    ngx_uint_t  i;

    hash = arc->last;

    for (i = 0; i < n; i++) {
        hash = ngx_registry_ring_next(arc->seed, hash);
        hashes[i] = hash;
        ngx_registry_points_prefetch(&ring->points, hash);
    }

    for (i = 0; i < n; i++) {
        if (ngx_registry_points_insert(&ring->points, hashes[i], arc) != NGX_OK)
        {
            return NGX_ERROR;
        }

        arc->last = hashes[i];
        arc->count++;
    }

    return NGX_OK;
}


static void
ngx_registry_ring_shorten(ngx_registry_ring_t *ring, ngx_registry_arc_t *arc,
    ngx_uint_t n)
{
    uint32_t    hashes[NGX_REGISTRY_RING_BATCH];
    ngx_uint_t  i;

    for (i = 0; i < n; i++) {
        hashes[i] = arc->last;
        ngx_registry_points_prefetch(&ring->points, arc->last);

        arc->last = ngx_registry_ring_previous(arc->seed, arc->last);
        arc->count--;
    }

    for (i = 0; i < n; i++) {
        ngx_registry_points_delete(&ring->points, hashes[i], arc);
    }
}


/* four bytes, the lowest first, enter a CRC32 as one word */

static uint32_t
ngx_registry_ring_next(uint32_t seed, uint32_t point)
{
    uint32_t    crc;
    ngx_uint_t  i;

    crc = seed ^ point;

    for (i = 0; i < 4; i++) {
        crc = (crc >> 8) ^ ngx_crc32_table256[crc & 0xff];
    }

    return ~crc;
}


static uint32_t
ngx_registry_ring_previous(uint32_t seed, uint32_t point)
{
    uint32_t    crc;
    ngx_uint_t  i;

    crc = ~point;

    for (i = 0; i < 4; i++) {
        crc = (crc << 8) ^ ngx_registry_ring_undo[crc >> 24];
    }

    return crc ^ seed;
}


/* no two entries of the CRC32's table have the same top byte */

static void
ngx_registry_ring_init_undo(void)
{
    uint32_t  i, entry;

    for (i = 0; i < 256; i++) {
        entry = ngx_crc32_table256[i];
        ngx_registry_ring_undo[entry >> 24] = (entry << 8) | i;
    }
}


/*
 * Where arcs share a point, it belongs to the first candidate in order; and
 * the addresses of one name, which share all their points, take turns.
 * Returns NGX_DECLINED if all of those entries have left.
 */

static ngx_int_t
ngx_registry_ring_choose(ngx_registry_ring_t *ring,
    ngx_registry_point_t *points, ngx_uint_t n, ngx_registry_pick_t *pick,
    ngx_registry_candidate_t **candidate)
{
    ngx_uint_t           i;
    ngx_registry_arc_t  *arc, *owner;

    owner = NULL;

    for (i = 0; i < n; i++) {
        arc = points[i].owner;

        if (arc->entry
            && (owner == NULL
                || ngx_registry_candidate_compare(arc->entry->candidate,
                                                  owner->entry->candidate)
                   < 0))
        {
            owner = arc;
        }
    }

    if (owner == NULL) {
        return NGX_DECLINED;
    }

    for (i = 0; i < n; i++) {
        arc = points[(n == 1) ? 0 : ring->turn++ % n].owner;

        if (arc->entry && arc->seed == owner->seed
            && ngx_registry_candidate_usable(arc->entry->candidate, pick))
        {
            *candidate = arc->entry->candidate;
            break;
        }
    }

    return NGX_OK;
}
