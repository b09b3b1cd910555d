apiVersion: 1
providers:
  - name: distimpute
    type: file
    options:
      path: /etc/grafana/dashboards
