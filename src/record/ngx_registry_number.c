
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


#define NGX_REGISTRY_NUMBER_LEN  64

/* as seconds this is the year 5138, and as milliseconds 1973 */
#define NGX_REGISTRY_EPOCH_EDGE  1e11


static double ngx_registry_number_real(ngx_str_t *text);
static int64_t ngx_registry_number_date(ngx_str_t *text);
static ngx_int_t ngx_registry_number_at(ngx_str_t *text, size_t at, size_t len,
    ngx_int_t max);
static ngx_int_t ngx_registry_number_zone(ngx_str_t *zone, int64_t *minutes);


ngx_int_t
ngx_registry_number_whole(ngx_str_t *text, ngx_int_t max)
{
    size_t   i;
    int64_t  n;

    n = 0;

    for (i = 0; i < text->len; i++) {

        if (text->data[i] < '0' || text->data[i] > '9') {
            return NGX_ERROR;
        }

        n = n * 10 + (text->data[i] - '0');

        if (n > max) {
            return NGX_ERROR;
        }
    }

    return text->len ? (ngx_int_t) n : NGX_ERROR;
}


ngx_int_t
ngx_registry_number_flag(ngx_str_t *text)
{
    ngx_str_t   word;
    ngx_uint_t  i;

    static const char *const  words[] = {
        "false", "true", "0", "1", "no", "yes", "off", "on", "n", "y", "f", "t",
        "0.0", "1.0", NULL
    };

    word = *text;
    ngx_registry_plain_trim(&word);

    for (i = 0; words[i]; i++) {
        if (ngx_registry_text_is(&word, words[i])) {
            return i % 2;
        }
    }

    return NGX_ERROR;
}


/* in hundredths; only zero itself gives 0 */

ngx_int_t
ngx_registry_number_weight(ngx_str_t *text)
{
    double  n;

    n = ngx_registry_number_real(text) * NGX_REGISTRY_WEIGHT_UNIT;

    if (n <= 0) {
        return (n < 0) ? NGX_ERROR : 0;
    }

    if (n >= NGX_REGISTRY_MAX_WEIGHT) {
        return NGX_REGISTRY_MAX_WEIGHT;
    }

    return (n < 1) ? 1 : (ngx_int_t) (n + 0.5);
}


/* a time as nginx's configuration has it, from "90" to "1h30m" */

ngx_int_t
ngx_registry_number_seconds(ngx_str_t *text)
{
    size_t       i, start;
    int64_t      total;
    ngx_int_t    n;
    const char  *unit;

    static const char       units[] = "smhdwMy";
    static const ngx_int_t  seconds[] = {
        1, 60, 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400
    };

    total = 0;
    i = 0;

    do {
        start = i;

        while (i < text->len && text->data[i] >= '0' && text->data[i] <= '9') {
            i++;
        }

        n = ngx_registry_number_at(text, start, i - start, NGX_MAX_INT32_VALUE);
        unit = (i < text->len)
               ? memchr(units, text->data[i++], sizeof(units) - 1) : units;

        if (n < 0 || unit == NULL) {
            return NGX_ERROR;
        }

        total += (int64_t) n * seconds[unit - units];

        if (total > NGX_MAX_INT32_VALUE) {
            return NGX_ERROR;
        }

        while (i < text->len && text->data[i] == ' ') {
            i++;
        }

    } while (i < text->len);

    return (ngx_int_t) total;
}


/* epoch milliseconds, from an epoch time in any usual unit or RFC 3339 */

int64_t
ngx_registry_number_time(ngx_str_t *text)
{
    double      n;
    ngx_uint_t  i;

    n = ngx_registry_number_real(text);

    if (n < 0) {
        return ngx_registry_number_date(text);
    }

    if (n < NGX_REGISTRY_EPOCH_EDGE) {
        return (int64_t) (n * 1000 + 0.5);
    }

    for (i = 0; i < 3; i++) {
        if (n < NGX_REGISTRY_EPOCH_EDGE * 1000) {
            return (int64_t) (n + 0.5);
        }

        n /= 1000;
    }

    return NGX_ERROR;
}


static double
ngx_registry_number_real(ngx_str_t *text)
{
    char       *end, copy[NGX_REGISTRY_NUMBER_LEN];
    double      n;
    ngx_int_t   whole;

    whole = ngx_registry_number_whole(text, NGX_MAX_INT32_VALUE);

    if (whole >= 0) {
        return (double) whole;
    }

    if (text->len == 0 || text->len >= sizeof(copy)) {
        return -1;
    }

    ngx_memcpy(copy, text->data, text->len);
    copy[text->len] = '\0';

    /* strtod() would also take "nan", "inf" and hexadecimal */

    if (strspn(copy, "0123456789.eE+-") != text->len) {
        return -1;
    }

    n = strtod(copy, &end);

    return *end ? -1 : n;
}


/* "2026-01-02T03:04:05.678+01:00"; without a zone it is UTC */

static int64_t
ngx_registry_number_date(ngx_str_t *text)
{
    size_t      i;
    int64_t     ms, scale, minutes;
    ngx_str_t   zone;
    struct tm   tm;

    if (text->len < 19 || text->data[4] != '-' || text->data[7] != '-'
        || text->data[13] != ':' || text->data[16] != ':')
    {
        return NGX_ERROR;
    }

    ngx_memzero(&tm, sizeof(struct tm));

    tm.tm_year = (int) ngx_registry_number_at(text, 0, 4, 9999) - 1900;
    tm.tm_mon = (int) ngx_registry_number_at(text, 5, 2, 12) - 1;
    tm.tm_mday = (int) ngx_registry_number_at(text, 8, 2, 31);
    tm.tm_hour = (int) ngx_registry_number_at(text, 11, 2, 23);
    tm.tm_min = (int) ngx_registry_number_at(text, 14, 2, 59);
    tm.tm_sec = (int) ngx_registry_number_at(text, 17, 2, 60);

    if (tm.tm_year < 70 || tm.tm_mon < 0 || tm.tm_mday < 1 || tm.tm_hour < 0
        || tm.tm_min < 0 || tm.tm_sec < 0)
    {
        return NGX_ERROR;
    }

    ms = (int64_t) timegm(&tm) * 1000;
    i = 19;

    if (i < text->len && text->data[i] == '.') {
        scale = 100;

        while (ngx_registry_number_at(text, ++i, 1, 9) >= 0) {
            ms += scale * (text->data[i] - '0');
            scale /= 10;
        }
    }

    zone.data = text->data + i;
    zone.len = text->len - i;

    if (ngx_registry_number_zone(&zone, &minutes) != NGX_OK) {
        return NGX_ERROR;
    }

    return ms - minutes * 60000;
}


static ngx_int_t
ngx_registry_number_at(ngx_str_t *text, size_t at, size_t len, ngx_int_t max)
{
    ngx_str_t  part;

    if (at + len > text->len) {
        return NGX_ERROR;
    }

    part.data = text->data + at;
    part.len = len;

    return ngx_registry_number_whole(&part, max);
}


static ngx_int_t
ngx_registry_number_zone(ngx_str_t *zone, int64_t *minutes)
{
    ngx_int_t  h, m;

    *minutes = 0;

    if (zone->len == 0 || ngx_registry_text_is(zone, "z")) {
        return NGX_OK;
    }

    if ((zone->data[0] != '+' && zone->data[0] != '-')
        || !(zone->len == 3 || zone->len == 5
             || (zone->len == 6 && zone->data[3] == ':')))
    {
        return NGX_ERROR;
    }

    h = ngx_registry_number_at(zone, 1, 2, 23);
    m = (zone->len > 3) ? ngx_registry_number_at(zone, zone->len - 2, 2, 59)
                        : 0;

    if (h < 0 || m < 0) {
        return NGX_ERROR;
    }

    *minutes = (zone->data[0] == '+') ? h * 60 + m : -(h * 60 + m);

    return NGX_OK;
}
