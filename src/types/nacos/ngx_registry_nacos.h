
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_NACOS_H_INCLUDED_
#define _NGX_REGISTRY_NACOS_H_INCLUDED_


#include <base/ngx_registry_hash.h>
#include <types/nacos/ngx_registry_nacos_channel.h>
#include <types/nacos/ngx_registry_nacos_parse.h>
#include <types/nacos/ngx_registry_nacos_roster.h>


/*
 * A feed has one service, or with "select" those of a group.  Whatever is to
 * be asked about a service is a job, and the jobs of a link share a few slots.
 * Only the slots know the protocols' requests.
 */


#define NGX_REGISTRY_NACOS_SLOTS  8

#define ngx_registry_nacos_pushes(link)                                       \
    ((link)->protocol == NGX_REGISTRY_PROTOCOL_GRPC)


typedef enum {
    NGX_REGISTRY_NACOS_NO_JOB = 0,
    NGX_REGISTRY_NACOS_NAMES,         /* of the group's services */
    NGX_REGISTRY_NACOS_INSTANCES,     /* by gRPC, this subscribes */
    NGX_REGISTRY_NACOS_STATUSES,      /* by HTTP only */
    NGX_REGISTRY_NACOS_UNSUBSCRIBE    /* by gRPC only */
} ngx_registry_nacos_job_e;


typedef struct ngx_registry_nacos_service_s  ngx_registry_nacos_service_t;


typedef struct {
    ngx_registry_nacos_service_t   *service;      /* NULL if it is free */
    ngx_registry_nacos_call_t       call;
    ngx_registry_nacos_request_t    request;
} ngx_registry_nacos_slot_t;


struct ngx_registry_nacos_service_s {
    ngx_registry_hash_node_t        node;
    ngx_queue_t                     queue;        /* of its feed */
    ngx_registry_feed_t            *feed;
    ngx_registry_nacos_name_t       name;
    ngx_str_t                       path;         /* begins its keys */

    ngx_registry_nacos_health_t     health;
    ngx_registry_nacos_roster_t     roster;

    /* a job has a slot, or else a place in the line or among the parked */
    ngx_registry_nacos_job_e        job;
    ngx_registry_nacos_slot_t      *slot;
    ngx_queue_t                     line;

    unsigned                        parked:1;     /* for a new token */
    unsigned                        denied:1;     /* since the last answer */
    unsigned                        subscribed:1; /* on this connection */
    unsigned                        overtaken:1;  /* by a push, since asking */
    unsigned                        named:1;      /* in the group's last list */
    unsigned                        warned:1;     /* of the protect threshold */
};


typedef enum {
    NGX_REGISTRY_NACOS_STOPPED = 0,
    NGX_REGISTRY_NACOS_LISTING,
    NGX_REGISTRY_NACOS_LISTED
} ngx_registry_nacos_phase_e;


typedef struct {
    ngx_queue_t                     queue;
    ngx_queue_t                     services;
    ngx_registry_nacos_service_t    group;        /* for the job of names */
    ngx_event_t                     timer;
    ngx_registry_nacos_phase_e      phase;
    ngx_uint_t                      jobs;
    ngx_uint_t                      waiting;      /* of those, in the line */
} ngx_registry_nacos_feed_t;


typedef struct {
    ngx_registry_nacos_login_t      login;
    ngx_registry_nacos_channel_t    channel;
    ngx_registry_curl_t             listings;
    ngx_registry_nacos_call_t       ping;

    ngx_registry_nacos_slot_t       slots[NGX_REGISTRY_NACOS_SLOTS];
    ngx_queue_t                     line;
    ngx_queue_t                     parked;

    /* these outlast a connection */
    ngx_queue_t                     feeds;
    ngx_registry_hash_t             services;

    ngx_event_t                     choice;       /* of "protocol auto" */
    ngx_msec_t                      pause;        /* before gRPC's next try */

    ngx_uint_t                      route;        /* of the listings */
    ngx_msec_t                      tried;        /* when better ones were */

    unsigned                        v3:1;         /* as the log last said */
    unsigned                        polling:1;    /* likewise */
    unsigned                        begun:1;      /* the first login is over */
    unsigned                        up:1;
    unsigned                        heard:1;      /* since the last ping */

    u_char                          obstacle[NGX_REGISTRY_REST_CAUSE_LEN];
} ngx_registry_nacos_t;


/* reports a path that is not "[group@@]service" */
ngx_int_t ngx_registry_nacos_check_service(ngx_log_t *log,
    ngx_registry_place_t *place, ngx_str_t *path);


/* ngx_registry_nacos_feed.c */

void ngx_registry_nacos_subscribe(ngx_registry_feed_t *feed);
ngx_uint_t ngx_registry_nacos_waiting(ngx_registry_feed_t *feed);

/* lists the feeds again, or stops them and forgets their subscriptions */
void ngx_registry_nacos_feeds_restart(ngx_registry_link_t *link);
void ngx_registry_nacos_feeds_stop(ngx_registry_link_t *link);

/* the outcomes of a job, which has ended; the service may be freed */
ngx_int_t ngx_registry_nacos_job_done(ngx_registry_nacos_service_t *s,
    ngx_registry_nacos_job_e job, ngx_registry_json_t *root);
void ngx_registry_nacos_feed_fail(ngx_registry_feed_t *feed, const char *cause);

void ngx_registry_nacos_pushed(ngx_registry_link_t *link,
    ngx_registry_json_t *info);


/* ngx_registry_nacos_job.c */

/* for a service that has no job; it starts at the next jobs_run() */
void ngx_registry_nacos_job_add(ngx_registry_nacos_service_t *s,
    ngx_registry_nacos_job_e job);
void ngx_registry_nacos_job_cancel(ngx_registry_nacos_service_t *s);

void ngx_registry_nacos_jobs_run(ngx_registry_link_t *link);

/* there is a new token */
void ngx_registry_nacos_jobs_wake(ngx_registry_link_t *link);

/* lists a service by HTTP, on the call's route */
void ngx_registry_nacos_ask(ngx_registry_curl_t *client,
    ngx_registry_nacos_call_t *call, ngx_registry_nacos_name_t *name,
    ngx_registry_curl_handler_pt done, void *data);


extern const ngx_registry_publisher_ops_t  ngx_registry_nacos_publisher;


#endif /* _NGX_REGISTRY_NACOS_H_INCLUDED_ */
