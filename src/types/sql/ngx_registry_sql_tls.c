
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/sql/ngx_registry_sql_driver.h>

#include <curl/curl.h>


ngx_int_t
ngx_registry_sql_tls_conf(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_str_t    path;
    const char  *bundle;

    if (!registry->ssl || !registry->tls.verify
        || registry->tls.trusted_certificate.path.len)
    {
        return NGX_OK;
    }

    /* libpq before version 16 does not know where the system keeps them */

    bundle = curl_version_info(CURLVERSION_NOW)->cainfo;

    if (bundle) {
        path.data = (u_char *) bundle;
        path.len = ngx_strlen(bundle);

        return ngx_registry_secret_load(cf, &registry->tls.trusted_certificate,
                                        &path);
    }

    return ngx_registry_conf_error(cf->log, &registry->place,
                                   "registry \"%V\" needs an "
                                   "\"ssl_trusted_certificate\": the system's "
                                   "were not found", &registry->name);
}


ngx_int_t
ngx_registry_sql_tls_open(ngx_registry_sql_tls_t *tls,
    ngx_registry_link_t *link)
{
    ngx_registry_tls_t  *conf;

    conf = &link->registry->tls;

    /* both libraries verify the server whenever they are given authorities */

    if (conf->verify
        && ngx_registry_secret_file_write(&tls->authority, &link->origin,
                                          &conf->trusted_certificate)
           != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (ngx_registry_secret_file_write(&tls->certificate, &link->origin,
                                       &conf->certificate)
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_registry_secret_file_write(&tls->key, &link->origin,
                                          &conf->certificate_key);
}


void
ngx_registry_sql_tls_close(ngx_registry_sql_tls_t *tls)
{
    ngx_registry_secret_file_close(&tls->authority);
    ngx_registry_secret_file_close(&tls->certificate);
    ngx_registry_secret_file_close(&tls->key);
}
