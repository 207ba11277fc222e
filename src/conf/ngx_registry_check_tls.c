
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_check.h>


/* the TLS of a check: nginx's own for "https", and libcurl's for "grpcs" */


#define NGX_REGISTRY_CHECK_DEPTH  100


static char *ngx_registry_check_tls_misfit(ngx_registry_check_t *check);
static ngx_int_t ngx_registry_check_tls_load(ngx_conf_t *cf,
    ngx_registry_secret_t *secret);
#if (NGX_SSL)
static char *ngx_registry_check_tls_context(ngx_conf_t *cf,
    ngx_registry_check_t *check);
#endif


char *
ngx_registry_check_tls(ngx_conf_t *cf, ngx_registry_check_t *check)
{
    char                *misfit;
    ngx_registry_tls_t  *tls;

    tls = &check->tls;
    misfit = ngx_registry_check_tls_misfit(check);

    if (misfit) {
        return misfit;
    }

    if (!check->ssl) {
        return NGX_CONF_OK;
    }

    if (check->type == NGX_REGISTRY_CHECK_GRPC
        && (ngx_registry_check_tls_load(cf, &tls->trusted_certificate) != NGX_OK
            || ngx_registry_check_tls_load(cf, &tls->certificate) != NGX_OK
            || ngx_registry_check_tls_load(cf, &tls->certificate_key)
               != NGX_OK))
    {
        return NGX_CONF_ERROR;
    }

#if (NGX_SSL)

    /* for "grpcs" too, since libcurl would find a bad file only when it runs */

    return ngx_registry_check_tls_context(cf, check);

#else

    return (check->type == NGX_REGISTRY_CHECK_GRPC)
           ? NGX_CONF_OK
           : "cannot have \"type=https\", as nginx was built without TLS";

#endif
}


static char *
ngx_registry_check_tls_misfit(ngx_registry_check_t *check)
{
    ngx_registry_tls_t  *tls;

    tls = &check->tls;

    if (!check->ssl
        && (tls->verify || check->ssl_name.len
            || tls->trusted_certificate.path.len || tls->certificate.path.len
            || tls->certificate_key.path.len))
    {
        return "needs \"type=https\" or \"type=grpcs\" for the \"ssl_\" "
               "parameters";
    }

    if (!tls->verify != !tls->trusted_certificate.path.len) {
        return "needs \"ssl_verify\" and \"ssl_trusted_certificate\" together";
    }

    if (!tls->certificate.path.len != !tls->certificate_key.path.len) {
        return "needs \"ssl_certificate\" and \"ssl_certificate_key\" together";
    }

    if (check->ssl_name.len
        && strpbrk((char *) check->ssl_name.data, "$/@?#%"))
    {
        return "needs a host name or an address for \"ssl_name\"";
    }

    return NULL;
}


static ngx_int_t
ngx_registry_check_tls_load(ngx_conf_t *cf, ngx_registry_secret_t *secret)
{
    return secret->path.len
           ? ngx_registry_secret_load(cf, secret, &secret->path) : NGX_OK;
}


#if (NGX_SSL)

static char *
ngx_registry_check_tls_context(ngx_conf_t *cf, ngx_registry_check_t *check)
{
    ngx_pool_cleanup_t  *cln;
    ngx_registry_tls_t  *tls;

    cln = ngx_pool_cleanup_add(cf->pool, 0);
    if (cln == NULL) {
        return NGX_CONF_ERROR;
    }

    check->context.log = cf->log;

    if (ngx_ssl_create(&check->context, NGX_SSL_TLSv1_2|NGX_SSL_TLSv1_3, NULL)
        != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    cln->handler = ngx_ssl_cleanup_ctx;
    cln->data = &check->context;

    tls = &check->tls;

    if (tls->verify
        && ngx_ssl_trusted_certificate(cf, &check->context,
                                       &tls->trusted_certificate.path,
                                       NGX_REGISTRY_CHECK_DEPTH)
           != NGX_OK)
    {
        return "cannot use its \"ssl_trusted_certificate\"";
    }

    if (tls->certificate.path.len
        && ngx_ssl_certificate(cf, &check->context, &tls->certificate.path,
                               &tls->certificate_key.path, NULL)
           != NGX_OK)
    {
        return "cannot use its \"ssl_certificate\" and key";
    }

    return NGX_CONF_OK;
}

#endif
