"""Pretrained backbones: their files, their preprocessing and their features."""
