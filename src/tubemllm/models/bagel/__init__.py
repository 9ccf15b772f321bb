"""`bagel-7b`: the paper's full-size model."""
