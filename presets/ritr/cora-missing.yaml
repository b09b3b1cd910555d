# For `distimpute evaluate cora --protocol sat`. Chosen on validation nodes.
model: ritr
training:
  steps: 240
ritr:
  normalization: symmetric
  self_loop: 0.3
  alpha: 20
  positive_weight: 0.25
  input_dropout: 0.5
  dropout: 0.8
  decoder_dropout: 0.7
  hide: 0.3
  learning_rate: 0.01
  table_learning_rate: 0.05
