
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_FILE_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_FILE_PARSE_H_INCLUDED_


#include <base/ngx_registry_buf.h>
#include <record/ngx_registry_record.h>


/* the key and the value last for the call only */

typedef void (*ngx_registry_file_record_pt)(void *data, ngx_str_t *key,
    ngx_str_t *value);


/* whether a directory's entry is hidden, or left there by some tool */
ngx_uint_t ngx_registry_file_ignored(const char *name);

/*
 * Turns a file as it was saved into UTF-8 lines with LF between, without
 * comments, blank lines and outer spaces.  Returns NULL, or an error.
 */
const char *ngx_registry_file_clean(ngx_registry_buf_t *text);

/*
 * Gives the records of a clean text: its servers and lines of JSON, or the
 * elements of a JSON array, or one JSON document.  A record's key is its
 * address, as "conf" finds it, or else its place, as in "#3".  Returns NULL,
 * or an error; with no handler it only checks.
 */
const char *ngx_registry_file_split(ngx_str_t *text,
    ngx_registry_record_conf_t *conf, ngx_registry_file_record_pt handler,
    void *data);


#endif /* _NGX_REGISTRY_FILE_PARSE_H_INCLUDED_ */
