"""From an image to a mask and its measurements."""
