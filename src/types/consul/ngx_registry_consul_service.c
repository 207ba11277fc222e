
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/consul/ngx_registry_consul.h>


/* an "announce" line as Consul's definition of a service */


/* Consul's limits on Meta */
#define NGX_REGISTRY_CONSUL_META_PAIRS  64
#define NGX_REGISTRY_CONSUL_META_KEY    128
#define NGX_REGISTRY_CONSUL_META_VALUE  512


static const char *ngx_registry_consul_misfit(ngx_registry_json_t *fields);


ngx_int_t
ngx_registry_consul_init_line(ngx_log_t *log, ngx_registry_t *registry,
    ngx_registry_line_t *line)
{
    ngx_registry_consul_conf_t  *conf = registry->type_conf;

    u_char                   buf[NGX_REGISTRY_MAX_FIELDS + 128];
    ngx_str_t                text;
    const char              *misfit;
    ngx_registry_json_doc_t  doc;

    if (line->path.len == 0 || ngx_strchr(line->path.data, '/')) {
        return ngx_registry_conf_error(log, &line->place,
                                       "\"announce\" takes the name of a "
                                       "service on Consul, without \"/\"");
    }

    if (conf->datacenter.len) {
        return ngx_registry_conf_error(log, &line->place,
                                       "\"announce\" registers in the agent's "
                                       "own datacenter, and needs a "
                                       "\"registry\" without \"datacenter\"");
    }

    text.data = buf;
    text.len = ngx_snprintf(buf, sizeof(buf), "{\"port\":%d%V}",
                            (int) line->port, &line->fields)
               - buf;

    if (ngx_registry_json_parse(&doc, &text) != NGX_OK) {
        return ngx_registry_conf_error(log, &line->place, "out of memory");
    }

    misfit = ngx_registry_consul_misfit(doc.root);

    ngx_registry_json_free(&doc);

    return misfit ? ngx_registry_conf_error(log, &line->place,
                                            "on Consul, %s", misfit)
                  : NGX_OK;
}


static const char *
ngx_registry_consul_misfit(ngx_registry_json_t *fields)
{
    size_t                i;
    u_char                c;
    ngx_str_t             weight;
    ngx_uint_t            n;
    ngx_registry_json_t  *pair;

    weight = ngx_registry_rest_text(fields, "weight");

    if (weight.len && ngx_atoi(weight.data, weight.len) == NGX_ERROR) {
        return "\"weight=\" must be a whole number";
    }

    pair = ngx_registry_json_first(ngx_registry_json_get(fields, "metadata"));

    for (n = 0; pair; pair = pair->next) {

        for (i = 0; i < pair->name.len; i++) {
            c = ngx_tolower(pair->name.data[i]);

            if ((c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '_'
                && c != '-')
            {
                return "a key of \"meta=\" may have letters, digits, \"_\" "
                       "and \"-\"";
            }
        }

        if (pair->name.len >= sizeof("consul-") - 1
            && ngx_strncmp(pair->name.data, "consul-", sizeof("consul-") - 1)
               == 0)
        {
            return "a key of \"meta=\" cannot start with \"consul-\"";
        }

        if (++n > NGX_REGISTRY_CONSUL_META_PAIRS
            || pair->name.len > NGX_REGISTRY_CONSUL_META_KEY
            || pair->text.len > NGX_REGISTRY_CONSUL_META_VALUE)
        {
            return "\"meta=\" is limited to 64 keys of 128 bytes, with values "
                   "of 512";
        }
    }

    return NULL;
}


/* an agent deregisters a critical service after a minute at the earliest */

ngx_int_t
ngx_registry_consul_write_service(ngx_registry_rest_out_t *out,
    ngx_registry_subject_t *subject, ngx_msec_t ttl)
{
    u_char                   *p, text[160 + NGX_INT64_LEN];
    ngx_str_t                 address, host;
    ngx_registry_buf_t       *b;
    ngx_registry_json_t      *weight;
    ngx_registry_json_doc_t   doc;

    if (ngx_registry_json_parse(&doc, &subject->value) != NGX_OK) {
        return NGX_ERROR;
    }

    b = &out->value;
    address = ngx_registry_rest_text(doc.root, "address");

    for (host = address; host.len && host.data[--host.len] != ':'; ) {
        /* void */
    }

    ngx_registry_buf_literal(b, "{\"ID\":");
    ngx_registry_text_json(b, &subject->name);
    ngx_registry_buf_literal(b, ",\"Name\":");
    ngx_registry_text_json(b, &subject->path);
    ngx_registry_buf_literal(b, ",\"Port\":");
    ngx_registry_buf_append(b, address.data + host.len + 1,
                            address.len - host.len - 1);

    host = ngx_registry_announce_bare(host);

    ngx_registry_buf_literal(b, ",\"Address\":");
    ngx_registry_text_json(b, &host);

    ngx_registry_rest_field(out, "Tags",
                            ngx_registry_json_get(doc.root, "tags"));
    ngx_registry_rest_field(out, "Meta",
                            ngx_registry_json_get(doc.root, "metadata"));

    weight = ngx_registry_json_get(doc.root, "weight");

    if (weight) {
        ngx_registry_buf_literal(b, ",\"Weights\":{\"Warning\":1");
        ngx_registry_rest_field(out, "Passing", weight);
        ngx_registry_buf_literal(b, "}");
    }

    ngx_registry_json_free(&doc);

    p = ngx_snprintf(text, sizeof(text),
                     ",\"Check\":{\"Name\":\"Announced by nginx\","
                     "\"TTL\":\"%Mms\",\"Status\":\"passing\","
                     "\"DeregisterCriticalServiceAfter\":\"1m\"}}", ttl);

    return ngx_registry_buf_append(b, text, p - text);
}
