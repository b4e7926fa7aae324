# Prometheus alert rules. They expect each replica to be scraped under job="tiergate".
# What replicas share (budgets, limits, quarantines) is taken with max, not summed.
groups:
  - name: tiergate
    rules:
      - alert: TiergateDown
        expr: absent(up{job="tiergate"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can be scraped. The gateway is down, or Prometheus's key was revoked.

      - alert: TiergateReplicaDown
        expr: up{job="tiergate"} == 0
        for: 20m # a draining replica no longer listens
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: TiergateStoreDown
        expr: tiergate_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the database, and refuses model calls."

      - alert: TiergateUpstreamQuarantined
        expr: max by (upstream) (tiergate_upstream_quarantined) == 1
        labels: {severity: critical}
        annotations:
          summary: "Upstream {{ $labels.upstream }} showed signs of training on its traffic. Check the account before releasing it."

      - alert: TiergateProviderRejectsKey
        expr: sum(increase(tiergate_errors_total{code="upstream_rejected_key"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The provider refuses the gateway's key. Check the key and the account's billing.

      - alert: TiergateAuditChainBroken
        expr: max(tiergate_audit_chain_broken) == 1
        labels: {severity: critical}
        annotations:
          summary: A sealed row of the ledger was changed. "tiergate audit verify" names it.

      - alert: TiergateRedisDegraded
        expr: tiergate_redis_degraded == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis. It keeps to its share of the limits, with no reply cache."

      - alert: TiergateGuardUnavailable
        expr: tiergate_guard_available == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read a guard index, so all its calls pay Standard prices."

      - alert: TiergateReloadRefused
        expr: tiergate_config_last_reload_successful == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its settings file, and still follows the old policy."

      - alert: TiergateSettingsDiffer
        expr: count(count by (hash) (tiergate_config_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The replicas have different settings, so policy depends on which one answers.

      - alert: TiergateProviderFailing
        expr: |
          sum by (model) (rate(tiergate_calls_total{outcome=~"upstream_error|cut"}[10m]))
            / sum by (model) (rate(tiergate_calls_total{outcome=~"completed|upstream_error|cut"}[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the calls sent to {{ $labels.model }} fail."

      - alert: TiergateCallsTurnedAway
        expr: |
          sum(rate(tiergate_errors_total{code="rate_limit_exceeded"}[10m]))
            / sum(rate(tiergate_calls_total[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a twentieth of calls get 429. Demand is above the provider's limits, or a key's.

      - alert: TiergateLongWaits
        expr: histogram_quantile(0.95, sum by (model, le) (rate(tiergate_queue_wait_seconds_bucket[10m]))) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One call in twenty waits over 20 seconds for {{ $labels.model }}."

      - alert: TiergateBudgetNearlySpent
        expr: max by (budget) (tiergate_budget_spent_usd{per="none"} / (tiergate_budget_limit_usd > 0)) >= 0.9
        labels: {severity: warning}
        annotations:
          summary: "Nine tenths of the shared budget {{ $labels.budget }} are spent."

      - alert: TiergateAuditBehind
        expr: max(tiergate_audit_unsealed_rows) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls are being booked faster than they are sealed into the audit chain.

      - alert: TiergateGuardMatched
        expr: sum by (kind) (increase(tiergate_guard_matches_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "The guard matched a call bound for Contributor ({{ $labels.kind }}). The dashboard's policy page has it."
