"""Sweeps on Ray Tune: a grid of conditions, and a search for hyperparameters within each."""
