
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/etcd/ngx_registry_etcd.h>


#define NGX_REGISTRY_ETCD_MAX_TOKEN  16384

/* an administrator's changes may outdate one new token after another */
#define NGX_REGISTRY_ETCD_TRIES      4

/* in session timeouts, for a reply that keeps arriving */
#define NGX_REGISTRY_ETCD_PATIENCE   6


static void ngx_registry_etcd_send(ngx_registry_etcd_call_t *call);
static void ngx_registry_etcd_piece(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_etcd_done(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static ngx_uint_t ngx_registry_etcd_needs_token(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);
static void ngx_registry_etcd_logged_in(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result);


void
ngx_registry_etcd_call_init(ngx_registry_etcd_t *etcd,
    ngx_registry_etcd_call_t *call, const char *uri,
    ngx_registry_etcd_call_pt handler, void *data)
{
    ngx_memzero(call, sizeof(ngx_registry_etcd_call_t));

    call->etcd = etcd;
    call->uri.len = ngx_strlen(uri);
    call->uri.data = (u_char *) uri;
    call->handler = handler;
    call->data = data;

    ngx_registry_buf_init(&call->body, NGX_REGISTRY_ETCD_MAX_REQUEST);
}


void
ngx_registry_etcd_call(ngx_registry_etcd_call_t *call)
{
    call->tries = 0;

    ngx_registry_etcd_send(call);
}


void
ngx_registry_etcd_call_cancel(ngx_registry_etcd_call_t *call)
{
    if (call->parked) {
        call->parked = 0;
        ngx_queue_remove(&call->queue);
    }

    ngx_registry_curl_cancel(&call->request);
    ngx_registry_buf_free(&call->body);

    ngx_registry_etcd_parser_free(call->parser);
    call->parser = NULL;
}


static void
ngx_registry_etcd_send(ngx_registry_etcd_call_t *call)
{
    ngx_registry_etcd_t          *etcd;
    ngx_registry_curl_options_t   options;

    etcd = call->etcd;

    if (call->body.failed) {
        ngx_registry_etcd_fail(etcd, NULL, "out of memory");
    }

    if (etcd->failed || call->parked) {
        return;
    }

    if (ngx_registry_etcd_call_busy(&etcd->login)) {
        call->parked = 1;
        ngx_queue_insert_tail(&etcd->parked, &call->queue);
        return;
    }

    ngx_registry_etcd_options(etcd, &options);

    /* etcd would check a token before the password */

    if (call == &etcd->login) {
        ngx_memzero(&options.headers[2], sizeof(ngx_registry_curl_header_t));
    }

    options.uri = call->uri;
    options.body.len = call->body.len;
    options.body.data = call->body.data;
    options.idle_timeout = etcd->link->registry->session_timeout;
    options.timeout = options.idle_timeout * NGX_REGISTRY_ETCD_PATIENCE;
    options.done = ngx_registry_etcd_done;
    options.stream = call->parser ? ngx_registry_etcd_piece : NULL;
    options.data = call;

    call->token = etcd->token_number;
    call->tries++;

    if (ngx_registry_curl_start(&etcd->client, &call->request, &options)
        != NGX_OK)
    {
        ngx_registry_etcd_fail(etcd, NULL, call->request.error);
    }
}


void
ngx_registry_etcd_options(ngx_registry_etcd_t *etcd,
    ngx_registry_curl_options_t *options)
{
    ngx_memzero(options, sizeof(ngx_registry_curl_options_t));

    options->method = "POST";
    options->headers[0].start = "Content-Type: application/json";

    /* a member that has no leader then refuses calls, and ends its watches */

    options->headers[1].start = "Grpc-Metadata-hasleader: true";

    if (etcd->token.len) {
        options->headers[2].start = "Authorization: ";
        options->headers[2].value.len = etcd->token.len;
        options->headers[2].value.data = etcd->token.data;
    }
}


static void
ngx_registry_etcd_piece(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_etcd_call_t  *call = r->data;

    ngx_registry_etcd_result_t  result;

    ngx_memzero(&result, sizeof(ngx_registry_etcd_result_t));

    result.cause = ngx_registry_etcd_parser_feed(call->parser, reply->body.data,
                                                 reply->body.len);
    if (result.cause) {
        result.code = NGX_REGISTRY_ETCD_NO_ANSWER;

        ngx_registry_curl_cancel(r);
        call->handler(call, &result);
    }
}


static void
ngx_registry_etcd_done(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_etcd_call_t  *call = r->data;

    u_char                      cause[NGX_REGISTRY_CURL_ERROR_LEN];
    ngx_registry_json_doc_t     doc;
    ngx_registry_etcd_result_t  result;

    ngx_registry_etcd_result(reply, &doc, cause, &result);

    if (call->parser && reply->error == NULL && reply->status == 200) {
        result.cause = ngx_registry_etcd_parser_end(call->parser);
        result.code = result.cause ? NGX_REGISTRY_ETCD_NO_ANSWER
                                   : NGX_REGISTRY_ETCD_OK;
    }

    if (ngx_registry_etcd_needs_token(call, &result)) {

        if (call->token == call->etcd->token_number) {
            ngx_registry_etcd_login(call->etcd);
        }

        ngx_registry_etcd_send(call);

    } else {
        call->handler(call, &result);
    }

    ngx_registry_json_free(&doc);
}


void
ngx_registry_etcd_result(ngx_registry_curl_reply_t *reply,
    ngx_registry_json_doc_t *doc, u_char *cause,
    ngx_registry_etcd_result_t *result)
{
    u_char               *last;
    int64_t               code;
    ngx_str_t             message;
    ngx_registry_json_t  *root, *node;

    ngx_memzero(result, sizeof(ngx_registry_etcd_result_t));

    root = (ngx_registry_json_parse(doc, &reply->body) == NGX_OK) ? doc->root
                                                                  : NULL;

    result->code = NGX_REGISTRY_ETCD_NO_ANSWER;
    result->cause = reply->cause;

    if (reply->error) {
        return;
    }

    /* a stream's message is wrapped, and so is a stream's error */

    node = ngx_registry_json_get(root, reply->status == 200 ? "result"
                                                            : "error");
    if (node && node->type == NGX_REGISTRY_JSON_OBJECT) {
        root = node;
    }

    last = cause + NGX_REGISTRY_CURL_ERROR_LEN - 1;

    if (reply->status == 200) {
        node = ngx_registry_json_path(root, "header.revision");

        if (ngx_registry_json_integer(node, &result->revision) == NGX_OK) {
            result->code = NGX_REGISTRY_ETCD_OK;
            result->json = root;
            return;
        }

        *ngx_slprintf(cause, last, "the reply is not etcd's: %s",
                      reply->cause) = '\0';
        result->cause = (char *) cause;
        return;
    }

    node = ngx_registry_json_get(root, "grpc_code");
    node = node ? node : ngx_registry_json_get(root, "code");

    message = ngx_registry_json_text(ngx_registry_json_get(root, "message"));

    if (message.len && ngx_registry_json_integer(node, &code) == NGX_OK
        && code > NGX_REGISTRY_ETCD_OK
        && code <= NGX_REGISTRY_ETCD_UNAUTHENTICATED)
    {
        *ngx_slprintf(cause, last, "%V", &message) = '\0';

        result->code = (ngx_int_t) code;
        result->cause = (char *) cause;
    }
}


static ngx_uint_t
ngx_registry_etcd_needs_token(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_registry_etcd_t  *etcd = call->etcd;

    if (result->code <= NGX_REGISTRY_ETCD_OK || call == &etcd->login
        || call->tries == NGX_REGISTRY_ETCD_TRIES
        || etcd->link->registry->user.len == 0)
    {
        return 0;
    }

    /*
     * The last three have no code of their own: authentication was turned
     * on, or a user or a role has changed, as 3.4 and as 3.5 put it.
     */

    return result->code == NGX_REGISTRY_ETCD_UNAUTHENTICATED
           || ngx_strstr(result->cause, "user name is empty")
           || ngx_strstr(result->cause, "revision in header is old")
           || ngx_strstr(result->cause, "revision of auth store is old");
}


void
ngx_registry_etcd_login(ngx_registry_etcd_t *etcd)
{
    ngx_str_t           *password;
    ngx_registry_t      *registry;
    ngx_registry_buf_t  *b;

    registry = etcd->link->registry;

    if (registry->user.len == 0 || ngx_registry_etcd_call_busy(&etcd->login)) {
        return;
    }

    ngx_registry_etcd_call_init(etcd, &etcd->login, "/v3/auth/authenticate",
                                ngx_registry_etcd_logged_in, NULL);

    password = ngx_registry_link_secret(etcd->link, &registry->password);

    b = &etcd->login.body;

    ngx_registry_etcd_printf(b, "{\"name\":");
    (void) ngx_registry_text_json(b, &registry->user);
    ngx_registry_etcd_printf(b, ",\"password\":");
    (void) ngx_registry_text_json(b, password);
    ngx_registry_etcd_printf(b, "}");

    ngx_registry_etcd_call(&etcd->login);
}


static void
ngx_registry_etcd_logged_in(ngx_registry_etcd_call_t *call,
    ngx_registry_etcd_result_t *result)
{
    ngx_str_t             token;
    ngx_queue_t          *q;
    ngx_registry_etcd_t  *etcd;

    etcd = call->etcd;

    ngx_registry_etcd_call_cancel(call);

    /* the second means that authentication is off, and no token is needed */

    if (result->code != NGX_REGISTRY_ETCD_OK
        && result->code != NGX_REGISTRY_ETCD_FAILED_PRECONDITION)
    {
        ngx_registry_etcd_fail(etcd, result->code > 0 ? "login" : NULL,
                               result->cause);
        return;
    }

    token = ngx_registry_json_text(ngx_registry_json_get(result->json,
                                                         "token"));

    ngx_registry_buf_free(&etcd->token);
    ngx_registry_buf_init(&etcd->token, NGX_REGISTRY_ETCD_MAX_TOKEN);

    if (ngx_registry_buf_append(&etcd->token, token.data, token.len) != NGX_OK)
    {
        ngx_registry_etcd_fail(etcd, "login", "the token cannot be kept");
        return;
    }

    etcd->token_number++;

    while (!ngx_queue_empty(&etcd->parked)) {
        q = ngx_queue_head(&etcd->parked);

        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it relinks */
        ngx_queue_remove(q);

        call = ngx_queue_data(q, ngx_registry_etcd_call_t, queue);
        call->parked = 0;

        ngx_registry_etcd_send(call);
    }
}


/* for punctuation, names and numbers only: 256 bytes at most */

void ngx_cdecl
ngx_registry_etcd_printf(ngx_registry_buf_t *b, const char *fmt, ...)
{
    u_char   text[256], *p;
    va_list  args;

    va_start(args, fmt);
    p = ngx_vslprintf(text, text + sizeof(text), fmt, args);
    va_end(args);

    (void) ngx_registry_buf_append(b, text, p - text);
}


/* "name":"base64", of the bytes and then of the suffix, which may be NULL */

void
ngx_registry_etcd_bytes(ngx_registry_buf_t *b, const char *name,
    ngx_str_t *bytes, ngx_str_t *suffix)
{
    size_t     size;
    ngx_str_t  src, dst;

    ngx_registry_etcd_printf(b, "\"%s\":\"", name);

    src.len = bytes->len + (suffix ? suffix->len : 0);
    size = ngx_base64_encoded_length(src.len);

    dst.data = ngx_registry_buf_reserve(b, size + src.len);
    if (dst.data == NULL) {
        return;
    }

    src.data = dst.data + size;

    if (bytes->len) {
        ngx_memcpy(src.data, bytes->data, bytes->len);
    }

    if (suffix) {
        ngx_memcpy(src.data + bytes->len, suffix->data, suffix->len);
    }

    ngx_encode_base64(&dst, &src);
    b->len += dst.len;

    ngx_registry_etcd_printf(b, "\"");
}


/*
 * One range holds the path and all below it.  It also holds siblings such
 * as "path-2", which whoever reads it must leave out.
 */

void
ngx_registry_etcd_range(ngx_registry_buf_t *b, ngx_registry_etcd_feed_t *ef,
    ngx_str_t *after)
{
    ngx_str_t  path;

    static ngx_str_t  nul = ngx_string("\0");
    static ngx_str_t  slash = ngx_string("/");
    static ngx_str_t  past_slash = ngx_string("0");

    path = ef->feed->path;

    if (path.len == 1 && path.data[0] == '/') {
        path.len = 0;
    }

    if (after && after->len) {
        ngx_registry_etcd_bytes(b, "key", after, &nul);

    } else {
        ngx_registry_etcd_bytes(b, "key", &path,
                                (ef->narrow || path.len == 0) ? &slash : NULL);
    }

    ngx_registry_etcd_printf(b, ",");
    ngx_registry_etcd_bytes(b, "range_end", &path, &past_slash);
}
