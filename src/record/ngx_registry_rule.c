
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>
#include <record/ngx_registry_rule.h>


static ngx_str_t ngx_registry_rule_word(ngx_str_t *rest);
static ngx_int_t ngx_registry_rule_action(ngx_registry_rule_t *rule,
    ngx_str_t *word, const char **error);
static const char *ngx_registry_rule_weight(ngx_registry_rule_t *rule,
    ngx_str_t *value);
static const char *ngx_registry_rule_share(ngx_registry_rule_t *rule,
    ngx_str_t *value);
static const char *ngx_registry_rule_condition(ngx_registry_rule_t *rule,
    ngx_str_t *word);
static const char *ngx_registry_rule_bare(ngx_str_t *value);
static const char *ngx_registry_rule_address(ngx_registry_rule_t *rule,
    ngx_str_t *word);


ngx_str_t
ngx_registry_rule_line(ngx_str_t *rest)
{
    u_char     *p, *last;
    ngx_str_t   line, words, word;

    last = rest->data + rest->len;

    for (p = rest->data; p < last && *p != LF && *p != CR; p++) { /* void */ }

    line.data = rest->data;
    line.len = p - rest->data;

    if (p < last) {
        p += (*p == CR && p + 1 < last && p[1] == LF) ? 2 : 1;
    }

    rest->data = p;
    rest->len = last - p;

    ngx_registry_plain_trim(&line);

    for (words = line; words.len; /* void */ ) {
        word = ngx_registry_rule_word(&words);

        if (word.len && word.data[0] == '#') {
            line.len = word.data - line.data;
            break;
        }
    }

    ngx_registry_plain_trim(&line);

    return line;
}


ngx_int_t
ngx_registry_rule_clean(ngx_str_t *line, u_char *buf)
{
    u_char     *p, *last, clean[4 * NGX_REGISTRY_RULE_LEN];
    ngx_str_t   rest, word;

    rest = *line;
    p = clean;
    last = clean + sizeof(clean);

    /* the habit of nginx.conf */

    if (rest.len > 1 && rest.data[rest.len - 1] == ';') {
        rest.len--;
    }

    while (rest.len && p - clean <= NGX_REGISTRY_RULE_LEN) {
        word = ngx_registry_rule_word(&rest);

        if (word.len && p != clean) {
            *p++ = ' ';
        }

        p = ngx_registry_text_clean(p, last - p, &word);
    }

    word.data = clean;
    word.len = p - clean;

    line->data = buf;
    line->len = ngx_registry_text_redact(buf, NGX_REGISTRY_RULE_LEN, &word)
                - buf;

    return (word.len > NGX_REGISTRY_RULE_LEN) ? NGX_DECLINED : NGX_OK;
}


/* spaces between double quotes belong to the word, which may be empty */

static ngx_str_t
ngx_registry_rule_word(ngx_str_t *rest)
{
    size_t      space;
    u_char     *p, *last;
    ngx_str_t   word;
    ngx_uint_t  quoted;

    last = rest->data + rest->len;
    quoted = 0;
    space = 0;

    for (p = rest->data; p < last; p++) {
        quoted ^= (*p == '"');

        if (quoted) {
            continue;
        }

        if (*p == ' ' || *p == '\t') {
            space = 1;
            break;
        }

        /* a no-break space */

        if (*p == 0xc2 && p + 1 < last && p[1] == 0xa0) {
            space = 2;
            break;
        }
    }

    word.data = rest->data;
    word.len = p - rest->data;

    rest->data = p + space;
    rest->len = last - rest->data;

    return word;
}


const char *
ngx_registry_rule_parse(ngx_registry_rule_t *rule, ngx_str_t *line)
{
    ngx_str_t    rest, word;
    ngx_uint_t   selectors, actions;
    const char  *error;

    ngx_memzero(rule, sizeof(ngx_registry_rule_t));
    rule->share = -1;

    selectors = 0;
    actions = 0;
    error = NULL;

    for (rest = *line; rest.len && error == NULL; /* void */ ) {
        word = ngx_registry_rule_word(&rest);

        if (ngx_registry_rule_action(rule, &word, &error) == NGX_OK) {
            actions++;

            if (selectors == 0) {
                return "it must start with a selector: HOST:PORT, HOST or "
                       "KEY=VALUE";
            }

        } else if (actions) {
            return "only actions may follow an action";

        } else if (rest.len == 0) {
            break;

        } else {
            selectors++;

            error = memchr(word.data, '=', word.len)
                    ? ngx_registry_rule_condition(rule, &word)
                    : ngx_registry_rule_address(rule, &word);
        }
    }

    if (error == NULL && actions == 0) {
        return "it must end in an action: down, drain, backup, weight=N or "
               "share=N%";
    }

    return error;
}


/* returns NGX_DECLINED if the word is no action */

static ngx_int_t
ngx_registry_rule_action(ngx_registry_rule_t *rule, ngx_str_t *word,
    const char **error)
{
    ngx_str_t  name, value;

    value = *word;
    name = ngx_registry_plain_cut(&value, '=');

    if (ngx_registry_text_is(word, "down")) {
        rule->state = NGX_REGISTRY_DOWN;

    } else if (ngx_registry_text_is(word, "drain")) {
        rule->state = ngx_max(rule->state, NGX_REGISTRY_DRAINING);

    } else if (ngx_registry_text_is(word, "backup")) {
        rule->state = ngx_max(rule->state, NGX_REGISTRY_BACKUP);

    } else if (ngx_registry_text_is(&name, "weight")) {
        *error = ngx_registry_rule_weight(rule, &value);

    } else if (ngx_registry_text_is(&name, "share")) {
        *error = ngx_registry_rule_share(rule, &value);

    } else {
        return NGX_DECLINED;
    }

    return NGX_OK;
}


static const char *
ngx_registry_rule_weight(ngx_registry_rule_t *rule, ngx_str_t *value)
{
    ngx_int_t  weight;

    weight = ngx_registry_number_weight(value);

    if (weight < 0) {
        return "a weight must be a number, as in weight=2 or weight=0.5";
    }

    if (weight == 0) {
        rule->state = ngx_max(rule->state, NGX_REGISTRY_DRAINING);
    }

    rule->weight = weight;

    return NULL;
}


static const char *
ngx_registry_rule_share(ngx_registry_rule_t *rule, ngx_str_t *value)
{
    if (value->len && value->data[value->len - 1] == '%') {
        value->len--;

        /* it counts in hundredths, as a weight does */

        rule->share = ngx_registry_number_weight(value);

        if (rule->share >= 0 && rule->share <= NGX_REGISTRY_SHARE_WHOLE) {
            return NULL;
        }
    }

    return "a share must be from 0% to 100%, as in share=5%";
}


static const char *
ngx_registry_rule_condition(ngx_registry_rule_t *rule, ngx_str_t *word)
{
    ngx_str_t                       name, value;
    const char                     *error;
    ngx_registry_rule_condition_t  *cond;

    static ngx_registry_record_conf_t  conf;

    value = *word;
    name = ngx_registry_plain_cut(&value, '=');

    if (value.len >= 2 && value.data[0] == '"'
        && value.data[value.len - 1] == '"')
    {
        value.data++;
        value.len -= 2;

    } else if (value.len) {
        error = ngx_registry_rule_bare(&value);

        if (error) {
            return error;
        }
    }

    if (name.len == 0 || value.len == 0 || name.data[name.len - 1] == '!'
        || value.data[0] == '=')
    {
        return "a condition must be KEY=VALUE, with no spaces around the sign";
    }

    if (rule->nconditions == NGX_REGISTRY_RULE_CONDITIONS) {
        return "it has more than " ngx_value(NGX_REGISTRY_RULE_CONDITIONS)
               " conditions";
    }

    cond = &rule->conditions[rule->nconditions++];
    cond->name = name;
    cond->value = value;

    return ngx_registry_meta_refusal(&conf, &name, &value);
}


/* with such punctuation in a value, a rule would silently pick nobody */

static const char *
ngx_registry_rule_bare(ngx_str_t *value)
{
    u_char  *p;

    p = value->data;

    /* U+2018 to U+201F are the quotes of word processors */

    if (p[0] == '\'' || p[0] == '"'
        || (value->len >= 3 && p[0] == 0xe2 && p[1] == 0x80
            && p[2] >= 0x98 && p[2] <= 0x9f))
    {
        return "only a pair of plain double quotes may enclose a value";
    }

    if (p[value->len - 1] == ',' || p[value->len - 1] == ';') {
        return "only spaces may separate the parts of a rule";
    }

    return NULL;
}


static const char *
ngx_registry_rule_address(ngx_registry_rule_t *rule, ngx_str_t *word)
{
    ngx_registry_parser_t  rp;
    ngx_registry_reason_e  reason;

    static ngx_registry_record_conf_t  conf;

    if (rule->name.len || rule->ip.version) {
        return "it has more than one address; give each a line";
    }

    rp.conf = &conf;

    ngx_registry_parser_begin(&rp);
    ngx_registry_address_split(word, &rp.address);

    reason = rp.address.url ? NGX_REGISTRY_BAD_ADDRESS
                            : ngx_registry_address_check(&rp);

    if (reason == NGX_REGISTRY_BAD_PORT || reason == NGX_REGISTRY_PORT_ZERO) {
        return "its port must be from 1 to 65535";
    }

    if (reason == NGX_REGISTRY_BAD_ADDRESS || reason == NGX_REGISTRY_NO_ADDRESS)
    {
        return "its selector is not HOST:PORT, HOST or KEY=VALUE";
    }

    rule->ip = rp.endpoint.ip;
    rule->port = (in_port_t) ngx_max(rp.endpoint.port, 0);

    if (rule->ip.version == 0) {
        rule->name.data = rp.address.host.data;
        rule->name.len = rp.endpoint.host.len;
    }

    return NULL;
}
