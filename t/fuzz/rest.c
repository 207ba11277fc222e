
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/consul/ngx_registry_consul_parse.h>
#include <types/kubernetes/ngx_registry_kubernetes_parse.h>
#include <types/kubernetes/ngx_registry_kubernetes_reader.h>
#include <types/nacos/ngx_registry_nacos_parse.h>


/* whatever Nacos, Consul or Kubernetes says, an item's value is an object */


#define require(condition)  if (!(condition)) { abort(); }


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


static ngx_str_t  path = ngx_string("path");
static ngx_str_t  folder = ngx_string("/path");


static ngx_int_t
on_item(void *data, ngx_registry_item_t *item)
{
    ngx_int_t                rc;
    ngx_registry_json_doc_t  doc;

    require(item->key.len > path.len && item->key.data[path.len] == '/');

    if (item->too_large) {
        return NGX_OK;
    }

    rc = ngx_registry_json_parse(&doc, &item->value);

    require(rc == NGX_OK && doc.root->type == NGX_REGISTRY_JSON_OBJECT);

    ngx_registry_json_free(&doc);

    return NGX_OK;
}


/* a value of Consul's KV is any bytes */

static ngx_int_t
on_pair(void *data, ngx_registry_item_t *item)
{
    require(ngx_registry_path_covers(&folder, &item->key));

    return NGX_OK;
}


static const char *
on_document(void *data, ngx_registry_kubernetes_doc_t *doc)
{
    require(ngx_registry_json_write(data, doc->root) == NGX_OK);

    return NULL;
}


static void
read_in_pieces(ngx_registry_buf_t *documents, ngx_str_t *text, size_t step)
{
    size_t                            done;
    ngx_str_t                         piece;
    ngx_registry_kubernetes_reader_t  reader;

    ngx_memzero(&reader, sizeof(reader));
    ngx_registry_buf_init(documents, NGX_MAX_INT32_VALUE);
    ngx_registry_kubernetes_reader_start(&reader, on_document, documents);

    for (done = 0; done < text->len; done += piece.len) {
        piece.data = text->data + done;
        piece.len = ngx_min(step, text->len - done);

        if (ngx_registry_kubernetes_reader_feed(&reader, &piece) != NULL) {
            break;
        }
    }

    ngx_registry_kubernetes_reader_free(&reader);
}


/* Kubernetes' documents do not depend on how the reply arrives */

static void
read_stream(ngx_str_t *text)
{
    ngx_registry_buf_t  whole, bytes;

    read_in_pieces(&whole, text, text->len);
    read_in_pieces(&bytes, text, 1);

    require(whole.len == bytes.len);
    require(whole.len == 0 || memcmp(whole.data, bytes.data, whole.len) == 0);

    ngx_registry_buf_free(&whole);
    ngx_registry_buf_free(&bytes);
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ngx_str_t                    text;
    ngx_registry_json_doc_t      doc;
    ngx_registry_rest_out_t      out;
    ngx_registry_nacos_health_t  health;

    text.data = (u_char *) data;
    text.len = size;

    read_stream(&text);

    if (ngx_registry_json_parse(&doc, &text) != NGX_OK) {
        return 0;
    }

    ngx_memzero(&health, sizeof(health));
    ngx_registry_rest_out_init(&out, on_item, NULL);

    ngx_registry_nacos_read_statuses(doc.root, &health);

    require(ngx_registry_nacos_read(&out, &path, doc.root, &health)
            != NGX_ERROR);
    require(ngx_registry_consul_read_health(&out, &path, doc.root)
            != NGX_ERROR);
    require(ngx_registry_kubernetes_read(&out, &path, doc.root) != NGX_ERROR);

    ngx_registry_rest_out_free(&out);
    ngx_registry_rest_out_init(&out, on_pair, NULL);

    require(ngx_registry_consul_read_kv(&out, &folder, doc.root) != NGX_ERROR);

    ngx_registry_rest_out_free(&out);
    ngx_registry_buf_free(&health.unhealthy);
    ngx_registry_json_free(&doc);

    return 0;
}
