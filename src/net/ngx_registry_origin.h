
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ORIGIN_H_INCLUDED_
#define _NGX_REGISTRY_ORIGIN_H_INCLUDED_


#include <conf/ngx_registry.h>


/* whom a client talks to, and how */


typedef struct ngx_registry_origin_s  ngx_registry_origin_t;

struct ngx_registry_origin_s {
    ngx_registry_server_t   *server;
    ngx_registry_tls_t      *tls;
    ngx_log_t               *log;

    /* the path of the Unix socket that the server is, or NULL */
    const char              *socket;

    /* the current contents of one of those files; len is 0 if it is unset */
    ngx_str_t             *(*secret)(ngx_registry_origin_t *origin,
                                     ngx_registry_secret_t *secret);
};


#endif /* _NGX_REGISTRY_ORIGIN_H_INCLUDED_ */
