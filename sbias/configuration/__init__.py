"""What `sbias.settings` builds on: finding a config by name, and checking its values."""
