"""Rectified flow, for NumPy arrays and PyTorch tensors alike.

Time runs as in BAGEL: t = 1 is noise and t = 0 the clean latent. The paper's τ is 1 − t, and
its velocity has the opposite sign.
"""

from typing import Any

Array = Any  # whatever the engine computes with


def interpolate(clean: Array, noise: Array, time: Array) -> Array:
    return (1 - time) * clean + time * noise


def velocity_towards(clean: Array, latent: Array, time: Array) -> Array:
    """Return the velocity that leads to a predicted clean latent (equation 5, solved for it)."""
    return (latent - clean) / time


def euler_step(latent: Array, velocity: Array, time: Array, next_time: float) -> Array:
    """Move a latent along its velocity. To a `next_time` of 0, this is equation 5."""
    return latent - (time - next_time) * velocity


def shifted(time: Array, shift: float) -> Array:
    """Move times towards noise, for a `shift` above 1. The times 0 and 1 stay in place."""
    return shift * time / (1 + (shift - 1) * time)
