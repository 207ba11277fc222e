
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <announce/ngx_registry_publisher.h>
#include <types/zookeeper/ngx_registry_zookeeper_client.h>


/*
 * An entry is an ephemeral node.  A candidate's is sequential too, and the
 * lowest number leads.  Its name starts with the entry's, so that it is found
 * even if the answer to its creation was lost.
 */


#define NGX_REGISTRY_ZOOKEEPER_DIGITS  10


typedef struct {
    ngx_registry_zookeeper_client_t  client;

    /* the candidate that came first in the last listing */
    u_char                           first[NGX_REGISTRY_MAX_KEY + 1];

    /* the parents were created for this attempt */
    ngx_uint_t                       prepared;   /* unsigned  prepared:1; */

    /* why one of them was not */
    int                              obstacle;
} ngx_registry_zookeeper_publisher_t;


static ngx_int_t ngx_registry_zookeeper_init_line(ngx_log_t *log,
    ngx_registry_t *registry, ngx_registry_line_t *line);
static void ngx_registry_zookeeper_publisher_connect(
    ngx_registry_publisher_t *pub);
static void ngx_registry_zookeeper_publisher_connected(
    ngx_registry_zookeeper_client_t *client, const char *error);
static void ngx_registry_zookeeper_adopt(ngx_registry_publisher_t *pub);
static void ngx_registry_zookeeper_renew(ngx_registry_publisher_t *pub);
static void ngx_registry_zookeeper_renewed(int rc, const char *value,
    const void *data);
static void ngx_registry_zookeeper_inspect(ngx_registry_publisher_t *pub);
static void ngx_registry_zookeeper_stirred(zhandle_t *handle, int type,
    int state, const char *path, void *data);
static void ngx_registry_zookeeper_candidates(int rc,
    const struct String_vector *names, const void *data);
static const char *ngx_registry_zookeeper_lowest(
    const struct String_vector *names, ngx_str_t *prefix);
static void ngx_registry_zookeeper_stat(ngx_registry_publisher_t *pub);
static void ngx_registry_zookeeper_inspected(int rc, const struct Stat *stat,
    const void *data);
static void ngx_registry_zookeeper_leader(int rc, const char *value, int len,
    const struct Stat *stat, const void *data);
static void ngx_registry_zookeeper_create(ngx_registry_publisher_t *pub);
static int ngx_registry_zookeeper_add(ngx_registry_publisher_t *pub,
    ngx_str_t *path, ngx_str_t *value, int flags, string_completion_t handler);
static void ngx_registry_zookeeper_created(int rc, const char *value,
    const void *data);
static void ngx_registry_zookeeper_prepared(int rc, const char *value,
    const void *data);
static void ngx_registry_zookeeper_remove(ngx_registry_publisher_t *pub);
static void ngx_registry_zookeeper_removed(int rc, const void *data);
static void ngx_registry_zookeeper_end(ngx_registry_publisher_t *pub);
static void ngx_registry_zookeeper_publisher_disconnect(
    ngx_registry_publisher_t *pub);

static void ngx_registry_zookeeper_sent(ngx_registry_publisher_t *pub, int rc);
static void ngx_registry_zookeeper_conclude(ngx_registry_publisher_t *pub,
    int rc);


#define ngx_registry_zookeeper_publisher_of(pub)                              \
    ((ngx_registry_zookeeper_publisher_t *) (pub)->link.data)

/* it is NULL after a failure, which the library's calls answer with an error */

#define ngx_registry_zookeeper_handle(pub)                                    \
    (ngx_registry_zookeeper_publisher_of(pub)->client.handle)


/*
 * A follower tells the leader of a renewal up to a quarter of the shortest
 * timeout later, or never.  ZooKeeper's own clients also stop at two thirds.
 */

const ngx_registry_publisher_ops_t  ngx_registry_zookeeper_publisher = {
    .size = sizeof(ngx_registry_zookeeper_publisher_t),
    .trust = 66,
    .blind = 1,

    .init_line = ngx_registry_zookeeper_init_line,

    .connect = ngx_registry_zookeeper_publisher_connect,
    .open = ngx_registry_zookeeper_adopt,
    .renew = ngx_registry_zookeeper_renew,
    .read = ngx_registry_zookeeper_inspect,
    .create = ngx_registry_zookeeper_create,
    .remove = ngx_registry_zookeeper_remove,
    .end = ngx_registry_zookeeper_end,
    .disconnect = ngx_registry_zookeeper_publisher_disconnect
};


static ngx_int_t
ngx_registry_zookeeper_init_line(ngx_log_t *log, ngx_registry_t *registry,
    ngx_registry_line_t *line)
{
    if (line->path.len && !ngx_registry_zookeeper_valid_path(&line->path)) {
        return ngx_registry_conf_error(log, &line->place,
                                       "invalid ZooKeeper path \"%V\": it must "
                                       "start with \"/\", and no name in it "
                                       "may be empty, \".\" or \"..\"",
                                       &line->path);
    }

    return NGX_OK;
}


static void
ngx_registry_zookeeper_publisher_connect(ngx_registry_publisher_t *pub)
{
    clientid_t                        session;
    ngx_registry_zookeeper_client_t  *client;

    client = &ngx_registry_zookeeper_publisher_of(pub)->client;

    session.client_id = pub->ticket.id;
    ngx_memcpy(session.passwd, pub->ticket.secret, sizeof(session.passwd));

    ngx_registry_zookeeper_init(client, &pub->link,
                                ngx_registry_zookeeper_publisher_connected,
                                pub);

    if (ngx_registry_zookeeper_open(client, &session) != NGX_OK) {
        ngx_registry_link_failed(&pub->link, "out of memory");
    }
}


static void
ngx_registry_zookeeper_publisher_connected(
    ngx_registry_zookeeper_client_t *client, const char *error)
{
    ngx_registry_publisher_t *pub = client->data;

    if (error == NULL) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
        return;
    }

    if (client->expired && pub->ticket.id) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_EXPIRED);
    }

    ngx_registry_link_failed(&pub->link, "%s", error);
}


/* the connection has made the session, and a renewal times it from now */

static void
ngx_registry_zookeeper_adopt(ngx_registry_publisher_t *pub)
{
    ngx_registry_zookeeper_client_t  *client;

    client = &ngx_registry_zookeeper_publisher_of(pub)->client;

    pub->ticket.id = client->session.client_id;
    pub->ticket.ttl = client->timeout;

    ngx_memcpy(pub->ticket.secret, client->session.passwd,
               sizeof(pub->ticket.secret));

    ngx_registry_zookeeper_renew(pub);
}


/* a sync passes through the leader, and makes the reads after it current */

static void
ngx_registry_zookeeper_renew(ngx_registry_publisher_t *pub)
{
    int                               rc;
    ngx_registry_zookeeper_client_t  *client;

    client = &ngx_registry_zookeeper_publisher_of(pub)->client;

    /* another server may have granted a resumed session less */

    if (client->timeout < pub->ticket.ttl) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_EXPIRED);
        return;
    }

    rc = (ngx_registry_zookeeper_auth(client) == NGX_OK)
         ? zoo_async(client->handle, "/", ngx_registry_zookeeper_renewed, pub)
         : ZSYSTEMERROR;

    ngx_registry_zookeeper_sent(pub, rc);
}


static void
ngx_registry_zookeeper_renewed(int rc, const char *value, const void *data)
{
    ngx_registry_zookeeper_conclude((ngx_registry_publisher_t *) data, rc);
}


static void
ngx_registry_zookeeper_inspect(ngx_registry_publisher_t *pub)
{
    int         rc;
    ngx_str_t  *path;

    ngx_registry_zookeeper_publisher_of(pub)->prepared = 0;

    if (!pub->subject.election) {
        ngx_registry_zookeeper_stat(pub);
        return;
    }

    path = &pub->subject.path;

    rc = zoo_awget_children(ngx_registry_zookeeper_handle(pub),
                            path->len ? (char *) path->data : "/",
                            ngx_registry_zookeeper_stirred, pub,
                            ngx_registry_zookeeper_candidates, pub);

    ngx_registry_zookeeper_sent(pub, rc);
}


static void
ngx_registry_zookeeper_stirred(zhandle_t *handle, int type, int state,
    const char *path, void *data)
{
    ngx_registry_publisher_changed(data);
}


static void
ngx_registry_zookeeper_candidates(int rc, const struct String_vector *names,
    const void *data)
{
    ngx_registry_publisher_t *pub = (ngx_registry_publisher_t *) data;

    u_char                  *p, *first;
    ngx_str_t                any;
    const char              *own;
    ngx_registry_subject_t  *subject;

    subject = &pub->subject;

    if (rc != ZOK && rc != ZNONODE) {
        ngx_registry_zookeeper_conclude(pub, rc);
        return;
    }

    own = (rc == ZOK) ? ngx_registry_zookeeper_lowest(names, &subject->name)
                      : NULL;

    if (own == NULL) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_ABSENT);
        return;
    }

    p = ngx_snprintf(subject->key.data, NGX_REGISTRY_MAX_POST_KEY, "%V/%s",
                     &subject->path, own);
    *p = '\0';

    subject->key.len = p - subject->key.data;

    ngx_str_set(&any, "");
    first = ngx_registry_zookeeper_publisher_of(pub)->first;

    *ngx_snprintf(first, NGX_REGISTRY_MAX_KEY, "%V/%s", &subject->path,
                  ngx_registry_zookeeper_lowest(names, &any)) = '\0';

    ngx_registry_zookeeper_stat(pub);
}


/* among the names that end in a number: all, or those with "prefix-" first */

static const char *
ngx_registry_zookeeper_lowest(const struct String_vector *names,
    ngx_str_t *prefix)
{
    size_t       len;
    int32_t      i;
    const char  *name, *number, *best, *best_number;

    best = NULL;
    best_number = NULL;

    for (i = 0; i < names->count; i++) {
        name = names->data[i];
        len = ngx_strlen(name);

        if (len < prefix->len + NGX_REGISTRY_ZOOKEEPER_DIGITS
            || (prefix->len
                && (ngx_strncmp(name, prefix->data, prefix->len) != 0
                    || name[prefix->len] != '-')))
        {
            continue;
        }

        number = name + len - NGX_REGISTRY_ZOOKEEPER_DIGITS;

        if (strspn(number, "0123456789") == NGX_REGISTRY_ZOOKEEPER_DIGITS
            && (best == NULL || ngx_strcmp(number, best_number) < 0))
        {
            best = name;
            best_number = number;
        }
    }

    return best;
}


static void
ngx_registry_zookeeper_stat(ngx_registry_publisher_t *pub)
{
    int  rc;

    rc = zoo_aexists(ngx_registry_zookeeper_handle(pub),
                     (char *) pub->subject.key.data, 0,
                     ngx_registry_zookeeper_inspected, pub);

    ngx_registry_zookeeper_sent(pub, rc);
}


static void
ngx_registry_zookeeper_inspected(int rc, const struct Stat *stat,
    const void *data)
{
    ngx_registry_publisher_t *pub = (ngx_registry_publisher_t *) data;

    ngx_registry_zookeeper_publisher_t  *ze;

    ze = ngx_registry_zookeeper_publisher_of(pub);

    if (rc == ZNONODE) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_ABSENT);

    } else if (rc != ZOK) {
        ngx_registry_zookeeper_conclude(pub, rc);

    } else if (stat->ephemeralOwner != pub->ticket.id) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_FOREIGN);

    } else if (!pub->subject.election) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_OWNED);

    } else {
        rc = zoo_aget(ze->client.handle, (char *) ze->first, 0,
                      ngx_registry_zookeeper_leader, pub);

        ngx_registry_zookeeper_sent(pub, rc);
    }
}


/* unlike its number, a node's czxid grows even if the parent is made anew */

static void
ngx_registry_zookeeper_leader(int rc, const char *value, int len,
    const struct Stat *stat, const void *data)
{
    ngx_registry_publisher_t *pub = (ngx_registry_publisher_t *) data;

    ngx_str_t   key, text;
    ngx_uint_t  leading;

    /* another's node may be private; one that is gone has fired the watch */

    if (rc != ZOK && rc != ZNONODE && rc != ZNOAUTH) {
        ngx_registry_zookeeper_conclude(pub, rc);
        return;
    }

    key.data = ngx_registry_zookeeper_publisher_of(pub)->first;
    key.len = ngx_strlen(key.data);

    leading = 0;

    if (rc == ZOK) {
        text.data = (u_char *) (value ? value : "");
        text.len = (value && len > 0) ? len : 0;

        ngx_registry_publisher_leader(pub, &key, &text, stat->czxid);

        leading = ngx_registry_str_eq(&key, &pub->subject.key)
                  && stat->ephemeralOwner == pub->ticket.id;
    }

    ngx_registry_publisher_answer(pub, leading ? NGX_REGISTRY_LEADING
                                                 : NGX_REGISTRY_OWNED);
}


static void
ngx_registry_zookeeper_create(ngx_registry_publisher_t *pub)
{
    int                      rc, flags;
    u_char                   buf[NGX_REGISTRY_MAX_POST_KEY];
    ngx_str_t                path;
    ngx_registry_subject_t  *subject;

    subject = &pub->subject;

    path.data = buf;
    path.len = ngx_snprintf(buf, sizeof(buf), "%V/%V%s", &subject->path,
                            &subject->name, subject->election ? "-" : "")
               - buf;

    flags = ZOO_EPHEMERAL | (subject->election ? ZOO_SEQUENCE : 0);

    rc = ngx_registry_zookeeper_add(pub, &path, &subject->value, flags,
                                    ngx_registry_zookeeper_created);

    ngx_registry_zookeeper_sent(pub, rc);
}


/* with a "user", nobody else may change the node, but anybody may read it */

static int
ngx_registry_zookeeper_add(ngx_registry_publisher_t *pub, ngx_str_t *path,
    ngx_str_t *value, int flags, string_completion_t handler)
{
    u_char             name[NGX_REGISTRY_MAX_POST_KEY + 1];
    struct ACL         rules[2];
    struct ACL_vector  acl;

    *ngx_cpymem(name, path->data, path->len) = '\0';

    acl = ZOO_OPEN_ACL_UNSAFE;

    if (pub->link.registry->user.len) {
        rules[0] = ZOO_CREATOR_ALL_ACL.data[0];
        rules[1] = ZOO_READ_ACL_UNSAFE.data[0];

        acl.count = 2;
        acl.data = rules;
    }

    return zoo_acreate(ngx_registry_zookeeper_handle(pub), (char *) name,
                       (char *) value->data, (int) value->len, &acl, flags,
                       handler, pub);
}


/* requests are carried out in order, so the parents need no waiting for */

static void
ngx_registry_zookeeper_created(int rc, const char *value, const void *data)
{
    ngx_registry_publisher_t *pub = (ngx_registry_publisher_t *) data;

    ngx_str_t                            parent, none, *path;
    ngx_registry_zookeeper_publisher_t  *ze;

    ze = ngx_registry_zookeeper_publisher_of(pub);

    if (rc != ZNONODE) {
        ngx_registry_zookeeper_conclude(pub, rc == ZNODEEXISTS ? ZOK : rc);
        return;
    }

    if (ze->prepared) {
        ngx_registry_zookeeper_conclude(pub, ze->obstacle);
        return;
    }

    ze->prepared = 1;
    ze->obstacle = ZNONODE;

    ngx_str_set(&none, "");

    path = &pub->subject.path;
    parent.data = path->data;

    for (parent.len = 1; parent.len <= path->len; parent.len++) {
        if (parent.len == path->len || path->data[parent.len] == '/') {
            (void) ngx_registry_zookeeper_add(pub, &parent, &none, 0,
                                              ngx_registry_zookeeper_prepared);
        }
    }

    ngx_registry_zookeeper_create(pub);
}


/* if a parent could not be made, the entry's own creation fails */

static void
ngx_registry_zookeeper_prepared(int rc, const char *value, const void *data)
{
    ngx_registry_publisher_t *pub = (ngx_registry_publisher_t *) data;

    if (rc != ZOK && rc != ZNODEEXISTS && rc != ZNONODE) {
        ngx_registry_zookeeper_publisher_of(pub)->obstacle = rc;
    }
}


static void
ngx_registry_zookeeper_remove(ngx_registry_publisher_t *pub)
{
    int  rc;

    rc = zoo_adelete(ngx_registry_zookeeper_handle(pub),
                     (char *) pub->subject.key.data, -1,
                     ngx_registry_zookeeper_removed, pub);

    ngx_registry_zookeeper_sent(pub, rc);
}


static void
ngx_registry_zookeeper_removed(int rc, const void *data)
{
    ngx_registry_zookeeper_conclude((ngx_registry_publisher_t *) data,
                                    rc == ZNONODE ? ZOK : rc);
}


static void
ngx_registry_zookeeper_end(ngx_registry_publisher_t *pub)
{
    ngx_registry_zookeeper_close(
                           &ngx_registry_zookeeper_publisher_of(pub)->client,
                                 0);

    ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);
}


static void
ngx_registry_zookeeper_publisher_disconnect(ngx_registry_publisher_t *pub)
{
    ngx_registry_zookeeper_close(
                           &ngx_registry_zookeeper_publisher_of(pub)->client,
                                 1);
}


static void
ngx_registry_zookeeper_sent(ngx_registry_publisher_t *pub, int rc)
{
    if (rc != ZOK) {
        ngx_registry_link_failed(&pub->link, "cannot send a request: %s",
                                 zerror(rc));
        return;
    }

    ngx_registry_zookeeper_flush(
                             &ngx_registry_zookeeper_publisher_of(pub)->client);
}


/* the client itself reports a connection that is lost, and why */

static void
ngx_registry_zookeeper_conclude(ngx_registry_publisher_t *pub, int rc)
{
    ngx_registry_zookeeper_client_t  *client;

    client = &ngx_registry_zookeeper_publisher_of(pub)->client;

    if (rc == ZOK) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_DONE);

    } else if (rc == ZSESSIONEXPIRED) {
        ngx_registry_publisher_answer(pub, NGX_REGISTRY_EXPIRED);

    } else if (rc == ZSESSIONMOVED) {
        ngx_registry_link_failed(&pub->link, "%s", zerror(rc));

    } else if (!ngx_registry_zookeeper_lost(client, rc)) {
        ngx_registry_publisher_refused(pub, zerror(rc));
    }
}
