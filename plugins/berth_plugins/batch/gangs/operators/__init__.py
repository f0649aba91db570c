"""Gangs that operators for AI and batch work imply, found by owners and labels."""
