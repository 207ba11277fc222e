
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <mirror/ngx_registry_row.h>


static ngx_uint_t ngx_registry_row_meta_reroutes(ngx_registry_row_t *a,
    ngx_registry_row_t *b, const char *const *names);
static u_char *ngx_registry_row_append(u_char *p, const void *data,
    size_t len);


const char *const  ngx_registry_every_key[] = { NULL };


ngx_registry_row_t *
ngx_registry_row_create(ngx_registry_row_t *head, ngx_registry_ip_t *ips,
    ngx_uint_t nips, ngx_str_t *key, ngx_str_t *host, ngx_str_t *meta)
{
    size_t               size;
    u_char              *p;
    ngx_registry_row_t  *row;

    size = nips * sizeof(ngx_registry_ip_t);

    row = malloc(sizeof(ngx_registry_row_t) + size + key->len + host->len
                 + meta->len);
    if (row == NULL) {
        return NULL;
    }

    *row = *head;

    row->nips = (u_char) nips;
    row->key_len = (uint16_t) key->len;
    row->host_len = (u_char) host->len;
    row->meta_len = (uint16_t) meta->len;
    row->cause_units = 0;

    p = ngx_registry_row_append((u_char *) (row + 1), ips, size);
    p = ngx_registry_row_append(p, key->data, key->len);
    p = ngx_registry_row_append(p, host->data, host->len);
    (void) ngx_registry_row_append(p, meta->data, meta->len);

    return row;
}


static u_char *
ngx_registry_row_append(u_char *p, const void *data, size_t len)
{
    return len ? ngx_cpymem(p, data, len) : p;
}


ngx_str_t
ngx_registry_row_cause(ngx_registry_row_t *row)
{
    ngx_str_t  s;

    s.data = (u_char *) (row + 1) + ngx_registry_row_parts_size(row);
    s.len = strnlen((char *) s.data,
                    (size_t) row->cause_units * NGX_REGISTRY_CAUSE_UNIT);

    return s;
}


ngx_registry_row_t *
ngx_registry_row_set_cause(ngx_registry_row_t *row, ngx_str_t *cause)
{
    size_t               len, start, room;
    ngx_registry_row_t  *grown;

    row->cause_units = 0;

    if (cause->len == 0) {
        return row;
    }

    len = ngx_min(cause->len, (size_t) NGX_REGISTRY_MAX_CAUSE);
    room = ngx_align(len, (size_t) NGX_REGISTRY_CAUSE_UNIT);
    start = ngx_registry_row_size(row);

    grown = realloc(row, start + room);
    if (grown == NULL) {
        return row;
    }

    ngx_memzero((u_char *) grown + start, room);
    ngx_memcpy((u_char *) grown + start, cause->data, len);

    grown->cause_units = room / NGX_REGISTRY_CAUSE_UNIT;

    return grown;
}


u_char *
ngx_registry_row_address(u_char *buf, ngx_registry_row_t *row)
{
    u_char      digits[sizeof(":65535") - 1], *p;
    ngx_str_t   host;
    ngx_uint_t  port;

    host = ngx_registry_row_host(row);

    if (host.len == 0 || row->fault == NGX_REGISTRY_NO_ADDRESS) {
        return buf;
    }

    if (row->port < 0) {
        return ngx_cpymem(buf, host.data, host.len);
    }

    /* snprintf() would be a tenth of what the watcher spends on a change */

    if (memchr(host.data, ':', host.len)) {
        *buf++ = '[';
        buf = ngx_cpymem(buf, host.data, host.len);
        *buf++ = ']';

    } else {
        buf = ngx_cpymem(buf, host.data, host.len);
    }

    p = digits + sizeof(digits);
    port = (in_port_t) row->port;

    do {
        *--p = (u_char) ('0' + port % 10);
        port /= 10;
    } while (port);

    *--p = ':';

    return ngx_cpymem(buf, p, digits + sizeof(digits) - p);
}


ngx_uint_t
ngx_registry_row_supersedes(ngx_registry_row_t *a, ngx_registry_row_t *b,
    ngx_uint_t same_registry)
{
    int  rc;

    if (same_registry && a->created != b->created) {
        return a->created > b->created;
    }

    rc = ngx_memcmp(ngx_registry_row_key(a).data, ngx_registry_row_key(b).data,
                    ngx_min(a->key_len, b->key_len));
    if (rc) {
        return rc > 0;
    }

    if (a->key_len != b->key_len) {
        return a->key_len > b->key_len;
    }

    return a->index < b->index;
}


ngx_uint_t
ngx_registry_row_reroutes(ngx_registry_row_t *a, ngx_registry_row_t *b,
    const char *const *subset_keys)
{
    static const char *const  settings[] = {
        NGX_REGISTRY_META_ROUTE, NGX_REGISTRY_META_RAMP,
        NGX_REGISTRY_META_ORDER, NULL
    };

    if (a->reason != NGX_REGISTRY_ADMITTED
        || b->reason != NGX_REGISTRY_ADMITTED)
    {
        return a->reason == NGX_REGISTRY_ADMITTED
               || b->reason == NGX_REGISTRY_ADMITTED;
    }

    return a->since != b->since
           || a->created != b->created
           || a->weight != b->weight
           || a->max_fails != b->max_fails
           || a->max_conns != b->max_conns
           || a->fail_timeout != b->fail_timeout
           || a->port != b->port
           || a->state != b->state
           || a->preference != b->preference
           || a->nips != b->nips
           || a->key_len != b->key_len
           || a->host_len != b->host_len
           || ngx_memcmp(ngx_registry_row_ips(a), ngx_registry_row_ips(b),
                         a->nips * sizeof(ngx_registry_ip_t) + a->key_len
                         + a->host_len)
              != 0
           || ngx_registry_row_meta_reroutes(a, b, settings)
           || (subset_keys
               && ngx_registry_row_meta_reroutes(a, b, subset_keys));
}


static ngx_uint_t
ngx_registry_row_meta_reroutes(ngx_registry_row_t *a, ngx_registry_row_t *b,
    const char *const *names)
{
    ngx_str_t           meta_a, meta_b, one, two;
    const char *const  *name;

    meta_a = ngx_registry_row_meta(a);
    meta_b = ngx_registry_row_meta(b);

    if (ngx_registry_str_eq(&meta_a, &meta_b)) {
        return 0;
    }

    if (names == ngx_registry_every_key) {
        return 1;
    }

    for (name = names; *name; name++) {
        one = ngx_registry_meta_find(meta_a, *name);
        two = ngx_registry_meta_find(meta_b, *name);

        if (!ngx_registry_str_eq(&one, &two)) {
            return 1;
        }
    }

    return 0;
}


ngx_uint_t
ngx_registry_row_equal(ngx_registry_row_t *a, ngx_registry_row_t *b)
{
    size_t  start, end;

    start = offsetof(ngx_registry_row_t, created);
    end = offsetof(ngx_registry_row_t, preference) + sizeof(u_char);

    return a->since == b->since
           && ngx_memcmp((u_char *) a + start, (u_char *) b + start,
                         end - start)
              == 0
           && a->named == b->named
           && a->ephemeral == b->ephemeral
           && a->leased == b->leased
           && a->expired == b->expired
           && a->aged == b->aged
           && a->held == b->held
           && a->missing == b->missing
           && a->doubted == b->doubted
           && a->borrowed == b->borrowed
           && a->lease == b->lease
           && a->sibling == b->sibling
           && a->failing == b->failing
           && a->cause_units == b->cause_units
           && ngx_memcmp(ngx_registry_row_ips(a), ngx_registry_row_ips(b),
                         ngx_registry_row_size(a) - sizeof(ngx_registry_row_t))
              == 0;
}
