
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_publisher.h>
#include <conf/ngx_registry_conf.h>
#include <conf/ngx_registry_params.h>


/* the "announce" and "elect" directives */


typedef struct {
    ngx_conf_t           *cf;
    ngx_registry_line_t  *line;
    ngx_uint_t            weight;      /* hundredths, or 0 */
    ngx_registry_buf_t    meta;
    ngx_registry_buf_t    tags;
    ngx_uint_t            has_tags;    /* the type has */
} ngx_registry_line_parser_t;


#define ngx_registry_line_too_large(lp)                                       \
    ((lp)->meta.failed || (lp)->tags.failed                                   \
     || (lp)->meta.len + (lp)->tags.len > NGX_REGISTRY_MAX_FIELDS)


static char *ngx_registry_line_add(ngx_conf_t *cf, ngx_registry_t *registry,
    ngx_str_t *name, ngx_uint_t first);
static ngx_int_t ngx_registry_line_path(ngx_conf_t *cf,
    ngx_registry_line_t *line, ngx_str_t *path);
static ngx_int_t ngx_registry_line_parameters(ngx_registry_line_parser_t *lp,
    ngx_uint_t first);
static const char *ngx_registry_line_address(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *text);
static const char *ngx_registry_line_weight(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *text);
static const char *ngx_registry_line_meta(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *text);
static const char *ngx_registry_line_tag(ngx_conf_t *cf, void *conf,
    void *field, ngx_str_t *text);
static ngx_int_t ngx_registry_line_fields(ngx_registry_line_parser_t *lp);
static uint64_t ngx_registry_line_id(ngx_registry_line_t *line);
static ngx_int_t ngx_registry_line_clash(ngx_conf_t *cf,
    ngx_registry_announce_t *announce, ngx_registry_line_t *line);
static ngx_uint_t ngx_registry_line_contests(ngx_registry_line_t *election,
    ngx_registry_line_t *other);
static ngx_int_t ngx_registry_announce_judge(void *data,
    ngx_registry_endpoint_t *ep);


static const ngx_registry_param_t  ngx_registry_announce_params[] = {
    { ngx_string("address="), ngx_registry_line_address, 0, 1 },
    { ngx_string("weight="), ngx_registry_line_weight, 0, 1 },
    { ngx_string("meta="), ngx_registry_line_meta, 0, 1 },
    { ngx_string("tag="), ngx_registry_line_tag, 0, 1 },
    ngx_registry_null_param
};


static const ngx_registry_param_t  ngx_registry_elect_params[] = {
    { ngx_string("address="), ngx_registry_line_address, 0, 1 },
    ngx_registry_null_param
};


char *
ngx_registry_add_announce(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t  name = ngx_string("");

    return ngx_registry_line_add(cf, conf, &name, 1);
}


char *
ngx_registry_add_elect(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t                *name;
    ngx_registry_announce_t  *announce;

    name = (ngx_str_t *) cf->args->elts + 1;

    if (name->len == 0
        || strspn((char *) name->data, "abcdefghijklmnopqrstuvwxyz0123456789"
                                       "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")
           != name->len)
    {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid election name \"%V\", it may have letters, "
                           "digits and \"_\"", name);
        return NGX_CONF_ERROR;
    }

    if (ngx_registry_election(cf->cycle, name, &announce)) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "duplicate election \"%V\"",
                           name);
        return NGX_CONF_ERROR;
    }

    return ngx_registry_line_add(cf, conf, name, 2);
}


static char *
ngx_registry_line_add(ngx_conf_t *cf, ngx_registry_t *registry, ngx_str_t *name,
    ngx_uint_t first)
{
    char                        *rv;
    ngx_int_t                    rc;
    ngx_str_t                   *value;
    ngx_registry_line_t          line, *slot;
    ngx_registry_line_parser_t   lp;

    value = cf->args->elts;

    if (cf->args->nelts <= first) {
        return "has an invalid number of arguments";
    }

    if (registry->announce == NULL) {
        registry->announce = ngx_pcalloc(cf->pool,
                                         sizeof(ngx_registry_announce_t));

        if (registry->announce == NULL
            || ngx_array_init(&registry->announce->lines, cf->pool, 2,
                              sizeof(ngx_registry_line_t))
               != NGX_OK)
        {
            return NGX_CONF_ERROR;
        }
    }

    if (registry->announce->lines.nelts == NGX_REGISTRY_MAX_LINES) {
        return "is one too many, a registry takes "
               ngx_value(NGX_REGISTRY_MAX_LINES)
               " \"announce\" and \"elect\" lines";
    }

    ngx_memzero(&line, sizeof(ngx_registry_line_t));

    line.name = *name;
    ngx_registry_set_place(cf, &line.place);

    if (ngx_registry_line_path(cf, &line, &value[first]) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    if (name->len == 0) {
        rv = ngx_registry_monitor_read(cf, first + 1, &line.check);

        if (rv != NGX_CONF_OK) {
            return rv;
        }
    }

    lp.cf = cf;
    lp.line = &line;
    lp.weight = 0;
    lp.has_tags = registry->type->publisher->tags;

    ngx_registry_buf_init(&lp.meta, NGX_REGISTRY_MAX_FIELDS);
    ngx_registry_buf_init(&lp.tags, NGX_REGISTRY_MAX_FIELDS);

    rc = ngx_registry_line_parameters(&lp, first + 1);

    ngx_registry_buf_free(&lp.meta);
    ngx_registry_buf_free(&lp.tags);

    line.id = ngx_registry_line_id(&line);

    if (line.check.conf) {
        line.check.id = ngx_registry_hash_bytes(line.host.data, line.host.len,
                                                line.check.id + line.port) | 1;
    }

    if (rc != NGX_OK
        || ngx_registry_line_clash(cf, registry->announce, &line) != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    slot = ngx_array_push(&registry->announce->lines);
    if (slot == NULL) {
        return NGX_CONF_ERROR;
    }

    *slot = line;

    return NGX_CONF_OK;
}


static ngx_int_t
ngx_registry_line_path(ngx_conf_t *cf, ngx_registry_line_t *line,
    ngx_str_t *path)
{
    size_t  len;

    for (len = path->len; len && path->data[len - 1] == '/'; len--) {
        /* void */
    }

    if (path->len == 0 || ngx_strncmp(path->data, "address=", 8) == 0) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "\"%V\" directive has no path",
                           (ngx_str_t *) cf->args->elts);
        return NGX_ERROR;
    }

    if (len > NGX_REGISTRY_MAX_POST_PATH) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "path \"%V\" is longer than %d bytes", path,
                           NGX_REGISTRY_MAX_POST_PATH);
        return NGX_ERROR;
    }

    return ngx_registry_conf_str(cf, &line->path, path->data, len);
}


static ngx_int_t
ngx_registry_line_parameters(ngx_registry_line_parser_t *lp, ngx_uint_t first)
{
    ngx_int_t  rc;

    if (lp->line->name.len) {
        rc = ngx_registry_params_read(lp->cf, first, ngx_registry_elect_params,
                                      lp, "\"elect\" takes only \"address=\"");

    } else {
        rc = ngx_registry_params_read(lp->cf, first,
                                      ngx_registry_announce_params, lp,
                                      "\"announce\" takes \"address=\", "
                                      "\"weight=\", \"meta=\", \"tag=\" and "
                                      "\"check=\"");
    }

    if (rc != NGX_OK) {
        return NGX_ERROR;
    }

    if (lp->line->port == 0) {
        ngx_conf_log_error(NGX_LOG_EMERG, lp->cf, 0,
                           "\"%V\" directive has no \"address=\"",
                           (ngx_str_t *) lp->cf->args->elts);
        return NGX_ERROR;
    }

    return ngx_registry_line_fields(lp);
}


static const char *
ngx_registry_line_address(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *text)
{
    ngx_registry_line_parser_t *lp = conf;

    if (lp->line->port) {
        return "there is an address already";
    }

    return ngx_registry_announce_address(cf, text, &lp->line->host,
                                         &lp->line->port);
}


const char *
ngx_registry_announce_address(ngx_conf_t *cf, ngx_str_t *text, ngx_str_t *host,
    in_port_t *port)
{
    ngx_int_t  n;
    ngx_str_t  name;

    name = *text;

    while (name.len && name.data[name.len - 1] != ':') {
        name.len--;
    }

    n = name.len ? ngx_atoi(name.data + name.len, text->len - name.len) : 0;

    if (n < 1 || n > 65535) {
        return "it must end in \":PORT\", with a port from 1 to 65535";
    }

    name.len--;

    if (ngx_registry_text_is(&name, "$hostname")) {
        name = cf->cycle->hostname;
    }

    if (ngx_registry_conf_str(cf, host, name.data, name.len) != NGX_OK) {
        return "out of memory";
    }

    if (host->len > NGX_REGISTRY_MAX_HOST
        || strspn((char *) host->data,
                  host->data[0] == '['
                  ? "[]:.0123456789abcdefABCDEF"
                  : "abcdefghijklmnopqrstuvwxyz0123456789"
                    "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-.")
           != host->len)
    {
        return "the host must be a name, an IPv4 address, an IPv6 address in "
               "brackets, \"$hostname\" or nothing";
    }

    *port = (in_port_t) n;

    return NULL;
}


ngx_str_t
ngx_registry_announce_bare(ngx_str_t host)
{
    if (host.len > 1 && host.data[0] == '[' && host.data[host.len - 1] == ']') {
        host.data++;
        host.len -= 2;
    }

    return host;
}


static const char *
ngx_registry_line_weight(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *text)
{
    ngx_registry_line_parser_t *lp = conf;

    if (lp->weight) {
        return "there is a weight already";
    }

    return ngx_registry_param_weight(cf, conf, &lp->weight, text)
           ? "a weight is from 0.01 to 10000" : NULL;
}


static const char *
ngx_registry_line_meta(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *text)
{
    ngx_registry_line_parser_t *lp = conf;

    u_char     *equals;
    ngx_str_t   name, value;

    equals = ngx_strlchr(text->data, text->data + text->len, '=');

    if (equals == NULL || equals == text->data) {
        return "it must be \"meta=KEY=VALUE\"";
    }

    name.data = text->data;
    name.len = equals - text->data;
    value.data = equals + 1;
    value.len = text->len - name.len - 1;

    if (lp->meta.len) {
        (void) ngx_registry_buf_literal(&lp->meta, ",");
    }

    (void) ngx_registry_text_json(&lp->meta, &name);
    (void) ngx_registry_buf_literal(&lp->meta, ":");
    (void) ngx_registry_text_json(&lp->meta, &value);

    return ngx_registry_line_too_large(lp) ? "the metadata is larger than 8k"
                                           : NULL;
}


static const char *
ngx_registry_line_tag(ngx_conf_t *cf, void *conf, void *field, ngx_str_t *text)
{
    ngx_registry_line_parser_t *lp = conf;

    if (!lp->has_tags) {
        return "this type of registry has no tags; use \"meta=\"";
    }

    if (text->len == 0) {
        return "it is empty";
    }

    if (lp->tags.len) {
        (void) ngx_registry_buf_literal(&lp->tags, ",");
    }

    (void) ngx_registry_text_json(&lp->tags, text);

    return ngx_registry_line_too_large(lp)
           ? "the tags and the metadata are larger than 8k" : NULL;
}


static ngx_int_t
ngx_registry_line_fields(ngx_registry_line_parser_t *lp)
{
    u_char  *p, *start;

    start = ngx_pnalloc(lp->cf->pool,
                        sizeof(",\"weight\":10000.00,\"metadata\":{}")
                        + lp->meta.len + sizeof(",\"tags\":[]") + lp->tags.len);
    if (start == NULL) {
        return NGX_ERROR;
    }

    p = start;

    if (lp->weight) {
        p = ngx_sprintf(p, ",\"weight\":%ui",
                        lp->weight / NGX_REGISTRY_WEIGHT_UNIT);
    }

    if (lp->weight % NGX_REGISTRY_WEIGHT_UNIT) {
        p = ngx_sprintf(p, ".%02ui", lp->weight % NGX_REGISTRY_WEIGHT_UNIT);
    }

    if (lp->meta.len) {
        p = ngx_sprintf(p, ",\"metadata\":{%*s}", lp->meta.len, lp->meta.data);
    }

    if (lp->tags.len) {
        p = ngx_sprintf(p, ",\"tags\":[%*s]", lp->tags.len, lp->tags.data);
    }

    lp->line->fields.data = start;
    lp->line->fields.len = p - start;

    return NGX_OK;
}


static uint64_t
ngx_registry_line_id(ngx_registry_line_t *line)
{
    uint64_t  id;

    id = ngx_registry_hash_bytes(line->name.data, line->name.len, line->port);
    id = ngx_registry_hash_bytes(line->path.data, line->path.len, id);
    id = ngx_registry_hash_bytes(line->host.data, line->host.len, id);
    id = ngx_registry_hash_bytes(line->fields.data, line->fields.len, id);

    return id | 1;
}


static ngx_int_t
ngx_registry_line_clash(ngx_conf_t *cf, ngx_registry_announce_t *announce,
    ngx_registry_line_t *line)
{
    ngx_uint_t            i;
    ngx_registry_line_t  *other;

    other = announce->lines.elts;

    for (i = 0; i < announce->lines.nelts; i++) {

        if (other[i].id == line->id) {
            ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                               "\"announce\" directive is duplicate");
            return NGX_ERROR;
        }

        if (ngx_registry_line_contests(line, &other[i])
            || ngx_registry_line_contests(&other[i], line))
        {
            ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                               "\"%V/\" overlaps \"%V/\", and an election "
                               "needs a path of its own", &line->path,
                               &other[i].path);
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


/* whether the other line's entry would be taken for a candidate */

static ngx_uint_t
ngx_registry_line_contests(ngx_registry_line_t *election,
    ngx_registry_line_t *other)
{
    size_t  len;

    len = election->path.len;

    return election->name.len && other->path.len >= len
           && ngx_memcmp(other->path.data, election->path.data, len) == 0
           && (other->path.len == len || other->path.data[len] == '/');
}


ngx_int_t
ngx_registry_announce_finish(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_uint_t                           i;
    ngx_registry_line_t                 *line;
    ngx_registry_reason_e                reason;
    const ngx_registry_publisher_ops_t  *ops;

    ops = registry->type->publisher;
    line = registry->announce->lines.elts;

    for (i = 0; i < registry->announce->lines.nelts; i++) {

        reason = line[i].host.len
                 ? ngx_registry_announce_check(registry, &line[i].host)
                 : NGX_REGISTRY_ADMITTED;

        if (reason != NGX_REGISTRY_ADMITTED) {
            return ngx_registry_conf_error(cf->log, &line[i].place,
                                           "address \"%V:%d\" would be "
                                           "excluded as \"%V\" by those who "
                                           "watch it",
                                           &line[i].host, (int) line[i].port,
                                           &ngx_registry_reason_names[reason]);
        }

        if (ops->init_line
            && ops->init_line(cf->log, registry, &line[i]) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return ngx_registry_announce_zone_add(cf, registry);
}


ngx_registry_reason_e
ngx_registry_announce_check(ngx_registry_t *registry, ngx_str_t *host)
{
    u_char                   buf[NGX_REGISTRY_MAX_HOST + sizeof(":1")];
    ngx_str_t                key, value;
    ngx_registry_policy_t    policy;
    ngx_registry_endpoint_t  ep;

    ngx_memzero(&policy, sizeof(ngx_registry_policy_t));
    policy.loopback = ngx_registry_is_local(registry);

    ngx_str_set(&key, "");

    value.data = buf;
    value.len = ngx_snprintf(buf, sizeof(buf), "%V:1", host) - buf;

    if (ngx_registry_text_is(host, "localhost")) {
        ngx_str_set(&value, "127.0.0.1:1");
    }

    ep.reason = NGX_REGISTRY_BAD_ADDRESS;

    (void) ngx_registry_record_parse(&policy.record, &key, &value,
                                     ngx_registry_announce_judge, &ep);

    return (ep.reason == NGX_REGISTRY_ADMITTED && ep.ip.version)
           ? ngx_registry_policy_ip(&policy, &ep.ip) : ep.reason;
}


static ngx_int_t
ngx_registry_announce_judge(void *data, ngx_registry_endpoint_t *ep)
{
    ngx_registry_endpoint_t *copy = data;

    copy->reason = ep->reason;
    copy->ip = ep->ip;

    return NGX_OK;
}
