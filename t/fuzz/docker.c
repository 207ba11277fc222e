
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/docker/ngx_registry_docker_parse.h>


/*
 * Whatever an engine says, an id is safe in a URI, a signal is in range, a key
 * lies below its path, and a container makes a record of exactly one member.
 */


#define require(condition)  if (!(condition)) { abort(); }


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


static ngx_str_t  host = ngx_string("192.0.2.1");

static ngx_str_t  paths[] = {
    ngx_string("shop/web"), ngx_string("shop"), ngx_string("/")
};

static ngx_str_t  endpoints[] = {
    ngx_string(""), ngx_string("published"), ngx_string("80")
};


static void
check_mention(ngx_registry_docker_mention_t *m)
{
    size_t                       i;
    ngx_str_t                    key;
    ngx_registry_rest_out_t      out;
    ngx_registry_docker_name_t  *name;

    require(m->signal <= NGX_REGISTRY_DOCKER_SIGRTMAX);

    for (i = 0; i < m->id.len; i++) {
        require(isxdigit(m->id.data[i]));
    }

    for (i = 0; i < sizeof(paths) / sizeof(paths[0]); i++) {

        name = ngx_registry_docker_match(&paths[i], i > 0, m->names);
        if (name == NULL) {
            continue;
        }

        ngx_registry_rest_out_init(&out, NULL, NULL);
        ngx_registry_docker_key(&out, &paths[i], i > 0, name, &m->id);

        key.data = out.key.data;
        key.len = out.key.len;

        require(ngx_registry_path_service(&paths[i], &key).len > 0);

        ngx_registry_rest_out_free(&out);
    }
}


static ngx_int_t
on_member(void *data, ngx_registry_endpoint_t *endpoint)
{
    ++*(ngx_uint_t *) data;

    return NGX_OK;
}


static ngx_int_t
on_item(void *data, ngx_registry_item_t *item)
{
    size_t                      i;
    ngx_uint_t                  members;
    ngx_registry_json_doc_t     doc;
    ngx_registry_record_conf_t  conf;

    if (item->too_large) {
        return NGX_OK;
    }

    require(ngx_registry_json_parse(&doc, &item->value) == NGX_OK);

    ngx_registry_json_free(&doc);
    ngx_memzero(&conf, sizeof(conf));

    for (i = 0; i < sizeof(endpoints) / sizeof(endpoints[0]); i++) {
        conf.endpoint = endpoints[i];
        members = 0;

        require(ngx_registry_record_parse(&conf, &item->key, &item->value,
                                          on_member, &members)
                == NGX_OK);
        require(members == 1);
    }

    return NGX_OK;
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ngx_str_t                      text;
    ngx_registry_item_t            item;
    ngx_registry_json_doc_t        doc;
    ngx_registry_rest_out_t        out;
    ngx_registry_docker_run_t      run;
    ngx_registry_docker_mention_t  m;

    text.data = (u_char *) data;
    text.len = size;

    if (ngx_registry_json_parse(&doc, &text) != NGX_OK) {
        return 0;
    }

    if (ngx_registry_docker_read_summary(doc.root, &m) == NGX_OK) {
        require(m.digest != 0);
        check_mention(&m);
    }

    if (ngx_registry_docker_read_event(doc.root, &m) == NGX_OK) {
        check_mention(&m);
    }

    if (ngx_registry_docker_read_run(doc.root, &run) == NGX_OK) {
        require(run.stop_signal >= 1
                && run.stop_signal <= NGX_REGISTRY_DOCKER_SIGRTMAX);

        ngx_memzero(&item, sizeof(item));
        ngx_registry_rest_out_init(&out, on_item, NULL);

        ngx_registry_rest_key(&out, "", paths[0]);
        ngx_registry_docker_record(&out, doc.root, &host);
        ngx_registry_rest_state(&out, run.state);
        ngx_registry_buf_literal(&out.value, "}");

        require(ngx_registry_rest_emit(&out, &item) == NGX_OK);

        ngx_registry_rest_out_free(&out);
    }

    ngx_registry_json_free(&doc);

    return 0;
}
