"""Placement hints in plain English or Chinese."""
