"""Reads images and masks, prepares them for a network, and draws results on them."""
