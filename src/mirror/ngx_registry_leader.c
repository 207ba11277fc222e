
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>


static ngx_registry_entry_t *ngx_registry_leader_named(
    ngx_registry_mirror_t *mirror, ngx_str_t *name);
static ngx_registry_entry_t *ngx_registry_leader_oldest(
    ngx_registry_mirror_t *mirror);


/* the leader may well be unroutable: nobody takes its place then */

ngx_registry_member_t *
ngx_registry_leader_find(ngx_registry_mirror_t *mirror)
{
    ngx_str_t               name;
    ngx_registry_row_t     *row;
    ngx_registry_entry_t   *entry;
    ngx_registry_member_t  *member, *first;

    entry = ngx_registry_entry_find(mirror, &mirror->policy->path);

    if (entry == NULL) {
        entry = ngx_registry_leader_oldest(mirror);

    } else {
        row = entry->members->row;
        name = ngx_registry_row_host(row);

        if (row->fault == NGX_REGISTRY_NO_ADDRESS && name.len) {

            if (row->expired
                || (mirror->policy->ephemeral_only && !row->ephemeral))
            {
                return NULL;
            }

            mirror->wants_siblings = 1;
            entry = ngx_registry_leader_named(mirror, &name);
        }
    }

    if (entry == NULL) {
        return NULL;
    }

    first = entry->members;

    for (member = first->next; member; member = member->next) {
        if (member->row->index < first->row->index) {
            first = member;
        }
    }

    return first;
}


static ngx_registry_entry_t *
ngx_registry_leader_named(ngx_registry_mirror_t *mirror, ngx_str_t *name)
{
    u_char     *p;
    ngx_str_t   key;
    u_char      buf[NGX_REGISTRY_MAX_KEY + sizeof("/members/")
                    + NGX_REGISTRY_MAX_HOST];

    p = ngx_registry_sibling_path(buf, &mirror->policy->path);
    *p++ = '/';
    p = ngx_cpymem(p, name->data, name->len);

    key.data = buf;
    key.len = p - buf;

    return ngx_registry_entry_find(mirror, &key);
}


static ngx_registry_entry_t *
ngx_registry_leader_oldest(ngx_registry_mirror_t *mirror)
{
    ngx_queue_t           *q;
    ngx_registry_row_t    *row;
    ngx_registry_entry_t  *entry, *oldest;

    oldest = NULL;

    ngx_registry_queue_each(q, &mirror->entries) {
        entry = ngx_registry_entry_of(q);
        row = entry->members->row;

        if (!row->sibling
            && (oldest == NULL
                || ngx_registry_row_supersedes(oldest->members->row, row, 1)))
        {
            oldest = entry;
        }
    }

    return oldest;
}


u_char *
ngx_registry_sibling_path(u_char *buf, ngx_str_t *path)
{
    size_t  len;

    for (len = path->len; len && path->data[len - 1] != '/'; len--) {
        /* void */
    }

    buf = ngx_cpymem(buf, path->data, len);

    return ngx_cpymem(buf, "members", sizeof("members") - 1);
}
