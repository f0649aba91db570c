"""The long-running scheduler."""
