
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>
#include <types/nacos/ngx_registry_nacos_grpc_parse.h>


ngx_registry_nacos_name_t
ngx_registry_nacos_split(ngx_str_t path)
{
    u_char                     *p;
    ngx_registry_nacos_name_t   name;

    p = path.len ? memmem(path.data, path.len, "@@", 2) : NULL;

    if (p == NULL) {
        ngx_str_set(&name.group, "DEFAULT_GROUP");
        name.service = path;
        return name;
    }

    name.group.data = path.data;
    name.group.len = p - path.data;

    name.service.data = p + 2;
    name.service.len = path.len - name.group.len - 2;

    return name;
}


ngx_int_t
ngx_registry_nacos_unwrap(ngx_registry_nacos_payload_t *payload,
    ngx_str_t *type, ngx_registry_json_doc_t *doc)
{
    ngx_int_t  rc;
    ngx_str_t  body;

    if (payload->metadata == NULL || payload->body == NULL) {
        return NGX_DECLINED;
    }

    *type = ngx_registry_protobuf_str(&payload->metadata->type);
    body = ngx_registry_protobuf_str(&payload->body->value);

    rc = ngx_registry_json_parse(doc, &body);

    if (rc == NGX_OK && !ngx_registry_rest_is(doc->root, OBJECT)) {
        ngx_registry_json_free(doc);
        return NGX_DECLINED;
    }

    return rc;
}


ngx_int_t
ngx_registry_nacos_result(ngx_registry_json_t *response)
{
    int64_t  code;

    if (ngx_registry_json_is(ngx_registry_json_get(response, "resultCode"),
                             "200"))
    {
        return 0;
    }

    code = 0;

    (void) ngx_registry_json_integer(ngx_registry_json_get(response,
                                                           "errorCode"),
                                     &code);

    return (code > 0 && code <= NGX_MAX_INT32_VALUE) ? (ngx_int_t) code : 500;
}


/* the id of a connection is "time_address_port" */

ngx_str_t
ngx_registry_nacos_client_ip(ngx_registry_json_t *response)
{
    u_char     *first, *last;
    ngx_str_t   id;

    id = ngx_registry_rest_text(response, "connectionId");

    first = id.len ? memchr(id.data, '_', id.len) : NULL;
    last = id.len ? memrchr(id.data, '_', id.len) : NULL;

    if (first == last) {
        id.len = 0;
        return id;
    }

    id.data = first + 1;
    id.len = last - id.data;

    return id;
}


ngx_registry_nacos_name_t
ngx_registry_nacos_subject(ngx_registry_json_t *info)
{
    ngx_str_t                  group;
    ngx_registry_nacos_name_t  name;

    name = ngx_registry_nacos_split(ngx_registry_rest_text(info, "name"));
    group = ngx_registry_rest_text(info, "groupName");

    if (group.len) {
        name.group = group;
    }

    return name;
}


/* r-nacos has no defaults for an instance's numbers and flags */

ngx_int_t
ngx_registry_nacos_write_instance(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_str_t *value)
{
    u_char                   *colon;
    ngx_int_t                 rc;
    ngx_str_t                 ip, port, cluster, weight;
    ngx_registry_json_t      *metadata;
    ngx_registry_json_doc_t   doc;

    rc = ngx_registry_json_parse(&doc, value);
    if (rc != NGX_OK) {
        return rc;
    }

    ip = ngx_registry_rest_text(doc.root, "address");
    colon = ip.len ? memrchr(ip.data, ':', ip.len) : NULL;

    if (colon == NULL) {
        ngx_registry_json_free(&doc);
        return NGX_DECLINED;
    }

    port.data = colon + 1;
    port.len = ip.data + ip.len - port.data;
    ip.len = colon - ip.data;

    metadata = ngx_registry_json_get(doc.root, "metadata");
    cluster = ngx_registry_rest_text(metadata, "clusterName");
    weight = ngx_registry_rest_text(doc.root, "weight");

    if (cluster.len == 0) {
        ngx_str_set(&cluster, "DEFAULT");
    }

    if (weight.len == 0) {
        ngx_str_set(&weight, "1");
    }

    ngx_registry_rest_key(out, "", *path);
    ngx_registry_rest_key(out, "/", cluster);
    ngx_registry_rest_key(out, "/", ip);
    ngx_registry_rest_key(out, ":", port);

    ngx_registry_buf_literal(&out->value, "{\"ip\":");
    ngx_registry_text_json(&out->value, &ip);
    ngx_registry_buf_literal(&out->value, ",\"port\":");
    ngx_registry_buf_append(&out->value, port.data, port.len);
    ngx_registry_buf_literal(&out->value, ",\"weight\":");
    ngx_registry_buf_append(&out->value, weight.data, weight.len);
    ngx_registry_buf_literal(&out->value, ",\"clusterName\":");
    ngx_registry_text_json(&out->value, &cluster);
    ngx_registry_rest_field(out, "metadata", metadata);
    ngx_registry_buf_literal(&out->value, ",\"healthy\":true,\"enabled\":true,"
                                          "\"ephemeral\":true}");

    ngx_registry_json_free(&doc);

    return (out->key.failed || out->value.failed || out->name.failed)
           ? NGX_ERROR : NGX_OK;
}
