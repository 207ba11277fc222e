
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/consul/ngx_registry_consul.h>


/*
 * An agent has no sessions for services.  Each entry is an instance with a TTL
 * check of its own, and to read the entry is to pass that check.  Only the
 * agent is asked, so the checks go on passing while its servers are away.
 */


#define NGX_REGISTRY_CONSUL_AGENT  "/v1/agent/"


typedef struct {
    ngx_registry_curl_t           client;
    ngx_registry_curl_request_t   request;

    /* hashes of the tokens that registered the entries; 0 if not known */
    uint64_t                      tokens[NGX_REGISTRY_POSTS];
    uint64_t                      token;      /* of the last request */

    /* for a registration that succeeds */
    ngx_registry_answer_e         answer;

    /* while the session is being ended: the next post, and the last refusal */
    ngx_uint_t                    index;
    u_char                        cause[NGX_REGISTRY_REST_CAUSE_LEN];
} ngx_registry_consul_publisher_t;


static void ngx_registry_consul_pub_connect(ngx_registry_publisher_t *pub);
static void ngx_registry_consul_pub_open(ngx_registry_publisher_t *pub);
static void ngx_registry_consul_pub_renew(ngx_registry_publisher_t *pub);
static void ngx_registry_consul_pub_renewed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_consul_pub_read(ngx_registry_publisher_t *pub);
static void ngx_registry_consul_pub_seen(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_consul_pub_create(ngx_registry_publisher_t *pub);
static void ngx_registry_consul_pub_register(ngx_registry_publisher_t *pub,
    ngx_registry_answer_e answer);
static void ngx_registry_consul_pub_registered(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_consul_pub_remove(ngx_registry_publisher_t *pub);
static void ngx_registry_consul_pub_removed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_consul_pub_end(ngx_registry_publisher_t *pub);
static void ngx_registry_consul_pub_ending(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_consul_pub_disconnect(ngx_registry_publisher_t *pub);
static void ngx_registry_consul_pub_send(ngx_registry_publisher_t *pub,
    const char *method, const char *path, ngx_str_t *id, ngx_str_t *body,
    ngx_registry_curl_handler_pt done);
static ngx_uint_t ngx_registry_consul_pub_unknown(
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_consul_pub_failed(ngx_registry_publisher_t *pub,
    ngx_registry_curl_reply_t *reply);


#define ngx_registry_consul_pub_good(reply)                                   \
    ((reply)->error == NULL && (reply)->status == 200)


const ngx_registry_publisher_ops_t  ngx_registry_consul_publisher = {
    .size = sizeof(ngx_registry_consul_publisher_t),
    .trust = 90,
    .tags = 1,
    .init_line = ngx_registry_consul_init_line,
    .connect = ngx_registry_consul_pub_connect,
    .open = ngx_registry_consul_pub_open,
    .renew = ngx_registry_consul_pub_renew,
    .read = ngx_registry_consul_pub_read,
    .create = ngx_registry_consul_pub_create,
    .remove = ngx_registry_consul_pub_remove,
    .end = ngx_registry_consul_pub_end,
    .disconnect = ngx_registry_consul_pub_disconnect
};


static void
ngx_registry_consul_pub_connect(ngx_registry_publisher_t *pub)
{
    ngx_registry_consul_publisher_t  *cp = pub->link.data;

    ngx_registry_curl_init(&cp->client, &pub->link.origin, 1);
    ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_consul_pub_open(ngx_registry_publisher_t *pub)
{
    pub->ticket.id = (int64_t) pub->ticket.incarnation;
    pub->ticket.ttl = pub->link.registry->session_timeout;

    ngx_registry_consul_pub_renew(pub);
}


/* an empty list shows that this is an agent, and that it knows the token */

static void
ngx_registry_consul_pub_renew(ngx_registry_publisher_t *pub)
{
    ngx_registry_consul_pub_send(pub, "GET", "services?filter=ID%3D%3D%22-%22",
                                 NULL, NULL, ngx_registry_consul_pub_renewed);
}


static void
ngx_registry_consul_pub_renewed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_publisher_t  *pub = r->data;

    if (!ngx_registry_consul_pub_good(reply)) {
        ngx_registry_consul_pub_failed(pub, reply);

    } else if (reply->body.len == 0 || reply->body.data[0] != '{') {
        ngx_registry_link_failed(&pub->link, "the reply is not an agent's");

    } else {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
    }
}


static void
ngx_registry_consul_pub_read(ngx_registry_publisher_t *pub)
{
    ngx_registry_subject_t  *subject;

    subject = &pub->subject;

    /* an agent logs each question about what it does not have as an error */

    if (!subject->attempted) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_ABSENT);

    } else if (subject->unwanted) {
        ngx_registry_consul_pub_send(pub, "GET", "service/", &subject->name,
                                     NULL, ngx_registry_consul_pub_seen);

    } else {
        ngx_registry_consul_pub_send(pub, "PUT", "check/pass/service:",
                                     &subject->name, NULL,
                                     ngx_registry_consul_pub_seen);
    }
}


static void
ngx_registry_consul_pub_seen(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_publisher_t         *pub = r->data;
    ngx_registry_consul_publisher_t  *cp = pub->link.data;

    if (ngx_registry_consul_pub_unknown(reply)) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_ABSENT);

    } else if (!ngx_registry_consul_pub_good(reply)) {
        ngx_registry_consul_pub_failed(pub, reply);

    } else if (pub->subject.unwanted
               || cp->tokens[pub->subject.index] == cp->token)
    {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_OWNED);

    } else {

        /* the agent updates the catalog with the token that registered it */

        ngx_registry_consul_pub_register(pub, NGX_REGISTRY_OWNED);
    }
}


static void
ngx_registry_consul_pub_create(ngx_registry_publisher_t *pub)
{
    ngx_registry_consul_pub_register(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_consul_pub_register(ngx_registry_publisher_t *pub,
    ngx_registry_answer_e answer)
{
    ngx_registry_consul_publisher_t  *cp = pub->link.data;

    ngx_str_t                body;
    ngx_registry_rest_out_t  out;

    cp->answer = answer;

    ngx_registry_rest_out_init(&out, NULL, NULL);

    if (ngx_registry_consul_write_service(&out, &pub->subject, pub->ticket.ttl)
        == NGX_OK)
    {
        body.data = out.value.data;
        body.len = out.value.len;

        ngx_registry_consul_pub_send(pub, "PUT", "service/register", NULL,
                                     &body, ngx_registry_consul_pub_registered);

    } else {
        ngx_registry_publisher_refused(pub, "out of memory");
    }

    ngx_registry_rest_out_free(&out);
}


static void
ngx_registry_consul_pub_registered(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_publisher_t         *pub = r->data;
    ngx_registry_consul_publisher_t  *cp = pub->link.data;

    if (!ngx_registry_consul_pub_good(reply)) {
        ngx_registry_consul_pub_failed(pub, reply);
        return;
    }

    cp->tokens[pub->subject.index] = cp->token;

    ngx_registry_publisher_answer(pub, cp->answer);
}


static void
ngx_registry_consul_pub_remove(ngx_registry_publisher_t *pub)
{
    ngx_registry_consul_pub_send(pub, "PUT", "service/deregister/",
                                 &pub->subject.name, NULL,
                                 ngx_registry_consul_pub_removed);
}


static void
ngx_registry_consul_pub_removed(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_publisher_t  *pub = r->data;

    if (ngx_registry_consul_pub_good(reply)
        || ngx_registry_consul_pub_unknown(reply))
    {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);

    } else {
        ngx_registry_consul_pub_failed(pub, reply);
    }
}


/* one entry that cannot be removed does not keep the others */

static void
ngx_registry_consul_pub_end(ngx_registry_publisher_t *pub)
{
    ngx_registry_consul_publisher_t  *cp = pub->link.data;

    u_char     *end, name[NGX_REGISTRY_POST_NAME_LEN];
    ngx_str_t   id;

    end = ngx_registry_publisher_next(pub, &cp->index, name);

    if (end) {
        id.data = name;
        id.len = end - name;

        ngx_registry_consul_pub_send(pub, "PUT", "service/deregister/", &id,
                                     NULL, ngx_registry_consul_pub_ending);

    } else if (cp->cause[0]) {
        ngx_registry_publisher_refused(pub, (char *) cp->cause);

    } else {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
    }
}


static void
ngx_registry_consul_pub_ending(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_publisher_t         *pub = r->data;
    ngx_registry_consul_publisher_t  *cp = pub->link.data;

    if (reply->error || ngx_registry_rest_outage(reply)) {
        ngx_registry_consul_pub_failed(pub, reply);
        return;
    }

    if (reply->status != 200 && !ngx_registry_consul_pub_unknown(reply)) {
        ngx_registry_rest_cause(cp->cause, reply,
                                &pub->link.registry->token.value);
    }

    ngx_registry_consul_pub_end(pub);
}


static void
ngx_registry_consul_pub_disconnect(ngx_registry_publisher_t *pub)
{
    ngx_registry_consul_publisher_t  *cp = pub->link.data;

    ngx_registry_curl_close(&cp->client);
}


static void
ngx_registry_consul_pub_send(ngx_registry_publisher_t *pub, const char *method,
    const char *path, ngx_str_t *id, ngx_str_t *body,
    ngx_registry_curl_handler_pt done)
{
    ngx_registry_consul_publisher_t  *cp = pub->link.data;

    ngx_str_t                    *token;
    ngx_registry_buf_t            uri;
    ngx_registry_curl_options_t   options;

    ngx_registry_buf_init(&uri, NGX_REGISTRY_REST_MAX_URI);
    ngx_registry_buf_literal(&uri, NGX_REGISTRY_CONSUL_AGENT);
    ngx_registry_buf_append(&uri, path, ngx_strlen(path));

    if (id) {
        ngx_registry_curl_escape(&uri, id);
    }

    token = ngx_registry_link_secret(&pub->link, &pub->link.registry->token);

    cp->token = token->len
                ? ngx_registry_hash_bytes(token->data, token->len, 0) | 1 : 0;

    ngx_registry_rest_options(&options, &pub->link, done, pub);
    ngx_registry_rest_token(&options, "X-Consul-Token: ", token);

    options.method = method;
    options.max_size = 0;

    if (body) {
        options.body = *body;
        options.headers[1].start = "Content-Type: application/json";
    }

    ngx_registry_rest_start(&cp->client, &cp->request, &options, &uri);
}


/*
 * Older agents answer 500 where newer ones answer 404, so only the words tell
 * this from other failures, and from the 404 of a proxy.
 */

static ngx_uint_t
ngx_registry_consul_pub_unknown(ngx_registry_curl_reply_t *reply)
{
    const char  **words;

    static const char  *phrases[] = {
        "unknown check", "unknown service", "does not have associated ttl",
        "does not exist", NULL
    };

    if (reply->error || (reply->status != 404 && reply->status != 500)
        || reply->body.len == 0)
    {
        return 0;
    }

    for (words = phrases; *words; words++) {
        if (ngx_strlcasestrn(reply->body.data,
                             reply->body.data + reply->body.len,
                             (u_char *) *words, ngx_strlen(*words) - 1))
        {
            return 1;
        }
    }

    return 0;
}


static void
ngx_registry_consul_pub_failed(ngx_registry_publisher_t *pub,
    ngx_registry_curl_reply_t *reply)
{
    u_char  cause[NGX_REGISTRY_REST_CAUSE_LEN];

    ngx_registry_rest_cause(cause, reply, &pub->link.registry->token.value);

    if (reply->error || ngx_registry_rest_outage(reply)) {
        ngx_registry_link_failed(&pub->link, "%s", cause);

    } else {
        ngx_registry_publisher_refused(pub, (char *) cause);
    }
}
