
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


/* the words and the switches by which a record gives its state */


static ngx_uint_t ngx_registry_state_is(ngx_str_t *text, const char *word);
static ngx_uint_t ngx_registry_state_slip(ngx_str_t *text, const char *word);


const ngx_registry_state_word_t  ngx_registry_state_words[] = {
    { "up", NGX_REGISTRY_UP },
    { "busy", NGX_REGISTRY_BUSY },
    { "backup", NGX_REGISTRY_BACKUP },
    { "draining", NGX_REGISTRY_DRAINING },
    { "down", NGX_REGISTRY_DOWN },

    { "active", NGX_REGISTRY_UP },
    { "alive", NGX_REGISTRY_UP },
    { "available", NGX_REGISTRY_UP },
    { "enabled", NGX_REGISTRY_UP },
    { "healthy", NGX_REGISTRY_UP },
    { "ok", NGX_REGISTRY_UP },
    { "on", NGX_REGISTRY_UP },
    { "online", NGX_REGISTRY_UP },
    { "passing", NGX_REGISTRY_UP },
    { "ready", NGX_REGISTRY_UP },
    { "running", NGX_REGISTRY_UP },
    { "serving", NGX_REGISTRY_UP },
    { "true", NGX_REGISTRY_UP },
    { "yes", NGX_REGISTRY_UP },
    { "warning", NGX_REGISTRY_BUSY },
    { "standby", NGX_REGISTRY_BACKUP },
    { "drain", NGX_REGISTRY_DRAINING },
    { "drained", NGX_REGISTRY_DRAINING },
    { "stopping", NGX_REGISTRY_DRAINING },
    { "terminating", NGX_REGISTRY_DRAINING },
    { "critical", NGX_REGISTRY_DOWN },
    { "dead", NGX_REGISTRY_DOWN },
    { "disabled", NGX_REGISTRY_DOWN },
    { "failed", NGX_REGISTRY_DOWN },
    { "false", NGX_REGISTRY_DOWN },
    { "inactive", NGX_REGISTRY_DOWN },
    { "maint", NGX_REGISTRY_DOWN },
    { "maintenance", NGX_REGISTRY_DOWN },
    { "no", NGX_REGISTRY_DOWN },
    { "not_ready", NGX_REGISTRY_DOWN },
    { "not_serving", NGX_REGISTRY_DOWN },
    { "off", NGX_REGISTRY_DOWN },
    { "offline", NGX_REGISTRY_DOWN },
    { "out_of_service", NGX_REGISTRY_DOWN },
    { "starting", NGX_REGISTRY_DOWN },
    { "stopped", NGX_REGISTRY_DOWN },
    { "unavailable", NGX_REGISTRY_DOWN },
    { "unhealthy", NGX_REGISTRY_DOWN },
    { NULL, NGX_REGISTRY_UP }
};


/* returns the last of the words, which has none, if the text is no other */

const ngx_registry_state_word_t *
ngx_registry_state_find(const ngx_registry_state_word_t *words, ngx_str_t *text)
{
    ngx_str_t  trimmed;

    trimmed = *text;
    ngx_registry_plain_trim(&trimmed);

    while (words->word && !ngx_registry_state_is(&trimmed, words->word)) {
        words++;
    }

    return words;
}


/* in any case; for a word's "_" the text may have "-", a space or nothing */

static ngx_uint_t
ngx_registry_state_is(ngx_str_t *text, const char *word)
{
    u_char  *p, *last;

    p = text->data;
    last = p + text->len;

    for ( /* void */ ; *word && p < last; word++) {

        if (*word == '_') {
            p += (*p == '_' || *p == '-' || *p == ' ');

        } else if (ngx_tolower(*p) == *word) {
            p++;

        } else {
            return 0;
        }
    }

    return *word == '\0' && p == last;
}


/* returns NGX_DECLINED unless the name is a switch's and the text was read */

ngx_int_t
ngx_registry_state_switch(ngx_registry_parser_t *rp, ngx_str_t *name,
    ngx_str_t *text, ngx_uint_t strict)
{
    ngx_int_t                         flag;
    ngx_uint_t                        i;
    const ngx_registry_state_word_t  *s;

    static const struct {
        ngx_str_t                     name;
        ngx_int_t                     when;
        ngx_registry_member_state_e   state;
    } switches[] = {
        { ngx_string("enabled"), 0, NGX_REGISTRY_DOWN },
        { ngx_string("enable"), 0, NGX_REGISTRY_DOWN },
        { ngx_string("healthy"), 0, NGX_REGISTRY_DOWN },
        { ngx_string("disabled"), 1, NGX_REGISTRY_DOWN },
        { ngx_string("disable"), 1, NGX_REGISTRY_DOWN },
        { ngx_string("down"), 1, NGX_REGISTRY_DOWN },
        { ngx_string("draining"), 1, NGX_REGISTRY_DRAINING },
        { ngx_string("drain"), 1, NGX_REGISTRY_DRAINING },
        { ngx_string("backup"), 1, NGX_REGISTRY_BACKUP },
        { ngx_null_string, 0, NGX_REGISTRY_UP }
    };

    for (i = 0; switches[i].name.len; i++) {
        if (name->len == switches[i].name.len
            && ngx_registry_text_same(name, &switches[i].name))
        {
            break;
        }
    }

    if (switches[i].name.len == 0 || text->len == 0) {
        return NGX_DECLINED;
    }

    flag = ngx_registry_number_flag(text);

    if (flag >= 0) {
        if (flag == switches[i].when) {
            ngx_registry_parser_state(rp, switches[i].state);
        }

        return NGX_OK;
    }

    /* as in "healthy=ok" and "backup=backup" */

    s = ngx_registry_state_find(ngx_registry_state_words, text);

    if (s->word && (switches[i].when == 0 || s->state == switches[i].state)) {
        ngx_registry_parser_state(rp, s->state);
        return NGX_OK;
    }

    /* a slip must not leave a server on, but "disable=ipv6" is no switch */

    if (strict && switches[i].state == NGX_REGISTRY_DOWN
        && ngx_registry_state_slip(text, switches[i].when ? "true" : "false"))
    {
        rp->endpoint.reason = NGX_REGISTRY_BAD_VALUE;
    }

    return NGX_DECLINED;
}


/* whether they differ in one place, by two neighbouring letters at most */

static ngx_uint_t
ngx_registry_state_slip(ngx_str_t *text, const char *word)
{
    size_t   m, n;
    u_char  *p;

    p = text->data;
    m = text->len;
    n = ngx_strlen(word);

    for ( /* void */ ; m && n && ngx_tolower(*p) == *word; m--, n--) {
        p++;
        word++;
    }

    while (m && n && ngx_tolower(p[m - 1]) == word[n - 1]) {
        m--;
        n--;
    }

    return m <= 2 && n <= 2;
}
