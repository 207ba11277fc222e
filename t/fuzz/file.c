
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/file/ngx_registry_file_parse.h>


/* the input is a file of members */


#define require(condition)  if (!(condition)) { abort(); }


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ngx_str_t                   text, key, value;
    const char                 *error;
    ngx_registry_buf_t          b;
    ngx_registry_file_split_t   fs;
    ngx_registry_record_conf_t  conf = { 0 };

    ngx_registry_buf_init(&b, size + 1);
    require(ngx_registry_buf_append(&b, data, size) == NGX_OK);

    if (ngx_registry_file_clean(&b) == NULL) {
        text.len = b.len;
        text.data = b.data;

        /* the check foretells the listing */

        error = ngx_registry_file_split_check(&text);

        require(ngx_registry_file_split_open(&fs, &text, &conf) == error);

        if (error == NULL) {
            while (ngx_registry_file_split_next(&fs, &key, &value) == NGX_OK) {
                require(key.len && value.len);
            }

            ngx_registry_file_split_close(&fs);
        }
    }

    ngx_registry_buf_free(&b);

    return 0;
}
