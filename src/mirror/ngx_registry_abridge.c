
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>
#include <mirror/ngx_registry_mirror.h>


/*
 * Each address of an entry has its own copy of the key and the metadata: in
 * the watcher, the zone, every worker and the snapshot.  Where the copies
 * would dwarf the entry, they are cut down to what routing needs.
 */


#define NGX_REGISTRY_ABRIDGED_START  48
#define NGX_REGISTRY_ABRIDGED_HASH   (3 + 16)


static ngx_uint_t ngx_registry_abridge_needed(ngx_registry_condition_t *cond,
    ngx_str_t *name, ngx_str_t *value);
static ngx_uint_t ngx_registry_abridge_listed(const char *const *keys,
    ngx_str_t *name);


/* leaves its service, its start and a hash; NGX_DECLINED if that is no less */

ngx_int_t
ngx_registry_abridge_key(ngx_registry_policy_t *policy, ngx_str_t *key,
    u_char *buf)
{
    size_t      whole;
    u_char     *p;
    uint64_t    hash;
    ngx_str_t   rest;

    whole = 0;

    if (policy->select) {
        rest = ngx_registry_path_service(&policy->path, key);
        whole = rest.len ? rest.data + rest.len + 1 - key->data : 0;
    }

    if (key->len <= whole + NGX_REGISTRY_ABRIDGED_START
                    + NGX_REGISTRY_ABRIDGED_HASH)
    {
        return NGX_DECLINED;
    }

    hash = ngx_registry_hash_bytes(key->data, key->len, 0);

    /* credentials that were cut in two would no longer be recognized */

    rest.data = key->data + whole;
    rest.len = key->len - whole;

    p = ngx_cpymem(buf, key->data, whole);
    p = ngx_registry_text_redact(p, NGX_REGISTRY_ABRIDGED_START, &rest);

    (void) snprintf((char *) p, NGX_REGISTRY_ABRIDGED_HASH + 1, "...%016llx",
                    (unsigned long long) hash);

    key->data = buf;
    key->len = p + NGX_REGISTRY_ABRIDGED_HASH - buf;

    return NGX_OK;
}


/* leaves the pairs that conditions and subsets look for, and others that fit */

void
ngx_registry_abridge_meta(ngx_registry_policy_t *policy, ngx_str_t *meta,
    size_t room, u_char *buf)
{
    size_t      len;
    u_char     *p;
    ngx_str_t   rest, name, value;

    p = buf;
    rest = *meta;

    while (ngx_registry_meta_next(&rest, &name, &value) == NGX_OK) {
        len = name.len + 1 + value.len + 1;

        if (len <= room) {
            room -= len;

        } else if (!ngx_registry_abridge_needed(policy->match, &name, &value)
                   && !ngx_registry_abridge_needed(policy->prefer, &name,
                                                   &value)
                   && !ngx_registry_abridge_listed(policy->subset_keys, &name))
        {
            continue;
        }

        p = ngx_cpymem(p, name.data, len);
    }

    meta->data = buf;
    meta->len = p - buf;
}


static ngx_uint_t
ngx_registry_abridge_needed(ngx_registry_condition_t *cond, ngx_str_t *name,
    ngx_str_t *value)
{
    for ( /* void */ ; cond; cond = cond->next) {
        if (ngx_registry_str_eq(name, &cond->name)
            && ngx_registry_str_eq(value, &cond->value))
        {
            return 1;
        }
    }

    return 0;
}


static ngx_uint_t
ngx_registry_abridge_listed(const char *const *keys, ngx_str_t *name)
{
    for ( /* void */ ; keys && *keys; keys++) {
        if (ngx_registry_text_is(name, *keys)) {
            return 1;
        }
    }

    return 0;
}
