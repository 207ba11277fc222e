
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_LEDGER_H_INCLUDED_
#define _NGX_REGISTRY_LEDGER_H_INCLUDED_


#include <mirror/ngx_registry_mirror.h>
#include <table/ngx_registry_table.h>


/*
 * The ledger is what this nginx has in one registry: a session, and a post
 * for each entry.  It lives in shared memory and outlasts its watchers, any
 * of which may die between two stores.  The functions here decide what to ask
 * of the registry and what its answers mean; they do no I/O and read no clock.
 */


#define NGX_REGISTRY_MAX_LINES      32

/* those of the last configuration may still have to be withdrawn */
#define NGX_REGISTRY_POSTS          (2 * NGX_REGISTRY_MAX_LINES)

/* whatever a registry answers, a session leaves no more entries for a line */
#define NGX_REGISTRY_MAX_CREATIONS  16

/* a whole key must fit in 256 characters, the width of MySQL's column */
#define NGX_REGISTRY_MAX_POST_PATH  200
#define NGX_REGISTRY_MAX_POST_KEY   256


typedef enum {
    NGX_REGISTRY_OP_NONE = 0,
    NGX_REGISTRY_OP_CONNECT,
    NGX_REGISTRY_OP_OPEN,
    NGX_REGISTRY_OP_RENEW,
    NGX_REGISTRY_OP_LOCATE,
    NGX_REGISTRY_OP_READ,
    NGX_REGISTRY_OP_CREATE,
    NGX_REGISTRY_OP_REMOVE,
    NGX_REGISTRY_OP_END
} ngx_registry_op_e;


typedef enum {
    NGX_REGISTRY_DONE = 0,
    NGX_REGISTRY_REFUSED,        /* the link is sound */
    NGX_REGISTRY_EXPIRED,        /* the registry knows no such session */

    /* after a read */
    NGX_REGISTRY_ABSENT,
    NGX_REGISTRY_FOREIGN,        /* the key is there, but not this session's */
    NGX_REGISTRY_OWNED,
    NGX_REGISTRY_LEADING
} ngx_registry_answer_e;


/* what the variables of an election last said in this process, and to whom */

typedef struct {
    ngx_atomic_uint_t       connection;
    ngx_uint_t              request;
    ngx_msec_t              turn;
    int64_t                 term;
} ngx_registry_told_t;


/* the "check=" of a line */

typedef struct {
    uint64_t                id;          /* of what it asks whom; 0: none */
    ngx_registry_check_t   *conf;
    ngx_str_t               host;        /* empty for the announced one */
    in_port_t               port;        /* 0 likewise */
} ngx_registry_line_check_t;


/* an "announce" or an "elect" line */

typedef struct {
    uint64_t                id;          /* of all that it says; never 0 */
    ngx_str_t               name;        /* empty for "announce" */
    ngx_str_t               path;        /* empty for the root */
    ngx_str_t               host;        /* empty for the local address */
    in_port_t               port;
    ngx_str_t               fields;      /* of the value, each after a comma */
    ngx_registry_place_t    place;
    ngx_registry_told_t     told;

    ngx_registry_line_check_t  check;
} ngx_registry_line_t;


typedef struct {
    uint64_t                incarnation;
    int64_t                 id;          /* a lease, a session or a client */
    u_char                  secret[16];
    ngx_msec_t              ttl;         /* as granted */
} ngx_registry_ticket_t;


/* what the results of a line's check have come to */

typedef struct {
    uint64_t                check;       /* its id; 0 if there is none */
    ngx_atomic_t            state;       /* as the health of a target */
    ngx_uint_t              run;         /* results against that */
    ngx_uint_t              proven;      /* it has passed once */
    ngx_msec_t              checked;     /* when the last check began */
    ngx_registry_note_t     cause;       /* of the last result */
} ngx_registry_health_t;


typedef struct {
    /* odd while it leads; "line" and "term" do not change then */
    ngx_atomic_t            reign;

    uint64_t                line;        /* 0: it is to be withdrawn */
    int64_t                 term;        /* of the leader, whoever that is */

    /* until then, the entry is sure to be there; 0 if it is not */
    ngx_atomic_t            deadline;

    ngx_uint_t              serial;      /* a part of its key; 0: it is free */
    ngx_uint_t              election;
    ngx_uint_t              attempted;

    /* creations that the registry may yet carry out */
    ngx_uint_t              unanswered;

    /* those in this session that it has not refused */
    ngx_uint_t              creations;

    /* its last key was another's, and this one was not yet seen as its own */
    ngx_uint_t              moved;

    ngx_registry_health_t   health;

    size_t                  path_len;
    u_char                  path[NGX_REGISTRY_MAX_POST_PATH];

    /* for status */
    ngx_registry_note_t     key;
    ngx_registry_note_t     leader_key;
    ngx_registry_note_t     leader;
} ngx_registry_post_t;


typedef struct {
    /* the master's latest configuration, and the latest that accepts */
    ngx_atomic_t            latest;
    ngx_atomic_t            accepting;

    /* the configuration and the process of the watcher that may write */
    ngx_atomic_t            cycle;
    ngx_atomic_t            owner;

    ngx_atomic_t            state;

    /* when the last good renewal was sent; before any, the start */
    ngx_atomic_t            renewed;

    ngx_atomic_t            open;        /* the ticket is valid */
    ngx_atomic_t            ending;      /* and good only to end its session */
    ngx_registry_ticket_t   ticket;

    ngx_registry_note_t     local;       /* its address, once it is known */
    ngx_registry_note_t     server;      /* of the last whole round */
    ngx_registry_note_t     error;

    ngx_uint_t              serial;
    ngx_registry_post_t     posts[NGX_REGISTRY_POSTS];
} ngx_registry_ledger_t;


/* one watcher's way through the ledger: a round renews, and sees every post */

typedef struct {
    ngx_registry_ledger_t  *ledger;
    ngx_registry_line_t    *lines;
    ngx_uint_t              nlines;

    /* for how much of a TTL, in percent, a renewal can be relied on */
    ngx_uint_t              trust;

    unsigned                lingers:1;   /* expiry leaves entries behind */
    unsigned                blind:1;     /* an end is not confirmed */

    unsigned                accepting:1;
    unsigned                leaving:1;

    /* the operation under way, and what it is about */
    ngx_registry_op_e       op;
    ngx_registry_post_t    *post;

    /* private */
    ngx_registry_op_e       follows;
    uint64_t                seen;
    uint64_t                unchecked;   /* of those, as they were seen */
    unsigned                renewed:1;
    unsigned                located:1;
    unsigned                created:1;
} ngx_registry_round_t;


typedef struct {
    ngx_registry_answer_e   answer;
    ngx_msec_t              sent;
    ngx_registry_ticket_t   ticket;      /* after an open */
    int64_t                 term;        /* after the read of an election */
} ngx_registry_outcome_t;


/* one that is not yet checked is neither created nor removed */

#define ngx_registry_post_unwanted(post)                                      \
    ((post)->line == 0 || (post)->health.state == NGX_REGISTRY_FAILING)

#define ngx_registry_post_cleared(post)                                       \
    ((post)->health.check == 0 || (post)->health.state == NGX_REGISTRY_PASSING)


/* the caller of these holds the zone's lock */

/* gives each line a post, and marks those that have no line for withdrawal */
void ngx_registry_round_begin(ngx_registry_round_t *round);

/* sets and returns round->op, which is none at the end of the round */
ngx_registry_op_e ngx_registry_round_next(ngx_registry_round_t *round);

void ngx_registry_round_apply(ngx_registry_round_t *round,
    ngx_registry_outcome_t *outcome);

/* marks the elections, or all posts, for withdrawal; no round undoes it */
void ngx_registry_round_resign(ngx_registry_round_t *round, ngx_uint_t all);

/* NULL for a post that is to be withdrawn */
ngx_registry_line_t *ngx_registry_round_line(ngx_registry_round_t *round,
    ngx_registry_post_t *post);


/* these take no lock, and suit any process */

ngx_registry_post_t *ngx_registry_ledger_post(ngx_registry_ledger_t *ledger,
    ngx_registry_line_t *line);

/*
 * The term in which the line leads, or 0.  It holds only if the deadline has
 * not passed by a clock that is read afterwards.
 */
int64_t ngx_registry_ledger_reign(ngx_registry_ledger_t *ledger,
    ngx_registry_line_t *line, ngx_msec_t *deadline);


static ngx_inline ngx_uint_t
ngx_registry_before(ngx_msec_t now, ngx_msec_t deadline)
{
    return deadline && (ngx_msec_int_t) (deadline - now) > 0;
}


#endif /* _NGX_REGISTRY_LEDGER_H_INCLUDED_ */
