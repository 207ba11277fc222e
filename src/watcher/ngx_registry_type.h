
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_TYPE_H_INCLUDED_
#define _NGX_REGISTRY_TYPE_H_INCLUDED_


#include <conf/ngx_registry_logging.h>
#include <conf/ngx_registry_conf.h>
#include <net/ngx_registry_origin.h>


/*
 * A registry type is one constant table.  It connects, lists and reports
 * events, in the watcher's event loop and without blocking it.  Retries,
 * failover, diffing, hold, snapshots and logging are the caller's.
 */


/* the common directives that a type takes; the others are rejected */
#define NGX_REGISTRY_HAS_SERVER     0x0001
#define NGX_REGISTRY_HAS_POLL       0x0002
#define NGX_REGISTRY_HAS_USER       0x0004    /* and "password_file" */
#define NGX_REGISTRY_HAS_TOKEN      0x0008
#define NGX_REGISTRY_HAS_SSL        0x0010
#define NGX_REGISTRY_HAS_PROTOCOL   0x0020

/* the parameters of a watch that it can serve */
#define NGX_REGISTRY_HAS_EPHEMERAL  0x0100
#define NGX_REGISTRY_HAS_LEADER     0x0200
#define NGX_REGISTRY_HAS_SELECT     0x0400

/* it stores free text, so "registry_rules" can use it */
#define NGX_REGISTRY_HAS_RULES      0x0800

/* the directives of a type with a publisher */
#define NGX_REGISTRY_HAS_ANNOUNCE   0x1000
#define NGX_REGISTRY_HAS_ELECT      0x2000


typedef struct ngx_registry_link_s           ngx_registry_link_t;
typedef struct ngx_registry_publisher_ops_s  ngx_registry_publisher_ops_t;


/*
 * The ctx of a module that adds a type is an ngx_registry_module_ctx_t, and
 * the module's name is "ngx_registry_TYPE_module".
 */

typedef struct {
    ngx_core_module_t              core;
    const ngx_registry_type_t     *type;
} ngx_registry_module_ctx_t;


/* one registry, as its type sees it */

struct ngx_registry_link_s {
    ngx_registry_t                *registry;
    ngx_registry_server_t         *server;   /* of this attempt, or NULL */
    ngx_log_t                     *log;
    ngx_registry_origin_t          origin;   /* that server, for a client */
    void                          *data;     /* link_size bytes, zeroed once */

    /* a type that has "protocol" sets the one in use before link_up() */
    ngx_uint_t                     protocol;

    /* from one attempt to the next */
    ngx_uint_t                     turn;     /* among a name's addresses */
    ngx_uint_t                     ignored;  /* handshakes, in a row */
    ngx_registry_server_t         *next;     /* a type's choice, for once */

    /* a publisher's link shares its parent's secrets, but fails by itself */
    ngx_registry_link_t           *parent;
    void                         (*failed)(ngx_registry_link_t *link,
                                       const char *fmt, va_list args);
};


/* one path of it; watches of the same path share a feed */

typedef struct {
    ngx_registry_link_t           *link;
    ngx_str_t                      path;     /* null-terminated */

    /* "select": the path holds services, whose keys are "path/name/..." */
    ngx_uint_t                     nested;   /* unsigned  nested:1; */

    /* the values are rules, not records */
    ngx_uint_t                     rules;     /* unsigned  rules:1; */

    ngx_uint_t                     kind;     /* that of its watches */

    void                          *data;     /* feed_size bytes, zeroed once */
} ngx_registry_feed_t;


struct ngx_registry_type_s {
    ngx_str_t                            name;
    ngx_uint_t                           flags;

    /* the schemes of "server", ending in NULL; "" stands for none */
    const char                         **schemes;
    in_port_t                            default_port;

    /*
     * Optional: its own directives, each NGX_CONF_TAKE1 or NGX_CONF_1MORE.
     * They get registry->type_conf, which is conf_size zeroed bytes.
     */
    ngx_command_t                       *commands;
    size_t                               conf_size;

    size_t                               link_size;
    size_t                               feed_size;

    /*
     * Optional.  Check the finished block, and a watch's path, from which
     * trailing slashes are gone.  They contact nobody, and report with
     * ngx_registry_conf_error().  init_conf sets registry->identity, and a
     * type with servers must have one after it.
     */
    ngx_int_t                          (*init_conf)(ngx_conf_t *cf,
                                             ngx_registry_t *registry);
    ngx_int_t                          (*init_watch)(ngx_log_t *log,
                                             ngx_registry_watch_t *watch);

    /*
     * Starts on link->server, and ends in ngx_registry_link_up(), once the
     * server has answered and taken the credentials, or in
     * ngx_registry_link_failed().
     */
    void                               (*connect)(ngx_registry_link_t *link);

    /*
     * Lists the feed's path, then follows it, with events or with further
     * listings.  It is called for each feed after link_up(), and at any time
     * later for a new feed, one that failed, or one that is being followed,
     * which then starts over.
     */
    void                               (*subscribe)(ngx_registry_feed_t *feed);

    /*
     * Optional, for a type that lists only so many feeds at once: whether this
     * one, which is subscribed but not yet listed, is in line behind others.
     */
    ngx_uint_t              (*waiting)(ngx_registry_feed_t *feed);

    /*
     * Asks for a sign of life, to be given with ngx_registry_link_contact().
     * It is called about five times in a session_timeout while the link is
     * up, whether or not the last one was answered.  The link is failed for
     * the type after half of session_timeout without contact.
     */
    void                               (*ping)(ngx_registry_link_t *link);

    /*
     * Drops the connections, timers and subscriptions, once after each
     * connect(), and never from inside one of the calls below.
     */
    void                               (*disconnect)(ngx_registry_link_t *link);

    /*
     * Optional: the watcher is about to exit, and has disconnected the link
     * and its publisher.  It may wait briefly for threads to end.
     */
    void                               (*finish)(ngx_registry_link_t *link);

    /* optional: writes nginx's own entries; types may share one */
    const ngx_registry_publisher_ops_t  *publisher;
    const void                          *driver;  /* tells those types apart */
};


#define ngx_registry_client_link(client)                                      \
    ngx_registry_container((client)->origin, ngx_registry_link_t, origin)


/* for the caller of connect() */
void ngx_registry_link_set_server(ngx_registry_link_t *link, ngx_uint_t index);

/* the index of the server to try after this one has failed */
ngx_uint_t ngx_registry_link_next_server(ngx_registry_link_t *link,
    ngx_uint_t index);


/*
 * A type reports with these, also from inside its operations.  They copy
 * what they keep, and never call the type.  After a failure, reports on
 * that link or feed are ignored until the next connect() or subscribe().
 */

void ngx_registry_link_up(ngx_registry_link_t *link);

/*
 * The server has shown that it is in service and that every feed that is
 * being followed is current.  Listings count by themselves, events do not.
 */
void ngx_registry_link_contact(ngx_registry_link_t *link);

void ngx_cdecl ngx_registry_link_failed(ngx_registry_link_t *link,
    const char *fmt, ...);

/* the current contents of one of the registry's files; len is 0 if unset */
ngx_str_t *ngx_registry_link_secret(ngx_registry_link_t *link,
    ngx_registry_secret_t *secret);

/* a listing takes effect at its end; the later of two equal keys counts */
void ngx_registry_feed_list_begin(ngx_registry_feed_t *feed);
void ngx_registry_feed_list_item(ngx_registry_feed_t *feed,
    ngx_registry_item_t *item);
void ngx_registry_feed_list_end(ngx_registry_feed_t *feed);

/*
 * Before list_end(): the server seems to have had an outage that the link did
 * not show, so this listing counts as the first after lost contact.
 */
void ngx_registry_feed_list_doubt(ngx_registry_feed_t *feed);

/* events, after the first listing; "previous" is the old value, or NULL */
void ngx_registry_feed_put(ngx_registry_feed_t *feed,
    ngx_registry_item_t *item);
void ngx_registry_feed_remove(ngx_registry_feed_t *feed, ngx_str_t *key,
    ngx_str_t *previous);

/*
 * Optional, after a listing or events: all of the path's changes up to this
 * revision or index of the registry's own have been reported.
 */
void ngx_registry_feed_revision(ngx_registry_feed_t *feed, uint64_t revision);

/* the keys that the feed's watches have, from before a reload or restart too */
ngx_int_t ngx_registry_feed_keys(ngx_registry_feed_t *feed,
    ngx_int_t (*handler)(ngx_registry_feed_t *feed, ngx_str_t *key));

/* this path alone is in trouble; subscribe() follows after a pause */
void ngx_cdecl ngx_registry_feed_failed(ngx_registry_feed_t *feed,
    const char *fmt, ...);


#endif /* _NGX_REGISTRY_TYPE_H_INCLUDED_ */
