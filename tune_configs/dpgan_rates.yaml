# Table 3 of the DPGAN paper (arXiv 2404.17164): RMSE against the share of cells that are hidden,
# on the largest component of each citation graph. `mean` gives the scale.
data:
  cora: {dataset: cora, largest_component: true}
  citeseer: {dataset: citeseer, largest_component: true}

conditions:
  model: [dpgan, mean]
  incomplete: [0.1, 0.3, 0.5, 0.7, 0.99]
  seed: [0, 1, 2, 3, 4]

plots:
  score: rmse
