
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_DNS_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_DNS_PARSE_H_INCLUDED_


#include <base/ngx_registry_buf.h>
#include <record/ngx_registry_record.h>


#define NGX_REGISTRY_DNS_A         1
#define NGX_REGISTRY_DNS_AAAA      28
#define NGX_REGISTRY_DNS_SRV       33

#define NGX_REGISTRY_DNS_MAX_NAME  253
#define NGX_REGISTRY_DNS_ALIASES   8

#define NGX_REGISTRY_DNS_NO_TTL    NGX_MAX_UINT32_VALUE

/* stands for each byte of a label that no host name has */
#define NGX_REGISTRY_DNS_ODD       '*'


/* in lower case, null-terminated, with no final dot; the root is empty */

typedef struct {
    u_char                     text[NGX_REGISTRY_DNS_MAX_NAME + 1];
} ngx_registry_dns_name_t;


typedef struct {
    ngx_registry_dns_name_t    name;       /* a target, or an address's owner */
    ngx_registry_ip_t          ip;
    uint16_t                   priority;
    uint16_t                   weight;
    uint16_t                   port;
} ngx_registry_dns_record_t;


typedef struct {
    /* the name to ask for, and what is asked */
    ngx_registry_dns_name_t    name;
    ngx_uint_t                 type;
    ngx_uint_t                 aliases;    /* followed so far */

    /* the least of all that were used, in seconds */
    uint32_t                   ttl;

    /* ngx_registry_dns_record_t; with none, the name or its data is absent */
    ngx_registry_buf_t         records;
    ngx_registry_buf_t         additional; /* addresses beside SRV records */

    const char                *error;
} ngx_registry_dns_answer_t;


#define ngx_registry_dns_records(b)  ((ngx_registry_dns_record_t *) (b)->data)
#define ngx_registry_dns_count(b)                                             \
    ((b)->len / sizeof(ngx_registry_dns_record_t))


/* the name has NGX_REGISTRY_DNS_MAX_NAME bytes at most */
void ngx_registry_dns_answer_init(ngx_registry_dns_answer_t *answer,
    ngx_str_t *name, ngx_uint_t type);
void ngx_registry_dns_answer_free(ngx_registry_dns_answer_t *answer);

ngx_uint_t ngx_registry_dns_truncated(ngx_str_t *reply);

/*
 * NGX_AGAIN: the reply ends in an alias, which is now the name to ask for.
 * After NGX_ERROR, "error" has the cause and the rest is as it was.
 */
ngx_int_t ngx_registry_dns_parse(ngx_registry_dns_answer_t *answer,
    ngx_str_t *reply);


#endif /* _NGX_REGISTRY_DNS_PARSE_H_INCLUDED_ */
