
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <balance/ngx_registry_least_time.h>
#include <upstream/ngx_registry_flight.h>


/* an attempt of this age is judged without waiting for its end */
#define NGX_REGISTRY_FLIGHT_LONG  1000


struct ngx_registry_flight_s {
    ngx_registry_outlier_attempt_t  attempt;
    ngx_registry_request_t         *rq;
    ngx_queue_t                     queue;

    ngx_msec_t                      start;
    ngx_msec_t                      idle;      /* of its time, the client's */

    /* what has been reported */
    unsigned                        waited:1;
    unsigned                        answered:1;
    unsigned                        measured:1;
    unsigned                        passed:1;
};


static void ngx_registry_flight_read(ngx_registry_flight_t *flight,
    ngx_uint_t state, ngx_registry_observed_t *progress);
static ngx_uint_t ngx_registry_flight_follow(ngx_registry_flight_t *flight);
static void ngx_registry_flight_latency(ngx_registry_flight_t *flight,
    ngx_registry_observed_t *progress, ngx_msec_t least);
static void ngx_registry_flight_measure(ngx_registry_flight_t *flight,
    ngx_registry_observed_t *progress, ngx_uint_t ended);
static void ngx_registry_flight_conclude(ngx_registry_flight_t *flight,
    ngx_registry_observed_t *progress, ngx_uint_t refused);


#define ngx_registry_flight_age(flight)  (ngx_current_msec - (flight)->start)


ngx_int_t
ngx_registry_flight_begin(ngx_registry_request_t *rq)
{
    ngx_registry_flight_t  *flight;

    if (rq->flight == NULL) {
        rq->flight = ngx_palloc(rq->pool, sizeof(ngx_registry_flight_t));
        if (rq->flight == NULL) {
            return NGX_ERROR;
        }
    }

    flight = rq->flight;
    ngx_memzero(flight, sizeof(ngx_registry_flight_t));

    flight->rq = rq;
    flight->start = ngx_current_msec;

    ngx_queue_insert_tail(&rq->balancer->flights, &flight->queue);

    if (rq->balancer->outliers) {
        ngx_registry_outlier_begin(&flight->attempt, rq);
    }

    return NGX_OK;
}


void
ngx_registry_flight_end(ngx_registry_request_t *rq, ngx_uint_t state)
{
    ngx_registry_flight_t    *flight;
    ngx_registry_observed_t   progress;

    flight = rq->flight;

    ngx_registry_flight_read(flight, state, &progress);

    if (!progress.failed) {
        ngx_registry_flight_latency(flight, &progress, 0);
        ngx_registry_flight_measure(flight, &progress, 1);
    }

    if (progress.failed || (progress.works && !flight->passed)) {
        ngx_registry_flight_conclude(flight, &progress, state != 0);
    }
}


void
ngx_registry_flight_forget(ngx_registry_request_t *rq)
{
    ngx_queue_remove(&rq->flight->queue);
    ngx_queue_init(&rq->flight->queue);

    if (rq->balancer->outliers) {
        ngx_registry_outlier_release(&rq->flight->attempt);
    }
}


void
ngx_registry_flight_tick(ngx_registry_balancer_t *b)
{
    ngx_queue_t  *q, *next;

    for (q = ngx_queue_head(&b->flights);
         q != ngx_queue_sentinel(&b->flights);
         q = next)
    {
        next = ngx_queue_next(q);

        if (!ngx_registry_flight_follow(ngx_queue_data(q,
                                                ngx_registry_flight_t, queue)))
        {
            ngx_queue_remove(q);
            ngx_queue_init(q);
        }
    }

    if (b->outliers) {
        ngx_registry_outlier_renew(b);
    }
}


static void
ngx_registry_flight_read(ngx_registry_flight_t *flight, ngx_uint_t state,
    ngx_registry_observed_t *progress)
{
    ngx_registry_balancer_t  *b;

    b = flight->rq->balancer;

    ngx_memzero(progress, sizeof(ngx_registry_observed_t));

    b->read_progress(flight->rq, state, progress);

    if (b->outliers ? ngx_registry_status_in(b->outliers->statuses,
                                             progress->status)
                    : progress->status >= 500)
    {
        progress->failed = 1;
    }
}


/* returns whether there is more to learn before the attempt ends */

static ngx_uint_t
ngx_registry_flight_follow(ngx_registry_flight_t *flight)
{
    ngx_msec_t               age;
    ngx_uint_t               waits;
    ngx_registry_observed_t  progress;

    age = ngx_registry_flight_age(flight);

    ngx_registry_flight_read(flight, 0, &progress);

    if (progress.failed) {
        return 0;
    }

    waits = (progress.first_byte == NGX_REGISTRY_NO_TIME);

    if (waits && progress.idle) {
        flight->idle = age;
        waits = 0;
    }

    ngx_registry_flight_latency(flight, &progress, NGX_REGISTRY_FLIGHT_LONG);
    ngx_registry_flight_measure(flight, &progress, 0);

    if (age >= NGX_REGISTRY_FLIGHT_LONG && progress.works && !flight->passed
        && (!waits || flight->waited))
    {
        ngx_registry_flight_conclude(flight, &progress, 0);
    }

    if (age < NGX_REGISTRY_LEAST_TIME_MAX || (waits && !flight->waited)) {
        return 1;
    }

    /* unwatched, the client's time could not be told from the peer's */

    if (progress.idle) {
        flight->answered = 1;
    }

    return 0;
}


/* a wait without an answer counts if it has lasted "least" */

static void
ngx_registry_flight_latency(ngx_registry_flight_t *flight,
    ngx_registry_observed_t *progress, ngx_msec_t least)
{
    ngx_msec_t  time;

    if (flight->answered || flight->rq->balancer->outliers == NULL) {
        flight->waited = 1;
        return;
    }

    if (progress->first_byte != NGX_REGISTRY_NO_TIME) {
        time = progress->first_byte
               - ngx_min(progress->first_byte, flight->idle);
        flight->answered = 1;

    } else {
        time = ngx_registry_flight_age(flight) - flight->idle;

        if (flight->waited || progress->idle || time < least
            || time < ngx_registry_outlier_patience(&flight->attempt))
        {
            return;
        }
    }

    ngx_registry_outlier_waited(&flight->attempt, time, flight->answered,
                                !flight->waited);
    flight->waited = 1;
}


static void
ngx_registry_flight_measure(ngx_registry_flight_t *flight,
    ngx_registry_observed_t *progress, ngx_uint_t ended)
{
    ngx_msec_t                 time;
    ngx_registry_native_t     *native;
    ngx_registry_candidate_t  *c;

    native = &flight->rq->balancer->native;
    c = &flight->rq->peer->candidate;

    /* a refusal is quick, and must not make the peer look so */

    if (native->method != &ngx_registry_least_time_method || flight->measured
        || progress->status >= 400)
    {
        return;
    }

    switch (native->least_time.until) {

    case NGX_REGISTRY_UNTIL_CONNECT:
        time = progress->connect;
        break;

    case NGX_REGISTRY_UNTIL_FIRST_BYTE:
        time = progress->first_byte;
        break;

    default: /* NGX_REGISTRY_UNTIL_LAST_BYTE */
        time = (ended && progress->works) ? ngx_registry_flight_age(flight)
                                         : NGX_REGISTRY_NO_TIME;
    }

    if (time != NGX_REGISTRY_NO_TIME) {
        flight->measured = 1;
        ngx_registry_least_time_took(c, time);

    } else if (native->least_time.inflight || (ended && !progress->idle)) {

        /* or a peer that outwaits all its clients would never look slow */

        ngx_registry_least_time_waits(c, ngx_registry_flight_age(flight));
    }
}


/* "refused" says that nginx would rather ask another peer */

static void
ngx_registry_flight_conclude(ngx_registry_flight_t *flight,
    ngx_registry_observed_t *progress, ngx_uint_t refused)
{
    ngx_registry_request_t  *rq;

    rq = flight->rq;
    flight->passed = 1;

    if (rq->balancer->outliers) {
        ngx_registry_outlier_ended(&flight->attempt, progress->failed);
    }

    if (rq->balancer->native.method == &ngx_registry_least_time_method) {
        ngx_registry_least_time_ended(&rq->peer->candidate,
                                      progress->failed || refused
                                      || progress->status == 429
                                      || progress->status >= 500);
    }
}
