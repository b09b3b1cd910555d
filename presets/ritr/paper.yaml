# Everything that the paper states, with our additions turned off. The other presets score higher.
model: ritr
training:
  steps: 600
ritr:
  latent: 64
  normalization: symmetric
  self_loop: 1
  attribute_loss: squared
  structure_loss: all_pairs
  alpha: 10
  beta: 10
  gamma: 0.5
  input_dropout: 0
  dropout: 0.5
  decoder_dropout: 0.5
  hide: 0
  learning_rate: 0.001
  weight_decay: 0.0005
  average: 0
