"""Each API that describes gangs, read into `Terms`."""
