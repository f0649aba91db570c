"""Carries out plans in the daemon."""
