
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_H_INCLUDED_
#define _NGX_REGISTRY_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_event.h>

#include <base/ngx_registry_hash.h>
#include <base/ngx_registry_text.h>
#include <mirror/ngx_registry_policy.h>
#include <mirror/ngx_registry_session.h>


/* the configuration, which every process has */


#define NGX_REGISTRY_IDENTITY  4

/* "protocol"; one that is in use is never the first */
#define NGX_REGISTRY_PROTOCOL_AUTO  0
#define NGX_REGISTRY_PROTOCOL_GRPC  1
#define NGX_REGISTRY_PROTOCOL_JSON  2


typedef struct ngx_registry_s           ngx_registry_t;
typedef struct ngx_registry_type_s      ngx_registry_type_t;
typedef struct ngx_registry_root_s      ngx_registry_root_t;
typedef struct ngx_registry_upstream_s  ngx_registry_upstream_t;
typedef struct ngx_registry_announce_s  ngx_registry_announce_t;
typedef struct ngx_registry_handover_s  ngx_registry_handover_t;
typedef struct ngx_registry_check_s     ngx_registry_check_t;


/* where a directive stands, for errors that are found later */

typedef struct {
    ngx_str_t                      file;
    ngx_uint_t                     line;
} ngx_registry_place_t;


/* a file that is read with the configuration, and again when it changes */

typedef struct {
    ngx_str_t                      path;       /* empty: not configured */
    ngx_str_t                      value;      /* null-terminated */
    uint64_t                       stamp;
    unsigned                       trim:1;     /* only its first line counts */
    unsigned                       rotated:1;  /* it is sure to change */
} ngx_registry_secret_t;


typedef struct {
    ngx_registry_secret_t          trusted_certificate;
    ngx_registry_secret_t          certificate;
    ngx_registry_secret_t          certificate_key;
    ngx_flag_t                     verify;
} ngx_registry_tls_t;


typedef struct {
    ngx_str_t                      text;       /* no trailing slash */
    ngx_str_t                      scheme;     /* empty if there is none */
    ngx_str_t                      host;       /* without brackets */
    in_port_t                      port;
    ngx_str_t                      path;       /* with its leading slash */
    ngx_registry_place_t           place;
} ngx_registry_server_t;


/* "unix:PATH" has the host "localhost"; NULL for any other server */

#define ngx_registry_server_socket(s)                                         \
    (ngx_registry_text_is(&(s)->scheme, "unix") ? (char *) (s)->path.data     \
                                                : NULL)


/* all strings here and in ngx_registry_server_t are null-terminated */

struct ngx_registry_s {
    ngx_str_t                      name;
    const ngx_registry_type_t     *type;
    ngx_registry_place_t           place;

    ngx_array_t                    servers;    /* ngx_registry_server_t */
    ngx_msec_t                     session_timeout;
    ngx_msec_t                     poll_interval;
    ngx_uint_t                     protocol;

    ngx_str_t                      user;
    ngx_registry_secret_t          password;
    ngx_registry_secret_t          token;

    ngx_registry_tls_t             tls;
    ngx_uint_t                     ssl;        /* any "ssl_" directive is set */

    ngx_array_t                    resolvers;  /* ngx_addr_t */

    void                          *type_conf;  /* the type's own directives */

    /* its "draining" members serve when nobody else can */
    ngx_uint_t                     last_resort;

    /* its "backup" members serve in the order of their "priority" */
    ngx_uint_t                     priorities;

    /*
     * What tells, beside the servers, which data they are asked for.  It goes
     * into the ids of snapshots, so a released type keeps its positions.
     */
    ngx_str_t                      identity[NGX_REGISTRY_IDENTITY];

    size_t                         zone_size;
    ngx_shm_zone_t                *zone;
    ngx_registry_root_t           *root;

    /* grows with each configuration that uses the zone */
    ngx_uint_t                     cycle;

    ngx_array_t                    watches;    /* ngx_registry_watch_t * */

    /* NULL unless it has "announce" or "elect" */
    ngx_registry_announce_t       *announce;
};


/* a "registry_watch" line, or a "registry_rules" one */

typedef struct {
    ngx_str_t                      registry_name;
    ngx_registry_place_t           place;
    ngx_registry_upstream_t       *upstream;

    /* these are set only once the whole configuration has been read */
    ngx_registry_t                *registry;
    uint64_t                       id;         /* of its table and snapshot */
    ngx_uint_t                     twin;       /* tells equal watches apart */
    uint64_t                       source;     /* of what it reads, and how */
    uint64_t                       filter;     /* of what it takes of that */

    /* after a reload that has edited it; NULL otherwise */
    ngx_registry_handover_t       *handover;

    ngx_registry_policy_t          policy;
    ngx_str_t                      format;

    /* set by a type that has several ways to read one path */
    ngx_uint_t                     kind;

    /* for members whose record does not say */
    ngx_uint_t                     weight;     /* hundredths */
    ngx_uint_t                     max_fails;
    ngx_uint_t                     max_conns;
    time_t                         fail_timeout;

    ngx_msec_t                     slow_start;
    ngx_uint_t                     prefer_min;
    ngx_str_t                      select;

    /* the watcher's: its members that serve, as of the last batch */
    ngx_uint_t                     serving;

    unsigned                       backup:1;   /* "up" members are "backup" */
    unsigned                       drop:1;     /* disconnected=drop */
    unsigned                       keep:1;     /* disconnected=keep is given */
    unsigned                       close_removed:1;
    unsigned                       reloaded:1; /* of rules: no cold start */
    unsigned                       hold_given:1;
} ngx_registry_watch_t;


struct ngx_registry_upstream_s {
    ngx_str_t                      name;
    ngx_uint_t                     stream;     /* unsigned  stream:1; */
    ngx_uint_t                     caseless;   /* "select" takes any case */
    ngx_array_t                    watches;    /* ngx_registry_watch_t * */
    ngx_registry_watch_t          *rules;      /* NULL if it has none */
    ngx_registry_check_t          *check;
    void                          *data;       /* for src/upstream */

    unsigned                       has_static:1;  /* that is not "down" */
    unsigned                       served:1;   /* the watcher's: by members */
};


typedef struct {
    ngx_array_t                    registries; /* ngx_registry_t * */
    ngx_array_t                    upstreams;  /* ngx_registry_upstream_t * */
    ngx_array_t                   *roles;      /* ngx_str_t: variables in use */
    ngx_registry_check_t          *checks;

    ngx_str_t                      state_path; /* empty: no snapshots */
    ngx_registry_place_t           state_place;

    ngx_log_t                     *own_log;    /* "registry_log", or NULL */
    ngx_log_t                     *log;        /* that and the error log */
} ngx_registry_conf_t;


#define ngx_registry_get_conf(cycle)                                          \
    ((ngx_registry_conf_t *) ngx_get_conf((cycle)->conf_ctx,                  \
                                          ngx_registry_module))


ngx_registry_upstream_t *ngx_registry_add_upstream(ngx_conf_t *cf,
    ngx_str_t *name, ngx_uint_t stream);

/* reads the "registry_watch" line in cf->args; logs and returns NULL if bad */
ngx_registry_watch_t *ngx_registry_add_watch(ngx_conf_t *cf,
    ngx_registry_upstream_t *upstream);

/* reads the "registry_rules" line in cf->args; *rules is NULL before it */
char *ngx_registry_add_rules(ngx_conf_t *cf, ngx_registry_watch_t **rules);

void ngx_registry_set_place(ngx_conf_t *cf, ngx_registry_place_t *place);

/* logs a configuration error at that place, and returns NGX_ERROR */
ngx_int_t ngx_cdecl ngx_registry_conf_error(ngx_log_t *log,
    ngx_registry_place_t *place, const char *fmt, ...);

/* reads the file at configuration time; logs and returns NGX_ERROR if not */
ngx_int_t ngx_registry_secret_load(ngx_conf_t *cf,
    ngx_registry_secret_t *secret, ngx_str_t *path);

/*
 * Reads the file again if it has changed.  On NGX_ERROR the old value stays,
 * and *err has the cause.
 */
ngx_int_t ngx_registry_secret_refresh(ngx_registry_secret_t *secret,
    ngx_err_t *err, ngx_log_t *log);

/* warns of each file that will change, and that the watcher may not read */
void ngx_registry_secrets_check(ngx_cycle_t *cycle, ngx_registry_t *registry);

/*
 * Parses and adds a "server" address; logs and returns NGX_ERROR if it is bad.
 * The schemes end in NULL, and "" among them stands for none.
 */
ngx_int_t ngx_registry_add_server(ngx_conf_t *cf, ngx_registry_t *registry,
    ngx_str_t *text, const char **schemes, in_port_t default_port);


extern ngx_module_t     ngx_registry_module;
extern ngx_conf_enum_t  ngx_registry_protocols[];


#endif /* _NGX_REGISTRY_H_INCLUDED_ */
