
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_FILE_PARSE_H_INCLUDED_
#define _NGX_REGISTRY_FILE_PARSE_H_INCLUDED_


#include <base/ngx_registry_json.h>
#include <record/ngx_registry_record.h>


/* how far the records of a text have been given; it must not move */

typedef struct {
    ngx_registry_record_conf_t   conf;

    ngx_str_t                    rest;        /* lines, or the one document */
    ngx_registry_json_t         *element;     /* the next of an array */
    ngx_registry_buf_t           value;       /* of the last element */
    ngx_uint_t                   parsed;      /* unsigned  parsed:1; */

    ngx_uint_t                   records;
    ngx_uint_t                   addresses;   /* of the last record */
    char                         key[NGX_REGISTRY_MAX_HOST + 32];

    ngx_registry_json_doc_t      doc;
} ngx_registry_file_split_t;


/* whether a directory's entry is hidden, or left there by some tool */
ngx_uint_t ngx_registry_file_ignored(const char *name);

/* turns a file as it was saved into UTF-8; returns NULL, or an error */
const char *ngx_registry_file_decode(ngx_registry_buf_t *text);

/*
 * Turns a file as it was saved into UTF-8 lines with LF between, without
 * comments, blank lines and outer spaces.  Returns NULL, or an error.
 */
const char *ngx_registry_file_clean(ngx_registry_buf_t *text);

/*
 * The records of a clean text are its servers and lines of JSON, or the
 * elements of a JSON array, or one JSON document.  These two return NULL, or
 * an error, after which there is nothing to close.
 */
const char *ngx_registry_file_split_check(ngx_str_t *text);
const char *ngx_registry_file_split_open(ngx_registry_file_split_t *fs,
    ngx_str_t *text, ngx_registry_record_conf_t *conf);

/*
 * Gives a record, which lasts until the next call.  Its key is its address, as
 * "conf" finds it, or else its place, as in "#3".  Returns NGX_DONE after the
 * last one, and NGX_ERROR if memory ran out.
 */
ngx_int_t ngx_registry_file_split_next(ngx_registry_file_split_t *fs,
    ngx_str_t *key, ngx_str_t *value);

void ngx_registry_file_split_close(ngx_registry_file_split_t *fs);


#endif /* _NGX_REGISTRY_FILE_PARSE_H_INCLUDED_ */
