# A sweep of a minute that needs no data: distimpute sweep tune_configs/quick.yaml -o DIR
data:
  generated:
    generate: {nodes: 2000, columns: 8}

conditions:
  model: [hopnet, propagation]
  missing: [0.2, 0.6]
  incomplete: [0.1, 0.4]
  seed: [0, 1]

set:
  training.steps: 60

search:
  space:
    hopnet.learning_rate: [0.001, 0.01]
