
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>
#include <status/ngx_registry_report.h>


/* "?address=" */


#define ngx_registry_report_same_ip(a, b)                                     \
    (ngx_memcmp(a, b, sizeof(ngx_registry_ip_t)) == 0)


static uint64_t ngx_registry_report_ip_bit(ngx_registry_report_t *rp,
    ngx_registry_row_t *row);


ngx_int_t
ngx_registry_report_address_parse(ngx_registry_report_address_t *a,
    ngx_str_t *text)
{
    size_t                  i;
    u_char                  c;
    ngx_int_t               port;
    ngx_registry_address_t  parts;

    ngx_memzero(a, sizeof(ngx_registry_report_address_t));
    ngx_registry_address_split(text, &parts);

    port = parts.port.data ? ngx_atoi(parts.port.data, parts.port.len) : 0;

    if (parts.malformed || port == NGX_ERROR || port > 65535) {
        return NGX_DECLINED;
    }

    a->host = parts.host;
    a->port = parts.port.data ? port : -1;

    if (ngx_registry_ip_parse(&a->host, &a->ip) == NGX_OK) {
        return NGX_OK;
    }

    if (a->host.len && a->host.data[a->host.len - 1] == '.') {
        a->host.len--;
    }

    if (a->host.len == 0 || a->host.len > NGX_REGISTRY_MAX_HOST) {
        return NGX_DECLINED;
    }

    for (i = 0; i < a->host.len; i++) {
        c = ngx_tolower(a->host.data[i]);

        if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9')
            && c != '.' && c != '-' && c != '_')
        {
            return NGX_DECLINED;
        }
    }

    return NGX_OK;
}


/* an entry that has no usable port may be the one that was meant */

ngx_uint_t
ngx_registry_report_shows(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry)
{
    uint64_t                        bit;
    ngx_str_t                       host;
    ngx_registry_ip_t               ip;
    ngx_registry_row_t             *row;
    ngx_registry_report_address_t  *a;

    a = &rp->address;
    row = &entry->row;

    if (a->host.len == 0) {
        return 1;
    }

    if (ngx_registry_report_unreadable(row)
        || (a->port != -1 && row->port > 0 && row->port != a->port))
    {
        return 0;
    }

    host = ngx_registry_row_host(row);

    if (a->ip.version == 0) {
        return ngx_registry_text_same(&a->host, &host);
    }

    bit = ngx_registry_report_ip_bit(rp, row);

    if (bit) {

        /* an address that another member has taken is told by that member */

        return entry->reason != NGX_REGISTRY_ADMITTED
               || (bit & entry->spared & ~entry->own) == 0;
    }

    return ngx_registry_ip_parse(&host, &ip) == NGX_OK
           && ngx_registry_report_same_ip(&a->ip, &ip);
}


ngx_uint_t
ngx_registry_report_shows_static(ngx_registry_report_t *rp, ngx_str_t *server,
    ngx_str_t *address)
{
    ngx_registry_report_address_t  *a, own, written;

    a = &rp->address;

    if (a->host.len == 0) {
        return 1;
    }

    if (ngx_registry_report_address_parse(&own, address) != NGX_OK
        || (a->port != -1 && a->port != own.port))
    {
        return 0;
    }

    if (a->ip.version) {
        return ngx_registry_report_same_ip(&a->ip, &own.ip);
    }

    return ngx_registry_report_address_parse(&written, server) == NGX_OK
           && ngx_registry_text_same(&a->host, &written.host);
}


/* a row has only those that "allow", "leader" and a check have left in it */

ngx_uint_t
ngx_registry_report_unsure(ngx_registry_report_entry_t *entry)
{
    ngx_registry_row_t    *row;
    ngx_registry_watch_t  *watch;

    row = &entry->row;
    watch = entry->watch->conf;

    if (!row->named || ngx_registry_report_unreadable(row)) {
        return 0;
    }

    return row->nips == 0
           || row->nips == NGX_REGISTRY_MAX_IPS
           || watch->policy.allow
           || watch->policy.leader
           || (watch->upstream->check && !row->failing);
}


void
ngx_registry_report_narrow(ngx_registry_report_t *rp,
    ngx_registry_report_entry_t *entry)
{
    uint64_t  bit;

    bit = ngx_registry_report_ip_bit(rp, &entry->row);

    if (bit == 0 || bit == entry->own) {
        return;
    }

    if (ngx_registry_view_member(&ngx_registry_report_upstream(rp)->view,
                                 entry->watch->conf, &entry->row, entry->rank,
                                 bit, &entry->verdict)
        == 0)
    {
        entry->verdict.why = NGX_REGISTRY_WHY_DOWN;
    }
}


/* which of the row's addresses is asked for; 0 if none */

static uint64_t
ngx_registry_report_ip_bit(ngx_registry_report_t *rp, ngx_registry_row_t *row)
{
    ngx_uint_t          i;
    ngx_registry_ip_t  *ips;

    ips = ngx_registry_row_ips(row);

    for (i = 0; rp->address.ip.version && i < row->nips; i++) {
        if (ngx_registry_report_same_ip(&rp->address.ip, &ips[i])) {
            return (uint64_t) 1 << i;
        }
    }

    return 0;
}
