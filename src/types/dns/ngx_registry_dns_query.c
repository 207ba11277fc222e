
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/dns/ngx_registry_dns.h>


/*
 * Consul leaves out the records that do not fit in a datagram, and by default
 * does not say so.  It has room for more than this, by EDNS, so a longer reply
 * may have been cut and is asked for again over TCP.
 */
#define NGX_REGISTRY_DNS_TRUSTED  512


static ngx_int_t ngx_registry_dns_query_send(ngx_registry_dns_query_t *query);
static void ngx_registry_dns_query_replied(void *data, ngx_str_t *reply,
    const char *error);
static ngx_int_t ngx_registry_dns_query_read(ngx_registry_dns_query_t *query,
    ngx_str_t *reply, const char *error);


ngx_int_t
ngx_registry_dns_query(ngx_registry_dns_query_t *query, ngx_str_t *name,
    ngx_uint_t type)
{
    ngx_registry_dns_answer_init(&query->answer, name, type);

    query->tried = 0;
    query->tcp = 0;

    return ngx_registry_dns_query_send(query);
}


void
ngx_registry_dns_query_stop(ngx_registry_dns_query_t *query)
{
    if (query->lookup) {
        ngx_registry_lookup_cancel(query->lookup);
        query->lookup = NULL;
    }

    ngx_registry_dns_answer_free(&query->answer);
}


/* the link's server is the first to be asked */

static ngx_int_t
ngx_registry_dns_query_send(ngx_registry_dns_query_t *query)
{
    ngx_registry_link_t      *link = query->feed->link;
    ngx_registry_dns_t       *dns = link->data;
    ngx_registry_dns_feed_t  *f = query->feed->data;

    ngx_uint_t                index;
    ngx_array_t              *servers;
    ngx_registry_question_t   question;
    ngx_registry_resolver_t  *resolver;

    servers = &link->registry->servers;

    index = link->server - (ngx_registry_server_t *) servers->elts;
    index = (index + query->tried) % servers->nelts;

    resolver = ngx_registry_dns_resolver(link, index);
    if (resolver == NULL) {
        return NGX_ERROR;
    }

    question.name.data = query->answer.name.text;
    question.name.len = ngx_strlen(question.name.data);
    question.type = (int) query->answer.type;
    question.tcp = query->tcp;
    question.quotas = &f->quotas[2 * index];
    question.failing = query->failing;
    question.handler = ngx_registry_dns_query_replied;
    question.data = query;

    dns->owed |= (query->tried == 0);

    query->lookup = ngx_registry_resolver_ask(resolver, &question);

    return query->lookup ? NGX_OK : NGX_ERROR;
}


static void
ngx_registry_dns_query_replied(void *data, ngx_str_t *reply, const char *error)
{
    ngx_registry_dns_query_t  *query = data;

    query->lookup = NULL;

    if (query->tried == 0) {

        if (error) {
            ngx_registry_dns_doubt(query->feed->link);

        } else {
            ngx_registry_dns_heard(query->feed->link);
        }
    }

    if (ngx_registry_dns_query_read(query, reply, error) == NGX_AGAIN) {

        if (ngx_registry_dns_query_send(query) == NGX_OK) {
            return;
        }

        query->answer.error = "out of memory";
    }

    query->failing = (query->answer.error != NULL);
    query->handler(query);
}


/* NGX_AGAIN if there is more to ask */

static ngx_int_t
ngx_registry_dns_query_read(ngx_registry_dns_query_t *query, ngx_str_t *reply,
    const char *error)
{
    ngx_int_t  rc;

    if (error == NULL) {

        if (!query->tcp
            && (reply->len > NGX_REGISTRY_DNS_TRUSTED
                || ngx_registry_dns_truncated(reply)))
        {
            query->tcp = 1;
            return NGX_AGAIN;
        }

        rc = ngx_registry_dns_parse(&query->answer, reply);

        if (rc != NGX_ERROR) {
            return rc;
        }

        error = query->answer.error;
    }

    if (query->tried++ == 0) {
        query->cause = error;
    }

    if (query->tried < query->feed->link->registry->servers.nelts) {
        query->tcp = 0;
        return NGX_AGAIN;
    }

    query->answer.error = query->cause;

    return NGX_ERROR;
}
