# hopnet's main settings, on words and on numbers.
data:
  cora: {dataset: cora}
  enzymes: {dataset: enzymes}

conditions:
  model: hopnet
  missing: 0.3
  incomplete: 0.3

search:
  method: optuna
  trials: 30
  asha: {grace_checks: 3, reduction: 3}
  space:
    hopnet.learning_rate: {low: 0.0003, high: 0.03, log: true}
    hopnet.weight_decay: {low: 0.001, high: 1.0, log: true}
    hopnet.width: [64, 128, 256, 512]
    hopnet.dropout: {low: 0.0, high: 0.7}
