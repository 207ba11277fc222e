
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_PROTOBUF_H_INCLUDED_
#define _NGX_REGISTRY_PROTOBUF_H_INCLUDED_


#include <base/ngx_registry_buf.h>

#include <protobuf-c/protobuf-c.h>


/* protobuf messages, and the frames in which gRPC sends them */


#define NGX_REGISTRY_FRAME_HEAD  5


typedef struct ngx_registry_protobuf_block_s  ngx_registry_protobuf_block_t;


/* a decoded message; it points nowhere into the bytes that it came from */

typedef struct {
    void                           *message;
    const char                     *error;

    /* private */
    ngx_registry_protobuf_block_t  *blocks;
    u_char                         *pos;
    size_t                          left;      /* in the current block */
    size_t                          allowed;   /* for further blocks */
} ngx_registry_protobuf_t;


typedef struct {
    ngx_registry_buf_t              partial;
    const char                     *error;

    /*
     * May be set after init, to at most the ceiling.  A longer message is then
     * given in parts: runs of whole fields that end once they have this size.
     * Each is a valid message of the type, and the ceiling is that of a field.
     */
    size_t                          part;

    /* may be set too: a field over the ceiling is given as an empty part */
    unsigned                        skips:1;
    unsigned                        skipped:1; /* this part is such a one */

    unsigned                        more:1;    /* further parts follow */
    unsigned                        too_large:1;

    /* private */
    unsigned                        spent:1;
    size_t                          max;
    size_t                          left;      /* of the message, to come */
    size_t                          whole;     /* fields, in "partial" */
    size_t                          excess;    /* of a field, to be skipped */
} ngx_registry_frames_t;


/* a field of type "bytes" as a string, whose data is never NULL */

static ngx_inline ngx_str_t
ngx_registry_protobuf_str(ProtobufCBinaryData *bytes)
{
    ngx_str_t  s;

    s.len = bytes->len;
    s.data = bytes->len ? bytes->data : (u_char *) "";

    return s;
}


static ngx_inline ProtobufCBinaryData
ngx_registry_protobuf_bytes(ngx_str_t *s)
{
    ProtobufCBinaryData  bytes;

    bytes.len = s->len;
    bytes.data = s->data;

    return bytes;
}


/* sets pb->message, or else pb->error; free it in either case */
ngx_int_t ngx_registry_protobuf_decode(ngx_registry_protobuf_t *pb,
    const ProtobufCMessageDescriptor *type, ngx_str_t *bytes);

void ngx_registry_protobuf_free(ngx_registry_protobuf_t *pb);

/* appends the message in a frame */
ngx_int_t ngx_registry_protobuf_frame(ngx_registry_buf_t *b,
    const ProtobufCMessage *message);


void ngx_registry_frames_init(ngx_registry_frames_t *frames, size_t max);

/*
 * Takes the next message off the input; it lasts until the next call, or as
 * long as the input.  NGX_AGAIN means that the input is used up, and after
 * NGX_ERROR frames->error has the cause.
 */
ngx_int_t ngx_registry_frames_next(ngx_registry_frames_t *frames,
    ngx_str_t *input, ngx_str_t *message);

/* whether the input has stopped inside a frame */
#define ngx_registry_frames_cut(frames)                                       \
    ((frames)->more || ((frames)->partial.len && !(frames)->spent))

#define ngx_registry_frames_free(frames)                                      \
    ngx_registry_buf_free(&(frames)->partial)


#endif /* _NGX_REGISTRY_PROTOBUF_H_INCLUDED_ */
