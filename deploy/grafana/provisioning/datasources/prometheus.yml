apiVersion: 1
datasources:
  - name: Prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090 # In compose.yaml, Grafana shares Prometheus's network namespace.
    isDefault: true
    jsonData:
      timeInterval: 5s
