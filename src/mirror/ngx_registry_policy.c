
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <mirror/ngx_registry_policy.h>


static ngx_uint_t ngx_registry_cidr_covers(ngx_registry_cidr_t *cidr,
    ngx_registry_ip_t *ip);
static ngx_uint_t ngx_registry_ip_link_local(ngx_registry_ip_t *ip);
static ngx_uint_t ngx_registry_condition_holds(ngx_registry_condition_t *cond,
    ngx_registry_row_t *row);


ngx_registry_reason_e
ngx_registry_policy_ip(ngx_registry_policy_t *policy, ngx_registry_ip_t *ip)
{
    ngx_registry_cidr_t    *cidr;
    ngx_registry_reason_e   reason;

    reason = ngx_registry_ip_check(ip);

    if (reason != NGX_REGISTRY_ADMITTED) {
        return reason;
    }

    if (policy->allow) {
        for (cidr = policy->allow; cidr; cidr = cidr->next) {
            if (ngx_registry_cidr_covers(cidr, ip)) {
                return NGX_REGISTRY_ADMITTED;
            }
        }

        return NGX_REGISTRY_NOT_ALLOWED;
    }

    if (ngx_registry_ip_link_local(ip)
        || (ngx_registry_ip_loopback(ip) && !policy->loopback))
    {
        return NGX_REGISTRY_NOT_ALLOWED;
    }

    return NGX_REGISTRY_ADMITTED;
}


static ngx_uint_t
ngx_registry_cidr_covers(ngx_registry_cidr_t *cidr, ngx_registry_ip_t *ip)
{
    ngx_uint_t  whole, rest;

    whole = cidr->bits / 8;
    rest = cidr->bits % 8;

    if (cidr->ip.version != ip->version
        || ngx_memcmp(cidr->ip.bytes, ip->bytes, whole) != 0)
    {
        return 0;
    }

    return rest == 0
           || ((cidr->ip.bytes[whole] ^ ip->bytes[whole]) >> (8 - rest)) == 0;
}


static ngx_uint_t
ngx_registry_ip_link_local(ngx_registry_ip_t *ip)
{
    if (ip->version == 4) {
        return ip->bytes[0] == 169 && ip->bytes[1] == 254;
    }

    return ip->bytes[0] == 0xfe && (ip->bytes[1] & 0xc0) == 0x80;
}


ngx_uint_t
ngx_registry_ip_loopback(ngx_registry_ip_t *ip)
{
    static const u_char  loopback6[16] = { [15] = 1 };

    if (ip->version == 4) {
        return ip->bytes[0] == 127;
    }

    return ngx_memcmp(ip->bytes, loopback6, 16) == 0;
}


ngx_registry_reason_e
ngx_registry_policy_row(ngx_registry_policy_t *policy, ngx_registry_row_t *row)
{
    ngx_registry_condition_t  *cond;

    if (row->fault != NGX_REGISTRY_ADMITTED) {
        return row->fault;
    }

    if (ngx_registry_row_lapsed(row) && !row->held) {
        return NGX_REGISTRY_STALE;
    }

    if (policy->ephemeral_only && !row->ephemeral && !row->borrowed) {
        return NGX_REGISTRY_NOT_EPHEMERAL;
    }

    if (policy->select && row->service_len == 0) {
        return NGX_REGISTRY_NO_MATCH;
    }

    if (row->borrowed) {
        return NGX_REGISTRY_ADMITTED;
    }

    for (cond = policy->match; cond; cond = cond->next) {
        if (!ngx_registry_condition_holds(cond, row)) {
            return NGX_REGISTRY_NO_MATCH;
        }
    }

    return NGX_REGISTRY_ADMITTED;
}


u_char
ngx_registry_policy_preference(ngx_registry_policy_t *policy,
    ngx_registry_row_t *row)
{
    u_char                     bit, preference;
    ngx_registry_condition_t  *cond;

    preference = 0;
    bit = 1 << (NGX_REGISTRY_MAX_PREFER - 1);

    for (cond = policy->prefer; cond; cond = cond->next) {

        if (ngx_registry_condition_holds(cond, row)) {
            preference |= bit;
        }

        bit >>= 1;
    }

    return preference;
}


static ngx_uint_t
ngx_registry_condition_holds(ngx_registry_condition_t *cond,
    ngx_registry_row_t *row)
{
    ngx_str_t  rest, name, value;

    rest = ngx_registry_row_meta(row);

    while (ngx_registry_meta_next(&rest, &name, &value) == NGX_OK) {
        if (ngx_registry_str_eq(&name, &cond->name)
            && ngx_registry_str_eq(&value, &cond->value))
        {
            return !cond->negated;
        }
    }

    return cond->negated;
}


ngx_uint_t
ngx_registry_path_covers(ngx_str_t *path, ngx_str_t *key)
{
    if (key->len < path->len
        || ngx_memcmp(key->data, path->data, path->len) != 0)
    {
        return 0;
    }

    /* only the root path ends in a slash */

    return key->len == path->len
           || key->data[path->len] == '/'
           || path->data[path->len - 1] == '/';
}


ngx_str_t
ngx_registry_path_service(ngx_str_t *path, ngx_str_t *key)
{
    u_char     *p, *last;
    ngx_str_t   service;

    service.len = 0;
    service.data = key->data;

    if (key->len == path->len || !ngx_registry_path_covers(path, key)) {
        return service;
    }

    service.data += path->len + (path->data[path->len - 1] != '/');
    last = key->data + key->len;

    p = ngx_strlchr(service.data, last, '/');
    service.len = (p ? p : last) - service.data;

    return service;
}
