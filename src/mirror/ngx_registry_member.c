
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <mirror/ngx_registry_mirror.h>
#include <mirror/ngx_registry_rules.h>


/* each of a record's addresses repeats its key and metadata */
#define NGX_REGISTRY_MAX_ENTRY   (32 * 1024 * 1024)

/* those copies may come to so many times the size of the entry */
#define NGX_REGISTRY_MAX_COPIES  32


typedef struct {
    ngx_registry_mirror_t   *mirror;
    ngx_registry_item_t     *item;
    ngx_uint_t               flags;
    ngx_str_t                key;
    size_t                   meta_room;
    size_t                   max_copies;

    ngx_registry_member_t  **last;
    uint32_t                 count;
    size_t                   size;
    size_t                   copies;
} ngx_registry_members_ctx_t;


static ngx_int_t ngx_registry_members_read(ngx_registry_members_ctx_t *ctx,
    ngx_registry_member_t **list);
static void ngx_registry_members_begin(ngx_registry_members_ctx_t *ctx,
    ngx_registry_member_t **list);
static ngx_int_t ngx_registry_members_add(void *data,
    ngx_registry_endpoint_t *ep);


ngx_int_t
ngx_registry_members_parse(ngx_registry_mirror_t *mirror,
    ngx_registry_item_t *item, ngx_uint_t flags, ngx_registry_member_t **list)
{
    ngx_int_t                    rc;
    ngx_registry_row_t          *row;
    ngx_registry_endpoint_t      ep;
    ngx_registry_members_ctx_t   ctx;
    u_char                       key[NGX_REGISTRY_MAX_KEY];

    if (mirror->policy->rules) {
        row = ngx_registry_rules_row(item);
        *list = row ? ngx_registry_member_new(mirror, row) : NULL;

        return *list ? NGX_OK : NGX_ERROR;
    }

    ctx.mirror = mirror;
    ctx.item = item;
    ctx.flags = flags;
    ctx.key = item->key;
    ctx.meta_room = NGX_REGISTRY_MAX_META;
    ctx.max_copies = NGX_REGISTRY_MAX_COPIES
                     * (item->key.len + item->value.len);

    if (!item->too_large && !item->unreadable && !item->unresolved) {
        rc = ngx_registry_members_read(&ctx, list);

        if (rc != NGX_DECLINED) {
            return rc;
        }

        (void) ngx_registry_abridge_key(mirror->policy, &ctx.key, key);

        ctx.meta_room = ngx_min(ctx.max_copies / ctx.count,
                                NGX_REGISTRY_MAX_META);
        ctx.max_copies *= 2;

        rc = ngx_registry_members_read(&ctx, list);

        if (rc == NGX_OK) {
            mirror->hooks->report(mirror, (*list)->row, NGX_REGISTRY_ABRIDGED);
        }

        if (rc != NGX_DECLINED) {
            return rc;
        }

        ctx.key = item->key;
    }

    ngx_memzero(&ep, sizeof(ngx_registry_endpoint_t));

    ep.reason = item->unresolved ? NGX_REGISTRY_UNRESOLVABLE
                : item->unreadable ? NGX_REGISTRY_BAD_VALUE
                : NGX_REGISTRY_TOO_LARGE;
    ep.port = -1;

    ngx_registry_members_begin(&ctx, list);

    return ngx_registry_members_add(&ctx, &ep);
}


/* returns NGX_DECLINED, having only counted them, if they take too much */

static ngx_int_t
ngx_registry_members_read(ngx_registry_members_ctx_t *ctx,
    ngx_registry_member_t **list)
{
    ngx_int_t  rc;

    ngx_registry_members_begin(ctx, list);

    rc = ngx_registry_record_parse(&ctx->mirror->policy->record,
                                   &ctx->item->key, &ctx->item->value,
                                   ngx_registry_members_add, ctx);

    if (rc == NGX_OK && ctx->last) {
        return NGX_OK;
    }

    ngx_registry_members_free(*list);
    *list = NULL;

    return (rc == NGX_OK) ? NGX_DECLINED : NGX_ERROR;
}


static void
ngx_registry_members_begin(ngx_registry_members_ctx_t *ctx,
    ngx_registry_member_t **list)
{
    *list = NULL;

    ctx->last = list;
    ctx->count = 0;
    ctx->size = 0;
    ctx->copies = 0;
}


static ngx_int_t
ngx_registry_members_add(void *data, ngx_registry_endpoint_t *ep)
{
    ngx_registry_members_ctx_t *ctx = data;

    ngx_str_t               meta;
    ngx_registry_row_t      head, *row;
    ngx_registry_member_t  *member;
    u_char                  buf[NGX_REGISTRY_MAX_META];

    if (ctx->copies > ctx->max_copies || ctx->size > NGX_REGISTRY_MAX_ENTRY) {
        ctx->last = NULL;
        ctx->count++;
        return NGX_OK;
    }

    meta = ep->meta;

    if (meta.len > ctx->meta_room) {
        ngx_registry_abridge_meta(ctx->mirror->policy, &meta, ctx->meta_room,
                                  buf);
    }

    ngx_memzero(&head, sizeof(ngx_registry_row_t));

    head.heartbeat = ep->heartbeat;
    head.created = ctx->item->created;
    head.index = ctx->count++;
    head.weight = (uint32_t) ep->weight;
    head.max_fails = (int32_t) ngx_min(ep->max_fails, INT32_MAX);
    head.max_conns = (int32_t) ngx_min(ep->max_conns, INT32_MAX);
    head.fail_timeout = (int32_t) ngx_min(ep->fail_timeout, INT32_MAX);
    head.port = (int32_t) ep->port;
    head.fault = (u_char) ep->reason;
    head.state = (u_char) ep->state;
    head.named = (ep->reason == NGX_REGISTRY_ADMITTED && ep->ip.version == 0);
    head.ephemeral = ctx->item->ephemeral;
    head.leased = (ctx->item->ephemeral || ctx->item->beating);
    head.expired = ctx->item->expired;
    head.sibling = (ctx->flags & NGX_REGISTRY_SIBLING) != 0;

    row = ngx_registry_row_create(&head, &ep->ip, ep->ip.version ? 1 : 0,
                                  &ctx->key, &ep->host, &meta);
    if (row == NULL) {
        return NGX_ERROR;
    }

    member = ngx_registry_member_new(ctx->mirror, row);
    if (member == NULL) {
        return NGX_ERROR;
    }

    *ctx->last = member;
    ctx->last = &member->next;
    ctx->size += ngx_registry_row_size(row);
    ctx->copies += row->key_len + row->meta_len;

    return NGX_OK;
}


/* takes the row, also when it fails */

ngx_registry_member_t *
ngx_registry_member_new(ngx_registry_mirror_t *mirror,
    ngx_registry_row_t *row)
{
    ngx_str_t               key, service;
    ngx_registry_member_t  *member;

    member = calloc(1, sizeof(ngx_registry_member_t));
    if (member == NULL) {
        ngx_free(row);
        return NULL;
    }

    row->service_start = 0;
    row->service_len = 0;

    if (mirror->policy->select) {
        key = ngx_registry_row_key(row);
        service = ngx_registry_path_service(&mirror->policy->path, &key);

        row->service_start = (uint16_t) (service.data - key.data);
        row->service_len = (uint16_t) service.len;
    }

    member->row = row;
    member->slot = -1;
    member->founder = !mirror->listed;

    ngx_queue_init(&member->queue);

    return member;
}


void
ngx_registry_member_move(ngx_registry_member_t *member, ngx_queue_t *to)
{
    if (!ngx_queue_empty(&member->queue)) {
        ngx_queue_remove(&member->queue);
        ngx_queue_init(&member->queue);
    }

    if (to) {
        ngx_queue_insert_tail(to, &member->queue);
    }
}


void
ngx_registry_member_retire(ngx_registry_mirror_t *mirror,
    ngx_registry_member_t *member)
{
    ngx_registry_group_leave(mirror, member);
    ngx_registry_name_detach(mirror, member);
    ngx_registry_health_retire(mirror, member);

    if (mirror->leader == member) {
        mirror->leader = NULL;
    }

    mirror->nephemeral -= member->counted;
    mirror->nmembers--;

    if (member->told && member->told_reason == NGX_REGISTRY_ADMITTED) {
        mirror->hooks->report(mirror, member->row, NGX_REGISTRY_LEFT);
    }

    ngx_registry_member_move(member, &mirror->gone);
}


void
ngx_registry_member_free(ngx_registry_member_t *member)
{
    ngx_registry_member_move(member, NULL);
    ngx_registry_health_free(member);

    ngx_free(member->row);
    ngx_free(member);
}


void
ngx_registry_members_free(ngx_registry_member_t *list)
{
    ngx_registry_member_t  *next;

    for ( /* void */ ; list; list = next) {
        next = list->next;
        ngx_registry_member_free(list);
    }
}
