
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_JSON_STREAM_H_INCLUDED_
#define _NGX_REGISTRY_JSON_STREAM_H_INCLUDED_


#include <base/ngx_registry_buf.h>

#include <setjmp.h>
#include <yajl/yajl_parse.h>


/*
 * Feeds a series of JSON values to yajl.  Left to itself, yajl keeps an
 * unfinished token without a limit, and scans it again for each piece.  Nor
 * does it check its allocations, so a failure leaves it by a jump, for good.
 */

typedef struct {
    yajl_handle          yajl;         /* NULL once memory has run out */
    void                *blocks;       /* yajl's; each begins with the next */
    jmp_buf              no_memory;

    ngx_registry_buf_t   string;       /* an unfinished one, with its quote */
    size_t               bare;         /* bytes since the last string */
    uint64_t             digest;       /* of a string that is clipped */

    unsigned             in_string:1;
    unsigned             escaped:1;
    unsigned             folded:1;

    /*
     * For the callbacks: this empty string stands for one that is too long.
     * The first half of "string" has its start, with the escapes.
     */
    unsigned             clipped:1;
} ngx_registry_json_stream_t;


ngx_int_t ngx_registry_json_stream_init(ngx_registry_json_stream_t *s,
    const yajl_callbacks *callbacks, void *data, size_t max_string);

/*
 * Returns NGX_DECLINED if the text is not JSON or a callback stopped it, and
 * NGX_ERROR if memory ran out.
 */
ngx_int_t ngx_registry_json_stream_feed(ngx_registry_json_stream_t *s,
    u_char *p, size_t len);

void ngx_registry_json_stream_free(ngx_registry_json_stream_t *s);


#endif /* _NGX_REGISTRY_JSON_STREAM_H_INCLUDED_ */
