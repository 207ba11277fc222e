
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_record.h>


ngx_int_t
ngx_registry_ip_parse(ngx_str_t *text, ngx_registry_ip_t *ip)
{
    char    copy[INET6_ADDRSTRLEN];
    u_char  bytes[16];

    if (text->len < 2 || text->len >= sizeof(copy)
        || memchr(text->data, '\0', text->len) != NULL)
    {
        return NGX_DECLINED;
    }

    ngx_memcpy(copy, text->data, text->len);
    copy[text->len] = '\0';

    if (inet_pton(AF_INET, copy, bytes) == 1) {
        ngx_registry_ip_set(ip, bytes, 4);

    } else if (inet_pton(AF_INET6, copy, bytes) == 1) {
        ngx_registry_ip_set(ip, bytes, 16);

    } else {
        return NGX_DECLINED;
    }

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
