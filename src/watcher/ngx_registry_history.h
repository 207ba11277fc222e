
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_HISTORY_H_INCLUDED_
#define _NGX_REGISTRY_HISTORY_H_INCLUDED_


#include <conf/ngx_registry.h>


/*
 * Gives the sums of the registry's present list of servers and of the earlier
 * ones that count as the same registry, and notes the present one in "dir".
 */
ngx_array_t *ngx_registry_history(ngx_registry_t *registry, ngx_str_t *dir,
    ngx_pool_t *pool, ngx_log_t *log);


#endif /* _NGX_REGISTRY_HISTORY_H_INCLUDED_ */
