
/*
 * Copyright (C) The ngx_registry_module authors
 */


#ifndef _NGX_REGISTRY_RETRY_H_INCLUDED_
#define _NGX_REGISTRY_RETRY_H_INCLUDED_


#include <table/ngx_registry_table.h>


/* what is tried again and again: a link, a feed, a session of "announce" */


#define NGX_REGISTRY_TICK  100


typedef enum {
    NGX_REGISTRY_IDLE = 0,       /* waiting for the next attempt */
    NGX_REGISTRY_OPENING,
    NGX_REGISTRY_OPEN,
    NGX_REGISTRY_FAILED          /* the type has yet to be told to let go */
} ngx_registry_phase_e;


/* the last error of it */

typedef struct {
    size_t                     len;
    u_char                     text[NGX_REGISTRY_NOTE_LEN];
} ngx_registry_error_t;


/* which error was last logged, and when */

typedef struct {
    uint64_t                   kind;
    ngx_msec_t                 time;
} ngx_registry_logged_t;


void ngx_registry_error_set(ngx_registry_error_t *error, const char *fmt,
    va_list args);

/* whether the error is news, or was last logged long ago */
ngx_uint_t ngx_registry_error_due(ngx_registry_logged_t *logged, u_char *text,
    size_t len);

/* the pause after so many failures in a row, with jitter */
ngx_msec_t ngx_registry_backoff(ngx_registry_t *registry, ngx_uint_t failures);

/* at which level entering that state is logged */
ngx_uint_t ngx_registry_state_level(ngx_registry_state_e state);

/* the index of the server that the note names, or else of the first */
ngx_uint_t ngx_registry_last_server(ngx_registry_t *registry,
    ngx_registry_note_t *note);


#endif /* _NGX_REGISTRY_RETRY_H_INCLUDED_ */
