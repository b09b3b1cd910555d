"""One loop for every model: hold-out, stopping, checkpoints, blending and prediction."""
