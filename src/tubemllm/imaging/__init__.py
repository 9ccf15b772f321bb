"""Reading, framing, normalising and drawing pictures."""
