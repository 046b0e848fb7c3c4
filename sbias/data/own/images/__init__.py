"""From image files and arrays to pixels, and which of the images are copies."""
