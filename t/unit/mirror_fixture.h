
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _MIRROR_FIXTURE_H_INCLUDED_
#define _MIRROR_FIXTURE_H_INCLUDED_


#include <mirror/ngx_registry_mirror.h>

#include <setjmp.h>
#include <cmocka.h>


/* a mirror of "/s", and its contents as text */


#define FIXTURE_LINES  64
#define FIXTURE_LINE   400
#define FIXTURE_WALL   1798000000000


typedef struct {
    ngx_registry_mirror_t   mirror;
    ngx_registry_policy_t   policy;
    ngx_registry_name_t    *name;      /* the last that was added */
    ngx_uint_t              reports[NGX_REGISTRY_PERMANENT + 1];
    char                    text[FIXTURE_LINES * FIXTURE_LINE];
} fixture_t;


static ngx_inline void
fixture_report(ngx_registry_mirror_t *mirror, ngx_registry_row_t *row,
    ngx_registry_report_e what)
{
    ((fixture_t *) mirror)->reports[what]++;
}


static ngx_inline ngx_int_t
fixture_name_added(ngx_registry_mirror_t *mirror, ngx_registry_name_t *name)
{
    ((fixture_t *) mirror)->name = name;

    return NGX_OK;
}


static ngx_inline void
fixture_name_removed(ngx_registry_mirror_t *mirror, ngx_registry_name_t *name)
{
    ((fixture_t *) mirror)->name = NULL;
}


static ngx_inline ngx_str_t
str(const char *s)
{
    ngx_str_t  text;

    text.data = (u_char *) s;
    text.len = strlen(s);

    return text;
}


static ngx_inline void
fixture_init(fixture_t *f)
{
    static const ngx_registry_mirror_hooks_t  hooks = {
        .report = fixture_report,
        .name_added = fixture_name_added,
        .name_removed = fixture_name_removed
    };

    ngx_memzero(f, sizeof(fixture_t));

    f->policy.path = str("/s");
    f->policy.hold = 30000;

    ngx_registry_mirror_init(&f->mirror, &f->policy, &hooks);

    f->mirror.now = 1000;
    f->mirror.wall = FIXTURE_WALL;
}


static ngx_inline ngx_registry_item_t
item(const char *key, const char *value, int64_t created)
{
    ngx_registry_item_t  it;

    ngx_memzero(&it, sizeof(ngx_registry_item_t));

    it.key = str(key);
    it.value = str(value);
    it.created = created;

    return it;
}


static ngx_inline void
put(fixture_t *f, const char *key, const char *value, int64_t created)
{
    ngx_registry_item_t  it;

    it = item(key, value, created);

    assert_int_equal(ngx_registry_mirror_put(&f->mirror, &it, 0), NGX_OK);
}


static ngx_inline void
del(fixture_t *f, const char *key)
{
    ngx_str_t  text;

    text = str(key);

    (void) ngx_registry_mirror_remove(&f->mirror, &text);
}


static ngx_inline void
list(fixture_t *f, ngx_registry_item_t *items, ngx_uint_t n, ngx_uint_t flags)
{
    assert_int_equal(ngx_registry_mirror_list(&f->mirror, items, n, flags),
                     NGX_OK);
}


static ngx_inline int
fixture_compare(const void *a, const void *b)
{
    return strcmp(a, b);
}


/* "KEY=ADDRESS" for each member, "KEY!REASON" for the others, sorted */

static ngx_inline const char *
contents(fixture_t *f)
{
    char                   *p;
    u_char                  address[NGX_REGISTRY_ADDRESS_LEN + 1];
    ngx_uint_t              i, n;
    ngx_queue_t            *q;
    ngx_registry_row_t     *row;
    ngx_registry_member_t  *m;

    static char             lines[FIXTURE_LINES][FIXTURE_LINE];

    assert_int_equal(ngx_registry_mirror_settle(&f->mirror), NGX_OK);

    n = 0;

    ngx_registry_queue_each(q, &f->mirror.entries) {
        for (m = ngx_registry_entry_of(q)->members; m; m = m->next) {
            row = m->row;
            *ngx_registry_row_address(address, row) = '\0';

            assert_true(n < FIXTURE_LINES);

            (void) snprintf(lines[n++], FIXTURE_LINE, "%.*s%c%s",
                      (int) ngx_min(row->key_len, 64),
                      ngx_registry_row_key(row).data, row->reason ? '!' : '=',
                      row->reason ? ngx_registry_reason_names[row->reason].data
                                  : address);
        }
    }

    qsort(lines, n, FIXTURE_LINE, fixture_compare);

    p = f->text;
    *p = '\0';

    for (i = 0; i < n; i++) {
        p = stpcpy(stpcpy(p, i ? " " : ""), lines[i]);
    }

    return f->text;
}


#define assert_contents(f, expected)  assert_string_equal(contents(f), expected)


#endif /* _MIRROR_FIXTURE_H_INCLUDED_ */
