
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>


static ngx_registry_name_t *ngx_registry_name_create(
    ngx_registry_mirror_t *mirror, ngx_registry_row_t *row, uint64_t hash);
static void ngx_registry_name_free(ngx_registry_mirror_t *mirror,
    ngx_registry_name_t *name);
static ngx_int_t ngx_registry_name_set(ngx_registry_name_t *name,
    ngx_registry_ip_t *ips, ngx_uint_t n);


ngx_int_t
ngx_registry_name_attach(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    uint64_t                   hash;
    ngx_str_t                  host;
    ngx_registry_name_t       *name;
    ngx_registry_hash_node_t  *node;

    if (member->name) {
        return NGX_OK;
    }

    host = ngx_registry_row_host(member->row);
    hash = ngx_registry_hash_bytes(host.data, host.len, 0);

    for (node = ngx_registry_hash_first(&mirror->names, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        name = ngx_registry_container(node, ngx_registry_name_t, node);

        if (ngx_registry_str_eq(&name->host, &host)) {
            if (ngx_queue_empty(&name->members)) {
                ngx_queue_remove(&name->queue);
            }

            goto found;
        }
    }

    name = ngx_registry_name_create(mirror, member->row, hash);
    if (name == NULL) {
        return NGX_ERROR;
    }

found:

    member->name = name;

    ngx_queue_insert_tail(&name->members, &member->namesakes);

    return NGX_OK;
}


/* an adopted row brings the addresses that its name had */

static ngx_registry_name_t *
ngx_registry_name_create(ngx_registry_mirror_t *mirror, ngx_registry_row_t *row,
    uint64_t hash)
{
    ngx_registry_name_t  *name;

    name = calloc(1, sizeof(ngx_registry_name_t) + row->host_len + 1);
    if (name == NULL) {
        return NULL;
    }

    name->host.data = (u_char *) (name + 1);
    name->host.len = row->host_len;

    ngx_memcpy(name->host.data, ngx_registry_row_host(row).data, row->host_len);
    ngx_queue_init(&name->members);

    if (ngx_registry_hash_insert(&mirror->names, &name->node, hash) != NGX_OK) {
        ngx_free(name);
        return NULL;
    }

    name->pending = (row->nips == 0);
    mirror->pending += name->pending;

    if (ngx_registry_name_set(name, ngx_registry_row_ips(row), row->nips)
        == NGX_ERROR
        || mirror->hooks->name_added(mirror, name) != NGX_OK)
    {
        ngx_registry_name_free(mirror, name);
        return NULL;
    }

    return name;
}


void
ngx_registry_name_detach(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    ngx_registry_name_t  *name;

    name = member->name;

    if (name == NULL) {
        return;
    }

    member->name = NULL;

    ngx_queue_remove(&member->namesakes);

    /* a member of the same batch may yet want its addresses */

    if (ngx_queue_empty(&name->members)) {
        ngx_queue_insert_tail(&mirror->unused, &name->queue);
    }
}


void
ngx_registry_names_prune(ngx_registry_mirror_t *mirror)
{
    ngx_queue_t          *q, *next;
    ngx_registry_name_t  *name;

    for (q = ngx_queue_head(&mirror->unused); q != &mirror->unused; q = next) {
        next = ngx_queue_next(q);
        name = ngx_queue_data(q, ngx_registry_name_t, queue);

        mirror->hooks->name_removed(mirror, name);
        ngx_registry_name_free(mirror, name);
    }

    ngx_queue_init(&mirror->unused);
}


static void
ngx_registry_name_free(ngx_registry_mirror_t *mirror, ngx_registry_name_t *name)
{
    mirror->pending -= name->pending;

    ngx_registry_hash_remove(&mirror->names, &name->node);

    ngx_free(name->ips);
    ngx_free(name);
}


ngx_int_t
ngx_registry_mirror_resolved(ngx_registry_mirror_t *mirror,
    ngx_registry_name_t *name, ngx_registry_ip_t *ips, ngx_uint_t n)
{
    ngx_int_t     rc;
    ngx_queue_t  *q;

    rc = ngx_registry_name_set(name, ips, ngx_min(n, NGX_REGISTRY_MAX_IPS));

    if (rc == NGX_ERROR) {
        return NGX_ERROR;
    }

    if (rc == NGX_DECLINED && !name->pending) {
        return NGX_OK;
    }

    mirror->pending -= name->pending;
    name->pending = 0;

    ngx_registry_queue_each(q, &name->members) {
        ngx_registry_member_touch(mirror,
                         ngx_queue_data(q, ngx_registry_member_t, namesakes));
    }

    return NGX_OK;
}


/* returns NGX_DECLINED if nothing changes */

static ngx_int_t
ngx_registry_name_set(ngx_registry_name_t *name, ngx_registry_ip_t *ips,
    ngx_uint_t n)
{
    size_t              size;
    ngx_registry_ip_t  *copy;

    size = n * sizeof(ngx_registry_ip_t);

    if (n == 0 || (n == name->nips && ngx_memcmp(ips, name->ips, size) == 0)) {
        return NGX_DECLINED;
    }

    copy = malloc(size);
    if (copy == NULL) {
        return NGX_ERROR;
    }

    ngx_memcpy(copy, ips, size);
    ngx_free(name->ips);

    name->ips = copy;
    name->nips = n;

    return NGX_OK;
}
