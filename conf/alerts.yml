# Prometheus alert rules for "registry_status prometheus".  Add this file to
# rule_files in prometheus.yml.

groups:
  - name: nginx_registry
    rules:
      - alert: NginxRegistrySilent
        expr: nginx_registry_state{state="connected"} == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} has no contact with the registry
            {{ $labels.registry }}, so its members are not kept up to date.

      - alert: NginxRegistryWatchSilent
        expr: >-
          nginx_registry_watch_state{state="connected"} == 0
          and on (job, instance, registry)
          nginx_registry_state{state="connected"} == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} reaches the registry {{ $labels.registry }}
            but cannot follow {{ $labels.path }}.

      # A hold may be over in seconds: hence no "for".
      - alert: NginxRegistryHolding
        expr: max_over_time(nginx_registry_watch_holding[5m]) == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} has held members of {{ $labels.upstream }}
            that the registry {{ $labels.registry }} no longer listed.

      - alert: NginxRegistryUpstreamEmpty
        expr: nginx_registry_upstream_serving == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            The upstream {{ $labels.upstream }} on {{ $labels.instance }} has
            no server that can take a request.

      # Nothing takes out an only server that is dead, or those that answer 5xx.
      - alert: NginxRegistryUpstreamFailing
        expr: >-
          nginx_registry_upstream_failing > 0
          and nginx_registry_upstream_failing == nginx_registry_upstream_serving
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            Every server that the upstream {{ $labels.upstream }} on
            {{ $labels.instance }} sends requests to is failing.

      - alert: NginxRegistryServiceEmpty
        expr: nginx_registry_service_serving == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            The service {{ $labels.service }} of {{ $labels.upstream }} on
            {{ $labels.instance }} has no server that can take a request.

      # A failed server is tried again now and then: hence the average.  The
      # other reasons have alerts of their own.
      - alert: NginxRegistryUpstreamDegraded
        expr: >-
          avg_over_time(nginx_registry_upstream_health_reason
          {reason=~"failed|failing|ejected|backup|fail_open"}[5m]) > 0.5
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            The upstream {{ $labels.upstream }} on {{ $labels.instance }} is
            degraded: {{ $labels.reason }}.

      # These are no members, so the upstream's health does not tell of them.
      - alert: NginxRegistryCheckFailing
        expr: nginx_registry_excluded{reason="check_failed"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Servers of {{ $labels.upstream }} fail their check on
            {{ $labels.instance }}; its status has the cause.

      - alert: NginxRegistryRulesNotApplied
        expr: >-
          nginx_registry_bad_rules > 0
          or nginx_registry_rules_watch_state{state="connected"} == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} ignores or cannot read rules of
            {{ $labels.upstream }}; its status has the cause.

      - alert: NginxRegistryZoneNearlyFull
        expr: >-
          nginx_registry_zone_used_bytes / nginx_registry_zone_size_bytes > 0.8
          or nginx_registry_zone_full == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The zone of the registry {{ $labels.registry }} on
            {{ $labels.instance }} is full or nearly so: raise zone_size.
