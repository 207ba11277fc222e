
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_protobuf.h>


/*
 * Two bytes on the wire can stand for a whole structure, so a message is
 * decoded into blocks with a ceiling that follows its size.
 */

#define NGX_REGISTRY_PROTOBUF_BLOCK   (16 * 1024)
#define NGX_REGISTRY_PROTOBUF_LEAST   (1024 * 1024)
#define NGX_REGISTRY_PROTOBUF_GROWTH  24
#define NGX_REGISTRY_PROTOBUF_MOST    (512 * 1024 * 1024)

/* of a message that is given in parts, so much is taken at a time */
#define NGX_REGISTRY_FRAMES_STEP      (64 * 1024)

/* a field's tag and length, or its tag and number */
#define NGX_REGISTRY_FRAMES_TAGS      20


#define ngx_registry_frames_splits(frames, size)                              \
    ((frames)->part && (size) - NGX_REGISTRY_FRAME_HEAD > (frames)->part)


struct ngx_registry_protobuf_block_s {
    ngx_registry_protobuf_block_t  *next;
    uint64_t                        data[];
};


static void *ngx_registry_protobuf_alloc(void *data, size_t size);
static void ngx_registry_protobuf_keep(void *data, void *p);
static ngx_int_t ngx_registry_frames_size(ngx_registry_frames_t *frames,
    u_char *head, size_t *size);
static ngx_int_t ngx_registry_frames_fill(ngx_registry_frames_t *frames,
    ngx_str_t *input, size_t size);
static ngx_int_t ngx_registry_frames_split(ngx_registry_frames_t *frames,
    ngx_str_t *input, ngx_str_t *message);
static ngx_int_t ngx_registry_frames_skip(ngx_registry_frames_t *frames,
    ngx_str_t *input);
static ngx_int_t ngx_registry_frames_pass(ngx_registry_frames_t *frames);
static ngx_int_t ngx_registry_frames_varint(u_char **pos, u_char *last,
    uint64_t *value);


static const char  ngx_registry_protobuf_invalid[] =
    "a message is not valid protobuf of its type";


ngx_int_t
ngx_registry_protobuf_decode(ngx_registry_protobuf_t *pb,
    const ProtobufCMessageDescriptor *type, ngx_str_t *bytes)
{
    ProtobufCAllocator  allocator;

    ngx_memzero(pb, sizeof(ngx_registry_protobuf_t));

    pb->allowed = NGX_REGISTRY_PROTOBUF_LEAST
                  + ngx_min(bytes->len, NGX_REGISTRY_PROTOBUF_MOST
                                        / NGX_REGISTRY_PROTOBUF_GROWTH)
                    * NGX_REGISTRY_PROTOBUF_GROWTH;

    allocator.alloc = ngx_registry_protobuf_alloc;
    allocator.free = ngx_registry_protobuf_keep;
    allocator.allocator_data = pb;

    pb->message = protobuf_c_message_unpack(type, &allocator, bytes->len,
                                            bytes->data);
    if (pb->message) {
        return NGX_OK;
    }

    if (pb->error == NULL) {
        pb->error = ngx_registry_protobuf_invalid;
    }

    return NGX_ERROR;
}


static void *
ngx_registry_protobuf_alloc(void *data, size_t size)
{
    ngx_registry_protobuf_t *pb = data;

    size_t                          room;
    ngx_registry_protobuf_block_t  *block;

    size = ngx_align(size + (size == 0), sizeof(uint64_t));

    if (size > pb->left) {
        room = (size > NGX_REGISTRY_PROTOBUF_BLOCK / 4)
               ? size : NGX_REGISTRY_PROTOBUF_BLOCK;

        if (room > pb->allowed) {
            pb->error = "a message has too many fields for its size";
            return NULL;
        }

        block = malloc(sizeof(ngx_registry_protobuf_block_t) + room);
        if (block == NULL) {
            pb->error = "out of memory";
            return NULL;
        }

        block->next = pb->blocks;
        pb->blocks = block;
        pb->allowed -= room;

        if (room == size) {
            return block->data;
        }

        pb->pos = (u_char *) block->data;
        pb->left = room;
    }

    pb->pos += size;
    pb->left -= size;

    return pb->pos - size;
}


static void
ngx_registry_protobuf_keep(void *data, void *p)
{
    /* void */
}


void
ngx_registry_protobuf_free(ngx_registry_protobuf_t *pb)
{
    ngx_registry_protobuf_block_t  *block;

    while (pb->blocks) {
        block = pb->blocks;
        pb->blocks = block->next;

        ngx_free(block);
    }

    pb->message = NULL;
    pb->left = 0;
}


ngx_int_t
ngx_registry_protobuf_frame(ngx_registry_buf_t *b,
    const ProtobufCMessage *message)
{
    size_t     size;
    u_char    *p;
    uint32_t   len;

    size = protobuf_c_message_get_packed_size(message);

    p = ngx_registry_buf_reserve(b, NGX_REGISTRY_FRAME_HEAD + size);
    if (p == NULL) {
        return NGX_ERROR;
    }

    len = htonl((uint32_t) size);

    *p++ = 0;
    p = ngx_cpymem(p, &len, sizeof(uint32_t));

    b->len += NGX_REGISTRY_FRAME_HEAD + protobuf_c_message_pack(message, p);

    return NGX_OK;
}


void
ngx_registry_frames_init(ngx_registry_frames_t *frames, size_t max)
{
    ngx_memzero(frames, sizeof(ngx_registry_frames_t));

    frames->max = max;

    /* a part, which is no longer than "max", one more field, and one step */

    ngx_registry_buf_init(&frames->partial, 2 * max + NGX_REGISTRY_FRAMES_TAGS
                                            + NGX_REGISTRY_FRAMES_STEP);
}


ngx_int_t
ngx_registry_frames_next(ngx_registry_frames_t *frames, ngx_str_t *input,
    ngx_str_t *message)
{
    size_t     size;
    ngx_int_t  rc;

    frames->skipped = 0;

    if (frames->more) {
        return ngx_registry_frames_split(frames, input, message);
    }

    if (frames->spent) {
        frames->spent = 0;
        ngx_registry_buf_free(&frames->partial);
    }

    /* a message that has come whole is not copied */

    if (frames->partial.len == 0 && input->len >= NGX_REGISTRY_FRAME_HEAD) {

        if (ngx_registry_frames_size(frames, input->data, &size) != NGX_OK) {
            return NGX_ERROR;
        }

        if (size <= input->len && !ngx_registry_frames_splits(frames, size)) {
            message->data = input->data + NGX_REGISTRY_FRAME_HEAD;
            message->len = size - NGX_REGISTRY_FRAME_HEAD;

            input->data += size;
            input->len -= size;

            return NGX_OK;
        }
    }

    rc = ngx_registry_frames_fill(frames, input, NGX_REGISTRY_FRAME_HEAD);

    if (rc == NGX_OK) {
        rc = ngx_registry_frames_size(frames, frames->partial.data, &size);
    }

    if (rc == NGX_OK && ngx_registry_frames_splits(frames, size)) {
        ngx_registry_buf_reset(&frames->partial);

        frames->more = 1;
        frames->left = size - NGX_REGISTRY_FRAME_HEAD;
        frames->whole = 0;

        return ngx_registry_frames_split(frames, input, message);
    }

    if (rc == NGX_OK) {
        rc = ngx_registry_frames_fill(frames, input, size);
    }

    if (rc == NGX_OK) {
        message->data = frames->partial.data + NGX_REGISTRY_FRAME_HEAD;
        message->len = size - NGX_REGISTRY_FRAME_HEAD;

        frames->spent = 1;
    }

    return rc;
}


/* of the whole frame */

static ngx_int_t
ngx_registry_frames_size(ngx_registry_frames_t *frames, u_char *head,
    size_t *size)
{
    uint32_t  len;

    if (head[0] != 0) {
        frames->error = "a message is compressed, or is not gRPC's";
        return NGX_ERROR;
    }

    ngx_memcpy(&len, head + 1, sizeof(uint32_t));
    len = ntohl(len);

    if (len > (frames->part ? NGX_MAX_INT32_VALUE : frames->max)) {
        frames->error = "a message is too large";
        frames->too_large = 1;
        return NGX_ERROR;
    }

    *size = NGX_REGISTRY_FRAME_HEAD + (size_t) len;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_frames_fill(ngx_registry_frames_t *frames, ngx_str_t *input,
    size_t size)
{
    size_t  n;

    if (frames->partial.len < size && input->len) {
        n = ngx_min(size - frames->partial.len, input->len);

        if (ngx_registry_buf_append(&frames->partial, input->data, n) != NGX_OK)
        {
            frames->error = "out of memory";
            return NGX_ERROR;
        }

        input->data += n;
        input->len -= n;
    }

    return (frames->partial.len >= size) ? NGX_OK : NGX_AGAIN;
}


static ngx_int_t
ngx_registry_frames_split(ngx_registry_frames_t *frames, ngx_str_t *input,
    ngx_str_t *message)
{
    size_t     n;
    ngx_int_t  rc;

    if (frames->spent) {
        ngx_registry_buf_consume(&frames->partial, frames->whole);

        frames->spent = 0;
        frames->whole = 0;
    }

    while (frames->whole < frames->part
           && (frames->left || frames->whole < frames->partial.len))
    {
        rc = frames->excess ? NGX_DECLINED : ngx_registry_frames_pass(frames);

        if (rc == NGX_OK) {
            continue;
        }

        /* the fields before it are a part of their own */

        if (rc == NGX_DECLINED) {

            if (frames->whole == 0
                && ngx_registry_frames_skip(frames, input) != NGX_OK)
            {
                return NGX_AGAIN;
            }

            break;
        }

        if (rc == NGX_ERROR || frames->left == 0) {
            frames->error = frames->too_large ? "a field is too large"
                                              : ngx_registry_protobuf_invalid;
            return NGX_ERROR;
        }

        if (input->len == 0) {
            return NGX_AGAIN;
        }

        n = ngx_min(frames->left, input->len);
        n = ngx_min(n, NGX_REGISTRY_FRAMES_STEP);

        frames->left -= n;

        if (ngx_registry_frames_fill(frames, input, frames->partial.len + n)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    message->data = frames->partial.data;
    message->len = frames->whole;

    frames->more = (frames->left || frames->whole < frames->partial.len);
    frames->spent = 1;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_frames_skip(ngx_registry_frames_t *frames, ngx_str_t *input)
{
    size_t  n;

    n = ngx_min(frames->excess, frames->partial.len);

    ngx_registry_buf_consume(&frames->partial, n);
    frames->excess -= n;

    n = ngx_min(frames->excess, input->len);

    input->data += n;
    input->len -= n;
    frames->left -= n;
    frames->excess -= n;

    frames->skipped = (frames->excess == 0);

    return frames->skipped ? NGX_OK : NGX_AGAIN;
}


/* finds the end of the next field; what is in it is for protobuf-c to read */

static ngx_int_t
ngx_registry_frames_pass(ngx_registry_frames_t *frames)
{
    u_char     *p, *last;
    uint64_t    tag, len;
    ngx_int_t   rc;

    if (frames->whole == frames->partial.len) {
        return NGX_AGAIN;
    }

    p = frames->partial.data + frames->whole;
    last = frames->partial.data + frames->partial.len;

    rc = ngx_registry_frames_varint(&p, last, &tag);
    if (rc != NGX_OK) {
        return rc;
    }

    switch (tag & 7) {

    case PROTOBUF_C_WIRE_TYPE_VARINT:
        rc = ngx_registry_frames_varint(&p, last, &len);
        len = 0;
        break;

    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        rc = ngx_registry_frames_varint(&p, last, &len);
        break;

    case PROTOBUF_C_WIRE_TYPE_32BIT:
        len = 4;
        break;

    case PROTOBUF_C_WIRE_TYPE_64BIT:
        len = 8;
        break;

    default:
        return NGX_ERROR;
    }

    if (rc != NGX_OK) {
        return rc;
    }

    if (len > frames->max && frames->skips
        && len <= (size_t) (last - p) + frames->left)
    {
        frames->excess = p - frames->partial.data - frames->whole + len;
        return NGX_DECLINED;
    }

    if (len > frames->max) {
        frames->too_large = 1;
        return NGX_ERROR;
    }

    if (len > (size_t) (last - p)) {
        return NGX_AGAIN;
    }

    frames->whole = p + len - frames->partial.data;

    return NGX_OK;
}


static ngx_int_t
ngx_registry_frames_varint(u_char **pos, u_char *last, uint64_t *value)
{
    ngx_uint_t  shift;

    *value = 0;

    for (shift = 0; shift < 64; shift += 7) {

        if (*pos == last) {
            return NGX_AGAIN;
        }

        *value |= (uint64_t) (**pos & 0x7f) << shift;

        if (*(*pos)++ < 0x80) {
            return NGX_OK;
        }
    }

    return NGX_ERROR;
}
