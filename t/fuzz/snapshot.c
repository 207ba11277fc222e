
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_snapshot.h>


/*
 * The input is a snapshot file.  Its id and checksum are made to fit, or no
 * mutation would get past them.  What opens must open again once saved.
 */


#define ID_AT    12
#define SUM_LEN  8


int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


static void
report(ngx_registry_mirror_t *mirror, ngx_registry_row_t *row,
    ngx_registry_report_e what)
{
    u_char  address[NGX_REGISTRY_ADDRESS_LEN];

    (void) ngx_registry_row_address(address, row);

    if (what == NGX_REGISTRY_JOINED && (row->nips == 0 || row->port <= 0)) {
        abort();
    }
}


static ngx_int_t
name_added(ngx_registry_mirror_t *mirror, ngx_registry_name_t *name)
{
    return NGX_OK;
}


static void
name_removed(ngx_registry_mirror_t *mirror, ngx_registry_name_t *name)
{
}


/* returns whether the file opens, and then saves it again to "out" */

static ngx_uint_t
reopen(ngx_registry_buf_t *in, ngx_uint_t mode, ngx_registry_buf_t *out)
{
    ngx_str_t              file;
    ngx_uint_t             opened;
    ngx_registry_buf_t     rows;
    ngx_registry_mirror_t  mirror;
    ngx_registry_policy_t  policy = { .path = ngx_string("/s") };

    static const ngx_registry_mirror_hooks_t  hooks = {
        .report = report,
        .name_added = name_added,
        .name_removed = name_removed
    };

    policy.leader = (mode == 1);
    policy.select = (mode == 2);

    ngx_registry_mirror_init(&mirror, &policy, &hooks);
    ngx_registry_buf_init(&rows, NGX_REGISTRY_SNAPSHOT_MAX);

    file.data = in->data;
    file.len = in->len;

    opened = (ngx_registry_snapshot_decode(&file, 0, &mirror) == NULL);

    if (opened) {
        ngx_registry_buf_reset(out);

        if (ngx_registry_mirror_settle(&mirror) != NGX_OK
            || ngx_registry_snapshot_collect(&mirror, &rows) != NGX_OK
            || ngx_registry_snapshot_encode(&rows, 0, out) != NGX_OK)
        {
            abort();
        }

    } else if (mirror.nmembers) {
        abort();
    }

    ngx_registry_buf_free(&rows);
    ngx_registry_mirror_free(&mirror);

    return opened;
}


int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t            sum;
    ngx_uint_t          i;
    ngx_registry_buf_t  first, second;

    ngx_registry_buf_init(&first, NGX_REGISTRY_SNAPSHOT_MAX);
    ngx_registry_buf_init(&second, NGX_REGISTRY_SNAPSHOT_MAX);

    if (ngx_registry_buf_append(&first, data, size) != NGX_OK) {
        return 0;
    }

    if (size >= ID_AT + sizeof(uint64_t) + SUM_LEN) {
        ngx_memzero(first.data + ID_AT, sizeof(uint64_t));

        sum = ngx_registry_hash_bytes(first.data, size - SUM_LEN, 0);

        for (i = 0; i < SUM_LEN; i++) {
            first.data[size - SUM_LEN + i] = (u_char) (sum >> (8 * i));
        }
    }

    if (reopen(&first, size % 3, &second) && !reopen(&second, size % 3, &first))
    {
        abort();
    }

    ngx_registry_buf_free(&first);
    ngx_registry_buf_free(&second);

    return 0;
}
