# Tune on your own data. Copy this file, put in your paths, and run
#   distimpute sweep my_sweep.yaml -o DIR
# Then pass a file of DIR/best/ to `distimpute impute --config`. docs/sweeps.md has every key.

data:
  mine: # The name in the results. There may be several graphs.
    nodes: /shared/nodes.parquet # On a cluster: paths that every node sees, or URIs.
    edges: /shared/edges.parquet
    # options: {id: customer_id, ignore: [name], categorical: [zip]} # As the command line's.
  # ingested: {store: /shared/store}

# Each combination is a condition. Trials compete only within one.
conditions:
  model: [hopnet]
  seed: [0]
  # With both ratios at 0, nothing more is hidden and trials are tuned for your real gaps. Raise
  # them to hide known values, and see how well those come back.
  missing: [0] # The share of nodes that lose all their values.
  incomplete: [0] # The share of the other nodes' cells.

# Settings of every trial, as with --config and --set.
# config: base.yaml
set:
  training.time_limit: 300

search:
  method: optuna # Or random. Or grid, which takes lists only, and no `trials`.
  trials: 20 # In each condition.
  asha: {grace_checks: 2, reduction: 3} # Stops poor trials early. Leave it out to finish all.
  space: # A key applies to the conditions that have its model.
    hopnet.learning_rate: {low: 0.0003, high: 0.03, log: true}
    hopnet.width: [128, 256, 512]

# Of each trial.
resources:
  workers: 1 # More run under Ray Train, which takes some seconds to start.
  cpus: 1 # Of each worker.
  # gpus: 0.25 # Four trials to a card. By default 1, if the cluster has GPUs.
  # concurrency: 8 # By default as many as fit now. More makes an autoscaling cluster grow.
