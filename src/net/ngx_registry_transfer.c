
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <net/ngx_registry_budget.h>
#include <net/ngx_registry_transfer.h>


#define NGX_REGISTRY_TRANSFER_MAX_HEAD   (64 * 1024)
#define NGX_REGISTRY_TRANSFER_MAX_PAGE   (16 * 1024)
#define NGX_REGISTRY_TRANSFER_MAX_REPLY  (1024 * 1024)

/* of bytes on their way, in either direction */
#define NGX_REGISTRY_TRANSFER_MAX_QUEUE  (64 * 1024 * 1024)

#define NGX_REGISTRY_TRANSFER_READ_SIZE  (64 * 1024L)
#define NGX_REGISTRY_TRANSFER_GZIP_SIZE  4096L
#define NGX_REGISTRY_TRANSFER_BULK_SIZE  (8 * 1024 * 1024L)
#define NGX_REGISTRY_TRANSFER_QUOTE      200


static const char *ngx_registry_transfer_setup(ngx_registry_curl_transfer_t *t,
    ngx_registry_curl_options_t *options);
static ngx_uint_t ngx_registry_transfer_set_common(
    ngx_registry_curl_transfer_t *t);
static ngx_uint_t ngx_registry_transfer_set_url(ngx_registry_curl_transfer_t *t,
    ngx_str_t *uri);
static ngx_uint_t ngx_registry_transfer_set_body(
    ngx_registry_curl_transfer_t *t, ngx_registry_curl_options_t *options);
static ngx_uint_t ngx_registry_transfer_add_header(
    ngx_registry_curl_transfer_t *t, const char *start, ngx_str_t *value);
static ngx_uint_t ngx_registry_transfer_set_connected(
    ngx_registry_curl_transfer_t *t);
static void ngx_registry_transfer_connected(ngx_registry_curl_transfer_t *t);
static int ngx_registry_transfer_socket(void *data, curl_socket_t fd,
    curlsocktype purpose);
static size_t ngx_registry_transfer_read(char *p, size_t size, size_t n,
    void *data);
static size_t ngx_registry_transfer_head(char *p, size_t size, size_t n,
    void *data);
static size_t ngx_registry_transfer_write(char *p, size_t size, size_t n,
    void *data);
static size_t ngx_registry_transfer_keep(ngx_registry_curl_transfer_t *t,
    ngx_registry_buf_t *b, char *p, size_t n);
static void ngx_registry_transfer_describe(ngx_registry_curl_reply_t *reply,
    u_char *p, u_char *last);


ngx_registry_curl_transfer_t *
ngx_registry_transfer_create(ngx_registry_curl_t *client,
    ngx_registry_curl_options_t *options, const char **error)
{
    size_t                         max;
    ngx_registry_curl_transfer_t  *t;

    t = ngx_calloc(sizeof(ngx_registry_curl_transfer_t), client->origin->log);
    if (t == NULL) {
        *error = "out of memory";
        return NULL;
    }

    t->client = client;
    t->done = options->done;
    t->stream = options->stream;
    t->timeout = options->timeout;
    t->idle_timeout = options->idle_timeout;
    t->open = options->open;

    max = options->max_size ? options->max_size
                            : NGX_REGISTRY_TRANSFER_MAX_REPLY;

    ngx_registry_buf_init(&t->out, NGX_REGISTRY_TRANSFER_MAX_QUEUE);
    ngx_registry_buf_init(&t->head, NGX_REGISTRY_TRANSFER_MAX_HEAD);
    ngx_registry_buf_init(&t->in,
                          t->stream ? NGX_REGISTRY_TRANSFER_MAX_QUEUE : max);

    *error = ngx_registry_transfer_setup(t, options);

    if (*error) {
        ngx_registry_transfer_free(t);
        return NULL;
    }

    return t;
}


void
ngx_registry_transfer_free(ngx_registry_curl_transfer_t *t)
{
    curl_easy_cleanup(t->easy);
    curl_slist_free_all(t->headers);
    curl_slist_free_all(t->connect_to);

    ngx_registry_buf_free(&t->out);
    ngx_registry_buf_free(&t->head);
    ngx_registry_buf_free(&t->in);

    ngx_free(t);
}


static const char *
ngx_registry_transfer_setup(ngx_registry_curl_transfer_t *t,
    ngx_registry_curl_options_t *options)
{
    size_t                       n;
    ngx_uint_t                   i;
    ngx_registry_curl_header_t  *h;

    t->easy = curl_easy_init();
    if (t->easy == NULL) {
        return "out of memory";
    }

    for (i = 0; i < NGX_REGISTRY_CURL_HEADERS; i++) {
        h = &options->headers[i];

        for (n = 0; n < h->value.len; n++) {
            if (h->value.data[n] < ' ') {
                return "a token or another header has a control character";
            }
        }

        if (h->start
            && !ngx_registry_transfer_add_header(t, h->start, &h->value))
        {
            return "out of memory";
        }
    }

    if (!ngx_registry_transfer_set_common(t)
        || !ngx_registry_transfer_set_url(t, &options->uri)
        || !ngx_registry_transfer_set_body(t, options)
        || !ngx_registry_transfer_set(t, CUSTOMREQUEST, options->method)
        || !ngx_registry_transfer_set(t, HTTPHEADER, t->headers))
    {
        return "libcurl could not prepare the request";
    }

    /*
     * Before 8.1, a stream whose buffer is full stops its connection, and any
     * other that ends meanwhile loses its trailers.  Pages that are not needed
     * are never touched.
     */

    if (options->bulk
        && curl_version_info(CURLVERSION_NOW)->version_num < 0x080100)
    {
        (void) ngx_registry_transfer_set(t, BUFFERSIZE,
                                         NGX_REGISTRY_TRANSFER_BULK_SIZE);
    }

    /* small reads keep what one turn of the loop inflates within its queue */

    if (options->gzip
        && (curl_version_info(CURLVERSION_NOW)->features & CURL_VERSION_LIBZ)
        && !(ngx_registry_transfer_set(t, ACCEPT_ENCODING, "gzip")
             && ngx_registry_transfer_set(t, BUFFERSIZE,
                                          NGX_REGISTRY_TRANSFER_GZIP_SIZE)))
    {
        return "libcurl could not prepare the request";
    }

    if (ngx_strcmp(t->client->origin->server->scheme.data, "https") == 0
        && !ngx_registry_transfer_set_tls(t))
    {
        return "libcurl does not support the TLS settings";
    }

    return NULL;
}


static ngx_uint_t
ngx_registry_transfer_set_common(ngx_registry_curl_transfer_t *t)
{
    /* without HTTP/2 in libcurl this fails, and HTTP/1.1 is used */

    if (t->client->grpc) {
        (void) ngx_registry_transfer_set(t, MAXAGE_CONN,
                                         (long) NGX_MAX_INT32_VALUE);

    } else if (t->client->http2 && !t->open) {
        (void) ngx_registry_transfer_set(t, HTTP_VERSION,
                                         (long) CURL_HTTP_VERSION_2TLS);
        (void) ngx_registry_transfer_set(t, PIPEWAIT, 1L);

    } else {
        (void) ngx_registry_transfer_set(t, HTTP_VERSION,
                                         (long) CURL_HTTP_VERSION_1_1);
    }

#if (LIBCURL_VERSION_NUM >= 0x075700)

    /* or else removing a handle waits for its name lookup to end */

    (void) ngx_registry_transfer_set(t, QUICK_EXIT, 1L);

#endif

    return ngx_registry_transfer_set(t, PRIVATE, t)
           && ngx_registry_transfer_set(t, ERRORBUFFER, t->detail)
           && ngx_registry_transfer_set(t, NOSIGNAL, 1L)
           && ngx_registry_transfer_set(t, PROXY, "")
           && ngx_registry_transfer_set(t, PATH_AS_IS, 1L)
           && ngx_registry_transfer_set(t, TCP_KEEPALIVE, 1L)
           && ngx_registry_transfer_set(t, USERAGENT, "ngx_registry_module")
           && ngx_registry_transfer_set(t, BUFFERSIZE,
                                        NGX_REGISTRY_TRANSFER_READ_SIZE)
           && ngx_registry_transfer_set(t, SOCKOPTFUNCTION,
                                        ngx_registry_transfer_socket)
           && ngx_registry_transfer_set(t, SOCKOPTDATA, t)
           && ngx_registry_transfer_set(t, HEADERFUNCTION,
                                        ngx_registry_transfer_head)
           && ngx_registry_transfer_set(t, HEADERDATA, t)
           && ngx_registry_transfer_set(t, WRITEFUNCTION,
                                        ngx_registry_transfer_write)
           && ngx_registry_transfer_set(t, WRITEDATA, t);
}


/* libcurl 7.88 fails a request "with prior knowledge" on a shared connection */

ngx_int_t
ngx_registry_transfer_dial(ngx_registry_curl_transfer_t *t)
{
    long  version;

    t->dials = !t->client->connected;
    t->redial = 0;

    version = t->dials ? CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE
                       : CURL_HTTP_VERSION_2TLS;

    if (ngx_registry_transfer_set(t, HTTP_VERSION, version)
        && ngx_registry_transfer_set(t, FRESH_CONNECT, (long) t->dials)
        && ngx_registry_transfer_set(t, PIPEWAIT, (long) !t->dials)
        && ngx_registry_transfer_set_connected(t))
    {
        return NGX_OK;
    }

    return NGX_ERROR;
}


#if (LIBCURL_VERSION_NUM >= 0x075000)

static int
ngx_registry_transfer_prereq(void *data, char *remote, char *local,
    int remote_port, int local_port)
{
    ngx_registry_transfer_connected(data);

    return CURL_PREREQFUNC_OK;
}


static ngx_uint_t
ngx_registry_transfer_set_connected(ngx_registry_curl_transfer_t *t)
{
    return ngx_registry_transfer_set(t, PREREQFUNCTION,
                                     ngx_registry_transfer_prereq)
           && ngx_registry_transfer_set(t, PREREQDATA, t);
}

#else

/* before 7.80, only libcurl's trace tells that a request has a connection */

static int
ngx_registry_transfer_trace(CURL *easy, curl_infotype type, char *p, size_t n,
    void *data)
{
    if (type == CURLINFO_HEADER_OUT) {
        ngx_registry_transfer_connected(data);
    }

    return 0;
}


static ngx_uint_t
ngx_registry_transfer_set_connected(ngx_registry_curl_transfer_t *t)
{
    return ngx_registry_transfer_set(t, DEBUGFUNCTION,
                                     ngx_registry_transfer_trace)
           && ngx_registry_transfer_set(t, DEBUGDATA, t)
           && ngx_registry_transfer_set(t, VERBOSE, 1L);
}

#endif


static void
ngx_registry_transfer_connected(ngx_registry_curl_transfer_t *t)
{
    t->client->connected = 1;
    t->dials = 0;
    t->begun = 1;
}


static ngx_uint_t
ngx_registry_transfer_set_url(ngx_registry_curl_transfer_t *t, ngx_str_t *uri)
{
    u_char                 *url;
    ngx_str_t              *base;
    ngx_uint_t              ok;
    ngx_registry_origin_t  *origin;

    static ngx_str_t        local = ngx_string("http://localhost");

    origin = t->client->origin;
    base = origin->socket ? &local : &origin->server->text;

    if (origin->socket
        && !ngx_registry_transfer_set(t, UNIX_SOCKET_PATH, origin->socket))
    {
        return 0;
    }

    if (t->client->connect_to) {
        t->connect_to = curl_slist_append(NULL, t->client->connect_to);

        if (t->connect_to == NULL
            || !ngx_registry_transfer_set(t, CONNECT_TO, t->connect_to))
        {
            return 0;
        }
    }

    url = ngx_alloc(base->len + uri->len + 1, origin->log);
    if (url == NULL) {
        return 0;
    }

    (void) ngx_sprintf(url, "%V%V%Z", base, uri);

    ok = ngx_registry_transfer_set(t, URL, (char *) url);

    ngx_free(url);

    return ok;
}


static ngx_uint_t
ngx_registry_transfer_set_body(ngx_registry_curl_transfer_t *t,
    ngx_registry_curl_options_t *options)
{
    if (!t->open && options->body.len == 0
        && (options->method == NULL || ngx_strcmp(options->method, "GET") == 0))
    {
        return 1;
    }

    if (!ngx_registry_transfer_add_header(t, "Expect:", NULL)
        || ngx_registry_buf_append(&t->out, options->body.data,
                                   options->body.len)
           != NGX_OK)
    {
        return 0;
    }

    if (!t->open) {
        return ngx_registry_transfer_set(t, POSTFIELDSIZE, (long) t->out.len)
               && ngx_registry_transfer_set(t, POSTFIELDS, t->out.data);
    }

    if (!ngx_registry_transfer_set(t, POST, 1L)
        || !ngx_registry_transfer_set(t, READFUNCTION,
                                      ngx_registry_transfer_read)
        || !ngx_registry_transfer_set(t, READDATA, t))
    {
        return 0;
    }

    if (t->client->grpc) {
        return 1;
    }

    /*
     * Go's server answers before the body's end only on a connection that
     * it will close.  An open body cannot be sent again, as libcurl would
     * have to on finding a cached connection dead.
     */

    return ngx_registry_transfer_add_header(t, "Connection: close", NULL)
           && ngx_registry_transfer_add_header(t, "Transfer-Encoding: chunked",
                                               NULL)
           && ngx_registry_transfer_set(t, FRESH_CONNECT, 1L)
           && ngx_registry_transfer_set(t, FORBID_REUSE, 1L);
}


static ngx_uint_t
ngx_registry_transfer_add_header(ngx_registry_curl_transfer_t *t,
    const char *start, ngx_str_t *value)
{
    u_char             *line;
    struct curl_slist  *headers;

    static ngx_str_t    none = ngx_string("");

    if (value == NULL || value->len == 0) {
        value = &none;
    }

    line = ngx_alloc(ngx_strlen(start) + value->len + 1,
                     t->client->origin->log);
    if (line == NULL) {
        return 0;
    }

    (void) ngx_sprintf(line, "%s%V%Z", start, value);

    headers = curl_slist_append(t->headers, (char *) line);

    ngx_free(line);

    if (headers == NULL) {
        return 0;
    }

    t->headers = headers;

    return 1;
}


static int
ngx_registry_transfer_socket(void *data, curl_socket_t fd, curlsocktype purpose)
{
    ngx_registry_curl_transfer_t  *t = data;

    const char  *cause;

    cause = ngx_registry_budget_admit(fd);

    t->client->starved |= (cause != NULL);

    /* this connection would be of HTTP/1.1 */

    if (t->client->grpc && !t->dials) {

        if (!t->client->pinned && !t->begun) {
            t->redial = 1;
            return CURL_SOCKOPT_ERROR;
        }

        cause = "the connection was closed";
    }

    if (cause) {
        ngx_registry_transfer_error(t, "%s", cause);
        return CURL_SOCKOPT_ERROR;
    }

    return CURL_SOCKOPT_OK;
}


static size_t
ngx_registry_transfer_read(char *p, size_t size, size_t n, void *data)
{
    ngx_registry_curl_transfer_t  *t = data;

    n = ngx_min(n * size, t->out.len - t->sent);

    if (n == 0) {
        ngx_registry_buf_reset(&t->out);
        t->sent = 0;
        t->paused = 1;

        return CURL_READFUNC_PAUSE;
    }

    ngx_memcpy(p, t->out.data + t->sent, n);
    t->sent += n;

    return n;
}


static size_t
ngx_registry_transfer_head(char *p, size_t size, size_t n, void *data)
{
    ngx_registry_curl_transfer_t  *t = data;

    long  status;

    n *= size;

    /* libcurl does not report the end of a reply while the body is paused */

    if (t->open && t->client->grpc && n > sizeof("grpc-status:") - 1
        && ngx_strncmp(p, "grpc-status:", sizeof("grpc-status:") - 1) == 0)
    {
        t->trailed = 1;
        ngx_registry_transfer_ready(t);
    }

    if (n == 0 || t->status || (p[0] != CR && p[0] != LF)) {
        return ngx_registry_transfer_keep(t, &t->head, p, n);
    }

    if (curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &status) == CURLE_OK
        && status >= 200)
    {
        t->status = status;
        ngx_registry_transfer_ready(t);
    }

    return n;
}


static size_t
ngx_registry_transfer_write(char *p, size_t size, size_t n, void *data)
{
    ngx_registry_curl_transfer_t  *t = data;

    size_t  room;

    n *= size;

    ngx_registry_transfer_ready(t);

    if (t->status / 100 != 2) {
        room = ngx_min(NGX_REGISTRY_TRANSFER_MAX_PAGE, t->in.max) - t->in.len;

        if (n > room) {
            t->cut = 1;
            n = room;
        }
    }

    return ngx_registry_transfer_keep(t, &t->in, p, n);
}


static size_t
ngx_registry_transfer_keep(ngx_registry_curl_transfer_t *t,
    ngx_registry_buf_t *b, char *p, size_t n)
{
    if (t->idle_timeout) {
        ngx_registry_timer_set(&t->idle_timer, t->idle_timeout);
    }

    if (ngx_registry_buf_append(b, p, n) == NGX_OK) {
        return n;
    }

    if (b->overflow) {
        ngx_registry_transfer_error(t, "the reply%s is larger than %uz bytes",
                                    b == &t->head ? "'s header" : "", b->max);

    } else {
        ngx_registry_transfer_error(t, "out of memory");
    }

    return 0;
}


void
ngx_registry_transfer_ready(ngx_registry_curl_transfer_t *t)
{
    if (!t->ready) {
        t->ready = 1;
        ngx_queue_insert_tail(&t->client->ready, &t->ready_queue);
    }
}


void ngx_cdecl
ngx_registry_transfer_error(ngx_registry_curl_transfer_t *t, const char *fmt,
    ...)
{
    va_list  args;

    if (t->error[0]) {
        return;
    }

    va_start(args, fmt);
    *ngx_vslprintf(t->error, t->error + sizeof(t->error) - 1, fmt, args) = '\0';
    va_end(args);
}


void
ngx_registry_transfer_finish(ngx_registry_curl_transfer_t *t, CURLcode code)
{
    long    err;
    u_char  text[128];

    t->finished = 1;

    ngx_registry_transfer_ready(t);

    if (code == CURLE_OK || t->cut) {
        return;
    }

    /* libcurl's text has a duration, which would make each one look new */

    if (code == CURLE_COULDNT_CONNECT) {

        if (curl_easy_getinfo(t->easy, CURLINFO_OS_ERRNO, &err) != CURLE_OK
            || err == 0)
        {
            ngx_registry_transfer_error(t, "connect() failed");
            return;
        }

        t->err = (ngx_err_t) err;

        *ngx_strerror(err, text, sizeof(text) - 1) = '\0';

        ngx_registry_transfer_error(t, "connect() failed (%l: %s)", err, text);
        return;
    }

    ngx_registry_transfer_error(t, "%s", t->detail[0]
                                         ? t->detail
                                         : curl_easy_strerror(code));
}


void
ngx_registry_transfer_reply(ngx_registry_curl_transfer_t *t,
    ngx_registry_curl_reply_t *reply, u_char *cause)
{
    reply->status = t->status;
    reply->err = t->err;
    reply->body.len = t->in.len;
    reply->body.data = t->in.data ? t->in.data : (u_char *) "";
    reply->headers.len = t->head.len;
    reply->headers.data = t->head.data;

    if (t->finished && t->error[0]) {
        reply->error = (char *) t->error;
        reply->cause = reply->error;
        return;
    }

    reply->error = NULL;
    reply->cause = (char *) cause;

    ngx_registry_transfer_describe(reply, cause,
                                   cause + NGX_REGISTRY_CURL_ERROR_LEN - 1);
}


static void
ngx_registry_transfer_describe(ngx_registry_curl_reply_t *reply, u_char *p,
    u_char *last)
{
    u_char     *end;
    ngx_str_t   type, line;

    p = ngx_slprintf(p, last, "HTTP %ui", reply->status);

    if (reply->status / 100 == 3) {
        p = ngx_slprintf(p, last, " (redirects are not followed)");

    } else if (ngx_registry_curl_header(reply, "Content-Type", &type) == NGX_OK)
    {
        end = ngx_strlchr(type.data, type.data + type.len, ';');
        type.len = end ? (size_t) (end - type.data) : type.len;

        line = reply->body;
        line.len = ngx_min(line.len, NGX_REGISTRY_TRANSFER_QUOTE);

        end = ngx_strlchr(line.data, line.data + line.len, LF);
        line.len = end ? (size_t) (end - line.data) : line.len;

        if (reply->status >= 400 && line.len && type.len == 10
            && ngx_strncasecmp(type.data, (u_char *) "text/plain", 10) == 0)
        {
            p = ngx_slprintf(p, last, ": %V", &line);

        } else {
            p = ngx_slprintf(p, last, " (%V)", &type);
        }
    }

    *p = '\0';
}


ngx_int_t
ngx_registry_curl_header(ngx_registry_curl_reply_t *reply, const char *name,
    ngx_str_t *value)
{
    size_t   len;
    u_char  *p, *end, *last;

    if (reply->headers.len == 0) {
        return NGX_DECLINED;
    }

    len = ngx_strlen(name);
    last = reply->headers.data + reply->headers.len;

    for (p = reply->headers.data; /* void */ ; p = end + 1) {

        end = ngx_strlchr(p, last, LF);
        if (end == NULL) {
            return NGX_DECLINED;
        }

        if ((size_t) (end - p) > len && p[len] == ':'
            && ngx_strncasecmp(p, (u_char *) name, len) == 0)
        {
            break;
        }
    }

    for (p += len + 1; p < end && *p <= ' '; p++) { /* void */ }

    while (end > p && end[-1] <= ' ') {
        end--;
    }

    value->len = end - p;
    value->data = p;

    return NGX_OK;
}


ngx_int_t
ngx_registry_curl_escape(ngx_registry_buf_t *b, ngx_str_t *src)
{
    u_char  *p, *last;

    p = ngx_registry_buf_reserve(b, 3 * src->len);
    if (p == NULL) {
        return NGX_ERROR;
    }

    last = (u_char *) ngx_escape_uri(p, src->data, src->len,
                                     NGX_ESCAPE_URI_COMPONENT);
    b->len += last - p;

    return NGX_OK;
}
