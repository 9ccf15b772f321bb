"""What every network is trained with: the loop, its settings and its folder, and the losses."""
