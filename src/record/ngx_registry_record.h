
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_RECORD_H_INCLUDED_
#define _NGX_REGISTRY_RECORD_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>


#define NGX_REGISTRY_MAX_KEY      4096
#define NGX_REGISTRY_MAX_VALUE    (1024 * 1024)
#define NGX_REGISTRY_MAX_DEPTH    64
#define NGX_REGISTRY_MAX_HOST     255
#define NGX_REGISTRY_MAX_META     16384

/* weights count in hundredths */
#define NGX_REGISTRY_WEIGHT_UNIT  100
#define NGX_REGISTRY_MAX_WEIGHT   (10000 * NGX_REGISTRY_WEIGHT_UNIT)

/* the parameters of nginx's "server" that reach the workers as metadata */
#define NGX_REGISTRY_META_ROUTE   "route"
#define NGX_REGISTRY_META_RAMP    "slow_start"

/* orders the backups of a registry that has priorities; the least is first */
#define NGX_REGISTRY_META_ORDER   "priority"
#define NGX_REGISTRY_PRIORITIES   65536


/* snapshots hold the values of both enumerations: only append to them */

typedef enum {
    NGX_REGISTRY_ADMITTED = 0,
    NGX_REGISTRY_NO_ADDRESS,
    NGX_REGISTRY_BAD_ADDRESS,
    NGX_REGISTRY_NO_PORT,
    NGX_REGISTRY_BAD_PORT,
    NGX_REGISTRY_PORT_ZERO,
    NGX_REGISTRY_UNSPECIFIED_ADDRESS,
    NGX_REGISTRY_MULTICAST_ADDRESS,
    NGX_REGISTRY_BAD_VALUE,
    NGX_REGISTRY_TOO_LARGE,
    NGX_REGISTRY_NOT_ALLOWED,
    NGX_REGISTRY_UNRESOLVABLE,
    NGX_REGISTRY_STALE,
    NGX_REGISTRY_NOT_EPHEMERAL,
    NGX_REGISTRY_SUPERSEDED,
    NGX_REGISTRY_NO_MATCH,
    NGX_REGISTRY_NOT_LEADER,
    NGX_REGISTRY_CHECK_FAILED,
    NGX_REGISTRY_STATIC_DOWN,
    NGX_REGISTRY_REASONS
} ngx_registry_reason_e;


typedef enum {
    NGX_REGISTRY_UP = 0,
    NGX_REGISTRY_BUSY,
    NGX_REGISTRY_BACKUP,
    NGX_REGISTRY_DRAINING,
    NGX_REGISTRY_DOWN,
    NGX_REGISTRY_MEMBER_STATES
} ngx_registry_member_state_e;


/* an IPv4 address, also an IPv4-mapped one, is version 4 in bytes 0 to 3 */

typedef struct {
    u_char                        version;    /* 4, 6, or 0 for none */
    u_char                        bytes[16];  /* the unused ones are zero */
} ngx_registry_ip_t;


typedef struct ngx_registry_format_s  ngx_registry_format_t;


/* how a watch reads records; all zeroes are the defaults */

typedef struct {
    const ngx_registry_format_t  *format;     /* NULL is "auto" */
    ngx_str_t                     endpoint;
    ngx_str_t                     address_field;
    ngx_str_t                     port_field;
    ngx_str_t                     weight_field;
    ngx_str_t                     time_field;
    in_port_t                     port;
    in_port_t                     default_port;
} ngx_registry_record_conf_t;


/* one address of a record, or the reason why it has none that is usable */

typedef struct {
    ngx_registry_reason_e         reason;
    ngx_registry_member_state_e   state;

    /*
     * Canonical (lower case, no brackets, an IP as inet_ntop() writes it),
     * and empty unless it is a valid IP address or host name.  With
     * NGX_REGISTRY_NO_ADDRESS it holds the value, unchanged in case, if that
     * is one bare word: a leader's key may name a member.
     */
    ngx_str_t                     host;

    ngx_registry_ip_t             ip;         /* version 0: host is a name */
    ngx_int_t                     port;       /* -1: none could be read */

    ngx_uint_t                    weight;     /* 0: the record has none */
    ngx_int_t                     max_fails;  /* -1: the record has none */
    ngx_int_t                     max_conns;
    ngx_int_t                     fail_timeout;   /* seconds */

    int64_t                       heartbeat;  /* epoch milliseconds, or 0 */

    /*
     * Pairs of null-terminated clean texts, a name and a value.  Heartbeat
     * times, load figures and credentials are left out.
     */
    ngx_str_t                     meta;
} ngx_registry_endpoint_t;


/* the endpoint is valid during the call only; NGX_ERROR stops the parser */

typedef ngx_int_t (*ngx_registry_endpoint_pt)(void *data,
    ngx_registry_endpoint_t *endpoint);


extern const ngx_str_t  ngx_registry_reason_names[NGX_REGISTRY_REASONS];
extern const ngx_str_t
    ngx_registry_member_state_names[NGX_REGISTRY_MEMBER_STATES];


/*
 * Calls the handler for each address of the record, and at least once.
 * Returns NGX_ERROR only if memory ran out or the handler failed.
 */
ngx_int_t ngx_registry_record_parse(ngx_registry_record_conf_t *conf,
    ngx_str_t *key, ngx_str_t *value, ngx_registry_endpoint_pt handler,
    void *data);

/* takes spaces off both ends, and what an editor shows as one or not at all */
void ngx_registry_plain_trim(ngx_str_t *text);

/* epoch milliseconds, from a number or a date; negative if it is neither */
int64_t ngx_registry_number_time(ngx_str_t *text);

/* whether a text is a list in YAML, parts of which could pass for addresses */
ngx_uint_t ngx_registry_record_is_yaml(ngx_str_t *text);

/*
 * Takes the first server off a text in the plain format, and returns its
 * address and parameters.  The result is empty if what it took was none.
 */
ngx_str_t ngx_registry_line_next(ngx_str_t *rest);

/* NULL if there is no such format; "auto" is none */
const ngx_registry_format_t *ngx_registry_format_find(ngx_str_t *name);

/* returns NGX_DECLINED if the text is no IP address */
ngx_int_t ngx_registry_ip_parse(ngx_str_t *text, ngx_registry_ip_t *ip);

/* from 4 or 16 bytes in network order */
void ngx_registry_ip_set(ngx_registry_ip_t *ip, const void *bytes, size_t len);

/* unspecified, multicast (broadcast too), or NGX_REGISTRY_ADMITTED */
ngx_registry_reason_e ngx_registry_ip_check(ngx_registry_ip_t *ip);

/* takes the first pair off *rest; returns NGX_DONE if there is none */
ngx_int_t ngx_registry_meta_next(ngx_str_t *rest, ngx_str_t *name,
    ngx_str_t *value);

/* the value of this name; empty if there is none */
ngx_str_t ngx_registry_meta_find(ngx_str_t meta, const char *name);

/* less than NGX_REGISTRY_PRIORITIES, or NGX_ERROR if there is none */
ngx_int_t ngx_registry_meta_priority(ngx_str_t meta);

/* NULL if a record's metadata can hold this pair, or else why it cannot */
const char *ngx_registry_meta_refusal(ngx_registry_record_conf_t *conf,
    ngx_str_t *name, ngx_str_t *value);


#endif /* _NGX_REGISTRY_RECORD_H_INCLUDED_ */
