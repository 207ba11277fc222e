
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/rest/ngx_registry_rest.h>


#define NGX_REGISTRY_REST_MAX_WORDS  240


static void ngx_registry_rest_separate(ngx_registry_buf_t *uri,
    const char *name);


const char  *ngx_registry_rest_schemes[] = { "http", "https", NULL };


void
ngx_registry_rest_options(ngx_registry_curl_options_t *options,
    ngx_registry_link_t *link, ngx_registry_curl_handler_pt done, void *data)
{
    ngx_memzero(options, sizeof(ngx_registry_curl_options_t));

    options->idle_timeout = link->registry->session_timeout / 2;
    options->max_size = NGX_REGISTRY_REST_MAX_REPLY;
    options->done = done;
    options->data = data;
}


void
ngx_registry_rest_token(ngx_registry_curl_options_t *options, const char *start,
    ngx_str_t *token)
{
    if (token->len) {
        options->headers[0].start = start;
        options->headers[0].value = *token;
    }
}


void
ngx_registry_rest_param(ngx_registry_buf_t *uri, const char *name,
    ngx_str_t *value)
{
    if (value->len) {
        ngx_registry_rest_separate(uri, name);
        ngx_registry_curl_escape(uri, value);
    }
}


void
ngx_registry_rest_number(ngx_registry_buf_t *uri, const char *name,
    uint64_t value)
{
    u_char  text[NGX_INT64_LEN];

    ngx_registry_rest_separate(uri, name);
    ngx_registry_buf_append(uri, text, ngx_sprintf(text, "%uL", value) - text);
}


static void
ngx_registry_rest_separate(ngx_registry_buf_t *uri, const char *name)
{
    ngx_uint_t  query;

    query = (uri->len && memchr(uri->data, '?', uri->len) != NULL);

    ngx_registry_buf_append(uri, query ? "&" : "?", 1);
    ngx_registry_buf_append(uri, name, ngx_strlen(name));
    ngx_registry_buf_literal(uri, "=");
}


void
ngx_registry_rest_start(ngx_registry_curl_t *client,
    ngx_registry_curl_request_t *r, ngx_registry_curl_options_t *options,
    ngx_registry_buf_t *uri)
{
    ngx_registry_link_t  *link;

    link = ngx_registry_client_link(client);

    options->uri.data = uri->data;
    options->uri.len = uri->len;

    if (uri->failed) {
        ngx_registry_link_failed(link, "cannot send a request: %s",
                                 uri->overflow ? "its URI is too long"
                                               : "out of memory");

    } else if (ngx_registry_curl_start(client, r, options) != NGX_OK) {
        ngx_registry_link_failed(link, "cannot send a request: %s", r->error);
    }

    ngx_registry_buf_free(uri);
}


u_char *
ngx_registry_rest_cause(u_char *buf, ngx_registry_curl_reply_t *reply,
    ngx_str_t *token)
{
    u_char                   *p, *last;
    ngx_int_t                 rc;
    ngx_str_t                 words;
    ngx_registry_json_doc_t   doc;

    last = buf + NGX_REGISTRY_REST_CAUSE_LEN - 1;

    p = ngx_slprintf(buf, last, "%s", reply->cause);
    *p = '\0';

    if (reply->error || reply->status < 400) {
        return buf;
    }

    rc = ngx_registry_json_parse(&doc, &reply->body);

    words = (rc == NGX_OK) ? ngx_registry_rest_text(doc.root, "message")
                           : reply->body;

    while (words.len && words.data[words.len - 1] <= ' ') {
        words.len--;
    }

    if (ngx_registry_rest_quotable(&words, token)) {
        words.len = ngx_min(words.len, NGX_REGISTRY_REST_MAX_WORDS);

        p = ngx_slprintf(p, last, ": %V", &words);
        *p = '\0';
    }

    ngx_registry_json_free(&doc);

    return buf;
}


ngx_uint_t
ngx_registry_rest_quotable(ngx_str_t *words, ngx_str_t *token)
{
    if (words->len == 0
        || words->data[0] == '<'
        || memchr(words->data, '\n', words->len) != NULL)
    {
        return 0;
    }

    return token->len == 0
           || memmem(words->data, words->len, token->data, token->len) == NULL;
}


ngx_uint_t
ngx_registry_rest_outage(ngx_registry_curl_reply_t *reply)
{
    return reply->status == 0
           || reply->status == 401
           || (reply->status >= 502 && reply->status <= 504);
}


void
ngx_registry_rest_failed(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply, ngx_str_t *token)
{
    u_char  cause[NGX_REGISTRY_REST_CAUSE_LEN];

    ngx_registry_rest_cause(cause, reply, token);

    if (ngx_registry_rest_outage(reply)) {
        ngx_registry_link_failed(feed->link, "%s", cause);

    } else {
        ngx_registry_feed_failed(feed, "%s", cause);
    }
}


ngx_int_t
ngx_registry_rest_list(ngx_registry_feed_t *feed, ngx_str_t *body,
    ngx_registry_rest_read_pt parser)
{
    ngx_int_t                rc;
    ngx_registry_json_doc_t  doc;
    ngx_registry_rest_out_t  out;

    rc = ngx_registry_json_parse(&doc, body);

    if (rc == NGX_OK) {
        ngx_registry_rest_out_init(&out, ngx_registry_rest_item, feed);
        ngx_registry_feed_list_begin(feed);

        rc = parser(feed, &out, doc.root);

        ngx_registry_rest_out_free(&out);
        ngx_registry_json_free(&doc);
    }

    if (rc != NGX_OK) {
        ngx_registry_feed_failed(feed, "%s",
                                 rc == NGX_ERROR ? "out of memory"
                                                 : "the reply is no listing");
        return NGX_ERROR;
    }

    ngx_registry_feed_list_end(feed);

    return NGX_OK;
}


ngx_int_t
ngx_registry_rest_item(void *data, ngx_registry_item_t *item)
{
    ngx_registry_feed_list_item(data, item);

    return NGX_OK;
}
