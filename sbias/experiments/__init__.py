"""One module per study: its cells, claims and figures."""
