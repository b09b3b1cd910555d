# Table 3: bags of words with cells missing at random, on a short budget.
model: dpgan
training:
  steps: 200
  check_every: 50
dpgan:
  hide: 0.4
