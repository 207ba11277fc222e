
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_NACOS_LOGIN_H_INCLUDED_
#define _NGX_REGISTRY_NACOS_LOGIN_H_INCLUDED_


#include <types/nacos/ngx_registry_nacos_route.h>


/* keeps an access token, which both protocols get over HTTP */


#define ngx_registry_nacos_denies(code)  ((code) == 401 || (code) == 403)


typedef void (*ngx_registry_nacos_login_pt)(ngx_registry_link_t *link);


typedef struct {
    ngx_registry_link_t          *link;
    ngx_registry_nacos_login_pt   handler;    /* after each login */
    ngx_registry_curl_t           client;     /* has room for a ping too */
    ngx_registry_nacos_call_t     call;
    ngx_registry_buf_t            token;
    ngx_event_t                   renewal;
} ngx_registry_nacos_login_t;


/* with no "user" it calls the handler at once; a failure is the link's */
void ngx_registry_nacos_login_open(ngx_registry_nacos_login_t *login,
    ngx_registry_link_t *link, ngx_registry_nacos_login_pt handler);

/* logs in again, unless that is under way */
void ngx_registry_nacos_login_renew(ngx_registry_nacos_login_t *login);

void ngx_registry_nacos_login_close(ngx_registry_nacos_login_t *login);

/* the user's or the file's; it is empty if there is neither */
ngx_str_t ngx_registry_nacos_token(ngx_registry_nacos_login_t *login);


#endif /* _NGX_REGISTRY_NACOS_LOGIN_H_INCLUDED_ */
