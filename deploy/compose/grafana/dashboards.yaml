apiVersion: 1
providers:
  - name: tiergate
    type: file
    options:
      path: /etc/grafana/dashboards
