apiVersion: 1
providers:
  - {name: watchnext, type: file, options: {path: /etc/grafana/dashboards}}
