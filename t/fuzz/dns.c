
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/dns/ngx_registry_dns_parse.h>


/* the input is a reply to a question for "a.test", of each type in turn */


#define require(condition)  if (!(condition)) { abort(); }


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


static void
check_name(ngx_registry_dns_name_t *name)
{
    char  *text = (char *) name->text;

    require(memchr(text, '\0', sizeof(name->text)));
    require(text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.*")]
            == '\0');
}


static void
check_records(ngx_registry_buf_t *b, ngx_uint_t addresses)
{
    ngx_uint_t                  i;
    ngx_registry_dns_record_t  *r;

    r = ngx_registry_dns_records(b);

    for (i = 0; i < ngx_registry_dns_count(b); i++) {
        check_name(&r[i].name);
        require((r[i].ip.version != 0) == addresses);
    }
}


static void
check_reply(ngx_str_t *reply, ngx_uint_t type)
{
    ngx_int_t                  rc;
    ngx_str_t                  name = ngx_string("a.test");
    ngx_registry_dns_answer_t  answer;

    ngx_registry_dns_answer_init(&answer, &name, type);

    rc = ngx_registry_dns_parse(&answer, reply);

    require((rc == NGX_ERROR) == (answer.error != NULL));
    require(rc == NGX_OK || answer.records.len + answer.additional.len == 0);
    require(rc == NGX_ERROR || !ngx_registry_dns_truncated(reply));

    /* after an error the same question goes to the next server */

    require(rc != NGX_ERROR || ngx_strcmp(answer.name.text, name.data) == 0);
    require(rc != NGX_AGAIN || answer.aliases);
    require(answer.aliases <= NGX_REGISTRY_DNS_ALIASES);

    check_name(&answer.name);
    check_records(&answer.records, type != NGX_REGISTRY_DNS_SRV);
    check_records(&answer.additional, 1);

    ngx_registry_dns_answer_free(&answer);
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ngx_str_t  reply = { size, (u_char *) data };

    check_reply(&reply, NGX_REGISTRY_DNS_SRV);
    check_reply(&reply, NGX_REGISTRY_DNS_A);
    check_reply(&reply, NGX_REGISTRY_DNS_AAAA);

    return 0;
}
