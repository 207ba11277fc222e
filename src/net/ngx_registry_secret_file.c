
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_secret_file.h>


#if (NGX_LINUX)

/* the watcher may have no right to the file that the master has read */

ngx_int_t
ngx_registry_secret_file_write(ngx_registry_secret_file_t *file,
    ngx_registry_origin_t *origin, ngx_registry_secret_t *secret)
{
    ngx_str_t  *value;

    if (secret->path.len == 0) {
        return NGX_OK;
    }

    if (file->path == NULL) {
        file->fd = memfd_create("registry", MFD_CLOEXEC);

        if (file->fd == NGX_INVALID_FILE) {
            return NGX_ERROR;
        }

        file->path = file->name;
        ngx_sprintf((u_char *) file->name, "/proc/self/fd/%d%Z", file->fd);
    }

    value = origin->secret(origin, secret);

    /* libpq refuses a key that others may read */

    if (fchmod(file->fd, 0600) == -1
        || pwrite(file->fd, value->data, value->len, 0) != (ssize_t) value->len
        || ftruncate(file->fd, value->len) == -1)
    {
        return NGX_ERROR;
    }

    return NGX_OK;
}

#else

ngx_int_t
ngx_registry_secret_file_write(ngx_registry_secret_file_t *file,
    ngx_registry_origin_t *origin, ngx_registry_secret_t *secret)
{
    file->path = secret->path.len ? (char *) secret->path.data : NULL;

    return NGX_OK;
}

#endif


void
ngx_registry_secret_file_close(ngx_registry_secret_file_t *file)
{
    if (file->path == file->name) {
        (void) ngx_close_file(file->fd);
    }

    file->path = NULL;
}
