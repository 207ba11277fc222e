
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/dns/ngx_registry_dns_parse.h>


/* the parsers of c-ares 1.18 give no TTLs for SRV, and only the answers */


#define NGX_REGISTRY_DNS_NS         2
#define NGX_REGISTRY_DNS_CNAME      5
#define NGX_REGISTRY_DNS_SOA        6
#define NGX_REGISTRY_DNS_IN         1

#define NGX_REGISTRY_DNS_NXDOMAIN   3

#define NGX_REGISTRY_DNS_HEADER     12
#define NGX_REGISTRY_DNS_MAX_LABEL  63
#define NGX_REGISTRY_DNS_POINTERS   128

/*
 * A pointer has 14 bits.  dnsmasq, and c-ares before 1.34.7 as it writes a
 * reply out again, also point to names beyond that, and so hit others.  The
 * additional section of a longer reply is therefore not read.
 */
#define NGX_REGISTRY_DNS_REACH      16384

/* more than fit in a message */
#define NGX_REGISTRY_DNS_RECORDS    (4096 * sizeof(ngx_registry_dns_record_t))

#define ngx_registry_dns_16(p)  ((uint16_t) ((p)[0] << 8 | (p)[1]))

#define ngx_registry_dns_same(a, b)  (ngx_strcmp((a)->text, (b)->text) == 0)


typedef struct {
    ngx_str_t                 *reply;
    size_t                     next;
    ngx_uint_t                 left;       /* records in this section */

    /* the record that was read last; its type is 0 in another class */
    ngx_registry_dns_name_t    owner;
    ngx_uint_t                 type;
    uint32_t                   ttl;
    size_t                     data;
} ngx_registry_dns_reader_t;


static const char *ngx_registry_dns_refusal(ngx_str_t *reply);
static ngx_int_t ngx_registry_dns_sections(ngx_registry_dns_answer_t *answer,
    ngx_str_t *reply);
static ngx_int_t ngx_registry_dns_follow(ngx_registry_dns_answer_t *answer,
    ngx_registry_dns_reader_t *start);
static ngx_int_t ngx_registry_dns_absent(ngx_registry_dns_answer_t *answer,
    ngx_registry_dns_reader_t *r, ngx_uint_t aliased);
static ngx_int_t ngx_registry_dns_additional(ngx_registry_dns_answer_t *answer,
    ngx_registry_dns_reader_t *r);
static ngx_int_t ngx_registry_dns_take(ngx_registry_dns_answer_t *answer,
    ngx_registry_dns_reader_t *r, ngx_registry_buf_t *records);
static ngx_int_t ngx_registry_dns_next(ngx_registry_dns_reader_t *r);
static size_t ngx_registry_dns_name(ngx_str_t *reply, size_t at,
    ngx_registry_dns_name_t *name);
static u_char ngx_registry_dns_letter(u_char c);
static uint32_t ngx_registry_dns_ttl(u_char *p);


void
ngx_registry_dns_answer_init(ngx_registry_dns_answer_t *answer, ngx_str_t *name,
    ngx_uint_t type)
{
    ngx_memzero(answer, sizeof(ngx_registry_dns_answer_t));
    ngx_memcpy(answer->name.text, name->data, name->len);

    answer->type = type;
    answer->ttl = NGX_REGISTRY_DNS_NO_TTL;

    ngx_registry_buf_init(&answer->records, NGX_REGISTRY_DNS_RECORDS);
    ngx_registry_buf_init(&answer->additional, NGX_REGISTRY_DNS_RECORDS);
}


void
ngx_registry_dns_answer_free(ngx_registry_dns_answer_t *answer)
{
    ngx_registry_buf_free(&answer->records);
    ngx_registry_buf_free(&answer->additional);
}


ngx_uint_t
ngx_registry_dns_truncated(ngx_str_t *reply)
{
    return reply->len >= NGX_REGISTRY_DNS_HEADER && (reply->data[2] & 0x02);
}


ngx_int_t
ngx_registry_dns_parse(ngx_registry_dns_answer_t *answer, ngx_str_t *reply)
{
    ngx_int_t                  rc;
    ngx_registry_dns_answer_t  read;

    answer->error = ngx_registry_dns_refusal(reply);

    if (answer->error) {
        return NGX_ERROR;
    }

    read = *answer;

    rc = ngx_registry_dns_sections(&read, reply);

    if (rc == NGX_ERROR) {
        answer->error = read.error ? read.error : "the reply is malformed";
        ngx_registry_dns_answer_free(&read);

    } else {
        *answer = read;
    }

    return rc;
}


static const char *
ngx_registry_dns_refusal(ngx_str_t *reply)
{
    ngx_uint_t  code;

    static const char *const  causes[] = {
        NULL,
        "the server replied FORMERR",
        "the server replied SERVFAIL",
        NULL,
        "the server replied NOTIMP",
        "the server replied REFUSED"
    };

    if (reply->len < NGX_REGISTRY_DNS_HEADER
        || !(reply->data[2] & 0x80)
        || ngx_registry_dns_16(reply->data + 4) != 1)
    {
        return "the reply is malformed";
    }

    if (ngx_registry_dns_truncated(reply)) {
        return "the answer is too large for DNS, even over TCP";
    }

    code = reply->data[3] & 0x0f;

    return (code < sizeof(causes) / sizeof(causes[0]))
           ? causes[code] : "the server replied with an unknown error";
}


static ngx_int_t
ngx_registry_dns_sections(ngx_registry_dns_answer_t *answer, ngx_str_t *reply)
{
    ngx_int_t                  rc;
    ngx_uint_t                 aliases;
    ngx_registry_dns_reader_t  r;

    ngx_memzero(&r, sizeof(ngx_registry_dns_reader_t));

    r.reply = reply;
    r.next = ngx_registry_dns_name(reply, NGX_REGISTRY_DNS_HEADER, &r.owner);

    if (r.next == 0 || reply->len - r.next < 4) {
        return NGX_ERROR;
    }

    r.next += 4;
    r.left = ngx_registry_dns_16(reply->data + 6);

    aliases = answer->aliases;

    if (ngx_registry_dns_follow(answer, &r) != NGX_OK) {
        return NGX_ERROR;
    }

    while ((rc = ngx_registry_dns_next(&r)) == NGX_OK) {

        if (r.type == answer->type
            && ngx_registry_dns_same(&r.owner, &answer->name)
            && ngx_registry_dns_take(answer, &r, &answer->records) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    if (rc == NGX_ERROR) {
        return NGX_ERROR;
    }

    r.left = ngx_registry_dns_16(reply->data + 8);

    if (answer->records.len == 0) {
        return ngx_registry_dns_absent(answer, &r, answer->aliases > aliases);
    }

    if (answer->type != NGX_REGISTRY_DNS_SRV
        || reply->len > NGX_REGISTRY_DNS_REACH)
    {
        return NGX_OK;
    }

    return ngx_registry_dns_additional(answer, &r);
}


/* the aliases may come in any order */

static ngx_int_t
ngx_registry_dns_follow(ngx_registry_dns_answer_t *answer,
    ngx_registry_dns_reader_t *start)
{
    ngx_registry_dns_reader_t  r;

    r = *start;

    while (ngx_registry_dns_next(&r) == NGX_OK) {

        if (r.type != NGX_REGISTRY_DNS_CNAME
            || !ngx_registry_dns_same(&r.owner, &answer->name))
        {
            continue;
        }

        if (answer->aliases++ == NGX_REGISTRY_DNS_ALIASES) {
            answer->error = "the CNAME records form a loop or too long a chain";
            return NGX_ERROR;
        }

        if (ngx_registry_dns_name(r.reply, r.data, &answer->name) != r.next) {
            return NGX_ERROR;
        }

        answer->ttl = ngx_min(answer->ttl, r.ttl);

        r = *start;
    }

    return NGX_OK;
}


/* RFC 2308 tells a negative answer from a referral, and gives it a TTL */

static ngx_int_t
ngx_registry_dns_absent(ngx_registry_dns_answer_t *answer,
    ngx_registry_dns_reader_t *r, ngx_uint_t aliased)
{
    uint32_t    minimum;
    ngx_int_t   rc;
    ngx_uint_t  referred;

    referred = 0;

    while ((rc = ngx_registry_dns_next(r)) == NGX_OK) {

        if (r->type == NGX_REGISTRY_DNS_SOA && r->next - r->data >= 22) {
            minimum = ngx_registry_dns_ttl(r->reply->data + r->next - 4);
            minimum = ngx_min(minimum, r->ttl);
            answer->ttl = ngx_min(answer->ttl, minimum);

            return NGX_OK;
        }

        referred |= (r->type == NGX_REGISTRY_DNS_NS);
    }

    if (rc == NGX_ERROR) {
        return NGX_ERROR;
    }

    if ((r->reply->data[3] & 0x0f) != NGX_REGISTRY_DNS_NXDOMAIN) {

        if (aliased) {
            return NGX_AGAIN;
        }

        if (referred && !(r->reply->data[2] & 0x04)) {
            answer->error = "the server only refers to other servers";
            return NGX_ERROR;
        }
    }

    answer->ttl = NGX_REGISTRY_DNS_NO_TTL;

    return NGX_OK;
}


/* the reader is at the authority section */

static ngx_int_t
ngx_registry_dns_additional(ngx_registry_dns_answer_t *answer,
    ngx_registry_dns_reader_t *r)
{
    ngx_int_t   rc;
    ngx_uint_t  n;

    n = ngx_registry_dns_16(r->reply->data + 10);
    r->left += n;

    while ((rc = ngx_registry_dns_next(r)) == NGX_OK) {

        if (r->left < n
            && (r->type == NGX_REGISTRY_DNS_A
                || r->type == NGX_REGISTRY_DNS_AAAA)
            && ngx_registry_dns_take(answer, r, &answer->additional) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return (rc == NGX_DONE) ? NGX_OK : NGX_ERROR;
}


static ngx_int_t
ngx_registry_dns_take(ngx_registry_dns_answer_t *answer,
    ngx_registry_dns_reader_t *r, ngx_registry_buf_t *records)
{
    size_t                      len;
    u_char                     *p;
    ngx_registry_dns_record_t   record;

    ngx_memzero(&record, sizeof(ngx_registry_dns_record_t));

    p = r->reply->data + r->data;
    len = r->next - r->data;

    if (r->type == NGX_REGISTRY_DNS_SRV) {

        if (ngx_registry_dns_name(r->reply, r->data + 6, &record.name)
            != r->next)
        {
            return NGX_ERROR;
        }

        record.priority = ngx_registry_dns_16(p);
        record.weight = ngx_registry_dns_16(p + 2);
        record.port = ngx_registry_dns_16(p + 4);

    } else {
        if (len != (r->type == NGX_REGISTRY_DNS_A ? 4 : 16)) {
            return NGX_ERROR;
        }

        record.name = r->owner;
        ngx_registry_ip_set(&record.ip, p, len);
    }

    answer->ttl = ngx_min(answer->ttl, r->ttl);

    if (ngx_registry_buf_append(records, &record, sizeof(record)) != NGX_OK) {
        answer->error = records->overflow ? "the answer has too many records"
                                          : "out of memory";
        return NGX_ERROR;
    }

    return NGX_OK;
}


/* NGX_DONE at the end of the section */

static ngx_int_t
ngx_registry_dns_next(ngx_registry_dns_reader_t *r)
{
    size_t   at;
    u_char  *p;

    if (r->left == 0) {
        return NGX_DONE;
    }

    at = ngx_registry_dns_name(r->reply, r->next, &r->owner);

    if (at == 0 || r->reply->len - at < 10) {
        return NGX_ERROR;
    }

    p = r->reply->data + at;

    r->left--;
    r->type = (ngx_registry_dns_16(p + 2) == NGX_REGISTRY_DNS_IN)
              ? ngx_registry_dns_16(p) : 0;
    r->ttl = ngx_registry_dns_ttl(p + 4);
    r->data = at + 10;
    r->next = r->data + ngx_registry_dns_16(p + 8);

    return (r->next <= r->reply->len) ? NGX_OK : NGX_ERROR;
}


/* returns where the name ends, or 0 if it is malformed */

static size_t
ngx_registry_dns_name(ngx_str_t *reply, size_t at,
    ngx_registry_dns_name_t *name)
{
    size_t      end, len, n;
    ngx_uint_t  pointers;

    end = 0;
    len = 0;
    pointers = 0;

    while (at < reply->len) {
        n = reply->data[at++];

        if (n == 0) {
            name->text[len] = '\0';
            return end ? end : at;
        }

        if ((n & 0xc0) == 0xc0) {

            if (at == reply->len || pointers++ == NGX_REGISTRY_DNS_POINTERS) {
                return 0;
            }

            end = end ? end : at + 1;
            at = (n & 0x3f) << 8 | reply->data[at];
            continue;
        }

        if (n > NGX_REGISTRY_DNS_MAX_LABEL || n > reply->len - at
            || len + (len > 0) + n > NGX_REGISTRY_DNS_MAX_NAME)
        {
            return 0;
        }

        if (len) {
            name->text[len++] = '.';
        }

        while (n--) {
            name->text[len++] = ngx_registry_dns_letter(reply->data[at++]);
        }
    }

    return 0;
}


static u_char
ngx_registry_dns_letter(u_char c)
{
    c = ngx_tolower(c);

    return ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-'
            || c == '_')
           ? c : NGX_REGISTRY_DNS_ODD;
}


/* RFC 2181: one with the highest bit set is zero */

static uint32_t
ngx_registry_dns_ttl(u_char *p)
{
    return (p[0] & 0x80) ? 0 : (uint32_t) ngx_registry_dns_16(p) << 16
                               | ngx_registry_dns_16(p + 2);
}
