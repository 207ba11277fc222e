
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/nacos/ngx_registry_nacos.h>


/* the requests that carry out a job, by HTTP or by gRPC */


#define NGX_REGISTRY_NACOS_PAGE  ngx_value(NGX_REGISTRY_NACOS_MAX_NAMES)


static void ngx_registry_nacos_job_vacate(ngx_registry_nacos_service_t *s);
static ngx_uint_t ngx_registry_nacos_job_park(ngx_registry_nacos_service_t *s,
    ngx_int_t code);
static ngx_int_t ngx_registry_nacos_job_end(ngx_registry_nacos_service_t *s,
    ngx_registry_json_t *root);
static void ngx_registry_nacos_job_call(ngx_registry_nacos_slot_t *slot);
static void ngx_registry_nacos_job_called(void *data,
    ngx_registry_nacos_reply_t *reply);
static void ngx_registry_nacos_job_route(ngx_registry_nacos_slot_t *slot);
static void ngx_registry_nacos_job_get(ngx_registry_nacos_slot_t *slot);
static void ngx_registry_nacos_names_uri(ngx_registry_nacos_service_t *s,
    ngx_uint_t route, ngx_registry_buf_t *uri);
static void ngx_registry_nacos_statuses_uri(ngx_registry_nacos_service_t *s,
    ngx_uint_t route, ngx_registry_buf_t *uri);
static void ngx_registry_nacos_get(ngx_registry_curl_t *client,
    ngx_registry_nacos_call_t *call, ngx_registry_buf_t *uri,
    ngx_registry_curl_handler_pt done, void *data);
static void ngx_registry_nacos_job_got(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_nacos_job_read(ngx_registry_nacos_slot_t *slot,
    ngx_str_t *body);
static void ngx_registry_nacos_job_refused(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply);
static void ngx_registry_nacos_settle(ngx_registry_link_t *link,
    ngx_registry_nacos_call_t *call);


void
ngx_registry_nacos_job_add(ngx_registry_nacos_service_t *s,
    ngx_registry_nacos_job_e job)
{
    ngx_registry_nacos_t       *nacos = s->feed->link->data;
    ngx_registry_nacos_feed_t  *f = s->feed->data;

    s->job = job;

    f->jobs++;
    f->waiting++;

    ngx_queue_insert_tail(&nacos->line, &s->line);
}


void
ngx_registry_nacos_job_cancel(ngx_registry_nacos_service_t *s)
{
    ngx_registry_nacos_feed_t  *f = s->feed->data;

    if (s->job == NGX_REGISTRY_NACOS_NO_JOB) {
        return;
    }

    if (s->slot) {
        ngx_registry_nacos_job_vacate(s);

    } else {
        ngx_queue_remove(&s->line);
        f->waiting -= !s->parked;
    }

    s->job = NGX_REGISTRY_NACOS_NO_JOB;
    s->parked = 0;

    f->jobs--;
}


static void
ngx_registry_nacos_job_vacate(ngx_registry_nacos_service_t *s)
{
    ngx_registry_curl_cancel(&s->slot->call.request);
    ngx_registry_grpc_cancel(&s->slot->request.call);

    s->slot->service = NULL;
    s->slot = NULL;
}


void
ngx_registry_nacos_jobs_run(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_uint_t                     i;
    ngx_registry_nacos_feed_t     *f;
    ngx_registry_nacos_slot_t     *slot;
    ngx_registry_nacos_service_t  *s;

    for (i = 0; i < NGX_REGISTRY_NACOS_SLOTS; i++) {
        slot = &nacos->slots[i];

        if (slot->service || ngx_queue_empty(&nacos->line)) {
            continue;
        }

        s = ngx_queue_data(ngx_queue_head(&nacos->line),
                           ngx_registry_nacos_service_t, line);

        ngx_queue_remove(&s->line);

        f = s->feed->data;
        f->waiting--;

        s->slot = slot;
        s->overtaken = 0;
        slot->service = s;

        if (ngx_registry_nacos_pushes(link)) {
            ngx_registry_nacos_job_call(slot);

        } else {
            ngx_registry_nacos_job_route(slot);
            ngx_registry_nacos_job_get(slot);
        }
    }
}


/* an expired token and a missing right look alike: one login tells which */

static ngx_uint_t
ngx_registry_nacos_job_park(ngx_registry_nacos_service_t *s, ngx_int_t code)
{
    ngx_registry_nacos_t  *nacos = s->feed->link->data;

    if (!ngx_registry_nacos_denies(code) || s->denied
        || s->feed->link->registry->user.len == 0)
    {
        return 0;
    }

    s->denied = 1;
    s->parked = 1;

    ngx_registry_nacos_job_vacate(s);
    ngx_queue_insert_tail(&nacos->parked, &s->line);

    ngx_registry_nacos_login_renew(&nacos->login);

    return 1;
}


void
ngx_registry_nacos_jobs_wake(ngx_registry_link_t *link)
{
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_registry_nacos_job_e       job;
    ngx_registry_nacos_service_t  *s;

    while (!ngx_queue_empty(&nacos->parked)) {
        s = ngx_queue_data(ngx_queue_head(&nacos->parked),
                           ngx_registry_nacos_service_t, line);
        job = s->job;

        ngx_registry_nacos_job_cancel(s);
        ngx_registry_nacos_job_add(s, job);
    }

    ngx_registry_nacos_jobs_run(link);
}


static ngx_int_t
ngx_registry_nacos_job_end(ngx_registry_nacos_service_t *s,
    ngx_registry_json_t *root)
{
    ngx_registry_nacos_job_e  job;

    job = s->job;
    s->denied = 0;

    ngx_registry_nacos_job_cancel(s);

    return ngx_registry_nacos_job_done(s, job, root);
}


static void
ngx_registry_nacos_job_call(ngx_registry_nacos_slot_t *slot)
{
    ngx_registry_nacos_service_t  *s = slot->service;
    ngx_registry_nacos_t          *nacos = s->feed->link->data;

    const char          *type;
    ngx_registry_buf_t   body;

    ngx_registry_nacos_body(&nacos->channel, &body, &s->name);

    type = "SubscribeServiceRequest";

    if (s->job == NGX_REGISTRY_NACOS_NAMES) {
        type = "ServiceListRequest";

        ngx_registry_buf_literal(&body, ",\"pageNo\":1,\"pageSize\":"
                                        NGX_REGISTRY_NACOS_PAGE "}");

    } else if (s->job == NGX_REGISTRY_NACOS_INSTANCES) {
        s->subscribed = 1;

        ngx_registry_buf_literal(&body,
                                 ",\"clusters\":\"\",\"subscribe\":true}");

    } else {
        ngx_registry_buf_literal(&body,
                                 ",\"clusters\":\"\",\"subscribe\":false}");
    }

    ngx_registry_nacos_request(&nacos->channel, &slot->request, type, &body,
                               ngx_registry_nacos_job_called, slot);
}


static void
ngx_registry_nacos_job_called(void *data, ngx_registry_nacos_reply_t *reply)
{
    ngx_registry_nacos_slot_t  *slot = data;

    ngx_registry_link_t           *link;
    ngx_registry_nacos_service_t  *s;

    s = slot->service;
    link = s->feed->link;

    if (reply->code == 0) {
        (void) ngx_registry_nacos_job_end(s,
                            s->job == NGX_REGISTRY_NACOS_INSTANCES
                            ? ngx_registry_json_get(reply->root, "serviceInfo")
                            : reply->root);

    } else if (!ngx_registry_nacos_job_park(s, reply->code)) {
        ngx_registry_nacos_feed_fail(s->feed, reply->cause);
    }

    ngx_registry_nacos_jobs_run(link);
}


static void
ngx_registry_nacos_job_route(ngx_registry_nacos_slot_t *slot)
{
    ngx_registry_link_t   *link = slot->service->feed->link;
    ngx_registry_nacos_t  *nacos = link->data;

    ngx_uint_t  trial;

    trial = (slot->service->job == NGX_REGISTRY_NACOS_INSTANCES
             && ngx_current_msec - nacos->tried
                >= link->registry->session_timeout);

    if (trial) {
        nacos->tried = ngx_current_msec;
    }

    ngx_registry_nacos_route_begin(&slot->call, nacos->route, trial);
}


static void
ngx_registry_nacos_job_get(ngx_registry_nacos_slot_t *slot)
{
    ngx_registry_nacos_service_t  *s = slot->service;
    ngx_registry_nacos_t          *nacos = s->feed->link->data;

    ngx_registry_buf_t  uri;

    if (s->job == NGX_REGISTRY_NACOS_INSTANCES) {
        ngx_registry_nacos_ask(&nacos->listings, &slot->call, &s->name,
                               ngx_registry_nacos_job_got, slot);
        return;
    }

    if (s->job == NGX_REGISTRY_NACOS_NAMES) {
        ngx_registry_nacos_names_uri(s, slot->call.route, &uri);

    } else {
        ngx_registry_nacos_statuses_uri(s, slot->call.route, &uri);
    }

    ngx_registry_nacos_get(&nacos->listings, &slot->call, &uri,
                           ngx_registry_nacos_job_got, slot);
}


static void
ngx_registry_nacos_names_uri(ngx_registry_nacos_service_t *s, ngx_uint_t route,
    ngx_registry_buf_t *uri)
{
    ngx_registry_nacos_conf_t  *conf = s->feed->link->registry->type_conf;

    ngx_uint_t  v3;

    v3 = ngx_registry_nacos_is_v3(route);

    ngx_registry_nacos_route_uri(s->feed->link, route, uri,
                                 v3 ? "/v3/admin/ns/service/list"
                                    : "/v1/ns/service/list");

    ngx_registry_rest_number(uri, "pageNo", 1);
    ngx_registry_rest_number(uri, "pageSize", NGX_REGISTRY_NACOS_MAX_NAMES);
    ngx_registry_rest_param(uri, v3 ? "groupNameParam" : "groupName",
                            &s->name.group);
    ngx_registry_rest_param(uri, "namespaceId", &conf->name_space);
}


/* Nacos 1.x flags no threshold, but has the true health in another place */

static void
ngx_registry_nacos_statuses_uri(ngx_registry_nacos_service_t *s,
    ngx_uint_t route, ngx_registry_buf_t *uri)
{
    ngx_registry_nacos_conf_t  *conf = s->feed->link->registry->type_conf;

    ngx_registry_nacos_route_uri(s->feed->link, route, uri,
                                 "/v1/ns/instance/statuses?key=");

    if (conf->name_space.len) {
        ngx_registry_curl_escape(uri, &conf->name_space);
        ngx_registry_buf_literal(uri, "%23%23");
    }

    ngx_registry_curl_escape(uri, &s->name.group);
    ngx_registry_buf_literal(uri, "%40%40");
    ngx_registry_curl_escape(uri, &s->name.service);
}


void
ngx_registry_nacos_ask(ngx_registry_curl_t *client,
    ngx_registry_nacos_call_t *call, ngx_registry_nacos_name_t *name,
    ngx_registry_curl_handler_pt done, void *data)
{
    ngx_registry_buf_t          uri;
    ngx_registry_link_t        *link;
    ngx_registry_nacos_conf_t  *conf;

    link = ngx_registry_client_link(client);
    conf = link->registry->type_conf;

    if (ngx_registry_nacos_is_v3(call->route)) {

        /*
         * To Nacos 3.0 and 3.1, a blank clusterName means DEFAULT.  A lone
         * comma is not blank, and splits into no names, which means all.
         */

        ngx_registry_nacos_route_uri(link, call->route, &uri,
                                     "/v3/client/ns/instance/list"
                                     "?clusterName=%2C");
        ngx_registry_rest_param(&uri, "groupName", &name->group);
        ngx_registry_rest_param(&uri, "serviceName", &name->service);

    } else {
        ngx_registry_nacos_route_uri(link, call->route, &uri,
                                     "/v1/ns/instance/list?healthyOnly=false");
        ngx_registry_rest_param(&uri, "serviceName", &name->group);
        ngx_registry_buf_literal(&uri, "%40%40");
        ngx_registry_curl_escape(&uri, &name->service);
    }

    ngx_registry_rest_param(&uri, "namespaceId", &conf->name_space);
    ngx_registry_nacos_get(client, call, &uri, done, data);
}


static void
ngx_registry_nacos_get(ngx_registry_curl_t *client,
    ngx_registry_nacos_call_t *call, ngx_registry_buf_t *uri,
    ngx_registry_curl_handler_pt done, void *data)
{
    ngx_str_t                     token;
    ngx_registry_link_t          *link;
    ngx_registry_nacos_t         *nacos;
    ngx_registry_curl_options_t   options;

    link = ngx_registry_client_link(client);
    nacos = link->data;
    token = ngx_registry_nacos_token(&nacos->login);

    ngx_registry_rest_options(&options, link, done, data);
    ngx_registry_rest_token(&options, "Authorization: Bearer ", &token);
    ngx_registry_rest_start(client, &call->request, &options, uri);
}


static void
ngx_registry_nacos_job_got(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_nacos_slot_t  *slot = r->data;

    ngx_registry_link_t           *link;
    ngx_registry_nacos_service_t  *s;

    s = slot->service;
    link = s->feed->link;

    /* a server that tells no statuses is taken at the word of its listing */

    if (s->job == NGX_REGISTRY_NACOS_STATUSES
        || (reply->error == NULL && reply->status == 200))
    {
        ngx_registry_nacos_job_read(slot, &reply->body);

    } else if (ngx_registry_nacos_route_next(link, &slot->call, reply)) {
        ngx_registry_nacos_job_get(slot);

    } else if (!ngx_registry_nacos_job_park(s, reply->status)) {
        ngx_registry_nacos_job_refused(s->feed, reply);
    }

    ngx_registry_nacos_jobs_run(link);
}


static void
ngx_registry_nacos_job_read(ngx_registry_nacos_slot_t *slot, ngx_str_t *body)
{
    ngx_registry_feed_t   *feed = slot->service->feed;
    ngx_registry_nacos_t  *nacos = feed->link->data;

    ngx_registry_json_doc_t   doc;
    ngx_registry_nacos_job_e  job;

    job = slot->service->job;

    /* after any other failure the document has no root */

    if (ngx_registry_json_parse(&doc, body) == NGX_ERROR) {
        ngx_registry_nacos_feed_fail(feed, "out of memory");

    } else if (ngx_registry_nacos_job_end(slot->service, doc.root) == NGX_OK
               && job == NGX_REGISTRY_NACOS_INSTANCES)
    {
        ngx_registry_nacos_settle(feed->link, &slot->call);

        /* the listing of a group is contact only once it is whole */

        nacos->heard |= !feed->nested;
    }

    ngx_registry_json_free(&doc);
}


static void
ngx_registry_nacos_job_refused(ngx_registry_feed_t *feed,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_nacos_t  *nacos = feed->link->data;

    u_char     cause[NGX_REGISTRY_REST_CAUSE_LEN];
    ngx_str_t  token;

    token = ngx_registry_nacos_token(&nacos->login);

    ngx_registry_rest_cause(cause, reply, &token);

    if (ngx_registry_rest_outage(reply)) {
        ngx_registry_link_failed(feed->link, "%s", cause);
    }

    ngx_registry_nacos_feed_fail(feed, (char *) cause);
}


/* a call that began before the last change of route does not undo it */

static void
ngx_registry_nacos_settle(ngx_registry_link_t *link,
    ngx_registry_nacos_call_t *call)
{
    ngx_registry_nacos_t  *nacos = link->data;

    if (call->route != call->known) {
        nacos->route = call->route;
        nacos->tried = ngx_current_msec;
    }

    if (nacos->v3 == ngx_registry_nacos_is_v3(nacos->route)) {
        return;
    }

    nacos->v3 = !nacos->v3;

    if (nacos->v3) {
        ngx_log_error(NGX_LOG_WARN, link->log, 0,
                      "registry \"%V\": %V has no v1 listing, and v3 does not "
                      "show when a protect threshold is reached",
                      &link->registry->name, &link->server->text);

    } else {
        ngx_log_error(NGX_LOG_NOTICE, link->log, 0,
                      "registry \"%V\": the v1 listing is back at %V",
                      &link->registry->name, &link->server->text);
    }
}
