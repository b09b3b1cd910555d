# Tables 1, 5 and 6 and Figure 5: the defaults, on a sixth of their training. About 15 s a run.
model: dpgan
training:
  steps: 800
  check_every: 400
