# Every pair of the two ratios, for each model: 1,215 trials with no search.
data:
  cora: {dataset: cora}

conditions:
  model: [hopnet, ritr, itr, dpgan, propagation]
  missing: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
  incomplete: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
  seed: [0, 1, 2]
