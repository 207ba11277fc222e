
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_rules.h>


/* for a line's number and a cause */
#define NGX_REGISTRY_RULES_LABEL  128

/* what the rules may take, so that one more line can say why it is the last */
#define NGX_REGISTRY_RULES_ROOM                                               \
    (NGX_REGISTRY_MAX_META - NGX_REGISTRY_RULES_LABEL                         \
     - NGX_REGISTRY_RULE_LEN - 1)


static u_char *ngx_registry_rules_read(u_char *start, ngx_str_t rest);
static u_char *ngx_registry_rules_pair(u_char *p, ngx_uint_t line,
    const char *error, ngx_str_t *text);


ngx_registry_row_t *
ngx_registry_rules_row(ngx_registry_item_t *item)
{
    u_char              *p, buf[NGX_REGISTRY_MAX_META];
    ngx_str_t            meta, host;
    ngx_registry_ip_t    ip;
    ngx_registry_row_t   head;

    ngx_str_set(&meta, "");

    if (item->too_large) {
        p = ngx_registry_rules_pair(buf, 0, "the entry is too large", &meta);

    } else if (item->unreadable) {
        p = ngx_registry_rules_pair(buf, 0, "the entry cannot be read", &meta);

    } else if (item->value.len
               && memchr(item->value.data, '\0', item->value.len))
    {
        p = ngx_registry_rules_pair(buf, 0, "the entry has NUL bytes; write "
                                    "it as UTF-8", &meta);

    } else {
        p = ngx_registry_rules_read(buf, item->value);
    }

    meta.data = buf;
    meta.len = p - buf;

    /* a snapshot takes no row without an address: this one leads nowhere */

    ngx_str_set(&host, "0.0.0.0");
    ngx_registry_ip_set(&ip, "\0\0\0", 4);

    ngx_memzero(&head, sizeof(ngx_registry_row_t));

    head.port = 1;
    head.expired = item->expired;

    return ngx_registry_row_create(&head, &ip, 1, &item->key, &host, &meta);
}


static u_char *
ngx_registry_rules_read(u_char *start, ngx_str_t rest)
{
    u_char      *p, *end, buf[NGX_REGISTRY_RULE_LEN];
    ngx_str_t    text;
    ngx_uint_t   line, n;
    const char  *error;

    p = start;
    n = 0;

    for (line = 1; rest.len; line++) {
        text = ngx_registry_rule_line(&rest);

        if (text.len == 0) {
            continue;
        }

        error = (ngx_registry_rule_clean(&text, buf) == NGX_OK)
                ? NULL
                : "it is longer than " ngx_value(NGX_REGISTRY_RULE_LEN)
                  " bytes";

        end = ngx_registry_rules_pair(p, line, error, &text);

        if (++n > NGX_REGISTRY_MAX_ENTRY_RULES
            || end - start > NGX_REGISTRY_RULES_ROOM)
        {
            return ngx_registry_rules_pair(p, line,
                       "the entry has over "
                       ngx_value(NGX_REGISTRY_MAX_ENTRY_RULES) " rules or "
                       "15 kB of them; this line and the next are ignored",
                       &text);
        }

        p = end;
    }

    return p;
}


static u_char *
ngx_registry_rules_pair(u_char *p, ngx_uint_t line, const char *error,
    ngx_str_t *text)
{
    p += snprintf((char *) p, NGX_REGISTRY_RULES_LABEL, "%lu%s%s",
                  (unsigned long) line, error ? " " : "", error ? error : "")
         + 1;

    p = ngx_cpymem(p, text->data, text->len);
    *p++ = '\0';

    return p;
}
