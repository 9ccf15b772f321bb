"""Scoring models and other methods on labelled images, and the tables that compare them."""
