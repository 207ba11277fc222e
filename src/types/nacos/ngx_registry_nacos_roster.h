
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_NACOS_ROSTER_H_INCLUDED_
#define _NGX_REGISTRY_NACOS_ROSTER_H_INCLUDED_


#include <types/rest/ngx_registry_rest_parse.h>


/*
 * The items of one service.  Nacos pushes whole lists, and the difference of
 * two rosters gives the events between them.  A zeroed roster is empty.
 */

typedef struct {
    ngx_registry_buf_t   entries;
    ngx_registry_buf_t   keys;
    ngx_registry_buf_t   values;
} ngx_registry_nacos_roster_t;


typedef void (*ngx_registry_nacos_change_pt)(void *data,
    ngx_registry_item_t *item, ngx_uint_t removal);


#define ngx_registry_nacos_roster_empty(roster)  ((roster)->entries.len == 0)

/* enough is left for the roster to be the older of two */
#define ngx_registry_nacos_roster_strip(roster)                               \
    ngx_registry_buf_free(&(roster)->values)


void ngx_registry_nacos_roster_init(ngx_registry_nacos_roster_t *roster);
void ngx_registry_nacos_roster_free(ngx_registry_nacos_roster_t *roster);

/* an ngx_registry_rest_item_pt, whose data is the roster */
ngx_int_t ngx_registry_nacos_roster_add(void *data, ngx_registry_item_t *item);

/* gives every item, in order */
void ngx_registry_nacos_roster_each(ngx_registry_nacos_roster_t *roster,
    ngx_registry_nacos_change_pt handler, void *data);

/*
 * Gives the items that are new or changed, and then the keys that are gone.
 * The later of two equal keys counts.  After NGX_ERROR it has given nothing.
 */
ngx_int_t ngx_registry_nacos_roster_diff(ngx_registry_nacos_roster_t *before,
    ngx_registry_nacos_roster_t *after, ngx_registry_nacos_change_pt handler,
    void *data);


#endif /* _NGX_REGISTRY_NACOS_ROSTER_H_INCLUDED_ */
