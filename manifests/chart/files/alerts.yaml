groups:
  - name: taintgate
    rules:
      - alert: TaintgateDown
        expr: absent(taintgate_policy_info)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No taintgate replica is reporting. In enforce mode, the pods that the guard cannot admit are being refused.
      - alert: TaintgateCannotJudge
        expr: sum(rate(taintgate_reviews_total{outcome=~"error|shed|abandoned"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: taintgate is answering reviews with errors, or too late. Its log has the cause.
      - alert: TaintgateNotRegistered
        expr: min by (configuration) (taintgate_registered) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.configuration }} is missing or empty, so the policy is not applied."
      - alert: TaintgateGuardNotCurrent
        expr: max by (state) (taintgate_guard{state!~"current|off"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The guard's state is {{ $labels.state }}, so an outage would stop pods or apply an old policy. taintgate's log has the cause."
      - alert: TaintgateReloadFailing
        expr: max by (source) (taintgate_reload_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The new {{ $labels.source }} cannot be loaded. A replica that restarts now may not come back."
      - alert: TaintgatePoliciesDiffer
        expr: count(count by (hash, mode) (taintgate_policy_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: taintgate's replicas are running different policies.
      - alert: TaintgateCertificateExpiring
        expr: min(taintgate_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: taintgate's certificate expires within a week and has not been renewed.
      - alert: TaintgateCacheStale
        expr: min(taintgate_cache_current) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: taintgate cannot watch namespaces or nodes.
      - alert: TaintgateSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(taintgate_review_duration_seconds_bucket[5m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes taintgate over half a second.
