
/*
 * Copyright (C) The ngx_registry_module authors
 */


#include <record/ngx_registry_parser.h>


#define ngx_registry_paths(...)  (const char *const []) { __VA_ARGS__, NULL }

#define ngx_registry_sources(...)                                             \
    (const ngx_registry_source_t []) {                                        \
        __VA_ARGS__, { .kind = NGX_REGISTRY_SOURCE_END }                      \
    }

#define ngx_registry_field(path, ...)                                         \
    { .kind = NGX_REGISTRY_SOURCE_FIELD, .address = ngx_registry_paths(path), \
      __VA_ARGS__ }

#define ngx_registry_whole(path)  ngx_registry_field(path, .port = NULL)

#define ngx_registry_in_key                                                   \
    { .kind = NGX_REGISTRY_SOURCE_KEY, .port = "port" }


static const ngx_registry_format_t  ngx_registry_formats[] = {
    { ngx_string("plain"), NGX_REGISTRY_FORMAT_PLAIN },
    { ngx_string("json"), NGX_REGISTRY_FORMAT_JSON },
    { ngx_string("apisix"), NGX_REGISTRY_FORMAT_APISIX },
    { ngx_string("confd"), NGX_REGISTRY_FORMAT_PLAIN },
    { ngx_string("curator"), NGX_REGISTRY_FORMAT_CURATOR },
    { ngx_string("dolphinscheduler"), NGX_REGISTRY_FORMAT_DOLPHIN },
    { ngx_string("druid"), NGX_REGISTRY_FORMAT_DRUID },
    { ngx_string("dubbo"), NGX_REGISTRY_FORMAT_DUBBO },
    { ngx_string("etcd-grpc"), NGX_REGISTRY_FORMAT_ETCD_GRPC },
    { ngx_string("eventmesh"), NGX_REGISTRY_FORMAT_EVENTMESH },
    { ngx_string("finagle"), NGX_REGISTRY_FORMAT_FINAGLE },
    { ngx_string("go-micro"), NGX_REGISTRY_FORMAT_GO_MICRO },
    { ngx_string("go-zero"), NGX_REGISTRY_FORMAT_PLAIN },
    { ngx_string("hbase"), NGX_REGISTRY_FORMAT_HBASE },
    { ngx_string("hertz"), NGX_REGISTRY_FORMAT_HERTZ },
    { ngx_string("hiveserver2"), NGX_REGISTRY_FORMAT_HIVE },
    { ngx_string("kafka"), NGX_REGISTRY_FORMAT_KAFKA },
    { ngx_string("kitex"), NGX_REGISTRY_FORMAT_KITEX },
    { ngx_string("kratos"), NGX_REGISTRY_FORMAT_KRATOS },
    { ngx_string("nacos"), NGX_REGISTRY_FORMAT_NACOS },
    { ngx_string("patroni"), NGX_REGISTRY_FORMAT_PATRONI },
    { ngx_string("prometheus"), NGX_REGISTRY_FORMAT_FILE_SD },
    { ngx_string("pulsar"), NGX_REGISTRY_FORMAT_PULSAR },
    { ngx_string("registrator"), NGX_REGISTRY_FORMAT_DOCKER },
    { ngx_string("rpcx"), NGX_REGISTRY_FORMAT_RPCX },
    { ngx_string("skydns"), NGX_REGISTRY_FORMAT_SKYDNS },
    { ngx_string("solr"), NGX_REGISTRY_FORMAT_SOLR },
    { ngx_string("spring-cloud-zookeeper"), NGX_REGISTRY_FORMAT_CURATOR },
    { ngx_string("upsync"), NGX_REGISTRY_FORMAT_UPSYNC },
    { ngx_null_string, 0 }
};


/* every other status says that the server is short of something */

static const ngx_registry_state_word_t  ngx_registry_dolphin_states[] = {
    { "normal", NGX_REGISTRY_UP },
    { "0", NGX_REGISTRY_UP },
    { NULL, NGX_REGISTRY_BUSY }
};


static const ngx_registry_state_word_t  ngx_registry_nacos_states[] = {
    { "false", NGX_REGISTRY_DOWN },
    { "0", NGX_REGISTRY_DOWN },
    { "no", NGX_REGISTRY_DOWN },
    { "off", NGX_REGISTRY_DOWN },
    { NULL, NGX_REGISTRY_UP }
};


static const ngx_registry_state_word_t  ngx_registry_patroni_states[] = {
    { "running", NGX_REGISTRY_UP },
    { NULL, NGX_REGISTRY_DOWN }
};


static const ngx_registry_state_word_t  ngx_registry_spring_states[] = {
    { "up", NGX_REGISTRY_UP },
    { NULL, NGX_REGISTRY_DOWN }
};


static const char *const  ngx_registry_usual_addresses[] = {
    "address", "addr", "ip", "host", "hostname", "endpoint", "url", NULL
};


static const char *const  ngx_registry_usual_labels[] = {
    "metadata", "meta", "labels", NULL
};


static const char *const  ngx_registry_usual_fields[] = {
    "host", "port", "ports", "weight", "state", "address", "addr", "ip",
    "hostname", "endpoint", "endpoints", "url", "enabled", "healthy",
    "disabled", "down", "draining", "backup", "max_fails", "max_conns",
    "fail_timeout", NULL
};


static const char *const  ngx_registry_usual_states[] = {
    "state", "status", NULL
};


/* the first that fits counts, so the common ones come last */

const ngx_registry_layout_t  ngx_registry_layouts[] = {

    { .formats = NGX_REGISTRY_FORMAT_DOLPHIN,
      .all = ngx_registry_paths("reportTime", "startupTime"),
      .sources = ngx_registry_sources(
          ngx_registry_field("host", .port = "port"),
          ngx_registry_in_key),
      .weight = ngx_registry_paths("workerHostWeight"),
      .heartbeat = ngx_registry_paths("reportTime"),
      .state = ngx_registry_paths("serverStatus"),
      .states = ngx_registry_dolphin_states,
      .meta = ngx_registry_paths("workerGroup", "processId") },

    /* a Nacos instance whose metadata holds EventMesh's heartbeat */

    { .formats = NGX_REGISTRY_FORMAT_EVENTMESH|NGX_REGISTRY_FORMAT_NACOS,
      .all = ngx_registry_paths("ip", "metadata.instanceId",
                                "metadata.timestamp", "metadata.address"),
      .sources = ngx_registry_sources(ngx_registry_field("ip", .port = "port")),
      .weight = ngx_registry_paths("weight"),
      .heartbeat = ngx_registry_paths("metadata.timestamp"),
      .labels = ngx_registry_paths("metadata"),
      .meta = ngx_registry_paths("clusterName"),
      .omit = ngx_registry_paths("timestamp", "address"),
      .strict = 1,
      .switches = 1 },

    { .formats = NGX_REGISTRY_FORMAT_EVENTMESH,
      .all = ngx_registry_paths("eventMeshName", "endpoint"),
      .sources = ngx_registry_sources(ngx_registry_whole("endpoint")),
      .labels = ngx_registry_paths("metadata"),
      .meta = ngx_registry_paths("eventMeshClusterName", "eventMeshName") },

    /* before 1.0, Nacos had "valid" for "healthy" */

    { .formats = NGX_REGISTRY_FORMAT_NACOS|NGX_REGISTRY_FORMAT_DUBBO,
      .all = ngx_registry_paths("ip"),
      .any = ngx_registry_paths("clusterName", "instanceId", "serviceName",
                                "ephemeral"),
      .none = ngx_registry_usual_states,
      .sources = ngx_registry_sources(
          ngx_registry_field("ip", .port = "port",
                             .schemes = "metadata.protocol"),
          { .kind = NGX_REGISTRY_SOURCE_PROTOCOLS, .asked = 1,
            .from = "metadata.dubbo.endpoints",
            .address = ngx_registry_paths("ip") }),
      .weight = ngx_registry_paths("weight"),
      .state = ngx_registry_paths("healthy", "valid"),
      .states = ngx_registry_nacos_states,
      .labels = ngx_registry_paths("metadata"),
      .meta = ngx_registry_paths("clusterName"),
      .strict = 1,
      .switches = 1 },

    { .formats = NGX_REGISTRY_FORMAT_PULSAR,
      .any = ngx_registry_paths("webServiceUrl", "webServiceUrlTls",
                                "pulsarServiceUrl", "pulsarServiceUrlTls"),
      .sources = ngx_registry_sources(
          ngx_registry_whole("webServiceUrl"),
          ngx_registry_whole("pulsarServiceUrl"),
          ngx_registry_whole("webServiceUrlTls"),
          ngx_registry_whole("pulsarServiceUrlTls"),
          { .kind = NGX_REGISTRY_SOURCE_LISTENERS, .asked = 1,
            .from = "advertisedListeners",
            .address = ngx_registry_paths("brokerServiceUrl", "brokerHttpUrl",
                                          "brokerServiceUrlTls",
                                          "brokerHttpsUrl") }),
      .heartbeat = ngx_registry_paths("lastUpdate"),
      .labels = ngx_registry_paths("properties"),
      .meta = ngx_registry_paths("brokerId", "brokerVersion",
                                 "brokerVersionString", "loadManagerClassName",
                                 "persistentTopicsEnabled",
                                 "nonPersistentTopicsEnabled") },

    /* Pulsar's leader */

    { .formats = NGX_REGISTRY_FORMAT_PULSAR,
      .all = ngx_registry_paths("serviceUrl"),
      .none = ngx_registry_usual_addresses,
      .sources = ngx_registry_sources(ngx_registry_whole("serviceUrl")),
      .meta = ngx_registry_paths("brokerId") },

    { .formats = NGX_REGISTRY_FORMAT_CURATOR|NGX_REGISTRY_FORMAT_DUBBO
                 |NGX_REGISTRY_FORMAT_DRUID,
      .all = ngx_registry_paths("registrationTimeUTC"),
      .sources = ngx_registry_sources(
          ngx_registry_field("address", .port = "port", .optional = 1,
                             .scheme = ngx_string("http")),
          ngx_registry_field("address", .port = "sslPort", .optional = 1,
                             .scheme = ngx_string("https")),
          { .kind = NGX_REGISTRY_SOURCE_PROTOCOLS,
            .from = "payload.metadata.dubbo.endpoints",
            .address = ngx_registry_paths("address") }),
      .weight = ngx_registry_paths("payload.metadata.weight"),
      .state = ngx_registry_paths("payload.metadata.instance_status"),
      .states = ngx_registry_spring_states,
      .labels = ngx_registry_paths("payload.metadata"),
      .meta = ngx_registry_paths("name", "id", "serviceType"),
      .omit = ngx_registry_paths("dubbo.endpoints"),
      .switches = 1 },

    { .formats = NGX_REGISTRY_FORMAT_DRUID,
      .all = ngx_registry_paths("druidNode"),
      .sources = ngx_registry_sources(
          ngx_registry_field("druidNode.host", .optional = 1,
                             .port = "druidNode.plaintextPort",
                             .scheme = ngx_string("http")),
          ngx_registry_field("druidNode.host", .optional = 1,
                             .port = "druidNode.tlsPort",
                             .scheme = ngx_string("https"))),
      .meta = ngx_registry_paths("nodeType", "druidNode.service",
                                 "druidNode.version",
                                 "services.dataNodeService.tier") },

    /* a server of Druid's segments */

    { .formats = NGX_REGISTRY_FORMAT_DRUID,
      .all = ngx_registry_paths("hostAndTlsPort", "maxSize"),
      .sources = ngx_registry_sources(
          ngx_registry_field("host", .scheme = ngx_string("http")),
          ngx_registry_field("hostAndTlsPort", .scheme = ngx_string("https"))),
      .omit = ngx_registry_paths("host"),
      .open = 1 },

    { .formats = NGX_REGISTRY_FORMAT_FINAGLE,
      .all = ngx_registry_paths("serviceEndpoint"),
      .sources = ngx_registry_sources(
          ngx_registry_field("serviceEndpoint.host",
                             .port = "serviceEndpoint.port"),
          { .kind = NGX_REGISTRY_SOURCE_LISTENERS, .asked = 1,
            .from = "additionalEndpoints",
            .address = ngx_registry_paths("host"), .port = "port" }),
      .state = ngx_registry_paths("status"),
      .states = ngx_registry_state_words,
      .labels = ngx_registry_paths("metadata"),
      .meta = ngx_registry_paths("shard") },

    { .formats = NGX_REGISTRY_FORMAT_KAFKA,
      .all = ngx_registry_paths("jmx_port", "version"),
      .none = ngx_registry_usual_states,
      .sources = ngx_registry_sources(
          ngx_registry_field("host", .port = "port"),
          { .kind = NGX_REGISTRY_SOURCE_URLS, .from = "endpoints",
            .schemes = "listener_security_protocol_map" }),
      .meta = ngx_registry_paths("rack") },

    { .formats = NGX_REGISTRY_FORMAT_PATRONI,
      .any = ngx_registry_paths("conn_url", "api_url"),
      .none = ngx_registry_usual_addresses,
      .sources = ngx_registry_sources(
          ngx_registry_whole("conn_url"),
          { .kind = NGX_REGISTRY_SOURCE_FIELD, .asked = 1,
            .address = ngx_registry_paths("api_url"),
            .listener = ngx_string("api") },
          { .kind = NGX_REGISTRY_SOURCE_FIELD, .asked = 1,
            .address = ngx_registry_paths("proxy_url"),
            .listener = ngx_string("proxy") }),
      .state = ngx_registry_paths("state"),
      .states = ngx_registry_patroni_states,
      .meta = ngx_registry_paths("role", "state", "replication_state",
                                 "timeline", "version", "tags") },

    { .formats = NGX_REGISTRY_FORMAT_ETCD_GRPC,
      .all = ngx_registry_paths("Op", "Addr"),
      .sources = ngx_registry_sources(ngx_registry_whole("Addr")),
      .weight = ngx_registry_paths("Metadata.weight"),
      .labels = ngx_registry_paths("Metadata") },

    { .formats = NGX_REGISTRY_FORMAT_GO_MICRO,
      .all = ngx_registry_paths("nodes", "name", "version"),
      .none = ngx_registry_usual_addresses,
      .list = ngx_registry_paths("nodes"),
      .labels = ngx_registry_paths("metadata"),
      .meta = ngx_registry_paths("name", "version") },

    { .formats = NGX_REGISTRY_FORMAT_KRATOS,
      .all = ngx_registry_paths("endpoints", "id", "name", "version"),
      .none = ngx_registry_usual_addresses,
      .sources = ngx_registry_sources(
          { .kind = NGX_REGISTRY_SOURCE_URLS, .from = "endpoints" }),
      .weight = ngx_registry_paths("metadata.weight"),
      .labels = ngx_registry_paths("metadata"),
      .meta = ngx_registry_paths("id", "name", "version") },

    { .formats = NGX_REGISTRY_FORMAT_KITEX|NGX_REGISTRY_FORMAT_HERTZ,
      .all = ngx_registry_paths("network", "address", "weight", "tags"),
      .none = ngx_registry_usual_states,
      .sources = ngx_registry_sources(ngx_registry_whole("address")),
      .weight = ngx_registry_paths("weight"),
      .default_weight = 10,
      .labels = ngx_registry_paths("tags") },

    { .formats = NGX_REGISTRY_FORMAT_DOCKER,
      .all = ngx_registry_paths("IP", "PublicPort"),
      .sources = ngx_registry_sources(
          ngx_registry_field("IP", .port = "PublicPort")),
      .labels = ngx_registry_paths("Attrs"),
      .meta = ngx_registry_paths("Name", "ContainerID", "Tags") },

    /* what the type "docker" makes of a container */

    { .formats = NGX_REGISTRY_FORMAT_JSON,
      .all = ngx_registry_paths("container_endpoints"),
      .sources = ngx_registry_sources(
          { .kind = NGX_REGISTRY_SOURCE_CHOICES,
            .from = "container_endpoints" }),
      .weight = ngx_registry_paths("weight"),
      .state = ngx_registry_usual_states,
      .states = ngx_registry_state_words,
      .labels = ngx_registry_usual_labels,
      .strict = 1 },

    { .formats = NGX_REGISTRY_FORMAT_FILE_SD|NGX_REGISTRY_FORMAT_JSON,
      .all = ngx_registry_paths("targets"),
      .list = ngx_registry_paths("targets"),
      .labels = ngx_registry_paths("labels") },

    /* APISIX's upstream, and a route or a service that holds one */

    { .formats = NGX_REGISTRY_FORMAT_APISIX,
      .all = ngx_registry_paths("nodes"),
      .any = ngx_registry_paths("type", "hash_on", "pass_host"),
      .none = ngx_registry_paths("host", "address", "addr", "ip", "hostname",
                                 "endpoint", "url", "endpoints", "servers",
                                 "members", "instances", "hosts"),
      .list = ngx_registry_paths("nodes"),
      .labels = ngx_registry_usual_labels,
      .ranked = 1 },

    /* a route's "host" and "hosts" are the names that it answers to */

    { .formats = NGX_REGISTRY_FORMAT_APISIX,
      .all = ngx_registry_paths("upstream.nodes"),
      .none = ngx_registry_paths("port", "ports", "address", "addr", "ip",
                                 "hostname", "endpoint", "url", "endpoints",
                                 "servers", "members", "instances", "nodes"),
      .list = ngx_registry_paths("upstream.nodes"),
      .labels = ngx_registry_paths("upstream.labels", "labels"),
      .ranked = 1 },

    { .formats = NGX_REGISTRY_FORMAT_SKYDNS|NGX_REGISTRY_FORMAT_DOCKER,
      .all = ngx_registry_paths("host"),
      .none = ngx_registry_usual_states,
      .key = "/skydns/",
      .sources = ngx_registry_sources(
          ngx_registry_field("host", .port = "port")),
      .weight = ngx_registry_paths("weight"),
      .meta = ngx_registry_paths("priority", "group"),
      .common = 1 },

    { .formats = NGX_REGISTRY_FORMAT_JSON|NGX_REGISTRY_FORMAT_APISIX,
      .any = ngx_registry_paths("host", "address", "addr", "ip", "hostname",
                                "endpoint", "url", "endpoints"),
      .sources = ngx_registry_sources(
          { .kind = NGX_REGISTRY_SOURCE_FIELD,
            .address = ngx_registry_usual_addresses, .port = "port" },
          { .kind = NGX_REGISTRY_SOURCE_PORTS,
            .address = ngx_registry_usual_addresses, .from = "ports" },
          { .kind = NGX_REGISTRY_SOURCE_URLS, .from = "endpoints" }),
      .weight = ngx_registry_paths("weight"),
      .state = ngx_registry_usual_states,
      .states = ngx_registry_state_words,
      .labels = ngx_registry_usual_labels,
      .omit = ngx_registry_usual_fields,
      .strict = 1,
      .switches = 1,
      .open = 1,
      .common = 1 },

    { .formats = NGX_REGISTRY_FORMAT_JSON|NGX_REGISTRY_FORMAT_APISIX,
      .any = ngx_registry_paths("servers", "members", "instances", "hosts",
                                "nodes"),
      .list = ngx_registry_paths("servers", "members", "instances", "hosts",
                                 "nodes"),
      .labels = ngx_registry_usual_labels },

    /* Hertz on ZooKeeper */

    { .formats = NGX_REGISTRY_FORMAT_HERTZ,
      .all = ngx_registry_paths("Weight", "Tags"),
      .sources = ngx_registry_sources(ngx_registry_in_key),
      .weight = ngx_registry_paths("Weight"),
      .default_weight = 10,
      .labels = ngx_registry_paths("Tags") },

    { .formats = NGX_REGISTRY_FORMAT_UPSYNC|NGX_REGISTRY_FORMAT_JSON,
      .any = ngx_registry_paths("weight", "max_fails", "fail_timeout",
                                "max_conns", "down", "backup", "state", "port",
                                "metadata", "meta", "labels"),
      .sources = ngx_registry_sources(ngx_registry_in_key),
      .weight = ngx_registry_paths("weight"),
      .state = ngx_registry_usual_states,
      .states = ngx_registry_state_words,
      .labels = ngx_registry_usual_labels,
      .omit = ngx_registry_usual_fields,
      .switches = 1,
      .open = 1,
      .common = 1 },

    { .formats = 0 }
};


/* for "address_field", which a source with no "address" stands for */

const ngx_registry_layout_t  ngx_registry_own_layout = {
    .formats = NGX_REGISTRY_FORMAT_JSON,
    .sources = ngx_registry_sources(
        { .kind = NGX_REGISTRY_SOURCE_FIELD, .port = "port" },
        { .kind = NGX_REGISTRY_SOURCE_PORTS, .from = "ports" }),
    .weight = ngx_registry_paths("weight"),
    .state = ngx_registry_usual_states,
    .states = ngx_registry_state_words,
    .labels = ngx_registry_usual_labels,
    .omit = ngx_registry_usual_fields,
    .switches = 1,
    .open = 1
};


const ngx_registry_format_t *
ngx_registry_format_find(ngx_str_t *name)
{
    const ngx_registry_format_t  *format;

    for (format = ngx_registry_formats; format->name.len; format++) {
        if (ngx_registry_text_same(&format->name, name)) {
            return format;
        }
    }

    return NULL;
}
