"""Scoring a model on labelled images and on wordings that it was not trained on."""
