
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_PUBLISHER_H_INCLUDED_
#define _NGX_REGISTRY_PUBLISHER_H_INCLUDED_


#include <announce/ngx_registry_announce.h>


/*
 * A publisher is the part of a type that writes.  It has a link of its own, so
 * that no listing delays a renewal, and carries out one operation at a time.
 * What to ask for and when, failover and logging are the caller's.
 */


#define NGX_REGISTRY_POST_NAME_LEN  (NGX_INT64_LEN + NGX_INT_T_LEN + 2)


/* the entry that an operation is about; the strings are null-terminated */

typedef struct {
    ngx_str_t                path;       /* empty for the root */
    ngx_str_t                name;       /* unlike any other entry's */
    ngx_str_t                value;      /* for create() */
    ngx_uint_t               election;   /* unsigned  election:1; */
    ngx_uint_t               index;      /* below NGX_REGISTRY_POSTS */

    unsigned                 attempted:1;  /* without it, there is no entry */
    unsigned                 unwanted:1;   /* if it is there, it is removed */

    /* "path/name"; read() may put an election's own key in its place */
    ngx_str_t                key;
    u_char                   key_data[NGX_REGISTRY_MAX_POST_KEY + 1];
} ngx_registry_subject_t;


typedef struct {
    ngx_registry_link_t      link;       /* "data" has "size" bytes */

    /* "id" is 0 without a session; open() fills in all but "incarnation" */
    ngx_registry_ticket_t    ticket;

    ngx_registry_subject_t   subject;
} ngx_registry_publisher_t;


typedef void (*ngx_registry_publisher_pt)(ngx_registry_publisher_t *pub);


/*
 * Each operation but the last ends in ngx_registry_publisher_answer(),
 * ngx_registry_publisher_refused() or ngx_registry_link_failed(), which may be
 * called from inside it, and never call the publisher.  Any may answer
 * "expired".
 */

struct ngx_registry_publisher_ops_s {
    size_t                       size;

    /* see ngx_registry_round_t */
    ngx_uint_t                   trust;
    unsigned                     lingers:1;
    unsigned                     blind:1;

    /* it takes "tag=", which gives the value an array "tags" */
    unsigned                     tags:1;

    /* optional; reports with ngx_registry_conf_error() */
    ngx_int_t                  (*init_line)(ngx_log_t *log,
                                 ngx_registry_t *registry,
                                 ngx_registry_line_t *line);

    /* to link.server, with zeroed data */
    ngx_registry_publisher_pt    connect;

    ngx_registry_publisher_pt    open;
    ngx_registry_publisher_pt    renew;

    /*
     * Says whose the entry is at present.  For an election it first names the
     * leader, and from then on reports when that may have changed.
     */
    ngx_registry_publisher_pt    read;

    /*
     * These follow a read of the same entry, and never replace another's.  An
     * entry that was removed may be created again, under the same name.
     */
    ngx_registry_publisher_pt    create;
    ngx_registry_publisher_pt    remove;

    /* ends the session with its entries; disconnect() follows */
    ngx_registry_publisher_pt    end;

    /* once after each connect(); the session goes on */
    ngx_registry_publisher_pt    disconnect;
};


void ngx_registry_publisher_answer(ngx_registry_publisher_t *pub,
    ngx_registry_answer_e answer);
void ngx_registry_publisher_refused(ngx_registry_publisher_t *pub,
    const char *cause);

/*
 * The term is positive, and greater than that of any earlier leader.  Of
 * several calls in one read, the last counts.
 */
void ngx_registry_publisher_leader(ngx_registry_publisher_t *pub,
    ngx_str_t *key, ngx_str_t *value, int64_t term);

/*
 * For an end() that removes the entries one by one: writes the name of the
 * next that may be there, from *index on, and moves *index past it.  Returns
 * the end of the name, or NULL after the last.
 */
u_char *ngx_registry_publisher_next(ngx_registry_publisher_t *pub,
    ngx_uint_t *index, u_char *name);

/* at any time: has the entries read again soon */
void ngx_registry_publisher_changed(ngx_registry_publisher_t *pub);


#endif /* _NGX_REGISTRY_PUBLISHER_H_INCLUDED_ */
