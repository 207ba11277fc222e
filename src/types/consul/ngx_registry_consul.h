
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_CONSUL_H_INCLUDED_
#define _NGX_REGISTRY_CONSUL_H_INCLUDED_


#include <announce/ngx_registry_publisher.h>
#include <types/rest/ngx_registry_rest.h>


typedef struct {
    ngx_str_t  datacenter;
} ngx_registry_consul_conf_t;


/* refuses an "announce" line that an agent would refuse */
ngx_int_t ngx_registry_consul_init_line(ngx_log_t *log,
    ngx_registry_t *registry, ngx_registry_line_t *line);

/* writes the body of a registration to out->value */
ngx_int_t ngx_registry_consul_write_service(ngx_registry_rest_out_t *out,
    ngx_registry_subject_t *subject, ngx_msec_t ttl);


extern const ngx_registry_publisher_ops_t  ngx_registry_consul_publisher;


#endif /* _NGX_REGISTRY_CONSUL_H_INCLUDED_ */
