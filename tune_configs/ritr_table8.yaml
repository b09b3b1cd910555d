# Table VIII of the RITR paper (arXiv 2302.07524) on Cora: 60% of the nodes have no attributes,
# and the others lack 10% to 70% of theirs. The paper also has citeseer, photo and computers.
data:
  cora: {dataset: cora}

conditions:
  model: ritr
  protocol: sat
  incomplete: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
  seed: [0, 1]

plots:
  score: ndcg@50
  published:
    RITR paper: {0.1: 35.10, 0.2: 34.44, 0.3: 33.73, 0.4: 33.06, 0.5: 32.04, 0.6: 30.88, 0.7: 28.83}
