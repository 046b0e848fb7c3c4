"""A user's own study, method or model: loading it, hashing it, and saving its source."""
