# Tables 5 and 6 and Figure 5, each row of which changes one setting of these.
model: dpgan
training:
  steps: 250
  check_every: 250
