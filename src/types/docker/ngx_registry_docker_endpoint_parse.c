
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>
#include <types/docker/ngx_registry_docker_parse.h>


/*
 * The addresses of a container, by the value of "endpoint" that asks for each:
 * none, a network, a port, "published" or "published:PORT".
 */


/* the lowest of each that are kept */
#define NGX_REGISTRY_DOCKER_PORTS  256

/* the ports that a remark names */
#define NGX_REGISTRY_DOCKER_SHOWN  16

/* added to a port that is not TCP, which puts it behind all that are */
#define NGX_REGISTRY_DOCKER_OTHER  65536

#define ngx_registry_docker_port(rank)  ((rank) % NGX_REGISTRY_DOCKER_OTHER)


typedef struct {
    ngx_uint_t                    rank;
    ngx_registry_json_t          *bindings;
} ngx_registry_docker_port_t;


typedef struct {
    ngx_uint_t                    n;
    ngx_registry_docker_port_t    list[NGX_REGISTRY_DOCKER_PORTS];
} ngx_registry_docker_ports_t;


typedef struct {
    ngx_registry_rest_out_t      *out;
    ngx_str_t                    *engine;
    ngx_registry_json_t          *networks;
    ngx_registry_docker_ports_t   exposed;
    ngx_registry_docker_ports_t   published;

    /* the label "registry.port", and how that port is published */
    ngx_str_t                     label;
    ngx_uint_t                    port;
    ngx_registry_json_t          *bindings;

    /* the address when no network is asked for; it may be empty */
    ngx_str_t                     host;

    unsigned                      ambiguous:1;  /* another network would do */
    unsigned                      shared:1;     /* it has the engine's */
    unsigned                      outside:1;    /* published ports are used */
} ngx_registry_docker_choices_t;


static void ngx_registry_docker_read_ports(ngx_registry_docker_choices_t *c,
    ngx_registry_json_t *ports);
static void ngx_registry_docker_add_port(ngx_registry_docker_ports_t *ports,
    ngx_uint_t rank, ngx_registry_json_t *bindings);
static void ngx_registry_docker_choose_host(ngx_registry_docker_choices_t *c,
    ngx_str_t *wanted);
static ngx_str_t ngx_registry_docker_ip(ngx_registry_json_t *network);
static void ngx_registry_docker_begin(ngx_registry_docker_choices_t *c,
    const char *prefix, ngx_str_t *name, ngx_str_t *host);
static void ngx_registry_docker_direct(ngx_registry_docker_choices_t *c,
    const char *prefix, ngx_str_t *name, ngx_str_t *host, ngx_uint_t port);
static void ngx_registry_docker_published(ngx_registry_docker_choices_t *c,
    const char *prefix, ngx_str_t *name, ngx_registry_docker_port_t *port);
static void ngx_registry_docker_other_ports(ngx_registry_docker_choices_t *c,
    ngx_registry_docker_ports_t *ports);
static void ngx_registry_docker_other_networks(
    ngx_registry_docker_choices_t *c);
static ngx_str_t ngx_registry_docker_digits(u_char *buf, ngx_uint_t rank);


void
ngx_registry_docker_endpoints(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *container, ngx_str_t *host)
{
    u_char                          digits[sizeof("65535")];
    ngx_str_t                       text;
    ngx_uint_t                      i;
    ngx_registry_json_t            *labels, *node;
    ngx_registry_docker_port_t     *port;
    ngx_registry_docker_choices_t   c;

    ngx_memzero(&c, sizeof(ngx_registry_docker_choices_t));

    labels = ngx_registry_json_path(container, "Config.Labels");
    node = ngx_registry_json_path(container, "HostConfig.NetworkMode");

    c.out = out;
    c.engine = host;
    c.shared = ngx_registry_json_is(node, "host");
    c.networks = ngx_registry_json_path(container, "NetworkSettings.Networks");
    c.label = ngx_registry_docker_label(labels, "registry.port");
    c.port = ngx_registry_docker_number(&c.label, 65535);

    ngx_registry_docker_read_ports(&c,
                    ngx_registry_json_path(container, "NetworkSettings.Ports"));
    ngx_registry_docker_read_ports(&c,
                      ngx_registry_json_path(container, "Config.ExposedPorts"));

    text = ngx_registry_docker_label(labels, "registry.network");
    ngx_registry_docker_choose_host(&c, &text);

    ngx_registry_rest_name(out, "container_endpoints", NULL);
    ngx_registry_buf_literal(&out->value, "{");

    if (c.outside) {
        ngx_registry_docker_published(&c, "", NULL, NULL);

    } else {
        ngx_registry_docker_direct(&c, "", NULL, &c.host, 0);
    }

    ngx_registry_docker_published(&c, "published", NULL, NULL);

    if (c.shared) {
        ngx_registry_docker_direct(&c, "host", NULL, host, 0);
    }

    for (node = ngx_registry_json_first(c.networks); node; node = node->next) {
        text = ngx_registry_docker_ip(node);
        ngx_registry_docker_direct(&c, "", &node->name, &text, 0);
    }

    for (i = 0; i < c.exposed.n; i++) {
        port = &c.exposed.list[i];
        text = ngx_registry_docker_digits(digits, port->rank);

        ngx_registry_docker_published(&c, "published:", &text, port);

        if (c.outside) {
            ngx_registry_docker_published(&c, "", &text, port);

        } else {
            ngx_registry_docker_direct(&c, "", &text, &c.host, port->rank);
        }
    }

    ngx_registry_buf_literal(&out->value, "}");
}


/* {"80/tcp":[{"HostIp":"0.0.0.0","HostPort":"8080"}],"53/udp":null} */

static void
ngx_registry_docker_read_ports(ngx_registry_docker_choices_t *c,
    ngx_registry_json_t *ports)
{
    ngx_uint_t            port, rank;
    ngx_registry_json_t  *node, *bindings;

    for (node = ngx_registry_json_first(ports); node; node = node->next) {

        port = ngx_registry_docker_number(&node->name, 65535);
        if (port == 0) {
            continue;
        }

        rank = port;

        if (memchr(node->name.data, '/', node->name.len)
            && memmem(node->name.data, node->name.len, "/tcp", 4) == NULL)
        {
            rank += NGX_REGISTRY_DOCKER_OTHER;
        }

        bindings = ngx_registry_json_first(node);

        ngx_registry_docker_add_port(&c->exposed, rank, bindings);

        if (bindings == NULL) {
            continue;
        }

        ngx_registry_docker_add_port(&c->published, rank, bindings);

        if (port == c->port && (c->bindings == NULL || rank == port)) {
            c->bindings = bindings;
        }
    }
}


static void
ngx_registry_docker_add_port(ngx_registry_docker_ports_t *ports,
    ngx_uint_t rank, ngx_registry_json_t *bindings)
{
    ngx_uint_t  i;

    for (i = 0; i < ports->n && ports->list[i].rank < rank; i++) { /* void */ }

    if (i == NGX_REGISTRY_DOCKER_PORTS
        || (i < ports->n && ports->list[i].rank == rank))
    {
        return;
    }

    ports->n = ngx_min(ports->n + 1, NGX_REGISTRY_DOCKER_PORTS);

    ngx_memmove(&ports->list[i + 1], &ports->list[i],
                (ports->n - i - 1) * sizeof(ngx_registry_docker_port_t));

    ports->list[i].rank = rank;
    ports->list[i].bindings = bindings;
}


/* both engines give the networks in the order of their names */

static void
ngx_registry_docker_choose_host(ngx_registry_docker_choices_t *c,
    ngx_str_t *wanted)
{
    ngx_str_t             ip;
    ngx_registry_json_t  *node;

    if (c->shared) {
        c->host = *c->engine;
        return;
    }

    if (ngx_registry_text_is(wanted, "published")) {
        c->outside = 1;
        return;
    }

    if (wanted->len) {
        c->host = ngx_registry_docker_ip(ngx_registry_json_find(c->networks,
                                                                wanted));
        return;
    }

    for (node = ngx_registry_json_first(c->networks); node; node = node->next) {
        ip = ngx_registry_docker_ip(node);

        if (c->host.len == 0) {
            c->host = ip;

        } else if (ip.len) {
            c->ambiguous = 1;
        }
    }

    /* as a container of rootless Podman is */

    c->outside = (c->host.len == 0);
}


static ngx_str_t
ngx_registry_docker_ip(ngx_registry_json_t *network)
{
    ngx_str_t  ip;

    ip = ngx_registry_rest_text(network, "IPAddress");

    return ip.len ? ip : ngx_registry_rest_text(network, "GlobalIPv6Address");
}


static void
ngx_registry_docker_begin(ngx_registry_docker_choices_t *c, const char *prefix,
    ngx_str_t *name, ngx_str_t *host)
{
    ngx_registry_rest_name(c->out, prefix, name);
    ngx_registry_buf_literal(&c->out->value, "{\"host\":");
    ngx_registry_text_json(&c->out->value, host);
    ngx_registry_rest_name(c->out, "port", NULL);
}


/* an address on one of its networks; a port of 0 stands for the usual one */

static void
ngx_registry_docker_direct(ngx_registry_docker_choices_t *c, const char *prefix,
    ngx_str_t *name, ngx_str_t *host, ngx_uint_t port)
{
    u_char     digits[sizeof("65535")];
    ngx_str_t  text;

    if (host->len == 0) {
        return;
    }

    text = c->label;

    if (port || c->port) {
        text = ngx_registry_docker_digits(digits, port ? port : c->port);

    } else if (text.len == 0 && c->exposed.n) {
        text = ngx_registry_docker_digits(digits, c->exposed.list[0].rank);
    }

    ngx_registry_docker_begin(c, prefix, name, host);
    ngx_registry_text_json(&c->out->value, &text);

    if (port == 0) {
        ngx_registry_docker_other_ports(c, &c->exposed);
    }

    if (host == &c->host && c->ambiguous) {
        ngx_registry_docker_other_networks(c);
    }

    ngx_registry_buf_literal(&c->out->value, "}");
}


/* an address on the engine's machine; a port of NULL is the usual one */

static void
ngx_registry_docker_published(ngx_registry_docker_choices_t *c,
    const char *prefix, ngx_str_t *name, ngx_registry_docker_port_t *port)
{
    ngx_str_t             host, number;
    ngx_registry_ip_t     ip;
    ngx_registry_json_t  *binding, *node;

    if (c->shared) {
        ngx_registry_docker_direct(c, prefix, name, c->engine,
                                   port ? port->rank : 0);
        return;
    }

    if (port) {
        binding = port->bindings;

    } else {
        binding = c->label.len ? c->bindings : c->published.list[0].bindings;
    }

    if (binding == NULL) {
        return;
    }

    /* IPv4 comes first, and may have another port than IPv6 */

    for (node = binding; node; node = node->next) {
        host = ngx_registry_rest_text(node, "HostIp");

        if (host.len == 0 || memchr(host.data, ':', host.len) == NULL) {
            binding = node;
            break;
        }
    }

    host = ngx_registry_rest_text(binding, "HostIp");
    number = ngx_registry_rest_text(binding, "HostPort");

    if (host.len == 0
        || (ngx_registry_ip_parse(&host, &ip) == NGX_OK
            && ngx_registry_ip_check(&ip) == NGX_REGISTRY_UNSPECIFIED_ADDRESS))
    {
        host = *c->engine;
    }

    ngx_registry_docker_begin(c, prefix, name, &host);
    ngx_registry_text_json(&c->out->value, &number);

    if (port == NULL) {
        ngx_registry_docker_other_ports(c, &c->published);
    }

    ngx_registry_buf_literal(&c->out->value, "}");
}


/* the ports that are as good as the first, unless the label has chosen */

static void
ngx_registry_docker_other_ports(ngx_registry_docker_choices_t *c,
    ngx_registry_docker_ports_t *ports)
{
    u_char      digits[sizeof("65535")];
    ngx_str_t   text;
    ngx_uint_t  i, n;

    for (n = 0; n < ports->n && n < NGX_REGISTRY_DOCKER_SHOWN; n++) {
        if (ports->list[n].rank / NGX_REGISTRY_DOCKER_OTHER
            != ports->list[0].rank / NGX_REGISTRY_DOCKER_OTHER)
        {
            break;
        }
    }

    if (n < 2 || c->label.len) {
        return;
    }

    ngx_registry_rest_name(c->out, "ports", NULL);

    for (i = 0; i < n; i++) {
        text = ngx_registry_docker_digits(digits, ports->list[i].rank);

        ngx_registry_buf_append(&c->out->value, i ? " " : "\"", 1);
        ngx_registry_buf_append(&c->out->value, text.data, text.len);
    }

    ngx_registry_buf_literal(&c->out->value, "\"");
}


static void
ngx_registry_docker_other_networks(ngx_registry_docker_choices_t *c)
{
    ngx_str_t             text;
    ngx_registry_buf_t   *names;
    ngx_registry_json_t  *node;

    ngx_registry_rest_name(c->out, "networks", NULL);

    /* that buffer is free until the next name */

    names = &c->out->name;
    names->len = 0;

    for (node = ngx_registry_json_first(c->networks); node; node = node->next) {
        if (ngx_registry_docker_ip(node).len) {
            ngx_registry_buf_append(names, " ", names->len ? 1 : 0);
            ngx_registry_buf_append(names, node->name.data, node->name.len);
        }
    }

    text.data = names->data;
    text.len = names->len;

    ngx_registry_text_json(&c->out->value, &text);
}


static ngx_str_t
ngx_registry_docker_digits(u_char *buf, ngx_uint_t rank)
{
    ngx_str_t  text;

    text.data = buf;
    text.len = snprintf((char *) buf, sizeof("65535"), "%u",
                        (unsigned) ngx_registry_docker_port(rank));
    return text;
}
