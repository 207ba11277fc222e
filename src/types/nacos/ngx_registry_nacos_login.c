
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/nacos/ngx_registry_nacos_login.h>


#define NGX_REGISTRY_NACOS_MAX_TOKEN  16384

/* in seconds */
#define NGX_REGISTRY_NACOS_TOKEN_TTL  18000
#define NGX_REGISTRY_NACOS_MAX_TTL    86400


static void ngx_registry_nacos_login_due(ngx_event_t *ev);
static void ngx_registry_nacos_send_login(ngx_registry_nacos_login_t *login);
static void ngx_registry_nacos_logged_in(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static ngx_int_t ngx_registry_nacos_keep_token(
    ngx_registry_nacos_login_t *login, ngx_str_t *body);


void
ngx_registry_nacos_login_open(ngx_registry_nacos_login_t *login,
    ngx_registry_link_t *link, ngx_registry_nacos_login_pt handler)
{
    ngx_memzero(login, sizeof(ngx_registry_nacos_login_t));

    login->link = link;
    login->handler = handler;

    ngx_registry_curl_init(&login->client, &link->origin, 2);
    ngx_registry_buf_init(&login->token, NGX_REGISTRY_NACOS_MAX_TOKEN);
    ngx_registry_timer_init(&login->renewal, ngx_registry_nacos_login_due,
                            login, link->log);

    if (link->registry->user.len) {
        ngx_registry_nacos_login_renew(login);

    } else {
        handler(link);
    }
}


void
ngx_registry_nacos_login_close(ngx_registry_nacos_login_t *login)
{
    ngx_registry_timer_stop(&login->renewal);
    ngx_registry_curl_close(&login->client);
    ngx_registry_buf_free(&login->token);
}


static void
ngx_registry_nacos_login_due(ngx_event_t *ev)
{
    ngx_registry_nacos_login_renew(ev->data);
}


void
ngx_registry_nacos_login_renew(ngx_registry_nacos_login_t *login)
{
    if (!ngx_registry_curl_busy(&login->call.request)) {
        ngx_registry_nacos_route_begin(&login->call, login->call.route, 0);
        ngx_registry_nacos_send_login(login);
    }
}


static void
ngx_registry_nacos_send_login(ngx_registry_nacos_login_t *login)
{
    ngx_registry_link_t  *link = login->link;

    ngx_registry_buf_t           uri, form;
    ngx_registry_curl_options_t  options;

    ngx_registry_buf_init(&form, NGX_REGISTRY_MAX_VALUE);
    ngx_registry_buf_literal(&form, "username=");
    ngx_registry_curl_escape(&form, &link->registry->user);
    ngx_registry_buf_literal(&form, "&password=");
    ngx_registry_curl_escape(&form, ngx_registry_link_secret(link,
                                                   &link->registry->password));

    if (form.failed) {
        ngx_registry_link_failed(link, "cannot log in: out of memory");
        ngx_registry_buf_free(&form);
        return;
    }

    ngx_registry_rest_options(&options, link, ngx_registry_nacos_logged_in,
                              login);

    options.method = "POST";
    options.headers[0].start = "Content-Type: "
                               "application/x-www-form-urlencoded";
    options.body.data = form.data;
    options.body.len = form.len;

    ngx_registry_nacos_route_uri(link, login->call.route, &uri,
                                 ngx_registry_nacos_is_v3(login->call.route)
                                 ? "/v3/auth/user/login" : "/v1/auth/login");
    ngx_registry_rest_start(&login->client, &login->call.request, &options,
                            &uri);

    ngx_registry_buf_free(&form);
}


static void
ngx_registry_nacos_logged_in(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_nacos_login_t  *login = r->data;

    ngx_registry_link_t  *link;

    link = login->link;

    if (ngx_registry_nacos_route_next(link, &login->call, reply)) {
        ngx_registry_nacos_send_login(login);
        return;
    }

    /*
     * The body is not quoted: it may repeat the password in any encoding.
     * Nacos 3 answers a wrong password with 500.
     */

    if (ngx_registry_nacos_denies(reply->status) || reply->status == 500) {
        ngx_registry_link_failed(link, "cannot log in as \"%V\": HTTP %ui; the "
                                 "user or the password may be wrong",
                                 &link->registry->user, reply->status);
        return;
    }

    if (reply->error || reply->status != 200) {
        ngx_registry_link_failed(link, "cannot log in as \"%V\": %s",
                                 &link->registry->user, reply->cause);
        return;
    }

    if (ngx_registry_nacos_keep_token(login, &reply->body) != NGX_OK) {
        ngx_registry_link_failed(link, "cannot log in as \"%V\": the reply "
                                 "has no usable token", &link->registry->user);
        return;
    }

    login->handler(link);
}


static ngx_int_t
ngx_registry_nacos_keep_token(ngx_registry_nacos_login_t *login,
    ngx_str_t *body)
{
    int64_t                  ttl;
    ngx_str_t                token;
    ngx_registry_json_doc_t  doc;

    if (ngx_registry_json_parse(&doc, body) != NGX_OK) {
        return NGX_ERROR;
    }

    token = ngx_registry_rest_text(doc.root, "accessToken");
    ttl = NGX_REGISTRY_NACOS_TOKEN_TTL;

    (void) ngx_registry_json_integer(ngx_registry_json_get(doc.root,
                                                           "tokenTtl"),
                                     &ttl);

    ngx_registry_buf_reset(&login->token);
    ngx_registry_buf_append(&login->token, token.data, token.len);
    ngx_registry_json_free(&doc);

    if (login->token.len == 0) {
        return NGX_ERROR;
    }

    ttl = ngx_max(ngx_min(ttl, NGX_REGISTRY_NACOS_MAX_TTL), 1);

    ngx_registry_timer_set(&login->renewal, (ngx_msec_t) ttl * 1000 / 2);

    return NGX_OK;
}


ngx_str_t
ngx_registry_nacos_token(ngx_registry_nacos_login_t *login)
{
    ngx_str_t        token;
    ngx_registry_t  *registry;

    registry = login->link->registry;

    if (registry->user.len == 0) {
        return *ngx_registry_link_secret(login->link, &registry->token);
    }

    token.data = login->token.data;
    token.len = login->token.len;

    return token;
}
