
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


/*
 * The syntax of nginx's "server" directive, where the word "server" and the
 * semicolon may be left out:
 *
 *     [server] ADDRESS[#START] [PARAMETER ...][;] [# comment]
 */


#define NGX_REGISTRY_LINE_SEPARATOR  1
#define NGX_REGISTRY_LINE_BREAK      2

/* how far to look past a separator, for the colon of another address */
#define NGX_REGISTRY_LINE_AHEAD      (NGX_REGISTRY_MAX_HOST + 1)


static ngx_uint_t ngx_registry_line_block(ngx_str_t *rest);
static ngx_int_t ngx_registry_line_server(ngx_registry_parser_t *rp,
    ngx_str_t rest);
static void ngx_registry_line_parameter(ngx_registry_parser_t *rp,
    ngx_str_t *word);
static ngx_uint_t ngx_registry_line_continues(ngx_str_t *word,
    ngx_uint_t new_line);
static ngx_uint_t ngx_registry_line_skip(ngx_str_t *rest);
static ngx_str_t ngx_registry_line_word(ngx_str_t *rest);
static size_t ngx_registry_line_quoted(u_char *p, u_char *last);
static size_t ngx_registry_line_user(u_char *p, u_char *last);
static void ngx_registry_line_unquote(ngx_str_t *text);
static ngx_uint_t ngx_registry_line_separates(u_char *p, u_char *last,
    ngx_uint_t colon, ngx_uint_t text);


ngx_int_t
ngx_registry_line_parse(ngx_registry_parser_t *rp, ngx_str_t *text)
{
    ngx_int_t  rc;
    ngx_str_t  rest, server;

    rest = *text;

    for (rc = NGX_OK; rest.len && rc == NGX_OK; /* void */ ) {
        server = ngx_registry_line_next(&rest);

        if (server.len) {
            rc = ngx_registry_line_server(rp, server);
        }
    }

    return rc;
}


ngx_str_t
ngx_registry_line_next(ngx_str_t *rest)
{
    ngx_str_t   server, ahead, word;
    ngx_uint_t  directive, passed;

    (void) ngx_registry_line_skip(rest);

    server = *rest;

    if (ngx_registry_line_block(rest)) {
        (void) ngx_registry_line_skip(rest);
        server.len = 0;
        return server;
    }

    word = ngx_registry_line_word(rest);
    directive = ngx_registry_text_is(&word, "server");

    for ( ;; ) {
        ahead = *rest;
        passed = ngx_registry_line_skip(&ahead);

        /* only a directive that lacks its semicolon goes on in a new line */

        if (ahead.len == 0
            || ((passed & NGX_REGISTRY_LINE_BREAK)
                && (!directive || (passed & NGX_REGISTRY_LINE_SEPARATOR))))
        {
            break;
        }

        word = ngx_registry_line_word(&ahead);

        if (passed
            && !ngx_registry_line_continues(&word,
                                            passed & NGX_REGISTRY_LINE_BREAK))
        {
            break;
        }

        *rest = ahead;
    }

    server.len -= rest->len;

    (void) ngx_registry_line_skip(rest);

    return server;
}


/* takes "upstream NAME {" or "}" off *rest, if it starts so */

static ngx_uint_t
ngx_registry_line_block(ngx_str_t *rest)
{
    ngx_str_t  ahead, word;

    ahead = *rest;
    word = ngx_registry_line_word(&ahead);

    if (ngx_registry_text_is(&word, "upstream")) {
        word = ngx_registry_line_word(&ahead);

        if (word.len && word.data[word.len - 1] != '{') {
            word = ngx_registry_line_word(&ahead);
        }

        if (word.len == 0 || word.data[word.len - 1] != '{') {
            return 0;
        }

    } else if (!ngx_registry_text_is(&word, "}")) {
        return 0;
    }

    *rest = ahead;

    return 1;
}


static ngx_int_t
ngx_registry_line_server(ngx_registry_parser_t *rp, ngx_str_t rest)
{
    ngx_int_t               rc;
    ngx_str_t               word, start;
    ngx_uint_t              pairs;
    ngx_registry_address_t  a;

    word = ngx_registry_line_word(&rest);

    if (rest.len && ngx_registry_text_is(&word, "server")) {
        word = ngx_registry_line_word(&rest);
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

    while (rest.len) {
        word = ngx_registry_line_word(&rest);

        if (word.len) {
            ngx_registry_line_parameter(rp, &word);
        }
    }

    rc = ngx_registry_parser_report(rp);

    ngx_registry_meta_truncate(&rp->meta, pairs);

    return rc;
}


/* "route" and "slow_start" reach the workers as metadata */

static void
ngx_registry_line_parameter(ngx_registry_parser_t *rp, ngx_str_t *word)
{
    ngx_str_t                         name, value;
    const ngx_registry_state_word_t  *s;

    /* names are always resolved */

    if (ngx_registry_text_is(word, "resolve")) {
        return;
    }

    value = *word;
    name = ngx_registry_plain_cut(&value, '=');

    ngx_registry_line_unquote(&value);

    if (ngx_registry_text_is(&name, "weight")) {
        ngx_registry_parser_weight(rp, &value, 1);
        return;
    }

    if (ngx_registry_parser_limit(rp, &name, &value) == NGX_OK) {
        return;
    }

    if (name.len == word->len || ngx_registry_text_is(&name, "state")) {
        s = ngx_registry_state_find(ngx_registry_state_words,
                                    (name.len == word->len) ? word : &value);

        ngx_registry_parser_state(rp, s->state);

        if (s->word == NULL) {
            rp->endpoint.reason = NGX_REGISTRY_BAD_VALUE;
        }

        return;
    }

    if (ngx_registry_text_is(&name, "status")) {
        s = ngx_registry_state_find(ngx_registry_state_words, &value);
        ngx_registry_parser_state(rp, s->state);
    }

    /* a switch is metadata as well, for the sake of "match=down=0" */

    (void) ngx_registry_state_switch(rp, &name, &value, 1);

    ngx_registry_meta_add(&rp->meta, &name, &value);
}


/* whether a word where a new server could start is a parameter instead */

static ngx_uint_t
ngx_registry_line_continues(ngx_str_t *word, ngx_uint_t new_line)
{
    size_t  i;

    for (i = 0; i < word->len && word->data[i] != ':'; i++) {
        if (word->data[i] == '=') {
            return 1;
        }
    }

    return ngx_registry_text_is(word, "resolve")
           || ngx_registry_text_is(word, "backup")
           || ngx_registry_text_is(word, "drain")
           || ngx_registry_text_is(word, "down")
           || (!new_line
               && ngx_registry_state_find(ngx_registry_state_words, word)->word
                  != NULL);
}


/* moves to the next word, and returns which kinds of border it passed */

static ngx_uint_t
ngx_registry_line_skip(ngx_str_t *rest)
{
    u_char      c;
    ngx_uint_t  passed;

    passed = 0;

    while (rest->len) {
        c = rest->data[0];

        if (c == '#') {
            (void) ngx_registry_plain_cut(rest, LF);
            passed |= NGX_REGISTRY_LINE_BREAK;
            continue;
        }

        if (c == LF) {
            passed |= NGX_REGISTRY_LINE_BREAK;

        } else if (c == ';' || c == ',') {
            passed |= NGX_REGISTRY_LINE_SEPARATOR;

        } else if (!ngx_registry_plain_space(c)) {
            break;
        }

        rest->data++;
        rest->len--;
    }

    return passed;
}


/* takes the next word off *rest; quotes around all of it are left out */

static ngx_str_t
ngx_registry_line_word(ngx_str_t *rest)
{
    u_char      c, *last;
    ngx_str_t   word;
    ngx_uint_t  colon, slashes, text;

    (void) ngx_registry_line_skip(rest);

    word.data = rest->data;
    last = rest->data + rest->len;

    colon = 0;
    slashes = 0;
    text = 0;

    for (word.len = 0; word.len < rest->len; word.len++) {
        c = word.data[word.len];

        /* nearly all of any word */

        if ((c >= '0' && c <= '9') || c == '.' || (c >= 'a' && c <= 'z')) {
            continue;
        }

        if ((c == '"' || c == '\'')
            && (word.len == 0 || word.data[word.len - 1] == '='))
        {
            word.len += ngx_registry_line_quoted(&word.data[word.len], last);
            continue;
        }

        if (ngx_registry_plain_space(c)
            || ((c == ';' || c == ',')
                && ngx_registry_line_separates(&word.data[word.len], last,
                                               colon, text)))
        {
            break;
        }

        colon |= (c == ':');
        slashes += (c == '/');
        text |= (c == '=' || c == '?' || slashes > 2);

        if (c == '/' && slashes == 2 && !text) {
            word.len += ngx_registry_line_user(&word.data[word.len], last);
        }
    }

    rest->data += word.len;
    rest->len -= word.len;

    ngx_registry_line_unquote(&word);

    return word;
}


/* how far it is to the quote that closes the one at p, or 0 if none does */

static size_t
ngx_registry_line_quoted(u_char *p, u_char *last)
{
    u_char  *end;

    for (end = p + 1; end < last && *end != LF; end++) {
        if (*end == *p) {
            return end - p;
        }
    }

    return 0;
}


/* how far it is from a URL's "//" to the "@" after its password, or 0 */

static size_t
ngx_registry_line_user(u_char *p, u_char *last)
{
    size_t   n;
    u_char  *end;

    n = 0;

    for (end = p + 1;
         end < last && *end != '/' && !ngx_registry_plain_space(*end);
         end++)
    {
        if (*end == '@') {
            n = end - p;
        }
    }

    return n;
}


static void
ngx_registry_line_unquote(ngx_str_t *text)
{
    if (text->len >= 2 && (text->data[0] == '"' || text->data[0] == '\'')
        && text->data[text->len - 1] == text->data[0])
    {
        text->data++;
        text->len -= 2;
    }
}


/*
 * Whether the semicolon or comma at p ends a word; "colon" and "text" tell of
 * the word so far.  It does not within free text, which is a parameter's value
 * or a URL's path, nor in "HOST,PORT".
 */

static ngx_uint_t
ngx_registry_line_separates(u_char *p, u_char *last, ngx_uint_t colon,
    ngx_uint_t text)
{
    u_char     *next;
    ngx_str_t   word;

    next = p + 1;

    if (next == last || ngx_registry_plain_space(*next) || *next == '#'
        || *next == '}' || *next == *p)
    {
        return *p == ';' || (colon && !text);
    }

    word.data = next;
    word.len = sizeof("server") - 1;

    if ((size_t) (last - next) > word.len
        && ngx_registry_plain_space(next[word.len])
        && ngx_registry_text_is(&word, "server"))
    {
        return 1;
    }

    while (next < last && next - p < NGX_REGISTRY_LINE_AHEAD
           && !ngx_registry_plain_space(*next) && !memchr(";,=", *next, 3))
    {
        if (*next++ == ':') {
            return colon ? !text : *p == ';';
        }
    }

    return 0;
}
