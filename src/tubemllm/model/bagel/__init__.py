"""BAGEL-7B-MoT: its own parts around the shared transformer, and its files."""
