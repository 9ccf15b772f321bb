"""Whole training runs, from settings and data to a model folder."""
