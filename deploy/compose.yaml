# Ray, Prometheus and Grafana on one machine; docs/cluster.md has the steps.
#   RAY_AUTH_TOKEN=$(ray get-auth-token --generate) docker compose -f deploy/compose.yaml up --build
name: distimpute

x-ray: &ray
  image: distimpute:cpu
  shm_size: 1gb
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to what `ray get-auth-token --generate` prints}
  volumes:
    - shared:/shared

services:
  head:
    <<: *ray
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: >-
      ray start --block --head --num-cpus=0 --dashboard-host=0.0.0.0
      --object-store-memory=200000000
    healthcheck:
      test: [CMD, ray, health-check]
      interval: 10s
      start_period: 60s
    ports:
      - 127.0.0.1:8265:8265 # Ray's jobs and dashboard
      - 127.0.0.1:9090:9090 # Prometheus
      - 127.0.0.1:3000:3000 # Grafana

  worker:
    <<: *ray
    pull_policy: never
    command: ray start --block --address=head:6379 --object-store-memory=200000000
    depends_on:
      head: {condition: service_healthy}

  # Sharing the head's network lets the metrics endpoint stay on loopback.
  prometheus:
    image: prom/prometheus:v3.5.0
    network_mode: service:head
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    secrets:
      - {source: ray-token, target: /etc/prometheus/ray-token}

  grafana:
    image: grafana/grafana:12.1.0
    network_mode: service:head
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/run.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

secrets:
  ray-token:
    environment: RAY_AUTH_TOKEN

volumes:
  shared:
