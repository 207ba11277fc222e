
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_SECRET_FILE_H_INCLUDED_
#define _NGX_REGISTRY_SECRET_FILE_H_INCLUDED_


#include <net/ngx_registry_origin.h>


/* a secret as a file, for libraries that take nothing but a path */

typedef struct {
    ngx_fd_t   fd;
    char      *path;       /* NULL if there is none */
    char       name[32];
} ngx_registry_secret_file_t;


/* may be called again, for newer contents under the same path */
ngx_int_t ngx_registry_secret_file_write(ngx_registry_secret_file_t *file,
    ngx_registry_origin_t *origin, ngx_registry_secret_t *secret);

void ngx_registry_secret_file_close(ngx_registry_secret_file_t *file);


#endif /* _NGX_REGISTRY_SECRET_FILE_H_INCLUDED_ */
