
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


/* YAML is not read, only told apart from the plain format */


static ngx_str_t ngx_registry_yaml_line(ngx_str_t *rest);
static ngx_uint_t ngx_registry_yaml_item(ngx_str_t *line);
static size_t ngx_registry_yaml_name(ngx_str_t *line);
static ngx_uint_t ngx_registry_yaml_targets(ngx_str_t line);


ngx_uint_t
ngx_registry_record_is_yaml(ngx_str_t *text)
{
    ngx_str_t  rest, line;

    rest = *text;

    /* a line that is only a name may as well be the title of a plain list */

    do {
        line = ngx_registry_yaml_line(&rest);
    } while (line.len && ngx_registry_yaml_name(&line) == line.len);

    if (!ngx_registry_yaml_item(&line)) {
        return ngx_registry_yaml_targets(line);
    }

    if (ngx_registry_plain_contains(text, "targets")) {
        return 1;
    }

    /* a stray dash before the first of several addresses costs only that one */

    do {
        line = ngx_registry_yaml_line(&rest);
    } while (ngx_registry_yaml_item(&line) || ngx_registry_yaml_name(&line));

    return line.len == 0;
}


/* passes over comments, directives and the marks around a document */

static ngx_str_t
ngx_registry_yaml_line(ngx_str_t *rest)
{
    ngx_str_t  line;

    while (rest->len) {
        line = ngx_registry_plain_cut(rest, LF);
        ngx_registry_plain_trim(&line);

        if (line.len && line.data[0] != '#' && line.data[0] != '%'
            && !ngx_registry_text_is(&line, "---")
            && !ngx_registry_text_is(&line, "..."))
        {
            return line;
        }
    }

    return *rest;
}


static ngx_uint_t
ngx_registry_yaml_item(ngx_str_t *line)
{
    return line->len && line->data[0] == '-'
           && (line->len == 1 || ngx_registry_plain_space(line->data[1]));
}


/* the length of the "NAME:" that is the line's first word, or 0 */

static size_t
ngx_registry_yaml_name(ngx_str_t *line)
{
    size_t  n;

    for (n = 0; n < line->len; n++) {
        if (ngx_registry_plain_space(line->data[n])) {
            break;
        }
    }

    return (n && line->data[n - 1] == ':') ? n : 0;
}


/* as in "targets: [...]" and "[{targets: [...]}]" */

static ngx_uint_t
ngx_registry_yaml_targets(ngx_str_t line)
{
    /* "{targets: [...]}" is no list, but may be a typo in a line of JSON */

    if (line.len && line.data[0] == '{') {
        return 0;
    }

    while (line.len && memchr("[{ ", line.data[0], 3)) {
        line.data++;
        line.len--;
    }

    line.len = ngx_registry_yaml_name(&line);

    return ngx_registry_text_is(&line, "targets:");
}
