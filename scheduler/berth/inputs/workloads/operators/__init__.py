"""The objects that operators for AI and batch work would make."""
