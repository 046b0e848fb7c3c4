"""A model as one ONNX file: its JAX program, translated, behind its preprocessing."""
