# For a Prometheus on the head's machine, or in its network namespace.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Every job of the cluster, or one process that runs with `--metrics-port 9464`.
  - job_name: distimpute
    static_configs:
      - targets: ["127.0.0.1:9464"]

  # Ray's own metrics, from every node. The file `ray-token`, beside this one, holds what
  # `ray get-auth-token` prints.
  - job_name: ray
    scrape_interval: 15s
    authorization:
      credentials_file: ray-token
    http_sd_configs:
      - url: http://127.0.0.1:8265/api/prometheus/sd
        authorization:
          type: Bearer # Prometheus 2.42 has no default here.
          credentials_file: ray-token
