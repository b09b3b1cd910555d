# Table 1: the defaults, on an eighth of their training.
model: dpgan
training:
  steps: 600
  check_every: 600
