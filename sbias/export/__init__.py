"""Saved models: their folder, their ONNX file, and the program that predicts with them."""
