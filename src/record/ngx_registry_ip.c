
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_record.h>


static ngx_int_t ngx_registry_ip_parse4(ngx_str_t *text, u_char *bytes);


ngx_int_t
ngx_registry_ip_parse(ngx_str_t *text, ngx_registry_ip_t *ip)
{
    char    copy[INET6_ADDRSTRLEN];
    u_char  bytes[16];

    if (ngx_registry_ip_parse4(text, bytes) == NGX_OK) {
        ngx_registry_ip_set(ip, bytes, 4);
        return NGX_OK;
    }

    if (text->len < 2 || text->len >= sizeof(copy)
        || memchr(text->data, ':', text->len) == NULL
        || memchr(text->data, '\0', text->len) != NULL)
    {
        return NGX_DECLINED;
    }

    ngx_memcpy(copy, text->data, text->len);
    copy[text->len] = '\0';

    if (inet_pton(AF_INET6, copy, bytes) != 1) {
        return NGX_DECLINED;
    }

    ngx_registry_ip_set(ip, bytes, 16);

    return NGX_OK;
}


void
ngx_registry_ip_set(ngx_registry_ip_t *ip, const void *bytes, size_t len)
{
    static const u_char  mapped[12] = { [10] = 0xff, [11] = 0xff };

    if (len == 16 && ngx_memcmp(bytes, mapped, sizeof(mapped)) == 0) {
        bytes = (const u_char *) bytes + sizeof(mapped);
        len = 4;
    }

    ngx_memzero(ip, sizeof(ngx_registry_ip_t));
    ngx_memcpy(ip->bytes, bytes, len);

    ip->version = (len == 4) ? 4 : 6;
}


ngx_registry_reason_e
ngx_registry_ip_check(ngx_registry_ip_t *ip)
{
    static const u_char  zeroes[16];

    if (ip->version == 4) {

        /* all of 0.0.0.0/8 means "this host" */

        if (ip->bytes[0] == 0) {
            return NGX_REGISTRY_UNSPECIFIED_ADDRESS;
        }

        if ((ip->bytes[0] & 0xf0) == 0xe0
            || ngx_memcmp(ip->bytes, "\xff\xff\xff\xff", 4) == 0)
        {
            return NGX_REGISTRY_MULTICAST_ADDRESS;
        }

    } else if (ip->version == 6) {

        if (ngx_memcmp(ip->bytes, zeroes, sizeof(zeroes)) == 0) {
            return NGX_REGISTRY_UNSPECIFIED_ADDRESS;
        }

        if (ip->bytes[0] == 0xff) {
            return NGX_REGISTRY_MULTICAST_ADDRESS;
        }
    }

    return NGX_REGISTRY_ADMITTED;
}


/* a leading zero is refused: some read it as octal, and some do not */

static ngx_int_t
ngx_registry_ip_parse4(ngx_str_t *text, u_char *bytes)
{
    size_t      i;
    u_char      c;
    ngx_uint_t  n, octet, digits;

    n = 0;
    octet = 0;
    digits = 0;

    for (i = 0; i < text->len; i++) {
        c = text->data[i];

        if (c == '.' && digits && n < 3) {
            bytes[n++] = (u_char) octet;
            octet = 0;
            digits = 0;
            continue;
        }

        if (c < '0' || c > '9' || (digits && octet == 0)) {
            return NGX_DECLINED;
        }

        octet = octet * 10 + (c - '0');
        digits++;

        if (octet > 255) {
            return NGX_DECLINED;
        }
    }

    bytes[n] = (u_char) octet;

    return (n == 3 && digits) ? NGX_OK : NGX_DECLINED;
}
