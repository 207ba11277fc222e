
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <http/ngx_http_registry_progress.h>


/*
 * UNKNOWN, DEADLINE_EXCEEDED, UNIMPLEMENTED, INTERNAL, UNAVAILABLE and
 * DATA_LOSS: the codes that stand for a status of 500 or more.
 */
#define NGX_HTTP_REGISTRY_GRPC_FAULTS                                         \
    (1 << 2 | 1 << 4 | 1 << 12 | 1 << 13 | 1 << 14 | 1 << 15)


static ngx_uint_t ngx_http_registry_cut_short(ngx_http_upstream_t *u);
static ngx_uint_t ngx_http_registry_grpc_failed(ngx_list_t *headers);


static ngx_str_t  ngx_http_registry_grpc_status = ngx_string("grpc-status");


void
ngx_http_registry_read_progress(ngx_registry_request_t *rq, ngx_uint_t state,
    ngx_registry_observed_t *progress)
{
    ngx_connection_t     *c;
    ngx_http_upstream_t  *u;

    u = rq->data;
    c = u->peer.connection;

    progress->connect = u->state->connect_time;
    progress->first_byte = u->state->header_time;

    if (progress->first_byte == NGX_REGISTRY_NO_TIME) {
        progress->idle = (progress->connect != NGX_REGISTRY_NO_TIME
                         && !u->request_body_sent && !u->request_body_blocked);

        /* a peer may close an idle connection just as it is used again */

        progress->failed = ((state & NGX_PEER_FAILED)
                           && (!u->peer.cached || u->state->bytes_received
                               || c == NULL || c->read->timedout
                               || c->write->timedout));
        return;
    }

    progress->status = ngx_http_registry_peer_status(u);
    progress->works = 1;
    progress->failed = ngx_http_registry_cut_short(u);

    /* a gRPC call that fails at once has its status in the header */

    if (u->conf->pass_trailers
        && (ngx_http_registry_grpc_failed(&u->headers_in.trailers)
            || ngx_http_registry_grpc_failed(&u->headers_in.headers)))
    {
        progress->failed = 1;
    }
}


static ngx_uint_t
ngx_http_registry_cut_short(ngx_http_upstream_t *u)
{
    ngx_event_t       *rev;
    ngx_event_pipe_t  *p;

    if (u->upgrade || u->peer.connection == NULL) {
        return 0;
    }

    p = u->pipe;

    if (u->buffering && p) {
        return !p->upstream_done
               && (p->upstream_error || (p->upstream_eof && p->length != -1));
    }

    rev = u->peer.connection->read;

    return u->length != 0
           && (rev->error || rev->timedout || (rev->eof && u->length != -1));
}


static ngx_uint_t
ngx_http_registry_grpc_failed(ngx_list_t *headers)
{
    ngx_int_t         code;
    ngx_uint_t        i;
    ngx_list_part_t  *part;
    ngx_table_elt_t  *h;

    for (part = &headers->part; part; part = part->next) {
        h = part->elts;

        for (i = 0; i < part->nelts; i++) {

            if (ngx_registry_str_eq(&h[i].key, &ngx_http_registry_grpc_status))
            {
                code = ngx_atoi(h[i].value.data, h[i].value.len);

                return code >= 0 && code < 16
                       && ((NGX_HTTP_REGISTRY_GRPC_FAULTS >> code) & 1);
            }
        }
    }

    return 0;
}
