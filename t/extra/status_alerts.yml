# For "promtool test rules".  In each case one series calls for the alert, and
# the others come close without doing so.

rule_files:
  - ../../conf/alerts.yml

evaluation_interval: 30s

tests:
  - interval: 30s
    input_series:
      - series: nginx_registry_state{instance="a", registry="lost", state="connected"}
        values: 1 1 0x8
      - series: nginx_registry_state{instance="a", registry="blip", state="connected"}
        values: 1 1 1 1 0 1x5
      - series: nginx_registry_state{instance="a", registry="blip", state="stopped"}
        values: 0x10
      - series: nginx_registry_watch_state{instance="a", registry="lost", path="/x", state="connected"}
        values: 1 1 0x8
      - series: nginx_registry_watch_state{instance="a", registry="blip", path="/y", state="connected"}
        values: 0x10
    alert_rule_test:
      - eval_time: 90s
        alertname: NginxRegistrySilent
      - eval_time: 2m
        alertname: NginxRegistrySilent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, registry: lost, state: connected}
            exp_annotations:
              summary: a has no contact with the registry lost, so its members are not kept up to date.
      - eval_time: 4m
        alertname: NginxRegistryWatchSilent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, registry: blip, path: /y, state: connected}
            exp_annotations:
              summary: a reaches the registry blip but cannot follow /y.

  - interval: 30s
    input_series:
      - series: nginx_registry_watch_holding{instance="a", upstream="api", registry="main"}
        values: 0 1 0x20
      - series: nginx_registry_watch_holding{instance="a", upstream="web", registry="main"}
        values: 0x22
    alert_rule_test:
      - eval_time: 2m
        alertname: NginxRegistryHolding
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, upstream: api, registry: main}
            exp_annotations:
              summary: a has held members of api that the registry main no longer listed.
      - eval_time: 7m
        alertname: NginxRegistryHolding

  - interval: 30s
    input_series:
      - series: nginx_registry_upstream_serving{instance="a", upstream="api"}
        values: 2 0x5
      - series: nginx_registry_upstream_failing{instance="a", upstream="api"}
        values: 0x6
      - series: nginx_registry_upstream_serving{instance="a", upstream="web"}
        values: 2 2 0 1x3
      - series: nginx_registry_upstream_serving{instance="a", upstream="lone"}
        values: 1x6
      - series: nginx_registry_upstream_failing{instance="a", upstream="lone"}
        values: 0 1x5
      - series: nginx_registry_upstream_serving{instance="a", upstream="pair"}
        values: 2x6
      - series: nginx_registry_upstream_failing{instance="a", upstream="pair"}
        values: 1x6
      - series: nginx_registry_service_serving{instance="a", upstream="all", service="cart"}
        values: 2 0x5
      - series: nginx_registry_service_serving{instance="a", upstream="all", service="shop"}
        values: 1 1 0 1x3
    alert_rule_test:
      - eval_time: 1m
        alertname: NginxRegistryUpstreamEmpty
      - eval_time: 2m
        alertname: NginxRegistryUpstreamEmpty
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, upstream: api}
            exp_annotations:
              summary: The upstream api on a has no server that can take a request.
      - eval_time: 2m
        alertname: NginxRegistryUpstreamFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, upstream: lone}
            exp_annotations:
              summary: Every server that the upstream lone on a sends requests to is failing.
      - eval_time: 2m
        alertname: NginxRegistryServiceEmpty
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, upstream: all, service: cart}
            exp_annotations:
              summary: The service cart of all on a has no server that can take a request.

  - interval: 30s
    input_series:
      - series: nginx_registry_upstream_health_reason{instance="a", upstream="api", reason="failed"}
        values: 0 1 1 1 0 1 1 1 0 1 1 1 0 1 1
      - series: nginx_registry_upstream_health_reason{instance="a", upstream="api", reason="holding"}
        values: 1x14
      - series: nginx_registry_upstream_health_reason{instance="a", upstream="web", reason="failed"}
        values: 0x9 1 1 0x3
      - series: nginx_registry_upstream_health_reason{instance="a", upstream="web", reason="fail_open"}
        values: 0 1x13
    alert_rule_test:
      - eval_time: 2m
        alertname: NginxRegistryUpstreamDegraded
      - eval_time: 6m
        alertname: NginxRegistryUpstreamDegraded
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, upstream: api, reason: failed}
            exp_annotations:
              summary: "The upstream api on a is degraded: failed."
          - exp_labels: {severity: warning, instance: a, upstream: web, reason: fail_open}
            exp_annotations:
              summary: "The upstream web on a is degraded: fail_open."

  - interval: 1m
    input_series:
      - series: nginx_registry_excluded{instance="a", upstream="api", reason="check_failed"}
        values: 0 2x9
      - series: nginx_registry_excluded{instance="a", upstream="api", reason="superseded"}
        values: 1x10
      - series: nginx_registry_excluded{instance="a", upstream="web", reason="check_failed"}
        values: 0 1 1 0 1x6
    alert_rule_test:
      - eval_time: 5m
        alertname: NginxRegistryCheckFailing
      - eval_time: 7m
        alertname: NginxRegistryCheckFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, upstream: api, reason: check_failed}
            exp_annotations:
              summary: Servers of api fail their check on a; its status has the cause.

  - interval: 1m
    input_series:
      - series: nginx_registry_zone_size_bytes{instance="a", registry="tight"}
        values: 100x10
      - series: nginx_registry_zone_used_bytes{instance="a", registry="tight"}
        values: 81x10
      - series: nginx_registry_zone_size_bytes{instance="a", registry="roomy"}
        values: 100x10
      - series: nginx_registry_zone_used_bytes{instance="a", registry="roomy"}
        values: 80x10
      - series: nginx_registry_zone_full{instance="a", registry="roomy"}
        values: 0x10
      - series: nginx_registry_zone_full{instance="a", registry="full"}
        values: 1x10
    alert_rule_test:
      - eval_time: 4m
        alertname: NginxRegistryZoneNearlyFull
      - eval_time: 6m
        alertname: NginxRegistryZoneNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, registry: tight}
            exp_annotations:
              summary: "The zone of the registry tight on a is full or nearly so: raise zone_size."
          - exp_labels: {severity: warning, instance: a, registry: full}
            exp_annotations:
              summary: "The zone of the registry full on a is full or nearly so: raise zone_size."
