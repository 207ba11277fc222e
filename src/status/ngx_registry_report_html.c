
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <status/ngx_registry_report.h>

/* util/embed-dashboard makes it of the files in "dashboard" */
#include <ngx_registry_dashboard.h>


const char  ngx_registry_report_html_policy[] =
    "default-src 'none'; "
    "script-src" NGX_REGISTRY_DASHBOARD_SCRIPT "; "
    "style-src" NGX_REGISTRY_DASHBOARD_STYLE "; "
    "connect-src 'self'; "
    "img-src data:; "
    "base-uri 'none'; "
    "form-action 'none'; "
    "frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";


/* the page holds no data: its script asks for the JSON */

ngx_int_t
ngx_registry_report_html(ngx_registry_report_t *rp)
{
    (void) ngx_registry_buf_append(&rp->out, ngx_registry_dashboard,
                                   sizeof(ngx_registry_dashboard));

    return NGX_DONE;
}
