
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_VANISHED_H_INCLUDED_
#define _NGX_REGISTRY_VANISHED_H_INCLUDED_


#include <upstream/ngx_registry_balancer.h>


/*
 * The names of the services that have lost their last member in the past hour,
 * for status.  They are in a zone that all workers share and a reload keeps.
 * When it is full, the oldest gives way.
 */


#define NGX_REGISTRY_VANISHED     1024
#define NGX_REGISTRY_SERVICE_LEN  320


ngx_shm_zone_t *ngx_registry_vanished_add_zone(ngx_conf_t *cf);

void ngx_registry_vanished_add(ngx_registry_balancer_t *b, ngx_str_t *name);

/*
 * These two write a name as status shows it, in NGX_REGISTRY_SERVICE_LEN bytes
 * at most, and return its length.  The first gives 0 unless place n has one of
 * this upstream, which may have come back since.  The second never writes two
 * names alike.
 */
size_t ngx_registry_vanished_read(ngx_registry_balancer_t *b, ngx_uint_t n,
    u_char *buf);
size_t ngx_registry_service_print(ngx_registry_balancer_t *b, ngx_str_t *name,
    u_char *buf);


#endif /* _NGX_REGISTRY_VANISHED_H_INCLUDED_ */
