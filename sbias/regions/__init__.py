"""Regions: things that recur in images, found among patch tokens. Pure functions of arrays."""
