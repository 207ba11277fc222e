
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_PARSER_H_INCLUDED_
#define _NGX_REGISTRY_PARSER_H_INCLUDED_


#include <base/ngx_registry_json.h>
#include <base/ngx_registry_text.h>
#include <record/ngx_registry_record.h>


/* what the files of this folder share; others use ngx_registry_record.h */


#define NGX_REGISTRY_META_PAIRS        256
#define NGX_REGISTRY_META_NAME         255
#define NGX_REGISTRY_META_VALUE        1024

#define NGX_REGISTRY_FORMAT_PLAIN      0x000001
#define NGX_REGISTRY_FORMAT_JSON       0x000002
#define NGX_REGISTRY_FORMAT_APISIX     0x000004
#define NGX_REGISTRY_FORMAT_CURATOR    0x000008
#define NGX_REGISTRY_FORMAT_DOLPHIN    0x000010
#define NGX_REGISTRY_FORMAT_DUBBO      0x000020
#define NGX_REGISTRY_FORMAT_ETCD_GRPC  0x000040
#define NGX_REGISTRY_FORMAT_EVENTMESH  0x000080
#define NGX_REGISTRY_FORMAT_FINAGLE    0x000100
#define NGX_REGISTRY_FORMAT_GO_MICRO   0x000200
#define NGX_REGISTRY_FORMAT_HERTZ      0x000400
#define NGX_REGISTRY_FORMAT_KAFKA      0x000800
#define NGX_REGISTRY_FORMAT_KITEX      0x001000
#define NGX_REGISTRY_FORMAT_KRATOS     0x002000
#define NGX_REGISTRY_FORMAT_NACOS      0x004000
#define NGX_REGISTRY_FORMAT_PATRONI    0x008000
#define NGX_REGISTRY_FORMAT_FILE_SD    0x010000
#define NGX_REGISTRY_FORMAT_PULSAR     0x020000
#define NGX_REGISTRY_FORMAT_DOCKER     0x040000
#define NGX_REGISTRY_FORMAT_SKYDNS     0x080000
#define NGX_REGISTRY_FORMAT_UPSYNC     0x100000
#define NGX_REGISTRY_FORMAT_DRUID      0x200000
#define NGX_REGISTRY_FORMAT_HBASE      0x400000
#define NGX_REGISTRY_FORMAT_HIVE       0x800000
#define NGX_REGISTRY_FORMAT_RPCX       0x1000000
#define NGX_REGISTRY_FORMAT_SOLR       0x2000000
#define NGX_REGISTRY_FORMAT_AUTO       0xfffffff

/* the formats in which a value may be "host:port" */
#define NGX_REGISTRY_FORMAT_LINES                                             \
    (NGX_REGISTRY_FORMAT_PLAIN|NGX_REGISTRY_FORMAT_DOLPHIN                    \
     |NGX_REGISTRY_FORMAT_DOCKER)

#define ngx_registry_plain_space(c)                                           \
    ((c) == ' ' || (c) == '\t' || (c) == '\r' || (c) == '\n')


struct ngx_registry_format_s {
    ngx_str_t                        name;
    ngx_uint_t                       mask;
};


/* an address as written, in parts; none is checked yet */

typedef struct {
    ngx_str_t                        listener;
    ngx_str_t                        scheme;
    ngx_str_t                        host;
    ngx_str_t                        port;     /* data is NULL if it has none */
    ngx_str_t                        rest;     /* a URL's path and query */
    unsigned                         url:1;
    unsigned                         bracketed:1;
    unsigned                         malformed:1;
} ngx_registry_address_t;


typedef struct {
    size_t                           len;
    ngx_uint_t                       pairs;
    uint16_t                         names[NGX_REGISTRY_META_PAIRS];
    u_char                           data[NGX_REGISTRY_MAX_META];
} ngx_registry_meta_t;


typedef struct {
    ngx_registry_record_conf_t      *conf;
    ngx_uint_t                       formats;
    ngx_str_t                        key;
    ngx_str_t                        leaf;     /* the key's last segment */

    ngx_registry_endpoint_pt         handler;
    void                            *data;
    size_t                           reported;

    /* the member being read, and the best of its addresses so far */
    ngx_registry_endpoint_t          endpoint;
    ngx_registry_address_t           address;
    ngx_uint_t                       rank;     /* 0: none was offered */

    /* the highest in a list of APISIX's nodes, but at least 0; else -1 */
    int64_t                          priority;

    /* the fields that the watch's parameters name; they are no metadata */
    ngx_registry_json_t             *fields[4];

    u_char                           host[NGX_REGISTRY_MAX_HOST + 1];
    ngx_registry_meta_t              meta;
} ngx_registry_parser_t;


/* paths into a JSON object, ending in NULL */
typedef const char *const  *ngx_registry_paths_t;


typedef enum {
    NGX_REGISTRY_SOURCE_END = 0,

    /*
     * "address" is a host, host:port or a URL; "port" may complete it, and
     * "schemes" may give its protocol
     */
    NGX_REGISTRY_SOURCE_FIELD,

    /* the same, with the key's last segment for the address */
    NGX_REGISTRY_SOURCE_KEY,

    /* "from" maps names to ports of "address" */
    NGX_REGISTRY_SOURCE_PORTS,

    /* "from" is JSON in a string, listing protocols and ports of "address" */
    NGX_REGISTRY_SOURCE_PROTOCOLS,

    /* "from" lists URLs; "schemes" may map what they start with to schemes */
    NGX_REGISTRY_SOURCE_URLS,

    /* "from" maps listeners to objects, where each "address" is an address */
    NGX_REGISTRY_SOURCE_LISTENERS,

    /*
     * "from" maps each value of "endpoint", the empty one too, to a "host" and
     * a "port", and to the "networks" and "ports" that would do as well
     */
    NGX_REGISTRY_SOURCE_CHOICES
} ngx_registry_source_e;


typedef struct {
    ngx_registry_source_e            kind;
    ngx_registry_paths_t             address;
    const char                      *port;
    const char                      *from;
    const char                      *schemes;
    ngx_str_t                        listener;
    ngx_str_t                        scheme;

    /* it counts only if "endpoint" names it and nothing before it */
    unsigned                         asked:1;

    /* a port of -1 is one that is switched off */
    unsigned                         optional:1;
} ngx_registry_source_t;


/* the last one has no word, and gives the state for all other words */

typedef struct {
    const char                      *word;
    ngx_registry_member_state_e      state;
} ngx_registry_state_word_t;


typedef struct {
    ngx_uint_t                       formats;

    /* how to know it: what is set must hold */
    ngx_registry_paths_t             all;      /* in this case, even if null */
    ngx_registry_paths_t             any;
    ngx_registry_paths_t             none;
    const char                      *key;      /* a part of the key */

    /* one member with these addresses, or else an array of members */
    const ngx_registry_source_t     *sources;
    ngx_registry_paths_t             list;

    ngx_registry_paths_t             weight;
    ngx_uint_t                       default_weight;
    ngx_registry_paths_t             heartbeat;
    ngx_registry_paths_t             state;
    const ngx_registry_state_word_t *states;

    ngx_registry_paths_t             labels;   /* objects full of metadata */
    ngx_registry_paths_t             meta;     /* single fields of it */
    ngx_registry_paths_t             omit;

    /* weight 0 drains, and a weight that is no number is a fault */
    unsigned                         strict:1;

    /* "enabled", "healthy", "down", "backup" and nginx's limits are read */
    unsigned                         switches:1;

    /* every field that is not omitted is metadata */
    unsigned                         open:1;

    /* if its "type" is APISIX's, those of a lower priority are backups */
    unsigned                         ranked:1;

    /* other producers' records can look like it */
    unsigned                         common:1;
} ngx_registry_layout_t;


/*
 * A member is read between begin() and report() or refuse().  These two, and
 * whatever calls them, return NGX_OK, NGX_ERROR, or NGX_ABORT once the record
 * has been cut off as too large.
 */

void ngx_registry_parser_begin(ngx_registry_parser_t *rp);
void ngx_registry_parser_state(ngx_registry_parser_t *rp,
    ngx_registry_member_state_e state);
void ngx_registry_parser_weight(ngx_registry_parser_t *rp, ngx_str_t *text,
    ngx_uint_t strict);
ngx_int_t ngx_registry_parser_limit(ngx_registry_parser_t *rp, ngx_str_t *name,
    ngx_str_t *text);
ngx_int_t ngx_registry_parser_report(ngx_registry_parser_t *rp);
ngx_int_t ngx_registry_parser_refuse(ngx_registry_parser_t *rp,
    ngx_registry_reason_e reason);

/* whether a value, without its outer spaces, starts as JSON does */
ngx_uint_t ngx_registry_record_is_json(ngx_str_t *value);

void ngx_registry_address_split(ngx_str_t *text, ngx_registry_address_t *a);
ngx_int_t ngx_registry_address_in_key(ngx_registry_parser_t *rp,
    ngx_registry_address_t *a);
void ngx_registry_address_offer(ngx_registry_parser_t *rp,
    ngx_registry_address_t *a);
ngx_registry_reason_e ngx_registry_address_check(ngx_registry_parser_t *rp);

/* each returns a negative number if the text is not what it reads */
ngx_int_t ngx_registry_number_whole(ngx_str_t *text, ngx_int_t max);
ngx_int_t ngx_registry_number_flag(ngx_str_t *text);
ngx_int_t ngx_registry_number_weight(ngx_str_t *text);
ngx_int_t ngx_registry_number_seconds(ngx_str_t *text);

const ngx_registry_state_word_t *ngx_registry_state_find(
    const ngx_registry_state_word_t *words, ngx_str_t *text);
ngx_int_t ngx_registry_state_switch(ngx_registry_parser_t *rp, ngx_str_t *name,
    ngx_str_t *text, ngx_uint_t strict);

void ngx_registry_meta_add(ngx_registry_meta_t *meta, ngx_str_t *name,
    ngx_str_t *value);
void ngx_registry_meta_truncate(ngx_registry_meta_t *meta, ngx_uint_t pairs);
void ngx_registry_meta_field(ngx_registry_parser_t *rp,
    ngx_registry_json_t *node);

ngx_int_t ngx_registry_plain_parse(ngx_registry_parser_t *rp, ngx_str_t *value);
ngx_uint_t ngx_registry_plain_digits(ngx_str_t *text);
ngx_str_t ngx_registry_plain_cut(ngx_str_t *rest, u_char separator);
ngx_uint_t ngx_registry_plain_among(ngx_str_t *text, const char *const *words);
ngx_uint_t ngx_registry_plain_contains(ngx_str_t *text, const char *part);

ngx_int_t ngx_registry_line_parse(ngx_registry_parser_t *rp, ngx_str_t *text);

/* these return NGX_DECLINED if the record is not in their layout */
ngx_int_t ngx_registry_keyed_parse(ngx_registry_parser_t *rp, ngx_str_t *value);
ngx_int_t ngx_registry_packed_eventmesh(ngx_registry_parser_t *rp,
    ngx_str_t *value);
ngx_int_t ngx_registry_packed_dolphin(ngx_registry_parser_t *rp,
    ngx_str_t *value);

ngx_int_t ngx_registry_layout_parse(ngx_registry_parser_t *rp,
    ngx_str_t *value);

/* "scratch" holds what the offered addresses may point into */
ngx_int_t ngx_registry_offer_source(ngx_registry_parser_t *rp,
    const ngx_registry_source_t *source, ngx_registry_json_t *object,
    ngx_registry_json_doc_t *scratch);


extern const ngx_registry_layout_t      ngx_registry_layouts[];
extern const ngx_registry_layout_t      ngx_registry_own_layout;
extern const ngx_registry_state_word_t  ngx_registry_state_words[];


#endif /* _NGX_REGISTRY_PARSER_H_INCLUDED_ */
