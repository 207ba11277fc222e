
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <check/ngx_registry_protocol.h>
#include <net/ngx_registry_io.h>


#define NGX_REGISTRY_PROBE_POOL   4096

/* of "expect=", in a cause */
#define NGX_REGISTRY_PROBE_QUOTE  100


typedef ngx_int_t (*ngx_registry_protocol_pt)(ngx_registry_probe_t *probe);


static void ngx_registry_probe_address(ngx_registry_probe_t *probe,
    ngx_registry_target_t *target);
static ngx_int_t ngx_registry_probe_names(ngx_registry_probe_t *probe,
    ngx_registry_target_t *target);
static void ngx_registry_probe_end(ngx_event_t *ev);


/* by the type of the check */

static const ngx_registry_protocol_pt  ngx_registry_probe_protocols[] = {
    ngx_registry_probe_tcp,
    ngx_registry_probe_udp,
    ngx_registry_probe_http,
    ngx_registry_probe_grpc
};


ngx_registry_probe_t *
ngx_registry_probe_start(ngx_registry_check_t *check,
    ngx_registry_target_t *target, ngx_registry_probe_pt handler, void *data)
{
    ngx_pool_t            *pool;
    ngx_registry_probe_t  *probe;

    probe = ngx_calloc(sizeof(ngx_registry_probe_t), ngx_cycle->log);
    if (probe == NULL) {
        return NULL;
    }

    pool = ngx_create_pool(NGX_REGISTRY_PROBE_POOL, ngx_cycle->log);
    if (pool == NULL) {
        ngx_free(probe);
        return NULL;
    }

    probe->check = check;
    probe->handler = handler;
    probe->data = data;
    probe->pool = pool;
    probe->log = *ngx_cycle->log;
    probe->log.log_level = NGX_LOG_EMERG;

    ngx_registry_timer_init(&probe->end, ngx_registry_probe_end, probe,
                            ngx_cycle->log);
    ngx_registry_probe_address(probe, target);

    ngx_registry_buf_init(&probe->reply, NGX_REGISTRY_PROBE_REPLY);
    ngx_registry_timer_set(&probe->end, check->timeout);

    if (ngx_registry_probe_names(probe, target) != NGX_OK
        || ngx_registry_probe_protocols[check->type](probe) != NGX_OK)
    {
        ngx_registry_probe_cancel(probe);
        return NULL;
    }

    return probe;
}


static void
ngx_registry_probe_address(ngx_registry_probe_t *probe,
    ngx_registry_target_t *target)
{
    ngx_sockaddr_t  *sa;

    sa = &probe->sockaddr;

    if (target->ip.version == 4) {
        sa->sockaddr_in.sin_family = AF_INET;
        ngx_memcpy(&sa->sockaddr_in.sin_addr, target->ip.bytes, 4);
        probe->peer.socklen = sizeof(struct sockaddr_in);

#if (NGX_HAVE_INET6)
    } else {
        sa->sockaddr_in6.sin6_family = AF_INET6;
        ngx_memcpy(&sa->sockaddr_in6.sin6_addr, target->ip.bytes, 16);
        probe->peer.socklen = sizeof(struct sockaddr_in6);
#endif
    }

    ngx_inet_set_port(&sa->sockaddr, probe->check->port ? probe->check->port
                                                        : target->port);

    probe->peer.sockaddr = &sa->sockaddr;
    probe->peer.name = &probe->authority;
    probe->peer.get = ngx_event_get_peer;
    probe->peer.log = &probe->log;
}


static ngx_int_t
ngx_registry_probe_names(ngx_registry_probe_t *probe,
    ngx_registry_target_t *target)
{
    u_char                *p, *end;
    ngx_str_t              name;
    ngx_registry_ip_t      ip;
    ngx_registry_check_t  *check;

    check = probe->check;

    p = ngx_pnalloc(probe->pool, 2 * NGX_REGISTRY_ADDRESS_LEN);
    if (p == NULL) {
        return NGX_ERROR;
    }

    name = check->ssl_name.len ? check->ssl_name
                               : check->host.len ? check->host : target->host;

    /* "host=" may have a port and brackets, which no certificate has */

    if ((check->tls.verify || check->type == NGX_REGISTRY_CHECK_GRPC)
        && ngx_registry_ip_parse(&name, &ip) != NGX_OK)
    {
        end = ngx_strlchr(name.data, name.data + name.len,
                          name.data[0] == '[' ? ']' : ':');
        if (end) {
            name.data += (name.data[0] == '[');
            name.len = end - name.data;
        }
    }

    probe->numeric = (ngx_registry_ip_parse(&name, &ip) == NGX_OK);
    probe->name.data = p;
    probe->name.len = name.len;

    p = ngx_sprintf(p, "%V%Z", &name);

    if (check->host.len) {
        probe->authority = check->host;
        return NGX_OK;
    }

    end = ngx_sprintf(p, (!target->named && target->ip.version == 6)
                         ? "[%V]:%d" : "%V:%d",
                      &target->host,
                      (int) ngx_inet_get_port(probe->peer.sockaddr));

    probe->authority.data = p;
    probe->authority.len = end - p;

    return NGX_OK;
}


void
ngx_registry_probe_expect(ngx_registry_probe_t *probe, ngx_str_t *text,
    ngx_uint_t whole, const char *what)
{
    size_t                 regex;
    ngx_int_t              rc;
    ngx_registry_check_t  *check;

    check = probe->check;
    regex = (check->expected.len == 0);
    rc = -1;

    if (!regex && memmem(text->data, text->len, check->expected.data,
                         check->expected.len))
    {
        rc = 0;
    }

#if (NGX_PCRE)

    if (regex) {
        rc = ngx_regex_exec(check->regex, text, NULL, 0);

        if (rc < 0 && rc != NGX_REGEX_NO_MATCHED) {
            ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                      "the regular expression gave up on the "
                                      "%s, with error %i", what, rc);
        }
    }

#endif

    if (rc >= 0) {
        ngx_registry_probe_decide(probe, NGX_OK, 0, "");

    } else if (whole) {
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0, "no %s%*s in the %s",
                                  regex ? "match of " : "",
                                  ngx_min(check->expect.len - regex,
                                          (size_t) NGX_REGISTRY_PROBE_QUOTE),
                                  check->expect.data + regex, what);
    }
}


void ngx_cdecl
ngx_registry_probe_decide(ngx_registry_probe_t *probe, ngx_int_t result,
    ngx_err_t err, const char *fmt, ...)
{
    u_char     *p, *last;
    va_list     args;
    ngx_str_t   raw;
    u_char      buf[2 * NGX_REGISTRY_MAX_CAUSE];

    if (probe->decided) {
        return;
    }

    last = buf + sizeof(buf);

    va_start(args, fmt);
    p = ngx_vslprintf(buf, last, fmt, args);
    va_end(args);

    if (err) {
        p = ngx_log_errno(p, last, err);
    }

    raw.data = buf;
    raw.len = p - buf;

    /* a gRPC server has words of its own in it */

    p = ngx_registry_text_clean(probe->text, sizeof(probe->text), &raw);

    probe->decided = 1;
    probe->result = result;
    probe->cause.data = probe->text;
    probe->cause.len = p - probe->text;
}


static void
ngx_registry_probe_end(ngx_event_t *ev)
{
    ngx_registry_probe_t *probe = ev->data;

    if (!probe->decided && probe->received) {
        probe->ended = 1;
        probe->late = 1;
        probe->parse(probe);
    }

    ngx_registry_probe_decide(probe, NGX_DECLINED, 0, "no answer within %M ms",
                              probe->check->timeout);

    probe->handler(probe->data, probe->result, &probe->cause);

    ngx_registry_probe_cancel(probe);
}


void
ngx_registry_probe_cancel(ngx_registry_probe_t *probe)
{
    ngx_registry_probe_disconnect(probe);

    ngx_registry_timer_stop(&probe->end);
    ngx_registry_buf_free(&probe->reply);
    ngx_destroy_pool(probe->pool);
    ngx_free(probe);
}
