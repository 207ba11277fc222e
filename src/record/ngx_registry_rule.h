
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_RULE_H_INCLUDED_
#define _NGX_REGISTRY_RULE_H_INCLUDED_


#include <record/ngx_registry_record.h>


#define NGX_REGISTRY_RULE_LEN         1024
#define NGX_REGISTRY_RULE_CONDITIONS  8

/* shares count in hundredths of a percent */
#define NGX_REGISTRY_SHARE_UNIT       100
#define NGX_REGISTRY_SHARE_WHOLE      10000


typedef struct {
    ngx_str_t                      name;
    ngx_str_t                      value;
} ngx_registry_rule_condition_t;


/* one line of an entry of rules; its strings point into that line */

typedef struct {
    ngx_str_t                      name;      /* a host name, in any case */
    ngx_registry_ip_t              ip;        /* version 0: none */
    in_port_t                      port;      /* 0: any */

    ngx_uint_t                     nconditions;
    ngx_registry_rule_condition_t  conditions[NGX_REGISTRY_RULE_CONDITIONS];

    ngx_registry_member_state_e    state;     /* "up" if it gives none */
    ngx_uint_t                     weight;    /* hundredths; 0: none */
    ngx_int_t                      share;     /* -1: none */
} ngx_registry_rule_t;


/*
 * Takes the first line off *rest.  The result has no comment and no outer
 * spaces, and may be empty.
 */
ngx_str_t ngx_registry_rule_line(ngx_str_t *rest);

/*
 * Writes the line as clean text with one space between its words.  The buffer
 * has NGX_REGISTRY_RULE_LEN bytes; NGX_DECLINED says that they were too few.
 */
ngx_int_t ngx_registry_rule_clean(ngx_str_t *line, u_char *buf);

/* reads a clean line; returns NULL, or why it is no rule */
const char *ngx_registry_rule_parse(ngx_registry_rule_t *rule, ngx_str_t *line);


#endif /* _NGX_REGISTRY_RULE_H_INCLUDED_ */
