
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/kubernetes/ngx_registry_kubernetes_parse.h>


static ngx_uint_t ngx_registry_kubernetes_overlong(ngx_registry_json_t *slice);
static ngx_int_t ngx_registry_kubernetes_endpoint(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *slice, ngx_registry_json_t *endpoint);
static ngx_registry_member_state_e ngx_registry_kubernetes_state(
    ngx_registry_json_t *conditions);
static void ngx_registry_kubernetes_ports(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *ports);
static int64_t ngx_registry_kubernetes_port_rank(ngx_registry_json_t *port);
static void ngx_registry_kubernetes_metadata(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *slice, ngx_registry_json_t *endpoint);


ngx_str_t
ngx_registry_kubernetes_service(ngx_registry_json_t *slice)
{
    return ngx_registry_rest_text(ngx_registry_json_path(slice,
                                                         "metadata.labels"),
                                  "kubernetes.io/service-name");
}


ngx_int_t
ngx_registry_kubernetes_read(ngx_registry_rest_out_t *out,
    ngx_str_t *name_space, ngx_registry_json_t *slice)
{
    ngx_str_t             name, service;
    ngx_registry_json_t  *endpoints, *endpoint;

    name = ngx_registry_json_text(ngx_registry_json_path(slice,
                                                         "metadata.name"));
    service = ngx_registry_kubernetes_service(slice);
    endpoints = ngx_registry_json_get(slice, "endpoints");

    if (name.len == 0
        || (endpoints && endpoints->type != NGX_REGISTRY_JSON_ARRAY))
    {
        return NGX_DECLINED;
    }

    if (ngx_registry_kubernetes_overlong(slice)) {
        return ngx_registry_kubernetes_read_large(out, name_space, slice);
    }

    for (endpoint = ngx_registry_json_first(endpoints);
         endpoint;
         endpoint = endpoint->next)
    {
        ngx_registry_rest_key(out, "", *name_space);
        ngx_registry_rest_key(out, "/", service);
        ngx_registry_rest_key(out, "/", name);

        if (ngx_registry_kubernetes_endpoint(out, slice, endpoint) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


/* whether what all the endpoints share is too long by itself */

static ngx_uint_t
ngx_registry_kubernetes_overlong(ngx_registry_json_t *slice)
{
    ngx_str_t             name;
    ngx_registry_json_t  *port;

    for (port = ngx_registry_json_first(ngx_registry_json_get(slice, "ports"));
         port;
         port = port->next)
    {
        if (ngx_registry_rest_text(port, "name").len > NGX_REGISTRY_MAX_VALUE) {
            return 1;
        }
    }

    name = ngx_registry_json_text(ngx_registry_json_path(slice,
                                                         "metadata.name"));

    return name.len + ngx_registry_kubernetes_service(slice).len
           > NGX_REGISTRY_MAX_KEY
           || ngx_registry_rest_text(slice, "addressType").len
              > NGX_REGISTRY_MAX_VALUE;
}


ngx_int_t
ngx_registry_kubernetes_read_large(ngx_registry_rest_out_t *out,
    ngx_str_t *name_space, ngx_registry_json_t *slice)
{
    ngx_str_t            name;
    ngx_registry_item_t  item;

    name = ngx_registry_json_text(ngx_registry_json_path(slice,
                                                         "metadata.name"));
    if (name.len == 0) {
        return NGX_DECLINED;
    }

    ngx_registry_rest_key(out, "", *name_space);
    ngx_registry_rest_key(out, "/", ngx_registry_kubernetes_service(slice));
    ngx_registry_rest_key(out, "/", name);

    /* as if it had been written */

    out->value.failed = 1;
    out->value.overflow = 1;

    ngx_memzero(&item, sizeof(ngx_registry_item_t));

    return ngx_registry_rest_emit(out, &item);
}


static ngx_int_t
ngx_registry_kubernetes_endpoint(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *slice, ngx_registry_json_t *endpoint)
{
    ngx_registry_item_t           item;
    ngx_registry_json_t          *address;
    ngx_registry_member_state_e   state;

    /* the API gives further addresses no meaning */

    address = ngx_registry_json_path(endpoint, "addresses.0");
    state = ngx_registry_kubernetes_state(ngx_registry_json_get(endpoint,
                                                                "conditions"));

    ngx_registry_rest_key(out, "/", ngx_registry_json_text(address));

    ngx_registry_buf_literal(&out->value, "{");
    ngx_registry_rest_field(out, "host", address);
    ngx_registry_kubernetes_ports(out, ngx_registry_json_get(slice, "ports"));
    ngx_registry_rest_state(out, state);
    ngx_registry_kubernetes_metadata(out, slice, endpoint);
    ngx_registry_buf_literal(&out->value, "}");

    /* of two entries with one address, the one in the better state counts */

    ngx_memzero(&item, sizeof(ngx_registry_item_t));
    item.created = NGX_REGISTRY_MEMBER_STATES - state;

    return ngx_registry_rest_emit(out, &item);
}


static ngx_registry_member_state_e
ngx_registry_kubernetes_state(ngx_registry_json_t *conditions)
{
    ngx_registry_json_t  *ready, *serving, *terminating;

    ready = ngx_registry_json_get(conditions, "ready");
    serving = ngx_registry_json_get(conditions, "serving");
    terminating = ngx_registry_json_get(conditions, "terminating");

    if (ngx_registry_json_flag(terminating, 0)) {
        return ngx_registry_json_flag(serving, 1) ? NGX_REGISTRY_DRAINING
                                                  : NGX_REGISTRY_DOWN;
    }

    return ngx_registry_json_flag(ready, 1) ? NGX_REGISTRY_UP
                                            : NGX_REGISTRY_DOWN;
}


static void
ngx_registry_kubernetes_ports(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *ports)
{
    int64_t               rank, least;
    ngx_str_t             name;
    ngx_registry_json_t  *port, *number, *best;

    best = NULL;
    least = 0;

    ngx_registry_rest_name(out, "ports", NULL);
    ngx_registry_buf_literal(&out->value, "{");

    for (port = ngx_registry_json_first(ports); port; port = port->next) {
        name = ngx_registry_rest_text(port, "name");
        number = ngx_registry_json_get(port, "port");

        if (number == NULL) {
            continue;
        }

        rank = ngx_registry_kubernetes_port_rank(port);

        if (best == NULL || rank < least) {
            best = number;
            least = rank;
        }

        if (name.len) {
            ngx_registry_rest_name(out, "", &name);
            ngx_registry_json_write(&out->value, number);
        }
    }

    ngx_registry_buf_literal(&out->value, "}");
    ngx_registry_rest_field(out, "port", best);
}


/*
 * The controller sorts a slice's ports by their hashes, so their order means
 * nothing.  The default is a TCP one: "http", or else the lowest.
 */

static int64_t
ngx_registry_kubernetes_port_rank(ngx_registry_json_t *port)
{
    int64_t               number;
    ngx_registry_json_t  *protocol;

    if (ngx_registry_json_integer(ngx_registry_json_get(port, "port"), &number)
        != NGX_OK
        || number < 1
        || number > 65535)
    {
        return 2 * 65536;
    }

    protocol = ngx_registry_json_get(port, "protocol");

    if (protocol && !ngx_registry_json_is(protocol, "TCP")) {
        return 65536 + number;
    }

    return ngx_registry_json_is(ngx_registry_json_get(port, "name"), "http")
           ? 0 : number;
}


static void
ngx_registry_kubernetes_metadata(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *slice, ngx_registry_json_t *endpoint)
{
    ngx_registry_json_t  *target;

    ngx_registry_rest_name(out, "metadata", NULL);
    ngx_registry_buf_literal(&out->value, "{");

    ngx_registry_rest_field(out, "zone",
                            ngx_registry_json_get(endpoint, "zone"));
    ngx_registry_rest_field(out, "node",
                            ngx_registry_json_get(endpoint, "nodeName"));
    ngx_registry_rest_field(out, "hostname",
                            ngx_registry_json_get(endpoint, "hostname"));
    ngx_registry_rest_field(out, "address_type",
                            ngx_registry_json_get(slice, "addressType"));

    target = ngx_registry_json_get(endpoint, "targetRef");

    if (ngx_registry_json_is(ngx_registry_json_get(target, "kind"), "Pod")) {
        ngx_registry_rest_field(out, "pod",
                                ngx_registry_json_get(target, "name"));
    }

    ngx_registry_buf_literal(&out->value, "}");
}
