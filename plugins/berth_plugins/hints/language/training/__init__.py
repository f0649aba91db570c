"""Trains the built-in classifier. Nothing here is imported to read a hint."""
