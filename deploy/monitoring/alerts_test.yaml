# For "promtool test rules". In one cluster nothing is wrong; in the other, everything.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster fires nothing
    interval: 1m
    input_series:
      - {series: 'up{job="tiergate", instance="a"}', values: 1x40}
      - {series: 'up{job="tiergate", instance="b"}', values: 1x10 0x15 1x14} # a drain
      - {series: 'tiergate_store_up{instance="a"}', values: 1x10 0 1x29} # one failed scrape
      - {series: 'tiergate_upstream_quarantined{instance="a", upstream="meta"}', values: 0x40}
      - {series: 'tiergate_audit_chain_broken{instance="a"}', values: 0x40}
      - {series: 'tiergate_audit_unsealed_rows{instance="a"}', values: 50x40}
      - {series: 'tiergate_redis_degraded{instance="a"}', values: 0x40}
      - {series: 'tiergate_guard_available{instance="a"}', values: 1x40}
      - {series: 'tiergate_guard_matches_total{instance="a", kind="repo"}', values: 3x40}
      - {series: 'tiergate_config_last_reload_successful{instance="a"}', values: 1x40}
      - {series: 'tiergate_config_info{instance="a", hash="new"}', values: 1x40}
      - {series: 'tiergate_config_info{instance="b", hash="old"}', values: 1x4 stale} # a rollout
      - {series: 'tiergate_calls_total{model="m", outcome="completed"}', values: 0+100x40}
      - {series: 'tiergate_calls_total{model="m", outcome="upstream_error"}', values: 0+5x40}
      - {series: 'tiergate_errors_total{code="rate_limit_exceeded"}', values: 0+2x40}
      - {series: 'tiergate_errors_total{code="upstream_rejected_key"}', values: 0x40}
      - {series: 'tiergate_queue_wait_seconds_bucket{model="m", le="20"}', values: 0+99x40}
      - {series: 'tiergate_queue_wait_seconds_bucket{model="m", le="45"}', values: 0+100x40}
      - {series: 'tiergate_queue_wait_seconds_bucket{model="m", le="+Inf"}', values: 0+100x40}
      # Both replicas report the same spend, and one user at their limit is no incident.
      - {series: 'tiergate_budget_spent_usd{instance="a", budget="org", per="none"}', values: 60x40}
      - {series: 'tiergate_budget_spent_usd{instance="b", budget="org", per="none"}', values: 60x40}
      - {series: 'tiergate_budget_limit_usd{instance="a", budget="org", per="none"}', values: 100x40}
      - {series: 'tiergate_budget_limit_usd{instance="b", budget="org", per="none"}', values: 100x40}
      - {series: 'tiergate_budget_spent_usd{instance="a", budget="each", per="user"}', values: 40x40}
      - {series: 'tiergate_budget_limit_usd{instance="a", budget="each", per="user"}', values: 40x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: each fault fires its alert
    interval: 1m
    input_series:
      - {series: 'up{job="tiergate", instance="a"}', values: 0x40}
      - {series: 'tiergate_store_up{instance="a"}', values: 0x40}
      - {series: 'tiergate_upstream_quarantined{instance="a", upstream="meta"}', values: 1x40}
      - {series: 'tiergate_upstream_quarantined{instance="b", upstream="meta"}', values: 1x40}
      - {series: 'tiergate_audit_chain_broken{instance="a"}', values: 1x40}
      - {series: 'tiergate_audit_unsealed_rows{instance="a"}', values: 20000x40}
      - {series: 'tiergate_redis_degraded{instance="a"}', values: 1x40}
      - {series: 'tiergate_guard_available{instance="a"}', values: 0x40}
      - {series: 'tiergate_guard_matches_total{instance="a", kind="repo"}', values: 0x35 1x4}
      - {series: 'tiergate_config_last_reload_successful{instance="a"}', values: 0x40}
      - {series: 'tiergate_config_info{instance="a", hash="new"}', values: 1x40}
      - {series: 'tiergate_config_info{instance="b", hash="old"}', values: 1x40}
      - {series: 'tiergate_calls_total{model="m", outcome="completed"}', values: 0+100x40}
      - {series: 'tiergate_calls_total{model="m", outcome="cut"}', values: 0+20x40}
      - {series: 'tiergate_errors_total{code="rate_limit_exceeded"}', values: 0+20x40}
      - {series: 'tiergate_errors_total{code="upstream_rejected_key"}', values: 0x38 1 1}
      - {series: 'tiergate_queue_wait_seconds_bucket{model="m", le="20"}', values: 0+80x40}
      - {series: 'tiergate_queue_wait_seconds_bucket{model="m", le="45"}', values: 0+100x40}
      - {series: 'tiergate_queue_wait_seconds_bucket{model="m", le="+Inf"}', values: 0+100x40}
      - {series: 'tiergate_budget_spent_usd{instance="a", budget="org", per="none"}', values: 95x40}
      - {series: 'tiergate_budget_limit_usd{instance="a", budget="org", per="none"}', values: 100x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="TiergateDown"}', value: 1}
          - {labels: '{alertname="TiergateReplicaDown"}', value: 1}
          - {labels: '{alertname="TiergateStoreDown"}', value: 1}
          - {labels: '{alertname="TiergateUpstreamQuarantined"}', value: 1}
          - {labels: '{alertname="TiergateProviderRejectsKey"}', value: 1}
          - {labels: '{alertname="TiergateAuditChainBroken"}', value: 1}
          - {labels: '{alertname="TiergateRedisDegraded"}', value: 1}
          - {labels: '{alertname="TiergateGuardUnavailable"}', value: 1}
          - {labels: '{alertname="TiergateReloadRefused"}', value: 1}
          - {labels: '{alertname="TiergateSettingsDiffer"}', value: 1}
          - {labels: '{alertname="TiergateProviderFailing"}', value: 1}
          - {labels: '{alertname="TiergateCallsTurnedAway"}', value: 1}
          - {labels: '{alertname="TiergateLongWaits"}', value: 1}
          - {labels: '{alertname="TiergateBudgetNearlySpent"}', value: 1}
          - {labels: '{alertname="TiergateAuditBehind"}', value: 1}
          - {labels: '{alertname="TiergateGuardMatched"}', value: 1}
