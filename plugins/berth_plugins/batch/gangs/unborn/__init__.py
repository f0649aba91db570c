"""Room for the members of a gang that do not exist yet."""
