
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry.h>


#define NGX_REGISTRY_MAX_SECRET  (4 * 1024 * 1024)
#define NGX_REGISTRY_MAX_GROUPS  1024


static ngx_uint_t ngx_registry_secret_mounted(ngx_registry_secret_t *secret);
static ngx_uint_t ngx_registry_secret_readable(ngx_core_conf_t *ccf,
    ngx_file_info_t *fi);
static ngx_err_t ngx_registry_secret_read(ngx_registry_secret_t *secret,
    ngx_log_t *log);
static void ngx_registry_secret_trim(ngx_str_t *value);
static uint64_t ngx_registry_secret_stamp(ngx_file_info_t *fi);
static void ngx_registry_secret_cleanup(void *data);


ngx_int_t
ngx_registry_secret_load(ngx_conf_t *cf, ngx_registry_secret_t *secret,
    ngx_str_t *path)
{
    ngx_err_t            err;
    ngx_pool_cleanup_t  *cln;

    secret->path = *path;

    if (ngx_conf_full_name(cf->cycle, &secret->path, 1) != NGX_OK) {
        return NGX_ERROR;
    }

    cln = ngx_pool_cleanup_add(cf->pool, 0);
    if (cln == NULL) {
        return NGX_ERROR;
    }

    cln->handler = ngx_registry_secret_cleanup;
    cln->data = secret;

    err = ngx_registry_secret_read(secret, cf->log);

    if (err == ENODATA) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "file \"%V\" is empty",
                           &secret->path);
        return NGX_ERROR;
    }

    if (err) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, err, "cannot read \"%V\"",
                           &secret->path);
        return NGX_ERROR;
    }

    return NGX_OK;
}


ngx_int_t
ngx_registry_secret_refresh(ngx_registry_secret_t *secret, ngx_err_t *err,
    ngx_log_t *log)
{
    ngx_file_info_t  fi;

    if (secret->path.len == 0) {
        return NGX_OK;
    }

    if (ngx_file_info(secret->path.data, &fi) == NGX_FILE_ERROR) {
        *err = ngx_errno;

        /* in a directory that only the master may enter, no change shows */

        return (*err == NGX_EACCES) ? NGX_OK : NGX_ERROR;
    }

    if (ngx_registry_secret_stamp(&fi) == secret->stamp) {
        return NGX_OK;
    }

    *err = ngx_registry_secret_read(secret, log);

    return *err ? NGX_ERROR : NGX_OK;
}


/*
 * Under a pod's fsGroup, such a file is for root and that group, which the
 * watcher leaves with root.  Nothing would show that until the first change.
 */

void
ngx_registry_secrets_check(ngx_cycle_t *cycle, ngx_registry_t *registry)
{
    ngx_uint_t              i;
    ngx_core_conf_t        *ccf;
    ngx_file_info_t         fi;
    ngx_registry_secret_t  *secret;

    ngx_registry_secret_t  *secrets[] = {
        &registry->password, &registry->token,
        &registry->tls.trusted_certificate, &registry->tls.certificate,
        &registry->tls.certificate_key
    };

    ccf = (ngx_core_conf_t *) ngx_get_conf(cycle->conf_ctx, ngx_core_module);

    if (geteuid() != 0 || !ccf->master || ccf->user == 0) {
        return;
    }

    for (i = 0; i < sizeof(secrets) / sizeof(secrets[0]); i++) {
        secret = secrets[i];

        if (secret->path.len == 0
            || !(secret->rotated || ngx_registry_secret_mounted(secret))
            || ngx_file_info(secret->path.data, &fi) == NGX_FILE_ERROR
            || ngx_registry_secret_readable(ccf, &fi))
        {
            continue;
        }

        ngx_log_error(NGX_LOG_WARN, cycle->log, 0,
                      "user \"%s\" cannot read \"%V\" once Kubernetes replaces "
                      "it: set the pod's fsGroup to %uL, or run the pod as "
                      "that user, for registry \"%V\" in %V:%ui",
                      ccf->username, &secret->path, (uint64_t) ccf->group,
                      &registry->name, &registry->place.file,
                      registry->place.line);
    }
}


/* the kubelet's files are links into a folder that it swaps */

static ngx_uint_t
ngx_registry_secret_mounted(ngx_registry_secret_t *secret)
{
    char  target[sizeof("..data/") - 1];

    return readlink((char *) secret->path.data, target, sizeof(target))
           == (ssize_t) sizeof(target)
           && ngx_memcmp(target, "..data/", sizeof(target)) == 0;
}


static ngx_uint_t
ngx_registry_secret_readable(ngx_core_conf_t *ccf, ngx_file_info_t *fi)
{
    int    i, n;
    gid_t  groups[NGX_REGISTRY_MAX_GROUPS];

    if (fi->st_uid == ccf->user) {
        return (fi->st_mode & S_IRUSR) != 0;
    }

    n = NGX_REGISTRY_MAX_GROUPS;

    /* macOS takes an array of int */

    if (getgrouplist(ccf->username, ccf->group, (void *) groups, &n) == -1) {
        return 1;
    }

    for (i = 0; i < n; i++) {
        if (groups[i] == fi->st_gid) {
            return (fi->st_mode & S_IRGRP) != 0;
        }
    }

    return (fi->st_mode & S_IROTH) != 0;
}


static ngx_err_t
ngx_registry_secret_read(ngx_registry_secret_t *secret, ngx_log_t *log)
{
    ssize_t          n;
    ngx_fd_t         fd;
    ngx_err_t        err;
    ngx_str_t        value;
    ngx_file_info_t  fi;

    fd = ngx_open_file(secret->path.data, NGX_FILE_RDONLY|NGX_FILE_NONBLOCK,
                       NGX_FILE_OPEN, 0);
    if (fd == NGX_INVALID_FILE) {
        return ngx_errno;
    }

    value.data = NULL;

    if (ngx_fd_info(fd, &fi) == NGX_FILE_ERROR) {
        err = ngx_errno;
        goto failed;
    }

    if (!ngx_is_file(&fi) || ngx_file_size(&fi) > NGX_REGISTRY_MAX_SECRET) {
        err = ngx_is_dir(&fi) ? NGX_EISDIR
                              : (ngx_is_file(&fi) ? EFBIG : NGX_EINVAL);
        goto failed;
    }

    value.data = ngx_alloc(ngx_file_size(&fi) + 1, log);
    n = value.data ? ngx_read_fd(fd, value.data, ngx_file_size(&fi)) : -1;

    if (n == -1) {
        err = ngx_errno;
        goto failed;
    }

    value.len = n;

    if (secret->trim) {
        ngx_registry_secret_trim(&value);
    }

    if (value.len == 0) {
        err = ENODATA;
        goto failed;
    }

    (void) ngx_close_file(fd);

    value.data[value.len] = '\0';

    ngx_registry_secret_cleanup(secret);

    secret->value = value;
    secret->stamp = ngx_registry_secret_stamp(&fi);

    return 0;

failed:

    ngx_free(value.data);
    (void) ngx_close_file(fd);

    return err;
}


/* keeps the first line, less a byte order mark; spaces may be meant */

static void
ngx_registry_secret_trim(ngx_str_t *value)
{
    size_t  len;

    if (value->len >= 3 && ngx_memcmp(value->data, "\xef\xbb\xbf", 3) == 0) {
        value->len -= 3;
        ngx_memmove(value->data, value->data + 3, value->len);
    }

    for (len = 0; len < value->len; len++) {
        if (value->data[len] == CR || value->data[len] == LF) {
            break;
        }
    }

    value->len = len;
}


static uint64_t
ngx_registry_secret_stamp(ngx_file_info_t *fi)
{
    uint64_t  facts[4];

    facts[0] = ngx_file_uniq(fi);
    facts[1] = ngx_file_size(fi);
    facts[2] = ngx_file_mtime(fi);

#if (NGX_DARWIN)
    facts[3] = fi->st_mtimespec.tv_nsec;
#else
    facts[3] = fi->st_mtim.tv_nsec;
#endif

    return ngx_registry_hash_bytes(facts, sizeof(facts), 0);
}


static void
ngx_registry_secret_cleanup(void *data)
{
    ngx_registry_secret_t *secret = data;

    if (secret->value.data) {
        ngx_explicit_memzero(secret->value.data, secret->value.len);
        ngx_free(secret->value.data);
        ngx_str_null(&secret->value);
    }
}
