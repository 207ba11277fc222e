
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_balancer.h>


/* the "registry_subset" line */


static const char *ngx_registry_subset_fault(ngx_conf_t *cf,
    ngx_registry_subset_conf_t *conf);


void *
ngx_registry_subset_add(ngx_conf_t *cf, ngx_registry_subset_conf_t **conf,
    size_t size)
{
    ngx_str_t                   *value;
    ngx_uint_t                   n;
    const char                  *fault;
    ngx_registry_subset_conf_t  *sc;

    if (*conf == NULL) {
        *conf = ngx_pcalloc(cf->pool, sizeof(ngx_registry_subset_conf_t));
        if (*conf == NULL) {
            return NULL;
        }
    }

    sc = *conf;
    value = cf->args->elts;
    fault = ngx_registry_subset_fault(cf, sc);

    if (fault) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid \"registry_subset\" on \"%*s\": %s",
                           ngx_min(value[1].len, 64), value[1].data, fault);
        return NULL;
    }

    n = sc->count++;

    sc->keys[n] = (const char *) value[1].data;
    sc->values[n] = ngx_palloc(cf->pool, size);
    sc->strict |= (ngx_uint_t) (cf->args->nelts == 4) << n;

    if (ngx_strlchr(value[2].data, value[2].data + value[2].len, '$') == NULL) {
        sc->fixed |= (ngx_uint_t) 1 << n;
        sc->texts[n] = value[2];
    }

    ngx_registry_set_place(cf, &sc->place);

    return sc->values[n];
}


ngx_int_t
ngx_registry_subset_bind(ngx_conf_t *cf, ngx_registry_subset_conf_t *conf,
    ngx_registry_balancer_t *b)
{
    ngx_str_t               key, none;
    ngx_uint_t              i, k;
    const char             *cause;
    ngx_registry_watch_t  **watches;

    if (b == NULL) {
        return ngx_registry_conf_error(cf->log, &conf->place,
                                       "\"registry_subset\" needs "
                                       "\"registry_watch\" in its upstream");
    }

    b->subset = conf;
    watches = b->upstream->watches.elts;

    ngx_str_set(&none, "");

    for (i = 0; i < b->upstream->watches.nelts; i++) {
        watches[i]->policy.subset_keys = conf->keys;

        for (k = 0; k < conf->count; k++) {
            key.data = (u_char *) conf->keys[k];
            key.len = ngx_strlen(key.data);

            cause = ngx_registry_meta_refusal(&watches[i]->policy.record, &key,
                                              &none);
            if (cause) {
                ngx_log_error(NGX_LOG_WARN, cf->log, 0,
                              "\"registry_subset\" on \"%*s\" in upstream "
                              "\"%V\" will not work as meant: %s",
                              ngx_min(key.len, 64), key.data,
                              &b->upstream->name, cause);
            }
        }
    }

    return NGX_OK;
}


static const char *
ngx_registry_subset_fault(ngx_conf_t *cf, ngx_registry_subset_conf_t *conf)
{
    ngx_str_t   *value;
    ngx_uint_t   i;

    value = cf->args->elts;

    if (value[1].len == 0 || value[1].data[0] == '$') {
        return "the key must be a name of metadata, without variables";
    }

    if (cf->args->nelts == 4 && ngx_strcmp(value[3].data, "strict") != 0) {
        return "only \"strict\" may follow the value";
    }

    for (i = 0; i < conf->count; i++) {
        if (ngx_registry_text_is(&value[1], conf->keys[i])) {
            return "the key is duplicate";
        }
    }

    if (conf->count == NGX_REGISTRY_MAX_SUBSETS) {
        return "an upstream may have " ngx_value(NGX_REGISTRY_MAX_SUBSETS)
               " of them at most";
    }

    return NULL;
}
