"""The graph as models see it: visible cells, sparse products, samplers and patches."""
