
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <check/ngx_registry_probe.h>
#include <net/ngx_registry_budget.h>
#include <watcher/ngx_registry_watcher.h>


/* when each target is probed, and what a run of results makes of it */


/* probes at once, in each of the two queues */
#define NGX_REGISTRY_PROBES_COMMON    256
#define NGX_REGISTRY_PROBES_RESERVED  1024


typedef struct {
    ngx_registry_target_t  *target;
    ngx_registry_probe_t   *probe;
    ngx_event_t             timer;
    ngx_registry_task_t     task;
    ngx_msec_t              due;
    ngx_uint_t              run;       /* results against its present health */
    ngx_uint_t              proven;    /* unsigned  proven:1; */
} ngx_registry_patient_t;


typedef struct {
    /* the second is for those that are known to fail */
    ngx_registry_fair_t     queues[2];
    ngx_event_t             dispatch;
    ngx_registry_logged_t   logged;
} ngx_registry_checker_t;


#define ngx_registry_patient_watch(p)                                         \
    ngx_registry_watch_ctx_of((p)->target->mirror)


static void ngx_registry_checker_init(ngx_registry_checker_t *checker);
static void ngx_registry_checker_due(ngx_event_t *ev);
static void ngx_registry_checker_dispatch(ngx_event_t *ev);
static void ngx_registry_checker_start(ngx_registry_task_t *task);
static void ngx_registry_checker_release(ngx_registry_patient_t *patient);
static void ngx_registry_checker_result(void *data, ngx_int_t result,
    ngx_str_t *cause);
static void ngx_registry_checker_weigh(ngx_registry_patient_t *patient,
    ngx_uint_t health, ngx_str_t *cause);
static void ngx_registry_checker_tell(ngx_registry_patient_t *patient,
    ngx_uint_t health, ngx_str_t *cause);
static void ngx_registry_checker_schedule(ngx_registry_patient_t *patient);


static ngx_registry_checker_t  ngx_registry_checker;


/* checks get half of the connections at most, since registries need some */

static void
ngx_registry_checker_init(ngx_registry_checker_t *checker)
{
    ngx_uint_t             i, files, each, common, reserved;
    ngx_registry_check_t  *check;

    files = 1;

    for (check = ngx_registry_get_conf(ngx_cycle)->checks;
         check;
         check = check->next)
    {
        files = ngx_max(files, ngx_registry_probe_files(check));
    }

    each = ngx_max(ngx_registry_budget_size() / 4 / files, 1);

    common = ngx_min(each - each / 4, NGX_REGISTRY_PROBES_COMMON);
    reserved = ngx_min(each - common, NGX_REGISTRY_PROBES_RESERVED);

    for (i = 0; i < 2; i++) {
        ngx_registry_fair_init(&checker->queues[i], common, reserved);
    }

    ngx_registry_timer_init(&checker->dispatch, ngx_registry_checker_dispatch,
                            checker, ngx_cycle->log);
}


ngx_int_t
ngx_registry_target_added(ngx_registry_target_t *target)
{
    ngx_registry_check_t    *check;
    ngx_registry_patient_t  *patient;

    if (ngx_registry_checker.dispatch.handler == NULL) {
        ngx_registry_checker_init(&ngx_registry_checker);
    }

    patient = ngx_calloc(sizeof(ngx_registry_patient_t), ngx_cycle->log);
    if (patient == NULL) {
        return NGX_ERROR;
    }

    patient->target = target;
    patient->proven = (target->health != NGX_REGISTRY_UNCHECKED);
    target->data = patient;

    ngx_registry_timer_init(&patient->timer, ngx_registry_checker_due, patient,
                            ngx_cycle->log);

    /* each has its own place in the interval; a newcomer need not wait */

    check = ngx_registry_patient_watch(patient)->watch->upstream->check;

    patient->due = ngx_current_msec
                   + (ngx_msec_t) ngx_random() % check->interval;

    if (target->health == NGX_REGISTRY_UNCHECKED) {
        ngx_post_event(&patient->timer, &ngx_posted_events);

    } else {
        ngx_registry_checker_schedule(patient);
    }

    return NGX_OK;
}


void
ngx_registry_target_removed(ngx_registry_target_t *target)
{
    ngx_registry_patient_t *patient = target->data;

    if (patient->probe) {
        ngx_registry_probe_cancel(patient->probe);
    }

    ngx_registry_checker_release(patient);

    ngx_registry_timer_stop(&patient->timer);
    ngx_free(patient);
}


static void
ngx_registry_checker_due(ngx_event_t *ev)
{
    ngx_registry_patient_t *patient = ev->data;

    ngx_uint_t  failing;

    failing = (patient->target->health == NGX_REGISTRY_FAILING);

    ngx_registry_fair_add(&ngx_registry_checker.queues[failing],
                          &ngx_registry_patient_watch(patient)->checks[failing],
                          &patient->task);

    ngx_post_event(&ngx_registry_checker.dispatch, &ngx_posted_events);
}


static void
ngx_registry_checker_dispatch(ngx_event_t *ev)
{
    ngx_registry_checker_t *checker = ev->data;

    ngx_int_t             rc;
    ngx_uint_t            i;
    ngx_registry_task_t  *task;

    for (i = 0; i < 2; i++) {

        for ( ;; ) {
            rc = ngx_registry_fair_next(&checker->queues[i], ngx_current_msec,
                                        &task);
            if (rc != NGX_OK) {
                break;
            }

            ngx_registry_checker_start(task);
        }

        if (rc == NGX_AGAIN && !ev->timer_set) {
            ngx_registry_timer_set(ev, NGX_REGISTRY_FAIR_PAUSE);
        }
    }
}


static void
ngx_registry_checker_start(ngx_registry_task_t *task)
{
    ngx_registry_patient_t    *patient;
    ngx_registry_watch_ctx_t  *wctx;

    patient = ngx_registry_container(task, ngx_registry_patient_t, task);
    wctx = ngx_registry_patient_watch(patient);

    if (wctx->lctx->state == NGX_REGISTRY_STOPPED) {
        ngx_registry_fair_remove(task);
        return;
    }

    patient->probe = ngx_registry_probe_start(wctx->watch->upstream->check,
                                              patient->target,
                                              ngx_registry_checker_result,
                                              patient);
    if (patient->probe == NULL) {
        ngx_registry_fair_remove(task);
        ngx_registry_checker_schedule(patient);
    }
}


static void
ngx_registry_checker_release(ngx_registry_patient_t *patient)
{
    patient->probe = NULL;

    ngx_registry_fair_remove(&patient->task);

    ngx_post_event(&ngx_registry_checker.dispatch, &ngx_posted_events);
}


static void
ngx_registry_checker_result(void *data, ngx_int_t result, ngx_str_t *cause)
{
    ngx_registry_patient_t *patient = data;

    ngx_registry_watch_ctx_t  *wctx;

    wctx = ngx_registry_patient_watch(patient);

    ngx_registry_checker_release(patient);

    if (wctx->lctx->state == NGX_REGISTRY_STOPPED) {
        return;
    }

    ngx_registry_checker_schedule(patient);

    if (result != NGX_ERROR) {
        ngx_registry_checker_weigh(patient, result == NGX_OK
                                            ? NGX_REGISTRY_PASSING
                                            : NGX_REGISTRY_FAILING, cause);

    } else if (ngx_registry_error_due(&ngx_registry_checker.logged, cause->data,
                                      cause->len))
    {
        ngx_registry_watch_log(wctx, NGX_LOG_ERR,
                               "a check could not be made: %V", cause);
    }
}


static void
ngx_registry_checker_weigh(ngx_registry_patient_t *patient, ngx_uint_t health,
    ngx_str_t *cause)
{
    ngx_uint_t                 needed;
    ngx_registry_watch_ctx_t  *wctx;
    ngx_registry_check_t      *check;
    ngx_registry_target_t     *target;

    target = patient->target;
    wctx = ngx_registry_patient_watch(patient);
    check = wctx->watch->upstream->check;

    if (health == target->health) {
        patient->run = 0;

        if (health == NGX_REGISTRY_FAILING
            && !ngx_registry_str_eq(cause, &target->cause))
        {
            ngx_registry_checker_tell(patient, health, cause);
        }

        return;
    }

    /* until it has passed once, a newcomer needs one result only */

    needed = (health == NGX_REGISTRY_PASSING) ? check->passes : check->fails;

    if (patient->proven && ++patient->run < needed) {
        return;
    }

    patient->run = 0;
    patient->proven |= (health == NGX_REGISTRY_PASSING);

    if (health == NGX_REGISTRY_FAILING
        && !ngx_registry_log_counted(wctx, NGX_REGISTRY_LINE_CHECK))
    {
        ngx_registry_watch_log(wctx, NGX_LOG_WARN,
                               "the check of %V port %d failed: %V",
                               &target->host,
                               (int) (check->port ? check->port : target->port),
                               cause);
    }

    ngx_registry_checker_tell(patient, health, cause);
}


static void
ngx_registry_checker_tell(ngx_registry_patient_t *patient, ngx_uint_t health,
    ngx_str_t *cause)
{
    (void) ngx_registry_watch_edit(ngx_registry_patient_watch(patient));

    if (health == NGX_REGISTRY_FAILING) {
        ngx_registry_target_set_cause(patient->target, cause);
    }

    ngx_registry_mirror_checked(patient->target, health);
}


static void
ngx_registry_checker_schedule(ngx_registry_patient_t *patient)
{
    ngx_msec_t  interval, late;

    interval = ngx_registry_patient_watch(patient)->watch->upstream->check
               ->interval;

    if ((ngx_msec_int_t) (patient->due - ngx_current_msec) <= 0) {
        late = ngx_current_msec - patient->due;
        patient->due += (late / interval + 1) * interval;
    }

    ngx_registry_timer_set(&patient->timer, patient->due - ngx_current_msec);
}
