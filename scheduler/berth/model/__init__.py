"""Kubernetes objects, cut down to the fields that scheduling reads."""
