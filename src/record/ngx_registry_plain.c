
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


#define ngx_registry_plain_space(c)                                           \
    ((c) == ' ' || (c) == '\t' || (c) == '\r' || (c) == '\n')


static ngx_uint_t ngx_registry_plain_binary(ngx_str_t *value);
static ngx_uint_t ngx_registry_plain_is_name(ngx_registry_parser_t *rp,
    ngx_str_t *value);
static ngx_int_t ngx_registry_plain_key(ngx_registry_parser_t *rp,
    ngx_str_t *value);
static ngx_str_t ngx_registry_plain_word(ngx_str_t *rest);
static void ngx_registry_plain_parameter(ngx_registry_parser_t *rp,
    ngx_str_t *word);
static ngx_uint_t ngx_registry_plain_digits(ngx_str_t *text);


ngx_int_t
ngx_registry_plain_parse(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    ngx_int_t  rc;
    ngx_str_t  rest, line;

    if (ngx_registry_plain_binary(value)) {
        return ngx_registry_parser_refuse(rp, NGX_REGISTRY_BAD_VALUE);
    }

    rc = ngx_registry_plain_key(rp, value);

    if (rc != NGX_DECLINED) {
        return rc;
    }

    if (ngx_registry_plain_is_name(rp, value)) {
        ngx_registry_parser_begin(rp);
        rp->endpoint.host = *value;

        return ngx_registry_parser_report(rp);
    }

    if (!(rp->formats & NGX_REGISTRY_FORMAT_LINES)
        || rp->conf->address_field.len)
    {
        return NGX_OK;
    }

    rc = NGX_OK;

    for (rest = *value; rest.len && rc == NGX_OK; /* void */ ) {
        line = ngx_registry_plain_cut(&rest, '\n');
        rc = ngx_registry_plain_line(rp, &line);
    }

    return rc;
}


/* "[server] ADDRESS[#START] [PARAMETER ...][;] [# comment]" */

ngx_int_t
ngx_registry_plain_line(ngx_registry_parser_t *rp, ngx_str_t *line)
{
    ngx_int_t               rc;
    ngx_str_t               rest, word, start;
    ngx_uint_t              pairs;
    ngx_registry_address_t  a;

    rest = *line;
    word = ngx_registry_plain_word(&rest);

    if (word.len == 0) {
        return NGX_OK;
    }

    if (rest.len && ngx_registry_text_is(&word, "server")) {
        word = ngx_registry_plain_word(&rest);
    }

    ngx_registry_parser_begin(rp);
    ngx_registry_address_split(&word, &a);

    if (a.port.len) {
        start = a.port;
        word = ngx_registry_plain_cut(&start, '#');

        if (ngx_registry_plain_digits(&start)) {
            a.port = word;
        }
    }

    ngx_registry_address_offer(rp, &a);

    pairs = rp->meta.pairs;

    for ( ;; ) {
        word = ngx_registry_plain_word(&rest);

        if (word.len == 0) {
            break;
        }

        ngx_registry_plain_parameter(rp, &word);
    }

    rc = ngx_registry_parser_report(rp);

    ngx_registry_meta_truncate(&rp->meta, pairs);

    return rc;
}


static ngx_uint_t
ngx_registry_plain_binary(ngx_str_t *value)
{
    size_t  i;
    u_char  c;

    for (i = 0; i < value->len; i++) {
        c = value->data[i];

        if ((c < ' ' && !ngx_registry_plain_space(c)) || c == 0x7f) {
            return 1;
        }
    }

    return 0;
}


/*
 * A bare word is a host only if the watch supplies a port.  In a key named
 * "leader" it is a member's name even then, and so may one with dots be.
 */

static ngx_uint_t
ngx_registry_plain_is_name(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    size_t      i;
    u_char      c;
    ngx_uint_t  dots, supplied;

    if (value->len == 0 || value->len > NGX_REGISTRY_MAX_HOST) {
        return 0;
    }

    dots = 0;

    for (i = 0; i < value->len; i++) {
        c = ngx_tolower(value->data[i]);

        if (c == '.') {
            dots = 1;

        } else if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9')
                   && c != '-' && c != '_')
        {
            return 0;
        }
    }

    supplied = (rp->conf->port || rp->conf->default_port)
               && (rp->formats & NGX_REGISTRY_FORMAT_LINES);

    if ((rp->formats & NGX_REGISTRY_FORMAT_PATRONI)
        && ngx_registry_text_is(&rp->leaf, "leader"))
    {
        return !dots || !supplied;
    }

    return !dots && !supplied && !ngx_registry_plain_digits(value);
}


/* returns NGX_DECLINED unless it is the key that counts */

static ngx_int_t
ngx_registry_plain_key(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    ngx_uint_t              marker;
    ngx_registry_address_t  a;

    if (!(rp->formats & (NGX_REGISTRY_FORMAT_LINES|NGX_REGISTRY_FORMAT_UPSYNC))
        || rp->conf->address_field.len
        || memchr(value->data, ':', value->len)
        || ngx_registry_address_in_key(rp, &a) != NGX_OK)
    {
        return NGX_DECLINED;
    }

    /* DolphinScheduler marks a dead server with "host:port-start-pid" */

    marker = ngx_registry_plain_digits(value) && a.port.len
             && ngx_registry_number_whole(&a.port, 65535) < 0;

    /* Curator fills a node that was given no data with its writer's IP */

    if (value->len && !marker && !ngx_registry_text_same(value, &a.host)) {
        return NGX_DECLINED;
    }

    ngx_registry_parser_begin(rp);
    ngx_registry_address_offer(rp, &a);

    return ngx_registry_parser_report(rp);
}


/* the next word without a final ";"; empty at a comment or the end */

static ngx_str_t
ngx_registry_plain_word(ngx_str_t *rest)
{
    ngx_str_t  word;

    ngx_registry_plain_trim(rest);

    word.data = rest->data;
    word.len = 0;

    if (rest->len == 0 || rest->data[0] == '#') {
        return word;
    }

    while (word.len < rest->len
           && !ngx_registry_plain_space(word.data[word.len]))
    {
        word.len++;
    }

    rest->data += word.len;
    rest->len -= word.len;

    if (word.data[word.len - 1] == ';') {
        word.len--;
    }

    return word;
}


static void
ngx_registry_plain_parameter(ngx_registry_parser_t *rp, ngx_str_t *word)
{
    ngx_str_t                         name, value;
    const ngx_registry_state_word_t  *s;

    value = *word;
    name = ngx_registry_plain_cut(&value, '=');

    if (ngx_registry_text_is(&name, "weight")) {
        ngx_registry_parser_weight(rp, &value, 1);
        return;
    }

    if (ngx_registry_parser_limit(rp, &name, &value) == NGX_OK) {
        return;
    }

    if (name.len == word->len) {
        value = name;

    } else if (!ngx_registry_text_is(&name, "state")) {
        ngx_registry_meta_add(&rp->meta, &name, &value);
        return;
    }

    for (s = ngx_registry_state_words; s->word; s++) {
        if (ngx_registry_text_is(&value, s->word)) {
            ngx_registry_parser_state(rp, s->state);
            return;
        }
    }

    rp->endpoint.reason = NGX_REGISTRY_BAD_VALUE;
}


static ngx_uint_t
ngx_registry_plain_digits(ngx_str_t *text)
{
    size_t  i;

    for (i = 0; i < text->len; i++) {
        if (text->data[i] < '0' || text->data[i] > '9') {
            return 0;
        }
    }

    return text->len != 0;
}


void
ngx_registry_plain_trim(ngx_str_t *text)
{
    while (text->len && ngx_registry_plain_space(text->data[0])) {
        text->data++;
        text->len--;
    }

    while (text->len && ngx_registry_plain_space(text->data[text->len - 1])) {
        text->len--;
    }
}


/* takes what comes before the separator off *rest, or else all of it */

ngx_str_t
ngx_registry_plain_cut(ngx_str_t *rest, u_char separator)
{
    size_t      taken;
    u_char     *p;
    ngx_str_t   part;

    part = *rest;

    if (rest->len == 0) {
        return part;
    }

    p = memchr(rest->data, separator, rest->len);

    if (p) {
        part.len = p - rest->data;
    }

    taken = part.len + (p != NULL);

    rest->data += taken;
    rest->len -= taken;

    return part;
}


/* in any case; the part is at least three bytes long */

ngx_uint_t
ngx_registry_plain_contains(ngx_str_t *text, const char *part)
{
    size_t     i;
    ngx_str_t  window;

    window.len = ngx_strlen(part);

    for (i = 0; i + window.len <= text->len; i++) {
        window.data = text->data + i;

        if ((window.data[0] | 0x20) == (part[0] | 0x20)
            && (window.data[2] | 0x20) == (part[2] | 0x20)
            && ngx_registry_text_is(&window, part))
        {
            return 1;
        }
    }

    return 0;
}
