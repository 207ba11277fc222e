
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <check/ngx_registry_protocol.h>


static void ngx_registry_probe_tcp_parse(ngx_registry_probe_t *probe);


ngx_int_t
ngx_registry_probe_tcp(ngx_registry_probe_t *probe)
{
    probe->request = probe->check->send;

    if (probe->check->expect.len) {
        probe->parse = ngx_registry_probe_tcp_parse;
    }

    ngx_registry_probe_connect(probe);

    return NGX_OK;
}


static void
ngx_registry_probe_tcp_parse(ngx_registry_probe_t *probe)
{
    ngx_str_t  text;

    if (probe->reply.len == 0) {
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                  "the connection ended without a reply");
        return;
    }

    text.data = probe->reply.data;
    text.len = probe->reply.len;

    ngx_registry_probe_expect(probe, &text, probe->ended, "reply");
}
