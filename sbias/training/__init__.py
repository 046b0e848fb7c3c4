"""The one training loop, and running it for many seeds."""
