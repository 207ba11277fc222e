
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_BASE64_H_INCLUDED_
#define _NGX_REGISTRY_BASE64_H_INCLUDED_


#include <base/ngx_registry_buf.h>


/*
 * Appends the decoded bytes.  Returns NGX_DECLINED if the text is not base64,
 * and NGX_ERROR if the buffer has no room.  ngx_decode_base64() is not used,
 * since the parsers are also linked without nginx.
 */
ngx_int_t ngx_registry_base64_decode(ngx_registry_buf_t *b, const u_char *p,
    size_t len);

/* writes ngx_base64_encoded_length(len) bytes, and returns their end */
u_char *ngx_registry_base64_encode(u_char *dst, const u_char *p, size_t len);


#endif /* _NGX_REGISTRY_BASE64_H_INCLUDED_ */
