"""The tools for users' data and models: audit, discover and compare."""
