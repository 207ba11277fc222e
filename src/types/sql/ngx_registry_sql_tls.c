
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/sql/ngx_registry_sql_driver.h>

#include <curl/curl.h>


static ngx_int_t ngx_registry_sql_file_open(ngx_registry_sql_file_t *file,
    ngx_registry_link_t *link, ngx_registry_secret_t *secret);
static void ngx_registry_sql_file_close(ngx_registry_sql_file_t *file);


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
    ngx_registry_t  *registry;

    registry = link->registry;

    /* both libraries verify the server whenever they are given authorities */

    if (registry->tls.verify
        && ngx_registry_sql_file_open(&tls->authority, link,
                                      &registry->tls.trusted_certificate)
           != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (ngx_registry_sql_file_open(&tls->certificate, link,
                                   &registry->tls.certificate)
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_registry_sql_file_open(&tls->key, link,
                                      &registry->tls.certificate_key);
}


void
ngx_registry_sql_tls_close(ngx_registry_sql_tls_t *tls)
{
    ngx_registry_sql_file_close(&tls->authority);
    ngx_registry_sql_file_close(&tls->certificate);
    ngx_registry_sql_file_close(&tls->key);
}


#if (NGX_LINUX)

/* the watcher may have no right to the file that the master has read */

static ngx_int_t
ngx_registry_sql_file_open(ngx_registry_sql_file_t *file,
    ngx_registry_link_t *link, ngx_registry_secret_t *secret)
{
    ngx_str_t  *value;

    if (secret->path.len == 0) {
        return NGX_OK;
    }

    file->fd = memfd_create("registry", MFD_CLOEXEC);

    if (file->fd == NGX_INVALID_FILE) {
        return NGX_ERROR;
    }

    file->path = file->name;
    ngx_sprintf((u_char *) file->name, "/proc/self/fd/%d%Z", file->fd);

    value = ngx_registry_link_secret(link, secret);

    /* libpq refuses a key that others may read */

    if (fchmod(file->fd, 0600) == -1
        || ngx_write_fd(file->fd, value->data, value->len)
           != (ssize_t) value->len)
    {
        return NGX_ERROR;
    }

    return NGX_OK;
}

#else

static ngx_int_t
ngx_registry_sql_file_open(ngx_registry_sql_file_t *file,
    ngx_registry_link_t *link, ngx_registry_secret_t *secret)
{
    file->path = secret->path.len ? (char *) secret->path.data : NULL;

    return NGX_OK;
}

#endif


static void
ngx_registry_sql_file_close(ngx_registry_sql_file_t *file)
{
    if (file->path == file->name) {
        (void) ngx_close_file(file->fd);
    }

    file->path = NULL;
}
