# The search space of section 5.1.3 of the DPGAN paper (arXiv 2404.17164), less its choice of SGD.
# The paper fixes the discriminator's rate at 0.04; a tenth of that is our default.
data:
  enzymes: {dataset: enzymes}
  synthie: {dataset: synthie}
  qm9: {dataset: qm9}
  firstmm: {dataset: firstmm}

conditions:
  model: dpgan
  protocol: graphs
  incomplete: 0.1

search:
  method: optuna
  trials: 30
  asha: {grace_checks: 3, reduction: 3}
  space:
    dpgan.width: [128, 256, 512, 1024]
    dpgan.critic_width: [128, 256, 512, 1024]
    dpgan.alpha: [0.5, 0.7, 0.9]
    dpgan.learning_rate: [0.01, 0.001, 0.0001]
    dpgan.critic_learning_rate: [0.04, 0.004]

plots:
  score: rmse
