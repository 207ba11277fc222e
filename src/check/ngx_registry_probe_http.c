
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <check/ngx_registry_protocol.h>


/*
 * nginx's parsers are part of its http module, which a stream check may not
 * have, and libcurl would cost each check three descriptors.
 */


/* of the head of an interim reply */
#define NGX_REGISTRY_PROBE_INTERIM  2048


typedef struct {
    ngx_int_t   status;     /* 0 until the final one has come */
    off_t       length;     /* of the body, or -1 */

    /* in chunks: the body so far, which starts the buffer, and what is due */
    size_t      decoded;
    size_t      chunk;

    unsigned    in_body:1;
    unsigned    chunked:1;
} ngx_registry_probe_http_t;


static void ngx_registry_probe_http_parse(ngx_registry_probe_t *probe);
static void ngx_registry_probe_http_status(ngx_registry_probe_t *probe);
static void ngx_registry_probe_http_head(ngx_registry_probe_t *probe);
static void ngx_registry_probe_http_body(ngx_registry_probe_t *probe);
static ngx_int_t ngx_registry_probe_http_chunks(ngx_registry_probe_t *probe);


ngx_int_t
ngx_registry_probe_http(ngx_registry_probe_t *probe)
{
    u_char                *p;
    ngx_registry_check_t  *check;

    check = probe->check;

    probe->ctx = ngx_pcalloc(probe->pool, sizeof(ngx_registry_probe_http_t));

    p = ngx_pnalloc(probe->pool, check->method.len + check->uri.len
                                 + probe->authority.len + check->headers.len
                                 + 128);

    if (p == NULL || probe->ctx == NULL) {
        return NGX_ERROR;
    }

    probe->request.data = p;

    p = ngx_sprintf(p, "%V %V HTTP/1.1" CRLF "Host: %V" CRLF "%V",
                    &check->method, &check->uri, &probe->authority,
                    &check->headers);

    if (!check->has_agent) {
        p = ngx_sprintf(p, "User-Agent: nginx-registry-check" CRLF);
    }

    if (ngx_strcmp(check->method.data, "GET") != 0
        && ngx_strcmp(check->method.data, "HEAD") != 0)
    {
        p = ngx_sprintf(p, "Content-Length: 0" CRLF);
    }

    p = ngx_sprintf(p, "Connection: close" CRLF CRLF);

    probe->request.len = p - probe->request.data;
    probe->parse = ngx_registry_probe_http_parse;
    probe->drains = 1;

    ngx_registry_probe_connect(probe);

    return NGX_OK;
}


static void
ngx_registry_probe_http_parse(ngx_registry_probe_t *probe)
{
    ngx_registry_probe_http_t *http = probe->ctx;

    if (http->status == 0) {
        ngx_registry_probe_http_status(probe);
    }

    if (http->status && !http->in_body && !probe->decided) {
        ngx_registry_probe_http_head(probe);
    }

    if (http->in_body && !probe->decided) {
        ngx_registry_probe_http_body(probe);
    }

    if (probe->ended && !probe->late) {
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                  "the connection ended without a %s",
                                  http->status ? "body" : "status");
    }
}


/* looks for the first status that is not an interim one */

static void
ngx_registry_probe_http_status(ngx_registry_probe_t *probe)
{
    ngx_registry_probe_http_t *http = probe->ctx;

    u_char     *head, *end;
    ngx_int_t   status;

    while (probe->reply.len >= sizeof("HTTP/1.1 200") - 1) {
        head = probe->reply.data;

        status = (ngx_strncmp(head, "HTTP/1.", 7) == 0 && head[8] == ' ')
                 ? ngx_atoi(head + 9, 3) : NGX_ERROR;

        if (status >= 200 && status < NGX_REGISTRY_STATUSES) {
            http->status = status;

            if (!ngx_registry_status_in(probe->check->statuses, status)) {
                ngx_registry_probe_decide(probe, NGX_DECLINED, 0, "status %i",
                                          status);

            } else if (probe->check->expect.len == 0) {
                ngx_registry_probe_decide(probe, NGX_OK, 0, "");
            }

            return;
        }

        end = memmem(head, probe->reply.len, CRLF CRLF, 4);

        if (status < 100 || status >= 200
            || (end == NULL && probe->reply.len >= NGX_REGISTRY_PROBE_INTERIM))
        {
            ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                      "the reply is not HTTP");
            return;
        }

        if (end == NULL) {
            return;
        }

        ngx_registry_buf_consume(&probe->reply, end + 4 - head);
    }
}


/* once the head is whole, learns from it how the body ends, and drops it */

static void
ngx_registry_probe_http_head(ngx_registry_probe_t *probe)
{
    ngx_registry_probe_http_t *http = probe->ctx;

    u_char     *p, *end, *next, *colon, *last;
    ngx_str_t   name;

    last = probe->reply.data + probe->reply.len;

    http->length = -1;

    for (p = probe->reply.data; /* void */ ; p = next) {
        end = ngx_strlchr(p, last, LF);
        if (end == NULL) {
            return;
        }

        next = end + 1;

        while (end > p && end[-1] <= ' ') {
            end--;
        }

        if (end == p) {
            break;
        }

        colon = ngx_strlchr(p, end, ':');
        if (colon == NULL) {
            continue;
        }

        name.data = p;
        name.len = colon - p;

        for (p = colon + 1; p < end && *p <= ' '; p++) { /* void */ }

        if (ngx_registry_text_is(&name, "content-length")) {
            http->length = ngx_atoof(p, end - p);

        } else if (ngx_registry_text_is(&name, "transfer-encoding")) {
            http->chunked = (end - p >= 7
                             && ngx_strncasecmp(end - 7, (u_char *) "chunked",
                                                7)
                                == 0);
        }
    }

    if (http->status == 204 || http->status == 304) {
        http->length = 0;
        http->chunked = 0;
    }

    http->in_body = 1;

    ngx_registry_buf_consume(&probe->reply, next - probe->reply.data);
}


/* it is judged whole, or as far as the ceiling, so that "$" means its end */

static void
ngx_registry_probe_http_body(ngx_registry_probe_t *probe)
{
    ngx_registry_probe_http_t *http = probe->ctx;

    ngx_int_t  rc;
    ngx_str_t  body;

    body.data = probe->reply.data;
    body.len = probe->reply.len;

    if (http->chunked) {
        rc = ngx_registry_probe_http_chunks(probe);
        body.len = http->decoded;

    } else if (http->length == -1) {
        rc = (probe->ended && !probe->late) ? NGX_OK : NGX_AGAIN;

    } else if ((off_t) body.len >= http->length) {
        rc = NGX_OK;
        body.len = (size_t) http->length;

    } else {
        rc = NGX_AGAIN;
    }

    if (rc == NGX_ERROR) {
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                  "the body has a malformed chunk");

    } else if (rc == NGX_OK) {
        ngx_registry_probe_expect(probe, &body, 1, "body");

    } else if (probe->received >= NGX_REGISTRY_PROBE_REPLY) {
        ngx_registry_probe_expect(probe, &body, 1, "first 64k of the body");

    } else if (probe->late) {
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                  "the body did not end within %M ms",
                                  probe->check->timeout);

    } else if (probe->ended) {
        ngx_registry_probe_decide(probe, NGX_DECLINED, 0,
                                  "the body is cut short");
    }
}


/* takes the lines between chunks out of the buffer; NGX_OK at the last one */

static ngx_int_t
ngx_registry_probe_http_chunks(ngx_registry_probe_t *probe)
{
    ngx_registry_probe_http_t *http = probe->ctx;

    size_t      n;
    u_char     *p, *end, *last;
    ngx_int_t   size;

    p = probe->reply.data + http->decoded;
    last = probe->reply.data + probe->reply.len;

    for ( ;; ) {
        n = ngx_min(http->chunk, (size_t) (last - p));

        ngx_memmove(probe->reply.data + http->decoded, p, n);

        p += n;
        http->decoded += n;
        http->chunk -= n;

        end = ngx_strlchr(p, last, LF);
        if (end == NULL) {
            break;
        }

        /* an empty line ends a chunk */

        if (end - p > (*p == CR)) {
            *end = '\0';
            size = ngx_hextoi(p, strcspn((char *) p, "; \t\r"));

            if (size <= 0) {
                return size ? NGX_ERROR : NGX_OK;
            }

            http->chunk = size;
        }

        p = end + 1;
    }

    ngx_memmove(probe->reply.data + http->decoded, p, last - p);
    probe->reply.len = http->decoded + (last - p);

    return NGX_AGAIN;
}
