
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_vanished.h>
#include <ngx_md5.h>


#define NGX_REGISTRY_VANISHED_SIZE  (1024 * 1024)
#define NGX_REGISTRY_VANISHED_TIME  3600

/* the bytes of a digest that follow a name, in hexadecimal after a slash */
#define NGX_REGISTRY_SERVICE_DIGEST  8


typedef struct {
    uint64_t                  upstream;
    uint64_t                  id;
    time_t                    time;       /* 0 while it is empty or written */
    size_t                    len;
} ngx_registry_vanished_t;


typedef struct {
    u_char                    salt[16];
    ngx_registry_vanished_t   places[NGX_REGISTRY_VANISHED];
    u_char                    names[NGX_REGISTRY_VANISHED]
                                   [NGX_REGISTRY_SERVICE_LEN];
} ngx_registry_vanished_sh_t;


static ngx_int_t ngx_registry_vanished_init_zone(ngx_shm_zone_t *zone,
    void *data);


#define ngx_registry_vanished_mutex(b)                                        \
    (&((ngx_slab_pool_t *) (b)->vanished->shm.addr)->mutex)

#define ngx_registry_vanished_upstream(b)                                     \
    ngx_registry_hash_bytes((b)->upstream->name.data, (b)->upstream->name.len, \
                            (b)->upstream->stream)


static ngx_str_t  ngx_registry_vanished_name = ngx_string("registry services");


ngx_shm_zone_t *
ngx_registry_vanished_add_zone(ngx_conf_t *cf)
{
    ngx_shm_zone_t  *zone;

    zone = ngx_shared_memory_add(cf, &ngx_registry_vanished_name,
                                 NGX_REGISTRY_VANISHED_SIZE,
                                 &ngx_registry_vanished_name);
    if (zone) {
        zone->init = ngx_registry_vanished_init_zone;
    }

    return zone;
}


static ngx_int_t
ngx_registry_vanished_init_zone(ngx_shm_zone_t *zone, void *data)
{
    ngx_registry_vanished_sh_t  *sh;

    if (data) {
        zone->data = data;
        return NGX_OK;
    }

    sh = ngx_slab_calloc((ngx_slab_pool_t *) zone->shm.addr,
                         sizeof(ngx_registry_vanished_sh_t));
    if (sh == NULL) {
        return NGX_ERROR;
    }

    if (getentropy(sh->salt, sizeof(sh->salt)) == -1) {
        ngx_log_error(NGX_LOG_EMERG, zone->shm.log, ngx_errno,
                      "getentropy() failed");
        return NGX_ERROR;
    }

    zone->data = sh;

    return NGX_OK;
}


void
ngx_registry_vanished_add(ngx_registry_balancer_t *b, ngx_str_t *name)
{
    u_char                       text[NGX_REGISTRY_SERVICE_LEN];
    size_t                       len;
    uint64_t                     upstream, id;
    ngx_uint_t                   i, n;
    ngx_registry_vanished_sh_t  *sh;

    sh = b->vanished->data;

    len = ngx_registry_service_print(b, name, text);
    upstream = ngx_registry_vanished_upstream(b);
    id = ngx_registry_hash_bytes(text, len, upstream);

    ngx_shmtx_lock(ngx_registry_vanished_mutex(b));

    for (i = 0, n = 0; i < NGX_REGISTRY_VANISHED; i++) {

        if (sh->places[i].id == id) {
            n = i;
            break;
        }

        if (sh->places[i].time < sh->places[n].time) {
            n = i;
        }
    }

    /* a worker may be killed in between */

    sh->places[n].time = 0;
    ngx_memory_barrier();

    sh->places[n].upstream = upstream;
    sh->places[n].id = id;
    sh->places[n].len = len;
    ngx_memcpy(sh->names[n], text, len);

    ngx_memory_barrier();
    sh->places[n].time = ngx_time();

    ngx_shmtx_unlock(ngx_registry_vanished_mutex(b));
}


size_t
ngx_registry_vanished_read(ngx_registry_balancer_t *b, ngx_uint_t n,
    u_char *buf)
{
    size_t                       len;
    ngx_registry_vanished_sh_t  *sh;

    sh = b->vanished->data;
    len = 0;

    ngx_shmtx_lock(ngx_registry_vanished_mutex(b));

    if (ngx_time() - sh->places[n].time < NGX_REGISTRY_VANISHED_TIME
        && sh->places[n].upstream == ngx_registry_vanished_upstream(b))
    {
        len = sh->places[n].len;
        ngx_memcpy(buf, sh->names[n], len);
    }

    ngx_shmtx_unlock(ngx_registry_vanished_mutex(b));

    return len;
}


/*
 * A name has no slash, so one that is shown as it is differs from any with a
 * digest.  The salt keeps a hidden password from being found by trying.
 */

size_t
ngx_registry_service_print(ngx_registry_balancer_t *b, ngx_str_t *name,
    u_char *buf)
{
    u_char                      *p, digest[16];
    ngx_str_t                    text;
    ngx_md5_t                    md5;
    ngx_registry_vanished_sh_t  *sh;

    p = ngx_registry_text_redact(buf, NGX_REGISTRY_SERVICE_LEN - 1
                                      - 2 * NGX_REGISTRY_SERVICE_DIGEST, name);
    text.data = buf;
    text.len = p - buf;

    if (ngx_registry_str_eq(&text, name)) {
        return text.len;
    }

    sh = b->vanished->data;

    ngx_md5_init(&md5);
    ngx_md5_update(&md5, sh->salt, sizeof(sh->salt));
    ngx_md5_update(&md5, name->data, name->len);
    ngx_md5_final(digest, &md5);

    *p++ = '/';

    return ngx_hex_dump(p, digest, NGX_REGISTRY_SERVICE_DIGEST) - buf;
}
