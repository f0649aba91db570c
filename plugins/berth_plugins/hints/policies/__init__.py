"""What the cluster's objects add to hints: shared policies, and the operator's own terms."""
