
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_HTTP_REGISTRY_STATUS_H_INCLUDED_
#define _NGX_HTTP_REGISTRY_STATUS_H_INCLUDED_


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

#include <status/ngx_registry_report.h>


typedef struct {
    ngx_str_t                     name;
    ngx_str_t                     type;
    ngx_registry_report_step_pt   write;
    const char                   *policy;      /* of a page, else NULL */
    unsigned                      rows:1;
    unsigned                      probe:1;     /* 503 unless all is ready */
} ngx_http_registry_format_t;


typedef struct {
    ngx_registry_report_t         report;
    ngx_http_registry_format_t   *format;
    ngx_http_request_t           *request;
    ngx_event_t                   resume;
    ngx_buf_t                     buf;         /* lends out the report's text */
} ngx_http_registry_status_ctx_t;


/* runs the report and finalizes the request; returns as a content handler */
ngx_int_t ngx_http_registry_status_send(ngx_http_registry_status_ctx_t *ctx);

/* the handler of the request pool's cleanup */
void ngx_http_registry_status_cleanup(void *data);


extern ngx_module_t  ngx_http_registry_status_module;


#endif /* _NGX_HTTP_REGISTRY_STATUS_H_INCLUDED_ */
