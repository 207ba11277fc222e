
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>
#include <types/eureka/ngx_registry_eureka_roster.h>


#define NGX_REGISTRY_EUREKA_MAX_ROSTER  (256 * 1024 * 1024)

/* a reply's date has whole seconds */
#define NGX_REGISTRY_EUREKA_SECOND      1000


struct ngx_registry_eureka_app_s {
    ngx_registry_hash_node_t   node;
    ngx_uint_t                 instances;

    /* of the judgement with this number */
    ngx_uint_t                 judgement;
    int64_t                    heard;      /* from an instance that is up */
    ngx_uint_t                 served;
    ngx_uint_t                 expired;    /* of those */
};


#define ngx_registry_eureka_is_up(in)                                         \
    ((in)->facts.status == NGX_REGISTRY_EUREKA_UP)

#define ngx_registry_eureka_weigh(item)                                       \
    (sizeof(ngx_registry_eureka_instance_t) + (item)->key.len                 \
     + (item)->value.len)


static const char *ngx_registry_eureka_roster_part(void *data, ngx_str_t *text);
static ngx_int_t ngx_registry_eureka_roster_item(void *data,
    ngx_registry_item_t *item);
static ngx_registry_eureka_instance_t *ngx_registry_eureka_roster_find(
    ngx_registry_eureka_roster_t *roster, ngx_str_t *key, uint64_t hash);
static ngx_registry_eureka_instance_t *ngx_registry_eureka_roster_add(
    ngx_registry_eureka_roster_t *roster, ngx_str_t *key, uint64_t hash);
static ngx_int_t ngx_registry_eureka_roster_store(
    ngx_registry_eureka_roster_t *roster, ngx_registry_eureka_instance_t *in,
    ngx_registry_item_t *item);
static void ngx_registry_eureka_roster_remove(
    ngx_registry_eureka_roster_t *roster, ngx_registry_eureka_instance_t *in);
static void ngx_registry_eureka_roster_renew(ngx_registry_eureka_instance_t *in,
    ngx_registry_eureka_lease_t *lease);
static void ngx_registry_eureka_roster_sweep(
    ngx_registry_eureka_roster_t *roster, int64_t now);
static ngx_uint_t ngx_registry_eureka_roster_agrees(
    ngx_registry_eureka_roster_t *roster, ngx_registry_json_t *code);
static int64_t ngx_registry_eureka_roster_due(
    ngx_registry_eureka_instance_t *in);
static void ngx_registry_eureka_roster_count(
    ngx_registry_eureka_roster_t *roster);


void
ngx_registry_eureka_roster_init(ngx_registry_eureka_roster_t *roster,
    ngx_str_t *path, ngx_uint_t named)
{
    ngx_memzero(roster, sizeof(ngx_registry_eureka_roster_t));

    roster->path = path;
    roster->named = (named != 0);

    ngx_queue_init(&roster->queue);
    ngx_registry_rest_out_init(&roster->out, ngx_registry_eureka_roster_item,
                               roster);
}


void
ngx_registry_eureka_roster_clear(ngx_registry_eureka_roster_t *roster)
{
    ngx_queue_t  *q, *next;

    for (q = ngx_queue_head(&roster->queue); q != &roster->queue; q = next) {
        next = ngx_queue_next(q);

        ngx_registry_eureka_roster_remove(roster,
                                          ngx_registry_eureka_instance_at(q));
    }

    ngx_registry_hash_free(&roster->instances);
    ngx_registry_hash_free(&roster->apps);
    ngx_registry_rest_out_free(&roster->out);

    ngx_registry_eureka_roster_init(roster, roster->path, roster->named);
}


void
ngx_registry_eureka_roster_begin(ngx_registry_eureka_roster_t *roster,
    ngx_registry_rest_body_t *body, ngx_uint_t delta)
{
    roster->delta = (delta != 0);
    roster->listing++;
    roster->listed = 0;
    roster->latest = 0;

    ngx_registry_rest_body_init(body, NULL);
    ngx_registry_rest_body_split(body, "instance",
                                 ngx_registry_eureka_roster_part, roster);
}


static const char *
ngx_registry_eureka_roster_part(void *data, ngx_str_t *text)
{
    ngx_registry_eureka_roster_t  *roster = data;

    ngx_int_t                rc;
    ngx_registry_json_doc_t  doc;

    roster->error = "out of memory";

    rc = ngx_registry_json_parse(&doc, text);

    if (rc != NGX_OK) {
        return (rc == NGX_ERROR) ? roster->error : "the reply is no listing";
    }

    rc = ngx_registry_eureka_read_instance(&roster->out, roster->path,
                                           roster->named, doc.root,
                                           &roster->facts);
    ngx_registry_json_free(&doc);

    return (rc == NGX_OK) ? NULL : roster->error;
}


static ngx_int_t
ngx_registry_eureka_roster_item(void *data, ngx_registry_item_t *item)
{
    ngx_registry_eureka_roster_t  *roster = data;

    uint64_t                         hash;
    ngx_registry_eureka_facts_t     *facts;
    ngx_registry_eureka_instance_t  *in;

    facts = &roster->facts;
    hash = ngx_registry_hash_bytes(item->key.data, item->key.len, 0);
    in = ngx_registry_eureka_roster_find(roster, &item->key, hash);

    /* a delta repeats minutes of changes, and has a cache of its own */

    if (roster->delta && in && facts->updated < in->facts.updated) {
        return NGX_OK;
    }

    if (roster->delta && facts->deleted) {
        if (in) {
            ngx_registry_eureka_roster_remove(roster, in);
        }

        return NGX_OK;
    }

    if (in == NULL) {
        in = ngx_registry_eureka_roster_add(roster, &item->key, hash);
        if (in == NULL) {
            return NGX_ERROR;
        }
    }

    in->reborn |= (in->served && in->facts.since != facts->since);
    in->listing = roster->listing;

    in->facts.status = facts->status;
    in->facts.since = facts->since;
    in->facts.updated = facts->updated;

    ngx_registry_eureka_roster_renew(in, &facts->lease);

    roster->listed++;
    roster->latest = ngx_max(roster->latest, facts->lease.heard);

    return ngx_registry_eureka_roster_store(roster, in, item);
}


static ngx_registry_eureka_instance_t *
ngx_registry_eureka_roster_find(ngx_registry_eureka_roster_t *roster,
    ngx_str_t *key, uint64_t hash)
{
    ngx_registry_hash_node_t        *node;
    ngx_registry_eureka_instance_t  *in;

    for (node = ngx_registry_hash_first(&roster->instances, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        in = ngx_registry_container(node, ngx_registry_eureka_instance_t, node);

        if (ngx_registry_str_eq(&in->item.key, key)) {
            return in;
        }
    }

    return NULL;
}


static ngx_registry_eureka_instance_t *
ngx_registry_eureka_roster_add(ngx_registry_eureka_roster_t *roster,
    ngx_str_t *key, uint64_t hash)
{
    uint64_t                         name;
    ngx_registry_eureka_app_t       *app;
    ngx_registry_eureka_instance_t  *in;

    in = calloc(1, sizeof(ngx_registry_eureka_instance_t) + key->len);

    if (in == NULL
        || ngx_registry_hash_insert(&roster->instances, &in->node, hash)
           != NGX_OK)
    {
        ngx_free(in);
        return NULL;
    }

    name = ngx_registry_hash_bytes(key->data, roster->facts.name_len, 0);
    app = (ngx_registry_eureka_app_t *)
              ngx_registry_hash_first(&roster->apps, name);

    if (app == NULL) {
        app = calloc(1, sizeof(ngx_registry_eureka_app_t));

        if (app == NULL
            || ngx_registry_hash_insert(&roster->apps, &app->node, name)
               != NGX_OK)
        {
            ngx_registry_hash_remove(&roster->instances, &in->node);
            ngx_free(app);
            ngx_free(in);
            return NULL;
        }
    }

    app->instances++;

    in->app = app;
    in->facts.name_len = roster->facts.name_len;
    in->item.ephemeral = 1;
    in->item.key.data = (u_char *) &in[1];
    in->item.key.len = key->len;

    ngx_memcpy(in->item.key.data, key->data, key->len);
    ngx_queue_insert_tail(&roster->queue, &in->queue);

    roster->size += ngx_registry_eureka_weigh(&in->item);
    roster->changed = 1;

    return in;
}


static ngx_int_t
ngx_registry_eureka_roster_store(ngx_registry_eureka_roster_t *roster,
    ngx_registry_eureka_instance_t *in, ngx_registry_item_t *item)
{
    u_char  *p;

    if (in->item.too_large == item->too_large
        && ngx_registry_str_eq(&in->item.value, &item->value))
    {
        return NGX_OK;
    }

    p = realloc(in->item.value.data, item->value.len + 1);
    if (p == NULL) {
        return NGX_ERROR;
    }

    ngx_memcpy(p, item->value.data, item->value.len);

    roster->size = roster->size - in->item.value.len + item->value.len;
    roster->changed = 1;

    in->item.value.data = p;
    in->item.value.len = item->value.len;
    in->item.too_large = item->too_large;

    if (roster->size > NGX_REGISTRY_EUREKA_MAX_ROSTER) {
        roster->error = "the listing is too large";
        return NGX_ERROR;
    }

    return NGX_OK;
}


static void
ngx_registry_eureka_roster_remove(ngx_registry_eureka_roster_t *roster,
    ngx_registry_eureka_instance_t *in)
{
    roster->size -= ngx_registry_eureka_weigh(&in->item);
    roster->lost += in->served;
    roster->changed = 1;

    if (--in->app->instances == 0) {
        ngx_registry_hash_remove(&roster->apps, &in->app->node);
        ngx_free(in->app);

        roster->vanished = 1;
    }

    ngx_registry_hash_remove(&roster->instances, &in->node);
    ngx_queue_remove(&in->queue);

    ngx_free(in->item.value.data);
    ngx_free(in);
}


/* a listing may be older than a lookup */

static void
ngx_registry_eureka_roster_renew(ngx_registry_eureka_instance_t *in,
    ngx_registry_eureka_lease_t *lease)
{
    if (lease->heard >= in->facts.lease.heard) {
        in->facts.lease = *lease;
    }
}


ngx_int_t
ngx_registry_eureka_roster_end(ngx_registry_eureka_roster_t *roster,
    ngx_str_t *text, int64_t now)
{
    ngx_int_t                 rc;
    ngx_registry_json_t      *top;
    ngx_registry_json_doc_t   doc;

    if (text == NULL) {
        ngx_registry_eureka_roster_sweep(roster, now);
        return NGX_OK;
    }

    rc = ngx_registry_json_parse(&doc, text);

    if (rc != NGX_OK) {
        return (rc == NGX_ERROR) ? NGX_ERROR : NGX_DECLINED;
    }

    top = ngx_registry_json_get(doc.root, roster->path->data[0] == '/'
                                          ? "applications" : "application");

    if (!ngx_registry_rest_is(top, OBJECT)) {
        rc = NGX_DECLINED;

    } else if (!roster->delta) {
        ngx_registry_eureka_roster_sweep(roster, now);

    } else if (!ngx_registry_eureka_roster_agrees(roster,
                                 ngx_registry_json_get(top, "apps__hashcode")))
    {
        rc = NGX_AGAIN;
    }

    ngx_registry_json_free(&doc);

    return rc;
}


static void
ngx_registry_eureka_roster_sweep(ngx_registry_eureka_roster_t *roster,
    int64_t now)
{
    ngx_queue_t                     *q, *next;
    ngx_registry_eureka_instance_t  *in;

    roster->changed |= (roster->empty != (roster->listed == 0));
    roster->empty = (roster->listed == 0);

    if (roster->empty) {
        return;
    }

    /* a clock that was set back leaves heartbeats in the future */

    if (now) {
        roster->latest = ngx_min(roster->latest,
                                 now + NGX_REGISTRY_EUREKA_SECOND);
    }

    for (q = ngx_queue_head(&roster->queue); q != &roster->queue; q = next) {
        next = ngx_queue_next(q);
        in = ngx_registry_eureka_instance_at(q);

        if (in->listing == roster->listing) {
            in->known = ngx_max(in->known, roster->latest);

        } else {
            ngx_registry_eureka_roster_remove(roster, in);
        }
    }
}


/* the code only counts each status, as in "DOWN_1_UP_7_" */

static ngx_uint_t
ngx_registry_eureka_roster_agrees(ngx_registry_eureka_roster_t *roster,
    ngx_registry_json_t *code)
{
    size_t        len;
    ngx_uint_t    i, counts[NGX_REGISTRY_EUREKA_STATUSES];
    ngx_queue_t  *q;
    char          own[NGX_REGISTRY_EUREKA_STATUSES * (16 + NGX_INT64_LEN)];

    ngx_registry_eureka_instance_t  *in;

    ngx_memzero(counts, sizeof(counts));

    ngx_registry_queue_each(q, &roster->queue) {
        in = ngx_registry_eureka_instance_at(q);
        counts[in->facts.status]++;
    }

    own[0] = '\0';

    for (i = 0, len = 0; i < NGX_REGISTRY_EUREKA_STATUSES; i++) {
        if (counts[i]) {
            len += snprintf(own + len, sizeof(own) - len, "%s_%lu_",
                            ngx_registry_eureka_statuses[i],
                            (unsigned long) counts[i]);
        }
    }

    return code && ngx_registry_json_is(code, own);
}


ngx_uint_t
ngx_registry_eureka_roster_suspects(ngx_registry_eureka_roster_t *roster,
    int64_t now, ngx_registry_eureka_instance_t **suspects)
{
    int64_t                          due;
    ngx_uint_t                       i, n;
    ngx_queue_t                     *q;
    ngx_registry_eureka_instance_t  *in;

    if (roster->empty) {
        return 0;
    }

    n = 0;

    ngx_registry_queue_each(q, &roster->queue) {
        in = ngx_registry_eureka_instance_at(q);
        due = ngx_registry_eureka_roster_due(in);

        if (!ngx_registry_eureka_is_up(in) || in->facts.lease.deadline == 0
            || due >= now)
        {
            continue;
        }

        for (i = n; i && ngx_registry_eureka_roster_due(suspects[i - 1]) > due;
             i--)
        {
            if (i < NGX_REGISTRY_EUREKA_LOOKUPS) {
                suspects[i] = suspects[i - 1];
            }
        }

        if (i < NGX_REGISTRY_EUREKA_LOOKUPS) {
            suspects[i] = in;
            n += (n < NGX_REGISTRY_EUREKA_LOOKUPS);
        }
    }

    for (i = 0; i < n; i++) {
        suspects[i]->asked = now;
    }

    return n;
}


/* one that stays silent is asked about three times for each of its beats */

static int64_t
ngx_registry_eureka_roster_due(ngx_registry_eureka_instance_t *in)
{
    int64_t  again;

    again = ngx_max(in->known, in->asked) + in->facts.lease.interval / 3;

    return ngx_max(in->facts.lease.deadline, again);
}


void
ngx_registry_eureka_roster_found(ngx_registry_eureka_instance_t *in,
    ngx_str_t *text, int64_t now)
{
    ngx_registry_json_doc_t      doc;
    ngx_registry_eureka_lease_t  lease;

    if (ngx_registry_json_parse(&doc, text) != NGX_OK) {
        return;
    }

    ngx_registry_eureka_read_lease(ngx_registry_json_get(doc.root, "instance"),
                                   &lease);
    ngx_registry_json_free(&doc);

    if (lease.deadline) {
        ngx_registry_eureka_roster_renew(in, &lease);
        in->known = ngx_max(in->known, now);
    }
}


/*
 * Silence may be the fault of the network or of the server.  It is taken for
 * death only if another instance of the application, one that is up, has been
 * heard a whole lease later.  So the one heard last never expires.
 */

void
ngx_registry_eureka_roster_judge(ngx_registry_eureka_roster_t *roster)
{
    ngx_uint_t                       expired;
    ngx_queue_t                     *q;
    ngx_registry_eureka_lease_t     *lease;
    ngx_registry_eureka_instance_t  *in;

    if (roster->empty) {
        return;
    }

    ngx_registry_eureka_roster_count(roster);

    ngx_registry_queue_each(q, &roster->queue) {
        in = ngx_registry_eureka_instance_at(q);
        lease = &in->facts.lease;

        expired = ngx_registry_eureka_is_up(in) && lease->deadline
                  && lease->deadline < in->known
                  && lease->heard + lease->duration < in->app->heard;

        /* most go at once when the first is heard again after an outage */

        in->app->expired += (expired && in->served);

        roster->doubtful |= (in->app->expired * 2 > in->app->served);
        roster->changed |= (in->item.expired != expired);

        in->item.expired = expired;
        in->served = (ngx_registry_eureka_is_up(in) && !expired);
        in->reborn = 0;
    }
}


/*
 * A server that has restarted unseen, as behind a balancer, lacks instances,
 * and has those that are back under new leases.  The whole registry may be
 * nearly complete, and yet lack all of one application.  Or it has only a
 * newcomer, such as the server itself.
 */

static void
ngx_registry_eureka_roster_count(ngx_registry_eureka_roster_t *roster)
{
    ngx_uint_t                       served, reborn, believable;
    ngx_queue_t                     *q;
    ngx_registry_eureka_app_t       *app;
    ngx_registry_eureka_instance_t  *in;

    roster->judgement++;

    served = 0;
    reborn = 0;

    ngx_registry_queue_each(q, &roster->queue) {
        in = ngx_registry_eureka_instance_at(q);
        app = in->app;

        if (app->judgement != roster->judgement) {
            app->judgement = roster->judgement;
            app->heard = 0;
            app->served = 0;
            app->expired = 0;
        }

        if (ngx_registry_eureka_is_up(in)) {
            app->heard = ngx_max(app->heard, in->facts.lease.heard);
        }

        app->served += in->served;
        served += in->served;
        reborn += in->reborn;
    }

    believable = (roster->path->data[0] == '/') ? 0 : served;

    roster->doubtful |= (reborn == served && (reborn || roster->vanished)
                         && roster->lost > believable);
    roster->lost = 0;
    roster->vanished = 0;
}
