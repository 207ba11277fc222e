
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_points.h>

#include <setjmp.h>
#include <cmocka.h>


/* enough for the set to split, and for its sectors to grow after that */
#define MOST  40000


/* the model: a plain list, in which each entry is the owner of its point */

typedef struct {
    uint32_t    hash;
    ngx_uint_t  present;
} entry_t;


static entry_t   entries[MOST];
static uint64_t  state;


static uint32_t
draw(void)
{
    state = state * 6364136223846793005 + 1442695040888963407;

    return state >> 32;
}


static uint32_t
anywhere(void)
{
    return draw();
}


static uint32_t
often_the_same(void)
{
    return (draw() % 5000) * 858993;
}


static uint32_t
often_at_the_ends(void)
{
    return (draw() % 50) ? draw() : draw() % 16 - 8;
}


static uint32_t
in_one_sector(void)
{
    return 0x42000000 + (draw() >> 8);
}


/* distances wrap, as the ring does */

static void
check_find(ngx_registry_points_t *points, uint32_t hash)
{
    entry_t               *nearest, *owner;
    ngx_uint_t             i, n, repeats;
    ngx_registry_point_t  *point;

    nearest = NULL;
    repeats = 0;

    for (i = 0; i < MOST; i++) {

        if (!entries[i].present) {
            continue;
        }

        if (nearest == NULL || entries[i].hash - hash < nearest->hash - hash) {
            nearest = &entries[i];
            repeats = 0;
        }

        repeats += (entries[i].hash == nearest->hash);
    }

    point = ngx_registry_points_find(points, hash, &n);

    if (nearest == NULL) {
        assert_null(point);
        return;
    }

    assert_non_null(point);
    assert_int_equal(n, repeats);

    for (i = 0; point && i < n; i++) {
        owner = point[i].owner;

        assert_true(owner->present);
        assert_int_equal(owner->hash, nearest->hash);
        assert_int_equal(point[i].hash, nearest->hash);
    }
}


static void
set(ngx_registry_points_t *points, entry_t *entry, ngx_uint_t present)
{
    if (entry->present == present) {
        return;
    }

    entry->present = present;

    ngx_registry_points_prefetch(points, entry->hash);

    if (present) {
        assert_int_equal(ngx_registry_points_insert(points, entry->hash, entry),
                         NGX_OK);

    } else {
        ngx_registry_points_delete(points, entry->hash, entry);
    }

    if (points->count < 20 || draw() % 1000 == 0) {
        check_find(points, entry->hash);
        check_find(points, entry->hash + 1);
        check_find(points, draw());
    }
}


static void
fill_churn_and_empty(uint32_t (*source)(void))
{
    ngx_uint_t             i;
    ngx_registry_points_t  points;

    ngx_memzero(&points, sizeof(ngx_registry_points_t));
    state = 1;

    check_find(&points, 0);

    for (i = 0; i < MOST; i++) {
        entries[i].hash = source();
        set(&points, &entries[i], 1);
    }

    assert_int_equal(points.count, MOST);
    check_find(&points, 0);
    check_find(&points, UINT32_MAX);

    for (i = 0; i < MOST; i++) {
        set(&points, &entries[draw() % MOST], draw() % 2);
    }

    for (i = 0; i < MOST; i++) {
        set(&points, &entries[i], 0);
    }

    assert_int_equal(points.count, 0);

    ngx_registry_points_free(&points);
}


static void
even_hashes(void **unused)
{
    fill_churn_and_empty(anywhere);
}


static void
repeated_hashes(void **unused)
{
    fill_churn_and_empty(often_the_same);
}


static void
crowded_ends(void **unused)
{
    fill_churn_and_empty(often_at_the_ends);
}


static void
sectors_that_stay_empty(void **unused)
{
    fill_churn_and_empty(in_one_sector);
}


int
main(void)
{
    const struct CMUnitTest  tests[] = {
        cmocka_unit_test(even_hashes),
        cmocka_unit_test(repeated_hashes),
        cmocka_unit_test(crowded_ends),
        cmocka_unit_test(sectors_that_stay_empty)
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
