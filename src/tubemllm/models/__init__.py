"""The model families, and opening a model folder."""
