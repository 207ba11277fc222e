
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>


#define NGX_REGISTRY_TEXT_NAME  32


typedef struct {
    u_char      *pos;
    u_char      *end;
    u_char      *mark;    /* the last boundary with room for "..." after it */
    unsigned     cut:1;
    unsigned     quoted:1;
} ngx_registry_text_out_t;


static u_char *ngx_registry_text_conceal(u_char *dst, size_t size,
    ngx_str_t *src, ngx_uint_t quoted);
static ngx_uint_t ngx_registry_text_suspect(ngx_str_t *text);
static size_t ngx_registry_text_printable(u_char *p, u_char *last);
static void ngx_registry_text_put(ngx_registry_text_out_t *out, const void *p,
    size_t len);
static void ngx_registry_text_copy(ngx_registry_text_out_t *out, u_char *p,
    u_char *last);
static u_char *ngx_registry_text_finish(ngx_registry_text_out_t *out);
static u_char ngx_registry_text_next(u_char **pos, u_char *last,
    ngx_uint_t decode);
static u_char *ngx_registry_text_userinfo(u_char *p, u_char *last,
    ngx_uint_t decode, ngx_uint_t url);
static u_char *ngx_registry_text_argument(u_char **start, u_char *last,
    ngx_uint_t decode);


static const u_char  ngx_registry_text_hex[] = "0123456789ABCDEF";

/* how the names of credentials end, punctuation and case aside */

static const ngx_str_t  ngx_registry_text_secrets[] = {
    ngx_string("password"),
    ngx_string("passwd"),
    ngx_string("pwd"),
    ngx_string("passphrase"),
    ngx_string("secret"),
    ngx_string("token"),
    ngx_string("credential"),
    ngx_string("credentials"),
    ngx_string("authorization"),
    ngx_string("apikey"),
    ngx_string("accesskey"),
    ngx_string("accesskeyid"),
    ngx_string("secretkey"),
    ngx_string("privatekey"),
    ngx_null_string
};


u_char *
ngx_registry_text_clean(u_char *dst, size_t size, ngx_str_t *src)
{
    ngx_registry_text_out_t  out = { dst, dst + size, dst, 0, 0 };

    if (src->len) {
        ngx_registry_text_copy(&out, src->data, src->data + src->len);
    }

    return ngx_registry_text_finish(&out);
}


u_char *
ngx_registry_text_redact(u_char *dst, size_t size, ngx_str_t *src)
{
    return ngx_registry_text_conceal(dst, size, src, 0);
}


u_char *
ngx_registry_text_quotable(u_char *dst, size_t size, ngx_str_t *src)
{
    return ngx_registry_text_conceal(dst, size, src, 1);
}


static u_char *
ngx_registry_text_conceal(u_char *dst, size_t size, ngx_str_t *src,
    ngx_uint_t quoted)
{
    u_char                   c, *p, *at, *last, *from, *end;
    uint32_t                 recent;
    ngx_str_t                name;
    ngx_uint_t               encoded;
    ngx_registry_text_out_t  out = { dst, dst + size, dst, 0, quoted };

    if (src->len == 0) {
        return dst;
    }

    p = src->data;
    last = p + src->len;

    if (!ngx_registry_text_suspect(src)) {
        ngx_registry_text_copy(&out, p, last);
        return ngx_registry_text_finish(&out);
    }

    from = p;
    name.data = p;
    recent = 0;

    end = ngx_registry_text_userinfo(p, last, 0, 0);

    for ( ;; ) {

        if (end > p) {
            ngx_registry_text_copy(&out, from, p);
            ngx_registry_text_put(&out, "***", 3);
            p = end;
            from = end;
            name.data = end;
        }

        if (p == last || out.cut || (size_t) (p - from) > size) {
            break;
        }

        at = p;
        c = ngx_registry_text_next(&p, last, 1);
        encoded = (p - at > 1);
        recent = (recent << 8 | c) & 0xffffff;
        end = p;

        if (recent == (':' << 16 | '/' << 8 | '/')) {
            end = ngx_registry_text_userinfo(p, last, encoded, 1);

        } else if (!encoded && (c == '/' || c == ' ' || c == '"')) {
            end = ngx_registry_text_userinfo(p, last, 0, 0);

        } else if (c == '=' || (c == ':' && (recent >> 8 & 0xff) == '"')) {
            name.len = at - name.data;

            if (ngx_registry_text_secret(&name)) {
                end = ngx_registry_text_argument(&p, last, encoded);
            }
        }

        if (c == '=' || c == '&' || c == '?' || c == '/' || c == ',') {
            name.data = p;
        }
    }

    ngx_registry_text_copy(&out, from, last);

    return ngx_registry_text_finish(&out);
}


ngx_int_t
ngx_registry_text_json(ngx_registry_buf_t *b, ngx_str_t *src)
{
    size_t  i, n, from, len;
    u_char  c, escape[6];

    (void) ngx_registry_buf_literal(b, "\"");

    for (i = 0, from = 0; i < src->len; i += n) {
        c = src->data[i];
        n = ngx_registry_text_printable(src->data + i, src->data + src->len);

        if (n && c != '"' && c != '\\') {
            continue;
        }

        if (n) {
            escape[0] = '\\';
            escape[1] = c;
            len = 2;

        } else {
            len = (c < 0x80) ? 6 : 5;
            ngx_memcpy(escape, (c < 0x80) ? "\\u00" : "\\\\x", 4);
            escape[len - 2] = ngx_registry_text_hex[c >> 4];
            escape[len - 1] = ngx_registry_text_hex[c & 0xf];
        }

        (void) ngx_registry_buf_append(b, src->data + from, i - from);
        (void) ngx_registry_buf_append(b, escape, len);

        n = 1;
        from = i + 1;
    }

    if (from < src->len) {
        (void) ngx_registry_buf_append(b, src->data + from, src->len - from);
    }

    return ngx_registry_buf_literal(b, "\"");
}


ngx_uint_t
ngx_registry_text_secret(ngx_str_t *name)
{
    size_t            i, n;
    u_char            c, *end, tail[NGX_REGISTRY_TEXT_NAME];
    const ngx_str_t  *word;

    end = tail + sizeof(tail);
    n = 0;

    for (i = name->len; i && name->len - i < sizeof(tail); i--) {
        c = ngx_tolower(name->data[i - 1]);

        if (c >= 'a' && c <= 'z') {
            *(end - ++n) = c;
        }
    }

    for (word = ngx_registry_text_secrets; word->len; word++) {
        if (word->len <= n && *(end - word->len) == word->data[0]
            && ngx_memcmp(end - word->len, word->data, word->len) == 0)
        {
            return 1;
        }
    }

    return n == 4 && ngx_memcmp(end - 4, "pass", 4) == 0;
}


ngx_uint_t
ngx_registry_text_same(const ngx_str_t *a, const ngx_str_t *b)
{
    size_t  i;

    if (a->len != b->len) {
        return 0;
    }

    for (i = 0; i < a->len && a->data[i] == b->data[i]; i++) { /* void */ }

    for ( /* void */ ; i < a->len; i++) {
        if (ngx_tolower(a->data[i]) != ngx_tolower(b->data[i])) {
            return 0;
        }
    }

    return 1;
}


ngx_uint_t
ngx_registry_text_is(const ngx_str_t *text, const char *word)
{
    ngx_str_t  other;

    other.len = ngx_strlen(word);
    other.data = (u_char *) word;

    return ngx_registry_text_same(text, &other);
}


ngx_int_t
ngx_registry_text_percent(u_char *p, u_char *last)
{
    u_char      c;
    ngx_int_t   byte;
    ngx_uint_t  i;

    if (last - p < 3 || *p != '%') {
        return NGX_DECLINED;
    }

    byte = 0;

    for (i = 1; i < 3; i++) {
        c = ngx_tolower(p[i]);

        if (c >= '0' && c <= '9') {
            byte = byte * 16 + (c - '0');

        } else if (c >= 'a' && c <= 'f') {
            byte = byte * 16 + (c - 'a' + 10);

        } else {
            return NGX_DECLINED;
        }
    }

    return byte;
}


/* a credential stands before "@" or after a name, maybe encoded */

static ngx_uint_t
ngx_registry_text_suspect(ngx_str_t *text)
{
    size_t  i;
    u_char  c;

    for (i = 0; i < text->len; i++) {
        c = text->data[i];

        if (c == '@' || c == '=' || c == '"' || c == '%') {
            return 1;
        }
    }

    return 0;
}


/* the length of the character at p; 0 if it is invalid, or a control */

static size_t
ngx_registry_text_printable(u_char *p, u_char *last)
{
    size_t    i, n;
    uint32_t  u;

    static const uint32_t  least[] = { 0, 0, 0xa0, 0x800, 0x10000 };

    if (*p < 0x80) {
        return *p >= 0x20 && *p != 0x7f;
    }

    n = (*p >= 0xf0) ? 4 : (*p >= 0xe0) ? 3 : 2;

    if (*p < 0xc0 || *p > 0xf4 || (size_t) (last - p) < n) {
        return 0;
    }

    u = *p & (0x7f >> n);

    for (i = 1; i < n; i++) {
        if ((p[i] & 0xc0) != 0x80) {
            return 0;
        }

        u = u << 6 | (p[i] & 0x3f);
    }

    /* U+2028 and U+2029 end a line for some readers */

    if (u < least[n] || u > 0x10ffff || (u >= 0xd800 && u <= 0xdfff)
        || u == 0x2028 || u == 0x2029)
    {
        return 0;
    }

    return n;
}


static void
ngx_registry_text_put(ngx_registry_text_out_t *out, const void *p, size_t len)
{
    if (out->cut || len > (size_t) (out->end - out->pos)) {
        out->cut = 1;
        return;
    }

    out->pos = ngx_cpymem(out->pos, p, len);

    if (out->end - out->pos >= 3) {
        out->mark = out->pos;
    }
}


static void
ngx_registry_text_copy(ngx_registry_text_out_t *out, u_char *p, u_char *last)
{
    size_t  n;
    u_char  escape[4];

    while (p < last && !out->cut) {

        if (out->quoted && (*p == '"' || *p == '\\')) {
            n = 0;

        } else if (*p >= 0x20 && *p < 0x7f && out->end - out->pos > 3) {
            *out->pos++ = *p++;
            out->mark = out->pos;
            continue;

        } else {
            n = ngx_registry_text_printable(p, last);
        }

        if (n) {
            ngx_registry_text_put(out, p, n);
            p += n;
            continue;
        }

        escape[0] = '\\';
        escape[1] = 'x';
        escape[2] = ngx_registry_text_hex[*p >> 4];
        escape[3] = ngx_registry_text_hex[*p & 0xf];

        ngx_registry_text_put(out, escape, sizeof(escape));
        p++;
    }
}


static u_char *
ngx_registry_text_finish(ngx_registry_text_out_t *out)
{
    size_t  n;

    if (!out->cut) {
        return out->pos;
    }

    n = ngx_min(out->end - out->mark, 3);
    ngx_memset(out->mark, '.', n);

    return out->mark + n;
}


static u_char
ngx_registry_text_next(u_char **pos, u_char *last, ngx_uint_t decode)
{
    ngx_int_t  byte;

    if (decode && **pos == '%') {
        byte = ngx_registry_text_percent(*pos, last);

        if (byte != NGX_DECLINED) {
            *pos += 3;
            return (u_char) byte;
        }
    }

    return *(*pos)++;
}


/*
 * Returns the "@" that ends the userinfo at p, or p.  Outside a URL only
 * "user:password@" counts.  In one, a password may hold an unescaped "/", so
 * the search goes on past an authority that does not end in a port.
 */

static u_char *
ngx_registry_text_userinfo(u_char *p, u_char *last, ngx_uint_t decode,
    ngx_uint_t url)
{
    u_char      c, *at, *start, *found;
    ngx_uint_t  colon, password;

    start = p;
    found = p;
    colon = 0;
    password = 0;

    while (p < last) {
        at = p;
        c = ngx_registry_text_next(&p, last, decode);

        if (c == ' ' || (c == '"' && !url)) {
            break;
        }

        if (c == '/' || c == '?' || c == '#') {
            if (!url || !password || found != start) {
                break;
            }

        } else if (c == '@') {
            found = (url || colon) ? at : found;

        } else if (c == ']' && *start == '[') {
            colon = 0;
            password = 0;

        } else if (c == ':') {
            colon = 1;

        } else if (colon && (c < '0' || c > '9')) {
            password = 1;
        }
    }

    return found;
}


/* returns the end of the value at *start, and moves that past a quote */

static u_char *
ngx_registry_text_argument(u_char **start, u_char *last, ngx_uint_t decode)
{
    u_char  c, quote, *p, *at;

    for (p = *start; p < last && *p == ' '; p++) { /* void */ }

    quote = (p < last && (*p == '"' || *p == '\'')) ? *p++ : 0;
    *start = p;

    while (p < last) {
        at = p;
        c = ngx_registry_text_next(&p, last, decode);

        if (quote ? (c == quote) : (c == '&' || *at == ' ')) {
            return at;
        }

        if (c == '\\' && p < last) {
            p++;
        }
    }

    return last;
}
