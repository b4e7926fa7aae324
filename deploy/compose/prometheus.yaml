global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # Each replica by its own address, not through the balancer.
  - job_name: tiergate
    authorization:
      credentials_file: /run/secrets/metrics_key
    dns_sd_configs:
      - {names: [gateway], type: A, port: 8080, refresh_interval: 15s}
