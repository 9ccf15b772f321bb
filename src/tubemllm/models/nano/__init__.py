"""`nano`: the paper's design at a size for CPUs."""
