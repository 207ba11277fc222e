
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ANNOUNCE_H_INCLUDED_
#define _NGX_REGISTRY_ANNOUNCE_H_INCLUDED_


#include <announce/ngx_registry_ledger.h>
#include <watcher/ngx_registry_type.h>


/* nginx's own entries in a registry: "announce" and "elect" */


#define NGX_REGISTRY_ROLE_PREFIX  "registry_role_"
#define NGX_REGISTRY_TERM_PREFIX  "registry_term_"

#define NGX_REGISTRY_MAX_FIELDS   8192


struct ngx_registry_announce_s {
    ngx_array_t              lines;      /* ngx_registry_line_t */

    ngx_shm_zone_t          *zone;
    ngx_uint_t               serial;     /* in the zone's name */
    ngx_registry_ledger_t   *ledger;

    /* grows with each configuration that uses the zone */
    ngx_uint_t               cycle;
};


/* the directives, in a "registry" block */

char *ngx_registry_add_announce(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
char *ngx_registry_add_elect(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);

/*
 * Takes "check=" and the parameters that go with it out of cf->args, from
 * "first" on, and reads them.  It returns as a directive does.
 */
char *ngx_registry_monitor_read(ngx_conf_t *cf, ngx_uint_t first,
    ngx_registry_line_check_t *check);

/* reads "[host]:port"; returns NULL, or what is wrong with it */
const char *ngx_registry_announce_address(ngx_conf_t *cf, ngx_str_t *text,
    ngx_str_t *host, in_port_t *port);

/* the host without the brackets of an IPv6 address */
ngx_str_t ngx_registry_announce_bare(ngx_str_t host);

/* at the end of a block that has any */
ngx_int_t ngx_registry_announce_finish(ngx_conf_t *cf,
    ngx_registry_t *registry);

/* why members at the host would be excluded, or NGX_REGISTRY_ADMITTED */
ngx_registry_reason_e ngx_registry_announce_check(ngx_registry_t *registry,
    ngx_str_t *host);


ngx_int_t ngx_registry_announce_zone_add(ngx_conf_t *cf,
    ngx_registry_t *registry);

/* in the master, once a new configuration can no longer fail */
void ngx_registry_announce_commit(ngx_cycle_t *cycle);

/* in each process that is about to accept */
void ngx_registry_announce_accept(ngx_cycle_t *cycle);


/* in the watcher; the link is that of the registry's watches */
ngx_int_t ngx_registry_announce_start(ngx_registry_link_t *link,
    ngx_cycle_t *cycle);

/* unless a successor is coming, it withdraws, and turns the loop to do so */
void ngx_registry_announce_stop(void);


/* in milliseconds; it is read afresh, and goes on while the machine sleeps */
ngx_msec_t ngx_registry_announce_clock(void);

/* the term in which this nginx is active at this moment, or 0 */
int64_t ngx_registry_announce_term(ngx_registry_announce_t *announce,
    ngx_registry_line_t *line);

/* the line's post, if its entry is sure to be in the registry at this moment */
ngx_registry_post_t *ngx_registry_announce_post(
    ngx_registry_announce_t *announce, ngx_registry_line_t *line);

/* the session's state, aged by the caller's own clock */
ngx_registry_state_e ngx_registry_announce_state(ngx_registry_t *registry);

/* the variables, by their whole names */

ngx_int_t ngx_registry_role_variable(ngx_connection_t *c,
    ngx_variable_value_t *v, ngx_str_t *name);
ngx_int_t ngx_registry_term_variable(ngx_connection_t *c,
    ngx_variable_value_t *v, ngx_str_t *name, ngx_pool_t *pool);

/* notes any variable that is in use, for the check of the whole file */
ngx_int_t ngx_registry_role_use(ngx_conf_t *cf, ngx_str_t *name);
ngx_int_t ngx_registry_role_check(ngx_cycle_t *cycle);

/* the "elect" line of that name, or NULL */
ngx_registry_line_t *ngx_registry_election(ngx_cycle_t *cycle, ngx_str_t *name,
    ngx_registry_announce_t **announce);


#endif /* _NGX_REGISTRY_ANNOUNCE_H_INCLUDED_ */
