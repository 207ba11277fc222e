
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_base64.h>
#include <types/eureka/ngx_registry_eureka.h>


#define NGX_REGISTRY_EUREKA_POLLING   8
#define NGX_REGISTRY_EUREKA_MAX_NAME  255

/*
 * An instance finds out at its next heartbeat, within 30 seconds, that a server
 * has lost it.  The listing that shows it again may take as long once more.
 */
#define NGX_REGISTRY_EUREKA_HOLD      90000


static ngx_int_t ngx_registry_eureka_init_conf(ngx_conf_t *cf,
    ngx_registry_t *registry);
static ngx_int_t ngx_registry_eureka_init_watch(ngx_log_t *log,
    ngx_registry_watch_t *watch);
static void ngx_registry_eureka_connect(ngx_registry_link_t *link);
static void ngx_registry_eureka_disconnect(ngx_registry_link_t *link);
static ngx_uint_t ngx_registry_eureka_waiting(ngx_registry_feed_t *feed);
static void ngx_registry_eureka_ping(ngx_registry_link_t *link);
static void ngx_registry_eureka_pinged(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply);
static ngx_int_t ngx_registry_eureka_credentials(ngx_registry_link_t *link,
    ngx_str_t *encoded);


static ngx_command_t  ngx_registry_eureka_commands[] = {

    { ngx_string("prefer_ip_address"),
      NGX_CONF_TAKE1,
      ngx_registry_text_slot,
      0,
      offsetof(ngx_registry_eureka_conf_t, prefer_ip),
      NULL },

      ngx_null_command
};


const ngx_registry_type_t  ngx_registry_eureka_type = {
    .name = ngx_string("eureka"),
    .flags = NGX_REGISTRY_HAS_SERVER|NGX_REGISTRY_HAS_POLL
             |NGX_REGISTRY_HAS_USER|NGX_REGISTRY_HAS_SSL
             |NGX_REGISTRY_HAS_EPHEMERAL|NGX_REGISTRY_HAS_SELECT
             |NGX_REGISTRY_HAS_ANNOUNCE,
    .schemes = ngx_registry_rest_schemes,
    .default_port = 80,
    .commands = ngx_registry_eureka_commands,
    .conf_size = sizeof(ngx_registry_eureka_conf_t),
    .link_size = sizeof(ngx_registry_eureka_t),
    .feed_size = sizeof(ngx_registry_eureka_feed_t),
    .init_conf = ngx_registry_eureka_init_conf,
    .init_watch = ngx_registry_eureka_init_watch,
    .connect = ngx_registry_eureka_connect,
    .subscribe = ngx_registry_eureka_subscribe,
    .waiting = ngx_registry_eureka_waiting,
    .ping = ngx_registry_eureka_ping,
    .disconnect = ngx_registry_eureka_disconnect,
    .publisher = &ngx_registry_eureka_publisher
};


static ngx_int_t
ngx_registry_eureka_init_conf(ngx_conf_t *cf, ngx_registry_t *registry)
{
    ngx_registry_eureka_conf_t  *conf = registry->type_conf;

    if (ngx_registry_text_is(&conf->prefer_ip, "off")) {
        conf->named = 1;
        ngx_str_set(&registry->identity[1], "hostName");

    } else if (conf->prefer_ip.len
               && !ngx_registry_text_is(&conf->prefer_ip, "on"))
    {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "invalid value \"%V\" in "
                                       "\"prefer_ip_address\" directive, it "
                                       "must be \"on\" or \"off\"",
                                       &conf->prefer_ip);
    }

    if (registry->user.len && ngx_strchr(registry->user.data, ':')) {
        return ngx_registry_conf_error(cf->log, &registry->place,
                                       "the \"user\" of registry \"%V\" has a "
                                       "\":\"; the password belongs in "
                                       "\"password_file\"", &registry->name);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_eureka_init_watch(ngx_log_t *log, ngx_registry_watch_t *watch)
{
    ngx_registry_policy_t  *policy;

    policy = &watch->policy;

    if (!watch->hold_given) {
        policy->hold = NGX_REGISTRY_EUREKA_HOLD;
    }

    if (!policy->select) {
        return ngx_registry_eureka_init_name(log, &watch->place, &policy->path);
    }

    if (ngx_strcmp(policy->path.data, "/") != 0) {
        return ngx_registry_conf_error(log, &watch->place,
                                       "\"select\" needs the path \"/\" on "
                                       "Eureka, not \"%V\"", &policy->path);
    }

    watch->upstream->caseless = 1;

    return NGX_OK;
}


ngx_int_t
ngx_registry_eureka_init_name(ngx_log_t *log, ngx_registry_place_t *place,
    ngx_str_t *name)
{
    if (name->len == 0 || name->len > NGX_REGISTRY_EUREKA_MAX_NAME
        || name->data[0] == '.' || ngx_strchr(name->data, '/'))
    {
        return ngx_registry_conf_error(log, place,
                                       "invalid application name \"%V\": it "
                                       "is like \"orders\", and only a watch "
                                       "with \"select\" takes \"/\"", name);
    }

    ngx_strlow(name->data, name->data, name->len);

    return NGX_OK;
}


static void
ngx_registry_eureka_connect(ngx_registry_link_t *link)
{
    ngx_registry_eureka_t  *eureka = link->data;

    ngx_registry_curl_init(&eureka->polling, &link->origin,
                           NGX_REGISTRY_EUREKA_POLLING);
    ngx_registry_curl_init(&eureka->pinging, &link->origin, 1);
    ngx_queue_init(&eureka->feeds);

    eureka->up = 0;

    ngx_registry_eureka_ping(link);
}


static void
ngx_registry_eureka_disconnect(ngx_registry_link_t *link)
{
    ngx_registry_eureka_t  *eureka = link->data;

    ngx_registry_curl_close(&eureka->pinging);
    ngx_registry_curl_close(&eureka->polling);

    while (!ngx_queue_empty(&eureka->feeds)) {
        ngx_registry_eureka_unsubscribe(
                            ngx_queue_data(ngx_queue_head(&eureka->feeds),
                                           ngx_registry_eureka_feed_t, queue));
    }
}


static ngx_uint_t
ngx_registry_eureka_waiting(ngx_registry_feed_t *feed)
{
    ngx_registry_eureka_feed_t  *f = feed->data;

    return ngx_registry_curl_waiting(&f->request);
}


static void
ngx_registry_eureka_ping(ngx_registry_link_t *link)
{
    ngx_registry_eureka_t  *eureka = link->data;

    if (!ngx_registry_curl_busy(&eureka->ping)) {
        ngx_registry_eureka_probe(&eureka->pinging, &eureka->ping,
                                  ngx_registry_eureka_pinged, link);
    }
}


static void
ngx_registry_eureka_pinged(ngx_registry_curl_request_t *r,
    ngx_registry_curl_reply_t *reply)
{
    ngx_registry_link_t    *link = r->data;
    ngx_registry_eureka_t  *eureka = link->data;

    if (!ngx_registry_eureka_probed(link, reply)) {
        return;
    }

    if (eureka->up) {
        ngx_registry_link_contact(link);
        return;
    }

    eureka->up = 1;

    ngx_registry_link_up(link);
}


/*
 * An unknown application is a 404, and so is a wrong path.  An unknown virtual
 * address is an empty listing, which tells the two apart.
 */

void
ngx_registry_eureka_probe(ngx_registry_curl_t *client,
    ngx_registry_curl_request_t *r, ngx_registry_curl_handler_pt done,
    void *data)
{
    ngx_registry_buf_t           uri;
    ngx_registry_curl_options_t  options;

    ngx_registry_buf_init(&uri, NGX_REGISTRY_REST_MAX_URI);
    ngx_registry_buf_literal(&uri, "/vips/ngx-registry-probe");

    ngx_registry_rest_options(&options, ngx_registry_client_link(client), done,
                              data);
    ngx_registry_eureka_send(client, r, &options, &uri);
}


ngx_uint_t
ngx_registry_eureka_probed(ngx_registry_link_t *link,
    ngx_registry_curl_reply_t *reply)
{
    ngx_uint_t               listing;
    ngx_registry_json_doc_t  doc;

    if (reply->error || reply->status != 200) {
        ngx_registry_eureka_failed(link, reply);
        return 0;
    }

    listing = ngx_registry_json_parse(&doc, &reply->body) == NGX_OK
              && ngx_registry_json_get(doc.root, "applications");

    ngx_registry_json_free(&doc);

    if (!listing) {
        ngx_registry_link_failed(link, "the reply is not Eureka's: %s",
                                 reply->cause);
    }

    return listing;
}


void
ngx_registry_eureka_failed(ngx_registry_link_t *link,
    ngx_registry_curl_reply_t *reply)
{
    const char  *hint;
    u_char       cause[NGX_REGISTRY_REST_CAUSE_LEN];

    switch (reply->error ? 0 : reply->status) {

    case 401:
        hint = link->registry->user.len
               ? "; the user or the password may be wrong"
               : "; the server wants \"user\" and \"password_file\"";
        break;

    case 403:
        hint = "; a server that has found no peer at its start refuses "
               "listings for some minutes";
        break;

    case 404:
        hint = "; the address usually ends in \"/eureka\"";
        break;

    default:
        hint = "";
    }

    ngx_registry_rest_cause(cause, reply, &link->registry->password.value);
    ngx_registry_link_failed(link, "%s%s", cause, hint);
}


/* in upper case, an application named "delta" is not taken for the delta */

void
ngx_registry_eureka_uri(ngx_registry_buf_t *uri, ngx_str_t *application,
    ngx_str_t *id)
{
    ngx_registry_buf_init(uri, NGX_REGISTRY_REST_MAX_URI);
    ngx_registry_buf_literal(uri, "/apps/");

    ngx_registry_curl_escape(uri, application);
    ngx_registry_eureka_fold(uri, sizeof("/apps/") - 1, 1);

    if (id) {
        ngx_registry_buf_literal(uri, "/");
        ngx_registry_curl_escape(uri, id);
    }
}


void
ngx_registry_eureka_send(ngx_registry_curl_t *client,
    ngx_registry_curl_request_t *r, ngx_registry_curl_options_t *options,
    ngx_registry_buf_t *uri)
{
    ngx_str_t             credentials;
    ngx_registry_link_t  *link;

    link = ngx_registry_client_link(client);

    if (ngx_registry_eureka_credentials(link, &credentials) != NGX_OK) {
        uri->failed = 1;
    }

    ngx_registry_rest_token(options, "Authorization: Basic ", &credentials);

    options->headers[1].start = "Accept: application/json";
    options->gzip = 1;

    if (options->method) {
        options->headers[2].start = "Content-Type: application/json";
    }

    ngx_registry_rest_start(client, r, options, uri);

    ngx_free(credentials.data);
}


static ngx_int_t
ngx_registry_eureka_credentials(ngx_registry_link_t *link, ngx_str_t *encoded)
{
    u_char     *pair;
    size_t      len, size;
    ngx_str_t  *user, *password;

    ngx_str_null(encoded);

    user = &link->registry->user;

    if (user->len == 0) {
        return NGX_OK;
    }

    password = ngx_registry_link_secret(link, &link->registry->password);

    len = user->len + 1 + password->len;
    size = ngx_base64_encoded_length(len);

    encoded->data = ngx_alloc(size + len, link->log);
    if (encoded->data == NULL) {
        return NGX_ERROR;
    }

    pair = encoded->data + size;

    (void) ngx_sprintf(pair, "%V:%V", user, password);
    (void) ngx_registry_base64_encode(encoded->data, pair, len);

    encoded->len = size;

    return NGX_OK;
}
