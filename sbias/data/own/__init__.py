"""A user's own data: its formats, its cache, its splits and the biases that can be planted."""
