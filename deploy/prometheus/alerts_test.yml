# promtool test rules deploy/prometheus/alerts_test.yml
# Time starts at 0, and each series has one value a minute.
rule_files:
  - alerts.yml

tests:
  - name: a silent run is stalled, unless it has ended
    interval: 1m
    input_series:
      - {series: 'distimpute_run_last_event_timestamp_seconds{run="silent"}', values: 0+0x20}
      - {series: 'distimpute_run_active{run="silent"}', values: 1+0x20}
      - {series: 'distimpute_run_last_event_timestamp_seconds{run="busy"}', values: 0+60x20}
      - {series: 'distimpute_run_active{run="busy"}', values: 1+0x20}
      - {series: 'distimpute_run_last_event_timestamp_seconds{run="ended"}', values: 0+0x20}
      - {series: 'distimpute_run_active{run="ended"}', values: 0+0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: DistimputeStalled}
      - eval_time: 13m
        alertname: DistimputeStalled
        exp_alerts:
          - exp_labels: {run: silent, severity: warning}
            exp_annotations:
              summary: Run silent has reported nothing for ten minutes.
              description: Its driver was killed, or its workers hang. The same command resumes it.

  - name: a divergence alerts for a quarter of an hour, even before the first scrape
    interval: 1m
    input_series:
      - {series: 'distimpute_divergences_total{run="early"}', values: 1+0x60}
      - {series: 'distimpute_divergences_total{run="late"}', values: 0+0x29 1+0x30}
      - {series: 'distimpute_divergences_total{run="sound"}', values: 0+0x60}
    alert_rule_test:
      - eval_time: 2m
        alertname: DistimputeDiverged
        exp_alerts:
          - exp_labels: {run: early, severity: warning}
            exp_annotations:
              summary: A model of run early has diverged.
              description: Lower the model's learning rate.
      - eval_time: 32m
        alertname: DistimputeDiverged
        exp_alerts:
          - exp_labels: {run: late, severity: warning}
            exp_annotations:
              summary: A model of run late has diverged.
              description: Lower the model's learning rate.
      - {eval_time: 55m, alertname: DistimputeDiverged}

  - name: the straggler is the worker that does not wait
    interval: 1m
    input_series:
      - {series: 'distimpute_worker_phase_seconds_total{run="a",rank="0",phase="compute"}', values: 0+20x20}
      - {series: 'distimpute_worker_phase_seconds_total{run="a",rank="0",phase="all_reduce"}', values: 0+40x20}
      - {series: 'distimpute_worker_phase_seconds_total{run="a",rank="1",phase="compute"}', values: 0+20x20}
      - {series: 'distimpute_worker_phase_seconds_total{run="a",rank="1",phase="sampling"}', values: 0+38x20}
      - {series: 'distimpute_worker_phase_seconds_total{run="a",rank="1",phase="all_reduce"}', values: 0+2x20}
      - {series: 'distimpute_worker_phase_seconds_total{run="even",rank="0",phase="compute"}', values: 0+50x20}
      - {series: 'distimpute_worker_phase_seconds_total{run="even",rank="1",phase="compute"}', values: 0+55x20}
      - {series: 'distimpute_worker_phase_seconds_total{run="alone",rank="0",phase="compute"}', values: 0+60x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DistimputeStraggler
        exp_alerts:
          - exp_labels: {run: a, rank: "1", severity: info}
            exp_annotations:
              summary: Worker 1 of run a keeps the others waiting.
              description: Look for other load, or slower hardware, on its node.

  - name: a checkpoint is stale only while training goes on
    interval: 1m
    input_series:
      - {series: 'distimpute_checkpoint_timestamp_seconds{run="unsaved"}', values: 0+0x40}
      - {series: 'distimpute_training_last_step_timestamp_seconds{run="unsaved"}', values: 0+60x40}
      - {series: 'distimpute_run_active{run="unsaved"}', values: 1+0x40}
      - {series: 'distimpute_checkpoint_timestamp_seconds{run="saved"}', values: 0+55x40}
      - {series: 'distimpute_training_last_step_timestamp_seconds{run="saved"}', values: 0+60x40}
      - {series: 'distimpute_run_active{run="saved"}', values: 1+0x40}
      - {series: 'distimpute_checkpoint_timestamp_seconds{run="predicting"}', values: 0+0x40}
      - {series: 'distimpute_training_last_step_timestamp_seconds{run="predicting"}', values: 0+0x40}
      - {series: 'distimpute_run_active{run="predicting"}', values: 1+0x40}
    alert_rule_test:
      - {eval_time: 29m, alertname: DistimputeStaleCheckpoint}
      - eval_time: 35m
        alertname: DistimputeStaleCheckpoint
        exp_alerts:
          - exp_labels: {run: unsaved, severity: warning}
            exp_annotations:
              summary: Run unsaved has trained for half an hour without a checkpoint.
              description: A failure now would lose all of that work.
