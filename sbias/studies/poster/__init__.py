"""The studies of Nicolicioiu's poster on diverse attention heads, and what they share."""
