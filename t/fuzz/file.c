
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/file/ngx_registry_file_parse.h>


/* the input is a file of members */


#define require(condition)  if (!(condition)) { abort(); }


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


static void
check_record(void *data, ngx_str_t *key, ngx_str_t *value)
{
    (*(ngx_uint_t *) data)++;

    require(key->len && value->len);
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ngx_str_t                   text;
    ngx_uint_t                  records;
    const char                 *error;
    ngx_registry_buf_t          b;
    ngx_registry_record_conf_t  conf = { 0 };

    ngx_registry_buf_init(&b, size + 1);
    require(ngx_registry_buf_append(&b, data, size) == NGX_OK);

    if (ngx_registry_file_clean(&b) == NULL) {
        text.len = b.len;
        text.data = b.data;

        records = 0;

        /* the check foretells the listing, which is whole or not at all */

        error = ngx_registry_file_split(&text, &conf, NULL, NULL);

        require(ngx_registry_file_split(&text, &conf, check_record, &records)
                == error);
        require(error == NULL || records == 0);
    }

    ngx_registry_buf_free(&b);

    return 0;
}
