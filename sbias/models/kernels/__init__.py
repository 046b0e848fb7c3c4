"""Fast ways to compute the layers, chiefly on a CPU."""
