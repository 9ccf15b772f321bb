"""Labelled images, their augmentation, and TubeMData."""
