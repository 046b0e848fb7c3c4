"""Flax Linen networks. All take images as (batch, height, width, channels)."""
