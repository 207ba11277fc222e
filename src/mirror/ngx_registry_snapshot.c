
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>
#include <mirror/ngx_registry_snapshot.h>


/*
 * Version 1.  Numbers are little-endian, with their sizes in bytes here.
 *
 *   file:  "NGXREGS\n", version 4, id 8, rows, XXH3 of all that precedes 8
 *   row:   created 8, index 4, weight 4, max_fails 4, max_conns 4,
 *          fail_timeout 4, port 2, state 1, flags 1, number of addresses 1,
 *          host length 1, key length 2, metadata length 2,
 *          addresses, key, host, metadata
 *   address:  IP version 1, bytes 16
 */


#define NGX_REGISTRY_SNAPSHOT_MAGIC      "NGXREGS\n"
#define NGX_REGISTRY_SNAPSHOT_HEAD       20
#define NGX_REGISTRY_SNAPSHOT_ROW        38
#define NGX_REGISTRY_SNAPSHOT_KEY_LEN    34      /* its place in a row */
#define NGX_REGISTRY_SNAPSHOT_SUM        8

#define NGX_REGISTRY_SNAPSHOT_NAMED      0x01
#define NGX_REGISTRY_SNAPSHOT_EPHEMERAL  0x02
#define NGX_REGISTRY_SNAPSHOT_SIBLING    0x04
#define NGX_REGISTRY_SNAPSHOT_FAILING    0x08
#define NGX_REGISTRY_SNAPSHOT_SELECTOR   0x10

/*
 * Set only in and after an outage.  A reader may ignore them: a missing row
 * was "up", and is written as "down" for the sake of such a reader.
 */
#define NGX_REGISTRY_SNAPSHOT_COUNTED    0x20
#define NGX_REGISTRY_SNAPSHOT_MISSING    0x40
#define NGX_REGISTRY_SNAPSHOT_DOUBTED    0x80


static ngx_uint_t ngx_registry_snapshot_wanted(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member);
static void ngx_registry_snapshot_mark(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *copy);
static void ngx_registry_snapshot_redact(ngx_registry_buf_t *rows,
    ngx_registry_buf_t *out);
static void ngx_registry_snapshot_put_row(ngx_registry_buf_t *out,
    ngx_registry_row_t *row, ngx_registry_row_t *parts);
static const char *ngx_registry_snapshot_rows(u_char *p, u_char *last,
    ngx_registry_mirror_t *mirror);
static u_char *ngx_registry_snapshot_get_head(u_char *p,
    ngx_registry_row_t *head);
static ngx_uint_t ngx_registry_snapshot_valid(ngx_registry_row_t *row);
static u_char *ngx_registry_snapshot_put(u_char *p, uint64_t value, size_t n);
static uint64_t ngx_registry_snapshot_get(u_char **p, size_t n);


ngx_int_t
ngx_registry_snapshot_collect(ngx_registry_mirror_t *mirror,
    ngx_registry_buf_t *rows)
{
    ngx_int_t               rc;
    ngx_registry_row_t      head;
    ngx_registry_entry_t   *entry;
    ngx_registry_member_t  *m;

    if (rows->len == 0) {

        /* a row gets the addresses of its name only when it is judged */

        rc = ngx_registry_mirror_settle(mirror);
        if (rc != NGX_OK) {
            return rc;
        }

        if (ngx_registry_buf_reserve(rows, NGX_REGISTRY_SNAPSHOT_HEAD) == NULL)
        {
            return NGX_ERROR;
        }

        rows->len = NGX_REGISTRY_SNAPSHOT_HEAD;
    }

    while ((rc = ngx_registry_entry_next(mirror, &entry)) == NGX_OK) {
        for (m = entry->members; m; m = m->next) {

            if (ngx_registry_snapshot_wanted(mirror, m)) {
                head = *m->row;

                ngx_registry_snapshot_mark(mirror, &head);
                ngx_registry_snapshot_put_row(rows, &head, m->row);
            }

            mirror->budget -= (m != entry->members);
        }
    }

    if (rc == NGX_AGAIN) {
        return NGX_AGAIN;
    }

    return rows->failed ? NGX_ERROR : NGX_OK;
}


static ngx_uint_t
ngx_registry_snapshot_wanted(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    ngx_registry_row_t  *row;

    row = member->row;

    /* one that has gone while leases are counted may yet be held */

    if (ngx_registry_row_lapsed(row) && !row->held
        && !((mirror->expiry.counting || (row->missing && !mirror->listed))
             && row->leased && row->lease == NGX_REGISTRY_LEASE_OLD
             && row->state == NGX_REGISTRY_UP && !member->replaced))
    {
        return 0;
    }

    if (!mirror->policy->leader || member == mirror->leader) {
        return row->fault == NGX_REGISTRY_ADMITTED;
    }

    /* the key that names the leader */

    return row->fault == NGX_REGISTRY_NO_ADDRESS && row->host_len
           && !row->sibling && row->key_len == mirror->policy->path.len;
}


/* so that the next start goes on with the count of leases, and with a hold */

static void
ngx_registry_snapshot_mark(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *copy)
{
    copy->missing = (ngx_registry_row_lapsed(copy) && !copy->held);

    if (copy->missing) {
        copy->state = NGX_REGISTRY_DOWN;
    }

    copy->doubted |= (copy->held
                      && (mirror->holding == NGX_REGISTRY_HOLD_LOSS
                          || mirror->holding == NGX_REGISTRY_HOLD_EXPIRY));

    copy->lease = (copy->leased && ngx_registry_mirror_wary(mirror))
                  ? NGX_REGISTRY_LEASE_OLD : NGX_REGISTRY_LEASE_NEW;
}


ngx_int_t
ngx_registry_snapshot_encode(ngx_registry_buf_t *rows, uint64_t id,
    ngx_registry_buf_t *out)
{
    u_char  *p, sum[NGX_REGISTRY_SNAPSHOT_SUM];

    p = ngx_cpymem(rows->data, NGX_REGISTRY_SNAPSHOT_MAGIC, 8);
    p = ngx_registry_snapshot_put(p, NGX_REGISTRY_SNAPSHOT_VERSION, 4);
    (void) ngx_registry_snapshot_put(p, id, 8);

    ngx_registry_snapshot_redact(rows, out);

    if (out->failed) {
        return NGX_ERROR;
    }

    (void) ngx_registry_snapshot_put(sum,
                               ngx_registry_hash_bytes(out->data, out->len, 0),
                               NGX_REGISTRY_SNAPSHOT_SUM);

    return ngx_registry_buf_append(out, sum, NGX_REGISTRY_SNAPSHOT_SUM);
}


/*
 * A key that had credentials in it is replaced by the first listing.  If no
 * key has any, "out" takes the memory of "rows" rather than a copy.
 */

static void
ngx_registry_snapshot_redact(ngx_registry_buf_t *rows, ngx_registry_buf_t *out)
{
    u_char              *p, *from, *last, *key_len;
    ngx_str_t            raw, key;
    ngx_registry_row_t   head;
    u_char               buf[NGX_REGISTRY_MAX_KEY];

    from = rows->data;
    last = rows->data + rows->len;

    for (p = from + NGX_REGISTRY_SNAPSHOT_HEAD; p < last; /* void */ ) {
        key_len = p + NGX_REGISTRY_SNAPSHOT_KEY_LEN;

        p = ngx_registry_snapshot_get_head(p, &head);

        raw.data = p + head.nips * sizeof(ngx_registry_ip_t);
        raw.len = head.key_len;

        p = raw.data + raw.len + head.host_len + head.meta_len;

        key.data = buf;
        key.len = ngx_registry_text_redact(buf, sizeof(buf), &raw) - buf;

        if (ngx_registry_str_eq(&key, &raw)) {
            continue;
        }

        (void) ngx_registry_snapshot_put(key_len, key.len, 2);
        (void) ngx_registry_buf_append(out, from, raw.data - from);
        (void) ngx_registry_buf_append(out, key.data, key.len);

        from = raw.data + raw.len;
    }

    if (from != rows->data) {
        (void) ngx_registry_buf_append(out, from, last - from);
        return;
    }

    ngx_registry_buf_free(out);

    *out = *rows;
    ngx_registry_buf_init(rows, out->max);
}


/* "row" has the fields that are saved, and "parts" what follows them */

static void
ngx_registry_snapshot_put_row(ngx_registry_buf_t *out, ngx_registry_row_t *row,
    ngx_registry_row_t *parts)
{
    u_char      *p, head[NGX_REGISTRY_SNAPSHOT_ROW];
    ngx_uint_t   flags;

    flags = (row->named ? NGX_REGISTRY_SNAPSHOT_NAMED : 0)
            | (row->ephemeral ? NGX_REGISTRY_SNAPSHOT_EPHEMERAL : 0)
            | (row->sibling ? NGX_REGISTRY_SNAPSHOT_SIBLING : 0)
            | (row->failing ? NGX_REGISTRY_SNAPSHOT_FAILING : 0)
            | (row->fault ? NGX_REGISTRY_SNAPSHOT_SELECTOR : 0)
            | (row->lease ? 0 : NGX_REGISTRY_SNAPSHOT_COUNTED)
            | (row->missing ? NGX_REGISTRY_SNAPSHOT_MISSING : 0)
            | (row->doubted ? NGX_REGISTRY_SNAPSHOT_DOUBTED : 0);

    p = ngx_registry_snapshot_put(head, (uint64_t) row->created, 8);
    p = ngx_registry_snapshot_put(p, row->index, 4);
    p = ngx_registry_snapshot_put(p, row->weight, 4);
    p = ngx_registry_snapshot_put(p, (uint32_t) row->max_fails, 4);
    p = ngx_registry_snapshot_put(p, (uint32_t) row->max_conns, 4);
    p = ngx_registry_snapshot_put(p, (uint32_t) row->fail_timeout, 4);
    p = ngx_registry_snapshot_put(p, (uint16_t) row->port, 2);
    p = ngx_registry_snapshot_put(p, row->state, 1);
    p = ngx_registry_snapshot_put(p, flags, 1);
    p = ngx_registry_snapshot_put(p, row->nips, 1);
    p = ngx_registry_snapshot_put(p, row->host_len, 1);
    p = ngx_registry_snapshot_put(p, row->key_len, 2);
    p = ngx_registry_snapshot_put(p, row->meta_len, 2);

    (void) ngx_registry_buf_append(out, head, p - head);
    (void) ngx_registry_buf_append(out, ngx_registry_row_ips(parts),
                                   ngx_registry_row_parts_size(row));
}


const char *
ngx_registry_snapshot_decode(ngx_str_t *file, uint64_t id,
    ngx_registry_mirror_t *mirror)
{
    size_t       len;
    u_char      *p, *sum;
    const char  *error;

    if (file->len < NGX_REGISTRY_SNAPSHOT_HEAD + NGX_REGISTRY_SNAPSHOT_SUM) {
        return "it is too short";
    }

    if (ngx_memcmp(file->data, NGX_REGISTRY_SNAPSHOT_MAGIC, 8) != 0) {
        return "it is not a snapshot";
    }

    p = file->data + 8;

    if (ngx_registry_snapshot_get(&p, 4) != NGX_REGISTRY_SNAPSHOT_VERSION) {
        return "its format version is unknown";
    }

    len = file->len - NGX_REGISTRY_SNAPSHOT_SUM;
    sum = file->data + len;

    if (ngx_registry_snapshot_get(&sum, NGX_REGISTRY_SNAPSHOT_SUM)
        != ngx_registry_hash_bytes(file->data, len, 0))
    {
        return "its checksum is wrong";
    }

    if (ngx_registry_snapshot_get(&p, 8) != id) {
        return "it belongs to another watch";
    }

    error = ngx_registry_snapshot_rows(p, file->data + len, NULL);
    if (error) {
        return error;
    }

    mirror->from_snapshot = 1;

    return ngx_registry_snapshot_rows(p, file->data + len, mirror);
}


const char *
ngx_registry_snapshot_resume(ngx_registry_mirror_t *mirror)
{
    ngx_str_t  rest;

    rest = mirror->progress.rows;
    mirror->progress.rows.len = 0;

    return ngx_registry_snapshot_rows(rest.data, rest.data + rest.len, mirror);
}


/* without a mirror, it only checks them */

static const char *
ngx_registry_snapshot_rows(u_char *p, u_char *last,
    ngx_registry_mirror_t *mirror)
{
    size_t  size;

    union {
        ngx_registry_row_t  row;
        u_char              bytes[NGX_REGISTRY_MAX_ROW];
    } u;

    while (p < last) {

        if (mirror && mirror->budget <= 0) {
            mirror->progress.rows.data = p;
            mirror->progress.rows.len = last - p;
            break;
        }

        if (last - p < NGX_REGISTRY_SNAPSHOT_ROW) {
            return "a row is cut short";
        }

        p = ngx_registry_snapshot_get_head(p, &u.row);

        if (u.row.nips > NGX_REGISTRY_MAX_IPS
            || u.row.key_len > NGX_REGISTRY_MAX_KEY
            || u.row.meta_len > NGX_REGISTRY_MAX_META)
        {
            return "a row is too large";
        }

        size = ngx_registry_row_size(&u.row) - sizeof(ngx_registry_row_t);

        if ((size_t) (last - p) < size) {
            return "a row is cut short";
        }

        ngx_memcpy(u.bytes + sizeof(ngx_registry_row_t), p, size);
        p += size;

        if (!ngx_registry_snapshot_valid(&u.row)) {
            return "a row is invalid";
        }

        if (mirror == NULL) {
            continue;
        }

        mirror->budget -= ngx_registry_store_cost(0);

        mirror->outage |= (u.row.lease == NGX_REGISTRY_LEASE_OLD);
        u.row.lease = NGX_REGISTRY_LEASE_OLD;

        if (u.row.missing) {
            u.row.state = NGX_REGISTRY_UP;
        }

        if (ngx_registry_mirror_adopt(mirror, &u.row) != NGX_OK) {
            return "there is not enough memory";
        }
    }

    return NULL;
}


static u_char *
ngx_registry_snapshot_get_head(u_char *p, ngx_registry_row_t *head)
{
    uint64_t  flags;

    ngx_memzero(head, sizeof(ngx_registry_row_t));

    head->created = (int64_t) ngx_registry_snapshot_get(&p, 8);
    head->index = (uint32_t) ngx_registry_snapshot_get(&p, 4);
    head->weight = (uint32_t) ngx_registry_snapshot_get(&p, 4);
    head->max_fails = (int32_t) ngx_registry_snapshot_get(&p, 4);
    head->max_conns = (int32_t) ngx_registry_snapshot_get(&p, 4);
    head->fail_timeout = (int32_t) ngx_registry_snapshot_get(&p, 4);
    head->port = (int32_t) ngx_registry_snapshot_get(&p, 2);
    head->state = (u_char) ngx_registry_snapshot_get(&p, 1);

    flags = ngx_registry_snapshot_get(&p, 1);

    head->named = (flags & NGX_REGISTRY_SNAPSHOT_NAMED) != 0;
    head->ephemeral = (flags & NGX_REGISTRY_SNAPSHOT_EPHEMERAL) != 0;
    head->sibling = (flags & NGX_REGISTRY_SNAPSHOT_SIBLING) != 0;
    head->failing = (flags & NGX_REGISTRY_SNAPSHOT_FAILING) != 0;
    head->missing = (flags & NGX_REGISTRY_SNAPSHOT_MISSING) != 0;
    head->doubted = (flags & NGX_REGISTRY_SNAPSHOT_DOUBTED) != 0;

    head->leased = head->ephemeral || (flags & NGX_REGISTRY_SNAPSHOT_COUNTED);
    head->lease = (flags & NGX_REGISTRY_SNAPSHOT_COUNTED)
                  ? NGX_REGISTRY_LEASE_OLD : NGX_REGISTRY_LEASE_NEW;

    if (flags & NGX_REGISTRY_SNAPSHOT_SELECTOR) {
        head->fault = NGX_REGISTRY_NO_ADDRESS;
        head->port = -1;
        head->named = 0;
    }

    head->nips = (u_char) ngx_registry_snapshot_get(&p, 1);
    head->host_len = (u_char) ngx_registry_snapshot_get(&p, 1);
    head->key_len = (uint16_t) ngx_registry_snapshot_get(&p, 2);
    head->meta_len = (uint16_t) ngx_registry_snapshot_get(&p, 2);

    return p;
}


static ngx_uint_t
ngx_registry_snapshot_valid(ngx_registry_row_t *row)
{
    ngx_str_t           s;
    ngx_uint_t          i, ends;
    ngx_registry_ip_t  *ips;

    if (row->state >= NGX_REGISTRY_MEMBER_STATES
        || row->weight > NGX_REGISTRY_MAX_WEIGHT
        || row->max_fails < -1 || row->max_conns < -1 || row->fail_timeout < -1
        || row->port == 0
        || row->host_len == 0
        || (!row->named && !row->fault && row->nips != 1))
    {
        return 0;
    }

    ips = ngx_registry_row_ips(row);

    for (i = 0; i < row->nips; i++) {
        if (ips[i].version != 4 && ips[i].version != 6) {
            return 0;
        }
    }

    s = ngx_registry_row_host(row);

    for (i = 0; i < s.len; i++) {
        if (s.data[i] <= ' ' || s.data[i] >= 0x7f) {
            return 0;
        }
    }

    s = ngx_registry_row_meta(row);
    ends = 0;

    for (i = 0; i < s.len; i++) {

        if (s.data[i] == '\0') {
            ends++;

        } else if (s.data[i] < ' ' || i == s.len - 1) {
            return 0;
        }
    }

    return ends % 2 == 0;
}


static u_char *
ngx_registry_snapshot_put(u_char *p, uint64_t value, size_t n)
{
    while (n--) {
        *p++ = (u_char) value;
        value >>= 8;
    }

    return p;
}


static uint64_t
ngx_registry_snapshot_get(u_char **p, size_t n)
{
    size_t    i;
    uint64_t  value;

    value = 0;

    for (i = 0; i < n; i++) {
        value |= (uint64_t) (*p)[i] << (8 * i);
    }

    *p += n;

    return value;
}
