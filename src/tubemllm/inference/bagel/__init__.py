"""Running BAGEL on the PyTorch engine."""
