"""A workdir's life: loading its data, training, locks and shards, and writing its outputs."""
