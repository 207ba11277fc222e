
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announce.h>
#include <conf/ngx_registry_logging.h>
#include <module/ngx_registry_module.h>


static void *ngx_registry_create_conf(ngx_cycle_t *cycle);
static char *ngx_registry_init_conf(ngx_cycle_t *cycle, void *conf);
static char *ngx_registry_state_path(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);
static ngx_int_t ngx_registry_default_state_path(ngx_cycle_t *cycle,
    ngx_registry_conf_t *rcf);
static ngx_int_t ngx_registry_add_state_path(ngx_cycle_t *cycle,
    ngx_registry_conf_t *rcf);
static ngx_int_t ngx_registry_init_module(ngx_cycle_t *cycle);
static ngx_int_t ngx_registry_init_process(ngx_cycle_t *cycle);
static void ngx_registry_exit_process(ngx_cycle_t *cycle);


static ngx_command_t  ngx_registry_commands[] = {

    { ngx_string("registry"),
      NGX_MAIN_CONF|NGX_DIRECT_CONF|NGX_CONF_BLOCK|NGX_CONF_TAKE2,
      ngx_registry_block,
      0,
      0,
      NULL },

    { ngx_string("registry_state_path"),
      NGX_MAIN_CONF|NGX_DIRECT_CONF|NGX_CONF_TAKE1,
      ngx_registry_state_path,
      0,
      0,
      NULL },

    { ngx_string("registry_log"),
      NGX_MAIN_CONF|NGX_DIRECT_CONF|NGX_CONF_1MORE,
      ngx_registry_add_log,
      0,
      0,
      NULL },

      ngx_null_command
};


static ngx_core_module_t  ngx_registry_module_ctx = {
    ngx_string("registry"),
    ngx_registry_create_conf,
    ngx_registry_init_conf
};


ngx_module_t  ngx_registry_module = {
    NGX_MODULE_V1,
    &ngx_registry_module_ctx,              /* module context */
    ngx_registry_commands,                 /* module directives */
    NGX_CORE_MODULE,                       /* module type */
    NULL,                                  /* init master */
    ngx_registry_init_module,              /* init module */
    ngx_registry_init_process,             /* init process */
    NULL,                                  /* init thread */
    NULL,                                  /* exit thread */
    ngx_registry_exit_process,             /* exit process */
    NULL,                                  /* exit master */
    NGX_MODULE_V1_PADDING
};


static void *
ngx_registry_create_conf(ngx_cycle_t *cycle)
{
    ngx_registry_conf_t  *rcf;

    rcf = ngx_pcalloc(cycle->pool, sizeof(ngx_registry_conf_t));
    if (rcf == NULL) {
        return NULL;
    }

    if (ngx_array_init(&rcf->registries, cycle->pool, 2,
                       sizeof(ngx_registry_t *))
        != NGX_OK
        || ngx_array_init(&rcf->upstreams, cycle->pool, 4,
                          sizeof(ngx_registry_upstream_t *))
           != NGX_OK)
    {
        return NULL;
    }

    return rcf;
}


static char *
ngx_registry_init_conf(ngx_cycle_t *cycle, void *conf)
{
    ngx_registry_conf_t *rcf = conf;

    if (ngx_registry_bind_watches(cycle, rcf) != NGX_OK
        || ngx_registry_role_check(cycle) != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    if (rcf->registries.nelts == 0) {
        return NGX_CONF_OK;
    }

    if (rcf->state_path.data == NULL
        && ngx_registry_default_state_path(cycle, rcf) != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    if (rcf->state_path.len
        && ngx_registry_add_state_path(cycle, rcf) != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


static char *
ngx_registry_state_path(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_registry_conf_t *rcf = conf;

    ngx_str_t  *value;

    if (rcf->state_path.data) {
        return "is duplicate";
    }

    value = cf->args->elts;

    ngx_registry_set_place(cf, &rcf->state_place);

    if (ngx_strcmp(value[1].data, "off") == 0) {
        ngx_str_set(&rcf->state_path, "");
        return NGX_CONF_OK;
    }

    while (value[1].len && value[1].data[value[1].len - 1] == '/') {
        value[1].data[--value[1].len] = '\0';
    }

    if (value[1].len == 0) {
        return "needs a directory of its own, or \"off\"";
    }

    rcf->state_path = value[1];

    if (ngx_conf_full_name(cf->cycle, &rcf->state_path, 0) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


/* "registry", beside the first of the temporary directories in use */

static ngx_int_t
ngx_registry_default_state_path(ngx_cycle_t *cycle, ngx_registry_conf_t *rcf)
{
    u_char           *p;
    ngx_str_t         temp;
    ngx_uint_t        i;
    ngx_path_t      **paths;
    ngx_registry_t  **registries;

#ifdef NGX_HTTP_CLIENT_TEMP_PATH
    ngx_str_set(&temp, NGX_HTTP_CLIENT_TEMP_PATH);
#else
    ngx_str_set(&temp, "");
#endif

    paths = cycle->paths.elts;

    for (i = 0; i < cycle->paths.nelts; i++) {
        if (paths[i]->manager == NULL) {
            temp = paths[i]->name;
            break;
        }
    }

    while (temp.len && temp.data[temp.len - 1] != '/') {
        temp.len--;
    }

    p = ngx_pnalloc(cycle->pool, temp.len + sizeof("registry"));
    if (p == NULL) {
        return NGX_ERROR;
    }

    rcf->state_path.data = p;
    rcf->state_path.len = ngx_sprintf(p, "%Vregistry%Z", &temp) - p - 1;

    registries = rcf->registries.elts;
    rcf->state_place = registries[0]->place;

    return ngx_conf_full_name(cycle, &rcf->state_path, 0);
}


/* nginx creates the directories of its paths, and gives them to its user */

static ngx_int_t
ngx_registry_add_state_path(ngx_cycle_t *cycle, ngx_registry_conf_t *rcf)
{
    ngx_uint_t   i;
    ngx_path_t  *path, **paths;

    paths = cycle->paths.elts;

    for (i = 0; i < cycle->paths.nelts; i++) {
        if (ngx_registry_str_eq(&paths[i]->name, &rcf->state_path)) {
            return ngx_registry_conf_error(cycle->log, &rcf->state_place,
                                     "\"registry_state_path\" \"%V\" is in use "
                                     "for something else", &rcf->state_path);
        }
    }

    path = ngx_pcalloc(cycle->pool, sizeof(ngx_path_t));
    if (path == NULL) {
        return NGX_ERROR;
    }

    path->name = rcf->state_path;
    path->conf_file = rcf->state_place.file.data;
    path->line = rcf->state_place.line;

    paths = ngx_array_push(&cycle->paths);
    if (paths == NULL) {
        return NGX_ERROR;
    }

    *paths = path;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_init_module(ngx_cycle_t *cycle)
{
    if (ngx_registry_log_init(cycle) != NGX_OK) {
        return NGX_ERROR;
    }

    if (ngx_registry_get_conf(cycle)->registries.nelts == 0) {
        return NGX_OK;
    }

    ngx_registry_hand_over(cycle);
    ngx_registry_announce_commit(cycle);

    return ngx_registry_watcher_enlist(cycle);
}


static ngx_int_t
ngx_registry_init_process(ngx_cycle_t *cycle)
{
    ngx_registry_announce_accept(cycle);

    if (ngx_process != NGX_PROCESS_SINGLE
        || ngx_registry_get_conf(cycle)->registries.nelts == 0)
    {
        return NGX_OK;
    }

    return ngx_registry_watcher_start(cycle);
}


static void
ngx_registry_exit_process(ngx_cycle_t *cycle)
{
    if (ngx_process == NGX_PROCESS_SINGLE) {
        ngx_registry_watcher_stop();
    }
}
