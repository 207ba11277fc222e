
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <upstream/ngx_registry_peer.h>


static ngx_int_t ngx_registry_variable_read_meta(ngx_registry_request_t *rq);
static ngx_registry_row_t *ngx_registry_variable_newer(
    ngx_registry_worker_member_t *member);
static ngx_uint_t ngx_registry_variable_names(ngx_str_t *variable,
    ngx_str_t *name);
static ngx_int_t ngx_registry_variable_set(ngx_registry_request_t *rq,
    ngx_variable_value_t *v, ngx_str_t *text, size_t size, ngx_uint_t redact);


ngx_int_t
ngx_registry_variable(ngx_registry_request_t *rq, ngx_variable_value_t *v,
    ngx_registry_variable_e which)
{
    ngx_str_t  text;

    if (rq == NULL || rq->member == NULL) {
        v->not_found = 1;
        return NGX_OK;
    }

    if (which == NGX_REGISTRY_VAR_HOST) {
        text = ngx_registry_row_host(rq->member->row);
        return ngx_registry_variable_set(rq, v, &text, text.len, 0);
    }

    text = ngx_registry_row_key(rq->member->row);

    return ngx_registry_variable_set(rq, v, &text, 4 * text.len + 4, 1);
}


ngx_int_t
ngx_registry_variable_meta(ngx_registry_request_t *rq, ngx_variable_value_t *v,
    ngx_str_t *name)
{
    ngx_str_t  wanted, rest, key, value;

    v->not_found = 1;

    if (rq == NULL || rq->member == NULL) {
        return NGX_OK;
    }

    wanted.len = name->len - (sizeof(NGX_REGISTRY_META_PREFIX) - 1);
    wanted.data = name->data + sizeof(NGX_REGISTRY_META_PREFIX) - 1;

    if (ngx_registry_variable_read_meta(rq) != NGX_OK) {
        return NGX_ERROR;
    }

    rest = rq->meta;

    while (ngx_registry_meta_next(&rest, &key, &value) == NGX_OK) {

        if (ngx_registry_variable_names(&wanted, &key)) {
            return ngx_registry_variable_set(rq, v, &value, value.len, 0);
        }
    }

    return NGX_OK;
}


/*
 * "set" and "rewrite" evaluate a variable once to size a buffer and once to
 * fill it.  So a request keeps its copy for a turn of the event loop.
 */

static ngx_int_t
ngx_registry_variable_read_meta(ngx_registry_request_t *rq)
{
    u_char              *copy;
    ngx_str_t            meta;
    ngx_registry_row_t  *newer;

    if (rq->meta_attempt == rq->attempts && rq->meta_turn == ngx_current_msec) {
        return NGX_OK;
    }

    newer = ngx_registry_variable_newer(rq->member);
    meta = ngx_registry_row_meta(newer ? newer : rq->member->row);

    copy = ngx_pstrdup(rq->pool, &meta);

    ngx_free(newer);

    if (copy == NULL) {
        return NGX_ERROR;
    }

    rq->meta.data = copy;
    rq->meta.len = meta.len;
    rq->meta_attempt = rq->attempts;
    rq->meta_turn = ngx_current_msec;

    return NGX_OK;
}


/* a change of metadata alone is not announced to workers */

static ngx_registry_row_t *
ngx_registry_variable_newer(ngx_registry_worker_member_t *member)
{
    ngx_str_t            key, newer_key;
    ngx_registry_row_t  *row;

    if (member->retired) {
        return NULL;
    }

    row = ngx_registry_reader_peek(&member->cursor->reader, member->slot);
    if (row == NULL) {
        return NULL;
    }

    key = ngx_registry_row_key(member->row);
    newer_key = ngx_registry_row_key(row);

    if (ngx_registry_str_eq(&key, &newer_key)
        && !ngx_registry_row_reroutes(row, member->row,
                             member->cursor->reader.watch->policy.subset_keys))
    {
        return row;
    }

    ngx_free(row);

    return NULL;
}


/* nginx gives the variable's name in lower case */

static ngx_uint_t
ngx_registry_variable_names(ngx_str_t *variable, ngx_str_t *name)
{
    u_char  ch;
    size_t  i;

    if (variable->len != name->len) {
        return 0;
    }

    for (i = 0; i < name->len; i++) {
        ch = ngx_tolower(name->data[i]);

        if ((ch < 'a' || ch > 'z') && (ch < '0' || ch > '9')) {
            ch = '_';
        }

        if (ch != variable->data[i]) {
            return 0;
        }
    }

    return 1;
}


/* a copy, as a retry lets go of the member; only keys are not yet clean */

static ngx_int_t
ngx_registry_variable_set(ngx_registry_request_t *rq, ngx_variable_value_t *v,
    ngx_str_t *text, size_t size, ngx_uint_t redact)
{
    u_char  *end;

    v->data = ngx_pnalloc(rq->pool, size);
    if (v->data == NULL) {
        return NGX_ERROR;
    }

    end = redact ? ngx_registry_text_redact(v->data, size, text)
                 : ngx_cpymem(v->data, text->data, text->len);

    v->len = end - v->data;
    v->valid = 1;
    v->no_cacheable = 1;
    v->not_found = 0;

    return NGX_OK;
}
