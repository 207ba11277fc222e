
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <check/ngx_registry_protocol.h>


static void ngx_registry_probe_udp_parse(ngx_registry_probe_t *probe);


ngx_int_t
ngx_registry_probe_udp(ngx_registry_probe_t *probe)
{
    probe->peer.type = SOCK_DGRAM;
    probe->request = probe->check->send;
    probe->parse = ngx_registry_probe_udp_parse;

    ngx_registry_probe_connect(probe);

    return NGX_OK;
}


/* the first datagram is the reply */

static void
ngx_registry_probe_udp_parse(ngx_registry_probe_t *probe)
{
    ngx_str_t  text;

    if (probe->reply.len == 0) {
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                  probe->request.len
                                  ? "the datagram could not be sent"
                                  : "the reply is empty");
        return;
    }

    text.data = probe->reply.data;
    text.len = probe->reply.len;

    ngx_registry_probe_expect(probe, &text, 1, "reply");
}
