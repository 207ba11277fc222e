
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_announcer.h>


/* the key, the value and the address of an entry */


static u_char *ngx_registry_post_name(u_char *buf,
    ngx_registry_ledger_t *ledger, ngx_registry_post_t *post);
static void ngx_registry_announcer_resolved(void *data, ngx_registry_ip_t *ips,
    ngx_uint_t n, const char *error);
static ngx_int_t ngx_registry_local_ip(ngx_registry_ip_t *remote,
    in_port_t port, ngx_registry_ip_t *local);
static void ngx_registry_terminate(ngx_str_t *text, u_char *start, u_char *end);


void
ngx_registry_announcer_subject_locked(ngx_registry_announcer_t *ann)
{
    u_char                  *p;
    uint64_t                 incarnation;
    ngx_str_t                host;
    ngx_registry_line_t     *line;
    ngx_registry_post_t     *post;
    ngx_registry_ledger_t   *ledger;
    ngx_registry_subject_t  *subject;

    ledger = ann->round.ledger;
    post = ann->round.post;
    subject = &ann->pub.subject;
    incarnation = ledger->ticket.incarnation;

    subject->election = post->election;
    subject->attempted = post->attempted;
    subject->unwanted = ngx_registry_post_unwanted(post);
    subject->index = post - ledger->posts;

    p = ngx_cpymem(ann->path, post->path, post->path_len);
    ngx_registry_terminate(&subject->path, ann->path, p);

    p = ngx_registry_post_name(ann->name, ledger, post);
    ngx_registry_terminate(&subject->name, ann->name, p);

    p = ngx_snprintf(subject->key_data, NGX_REGISTRY_MAX_POST_KEY, "%V/%V",
                     &subject->path, &subject->name);
    ngx_registry_terminate(&subject->key, subject->key_data, p);

    line = ngx_registry_round_line(&ann->round, post);
    if (line == NULL) {
        return;
    }

    host = line->host;

    if (host.len == 0) {
        host.data = ledger->local.text;
        host.len = ledger->local.len;
    }

    p = ngx_snprintf(ann->value, sizeof(ann->value) - 1,
                     "{\"address\":\"%V:%d\",\"incarnation\":\"%016xL\"%V}",
                     &host, (int) line->port, incarnation, &line->fields);
    ngx_registry_terminate(&subject->value, ann->value, p);
}


u_char *
ngx_registry_publisher_next(ngx_registry_publisher_t *pub, ngx_uint_t *index,
    u_char *name)
{
    ngx_registry_post_t    *post;
    ngx_registry_ledger_t  *ledger;

    ledger = ngx_registry_announcer_of(pub)->round.ledger;

    while (*index < NGX_REGISTRY_POSTS) {
        post = &ledger->posts[(*index)++];

        if (post->serial && post->attempted) {
            return ngx_registry_post_name(name, ledger, post);
        }
    }

    return NULL;
}


static u_char *
ngx_registry_post_name(u_char *buf, ngx_registry_ledger_t *ledger,
    ngx_registry_post_t *post)
{
    return ngx_sprintf(buf, "%016xL-%ui", ledger->ticket.incarnation,
                       post->serial);
}


static void
ngx_registry_terminate(ngx_str_t *text, u_char *start, u_char *end)
{
    text->data = start;
    text->len = end - start;

    *end = '\0';
}


void
ngx_registry_announcer_locate(ngx_registry_announcer_t *ann)
{
    ngx_registry_link_t  *link;

    link = &ann->pub.link;

    ann->lookup = ngx_registry_lookup_start(link->log, &link->server->host,
                                            ngx_registry_announcer_resolved,
                                            ann);
    if (ann->lookup == NULL) {
        ngx_registry_publisher_refused(&ann->pub, "out of memory");
    }
}


static void
ngx_registry_announcer_resolved(void *data, ngx_registry_ip_t *ips,
    ngx_uint_t n, const char *error)
{
    ngx_registry_announcer_t *ann = data;

    u_char                 text[INET6_ADDRSTRLEN], cause[128];
    ngx_str_t              host;
    ngx_uint_t             i;
    ngx_registry_ip_t      ip;
    ngx_registry_reason_e  reason;

    ann->lookup = NULL;

    error = (n == 0 && error) ? error : "there is no route to the server";

    for (i = 0; i < n; i++) {

        if (ngx_registry_local_ip(&ips[i], ann->pub.link.server->port, &ip)
            != NGX_OK)
        {
            continue;
        }

        (void) inet_ntop(ip.version == 4 ? AF_INET : AF_INET6, ip.bytes,
                         (char *) text, sizeof(text));

        ngx_registry_announcer_text(&ann->local,
                                    ip.version == 4 ? "%s" : "[%s]", text);

        host.data = ann->local.text;
        host.len = ann->local.len;

        reason = ngx_registry_announce_check(ann->registry, &host);

        if (reason == NGX_REGISTRY_ADMITTED) {
            ngx_registry_publisher_answer(&ann->pub, NGX_REGISTRY_DONE);
            return;
        }

        *ngx_snprintf(cause, sizeof(cause) - 1, "%V would be excluded as %V",
                      &host, &ngx_registry_reason_names[reason]) = '\0';

        error = (char *) cause;
    }

    ngx_registry_publisher_refused(&ann->pub, error);
}


/* to connect a datagram socket sends nothing, but has the kernel route it */

static ngx_int_t
ngx_registry_local_ip(ngx_registry_ip_t *remote, in_port_t port,
    ngx_registry_ip_t *local)
{
    void            *bytes;
    size_t           size;
    ngx_int_t        rc;
    socklen_t        len;
    ngx_socket_t     s;
    ngx_sockaddr_t   sa;

    ngx_memzero(&sa, sizeof(ngx_sockaddr_t));

    sa.sockaddr.sa_family = AF_INET;
    bytes = &sa.sockaddr_in.sin_addr;
    size = sizeof(struct in_addr);
    len = sizeof(struct sockaddr_in);

    if (remote->version == 6) {
#if (NGX_HAVE_INET6)
        sa.sockaddr.sa_family = AF_INET6;
        bytes = &sa.sockaddr_in6.sin6_addr;
        size = sizeof(struct in6_addr);
        len = sizeof(struct sockaddr_in6);
#else
        return NGX_DECLINED;
#endif
    }

    ngx_memcpy(bytes, remote->bytes, size);
    ngx_inet_set_port(&sa.sockaddr, port);

    s = ngx_socket(sa.sockaddr.sa_family, SOCK_DGRAM, 0);
    if (s == (ngx_socket_t) -1) {
        return NGX_DECLINED;
    }

    rc = (connect(s, &sa.sockaddr, len) == 0
          && getsockname(s, &sa.sockaddr, &len) == 0)
         ? NGX_OK : NGX_DECLINED;

    (void) ngx_close_socket(s);

    ngx_registry_ip_set(local, bytes, size);

    return rc;
}
