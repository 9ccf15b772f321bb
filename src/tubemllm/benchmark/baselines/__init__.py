"""The paper's baselines: networks with their own losses, optimisers and ways of predicting."""
