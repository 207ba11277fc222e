
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_conf.h>
#include <conf/ngx_registry_params.h>


/* the "registry_watch" and "registry_rules" lines */


#define NGX_REGISTRY_MAX_TIME  (7 * 24 * 60 * 60 * 1000)
#define NGX_REGISTRY_HOLD      30000


static ngx_registry_watch_t *ngx_registry_watch_read(ngx_conf_t *cf,
    const ngx_registry_param_t *params);
static ngx_int_t ngx_registry_watch_check(ngx_conf_t *cf,
    ngx_registry_watch_t *watch);
static void ngx_registry_watch_warn(ngx_conf_t *cf, ngx_registry_watch_t *watch,
    const char *param, ngx_registry_condition_t *cond);
static ngx_uint_t ngx_registry_watch_has_variable(ngx_str_t *text);
static const char *ngx_registry_param_number(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_param_seconds(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_param_time(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_param_hold(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_param_text(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_param_format(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_param_flag(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_param_disconnected(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_param_allow(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);
static const char *ngx_registry_param_condition(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *value);


#define ngx_registry_param(name, set, field)                                  \
    { ngx_string(name "="), ngx_registry_param_##set,                         \
      offsetof(ngx_registry_watch_t, field), 0 }

#define ngx_registry_list_param(name, set, field)                             \
    { ngx_string(name "="), ngx_registry_param_##set,                         \
      offsetof(ngx_registry_watch_t, field), 1 }

#define ngx_registry_flag_param(name)                                         \
    { ngx_string(name), ngx_registry_param_flag, 0, 1 }


static const ngx_registry_param_t  ngx_registry_params[] = {
    ngx_registry_param("weight", weight, weight),
    ngx_registry_param("max_fails", number, max_fails),
    ngx_registry_param("max_conns", number, max_conns),
    ngx_registry_param("prefer_min", number, prefer_min),
    ngx_registry_param("fail_timeout", seconds, fail_timeout),
    ngx_registry_param("port", port, policy.record.port),
    ngx_registry_param("default_port", port, policy.record.default_port),
    ngx_registry_param("hold", hold, policy.hold),
    ngx_registry_param("max_age", time, policy.max_age),
    ngx_registry_param("slow_start", time, slow_start),
    ngx_registry_param("disconnected", disconnected, policy),
    ngx_registry_param("format", format, format),
    ngx_registry_param("address_field", text, policy.record.address_field),
    ngx_registry_param("port_field", text, policy.record.port_field),
    ngx_registry_param("weight_field", text, policy.record.weight_field),
    ngx_registry_param("time_field", text, policy.record.time_field),
    ngx_registry_param("endpoint", text, policy.record.endpoint),
    ngx_registry_param("select", text, select),
    ngx_registry_list_param("allow", allow, policy.allow),
    ngx_registry_list_param("match", condition, policy.match),
    ngx_registry_list_param("prefer", condition, policy.prefer),
    ngx_registry_flag_param("backup"),
    ngx_registry_flag_param("ephemeral_only"),
    ngx_registry_flag_param("leader"),
    ngx_registry_flag_param("close_removed"),
    ngx_registry_null_param
};


static const ngx_registry_param_t  ngx_registry_rules_params[] = {
    ngx_registry_param("hold", time, policy.hold),
    ngx_registry_null_param
};


ngx_registry_upstream_t *
ngx_registry_add_upstream(ngx_conf_t *cf, ngx_str_t *name, ngx_uint_t stream)
{
    ngx_registry_upstream_t  *upstream, **slot;

    upstream = ngx_pcalloc(cf->pool, sizeof(ngx_registry_upstream_t));
    slot = ngx_array_push(&ngx_registry_get_conf(cf->cycle)->upstreams);

    if (upstream == NULL || slot == NULL
        || ngx_array_init(&upstream->watches, cf->pool, 1,
                          sizeof(ngx_registry_watch_t *))
           != NGX_OK)
    {
        return NULL;
    }

    upstream->name = *name;
    upstream->stream = stream;

    *slot = upstream;

    return upstream;
}


static ngx_registry_watch_t *
ngx_registry_watch_read(ngx_conf_t *cf, const ngx_registry_param_t *params)
{
    ngx_str_t             *value, *path;
    ngx_registry_watch_t  *watch;

    value = cf->args->elts;
    path = &value[2];

    while (path->len > 1 && path->data[path->len - 1] == '/') {
        path->data[--path->len] = '\0';
    }

    if (path->len == 0 || path->len > NGX_REGISTRY_MAX_KEY) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "invalid path \"%*s\"",
                           ngx_min(path->len, 64), path->data);
        return NULL;
    }

    watch = ngx_pcalloc(cf->pool, sizeof(ngx_registry_watch_t));
    if (watch == NULL) {
        return NULL;
    }

    watch->registry_name = value[1];
    watch->weight = NGX_REGISTRY_WEIGHT_UNIT;
    watch->max_fails = 1;
    watch->fail_timeout = 10;
    watch->policy.path = *path;
    watch->policy.hold = NGX_CONF_UNSET_MSEC;

    ngx_registry_set_place(cf, &watch->place);

    if (ngx_registry_params_read(cf, 3, params, watch, NULL) != NGX_OK) {
        return NULL;
    }

    return watch;
}


char *
ngx_registry_add_rules(ngx_conf_t *cf, ngx_registry_watch_t **rules)
{
    ngx_registry_watch_t  *watch;

    if (*rules) {
        return "is duplicate";
    }

    watch = ngx_registry_watch_read(cf, ngx_registry_rules_params);
    if (watch == NULL) {
        return NGX_CONF_ERROR;
    }

    watch->policy.rules = 1;

    /* no watch of members has this format, so their ids differ */

    ngx_str_set(&watch->format, "rules");

    ngx_conf_init_msec_value(watch->policy.hold, NGX_REGISTRY_HOLD);

    *rules = watch;

    return NGX_CONF_OK;
}


ngx_registry_watch_t *
ngx_registry_add_watch(ngx_conf_t *cf, ngx_registry_upstream_t *upstream)
{
    ngx_registry_watch_t  *watch, **slot;

    watch = ngx_registry_watch_read(cf, ngx_registry_params);
    if (watch == NULL) {
        return NULL;
    }

    watch->upstream = upstream;

    watch->policy.select = (watch->select.len != 0);
    watch->drop |= (watch->policy.leader && !watch->keep);

    if (ngx_registry_watch_check(cf, watch) != NGX_OK) {
        return NULL;
    }

    ngx_registry_watch_warn(cf, watch, "match", watch->policy.match);
    ngx_registry_watch_warn(cf, watch, "prefer", watch->policy.prefer);

    ngx_conf_init_msec_value(watch->policy.hold, NGX_REGISTRY_HOLD);

    slot = ngx_array_push(&upstream->watches);
    if (slot == NULL) {
        return NULL;
    }

    *slot = watch;

    return watch;
}


static ngx_int_t
ngx_registry_watch_check(ngx_conf_t *cf, ngx_registry_watch_t *watch)
{
    const char             *error;
    ngx_registry_watch_t   *first, **watches;
    ngx_registry_policy_t  *policy;

    policy = &watch->policy;
    watches = watch->upstream->watches.elts;
    first = watch->upstream->watches.nelts ? watches[0] : NULL;

    if (first && (policy->leader || first->policy.leader)) {
        error = "a watch with \"leader\" must be the only one in its upstream";

    } else if (first && (policy->select || first->policy.select)) {
        error = "a watch with \"select\" must be the only one in its upstream";

    } else if (policy->leader && policy->select) {
        error = "\"leader\" cannot be used with \"select\"";

    } else if (policy->leader && policy->hold != NGX_CONF_UNSET_MSEC) {
        error = "\"hold\" does not apply to a watch with \"leader\"";

    } else if (watch->close_removed && !watch->upstream->stream) {
        error = "\"close_removed\" applies only to stream upstreams";

    } else if (watch->prefer_min && policy->prefer == NULL) {
        error = "\"prefer_min\" needs \"prefer\"";

    } else if (watch->prefer_min && watch->backup) {
        error = "\"prefer_min\" cannot be used with \"backup\"";

    } else if (policy->record.port && policy->record.default_port) {
        error = "\"default_port\" cannot be used with \"port\"";

    } else {
        return NGX_OK;
    }

    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "%s", error);

    return NGX_ERROR;
}


/* a condition's value is not quoted, since it may be a credential */

static void
ngx_registry_watch_warn(ngx_conf_t *cf, ngx_registry_watch_t *watch,
    const char *param, ngx_registry_condition_t *cond)
{
    const char  *cause;

    for ( /* void */ ; cond; cond = cond->next) {

        if (ngx_registry_watch_has_variable(&cond->name)
            || ngx_registry_watch_has_variable(&cond->value))
        {
            cause = "variables are not expanded here; \"registry_subset\" "
                    "chooses members by request";

        } else {
            cause = ngx_registry_meta_refusal(&watch->policy.record,
                                              &cond->name, &cond->value);
        }

        if (cause) {
            ngx_conf_log_error(NGX_LOG_WARN, cf, 0,
                               "\"%s=\" on \"%*s\" will not work as meant: %s",
                               param, ngx_min(cond->name.len, 64),
                               cond->name.data, cause);
        }
    }
}


static ngx_uint_t
ngx_registry_watch_has_variable(ngx_str_t *text)
{
    size_t  i;
    u_char  c;

    for (i = 1; i < text->len; i++) {
        c = ngx_tolower(text->data[i]);

        if (text->data[i - 1] == '$'
            && ((c >= 'a' && c <= 'z') || (c >= '1' && c <= '9') || c == '_'
                || c == '{'))
        {
            return 1;
        }
    }

    return 0;
}


static const char *
ngx_registry_param_number(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_int_t  n;

    n = ngx_atoi(value->data, value->len);

    if (n == NGX_ERROR) {
        return "it must be a whole number";
    }

    *(ngx_uint_t *) field = n;

    return NULL;
}


static const char *
ngx_registry_param_seconds(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_int_t  n;

    n = ngx_parse_time(value, 1);

    if (n == NGX_ERROR) {
        return "it must be a time in whole seconds";
    }

    *(time_t *) field = n;

    return NULL;
}


static const char *
ngx_registry_param_time(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_int_t  n;

    n = (ngx_strcmp(value->data, "off") == 0) ? 0 : ngx_parse_time(value, 0);

    if (n == NGX_ERROR || n > NGX_REGISTRY_MAX_TIME) {
        return "it must be a time of up to 7d, or \"off\"";
    }

    *(ngx_msec_t *) field = n;

    return NULL;
}


static const char *
ngx_registry_param_hold(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_watch_t *watch = conf;

    watch->hold_given = 1;

    if (ngx_strcmp(value->data, "healthy") == 0) {
        watch->policy.hold_healthy = 1;
        watch->policy.hold = NGX_REGISTRY_HOLD;

    } else if (ngx_registry_param_time(cf, conf, field, value)) {
        return "it must be a time of up to 7d, \"healthy\" or \"off\"";
    }

    return NULL;
}


static const char *
ngx_registry_param_text(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    *(ngx_str_t *) field = *value;

    return value->len ? NULL : "it must not be empty";
}


static const char *
ngx_registry_param_format(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_watch_t *watch = conf;

    if (ngx_strcmp(value->data, "auto") == 0) {
        return NULL;
    }

    watch->format = *value;
    watch->policy.record.format = ngx_registry_format_find(value);

    return watch->policy.record.format ? NULL : "there is no such format";
}


/* these are bit-fields, which have no offset */

static const char *
ngx_registry_param_flag(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_watch_t *watch = conf;

    if (ngx_strcmp(value->data, "backup") == 0) {
        watch->backup = 1;

    } else if (ngx_strcmp(value->data, "ephemeral_only") == 0) {
        watch->policy.ephemeral_only = 1;

    } else if (ngx_strcmp(value->data, "leader") == 0) {
        watch->policy.leader = 1;

    } else {
        watch->close_removed = 1;
    }

    return NULL;
}


static const char *
ngx_registry_param_disconnected(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_watch_t *watch = conf;

    watch->drop = (ngx_strcmp(value->data, "drop") == 0);
    watch->keep = (ngx_strcmp(value->data, "keep") == 0);

    if (!watch->drop && !watch->keep) {
        return "it must be \"keep\" or \"drop\"";
    }

    return NULL;
}


static const char *
ngx_registry_param_allow(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_watch_t *watch = conf;

    u_char               *slash, *last;
    ngx_int_t             bits, max;
    ngx_str_t             text;
    ngx_registry_cidr_t  *cidr;

    cidr = ngx_pcalloc(cf->pool, sizeof(ngx_registry_cidr_t));
    if (cidr == NULL) {
        return "out of memory";
    }

    last = value->data + value->len;
    slash = ngx_strlchr(value->data, last, '/');

    text.data = value->data;
    text.len = (slash ? slash : last) - value->data;

    if (ngx_registry_ip_parse(&text, &cidr->ip) != NGX_OK) {
        return "it must be an IP address or a network";
    }

    max = (cidr->ip.version == 4) ? 32 : 128;
    bits = slash ? ngx_atoi(slash + 1, last - slash - 1) : max;

    if (bits == NGX_ERROR || bits > max) {
        return "its prefix length is invalid";
    }

    cidr->bits = bits;
    cidr->next = watch->policy.allow;
    watch->policy.allow = cidr;

    return NULL;
}


static const char *
ngx_registry_param_condition(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_watch_t *watch = conf;

    u_char                    *sign, *last;
    ngx_uint_t                 n;
    ngx_registry_condition_t  *cond, **link;

    cond = ngx_pcalloc(cf->pool, sizeof(ngx_registry_condition_t));
    if (cond == NULL) {
        return "out of memory";
    }

    last = value->data + value->len;
    sign = ngx_strlchr(value->data, last, '=');

    cond->negated = (sign && sign > value->data && sign[-1] == '!');

    if (sign == NULL || sign - cond->negated == value->data) {
        return "it must be KEY=VALUE or KEY!=VALUE";
    }

    cond->name.data = value->data;
    cond->name.len = sign - cond->negated - value->data;
    cond->value.data = sign + 1;
    cond->value.len = last - sign - 1;

    for (link = field, n = 0; *link; link = &(*link)->next) {
        n++;
    }

    if (field == &watch->policy.prefer && n == NGX_REGISTRY_MAX_PREFER) {
        return "a watch may have " ngx_value(NGX_REGISTRY_MAX_PREFER)
               " of them at most";
    }

    *link = cond;

    return NULL;
}
