
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announce.h>


/* what any process can tell from a ledger, and the variables that say it */


#define NGX_REGISTRY_PREFIX_LEN  (sizeof(NGX_REGISTRY_ROLE_PREFIX) - 1)

#ifdef CLOCK_BOOTTIME
#define NGX_REGISTRY_CLOCK       CLOCK_BOOTTIME
#else
#define NGX_REGISTRY_CLOCK       CLOCK_MONOTONIC
#endif


static ngx_int_t ngx_registry_role_term(ngx_connection_t *c,
    ngx_variable_value_t *v, ngx_str_t *variable, int64_t *term);
static int64_t ngx_registry_role_steady(ngx_connection_t *c,
    ngx_registry_announce_t *announce, ngx_registry_line_t *line);
static ngx_str_t ngx_registry_role_name(ngx_str_t *variable);


ngx_msec_t
ngx_registry_announce_clock(void)
{
    struct timespec  ts;

    (void) clock_gettime(NGX_REGISTRY_CLOCK, &ts);

    return (ngx_msec_t) ts.tv_sec * 1000 + ts.tv_nsec / 1000000;
}


int64_t
ngx_registry_announce_term(ngx_registry_announce_t *announce,
    ngx_registry_line_t *line)
{
    int64_t     term;
    ngx_msec_t  deadline;

    term = ngx_registry_ledger_reign(announce->ledger, line, &deadline);

    return ngx_registry_before(ngx_registry_announce_clock(), deadline) ? term
                                                                        : 0;
}


ngx_registry_post_t *
ngx_registry_announce_post(ngx_registry_announce_t *announce,
    ngx_registry_line_t *line)
{
    ngx_registry_post_t  *post;

    post = ngx_registry_ledger_post(announce->ledger, line);

    return (post && ngx_registry_before(ngx_registry_announce_clock(),
                                        post->deadline))
           ? post : NULL;
}


ngx_registry_state_e
ngx_registry_announce_state(ngx_registry_t *registry)
{
    ngx_msec_t              silence;
    ngx_registry_state_e    state;
    ngx_registry_ledger_t  *ledger;

    ledger = registry->announce->ledger;

    state = ledger->state;
    silence = ngx_registry_elapsed(ngx_registry_announce_clock(),
                                   ledger->renewed);

    return ngx_registry_session_age(state, silence, registry->session_timeout);
}


ngx_int_t
ngx_registry_role_variable(ngx_connection_t *c, ngx_variable_value_t *v,
    ngx_str_t *name)
{
    int64_t  term;

    if (ngx_registry_role_term(c, v, name, &term) == NGX_OK) {
        v->data = (u_char *) (term ? "active" : "standby");
        v->len = ngx_strlen(v->data);
    }

    return NGX_OK;
}


ngx_int_t
ngx_registry_term_variable(ngx_connection_t *c, ngx_variable_value_t *v,
    ngx_str_t *name, ngx_pool_t *pool)
{
    int64_t  term;

    if (ngx_registry_role_term(c, v, name, &term) != NGX_OK) {
        return NGX_OK;
    }

    v->data = ngx_pnalloc(pool, NGX_INT64_LEN);
    if (v->data == NULL) {
        return NGX_ERROR;
    }

    v->len = ngx_sprintf(v->data, "%L", term) - v->data;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_role_term(ngx_connection_t *c, ngx_variable_value_t *v,
    ngx_str_t *variable, int64_t *term)
{
    ngx_str_t                 name;
    ngx_registry_line_t      *line;
    ngx_registry_announce_t  *announce;

    name = ngx_registry_role_name(variable);
    line = ngx_registry_election((ngx_cycle_t *) ngx_cycle, &name, &announce);

    v->valid = (line != NULL);
    v->not_found = (line == NULL);
    v->no_cacheable = 1;

    if (line == NULL) {
        return NGX_DECLINED;
    }

    *term = ngx_registry_role_steady(c, announce, line);

    return NGX_OK;
}


/*
 * "set" and "rewrite" evaluate a variable once to size a buffer and once to
 * fill it.  So a request keeps its answer for a turn of the event loop.
 */

static int64_t
ngx_registry_role_steady(ngx_connection_t *c, ngx_registry_announce_t *announce,
    ngx_registry_line_t *line)
{
    ngx_registry_told_t  *told;

    told = &line->told;

    if (told->connection != c->number || told->request != c->requests
        || told->turn != ngx_current_msec)
    {
        told->connection = c->number;
        told->request = c->requests;
        told->turn = ngx_current_msec;
        told->term = ngx_registry_announce_term(announce, line);
    }

    return told->term;
}


/* both prefixes have one length */

static ngx_str_t
ngx_registry_role_name(ngx_str_t *variable)
{
    ngx_str_t  name;

    name.data = variable->data + NGX_REGISTRY_PREFIX_LEN;
    name.len = variable->len - NGX_REGISTRY_PREFIX_LEN;

    return name;
}


ngx_registry_line_t *
ngx_registry_election(ngx_cycle_t *cycle, ngx_str_t *name,
    ngx_registry_announce_t **announce)
{
    ngx_uint_t            i, k;
    ngx_registry_t      **registries;
    ngx_registry_conf_t  *rcf;
    ngx_registry_line_t  *lines;

    rcf = ngx_registry_get_conf(cycle);
    registries = rcf->registries.elts;

    for (i = 0; i < rcf->registries.nelts && name->len; i++) {
        *announce = registries[i]->announce;

        if (*announce == NULL) {
            continue;
        }

        lines = (*announce)->lines.elts;

        for (k = 0; k < (*announce)->lines.nelts; k++) {
            if (ngx_registry_text_same(&lines[k].name, name)) {
                return &lines[k];
            }
        }
    }

    return NULL;
}


ngx_int_t
ngx_registry_role_use(ngx_conf_t *cf, ngx_str_t *name)
{
    ngx_str_t            *slot;
    ngx_registry_conf_t  *rcf;

    if (name->len < NGX_REGISTRY_PREFIX_LEN
        || (ngx_strncmp(name->data, NGX_REGISTRY_ROLE_PREFIX,
                        NGX_REGISTRY_PREFIX_LEN) != 0
            && ngx_strncmp(name->data, NGX_REGISTRY_TERM_PREFIX,
                           NGX_REGISTRY_PREFIX_LEN) != 0))
    {
        return NGX_OK;
    }

    rcf = ngx_registry_get_conf(cf->cycle);

    if (rcf->roles == NULL) {
        rcf->roles = ngx_array_create(cf->pool, 4, sizeof(ngx_str_t));
        if (rcf->roles == NULL) {
            return NGX_ERROR;
        }
    }

    slot = ngx_array_push(rcf->roles);
    if (slot == NULL) {
        return NGX_ERROR;
    }

    *slot = *name;

    return NGX_OK;
}


/* a misspelt name would otherwise be an empty value, and never "active" */

ngx_int_t
ngx_registry_role_check(ngx_cycle_t *cycle)
{
    ngx_str_t                 name, *variables;
    ngx_uint_t                i;
    ngx_array_t              *roles;
    ngx_registry_announce_t  *announce;

    roles = ngx_registry_get_conf(cycle)->roles;

    for (i = 0; roles && i < roles->nelts; i++) {
        variables = roles->elts;
        name = ngx_registry_role_name(&variables[i]);

        if (ngx_registry_election(cycle, &name, &announce) == NULL) {
            ngx_log_error(NGX_LOG_EMERG, cycle->log, 0,
                          "unknown \"%V\" variable, no registry has "
                          "\"elect %V\"", &variables[i], &name);
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}
