
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/eureka/ngx_registry_eureka.h>


/* one path's polls: a listing or a delta, then lookups, then the judgement */


/* from so many instances on, the whole registry is followed by deltas */
#define NGX_REGISTRY_EUREKA_LARGE       100

/*
 * Its listings are then so many polls apart.  A delta covers three minutes,
 * lacks heartbeats, and has a hash that misses a swap.
 */
#define NGX_REGISTRY_EUREKA_MIN_POLLS   5
#define NGX_REGISTRY_EUREKA_MAX_POLLS   60
#define NGX_REGISTRY_EUREKA_MAX_PERIOD  60000


static void ngx_registry_eureka_poll(ngx_event_t *ev);
static ngx_uint_t ngx_registry_eureka_wants_delta(ngx_registry_feed_t *feed);
static void ngx_registry_eureka_received(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_eureka_answered(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static ngx_int_t ngx_registry_eureka_answer(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply);
static int64_t ngx_registry_eureka_date(ngx_registry_curl_reply_t *reply);
static void ngx_registry_eureka_look_up(ngx_registry_feed_t *feed);
static void ngx_registry_eureka_looked_up(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_eureka_report(ngx_registry_feed_t *feed);
static void ngx_registry_eureka_schedule(ngx_registry_eureka_feed_t *f,
    ngx_msec_t since, ngx_msec_t gap);


void
ngx_registry_eureka_subscribe(ngx_registry_feed_t *feed)
{
    ngx_registry_eureka_t       *eureka = feed->link->data;
    ngx_registry_eureka_conf_t  *conf = feed->link->registry->type_conf;
    ngx_registry_eureka_feed_t  *f = feed->data;

    if (!f->queued) {
        ngx_queue_insert_tail(&eureka->feeds, &f->queue);
        ngx_registry_timer_init(&f->timer, ngx_registry_eureka_poll, feed,
                                feed->link->log);
        ngx_registry_eureka_roster_init(&f->roster, &feed->path, conf->named);

        f->queued = 1;
    }

    f->adrift = 1;
    f->roster.changed = 1;

    ngx_registry_timer_stop(&f->timer);
    ngx_registry_eureka_poll(&f->timer);
}


void
ngx_registry_eureka_unsubscribe(ngx_registry_eureka_feed_t *f)
{
    ngx_registry_curl_cancel(&f->request);
    ngx_registry_timer_stop(&f->timer);
    ngx_registry_rest_body_free(&f->body);
    ngx_registry_eureka_roster_clear(&f->roster);

    ngx_queue_remove(&f->queue);
    f->queued = 0;
}


static void
ngx_registry_eureka_poll(ngx_event_t *ev)
{
    ngx_registry_feed_t  *feed = ev->data;

    ngx_registry_buf_t            uri;
    ngx_registry_eureka_t        *eureka;
    ngx_registry_eureka_feed_t   *f;
    ngx_registry_curl_options_t   options;

    eureka = feed->link->data;
    f = feed->data;

    f->asked = ngx_current_msec;
    f->delta = ngx_registry_eureka_wants_delta(feed);

    if (feed->nested) {
        ngx_registry_buf_init(&uri, NGX_REGISTRY_REST_MAX_URI);
        ngx_registry_buf_literal(&uri, "/apps/");

    } else {
        ngx_registry_eureka_uri(&uri, &feed->path, NULL);
    }

    if (f->delta) {
        ngx_registry_buf_literal(&uri, "delta");
    }

    ngx_registry_rest_body_free(&f->body);
    ngx_registry_eureka_roster_begin(&f->roster, &f->body, f->delta);

    ngx_registry_rest_options(&options, feed->link,
                              ngx_registry_eureka_answered, feed);
    options.stream = ngx_registry_eureka_received;

    ngx_registry_eureka_send(&eureka->polling, &f->request, &options, &uri);
}


static ngx_uint_t
ngx_registry_eureka_wants_delta(ngx_registry_feed_t *feed)
{
    ngx_registry_eureka_feed_t  *f = feed->data;

    ngx_msec_t  age;

    age = ngx_registry_elapsed(ngx_current_msec, f->listed);

    return feed->nested && !f->adrift && !f->roster.empty
           && f->roster.instances.count >= NGX_REGISTRY_EUREKA_LARGE
           && age < NGX_REGISTRY_EUREKA_MAX_PERIOD
           && age / NGX_REGISTRY_EUREKA_MAX_POLLS
              < feed->link->registry->poll_interval;
}


static void
ngx_registry_eureka_received(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_feed_t         *feed = r->data;
    ngx_registry_eureka_feed_t  *f = feed->data;

    if (ngx_registry_rest_body_add(&f->body, &reply->body) != NGX_OK) {
        ngx_registry_feed_failed(feed, "%s", f->body.error);
        ngx_registry_eureka_unsubscribe(f);
    }
}


static void
ngx_registry_eureka_answered(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_feed_t         *feed = r->data;
    ngx_registry_eureka_feed_t  *f = feed->data;

    ngx_int_t  rc;

    rc = ngx_registry_eureka_answer(feed, reply);

    ngx_registry_rest_body_free(&f->body);

    if (rc == NGX_ERROR) {
        ngx_registry_eureka_unsubscribe(f);
        return;
    }

    f->adrift = (rc == NGX_AGAIN);

    if (f->adrift) {
        ngx_registry_eureka_schedule(f, f->listed,
                                     NGX_REGISTRY_EUREKA_MIN_POLLS
                                     * feed->link->registry->poll_interval);
        return;
    }

    if (!f->delta) {
        f->listed = f->asked;
    }

    f->nsuspects = ngx_registry_eureka_roster_suspects(&f->roster,
                                  ngx_registry_eureka_date(reply), f->suspects);

    ngx_registry_eureka_look_up(feed);
}


/* returns NGX_AGAIN if a listing is needed, and NGX_ERROR after a failure */

static ngx_int_t
ngx_registry_eureka_answer(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_eureka_feed_t  *f = feed->data;

    ngx_int_t   rc;
    ngx_str_t   text;
    ngx_uint_t  status, unknown;

    status = reply->error ? 0 : reply->status;
    unknown = (status == 404 && !feed->nested);

    /* deltas can be switched off */

    if (f->delta && (status == 403 || status == 404)) {
        return NGX_AGAIN;
    }

    if (status == 401 || status == 403) {
        ngx_registry_eureka_failed(feed->link, reply);
        return NGX_ERROR;
    }

    if (status != 200 && !unknown) {
        ngx_registry_rest_failed(feed, reply,
                                 &feed->link->registry->password.value);
        return NGX_ERROR;
    }

    text.data = f->body.text.data;
    text.len = f->body.text.len;

    rc = ngx_registry_eureka_roster_end(&f->roster, unknown ? NULL : &text,
                                        ngx_registry_eureka_date(reply));

    if (rc == NGX_OK || rc == NGX_AGAIN) {
        return rc;
    }

    ngx_registry_feed_failed(feed, "%s", rc == NGX_ERROR
                                         ? "out of memory"
                                         : "the reply is no listing");
    return NGX_ERROR;
}


/* the server's clock, in milliseconds, or 0 */

static int64_t
ngx_registry_eureka_date(ngx_registry_curl_reply_t *reply)
{
    time_t     date;
    ngx_str_t  text;

    if (ngx_registry_curl_header(reply, "Date", &text) != NGX_OK) {
        return 0;
    }

    date = ngx_parse_http_time(text.data, text.len);

    return (date > 0) ? (int64_t) date * 1000 : 0;
}


/* one instance is read past the cache */

static void
ngx_registry_eureka_look_up(ngx_registry_feed_t *feed)
{
    ngx_registry_eureka_t       *eureka = feed->link->data;
    ngx_registry_eureka_feed_t  *f = feed->data;

    ngx_str_t                        name, id;
    ngx_registry_buf_t               uri;
    ngx_registry_curl_options_t      options;
    ngx_registry_eureka_instance_t  *in;

    if (f->nsuspects == 0) {
        ngx_registry_eureka_report(feed);
        return;
    }

    in = f->suspects[f->nsuspects - 1];

    name.data = in->item.key.data + feed->nested;
    name.len = in->facts.name_len - feed->nested;

    id.len = in->item.key.len - ngx_min(in->facts.name_len + 1,
                                        in->item.key.len);
    id.data = in->item.key.data + in->item.key.len - id.len;

    /* no URL names such an instance, and this one might name something else */

    if (name.len == 0 || name.data[0] == '.' || id.len == 0 || id.data[0] == '.'
        || in->item.key.len > NGX_REGISTRY_MAX_KEY)
    {
        f->nsuspects--;
        ngx_registry_eureka_look_up(feed);
        return;
    }

    ngx_registry_eureka_uri(&uri, &name, &id);
    ngx_registry_rest_options(&options, feed->link,
                              ngx_registry_eureka_looked_up, feed);
    ngx_registry_eureka_send(&eureka->polling, &f->request, &options, &uri);
}


/* a server may refuse the URL of an odd id in any way, which proves nothing */

static void
ngx_registry_eureka_looked_up(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_feed_t         *feed = r->data;
    ngx_registry_eureka_feed_t  *f = feed->data;

    f->nsuspects--;

    if (reply->error) {
        f->nsuspects = 0;

    } else if (reply->status == 200) {
        ngx_registry_eureka_roster_found(f->suspects[f->nsuspects],
                                         &reply->body,
                                         ngx_registry_eureka_date(reply));
    }

    ngx_registry_eureka_look_up(feed);
}


static void
ngx_registry_eureka_report(ngx_registry_feed_t *feed)
{
    ngx_registry_eureka_feed_t  *f = feed->data;

    ngx_queue_t                     *q;
    ngx_registry_eureka_roster_t    *roster;
    ngx_registry_eureka_instance_t  *in;

    roster = &f->roster;

    ngx_registry_eureka_roster_judge(roster);
    ngx_registry_eureka_schedule(f, f->asked,
                                 feed->link->registry->poll_interval);

    if (!roster->changed) {
        ngx_registry_link_contact(feed->link);
        return;
    }

    ngx_registry_feed_list_begin(feed);

    if (roster->doubtful) {
        ngx_registry_feed_list_doubt(feed);
    }

    roster->changed = 0;
    roster->doubtful = 0;

    for (q = ngx_queue_head(&roster->queue);
         q != ngx_queue_sentinel(&roster->queue) && !roster->empty;
         q = ngx_queue_next(q))
    {
        in = ngx_registry_eureka_instance_at(q);
        ngx_registry_feed_list_item(feed, &in->item);
    }

    ngx_registry_feed_list_end(feed);
}


static void
ngx_registry_eureka_schedule(ngx_registry_eureka_feed_t *f, ngx_msec_t since,
    ngx_msec_t gap)
{
    ngx_msec_t  spent;

    spent = ngx_registry_elapsed(ngx_current_msec, since);

    ngx_registry_timer_set(&f->timer, gap > spent ? gap - spent : 1);
}
