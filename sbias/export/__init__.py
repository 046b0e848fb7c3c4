"""Saved models: their folder, and the program that predicts with them."""
