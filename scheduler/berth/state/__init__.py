"""The cluster as columns. The event loop is its only writer."""
