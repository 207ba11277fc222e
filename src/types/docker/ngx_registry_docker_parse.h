
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_DOCKER_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_DOCKER_PARSE_H_INCLUDED_


#include <types/rest/ngx_registry_rest_parse.h>


#define NGX_REGISTRY_DOCKER_SHORT_ID  12
#define NGX_REGISTRY_DOCKER_MAX_ID    64

/* signals have the numbers of Linux, where the engine runs */
#define NGX_REGISTRY_DOCKER_SIGKILL   9
#define NGX_REGISTRY_DOCKER_SIGTERM   15
#define NGX_REGISTRY_DOCKER_SIGRTMAX  64

/* by the label "registry.service", and by Compose */
#define NGX_REGISTRY_DOCKER_NAMES     2


/* "project/service", or a service alone; without a service it is no name */

typedef struct {
    ngx_str_t                     project;
    ngx_str_t                     service;
} ngx_registry_docker_name_t;


/* a container as a listing or an event mentions it; it points into that */

typedef struct {
    ngx_str_t                     id;
    ngx_registry_docker_name_t    names[NGX_REGISTRY_DOCKER_NAMES];

    /* in a listing: it is never 0, and changes with the state and addresses */
    uint64_t                      digest;

    /* in an event */
    int64_t                       time;         /* epoch nanoseconds */
    ngx_uint_t                    signal;       /* that was sent, or 0 */
    ngx_uint_t                    start;        /* unsigned  start:1; */
} ngx_registry_docker_mention_t;


/* what inspecting a container shows beside its record */

typedef struct {
    ngx_registry_member_state_e   state;
    int64_t                       started;      /* epoch milliseconds */
    ngx_uint_t                    stop_signal;
    unsigned                      alive:1;
    unsigned                      checked:1;    /* it has a health check */
} ngx_registry_docker_run_t;


/* each returns NGX_DECLINED if the node is about no container */
ngx_int_t ngx_registry_docker_read_summary(ngx_registry_json_t *summary,
    ngx_registry_docker_mention_t *m);
ngx_int_t ngx_registry_docker_read_event(ngx_registry_json_t *event,
    ngx_registry_docker_mention_t *m);
ngx_int_t ngx_registry_docker_read_run(ngx_registry_json_t *container,
    ngx_registry_docker_run_t *run);

/* the first of the names that a watch of this path takes, or NULL */
ngx_registry_docker_name_t *ngx_registry_docker_match(ngx_str_t *path,
    ngx_uint_t nested, ngx_registry_docker_name_t *names);

/* writes the key, for a name that has matched */
void ngx_registry_docker_key(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_uint_t nested, ngx_registry_docker_name_t *name, ngx_str_t *id);

/*
 * Writes the value, but for its state and its closing brace.  The host is the
 * address of the engine's machine.
 */
void ngx_registry_docker_record(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *container, ngx_str_t *host);

/* the part of that which "endpoint" chooses from */
void ngx_registry_docker_endpoints(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *container, ngx_str_t *host);

/* without the spaces around it; empty if there is none */
ngx_str_t ngx_registry_docker_label(ngx_registry_json_t *labels,
    const char *name);

/* the number in "80" or "80/tcp"; 0 if there is none, or it exceeds max */
ngx_uint_t ngx_registry_docker_number(ngx_str_t *text, ngx_uint_t max);


#endif /* _NGX_REGISTRY_DOCKER_PARSE_H_INCLUDED_ */
