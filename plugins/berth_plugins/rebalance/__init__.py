"""Rebalance: moves running pods to places that are known in advance."""
