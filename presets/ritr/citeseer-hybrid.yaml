# For `distimpute evaluate citeseer --protocol sat --incomplete 0.6`. Chosen on validation nodes.
model: ritr
training:
  steps: 260
ritr:
  normalization: symmetric
  self_loop: 0.2
  alpha: 20
  positive_weight: 0
  input_dropout: 0.5
  dropout: 0.8
  decoder_dropout: 0.8
  hide: 0.15
  learning_rate: 0.01
  table_learning_rate: 0.05
