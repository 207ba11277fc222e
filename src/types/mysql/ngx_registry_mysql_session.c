
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <types/mysql/ngx_registry_mysql_session.h>

#include <errmsg.h>

#if !(NGX_REGISTRY_HAVE_RESTRICTED_AUTH)
#include <mysql/client_plugin.h>
#endif


/* a longer value is fetched by itself */
#define NGX_REGISTRY_MYSQL_CELL  512

/* not "dialog", which reads the terminal, nor a password in the clear */
#define NGX_REGISTRY_MYSQL_AUTH                                               \
    "mysql_native_password,caching_sha2_password,sha256_password,"            \
    "client_ed25519,parsec"


typedef struct {
    unsigned long  length;
    my_bool        null;
    char           text[NGX_REGISTRY_MYSQL_CELL];
} ngx_registry_mysql_cell_t;


static int ngx_registry_mysql_options(ngx_registry_mysql_session_t *s);
static ngx_int_t ngx_registry_mysql_prepare(ngx_registry_mysql_session_t *s);
static ngx_int_t ngx_registry_mysql_run(ngx_registry_mysql_session_t *s);
static ngx_int_t ngx_registry_mysql_names(ngx_registry_mysql_session_t *s);
static ngx_int_t ngx_registry_mysql_rows(ngx_registry_mysql_session_t *s);
static ngx_int_t ngx_registry_mysql_cell(ngx_registry_mysql_session_t *s,
    ngx_registry_mysql_cell_t *cell, ngx_uint_t column);
static void ngx_registry_mysql_forget(ngx_registry_mysql_session_t *s);


#if (NGX_REGISTRY_HAVE_RESTRICTED_AUTH)

ngx_int_t
ngx_registry_mysql_library_init(void)
{
    return (mysql_library_init(0, NULL, NULL) == 0) ? NGX_OK : NGX_ERROR;
}

#else

static int
ngx_registry_mysql_refuse(MYSQL_PLUGIN_VIO *vio, MYSQL *mysql)
{
    mysql->net.last_errno = CR_AUTH_PLUGIN_CANNOT_LOAD;

    ngx_cpystrn((u_char *) mysql->net.last_error,
                (u_char *) "the server's authentication plugin is not allowed",
                sizeof(mysql->net.last_error));

    return CR_ERROR;
}


/*
 * Before 3.3, the library loads any plugin that the server names, unless it
 * has one of that name.  So the unwanted names are taken first.
 */

ngx_int_t
ngx_registry_mysql_library_init(void)
{
    MYSQL       *m;
    ngx_uint_t   i;

    static ngx_uint_t   taken;
    static const char  *names[] = { "dialog", "mysql_clear_password" };

    static struct st_mysql_client_plugin_AUTHENTICATION  plugins[2];

    m = (mysql_library_init(0, NULL, NULL) == 0) ? mysql_init(NULL) : NULL;
    if (m == NULL) {
        return NGX_ERROR;
    }

    for (i = taken; i < 2; i++) {
        plugins[i].type = MYSQL_CLIENT_AUTHENTICATION_PLUGIN;
        plugins[i].interface_version =
                           MYSQL_CLIENT_AUTHENTICATION_PLUGIN_INTERFACE_VERSION;
        plugins[i].name = names[i];
        plugins[i].authenticate_user = ngx_registry_mysql_refuse;

        if (mysql_client_register_plugin(m, (void *) &plugins[i]) == NULL) {
            break;
        }
    }

    taken = i;

    mysql_close(m);

    return (taken == 2) ? NGX_OK : NGX_ERROR;
}

#endif


void
ngx_registry_mysql_session_open(ngx_registry_mysql_session_t *s)
{
    s->mysql = mysql_init(NULL);

    if (s->mysql == NULL || ngx_registry_mysql_options(s) != 0) {
        ngx_registry_sql_result_fail(&s->result, NULL,
                                     "the client library refused its options");
        return;
    }

    if (mysql_real_connect(s->mysql, (char *) s->server->host.data,
                           (char *) s->registry->user.data, s->password,
                           (char *) s->server->path.data + 1, s->server->port,
                           NULL, CLIENT_FOUND_ROWS)
        == NULL)
    {
        ngx_registry_sql_result_fail(&s->result, NULL, mysql_error(s->mysql));
        return;
    }

    /* unless it verifies, the library does without TLS if the server does */

    if (s->registry->ssl && mysql_get_ssl_cipher(s->mysql) == NULL) {
        ngx_registry_sql_result_fail(&s->result, NULL,
                                     "SSL is required, but the server does not "
                                     "support it");
        return;
    }

    /* where it is off by default, every poll would read one snapshot */

    if (mysql_autocommit(s->mysql, 1) != 0) {
        ngx_registry_sql_result_fail(&s->result, NULL, mysql_error(s->mysql));
    }
}


static int
ngx_registry_mysql_options(ngx_registry_mysql_session_t *s)
{
    MYSQL         *m;
    my_bool        ssl, verify;
    unsigned int   seconds, tcp, off;

    m = s->mysql;
    ssl = (s->registry->ssl != 0);
    verify = (ssl && s->registry->tls.verify);
    tcp = MYSQL_PROTOCOL_TCP;
    off = 0;

    /* the watcher gives up sooner: these only end a thread that it has left */

    seconds = ngx_min(s->registry->session_timeout / 1000, 3600) + 1;

    return mysql_options(m, MYSQL_OPT_PROTOCOL, &tcp)
           || mysql_options(m, MYSQL_OPT_CONNECT_TIMEOUT, &seconds)
           || mysql_options(m, MYSQL_OPT_READ_TIMEOUT, &seconds)
           || mysql_options(m, MYSQL_OPT_WRITE_TIMEOUT, &seconds)
           || mysql_options(m, MYSQL_OPT_LOCAL_INFILE, &off)
           || mysql_options(m, MYSQL_SET_CHARSET_NAME, "utf8mb4")
#if (NGX_REGISTRY_HAVE_RESTRICTED_AUTH)
           || mysql_options(m, MARIADB_OPT_RESTRICTED_AUTH,
                            NGX_REGISTRY_MYSQL_AUTH)
#endif
           || mysql_options(m, MYSQL_OPT_SSL_ENFORCE, &ssl)
           || mysql_options(m, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verify)
           || mysql_options(m, MYSQL_OPT_SSL_CA, s->tls.authority.path)
           || mysql_options(m, MYSQL_OPT_SSL_CERT, s->tls.certificate.path)
           || mysql_options(m, MYSQL_OPT_SSL_KEY, s->tls.key.path);
}


void
ngx_registry_mysql_session_execute(ngx_registry_mysql_session_t *s)
{
    unsigned int  code;

    if (ngx_registry_mysql_prepare(s) == NGX_OK
        && ngx_registry_mysql_run(s) == NGX_OK
        && ngx_registry_mysql_names(s) == NGX_OK
        && ngx_registry_mysql_rows(s) == NGX_OK)
    {
        return;
    }

    code = s->statement ? mysql_stmt_errno(s->statement) : 0;

    /* the library's own errors all have the SQLSTATE of an unknown one */

    if (code) {
        ngx_registry_sql_result_fail(&s->result,
                               (code >= CR_MIN_ERROR && code <= CR_MAX_ERROR)
                               ? NULL : mysql_stmt_sqlstate(s->statement),
                               mysql_stmt_error(s->statement));

    } else if (s->result.error[0] == '\0') {
        ngx_registry_sql_result_fail(&s->result, NULL, "out of memory");
    }

    if (!s->result.fatal) {
        ngx_registry_mysql_forget(s);
    }
}


static ngx_int_t
ngx_registry_mysql_prepare(ngx_registry_mysql_session_t *s)
{
    const char  *text;

    text = (char *) s->request.data;

    if (s->prepared && ngx_strcmp(s->prepared, text) == 0) {
        return NGX_OK;
    }

    ngx_registry_mysql_forget(s);

    s->statement = mysql_stmt_init(s->mysql);

    if (s->statement == NULL
        || mysql_stmt_prepare(s->statement, text, ngx_strlen(text)) != 0)
    {
        return NGX_ERROR;
    }

    if (mysql_stmt_param_count(s->statement) != s->params) {
        ngx_registry_sql_result_fail(&s->result, "07001",
                                     "the statement has a \"?\" with no value");
        return NGX_ERROR;
    }

    s->prepared = strdup(text);

    return s->prepared ? NGX_OK : NGX_ERROR;
}


static ngx_int_t
ngx_registry_mysql_run(ngx_registry_mysql_session_t *s)
{
    int          failed;
    char        *text;
    ngx_uint_t   i;
    MYSQL_BIND  *binds;

    binds = calloc(s->params + 1, sizeof(MYSQL_BIND));
    if (binds == NULL) {
        return NGX_ERROR;
    }

    text = (char *) s->request.data;

    for (i = 0; i < s->params; i++) {
        text += ngx_strlen(text) + 1;

        binds[i].buffer_type = MYSQL_TYPE_STRING;
        binds[i].buffer = text;
        binds[i].buffer_length = ngx_strlen(text);
    }

    failed = (s->params && mysql_stmt_bind_param(s->statement, binds))
             || mysql_stmt_execute(s->statement);

    free(binds);

    if (failed) {
        return NGX_ERROR;
    }

    s->result.columns = mysql_stmt_field_count(s->statement);

    if (s->result.columns == 0) {
        s->result.matched = mysql_stmt_affected_rows(s->statement);
    }

    return ngx_registry_sql_result_check(&s->result);
}


static ngx_int_t
ngx_registry_mysql_names(ngx_registry_mysql_session_t *s)
{
    ngx_uint_t    i;
    MYSQL_FIELD  *fields;

    fields = mariadb_stmt_fetch_fields(s->statement);

    for (i = 0; i < s->result.columns; i++) {
        ngx_registry_sql_result_add(&s->result, fields[i].name,
                                    ngx_strlen(fields[i].name));
    }

    return ngx_registry_sql_result_check(&s->result);
}


static ngx_int_t
ngx_registry_mysql_rows(ngx_registry_mysql_session_t *s)
{
    int                        rc;
    ngx_uint_t                 i;
    MYSQL_BIND                 binds[NGX_REGISTRY_SQL_COLUMNS];
    ngx_registry_mysql_cell_t  cells[NGX_REGISTRY_SQL_COLUMNS];

    if (s->result.columns == 0) {
        return NGX_OK;
    }

    ngx_memzero(binds, sizeof(binds));

    for (i = 0; i < s->result.columns; i++) {
        binds[i].buffer_type = MYSQL_TYPE_STRING;
        binds[i].buffer = cells[i].text;
        binds[i].buffer_length = NGX_REGISTRY_MYSQL_CELL;
        binds[i].length = &cells[i].length;
        binds[i].is_null = &cells[i].null;
    }

    if (mysql_stmt_bind_result(s->statement, binds) != 0) {
        return NGX_ERROR;
    }

    for ( ;; ) {
        rc = mysql_stmt_fetch(s->statement);

        if (rc != 0 && rc != MYSQL_DATA_TRUNCATED) {
            return (rc == MYSQL_NO_DATA) ? NGX_OK : NGX_ERROR;
        }

        for (i = 0; i < s->result.columns; i++) {
            if (ngx_registry_mysql_cell(s, &cells[i], i) != NGX_OK) {
                return NGX_ERROR;
            }
        }
    }
}


static ngx_int_t
ngx_registry_mysql_cell(ngx_registry_mysql_session_t *s,
    ngx_registry_mysql_cell_t *cell, ngx_uint_t column)
{
    int         failed;
    size_t      len;
    MYSQL_BIND  bind;

    len = cell->null ? 0 : cell->length;

    if (len <= NGX_REGISTRY_MYSQL_CELL) {
        ngx_registry_sql_result_add(&s->result, cell->null ? NULL : cell->text,
                                    len);

        return ngx_registry_sql_result_check(&s->result);
    }

    ngx_memzero(&bind, sizeof(MYSQL_BIND));

    bind.buffer_type = MYSQL_TYPE_STRING;
    bind.buffer_length = len;

    bind.buffer = malloc(len);
    if (bind.buffer == NULL) {
        return NGX_ERROR;
    }

    failed = mysql_stmt_fetch_column(s->statement, &bind, column, 0);

    if (!failed) {
        ngx_registry_sql_result_add(&s->result, bind.buffer, len);
    }

    free(bind.buffer);

    return failed ? NGX_ERROR : ngx_registry_sql_result_check(&s->result);
}


static void
ngx_registry_mysql_forget(ngx_registry_mysql_session_t *s)
{
    if (s->statement) {
        (void) mysql_stmt_close(s->statement);
        s->statement = NULL;
    }

    free(s->prepared);
    s->prepared = NULL;
}


void
ngx_registry_mysql_session_close(ngx_registry_mysql_session_t *s)
{
    /* in this order, the rest of a result is not read first */

    mysql_close(s->mysql);
    s->mysql = NULL;

    ngx_registry_mysql_forget(s);
}
