# The settings of the paper's Section 5.1.3, for 10% missing. Each step costs far more than ours.
model: dpgan
dpgan:
  width: 256
  critic_width: 256
  critic_share: 1.0
  reconstruction: l2
  learning_rate: 0.001
  critic_learning_rate: 0.04
  weight_decay: 0.0
  hide: 0.1
  batch_nodes: 2048 # Two slots make about 128 graphs of ENZYMES.
