
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_BUDGET_H_INCLUDED_
#define _NGX_REGISTRY_BUDGET_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>


/* the connections and open files that the watcher's process may use */


void ngx_registry_budget_init(ngx_cycle_t *cycle);

/* how many connections there can be at once */
ngx_uint_t ngx_registry_budget_size(void);

/*
 * Makes room in the event loop for a socket, or with -1 for one that is about
 * to be opened.  Returns NULL, or else a lasting text that names the limit.
 */
const char *ngx_registry_budget_admit(ngx_socket_t fd);


#endif /* _NGX_REGISTRY_BUDGET_H_INCLUDED_ */
