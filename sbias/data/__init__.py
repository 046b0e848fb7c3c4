"""Data sources (all I/O) and the pure transforms that plant a bias."""
