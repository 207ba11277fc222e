
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_points.h>


/*
 * A sector is a sorted array with gaps.  A point's home is where it would
 * stand if hashes were evenly spaced, and it stands there or just after, with
 * no gap between.  So a change moves a few neighbours, at an address that is
 * known beforehand.  The last slot stays vacant, which ends every search.
 *
 * A large set is split by the top bits of its hashes, so that no more than
 * one sector is ever rebuilt at once.
 */


#define NGX_REGISTRY_POINTS_SPLIT  8192
#define NGX_REGISTRY_POINTS_BITS   8

#define NGX_REGISTRY_POINTS_HOMES  32
#define NGX_REGISTRY_POINTS_TAIL   8
#define NGX_REGISTRY_POINTS_LINES  3


static ngx_int_t ngx_registry_points_split(ngx_registry_points_t *points,
    ngx_uint_t bits);
static ngx_int_t ngx_registry_points_add(ngx_registry_points_t *points,
    ngx_registry_point_t *point);
static ngx_int_t ngx_registry_sector_rebuild(ngx_registry_points_t *points,
    ngx_registry_sector_t *sector);
static ngx_int_t ngx_registry_sector_extend(ngx_registry_sector_t *sector,
    ngx_uint_t size);
static ngx_inline ngx_uint_t ngx_registry_sector_search(
    ngx_registry_points_t *points, ngx_registry_sector_t *sector,
    uint32_t hash);


#define ngx_registry_points_size(points)  ((ngx_uint_t) 1 << (points)->bits)

#define ngx_registry_points_sector(points, hash)                              \
    (&(points)->sectors[(uint64_t) (hash) >> (32 - (points)->bits)])

#define ngx_registry_sector_home(points, sector, hash)                        \
    ((uint64_t) (uint32_t) ((hash) << (points)->bits) * (sector)->homes >> 32)


ngx_int_t
ngx_registry_points_insert(ngx_registry_points_t *points, uint32_t hash,
    void *owner)
{
    ngx_uint_t            bits;
    ngx_registry_point_t  point;

    bits = (points->count < NGX_REGISTRY_POINTS_SPLIT)
           ? 0 : NGX_REGISTRY_POINTS_BITS;

    if ((points->sectors == NULL || points->bits < bits)
        && ngx_registry_points_split(points, bits) != NGX_OK)
    {
        return NGX_ERROR;
    }

    point.hash = hash;
    point.owner = owner;

    return ngx_registry_points_add(points, &point);
}


void
ngx_registry_points_delete(ngx_registry_points_t *points, uint32_t hash,
    void *owner)
{
    ngx_uint_t              i;
    ngx_registry_point_t   *slots;
    ngx_registry_sector_t  *sector;

    sector = ngx_registry_points_sector(points, hash);
    slots = sector->slots;

    i = ngx_registry_sector_search(points, sector, hash);

    while (slots[i].owner != owner) {
        i++;
    }

    while (slots[i + 1].owner
           && ngx_registry_sector_home(points, sector, slots[i + 1].hash) <= i)
    {
        slots[i] = slots[i + 1];
        i++;
    }

    slots[i].owner = NULL;

    sector->count--;
    points->count--;

    /* a search would have long gaps to cross */

    if (sector->count < sector->homes / 4
        && sector->homes > 2 * NGX_REGISTRY_POINTS_HOMES)
    {
        (void) ngx_registry_sector_rebuild(points, sector);
    }
}


void
ngx_registry_points_prefetch(ngx_registry_points_t *points, uint32_t hash)
{
    size_t                  at, end;
    ngx_registry_sector_t  *sector;

    if (points->bits == 0) {
        return;
    }

    sector = ngx_registry_points_sector(points, hash);

    at = ngx_registry_sector_home(points, sector, hash)
         * sizeof(ngx_registry_point_t);

    end = ngx_min(at + NGX_REGISTRY_POINTS_LINES * NGX_CPU_CACHE_LINE,
                  sector->size * sizeof(ngx_registry_point_t));

    for ( /* void */ ; at < end; at += NGX_CPU_CACHE_LINE) {
        __builtin_prefetch((u_char *) sector->slots + at, 1);
    }
}


ngx_registry_point_t *
ngx_registry_points_find(ngx_registry_points_t *points, uint32_t hash,
    ngx_uint_t *n)
{
    ngx_uint_t              i;
    ngx_registry_point_t   *point;
    ngx_registry_sector_t  *sector;

    if (points->count == 0) {
        return NULL;
    }

    sector = ngx_registry_points_sector(points, hash);
    i = sector->count ? ngx_registry_sector_search(points, sector, hash) : 0;

    for ( ;; ) {

        if (sector->count == 0 || i == sector->size) {
            sector++;
            i = 0;

            if (sector == points->sectors + ngx_registry_points_size(points)) {
                sector = points->sectors;
            }

        } else if (sector->slots[i].owner == NULL) {
            i++;

        } else {
            break;
        }
    }

    point = &sector->slots[i];

    for (i = 1; point[i].owner && point[i].hash == point->hash; i++) {
        /* void */
    }

    *n = i;

    return point;
}


void
ngx_registry_points_free(ngx_registry_points_t *points)
{
    ngx_uint_t  i;

    for (i = 0; points->sectors && i < ngx_registry_points_size(points); i++) {
        ngx_free(points->sectors[i].slots);
    }

    ngx_free(points->sectors);
    ngx_memzero(points, sizeof(ngx_registry_points_t));
}


/* the set has one sector, or none yet */

static ngx_int_t
ngx_registry_points_split(ngx_registry_points_t *points, ngx_uint_t bits)
{
    ngx_uint_t              i;
    ngx_registry_points_t   split;
    ngx_registry_sector_t  *whole;

    split.bits = bits;
    split.count = 0;
    split.sectors = calloc(ngx_registry_points_size(&split),
                           sizeof(ngx_registry_sector_t));
    if (split.sectors == NULL) {
        return NGX_ERROR;
    }

    whole = points->sectors;

    for (i = 0; whole && i < whole->size; i++) {

        if (whole->slots[i].owner
            && ngx_registry_points_add(&split, &whole->slots[i]) != NGX_OK)
        {
            ngx_registry_points_free(&split);
            return NGX_ERROR;
        }
    }

    ngx_registry_points_free(points);
    *points = split;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_points_add(ngx_registry_points_t *points,
    ngx_registry_point_t *point)
{
    ngx_uint_t              i, vacant;
    ngx_registry_sector_t  *sector;

    sector = ngx_registry_points_sector(points, point->hash);

    if (sector->count >= sector->homes - sector->homes / 5
        && ngx_registry_sector_rebuild(points, sector) != NGX_OK)
    {
        return NGX_ERROR;
    }

    i = ngx_registry_sector_search(points, sector, point->hash);

    for (vacant = i; sector->slots[vacant].owner; vacant++) { /* void */ }

    if (ngx_registry_sector_extend(sector, vacant + 2) != NGX_OK) {
        return NGX_ERROR;
    }

    for ( /* void */ ; vacant > i; vacant--) {
        sector->slots[vacant] = sector->slots[vacant - 1];
    }

    sector->slots[i] = *point;

    sector->count++;
    points->count++;

    return NGX_OK;
}


/* leaves it three fifths full, or as it was if there is no memory */

static ngx_int_t
ngx_registry_sector_rebuild(ngx_registry_points_t *points,
    ngx_registry_sector_t *sector)
{
    ngx_uint_t              i, at, least;
    ngx_registry_point_t   *point;
    ngx_registry_sector_t   built;

    /* sectors that begin with different sizes do not all fill up together */

    least = NGX_REGISTRY_POINTS_HOMES
            + (sector - points->sectors) % NGX_REGISTRY_POINTS_HOMES;

    ngx_memzero(&built, sizeof(ngx_registry_sector_t));

    built.count = sector->count;
    built.homes = ngx_max(least, (ngx_uint_t) sector->count * 5 / 3);

    if (ngx_registry_sector_extend(&built, built.homes + 1) != NGX_OK) {
        return NGX_ERROR;
    }

    at = 0;

    for (i = 0; i < sector->size; i++) {
        point = &sector->slots[i];

        if (point->owner == NULL) {
            continue;
        }

        at = ngx_max(at, ngx_registry_sector_home(points, &built, point->hash));

        if (ngx_registry_sector_extend(&built, at + 2) != NGX_OK) {
            ngx_free(built.slots);
            return NGX_ERROR;
        }

        built.slots[at++] = *point;
    }

    ngx_free(sector->slots);
    *sector = built;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_sector_extend(ngx_registry_sector_t *sector, ngx_uint_t size)
{
    ngx_registry_point_t  *slots;

    if (sector->slots && size <= sector->size) {
        return NGX_OK;
    }

    size += NGX_REGISTRY_POINTS_TAIL + size / 64;

    slots = realloc(sector->slots, size * sizeof(ngx_registry_point_t));
    if (slots == NULL) {
        return NGX_ERROR;
    }

    ngx_memzero(&slots[sector->size],
                (size - sector->size) * sizeof(ngx_registry_point_t));

    sector->slots = slots;
    sector->size = size;

    return NGX_OK;
}


/* the first slot from the hash's home on that has no lower point */

static ngx_inline ngx_uint_t
ngx_registry_sector_search(ngx_registry_points_t *points,
    ngx_registry_sector_t *sector, uint32_t hash)
{
    ngx_uint_t  i;

    i = ngx_registry_sector_home(points, sector, hash);

    while (sector->slots[i].owner && sector->slots[i].hash < hash) {
        i++;
    }

    return i;
}
