
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_name_servers.h>
#include <types/dns/ngx_registry_dns.h>


/* the configuration, and the link to a name server */


#define NGX_REGISTRY_DNS_MIN_TTL    1000
#define NGX_REGISTRY_DNS_MAX_TTL    60000
#define NGX_REGISTRY_DNS_LEAST_TTL  100

#define NGX_REGISTRY_DNS_MAX_LABEL  63


static char *ngx_registry_dns_ttl_slot(ngx_conf_t *cf, ngx_command_t *cmd,
    void *conf);
static ngx_int_t ngx_registry_dns_init_conf(ngx_conf_t *cf,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_dns_init_servers(ngx_conf_t *cf,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_dns_init_watch(ngx_log_t *log,
    ngx_registry_watch_t *watch);
static const char *ngx_registry_dns_check_name(ngx_str_t *name);
static void ngx_registry_dns_connect(ngx_registry_link_t *link);
static void ngx_registry_dns_disconnect(ngx_registry_link_t *link);
static void ngx_registry_dns_ping(ngx_registry_link_t *link);
static void ngx_registry_dns_pinged(void *data, ngx_str_t *reply,
    const char *error);
static void ngx_registry_dns_stop_pings(ngx_registry_dns_t *dns);


static ngx_msec_t   ngx_registry_dns_least_ttl = NGX_REGISTRY_DNS_LEAST_TTL;

static const char  *ngx_registry_dns_schemes[] = { "", NULL };


static ngx_command_t  ngx_registry_dns_commands[] = {

    { ngx_string("min_ttl"),
      NGX_CONF_TAKE1,
      ngx_registry_dns_ttl_slot,
      0,
      offsetof(ngx_registry_dns_conf_t, min_ttl),
      &ngx_registry_dns_least_ttl },

    { ngx_string("max_ttl"),
      NGX_CONF_TAKE1,
      ngx_registry_dns_ttl_slot,
      0,
      offsetof(ngx_registry_dns_conf_t, max_ttl),
      &ngx_registry_dns_least_ttl },

      ngx_null_command
};


const ngx_registry_type_t  ngx_registry_dns_type = {
    .name = ngx_string("dns"),
    .flags = NGX_REGISTRY_HAS_SERVER,
    .schemes = ngx_registry_dns_schemes,
    .default_port = 53,
    .commands = ngx_registry_dns_commands,
    .conf_size = sizeof(ngx_registry_dns_conf_t),
    .link_size = sizeof(ngx_registry_dns_t),
    .feed_size = sizeof(ngx_registry_dns_feed_t),
    .init_conf = ngx_registry_dns_init_conf,
    .init_watch = ngx_registry_dns_init_watch,
    .connect = ngx_registry_dns_connect,
    .subscribe = ngx_registry_dns_subscribe,
    .ping = ngx_registry_dns_ping,
    .disconnect = ngx_registry_dns_disconnect
};


static char *
ngx_registry_dns_ttl_slot(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_msec_t  *field;

    field = (ngx_msec_t *) ((char *) conf + cmd->offset);

    if (*field == 0) {
        *field = NGX_CONF_UNSET_MSEC;
    }

    return ngx_registry_time_slot(cf, cmd, conf);
}


static ngx_int_t
ngx_registry_dns_init_conf(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_registry_dns_conf_t  *conf = registry->type_conf;

    if (conf->max_ttl == 0) {
        conf->max_ttl = ngx_max(conf->min_ttl, NGX_REGISTRY_DNS_MAX_TTL);
    }

    if (conf->min_ttl == 0) {
        conf->min_ttl = ngx_min(conf->max_ttl, NGX_REGISTRY_DNS_MIN_TTL);
    }

    if (conf->min_ttl > conf->max_ttl) {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "registry \"%V\" has a \"min_ttl\" "
                                       "above its \"max_ttl\"",
                                       &registry->name);
    }

    if (registry->resolvers.nelts) {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "registry \"%V\" takes its name servers "
                                       "from \"server\", not from \"resolver\"",
                                       &registry->name);
    }

    registry->priorities = 1;

    return ngx_registry_dns_init_servers(cf, registry);
}


static ngx_int_t
ngx_registry_dns_init_servers(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_registry_dns_conf_t  *conf = registry->type_conf;

    ngx_uint_t              i;
    ngx_addr_t             *addr;
    ngx_registry_server_t  *s;

    conf->system = (registry->servers.nelts == 0);

    if (conf->system && ngx_registry_add_name_servers(cf, registry) != NGX_OK) {
        return NGX_ERROR;
    }

    s = registry->servers.elts;

    for (i = 0; i < registry->servers.nelts; i++) {
        addr = ngx_array_push(&registry->resolvers);
        if (addr == NULL) {
            return NGX_ERROR;
        }

        if (s[i].path.len
            || ngx_parse_addr(cf->pool, addr, s[i].host.data, s[i].host.len)
               != NGX_OK)
        {
            return ngx_registry_conf_error(cf->log, &s[i].place,
                                           "invalid server \"%V\", it must be "
                                           "an IP address with an optional "
                                           "port", &s[i].text);
        }

        ngx_inet_set_port(addr->sockaddr, s[i].port);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_dns_init_watch(ngx_log_t *log, ngx_registry_watch_t *watch)
{
    ngx_registry_dns_conf_t  *conf = watch->registry->type_conf;

    ngx_str_t                   *name;
    const char                  *cause;
    ngx_registry_record_conf_t  *record;

    name = &watch->policy.path;
    record = &watch->policy.record;

    if (name->len > 1 && name->data[name->len - 1] == '.') {
        name->data[--name->len] = '\0';
    }

    cause = ngx_registry_dns_check_name(name);

    if (cause) {
        return ngx_registry_conf_error(log, &watch->place,
                                       "invalid DNS name \"%*s\", %s",
                                       ngx_min(name->len, 64), name->data,
                                       cause);
    }

    ngx_strlow(name->data, name->data, name->len);

    watch->kind = (name->data[0] != '_'
                   && (record->default_port || record->port))
                  ? NGX_REGISTRY_DNS_HOST : NGX_REGISTRY_DNS_SERVICE;

    /* a stub resolver on loopback passes on what anybody has published */

    if (conf->system) {
        watch->policy.loopback = 0;
    }

    return NGX_OK;
}


static const char *
ngx_registry_dns_check_name(ngx_str_t *name)
{
    size_t              n;
    u_char             *p;
    ngx_registry_ip_t   ip;

    if (ngx_registry_ip_parse(name, &ip) == NGX_OK) {
        return "an IP address belongs in a \"server\" line";
    }

    if (ngx_strchr(name->data, ':')) {
        return "a port belongs in \"default_port=\"";
    }

    if (name->len > NGX_REGISTRY_DNS_MAX_NAME) {
        return "it is longer than 253 characters";
    }

    for (p = name->data; p <= name->data + name->len; p += n + 1) {
        n = strspn((char *) p, "-_0123456789abcdefghijklmnopqrstuvwxyz"
                               "ABCDEFGHIJKLMNOPQRSTUVWXYZ");

        if (n == 0 || n > NGX_REGISTRY_DNS_MAX_LABEL || (p[n] && p[n] != '.')) {
            return "each label must have 1 to 63 letters, digits, \"-\" "
                   "and \"_\"";
        }
    }

    return NULL;
}


ngx_msec_t
ngx_registry_dns_delay(ngx_registry_link_t *link, uint32_t ttl)
{
    ngx_registry_dns_conf_t  *conf = link->registry->type_conf;

    uint64_t  delay;

    delay = (ttl == NGX_REGISTRY_DNS_NO_TTL) ? 0 : (uint64_t) ttl * 1000;
    delay = ngx_max(delay, conf->min_ttl);

    return (ngx_msec_t) ngx_min(delay, conf->max_ttl);
}


ngx_registry_resolver_t *
ngx_registry_dns_resolver(ngx_registry_link_t *link, ngx_uint_t index)
{
    ngx_registry_dns_t  *dns = link->data;

    if (dns->resolvers[index] == NULL) {
        dns->resolvers[index] = ngx_registry_resolver_of(
                                  &link->registry->resolvers, index, link->log);
    }

    return dns->resolvers[index];
}


static void
ngx_registry_dns_connect(ngx_registry_link_t *link)
{
    ngx_registry_dns_t  *dns = link->data;

    ngx_queue_init(&dns->feeds);

    dns->up = 0;

    if (dns->resolvers == NULL) {
        dns->resolvers = ngx_pcalloc(ngx_cycle->pool,
                                     link->registry->servers.nelts
                                     * sizeof(ngx_registry_resolver_t *));
    }

    if (dns->resolvers == NULL) {
        ngx_registry_link_failed(link, "out of memory");

    } else if (link->registry->watches.nelts) {
        ngx_registry_dns_doubt(link);

    } else {
        ngx_registry_dns_heard(link);
    }
}


static void
ngx_registry_dns_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_dns_t  *dns = link->data;

    ngx_queue_t              *q;
    ngx_registry_dns_feed_t  *f;

    for (q = ngx_queue_head(&dns->feeds);
         q != ngx_queue_sentinel(&dns->feeds);
         q = ngx_queue_next(q))
    {
        f = ngx_queue_data(q, ngx_registry_dns_feed_t, queue);
        f->queued = 0;

        ngx_registry_dns_feed_stop(f->query.feed);
    }

    ngx_registry_dns_stop_pings(dns);
}


/* answers are current until their TTLs end, so an idle server is left alone */

static void
ngx_registry_dns_ping(ngx_registry_link_t *link)
{
    ngx_registry_dns_t  *dns = link->data;

    if (dns->owed) {
        ngx_registry_dns_doubt(link);

    } else {
        ngx_registry_link_contact(link);
    }
}


/*
 * A server may hang on some names alone, and there is none that every server
 * answers by itself.  So it is asked for several that are watched, and any
 * reply will do.
 */

void
ngx_registry_dns_doubt(ngx_registry_link_t *link)
{
    ngx_registry_dns_t  *dns = link->data;

    ngx_uint_t                 i, n, total;
    ngx_registry_watch_t     **watches, *watch;
    ngx_registry_server_t     *servers;
    ngx_registry_resolver_t   *resolver;
    ngx_registry_question_t    question;
    ngx_registry_dns_ping_t   *ping;

    dns->owed = 1;

    if (dns->npings) {
        return;
    }

    servers = link->registry->servers.elts;
    resolver = ngx_registry_dns_resolver(link, link->server - servers);

    watches = link->registry->watches.elts;
    total = link->registry->watches.nelts;
    n = resolver ? ngx_min(total, NGX_REGISTRY_DNS_PINGS) : 0;

    ngx_memzero(&question, sizeof(ngx_registry_question_t));

    for (i = 0; i < n; i++) {
        watch = watches[i * total / n];
        ping = &dns->pings[i];

        question.name = watch->policy.path;
        question.type = (watch->kind == NGX_REGISTRY_DNS_HOST)
                        ? NGX_REGISTRY_DNS_A : NGX_REGISTRY_DNS_SRV;
        question.handler = ngx_registry_dns_pinged;
        question.data = ping;

        ping->link = link;
        ping->lookup = ngx_registry_resolver_ask(resolver, &question);

        dns->npings += (ping->lookup != NULL);
    }

    if (dns->npings == 0) {
        ngx_registry_link_failed(link, "no query could be started");
    }
}


static void
ngx_registry_dns_pinged(void *data, ngx_str_t *reply, const char *error)
{
    ngx_registry_dns_ping_t  *ping = data;
    ngx_registry_dns_t       *dns = ping->link->data;

    ping->lookup = NULL;
    dns->npings--;

    if (error == NULL) {
        ngx_registry_dns_heard(ping->link);

    } else if (dns->npings == 0) {
        ngx_registry_link_failed(ping->link, "%s", error);
    }
}


void
ngx_registry_dns_heard(ngx_registry_link_t *link)
{
    ngx_registry_dns_t  *dns = link->data;

    ngx_registry_dns_stop_pings(dns);

    dns->owed = 0;

    if (dns->up) {
        ngx_registry_link_contact(link);

    } else {
        dns->up = 1;
        ngx_registry_link_up(link);
    }
}


static void
ngx_registry_dns_stop_pings(ngx_registry_dns_t *dns)
{
    ngx_uint_t  i;

    for (i = 0; dns->npings; i++) {

        if (dns->pings[i].lookup) {
            ngx_registry_lookup_cancel(dns->pings[i].lookup);
            dns->pings[i].lookup = NULL;
            dns->npings--;
        }
    }
}
