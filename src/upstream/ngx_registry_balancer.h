
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_BALANCER_H_INCLUDED_
#define _NGX_REGISTRY_BALANCER_H_INCLUDED_


#include <table/ngx_registry_table.h>
#include <upstream/ngx_registry_native.h>


/*
 * The worker's side of an upstream, for http and stream alike.
 *
 *     cursor         one watch, and the members read from its table
 *     worker member  a copy of a row, with a claim on a peer for each address
 *     peer           one socket address, with its failures and idle connections
 *     service        the peers that one value of "select" names, or else all
 *     subset         the peers of a service that have certain metadata
 *     side           the peers of a service that one "share=" picks
 *     tier           the peers of a service or subset that have the same rank
 */

typedef struct ngx_registry_cursor_s         ngx_registry_cursor_t;
typedef struct ngx_registry_rules_cursor_s   ngx_registry_rules_cursor_t;
typedef struct ngx_registry_worker_member_s  ngx_registry_worker_member_t;
typedef struct ngx_registry_peer_s           ngx_registry_peer_t;
typedef struct ngx_registry_service_s        ngx_registry_service_t;
typedef struct ngx_registry_attempt_s        ngx_registry_attempt_t;
typedef struct ngx_registry_request_s        ngx_registry_request_t;
typedef struct ngx_registry_flight_s         ngx_registry_flight_t;
typedef struct ngx_registry_observed_s       ngx_registry_observed_t;
typedef struct ngx_registry_standing_s       ngx_registry_standing_t;
typedef struct ngx_registry_outlier_conf_s   ngx_registry_outlier_conf_t;


/* the progress is zeroed; the state is that for pc->free(), or 0 before it */
typedef void (*ngx_registry_read_progress_pt)(ngx_registry_request_t *rq,
    ngx_uint_t state, ngx_registry_observed_t *progress);


/* a peer stands in a subset for each combination of the lines */
#define NGX_REGISTRY_MAX_SUBSETS  4


/* the "registry_subset" lines of an upstream; a mask has a bit for each */

typedef struct {
    ngx_uint_t                     count;
    const char                    *keys[NGX_REGISTRY_MAX_SUBSETS + 1];
    void                          *values[NGX_REGISTRY_MAX_SUBSETS];
    ngx_uint_t                     strict;     /* a mask */

    /* the lines whose value has no variables, and those values */
    ngx_uint_t                     fixed;
    ngx_str_t                      texts[NGX_REGISTRY_MAX_SUBSETS];

    ngx_registry_place_t           place;      /* of the last */
} ngx_registry_subset_conf_t;


typedef struct {
    ngx_registry_upstream_t       *upstream;
    ngx_registry_native_t          native;
    ngx_shm_zone_t                *stats;
    ngx_shm_zone_t                *vanished;   /* NULL without "select" */
    void                          *select;     /* a complex value */
    ngx_registry_subset_conf_t    *subset;     /* NULL if there is none */
    ngx_registry_outlier_conf_t   *outliers;   /* NULL if there is none */
    ngx_uint_t                     prefer_min; /* the greatest of the watches */

    ngx_array_t                    statics;    /* ngx_registry_peer_t * */
    ngx_array_t                    servers;    /* ngx_str_t, as written */
    ngx_registry_hash_t            static_down;

    ngx_registry_cursor_t         *cursors;    /* NULL until a worker starts */
    ngx_uint_t                     ncursors;
    ngx_registry_rules_cursor_t   *rules;     /* NULL if it has none */

    /* with "select", it has the static servers alone */
    ngx_registry_service_t        *service;

    ngx_registry_hash_t            services;   /* by name */
    ngx_registry_hash_t            subsets;    /* by service and values */
    ngx_registry_hash_t            peers;      /* by service and address */
    ngx_registry_hash_t            routes;     /* by the id of "sticky" */
    ngx_registry_hash_t            own_routes; /* by that from a record */

    /* work that is left for the next slice */
    ngx_event_t                    resume;
    ngx_queue_t                    unplaced;
    ngx_queue_t                    backlog;    /* of the method */

    ngx_queue_t                    idle;       /* the latest first */
    ngx_queue_t                    spare;
    ngx_event_t                    expiry;     /* of the oldest idle one */

    /* http requests that had nobody left to try when they chose */
    ngx_queue_t                    last_tries;

    /* attempts that may tell something before they end */
    ngx_queue_t                    flights;
    ngx_registry_read_progress_pt  read_progress;

    uint64_t                       picks;

    unsigned                       shared:1;   /* "zone" */
    unsigned                       observes:1; /* how attempts fare */
    unsigned                       prefers:1;
    unsigned                       grades:1;   /* a watch has two "prefer" */
    unsigned                       leader:1;
    unsigned                       drops:1;
    unsigned                       closes:1;   /* "close_removed" */
} ngx_registry_balancer_t;


/* a "server" line */

typedef struct {
    ngx_str_t                      name;
    ngx_addr_t                    *addrs;
    ngx_uint_t                     naddrs;
    ngx_str_t                      route;
    ngx_uint_t                     weight;
    ngx_uint_t                     max_conns;
    ngx_uint_t                     max_fails;
    time_t                         fail_timeout;
    ngx_uint_t                     down;       /* nginx's flags */

    unsigned                       backup:1;
    unsigned                       resolves:1;
} ngx_registry_static_t;


struct ngx_registry_attempt_s {
    ngx_registry_peer_t           *peer;
    ngx_registry_attempt_t        *next;
};


/* a request or a session; the adapter sets the last four fields */

struct ngx_registry_request_s {
    ngx_registry_balancer_t       *balancer;
    ngx_peer_connection_t         *pc;
    ngx_pool_t                    *pool;

    /* the latest choice; all that were tried live as long as the pool */
    ngx_registry_peer_t           *peer;
    ngx_registry_worker_member_t  *member;
    ngx_registry_attempt_t        *tried;
    ngx_registry_attempt_t         first;
    ngx_registry_flight_t         *flight;     /* if the balancer observes */

    ngx_uint_t                     attempts;
    ngx_uint_t                     max_attempts;
    ngx_uint_t                     first_tries;
    ngx_uint_t                     last_tries;

    /* what the variables last read, in which attempt and turn of the loop */
    ngx_str_t                      meta;
    ngx_uint_t                     meta_attempt;
    ngx_msec_t                     meta_turn;

    /* in the peer's sessions, or in the balancer's last tries */
    ngx_queue_t                    queue;

    unsigned                       active:1;
    unsigned                       queued:1;
    unsigned                       drawn:1;
    uint32_t                       draw;      /* decides its side */

    ngx_str_t                      key;        /* for the hash methods */
    ngx_str_t                      service_name;
    ngx_str_t                     *values;     /* of "registry_subset" */
    void                          *data;       /* in stream, the connection */
};


typedef enum {
    NGX_REGISTRY_VAR_MEMBER = 0,
    NGX_REGISTRY_VAR_HOST
} ngx_registry_variable_e;


#define NGX_REGISTRY_META_PREFIX  "registry_meta_"


/* configuration */

/* reads a "registry_watch" line; *balancer is NULL before the first one */
ngx_registry_watch_t *ngx_registry_balancer_watch(ngx_conf_t *cf,
    ngx_registry_balancer_t **balancer, ngx_str_t *name, ngx_uint_t stream);

/*
 * Reads a "registry_subset" line; *conf is NULL before the first one.  Returns
 * that many bytes for the adapter's complex value, or logs and returns NULL.
 */
void *ngx_registry_subset_add(ngx_conf_t *cf, ngx_registry_subset_conf_t **conf,
    size_t size);

/* once all is read; b is NULL in an upstream without a watch */
ngx_int_t ngx_registry_subset_bind(ngx_conf_t *cf,
    ngx_registry_subset_conf_t *conf, ngx_registry_balancer_t *b);
ngx_int_t ngx_registry_balancer_bind_least_time(ngx_conf_t *cf,
    ngx_registry_least_time_conf_t *conf, ngx_registry_balancer_t *b);

/* likewise, for what ngx_registry_add_rules() has read */
ngx_int_t ngx_registry_balancer_bind_rules(ngx_conf_t *cf,
    ngx_registry_watch_t *rules, ngx_registry_balancer_t *b);

/* nginx refuses an upstream without servers: an address that stands in */
ngx_addr_t *ngx_registry_balancer_placeholder(void);

/* these two follow ngx_registry_native_read(), in this order */
ngx_int_t ngx_registry_balancer_init(ngx_conf_t *cf,
    ngx_registry_balancer_t *b, ngx_uint_t shared);
ngx_int_t ngx_registry_balancer_add_static(ngx_conf_t *cf,
    ngx_registry_balancer_t *b, ngx_registry_static_t *server);

ngx_int_t ngx_registry_balancer_init_process(ngx_cycle_t *cycle);


/* requests */

/* sets the callbacks of pc, which the adapter may then wrap */
ngx_registry_request_t *ngx_registry_request_create(ngx_registry_balancer_t *b,
    ngx_peer_connection_t *pc, ngx_pool_t *pool);
ngx_int_t ngx_registry_request_get(ngx_peer_connection_t *pc, void *data);
void ngx_registry_request_free(ngx_peer_connection_t *pc, void *data,
    ngx_uint_t state);

/* the peer has answered: its trial after "fail_timeout" is passed */
void ngx_registry_request_passed(ngx_registry_request_t *rq);

/* NULL unless pc belongs to an upstream with a watch */
ngx_registry_request_t *ngx_registry_request_find(ngx_peer_connection_t *pc,
    ngx_pool_t *pool);

/* rq may be NULL; the name is that of the variable, with its prefix */
ngx_int_t ngx_registry_variable(ngx_registry_request_t *rq,
    ngx_variable_value_t *v, ngx_registry_variable_e which);
ngx_int_t ngx_registry_variable_meta(ngx_registry_request_t *rq,
    ngx_variable_value_t *v, ngx_str_t *name);

/*
 * Idle connections of the chosen peer.  The first returns NGX_DONE if it has
 * put one in rq->pc, else NGX_OK; the second takes it from there if it may
 * be kept.  With "keepalive ... local" the tags must be the same.
 */
ngx_int_t ngx_registry_keepalive_take(ngx_registry_request_t *rq, void *tag);
void ngx_registry_keepalive_keep(ngx_registry_request_t *rq, void *tag);


#endif /* _NGX_REGISTRY_BALANCER_H_INCLUDED_ */
