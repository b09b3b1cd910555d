# Table 6 of the DPGAN paper (arXiv 2404.17164): a discriminator that scores each node, subgraphs
# after one to three poolings, or the whole graph.
data:
  enzymes: {dataset: enzymes}
  qm9: {dataset: qm9}

conditions:
  model: dpgan
  protocol: graphs
  incomplete: 0.1
  seed: [0, 1, 2, 3, 4]

search:
  space:
    dpgan.critic_poolings: [0, 1, 2, 3, graph]

plots:
  score: rmse
