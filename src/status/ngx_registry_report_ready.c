
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <status/ngx_registry_report.h>


ngx_int_t
ngx_registry_report_ready(ngx_registry_report_t *rp)
{
    if (!rp->ready) {
        ngx_registry_report_literal(rp, "not ");
    }

    ngx_registry_report_literal(rp, "ready\n");

    return NGX_DONE;
}
