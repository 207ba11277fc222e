
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_json.h>
#include <types/file/ngx_registry_file_parse.h>

#include <iconv.h>


typedef struct {
    ngx_registry_record_conf_t    conf;
    ngx_registry_file_record_pt   handler;
    void                         *data;

    ngx_uint_t                    records;
    ngx_uint_t                    addresses;   /* of the last record */
    char                          key[NGX_REGISTRY_MAX_HOST + 32];
} ngx_registry_file_split_t;


static const char *ngx_registry_file_from_utf16(ngx_registry_buf_t *text);
static ngx_str_t ngx_registry_file_line(u_char **pos, u_char *last);
static void ngx_registry_file_trim(ngx_str_t *line);
static void ngx_registry_file_uncomment(ngx_str_t *line);
static ngx_uint_t ngx_registry_file_is_json(ngx_str_t *text);
static const char *ngx_registry_file_document(ngx_registry_file_split_t *fs,
    ngx_str_t *text, ngx_registry_json_t *root);
static const char *ngx_registry_file_lines(ngx_registry_file_split_t *fs,
    ngx_str_t *text);
static ngx_uint_t ngx_registry_file_broken(ngx_str_t *line);
static const char *ngx_registry_file_record(ngx_registry_file_split_t *fs,
    ngx_str_t *value);
static ngx_int_t ngx_registry_file_address(void *data,
    ngx_registry_endpoint_t *endpoint);


static const char  *ngx_registry_file_leftovers[] = {
    "~", ".bak", ".old", ".orig", ".rej", ".save", ".swp", ".swo", ".tmp",
    ".dpkg-dist", ".dpkg-new", ".dpkg-old", ".dpkg-tmp", ".rpmnew", ".rpmsave",
    NULL
};

static const char  ngx_registry_file_no_memory[] = "out of memory";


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
ngx_registry_file_clean(ngx_registry_buf_t *text)
{
    u_char      *p, *last, *dst;
    ngx_str_t    line;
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

    dst = text->data;
    last = text->data + text->len;

    for (p = text->data; p < last; /* void */ ) {
        line = ngx_registry_file_line(&p, last);

        ngx_registry_file_trim(&line);
        ngx_registry_file_uncomment(&line);
        ngx_registry_file_trim(&line);

        if (line.len == 0) {
            continue;
        }

        if (dst != text->data) {
            *dst++ = LF;
        }

        dst = ngx_movemem(dst, line.data, line.len);
    }

    text->len = dst - text->data;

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


/* files that were joined have a byte order mark at the start of any line */

static void
ngx_registry_file_trim(ngx_str_t *line)
{
    size_t      len;
    ngx_uint_t  i;

    static const ngx_str_t  blanks[] = {
        ngx_string(" "),
        ngx_string("\t"),
        ngx_string("\x1a"),              /* DOS's end of file */
        ngx_string("\xc2\xa0"),          /* no-break space */
        ngx_string("\xe2\x80\x8b"),      /* zero-width space */
        ngx_string("\xef\xbb\xbf"),
        ngx_null_string
    };

    for (i = 0; blanks[i].len; /* void */ ) {
        len = blanks[i].len;

        if (line->len < len) {
            i++;
            continue;
        }

        if (ngx_memcmp(line->data, blanks[i].data, len) == 0) {
            line->data += len;

        } else if (ngx_memcmp(line->data + line->len - len, blanks[i].data, len)
                   != 0)
        {
            i++;
            continue;
        }

        line->len -= len;
        i = 0;
    }
}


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
ngx_registry_file_split(ngx_str_t *text, ngx_registry_record_conf_t *conf,
    ngx_registry_file_record_pt handler, void *data)
{
    ngx_int_t                  rc;
    const char                *error;
    ngx_registry_json_doc_t    doc;
    ngx_registry_file_split_t  fs;

    if (text->len == 0) {
        return NULL;
    }

    fs.conf = *conf;
    fs.conf.port = 0;
    fs.conf.default_port = 0;
    fs.handler = handler;
    fs.data = data;
    fs.records = 0;

    rc = ngx_registry_file_is_json(text) ? ngx_registry_json_parse(&doc, text)
                                         : NGX_DECLINED;

    if (rc == NGX_ERROR) {
        return ngx_registry_file_no_memory;
    }

    if (rc != NGX_OK) {
        return ngx_registry_file_lines(&fs, text);
    }

    error = handler ? ngx_registry_file_document(&fs, text, doc.root) : NULL;

    ngx_registry_json_free(&doc);

    return error;
}


/* an IPv6 address starts with a bracket too */

static ngx_uint_t
ngx_registry_file_is_json(ngx_str_t *text)
{
    return text->data[0] == '{'
           || (text->data[0] == '['
               && (text->len == 1 || ngx_strchr("{[]\" \t\n", text->data[1])));
}


static const char *
ngx_registry_file_document(ngx_registry_file_split_t *fs, ngx_str_t *text,
    ngx_registry_json_t *root)
{
    ngx_str_t             value;
    const char           *error;
    ngx_registry_buf_t    b;
    ngx_registry_json_t  *node;

    if (root->type != NGX_REGISTRY_JSON_ARRAY) {
        return ngx_registry_file_record(fs, text);
    }

    /* a byte takes six at most when it is escaped */

    ngx_registry_buf_init(&b, 6 * text->len + 64);

    error = NULL;

    for (node = root->child; node && error == NULL; node = node->next) {
        ngx_registry_buf_reset(&b);

        if (ngx_registry_json_write(&b, node) != NGX_OK) {
            error = ngx_registry_file_no_memory;
            break;
        }

        value.len = b.len;
        value.data = b.data;

        error = ngx_registry_file_record(fs, &value);
    }

    ngx_registry_buf_free(&b);

    return error;
}


static const char *
ngx_registry_file_lines(ngx_registry_file_split_t *fs, ngx_str_t *text)
{
    u_char      *p, *last;
    ngx_str_t    line;
    const char  *error;

    last = text->data + text->len;
    error = NULL;

    for (p = text->data; p < last && error == NULL; /* void */ ) {
        line = ngx_registry_file_line(&p, last);

        /*
         * A broken line between others is a bad record, not a cut file,
         * unless it is a lone bracket: that opens a document.
         */

        if ((line.data == text->data || p == last || line.len == 1)
            && ngx_registry_file_broken(&line))
        {
            return "its JSON is unfinished or malformed";
        }

        if (fs->handler && line.len) {
            error = ngx_registry_file_record(fs, &line);
        }
    }

    return error;
}


static ngx_uint_t
ngx_registry_file_broken(ngx_str_t *line)
{
    ngx_int_t                rc;
    ngx_registry_json_doc_t  doc;

    if (line->len == 0 || !ngx_registry_file_is_json(line)) {
        return 0;
    }

    rc = ngx_registry_json_parse(&doc, line);

    ngx_registry_json_free(&doc);

    return rc == NGX_DECLINED;
}


static const char *
ngx_registry_file_record(ngx_registry_file_split_t *fs, ngx_str_t *value)
{
    ngx_str_t  key;

    ngx_str_set(&key, "");

    fs->records++;
    fs->addresses = 0;
    fs->key[0] = '\0';

    if (ngx_registry_record_parse(&fs->conf, &key, value,
                                  ngx_registry_file_address, fs)
        != NGX_OK)
    {
        return ngx_registry_file_no_memory;
    }

    /* keys are shown, and a line that is no address may be any secret */

    if (fs->addresses != 1 || fs->key[0] == '\0') {
        (void) snprintf(fs->key, sizeof(fs->key), "#%lu",
                        (unsigned long) fs->records);
    }

    key.len = ngx_strlen(fs->key);
    key.data = (u_char *) fs->key;

    fs->handler(fs->data, &key, value);

    return NULL;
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
