
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_LONG_KEY_H_INCLUDED_
#define _NGX_REGISTRY_LONG_KEY_H_INCLUDED_


#include <base/ngx_registry_hash.h>
#include <record/ngx_registry_record.h>


/*
 * A type need not keep a key that is over the limit.  It may report a stand-in:
 * the key's head, which is longer than any path, and a digest of the whole.
 * That is over the limit too, and so makes one "too_large" entry.
 */

#define NGX_REGISTRY_KEY_HEAD  (NGX_REGISTRY_MAX_KEY + 2)
#define NGX_REGISTRY_LONG_KEY  (NGX_REGISTRY_KEY_HEAD + sizeof(uint64_t))


/* writes NGX_REGISTRY_LONG_KEY bytes, for a key that is longer than its head */

static ngx_inline void
ngx_registry_long_key(u_char *buf, const u_char *key, size_t len)
{
    uint64_t  digest;

    digest = ngx_registry_hash_bytes(key, len, 0);

    ngx_memmove(buf, key, NGX_REGISTRY_KEY_HEAD);
    ngx_memcpy(buf + NGX_REGISTRY_KEY_HEAD, &digest, sizeof(digest));
}


#endif /* _NGX_REGISTRY_LONG_KEY_H_INCLUDED_ */
