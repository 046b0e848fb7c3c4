"""A reader for each format. Each gives a `Table`, and `paths.read` chooses among them."""
