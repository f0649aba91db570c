"""Turns the levels that a gang names into the nodes of each domain."""
