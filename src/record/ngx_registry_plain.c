
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


#define ngx_registry_plain_graphic(c)  ((c) > ' ' && (c) < 0x7f)


static ngx_uint_t ngx_registry_plain_binary(ngx_str_t *value);
static ngx_uint_t ngx_registry_plain_is_name(ngx_registry_parser_t *rp,
    ngx_str_t *value);
static ngx_int_t ngx_registry_plain_key(ngx_registry_parser_t *rp,
    ngx_str_t *value);


ngx_int_t
ngx_registry_plain_parse(ngx_registry_parser_t *rp, ngx_str_t *value)
{
    ngx_int_t  rc;

    if (ngx_registry_plain_binary(value) || ngx_registry_record_is_yaml(value))
    {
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

    return ngx_registry_line_parse(rp, value);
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


ngx_uint_t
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


/* files that were joined have a byte order mark at the start of any line */

void
ngx_registry_plain_trim(ngx_str_t *text)
{
    size_t      len;
    ngx_uint_t  i;

    static const ngx_str_t  blanks[] = {
        ngx_string(" "),
        ngx_string("\t"),
        ngx_string("\r"),
        ngx_string("\n"),
        ngx_string("\x1a"),              /* DOS's end of file */
        ngx_string("\xc2\xa0"),          /* no-break space */
        ngx_string("\xe2\x80\x8b"),      /* zero-width space */
        ngx_string("\xe3\x80\x80"),      /* ideographic space */
        ngx_string("\xef\xbb\xbf"),
        ngx_null_string
    };

    if (text->len == 0
        || (ngx_registry_plain_graphic(text->data[0])
            && ngx_registry_plain_graphic(text->data[text->len - 1])))
    {
        return;
    }

    for (i = 0; blanks[i].len; /* void */ ) {
        len = blanks[i].len;

        if (text->len < len) {
            i++;
            continue;
        }

        if (ngx_memcmp(text->data, blanks[i].data, len) == 0) {
            text->data += len;

        } else if (ngx_memcmp(text->data + text->len - len, blanks[i].data, len)
                   != 0)
        {
            i++;
            continue;
        }

        text->len -= len;
        i = 0;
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


ngx_uint_t
ngx_registry_plain_among(ngx_str_t *text, const char *const *words)
{
    while (*words && !ngx_registry_text_is(text, *words)) {
        words++;
    }

    return *words != NULL;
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
