
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_DOCKER_H_INCLUDED_
#define _NGX_REGISTRY_DOCKER_H_INCLUDED_


#include <types/docker/ngx_registry_docker_parse.h>
#include <types/rest/ngx_registry_rest.h>


/*
 * Listings and events only say which containers to inspect, and a member is
 * made of what that shows.  The one exception is the signal of a "kill" event.
 */


#define NGX_REGISTRY_DOCKER_INSPECTIONS  8


typedef struct {
    ngx_str_t                     host_address;
} ngx_registry_docker_conf_t;


typedef struct {
    ngx_registry_link_t          *link;
    ngx_queue_t                   feeds;

    ngx_registry_curl_t           client;
    ngx_registry_curl_request_t   ping;
    ngx_registry_curl_request_t   events;
    ngx_registry_curl_request_t   list;
    ngx_event_t                   timer;
    u_char                        prefix[sizeof("/v100.1000")];

    ngx_registry_buf_t            line;       /* an unfinished event */
    int64_t                       since;      /* the time of the last one */

    /* those that are watched; they outlast the link, for their signals */
    ngx_queue_t                   containers;
    ngx_registry_hash_t           ids;
    size_t                        memory;     /* of their records */

    ngx_registry_curl_t           inspector;
    ngx_uint_t                    inspecting;

    unsigned                      up:1;
    unsigned                      podman:1;
    unsigned                      opening:1;  /* the events have no head yet */
    unsigned                      listed:1;   /* since the last subscribe() */
} ngx_registry_docker_t;


typedef struct {
    ngx_queue_t                   queue;
    ngx_registry_feed_t          *feed;       /* NULL: not subscribed */
    ngx_uint_t                    due;        /* it waits for a listing */
} ngx_registry_docker_feed_t;


#define ngx_registry_docker_each(q, head)                                     \
    for ((q) = ngx_queue_head(head);                                          \
         (q) != ngx_queue_sentinel(head);                                     \
         (q) = ngx_queue_next(q))

#define ngx_registry_docker_feed_at(q)                                        \
    (ngx_queue_data(q, ngx_registry_docker_feed_t, queue))


/* begins a URI with the API's version and the path */
void ngx_registry_docker_uri(ngx_registry_docker_t *docker,
    ngx_registry_buf_t *uri, const char *path);

/* each returns why it has failed, or NULL */
const char *ngx_registry_containers_list(ngx_registry_docker_t *docker,
    ngx_registry_json_t *listing);
const char *ngx_registry_containers_event(ngx_registry_docker_t *docker,
    ngx_registry_docker_mention_t *event);

/* has the next listing inspect all the containers of a feed */
void ngx_registry_containers_doubt(ngx_registry_docker_t *docker,
    ngx_registry_feed_t *feed);

/* both need the inspector to be closed */
void ngx_registry_containers_pause(ngx_registry_docker_t *docker);
void ngx_registry_containers_free(ngx_registry_docker_t *docker);


#endif /* _NGX_REGISTRY_DOCKER_H_INCLUDED_ */
