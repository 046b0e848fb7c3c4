"""Methods that plug into the training loop."""
