"""One config per study."""
