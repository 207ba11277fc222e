
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_ZOOKEEPER_CLIENT_H_INCLUDED_
#define _NGX_REGISTRY_ZOOKEEPER_CLIENT_H_INCLUDED_


#include <net/ngx_registry_io.h>
#include <net/ngx_registry_lookup.h>
#include <watcher/ngx_registry_type.h>

#include <zookeeper/zookeeper.h>


/*
 * A libzookeeper handle on link->server, in the event loop.  A handle serves
 * one connection only.  Left to reconnect, the library would wait for ever on
 * a wiped server, and send more watches in one packet than a server takes.
 */


typedef struct ngx_registry_zookeeper_client_s  ngx_registry_zookeeper_client_t;

/*
 * Called from the event loop, outside the library.  It comes with NULL once
 * the server has a session, the credentials and its leader's latest state.
 * It comes with an error when the client has closed itself, leaving the
 * session to the server.
 */
typedef void (*ngx_registry_zookeeper_handler_pt)(
    ngx_registry_zookeeper_client_t *client, const char *error);


struct ngx_registry_zookeeper_client_s {
    ngx_registry_link_t                *link;
    ngx_registry_zookeeper_handler_pt   handler;
    void                               *data;

    /* for the library's asynchronous calls, while "ready" */
    zhandle_t                          *handle;

    /* with the handler's first call: the session, and its granted timeout */
    clientid_t                          session;
    ngx_msec_t                          timeout;

    unsigned                            ready:1;

    /* with an error: the session that was to be resumed is no more */
    unsigned                            expired:1;

    /* private */
    unsigned                            established:1;
    unsigned                            synced:1;
    unsigned                            writing:1;

    ngx_socket_t                        fd;
    ngx_registry_io_t                   io;
    ngx_event_t                         timer;
    ngx_msec_t                          began;
    ngx_registry_lookup_t              *lookup;
    ngx_registry_ip_t                   ips[NGX_REGISTRY_MAX_IPS];
    ngx_uint_t                          nips;
    uint64_t                            password;
};


/*
 * Whether a completion's code means that the connection has ended.  The server
 * answers with some of these codes too, and keeps the connection.
 */

static ngx_inline ngx_uint_t
ngx_registry_zookeeper_lost(ngx_registry_zookeeper_client_t *client, int rc)
{
    return (rc == ZCLOSING || rc == ZSESSIONEXPIRED || rc == ZAUTHFAILED
            || (rc < ZOK && rc > ZAPIERROR))
           && (!client->ready
               || zoo_state(client->handle) != ZOO_CONNECTED_STATE);
}


/* for a client that is zeroed or closed */
void ngx_registry_zookeeper_init(ngx_registry_zookeeper_client_t *client,
    ngx_registry_link_t *link, ngx_registry_zookeeper_handler_pt handler,
    void *data);

/* resumes the session, or with NULL starts one; NGX_ERROR: no memory */
ngx_int_t ngx_registry_zookeeper_open(ngx_registry_zookeeper_client_t *client,
    const clientid_t *session);

/* must follow requests that were made outside completions and watchers */
void ngx_registry_zookeeper_flush(ngx_registry_zookeeper_client_t *client);

/* presents the password again if its file has changed */
ngx_int_t ngx_registry_zookeeper_auth(ngx_registry_zookeeper_client_t *client);

/*
 * Never blocks, and must not be called from a completion or a watcher.
 * Pending completions run before it returns.  Unless the session is to be
 * kept, the server is asked to end it, with no wait for the answer.
 */
void ngx_registry_zookeeper_close(ngx_registry_zookeeper_client_t *client,
    ngx_uint_t keep_session);

/* whether ZooKeeper would take the text as the absolute path of a node */
ngx_uint_t ngx_registry_zookeeper_valid_path(ngx_str_t *path);


extern const ngx_registry_publisher_ops_t  ngx_registry_zookeeper_publisher;


#endif /* _NGX_REGISTRY_ZOOKEEPER_CLIENT_H_INCLUDED_ */
