
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_transfer.h>


/* gives libcurl an origin's TLS settings */


static ngx_uint_t ngx_registry_transfer_set_authorities(
    ngx_registry_curl_transfer_t *t, ngx_registry_secret_t *secret);
static ngx_uint_t ngx_registry_transfer_set_blob(
    ngx_registry_curl_transfer_t *t, CURLoption option,
    ngx_registry_secret_t *secret);


ngx_uint_t
ngx_registry_transfer_set_tls(ngx_registry_curl_transfer_t *t)
{
    ngx_registry_tls_t  *tls;

    tls = t->client->origin->tls;

    /* the system's authorities would be trusted beside the given ones */

    if ((tls->trusted_certificate.path.len || !tls->verify)
        && !(ngx_registry_transfer_set(t, CAINFO, NULL)
             && ngx_registry_transfer_set(t, CAPATH, NULL)))
    {
        return 0;
    }

    /* with no password set, OpenSSL asks the terminal for one */

    return ngx_registry_transfer_set(t, KEYPASSWD, "")
           && ngx_registry_transfer_set(t, SSL_VERIFYPEER,
                                        tls->verify ? 1L : 0L)
           && ngx_registry_transfer_set(t, SSL_VERIFYHOST,
                                        tls->verify ? 2L : 0L)
           && ngx_registry_transfer_set_authorities(t,
                                                    &tls->trusted_certificate)
           && ngx_registry_transfer_set_blob(t, CURLOPT_SSLCERT_BLOB,
                                             &tls->certificate)
           && ngx_registry_transfer_set_blob(t, CURLOPT_SSLKEY_BLOB,
                                             &tls->certificate_key);
}


static ngx_uint_t
ngx_registry_transfer_set_authorities(ngx_registry_curl_transfer_t *t,
    ngx_registry_secret_t *secret)
{
#if (LIBCURL_VERSION_NUM >= 0x074d00)

    return ngx_registry_transfer_set_blob(t, CURLOPT_CAINFO_BLOB, secret);

#else

    u_char                      *p, path[NGX_MAX_PATH];
    uint32_t                     sum;
    ngx_registry_secret_file_t  *file;

    file = &t->client->authorities;

    if (ngx_registry_secret_file_write(file, t->client->origin, secret)
        != NGX_OK)
    {
        return 0;
    }

    if (file->path == NULL) {
        return 1;
    }

    /*
     * libcurl reuses a connection while the path is spelled the same, and must
     * not once the authorities have changed.  So it spells their checksum.
     */

    p = path;

    for (sum = ngx_crc32_long(secret->value.data, secret->value.len);
         sum;
         sum >>= 1)
    {
        p = ngx_sprintf(p, (sum & 1) ? "/." : "/");
    }

    *ngx_slprintf(p, path + sizeof(path) - 1, "%s", file->path) = '\0';

    return ngx_registry_transfer_set(t, CAINFO, (char *) path);

#endif
}


static ngx_uint_t
ngx_registry_transfer_set_blob(ngx_registry_curl_transfer_t *t,
    CURLoption option, ngx_registry_secret_t *secret)
{
    ngx_str_t         *value;
    struct curl_blob   blob;

    value = t->client->origin->secret(t->client->origin, secret);

    if (value->len == 0) {
        return 1;
    }

    blob.data = value->data;
    blob.len = value->len;
    blob.flags = CURL_BLOB_COPY;

    return curl_easy_setopt(t->easy, option, &blob) == CURLE_OK;
}
