
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_POLICY_H_INCLUDED_
#define _NGX_REGISTRY_POLICY_H_INCLUDED_


#include <mirror/ngx_registry_static_down.h>


#define NGX_REGISTRY_MAX_PREFER  8


typedef struct ngx_registry_cidr_s       ngx_registry_cidr_t;
typedef struct ngx_registry_condition_s  ngx_registry_condition_t;

struct ngx_registry_cidr_s {
    ngx_registry_ip_t            ip;
    ngx_uint_t                   bits;
    ngx_registry_cidr_t         *next;
};


struct ngx_registry_condition_s {
    ngx_str_t                    name;
    ngx_str_t                    value;
    ngx_uint_t                   negated;  /* unsigned  negated:1; */
    ngx_registry_condition_t    *next;
};


/* the parameters of a watch that decide which entries are members */

typedef struct {
    ngx_str_t                    path;     /* null-terminated */
    ngx_registry_record_conf_t   record;

    ngx_registry_cidr_t         *allow;
    ngx_registry_condition_t    *match;
    ngx_registry_condition_t    *prefer;
    const char *const           *subset_keys;  /* NULL, or ends in NULL */
    ngx_registry_hash_t         *static_down;  /* NULL if there is none */

    ngx_msec_t                   hold;
    ngx_msec_t                   max_age;  /* 0 is off */

    unsigned                     loopback:1;   /* allowed without "allow" */
    unsigned                     ephemeral_only:1;
    unsigned                     leader:1;
    unsigned                     select:1;
    unsigned                     fail_open:1;
    unsigned                     hold_healthy:1;
    unsigned                     rules:1;      /* its entries are rules */
} ngx_registry_policy_t;


/* an entry as a registry reports it */

typedef struct {
    ngx_str_t                    key;
    ngx_str_t                    value;

    /* orders creations within the registry; 0 if it has no such order */
    int64_t                      created;

    /* tells one lease or session from the next; 0 if that is unknown */
    uint64_t                     lease;

    unsigned                     ephemeral:1;  /* a lease or session backs it */
    unsigned                     expired:1;    /* listed, but its owner died */
    unsigned                     beating:1;    /* heartbeats keep it "up" */
    unsigned                     overdue:1;    /* "down" only for want of one */
    unsigned                     guessed:1;    /* or so it seems */
    unsigned                     too_large:1;  /* the value was not kept */
    unsigned                     unreadable:1; /* nor read: a "bad_value" */
    unsigned                     unresolved:1; /* the type found no address */
} ngx_registry_item_t;


ngx_registry_reason_e ngx_registry_policy_ip(ngx_registry_policy_t *policy,
    ngx_registry_ip_t *ip);

/* the verdict on a row by itself, its addresses and neighbours aside */
ngx_registry_reason_e ngx_registry_policy_row(ngx_registry_policy_t *policy,
    ngx_registry_row_t *row);

u_char ngx_registry_policy_preference(ngx_registry_policy_t *policy,
    ngx_registry_row_t *row);

ngx_uint_t ngx_registry_ip_loopback(ngx_registry_ip_t *ip);

/* whether the key is the path itself or lies below "path/" */
ngx_uint_t ngx_registry_path_covers(ngx_str_t *path, ngx_str_t *key);

/* the first part of the key below the path; it is empty if there is none */
ngx_str_t ngx_registry_path_service(ngx_str_t *path, ngx_str_t *key);


#endif /* _NGX_REGISTRY_POLICY_H_INCLUDED_ */
