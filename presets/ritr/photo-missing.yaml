# For `distimpute evaluate photo --protocol sat`. Chosen on validation nodes.
model: ritr
training:
  steps: 300
ritr:
  normalization: mean
  self_loop: 0.2
  alpha: 100
  positive_weight: 0
  input_dropout: 0
  dropout: 0.3
  decoder_dropout: 0.5
  hide: 0
  learning_rate: 0.007
  table_learning_rate: 0.05
