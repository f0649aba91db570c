"""A cluster as plain objects, from files or from an API server."""
