
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_EUREKA_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_EUREKA_PARSE_H_INCLUDED_


#include <types/rest/ngx_registry_rest_parse.h>


/* in the order of a registry's hash code */

typedef enum {
    NGX_REGISTRY_EUREKA_DOWN = 0,
    NGX_REGISTRY_EUREKA_OUT_OF_SERVICE,
    NGX_REGISTRY_EUREKA_STARTING,
    NGX_REGISTRY_EUREKA_UNKNOWN,
    NGX_REGISTRY_EUREKA_UP,
    NGX_REGISTRY_EUREKA_STATUSES
} ngx_registry_eureka_status_e;


/* in milliseconds, by the server's clock; all 0 if an instance shows none */

typedef struct {
    int64_t                        heard;     /* its last heartbeat */
    int64_t                        deadline;  /* for the next one */
    int64_t                        duration;
    int64_t                        interval;  /* of its heartbeats */
} ngx_registry_eureka_lease_t;


/* what is known of an instance, beside its item */

typedef struct {
    ngx_registry_eureka_status_e   status;
    ngx_registry_eureka_lease_t    lease;
    int64_t                        since;     /* first "UP" under this lease */
    int64_t                        updated;
    size_t                         name_len;  /* of the application */
    ngx_uint_t                     deleted;   /* unsigned  deleted:1; */
} ngx_registry_eureka_facts_t;


/*
 * Fills in the facts, and then emits the item.  Its key is "path/id", or
 * "/application/id" in the whole registry, whose path is "/".  Its host is the
 * IP address, or with "named" the host name.
 */
ngx_int_t ngx_registry_eureka_read_instance(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_uint_t named, ngx_registry_json_t *instance,
    ngx_registry_eureka_facts_t *facts);

void ngx_registry_eureka_read_lease(ngx_registry_json_t *instance,
    ngx_registry_eureka_lease_t *lease);

/*
 * Writes the registration of an "announce" line's value into out->value.  The
 * times are in seconds.
 */
ngx_int_t ngx_registry_eureka_write_instance(ngx_registry_rest_out_t *out,
    ngx_str_t *application, ngx_str_t *id, ngx_str_t *value,
    ngx_uint_t duration, ngx_uint_t interval);

/* the case of the ASCII letters at the buffer's end, from that offset on */
void ngx_registry_eureka_fold(ngx_registry_buf_t *b, size_t from,
    ngx_uint_t upper);


extern const char *const
    ngx_registry_eureka_statuses[NGX_REGISTRY_EUREKA_STATUSES];


#endif /* _NGX_REGISTRY_EUREKA_PARSE_H_INCLUDED_ */
