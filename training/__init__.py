"""Models, the training loop, checkpoints and scoring, on CPU or GPU."""
