
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


/* the producers that put the address in the key, in a form of their own */


#define NGX_REGISTRY_DUBBO_WEIGHT  (100 * NGX_REGISTRY_WEIGHT_UNIT)


static ngx_int_t ngx_registry_keyed_dubbo(ngx_registry_parser_t *rp,
    ngx_str_t *value);
static ngx_uint_t ngx_registry_keyed_provider(ngx_registry_parser_t *rp,
    ngx_registry_address_t *a);
static ngx_int_t ngx_registry_keyed_hbase(ngx_registry_parser_t *rp,
    ngx_str_t *value);
static ngx_int_t ngx_registry_keyed_hive(ngx_registry_parser_t *rp,
    ngx_str_t *value);
static void ngx_registry_keyed_settings(ngx_registry_parser_t *rp,
    ngx_str_t rest);
static ngx_int_t ngx_registry_keyed_rpcx(ngx_registry_parser_t *rp,
    ngx_str_t *value);
static void ngx_registry_keyed_rpcx_pair(ngx_registry_parser_t *rp,
    ngx_str_t *name, ngx_str_t *value);
static ngx_int_t ngx_registry_keyed_solr(ngx_registry_parser_t *rp,
    ngx_str_t *value);
static void ngx_registry_keyed_decode(ngx_str_t *text, u_char *buf, size_t size,
    u_char plus);


/* a sign that each one's keys have spares most records the call */

static const struct {
    ngx_uint_t    format;
    u_char        sign;
    ngx_int_t   (*parse)(ngx_registry_parser_t *rp, ngx_str_t *value);
} ngx_registry_keyed_producers[] = {
    { NGX_REGISTRY_FORMAT_DUBBO, '%', ngx_registry_keyed_dubbo },
    { NGX_REGISTRY_FORMAT_HBASE, ',', ngx_registry_keyed_hbase },
    { NGX_REGISTRY_FORMAT_HIVE, '=', ngx_registry_keyed_hive },
    { NGX_REGISTRY_FORMAT_RPCX, '@', ngx_registry_keyed_rpcx },
    { NGX_REGISTRY_FORMAT_SOLR, '_', ngx_registry_keyed_solr },
    { 0, 0, NULL }
};


ngx_int_t
ngx_registry_keyed_parse(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    ngx_int_t   rc;
    ngx_uint_t  i;

    if (rp->conf->address_field.len) {
        return NGX_DECLINED;
    }

    rc = NGX_DECLINED;

    for (i = 0; ngx_registry_keyed_producers[i].parse && rc == NGX_DECLINED;
         i++)
    {
        if ((rp->formats & ngx_registry_keyed_producers[i].format)
            && memchr(rp->leaf.data, ngx_registry_keyed_producers[i].sign,
                      rp->leaf.len))
        {
            rc = ngx_registry_keyed_producers[i].parse(rp, value);
        }
    }

    return rc;
}


/* a percent-encoded URL; the value is nothing, or the writer's IP */

static ngx_int_t
ngx_registry_keyed_dubbo(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    u_char                  decoded[NGX_REGISTRY_MAX_KEY];
    ngx_str_t               url;
    ngx_registry_address_t  a;

    if (!ngx_registry_plain_contains(&rp->leaf, "%3A%2F%2F")
        || ngx_registry_record_is_json(value))
    {
        return NGX_DECLINED;
    }

    url = rp->leaf;
    ngx_registry_keyed_decode(&url, decoded, sizeof(decoded), '+');

    ngx_registry_parser_begin(rp);
    ngx_registry_address_split(&url, &a);

    rp->endpoint.weight = NGX_REGISTRY_DUBBO_WEIGHT;

    /* refused here, so that "port=" cannot make a member of a consumer */

    if (!ngx_registry_keyed_provider(rp, &a)) {
        return ngx_registry_parser_refuse(rp, a.port.data
                                              ? NGX_REGISTRY_NO_ADDRESS
                                              : NGX_REGISTRY_NO_PORT);
    }

    ngx_registry_address_offer(rp, &a);

    return ngx_registry_parser_report(rp);
}


/* reads the URL's parameters, and returns whether it is a provider's */

static ngx_uint_t
ngx_registry_keyed_provider(ngx_registry_parser_t *rp,
    ngx_registry_address_t *a)
{
    ngx_str_t   query, name, value, weight;
    ngx_uint_t  go;

    static const char *const  others[] = {
        "consumer", "override", "absent", "route", "condition", "script",
        "empty", NULL
    };

    if (ngx_registry_plain_among(&a->scheme, others)) {
        return 0;
    }

    ngx_str_set(&name, "protocol");
    ngx_registry_meta_add(&rp->meta, &name, &a->scheme);

    query = a->rest;
    (void) ngx_registry_plain_cut(&query, '?');

    ngx_str_null(&weight);
    go = 0;

    while (query.len) {
        value = ngx_registry_plain_cut(&query, '&');
        name = ngx_registry_plain_cut(&value, '=');

        go |= ngx_registry_text_is(&name, "registry.role")
              || ((ngx_registry_text_is(&name, "release")
                   || ngx_registry_text_is(&name, "dubbo"))
                  && (ngx_registry_plain_contains(&value, "dubbo-go")
                      || ngx_registry_plain_contains(&value, "golang")));

        if (ngx_registry_text_is(&name, "category")) {
            if (!ngx_registry_text_is(&value, "providers")) {
                return 0;
            }

        } else if (ngx_registry_text_is(&name, "weight")) {
            weight = value;

        } else if (ngx_registry_state_switch(rp, &name, &value, 0) != NGX_OK
                   || rp->endpoint.state == NGX_REGISTRY_UP)
        {
            ngx_registry_meta_add(&rp->meta, &name, &value);
        }
    }

    /* dubbo-go writes what was never set as 0, or as nothing */

    if (weight.len && !(go && ngx_registry_number_weight(&weight) == 0)) {
        ngx_registry_parser_weight(rp, &weight, 1);
    }

    return 1;
}


/* "HOST,PORT,START"; the value is nothing, or a protobuf after a magic */

static ngx_int_t
ngx_registry_keyed_hbase(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    ngx_str_t               rest, host, port;
    ngx_registry_address_t  a;

    rest = rp->leaf;
    host = ngx_registry_plain_cut(&rest, ',');
    port = ngx_registry_plain_cut(&rest, ',');

    if (!ngx_registry_plain_digits(&port) || !ngx_registry_plain_digits(&rest)
        || (value->len && value->data[0] != 0xff
            && !ngx_registry_plain_contains(value, "PBUF")))
    {
        return NGX_DECLINED;
    }

    ngx_registry_parser_begin(rp);
    ngx_registry_address_split(&host, &a);

    a.port = port;

    ngx_registry_address_offer(rp, &a);

    return ngx_registry_parser_report(rp);
}


/* "serverUri=ADDRESS;version=...", and the address again or more settings */

static ngx_int_t
ngx_registry_keyed_hive(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    ngx_str_t               rest, name, address, settings;
    ngx_registry_address_t  a;

    /* the second is Kyuubi's */

    static const char *const  names[] = { "serverUri", "serviceUri", NULL };

    rest = rp->leaf;
    address = ngx_registry_plain_cut(&rest, ';');
    name = ngx_registry_plain_cut(&address, '=');

    if (!ngx_registry_plain_among(&name, names)) {
        return NGX_DECLINED;
    }

    /* a value that says more than that is a record of its own */

    settings = *value;
    name = ngx_registry_plain_cut(&settings, '=');

    if (memchr(name.data, ':', name.len)
        && !ngx_registry_text_same(value, &address))
    {
        return NGX_DECLINED;
    }

    ngx_registry_keyed_settings(rp, rest);
    ngx_registry_keyed_settings(rp, *value);

    ngx_registry_parser_begin(rp);
    ngx_registry_address_split(&address, &a);
    ngx_registry_address_offer(rp, &a);

    return ngx_registry_parser_report(rp);
}


static void
ngx_registry_keyed_settings(ngx_registry_parser_t *rp, ngx_str_t rest)
{
    ngx_str_t  name, value;

    while (rest.len) {
        value = ngx_registry_plain_cut(&rest, ';');
        name = ngx_registry_plain_cut(&value, '=');

        if (value.len) {
            ngx_registry_meta_add(&rp->meta, &name, &value);
        }
    }
}


/* "NETWORK@ADDRESS", and a query string */

static ngx_int_t
ngx_registry_keyed_rpcx(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    u_char                  decoded[2 * NGX_REGISTRY_META_VALUE];
    ngx_str_t               rest, network, name, text;
    ngx_registry_address_t  a;

    static const char *const  networks[] = {
        "tcp", "tcp4", "tcp6", "reuseport", "http", "ws", "wss", "quic", "kcp",
        "iouring", NULL
    };

    text = rp->leaf;
    network = ngx_registry_plain_cut(&text, '@');

    rest = *value;
    name = ngx_registry_plain_cut(&rest, '=');

    /* a value that holds an address of its own is no query */

    if (!ngx_registry_plain_among(&network, networks)
        || memchr(text.data, ':', text.len) == NULL
        || memchr(name.data, ':', name.len))
    {
        return NGX_DECLINED;
    }

    ngx_registry_parser_begin(rp);
    ngx_registry_address_split(&text, &a);

    a.listener = network;

    ngx_registry_address_offer(rp, &a);

    for (rest = *value; rest.len; /* void */ ) {
        text = ngx_registry_plain_cut(&rest, '&');
        name = ngx_registry_plain_cut(&text, '=');

        ngx_registry_keyed_decode(&text, decoded, sizeof(decoded), ' ');
        ngx_registry_keyed_rpcx_pair(rp, &name, &text);
    }

    return ngx_registry_parser_report(rp);
}


static void
ngx_registry_keyed_rpcx_pair(ngx_registry_parser_t *rp, ngx_str_t *name,
    ngx_str_t *value)
{
    const ngx_registry_state_word_t  *s;

    /* the server rewrites these each time that it renews its entry */

    static const char *const  rates[] = { "calls", "connections", "tps", NULL };

    if (ngx_registry_text_is(name, "state")) {
        s = ngx_registry_state_find(ngx_registry_state_words, value);
        ngx_registry_parser_state(rp, s->state);

    } else if (ngx_registry_text_is(name, "weight")) {

        /* rpcx passes over a weight that it cannot read */

        if (ngx_registry_number_weight(value) >= 0) {
            ngx_registry_parser_weight(rp, value, 1);
        }

    } else if (!ngx_registry_plain_among(name, rates)) {
        ngx_registry_meta_add(&rp->meta, name, value);
    }
}


/* "ADDRESS_CONTEXT" */

static ngx_int_t
ngx_registry_keyed_solr(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    u_char                  decoded[NGX_REGISTRY_META_VALUE];
    ngx_str_t               name, context;
    ngx_registry_address_t  a;

    ngx_registry_address_split(&rp->leaf, &a);

    context = a.port;
    a.port = ngx_registry_plain_cut(&context, '_');

    if (!ngx_registry_plain_digits(&a.port)
        || context.data == a.port.data + a.port.len)
    {
        return NGX_DECLINED;
    }

    /* an election's nodes are named "SESSION-ADDRESS_CONTEXT-n_SEQUENCE" */

    if (!ngx_registry_plain_contains(&rp->key, "live_nodes/")
        && (value->len || ngx_registry_plain_contains(&context, "-n_")))
    {
        return NGX_DECLINED;
    }

    ngx_str_set(&name, "context");
    ngx_registry_keyed_decode(&context, decoded, sizeof(decoded), ' ');
    ngx_registry_meta_add(&rp->meta, &name, &context);

    ngx_registry_parser_begin(rp);
    ngx_registry_address_offer(rp, &a);

    return ngx_registry_parser_report(rp);
}


/* undoes percent-encoding into buf, as far as it fits; "+" becomes plus */

static void
ngx_registry_keyed_decode(ngx_str_t *text, u_char *buf, size_t size,
    u_char plus)
{
    u_char     *p, *last;
    ngx_int_t   byte;

    p = text->data;
    last = p + text->len;

    text->data = buf;

    for (text->len = 0; p < last && text->len < size; text->len++) {
        byte = ngx_registry_text_percent(p, last);

        if (byte >= 0) {
            buf[text->len] = (u_char) byte;
            p += 3;

        } else {
            buf[text->len] = (*p == '+') ? plus : *p;
            p++;
        }
    }
}
