
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_hash.h>
#include <base/ngx_registry_text.h>
#include <types/docker/ngx_registry_docker_parse.h>


#define NGX_REGISTRY_DOCKER_SIGRTMIN  34

#define ngx_registry_docker_is(node, name, text)                              \
    ngx_registry_json_is(ngx_registry_json_get(node, name), text)


static ngx_int_t ngx_registry_docker_mention(ngx_registry_docker_mention_t *m,
    ngx_str_t id, ngx_registry_json_t *labels);
static uint64_t ngx_registry_docker_digest(ngx_registry_json_t *node,
    const char *path, uint64_t seed);
static ngx_uint_t ngx_registry_docker_checked(ngx_registry_json_t *container);
static ngx_uint_t ngx_registry_docker_signal(ngx_str_t name);
static ngx_uint_t ngx_registry_docker_skip(ngx_str_t *text, const char *start);
static ngx_registry_docker_name_t ngx_registry_docker_split(ngx_str_t text);


static const char *const  ngx_registry_docker_signals[] = {
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1",
    "SEGV", "USR2", "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP",
    "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH",
    "IO", "PWR", "SYS", NULL
};


ngx_int_t
ngx_registry_docker_read_summary(ngx_registry_json_t *summary,
    ngx_registry_docker_mention_t *m)
{
    u_char               *health;
    uint64_t              digest;
    ngx_str_t             status;
    ngx_registry_json_t  *node, *networks;

    if (ngx_registry_docker_mention(m, ngx_registry_rest_text(summary, "Id"),
                                    ngx_registry_json_get(summary, "Labels"))
        != NGX_OK)
    {
        return NGX_DECLINED;
    }

    digest = ngx_registry_docker_digest(summary, "State", 0);
    digest = ngx_registry_docker_digest(summary, "Names.0", digest);

    /* before API 1.52, the health is only in "Up 2 minutes (healthy)" */

    status = ngx_registry_rest_text(summary, "Status");
    health = status.len ? memchr(status.data, '(', status.len) : NULL;

    if (health) {
        digest = ngx_registry_hash_bytes(health,
                                         status.data + status.len - health,
                                         digest);
    }

    /* these come in any order */

    networks = ngx_registry_json_path(summary, "NetworkSettings.Networks");

    for (node = ngx_registry_json_first(networks); node; node = node->next) {
        digest += ngx_registry_docker_digest(node, "IPAddress", 0);
        digest += ngx_registry_docker_digest(node, "GlobalIPv6Address", 0);
    }

    for (node = ngx_registry_json_first(ngx_registry_json_get(summary,
                                                              "Ports"));
         node;
         node = node->next)
    {
        digest += ngx_registry_docker_digest(node, "PublicPort", 0);
    }

    m->digest = digest | 1;

    return NGX_OK;
}


static uint64_t
ngx_registry_docker_digest(ngx_registry_json_t *node, const char *path,
    uint64_t seed)
{
    ngx_str_t  text;

    text = ngx_registry_json_text(ngx_registry_json_path(node, path));

    return ngx_registry_hash_bytes(text.data, text.len, seed);
}


/* the fields "id", "status" and "from" are gone since API 1.52 */

ngx_int_t
ngx_registry_docker_read_event(ngx_registry_json_t *event,
    ngx_registry_docker_mention_t *m)
{
    ngx_int_t             rc;
    ngx_str_t             number;
    ngx_registry_json_t  *actor, *attributes;

    actor = ngx_registry_json_get(event, "Actor");
    attributes = ngx_registry_json_get(actor, "Attributes");

    if (ngx_registry_docker_is(event, "Type", "container")) {
        rc = ngx_registry_docker_mention(m, ngx_registry_rest_text(actor, "ID"),
                                         attributes);

    } else if (ngx_registry_docker_is(event, "Type", "network")) {
        rc = ngx_registry_docker_mention(m,
                         ngx_registry_rest_text(attributes, "container"), NULL);

    } else {
        rc = NGX_DECLINED;
    }

    if (rc != NGX_OK) {
        return rc;
    }

    (void) ngx_registry_json_integer(ngx_registry_json_get(event, "timeNano"),
                                     &m->time);

    m->start = ngx_registry_docker_is(event, "Action", "start");

    if (ngx_registry_docker_is(event, "Action", "kill")) {
        number = ngx_registry_rest_text(attributes, "signal");
        m->signal = ngx_registry_docker_number(&number,
                                               NGX_REGISTRY_DOCKER_SIGRTMAX);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_registry_docker_mention(ngx_registry_docker_mention_t *m, ngx_str_t id,
    ngx_registry_json_t *labels)
{
    size_t                      i;
    ngx_str_t                   oneoff;
    ngx_registry_docker_name_t  name;

    ngx_memzero(m, sizeof(ngx_registry_docker_mention_t));

    /* it goes into a URI as it is */

    if (id.len < NGX_REGISTRY_DOCKER_SHORT_ID
        || id.len > NGX_REGISTRY_DOCKER_MAX_ID)
    {
        return NGX_DECLINED;
    }

    for (i = 0; i < id.len; i++) {
        if (memchr("0123456789abcdef", id.data[i], 16) == NULL) {
            return NGX_DECLINED;
        }
    }

    m->id = id;

    /* "compose run" makes a container with all the labels of the service */

    oneoff = ngx_registry_docker_label(labels, "com.docker.compose.oneoff");

    if (ngx_registry_text_is(&oneoff, "true")) {
        return NGX_OK;
    }

    m->names[0] = ngx_registry_docker_split(
                         ngx_registry_docker_label(labels, "registry.service"));

    /* so has any container of an image that Compose built, but for a number */

    if (ngx_registry_json_get(labels, "com.docker.compose.version")
        && !ngx_registry_json_get(labels,
                                  "com.docker.compose.container-number"))
    {
        return NGX_OK;
    }

    name.project = ngx_registry_docker_label(labels,
                                             "com.docker.compose.project");
    name.service = ngx_registry_docker_label(labels,
                                             "com.docker.compose.service");
    if (name.project.len) {
        m->names[1] = name;
    }

    return NGX_OK;
}


ngx_int_t
ngx_registry_docker_read_run(ngx_registry_json_t *container,
    ngx_registry_docker_run_t *run)
{
    ngx_str_t             text;
    ngx_uint_t            paused, running, stopping;
    ngx_registry_json_t  *state;

    state = ngx_registry_json_get(container, "State");

    if (ngx_registry_json_get(state, "Status") == NULL) {
        return NGX_DECLINED;
    }

    paused = ngx_registry_docker_is(state, "Status", "paused");
    running = ngx_registry_docker_is(state, "Status", "running");

    /* Podman's own state, which later versions hide but for "Running" */

    stopping = ngx_registry_docker_is(state, "Status", "stopping")
               || (running
                   && ngx_registry_docker_is(state, "Running", "false"));

    run->alive = (paused || running || stopping);
    run->checked = ngx_registry_docker_checked(container);

    if (paused
        || (run->checked
            && !ngx_registry_docker_is(ngx_registry_json_get(state, "Health"),
                                       "Status", "healthy")))
    {
        run->state = NGX_REGISTRY_DOWN;

    } else {
        run->state = stopping ? NGX_REGISTRY_DRAINING : NGX_REGISTRY_UP;
    }

    text = ngx_registry_rest_text(state, "StartedAt");

    run->started = text.len ? ngx_registry_number_time(&text) : 0;
    run->started = ngx_max(run->started, 0);

    text = ngx_registry_json_text(ngx_registry_json_path(container,
                                                         "Config.StopSignal"));
    run->stop_signal = ngx_registry_docker_signal(text);

    return NGX_OK;
}


/* Podman may give a check no status, and one that is switched off a status */

static ngx_uint_t
ngx_registry_docker_checked(ngx_registry_json_t *container)
{
    ngx_registry_json_t  *test, *status;

    test = ngx_registry_json_path(container, "Config.Healthcheck.Test.0");

    if (test) {
        return ngx_registry_json_is(test, "CMD")
               || ngx_registry_json_is(test, "CMD-SHELL");
    }

    status = ngx_registry_json_path(container, "State.Health.Status");

    return ngx_registry_json_text(status).len
           && !ngx_registry_json_is(status, "none");
}


/* "3", "SIGQUIT", "quit" or "SIGRTMIN+3" */

static ngx_uint_t
ngx_registry_docker_signal(ngx_str_t name)
{
    ngx_uint_t  i, n;

    n = NGX_REGISTRY_DOCKER_SIGRTMAX - NGX_REGISTRY_DOCKER_SIGRTMIN;

    (void) ngx_registry_docker_skip(&name, "SIG");

    if (ngx_registry_docker_skip(&name, "RTMIN")) {
        (void) ngx_registry_docker_skip(&name, "+");

        return NGX_REGISTRY_DOCKER_SIGRTMIN
               + ngx_registry_docker_number(&name, n);
    }

    if (ngx_registry_docker_skip(&name, "RTMAX")) {
        (void) ngx_registry_docker_skip(&name, "-");

        return NGX_REGISTRY_DOCKER_SIGRTMAX
               - ngx_registry_docker_number(&name, n);
    }

    for (i = 0; ngx_registry_docker_signals[i]; i++) {
        if (ngx_registry_text_is(&name, ngx_registry_docker_signals[i])) {
            return i + 1;
        }
    }

    n = ngx_registry_docker_number(&name, NGX_REGISTRY_DOCKER_SIGRTMAX);

    return n ? n : NGX_REGISTRY_DOCKER_SIGTERM;
}


static ngx_uint_t
ngx_registry_docker_skip(ngx_str_t *text, const char *start)
{
    ngx_str_t  head;

    head.data = text->data;
    head.len = ngx_min(text->len, ngx_strlen(start));

    if (!ngx_registry_text_is(&head, start)) {
        return 0;
    }

    text->data += head.len;
    text->len -= head.len;

    return 1;
}


ngx_uint_t
ngx_registry_docker_number(ngx_str_t *text, ngx_uint_t max)
{
    size_t      i;
    ngx_uint_t  n;

    n = 0;

    for (i = 0; i < text->len && text->data[i] != '/'; i++) {

        if (text->data[i] < '0' || text->data[i] > '9') {
            return 0;
        }

        n = n * 10 + (text->data[i] - '0');

        if (n > max) {
            return 0;
        }
    }

    return n;
}


ngx_str_t
ngx_registry_docker_label(ngx_registry_json_t *labels, const char *name)
{
    ngx_str_t  key, value;

    key.data = (u_char *) name;
    key.len = ngx_strlen(name);

    value = ngx_registry_json_text(ngx_registry_json_find(labels, &key));

    if (value.len) {
        ngx_registry_plain_trim(&value);
    }

    return value;
}


static ngx_registry_docker_name_t
ngx_registry_docker_split(ngx_str_t text)
{
    u_char                      *slash;
    ngx_registry_docker_name_t   name;

    slash = text.len ? memchr(text.data, '/', text.len) : NULL;

    name.project.data = text.data;
    name.project.len = 0;
    name.service = text;

    if (slash) {
        name.project.len = slash - text.data;
        name.service.data = slash + 1;
        name.service.len -= name.project.len + 1;
    }

    return name;
}


ngx_registry_docker_name_t *
ngx_registry_docker_match(ngx_str_t *path, ngx_uint_t nested,
    ngx_registry_docker_name_t *names)
{
    ngx_registry_docker_name_t  *name, wanted;

    wanted = ngx_registry_docker_split(*path);

    for (name = names; name < names + NGX_REGISTRY_DOCKER_NAMES; name++) {

        if (name->service.len == 0) {
            continue;
        }

        if (!nested) {
            if (ngx_registry_text_same(&name->project, &wanted.project)
                && ngx_registry_text_same(&name->service, &wanted.service))
            {
                return name;
            }

            continue;
        }

        /* a slash in a key would make it a member of another service */

        if (memchr(name->service.data, '/', name->service.len) == NULL
            && (path->data[0] == '/'
                || ngx_registry_text_same(&name->project, path)))
        {
            return name;
        }
    }

    return NULL;
}


/* a container's name would not do: Compose gives it to its successor */

void
ngx_registry_docker_key(ngx_registry_rest_out_t *out, ngx_str_t *path,
    ngx_uint_t nested, ngx_registry_docker_name_t *name, ngx_str_t *id)
{
    ngx_str_t   head;
    ngx_uint_t  all;

    all = (path->data[0] == '/');

    ngx_registry_rest_key(out, "", *path);

    if (nested) {
        ngx_registry_rest_key(out, all ? "" : "/", name->service);
    }

    if (all && name->project.len) {
        ngx_registry_rest_key(out, ".", name->project);
    }

    head.data = id->data;
    head.len = NGX_REGISTRY_DOCKER_SHORT_ID;

    ngx_registry_rest_key(out, "/", head);
}


void
ngx_registry_docker_record(ngx_registry_rest_out_t *out,
    ngx_registry_json_t *container, ngx_str_t *host)
{
    ngx_str_t             text;
    ngx_registry_json_t  *labels;

    labels = ngx_registry_json_path(container, "Config.Labels");

    ngx_registry_buf_literal(&out->value, "{");
    ngx_registry_docker_endpoints(out, container, host);

    text = ngx_registry_docker_label(labels, "registry.weight");

    if (text.len) {
        ngx_registry_rest_name(out, "weight", NULL);
        ngx_registry_text_json(&out->value, &text);
    }

    text = ngx_registry_rest_text(container, "Name");
    (void) ngx_registry_docker_skip(&text, "/");

    ngx_registry_rest_name(out, "metadata", NULL);
    ngx_registry_buf_literal(&out->value, "{\"container\":");
    ngx_registry_text_json(&out->value, &text);

    ngx_registry_rest_field(out, "image",
                            ngx_registry_json_path(container, "Config.Image"));
    ngx_registry_rest_field(out, "status",
                            ngx_registry_json_path(container, "State.Status"));

    if (ngx_registry_docker_checked(container)) {
        ngx_registry_rest_field(out, "health",
                      ngx_registry_json_path(container, "State.Health.Status"));
    }

    ngx_registry_rest_fields(out, "", labels);
    ngx_registry_buf_literal(&out->value, "}");
}
