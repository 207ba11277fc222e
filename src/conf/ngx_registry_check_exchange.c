
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <conf/ngx_registry_check.h>


/* the parameters that say what a check sends, and what it expects */


#define NGX_REGISTRY_CHECK_MAX_HEADERS  8192


static size_t ngx_registry_check_token(ngx_str_t *value);


const char *
ngx_registry_check_method(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    if (value->len == 0
        || strspn((char *) value->data, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-")
           != value->len)
    {
        return "it must be a method in capitals";
    }

    *(ngx_str_t *) field = *value;

    return NULL;
}


const char *
ngx_registry_check_header(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_check_t *check = conf;

    size_t      i, len;
    u_char     *p;
    ngx_str_t   name;

    name.data = value->data;
    name.len = ngx_registry_check_token(value);

    if (name.len == 0 || value->data[name.len] != ':') {
        return "it must look like \"header=Name: value\"";
    }

    for (i = name.len; i < value->len; i++) {
        if ((value->data[i] < ' ' && value->data[i] != '\t')
            || value->data[i] == 0x7f)
        {
            return "it has a control character";
        }
    }

    if (ngx_registry_text_is(&name, "host")) {
        return "\"host=\" sets that header";
    }

    if (ngx_registry_text_is(&name, "connection")
        || ngx_registry_text_is(&name, "content-length")
        || ngx_registry_text_is(&name, "transfer-encoding"))
    {
        return "the check has no body, and closes its connection";
    }

    check->has_agent |= (ngx_registry_text_is(&name, "user-agent") != 0);

    len = check->headers.len + value->len + sizeof(CRLF) - 1;

    if (len > NGX_REGISTRY_CHECK_MAX_HEADERS) {
        return "the headers are over 8k in all";
    }

    p = ngx_pnalloc(cf->pool, len);
    if (p == NULL) {
        return "out of memory";
    }

    (void) ngx_sprintf(p, "%V%V" CRLF, &check->headers, value);

    check->headers.data = p;
    check->headers.len = len;

    return NULL;
}


static size_t
ngx_registry_check_token(ngx_str_t *value)
{
    return strspn((char *) value->data,
                  "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                  "0123456789!#$%&'*+-.^_`|~");
}


/* nginx has read "\r", "\n" and "\t" already, and has left "\xNN" */

const char *
ngx_registry_check_bytes(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_str_t *bytes = field;

    size_t     i;
    ngx_int_t  n;

    if (value->len == 0) {
        return "it is empty";
    }

    bytes->len = 0;
    bytes->data = ngx_pnalloc(cf->pool, value->len);

    if (bytes->data == NULL) {
        return "out of memory";
    }

    for (i = 0; i < value->len; i++) {
        n = value->data[i];

        if (n == '\\' && value->data[i + 1] == 'x') {
            n = (value->len - i < 4) ? NGX_ERROR
                                     : ngx_hextoi(&value->data[i + 2], 2);
            if (n == NGX_ERROR) {
                return "\"\\x\" takes two hexadecimal digits";
            }

            i += 3;
        }

        bytes->data[bytes->len++] = (u_char) n;
    }

    return NULL;
}


const char *
ngx_registry_check_expect(ngx_conf_t *cf, void *conf, void *field,
    ngx_str_t *value)
{
    ngx_registry_check_t *check = conf;

#if (NGX_PCRE)
    ngx_regex_compile_t  rc;
#endif

    check->expect = *value;
    check->expected.len = 0;

    if (value->data[0] != '~') {
        return ngx_registry_check_bytes(cf, conf, &check->expected, value);
    }

#if (NGX_PCRE)

    if (value->len == 1) {
        return "it is empty";
    }

    ngx_memzero(&rc, sizeof(ngx_regex_compile_t));

    rc.pattern.data = value->data + 1;
    rc.pattern.len = value->len - 1;
    rc.pool = cf->pool;
    rc.err.len = NGX_MAX_CONF_ERRSTR - 1;
    rc.err.data = ngx_pcalloc(cf->temp_pool, NGX_MAX_CONF_ERRSTR);

    if (rc.err.data == NULL) {
        return "out of memory";
    }

    if (ngx_regex_compile(&rc) != NGX_OK) {
        return (char *) rc.err.data;
    }

    check->regex = rc.regex;

    return NULL;

#else

    return "nginx was built without regular expressions";

#endif
}
