
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_evidence.h>
#include <upstream/ngx_registry_outlier.h>


/* the "registry_outliers" line */


#define NGX_REGISTRY_OUTLIER_MIN_EJECT  100
#define NGX_REGISTRY_OUTLIER_MAX_EJECT  (60 * 60 * 1000)


static const char *ngx_registry_outlier_statuses(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_outlier_latency(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_outlier_time(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_outlier_percent(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);


/* stream begins at the second */

static const ngx_registry_param_t  ngx_registry_outlier_params[] = {

    { ngx_string("status="), ngx_registry_outlier_statuses,
      offsetof(ngx_registry_outlier_conf_t, statuses), 0 },

    { ngx_string("latency="), ngx_registry_outlier_latency,
      offsetof(ngx_registry_outlier_conf_t, latency), 0 },

    { ngx_string("eject="), ngx_registry_outlier_time,
      offsetof(ngx_registry_outlier_conf_t, eject), 0 },

    { ngx_string("max_ejected="), ngx_registry_outlier_percent,
      offsetof(ngx_registry_outlier_conf_t, max_ejected), 0 },

    ngx_registry_null_param
};


char *
ngx_registry_outlier_add(ngx_conf_t *cf, ngx_registry_outlier_conf_t **conf,
    ngx_uint_t stream)
{
    ngx_str_t                     statuses;
    ngx_registry_outlier_conf_t  *oc;

    if (*conf) {
        return "is duplicate";
    }

    oc = ngx_pcalloc(cf->pool, sizeof(ngx_registry_outlier_conf_t));
    if (oc == NULL) {
        return NGX_CONF_ERROR;
    }

    ngx_str_set(&statuses, "500-599");
    (void) ngx_registry_param_statuses(cf, oc, oc->statuses, &statuses);

    oc->latency = ngx_registry_evidence_log(5);
    oc->eject = 10000;
    oc->max_ejected = 50;

    ngx_registry_set_place(cf, &oc->place);

    if (ngx_registry_params_read(cf, 1, &ngx_registry_outlier_params[stream],
                                 oc, stream ? "stream has \"latency=\", "
                                              "\"eject=\" and \"max_ejected=\""
                                            : NULL)
        != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    *conf = oc;

    return NGX_CONF_OK;
}


ngx_int_t
ngx_registry_outlier_bind(ngx_conf_t *cf, ngx_registry_outlier_conf_t *conf,
    ngx_registry_balancer_t *b)
{
    ngx_str_t  *name;

    if (b == NULL) {
        return ngx_registry_conf_error(cf->log, &conf->place,
                                       "\"registry_outliers\" needs "
                                       "\"registry_watch\" in its upstream");
    }

    b->outliers = conf;
    name = &b->upstream->name;

    conf->id = ngx_registry_hash_bytes(name->data, name->len,
                                       b->upstream->stream);
    conf->zone = ngx_registry_outlier_add_zone(cf);

    return conf->zone ? NGX_OK : NGX_ERROR;
}


static const char *
ngx_registry_outlier_statuses(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_memzero(field, NGX_REGISTRY_STATUSES / 8);

    return ngx_registry_param_statuses(cf, conf, field, value);
}


static const char *
ngx_registry_outlier_latency(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_int_t  tenths;

    if (value->len == 3
        && ngx_strncasecmp(value->data, (u_char *) "off", 3) == 0)
    {
        *(ngx_uint_t *) field = 0;
        return NULL;
    }

    tenths = ngx_atofp(value->data, value->len, 1);

    if (tenths < 15 || tenths > 10000) {
        return "it must be \"off\" or a factor from 1.5 to 1000";
    }

    *(ngx_uint_t *) field = ngx_registry_evidence_log(tenths)
                            - ngx_registry_evidence_log(10);

    return NULL;
}


static const char *
ngx_registry_outlier_time(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_int_t  time;

    time = ngx_parse_time(value, 0);

    if (time < NGX_REGISTRY_OUTLIER_MIN_EJECT
        || time > NGX_REGISTRY_OUTLIER_MAX_EJECT)
    {
        return "it must be a time from 100ms to 1h";
    }

    *(ngx_msec_t *) field = time;

    return NULL;
}


static const char *
ngx_registry_outlier_percent(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_int_t  n;

    n = (value->len && value->data[value->len - 1] == '%')
        ? ngx_atoi(value->data, value->len - 1) : NGX_ERROR;

    if (n < 1 || n > 100) {
        return "it must be from 1% to 100%";
    }

    *(ngx_uint_t *) field = n;

    return NULL;
}
