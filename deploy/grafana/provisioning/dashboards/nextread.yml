apiVersion: 1
providers:
  - name: nextread
    type: file
    options:
      path: /etc/grafana/dashboards
