
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/file/ngx_registry_file_parse.h>

#include <iconv.h>


static const char *ngx_registry_file_from_utf16(ngx_registry_buf_t *text);
static ngx_str_t ngx_registry_file_line(u_char **pos, u_char *last);
static void ngx_registry_file_uncomment(ngx_str_t *line);
static ngx_uint_t ngx_registry_file_is_json(ngx_str_t *text);
static const char *ngx_registry_file_check(ngx_str_t *text);
static ngx_int_t ngx_registry_file_try(ngx_str_t *line);
static ngx_uint_t ngx_registry_file_stands_alone(ngx_str_t *line);
static ngx_uint_t ngx_registry_file_has_last_comma(ngx_str_t *text);
static ngx_str_t ngx_registry_file_next_line(ngx_str_t *rest);
static ngx_int_t ngx_registry_file_key(ngx_registry_file_split_t *fs,
    ngx_str_t *key, ngx_str_t *value);
static ngx_int_t ngx_registry_file_address(void *data,
    ngx_registry_endpoint_t *endpoint);


static const char  *ngx_registry_file_leftovers[] = {
    "~", ".bak", ".old", ".orig", ".rej", ".save", ".swp", ".swo", ".tmp",
    ".dpkg-dist", ".dpkg-new", ".dpkg-old", ".dpkg-tmp", ".rpmnew", ".rpmsave",
    NULL
};

static const char  ngx_registry_file_no_memory[] = "out of memory";
static const char  ngx_registry_file_broken[] =
    "its JSON is unfinished or malformed";


ngx_uint_t
ngx_registry_file_ignored(const char *name)
{
    size_t        len, n;
    const char  **suffix;

    if (name[0] == '.' || name[0] == '#') {
        return 1;
    }

    len = ngx_strlen(name);

    for (suffix = ngx_registry_file_leftovers; *suffix; suffix++) {
        n = ngx_strlen(*suffix);

        if (len >= n && ngx_strcmp(name + len - n, *suffix) == 0) {
            return 1;
        }
    }

    return 0;
}


const char *
ngx_registry_file_decode(ngx_registry_buf_t *text)
{
    const char  *error;

    if (text->len == 0) {
        return NULL;
    }

    if (text->len >= 2
        && (ngx_memcmp(text->data, "\xff\xfe", 2) == 0
            || ngx_memcmp(text->data, "\xfe\xff", 2) == 0))
    {
        error = ngx_registry_file_from_utf16(text);
        if (error) {
            return error;
        }
    }

    if (memchr(text->data, '\0', text->len)) {
        return "it has NUL bytes; save it as UTF-8";
    }

    return NULL;
}


const char *
ngx_registry_file_clean(ngx_registry_buf_t *text)
{
    u_char      *p, *last, *dst;
    ngx_str_t    line;
    const char  *error;

    error = ngx_registry_file_decode(text);

    if (error || text->len == 0) {
        return error;
    }

    dst = text->data;
    last = text->data + text->len;

    for (p = text->data; p < last; /* void */ ) {
        line = ngx_registry_file_line(&p, last);

        ngx_registry_plain_trim(&line);
        ngx_registry_file_uncomment(&line);
        ngx_registry_plain_trim(&line);

        /* a text that was copied from a manual may have its code fence */

        if (line.len == 0
            || (line.len >= 3 && ngx_memcmp(line.data, "```", 3) == 0))
        {
            continue;
        }

        if (dst != text->data) {
            *dst++ = LF;
        }

        dst = ngx_movemem(dst, line.data, line.len);
    }

    text->len = dst - text->data;

    line.data = text->data;
    line.len = text->len;

    if (ngx_registry_record_is_yaml(&line)) {
        return "it is YAML, which is not read; use JSON, as in "
               "[{\"targets\": [\"HOST:PORT\"]}], or one address a line";
    }

    return NULL;
}


static const char *
ngx_registry_file_from_utf16(ngx_registry_buf_t *text)
{
    char                *in, *out;
    size_t               left, room, rc;
    iconv_t              cd;
    ngx_registry_buf_t   utf8;

    left = text->len;
    room = left / 2 * 3;

    ngx_registry_buf_init(&utf8, room);

    in = (char *) text->data;

    out = (char *) ngx_registry_buf_reserve(&utf8, room);
    if (out == NULL) {
        return ngx_registry_file_no_memory;
    }

    rc = (size_t) -1;
    cd = iconv_open("UTF-8", "UTF-16");

    if (cd != (iconv_t) -1) {
        rc = iconv(cd, &in, &left, &out, &room);
        (void) iconv_close(cd);
    }

    if (rc == (size_t) -1) {
        ngx_registry_buf_free(&utf8);
        return "its UTF-16 cannot be read; save it as UTF-8";
    }

    utf8.len = (u_char *) out - utf8.data;

    ngx_registry_buf_free(text);
    *text = utf8;

    return NULL;
}


static ngx_str_t
ngx_registry_file_line(u_char **pos, u_char *last)
{
    u_char     *p;
    ngx_str_t   line;

    for (p = *pos; p < last && *p != LF && *p != CR; p++) { /* void */ }

    line.data = *pos;
    line.len = p - *pos;

    *pos = (p < last) ? p + 1 : last;

    return line;
}


/* outside quotes, a no-break space becomes a plain one as well */

static void
ngx_registry_file_uncomment(ngx_str_t *line)
{
    size_t       i;
    u_char      *p;
    ngx_uint_t   quoted;

    p = line->data;
    quoted = 0;

    for (i = 0; i < line->len; i++) {

        if (p[i] == '"') {
            quoted = !quoted;

        } else if (quoted) {
            i += (p[i] == '\\');

        } else if (p[i] == 0xc2 && i + 1 < line->len && p[i + 1] == 0xa0) {
            p[i++] = ' ';
            p[i] = ' ';

        } else if ((p[i] == '#'
                    || (p[i] == '/' && i + 1 < line->len && p[i + 1] == '/'))
                   && (i == 0 || p[i - 1] == ' ' || p[i - 1] == '\t'
                       || p[i - 1] == ';'))
        {
            line->len = i;
        }
    }
}


const char *
ngx_registry_file_split_check(ngx_str_t *text)
{
    const char                 *error;
    ngx_registry_file_split_t   fs;

    static ngx_registry_record_conf_t  conf;

    error = ngx_registry_file_split_open(&fs, text, &conf);

    if (error == NULL) {
        ngx_registry_file_split_close(&fs);
    }

    return error;
}


const char *
ngx_registry_file_split_open(ngx_registry_file_split_t *fs, ngx_str_t *text,
    ngx_registry_record_conf_t *conf)
{
    ngx_int_t    rc;
    const char  *error;

    ngx_memzero(fs, offsetof(ngx_registry_file_split_t, key));

    fs->conf = *conf;
    fs->conf.port = 0;
    fs->conf.default_port = 0;
    fs->rest = *text;

    if (text->len == 0) {
        return NULL;
    }

    fs->doc.unfinished = 0;

    rc = ngx_registry_file_is_json(text)
         ? ngx_registry_json_parse(&fs->doc, text) : NGX_DECLINED;

    if (rc == NGX_ERROR) {
        return ngx_registry_file_no_memory;
    }

    if (rc != NGX_OK) {
        error = fs->doc.unfinished ? ngx_registry_file_broken
                                   : ngx_registry_file_check(text);

        if (error == ngx_registry_file_broken
            && ngx_registry_file_has_last_comma(text))
        {
            error = "its JSON has a comma before a closing bracket";
        }

        return error;
    }

    fs->parsed = 1;

    if (fs->doc.root->type == NGX_REGISTRY_JSON_ARRAY) {
        fs->element = fs->doc.root->child;
        fs->rest.len = 0;

        /* a byte takes six at most when it is escaped */

        ngx_registry_buf_init(&fs->value, 6 * text->len + 64);
    }

    return NULL;
}


ngx_int_t
ngx_registry_file_split_next(ngx_registry_file_split_t *fs, ngx_str_t *key,
    ngx_str_t *value)
{
    if (fs->element) {
        ngx_registry_buf_reset(&fs->value);

        if (ngx_registry_json_write(&fs->value, fs->element) != NGX_OK) {
            return NGX_ERROR;
        }

        fs->element = fs->element->next;

        value->len = fs->value.len;
        value->data = fs->value.data;

    } else if (fs->parsed) {
        *value = fs->rest;
        fs->rest.len = 0;

    } else {
        *value = ngx_registry_file_next_line(&fs->rest);
    }

    return value->len ? ngx_registry_file_key(fs, key, value) : NGX_DONE;
}


void
ngx_registry_file_split_close(ngx_registry_file_split_t *fs)
{
    if (fs->parsed) {
        ngx_registry_json_free(&fs->doc);
        ngx_registry_buf_free(&fs->value);
    }
}


/* an IPv6 address starts with a bracket too */

static ngx_uint_t
ngx_registry_file_is_json(ngx_str_t *text)
{
    return text->data[0] == '{'
           || (text->data[0] == '['
               && (text->len == 1 || ngx_strchr("{[]\" \t\n", text->data[1])));
}


/*
 * A text that is no JSON value is a list of lines, where a broken line is one
 * bad record.  This tells it from a faulty document, and from a cut list.
 */

static const char *
ngx_registry_file_check(ngx_str_t *text)
{
    u_char     *p, *last;
    ngx_int_t   rc;
    ngx_str_t   first, line;

    p = text->data;
    last = p + text->len;

    first = ngx_registry_file_line(&p, last);

    for (line = first; /* void */ ; line = ngx_registry_file_line(&p, last)) {

        if (line.len == 1 && ngx_registry_file_is_json(&line)) {
            return ngx_registry_file_broken;
        }

        if (p == last) {
            break;
        }
    }

    rc = ngx_registry_file_try(&line);

    if (rc == NGX_OK || rc == NGX_DECLINED) {
        rc = ngx_registry_file_try(&first);

        if (rc == NGX_OK
            || (rc != NGX_ERROR && first.data[first.len - 1] != '['
                && ngx_registry_file_stands_alone(&line)))
        {
            return NULL;
        }
    }

    return (rc == NGX_ERROR) ? ngx_registry_file_no_memory
                             : ngx_registry_file_broken;
}


/* NGX_AGAIN is JSON that is cut short, and NGX_DECLINED JSON with a typo */

static ngx_int_t
ngx_registry_file_try(ngx_str_t *line)
{
    ngx_int_t                rc;
    ngx_registry_json_doc_t  doc;

    if (line->len == 0 || !ngx_registry_file_is_json(line)) {
        return NGX_OK;
    }

    rc = ngx_registry_json_parse(&doc, line);

    ngx_registry_json_free(&doc);

    if (rc == NGX_DECLINED && doc.unfinished) {
        return NGX_AGAIN;
    }

    return (rc == NGX_ABORT) ? NGX_OK : rc;
}


/* whether a line is a record, and could not be the end of a document */

static ngx_uint_t
ngx_registry_file_stands_alone(ngx_str_t *line)
{
    if (ngx_registry_file_is_json(line)) {
        return ngx_registry_file_try(line) == NGX_OK;
    }

    return memchr(line->data, '"', line->len) == NULL
           && memchr(line->data, '}', line->len) == NULL
           && memchr("],", line->data[line->len - 1], 2) == NULL
           && (memchr(line->data, ':', line->len)
               || memchr(line->data, '.', line->len));
}


/* the commonest typo in JSON, left when the last member is deleted */

static ngx_uint_t
ngx_registry_file_has_last_comma(ngx_str_t *text)
{
    size_t      i;
    u_char      c, previous;
    ngx_uint_t  quoted;

    previous = '\0';
    quoted = 0;

    for (i = 0; i < text->len; i++) {
        c = text->data[i];

        if (quoted) {
            i += (c == '\\');
            quoted = (c != '"');

        } else if (previous == ',' && (c == ']' || c == '}')) {
            return 1;

        } else if (c > ' ') {
            previous = c;
            quoted = (c == '"');
        }
    }

    return 0;
}


/* it is empty only at the end */

static ngx_str_t
ngx_registry_file_next_line(ngx_str_t *rest)
{
    u_char     *last;
    ngx_str_t   record;

    ngx_str_null(&record);

    while (rest->len && record.len == 0) {

        /* a line may have several servers, and a server several lines */

        if (ngx_registry_file_is_json(rest) || rest->data[0] == '"') {
            last = rest->data + rest->len;

            record = ngx_registry_file_line(&rest->data, last);
            rest->len = last - rest->data;

        } else {
            record = ngx_registry_line_next(rest);
        }
    }

    return record;
}


static ngx_int_t
ngx_registry_file_key(ngx_registry_file_split_t *fs, ngx_str_t *key,
    ngx_str_t *value)
{
    ngx_str_set(key, "");

    fs->records++;
    fs->addresses = 0;
    fs->key[0] = '\0';

    if (ngx_registry_record_parse(&fs->conf, key, value,
                                  ngx_registry_file_address, fs)
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    /* keys are shown, and a line that is no address may be any secret */

    if (fs->addresses != 1 || fs->key[0] == '\0') {
        (void) snprintf(fs->key, sizeof(fs->key), "#%lu",
                        (unsigned long) fs->records);
    }

    key->len = ngx_strlen(fs->key);
    key->data = (u_char *) fs->key;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_file_address(void *data, ngx_registry_endpoint_t *endpoint)
{
    ngx_registry_file_split_t  *fs = data;

    char        port[NGX_INT_T_LEN + 2];
    ngx_uint_t  v6;

    if (fs->addresses++ || endpoint->host.len == 0
        || endpoint->reason == NGX_REGISTRY_NO_ADDRESS
        || endpoint->reason == NGX_REGISTRY_BAD_PORT)
    {
        return NGX_OK;
    }

    port[0] = '\0';

    if (endpoint->port >= 0) {
        (void) snprintf(port, sizeof(port), ":%d", (int) endpoint->port);
    }

    v6 = (endpoint->ip.version == 6);

    (void) snprintf(fs->key, sizeof(fs->key), "%s%.*s%s%s", v6 ? "[" : "",
                    (int) endpoint->host.len, (char *) endpoint->host.data,
                    v6 ? "]" : "", port);

    return NGX_OK;
}
