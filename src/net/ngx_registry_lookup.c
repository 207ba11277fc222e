
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_buf.h>
#include <net/ngx_registry_exchange.h>
#include <net/ngx_registry_lookup.h>

/* what replaces the deprecated functions is missing from c-ares 1.18 */
#define CARES_NO_DEPRECATED

#include <ares.h>


/* lookups at once, in each of a resolver's two queues */
#define NGX_REGISTRY_DNS_COMMON    128
#define NGX_REGISTRY_DNS_RESERVED  1024

#define NGX_REGISTRY_DNS_TIMEOUT   1000
#define NGX_REGISTRY_DNS_TRIES     2
#define NGX_REGISTRY_DNS_ANSWERS   1024

#define NGX_REGISTRY_DNS_CLASS_IN  1
#define NGX_REGISTRY_DNS_DATAGRAM  1232
#define NGX_REGISTRY_DNS_REPLY     65535

/* the library may be newer than its header; an older one ignores the bit */
#ifndef ARES_OPT_QUERY_CACHE
#define ARES_OPT_QUERY_CACHE       (1 << 21)
#endif


/* such a library finds qcache_max_ttl among the zeroes after the options */

typedef union {
    struct ares_options       options;
    u_char                    room[sizeof(struct ares_options) + 64];
} ngx_registry_resolver_options_t;


struct ngx_registry_resolver_s {
    ares_channel              channel;
    ngx_addr_t               *server;      /* if it takes questions */
    ngx_log_t                *log;
    ngx_queue_t               sockets;
    ngx_registry_fair_t       queues[2];   /* the second: names that fail */
    ngx_event_t               event;
};


typedef struct {
    ngx_registry_io_t         io;
    ngx_queue_t               queue;
    ngx_socket_t              fd;
} ngx_registry_resolver_socket_t;


struct ngx_registry_lookup_s {
    ngx_registry_resolver_t  *resolver;
    ngx_registry_lookup_pt    handler;     /* NULL once it is cancelled */
    void                     *data;

    ngx_registry_task_t       task;
    ngx_event_t               event;

    ngx_registry_reply_pt     replied;     /* a question's handler */
    int                       type;        /* 0 unless it is a question */
    ngx_uint_t                tcp;         /* unsigned  tcp:1; */

    ngx_registry_buf_t        answer;      /* addresses, or a reply */
    time_t                    ttl;
    const char               *error;

    u_char                    host[NGX_REGISTRY_MAX_HOST + 1];
};


static ngx_registry_resolver_t *ngx_registry_resolver_open(int flags,
    ngx_log_t *log);
static void ngx_registry_resolver_close(ngx_registry_resolver_t *resolver);
static ngx_int_t ngx_registry_resolver_servers(
    ngx_registry_resolver_t *resolver, ngx_array_t *servers);
static ngx_registry_lookup_t *ngx_registry_lookup_create(
    ngx_registry_resolver_t *resolver, ngx_str_t *host,
    ngx_registry_lookup_pt handler, void *data);
static void ngx_registry_lookup_send(ngx_registry_lookup_t *lookup);
static void ngx_registry_lookup_send_tcp(ngx_registry_lookup_t *lookup);
static void ngx_registry_resolver_run(ngx_event_t *ev);
static void ngx_registry_resolver_socket(void *data, ares_socket_t fd,
    int readable, int writable);
static void ngx_registry_resolver_ready(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready);
static void ngx_registry_lookup_answered(void *data, int status, int timeouts,
    struct ares_addrinfo *result);
static void ngx_registry_lookup_take(ngx_registry_lookup_t *lookup,
    struct ares_addrinfo *result);
static void ngx_registry_lookup_deliver(ngx_event_t *ev);
static void ngx_registry_lookup_replied(void *data, int status, int timeouts,
    u_char *reply, int len);
static void ngx_registry_lookup_exchanged(void *data, ngx_str_t *reply,
    const char *error);
static void ngx_registry_lookup_deliver_reply(ngx_event_t *ev);
static int ngx_libc_cdecl ngx_registry_lookup_compare(const void *a,
    const void *b);
static void ngx_registry_lookup_free(ngx_registry_lookup_t *lookup);


static ngx_registry_resolver_t  *ngx_registry_system_resolver;


ngx_registry_resolver_t *
ngx_registry_resolver_create(ngx_array_t *servers, ngx_log_t *log)
{
    ngx_uint_t                own;
    ngx_registry_resolver_t  *resolver;

    own = (servers && servers->nelts);

    if (!own && ngx_registry_system_resolver) {
        return ngx_registry_system_resolver;
    }

    resolver = ngx_registry_resolver_open(0, log);
    if (resolver == NULL) {
        return NULL;
    }

    if (!own) {
        ngx_registry_system_resolver = resolver;

    } else if (ngx_registry_resolver_servers(resolver, servers) != NGX_OK) {
        ngx_registry_resolver_close(resolver);
        return NULL;
    }

    return resolver;
}


ngx_registry_resolver_t *
ngx_registry_resolver_of(ngx_array_t *servers, ngx_uint_t index, ngx_log_t *log)
{
    ngx_array_t               one;
    ngx_registry_resolver_t  *resolver;

    resolver = ngx_registry_resolver_open(ARES_FLAG_NOCHECKRESP | ARES_FLAG_EDNS
                                          | ARES_FLAG_IGNTC, log);
    if (resolver == NULL) {
        return NULL;
    }

    resolver->server = (ngx_addr_t *) servers->elts + index;

    one.elts = resolver->server;
    one.nelts = 1;

    if (ngx_registry_resolver_servers(resolver, &one) != NGX_OK) {
        ngx_registry_resolver_close(resolver);
        return NULL;
    }

    return resolver;
}


/* without flags, the library's defaults apply */

static ngx_registry_resolver_t *
ngx_registry_resolver_open(int flags, ngx_log_t *log)
{
    int                               rc;
    ngx_uint_t                        i;
    ngx_registry_resolver_t          *resolver;
    ngx_registry_resolver_options_t   u;

    resolver = ngx_calloc(sizeof(ngx_registry_resolver_t), log);
    if (resolver == NULL) {
        return NULL;
    }

    resolver->log = log;

    for (i = 0; i < 2; i++) {
        ngx_registry_fair_init(&resolver->queues[i], NGX_REGISTRY_DNS_COMMON,
                               NGX_REGISTRY_DNS_RESERVED);
    }

    ngx_queue_init(&resolver->sockets);
    ngx_registry_timer_init(&resolver->event, ngx_registry_resolver_run,
                            resolver, log);

    ngx_memzero(&u, sizeof(ngx_registry_resolver_options_t));

    u.options.flags = flags;
    u.options.ednspsz = NGX_REGISTRY_DNS_DATAGRAM;
    u.options.timeout = NGX_REGISTRY_DNS_TIMEOUT;
    u.options.tries = NGX_REGISTRY_DNS_TRIES;
    u.options.sock_state_cb = ngx_registry_resolver_socket;
    u.options.sock_state_cb_data = resolver;

    /*
     * From 1.31, c-ares keeps an empty answer for an hour, unless it is given
     * a qcache_max_ttl of 0.
     */

    rc = ares_init_options(&resolver->channel, &u.options,
                           ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES
                           | ARES_OPT_SOCK_STATE_CB | ARES_OPT_QUERY_CACHE
                           | (flags ? ARES_OPT_FLAGS | ARES_OPT_EDNSPSZ : 0));

    if (rc != ARES_SUCCESS) {
        ngx_log_error(NGX_LOG_ERR, log, 0, "ares_init_options() failed: %s",
                      ares_strerror(rc));
        ngx_free(resolver);
        return NULL;
    }

    return resolver;
}


/* for one that has not been used */

static void
ngx_registry_resolver_close(ngx_registry_resolver_t *resolver)
{
    ares_destroy(resolver->channel);
    ngx_free(resolver);
}


static ngx_int_t
ngx_registry_resolver_servers(ngx_registry_resolver_t *resolver,
    ngx_array_t *servers)
{
    int          rc;
    u_char      *csv, *p;
    ngx_uint_t   i;
    ngx_addr_t  *addrs;

    csv = ngx_alloc(servers->nelts * (NGX_SOCKADDR_STRLEN + 1), resolver->log);
    if (csv == NULL) {
        return NGX_ERROR;
    }

    addrs = servers->elts;
    p = csv;

    for (i = 0; i < servers->nelts; i++) {
        p += ngx_sock_ntop(addrs[i].sockaddr, addrs[i].socklen, p,
                           NGX_SOCKADDR_STRLEN, 1);
        *p++ = ',';
    }

    p[-1] = '\0';

    rc = ares_set_servers_ports_csv(resolver->channel, (char *) csv);

    ngx_free(csv);

    if (rc != ARES_SUCCESS) {
        ngx_log_error(NGX_LOG_ERR, resolver->log, 0,
                      "ares_set_servers_ports_csv() failed: %s",
                      ares_strerror(rc));
        return NGX_ERROR;
    }

    return NGX_OK;
}


ngx_registry_lookup_t *
ngx_registry_lookup_start(ngx_log_t *log, ngx_str_t *host,
    ngx_registry_lookup_pt handler, void *data)
{
    ngx_registry_lookup_t    *lookup;
    ngx_registry_resolver_t  *resolver;

    resolver = ngx_registry_resolver_create(NULL, log);
    if (resolver == NULL) {
        return NULL;
    }

    lookup = ngx_registry_lookup_create(resolver, host, handler, data);

    if (lookup && !lookup->event.posted) {
        ngx_registry_lookup_send(lookup);
        ngx_post_event(&resolver->event, &ngx_posted_events);
    }

    return lookup;
}


ngx_registry_lookup_t *
ngx_registry_resolver_query(ngx_registry_resolver_t *resolver,
    ngx_registry_quota_t *quotas, ngx_uint_t failing, ngx_str_t *host,
    ngx_registry_lookup_pt handler, void *data)
{
    ngx_registry_lookup_t  *lookup;

    lookup = ngx_registry_lookup_create(resolver, host, handler, data);

    if (lookup && !lookup->event.posted) {
        ngx_registry_fair_add(&resolver->queues[failing], &quotas[failing],
                              &lookup->task);
        ngx_post_event(&resolver->event, &ngx_posted_events);
    }

    return lookup;
}


ngx_registry_lookup_t *
ngx_registry_resolver_ask(ngx_registry_resolver_t *resolver,
    ngx_registry_question_t *question)
{
    ngx_registry_lookup_t  *lookup;

    lookup = ngx_registry_lookup_create(resolver, &question->name, NULL,
                                        question->data);
    if (lookup == NULL) {
        return NULL;
    }

    lookup->replied = question->handler;
    lookup->type = question->type;
    lookup->tcp = question->tcp;
    lookup->event.handler = ngx_registry_lookup_deliver_reply;

    ngx_registry_buf_init(&lookup->answer, NGX_REGISTRY_DNS_REPLY);

    if (question->quotas) {
        ngx_registry_fair_add(&resolver->queues[question->failing],
                              &question->quotas[question->failing],
                              &lookup->task);

    } else {
        ngx_registry_lookup_send(lookup);
    }

    ngx_post_event(&resolver->event, &ngx_posted_events);

    return lookup;
}


/* for the addresses of an IP address, the answer is posted already */

static ngx_registry_lookup_t *
ngx_registry_lookup_create(ngx_registry_resolver_t *resolver, ngx_str_t *host,
    ngx_registry_lookup_pt handler, void *data)
{
    ngx_registry_ip_t       ip;
    ngx_registry_lookup_t  *lookup;

    if (host->len > NGX_REGISTRY_MAX_HOST) {
        return NULL;
    }

    lookup = ngx_calloc(sizeof(ngx_registry_lookup_t), resolver->log);
    if (lookup == NULL) {
        return NULL;
    }

    lookup->resolver = resolver;
    lookup->handler = handler;
    lookup->data = data;
    lookup->error = "out of memory";

    ngx_memcpy(lookup->host, host->data, host->len);

    ngx_registry_buf_init(&lookup->answer,
                          NGX_REGISTRY_DNS_ANSWERS * sizeof(ngx_registry_ip_t));
    ngx_registry_timer_init(&lookup->event, ngx_registry_lookup_deliver, lookup,
                            resolver->log);

    if (handler && ngx_registry_ip_parse(host, &ip) == NGX_OK) {
        (void) ngx_registry_buf_append(&lookup->answer, &ip, sizeof(ip));
        ngx_post_event(&lookup->event, &ngx_posted_events);
    }

    return lookup;
}


static void
ngx_registry_lookup_send(ngx_registry_lookup_t *lookup)
{
    struct ares_addrinfo_hints  hints;

    if (lookup->tcp) {
        ngx_registry_lookup_send_tcp(lookup);
        return;
    }

    if (lookup->type) {
        ares_query(lookup->resolver->channel, (char *) lookup->host,
                   NGX_REGISTRY_DNS_CLASS_IN, lookup->type,
                   ngx_registry_lookup_replied, lookup);
        return;
    }

    ngx_memzero(&hints, sizeof(struct ares_addrinfo_hints));

    hints.ai_family = AF_UNSPEC;
    hints.ai_socktype = SOCK_STREAM;
    hints.ai_flags = ARES_AI_NOSORT;

    ares_getaddrinfo(lookup->resolver->channel, (char *) lookup->host, NULL,
                     &hints, ngx_registry_lookup_answered, lookup);
}


static void
ngx_registry_lookup_send_tcp(ngx_registry_lookup_t *lookup)
{
    int        len;
    ngx_str_t  message;

    if (ares_create_query((char *) lookup->host, NGX_REGISTRY_DNS_CLASS_IN,
                          lookup->type, (u_short) ngx_random(), 1,
                          &message.data, &len, 0)
        != ARES_SUCCESS)
    {
        ngx_registry_lookup_exchanged(lookup, NULL, "no query could be made");
        return;
    }

    message.len = len;

    if (ngx_registry_exchange(lookup->resolver->server, &message,
                              ngx_registry_lookup_exchanged, lookup,
                              lookup->resolver->log)
        != NGX_OK)
    {
        ngx_registry_lookup_exchanged(lookup, NULL, "out of memory");
    }

    ares_free_string(message.data);
}


/* starts the lookups that there is room for, and minds the timeouts */

static void
ngx_registry_resolver_run(ngx_event_t *ev)
{
    ngx_int_t                 rc;
    ngx_uint_t                i;
    struct timeval            tv, pause, *most, *next;
    ngx_registry_task_t      *task;
    ngx_registry_lookup_t    *lookup;
    ngx_registry_resolver_t  *resolver;

    resolver = ev->data;

    ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);

    pause.tv_sec = 0;
    pause.tv_usec = NGX_REGISTRY_FAIR_PAUSE * 1000;

    most = NULL;

    for (i = 0; i < 2; i++) {

        for ( ;; ) {
            rc = ngx_registry_fair_next(&resolver->queues[i], ngx_current_msec,
                                        &task);
            if (rc != NGX_OK) {
                break;
            }

            lookup = ngx_registry_container(task, ngx_registry_lookup_t, task);

            ngx_registry_lookup_send(lookup);
        }

        if (rc == NGX_AGAIN) {
            most = &pause;
        }
    }

    next = ares_timeout(resolver->channel, most, &tv);

    if (next) {
        ngx_registry_timer_set(ev,
                               next->tv_sec * 1000 + next->tv_usec / 1000 + 1);
    }
}


static void
ngx_registry_resolver_socket(void *data, ares_socket_t fd, int readable,
    int writable)
{
    ngx_registry_resolver_t *resolver = data;

    ngx_queue_t                     *q;
    ngx_registry_resolver_socket_t  *s;

    for (q = ngx_queue_head(&resolver->sockets);
         q != ngx_queue_sentinel(&resolver->sockets);
         q = ngx_queue_next(q))
    {
        s = ngx_queue_data(q, ngx_registry_resolver_socket_t, queue);

        if (s->fd == fd) {
            goto found;
        }
    }

    /* if the socket cannot be watched, its queries time out */

    s = ngx_calloc(sizeof(ngx_registry_resolver_socket_t), resolver->log);
    if (s == NULL) {
        return;
    }

    s->fd = fd;
    s->io.handler = ngx_registry_resolver_ready;
    s->io.data = resolver;
    s->io.log = resolver->log;

    ngx_queue_insert_tail(&resolver->sockets, &s->queue);

found:

    if (readable || writable) {
        (void) ngx_registry_io_watch(&s->io, fd,
                                     (readable ? NGX_REGISTRY_IO_READ : 0)
                                     | (writable ? NGX_REGISTRY_IO_WRITE : 0));
        return;
    }

    ngx_registry_io_stop(&s->io);
    ngx_queue_remove(&s->queue);
    ngx_free(s);
}


static void
ngx_registry_resolver_ready(ngx_registry_io_t *io, ngx_socket_t fd,
    ngx_uint_t ready)
{
    ngx_registry_resolver_t *resolver = io->data;

    ares_process_fd(resolver->channel,
                    (ready & NGX_REGISTRY_IO_READ) ? fd : ARES_SOCKET_BAD,
                    (ready & NGX_REGISTRY_IO_WRITE) ? fd : ARES_SOCKET_BAD);

    ngx_post_event(&resolver->event, &ngx_posted_events);
}


static void
ngx_registry_lookup_answered(void *data, int status, int timeouts,
    struct ares_addrinfo *result)
{
    ngx_registry_lookup_t *lookup = data;

    ngx_registry_fair_remove(&lookup->task);

    lookup->error = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA
                                                         : status);
    if (result) {
        ngx_registry_lookup_take(lookup, result);
        ares_freeaddrinfo(result);
    }

    ngx_post_event(&lookup->event, &ngx_posted_events);
}


static void
ngx_registry_lookup_take(ngx_registry_lookup_t *lookup,
    struct ares_addrinfo *result)
{
    ngx_registry_ip_t            ip;
    struct sockaddr_in          *sin;
    struct sockaddr_in6         *sin6;
    struct ares_addrinfo_node   *node;
    struct ares_addrinfo_cname  *cname;

    lookup->ttl = NGX_MAX_INT32_VALUE;

    for (cname = result->cnames; cname; cname = cname->next) {
        lookup->ttl = ngx_min(lookup->ttl, cname->ttl);
    }

    for (node = result->nodes; node; node = node->ai_next) {

        if (node->ai_family == AF_INET) {
            sin = (struct sockaddr_in *) node->ai_addr;
            ngx_registry_ip_set(&ip, &sin->sin_addr, 4);

        } else {
            sin6 = (struct sockaddr_in6 *) node->ai_addr;
            ngx_registry_ip_set(&ip, &sin6->sin6_addr, 16);
        }

        lookup->ttl = ngx_min(lookup->ttl, node->ai_ttl);

        (void) ngx_registry_buf_append(&lookup->answer, &ip, sizeof(ip));
    }
}


static void
ngx_registry_lookup_deliver(ngx_event_t *ev)
{
    ngx_uint_t              i, n, unique;
    ngx_registry_ip_t      *ips;
    ngx_registry_lookup_t  *lookup;

    lookup = ev->data;

    ips = (ngx_registry_ip_t *) lookup->answer.data;
    n = lookup->answer.len / sizeof(ngx_registry_ip_t);
    unique = ngx_min(n, 1);

    if (n > 1) {
        ngx_qsort(ips, n, sizeof(ngx_registry_ip_t),
                  ngx_registry_lookup_compare);
    }

    for (i = 1; i < n; i++) {
        if (ngx_registry_lookup_compare(&ips[i], &ips[unique - 1]) != 0) {
            ips[unique++] = ips[i];
        }
    }

    if (lookup->handler) {
        lookup->handler(lookup->data, ips, unique, n ? NULL : lookup->error);
    }

    ngx_registry_lookup_free(lookup);
}


static void
ngx_registry_lookup_replied(void *data, int status, int timeouts, u_char *reply,
    int len)
{
    ngx_str_t  text;

    text.data = reply;
    text.len = len;

    ngx_registry_lookup_exchanged(data, &text,
                                  reply ? NULL : ares_strerror(status));
}


static void
ngx_registry_lookup_exchanged(void *data, ngx_str_t *reply, const char *error)
{
    ngx_registry_lookup_t *lookup = data;

    ngx_registry_fair_remove(&lookup->task);

    if (error) {
        lookup->error = error;

    } else {
        (void) ngx_registry_buf_append(&lookup->answer, reply->data,
                                       reply->len);
    }

    ngx_post_event(&lookup->event, &ngx_posted_events);
    ngx_post_event(&lookup->resolver->event, &ngx_posted_events);
}


static void
ngx_registry_lookup_deliver_reply(ngx_event_t *ev)
{
    ngx_registry_lookup_t *lookup = ev->data;

    ngx_str_t  reply;

    reply.data = lookup->answer.data;
    reply.len = lookup->answer.len;

    if (lookup->replied) {
        lookup->replied(lookup->data, &reply, reply.len ? NULL : lookup->error);
    }

    ngx_registry_lookup_free(lookup);
}


static int ngx_libc_cdecl
ngx_registry_lookup_compare(const void *a, const void *b)
{
    return ngx_memcmp(a, b, sizeof(ngx_registry_ip_t));
}


/* an address that hangs uses up the attempt, so each comes first in turn */

ngx_uint_t
ngx_registry_lookup_order(ngx_uint_t *turn, ngx_uint_t servers,
    ngx_registry_ip_t *dst, ngx_registry_ip_t *ips, ngx_uint_t n)
{
    ngx_uint_t  i, round;

    if (*turn == 0) {
        *turn = (ngx_uint_t) ngx_random();
    }

    round = (*turn)++ / servers;

    for (i = 0; i < n && i < NGX_REGISTRY_MAX_IPS; i++) {
        dst[i] = ips[(round + i) % n];
    }

    return i;
}


time_t
ngx_registry_lookup_ttl(ngx_registry_lookup_t *lookup)
{
    return lookup->ttl;
}


void
ngx_registry_lookup_cancel(ngx_registry_lookup_t *lookup)
{
    if (lookup->task.quota && !lookup->task.running) {
        ngx_registry_fair_remove(&lookup->task);
        ngx_registry_lookup_free(lookup);
        return;
    }

    /* c-ares cannot cancel one query, so its answer is awaited */

    lookup->handler = NULL;
    lookup->replied = NULL;
}


static void
ngx_registry_lookup_free(ngx_registry_lookup_t *lookup)
{
    ngx_registry_buf_free(&lookup->answer);
    ngx_free(lookup);
}
