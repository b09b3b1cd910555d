# Figure 5 of the RITR paper (arXiv 2302.07524): the weights of the attribute loss (alpha) and the
# consistency loss (beta), with both ratios at 60%. The paper goes from 1 to 20; our default beta
# is there too.
data:
  cora: {dataset: cora}
  citeseer: {dataset: citeseer}

conditions:
  model: ritr
  protocol: sat
  incomplete: 0.6

search:
  space:
    ritr.alpha: [1, 5, 10, 15, 20]
    ritr.beta: [0.2, 1, 5, 10, 15, 20]
