
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_TEXT_H_INCLUDED_
#define _NGX_REGISTRY_TEXT_H_INCLUDED_


#include <base/ngx_registry_buf.h>


/* text from a registry is written out only through these functions */


/*
 * Copies src as one line of valid UTF-8: control characters and invalid
 * bytes become "\xNN".  Writes at most size bytes, ending in "..." if src
 * was cut, and returns the end.  Four times src->len is always enough.
 */
u_char *ngx_registry_text_clean(u_char *dst, size_t size, ngx_str_t *src);

/*
 * The same, and credentials become "***": a URL's userinfo, and the values
 * of parameters such as "password", percent-encoded or not.  For keys, server
 * addresses and error messages.
 */
u_char *ngx_registry_text_redact(u_char *dst, size_t size, ngx_str_t *src);

/* as the last, and quotes and backslashes become "\xNN" too: for the log */
u_char *ngx_registry_text_quotable(u_char *dst, size_t size, ngx_str_t *src);

/* appends src, whatever its bytes, as a valid JSON string with its quotes */
ngx_int_t ngx_registry_text_json(ngx_registry_buf_t *b, ngx_str_t *src);

/* whether a parameter or field of this name holds a credential */
ngx_uint_t ngx_registry_text_secret(ngx_str_t *name);

/* equality, whatever the case of ASCII letters */
ngx_uint_t ngx_registry_text_same(const ngx_str_t *a, const ngx_str_t *b);
ngx_uint_t ngx_registry_text_is(const ngx_str_t *text, const char *word);

/* the byte that "%XX" at p stands for, or NGX_DECLINED */
ngx_int_t ngx_registry_text_percent(u_char *p, u_char *last);


#endif /* _NGX_REGISTRY_TEXT_H_INCLUDED_ */
