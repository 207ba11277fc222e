
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_json.h>
#include <types/sql/ngx_registry_sql_clients.h>


/* DolphinScheduler's own default */
#define NGX_REGISTRY_SQL_TIMEOUT  60000


typedef struct {
    ngx_registry_hash_node_t  hash;
    ngx_queue_t               queue;

    int64_t                   id;
    int64_t                   beat;
    int64_t                   beaten;    /* when, by the clock of the set */
    int64_t                   timeout;
    uint64_t                  config;    /* a hash of the timeout's source */
    ngx_uint_t                poll;
} ngx_registry_sql_client_t;


static ngx_registry_sql_client_t *ngx_registry_sql_client(
    ngx_registry_sql_clients_t *clients, ngx_registry_sql_beat_t *beat);
static ngx_int_t ngx_registry_sql_client_timeout(
    ngx_registry_sql_client_t *client, ngx_str_t *config);


void
ngx_registry_sql_clients_begin(ngx_registry_sql_clients_t *clients,
    ngx_msec_t elapsed)
{
    if (clients->queue.next == NULL) {
        ngx_queue_init(&clients->queue);
    }

    clients->clock += (int64_t) elapsed;
    clients->poll++;
}


ngx_int_t
ngx_registry_sql_clients_see(ngx_registry_sql_clients_t *clients,
    ngx_registry_sql_beat_t *beat)
{
    ngx_registry_sql_client_t  *client;

    client = ngx_registry_sql_client(clients, beat);
    if (client == NULL) {
        return NGX_ERROR;
    }

    client->poll = clients->poll;

    ngx_queue_remove(&client->queue);
    ngx_queue_insert_tail(&clients->queue, &client->queue);

    if (ngx_registry_sql_client_timeout(client, &beat->config) != NGX_OK) {
        return NGX_ERROR;
    }

    if (client->beat != beat->beat) {
        client->beat = beat->beat;
        client->beaten = clients->clock;
    }

    return (clients->clock - client->beaten <= client->timeout) ? NGX_OK
                                                                : NGX_DECLINED;
}


void
ngx_registry_sql_clients_end(ngx_registry_sql_clients_t *clients)
{
    ngx_queue_t                *q, *next;
    ngx_registry_sql_client_t  *client;

    for (q = ngx_queue_head(&clients->queue);
         q != ngx_queue_sentinel(&clients->queue);
         q = next)
    {
        next = ngx_queue_next(q);
        client = ngx_queue_data(q, ngx_registry_sql_client_t, queue);

        if (client->poll == clients->poll) {
            break;
        }

        ngx_queue_remove(q);
        ngx_registry_hash_remove(&clients->table, &client->hash);
        free(client);
    }

    if (clients->table.count == 0) {
        ngx_registry_hash_free(&clients->table);
    }
}


static ngx_registry_sql_client_t *
ngx_registry_sql_client(ngx_registry_sql_clients_t *clients,
    ngx_registry_sql_beat_t *beat)
{
    uint64_t                    hash;
    ngx_registry_hash_node_t   *h;
    ngx_registry_sql_client_t  *client;

    hash = ngx_registry_hash_bytes(&beat->id, sizeof(int64_t), 0);

    for (h = ngx_registry_hash_first(&clients->table, hash);
         h;
         h = ngx_registry_hash_next(h))
    {
        client = ngx_registry_container(h, ngx_registry_sql_client_t, hash);

        if (client->id == beat->id) {
            return client;
        }
    }

    client = calloc(1, sizeof(ngx_registry_sql_client_t));
    if (client == NULL) {
        return NULL;
    }

    if (ngx_registry_hash_insert(&clients->table, &client->hash, hash)
        != NGX_OK)
    {
        free(client);
        return NULL;
    }

    ngx_queue_insert_tail(&clients->queue, &client->queue);

    client->id = beat->id;
    client->beat = beat->beat;
    client->beaten = clients->clock;

    /* a time in the future counts as this moment */

    if (beat->beat < beat->now && beat->now > 0) {
        client->beaten -= beat->now - ngx_max(beat->beat, 0);
    }

    return client;
}


static ngx_int_t
ngx_registry_sql_client_timeout(ngx_registry_sql_client_t *client,
    ngx_str_t *config)
{
    int64_t                  timeout;
    uint64_t                 hash;
    ngx_int_t                rc;
    ngx_registry_json_t     *field;
    ngx_registry_json_doc_t  doc;

    hash = ngx_registry_hash_bytes(config->data, config->len, 0);

    if (client->timeout && client->config == hash) {
        return NGX_OK;
    }

    timeout = 0;

    rc = ngx_registry_json_parse(&doc, config);

    if (rc == NGX_ERROR) {
        return NGX_ERROR;
    }

    if (rc == NGX_OK) {
        field = ngx_registry_json_get(doc.root, "sessionTimeout");
        (void) ngx_registry_json_integer(field, &timeout);
        ngx_registry_json_free(&doc);
    }

    client->timeout = (timeout > 0) ? timeout : NGX_REGISTRY_SQL_TIMEOUT;
    client->config = hash;

    return NGX_OK;
}
