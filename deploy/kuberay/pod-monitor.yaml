apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: distimpute
  labels:
    release: prometheus # What your Prometheus's podMonitorSelector matches.
spec:
  selector:
    matchLabels:
      app.kubernetes.io/part-of: distimpute
  podTargetLabels: [ray.io/cluster]
  podMetricsEndpoints:
    # Every job's metrics. Only the head has this port.
    - port: distimpute
      interval: 15s
    # Ray's own, from every pod.
    - port: metrics
      interval: 30s
      authorization:
        credentials: {name: distimpute-ray-token, key: auth_token}
