
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_PROBE_H_INCLUDED_
#define _NGX_REGISTRY_PROBE_H_INCLUDED_


#include <conf/ngx_registry_check.h>
#include <mirror/ngx_registry_mirror.h>


/* one health check of one target */


typedef struct ngx_registry_probe_s  ngx_registry_probe_t;


/*
 * NGX_OK is a pass and NGX_DECLINED a failure.  NGX_ERROR says nothing about
 * the target: this machine could not make the check.  The probe is gone.
 */
typedef void (*ngx_registry_probe_pt)(void *data, ngx_int_t result,
    ngx_str_t *cause);


/* descriptors; libcurl has a pair of its own beside the socket */
#define ngx_registry_probe_files(check)                                       \
    ((ngx_uint_t) ((check)->type == NGX_REGISTRY_CHECK_GRPC ? 3 : 1))


/* the handler is called later, unless this returns NULL */
ngx_registry_probe_t *ngx_registry_probe_start(ngx_registry_check_t *check,
    ngx_registry_target_t *target, ngx_registry_probe_pt handler, void *data);

void ngx_registry_probe_cancel(ngx_registry_probe_t *probe);


#endif /* _NGX_REGISTRY_PROBE_H_INCLUDED_ */
