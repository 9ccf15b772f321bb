"""Rectified flow, for NumPy arrays and PyTorch tensors alike.

Time runs as in BAGEL: t = 1 is noise and t = 0 the clean latent. The paper's τ is 1 − t, and
its velocity has the opposite sign.
"""

from typing import Any

Array = Any  # whatever the engine computes with


def interpolate(clean: Array, noise: Array, time: Array) -> Array:
    return (1 - time) * clean + time * noise


def velocity_towards(clean: Array, latent: Array, time: Array) -> Array:
    """Equation 5, solved for the velocity: the network predicts the clean latent."""
    return (latent - clean) / time


def euler_step(latent: Array, velocity: Array, time: float, next_time: float) -> Array:
    return latent - (time - next_time) * velocity
