groups:
  - name: distimpute
    rules:
      - alert: DistimputeStalled
        expr: |
          time() - distimpute_run_last_event_timestamp_seconds > 600
          and distimpute_run_active == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Run {{ $labels.run }} has reported nothing for ten minutes.
          description: Its driver was killed, or its workers hang. The same command resumes it.

      - alert: DistimputeDiverged
        # The second clause is for a run that diverged before its first scrape.
        expr: |
          increase(distimpute_divergences_total[15m]) > 0
          or (distimpute_divergences_total > 0 unless distimpute_divergences_total offset 15m)
        labels:
          severity: warning
        annotations:
          summary: A model of run {{ $labels.run }} has diverged.
          description: Lower the model's learning rate.

      - alert: DistimputeStraggler
        # Workers step together, so their speeds are equal. The slow one is busy while the others
        # wait in the all-reduce.
        expr: |
          sum without (phase) (rate(distimpute_worker_phase_seconds_total{phase!="all_reduce"}[5m]))
          > ignoring (rank) group_left ()
          1.5 * quantile without (rank) (0.25, sum without (phase) (
            rate(distimpute_worker_phase_seconds_total{phase!="all_reduce"}[5m])
          ))
        for: 5m
        labels:
          severity: info
        annotations:
          summary: Worker {{ $labels.rank }} of run {{ $labels.run }} keeps the others waiting.
          description: Look for other load, or slower hardware, on its node.

      - alert: DistimputeStaleCheckpoint
        expr: |
          time() - distimpute_checkpoint_timestamp_seconds > 1800
          and time() - distimpute_training_last_step_timestamp_seconds < 120
          and distimpute_run_active == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Run {{ $labels.run }} has trained for half an hour without a checkpoint.
          description: A failure now would lose all of that work.
