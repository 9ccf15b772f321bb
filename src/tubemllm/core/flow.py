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


def euler_step(latent: Array, velocity: Array, time: Array, next_time: float) -> Array:
    """With a `next_time` of 0, this is equation 5: the clean latent that a velocity leads to."""
    return latent - (time - next_time) * velocity


def shifted(time: Array, shift: float) -> Array:
    """A shift above 1 moves times towards noise, and keeps 0 and 1 in place."""
    return shift * time / (1 + (shift - 1) * time)
