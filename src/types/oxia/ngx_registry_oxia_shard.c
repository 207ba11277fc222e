
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/oxia/ngx_registry_oxia.h>


/* the shards: their assignment to leaders, and their notifications */


/* from a shard's failure to the next attempt */
#define NGX_REGISTRY_OXIA_RETRY  200


static void ngx_registry_oxia_assigned(ngx_registry_grpc_call_t *call,
    void *message);
static ngx_int_t ngx_registry_oxia_assign(ngx_registry_oxia_t *oxia,
    NgxRegistryOxia__Assignments *all);
static ngx_registry_oxia_shard_t *ngx_registry_oxia_shard_create(
    ngx_registry_oxia_t *oxia, int64_t id);
static ngx_int_t ngx_registry_oxia_shard_move(ngx_registry_oxia_shard_t *shard,
    ProtobufCBinaryData *to);
static void ngx_registry_oxia_shard_stop(ngx_registry_oxia_shard_t *shard);
static void ngx_registry_oxia_shard_release(ngx_registry_oxia_shard_t *shard);
static ngx_queue_t *ngx_registry_oxia_shard_free(ngx_queue_t *q);
static void ngx_registry_oxia_follow(ngx_event_t *ev);
static void ngx_registry_oxia_notified(ngx_registry_grpc_call_t *call,
    void *message);
static void ngx_registry_oxia_ended(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status);


void
ngx_registry_oxia_shards_start(ngx_registry_oxia_t *oxia)
{
    ngx_queue_init(&oxia->leaders);
    ngx_queue_init(&oxia->shards);

    ngx_registry_timer_init(&oxia->retry, ngx_registry_oxia_follow, oxia,
                            oxia->link->log);

    ngx_registry_oxia_call_assignments(&oxia->seed, &oxia->assignments,
                                       ngx_registry_oxia_assigned);
}


void
ngx_registry_oxia_shards_close(ngx_registry_oxia_t *oxia)
{
    ngx_queue_t  *q;

    ngx_registry_timer_stop(&oxia->retry);

    q = ngx_queue_head(&oxia->shards);

    while (q != ngx_queue_sentinel(&oxia->shards)) {
        q = ngx_registry_oxia_shard_free(q);
    }
}


static void
ngx_registry_oxia_assigned(ngx_registry_grpc_call_t *call, void *message)
{
    ngx_registry_link_t  *link = ngx_registry_oxia_call_link(call);

    const char                    *error;
    ngx_registry_oxia_t           *oxia;
    NgxRegistryOxia__Assignments  *all;

    oxia = link->data;

    error = ngx_registry_oxia_assignments(message,
                                          ngx_registry_oxia_namespace(link),
                                          &all);

    if (error || ngx_registry_oxia_assign(oxia, all) != NGX_OK) {
        ngx_registry_link_failed(link, "%s", error ? error : "out of memory");
        return;
    }

    ngx_registry_oxia_follow(&oxia->retry);
    ngx_registry_oxia_list_advance(oxia);
}


/* both lists are in the order of the ids */

static ngx_int_t
ngx_registry_oxia_assign(ngx_registry_oxia_t *oxia,
    NgxRegistryOxia__Assignments *all)
{
    size_t                      i;
    ngx_uint_t                  more;
    ngx_queue_t                *q;
    ngx_registry_oxia_shard_t  *shard;

    q = ngx_queue_head(&oxia->shards);
    i = 0;

    while (q != ngx_queue_sentinel(&oxia->shards) || i < all->n_shards) {

        more = (q != ngx_queue_sentinel(&oxia->shards));
        shard = more ? ngx_registry_oxia_shard_at(q) : NULL;

        if (more && (i == all->n_shards || shard->id < all->shards[i]->shard)) {
            ngx_registry_oxia_list_again(oxia);
            q = ngx_registry_oxia_shard_free(q);
            continue;
        }

        if (!more || shard->id > all->shards[i]->shard) {
            ngx_registry_oxia_list_again(oxia);

            shard = ngx_registry_oxia_shard_create(oxia, all->shards[i]->shard);
            if (shard == NULL) {
                return NGX_ERROR;
            }

            /* that is, before q */

            ngx_queue_insert_tail(q, &shard->queue);
        }

        if (ngx_registry_oxia_shard_move(shard, &all->shards[i++]->leader)
            != NGX_OK)
        {
            return NGX_ERROR;
        }

        q = ngx_queue_next(&shard->queue);
    }

    return NGX_OK;
}


static ngx_registry_oxia_shard_t *
ngx_registry_oxia_shard_create(ngx_registry_oxia_t *oxia, int64_t id)
{
    ngx_registry_oxia_shard_t  *shard;

    shard = ngx_calloc(sizeof(ngx_registry_oxia_shard_t), oxia->link->log);
    if (shard == NULL) {
        return NULL;
    }

    shard->oxia = oxia;
    shard->id = id;

    ngx_queue_init(&shard->clean);
    ngx_queue_init(&shard->dirty);

    oxia->behind++;

    return shard;
}


static ngx_int_t
ngx_registry_oxia_shard_move(ngx_registry_oxia_shard_t *shard,
    ProtobufCBinaryData *to)
{
    ngx_int_t                     rc;
    ngx_queue_t                  *q;
    ngx_registry_oxia_t          *oxia;
    ngx_registry_oxia_leader_t   *leader;
    ngx_registry_oxia_address_t   address;

    oxia = shard->oxia;
    rc = ngx_registry_oxia_address(to, &address);

    if (shard->leader) {

        if (ngx_registry_oxia_client_is(&shard->leader->client, &address)) {
            return NGX_OK;
        }

        ngx_log_error(NGX_LOG_INFO, oxia->link->log, 0,
                      "registry \"%V\": shard %L has left %s",
                      &oxia->link->registry->name, shard->id,
                      shard->leader->client.address.text);

        ngx_registry_oxia_list_again(oxia);
        ngx_registry_oxia_shard_release(shard);
    }

    if (rc != NGX_OK) {
        return NGX_OK;
    }

    ngx_registry_queue_each(q, &oxia->leaders) {
        leader = ngx_queue_data(q, ngx_registry_oxia_leader_t, queue);

        if (ngx_registry_oxia_client_is(&leader->client, &address)) {
            goto found;
        }
    }

    leader = ngx_calloc(sizeof(ngx_registry_oxia_leader_t), oxia->link->log);
    if (leader == NULL) {
        return NGX_ERROR;
    }

    ngx_registry_oxia_client_init(&leader->client, oxia->link, &address);
    ngx_queue_insert_tail(&oxia->leaders, &leader->queue);

found:

    leader->shards++;
    shard->leader = leader;

    return NGX_OK;
}


/* no listing is under way */

static void
ngx_registry_oxia_shard_stop(ngx_registry_oxia_shard_t *shard)
{
    ngx_registry_grpc_cancel(&shard->stream);
    ngx_registry_oxia_forget(shard);

    shard->oxia->behind += shard->following;
    shard->oxia->unanswered -= shard->pinged;

    shard->following = 0;
    shard->pinged = 0;
}


/* never from a handler of that leader's, whose client it may free */

static void
ngx_registry_oxia_shard_release(ngx_registry_oxia_shard_t *shard)
{
    ngx_registry_oxia_leader_t  *leader;

    ngx_registry_oxia_shard_stop(shard);

    leader = shard->leader;
    shard->leader = NULL;

    if (leader && --leader->shards == 0) {
        ngx_registry_grpc_close(&leader->client.grpc);
        ngx_queue_remove(&leader->queue);
        ngx_free(leader);
    }
}


/* returns the next */

static ngx_queue_t *
ngx_registry_oxia_shard_free(ngx_queue_t *q)
{
    ngx_registry_oxia_shard_t  *shard;

    shard = ngx_registry_oxia_shard_at(q);
    q = ngx_queue_next(q);

    ngx_registry_oxia_shard_release(shard);

    shard->oxia->behind--;

    ngx_queue_remove(&shard->queue);
    ngx_free(shard);

    return q;
}


/*
 * A leader that resigns, or dies, does so before the assignments name the
 * next.  So a shard is tried again for a while before the link is given up.
 */

void
ngx_registry_oxia_shard_failed(ngx_registry_oxia_shard_t *shard, ngx_int_t code,
    const char *cause)
{
    ngx_queue_t                 *q;
    ngx_registry_oxia_t         *oxia;
    ngx_registry_oxia_leader_t  *leader;

    oxia = shard->oxia;
    leader = shard->leader;

    if (oxia->troubled == 0) {
        oxia->troubled = ngx_current_msec;
    }

    if (code == NGX_REGISTRY_GRPC_UNAUTHENTICATED
        || code == NGX_REGISTRY_GRPC_PERMISSION_DENIED
        || ngx_current_msec - oxia->troubled
           >= oxia->link->registry->session_timeout / 4)
    {
        ngx_registry_link_failed(oxia->link, "shard %L%s%s: %s", shard->id,
                                 leader ? " on " : "",
                                 leader ? leader->client.address.text
                                        : (u_char *) "",
                                 cause);
    }

    ngx_registry_oxia_list_again(oxia);
    ngx_registry_oxia_shard_stop(shard);

    if (leader && code == NGX_REGISTRY_GRPC_NO_ANSWER) {

        ngx_registry_queue_each(q, &oxia->shards) {
            if (ngx_registry_oxia_shard_at(q)->leader == leader) {
                ngx_registry_oxia_shard_stop(ngx_registry_oxia_shard_at(q));
            }
        }

        ngx_registry_grpc_close(&leader->client.grpc);
    }

    if (!oxia->retry.timer_set) {
        ngx_registry_timer_set(&oxia->retry,
                        ngx_min(NGX_REGISTRY_OXIA_RETRY,
                                oxia->link->registry->session_timeout / 20));
    }
}


static void
ngx_registry_oxia_follow(ngx_event_t *ev)
{
    ngx_registry_oxia_t  *oxia = ev->data;

    ngx_queue_t                *q;
    ngx_registry_oxia_shard_t  *shard;

    ngx_registry_queue_each(q, &oxia->shards) {
        shard = ngx_registry_oxia_shard_at(q);

        if (shard->leader == NULL) {
            ngx_registry_oxia_shard_failed(shard, NGX_REGISTRY_GRPC_UNAVAILABLE,
                                           "it has no leader");

        } else if (!ngx_registry_grpc_busy(&shard->stream)) {
            ngx_registry_oxia_call_notifications(&shard->leader->client,
                                                 &shard->stream, shard->id,
                                                 ngx_registry_oxia_notified,
                                                 ngx_registry_oxia_ended,
                                                 shard);
        }
    }
}


static void
ngx_registry_oxia_notified(ngx_registry_grpc_call_t *call, void *message)
{
    ngx_registry_oxia_shard_t       *shard = call->data;
    NgxRegistryOxia__Notifications  *batch = message;

    size_t                    i;
    ngx_str_t                 key, end;
    ngx_registry_oxia_t      *oxia;
    NgxRegistryOxia__Change  *change;

    oxia = shard->oxia;

    /* from here on nothing is missed, so a listing may begin */

    if (!shard->following) {
        shard->following = 1;

        if (--oxia->behind == 0) {
            ngx_registry_link_up(oxia->link);
            ngx_registry_oxia_list_advance(oxia);
        }
    }

    for (i = 0; i < batch->n_notifications; i++) {
        key = ngx_registry_protobuf_str(&batch->notifications[i]->key);
        change = batch->notifications[i]->change;

        if (change && change->type == NGX_REGISTRY_OXIA_RANGE_DELETED) {
            end = ngx_registry_protobuf_str(&change->end);
            ngx_registry_oxia_mark_range(shard, &key, &end);
        }

        /* a batch has one notification for a key, be it a range's start too */

        if (ngx_registry_oxia_covering(oxia, &key, NULL)) {
            ngx_registry_oxia_mark(shard, &key, 1);
        }
    }

    ngx_registry_oxia_read(shard);
}


static void
ngx_registry_oxia_ended(ngx_registry_grpc_call_t *call,
    ngx_registry_grpc_status_t *status)
{
    ngx_registry_oxia_shard_failed(call->data, status->code,
                                   status->code == NGX_REGISTRY_GRPC_OK
                                   ? "the notifications have ended"
                                   : status->cause);
}
