
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <base/ngx_registry_text.h>
#include <mirror/ngx_registry_rules.h>


/*
 * A rule is indexed by one part of its selector, so a member meets only the
 * rules that name its address, its host or one of its values.
 */

typedef struct {
    ngx_registry_row_t        *row;
    ngx_registry_ip_t         *ip;
    ngx_registry_ruling_t     *ruling;

    /* of several weights, or shares, the last counts */
    ngx_registry_rule_item_t  *weight;
    ngx_registry_rule_item_t  *share;
} ngx_registry_rules_match_t;


static int ngx_libc_cdecl ngx_registry_rules_compare(const void *one,
    const void *two);
static ngx_uint_t ngx_registry_rules_measure(ngx_registry_row_t **rows,
    ngx_uint_t *n, size_t *size);
static u_char *ngx_registry_rules_add(ngx_registry_rules_t *rules,
    ngx_registry_row_t *row, u_char *p);
static void ngx_registry_rules_add_share(ngx_registry_rules_t *rules,
    ngx_registry_rule_item_t *item);
static void ngx_registry_rules_scale(ngx_registry_rules_t *rules);
static ngx_int_t ngx_registry_rules_index(ngx_registry_rules_t *rules);
static uint64_t ngx_registry_rules_hash(ngx_str_t *text, uint64_t seed);
static void ngx_registry_rules_match(ngx_registry_rules_t *rules,
    ngx_registry_rules_match_t *m, uint64_t hash);
static ngx_uint_t ngx_registry_rule_holds(ngx_registry_rule_condition_t *cond,
    ngx_registry_row_t *row);


#define ngx_registry_rules_counts(row)                                        \
    ((row) && (row)->reason == NGX_REGISTRY_ADMITTED)

#define ngx_registry_rules_hash_ip(ip)                                        \
    ngx_registry_hash_bytes(ip, sizeof(ngx_registry_ip_t), 0)


ngx_registry_rules_t *
ngx_registry_rules_create(ngx_registry_row_t **rows, ngx_uint_t n)
{
    size_t                 size;
    u_char                *p;
    ngx_uint_t             i, count;
    ngx_registry_rules_t  *rules;

    if (n) {
        qsort(rows, n, sizeof(ngx_registry_row_t *),
              ngx_registry_rules_compare);
    }

    count = ngx_registry_rules_measure(rows, &n, &size);

    rules = calloc(1, sizeof(ngx_registry_rules_t)
                      + count * sizeof(ngx_registry_rule_item_t) + size);
    if (rules == NULL) {
        return NULL;
    }

    rules->items = (ngx_registry_rule_item_t *) (rules + 1);
    p = (u_char *) (rules->items + count);

    for (i = 0; i < n; i++) {
        p = ngx_registry_rules_add(rules, rows[i], p);
    }

    ngx_registry_rules_scale(rules);

    if (ngx_registry_rules_index(rules) != NGX_OK) {
        ngx_registry_rules_free(rules);
        return NULL;
    }

    return rules;
}


void
ngx_registry_rules_free(ngx_registry_rules_t *rules)
{
    if (rules) {
        ngx_registry_hash_free(&rules->index);
        ngx_free(rules);
    }
}


/* by key, and those that do not count last */

static int ngx_libc_cdecl
ngx_registry_rules_compare(const void *one, const void *two)
{
    ngx_registry_row_t  *a, *b;

    a = *(ngx_registry_row_t *const *) one;
    b = *(ngx_registry_row_t *const *) two;

    if (!ngx_registry_rules_counts(a) || !ngx_registry_rules_counts(b)) {
        return ngx_registry_rules_counts(b) - ngx_registry_rules_counts(a);
    }

    return (int) ngx_registry_row_supersedes(a, b, 0)
           - (int) ngx_registry_row_supersedes(b, a, 0);
}


/* returns at least the number of items, and leaves the rows that have any */

static ngx_uint_t
ngx_registry_rules_measure(ngx_registry_row_t **rows, ngx_uint_t *n,
    size_t *size)
{
    ngx_str_t   rest, label, text;
    ngx_uint_t  i, count;

    count = 0;
    *size = 0;

    for (i = 0; i < *n && count <= NGX_REGISTRY_MAX_RULES; i++) {

        if (!ngx_registry_rules_counts(rows[i])) {
            break;
        }

        *size += rows[i]->key_len + rows[i]->meta_len;
        rest = ngx_registry_row_meta(rows[i]);

        while (ngx_registry_meta_next(&rest, &label, &text) == NGX_OK) {
            count++;
        }
    }

    *n = i;

    return count;
}


/* copies the row's texts to p, and returns their end */

static u_char *
ngx_registry_rules_add(ngx_registry_rules_t *rules, ngx_registry_row_t *row,
    u_char *p)
{
    char                      *cause;
    ngx_str_t                  key, rest, label, text;
    ngx_registry_rule_item_t  *item;

    key.len = row->key_len;
    key.data = p;
    p = ngx_cpymem(p, ngx_registry_row_key(row).data, key.len);

    rest.len = row->meta_len;
    rest.data = p;
    p = ngx_cpymem(p, ngx_registry_row_meta(row).data, rest.len);

    while (rules->count <= NGX_REGISTRY_MAX_RULES
           && ngx_registry_meta_next(&rest, &label, &text) == NGX_OK)
    {
        item = &rules->items[rules->count++];

        item->key = key;
        item->text = text;
        item->line = strtoul((char *) label.data, &cause, 10);

        if (rules->count > NGX_REGISTRY_MAX_RULES) {
            item->error = "the path has over " ngx_value(NGX_REGISTRY_MAX_RULES)
                          " rules; this one and the next are ignored";

        } else if (*cause) {
            item->error = cause + 1;

        } else {
            item->error = ngx_registry_rule_parse(&item->rule, &text);
        }

        if (item->error == NULL && item->rule.share >= 0) {
            ngx_registry_rules_add_share(rules, item);
        }
    }

    return p;
}


static void
ngx_registry_rules_add_share(ngx_registry_rules_t *rules,
    ngx_registry_rule_item_t *item)
{
    uint64_t                        side;
    ngx_uint_t                      i;
    ngx_registry_rule_t            *rule;
    ngx_registry_rule_condition_t  *cond;

    rule = &item->rule;

    /* the same on every nginx, however the selector is spelt */

    side = ngx_registry_rules_hash_ip(&rule->ip)
           + ngx_registry_rules_hash(&rule->name, rule->port);

    for (i = 0; i < rule->nconditions; i++) {
        cond = &rule->conditions[i];

        side += ngx_registry_hash_bytes(cond->value.data, cond->value.len,
                                       ngx_registry_rules_hash(&cond->name, 0));
    }

    side |= 1;

    for (i = 0; i < rules->nshares; i++) {

        if (rules->shares[i]->side == side) {
            rules->shares[i]->error = "a later rule gives the same selector "
                                      "a share";
            break;
        }
    }

    if (i == NGX_REGISTRY_MAX_SHARES) {
        item->error = "the path has over " ngx_value(NGX_REGISTRY_MAX_SHARES)
                      " shares";
        return;
    }

    item->side = side;
    item->share = rule->share;

    rules->shares[i] = item;
    rules->nshares += (i == rules->nshares);
}


/* shares that come to more than the whole divide it in their proportions */

static void
ngx_registry_rules_scale(ngx_registry_rules_t *rules)
{
    ngx_uint_t                 i, sum, asked;
    ngx_registry_rule_item_t  *item;

    sum = 0;

    for (i = 0; i < rules->nshares; i++) {
        sum += rules->shares[i]->share;
    }

    sum = ngx_max(sum, NGX_REGISTRY_SHARE_WHOLE);
    asked = 0;

    for (i = 0; i < rules->nshares; i++) {
        item = rules->shares[i];

        asked += item->share;
        item->share = asked * NGX_REGISTRY_SHARE_WHOLE / sum - rules->shared;
        rules->shared += item->share;
    }
}


static ngx_int_t
ngx_registry_rules_index(ngx_registry_rules_t *rules)
{
    uint64_t              hash;
    ngx_str_t            *value;
    ngx_uint_t            i;
    ngx_registry_rule_t  *rule;

    for (i = 0; i < rules->count; i++) {

        if (rules->items[i].error) {
            rules->bad++;
            continue;
        }

        rule = &rules->items[i].rule;
        value = &rule->conditions[0].value;

        if (rule->ip.version) {
            hash = ngx_registry_rules_hash_ip(&rule->ip);

        } else if (rule->name.len) {
            hash = ngx_registry_rules_hash(&rule->name, 0);

        } else {
            hash = ngx_registry_hash_bytes(value->data, value->len, 0);
        }

        if (ngx_registry_hash_insert(&rules->index, &rules->items[i].node, hash)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


/* of a host or a key, in lower case */

static uint64_t
ngx_registry_rules_hash(ngx_str_t *text, uint64_t seed)
{
    size_t  i;
    u_char  lower[NGX_REGISTRY_MAX_HOST];

    for (i = 0; i < text->len && i < sizeof(lower); i++) {
        lower[i] = ngx_tolower(text->data[i]);
    }

    return i ? ngx_registry_hash_bytes(lower, i, seed) : seed;
}


void
ngx_registry_rules_apply(ngx_registry_rules_t *rules, ngx_registry_row_t *row,
    ngx_registry_ip_t *ip, ngx_registry_ruling_t *ruling)
{
    ngx_str_t                   rest, name, value;
    ngx_registry_rules_match_t  m;

    ngx_memzero(ruling, sizeof(ngx_registry_ruling_t));

    if (rules == NULL || rules->index.count == 0) {
        return;
    }

    m.row = row;
    m.ip = ip;
    m.ruling = ruling;
    m.weight = NULL;
    m.share = NULL;

    ngx_registry_rules_match(rules, &m, ngx_registry_rules_hash_ip(ip));

    if (row->named) {
        name = ngx_registry_row_host(row);
        ngx_registry_rules_match(rules, &m, ngx_registry_rules_hash(&name, 0));
    }

    rest = ngx_registry_row_meta(row);

    while (ngx_registry_meta_next(&rest, &name, &value) == NGX_OK) {
        ngx_registry_rules_match(rules, &m,
                             ngx_registry_hash_bytes(value.data, value.len, 0));
    }

    ruling->weight = m.weight ? (uint32_t) m.weight->rule.weight : 0;
    ruling->side = m.share ? m.share->side : 0;
}


static void
ngx_registry_rules_match(ngx_registry_rules_t *rules,
    ngx_registry_rules_match_t *m, uint64_t hash)
{
    ngx_registry_hash_node_t  *node;
    ngx_registry_rule_item_t  *item;

    for (node = ngx_registry_hash_first(&rules->index, hash);
         node;
         node = ngx_registry_hash_next(node))
    {
        item = ngx_registry_container(node, ngx_registry_rule_item_t, node);

        if (!ngx_registry_rule_picks(&item->rule, m->row, m->ip)) {
            continue;
        }

        m->ruling->state = ngx_max(m->ruling->state, item->rule.state);

        if (item->rule.weight && (m->weight == NULL || item > m->weight)) {
            m->weight = item;
        }

        if (item->side && (m->share == NULL || item > m->share)) {
            m->share = item;
        }
    }
}


ngx_uint_t
ngx_registry_rule_picks(ngx_registry_rule_t *rule, ngx_registry_row_t *row,
    ngx_registry_ip_t *ip)
{
    ngx_str_t   host;
    ngx_uint_t  i;

    host = ngx_registry_row_host(row);

    if ((rule->port && rule->port != row->port)
        || (rule->ip.version
            && ngx_memcmp(&rule->ip, ip, sizeof(ngx_registry_ip_t)) != 0)
        || (rule->name.len && !ngx_registry_text_same(&rule->name, &host)))
    {
        return 0;
    }

    for (i = 0; i < rule->nconditions; i++) {

        if (!ngx_registry_rule_holds(&rule->conditions[i], row)) {
            return 0;
        }
    }

    return 1;
}


static ngx_uint_t
ngx_registry_rule_holds(ngx_registry_rule_condition_t *cond,
    ngx_registry_row_t *row)
{
    ngx_str_t  rest, name, value;

    rest = ngx_registry_row_meta(row);

    while (ngx_registry_meta_next(&rest, &name, &value) == NGX_OK) {

        if (ngx_registry_str_eq(&value, &cond->value)
            && ngx_registry_text_same(&name, &cond->name))
        {
            return 1;
        }
    }

    return 0;
}
