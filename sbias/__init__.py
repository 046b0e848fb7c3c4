"""Controlled studies of shortcut learning."""

__version__ = "0.1.0"
