"""The contract that a model keeps, and the models that keep it."""
