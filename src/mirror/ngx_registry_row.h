
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ROW_H_INCLUDED_
#define _NGX_REGISTRY_ROW_H_INCLUDED_


#include <record/ngx_registry_record.h>


#define NGX_REGISTRY_MAX_IPS      64

/* an entry's lease, while those from before an outage are counted */
#define NGX_REGISTRY_LEASE_OLD    0
#define NGX_REGISTRY_LEASE_NEW    1  /* not counted */
#define NGX_REGISTRY_LEASE_ENDED  2  /* counted as gone, but not to be held */

/* a cause is padded with zeros to whole units, which three bits can count */
#define NGX_REGISTRY_CAUSE_UNIT   32
#define NGX_REGISTRY_MAX_CAUSE    (7 * NGX_REGISTRY_CAUSE_UNIT)

/* "[host]:port" */
#define NGX_REGISTRY_ADDRESS_LEN  (NGX_REGISTRY_MAX_HOST + sizeof("[]:65535"))

#define NGX_REGISTRY_MAX_ROW                                                  \
    (sizeof(ngx_registry_row_t)                                               \
     + NGX_REGISTRY_MAX_IPS * sizeof(ngx_registry_ip_t)                       \
     + NGX_REGISTRY_MAX_KEY + NGX_REGISTRY_MAX_HOST + NGX_REGISTRY_MAX_META   \
     + NGX_REGISTRY_MAX_CAUSE)


/*
 * One address of one entry, with its verdict.  A row holds no pointers, so
 * the same bytes serve in the watcher, in shared memory and in workers.
 * The IP addresses, the key, the host and the metadata follow it, and then
 * the cause of a failed check.
 */

typedef struct {
    /* the watcher's observations; in shared memory they change in place */
    int64_t      heartbeat;
    ngx_msec_t   fresh;

    /* when it began to serve; 0 if it came with the first listing */
    ngx_msec_t   since;

    int64_t      created;
    uint32_t     index;          /* among the addresses of its entry */

    uint32_t     weight;         /* hundredths; 0: the watch's applies */
    int32_t      max_fails;      /* -1: the watch's applies */
    int32_t      max_conns;
    int32_t      fail_timeout;
    int32_t      port;           /* -1: none */

    uint16_t     key_len;
    uint16_t     meta_len;
    uint16_t     service_start;  /* with "select": a part of the key */
    uint16_t     service_len;
    u_char       host_len;
    u_char       nips;           /* an admitted row has at least one */

    u_char       reason;         /* the verdict */
    u_char       fault;          /* what the record itself was faulted for */
    u_char       state;

    /* a bit for each "prefer" that holds, the first being the highest */
    u_char       preference;

    unsigned     named:1;        /* the addresses were resolved from a name */
    unsigned     ephemeral:1;
    unsigned     leased:1;       /* that, or heartbeats keep it "up" */
    unsigned     expired:1;      /* the registry says that its owner is gone */
    unsigned     aged:1;         /* its heartbeat is older than "max_age" */
    unsigned     held:1;         /* it serves, since its loss is doubted */
    unsigned     missing:1;      /* the registry no longer has it */
    unsigned     doubted:1;      /* it was held when the snapshot was saved */
    unsigned     borrowed:1;     /* from the watch before an edit */
    unsigned     lease:2;
    unsigned     sibling:1;      /* from "members", beside a leader's key */
    unsigned     failing:1;      /* none of its addresses passes its check */
    unsigned     cause_units:3;
} ngx_registry_row_t;


#define ngx_registry_row_ips(row)  ((ngx_registry_ip_t *) ((row) + 1))

#define ngx_registry_row_lapsed(row)                                          \
    ((row)->missing || (row)->expired || (row)->aged)

/* such a row is kept only in case it should be held, and is shown nowhere */
#define ngx_registry_row_dormant(row)  ((row)->missing && !(row)->held)

/* of what follows it, but for the cause */
#define ngx_registry_row_parts_size(row)                                      \
    ((row)->nips * sizeof(ngx_registry_ip_t) + (row)->key_len                 \
     + (row)->host_len + (row)->meta_len)

#define ngx_registry_row_size(row)                                            \
    (sizeof(ngx_registry_row_t) + ngx_registry_row_parts_size(row)            \
     + (size_t) (row)->cause_units * NGX_REGISTRY_CAUSE_UNIT)


/* the key is raw: write it out with ngx_registry_text_redact() */

static ngx_inline ngx_str_t
ngx_registry_row_key(ngx_registry_row_t *row)
{
    ngx_str_t  s;

    s.len = row->key_len;
    s.data = (u_char *) (ngx_registry_row_ips(row) + row->nips);

    return s;
}


static ngx_inline ngx_str_t
ngx_registry_row_host(ngx_registry_row_t *row)
{
    ngx_str_t  s;

    s.len = row->host_len;
    s.data = ngx_registry_row_key(row).data + row->key_len;

    return s;
}


static ngx_inline ngx_str_t
ngx_registry_row_meta(ngx_registry_row_t *row)
{
    ngx_str_t  s;

    s.len = row->meta_len;
    s.data = ngx_registry_row_host(row).data + row->host_len;

    return s;
}


static ngx_inline ngx_str_t
ngx_registry_row_service(ngx_registry_row_t *row)
{
    ngx_str_t  s;

    s.len = row->service_len;
    s.data = ngx_registry_row_key(row).data + row->service_start;

    return s;
}


/* a heap row with head's fields, and the given parts and their lengths */
ngx_registry_row_t *ngx_registry_row_create(ngx_registry_row_t *head,
    ngx_registry_ip_t *ips, ngx_uint_t nips, ngx_str_t *key, ngx_str_t *host,
    ngx_str_t *meta);

/* why it fails its check; empty if that is not known */
ngx_str_t ngx_registry_row_cause(ngx_registry_row_t *row);

/* returns the heap row, which may have moved; without memory it has no cause */
ngx_registry_row_t *ngx_registry_row_set_cause(ngx_registry_row_t *row,
    ngx_str_t *cause);

/*
 * Writes "host:port", or the host alone if there is no port, and returns
 * the end.  Writes nothing if no address could be read.
 */
u_char *ngx_registry_row_address(u_char *buf, ngx_registry_row_t *row);

/*
 * Of two rows with one address, whether a counts rather than b.  Creation
 * order means something only within one registry.
 */
ngx_uint_t ngx_registry_row_supersedes(ngx_registry_row_t *a,
    ngx_registry_row_t *b, ngx_uint_t same_registry);

/* whether workers would route differently; the keys are those of a policy */
ngx_uint_t ngx_registry_row_reroutes(ngx_registry_row_t *a,
    ngx_registry_row_t *b, const char *const *subset_keys);

/* stands for those keys where any metadata may decide, as under rules */
extern const char *const  ngx_registry_every_key[];

/* whether they are the same, but for the observations */
ngx_uint_t ngx_registry_row_equal(ngx_registry_row_t *a,
    ngx_registry_row_t *b);


#endif /* _NGX_REGISTRY_ROW_H_INCLUDED_ */
