
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_base64.h>


/* a digit's value plus one; 0 is no digit */

static const u_char  ngx_registry_base64_digits[256] = {
     0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,
     0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0,
     0,  0,  0,  0,  0,  0,  0,  0,  0,  0,  0, 63,  0,  0,  0, 64,
    53, 54, 55, 56, 57, 58, 59, 60, 61, 62,  0,  0,  0,  0,  0,  0,
     0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15,
    16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26,  0,  0,  0,  0,  0,
     0, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41,
    42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52
};

/* all ones if it is no digit */
#define ngx_registry_base64_digit(c)                                          \
    ((uint32_t) ngx_registry_base64_digits[c] - 1)


ngx_int_t
ngx_registry_base64_decode(ngx_registry_buf_t *b, const u_char *p, size_t len)
{
    size_t     i;
    u_char    *start, *dst;
    uint32_t   word, all;

    while (len && p[len - 1] == '=') {
        len--;
    }

    start = ngx_registry_buf_reserve(b, len * 3 / 4);
    if (start == NULL) {
        return NGX_ERROR;
    }

    dst = start;
    all = 0;

    for (i = 0; i + 4 <= len; i += 4) {
        word = ngx_registry_base64_digit(p[i]) << 18
               | ngx_registry_base64_digit(p[i + 1]) << 12
               | ngx_registry_base64_digit(p[i + 2]) << 6
               | ngx_registry_base64_digit(p[i + 3]);
        all |= word;

        *dst++ = (u_char) (word >> 16);
        *dst++ = (u_char) (word >> 8);
        *dst++ = (u_char) word;
    }

    for (word = 0; i < len; i++) {
        word = word << 6 | ngx_registry_base64_digit(p[i]);
        all |= word;

        if (i % 4) {
            *dst++ = (u_char) (word >> (6 - 2 * (i % 4)));
        }
    }

    if (all >> 24 || len % 4 == 1) {
        return NGX_DECLINED;
    }

    b->len += dst - start;

    return NGX_OK;
}


u_char *
ngx_registry_base64_encode(u_char *dst, const u_char *p, size_t len)
{
    size_t    i;
    uint32_t  bits;

    static const u_char  digits[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    for (i = 0; i < len; i += 3) {
        bits = p[i] << 16 | (i + 1 < len ? p[i + 1] << 8 : 0)
               | (i + 2 < len ? p[i + 2] : 0);

        *dst++ = digits[bits >> 18];
        *dst++ = digits[(bits >> 12) & 63];
        *dst++ = (i + 1 < len) ? digits[(bits >> 6) & 63] : '=';
        *dst++ = (i + 2 < len) ? digits[bits & 63] : '=';
    }

    return dst;
}
