
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <watcher/ngx_registry_history.h>
#include <watcher/ngx_registry_id.h>


/*
 * A snapshot's id depends on the list of servers, and a list that shares
 * a server with an earlier one is the same registry.  So "NAME.servers" has
 * the latest lists, as a record for each of their servers.  It is only a hint:
 * what is damaged in it matches nothing.
 */


#define NGX_REGISTRY_HISTORY_MAX   256
#define NGX_REGISTRY_HISTORY_LIST  32


typedef struct {
    uint64_t                       sum;       /* of the list */
    uint64_t                       server;
} ngx_registry_history_record_t;


typedef struct {
    ngx_registry_history_record_t  records[NGX_REGISTRY_HISTORY_MAX];
    ngx_uint_t                     n;
    uint64_t                       sum;       /* of the present list */
} ngx_registry_history_t;


static void ngx_registry_history_update(ngx_registry_history_t *history,
    ngx_registry_t *registry, u_char *name, ngx_log_t *log);
static ngx_uint_t ngx_registry_history_note(ngx_registry_history_t *history,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_history_related(ngx_registry_history_t *history,
    ngx_array_t *sums);
static ngx_int_t ngx_registry_history_add(ngx_array_t *sums, uint64_t sum);


ngx_array_t *
ngx_registry_history(ngx_registry_t *registry, ngx_str_t *dir, ngx_pool_t *pool,
    ngx_log_t *log)
{
    u_char                  *name;
    uint64_t                 term;
    ngx_uint_t               i;
    ngx_array_t             *sums;
    ngx_registry_server_t   *servers;
    ngx_registry_history_t   history;

    history.n = 0;
    history.sum = ngx_registry_servers_sum(registry);

    sums = ngx_array_create(pool, 8, sizeof(uint64_t));
    name = ngx_pnalloc(pool, dir->len + registry->name.len
                             + sizeof("/.servers"));

    if (sums == NULL || name == NULL
        || ngx_registry_history_add(sums, history.sum) != NGX_OK)
    {
        return NULL;
    }

    if (dir->len == 0 || registry->servers.nelts == 0) {
        return sums;
    }

    ngx_sprintf(name, "%V/%V.servers%Z", dir, &registry->name);
    ngx_registry_history_update(&history, registry, name, log);

    if (ngx_registry_history_related(&history, sums) != NGX_OK) {
        return NULL;
    }

    /* an earlier release kept no history; it may have had fewer servers */

    servers = registry->servers.elts;

    for (i = 0; i < registry->servers.nelts; i++) {
        term = ngx_registry_server_term(&servers[i]);

        if (term != history.sum
            && (ngx_registry_history_add(sums, term) != NGX_OK
                || ngx_registry_history_add(sums, history.sum - term)
                   != NGX_OK))
        {
            return NULL;
        }
    }

    return sums;
}


static void
ngx_registry_history_update(ngx_registry_history_t *history,
    ngx_registry_t *registry, u_char *name, ngx_log_t *log)
{
    ssize_t   n, size;
    ngx_fd_t  fd;

    fd = ngx_open_file(name, NGX_FILE_RDWR|NGX_FILE_NONBLOCK|O_NOFOLLOW,
                       NGX_FILE_CREATE_OR_OPEN, NGX_FILE_OWNER_ACCESS);

    if (fd == NGX_INVALID_FILE) {
        ngx_log_error(NGX_LOG_WARN, log, ngx_errno,
                      ngx_open_file_n " \"%s\" failed", name);
        return;
    }

    n = ngx_read_fd(fd, history->records, sizeof(history->records));

    history->n = ngx_max(n, 0) / sizeof(ngx_registry_history_record_t);

    if (ngx_registry_history_note(history, registry)) {
        size = history->n * sizeof(ngx_registry_history_record_t);

        if (pwrite(fd, history->records, size, 0) != size) {
            ngx_log_error(NGX_LOG_WARN, log, ngx_errno,
                          "pwrite() \"%s\" failed", name);
        }
    }

    (void) ngx_close_file(fd);
}


/* adds the present list if it is new, at the cost of the oldest records */

static ngx_uint_t
ngx_registry_history_note(ngx_registry_history_t *history,
    ngx_registry_t *registry)
{
    ngx_uint_t              i, n;
    ngx_registry_server_t  *servers;

    for (i = 0; i < history->n; i++) {
        if (history->records[i].sum == history->sum) {
            return 0;
        }
    }

    servers = registry->servers.elts;
    n = ngx_min(registry->servers.nelts, NGX_REGISTRY_HISTORY_LIST);

    history->n = ngx_min(history->n, NGX_REGISTRY_HISTORY_MAX - n);

    ngx_memmove(&history->records[n], history->records,
                history->n * sizeof(ngx_registry_history_record_t));

    for (i = 0; i < n; i++) {
        history->records[i].sum = history->sum;
        history->records[i].server = ngx_registry_server_id(&servers[i]);
    }

    history->n += n;

    return 1;
}


/* also through lists in between, as when servers are replaced one by one */

static ngx_int_t
ngx_registry_history_related(ngx_registry_history_t *history, ngx_array_t *sums)
{
    ngx_uint_t                      i, k, n;
    ngx_registry_history_record_t  *r;

    r = history->records;

    for (n = 0; n < sums->nelts; n++) {
        for (i = 0; i < history->n; i++) {

            if (r[i].sum != ((uint64_t *) sums->elts)[n]) {
                continue;
            }

            for (k = 0; k < history->n; k++) {
                if (r[k].server == r[i].server
                    && ngx_registry_history_add(sums, r[k].sum) != NGX_OK)
                {
                    return NGX_ERROR;
                }
            }
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_history_add(ngx_array_t *sums, uint64_t sum)
{
    uint64_t    *known;
    ngx_uint_t   i;

    known = sums->elts;

    for (i = 0; i < sums->nelts; i++) {
        if (known[i] == sum) {
            return NGX_OK;
        }
    }

    known = ngx_array_push(sums);
    if (known == NULL) {
        return NGX_ERROR;
    }

    *known = sum;

    return NGX_OK;
}
