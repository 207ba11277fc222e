
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>
#include <record/ngx_registry_parser.h>
#include <types/eureka/ngx_registry_eureka_parse.h>


/* Eureka's own, in seconds */
#define NGX_REGISTRY_EUREKA_DURATION  90
#define NGX_REGISTRY_EUREKA_INTERVAL  30

/* no sum of a few times overflows */
#define NGX_REGISTRY_EUREKA_MAX_TIME  ((int64_t) 1 << 50)


static ngx_registry_eureka_status_e ngx_registry_eureka_status(
    ngx_registry_json_t *instance);
static int64_t ngx_registry_eureka_number(ngx_registry_json_t *object,
    const char *name, int64_t otherwise);
static void ngx_registry_eureka_key(ngx_registry_rest_out_t *out,
    ngx_str_t *path, ngx_registry_json_t *instance,
    ngx_registry_eureka_facts_t *facts);
static void ngx_registry_eureka_ports(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *instance);
static ngx_registry_json_t *ngx_registry_eureka_port(
    ngx_registry_json_t *instance, const char *name, ngx_int_t enabled);
static void ngx_registry_eureka_metadata(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *instance);
static void ngx_registry_eureka_write_address(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *line);
static void ngx_registry_eureka_write_text(ngx_registry_rest_out_t *out,
    const char *name, ngx_str_t text);


const char *const  ngx_registry_eureka_statuses[] = {
    "DOWN", "OUT_OF_SERVICE", "STARTING", "UNKNOWN", "UP"
};


ngx_int_t
ngx_registry_eureka_read_instance(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_uint_t named, ngx_registry_json_t *instance,
    ngx_registry_eureka_facts_t *facts)
{
    ngx_str_t             weight;
    ngx_registry_item_t   item;
    ngx_registry_json_t  *host, *action;

    facts->status = ngx_registry_eureka_status(instance);
    facts->updated = ngx_registry_eureka_number(instance,
                                                "lastUpdatedTimestamp", 0);
    facts->since = ngx_registry_eureka_number(
                                   ngx_registry_json_get(instance, "leaseInfo"),
                                   "serviceUpTimestamp", 0);

    action = ngx_registry_json_get(instance, "actionType");
    facts->deleted = ngx_registry_json_is(action, "DELETED");

    ngx_registry_eureka_read_lease(instance, &facts->lease);
    ngx_registry_eureka_key(out, path, instance, facts);

    host = ngx_registry_json_get(instance, "ipAddr");

    if (named || ngx_registry_json_text(host).len == 0) {
        host = ngx_registry_json_get(instance, "hostName");
    }

    ngx_registry_buf_literal(&out->value, "{");
    ngx_registry_rest_field(out, "host", host);
    ngx_registry_eureka_ports(out, instance);

    /* metadata is free text, so a weight that is none sets nothing */

    weight = ngx_registry_rest_text(ngx_registry_json_get(instance, "metadata"),
                                    "weight");

    if (weight.len && ngx_registry_number_weight(&weight) >= 0) {
        ngx_registry_eureka_write_text(out, "weight", weight);
    }

    ngx_registry_rest_state(out, facts->status == NGX_REGISTRY_EUREKA_UP
                                 ? NGX_REGISTRY_UP : NGX_REGISTRY_DOWN);
    ngx_registry_eureka_metadata(out, instance);
    ngx_registry_buf_literal(&out->value, "}");

    ngx_memzero(&item, sizeof(ngx_registry_item_t));

    return ngx_registry_rest_emit(out, &item);
}


/* the server has applied any override, which yields to "DOWN" and "STARTING" */

static ngx_registry_eureka_status_e
ngx_registry_eureka_status(ngx_registry_json_t *instance)
{
    ngx_str_t   text;
    ngx_uint_t  i;

    text = ngx_registry_rest_text(instance, "status");

    for (i = 0; i < NGX_REGISTRY_EUREKA_STATUSES; i++) {
        if (ngx_registry_text_is(&text, ngx_registry_eureka_statuses[i])) {
            return (ngx_registry_eureka_status_e) i;
        }
    }

    return NGX_REGISTRY_EUREKA_UNKNOWN;
}


/*
 * Eureka dates a renewal one lease ahead, though not a registration, and lets
 * the lease end one more after that date.  A peer may be a heartbeat behind.
 */

void
ngx_registry_eureka_read_lease(ngx_registry_json_t *instance,
    ngx_registry_eureka_lease_t *lease)
{
    int64_t               registered, renewed;
    ngx_registry_json_t  *info;

    ngx_memzero(lease, sizeof(ngx_registry_eureka_lease_t));

    info = ngx_registry_json_get(instance, "leaseInfo");

    registered = ngx_registry_eureka_number(info, "registrationTimestamp", 0);
    renewed = ngx_registry_eureka_number(info, "lastRenewalTimestamp", 0);

    if (renewed == 0) {
        return;
    }

    lease->duration = 1000 * ngx_registry_eureka_number(info, "durationInSecs",
                                                 NGX_REGISTRY_EUREKA_DURATION);
    lease->interval = 1000 * ngx_registry_eureka_number(info,
                       "renewalIntervalInSecs", NGX_REGISTRY_EUREKA_INTERVAL);
    lease->interval = ngx_min(lease->interval, lease->duration);

    lease->heard = ngx_max(registered, renewed - lease->duration);
    lease->deadline = renewed + lease->duration + lease->interval;
}


static int64_t
ngx_registry_eureka_number(ngx_registry_json_t *object, const char *name,
    int64_t otherwise)
{
    int64_t  n;

    n = 0;

    (void) ngx_registry_json_integer(ngx_registry_json_get(object, name), &n);

    return (n > 0 && n < NGX_REGISTRY_EUREKA_MAX_TIME) ? n : otherwise;
}


/* the id is the one that the server goes by, which old clients do not send */

static void
ngx_registry_eureka_key(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_registry_json_t *instance, ngx_registry_eureka_facts_t *facts)
{
    ngx_str_t  id;

    if (path->data[0] == '/') {
        ngx_registry_rest_key(out, "/",
                              ngx_registry_rest_text(instance, "app"));
        ngx_registry_eureka_fold(&out->key, 0, 0);

    } else {
        ngx_registry_rest_key(out, "", *path);
    }

    facts->name_len = out->key.len;

    id = ngx_registry_rest_text(instance, "instanceId");

    if (id.len == 0) {
        id = ngx_registry_json_text(ngx_registry_json_path(instance,
                                        "dataCenterInfo.metadata.instance-id"));
    }

    if (id.len == 0) {
        id = ngx_registry_rest_text(instance, "hostName");
    }

    ngx_registry_rest_key(out, "/", id);
}


static void
ngx_registry_eureka_ports(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *instance)
{
    ngx_registry_json_t  *plain, *secure;

    plain = ngx_registry_eureka_port(instance, "port", 1);
    secure = ngx_registry_eureka_port(instance, "securePort", 0);

    if (plain == NULL && secure == NULL) {
        return;
    }

    ngx_registry_rest_field(out, "port", plain ? plain : secure);

    ngx_registry_rest_name(out, "ports", NULL);
    ngx_registry_buf_literal(&out->value, "{");
    ngx_registry_rest_field(out, "http", plain);
    ngx_registry_rest_field(out, "https", secure);
    ngx_registry_buf_literal(&out->value, "}");
}


/* a port that is off still has a number */

static ngx_registry_json_t *
ngx_registry_eureka_port(ngx_registry_json_t *instance, const char *name,
    ngx_int_t enabled)
{
    ngx_registry_json_t  *port;

    port = ngx_registry_json_get(instance, name);

    if (!ngx_registry_json_flag(ngx_registry_json_get(port, "@enabled"),
                                enabled))
    {
        return NULL;
    }

    return ngx_registry_rest_is(port, OBJECT) ? ngx_registry_json_get(port, "$")
                                              : port;
}


static void
ngx_registry_eureka_metadata(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *instance)
{
    ngx_registry_json_t  *metadata, *node;

    metadata = ngx_registry_json_get(instance, "metadata");

    ngx_registry_rest_name(out, "metadata", NULL);
    ngx_registry_buf_literal(&out->value, "{");

    ngx_registry_rest_field(out, "eureka.status",
                            ngx_registry_json_get(instance, "status"));
    ngx_registry_rest_field(out, "eureka.hostName",
                            ngx_registry_json_get(instance, "hostName"));
    ngx_registry_rest_field(out, "eureka.vipAddress",
                            ngx_registry_json_get(instance, "vipAddress"));

    if (ngx_registry_json_get(metadata, "zone") == NULL) {
        ngx_registry_rest_field(out, "zone",
                                ngx_registry_json_path(instance,
                                  "dataCenterInfo.metadata.availability-zone"));
    }

    for (node = ngx_registry_json_first(metadata); node; node = node->next) {
        if (node->name.len && !ngx_registry_text_is(&node->name, "@class")) {
            ngx_registry_rest_name(out, "", &node->name);
            ngx_registry_json_write(&out->value, node);
        }
    }

    ngx_registry_buf_literal(&out->value, "}");
}


ngx_int_t
ngx_registry_eureka_write_instance(ngx_registry_rest_out_t *out,
    ngx_str_t *application, ngx_str_t *id, ngx_str_t *value,
    ngx_uint_t duration, ngx_uint_t interval)
{
    char                     lease[64 + 2 * NGX_INT64_LEN];
    ngx_str_t                name, weight;
    ngx_registry_json_doc_t  doc;

    if (ngx_registry_json_parse(&doc, value) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_registry_buf_append(&out->key, application->data, application->len);
    ngx_registry_eureka_fold(&out->key, 0, 1);

    name.data = out->key.data;
    name.len = out->key.len;

    ngx_registry_buf_literal(&out->value, "{\"instance\":{");
    ngx_registry_eureka_write_text(out, "instanceId", *id);
    ngx_registry_eureka_write_text(out, "app", name);

    /* Spring looks a service up by this, and not by the application */

    ngx_registry_eureka_write_text(out, "vipAddress", *application);
    ngx_registry_eureka_write_text(out, "secureVipAddress", *application);

    ngx_registry_eureka_write_address(out, doc.root);

    (void) snprintf(lease, sizeof(lease),
                    "{\"durationInSecs\":%lu,\"renewalIntervalInSecs\":%lu}",
                    (unsigned long) duration, (unsigned long) interval);

    ngx_registry_rest_name(out, "leaseInfo", NULL);
    ngx_registry_buf_append(&out->value, lease, ngx_strlen(lease));

    ngx_registry_buf_literal(&out->value,
        ",\"status\":\"UP\",\"dataCenterInfo\":{\"@class\":"
        "\"com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo\","
        "\"name\":\"MyOwn\"},\"metadata\":{");

    ngx_registry_rest_fields(out, "",
                             ngx_registry_json_get(doc.root, "metadata"));

    weight = ngx_registry_rest_text(doc.root, "weight");

    if (weight.len) {
        ngx_registry_eureka_write_text(out, "weight", weight);
    }

    ngx_registry_buf_literal(&out->value, "}}}");
    ngx_registry_json_free(&doc);

    return (out->key.failed || out->value.failed || out->name.failed)
           ? NGX_ERROR : NGX_OK;
}


/* Spring puts the host name in a URL as it is, so that keeps its brackets */

static void
ngx_registry_eureka_write_address(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *line)
{
    ngx_str_t   host, port;
    ngx_uint_t  secure;

    host = ngx_registry_rest_text(line, "address");

    for (port.len = 0; host.len && host.data[--host.len] != ':'; port.len++) {
        /* void */
    }

    port.data = host.data + host.len + 1;

    ngx_registry_eureka_write_text(out, "hostName", host);

    if (host.len > 2 && host.data[0] == '[') {
        host.data++;
        host.len -= 2;
    }

    ngx_registry_eureka_write_text(out, "ipAddr", host);

    secure = ngx_registry_json_flag(ngx_registry_json_path(line,
                                                         "metadata.secure"), 0);

    ngx_registry_rest_name(out, secure ? "securePort" : "port", NULL);
    ngx_registry_buf_literal(&out->value, "{\"@enabled\":\"true\",\"$\":");
    ngx_registry_buf_append(&out->value, port.data, port.len);
    ngx_registry_buf_literal(&out->value, "}");

    ngx_registry_rest_name(out, secure ? "port" : "securePort", NULL);
    ngx_registry_buf_literal(&out->value, "{\"@enabled\":\"false\",\"$\":0}");
}


static void
ngx_registry_eureka_write_text(ngx_registry_rest_out_t *out, const char *name,
    ngx_str_t text)
{
    ngx_registry_rest_name(out, name, NULL);
    ngx_registry_text_json(&out->value, &text);
}


void
ngx_registry_eureka_fold(ngx_registry_buf_t *b, size_t from, ngx_uint_t upper)
{
    size_t  i;

    for (i = from; i < b->len; i++) {
        b->data[i] = upper ? ngx_toupper(b->data[i]) : ngx_tolower(b->data[i]);
    }
}
