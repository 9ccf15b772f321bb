"""What both model families share: the transformer, its sequence, the flow and the sampler."""
